"""The package's tests run the installed package, and the harness of the command's tests."""

import sys
import textwrap
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parents[2] / "tests"))

from harness import LAUNCHER, Command


@pytest.fixture
def python(tmp_path, monkeypatch):
    """Runs Python on real ranks, in a new folder: python(source, ranks=2), or python("-m", ..., ranks=2)."""
    monkeypatch.chdir(tmp_path)
    command = Command(tmp_path)

    def run(first, *rest, ranks=1, code=0, env=None, timeout=120):
        launcher = [*LAUNCHER, "-n", ranks] if ranks > 1 else []
        arguments = [first, *rest] if rest else ["-c", textwrap.dedent(first)]
        finished = command.spawn([*launcher, sys.executable, *arguments], env).finish(timeout)
        assert code in (None, finished.code), f"exit code {finished.code}:\n{finished.stdout}\n{finished.stderr}"
        return finished

    yield run
    for running in command.started:
        running.kill()
        running.process.wait()


@pytest.fixture
def on_ranks(python):
    """Runs the tests of files in on_ranks/ on every rank of a job, all in one folder."""

    def run(*names, ranks, env=None):
        files = [Path(__file__).parent / "on_ranks" / name for name in names]
        env = {"PYTEST_ADDOPTS": "", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"} | (env or {})
        finished = python("-m", "pytest", "-xq", "-p", "no:cacheprovider", *files, ranks=ranks, env=env)
        assert finished.stdout.count(" passed") == ranks, finished.stdout

    return run
