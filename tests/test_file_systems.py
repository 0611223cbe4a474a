"""An output on a cluster's file systems, whose habits file_systems.c imitates."""

import os
import struct
import subprocess
from pathlib import Path

import h5py
import pytest
import scipy.fft
from harness import ROOT, load, on_rank, random_array, relative_error, save

pytestmark = pytest.mark.any_mpi

ARRAY = random_array((37, 1001), "complex128")
PLAIN, POOLED, PROGRESSIVE = 0x0BD10BD0, 0x0BD30BD0, 0x0BD60BD0


@pytest.fixture(scope="session")
def imitating(tmp_path_factory):
    library = tmp_path_factory.mktemp("file_systems") / "file_systems.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, ROOT / "tests/file_systems.c", "-ldl"], check=True)
    preloaded = ":".join([str(library), *os.environ.get("LD_PRELOAD", "").split()])
    return lambda *settings: ("env", f"LD_PRELOAD={preloaded}", *settings)


def calls(name):
    return [words[1:] for words in map(str.split, Path("calls").read_text().splitlines()) if words[0] == name]


def test_an_output_may_have_a_long_path_with_colons_and_leaves_nothing_beside_it(vastfft):
    folder = Path("d" * 240, "ufs:12:30" + "e" * 200)
    folder.mkdir(parents=True)
    vastfft("fft", save("in.npy", ARRAY), folder / "a:b.h5", ranks=2)
    assert relative_error(load(folder / "a:b.h5"), scipy.fft.fftn(ARRAY)) < 5e-15
    assert os.listdir(folder) == ["a:b.h5"]


def test_one_rank_that_cannot_open_the_output_fails_the_job(vastfft, imitating):
    wrapper = on_rank(1, *imitating("OPEN_FAILS=1"))
    error = vastfft.error("fft", save("in.npy", ARRAY), "out.h5", ranks=3, wrapper=wrapper, code=1, timeout=30)
    assert "out.h5" in error and "Stale file handle" in error
    assert sorted(os.listdir()) == ["calls", "in.npy"]


def test_on_nfs_ranks_write_their_own_bytes_past_the_cache(vastfft, imitating):
    vastfft("fft", save("in.npy", ARRAY), "out.npy", ranks=3, wrapper=imitating("FILE_SYSTEM=nfs"))
    assert relative_error(load("out.npy"), scipy.fft.fftn(ARRAY)) < 5e-15
    values = [(int(size), is_direct) for at, size, is_direct in calls("write") if int(at) > 0]
    assert sum(size for size, _ in values) == ARRAY.nbytes and {is_direct for _, is_direct in values} == {"1"}


@pytest.mark.parametrize("settings", [(), ("FILE_SYSTEM=lustre",)], ids=["local", "lustre"])
def test_opens_and_reservations_do_not_grow_with_the_writes(vastfft, imitating, settings):
    vastfft("convert", "noise:6144x4096:float32", "out.npy", ranks=2, wrapper=imitating(*settings))
    assert len(calls("write")) >= 24 and len(calls("fallocate")) <= 2 and 2 <= len(calls("open")) <= 8


def test_parts_of_whole_stripes_are_written_on_stripes(vastfft, imitating):
    job = ("fft", "noise:3072x1024:complex64", "out.h5", "--axes", "1")
    vastfft(*job, ranks=2, wrapper=imitating("FILE_SYSTEM=lustre"))
    with h5py.File("out.h5") as file:
        first = file["data"].id.get_offset()
    starts = [int(at) for at, *_ in calls("write") if int(at) >= first]
    assert len(starts) >= 2 and all(at % (64 << 10) == 0 for at in starts)


def layout(kind, count, first_server=0xFFFF, pool=b""):
    return (struct.pack("=II16xIHH", kind, 0, 0, count, first_server) + pool).hex()


@pytest.mark.parametrize(
    ("folder", "asked"),
    [
        ("", layout(PLAIN, 2)),
        (layout(POOLED, 1, 7, b"flash".ljust(16, b"\0")), layout(POOLED, 2, pool=b"flash".ljust(16, b"\0"))),
        (layout(PLAIN, 8), None),
        (layout(PLAIN, 0xFFFF), None),
        (layout(PROGRESSIVE, 0), None),
    ],
    ids=["default", "pool", "more", "all", "progressive"],
)
def test_a_large_output_gets_more_stripes_than_its_folder_gives_and_never_fewer(vastfft, imitating, folder, asked):
    # Rank 1 ends the job once the file is made, before anything large is written.
    wrapper = (*imitating("FILE_SYSTEM=lustre", f"FOLDER_LAYOUT={folder}"), *on_rank(1, "env", "OPEN_FAILS=1"))
    vastfft.error("convert", "noise:16385x16384:float32", "out.npy", ranks=2, wrapper=wrapper, code=1)
    assert calls("layout") == ([[asked]] if asked else [])
