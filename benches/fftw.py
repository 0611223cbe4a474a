"""Programs that were written for FFTW-MPI, with FFTW and with the stand-in preloaded."""

import re
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from statistics import geometric_mean, median
from typing import Any

from runner import ROOT, Bench
from transforms import HUGE_PAGES, MAIN, MODES, OUTRUN, built, fftw_program

TUPLES = [(128, 3, "c2c"), (128, 3, "r2c"), (96, 9, "c2c"), (96, 9, "r2c")]

# By whether the stand-in is preloaded, and by mode: the report of the median turn.
Reports = dict[tuple[bool, str], Any]


def many(bench: Bench, n: int, howmany: int, kind: str, plans: str, mode: str) -> list[object]:
    program = built(bench, "fftw_many", "fftw_many.c", ["-lfftw3_mpi", "-lfftw3"])
    return [program, n, howmany, kind, mode, plans, f"{program}.wisdom"]


def launch(bench: Bench, is_ours: bool, *argv: object) -> list[str]:
    library = bench.vastfft.with_name("libvastfft_fftw.so")
    if not library.exists():
        sys.exit(f"error: there is no {library}\nhelp: cargo build --release --package vastfft-fftw")
    return bench.launch(2, "env", f"LD_PRELOAD={library if is_ours else ''}", *argv)


def in_turns(bench: Bench, name: str, argv: Callable[[str], list[object]]) -> Reports:
    def turn(is_ours: bool, mode: str) -> Any:
        report = bench.json(launch(bench, is_ours, *argv(mode)), **HUGE_PAGES)
        # Planning by measurement has a higher peak than a run from wisdom.
        if report.get("plan_seconds", 0) > 0.5 and not is_ours:
            report = bench.json(launch(bench, is_ours, *argv(mode)), **HUGE_PAGES)
        if not report.get("error", 0) < 1e-11:
            sys.exit(f"error: {name} came out wrong, by {report['error']:.1e}")
        print(f"  {name}, {'vastfft' if is_ours else 'FFTW'}, {mode}: {seconds(report):.4f} s", file=sys.stderr)
        return report

    turns = {(is_ours, mode): [turn(is_ours, mode)] for mode in MODES for is_ours in (False, True)}
    fastest = min(seconds(turns[False, mode][0]) for mode in MODES)
    for _ in range((bench.rounds or 3) - 1):
        for (is_ours, mode), reports in turns.items():
            if is_ours or seconds(reports[0]) <= OUTRUN * fastest:
                reports.append(turn(is_ours, mode))
    return {key: reports[-1] | {"median_seconds": median(map(seconds, reports))} for key, reports in turns.items()}


def seconds(report: Any) -> float:
    return float(report["median_seconds"])


def speed_ups(reports: Reports) -> list[float]:
    """Of each of our modes, over FFTW's faster one."""
    return [min(seconds(reports[False, mode]) for mode in MODES) / seconds(reports[True, mode]) for mode in MODES]


def large_cases(bench: Bench) -> None:
    rows: list[list[str]] = []
    for layout in ["transposed", "natural"]:
        ratios = []
        for case in [case for case in MAIN if not bench.cases or case.shape in bench.cases]:
            reports = in_turns(bench, f"{case}, {layout}", partial(fftw_program, bench, case, layout))
            ratios.append(speed_ups(reports))
            peaks = [[reports[is_ours, mode]["peak_rss_bytes"] / 2**20 for is_ours in (True, False)] for mode in MODES]
            memory = [f"{ours:.0f} and {theirs:.0f}" for ours, theirs in peaks]
            rows.append([f"{case}, {layout}", *(f"{ratio:.2f}" for ratio in ratios[-1]), *memory])
        if len(ratios) == len(MAIN):
            means = [f"**{geometric_mean(column):.2f}**" for column in zip(*ratios, strict=True)]
            rows.append([f"**Geometric mean, {layout}**", *means, "", ""])
    peaks_header = ["Our peak and FFTW's, out of place", "In place"]
    bench.table("fftw", ["Times as fast as FFTW", "Out of place", "In place", *peaks_header], rows)


def tuples(bench: Bench) -> None:
    names = {f"{n}x{n}x{n} {kind}, `howmany` {howmany}": (n, howmany, kind) for n, howmany, kind in TUPLES}
    ratios = {
        name: speed_ups(in_turns(bench, name, partial(many, bench, *case, "kept"))) for name, case in names.items()
    }
    rows = [[name, *(f"{ratio:.2f}" for ratio in found)] for name, found in ratios.items()]
    bench.table("fftw-many", ["Times as fast as FFTW", "Out of place", "In place"], rows)


def mpb(bench: Bench, program: str) -> list[str]:
    crystal, bands = bench.kept / "diamond.ctl", []
    crystal.write_text((ROOT / "tests/fftw/diamond.ctl").read_text().replace("resolution 16", "resolution 48"))

    def run(is_ours: bool) -> float:
        began = time.perf_counter()
        said = subprocess.check_output(launch(bench, is_ours, program, crystal), text=True, cwd=bench.kept)
        bands.append([float(word) for word in re.findall(r"^freqs:, 1, (.*)", said, re.MULTILINE)[0].split(",")])
        if max(abs(new - first) for new, first in zip(bands[-1], bands[0], strict=True)) > 1e-5:
            sys.exit(f"error: {program} found the bands {bands[-1]}, and before {bands[0]}")
        return time.perf_counter() - began

    times = bench.alternate({"FFTW": partial(run, False), "vastfft": partial(run, True)})
    return [f"`{program}`, with FFTW and with vastfft", *compared(times["FFTW"], times["vastfft"])]


def compared(first: float, second: float) -> list[str]:
    return [f"{first:.3f}", f"{second:.3f}", f"{first / second:.2f}"]


def programs(bench: Bench) -> None:
    rows = []
    for kind, mode, where in [("c2c", "inplace", "in place"), ("r2c", "outofplace", "out of place")]:
        report = bench.json(launch(bench, True, *many(bench, 256, 1, kind, "fresh", mode)))
        name = f"256x256x256 {kind} {where}: planned, run and destroyed, and only run"
        rows.append([name, *compared(report["fresh_seconds"], seconds(report))])
    rows += [mpb(bench, name) for name in ["mpb-mpi", "mpbi-mpi"]]
    bench.table("fftw-programs", ["Seconds", "First", "Second", "Ratio"], rows)


def run(bench: Bench) -> None:
    large_cases(bench)
    if not bench.cases:
        tuples(bench)
        programs(bench)
