"""Whatever goes wrong on one rank ends all ranks soon, with one message, the input whole and no output."""

import os
import shutil
from pathlib import Path

import pytest
from harness import BINARY, LAUNCHER, lacking, on_rank, random_array, save

pytestmark = pytest.mark.any_mpi

# Seconds after which a job counts as hung, even on a busy machine.
PATIENCE = 30
JOB = ("fft", "input.h5", "result.h5")


@pytest.fixture(autouse=True)
def nothing_is_lost_or_published(vastfft):
    before = Path(save("input.h5", random_array((96, 512), "complex128"))).read_bytes()
    yield
    assert Path("input.h5").read_bytes() == before
    assert not os.path.lexists("result.h5")


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("fft absent.h5 result.h5", "absent.h5"),
        ("fft input.h5:/absent result.h5", "/absent"),
        ("fft input.h5 result.h5 --nrom ortho", "--norm"),
        ("fft input.h5 absent/result.h5", "absent"),
        ("fft input.h5 input.h5 --overwrite", "input.h5"),
    ],
)
def test_wrong_usage_is_one_message_and_leaves_nothing(vastfft, arguments, named):
    assert named in vastfft.error(*arguments.split(), ranks=3, timeout=PATIENCE)
    assert os.listdir() == ["input.h5"]


@pytest.mark.parametrize(("theirs", "named"), [("--nrom", "--nrom"), ("--shift", "rank 1 was given")])
def test_a_flag_on_one_rank_alone_is_refused(vastfft, theirs, named):
    argv = [*LAUNCHER, "-n", 1, BINARY, *JOB, ":", "-n", 1, BINARY, *JOB, theirs]
    finished = vastfft.spawn(argv).finish(PATIENCE)
    assert finished.code == 2
    assert named in finished.error


@pytest.mark.parametrize(
    ("rank", "failing", "named"),
    [
        (1, "read:error:input", "input.h5"),
        (0, "write:error:result", "result.h5"),
        (2, "write:error:result", "result.h5"),
    ],
)
def test_an_io_error_on_one_rank_fails_the_job_and_leaves_nothing(vastfft, fault, rank, failing, named):
    message = vastfft.error(*JOB, ranks=3, wrapper=on_rank(rank, *fault(failing)), code=1, timeout=PATIENCE)
    assert named in message and "Input/output error" in message
    assert os.listdir() == ["input.h5"]


# On a local disk, such runs are written by another thread. The short one fails only once all has been handed over.
@pytest.mark.parametrize("rows", [256, 4096])
def test_a_failed_write_of_long_runs_publishes_nothing(vastfft, fault, rows):
    job = ("fft", f"noise:{rows}x1024:complex64", "result.h5", "--axes", 1)
    message = vastfft.error(*job, ranks=2, wrapper=on_rank(1, *fault("write:error:result")), code=1, timeout=PATIENCE)
    assert "result.h5" in message and "Input/output error" in message
    assert os.listdir() == ["input.h5"]


def test_a_failed_sync_publishes_nothing(vastfft, fault):
    assert "result.h5" in vastfft.error(*JOB, ranks=2, wrapper=fault("sync:error:partial"), code=1, timeout=PATIENCE)


@pytest.mark.parametrize(("ranks", "rank"), [(1, 0), (3, 0), (3, 2), (3, None)], ids=["alone", "first", "last", "all"])
def test_a_panic_ends_the_job_with_one_message(vastfft, fault, ranks, rank):
    wrapper = fault("read:panic:input") if rank is None else on_rank(rank, *fault("read:panic:input"))
    assert "internal fault" in vastfft.error(*JOB, ranks=ranks, wrapper=wrapper, code=1, timeout=PATIENCE)


def test_a_killed_rank_ends_the_job_and_the_next_run_cleans_up(vastfft, fault):
    killed = vastfft(*JOB, ranks=3, wrapper=on_rank(1, *fault("write:kill:result")), code=None, timeout=PATIENCE)
    assert killed.code != 0
    assert not os.path.lexists("result.h5")
    vastfft(*JOB, ranks=2)
    os.remove("result.h5")
    assert os.listdir() == ["input.h5"]


def test_one_rank_out_of_memory_ends_the_job(vastfft):
    job = ("fft", "noise:8192x8192:complex128", "result.h5", "--memory", "2GiB")
    finished = vastfft(*job, ranks=2, wrapper=on_rank(1, "prlimit", f"--data={300 << 20}"), code=None, timeout=PATIENCE)
    assert finished.code in (1, 2)
    assert "memory" in finished.error
    assert os.listdir() == ["input.h5"]


def test_the_launcher_of_another_mpi_is_explained_before_anything_is_written(vastfft):
    launcher = shutil.which(os.environ.get("VASTFFT_WRONG_LAUNCHER", ""))
    if not launcher:
        raise lacking("VASTFFT_WRONG_LAUNCHER does not name the mpirun of another MPI")
    finished = vastfft.spawn([launcher, "-n", 3, BINARY, *JOB]).finish(PATIENCE)
    assert finished.code != 0
    assert "launcher" in finished.error and vastfft.report("--version")["mpi"] in finished.error
    assert os.listdir() == ["input.h5"]
