"""Jobs in passes that are stopped, killed, damaged or starved of disk, and then run again."""

import contextlib
import json
import os
import shutil
import signal
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.fft
import scipy.signal
from clusters import Host
from harness import BINARY, LAUNCHER, ROOT, load, on_rank, random_array, relative_error, save, wait_until

JOB = ("fft", "in.npy", "out.h5", "--threads", 1)
UNITS = {"VASTFFT_TEST_UNIT_BYTES": "65536", "FAULT_ON_ANY_SIZE": "1"}
LARGE_UNITS = {"VASTFFT_TEST_UNIT_BYTES": "500000"}
DAMAGE_ROUNDS = 200
JOURNAL, PARTIAL, SCRATCH = (Path(f".out.h5.vastfft-{role}") for role in ("journal", "partial", "scratch"))


@pytest.fixture
def field(vastfft):
    values = random_array((240, 250), "complex128")
    save("in.npy", values)
    return values


def assert_finished(values):
    assert relative_error(load("out.h5"), scipy.fft.fftn(values)) < 2e-15
    assert sorted(os.listdir()) == ["in.npy", "out.h5"]


def stop(vastfft, fault, *job, ranks=1, at="write:scratch", after=0, env=UNITS):
    """Runs a job up to the checkpoint that follows a read or a write, once `after` others of that kind have passed."""
    wrapper = on_rank(ranks - 1, *fault(at.replace(":", ":stop:")))
    return vastfft(*job, ranks=ranks, env=env | {"FAULT_AFTER": str(after)}, wrapper=wrapper, code=75)


def stored_files():
    """The contents of all that a stopped job keeps."""
    paths = [*Path().glob(".out.*"), *Path().glob(".out.*scratch/*")]
    return {path: path.read_bytes() for path in sorted(paths) if path.is_file()}


def overwrite(path, offset, data):
    with open(path, "r+b") as file:
        file.seek(offset)
        file.write(data)


def bits(path):
    return Path(path).read_bytes() if path.endswith(".csv") else load(path).tobytes()


@pytest.mark.parametrize(
    ("command", "ranks"),
    [
        ("fft noise:240x250:complex128 out.h5", 2),
        ("rfft noise:40x50x61:float64 out.h5", 3),
        ("fft noise:10007:complex128 out.h5", 1),
        ("dct noise:50x60x70:float64 out.h5 --axes 1,2", 1),
        ("propagate noise:100x120:complex64 out.h5 --wavelength 633nm --pitch 2um --distance 0.1mm", 1),
        ("propagate noise:100x120:complex64 out.h5 --wavelength 633nm --pitch 2um --distance -9mm", 2),
    ],
)
def test_a_job_killed_at_any_moment_resumes_to_the_same_bits(vastfft, fault, command, ranks):
    job, random = [*command.split(), "--overwrite", "--threads", 1], np.random.default_rng(len(command))
    assert vastfft.report(*job, ranks=ranks, env=UNITS)["mode"] != "in-memory"
    expected, resumed = bits("out.h5"), 0
    os.remove("out.h5")
    # Each run lives longer than the last, so the kills are spread over the whole job.
    for run in range(20):
        wrapper = on_rank(random.integers(ranks), *fault(f"{['write', 'sync'][run % 2]}:kill:.out.h5.vastfft-"))
        env = UNITS | {"FAULT_AFTER": str(int(random.uniform(3, 6) * 1.8**run))}
        finished = vastfft(*job, ranks=ranks, env=env, wrapper=wrapper, code=None)
        assert "done again" not in finished.stderr and "error:" not in finished.stderr
        resumed += "resuming" in finished.stderr
        if finished.code == 0:
            break
    assert resumed > 0 and bits("out.h5") == expected
    assert os.listdir() == ["out.h5"]


@pytest.mark.any_mpi
@pytest.mark.parametrize("ranks", [1, 3])
def test_sigusr1_on_one_rank_stops_all_at_a_checkpoint(vastfft, fault, field, ranks):
    for at in ("write:scratch", "read:scratch"):
        assert "same command" in stop(vastfft, fault, *JOB, ranks=ranks, at=at).stderr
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
    stop(vastfft, fault, *job, at="read:scratch")
    assert vastfft.report(*job, env=UNITS)["resumed"]
    assert bits("out.csv") == expected


def test_no_damaged_page_gives_a_wrong_result(vastfft, fault):
    values, kernel = random_array((96, 100), "complex128"), random_array((9, 9), "complex128", 1)
    save("in.npy", values), save("kernel.npy", kernel)
    convolved, env = scipy.signal.fftconvolve(values, kernel), UNITS | {"VASTFFT_TEST_UNIT_BYTES": "50000"}
    stops = [
        ("fft in.npy out.h5", "write:scratch", 5, scipy.fft.fftn(values)),
        ("fft in.npy out.h5 --no-check", "read:scratch", 5, scipy.fft.fftn(values)),
        ("fft in.npy out.npy --axes 1", "read:in.npy", 3, scipy.fft.fft(values)),
        ("convolve in.npy kernel.npy out.npy", "read:in.npy", 3, convolved),
        ("convolve in.npy kernel.npy out.npy --no-check", "write:partial", 3, convolved),
    ]
    random, outcomes = np.random.default_rng(14), set()
    for command, at, after, truth in stops:
        job = [*command.split(), "--threads", 1]
        output = next(word for word in job if word.startswith("out"))
        stop(vastfft, fault, *job, at=at, after=after, env=env)
        stored = stored_files()
        kinds = [[path for path in stored if kind in str(path)] for kind in ("journal", "partial", "scratch")]
        for case in range(DAMAGE_ROUNDS // len(stops)):
            for path, contents in stored.items():
                path.parent.mkdir(exist_ok=True)
                path.write_bytes(contents)
            paths = kinds[random.choice([0, 1, 1, 2, 2, 2])] or kinds[1]
            path = paths[random.integers(len(paths))]
            start = 4096 * random.integers(-(-len(stored[path]) // 4096))
            page = bytearray(stored[path][start : start + 4096])
            if case % 3 == 0:
                page[random.integers(len(page))] ^= 1 << random.integers(8)
            else:
                page = bytes(len(page)) if case % 3 == 1 else random.bytes(len(page))
            overwrite(path, start, page)
            finished = vastfft(*job, "--json", env=env, code=None)
            if finished.code == 0:
                assert relative_error(load(output), truth) < 2e-15, (command, case, path, start)
                os.remove(output)
                outcomes.add("resumed" if finished.report["resumed"] else "done again")
            else:
                assert "journal" in path.name and "journal" in finished.error and not os.path.exists(output)
                outcomes.add("refused")
        vastfft(*job, "--restart", env=env)
        os.remove(output)
    assert outcomes == {"resumed", "done again", "refused"}


@pytest.mark.parametrize("damage", ["header", "values", "section", "swapped", "short", "missing"])
def test_damaged_work_is_done_again(vastfft, fault, field, damage):
    ranks = 3 if damage in ("values", "section") else 1
    stop(vastfft, fault, *JOB, ranks=ranks, at="read:scratch")
    *_, section, other = sorted(SCRATCH.iterdir(), key=lambda path: int(path.name.split("-")[1]))[:-1]
    if damage in ("header", "values"):
        overwrite(PARTIAL, 100 if damage == "header" else 4096 + 40, b"\xaa")
    elif damage == "section":
        overwrite(section, 40, b"\xaa")
    elif damage == "swapped":
        shutil.copyfile(other, section)
    elif damage == "short":
        os.truncate(PARTIAL, 5000)
    else:
        section.unlink()
    finished = vastfft(*JOB, "--json", ranks=ranks, env=UNITS)
    assert not finished.report["resumed"] and "done again" in finished.stderr
    assert_finished(field)


def test_an_output_with_no_values_yet_is_made_anew(vastfft, fault, field):
    stop(vastfft, fault, *JOB)
    PARTIAL.unlink()
    assert vastfft.report(*JOB, env=UNITS)["resumed"]
    assert_finished(field)


@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_conversion_verifies_what_it_has_copied(vastfft, fault, is_damaged):
    values = np.random.default_rng(0).random((4200, 4100), "float32")
    job = ("convert", save("in.npy", values), "out.h5")
    stop(vastfft, fault, *job, at="read:in.npy", env={})
    if is_damaged:
        overwrite(PARTIAL, 30_000_000, bytes(4096))
    assert vastfft.report(*job)["resumed"] != is_damaged
    assert np.array_equal(load("out.h5"), values)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("job", "job has changed"),
        ("ranks", "run on 1 again"),
        ("scratch", "--scratch"),
        ("name", "another array"),
        ("input", "is another one"),
        ("sums", "cannot be read"),
        ("version", "later version"),
    ],
)
def test_work_that_cannot_be_resumed_is_kept_until_the_user_drops_it(vastfft, fault, field, change, reason):
    stop(vastfft, fault, *JOB, at="read:scratch")
    job, ranks = list(JOB), 2 if change == "ranks" else 1
    if change == "job":
        job += ["--norm", "backward"]
    elif change == "scratch":
        job += ["--scratch", "."]
    elif change == "name":
        job[2] = "out.h5:/other"
    elif change == "input":
        job[1] = "noise:240x250:complex128"
    elif change == "sums":
        overwrite(JOURNAL, JOURNAL.stat().st_size - 12, b"UUUU")
    elif change == "version":
        JOURNAL.write_bytes(JOURNAL.read_bytes().replace(b'"version":2', b'"version":3'))
    stored = stored_files()
    error = vastfft.error(*job, "--overwrite", ranks=ranks, env=UNITS)
    assert reason in error and "--restart" in error
    assert stored_files() == stored
    assert not vastfft.report(*job, "--restart", ranks=ranks, env=UNITS)["resumed"]
    assert sorted(os.listdir()) == ["in.npy", "out.h5"]


@pytest.mark.parametrize(
    ("flags", "unit_bytes"),
    [("--threads 3", 65536), ("--memory 4GiB", None), ("--restart", 9000)],
)
@pytest.mark.parametrize("shape", [(240, 250), (10007,)])
def test_a_checkpoint_keeps_its_plan(vastfft, fault, shape, flags, unit_bytes):
    """With no limit on its units a new plan would run in memory, and with a lower one the units are done in pieces."""
    values = random_array(shape, "complex128")
    job = ("fft", save("in.npy", values), "out.h5")
    stop(vastfft, fault, *job, "--threads", 1, after=30)
    env = {"VASTFFT_TEST_UNIT_BYTES": str(unit_bytes)} if unit_bytes else {}
    stop(vastfft, fault, *job, *flags.split(), after=5, env=env | {"FAULT_ON_ANY_SIZE": "1"})
    report = vastfft.report(*job, *flags.split(), env=env)
    assert report["resumed"] and report["mode"] == "out-of-core"
    assert relative_error(load("out.h5"), scipy.fft.fftn(values)) < 5e-15


def test_a_checkpoint_outlives_a_larger_start_but_not_a_smaller_cap(vastfft, fault):
    values = random_array((3000, 2800), "complex64")
    job = ("fft", save("in.npy", values), "out.h5", "--threads", 1, "--memory")
    stop(vastfft, fault, *job, "80MiB", env={})
    error = vastfft.error(*job, "50MiB")
    assert "more to resume it" in error and "--restart" in error
    report = vastfft.report(*job, "80MiB", env={"FAULT_BALLAST_MIB": "30"}, wrapper=fault(""))
    assert report["resumed"] and report["peak_bytes_per_rank"] <= report["planned_bytes_per_rank"] <= 80 << 20
    assert relative_error(load("out.h5"), scipy.fft.fftn(values)) < 1e-6


@pytest.mark.parametrize("change", ["rewritten", "replaced", "patched", "relabelled", "remounted"])
def test_only_the_same_input_is_resumed_from(vastfft, fault, field, change):
    stop(vastfft, fault, *JOB)
    modified = os.stat("in.npy").st_mtime_ns
    if change == "rewritten":
        field = -field
        save("in.npy", field)
    elif change in ("replaced", "patched"):
        # The value lies between the pages that are sampled.
        field[2, 0] = 7
        os.replace(save("new.npy" if change == "replaced" else "in.npy", field), "in.npy")
    elif change == "relabelled":
        os.chmod("in.npy", 0o400)
    if change != "remounted":
        os.utime("in.npy", ns=(modified, modified))
    if change in ("replaced", "patched"):
        assert "input has changed" in vastfft.error(*JOB, env=UNITS)
    env = UNITS | ({"FAULT_REMOUNTED": "1"} if change == "remounted" else {})
    report = vastfft.report(*JOB, "--restart", env=env, wrapper=fault(""))
    assert report["resumed"] == (change in ("relabelled", "remounted"))
    assert_finished(field)


@pytest.mark.parametrize(
    ("command", "changed", "env"),
    [
        ("fft in.npy out.h5", "in.npy", {}),
        ("fft in.npy out.h5", "in.npy", LARGE_UNITS),
        ("convert in.npy out.h5", "in.npy", {}),
        ("convolve in.npy other.npy out.h5", "other.npy", {}),
        ("convolve in.npy part.h5 out.h5", "part.h5", LARGE_UNITS),
        ("fft virtual.h5 out.h5", "part.h5", {}),
        ("nufft1 other.npy strengths.npy out.h5 --modes 8,8", "other.npy", {}),
    ],
)
def test_an_input_that_changes_while_it_is_read_fails_the_job(vastfft, fault, field, command, changed, env):
    save("other.npy", random_array((2000, 2), "float64")), save("strengths.npy", random_array((2000,), "complex128"))
    layout = h5py.VirtualLayout(field.shape, field.dtype)
    layout[...] = h5py.VirtualSource(save("part.h5", field), "data", field.shape)
    with h5py.File("virtual.h5", "w") as file:
        file.create_virtual_dataset("data", layout)
    os.utime(changed, (0, 0))
    running = vastfft.start(*command.split(), env=env, wrapper=fault(f"read:pause:{changed}"))
    wait_until(lambda: os.path.exists("paused"))
    overwrite(changed, os.path.getsize(changed) - 8, bytes(8))
    os.remove("paused")
    failed = running.finish()
    assert failed.code == 1 and f"{changed} changed while it was read" in failed.error
    assert not os.path.exists("out.h5")


def test_a_checkpoint_of_format_1_is_resumed(vastfft):
    """The archive is what the first release left of this job in its second pass. It is never to be made anew."""
    job = ("fft", "noise:24x20:complex64", "out.npy")
    shutil.unpack_archive(ROOT / "tests/stored/checkpoint-1.tar.gz")
    assert vastfft.report(*job)["resumed"]
    vastfft("convert", job[1], "in.npy")
    assert relative_error(load("out.npy"), scipy.fft.fftn(load("in.npy"))) < 1e-6


def stored_jobs(name):
    """Unpacks stopped jobs, each in a folder with its command and its ranks, and enters each in turn."""
    shutil.unpack_archive(ROOT / "tests/stored" / name)
    for folder in sorted(Path.cwd().iterdir()):
        with contextlib.chdir(folder):
            yield folder, *json.loads(Path("command.json").read_text())


@pytest.mark.parametrize("archive", ["checkpoints-1.tar.gz", "checkpoints-2.tar.gz"])
def test_stored_checkpoints_resume_to_the_unbroken_result(vastfft, fault, archive):
    for vastfft.folder, command, ranks in stored_jobs(archive):
        job = command.split()
        assert vastfft.report(*job, ranks=ranks)["resumed"], command
        read = partial(load, "out.h5") if "out.h5" in job else partial(np.loadtxt, "out.csv", delimiter=",", skiprows=1)
        resumed = read()
        vastfft(*job, "--overwrite")
        assert relative_error(resumed, read()) < 1e-6, command


def test_a_propagation_that_the_first_release_cut_short_of_its_light_is_not_resumed(vastfft):
    for vastfft.folder, command, _ in stored_jobs("band-limited-1.tar.gz"):
        assert "--restart" in vastfft.error(*command.split())
        assert os.listdir(".out.h5.vastfft-scratch")


def test_the_plans_of_large_jobs_of_format_1_are_found(vastfft):
    """Only their journals are kept. A job misses its scratch once it has its plan."""
    for vastfft.folder, command, ranks in stored_jobs("journals-1.tar.gz"):
        assert "its scratch is missing" in vastfft.error(*command.split(), ranks=ranks), command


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
