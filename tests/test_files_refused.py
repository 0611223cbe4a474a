"""Inputs that are damaged, too large or no arrays: exit code 2, and one message in plain words."""

import os
import pickle
import struct
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
from harness import random_array, save
from test_files import npy

ARRAY = random_array((40, 50), "float64")
DATA_LIMIT = ("prlimit", f"--data={256 << 20}")


def assert_refused(vastfft, name, cause, **how):
    before = sorted(os.listdir())
    error = vastfft.error("fft", name, "out.h5", **how)
    assert cause in error and name.split(":/")[0] in error and "H5" not in error, error
    assert sorted(os.listdir()) == before


def flip(path, offset):
    contents = bytearray(Path(path).read_bytes())
    contents[offset] ^= 0x55
    Path(path).write_bytes(contents)


@pytest.mark.parametrize("name", ["in.h5", "in.npy"])
def test_a_truncated_file_is_refused_wherever_it_ends(vastfft, name):
    size = os.path.getsize(save(name, ARRAY))
    for kept in [size - 1, size // 2, 60, 9, 3]:
        os.truncate(name, kept)
        assert_refused(vastfft, name, "truncated")
    os.truncate(name, 0)
    assert_refused(vastfft, name, "empty")


@pytest.mark.parametrize(
    "options, cause, ranks",
    [
        ({"fletcher32": True}, "checksum", 3),
        ({"fletcher32": True, "compression": "lzf"}, "checksum", 1),
        ({"compression": "gzip"}, "corrupt", 1),
        ({"compression": "gzip", "scaleoffset": 3}, "cannot be decompressed", 1),
    ],
)
def test_a_damaged_chunk_is_refused(vastfft, options, cause, ranks):
    with h5py.File("in.h5", "w") as file:
        chunk = file.create_dataset("a", data=ARRAY, chunks=(10, 50), **options).id.get_chunk_info(3)
    flip("in.h5", chunk.byte_offset + chunk.size // 2)
    assert_refused(vastfft, "in.h5", cause, ranks=ranks)


def test_a_damaged_header_or_chunk_index_is_refused(vastfft):
    for signature in [b"OHDR", b"FADB"]:
        with h5py.File("in.h5", "w", libver="v110") as file:
            file.create_dataset("a", data=ARRAY, chunks=(10, 50))
        flip("in.h5", Path("in.h5").read_bytes().rindex(signature) + 20)
        assert_refused(vastfft, "in.h5:/a", "checksum")


def test_what_is_no_array_of_numbers_is_refused(vastfft):
    cases = [
        (np.bytes_(["ab", "cd"]), "strings"),
        (np.float64(3), "scalar"),
        (np.zeros((4, 0, 2)), "empty"),
        (np.zeros(4, [("x", "f4"), ("y", "f4")]), "not a plain array"),
        (np.zeros(4, [("r", "f4"), ("i", "f4"), ("weight", "f4")]), "not a plain array"),
        (np.zeros((1,) * 17), "limit is 16"),
    ]
    for array, cause in cases:
        for name in ["in.h5", "in.npy"]:
            assert_refused(vastfft, save(name, array), cause)
    with h5py.File("in.h5", "w") as file:
        file["text"], file["null"], file["g/a"] = ["ab", "cde"], h5py.Empty("f4"), ARRAY
        file.create_dataset("ragged", (3,), h5py.vlen_dtype("f4"))
    for name, cause in [("text", "strings"), ("null", "empty"), ("g", "group"), ("ragged", "plain"), ("g/b", "/g/a")]:
        assert_refused(vastfft, f"in.h5:/{name}", cause)


def test_other_formats_are_named(vastfft):
    np.save("objects.npy", np.array([{}, []], object))
    np.savez("a.npz", a=ARRAY)
    Path("a.pkl").write_bytes(pickle.dumps(ARRAY))
    scipy.io.savemat("five.mat", {"a": ARRAY})
    scipy.io.savemat("four.mat", {"a": ARRAY}, format="4")
    with scipy.io.netcdf_file("a.nc", "w") as file:
        file.createDimension("x", 4)
    os.mkfifo("pipe")
    causes = {"objects.npy": "pickled", "a.npz": ".npz", "a.pkl": "pickle", "a.nc": "netCDF-3", "pipe": "a pipe"}
    for name, cause in (causes | {"five.mat": "-v7.3", "four.mat": "-v7.3", "a.nc:/x": "nccopy"}).items():
        assert_refused(vastfft, name, cause)


def test_a_header_that_claims_too_much_is_refused_without_memory(vastfft):
    for shape in [(2**70,), (2**35, 2**35), (2**32, 2**32, 64)]:
        npy("in.npy", f"{{'descr': '<f8', 'fortran_order': False, 'shape': {shape}}}\n")
        assert_refused(vastfft, "in.npy", "limit of 2^56", wrapper=DATA_LIMIT)
    npy("in.npy", f"{{'descr': '<f8', 'fortran_order': False, 'shape': {(2**25, 2**25)}}}\n")
    assert_refused(vastfft, "in.npy", "truncated", wrapper=DATA_LIMIT)
    Path("in.npy").write_bytes(b"\x93NUMPY\x02\x00\xff\xff\xff\xff{")
    assert_refused(vastfft, "in.npy", "limit is 65536", wrapper=DATA_LIMIT)
    npy("in.npy", "{'descr': " + "[" * 60000)
    assert_refused(vastfft, "in.npy", "damaged", wrapper=DATA_LIMIT)

    for chunks in [(4, 4), None]:
        with h5py.File("in.h5", "w") as file:
            file.create_dataset("a", (1234, 1234), "f4", chunks=chunks)
        lengths = [struct.pack("<QQ", length, length) for length in (1234, 2**35)]
        Path("in.h5").write_bytes(Path("in.h5").read_bytes().replace(*lengths))
        assert_refused(vastfft, "in.h5", "limit of 2^56", wrapper=DATA_LIMIT)


def test_a_file_that_is_being_written_is_refused(vastfft):
    with h5py.File("in.h5", "w") as file:
        file["a"] = ARRAY
        file.flush()
        assert_refused(vastfft, "in.h5", "open for writing")
