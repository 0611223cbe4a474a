"""Batch scripts, signals and launchers' variables as real sites have them. SLURM's commands are stand-ins here."""

import os
import re
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from harness import BINARY, LAUNCHER, ROOT, save, wait_until
from jobs import write_job

SPILLING = ("fft", "noise:2048x2048:complex128", "out.npy", "--memory", "64MiB")
SMALL = ("fft", "noise:8x8:float32", "out.npy")
HUGE = ("fft", "noise:8192x8192x4096:complex64", "out.h5", "--dry-run", "--sbatch")
NODES = ("--node-cores", 128, "--node-memory", "240GiB")

SRUN = """#!/bin/bash
echo "srun $*" >>calls
[[ $1 != "--mpi=$BROKEN" ]] || exit 1
while [[ $1 == -* ]]; do shift; done
$WRAPPER "$@"
status=$?
exit "${SRUN_STATUS:-$status}"
"""
SCONTROL = """#!/bin/bash
case $1$2 in
showconfig) echo "MpiDefault              = $DEFAULT" ;;
showjob) echo "JobId=7 $FACTS" ;;
*) echo "scontrol $*" >>calls ;;
esac
"""


@pytest.fixture
def site(vastfft):
    """Gives the environment of a batch script, with further variables."""
    os.mkdir("bin")
    for name, text in (("srun", SRUN), ("scontrol", SCONTROL), ("squeue", "#!/bin/sh\necho 7\n")):
        Path("bin", name).write_text(text)
        Path("bin", name).chmod(0o755)
    return lambda **more: {"PATH": f"{Path.cwd()}/bin:{os.environ['PATH']}", "SLURM_JOB_ID": "7"} | more


def script(vastfft, *job):
    Path("job.sh").write_text(vastfft(*job, "--dry-run", "--ranks", 1, "--sbatch").stdout)
    return "bash", "job.sh"


def asked(text):
    return dict(re.findall(r"^#SBATCH --([a-z-]+)=?(.*)", text, re.MULTILINE))


def test_the_scripts_in_launch_choose_and_requeue_as_a_generated_one_does():
    for name, parts in (("job", ["plugin"]), ("requeue", ["plugin", "requeue"]), ("serve", ["plugin", "requeue"])):
        text = (ROOT / f"launch/{name}.sbatch").read_text()
        assert all((ROOT / f"src/cli/{part}.sh").read_text() in text for part in parts)


@pytest.mark.parametrize(
    ("variables", "plugin"),
    [
        ({"SLURM_MPI_TYPE": "mine", "DEFAULT": "theirs"}, "mine"),
        ({"DEFAULT": "theirs"}, "theirs"),
        ({"DEFAULT": "theirs", "BROKEN": "theirs"}, "pmi"),
        ({"DEFAULT": "none"}, "pmi"),
    ],
)
def test_a_script_takes_the_sites_plugin_if_it_works(vastfft, site, variables, plugin):
    assert vastfft.spawn(script(vastfft, *SMALL), site(SLURM_CPUS_PER_TASK="3", **variables)).finish().code == 0
    last = Path("calls").read_text().splitlines()[-1]
    assert last.startswith(f"srun --mpi={plugin}") and "--cpus-per-task=3" in last and os.path.exists("out.npy")


@pytest.mark.parametrize("is_stopped", [True, False])
def test_a_script_knows_a_checkpoint_whatever_status_srun_gives(vastfft, site, fault, is_stopped):
    wrapper = " ".join(fault(f"write:{'stop' if is_stopped else 'kill'}:scratch"))
    finished = vastfft.spawn(script(vastfft, *SPILLING), site(WRAPPER=wrapper, SRUN_STATUS="137")).finish()
    assert (finished.code, "requeue 7" in Path("calls").read_text()) == (75 if is_stopped else 137, is_stopped)


@pytest.mark.parametrize(
    ("job", "facts", "restarts", "requeues"),
    [
        (SPILLING, "Reason=TimeLimit", "", 1),
        (SPILLING, "Reason=None PreemptTime=2030-01-01", "", 1),
        (SPILLING, "Reason=None PreemptTime=None", "", 0),
        (SPILLING, "Reason=TimeLimit", "1", 0),
        (SPILLING[:3], "Reason=TimeLimit", "", 0),
    ],
    ids=["limit", "preempted", "cancelled", "no progress", "in memory"],
)
def test_a_script_that_is_ended_requeues_only_a_job_that_can_go_on(
    vastfft, site, fault, job, facts, restarts, requeues
):
    env = site(WRAPPER=" ".join(fault("write:pause:vastfft-")), FACTS=f"JobState=COMPLETING {facts}")
    Path("bin/scontrol").write_text(SCONTROL + '[ "$2" != job ] || touch asked\n')
    running = vastfft.spawn(script(vastfft, *job), env | {"SLURM_RESTART_COUNT": restarts})
    wait_until(lambda: os.path.exists("paused"))
    running.process.terminate()
    wait_until(lambda: os.path.exists("asked"))
    os.kill(*running.ranks(), signal.SIGKILL)
    running.finish()
    assert Path("calls").read_text().count("requeue 7") == requeues


@pytest.mark.any_mpi
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR2])
def test_a_job_with_checkpoints_stops_at_one_on_a_signal(vastfft, fault, number):
    running = vastfft.start(*SPILLING, ranks=2, wrapper=fault("write:pause:scratch"))
    wait_until(lambda: os.path.exists("paused"))
    for rank in running.ranks():
        os.kill(rank, number)
    wait_until(lambda: Path("paused").unlink(missing_ok=True) or running.process.poll() is not None, timeout=60)
    assert running.finish().code == 75
    assert vastfft.report(*SPILLING, ranks=2)["resumed"]


@pytest.mark.parametrize(("arguments", "code"), [(SPILLING[:3], -signal.SIGTERM), (("serve", "q"), 0)])
def test_sigterm_ends_a_job_in_memory_at_once_and_a_service_after_its_job(vastfft, fault, arguments, code):
    vastfft("submit", "q", write_job("job.toml", "noise:64x64:complex128", "out.npy", "fft"))
    running = vastfft.start(*arguments, wrapper=fault("write:pause:partial"))
    wait_until(lambda: os.path.exists("paused"))
    running.process.terminate()
    os.remove("paused")
    assert (running.finish().code, os.path.exists("out.npy")) == (code, code == 0)


def test_a_time_limit_is_read_as_slurm_writes_it(vastfft):
    job = (*SMALL, "--dry-run", "--sbatch", "--time")
    limits = {"90": "1:30", "5:01": "0:06", "4:00:00": "4:00", "1-12": "36:00", "1-0:30": "24:30", "2-1:2:0": "49:02"}
    for text, limit in limits.items():
        written = vastfft(*job, text).stdout
        assert asked(written)["time"] == f"{limit}:00" and written.count("--time") == 1
    for text in ("4h", "0", "1:2-3", "1:2:3:4", ""):
        assert "as SLURM writes it" in vastfft.error(*job, text)


def test_a_job_too_long_for_its_limit_is_told_so_unless_it_can_resume(vastfft):
    assert "cannot resume" in vastfft.error(*HUGE, *NODES, "--time", 5)
    assert asked(vastfft(*HUGE, "--ranks", 1024, "--memory", "2GiB", "--time", 5).stdout)["signal"] == "USR2@100"


def test_a_script_leaves_room_for_mpi_and_for_slurm(vastfft):
    report = vastfft.report(*HUGE, *NODES)
    wanted, cap = asked(report["script"]), int(re.search(r"--memory (\d+)MiB", report["script"])[1])
    assert cap << 20 >= report["planned_bytes_per_rank"] + (256 << 20) and wanted["hint"] == "nomultithread"
    assert cap * int(wanted["ntasks-per-node"]) + 200 <= int(wanted["mem"][:-1]) < 240 << 10


@pytest.mark.parametrize("more", [{}, {"PMIX_RANK": "0"}, {"PMI_RANK": "2", "PMI_SIZE": "4"}])
def test_commands_for_one_process_run_in_the_shell_of_a_step(vastfft, more):
    write_job("job.toml", save("in.npy", np.ones((2, 3))), "out.npy")
    line = f"{BINARY} info in.npy && {BINARY} submit q job.toml && {BINARY} run job.toml --dry-run --ranks 2 && true"
    shell = vastfft.spawn(["sh", "-c", line], {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0"} | more).finish()
    assert shell.code == 0 and "2x3" in shell.stdout and "ranks" in shell.stdout and os.listdir("q/queued") == ["1"]


@pytest.mark.any_mpi
def test_under_a_launcher_such_commands_act_once(vastfft):
    write_job("job.toml", save("in.npy", np.ones((2, 3))), "out.npy")
    assert vastfft("info", "in.npy", ranks=3).stdout.count("2x3") == 1
    assert vastfft("submit", "q", "job.toml", ranks=3).stdout.split() == ["1"]


def test_a_command_that_a_rank_starts_runs_alone_and_a_wrapped_one_does_not(vastfft):
    program = (
        "from mpi4py import MPI; import subprocess, sys\n"
        "subprocess.run([sys.argv[1], 'fft', 'noise:8x8:float32', f'{MPI.COMM_WORLD.rank}.npy'], check=True)"
    )
    assert vastfft.spawn([*LAUNCHER, "-n", 2, sys.executable, "-c", program, BINARY]).finish().code == 0
    assert sorted(os.listdir()) == ["0.npy", "1.npy"]
    assert vastfft.report(*SMALL, ranks=2, wrapper=("timeout", "60"))["ranks"] == 2


def test_a_claim_from_another_host_is_waited_for_unless_its_slurm_job_is_over(vastfft, site, fault):
    first = vastfft.start(*SMALL, env=site(FAULT_ON_ANY_SIZE="1"), wrapper=fault("write:pause:partial"))
    wait_until(lambda: os.path.exists("paused"))
    first.kill()
    first.finish()
    (holder,) = Path(".out.npy.vastfft-lock").iterdir()
    elsewhere = re.sub(r"holder-\w+", "holder-elsewhere", holder.name)
    jobs = {}
    for case, name, env in (
        ("stalled", elsewhere, site()),
        ("requeued", elsewhere, site(SLURM_RESTART_COUNT="1")),
        ("ended", elsewhere.replace(".7.0-", ".6.0-"), site()),
    ):
        folder = Path(f".{case}.npy.vastfft-lock", name)
        folder.mkdir(parents=True)
        os.utime(folder, (time.time() - 600,) * 2)
        jobs[case] = vastfft.start(*SMALL[:2], f"{case}.npy", env=env)
    assert jobs["requeued"].finish().code == jobs["ended"].finish().code == 0
    assert jobs["stalled"].process.poll() is None and Path(".stalled.npy.vastfft-lock", elsewhere).exists()
    jobs["stalled"].kill()
    assert "another host" in jobs["stalled"].finish().stderr
