"""Jobs in passes that are stopped, killed or starved of disk, and then run again."""

import contextlib
import json
import os
import re
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pytest
import scipy.fft
from clusters import Host
from harness import BINARY, LAUNCHER, ROOT, load, on_rank, random_array, relative_error, save, wait_until

JOB = ("fft", "in.npy", "out.h5", "--threads", 1)
UNITS = {"VASTFFT_TEST_UNIT_BYTES": "65536", "FAULT_ON_ANY_SIZE": "1"}
JOURNAL = Path(".out.h5.vastfft-journal")


@pytest.fixture
def field(vastfft):
    values = random_array((240, 250), "complex128")
    save("in.npy", values)
    return values


def assert_finished(values):
    assert relative_error(load("out.h5"), scipy.fft.fftn(values)) < 2e-15
    assert sorted(os.listdir()) == ["in.npy", "out.h5"]


def stop(vastfft, fault, *job, ranks=1, at="write:pause:scratch"):
    """Runs a job up to the checkpoint after its first write."""
    running = vastfft.start(*job, ranks=ranks, env=UNITS, wrapper=on_rank(ranks - 1, *fault(at)))
    wait_until(lambda: os.path.exists("paused"))
    os.kill(running.ranks()[0], signal.SIGUSR1)
    os.remove("paused")
    return running.finish()


def bits(path):
    return Path(path).read_bytes() if path.endswith(".csv") else load(path).tobytes()


@pytest.mark.parametrize(
    ("command", "ranks"),
    [
        ("fft noise:480x500:complex128 out.h5", 2),
        ("rfft noise:60x70x81:float64 out.h5", 3),
        ("fft noise:30011:complex128 out.h5", 1),
        ("dct noise:50x60x70:float64 out.h5 --axes 1,2", 1),
        ("propagate noise:300x320:complex64 out.h5 --wavelength 633nm --pitch 2um --distance 0.1mm", 1),
    ],
)
def test_a_job_killed_at_any_moment_resumes_to_the_same_bits(vastfft, command, ranks):
    job, how = command.split(), {"ranks": ranks, "env": UNITS}

    def begun():
        """The job once it has claimed its output, or has ended."""
        running = vastfft.start(*job, "--json", "--overwrite", **how)
        wait_until(lambda: running.process.poll() is not None or claims(running), pause=0.0005)
        return running

    def claims(running):
        holders = [holder.name for holder in Path().glob(".out.h5.vastfft-lock/*")]
        return any(f"-{rank}-" in holder for rank in running.ranks() for holder in holders)

    unbroken = begun().finish().report
    assert unbroken["mode"] != "in-memory"
    expected, random, resumed, kills = bits("out.h5"), np.random.default_rng(len(command)), 0, 0
    seconds = unbroken["seconds"]["total"]
    for case in range(100):
        os.remove("out.h5")
        for _ in range(1 + case % 2):
            running = begun()
            ranks_running = running.ranks()
            time.sleep(random.uniform(0, seconds) / (1 + case % 2))
            running.kill()
            kills += running.finish().code != 0
            wait_until(lambda ranks=ranks_running: not any(os.path.exists(f"/proc/{rank}/fd/0") for rank in ranks))
        report = vastfft.report(*job, "--overwrite", **how)
        seconds, resumed = min(seconds, 4 * report["seconds"]["total"]), resumed + report["resumed"]
        assert bits("out.h5") == expected, case
        assert os.listdir() == ["out.h5"], case
        if kills >= 10 and resumed >= 2:
            return
    pytest.fail(f"only {kills} runs were killed, and {resumed} resumed")


@pytest.mark.any_mpi
@pytest.mark.parametrize("ranks", [1, 3])
def test_sigusr1_on_one_rank_stops_all_at_a_checkpoint(vastfft, fault, field, ranks):
    for at in ("write:pause:scratch", "read:pause:scratch"):
        stopped = stop(vastfft, fault, *JOB, ranks=ranks, at=at)
        assert stopped.code == 75 and "same command" in stopped.stderr, stopped.stderr
        assert not os.path.exists("out.h5")
    assert vastfft.report(*JOB, ranks=ranks, env=UNITS)["resumed"]
    assert_finished(field)


def test_a_job_in_memory_ignores_sigusr1(vastfft, fault, field):
    running = vastfft.start(*JOB, wrapper=fault("read:pause:in.npy"))
    wait_until(lambda: os.path.exists("paused"))
    running.process.send_signal(signal.SIGUSR1)
    os.remove("paused")
    assert running.finish().code == 0
    assert_finished(field)


def test_the_sums_of_a_power_spectrum_survive_a_stop(vastfft, fault, field):
    job = ("power", "in.npy", "out.csv", "--box", 1, "--threads", 1, "--overwrite")
    vastfft(*job, env=UNITS)
    expected = bits("out.csv")
    assert stop(vastfft, fault, *job, at="read:pause:scratch").code == 75
    assert vastfft.report(*job, env=UNITS)["resumed"]
    assert bits("out.csv") == expected


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("input", "input has changed"),
        ("job", "job has changed"),
        ("ranks", "number of ranks"),
        ("scratch", "scratch is missing"),
        ("output", "output is missing"),
        ("journal", "cannot be read"),
    ],
)
def test_stale_work_is_never_resumed(vastfft, fault, field, change, reason):
    first = (*JOB, "--norm", "forward") if change == "job" else JOB
    assert stop(vastfft, fault, *first).code == 75
    if change == "input":
        field = field[::-1].copy()
        save("in.npy", field)
    elif change == "scratch":
        next(Path(".out.h5.vastfft-scratch").iterdir()).unlink()
    elif change == "output":
        os.remove(".out.h5.vastfft-partial")
    elif change == "journal":
        JOURNAL.write_bytes(JOURNAL.read_bytes()[:40])
    finished = vastfft(*JOB, "--json", ranks=2 if change == "ranks" else 1, env=UNITS)
    assert not finished.report["resumed"] and reason in finished.stderr
    assert_finished(field)


def test_a_checkpoint_of_format_1_is_resumed(vastfft):
    """The archive is what `stop` leaves of this job in its second pass. It is never to be made anew."""
    job = ("fft", "noise:24x20:complex64", "out.npy", "--threads", 1)
    shutil.unpack_archive(ROOT / "tests/stored/checkpoint-1.tar.gz")
    journal = Path(".out.npy.vastfft-journal")
    line, sums = journal.read_bytes().split(b"\n", 1)
    entry = json.loads(line)
    entry["subject"]["scratch"] = {"Unix": list(os.fsencode(Path(".out.npy.vastfft-scratch").resolve()))}
    journal.write_bytes(json.dumps(entry).encode() + b"\n" + sums)
    assert vastfft.report(*job)["resumed"]
    vastfft("convert", job[1], "in.npy")
    assert relative_error(load("out.npy"), scipy.fft.fftn(load("in.npy"))) < 1e-6


@pytest.mark.parametrize(
    ("job", "units"),
    [
        ("fft noise:100000x100000:complex64 --ranks 16 --memory 1GiB", ["250x4x100000", "400x2x100000"]),
        ("rfft noise:2048x2048x2048:float32 --ranks 2 --memory 2GiB", ["114x2048x2048", "2048x114x1025"]),
        ("rfft noise:5000x2048x2048:float32 --axes 1,2 --ranks 8 --memory 256MiB", ["13x2048x2048"]),
        ("fft noise:1000000007:complex128 --ranks 2 --memory 512MiB", [*3 * ["44800x660"], "44800x326", "44800x660"]),
        (
            "propagate noise:30000x30000:complex64 --wavelength 633nm --pitch 2um --distance 20mm --pad 4"
            " --ranks 4 --memory 1GiB",
            ["938x30000", "30000x3750", "938x120000"],
        ),
    ],
)
def test_large_jobs_keep_the_units_that_their_checkpoints_count(vastfft, job, units):
    """A job is planned anew when it resumes. If these change, journals of format 1 need the planner as it was."""
    command, source, *flags = job.split()
    plan = vastfft(command, source, "out.h5", *flags, "--dry-run").stdout
    assert re.findall(r"(?m)^pass .* units of ([0-9x]+)", plan) == units


def test_scratch_that_was_damaged_fails_the_check(vastfft, fault, field):
    assert stop(vastfft, fault, *JOB, at="read:pause:scratch").code == 75
    shelf = max(Path(".out.h5.vastfft-scratch").iterdir())
    shelf.write_bytes(bytes(shelf.stat().st_size))
    assert "check" in vastfft.error(*JOB, env=UNITS, code=1)
    assert os.listdir() == ["in.npy"]


def test_a_second_job_on_the_output_is_refused_while_the_first_lives(vastfft, fault, field):
    first = vastfft.start(*JOB, env=UNITS, wrapper=fault("read:pause:scratch"))
    wait_until(lambda: os.path.exists("paused"))
    assert "another job" in vastfft.error(*JOB, "--overwrite", env=UNITS)
    os.remove("paused")
    assert first.finish().code == 0
    assert_finished(field)


@pytest.mark.any_mpi
@pytest.mark.parametrize("full", ["scratch", "output"])
def test_a_job_that_meets_a_full_disk_resumes_once_there_is_room(vastfft, fault, field, full):
    with contextlib.closing(Host("localhost")) as host:
        os.mkdir("small")
        small = Path(f"/proc/{host.holder.pid}/root{os.path.abspath('small')}")
        host.run("mount", "-t", "tmpfs", "-o", "size=2m", "small", os.path.abspath("small"))
        output, scratch = ("out.h5", "small") if full == "scratch" else ("small/out.h5", ".")

        def start(*wrapper):
            job = (BINARY, "fft", "in.npy", output, "--scratch", scratch, "--json")
            return vastfft.spawn(
                [*host.enter, "env", f"--chdir={Path.cwd()}", *LAUNCHER, "-n", 2, *wrapper, *job], UNITS
            )

        running = start(*on_rank(0, *fault("sync:pause:scratch")))
        wait_until(lambda: os.path.exists("paused"))
        room = os.statvfs(small)
        (small / "ballast").write_bytes(bytes(room.f_bavail * room.f_bsize - 400_000))
        os.remove("paused")
        failed = running.finish()
        assert failed.code == 1 and "full" in failed.error
        (small / "ballast").unlink()
        assert start().finish().report["resumed"]
        result = "out.h5" if full == "scratch" else small / "out.h5"
        assert relative_error(load(result), scipy.fft.fftn(field)) < 2e-15
        assert not [name for name in os.listdir() + os.listdir(small) if "vastfft" in name]
