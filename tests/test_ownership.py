"""One job owns an output, and takes nothing else of the user's: no file that it reads, and no privacy."""

import contextlib
import os
import signal
import struct
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.fft
from clusters import Host
from harness import BINARY, lacking, load, random_array, relative_error, save, wait_until
from jobs import write_job

POWER = {"op": "power", "box": 1}


@pytest.fixture
def field(vastfft):
    values = random_array((64, 96), "complex128")
    save("in.npy", values)
    return values


def hidden(folder="."):
    return sorted(Path(folder).glob(".*.vastfft-*"))


@pytest.mark.parametrize("flock", ["local", "fails"])
def test_one_job_owns_an_output_whatever_flock_does(vastfft, fault, field, flock):
    job, env = ("fft", "in.npy", "out.npy", "--overwrite"), {"FLOCK": flock}
    first = vastfft.start(*job, env=env, wrapper=fault("write:pause:partial"))
    wait_until(lambda: os.path.exists("paused"))
    assert "another job" in vastfft.error(*job, env=env, wrapper=fault(""))
    # It is not reaped yet, as under a launcher that is busy.
    first.kill()
    wait_until(lambda: ") Z" in Path(f"/proc/{first.process.pid}/stat").read_text())
    vastfft(*job, env=env, wrapper=fault(""))
    assert relative_error(load("out.npy"), scipy.fft.fftn(field)) < 2e-15 and not hidden()


def test_a_job_on_another_host_holds_its_claim_while_it_lives_and_does_no_harm_once_it_has_lost_it(
    vastfft, fault, field
):
    def make_old(folder):
        (holder,) = Path(folder).glob(".*.vastfft-lock/*")
        os.utime(holder, (time.time() - 3600,) * 2)

    def job(operation, folder):
        cap = ("--memory", "64MiB") if folder == "scratch" else ()
        return (
            BINARY,
            operation,
            os.path.abspath(sources[folder]),
            os.path.abspath(f"{folder}/out.h5"),
            "--overwrite",
            *cap,
        )

    stalls = {
        "header": "write:pause:/partial$",
        "values": "write:pause:vastfft-partial",
        "sync": "sync:pause:partial",
        "scratch": "write:pause:vastfft-scratch",
    }
    sources = dict.fromkeys(stalls, "in.npy") | {"scratch": save("large.npy", random_array((2048, 2048), "complex128"))}
    with contextlib.closing(Host("other")) as host:
        firsts = {}
        for folder, stall in stalls.items():
            os.mkdir(folder)
            enter = (*host.enter, "env", f"--chdir={Path(folder).resolve()}", *fault(stall))
            firsts[folder] = vastfft.spawn([*enter, *job("fft", folder)], {"FAULT_ON_ANY_SIZE": "1"})
        wait_until(lambda: all(os.path.exists(f"{folder}/paused") for folder in stalls))

        # After a stall of the file system, a living job's claim looks as old as a dead one's.
        make_old("values")
        assert "another job" in vastfft.spawn(job("ifft", "values")).finish().error

        for folder, first in firsts.items():
            first.process.send_signal(signal.SIGSTOP)
            os.waitpid(first.process.pid, os.WUNTRACED)
            make_old(folder)
            os.mkdir(f"{folder}/gate")
        gated = {folder: ("env", f"--chdir={folder}/gate", *fault("sync:pause:partial")) for folder in stalls}
        gated["scratch"] = ("env", "--chdir=scratch/gate", *fault("read:pause:vastfft-scratch"))
        seconds = [vastfft.spawn([*gated[folder], *job("ifft", folder)]) for folder in stalls]
        wait_until(lambda: all(os.path.exists(f"{folder}/gate/paused") for folder in stalls), timeout=60)

        for (folder, first), successor in zip(firsts.items(), seconds, strict=True):
            os.remove(f"{folder}/paused")
            first.process.send_signal(signal.SIGCONT)
            lost = first.finish()
            assert lost.code == 1 and "lost its claim" in lost.error and not os.path.exists(f"{folder}/out.h5")
            os.remove(f"{folder}/gate/paused")
            assert successor.finish().code == 0
            assert relative_error(load(f"{folder}/out.h5"), scipy.fft.ifftn(load(sources[folder]))) < 2e-15
            assert not hidden(folder)


def test_a_lock_that_is_a_link_is_not_followed(vastfft, field):
    os.makedirs("mine/holder-of-things")
    os.symlink("mine", ".out.npy.vastfft-lock")
    vastfft("fft", "in.npy", "out.npy")
    assert os.listdir("mine") == ["holder-of-things"] and not hidden()


@pytest.mark.parametrize("link", [None, os.symlink, os.link], ids=["itself", "symbolic", "hard"])
@pytest.mark.parametrize("victim", ["job.toml", "in.h5", "target.h5"])
def test_no_output_replaces_a_file_that_the_job_reads(vastfft, victim, link):
    save("target.h5", np.ones((8, 8)))
    with h5py.File("in.h5", "w") as file:
        file["data"] = h5py.ExternalLink("target.h5", "/data")
    if link is None:
        write_job("job.toml", "in.h5", victim, "fft" if victim != "job.toml" else POWER, overwrite=True)
    else:
        write_job("job.toml", "in.h5", "table.csv", POWER | {"plot": "plot.png"}, overwrite=True)
        link(victim, "plot.png")
    before = {name: Path(name).read_bytes() for name in os.listdir()}
    assert "also an input" in vastfft.error("run", "job.toml")
    assert {name: Path(name).read_bytes() for name in os.listdir()} == before


def test_two_outputs_of_a_job_are_two_files(vastfft):
    os.symlink(".", "here")
    write_job("job.toml", "noise:8x8:float32", "plot.png.txt", POWER | {"plot": "here/plot.png.txt"})
    assert "two outputs" in vastfft.error("run", "job.toml")


def access(path):
    facts = os.stat(path)
    return facts.st_mode & 0o7777, facts.st_uid, facts.st_gid


@pytest.mark.parametrize(("mode", "ranks"), [(0o600, 2), (0o444, 1), (0o664, 1)])
def test_a_replaced_output_keeps_its_permissions(vastfft, field, mode, ranks):
    for name in ("out.h5", "out.csv", "out.png"):
        Path(name).touch()
        os.chmod(name, mode)
        if os.geteuid() == 0:
            os.chown(name, 123, 456)
    before = access("out.h5")
    vastfft("fft", "in.npy", "out.h5", "--overwrite", ranks=ranks)
    vastfft("power", "in.npy", "out.csv", "--box", 1, "--plot", "out.png", "--overwrite")
    assert [(access(name), os.path.getsize(name) > 0) for name in Path().glob("out.*")] == [(before, True)] * 3


def test_a_replaced_output_keeps_its_access_list_and_takes_none_from_its_folder(vastfft, field):
    def access_list(user):
        entries = [(0x01, 6, -1), (0x02, 4, user), (0x04, 0, -1), (0x10, 4, -1), (0x20, 0, -1)]
        return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)

    for name in ("listed.npy", "plain.npy"):
        Path(name).touch(0o640)
    try:
        os.setxattr("listed.npy", "system.posix_acl_access", access_list(123))
    except OSError:
        raise lacking("this file system has no access lists") from None
    os.setxattr(".", "system.posix_acl_default", access_list(456))
    for name in ("listed.npy", "plain.npy"):
        vastfft("fft", "in.npy", name, "--overwrite")
    assert os.getxattr("listed.npy", "system.posix_acl_access") == access_list(123)
    assert "system.posix_acl_access" not in os.listxattr("plain.npy") and access("plain.npy")[0] == 0o640


@pytest.mark.parametrize("moment", ["write:pause:partial", "read:pause:scratch"])
def test_the_work_on_a_private_output_is_private_and_in_the_folders_group(vastfft, fault, moment):
    if os.geteuid() == 0:
        os.chown(".", -1, 456)
    os.chmod(".", 0o2775)
    Path("out.npy").touch(0o600)
    job = ("fft", "noise:2048x2048:complex128", "out.npy", "--memory", "64MiB", "--overwrite")
    vastfft.start(*job, wrapper=fault(moment), env={"FAULT_ON_ANY_SIZE": "1"})
    wait_until(lambda: os.path.exists("paused"))
    work = [path for top in hidden() for path in (top, *top.rglob("*"))]
    assert any("partial" in path.name for path in work)
    for path in work:
        mode, _, group = access(path)
        assert (mode, group) == (0o2700 if path.is_dir() else 0o600, os.stat(".").st_gid), path
