"""Batch scripts under a real SLURM with two nodes."""

import json
import os
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import scipy.fft
from clusters import Slurm
from harness import BINARY, ROOT, load, on_rank, random_array, relative_error, save, wait_until
from jobs import write_job

pytestmark = pytest.mark.xdist_group("slurm")


@pytest.fixture(scope="module")
def slurm():
    with Slurm() as cluster:
        yield cluster


def log():
    return Path("job.log").read_text()


def script_for(vastfft, *arguments):
    Path("job.sh").write_text(vastfft(*arguments, "--dry-run", "--sbatch").stdout)
    return "job.sh"


@pytest.mark.any_mpi
def test_the_generated_script_runs_on_two_nodes_whatever_the_paths(vastfft, slurm):
    values = random_array((30, 41, 16), "float64")
    name, output = 'it\'s "in" $HOME\n#SBATCH --nodes=9 `id`.npy', "out $(touch run);\r\n*.h5"
    script = script_for(vastfft, "rfft", save(name, values), output, "--ranks", 4, "--threads", 1)
    facts = slurm.wait(slurm.submit(script))
    assert (facts["JobState"], facts["NumNodes"], facts["NumTasks"]) == ("COMPLETED", "2", "4"), log()
    assert "on 4 ranks" in log()
    assert relative_error(load(output), scipy.fft.rfftn(values)) <= 5e-15
    assert sorted(os.listdir()) == sorted([name, output, "job.sh", "job.log"])


def test_a_script_for_a_node_size_asks_for_the_nodes_that_hold_the_job(vastfft, slurm):
    job = ("fft", "noise:3200x4096:complex128", "out.npy")
    script = script_for(vastfft, *job, "--node-cores", 2, "--node-memory", "256MiB", "--threads", 1)
    facts = slurm.wait(slurm.submit(script))
    assert (facts["JobState"], facts["NumNodes"], facts["NumTasks"]) == ("COMPLETED", "2", "4"), log()
    assert "in-memory on 4 ranks" in log() and "passed" in log()


@pytest.mark.parametrize("generated", [True, False], ids=["generated", "requeue.sbatch"])
def test_a_signalled_job_is_requeued_and_ends_with_the_same_bits(vastfft, slurm, fault, generated):
    flags = ("--memory", "64MiB", "--threads", 1)
    job = ("fft", "noise:4096x4096:complex128", "out.npy", *flags)
    # The first run holds still in its first write, so that the signal comes in the middle of the job.
    pausing = [f"--export=ALL,{','.join(fault('write:pause:vastfft-')[1:])}"]
    script = [script_for(vastfft, *job, "--ranks", 4)] if generated else [ROOT / "launch/requeue.sbatch", *job]
    number = slurm.submit(*pausing, *script)
    wait_until(lambda: os.path.exists("paused"), timeout=60)
    slurm("scancel", "--signal=USR2", number)
    wait_until(lambda: Path("paused").unlink(missing_ok=True) or "stopped" in log(), timeout=60, pause=0.5)
    assert not os.path.exists("out.npy")

    facts = slurm.wait(number, meanwhile=lambda: Path("paused").unlink(missing_ok=True))
    assert (facts["JobState"], facts["Restarts"]) == ("COMPLETED", "1"), log()
    assert "out-of-core on 4 ranks" in log() and "resumed" in log()
    vastfft(*job[:2], "unbroken.npy", *flags, ranks=4)
    assert np.array_equal(load("out.npy").view("u8"), load("unbroken.npy").view("u8"))


@pytest.mark.any_mpi
def test_the_plain_script_runs_as_it_is(vastfft, slurm):
    values = random_array((50, 36), "complex128")
    facts = slurm.wait(slurm.submit(ROOT / "launch/job.sbatch", "fft", save("my input.h5", values), "out.h5"))
    assert facts["JobState"] == "COMPLETED", log()
    assert relative_error(load("out.h5"), scipy.fft.fftn(values)) <= 2e-15


def test_the_plain_script_gives_its_tasks_all_the_cores(vastfft, slurm):
    job = (ROOT / "launch/job.sbatch", "fft", "noise:64x64:complex64", "out.h5")
    Path("tell").write_text(f'#!/bin/sh\necho "cores: $SLURM_CPUS_PER_TASK" >&2\nexec {BINARY} "$@"\n')
    Path("tell").chmod(0o755)
    facts = slurm.wait(slurm.submit("--ntasks-per-node=1", f"--export=ALL,VASTFFT={Path.cwd()}/tell", *job))
    assert facts["JobState"] == "COMPLETED" and log().count("cores: 2") == 2, log()


def start_held(vastfft, slurm, fault, *options):
    """A generated script, whose job holds still in the first round of its second pass."""
    job = ("fft", "noise:2048x4096:complex128", "out.npy", "--memory", "64MiB", "--threads", 1, "--ranks", 4)
    holding = f"--export=ALL,{','.join(fault('write:pause:vastfft-partial')[1:])}"
    number = slurm.submit(holding, *options, script_for(vastfft, *job))
    wait_until(lambda: os.path.exists("paused"), timeout=60)
    return number


def release():
    Path("paused").unlink(missing_ok=True)


def assert_resumed_once(vastfft, slurm, number):
    wait_until(lambda: release() or slurm.facts(number)["Restarts"] == "1", timeout=90, pause=0.5)
    facts = slurm.wait(number, meanwhile=release)
    assert (facts["JobState"], facts["Restarts"]) == ("COMPLETED", "1"), log()
    assert "resuming" in log() and not re.search(r"resuming.*pass 1 of", log(), re.S), log()
    vastfft("convert", "noise:2048x4096:complex128", "in.npy")
    assert relative_error(load("out.npy"), scipy.fft.fftn(load("in.npy"))) <= 2e-15
    assert sorted(os.listdir()) == ["in.npy", "job.log", "job.sh", "out.npy"]


def test_a_preempted_job_stops_in_its_grace_time_and_goes_on(vastfft, slurm, fault):
    number = start_held(vastfft, slurm, fault, "--partition=lowly")
    slurm("sbatch", "--nodes=2", "--exclusive", "--output=/dev/null", "--wrap=true")
    wait_until(lambda: slurm.facts(number)["PreemptTime"] != "None", timeout=60, pause=0.2)
    assert_resumed_once(vastfft, slurm, number)


def test_a_cancelled_job_is_not_requeued(vastfft, slurm, fault):
    number = start_held(vastfft, slurm, fault)
    slurm("scancel", number)
    facts = slurm.wait(number, meanwhile=release)
    assert (facts["JobState"], facts["Restarts"]) == ("CANCELLED", "0"), log()
    assert os.path.exists(".out.npy.vastfft-journal")


@pytest.mark.skipif(not os.environ.get("VASTFFT_SLOW_TESTS"), reason="it waits for minutes: set VASTFFT_SLOW_TESTS")
def test_a_job_that_misses_its_warning_is_requeued_at_its_time_limit(vastfft, slurm, fault):
    number = start_held(vastfft, slurm, fault, "--time=1", "--signal=USR2@1")
    wait_until(lambda: "TIME LIMIT" in log(), timeout=180, pause=1)
    wait_until(lambda: slurm.facts(number)["JobState"] == "PENDING", timeout=90, pause=0.5)
    slurm("scontrol", "update", f"job={number}", "TimeLimit=10")
    assert_resumed_once(vastfft, slurm, number)


def test_the_shell_of_an_interactive_step_runs_commands_alone(vastfft, slurm):
    shell = f"if [ $SLURM_PROCID = 0 ]; then {BINARY} fft noise:8x8:float32 out.h5 --json >report; fi; true"
    step = f"srun --pty --mpi=pmi2 --ntasks=4 sh -c {shlex.quote(shell)}"
    assert vastfft.spawn(slurm.argv("script", "-qec", step, "/dev/null"), env=slurm.env).finish().code == 0
    assert json.loads(Path("report").read_text())["ranks"] == 1


def srun(vastfft, slurm, *argv, plugin=None):
    plugin = plugin or ("pmix" if "Open MPI" in vastfft.report("--version")["mpi"] else "pmi2")
    launch = ("srun", f"--mpi={plugin}", "--kill-on-bad-exit", "--nodes=2", "--ntasks=4")
    return vastfft.spawn(slurm.argv(*launch, *argv), env=slurm.env).finish()


@pytest.mark.any_mpi
def test_srun_with_no_mpi_plugin_is_explained_before_anything_is_written(vastfft, slurm):
    finished = srun(vastfft, slurm, BINARY, "fft", "noise:64x64:float32", "out.h5", plugin="none")
    assert finished.code != 0
    assert "--mpi=pmi" in finished.error
    assert os.listdir() == []


def test_srun_passes_on_one_message_and_the_exit_code(vastfft, slurm):
    finished = srun(vastfft, slurm, BINARY, "fft", "absent.h5", "out.h5")
    assert finished.code == 2
    assert "absent.h5" in finished.error


def test_a_killed_task_ends_the_step(vastfft, slurm, fault):
    dying = on_rank(3, *fault("write:kill:out.h5"))
    assert srun(vastfft, slurm, *dying, BINARY, "fft", "noise:256x256:complex128", "out.h5").code != 0
    assert not os.path.exists("out.h5")


def test_the_service_script_runs_jobs_that_come_from_outside_the_allocation(vastfft, slurm):
    values = random_array((50, 36), "complex128")
    write_job("wide.toml", save("in.npy", values), "wide.npy", "fft", grid=[4])
    vastfft("submit", "my queue", "wide.toml")
    vastfft("submit", "my queue", write_job("back.toml", "wide.npy", "back.npy", "ifft"))
    facts = slurm.wait(slurm.submit(ROOT / "launch/serve.sbatch", "my queue", "--idle-exit", "0"))
    assert facts["JobState"] == "COMPLETED", log()
    assert [job["report"]["ranks"] for job in vastfft.report("status", "my queue")["jobs"]] == [4, 1]
    assert relative_error(load("wide.npy"), scipy.fft.fftn(values)) <= 2e-15
    assert relative_error(load("back.npy"), values) <= 4e-15
