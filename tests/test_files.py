"""Arrays as other software writes them: types, layouts, filters and conventions."""

import csv
import os
import shutil
import struct
from pathlib import Path

import h5py
import hdf5plugin
import netCDF4
import numpy as np
import pytest
import scipy.fft
from h5py import h5d, h5p, h5s, h5t
from harness import error_bound, load, random_array, relative_error, widened

# netCDF4, if it was imported first, has offered h5py a Blosc of its own.
hdf5plugin.register()

SHAPE = (7, 5, 6)
REAL = random_array(SHAPE, "float64")
COMPLEX = random_array(SHAPE, "complex128")
COUNTS = np.arange(210).reshape(SHAPE) * 7 % 101
PLAIN_TYPES = ["bool", *(f"{kind}{size}" for kind in "iu" for size in (1, 2, 4, 8)), "f2", "f4", "f8", "c8", "c16"]


def values(vastfft, name, *flags, **how):
    vastfft("convert", name, "values.npy", "--overwrite", *flags, **how)
    return np.load("values.npy")


def assert_reads(vastfft, name, truth, *flags, **how):
    np.testing.assert_array_equal(values(vastfft, name, *flags, **how), truth, err_msg=str(name))


def assert_transforms(vastfft, name, truth, *flags, ranks=3):
    finished = vastfft("fft", name, "spectrum.h5", "--overwrite", *flags, ranks=ranks)
    found = load("spectrum.h5")
    assert found.dtype == scipy.fft.fft(np.ones(1, truth.dtype.newbyteorder("="))).dtype, name
    assert relative_error(found, scipy.fft.fftn(widened(truth))) <= error_bound(found.dtype, truth.shape), name
    return finished


def extremes(dtype):
    """Values of the type, with its largest and smallest among them."""
    dtype = np.dtype(dtype)
    if dtype.kind not in "iu":
        return {"b": COUNTS % 2, "f": REAL, "c": COMPLEX}[dtype.kind].astype(dtype)
    array = COUNTS.astype(dtype)
    array.flat[:3] = np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(dtype).max - 1
    return array


def records(array, dtype, names):
    packed = np.zeros(array.shape, dtype)
    packed[names[0]], packed[names[1]] = array.real, array.imag
    return packed


def create(file, name, datatype, array, properties=None):
    """A dataset of a type or a layout that only h5py's low level can make."""
    space = h5s.create_simple(array.shape)
    h5d.create(file.id, name.encode(), datatype, space, dcpl=properties).write(h5s.ALL, h5s.ALL, array)


def with_user_block(path, text, **arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        file.update(arrays)
    with open(path, "r+b") as file:
        file.write(text)


def npy(path, header, payload=b"", version=1):
    length = struct.pack("<H" if version == 1 else "<I", len(header.encode()))
    Path(path).write_bytes(b"\x93NUMPY" + bytes([version, 0]) + length + header.encode() + payload)


@pytest.mark.parametrize("order", "<>")
def test_every_number_type_converts_exactly_and_keeps_its_type(vastfft, order):
    for dtype in (np.dtype(code).newbyteorder(order) for code in PLAIN_TYPES):
        array = extremes(dtype)
        np.save("in.npy", array)
        with h5py.File("in.h5", "w") as file:
            file.create_dataset("a", data=array, **({"chunks": (3, 4, 4), "shuffle": True} if order == ">" else {}))
        for source, target in [("in.npy", "out.h5"), ("in.h5", "out.npy")]:
            vastfft("convert", source, target, "--overwrite")
            np.testing.assert_array_equal(load(target), array.astype(dtype.newbyteorder("=")), strict=True)


def test_types_transform_in_scipys_precision(vastfft):
    for dtype in ["bool", "i1", ">u2", "i8", ">f2", ">c8"]:
        np.save("in.npy", extremes(dtype))
        assert_transforms(vastfft, "in.npy", extremes(dtype), ranks=1)


def test_numbers_of_unusual_width_are_read(vastfft):
    three_bytes, twelve_bits, brain = h5t.STD_I32BE.copy(), h5t.STD_I16LE.copy(), h5t.IEEE_F32LE.copy()
    three_bytes.set_size(3)
    twelve_bits.set_precision(12)
    twelve_bits.set_offset(2)
    brain.set_fields(15, 7, 8, 0, 7)
    brain.set_size(2)
    truth = COUNTS - 50
    with h5py.File("in.h5", "w") as file:
        create(file, "three_bytes", three_bytes, truth)
        create(file, "twelve_bits", twelve_bits, truth)
        create(file, "bfloat16", brain, truth.astype("f4"))
        file["long_double"] = truth.astype(np.longdouble)
        file.create_dataset("enum", data=truth, dtype=h5py.enum_dtype({"a": 0, "b": 1}, "i2"))
        names = list(file)
    for name in names:
        assert_reads(vastfft, f"in.h5:/{name}", truth)


def test_complex_compounds_are_matched_by_their_members_names(vastfft):
    padded = {"names": ["Re", "Im"], "formats": [">f8", "<f8"], "offsets": [19, 3], "itemsize": 40}
    cases = [
        ([("real", "f8"), ("imag", "f8")], ("real", "imag")),
        ([("i", "f8"), ("r", "f8")], ("r", "i")),
        ([("IMAG", ">f4"), ("REAL", ">f4")], ("REAL", "IMAG")),
        ([("re", "i2"), ("im", "i2")], ("re", "im")),
        ([("r", "f4"), ("i", "f8")], ("r", "i")),
        ([("im", np.longdouble), ("re", np.longdouble)], ("re", "im")),
        (padded, ("Re", "Im")),
    ]
    truth = COUNTS - 1j * COUNTS[::-1]
    for dtype, names in cases:
        with h5py.File("in.h5", "w") as file:
            file["flat"] = records(truth, dtype, names)
            file.create_dataset("chunked", data=file["flat"], chunks=(2, 5, 4), shuffle=True, compression="gzip")
        assert_reads(vastfft, "in.h5:/flat", truth)
        assert_reads(vastfft, "in.h5:/chunked", truth)
    np.save("in.npy", records(truth, *cases[2]))
    assert_reads(vastfft, "in.npy", truth)


def needs_hdf5_2(vastfft):
    if "HDF5: 1." in vastfft("--version").stdout:
        pytest.skip("this build's HDF5 has no complex type")


def test_the_complex_type_of_hdf5_2_is_read(vastfft):
    needs_hdf5_2(vastfft)
    with h5py.File("in.h5", "w", libver="latest") as file:
        for name, kind, dtype in [(b"little", h5t.COMPLEX_IEEE_F64LE, "<c16"), (b"big", h5t.COMPLEX_IEEE_F32BE, ">c8")]:
            dataset = h5d.create(file.id, name, kind, h5s.create_simple(SHAPE))
            dataset.write(h5s.ALL, h5s.ALL, COMPLEX.astype(dtype), mtype=kind)
    assert_reads(vastfft, "in.h5:/little", COMPLEX)
    assert_reads(vastfft, "in.h5:/big", COMPLEX.astype("c8"))


def test_meeps_pair_is_one_complex_array(vastfft):
    with h5py.File("in.h5", "w") as file:
        file["ez.r"] = COMPLEX.real
        file.create_dataset("ez.i", data=COMPLEX.imag, chunks=(3, 2, 6), compression="gzip")
    assert_transforms(vastfft, "in.h5:/ez", COMPLEX)
    assert_reads(vastfft, "in.h5", COMPLEX)
    assert_reads(vastfft, "in.h5:/ez.i", COMPLEX.imag)
    with h5py.File("in.h5", "w") as file:
        file["ez.r"], file["ez.i"] = REAL, REAL[1:]
    assert "one shape" in vastfft.error("fft", "in.h5:/ez", "out.h5")


@pytest.mark.parametrize("pair", ["complex", "ri", "side"])
def test_a_last_netcdf_dimension_is_complex_by_its_name(vastfft, pair):
    parts = np.stack([COMPLEX.real, COMPLEX.imag], -1)
    layouts = {"flat": None, "together": (3, 2, 4, 2), "apart": (3, 2, 4, 1)}
    with netCDF4.Dataset("in.nc", "w") as file:
        dimensions = list(map(file.createDimension, [*"zyx", pair], parts.shape))
        for name, chunks in layouts.items():
            file.createVariable(name, "f8", dimensions, chunksizes=chunks, zlib=bool(chunks))[...] = parts
    for name in layouts:
        assert_reads(vastfft, f"in.nc:/{name}", parts if pair == "side" else COMPLEX)


def test_compact_unwritten_and_resized_datasets_are_read(vastfft):
    compact = h5p.create(h5p.DATASET_CREATE)
    compact.set_layout(h5d.COMPACT)
    with h5py.File("in.h5", "w", userblock_size=1024) as file:
        create(file, "compact", h5t.IEEE_F64BE, REAL, compact)
        file.create_dataset("never_written", SHAPE, "f4", fillvalue=2.5)
        file.create_dataset("no_chunks", SHAPE, "i2", chunks=(2, 2, 2), fillvalue=-3, compression="gzip")
        file.create_dataset("grown", data=REAL, maxshape=(None, None, 6), chunks=(64, 2, 6), fillvalue=1).resize(9, 0)
        file.create_dataset("ten", (10,), "i4", chunks=(2,), fillvalue=7)[:5] = range(1, 6)
        truths = {name: file[name][...] for name in file}
    for name, truth in truths.items():
        assert_reads(vastfft, f"in.h5:/{name}", truth)
    assert_reads(vastfft, "in.h5:/ten", [1, 2, 3, 4, 5, 7, 7, 7, 7, 7], ranks=3)


@pytest.mark.parametrize("libver", ["earliest", "v110"])
def test_built_in_filters_need_no_plugin(vastfft, libver):
    filters = {
        "gzip": {"compression": "gzip", "shuffle": True, "fletcher32": True},
        "checksum": {"fletcher32": True},
        "lzf": {"compression": "lzf", "shuffle": True},
        "scaleoffset": {"scaleoffset": 0, "compression": "lzf"},
        "one_chunk": {"compression": "gzip", "chunks": (21, 20, 30)},
        "appended": {"compression": "gzip", "maxshape": (None, 20, 30)},
        **{name: hdf5plugin.Blosc(name, shuffle=1 + (name == "lz4")) for name in ["blosclz", "lz4", "zlib", "zstd"]},
    }
    # The last rows do not compress, so their chunks skip the filters that may be skipped.
    truth = np.tile(COUNTS, (3, 4, 5)).astype("i4")
    truth[15:] = np.random.default_rng(0).integers(-(2**30), 2**30, truth[15:].shape)
    with h5py.File("in.h5", "w", libver=(libver, "v110")) as file:
        for name, options in filters.items():
            file.create_dataset(name, data=truth, **({"chunks": (5, 9, 11)} | dict(options)))
    for name in filters:
        assert_reads(vastfft, f"in.h5:/{name}", truth, env={"HDF5_PLUGIN_PATH": "/nowhere"})
    assert_transforms(vastfft, "in.h5:/gzip", truth)


@pytest.mark.parametrize(
    "name, options",
    [("bzip2", hdf5plugin.BZip2()), ("zstd", hdf5plugin.Zstd()), ("bitshuffle", hdf5plugin.Bitshuffle())],
)
def test_another_filter_is_loaded_as_a_plugin_or_named(vastfft, name, options):
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("a", data=COUNTS, chunks=(4, 5, 6), **options)
    error = vastfft.error("fft", "in.h5", "out.h5", env={"HDF5_PLUGIN_PATH": "/nowhere"})
    assert name in error and "HDF5_PLUGIN_PATH" in error
    assert_reads(vastfft, "in.h5", COUNTS, env={"HDF5_PLUGIN_PATH": hdf5plugin.PLUGIN_PATH})


def test_links_are_followed_and_a_broken_one_is_named(vastfft):
    os.mkdir("run")
    with h5py.File("run/far.h5", "w") as file:
        file["g/a"], file["g/near"] = REAL, h5py.SoftLink("a")
    with h5py.File("run/in.h5", "w") as file:
        file["outer"], file["soft"] = h5py.ExternalLink("far.h5", "/g"), h5py.SoftLink("/outer/near")
    for name in ["run/in.h5:/outer/a", "run/in.h5:/soft", "run/in.h5", "run/far.h5"]:
        assert_reads(vastfft, name, REAL)
    assert "also an input" in vastfft.error("fft", "run/in.h5:/soft", "run/far.h5:/g/a", "--overwrite")
    with h5py.File("run/in.h5", "a") as file:
        file["loop"], file["dangling"] = h5py.SoftLink("/loop"), h5py.SoftLink("/gone")
    os.remove("run/far.h5")
    for name, cause in [("soft", "far.h5, which is missing"), ("loop", "loop of"), ("dangling", "/gone, which is")]:
        assert cause in vastfft.error("fft", f"run/in.h5:/{name}", "out.h5")


def test_external_storage_is_found_beside_its_file(vastfft):
    os.mkdir("run")
    raw = REAL.tobytes()
    Path("run/one.raw").write_bytes(b"skip" + raw[:1001])
    Path("run/two.raw").write_bytes(raw[1001:])
    with h5py.File("run/in.h5", "w") as file:
        file.create_dataset("a", SHAPE, "f8", external=[("one.raw", 4, 1001), ("two.raw", 0, h5py.h5f.UNLIMITED)])
    assert_transforms(vastfft, "run/in.h5", REAL)
    shutil.copy("run/two.raw", "two.raw")
    assert "HDF5_EXTFILE_PREFIX" in vastfft.error("fft", "run/in.h5", "out.h5")
    os.remove("two.raw")
    os.truncate("run/two.raw", 100)
    assert "truncated" in vastfft.error("fft", "run/in.h5", "out.h5")
    os.remove("run/two.raw")
    assert "two.raw, which is missing" in vastfft.error("fft", "run/in.h5", "out.h5")


def write_frames(frames, **options):
    """A virtual dataset in run/all.h5 with each frame in a file of its own, and one more frame of fill values."""
    os.makedirs("run", exist_ok=True)
    layout = h5py.VirtualLayout((len(frames) + 1, *frames.shape[1:]), frames.dtype)
    for number, frame in enumerate(frames):
        with h5py.File(f"run/{number}.h5", "w") as file:
            file.create_dataset("frame", data=frame, **options)
        layout[number] = h5py.VirtualSource(f"{number}.h5", "frame", frame.shape)
    with h5py.File("run/all.h5", "w") as file:
        file.create_virtual_dataset("a", layout, fillvalue=frames.dtype.type(3))
    return np.concatenate([frames, np.full_like(frames[:1], 3)])


def test_a_virtual_dataset_needs_every_source_whole(vastfft):
    truth = write_frames(COMPLEX, chunks=(2, 6), compression="lzf")
    assert_transforms(vastfft, "run/all.h5", truth)
    assert "also an input" in vastfft.error("fft", "run/all.h5", "run/2.h5:/frame", "--overwrite")
    misnamed = records(COMPLEX[4], [("real", "f8"), ("imag", "f8")], ("real", "imag"))
    for arrays, cause in [({"frame": COMPLEX[4, :3]}, "size"), ({"frame": misnamed}, "names"), ({}, "missing")]:
        with h5py.File("run/4.h5", "w") as file:
            file.update(arrays)
        error = vastfft.error("fft", "run/all.h5", "out.h5")
        assert "4.h5:/frame" in error and cause in error
    os.remove("run/1.h5")
    assert "1.h5:/frame is missing" in vastfft.error("fft", "run/all.h5", "out.h5")


def test_a_virtual_dataset_of_many_files_keeps_to_its_planned_memory(vastfft):
    truth = write_frames(np.tile(random_array((300, 8, 256), "float32"), (1, 16, 1)), compression="lzf")
    report = vastfft.report("convert", "run/all.h5", "out.npy", wrapper=("prlimit", "--nofile=64"))
    np.testing.assert_array_equal(np.load("out.npy"), truth)
    assert report["peak_bytes_per_rank"] <= report["planned_bytes_per_rank"] < 128 << 20


def test_virtual_sources_may_interleave_or_form_a_numbered_series(vastfft):
    layout = h5py.VirtualLayout(SHAPE, "f8")
    with h5py.File("in.h5", "w") as file:
        file["even"], file["odd"] = REAL[:, :, 0::2], REAL[:, :, 1::2]
        layout[:, :, 0::2], layout[:, :, 1::2] = h5py.VirtualSource(file["even"]), h5py.VirtualSource(file["odd"])
        file.create_virtual_dataset("woven", layout)
        space, series = h5s.create_simple((0, 5, 6), (h5s.UNLIMITED, 5, 6)), h5p.create(h5p.DATASET_CREATE)
        space.select_hyperslab((0, 0, 0), (h5s.UNLIMITED, 1, 1), block=(1, 5, 6))
        series.set_virtual(space, b"100%%-%b.h5", b"/frame", h5s.create_simple((5, 6)))
        h5d.create(file.id, b"series", h5t.IEEE_F64LE, space, dcpl=series)
    for number, frame in enumerate(REAL):
        with h5py.File(f"100%-{number}.h5", "w") as file:
            file["frame"] = frame
    assert_reads(vastfft, "in.h5:/woven", REAL)
    assert_reads(vastfft, "in.h5:/series", REAL)
    os.remove("100%-3.h5")
    assert "100%-3.h5:/frame is missing" in vastfft.error("fft", "in.h5:/series", "out.h5")


def write_octave(path, **variables):
    with h5py.File(path, "w") as file:
        for name, (kind, value) in variables.items():
            file[f"{name}/type"], file[f"{name}/value"] = np.bytes_(kind), value
            file[name].attrs["OCTAVE_NEW_FORMAT"] = np.uint8(1)


def test_column_major_programs_get_one_line_on_their_reversed_axes(vastfft):
    as_matlab = records(COMPLEX, [("real", "f8"), ("imag", "f8")], ("real", "imag"))
    with_user_block("m.mat", b"MATLAB 7.3 MAT-file", z=as_matlab, **{"#refs#/a": np.zeros(2, "u8")})
    as_julia = records(COMPLEX, [("re", "f8"), ("im", "f8")], ("re", "im"))
    with_user_block("j.jld2", b"HDF5-based Julia Data Format, version 0.1.1\0", z=as_julia)
    write_octave("o.h5", z=("complex matrix", as_matlab), title=("sq_string", np.int8([[104], [105]])))
    cases = [("m.mat", "MATLAB", 3), ("j.jld2:/z", "Julia", 1), ("o.h5", "Octave", 1), ("o.h5:/z/value", "Octave", 1)]
    for name, program, ranks in cases:
        said = assert_transforms(vastfft, name, COMPLEX, ranks=ranks).stderr.splitlines()
        assert [program in line for line in said if "reversed" in line] == [True]
    assert "strings" in vastfft.error("fft", "o.h5:/title", "out.h5")


def test_matlab_variables_whose_numbers_are_not_their_values_are_refused(vastfft):
    cases = {
        "strings": {"MATLAB_class": np.bytes_("char")},
        "empty": {"MATLAB_class": np.bytes_("double"), "MATLAB_empty": 1},
        "object": {"MATLAB_class": np.bytes_("datetime"), "MATLAB_object_decode": 3},
    }
    for cause, attributes in cases.items():
        with_user_block("in.mat", b"MATLAB 7.3 MAT-file", a=np.uint16([[3, 4]]))
        with h5py.File("in.mat", "a") as file:
            file["a"].attrs.update(attributes)
        assert cause in vastfft.error("fft", "in.mat:/a", "out.h5")


def test_netcdf_packing_is_undone_and_missing_cells_need_a_fill(vastfft):
    stored = (COUNTS * 600).astype("u2")
    stored[3, 1, 2], stored[6, 0, 0], stored[5, 4, 4] = 65535, 65535, 40001
    with netCDF4.Dataset("in.nc", "w") as file:
        dimensions = list(map(file.createDimension, "zyx", SHAPE))
        variable = file.createVariable("t", "i2", dimensions, fill_value=-1, zlib=True)
        variable.set_auto_maskandscale(False)
        variable[...] = stored.view("i2")
        missing = np.uint16([40001, 40002]).view("i2")
        variable.setncatts({"_Unsigned": "true", "scale_factor": 0.25, "add_offset": -8.0, "missing_value": missing})
    error = vastfft.error("fft", "in.nc", "out.h5", ranks=3)
    assert "[3, 1, 2]" in error and "--fill" in error
    truth = np.where(np.isin(stored, [65535, 40001]), 1.5, stored * 0.25 - 8)
    assert_transforms(vastfft, "in.nc", truth, "--fill", "1.5")


def test_every_kind_of_missing_or_non_finite_cell_is_found(vastfft):
    truth = REAL.astype("f4")
    truth[6] = 0
    with netCDF4.Dataset("in.nc", "w") as file:
        dimensions = list(map(file.createDimension, "zyx", SHAPE))
        file.createVariable("unwritten", "f4", dimensions)[:6] = truth[:6]
    marks = {"nan": np.nan, "infinite": -np.inf, "double_mark": 1e20, "text_mark": -9999, "imaginary": 1j * np.nan}
    with h5py.File("in.h5", "w") as file:
        for name, mark in marks.items():
            file[name] = truth.astype("c8" if name == "imaginary" else "f4")
            file[name][6] = mark
        file["double_mark"].attrs["missing_value"], file["text_mark"].attrs["missing_value"] = 1e20, "-9999"
    for name in ["in.nc", *(f"in.h5:/{name}" for name in marks)]:
        error = vastfft.error("fft", name, "out.h5")
        assert "[6, 0, 0]" in error and "--fill" in error
        assert_reads(vastfft, name, truth, "--fill", "0")
    np.save("large.npy", REAL * 1e300)
    assert "too large" in vastfft.error("fft", "large.npy", "out.h5", "--precision", "single", "--fill", "0")


def test_npy_files_of_every_version_order_and_writer(vastfft):
    for version in (1, 2, 3):
        with open("in.npy", "wb") as file:
            np.lib.format.write_array(file, np.asfortranarray(COMPLEX), (version, 0))
        assert_reads(vastfft, "in.npy", COMPLEX)
    assert_transforms(vastfft, "in.npy", COMPLEX)
    for header in [
        "{'descr': '<f8', 'fortran_order': False, 'shape': (7L, 5L, 6L), }   \n",
        "{u'descr': u'<f8', u'fortran_order': False, u'shape': (7, 5, 6)}\n",
        '{"shape":(7,5,6,),"fortran_order":False,"descr":"=f8"}',
        "{'descr': 'float64', 'fortran_order': False, 'shape': [7, 5, 6]}\0\0\n",
    ]:
        npy("in.npy", header, REAL.tobytes())
        assert_reads(vastfft, "in.npy", REAL)


def test_the_format_is_told_by_content_under_any_name(vastfft):
    folder = Path("données 12:30")
    folder.mkdir()
    with h5py.File(folder / "a b:c.npy", "w") as file:
        file["température: 1/été"] = REAL
    with open(folder / "ü.h5", "wb") as file:
        np.save(file, REAL)
    folder.chmod(0o555)
    changed = folder.stat().st_mtime_ns
    assert_reads(vastfft, folder / "ü.h5", REAL)
    vastfft("fft", f"{folder}/a b:c.npy:/température: 1/été", "ré sultat:1.h5:/ça va/là", ranks=3)
    assert relative_error(load("ré sultat:1.h5", "ça va/là"), scipy.fft.fftn(REAL)) < 2e-15
    assert folder.stat().st_mtime_ns == changed


def test_info_lists_each_array_and_why_one_cannot_be_read(vastfft):
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("g/packed", data=COUNTS, dtype="u2", chunks=(2, 5, 3), compression="gzip", shuffle=True)
        file["ez.r"], file["ez.i"], file["title"] = REAL, REAL, "words"
        file["g/again"], file["lost"] = file["g"], h5py.SoftLink("/gone")
    rows = {line.split()[0]: line.split()[1:] for line in vastfft("info", "in.h5").stdout.splitlines()}
    assert rows["/g/packed"] == ["7x5x6", "uint16", "420", "B", "2x5x3", "shuffle,gzip"]
    assert rows["/ez"][:2] == ["7x5x6", "complex128"]
    assert "string" in rows["/title"] and "missing)" in rows["/lost"] and len(rows) == 5
    error = vastfft.error("fft", "in.h5", "out.h5")
    assert "/ez" in error and "/g/packed" in error and "/title" not in error


def true_values(path, dataset):
    """A sample's values, by NumPy, netCDF or h5py, with missing cells as zero."""
    if path.suffix == ".npy":
        return np.load(path)
    if path.suffix == ".nc":
        with netCDF4.Dataset(path) as file:
            return file[dataset[1:]][...].filled(0)
    with h5py.File(path, "r") as file:
        if dataset not in file:
            return file[f"{dataset}.r"][...] + 1j * file[f"{dataset}.i"][...]
        array = file[dataset]["value"][...] if isinstance(file[dataset], h5py.Group) else file[dataset][...]
    return array["real"] + 1j * array["imag"] if array.dtype.names else array


@pytest.mark.parametrize("ranks", [1, 3])
def test_every_sample_transforms_as_scipy_does(vastfft, samples, ranks):
    needs_hdf5_2(vastfft)
    with open(samples / "SOURCES.tsv") as table:
        rows = [row for row in csv.DictReader(table, delimiter="\t") if not row["dtype"].startswith("compound")]
    assert len(rows) >= 17
    for row in rows:
        path, dataset = samples / row["file"], row["dataset"]
        truth = true_values(path, dataset)
        assert str(truth.shape) == row["shape"]
        flags = ["--fill", "0"] if path.suffix == ".nc" else []
        assert_transforms(vastfft, path if dataset == "-" else f"{path}:{dataset}", truth, *flags, ranks=ranks)


@pytest.mark.parametrize("ranks", [1, 3])
def test_the_samples_that_cannot_be_read_name_their_cause(vastfft, samples, ranks):
    shutil.copy(samples / "5_vds.h5", "5_vds.h5")
    for name, cause in [
        (f"{samples}/ismrmrd_koma.mrd:/dataset/data", "not a plain array"),
        ("5_vds.h5:/vds_dset", "5_a.h5:/source_dset is missing"),
        (f"{samples}/netcdf4_gridmet_tmmx.nc:/air_temperature", "--fill"),
    ]:
        assert cause in vastfft.error("fft", name, "out.h5", ranks=ranks)
    assert os.listdir() == ["5_vds.h5"]


def test_octaves_own_result_is_met_at_the_reversed_index(vastfft, samples):
    vastfft("fft", f"{samples}/octave7.h5:/z", "out.h5")
    assert load("out.h5")[3, 2, 1] == pytest.approx(-2.588921057751728 - 6.096591930993854j, rel=1e-14)
