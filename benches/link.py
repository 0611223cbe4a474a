"""Two hosts on a limited link: how well transfers hide behind computing, and how well the cost model foretells."""

import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

from runner import ROOT, Bench

sys.path.append(str(ROOT / "tests"))
from clusters import TwoHosts
from harness import Unavailable

EXCHANGE = Path(__file__).parent / "peers" / "exchange.py"
# Without vector instructions the link is slow enough that TCP leaves the cores to the transform.
OVERLAPPED = [("8192x8192 complex128", ""), ("4096x8191 complex128", ""), ("4096x8191 complex128", "none")]
JEAN_ZAY = "link = 12.5e9\n"
# Seconds there by ranks, from benchmarks/clusters/idris.jean_zay of jipolanco/PencilFFTs.jl.
PUBLISHED = {
    "1024x1024x1024 float64": {512: 0.291, 1024: 0.177, 2048: 0.122, 4096: 0.090, 8192: 0.041},
    "2048x2048x2048 float64": {512: 2.38, 1024: 1.55, 2048: 1.02, 4096: 0.620, 8192: 0.345, 16384: 0.369},
}
FORETOLD = ["8192x8192 complex64", "512x512x512 float64"]
SLOW_BYTES_PER_SECOND = 0.4e9


def words(bench: Bench, case: str, *flags: object) -> list[object]:
    shape, dtype = case.split()
    return [bench.vastfft, "bench", shape, "--dtype", dtype, "--layout", "transposed", "--threads", 1, "--json", *flags]


def planned(bench: Bench, case: str, ranks: int, *flags: object) -> Any:
    return bench.json(words(bench, case, "--dry-run", "--ranks", ranks, *flags))


def timed(bench: Bench, hosts: TwoHosts, *argv: object) -> float:
    return float(bench.json(hosts.mpirun(1, *argv))["median_seconds"])


def overlap(bench: Bench, hosts: TwoHosts, case: str, simd: str) -> list[str]:
    """The link's rate is set so that the transfer takes as long as the pass along the rows."""
    argv = ["env", f"VASTFFT_SIMD={simd}", *words(bench, case)]
    rows, columns, whole = (partial(timed, bench, hosts, *argv, "--axes", axes) for axes in ("1", "0", "0,1"))
    each_way = planned(bench, case, 2)["exchanged_bytes"] // 2
    rate = each_way / bench.alternate({"rows": rows})["rows"]
    hosts.limit(rate)
    transfer = partial(timed, bench, hosts, sys.executable, EXCHANGE, each_way)
    seconds = bench.alternate({"transfer": transfer, "rows": rows, "columns": columns, "whole": whole}, rounds=7)
    ideal = max(seconds["transfer"], seconds["rows"]) + seconds["columns"]
    times = [f"{value:.3f}" for value in seconds.values()]
    return [f"{case}, no SIMD" if simd else case, f"{rate / 1e9:.2f}", *times, f"{seconds['whole'] / ideal:.2f}"]


def foretold(bench: Bench, hosts: TwoHosts, machine: Path, case: str, ranks: int) -> list[object]:
    argv = words(bench, case)
    measured = timed(bench, hosts, *argv) if ranks > 1 else bench.json(argv)["median_seconds"]
    model = planned(bench, case, ranks, "--ranks-per-node", 1, "--machine", machine)["model_seconds"]
    return [case, ranks, f"{model:.3f}", f"{measured:.3f}", f"{model / measured - 1:+.0%}"]


def run(bench: Bench) -> None:
    machine, rows = bench.kept / "machine.toml", []
    machine.write_text(JEAN_ZAY)
    for case, times in PUBLISHED.items():
        for ranks, seconds in times.items():
            model = 2 * planned(bench, case, ranks, "--ranks-per-node", 40, "--machine", machine)["model_seconds"]
            rows.append([case, ranks, f"{model:.3g}", seconds, f"{model / seconds:.2f}"])
    bench.table("forecast", ["", "Ranks", "Model, s", "PencilFFTs, s", "Ratio"], rows)
    try:
        with TwoHosts() as hosts:
            header = ["", "Link, GB/s", "Transfer, s", "Rows, s", "Columns, s", "Whole, s", "Over the ideal"]
            bench.table("overlap", header, [overlap(bench, hosts, *case) for case in OVERLAPPED])
            hosts.limit(SLOW_BYTES_PER_SECOND)
            subprocess.run(list(map(str, hosts.mpirun(1, bench.vastfft, "tune", machine, "--overwrite"))), check=True)
            rows = [foretold(bench, hosts, machine, case, ranks) for case in FORETOLD for ranks in (1, 2)]
            bench.table("foretold", ["", "Ranks", "Model, s", "Measured, s", "The model's error"], rows)
    except Unavailable as reason:
        print(f"skipped: {reason}", file=sys.stderr)
