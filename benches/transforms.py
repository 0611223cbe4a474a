"""Forward transforms in memory on two cores, against FFTW-MPI, ducc0 and mpi4py-fft."""

import json
import math
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

from chart import bars
from runner import PAGE, Bench

PEERS = Path(__file__).parent / "peers"
REPS = 3
# A peer's mode that is this much slower than its other one gets no further turn.
OUTRUN = 1.25


@dataclass(frozen=True)
class Case:
    shape: str
    dtype: str
    first_axis: int = 0

    def __str__(self) -> str:
        return f"{self.shape} {self.dtype}"

    @property
    def is_single(self) -> bool:
        return self.dtype in ("float32", "complex64")

    @property
    def operations(self) -> float:
        points = math.prod(map(int, self.shape.split("x")))
        return points * math.log2(points)


MAIN = [
    Case("256x256x256", "complex128"),
    Case("4096x4096", "complex128"),
    Case("8192x8192", "complex64"),
    Case("10000x10000", "complex64"),
    Case("512x512x512", "float32"),
]
AWKWARD = [
    Case("360x360x360", "complex64"),
    Case("6000x7000", "complex64"),
    Case("3001x4099", "complex128"),
    Case("384x512x640", "float32"),
]
STACK = Case("2048x256x256", "complex64", first_axis=1)
GROWN = {Case("12960x12960", "complex128"): MAIN[1], Case("560x560x560", "complex128"): MAIN[0]}

# Each contender's report, with the median of its turns as its time.
Result = dict[str, dict[str, Any]]


def ours(bench: Bench, case: Case, ranks: int, layout: str, **environment: str) -> Any:
    axes = ",".join(map(str, range(case.first_axis, case.shape.count("x") + 1)))
    argv = [bench.vastfft, "bench", case.shape, "--dtype", case.dtype, "--axes", axes, "--layout", layout, "--json"]
    argv += ["--reps", str(REPS), "--threads", str(2 // ranks)]
    report = bench.json(bench.launch(ranks, *argv) if ranks > 1 else argv, **environment)
    # The estimate comes from one random projection, so it scatters around the true error.
    if not report["estimated_error"] <= 3 * (1e-6 if case.is_single else 2e-15):
        sys.exit(f"error: {case} came out wrong, by {report['estimated_error']:.1e}")
    return report


def fftw(bench: Bench, case: Case, layout: str, mode: str) -> Any:
    name, flags = ("fftw3f", ["-DSINGLE"]) if case.is_single else ("fftw3", [])
    program, source = bench.kept / name, PEERS / "fftw_mpi.c"
    if not program.exists() or program.stat().st_mtime < source.stat().st_mtime:
        build = ["mpicc", "-O2", *flags, str(source), "-o", str(program), f"-l{name}_mpi", f"-l{name}", "-lm"]
        subprocess.run(build, check=True)
    kind = "c2c" if case.dtype.startswith("complex") else "r2c"
    return bench.json(bench.launch(2, program, case.shape, kind, layout, mode, REPS, f"{program}.wisdom"))


def in_python(bench: Bench, case: Case, peer: str) -> Any:
    argv = [sys.executable, PEERS / "in_python.py", peer, case.shape, case.dtype, case.first_axis, REPS]
    return bench.json(bench.launch(2, *argv) if peer == "mpi4py-fft" else argv)


def contenders(bench: Bench, case: Case) -> dict[str, Callable[[], Any]]:
    """The modes of one peer share the part of their name before a colon."""
    if case in GROWN:
        return {
            name: partial(ours, bench, size, 2, "transposed")
            for name, size in [("small", GROWN[case]), ("large", case)]
        }
    found: dict[str, Callable[[], Any]] = {}
    for layout in ["transposed", "natural"] if case in MAIN else ["transposed"] if case in AWKWARD else []:
        found[layout] = partial(ours, bench, case, 2, layout)
        for mode in ["outofplace", "inplace"]:
            found[f"fftw {layout}:{mode}"] = partial(fftw, bench, case, layout, mode)
    if case != STACK:
        found["avx2"] = partial(ours, bench, case, 2, "transposed", VASTFFT_SIMD="avx2")
    if case not in AWKWARD:
        found["threads"] = partial(ours, bench, case, 1, "natural")
        found |= {peer: partial(in_python, bench, case, peer) for peer in ["ducc0", "sweep"]}
    if case in MAIN:
        found["mpi4py-fft"] = partial(in_python, bench, case, "mpi4py-fft")
    return found


def measure(bench: Bench, case: Case) -> Result:
    entrants = contenders(bench, case)
    turns: dict[str, list[Any]] = {name: [] for name in entrants}

    def seconds(name: str) -> float:
        return float(median(report["median_seconds"] for report in turns[name]))

    def fastest(peer: str) -> str:
        return min((name for name in turns if name.split(":")[0] == peer), key=seconds)

    for _ in range(bench.rounds or 3):
        for name, entrant in entrants.items():
            turns[name].append(entrant())
            print(f"  {case}, {name}: {turns[name][-1]['median_seconds']:.4f} s", file=sys.stderr)
        # mpi4py-fft plans afresh each time, and for long.
        close = [name for name in entrants if seconds(name) <= OUTRUN * seconds(fastest(name.split(":")[0]))]
        entrants = {name: entrants[name] for name in close if name != "mpi4py-fft"}
    best = {peer: fastest(peer) for peer in (name.split(":")[0] for name in turns)}
    return {peer: turns[name][-1] | {"median_seconds": seconds(name), "mode": name} for peer, name in best.items()}


def report(bench: Bench, results: dict[Case, Result]) -> None:
    def seconds(case: Case, name: str) -> float:
        return float(results[case][name]["median_seconds"])

    def ratio(case: Case, name: str) -> float:
        peer = {"threads": "ducc0", "avx2": "fftw transposed"}.get(name, f"fftw {name}")
        return seconds(case, peer) / seconds(case, name)

    def cell(case: Case, name: str) -> str:
        return f"{seconds(case, name):.3f}" if name in results[case] else ""

    timed = [case for case in [*MAIN, *AWKWARD, STACK] if case in results]
    kinds = {"transposed": "FFTW-MPI, transposed", "natural": "FFTW-MPI, natural", "threads": "ducc0"}
    kinds["avx2"] = "FFTW-MPI, transposed; vastfft held to AVX2"
    rows = [[str(case), *(f"{ratio(case, k):.2f}" if k in results[case] else "" for k in kinds)] for case in timed]
    if set(MAIN) <= set(results):
        means = [f"**{geometric_mean(ratio(case, kind) for case in MAIN):.2f}**" for kind in kinds]
        rows.insert(len(MAIN), ["**Geometric mean of these five**", *means])
    bench.table("ratios", ["Times as fast as", *kinds.values()], rows)

    columns = {
        "transposed": "vastfft, transposed",
        "fftw transposed": "FFTW-MPI, transposed",
        "mpi4py-fft": "mpi4py-fft",
        "natural": "vastfft, natural",
        "fftw natural": "FFTW-MPI, natural",
        "threads": "vastfft, threads",
        "ducc0": "ducc0",
        "sweep": "One sweep",
    }
    bench.table("seconds", ["Seconds", *columns.values()], [[c, *(cell(c, name) for name in columns)] for c in timed])

    rows = []
    for case in (case for case in timed if case != STACK):
        mine, peer = [results[case][kind] for kind in kinds if kind in results[case]], results[case]["fftw transposed"]
        sizes = [mine[0]["share_bytes"], max(it["peak_rss_bytes"] for it in mine[:2]), peer["peak_rss_bytes"]]
        planning, error = (max(it[key] for it in mine) for key in ["plan_seconds", "estimated_error"])
        rows.append([str(case), *(f"{size / 2**20:.0f}" for size in sizes), f"{planning * 1e3:.1f}", f"{error:.0e}"])
    header = ["", "A rank's share, MiB", "vastfft's peak", "FFTW-MPI's peak", "Planning, ms", "Estimated error"]
    bench.table("footprint", header, rows)

    rows = []
    for large, small in ((large, small) for large, small in GROWN.items() if large in results):
        growth = seconds(large, "large") / large.operations / (seconds(large, "small") / small.operations)
        rows.append([str(small), large.shape, cell(large, "small"), cell(large, "large"), f"{growth:.2f}"])
    bench.table("growth", ["From", "To", "Seconds before", "Seconds after", "Time per N log N grows by"], rows)

    if bench.record:
        series = ["transposed", "threads", "fftw transposed", "mpi4py-fft", "ducc0", "sweep"]
        groups = {str(case): {columns[name]: seconds(case, name) for name in series} for case in MAIN}
        PAGE.with_suffix(".svg").write_text(bars("Seconds for a forward transform on two cores", groups))


def run(bench: Bench) -> None:
    """With --record, the cases that --case leaves out keep the results of their last recorded run."""
    cases = [*MAIN, *AWKWARD, STACK, *GROWN]
    if unknown := set(bench.cases) - {case.shape for case in cases}:
        sys.exit(f"error: no case is {', '.join(unknown)}\nhelp: choose among {', '.join(c.shape for c in cases)}")
    results = {}
    for case in cases:
        kept = bench.kept / f"{case.shape}.json"
        if case.shape in bench.cases or not bench.cases:
            results[case] = measure(bench, case)
            if bench.record:
                kept.write_text(json.dumps(results[case]))
        elif bench.record and kept.exists():
            results[case] = json.loads(kept.read_text())
    bench.record, asked = bench.record and len(results) == len(cases), bench.record
    report(bench, results)
    if asked and not bench.record:
        print("the docs are written once every case has been recorded", file=sys.stderr)
    bench.record = asked
