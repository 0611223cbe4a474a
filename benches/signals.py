"""welch, zoom and correlate from a 2 GiB file to a file, on 2 ranks under a cap, beside SciPy with 2 workers."""

import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from runner import Bench

RANKS = 2
CAP_BYTES = 256 << 20
SCRIPT = Path(__file__).parent / "peers" / "signal_script.py"
CHANNELS, IMAGE = "8192x65536", "16384x32768"


@dataclass(frozen=True)
class Case:
    name: str
    shape: str
    operation: str
    flags: dict[str, object]
    kernel: tuple[int, ...] = ()


CASES = [
    Case("welch", CHANNELS, "welch", {"segment": 1024}),
    Case("zoom", CHANNELS, "zoom", {"band": "0.1:0.11", "shape": 4096}),
    Case("correlate", CHANNELS, "correlate", {"mode": "same", "axes": 1}, (1001,)),
    Case("correlate-image", IMAGE, "correlate", {"mode": "same"}, (65, 65)),
]


def contest(bench: Bench, case: Case, source: Path) -> list[str]:
    """Each turn is timed from outside, launch included, and leaves a few rows of its result for comparing."""
    output, kernels = source.with_name("out.h5"), [source.with_name("kernel.npy")] if case.kernel else []
    for kernel in kernels:
        np.save(kernel, np.random.default_rng(0).standard_normal(case.kernel, np.float32))
    rows: dict[str, np.ndarray] = {}
    reports: dict[str, Any] = {}

    def turn(name: str, argv: list[Any]) -> float:
        seconds, reports[name] = bench.timed(argv)
        with h5py.File(output) as file:
            rows[name] = file["data"][::509]
        output.unlink()
        return seconds

    flags = [f"--{key}={value}" for key, value in (case.flags | {"memory": CAP_BYTES}).items()]
    ours = bench.launch(RANKS, bench.vastfft, case.operation, source, *kernels, output, *flags, "--json")
    theirs = [sys.executable, SCRIPT, case.operation, source, output, *(kernels or case.flags.values())]
    seconds = bench.alternate({"SciPy": lambda: turn("SciPy", theirs), "vastfft": lambda: turn("vastfft", ours)})
    if not np.linalg.norm(rows["vastfft"] - rows["SciPy"]) <= 1e-5 * np.linalg.norm(rows["SciPy"]):
        sys.exit(f"error: the result of {case.name} is not SciPy's")
    peaks = reports["SciPy"]["peak_bytes"], reports["vastfft"]["peak_bytes_per_rank"]
    if peaks[1] > CAP_BYTES:
        sys.exit(f"error: {case.name} took {peaks[1]} bytes, over its cap")
    times = [f"{value:.2f} s" for value in seconds.values()]
    speed_up = f"{seconds['SciPy'] / seconds['vastfft']:.1f}x"
    return [f"`{case.name}`", *times, speed_up, *(f"{peak >> 20} MiB" for peak in peaks)]


def run(bench: Bench) -> None:
    cases, rows = [case for case in CASES if not bench.cases or case.name in bench.cases], []
    for shape in dict.fromkeys(case.shape for case in cases):
        with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
            source = Path(folder) / "in.h5"
            bench.json([bench.vastfft, "convert", f"noise:{shape}:float32", source, "--json"])
            rows += [contest(bench, case, source) for case in cases if case.shape == shape]
    bench.table("signals", ["Case", "SciPy", "vastfft", "Speed-up", "SciPy's peak", "Peak of a rank"], rows)
