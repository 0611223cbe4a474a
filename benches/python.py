"""The Python package: a plan beside the Rust library, and the SciPy backend beside SciPy's own."""

import functools
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import scipy.fft
import vastfft
from runner import Bench

RANKS, REPS = 2, 9
PLANS = [("4096x4096", "complex64"), ("256x256x256", "complex128")]
# The function, the input's shape and type, and the calls in one timing.
CALLS = [
    ("fft2", (4096, 4096), "complex64", 1),
    ("rfftn", (256, 256, 256), "float32", 1),
    ("irfftn", (256, 256, 129), "complex64", 1),
    ("dctn", (2000, 2000), "float64", 1),
    ("fft", (1 << 22,), "complex128", 1),
    ("fft", (65536,), "complex128", 20),
    ("fft", (1024,), "complex128", 500),
    ("rfft", (1000,), "float64", 500),
    ("fft", (64,), "complex128", 1000),
    ("rfft", (64,), "float32", 1000),
]


def seconds_of(work: Callable[[], object], count: int = 1) -> float:
    start = time.perf_counter()
    for _ in range(count):
        work()
    return (time.perf_counter() - start) / count


def resident_bytes(key: str) -> int:
    return int(Path("/proc/self/status").read_text().split(f"{key}:")[1].split()[0]) << 10


def time_plan(shape: str, dtype: str) -> None:
    """On every rank, as `vastfft bench` does: fresh noise, a barrier, the slowest rank, and one run to warm up."""
    ranks = vastfft.Ranks()
    before = resident_bytes("VmRSS")
    plan = vastfft.Plan([int(length) for length in shape.split("x")], dtype)
    u = plan.empty()
    mine = np.zeros((ranks.size, REPS + 2))
    for rep in range(REPS + 1):
        plan.read(f"noise:{shape}:{dtype}", u)
        ranks.sum(0)
        mine[ranks.rank, rep] = seconds_of(lambda: plan.forward(u))
    mine[ranks.rank, -1] = (resident_bytes("VmHWM") - before) / u.local.nbytes
    _, *seconds, growth = ranks.sum(mine).max(axis=0)
    if ranks.rank == 0:
        print(json.dumps({"median_seconds": statistics.median(seconds), "growth": growth}))


def compare_plan(bench: Bench, shape: str, dtype: str) -> list[str]:
    reports: list[Any] = []

    def timed(*argv: object) -> float:
        reports.append(bench.json(bench.launch(RANKS, *argv)))
        return float(reports[-1]["median_seconds"])

    rust = functools.partial(timed, bench.vastfft, "bench", shape, "--dtype", dtype, "--reps", REPS, "--json")
    times = bench.alternate({"Rust": rust, "Python": functools.partial(timed, sys.executable, __file__, shape, dtype)})
    ratio, growth = times["Python"] / times["Rust"], max(report.get("growth", 0) for report in reports)
    return [f"{shape} {dtype}", f"{times['Rust']:.4f}", f"{times['Python']:.4f}", f"{ratio:.2f}", f"{growth:.2f}"]


def compare_call(bench: Bench, name: str, shape: tuple[int, ...], dtype: str, count: int) -> list[str]:
    parts = np.random.default_rng(0).random((2, *shape), np.float32) - 0.5
    x = (parts[0] + 1j * parts[1] if dtype.startswith("complex") else parts[0]).astype(dtype)
    call = functools.partial(getattr(scipy.fft, name), x, workers=2)

    def timed(backend: object) -> float:
        with scipy.fft.set_backend(backend, only=True):
            return seconds_of(call, count)

    truth = call()
    with scipy.fft.set_backend(vastfft.scipy_backend, only=True):
        if not abs(call() - truth).max() < 100 * np.finfo(dtype).eps * abs(truth).max():
            sys.exit(f"error: the backend's {name} differs from SciPy's")
    times = bench.alternate({"SciPy": lambda: timed("scipy"), "vastfft": lambda: timed(vastfft.scipy_backend)}, 7)
    milliseconds = [f"{1e3 * seconds:.3g}" for seconds in times.values()]
    return [f"`{name}`, {'x'.join(map(str, shape))} {dtype}", *milliseconds, f"{times['SciPy'] / times['vastfft']:.2f}"]


def run(bench: Bench) -> None:
    header = ["Array", "Rust (s)", "Python (s)", "Python / Rust", "Added memory / share"]
    bench.table("python-plan", header, [compare_plan(bench, *case) for case in PLANS])
    header = ["Call", f"SciPy {scipy.__version__} (ms)", "vastfft (ms)", "Speed-up"]
    bench.table("python-backend", header, [compare_call(bench, *case) for case in CALLS])


if __name__ == "__main__":
    time_plan(*sys.argv[1:])
