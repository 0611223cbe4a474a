"""Plans on a program's own arrays: beside the plan's own array, and in a turbulence solver beside mpi4py-fft."""

import json
import statistics
import subprocess
import sys
import timeit
from functools import partial

import numpy as np
import vastfft
from runner import ROOT, Bench

from python import resident_bytes, seconds_of

CASES = ["256x256x256 complex128", "4096x4096 complex128", "512x512x512 float32"]
# The modes along each axis, and the steps that are timed.
VORTICES = {64: 10, 128: 3}
TURNS = 7


def own_box(boxes: str, shape: list[int], rank: int) -> list[range]:
    """Slabs split the first axis. Columns split the last, as bricks do."""
    axis = 0 if boxes == "slabs" else len(shape) - 1
    return [range(n * rank // 2, n * (rank + 1) // 2) if at == axis else range(n) for at, n in enumerate(shape)]


def time_lent(case: str, boxes: str) -> None:
    """On every rank."""
    lengths, dtype = case.split()
    shape, ranks = [int(length) for length in lengths.split("x")], vastfft.Ranks()
    lent = vastfft.Plan(shape, dtype, box=own_box(boxes, shape, ranks.rank))
    x = np.ones([part.stop - part.start for part in lent.slices], dtype)
    y = np.ones([part.stop - part.start for part in lent.spectrum_slices], lent.spectrum_dtype)
    before = resident_bytes("VmRSS")
    lent.forward(x, out=y)
    growth = ranks.max((resident_bytes("VmHWM") - before) / y.nbytes)
    if abs(ranks.sum(np.sum(abs(y), dtype=float)) / np.prod(shape) - 1) > 1e-2:
        sys.exit(f"error: {case} came out wrong")
    plan = vastfft.Plan(shape, dtype)
    u, turns = plan.empty(), []
    for _ in range(TURNS):
        plan.reset(u)
        calls = partial(plan.forward, u), partial(lent.forward, x, out=y)
        turns.append([ranks.max(seconds_of(call)) for call in calls])
    if ranks.rank == 0:
        print(json.dumps([*map(statistics.median, zip(*turns, strict=True)), growth]))


def call_overhead() -> float:
    """The seconds of a whole call from Python on a tiny array, of which the Rust library's are a part."""
    plan = vastfft.Plan((2, 2), complex, comm=vastfft.Ranks.alone(), threads=1)
    x, y = np.zeros((2, 2, 2), complex)
    return min(timeit.repeat(lambda: plan.forward(x, out=y), number=10_000, repeat=5)) / 10_000


def vortex(bench: Bench, n: int, steps: int) -> list[str]:
    energies = []

    def step_seconds(program: str) -> float:
        argv = bench.launch(2, sys.executable, ROOT / program, n, steps)
        _, energy, seconds, *_ = subprocess.check_output(argv, text=True).split()
        energies.append(float(energy.rstrip(",")))
        return float(seconds)

    programs = {"mpi4py-fft": "benches/peers/vortex.py", "vastfft": "examples/turbulence.py"}
    peer, ours = bench.alternate({name: partial(step_seconds, path) for name, path in programs.items()}).values()
    if max(energies) - min(energies) > 1e-10:
        sys.exit(f"error: the solvers' energies differ: {energies}")
    return [f"{n}³", f"{peer:.3f}", f"{ours:.3f}", f"{peer / ours:.2f}"]


def run(bench: Bench) -> None:
    rows = []
    for case, boxes in ((case, boxes) for case in CASES for boxes in ("slabs", "columns")):
        own, lent, growth = bench.json(bench.launch(2, sys.executable, __file__, case, boxes))
        rows.append([case, boxes, f"{own:.3f}", f"{lent:.3f}", f"{lent / own:.2f}", f"{growth:.2f}"])
    bench.table("lent", ["Array", "Boxes", "The plan's array, s", "The caller's, s", "Ratio", "Memory, shares"], rows)
    bench.table("lent-call", ["A whole call on 2x2 values"], [[f"{call_overhead() * 1e6:.1f} µs"]])
    header = ["Modes", "mpi4py-fft, s", "vastfft, s", "Times as fast"]
    bench.table("turbulence", header, [vortex(bench, n, steps) for n, steps in VORTICES.items()])


if __name__ == "__main__":
    time_lent(*sys.argv[1:])
