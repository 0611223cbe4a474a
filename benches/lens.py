"""A source and a lens by formula: against the propagation alone, a plain script, and direct summation."""

import json
import shutil
import sys
import tempfile
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from runner import Bench

RANKS = 2
SCRIPT = Path(__file__).parent / "peers" / "lens_script.py"
WAVELENGTH, PITCH, WINDOW = 633e-9, 1e-6, 512


@dataclass
class Lens:
    side: int
    waist: float
    focal_length: float

    def job(self, folder: Path, distances: list[float], source: Path | None = None, is_whole: bool = False) -> Path:
        """With a `source`, the job only propagates that. With no distances, it only makes the source."""
        beam = f"formula:{self.side}x{self.side}:complex64:exp(-(r/{self.waist})^2) * (r < {1.5 * self.waist})"
        lens = f"exp(-2j * pi * sqrt(r^2 + {self.focal_length}^2) / {WAVELENGTH})"
        middle = f"{(self.side - WINDOW) // 2}:{(self.side + WINDOW) // 2}"
        tables: list[dict[str, Any]] = [{"input": str(source or beam), "output": "out.h5", "spacing": PITCH}]
        if not source:
            tables.append({"op": "multiply", "formula": lens})
        if distances:
            tables[0]["emit"] = "intensity"
            distance = distances if len(distances) > 1 else distances[0]
            tables.append({"op": "propagate", "wavelength": WAVELENGTH, "distance": distance})
        if distances and not is_whole:
            tables.append({"op": "select", "index": f"[..., {middle}, {middle}]"})
        texts = ["".join(f"{key} = {json.dumps(value)}\n" for key, value in table.items()) for table in tables]
        (folder / "job.toml").write_text("[[step]]\n".join(texts))
        return folder / "job.toml"

    def summed(self, distance: float, column: int) -> float:
        """The intensity at a point of the middle row, by the Rayleigh-Sommerfeld sum. Rows y and -y add the same."""
        reach, k = int(1.5 * self.waist / PITCH), 2 * np.pi / WAVELENGTH
        x, total = np.arange(-reach, reach + 1) * PITCH, 0j
        for row in range(reach + 1):
            squares = (row * PITCH) ** 2 + x**2
            source = np.exp(-squares / self.waist**2) * (np.sqrt(squares) < 1.5 * self.waist)
            r = np.sqrt((row * PITCH) ** 2 + (x - column * PITCH) ** 2 + distance**2)
            wave = (1 / r - 1j * k) * np.exp(1j * k * (r - np.sqrt(squares + self.focal_length**2))) / r**2
            total += (2 if row else 1) * np.sum(source * wave)
        return abs(total * PITCH**2 * distance / (2 * np.pi)) ** 2


def speed(bench: Bench, folder: Path) -> None:
    # Short of the critical distance, so that the script's transfer function is right too.
    lens, source, output = Lens(8192, 2e-3, 0.02), folder / "source.h5", folder / "out.h5"
    bench.json([bench.vastfft, "run", lens.job(folder, []), "--json"])
    output.rename(source)
    five = [lens.focal_length + 1e-4 * plane for plane in range(5)]
    foci: dict[str, np.ndarray] = {}
    reports: dict[str, Any] = {}

    def turn(name: str, argv: list[Any]) -> float:
        seconds, reports[name] = bench.timed(argv)
        with h5py.File(output) as file:
            data = file["data"]
            middle = slice((data.shape[-1] - WINDOW) // 2, (data.shape[-1] + WINDOW) // 2)
            foci[name] = data[(0, middle, middle)[-data.ndim :]]
        output.unlink()
        return seconds

    def ours(name: str, distances: list[float], source: Path | None, is_whole: bool) -> float:
        job = lens.job(folder, distances, source, is_whole)
        return turn(name, bench.launch(RANKS, bench.vastfft, "run", job, "--json"))

    script = [sys.executable, SCRIPT, output, lens.side, WAVELENGTH, PITCH, lens.waist, lens.focal_length, WINDOW]
    contenders = {"script": partial(turn, "script", script)}
    kinds = {"512² values": False, "whole planes": True}
    for kind, is_whole in kinds.items():
        for name, distances, read in ("alone", five[:1], source), ("one", five[:1], None), ("five", five, None):
            contenders[f"{name}, {kind}"] = partial(ours, f"{name}, {kind}", distances, read, is_whole)
    seconds = bench.alternate(contenders)
    for name, focus in foci.items():
        if not np.linalg.norm(focus - foci["script"]) <= 1e-5 * np.linalg.norm(foci["script"]):
            sys.exit(f"error: the focus of {name} is not the script's")

    rows = []
    for kind, is_whole in kinds.items():
        alone, one, several = (seconds[f"{name}, {kind}"] for name in ("alone", "one", "five"))
        row = [kind, f"{alone:.2f} s", f"{one:.2f} s, {one / alone - 1:+.0%}", f"{(several / one - 1) / 4:.0%}"]
        memory = RANKS * reports[f"one, {kind}"]["peak_bytes_per_rank"] / reports["script"]["peak_bytes"]
        beside = f"{seconds['script'] / one:.1f}x as fast, in {memory:.0%} of its memory"
        rows.append([*row, "" if is_whole else beside])
    header = ["Output", "Propagation alone", "With source and lens", "A further distance", "Beside the script"]
    bench.table("lens", header, rows)


def large(bench: Bench, folder: Path) -> None:
    lens, distances = Lens(20000, 4e-3, 0.04), [0.0398, 0.04, 0.0402]
    if shutil.disk_usage(folder).free < 8e9:
        sys.exit(f"error: {folder} needs 8 GB free")
    words = [bench.vastfft, "run", lens.job(folder, distances), "--memory", "2GiB", "--json"]
    report = bench.json(bench.launch(RANKS, *words))
    with h5py.File(folder / "out.h5") as file:
        rows = file["data"][:, WINDOW // 2]
    points = [(1, 0), (1, 2), (0, 0), (0, -9), (2, 14)]
    errors = [abs(rows[plane, WINDOW // 2 + x] / lens.summed(distances[plane], x) - 1) for plane, x in points]
    if not max(errors) <= 1e-3:
        sys.exit(f"error: the focus differs from direct summation by {errors}")
    sizes = [f"{report[key] / 2**30:.2f} GiB" for key in ("peak_bytes_per_rank", "scratch_bytes")]
    row = [f"{report['seconds']['total']:.0f} s", *sizes, f"{max(errors):.0e}"]
    bench.table("lens-large", ["Time", "Peak of a rank", "Scratch", "Worst relative error of 5 points"], [row])


def run(bench: Bench) -> None:
    with tempfile.TemporaryDirectory(dir=bench.kept) as folder:
        (large if "20000x20000" in bench.cases else speed)(bench, Path(folder))
