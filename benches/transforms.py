"""Forward transforms in memory on two cores, against FFTW-MPI, MKL's cluster FFT, ducc0 and mpi4py-fft."""

import json
import math
import platform
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

from chart import bars
from runner import PAGE, Bench

PEERS = Path(__file__).parent / "peers"
# What vastfft asks for by itself.
HUGE_PAGES = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
MODES = ["outofplace", "inplace"]
MKL_LIBRARIES = ["cdft_core", "intel_lp64", "sequential", "core", "blacs_openmpi_lp64"]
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
    def is_complex(self) -> bool:
        return self.dtype.startswith("complex")

    @property
    def points(self) -> int:
        return math.prod(map(int, self.shape.split("x")))

    @property
    def operations(self) -> float:
        return self.points * math.log2(self.points)

    @property
    def reps(self) -> int:
        return 3 if self.points > 2**22 else 101 if self.points > 2**18 else 501


MAIN = [
    Case("256x256x256", "complex128"),
    Case("4096x4096", "complex128"),
    Case("8192x8192", "complex64"),
    Case("10000x10000", "complex64"),
    Case("512x512x512", "float32"),
]
OTHERS = [
    Case("360x360x360", "complex64"),
    Case("6000x7000", "complex64"),
    Case("3300x3900", "complex128"),
    Case("210x286x308", "complex128"),
    Case("384x512x640", "float32"),
]
PRIMES = Case("3001x4099", "complex128")
SMALL = [
    Case("32x32x32", "float64"),
    Case("64x64x64", "float64"),
    Case("64x64x64", "complex128"),
    Case("96x96x96", "float32"),
    Case("1024x1024", "float64"),
    Case("32x32x32", "complex128"),
    Case("256x256", "complex128"),
    Case("360x360", "complex64"),
    Case("100x100x100", "float32"),
    Case("1024x1024", "complex64"),
]
STACK = Case("2048x256x256", "complex64", first_axis=1)
GROWN = {Case("12960x12960", "complex128"): MAIN[1], Case("560x560x560", "complex128"): MAIN[0]}

# Each contender's report, with the median of its turns as its time.
Result = dict[str, dict[str, Any]]
# A column of a table of ratios: whose time is divided by whose.
RATIOS = {
    "FFTW-MPI": ("fftw transposed", "transposed"),
    "MKL": ("mkl", "transposed"),
    "FFTW-MPI, with vastfft held to AVX2": ("fftw transposed", "avx2"),
    "FFTW-MPI, both in natural layout": ("fftw natural", "natural"),
    "ducc0": ("ducc0", "threads"),
}


def ours(bench: Bench, case: Case, ranks: int, layout: str, **environment: str) -> Any:
    axes = ",".join(map(str, range(case.first_axis, case.shape.count("x") + 1)))
    argv = [bench.vastfft, "bench", case.shape, "--dtype", case.dtype, "--axes", axes, "--layout", layout, "--json"]
    argv += ["--reps", str(case.reps), "--threads", str(2 // ranks)]
    report = bench.json(bench.launch(ranks, *argv) if ranks > 1 else argv, **environment)
    # The estimate comes from one random projection, so it scatters around the true error.
    if not report["estimated_error"] <= 3 * (1e-6 if case.is_single else 2e-15):
        sys.exit(f"error: {case} came out wrong, by {report['estimated_error']:.1e}")
    return report


def built(bench: Bench, name: str, source: str, flags: Sequence[str]) -> Path:
    program = bench.kept / name
    if not program.exists() or program.stat().st_mtime < (PEERS / source).stat().st_mtime:
        subprocess.run(["mpicc", "-O2", str(PEERS / source), "-o", str(program), *flags, "-lm"], check=True)
    return program


def fftw_program(bench: Bench, case: Case, layout: str, mode: str) -> list[object]:
    name, flags = ("fftw3f", ["-DSINGLE"]) if case.is_single else ("fftw3", [])
    program = built(bench, name, "fftw_mpi.c", [*flags, f"-l{name}_mpi", f"-l{name}"])
    return [program, case.shape, "c2c" if case.is_complex else "r2c", layout, mode, case.reps, f"{program}.wisdom"]


def fftw(bench: Bench, case: Case, layout: str, mode: str) -> Any:
    return bench.json(bench.launch(2, *fftw_program(bench, case, layout, mode)), **HUGE_PAGES)


def mkl(bench: Bench, case: Case, mode: str) -> Any:
    """PyPI's MKL lies in the Python environment, and its libraries have only their versioned names."""
    folder = Path(sys.prefix) / "lib"
    libraries = [str(path) for name in MKL_LIBRARIES for path in folder.glob(f"libmkl_{name}.so.*")]
    flags = [f"-I{sys.prefix}/include", f"-Wl,--no-as-needed,-rpath,{folder}", *libraries, "-ldl"]
    argv = [built(bench, "mkl", "mkl_cluster.c", flags), case.shape, case.dtype, "transposed", mode, case.reps]
    return bench.json(bench.launch(2, *argv), MKL_BLACS_MPI="OPENMPI", **HUGE_PAGES)


def in_python(bench: Bench, case: Case, peer: str) -> Any:
    argv = [
        sys.executable,
        PEERS / "in_python.py",
        peer,
        case.shape,
        case.dtype,
        case.first_axis,
        case.reps,
        bench.kept,
    ]
    return bench.json(bench.launch(2, *argv) if peer in ("mpi4py-fft", "exchange") else argv, **HUGE_PAGES)


def contenders(bench: Bench, case: Case) -> dict[str, Callable[[], Any]]:
    """The modes of one peer share the part of their name before a colon."""
    if case in GROWN:
        sizes = {"small": GROWN[case], "large": case}
        return {name: partial(ours, bench, size, 2, "transposed") for name, size in sizes.items()}
    found: dict[str, Callable[[], Any]] = {}
    if case != STACK:
        for layout in ["transposed", "natural"] if case in MAIN else ["transposed"]:
            found[layout] = partial(ours, bench, case, 2, layout)
            found |= {f"fftw {layout}:{mode}": partial(fftw, bench, case, layout, mode) for mode in MODES}
        found["avx2"] = partial(ours, bench, case, 2, "transposed", VASTFFT_SIMD="avx2")
    if case in MAIN + SMALL and case.is_complex and platform.machine() == "x86_64":
        found |= {f"mkl:{mode}": partial(mkl, bench, case, mode) for mode in MODES}
    if case in [*MAIN, STACK]:
        found["threads"] = partial(ours, bench, case, 1, "natural")
        found["ducc0"] = partial(in_python, bench, case, "ducc0")
    if case in MAIN:
        found |= {peer: partial(in_python, bench, case, peer) for peer in ["sweep", "exchange", "mpi4py-fft"]}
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
            print(f"  {case}, {name}: {turns[name][-1]['median_seconds']:.4g} s", file=sys.stderr)
        # mpi4py-fft is too far behind to need more.
        close = [name for name in entrants if seconds(name) <= OUTRUN * seconds(fastest(name.split(":")[0]))]
        entrants = {name: entrants[name] for name in close if name != "mpi4py-fft"}
    best = {peer: fastest(peer) for peer in (name.split(":")[0] for name in turns)}
    return {peer: turns[name][-1] | {"median_seconds": seconds(name), "mode": name} for peer, name in best.items()}


def seconds(result: Result, name: str) -> float:
    return float(result[name]["median_seconds"])


def milliseconds(result: Result, name: str) -> str:
    return f"{float(f'{seconds(result, name) * 1e3:.3g}'):g}" if name in result else ""


def ratio_rows(results: dict[Case, Result], cases: list[Case], columns: Sequence[str]) -> list[list[str]]:
    """Those of the cases that were timed, and the means of several if all were."""
    ratios = {
        case: {
            column: seconds(results[case], peer) / seconds(results[case], mine)
            for column, (peer, mine) in RATIOS.items()
            if peer in results[case]
        }
        for case in cases
        if case in results
    }
    rows = [[str(case), *(f"{row[c]:.2f}" if c in row else "" for c in columns)] for case, row in ratios.items()]
    if len(ratios) == len(cases) > 1:
        listed = ([row[column] for row in ratios.values() if column in row] for column in columns)
        rows.append(["**Geometric mean**", *(f"**{geometric_mean(some):.2f}**" if some else "" for some in listed)])
    return rows


def report_large(bench: Bench, results: dict[Case, Result]) -> None:
    rows = [row for cases in [MAIN, OTHERS, [PRIMES], [STACK]] for row in ratio_rows(results, cases, list(RATIOS))]
    bench.table("ratios", ["Times as fast as", *RATIOS], rows)

    columns = {
        "transposed": "vastfft, transposed",
        "fftw transposed": "FFTW-MPI, transposed",
        "mkl": "MKL",
        "mpi4py-fft": "mpi4py-fft",
        "natural": "vastfft, natural",
        "fftw natural": "FFTW-MPI, natural",
        "threads": "vastfft, threads",
        "ducc0": "ducc0",
    }
    timed = {case: results[case] for case in [*MAIN, *OTHERS, PRIMES, STACK] if case in results}
    rows = [[str(case), *(milliseconds(result, name) for name in columns)] for case, result in timed.items()]
    bench.table("times", ["Milliseconds", *columns.values()], rows)

    rows = []
    for case, result in ((case, results[case]) for case in MAIN if case in results):
        limit = 2 * seconds(result, "sweep") + seconds(result, "exchange")
        ratios = [seconds(result, "transposed") / limit]
        ratios += [seconds(result, layout) / seconds(result, "threads") for layout in ["transposed", "natural"]]
        times = [milliseconds(result, name) for name in ["sweep", "exchange"]]
        rows.append([str(case), *times, *(f"{ratio:.2f}" for ratio in ratios)])
    header = ["", "A sweep, ms", "An exchange, ms", "Over two sweeps and an exchange", "Over 2 threads"]
    bench.table("limits", [*header, "The same, in natural layout"], rows)

    rows = []
    for case, result in ((case, result) for case, result in timed.items() if case != STACK):
        on_ranks = [result[name] for name in ["transposed", "natural", "avx2"] if name in result]
        peak, planning, error = (
            max(it[key] for it in on_ranks) for key in ["peak_rss_bytes", "plan_seconds", "estimated_error"]
        )
        sizes = [on_ranks[0]["share_bytes"], peak, result["fftw transposed"]["peak_rss_bytes"]]
        rows.append([str(case), *(f"{size / 2**20:.0f}" for size in sizes), f"{planning * 1e3:.1f}", f"{error:.0e}"])
    header = ["", "A rank's share, MiB", "vastfft's peak", "FFTW-MPI's peak", "Planning, ms", "Estimated error"]
    bench.table("footprint", header, rows)

    if bench.record:
        series = ["transposed", "threads", "fftw transposed", "mpi4py-fft", "ducc0"]
        groups = {str(case): {columns[name]: seconds(results[case], name) for name in series} for case in MAIN}
        PAGE.with_suffix(".svg").write_text(bars("Seconds for a forward transform on two cores", groups))


def report_small(bench: Bench, results: dict[Case, Result]) -> None:
    columns, rows = list(RATIOS)[:3], []
    timed = {str(case): results[case] for case in SMALL if case in results}
    for name, *ratios in ratio_rows(results, SMALL, columns):
        own = ["", ""]
        if result := timed.get(name):
            own = [f"{result['transposed']['share_bytes'] / 2**20:.2f}", milliseconds(result, "transposed")]
        rows.append([name, *own, *ratios])
    header = ["", "A rank's share, MiB", "vastfft, ms", f"Times as fast as {columns[0]}", *columns[1:]]
    bench.table("small", header, rows)


def report_growth(bench: Bench, results: dict[Case, Result]) -> None:
    rows = []
    for large, small in ((large, small) for large, small in GROWN.items() if large in results):
        result = results[large]
        growth = seconds(result, "large") / large.operations / (seconds(result, "small") / small.operations)
        rows.append(
            [str(small), large.shape, milliseconds(result, "small"), milliseconds(result, "large"), f"{growth:.2f}"]
        )
    bench.table("growth", ["From", "To", "Before, ms", "After, ms", "Time per N log N grows by"], rows)


def run(bench: Bench) -> None:
    """With --record, the cases that --case leaves out keep the results of their last recorded run."""
    cases = [*MAIN, *OTHERS, PRIMES, STACK, *SMALL, *GROWN]
    shapes = dict.fromkeys(case.shape for case in cases)
    if unknown := set(bench.cases) - set(shapes):
        sys.exit(f"error: no case is {', '.join(unknown)}\nhelp: choose among {', '.join(shapes)}")
    results = {}
    for case in cases:
        kept = bench.kept / f"{case.shape}-{case.dtype}.json"
        if case.shape in bench.cases or not bench.cases:
            results[case] = measure(bench, case)
            if bench.record:
                kept.write_text(json.dumps(results[case]))
        elif bench.record and kept.exists():
            results[case] = json.loads(kept.read_text())
    bench.record, asked = bench.record and len(results) == len(cases), bench.record
    for report in [report_large, report_small, report_growth]:
        report(bench, results)
    if asked and not bench.record:
        print("the docs are written once every case has been recorded", file=sys.stderr)
    bench.record = asked
