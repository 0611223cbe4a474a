"""Compressed, chunked and Zarr outputs, and the attributes that an output keeps."""

import json
import os
from pathlib import Path

import h5py
import hdf5plugin  # noqa: F401  It lets h5py read Blosc.
import numpy as np
import pytest
import scipy.fft
import xarray
import zarr
from astropy.io import fits
from harness import load, on_rank, random_array, relative_error, save


def read(name, array="data"):
    return zarr.open_group(name, mode="r")[array][...] if name.endswith(".zarr") else load(name, array)


def with_coordinates(path, values):
    coordinates = {"t": ("t", [0.0, 1.0, 5.0], {"units": "h"}), "x": ("x", np.arange(20) * 0.5, {"units": "m"})}
    xarray.Dataset({"u": (("t", "y", "x"), values)}, coordinates).to_netcdf(path, engine="h5netcdf")


@pytest.mark.parametrize("seed", range(12))
def test_random_shapes_chunks_and_codecs_hold_the_result(vastfft, seed):
    random = np.random.default_rng(seed)
    shape = tuple(random.integers(5, 40, random.integers(1, 4)))
    chunks = tuple(random.integers(1, length + 3) for length in shape)
    output, codec = ["out.h5", "out.zarr"][seed % 2], [None, "gzip:2", "zstd"][seed % 3]
    values = random_array(shape, ["float32", "float64"][seed // 2 % 2], seed)
    save("in.npy", values)
    flags = ["--chunks", ",".join(map(str, chunks)), *(["--compress", codec] if codec else []), "--threads", 2]
    command, truth = [("rfft", scipy.fft.rfftn(values)), ("dct", scipy.fft.dctn(values))][seed // 6]
    env = {"VASTFFT_TEST_UNIT_BYTES": "4096"} if seed % 4 == 3 else {}
    vastfft(command, "in.npy", output, *flags, ranks=1 + seed % 5 // 2, env=env)
    assert read(output).dtype == truth.dtype
    assert relative_error(read(output), truth) < 10 * np.finfo(values.dtype).eps
    assert sorted(os.listdir()) == ["in.npy", output]
    stored = zarr.open_group(output)["data"] if seed % 2 else h5py.File(output)["data"]
    assert stored.chunks == tuple(np.minimum(chunks, truth.shape))


@pytest.mark.parametrize("output", ["out.h5", "out.zarr"])
@pytest.mark.parametrize("dtype", ["bool", "int16", "uint64", "float16", "complex64"])
def test_a_conversion_keeps_its_type_and_every_bit(vastfft, output, dtype):
    values = np.random.default_rng(0).integers(0, 2**63, (33, 50)) // (1 if dtype == "uint64" else 2**53) % (2**62 + 1)
    values = (values % 2 if dtype == "bool" else values).astype(dtype)
    save("in.npy", np.asfortranarray(values) if output == "out.h5" else values)
    vastfft("convert", "in.npy", output, "--compress", "ZSTD:5", "--chunks", "8x16")
    assert read(output).dtype == dtype and np.array_equal(read(output), values)


def test_each_codec_is_recorded_and_shrinks_the_file(vastfft):
    values = np.tile(np.arange(1000.0), (600, 1))
    save("in.npy", values)
    for output, codec in (("g.h5", "gzip:6"), ("z.h5", "zstd"), ("g.zarr", "gzip"), ("z.zarr", "zstd:7")):
        vastfft("convert", "in.npy", output, "--compress", codec)
        assert np.array_equal(read(output), values)
        assert sum(path.stat().st_size for path in [Path(output), *Path(output).rglob("*")]) < values.nbytes / 10
    with h5py.File("g.h5") as gzip, h5py.File("z.h5") as zstd:
        assert (gzip["data"].compression, gzip["data"].compression_opts, gzip["data"].chunks) == (
            "gzip",
            6,
            (120, 1000),
        )
        assert zstd["data"].id.get_create_plist().get_filter(0)[0] == 32001
    assert zarr.open_group("z.zarr")["data"].compressors[0].level == 7
    vastfft("convert", "z.h5", "back.npy")
    assert np.array_equal(np.load("back.npy"), values)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("output", "engine"), [("o.zarr", "zarr"), ("o.h5", "h5netcdf"), ("o.h5", "netcdf4")])
def test_xarray_reads_the_dimensions_and_frequencies(vastfft, output, engine):
    values = random_array((3, 12, 20), "float64")
    with_coordinates("in.nc", values)
    vastfft("rfft", "in.nc:/u", output, "--axes", "1,2", "--emit", "abs", "--compress", "gzip")
    with xarray.open_dataset(output, engine=engine, decode_timedelta=False) as found:
        assert found["data"].dims == ("t", "freq_y", "freq_x")
        assert found["t"].values.tolist() == [0, 1, 5] and found["freq_x"].units == "1/m"
        np.testing.assert_allclose(found["freq_x"], np.fft.rfftfreq(20, 0.5))
        np.testing.assert_allclose(found["freq_y"], np.fft.fftfreq(12))
        assert relative_error(found["data"], abs(scipy.fft.rfftn(values, axes=(1, 2)))) < 1e-15


def test_zarr_keeps_labels_and_exact_times_and_its_record_is_undone(vastfft):
    values, times = random_array((3, 2, 8), "float64"), np.datetime64("2024", "ns") + np.array([1, 2, 10**17 + 1])
    coordinates = {"t": times, "site": ["é", "long name"], "x": np.arange(8) / 4}
    xarray.Dataset({"u": (("t", "site", "x"), values)}, coordinates).to_netcdf("in.nc", engine="h5netcdf")
    vastfft("rfft", "in.nc:/u", "o.zarr", "--axes", 2, "--norm", "ortho")
    found = xarray.open_zarr("o.zarr")
    assert np.array_equal(found["t"], times) and found["site"].values.tolist() == coordinates["site"]
    vastfft("irfft", "o.zarr", "back.zarr")
    assert relative_error(read("back.zarr"), values) < 1e-15
    np.testing.assert_allclose(read("back.zarr", "x"), coordinates["x"])


def test_attributes_of_zarr_and_fits_are_kept(vastfft):
    given = {"run": 7, "table": [[1, 2.5], [3, 4]], "setup": {"a": [1, "b"]}, "_FillValue": -1}
    zarr.create_array("in.zarr", data=np.ones(4), attributes=given)
    fits.PrimaryHDU(np.ones(4, "uint16"), fits.Header({"OBJECT": "31", "EXPTIME": 1.5, "DARK": True})).writeto(
        "in.fits"
    )
    for source, output in (("in.zarr", "a.zarr"), ("in.zarr", "a.h5"), ("in.fits", "b.h5")):
        vastfft("convert", source, output, "--keep-attrs")
    del given["_FillValue"]
    assert zarr.open_group("a.zarr")["data"].attrs.asdict() == given | {"vastfft_format": 1}
    found = h5py.File("a.h5")["data"].attrs
    assert found["table"].tolist() == given["table"] and json.loads(found["setup"]) == given["setup"]
    assert dict(h5py.File("b.h5")["data"].attrs) == {"OBJECT": "31", "EXPTIME": 1.5, "DARK": True, "vastfft_format": 1}


def test_a_store_is_replaced_only_if_nothing_else_would_be_lost(vastfft):
    vastfft("fft", "noise:8x6:complex64", "out.zarr/:/a/b")
    assert "--overwrite" in vastfft.error("fft", "noise:8x6:complex64", "out.zarr:/a/b")
    assert "/a" in vastfft.error("fft", "noise:8x6:complex64", "out.zarr", "--overwrite")
    Path("out.zarr").chmod(0o750)
    vastfft("dct", "noise:5:float32", "out.zarr:/a/b", "--overwrite")
    assert sorted(zarr.open_group("out.zarr")["a"]) == ["b", "freq_0"] and read("out.zarr", "a/b").shape == (5,)
    assert Path("out.zarr").stat().st_mode & 0o777 == 0o750
    save("out.zarr/a/in.npy", np.ones(4))
    assert "/a/in.npy" in vastfft.error("dct", "noise:5:float32", "out.zarr:/a/b", "--overwrite")
    assert "holds the input" in vastfft.error("dct", "out.zarr/a/in.npy", "out.zarr:/a/b", "--overwrite")
    assert os.listdir() == ["out.zarr"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("fft IN out.npy --compress gzip", "cannot be compressed"),
        ("fft IN out.npy --chunks 4,4", "no chunks"),
        ("fft IN out.npy --keep-attrs", "no attributes"),
        ("fft IN out.zarr --append", "only an HDF5 file"),
        ("fft IN out.h5 --compress lzma", "gzip or zstd"),
        ("fft IN out.h5 --compress gzip:10", "gzip:9"),
        ("fft IN out.h5 --chunks 4", "each of its 2 axes"),
        ("fft IN out.zarr:/../up", "named .."),
        ("power IN out.csv --box 1 --compress gzip", "writes no array"),
        ("fft noise:99999x99999:complex64 out.h5 --chunks 99999,9999 --dry-run --ranks 99", "limit of 1"),
    ],
)
def test_what_a_format_cannot_do_is_refused(vastfft, arguments, words):
    assert words in vastfft.error(*arguments.replace("IN", "noise:8x8:float32").split())
    assert os.listdir() == []


def test_attributes_are_kept_with_their_types_but_for_those_of_storage(vastfft):
    kept = {
        "title": "µ run",
        "fixed": np.bytes_("abc"),
        "steps": np.arange(6, dtype="int16").reshape(2, 3),
        "gain": np.float32(1.5),
        "is_new": True,
        "names": ["a", "bc"],
        "z": 1 + 2j,
        "long": np.arange(20000.0),
        "pair": np.array((1, 2.5), [("a", "i4"), ("b", "f8")]),
    }
    with h5py.File("in.h5", "w") as file:
        dataset = file.create_dataset("u", data=np.arange(12, dtype="int16"), track_order=True)
        dataset.attrs.update(kept, scale_factor=0.5, _FillValue=np.int16(-1), link=dataset.ref)
    assert "link" in vastfft("convert", "in.h5", "out.h5", "--keep-attrs").stderr
    assert "pair" in vastfft("convert", "in.h5", "out.zarr", "--keep-attrs").stderr
    vastfft("convert", "in.h5", "bare.h5")
    with h5py.File("in.h5") as source, h5py.File("out.h5") as file, h5py.File("bare.h5") as bare:
        assert set(file["data"].attrs) == {*kept, "vastfft_format"} and list(bare["data"].attrs) == ["vastfft_format"]
        for name in kept:
            assert file["data"].attrs.get_id(name).dtype == source["u"].attrs.get_id(name).dtype
            assert np.array_equal(file["data"].attrs[name], source["u"].attrs[name])
    found = zarr.open_group("out.zarr")["data"].attrs
    assert [found[name] for name in ("title", "fixed", "gain", "is_new", "z")] == ["µ run", "abc", 1.5, True, [1, 2]]
    assert found["steps"] == [[0, 1, 2], [3, 4, 5]] and "scale_factor" not in found


@pytest.mark.parametrize(
    ("command", "output", "cap"), [("fft", "o.h5", 56), ("fft", "o.zarr", 128), ("convert", "o.zarr", 68)]
)
def test_packing_keeps_to_the_cap(vastfft, command, output, cap):
    flags = ("--compress", "zstd", "--chunks", "300,300", "--memory", f"{cap}MiB")
    report = vastfft.report(command, "noise:2048x2500:complex64", output, *flags, ranks=2)
    assert report["peak_bytes_per_rank"] <= report["planned_bytes_per_rank"] <= cap << 20
    assert report["mode"] == {56: "out-of-core", 128: "in-memory", 68: "streamed"}[cap]


def test_every_rank_writes_its_own_chunks(vastfft, fault):
    job = ("convert", "noise:2048x2048:float32", "out.h5", "--compress", "zstd")
    vastfft(*job, ranks=2, wrapper=fault("write:log:packed"))
    written = [sum(int(line.split()[2]) for line in log.open()) for log in Path().glob("calls-*")]
    assert len(written) == 2 and min(written) > 0.45 * os.path.getsize("out.h5")


@pytest.mark.parametrize(
    ("command", "output", "ranks"),
    [
        ("convert", "o.h5", 1),
        ("convert", "o.zarr", 1),
        ("convert", "old.h5", 1),
        ("dct", "o.h5", 2),
        ("dct", "o.zarr", 1),
    ],
)
def test_packing_that_was_stopped_goes_on_and_mends_what_is_damaged(vastfft, fault, command, output, ranks):
    # Each chunk is a share. A conversion stops after 16, and other jobs after any.
    count = 18 if command == "convert" else 4
    job = (command, f"noise:{count}x512x2048:float32", "--threads", 1, *(["--axes", 2] if command == "dct" else []))
    flags, env = ["--chunks", "1,512,2048"], {"VASTFFT_TEST_UNIT_BYTES": "2000000", "FAULT_ON_ANY_SIZE": "1"}
    if output == "old.h5":
        save(output, np.ones(3), "old")
        flags.append("--append")
    stop = on_rank(ranks - 1, *fault("write:stop:ledger"))
    vastfft(*job, output, *flags, ranks=ranks, env=env, wrapper=stop, code=75)
    entries = np.fromfile(next(Path().glob(".*ledger")), "<u8").reshape(-1, 3)
    packed = next(Path().glob(".*packed"), Path(output))
    with open(packed / "data/c.0.0.0" if packed.is_dir() else packed, "r+b") as file:
        file.seek(int(entries[0, 0]) + 5)
        file.write(b"damage")
    assert vastfft.report(*job, output, *flags, ranks=ranks, env=env, wrapper=fault("write:log:ledger"))["resumed"]
    packed_again = sum(len(log.read_text().splitlines()) for log in Path().glob("calls-*"))
    assert packed_again == count - np.count_nonzero(entries[:, 1]) + 1 < count + 1
    vastfft(*job, "truth.npy")
    assert relative_error(read(output), np.load("truth.npy")) < 1e-6 and not list(Path().glob(".*"))
