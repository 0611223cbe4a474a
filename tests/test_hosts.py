"""Jobs across two hosts that talk over TCP."""

import os
import shlex

import numpy as np
import pytest
import scipy.fft
from clusters import TwoHosts
from harness import BINARY, LAUNCHER, ROOT, load, on_rank, random_array, relative_error, save

pytestmark = pytest.mark.any_mpi

# Seconds after which a job counts as hung, even on a busy machine.
PATIENCE = 30


@pytest.fixture
def hosts():
    with TwoHosts() as pair:
        yield pair


# With two ranks on a host, 2 of a rank's 3 peers in a slab exchange are across the link. Among pencils, one axis of
# the grid lies within the hosts and the other across them, and each carries half of the bytes.
@pytest.mark.parametrize(
    ("ranks_per_host", "grid", "crossing"), [(1, "2", 1), (2, "4", 2 / 3), (2, "2x2", 1 / 2)], ids=str
)
def test_slabs_and_pencils_equal_scipy_and_send_the_planned_bytes(vastfft, hosts, ranks_per_host, grid, crossing):
    values = random_array((64, 96, 120), "complex128")
    job = ("fft", save("in.h5", values), "out.h5", "--grid", grid, "--json")
    planned = vastfft(*job, "--dry-run", "--ranks", 2 * ranks_per_host).report["exchanged_bytes"]
    finished = vastfft.spawn(hosts.mpirun(ranks_per_host, BINARY, *job)).finish()
    assert finished.code == 0, finished.stderr
    assert finished.report["grid"] == [int(ways) for ways in grid.split("x")]
    assert relative_error(load("out.h5"), scipy.fft.fftn(values)) <= 2e-15
    assert hosts.bytes_on_the_link() == pytest.approx(planned * crossing, rel=0.1)


def test_the_mpirun_script_runs_as_it_is(vastfft, hosts):
    values = random_array((50, 36), "complex128")
    argv = hosts.argv(ROOT / "launch/mpirun-hosts", "one:2,two:1", "fft", save("my input.h5", values), "out.h5")
    finished = vastfft.spawn(argv, env={"VASTFFT": str(BINARY), "MPIRUN": shlex.join(LAUNCHER[:1])}).finish()
    assert finished.code == 0 and "on 3 ranks" in finished.stdout, finished.stderr
    assert relative_error(load("out.h5"), scipy.fft.fftn(values)) <= 2e-15


@pytest.fixture
def failing_job(vastfft, hosts):
    """Runs a job from the folder `in` to the folder `out`, which must fail and publish nothing on either host."""
    os.mkdir("in")
    os.mkdir("out")
    save("in/field.h5", random_array((96, 512), "complex128"))

    def run(*wrapper, job=("in/field.h5",)):
        finished = vastfft.spawn(hosts.mpirun(2, *wrapper, BINARY, "fft", *job, "out/result.h5")).finish(PATIENCE)
        assert finished.code != 0
        for host in (hosts.first, hosts.second):
            assert host.run("ls", os.path.abspath("out")) == ""
        return finished

    return run


def test_a_host_that_cannot_see_the_input_ends_the_job(hosts, failing_job):
    hosts.second.run("mount", "-t", "tmpfs", "empty", os.path.abspath("in"))
    message = failing_job().error
    assert "in/field.h5" in message and "rank 2" in message


def test_a_host_that_sees_another_input_under_the_same_path_ends_the_job(hosts, failing_job):
    os.mkdir("other")
    save("other/field.h5", random_array((96, 512), "complex128", seed=1))
    os.utime("other/field.h5", (0, 0))
    hosts.second.run("mount", "--bind", os.path.abspath("other"), os.path.abspath("in"))
    assert "in/field.h5" in failing_job().error


def test_hosts_that_see_different_output_folders_end_the_job(hosts, failing_job):
    hosts.second.run("mount", "-t", "tmpfs", "empty", os.path.abspath("out"))
    assert "same folder" in failing_job().error
    assert os.listdir("out") == []


def test_a_rank_killed_on_the_other_host_ends_the_job(failing_job, fault):
    failing_job(*on_rank(3, *fault("write:kill:result")))


def test_a_rank_out_of_memory_on_the_other_host_ends_the_job(failing_job):
    limited = on_rank(3, "prlimit", f"--data={200 << 20}")
    assert "memory" in failing_job(*limited, job=("noise:8192x8192:complex128", "--memory", "2GiB")).error


@pytest.mark.skipif("mpich" in LAUNCHER[0], reason="the shim and the placing of ranks are Open MPI's")
@pytest.mark.parametrize(("placing", "host_of"), [("slot", lambda rank: rank // 2), ("node", lambda rank: rank % 2)])
def test_messages_between_hosts_are_as_long_as_the_dry_run_said(vastfft, hosts, logging_messages, placing, host_of):
    values = random_array((1024, 1536), "complex64")
    job = ("fft", save("in.npy", values), "out.npy", "--threads", 1, "--json")
    planned = vastfft(*job, "--dry-run", "--ranks", 4, "--ranks-per-node", 2).report
    finished = vastfft.spawn(hosts.mpirun(2, "--map-by", placing, *logging_messages, BINARY, *job)).finish()
    assert finished.code == 0 and finished.report["grid"] == planned["grid"], finished.stderr
    assert relative_error(load("out.npy"), scipy.fft.fftn(values)) <= 1e-6
    sent = [size for rank, peer, size in np.loadtxt("messages.log", int) if host_of(rank) != host_of(peer)]
    assert np.median(sent) == pytest.approx(planned["message_bytes"], rel=0.05)


def test_tuning_on_two_hosts_measures_their_link(vastfft, hosts):
    finished = vastfft.spawn(hosts.mpirun(1, BINARY, "tune", "site.toml", "--json")).finish()
    assert finished.code == 0, finished.stderr
    assert finished.report["link_nodes"] == 2 and {"link", "latency", "file_total"} <= set(finished.report)
    assert hosts.bytes_on_the_link() > 1 << 20 and os.listdir() == ["site.toml"]
    assert (
        vastfft.report("bench", "64x64", "--dtype", "float32", "--dry-run", "--machine", "site.toml")["rates"] == "file"
    )
