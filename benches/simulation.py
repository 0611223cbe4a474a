"""Replays plans on networks that SimGrid simulates, beside blocking all-to-alls with the same compute."""

import argparse
import math
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import chart
from runner import PAGE, Bench

CASES = ["2048x2048x2048 float64", "100000x100000 complex64"]
RANKS = [256, 1024, 4096]
NODES, PER_NODE, LINK_BYTES_PER_SECOND = 64, 64, 12.5e9
# More take too long to replay. A node's ranks all do alike then, so its first stands for them, on its part of a link.
MOST_REPLAYED_RANKS = 1024
NETWORKS = {
    "fat tree": 'topology="FAT_TREE" topo_parameters="2;8,8;1,8;1,1"',
    "dragonfly": 'topology="DRAGONFLY" topo_parameters="2,4;2,2;4,1;4"',
}
PLATFORM = """<?xml version="1.0"?>
<!DOCTYPE platform SYSTEM "https://simgrid.org/simgrid.dtd">
<platform version="4.1"><zone id="world" routing="Full">
<cluster id="c" prefix="n" suffix="" radical="0-{last}" speed="1Gf" core="{cores}" bw="{rate}Bps" lat="1us" {topology}/>
</zone></platform>
"""
SETTINGS = ["smpi/host-speed:1Gf", "contexts/stack-size:128", "smpi/privatization:no", "contexts/guard-size:0"]
# At its default precision, the solver of SimGrid 3.32 crashes on a dragonfly.
SETTINGS += ["maxmin/precision:1e-3"]
# An all-to-all among more ranks has too many flows to simulate. It is then sent as one message for each rank and node,
# which spares the peer the cost of its small messages.
MOST_WAYS = 256
PROBE_BYTES, PROBE_PEERS = 256 << 10, 32


def among_every(stride: int, trace: str) -> Iterator[str]:
    """A trace's lines, with the ranks numbered as among every `stride`-th one. It may name no others."""
    for line in trace.splitlines():
        words = line.split()
        for place in {"irecv": [0, 2], "isend": [0, 2], "wait": [0, 2, 3]}.get(words[1], [0]):
            number, rest = divmod(int(words[place]), stride)
            if rest:
                sys.exit(f"error: a node's first rank cannot stand for the others, since it has the line {line}")
            words[place] = str(number)
        yield " ".join(words) + "\n"


def replay(network: str, ranks: int, trace: Callable[[int], str]) -> float:
    """The simulated seconds of these ranks' traces."""
    stride = PER_NODE if ranks > MOST_REPLAYED_RANKS else 1
    replayed = range(0, ranks, stride)
    with tempfile.TemporaryDirectory() as name:
        folder, rate = Path(name), LINK_BYTES_PER_SECOND / stride
        for rank in replayed:
            (folder / f"{rank}.txt").write_text("".join(among_every(stride, trace(rank))))
        (folder / "index").write_text("".join(f"{rank}.txt\n" for rank in replayed))
        (folder / "hosts").write_text("".join(f"n{rank // PER_NODE}\n" for rank in replayed))
        platform = PLATFORM.format(last=NODES - 1, cores=PER_NODE, rate=rate, topology=NETWORKS[network])
        (folder / "platform.xml").write_text(platform)
        line = f"smpirun -np {len(replayed)} -platform platform.xml -hostfile hosts -replay index".split()
        line += [f"--cfg={setting}" for setting in SETTINGS]
        log = subprocess.run(line, cwd=folder, capture_output=True, text=True, check=False).stderr
    found = re.search(r"Simulation time (\S+)", log)
    if not found:
        sys.exit(f"error: the replay did not finish:\n{log[-2000:]}")
    return float(found[1])


def exchange(rank: int, pairs: Iterable[tuple[int, int]], size: float) -> Iterator[str]:
    """Sends to the first of each pair and receives from the second, all at once. Inside a node, the cores do that."""
    for to, origin in pairs:
        if origin // PER_NODE != rank // PER_NODE:
            yield f"irecv {origin} 0 {size:.0f}"
        if to // PER_NODE != rank // PER_NODE:
            yield f"isend {to} 0 {size:.0f}"
    yield "waitall"


def trace_of(rank: int, actions: Iterable[str]) -> str:
    return "".join(f"{rank} {action}\n" for action in ["init", *actions, "finalize"])


def blocking(rank: int, stages: list[Any], ranks: int) -> Iterator[str]:
    for stage in stages:
        yield f"compute {stage['compute_seconds'] * 1e9:.0f}"
        ways, step = stage["ways"], stage["step"]
        pooled = max(1, PER_NODE // step) if ways > MOST_WAYS else 1
        place = rank // step % ways
        ahead = [rank + ((place + distance) % ways - place) * step for distance in range(pooled, ways, pooled)]
        for size in stage["exchanged_bytes"]:
            yield from exchange(rank, zip(ahead, reversed(ahead), strict=True), size / ranks / ways * pooled)


@cache
def tuned(network: str, ranks: int) -> str:
    """The machine file of a network, from the exchange with which `vastfft tune` would measure its link."""
    nodes = ranks // PER_NODE
    peers = min(nodes - 1, PROBE_PEERS)
    distances = [(1 + peer * (nodes - 1) // peers) * PER_NODE for peer in range(peers)]

    def probe(rank: int) -> str:
        pairs = [((rank + distance) % ranks, (rank - distance) % ranks) for distance in distances]
        return trace_of(rank, exchange(rank, pairs, PROBE_BYTES))

    link = PER_NODE * peers * PROBE_BYTES / replay(network, ranks, probe)
    return f"link = {link:.0f}\nlink_nodes = {nodes}\n"


@dataclass
class Result:
    case: str
    network: str
    ranks: int
    grid: str
    forecast: float
    ours: float
    blocking: float


def simulate(bench: Bench, case: str, network: str, ranks: int) -> Result:
    shape, dtype = case.split()
    words = [bench.vastfft, "bench", shape, "--dtype", dtype, "--layout", "transposed", "--dry-run", "--json"]
    words += ["--ranks", ranks, "--ranks-per-node", PER_NODE]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "ours.toml").write_text(tuned(network, ranks))
        plan = bench.json([*words, "--machine", folder / "ours.toml", "--trace", folder / "ours"])
        ours = replay(network, ranks, lambda rank: (folder / f"ours/{rank}.txt").read_text())
        # The usual libraries take square pencils for three axes, and slabs for two.
        grid = f"{math.isqrt(ranks)}x{math.isqrt(ranks)}" if shape.count("x") > 1 else ranks
        (folder / "peer.toml").write_text('exchange = "alltoallv"\n')
        stages = bench.json([*words, "--machine", folder / "peer.toml", "--grid", grid])["stages"]
    peer = replay(network, ranks, lambda rank: trace_of(rank, blocking(rank, stages, ranks)))
    result = Result(case, network, ranks, "x".join(map(str, plan["grid"])), plan["model_seconds"], ours, peer)
    print(result, file=sys.stderr)
    return result


def main() -> None:
    parser = argparse.ArgumentParser("launch/simulate", description=__doc__)
    parser.epilog = "VASTFFT=PATH plans with that command and builds none."
    parser.add_argument("--case", action="append", metavar="'SHAPE DTYPE'", help=f"default: {', '.join(CASES)}")
    parser.add_argument("--ranks", action="append", type=int, choices=RANKS, help="default: all")
    parser.add_argument("--record", action="store_true", help="write the results into docs/performance.md")
    parser.add_argument("--check", action="store_true", help="fail if a plan is the slower, or its forecast 20%% off")
    options = parser.parse_args()
    bench = Bench(Path(os.environ["VASTFFT"]).resolve(), options.record, None, options.case or CASES)
    runs = [(case, network, ranks) for case in bench.cases for network in NETWORKS for ranks in options.ranks or RANKS]
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        results = list(threads.map(lambda run: simulate(bench, *run), runs))

    def row(it: Result) -> list[object]:
        times = [f"{it.ours:.3g}", f"{it.blocking:.3g}", f"{it.blocking / it.ours:.2f}"]
        return [it.case, it.network, it.ranks, it.grid, *times, f"{it.forecast / it.ours - 1:+.0%}"]

    header = ["Simulated", "Network", "Ranks", "Grid", "vastfft, s", "Blocking, s", "Times as fast", "Forecast's error"]
    mean = statistics.geometric_mean(it.blocking / it.ours for it in results)
    bench.table("simulated", header, [*map(row, results), ["**Geometric mean**", *[""] * 5, f"**{mean:.2f}**", ""]])
    if options.record:
        curves: dict[str, dict[int, float]] = {}
        for it in results:
            curves.setdefault(f"{it.case}, {it.network}", {})[it.ranks] = it.ours
        PAGE.with_name("scaling.svg").write_text(chart.lines("Simulated seconds for a forward transform", curves))
    if options.check and any(it.ours > it.blocking or abs(it.forecast / it.ours - 1) > 0.2 for it in results):
        sys.exit("error: a plan is slower than blocking all-to-alls, or its forecast is over 20% off")


if __name__ == "__main__":
    main()
