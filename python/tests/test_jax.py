"""vastfft.jax. JAX fixes its devices when it starts, so each test has processes of its own."""

import os
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from PIL import Image

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]


def devices(count):
    """The tests' arrays are tiny, so compiling is all that takes time."""
    path = os.pathsep.join([str(ROOT / "tests"), *filter(None, [os.environ.get("PYTHONPATH")])])
    quick = {"XLA_FLAGS": "--xla_backend_optimization_level=0", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return quick | {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": str(count), "PYTHONPATH": path, "PYTEST_ADDOPTS": ""}


@pytest.mark.parametrize("name", ["transforms.py", "propagation.py"])
def test_on_eight_devices(python, name):
    timeout = 600 * int(os.environ.get("VASTFFT_TEST_ROUNDS", "1"))
    python("-m", "pytest", "-q", "-p", "no:cacheprovider", HERE / "on_devices" / name, env=devices(8), timeout=timeout)


def test_on_two_processes(python):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]

    def process(number):
        return python(HERE / "on_devices/two_processes.py", port, number, env=devices(2), timeout=300).stdout

    with ThreadPoolExecutor(2) as threads:
        assert all(printed.endswith("equal\n") for printed in threads.map(process, range(2)))


def test_on_two_ranks(on_ranks):
    on_ranks("gradients.py", ranks=2)


def test_the_manuals_examples_run(python):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/jax.md").read_text(), re.DOTALL)
    *on_devices, on_ranks = examples
    python("\n".join(on_devices), env=devices(4))
    python(on_ranks, ranks=2)


def test_the_example_designs_a_mask_that_stays_sharded(python):
    printed = python(ROOT / "examples/phase_mask.py", 64, 40, "mask.png", env=devices(4)).stdout
    first, last = map(float, re.findall(r"overlap (\S+)", printed))
    assert first < 0.3 and last > 0.6 and "each of 4 devices holds (16, 64)" in printed
    assert Image.open("mask.png").size == (128, 64)


def test_without_jax_the_import_says_how_to_get_it(python):
    finished = python("import sys; sys.modules['jax'] = None; import vastfft; import vastfft.jax", code=1)
    assert "vastfft.jax needs JAX: pip install jax" in finished.stderr
