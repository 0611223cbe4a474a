"""Whole jobs from file to file on 2 ranks: against plain scripts, and out-of-core against in memory."""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from runner import Bench

RANKS = 2
SCRIPT = Path(__file__).parent / "peers" / "plain_script.py"
LARGE = "noise:16384x16384:complex64"
FIELD = "noise:8192x8192:complex64"
# Short of the critical distance, so that both sides multiply by the transfer function.
LIGHT = {"wavelength": 633e-9, "pitch": 8e-6, "distance": 0.02}
BLOCK_BYTES = 8 << 20


class Contest:
    """Each turn is timed from outside, launch included, and leaves a few rows of its result for comparing."""

    def __init__(self, bench: Bench, folder: Path, noise: str) -> None:
        self.bench, self.input, self.output = bench, folder / "in.h5", folder / "out.h5"
        bench.json([bench.vastfft, "convert", noise, self.input, "--json"])
        self.rows: dict[str, np.ndarray] = {}
        self.reports: dict[str, Any] = {}

    def turn(self, name: str, argv: list[Any]) -> float:
        seconds, self.reports[name] = self.bench.timed(argv)
        with h5py.File(self.output) as file:
            self.rows[name] = file["data"][::509]
        self.output.unlink()
        return seconds

    def vastfft(self, command: str, *flags: str, name: str = "vastfft") -> float:
        words = [self.bench.vastfft, command, self.input, self.output, *flags, "--json"]
        return self.turn(name, [*self.bench.launch(RANKS, *words)])

    def script(self, *arguments: object) -> float:
        return self.turn("script", [sys.executable, SCRIPT, self.input, self.output, *arguments])

    def compare(self, name: str) -> None:
        truth = self.rows["script"]
        if not np.linalg.norm(self.rows[name] - truth) <= 2e-6 * np.linalg.norm(truth):
            sys.exit(f"error: the result of {name} is not SciPy's")


def spectrum(bench: Bench, folder: Path) -> None:
    contest = Contest(bench, folder, LARGE)
    seconds = bench.alternate({"script": contest.script, "vastfft": partial(contest.vastfft, "fft")}, rounds=5)
    contest.compare("vastfft")
    row = [*(f"{value:.2f} s" for value in seconds.values()), f"{seconds['script'] / seconds['vastfft']:.2f}x"]
    bench.table("spectrum", ["h5py and scipy.fft", "vastfft", "Speed-up"], [row])


def propagation(bench: Bench, folder: Path) -> None:
    contest = Contest(bench, folder, FIELD)
    flags = [f"--{name}={value}" for name, value in LIGHT.items()]
    ours, theirs = partial(contest.vastfft, "propagate", "--pad=2", *flags), partial(contest.script, *LIGHT.values())
    seconds = bench.alternate({"script": theirs, "vastfft": ours})
    contest.compare("vastfft")
    peaks = [contest.reports["script"]["peak_bytes"], RANKS * contest.reports["vastfft"]["peak_bytes_per_rank"]]
    rows = [
        [label, f"{value:.2f} s", f"{seconds['script'] / value:.2f}x", f"{peak / contest.input.stat().st_size:.2f}"]
        for label, value, peak in zip(["h5py and scipy.fft", "vastfft"], seconds.values(), peaks, strict=True)
    ]
    bench.table("propagation", ["", "Time", "Speed-up", "Peak memory over the input's size"], rows)


def write_and_read(folder: Path, size: int) -> float:
    """Each core writes its half in large blocks, syncs it and reads it back."""

    def half(number: int) -> None:
        block = bytearray(os.urandom(4096) * (BLOCK_BYTES // 4096))
        with open(folder / f"plain-{number}", "w+b", buffering=0) as file:
            for _ in range(size // RANKS // BLOCK_BYTES):
                file.write(block)
            os.fdatasync(file.fileno())
            file.seek(0)
            while file.readinto(block):
                pass

    began = time.perf_counter()
    with ThreadPoolExecutor(RANKS) as pool:
        list(pool.map(half, range(RANKS)))
    seconds = time.perf_counter() - began
    for number in range(RANKS):
        (folder / f"plain-{number}").unlink()
    return seconds


def spilling(bench: Bench, folder: Path) -> None:
    contest = Contest(bench, folder, LARGE)
    contest.script()
    contenders: dict[str, Callable[[], float]] = {
        "in memory": partial(contest.vastfft, "fft"),
        "capped": partial(contest.vastfft, "fft", "--memory=128MiB", name="capped"),
        "plain": lambda: write_and_read(folder, contest.reports["capped"]["scratch_bytes"]),
    }
    seconds = bench.alternate(contenders, rounds=5)
    contest.compare("capped")
    ratio = seconds["capped"] / (seconds["in memory"] + seconds["plain"])
    peak = contest.reports["capped"]["peak_bytes_per_rank"] >> 20
    header = ["In memory", "Plain write and read", "`--memory 128MiB`", "Over the sum of both", "Peak of a rank"]
    times = [f"{seconds[name]:.2f} s" for name in ("in memory", "plain", "capped")]
    bench.table("spilling", header, [[*times, f"{ratio:.2f}", f"{peak} MiB"]])


def run(bench: Bench) -> None:
    for case, parent in [(spectrum, "/dev/shm"), (propagation, "/dev/shm"), (spilling, bench.kept)]:
        if not bench.cases or case.__name__ in bench.cases:
            with tempfile.TemporaryDirectory(dir=str(parent)) as folder:
                case(bench, Path(folder))
