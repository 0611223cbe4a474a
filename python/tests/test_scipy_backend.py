"""The backend against SciPy's own, and SciPy's own tests against the backend."""

import concurrent.futures
import json
import os
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import scipy.fft
import vastfft
from harness import random_array, relative_error, widened

NAMES = [name for name in scipy.fft.__all__ if name.lstrip("ihr").rstrip("2n") in ("fft", "dct", "dst")]


def ours(name, *args, **kwargs):
    """Without the backend's ways out: an exception shows a call that it would not have taken."""
    return vastfft.scipy_backend._take(name, args, kwargs)


def laid_out(x, random):
    """The same values in some other arrangement in memory."""
    order = random.permutation(x.ndim) if random.random() < 0.4 else np.arange(x.ndim)
    steps = random.choice([1, 1, 1, 1, 2, -1], x.ndim)
    room = np.zeros([n * abs(step) + random.integers(2) for n, step in zip(x.shape, steps, strict=True)], x.dtype)
    room = np.ascontiguousarray(room.transpose(order)).transpose(np.argsort(order))
    view = room[tuple(slice(None, None, step) for step in steps)][tuple(map(slice, x.shape))]
    view[...] = x
    return view


@pytest.mark.parametrize("name", NAMES)
def test_random_calls_equal_scipys(name):
    assert len(NAMES) == 26
    random = np.random.default_rng(NAMES.index(name))
    for seed in range(60):
        least = 2 if name.endswith("2") else 1
        shape = random.choice([1, 2, 3, 5, 8, 13, 36], random.integers(least, 5))
        if seed % 20 == 0:
            shape = random.permutation([9, 70, 66])
        dtype = random.choice([*"fd"] if name.startswith(("rfft", "ihfft")) else [*"fdFD"])
        x = laid_out(random_array(shape, dtype, seed), random)
        axes = random.permutation(len(shape))[: random.integers(1, len(shape) + 1) if name.endswith("n") else least]
        lengths = random.integers(2, 20, len(axes)) if random.random() < 0.5 or min(shape[axes]) == 1 else None
        options = {"norm": [None, "ortho", "forward"][seed % 3], "workers": 1 + seed // 20 % 2}
        if name[-1] in "2n":
            options |= {"axes": axes - len(shape) * (seed % 2), "s": lengths}
        else:
            options |= {"axis": axes[0], "n": None if lengths is None else lengths[0]}
        if "fft" not in name:
            options |= {"type": random.integers(1, 5), "orthogonalize": random.choice([None, True, False])}

        original, truth = x.copy(), getattr(scipy.fft, name)(widened(x), **options)
        found = ours(name, x, **options)
        assert found.dtype == getattr(scipy.fft, name)(x, **options).dtype and found.flags.c_contiguous
        assert relative_error(found, truth) < (2e-6 if dtype in "fF" else 5e-15), (shape, dtype, x.strides, options)
        assert (x == original).all()
        assert relative_error(ours(name, original, overwrite_x=True, **options), truth) < 2e-6


X = random_array((4, 6), "float64")
ODD_INPUTS = {
    "list": [[1, 2, 4], [3, 5, 9]],
    "integers": np.arange(12).reshape(3, 4),
    "booleans": X > 0,
    "half": X.astype("float16"),
    "big-endian": X.astype(">f4"),
    "unaligned": np.frombuffer(b"\0" + X.tobytes(), offset=1).reshape(4, 6),
    "read-only": np.frombuffer(X.tobytes()).reshape(4, 6),
    "broadcast": np.broadcast_to(X[0], (5, 6)),
    "windows": np.lib.stride_tricks.sliding_window_view(X.ravel(), 7),
    "field": np.rec.fromarrays([X.astype("F"), X.astype("f")])["f0"],
    "seventeen axes": random_array((2, 3, *[1] * 13, 2, 5), "float64"),
}


@pytest.mark.parametrize("kind", ODD_INPUTS)
def test_odd_inputs_are_taken_as_scipy_takes_them(kind):
    x = ODD_INPUTS[kind]
    for name in ["fftn", "irfftn", "dstn", *(["rfftn"] if np.isrealobj(x) else [])]:
        found, truth = ours(name, x, overwrite_x=kind == "read-only"), getattr(scipy.fft, name)(x)
        assert found.dtype == truth.dtype and relative_error(found, truth) < 10 * np.finfo(truth.dtype).eps


@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "dct", "idst"])
def test_one_short_line_needs_no_plan(name):
    vastfft.scipy_backend._plan.cache_clear()
    for length, n in [(64, None), (127, None), (1000, 600), (1000, 1024), (65536, None)]:
        for dtype in "fd" if name == "rfft" else "fdFD":
            x = random_array((length,), dtype)
            found, truth = ours(name, x, n=n or length), getattr(scipy.fft, name)(x, n=n or length)
            assert found.dtype == truth.dtype and relative_error(found, truth) < 20 * np.finfo(dtype).eps
    assert vastfft.scipy_backend._plan.cache_info().currsize == 0


def test_empty_arrays():
    assert ours("rfft", np.ones((0, 8), "f")).shape == (0, 5)
    assert ours("fft", np.ones((2, 0)), 3).tolist() == [[0, 0, 0]] * 2


@pytest.mark.parametrize("order", ["C", "F"])
def test_the_input_is_not_copied(order):
    x = np.ones((512, 512), "complex64", order=order)
    tracemalloc.start()
    result = ours("fft2", x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.1 * x.nbytes and ours("ifft2", result, overwrite_x=True) is result


def test_threads_share_a_plan():
    inputs = [random_array((200, 300), "complex128", seed) for seed in range(12)]
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda number: ours("fft2", inputs[number], workers=1 + number % 2), range(12))
    assert all(relative_error(found, scipy.fft.fft2(x)) < 2e-15 for found, x in zip(results, inputs, strict=True))


def test_as_the_global_backend_it_leaves_the_rest_to_scipy_and_survives_a_fork(python):
    python("""
        import os, numpy as np, pytest, scipy.fft, scipy.signal, vastfft
        scipy.fft.set_global_backend(vastfft.scipy_backend)
        assert scipy.fft.fft(np.ones(4, np.longdouble)).dtype == np.clongdouble
        assert scipy.fft.fht(np.ones(4), 0.1, 0.0).shape == (4,)
        with pytest.raises(ValueError, match="all axes must be unique"):
            scipy.fft.fftn(np.ones((2, 2)), axes=(0, 0))
        assert np.allclose(scipy.signal.fftconvolve([1.0, 2.0], [3.0, 4.0]), [3, 10, 8])
        assert vastfft.scipy_backend._short_line.cache_info().currsize > 0
        x = np.ones((256, 256))
        scipy.fft.fft2(x, workers=2)
        if os.fork() == 0:
            os._exit(int(scipy.fft.fft2(x, workers=2)[0, 0] != x.size))
        assert os.wait()[1] == 0
    """)


def test_scipys_own_tests_pass_with_the_backend_set(python):
    path = os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", "")])
    env = {"PYTHONPATH": path, "PYTEST_ADDOPTS": "", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    finished = python("-m", "pytest", "-q", "-p", "counting_backend", "--pyargs", "scipy.fft.tests", env=env)
    calls = json.loads(Path("calls.json").read_text())
    print(finished.stdout.splitlines()[-1], calls)
    assert calls.pop("taken") > 5000
    assert set(calls) <= {"long double", "not an FFT, DCT or DST", "a plan of another backend", "SciPy raised"}
