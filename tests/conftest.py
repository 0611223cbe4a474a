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
