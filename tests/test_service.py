"""The service and its clients, on real ranks."""

import json
import os
import random
import signal
import tarfile
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.fft
from harness import ROOT, load, on_rank, random_array, relative_error, save, wait_until
from jobs import write_job

LARGE = "noise:2048x2048:complex128"


def submit(vastfft, name, source="noise:64x64:complex128", step="fft", **keys):
    os.makedirs("out", exist_ok=True)
    return vastfft.report("submit", "q", write_job(f"{name}.toml", source, f"out/{name}.npy", step, **keys))["id"]


def submit_mixed(vastfft, count, first=0, **keys):
    """Gives the truth for each output. Every fifth job takes two ranks."""
    truths = {}
    for n in range(first, first + count):
        op = ("fft", "rfft", "dct")[n % 3]
        values = random_array((40 + n % 4, 150), "float64", n)
        submit(vastfft, n, save(f"{n}.npy", values), op, **keys, **({"grid": [2]} if n % 5 == 0 else {}))
        truths[f"{n}.npy"] = getattr(scipy.fft, op + "n")(values)
    return truths


def assert_outputs(truths):
    assert sorted(os.listdir("out")) == sorted(truths)
    assert all(relative_error(load(f"out/{name}"), truth) <= 5e-15 for name, truth in truths.items())


def jobs(vastfft):
    return vastfft.report("status", "q")["jobs"]


def states(vastfft):
    return [job["state"] for job in jobs(vastfft)]


def drain(vastfft, **how):
    return vastfft.report("serve", "q", "--idle-exit", 0, **how)


def stamps():
    """What changes if an output is written again."""
    found = {entry.name: entry for entry in os.scandir("out") if not entry.name.startswith(".")}
    return {name: (entry.inode(), entry.stat().st_mtime_ns) for name, entry in found.items()}


def be_heard(vastfft):
    """Returns once the service has started all that it will of the jobs so far. It refuses a bad job as it plans it,
    and starts what it has planned before it plans more."""
    for _ in range(2):
        assert "absent" in vastfft.error("submit", "q", write_job("bad.toml", "absent.h5", "bad.h5"), "--wait")


def kill(vastfft, service):
    service.kill()
    service.finish()
    wait_until(lambda: vastfft.report("status", "q")["services"] == 0)


@pytest.mark.any_mpi
def test_a_bad_job_fails_alone_and_status_says_why(vastfft, fault):
    submit(vastfft, "missing", "absent.h5")
    submit(vastfft, "gaps", save("gaps.npy", np.array([[1, 2], [3, np.nan]])), grid=[2])
    submit(vastfft, "unwritable", grid=[2])
    truths = submit_mixed(vastfft, 6)
    tally = drain(vastfft, ranks=3, wrapper=on_rank(1, *fault("write:error:unwritable")))
    assert tally == {"done": 6, "failed": 3, "cancelled": 0}
    assert states(vastfft) == ["failed"] * 3 + ["done"] * 6
    text = vastfft("status", "q").stdout
    for job, cause in zip(jobs(vastfft), ("absent.h5", "non-finite", "unwritable.npy"), strict=False):
        assert cause in job["error"] and cause in text
    assert_outputs(truths)


@pytest.mark.parametrize("overwrite", [False, True])
def test_after_kills_at_any_moment_every_job_is_done_exactly_once(vastfft, overwrite):
    truths, seen, moments = {}, {}, random.Random(5)
    for first in (0, 10, 20):
        truths |= submit_mixed(vastfft, 10, first, overwrite=overwrite)
        service = vastfft.start("serve", "q", ranks=2)
        # Only once it has done a job are all its ranks there to be killed.
        wait_until(lambda: len(stamps()) > len(seen), pause=0.001)
        time.sleep(moments.uniform(0, 0.004))
        kill(vastfft, service)
        assert seen.items() <= stamps().items()
        seen.update(stamps())
        assert states(vastfft).count("done") == len(seen)
    drain(vastfft, ranks=2)
    assert states(vastfft) == ["done"] * 30 and seen.items() <= stamps().items()
    assert_outputs(truths)


@pytest.mark.parametrize(("moment", "starts"), [("/receipts/", 2), ("/out$", 1)], ids=["before", "after"])
def test_a_kill_just_before_or_after_publishing(vastfft, fault, moment, starts):
    submit(vastfft, "job")
    vastfft("serve", "q", wrapper=fault(f"sync:kill:{moment}"), code=-signal.SIGKILL)
    assert len(stamps()) == 2 - starts
    drain(vastfft)
    assert [(job["state"], job["starts"]) for job in jobs(vastfft)] == [("done", starts)]
    assert os.listdir("out") == ["job.npy"]


def test_a_job_that_kills_its_service_cannot_keep_others_from_running(vastfft, fault):
    submit(vastfft, "poison", "noise:512x512:complex128")
    submit(vastfft, "other")
    for _ in range(4):
        vastfft("serve", "q", wrapper=fault("write:kill:poison"), code=-signal.SIGKILL)
    assert states(vastfft) == ["queued", "done"]


def test_two_services_never_take_the_same_job(vastfft, fault):
    truths = submit_mixed(vastfft, 30, overwrite=True)
    # The first holds a job until the second has done one.
    first = vastfft.start(
        "serve", "q", "--idle-exit", 0, "--json", ranks=2, wrapper=on_rank(0, *fault("sync:pause:/receipts/"))
    )
    wait_until(lambda: os.path.exists("paused"))
    second = vastfft.start("serve", "q", "--idle-exit", 0, "--json", ranks=2)
    wait_until(stamps, pause=0.001)
    os.remove("paused")
    counts = [service.finish().report["done"] for service in (first, second)]
    assert sum(counts) == 30 and min(counts) > 0
    assert [(job["state"], job["starts"]) for job in jobs(vastfft)] == [("done", 1)] * 30
    assert_outputs(truths)


def test_small_jobs_pass_a_slow_one_but_not_a_large_one_that_waits(vastfft, fault):
    submit(vastfft, "slow")
    service = vastfft.start("serve", "q", "--idle-exit", "1s", ranks=2, wrapper=fault("write:pause:slow.npy"))
    wait_until(lambda: os.path.exists("paused"))
    passing = vastfft.report("submit", "q", write_job("passing.toml", "noise:8:float32", "passing.npy"), "--wait")
    assert passing["state"] == "done" and passing["report"]["ranks"] == 1
    submit(vastfft, "large", grid=[2])
    be_heard(vastfft)
    submit(vastfft, "late")
    be_heard(vastfft)
    assert states(vastfft) == ["running", "done", "queued", "failed", "failed", "queued", "failed", "failed"]
    os.remove("paused")
    log = service.finish().stderr
    assert log.index("slow.toml") < log.index("large.toml") < log.index("late.toml")


@pytest.mark.parametrize("ranks", [1, 2])
def test_cancelling_ends_a_queued_or_running_job_and_leaves_nothing(vastfft, fault, ranks):
    running, queued = submit(vastfft, "running", LARGE), submit(vastfft, "queued")
    assert vastfft.report("cancel", "q", queued)["state"] == "cancelled"
    vastfft.start("serve", "q", ranks=ranks, wrapper=fault("write:pause:running"))
    wait_until(lambda: os.path.exists("paused"))
    cancelling = vastfft.start("cancel", "q", running, "--json")
    wait_until(lambda: os.listdir("q/cancel"))
    os.remove("paused")
    # On a busy machine the command's patience may end first.
    assert cancelling.finish().report["state"] in ("cancelled", "running")
    wait_until(lambda: states(vastfft)[0] != "running", timeout=60, pause=0.05)
    assert states(vastfft) == ["cancelled"] * 2 and os.listdir("out") == []

    assert "absent.h5" in vastfft.error("submit", "q", write_job("bad.toml", "absent.h5", "bad.h5"), "--wait")
    assert "ended as failed" in vastfft.error("cancel", "q", 3)
    assert "no job 4" in vastfft.error("cancel", "q", 4)


@pytest.mark.parametrize("then", ["resumed", "cancelled"])
def test_a_signalled_service_leaves_a_checkpoint(vastfft, fault, then):
    number = submit(vastfft, "long", LARGE)
    service = vastfft.start("serve", "q", "--memory", "64MiB", wrapper=fault("write:pause:vastfft-"))
    wait_until(lambda: os.path.exists("paused"))
    service.process.send_signal(signal.SIGUSR1)
    os.remove("paused")
    assert service.finish().code == 75 and states(vastfft) == ["queued"]
    if then == "cancelled":
        vastfft("cancel", "q", number)
    # With more ranks than the checkpoint's.
    vastfft("serve", "q", "--memory", "64MiB", "--idle-exit", 0, ranks=2)
    assert os.listdir("out") == (["long.npy"] if then == "resumed" else [])
    assert then == "cancelled" or jobs(vastfft)[0]["report"]["resumed"]


def test_a_queued_job_is_a_copy_and_keeps_its_folder(vastfft):
    os.mkdir("elsewhere")
    save("elsewhere/in.npy", np.array([1.0, np.nan]))
    vastfft("submit", "q", write_job("elsewhere/job.toml", "in.npy", "out.npy", fill=3))
    os.remove("elsewhere/job.toml")
    vastfft("serve", os.path.abspath("q"), "--idle-exit", 0, wrapper=("env", "--chdir=/"))
    assert load("elsewhere/out.npy").tolist() == [1, 3]


def test_the_folder_is_private_and_nothing_else_becomes_a_queue(vastfft):
    os.mkdir("q")
    os.chmod("q", 0o2755)
    submit(vastfft, "job")
    assert os.stat("q").st_mode & 0o7777 == 0o2700
    os.chmod("q", 0o770)
    assert "other users" in vastfft.error("serve", "q", ranks=2)
    os.chmod("q", 0o700)
    Path("q/vastfft-queue").write_text("2\n")
    assert "version 2" in vastfft.error("status", "q")

    before = sorted(os.listdir()), os.stat(".").st_mode
    assert "not a queue" in vastfft.error("submit", ".", "job.toml")
    assert "cannot be a queue" in vastfft.error("serve", "job.toml")
    assert "absent" in vastfft.error("status", "absent")
    assert (sorted(os.listdir()), os.stat(".").st_mode) == before


@pytest.mark.parametrize("flock", ["local", "fails"])
def test_a_service_is_known_to_be_alive_or_dead_whatever_flock_does(vastfft, fault, flock):
    def look():
        status = vastfft.report("status", "q", env={"FLOCK": flock}, wrapper=fault(""))
        return status["services"], status["jobs"][0]["state"]

    submit(vastfft, "job")
    service = vastfft.start("serve", "q", env={"FLOCK": flock}, wrapper=fault("write:pause:job.npy"))
    wait_until(lambda: os.path.exists("paused"))
    assert look() == (1, "running")
    service.kill()
    service.finish()
    assert look() == (0, "queued")


def test_a_service_that_was_taken_for_dead_publishes_nothing(vastfft, fault):
    submit(vastfft, "job")
    service = vastfft.start("serve", "q", wrapper=fault("write:pause:job.npy"))
    wait_until(lambda: os.path.exists("paused"))
    next(Path("q/running").glob("*/lease")).unlink()
    assert states(vastfft) == ["queued"]
    os.remove("paused")
    assert "lost its place" in service.finish().error
    assert states(vastfft) == ["queued"] and os.listdir("out") == []


def test_a_job_waits_for_the_target_of_its_link(vastfft):
    with h5py.File("link.h5", "w") as file:
        file["data"] = h5py.ExternalLink("target.h5", "/data")
    values = random_array((30, 20), "complex128")
    vastfft("submit", "q", write_job("first.toml", save("in.npy", values), "target.h5", "fft"))
    submit(vastfft, "back", "link.h5", "ifft")
    assert drain(vastfft, ranks=2)["done"] == 2
    assert_outputs({"back.npy": values})


def test_a_queue_of_the_first_release_opens_whole(vastfft):
    with tarfile.open(ROOT / "tests/stored/queue-1.tar.gz") as archive:
        archive.extractall(filter="tar")
    os.chown("q", os.geteuid(), -1)
    before = os.stat("done.npy").st_mtime_ns
    found = {Path(job["file"]).stem: job for job in jobs(vastfft)}
    assert {name: (job["state"], job["starts"]) for name, job in found.items()} == {
        "done": ("done", 1),
        "failed": ("failed", 1),
        "cancelled": ("cancelled", 0),
        "published": ("done", 1),
        "stopped": ("queued", 1),
        "running": ("queued", 1),
        "queued": ("queued", 0),
    }
    stored = json.loads(Path("q/done/1").read_text().splitlines()[-1])["ended"]["done"]
    assert stored.items() <= found["done"]["report"].items()
    assert [name for name, job in found.items() if "error" in job] == ["failed"]
    assert "absent.npy" in found["failed"]["error"] and "help: " in found["failed"]["error"]

    assert drain(vastfft) == {"done": 3, "failed": 0, "cancelled": 0}
    for name in ("running", "queued"):
        assert relative_error(load(f"{name}.npy"), scipy.fft.rfftn(load("in.npy"), norm="ortho")) < 2e-15
    assert os.stat("done.npy").st_mtime_ns == before and not list(Path().glob(".*"))
    assert submit(vastfft, "next") == "8"


@pytest.mark.parametrize(
    "damage",
    [lambda text: "", lambda text: text[:-20], lambda text: text + "\n\0\0\0", lambda text: text + '\n{"moved":1}'],
    ids=["empty", "cut", "zeros", "unknown"],
)
def test_an_unreadable_record_is_reported(vastfft, damage):
    submit(vastfft, "done")
    drain(vastfft)
    submit(vastfft, "queued")
    submit(vastfft, "whole")
    for record in (Path("q/done/1"), Path("q/queued/2")):
        record.write_text(damage(record.read_text()))
    assert ["cannot be read" in job.get("error", "") for job in jobs(vastfft)] == [True, True, False]
    assert drain(vastfft) == {"done": 1, "failed": 1, "cancelled": 0}
    assert vastfft("status", "q").stdout.count("cannot be read") == 2
    assert sorted(os.listdir("out")) == ["done.npy", "whole.npy"]
