import os
import subprocess
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import BINARY, ROOT, Command  # noqa: E402


@pytest.fixture
def vastfft(tmp_path, monkeypatch):
    """Runs the command. It and the test both work in a new, empty folder."""
    assert BINARY.exists(), f"{BINARY} is missing: run launch/test, or cargo build --release"
    monkeypatch.chdir(tmp_path)
    command = Command(tmp_path)
    yield command
    for running in command.started:
        running.kill()
        running.process.wait()


@pytest.fixture(scope="session")
def samples(pytestconfig):
    """The folder of arrays that other software wrote."""
    folder = os.environ.get("VASTFFT_SAMPLE_FILES")
    if not folder:
        pytest.skip("VASTFFT_SAMPLE_FILES does not name the folder of sample files")
    return (pytestconfig.invocation_params.dir / Path(folder)).resolve()


@pytest.fixture(scope="session")
def fault(tmp_path_factory):
    """Gives the wrapper under which a rank meets a fault, as faults.c describes."""
    library = tmp_path_factory.mktemp("faults") / "faults.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, ROOT / "tests/faults.c", "-ldl"], check=True)
    preloaded = ":".join([str(library), *os.environ.get("LD_PRELOAD", "").split()])
    return lambda description: ("env", f"LD_PRELOAD={preloaded}", f"FAULT={description}")


@pytest.fixture(scope="session")
def logging_messages(tmp_path_factory):
    """The wrapper under which a rank logs what it sends, as messages.c describes."""
    library = tmp_path_factory.mktemp("messages") / "messages.so"
    compiler = os.environ.get("MPICC", "mpicc")
    subprocess.run([compiler, "-shared", "-fPIC", "-o", library, ROOT / "tests/messages.c"], check=True)
    return ("env", f"LD_PRELOAD={library}")


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    """The installation that VASTFFT_PREFIX names, or else a new one."""
    if "VASTFFT_PREFIX" in os.environ:
        return Path(os.environ["VASTFFT_PREFIX"])
    folder = tmp_path_factory.mktemp("prefix")
    subprocess.run([ROOT / "launch/install", folder], check=True)
    return folder


@pytest.fixture(scope="session")
def shell(prefix):
    """Runs a line as a user would, with the compilers of the installation's MPI first on the path, or of another."""
    env = os.environ | {
        "PKG_CONFIG_PATH": f"{prefix}/lib/pkgconfig",
        "CMAKE_PREFIX_PATH": str(prefix),
        "SOURCES": str(ROOT / "tests/c"),
    }
    mpicc = subprocess.check_output(["pkg-config", "--variable=mpicc", "vastfft"], env=env, text=True).strip()

    def run(line, mpi=Path(mpicc).parent, cwd=None):
        path = {"PATH": f"{mpi}:{env['PATH']}"} if mpi else {}
        done = subprocess.run(["bash", "-ec", line], env=env | path, cwd=cwd, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run
