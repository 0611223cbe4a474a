"""Runs the built command on real ranks, and compares what it wrote with the truth.

VASTFFT_BIN names the program (default target/release/vastfft) and VASTFFT_LAUNCHER its launcher (default mpirun).
"""

import contextlib
import json
import os
import shlex
import signal
import subprocess
import time
import unittest
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

ROOT = Path(__file__).resolve().parent.parent
BINARY = Path(os.environ.get("VASTFFT_BIN", ROOT / "target/release/vastfft")).resolve()
LAUNCHER = shlex.split(os.environ.get("VASTFFT_LAUNCHER", "mpirun"))

# More ranks than cores, beside other tests, perhaps as root. Naming the transports spares the search for a network.
MPI_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    "PRTE_MCA_hwloc_default_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
}


class Unavailable(unittest.SkipTest):
    """This machine, or this user, lacks something that a test needs."""


def lacking(reason):
    """What to raise then. It skips the test, but in CI it fails it."""
    return AssertionError(f"{reason}; CI may not skip it") if os.environ.get("CI") == "true" else Unavailable(reason)


@dataclass
class Finished:
    code: int
    stdout: str
    stderr: str
    seconds: float

    @property
    def report(self):
        return json.loads(self.stdout)

    @property
    def error(self):
        """The message with its advice, which must have been printed exactly once."""
        lines = self.stderr.splitlines()
        assert sum(line.startswith("error:") for line in lines) == 1, self.stderr
        assert "panicked" not in self.stderr and "HDF5-DIAG" not in self.stderr, self.stderr
        return "\n".join(line for line in lines if line.startswith(("error:", "help:", "  ")))


class Running:
    """A process that a test started, with all that it starts in turn."""

    def __init__(self, argv, cwd, env=None, **popen):
        self.began = time.monotonic()
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        self.process = subprocess.Popen(
            [os.fsdecode(word) if isinstance(word, bytes) else str(word) for word in argv],
            cwd=cwd,
            env=os.environ | MPI_SETTINGS | (env or {}),
            text=True,
            errors="replace",
            start_new_session=True,
            **(streams | popen),
        )

    def family(self):
        """The ids of the process and its descendants. Launchers give each rank a process group of its own."""
        found = [self.process.pid] if self.process.poll() is None else []
        for pid in found:
            with contextlib.suppress(OSError):
                for thread in Path(f"/proc/{pid}/task").iterdir():
                    found += map(int, (thread / "children").read_text().split())
        return found

    def ranks(self):
        """The ids of the processes that are running the program."""
        found = []
        for pid in self.family():
            with contextlib.suppress(OSError):
                found += [pid] if os.readlink(f"/proc/{pid}/exe") == str(BINARY) else []
        return found

    def kill(self):
        for pid in reversed(self.family()):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def finish(self, timeout=60):
        try:
            stdout, stderr = self.process.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            self.kill()
            stderr = self.process.communicate()[1]
            raise AssertionError(f"{self.process.args} did not end within {timeout} s:\n{stderr}") from None
        return Finished(self.process.returncode, stdout or "", stderr or "", time.monotonic() - self.began)


class Command:
    """The command, run in one folder. One rank runs without a launcher."""

    def __init__(self, folder):
        self.folder = folder
        self.started = []

    def spawn(self, argv, env=None, **popen):
        """Starts any program. What still runs when the test ends is killed."""
        self.started.append(Running(argv, self.folder, env, **popen))
        return self.started[-1]

    def start(self, *arguments, ranks=1, wrapper=(), env=None, **popen):
        """Starts the command. `wrapper` stands before the program on each rank, such as ("prlimit", "--data=N")."""
        launcher = [*LAUNCHER, "-n", ranks] if ranks > 1 else []
        return self.spawn([*launcher, *wrapper, BINARY, *arguments], env, **popen)

    def __call__(self, *arguments, code=0, timeout=60, **how):
        """Runs the command, which must exit with `code`, unless that is None."""
        finished = self.start(*arguments, **how).finish(timeout)
        assert code in (None, finished.code), f"exit code {finished.code}, not {code}:\n{finished.stderr}"
        return finished

    def report(self, *arguments, **how):
        """Runs the command with --json, and gives its report."""
        return self(*arguments, "--json", **how).report

    def error(self, *arguments, code=2, **how):
        """Runs a command that must fail, and gives its one message."""
        return self(*arguments, code=code, **how).error


def on_rank(rank, *wrapper):
    """A wrapper that only one rank runs under."""
    this_rank = "${OMPI_COMM_WORLD_RANK:-${PMI_RANK:-${SLURM_PROCID:-0}}}"
    return ("sh", "-c", f'[ "{this_rank}" != {rank} ] || set -- {shlex.join(wrapper)} "$@"; exec "$@"', "sh")


def wait_until(condition, timeout=20, pause=0.005):
    """Gives the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"nothing happened for {timeout} s"
        time.sleep(pause)
    return value


def random_array(shape, dtype, seed=0):
    """Values uniform in [-1, 1), in both parts if complex."""
    parts = np.random.default_rng(seed).uniform(-1, 1, (2, *shape))
    return (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)


def widened(array):
    """The same values in double precision, for computing the truth."""
    return np.asarray(array, np.complex128 if np.iscomplexobj(array) else np.float64)


def save(path, array, dataset="data"):
    """Writes a .npy or an HDF5 file, by its extension."""
    if Path(path).suffix == ".npy":
        np.save(path, array)
    else:
        with h5py.File(path, "w") as file:
            file[dataset] = array
    return path


def load(path, dataset="data"):
    """Reads an output as NumPy or h5py does."""
    if Path(path).suffix == ".npy":
        return np.load(path)
    with h5py.File(path, "r") as file:
        return file[dataset][...]


def relative_error(found, truth):
    """The relative L2 error."""
    found, truth = np.asarray(found), np.asarray(truth)
    assert found.shape == truth.shape
    return float(np.linalg.norm(widened(found) - truth) / np.linalg.norm(widened(truth)))


def error_bound(dtype, lengths):
    """The relative L2 error that a transform of these lengths may have."""
    if np.finfo(dtype).bits == 32:
        return 1e-6
    # A length has no prime factor over 7 if it divides a high power of 2 * 3 * 5 * 7.
    return 2e-15 if all(210**64 % int(length) == 0 for length in lengths) else 5e-15
