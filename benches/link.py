"""Two hosts on a limited link: how well transfers hide behind computing, and how well the cost model foretells."""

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
FORECAST = ["100000x100000 complex64", "2048x2048x2048 float64"]
FORECAST_RANKS = [16, 64, 512, 2048, 8192]
FORETOLD = ["8192x8192 complex64", "512x512x512 float64"]
# What the model takes a core's share of the network to be.
MODEL_BYTES_PER_SECOND = 0.4e9


def words(bench: Bench, case: str, *flags: object) -> list[object]:
    shape, dtype = case.split()
    return [bench.vastfft, "bench", shape, "--dtype", dtype, "--layout", "transposed", "--threads", 1, "--json", *flags]


def planned(bench: Bench, case: str, ranks: int) -> Any:
    return bench.json(words(bench, case, "--dry-run", "--ranks", ranks))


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


def foretold(bench: Bench, hosts: TwoHosts, case: str, ranks: int) -> list[object]:
    argv = words(bench, case)
    measured = timed(bench, hosts, *argv) if ranks > 1 else bench.json(argv)["median_seconds"]
    model = planned(bench, case, ranks)["model_seconds"]
    return [case, ranks, f"{model:.3f}", f"{measured:.3f}", f"{model / measured - 1:+.0%}"]


def run(bench: Bench) -> None:
    def cell(case: str, ranks: int) -> str:
        plan = planned(bench, case, ranks)
        return f"{plan['model_seconds']:.3g} s, grid {'x'.join(map(str, plan['grid']))}"

    forecast = [[ranks, *(cell(case, ranks) for case in FORECAST)] for ranks in FORECAST_RANKS]
    bench.table("forecast", ["Ranks (a model)", *FORECAST], forecast)
    try:
        with TwoHosts() as hosts:
            header = ["", "Link, GB/s", "Transfer, s", "Rows, s", "Columns, s", "Whole, s", "Over the ideal"]
            bench.table("overlap", header, [overlap(bench, hosts, *case) for case in OVERLAPPED])
            hosts.limit(MODEL_BYTES_PER_SECOND)
            rows = [foretold(bench, hosts, case, ranks) for case in FORETOLD for ranks in (1, 2)]
            bench.table("foretold", ["", "Ranks", "Model, s", "Measured, s", "The model's error"], rows)
    except Unavailable as reason:
        print(f"skipped: {reason}", file=sys.stderr)
