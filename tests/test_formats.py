"""Zarr, FITS, MRC, plain bytes and szip, against the libraries that write them."""

import json
import os
import shutil
import struct
from pathlib import Path

import h5py
import mrcfile
import numcodecs
import numpy as np
import pytest
import scipy.fft
import xarray
import zarr
from astropy.io import fits
from harness import load, random_array, relative_error, widened
from inputs import assert_all_read, assert_all_refused, cut
from zarr.codecs import BloscCodec, BytesCodec, Crc32cCodec, GzipCodec, ShardingCodec, TransposeCodec

SHAPE = (7, 10, 9)
REAL = random_array(SHAPE, "float64")
INTEGERS = [f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)]


def sample(dtype):
    """Values of the type, with its largest and smallest among them."""
    if np.dtype(dtype).kind in "fc":
        return random_array(SHAPE, dtype)
    array = (100 * abs(REAL)).astype(dtype)
    if array.dtype != bool:
        array.flat[:2] = np.iinfo(dtype).min, np.iinfo(dtype).max
    return array


def edit(path, **changes):
    Path(path).write_text(json.dumps(json.loads(Path(path).read_text()) | changes))


def test_zarr_of_every_type_codec_and_layout(vastfft):
    transposed = [TransposeCodec(order=(2, 0, 1))]
    nested = ShardingCodec(chunk_shape=(2, 2, 2), codecs=[*transposed, BytesCodec(), GzipCodec()])
    compressors = [
        None,
        numcodecs.Zlib(),
        numcodecs.GZip(),
        numcodecs.Zstd(),
        numcodecs.LZ4(),
        numcodecs.Blosc(shuffle=2),
    ]
    settings = [{"zarr_format": 2, "compressors": codec} for codec in compressors] + [
        {"zarr_format": 2, "order": "F", "chunk_key_encoding": {"name": "v2", "separator": "/"}},
        {"zarr_format": 2, "filters": [numcodecs.Shuffle(2), numcodecs.Fletcher32()]},
        {"compressors": None, "chunk_key_encoding": {"name": "default", "separator": "."}},
        {"compressors": [BloscCodec(), Crc32cCodec()], "chunk_key_encoding": {"name": "v2"}},
        {"filters": transposed * 2, "serializer": BytesCodec(endian="big")},
        {"shards": (4, 8, 12), "filters": transposed},
        {"shards": {"shape": (8, 4, 6), "index_location": "start"}},
        {"filters": transposed, "serializer": nested, "compressors": None},
    ]
    cases = [("i2", setting) for setting in settings] + [(">c8", {"zarr_format": 2})]
    cases += [
        (dtype, {"zarr_format": version}) for dtype in ["?", *INTEGERS, "f2", "f4", "f8", "c16"] for version in (2, 3)
    ]
    for number, (dtype, setting) in enumerate(cases):
        values = sample(dtype)
        fill = values.flat[1]
        array = zarr.create_array(
            f"{number}.zarr", shape=SHAPE, dtype=dtype, chunks=(4, 4, 6), fill_value=fill, **setting
        )
        array[:, :7, :5], array[5:] = values[:, :7, :5], values[5:]
    truths = {f"{n}.zarr": zarr.open_array(f"{n}.zarr")[...] for n in range(len(cases))}
    # Old stores keep chunks in folders without saying so.
    edit(shutil.copytree(f"{len(compressors)}.zarr", "old.zarr") + "/.zarray", dimension_separator=None)
    assert_all_read(vastfft, truths | {"old.zarr": truths[f"{len(compressors)}.zarr"]})


@pytest.mark.parametrize("version", [2, 3])
def test_zarr_as_xarray_writes_it(vastfft, version):
    values = np.where(REAL > 0.9, np.nan, REAL)
    field = xarray.DataArray(values, {"t": np.arange(7), "y": np.arange(10) / 4, "x": np.arange(9.0)}, name="u")
    field.y.attrs["units"] = "m"
    encodings = {
        "packed": {"dtype": "int16", "scale_factor": 1e-3, "_FillValue": -9999},
        "marked": {"_FillValue": -5.5},
    }
    for group, encoding in encodings.items():
        field.to_dataset().to_zarr(
            "a.zarr", group=group, zarr_format=version, encoding={"u": encoding}, consolidated=False
        )
    truths = {f"a.zarr:/{g}": xarray.open_zarr("a.zarr", group=g, consolidated=False, chunks=None).u for g in encodings}
    assert_all_read(vastfft, {name: truth.fillna(7).values for name, truth in truths.items()}, fill=7)
    assert_all_refused(
        vastfft, {"a.zarr": "2 arrays: /marked/u, /packed/u", "a.zarr:/packed": "missing", "a.zarr:/v": "no such"}
    )
    vastfft("fft", "a.zarr/marked/u", "out.h5", "--fill", 0)
    with h5py.File("out.h5") as file:
        assert file["freq_y"].attrs["units"] == "1/m"
        np.testing.assert_allclose(file["freq_y"], np.fft.fftfreq(10, 0.25))
    assert [array["path"] for array in vastfft.report("info", "a.zarr:/packed")["arrays"]] == [
        f"/packed/{n}" for n in "tuxy"
    ]


def test_zarr_that_is_damaged_or_not_supported_is_refused(vastfft):
    zarr.create_array("plain", data=REAL, chunks=(4, 5, 9), compressors=None)
    zarr.create_array("packed", data=REAL, chunks=(4, 5, 9))
    zarr.create_array("sharded", data=REAL, chunks=(2, 5, 9), shards=(4, 10, 9))
    zarr.create_array("delta", data=REAL, zarr_format=2, filters=[numcodecs.Delta("f8")])
    changes = {
        "huge": {"chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [2**20] * 3}}},
        "grid": {"chunk_grid": {"name": "rectilinear"}},
        "text": {"data_type": "string"},
        "more": {"surprise": {}},
    }
    for name, change in changes.items():
        edit(shutil.copytree("plain", name) + "/zarr.json", **change)
    cut(shutil.copytree("plain", "json") + "/zarr.json", 50)
    for name in ["plain", "packed", "sharded"]:
        cut(f"{name}/c/1/0/0", -9)
    words = {"plain": "chunk c/1/0/0: it has the wrong size", "packed": "zstd data is corrupt", "sharded": "checksum"}
    words |= {"delta": "codec delta", "huge": "limit is 4", "grid": "rectilinear", "text": "string", "more": "surprise"}
    assert_all_refused(vastfft, words | {"json": "not a JSON"})


def test_fits_images_are_as_astropy_shows_them(vastfft):
    units = [fits.ImageHDU(sample(dtype), name=f"t{dtype}") for dtype in [*INTEGERS, "f4", "f8"]]
    for dtype in ["u1", "i2", "i4", "f4"]:
        units.append(fits.ImageHDU(sample(dtype) // 1, name=f"s{dtype}"))
        units[-1].header.update(BSCALE=0.5, BZERO=-3)
    table = fits.BinTableHDU.from_columns([fits.Column("v", "PJ()", array=[[1] * 999, [2]])], name="rows")
    versions = [fits.ImageHDU(version * REAL, name="SCI", ver=version) for version in (1, 2)]
    packed = fits.CompImageHDU(sample("i2"), name="packed")
    fits.HDUList([fits.PrimaryHDU(), table, *units, *versions, packed]).writeto("a.fits")
    fits.HDUList([fits.PrimaryHDU(), table, versions[1]]).writeto("one.fits")
    truths = {f"a.fits:/{unit.name.lower()}": fits.getdata("a.fits", unit.name) for unit in units}
    assert_all_read(
        vastfft,
        truths | {"a.fits:/SCI": REAL, "a.fits:/SCI,2": 2 * REAL, "one.fits:/2": 2 * REAL, "one.fits": 2 * REAL},
    )
    assert [array["path"] for array in vastfft.report("info", "a.fits")["arrays"]][-3:] == ["/SCI", "/SCI,2", "/PACKED"]
    cut(shutil.copy("one.fits", "data.fits"), -3000)
    cut(shutil.copy("one.fits", "head.fits"), 3000)
    words = {"a.fits": "name one", "a.fits:/rows": "table", "a.fits:/packed": "RICE_1", "a.fits:/0": "no data"}
    assert_all_refused(
        vastfft, words | {"a.fits:/ERR": "no such HDU", "data.fits": "truncated", "head.fits": "truncated"}
    )


def test_fits_blanks_and_coordinates(vastfft):
    header = {"BLANK": 50, "CTYPE1": "X", "CUNIT1": "um", "CRPIX1": 3, "CRVAL1": 10, "CDELT1": 0.5}
    header |= {"CTYPE2": "Y", "CDELT2": 2, "PC2_2": -3, "CTYPE3": "WAVE-LOG", "CDELT3": 1}
    fits.writeto("a.fits", sample("i2"), fits.Header(header))
    assert "missing" in vastfft.error("convert", "a.fits", "out.h5")
    vastfft("convert", "a.fits", "out.h5", "--fill", -1)
    found = xarray.load_dataarray("out.h5", engine="h5netcdf")
    np.testing.assert_array_equal(found, np.nan_to_num(fits.getdata("a.fits"), nan=-1))
    assert (found.dims, set(found.coords), found.X.units) == (("WAVE", "Y", "X"), {"X", "Y"}, "um")
    np.testing.assert_allclose([*found.X, *found.Y], [*(9 + np.arange(9) / 2), *(-6 * np.arange(1, 11))])


def test_mrc_is_as_mrcfile_shows_it(vastfft):
    arrays = [sample(dtype) for dtype in ["i1", "i2", "u2", "f2", "f4", "c8", ">f4", ">i2"]]
    arrays += [arrays[4][0], arrays[4][:1], arrays[4].reshape(7, 2, 5, 9)]
    for number, array in enumerate(arrays):
        with mrcfile.new(f"{number}.mrc", array) as file:
            file.set_extended_header(np.zeros(7 * number, "u1"))
            file.voxel_size, file.header.nxstart = (1.5, 2, 4), -2
    assert_all_read(vastfft, {f"{number}.mrc": mrcfile.read(f"{number}.mrc") for number in range(len(arrays))})
    vastfft("convert", "4.mrc", "out.h5")
    found = xarray.load_dataarray("out.h5", engine="h5netcdf")
    np.testing.assert_allclose([*found.x, *found.z], [*(1.5 * np.arange(-2, 7)), *(4 * np.arange(7))])
    for name, word, number in [("1.mrc", 3, 101), ("2.mrc", 0, -1), ("0.mrc", 38, 1146047817)]:
        with open(name, "r+b") as file:
            os.pwrite(file.fileno(), struct.pack("<i", number), 4 * word)
    assert_all_read(vastfft, {"0.mrc": arrays[0].view("u1")})
    cut("3.mrc", -1)
    cut("4.mrc", 500)
    assert_all_refused(vastfft, {"1.mrc": "mode 101", "2.mrc": "negative", "3.mrc": "truncated", "4.mrc": "truncated"})


def test_plain_bytes(vastfft):
    REAL.astype(">f8").tofile("12:a.bin")
    REAL.tofile("a.bin")
    truths = {"raw:7x10x9:float64:a.bin": REAL, "raw:6,90:>f8:720:12:a.bin": REAL[1:].reshape(6, 90)}
    assert_all_read(vastfft, truths | {f"raw:5040:uint8:{Path('a.bin').resolve()}": np.fromfile("a.bin", "u1")})
    assert "not read" in vastfft("convert", "raw:7x10:float64:a.bin", "out.npy").stderr
    words = {"raw:7x10x9:float64:1:a.bin": "too few", "raw:7:real:a.bin": "not a type", "raw:7:f4": "is not raw:"}
    assert_all_refused(vastfft, words | {"raw:7:f4:-8:a.bin": "is not raw:", "a.bin": "raw:SHAPE"})


def test_szip_with_every_coding(vastfft):
    random = np.random.default_rng(0)
    # From runs of zeros through small numbers to noise, so that each option of the code is chosen somewhere.
    sizes = np.repeat([0, 0.3, 0, 1, 4, 30, 1e3, 1e7], 12)[:, None]
    values = np.round(sizes * random.normal(size=(96, 1100))).astype("int64")
    values[:, 100:700] *= random.random((96, 1)) < 0.5
    truths = {}
    with h5py.File("a.h5", "w") as file:
        for dtype in ["u1", "<i2", ">u2", ">i4", "i8", "f4"]:
            for coding, block, chunks in [("nn", 8, (96, 1100)), ("ec", 32, (7, 75)), ("nn", 10, (40, 3))]:
                name, options = f"{dtype}{coding}{block}", {"compression": "szip", "compression_opts": (coding, block)}
                truths[f"a.h5:/{name}"] = file.create_dataset(
                    name, data=values.astype(dtype), chunks=chunks, **options
                )[...]
        damaged = file.create_dataset("damaged", data=values, chunks=values.shape, compression="szip")
        damaged.id.write_direct_chunk((0, 0), damaged.id.read_direct_chunk((0, 0))[1][:-999])
    assert_all_read(vastfft, truths)
    assert_all_refused(vastfft, {"a.h5:/damaged": "szip data is corrupt"})


def test_files_by_other_software_give_numpys_spectrum(vastfft, samples):
    readers = {
        "szip.h5": lambda path: load(path, "dset_szip"),
        "image.zarr": lambda path: zarr.open_array(path, mode="r")[...],
        "emd_3197.map": mrcfile.read,
        "poppy_opd.fits": fits.getdata,
    }
    for name, read in readers.items():
        path = samples.parent / "formats" / name
        vastfft("rfft", path, "out.h5", "--overwrite", ranks=2)
        assert relative_error(load("out.h5"), scipy.fft.rfftn(widened(read(path)))) < 1e-6, name
