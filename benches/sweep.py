"""Looks for cliffs: shapes, axes and chunkings that are much slower than the rest, or on two ranks than on one."""

import functools
import math
import statistics
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np
import scipy.fft
from runner import Bench

# A shape, and the axes if not all are transformed. Each has about four million values.
SHAPES = [
    ("2048x2048", ""),
    ("160x160x160", ""),
    ("45x45x45x45", ""),
    ("2187x1875", ""),
    ("1001x4004", ""),
    ("4194304", ""),
    ("4000000", ""),
    ("4782969", ""),
    ("2x2097152", ""),
    ("2097152x2", ""),
    ("16x262144", ""),
    ("262144x16", ""),
    ("65536x64", ""),
    ("1200x1200x3", ""),
    ("3x1200x1200", ""),
    ("1200x3x1200", ""),
    ("8x8x8x8x8x8x16", ""),
    ("1200x1200x3", "0,1"),
    ("3x1200x1200", "1,2"),
    ("256x256x64", "0,1"),
    ("524288x8", "0"),
    ("4096x1024", "0"),
    ("64x1024x64", "1"),
    ("16384x256", "1"),
]
DTYPES = ["complex64", "float32"]
FILE_SHAPE = (256, 256, 128)
CHUNKINGS = [None, (1, 256, 128), (256, 1, 128), (256, 256, 1), (32, 32, 32), (256, 8, 8), FILE_SHAPE]
COMMANDS = [["convert"], ["fft"], ["rfft", "--axes", "0,1"]]
# The most that a case may take over the median, and on two ranks over one.
MOST_OVER_MEDIAN, MOST_OVER_ONE_RANK = 4.0, 1.2


def on_ranks(bench: Bench, seconds: "functools.partial[float]") -> list[float]:
    """On one rank and on two."""
    return list(bench.alternate({f"{n} rank(s)": functools.partial(seconds, n) for n in (1, 2)}, 1).values())


def in_memory(bench: Bench, shape: str, axes: str, dtype: str, ranks: int) -> float:
    flags = ["--dtype", dtype, "--reps", 3, "--threads", 1, "--json", *(["--axes", axes] if axes else [])]
    command = [bench.vastfft, "bench", shape, *flags]
    # The command checks its result.
    return float(bench.json(bench.launch(ranks, *command) if ranks > 1 else command)["median_seconds"])


def work(shape: str, axes: str, dtype: str) -> float:
    """N log N, where the first N counts the spectrum's values. A real transform keeps about half."""
    lengths = [int(length) for length in shape.split("x")]
    transformed = [lengths[int(axis)] for axis in axes.split(",")] if axes else lengths
    kept = (transformed[-1] // 2 + 1) / transformed[-1] if dtype.startswith("float") else 1
    return kept * math.prod(lengths) * math.log2(math.prod(transformed))


def from_file(bench: Bench, words: list[str], source: Path, truth: np.ndarray, ranks: int) -> float:
    result = source.with_name("result.npy")
    command = [bench.vastfft, words[0], source, result, *words[1:], "--threads", 1, "--json"]
    report = bench.json(bench.launch(ranks, *command) if ranks > 1 else command)
    if not np.linalg.norm(np.load(result) - truth) <= 1e-5 * np.linalg.norm(truth):
        sys.exit(f"error: {' '.join(words)} is wrong on {ranks} rank(s)")
    result.unlink()
    return float(report["seconds"]["total"])


def sweep_shapes(bench: Bench) -> dict[str, tuple[float, float]]:
    """Each case's time on one rank for a unit of work, and that on two ranks over that on one."""
    found = {}
    for shape, axes in [case for case in SHAPES if case[0] in bench.cases or not bench.cases]:
        for dtype in DTYPES:
            one, two = on_ranks(bench, functools.partial(in_memory, bench, shape, axes, dtype))
            found[f"{shape} {dtype}" + (f", axes {axes}" if axes else "")] = one / work(shape, axes, dtype), two / one
    return found


def sweep_chunkings(bench: Bench, words: list[str], folder: Path) -> dict[str, tuple[float, float]]:
    values = np.random.default_rng(0).integers(0, 20, FILE_SHAPE).astype("float32")
    transforms = {"fft": scipy.fft.fftn, "rfft": functools.partial(scipy.fft.rfftn, axes=(0, 1)), "convert": np.asarray}
    truth, found = transforms[words[0]](values), {}
    for chunks in CHUNKINGS:
        name = "x".join(map(str, chunks)) if chunks else "none"
        source = folder / f"{name}.h5"
        if not source.exists():
            with h5py.File(source, "w") as file:
                file.create_dataset("a", data=values, chunks=chunks, compression="lzf" if chunks else None)
        one, two = on_ranks(bench, functools.partial(from_file, bench, words, source, truth))
        found[f"chunks {name}"] = one, two / one
    return found


def summary(title: str, found: dict[str, tuple[float, float]]) -> list[object]:
    """Prints every case, and gives the row of the worst."""
    median = statistics.median(cost for cost, _ in found.values())
    ratios = {name: (cost / median, scaling) for name, (cost, scaling) in found.items()}
    is_cliff = {name: slow > MOST_OVER_MEDIAN or two > MOST_OVER_ONE_RANK for name, (slow, two) in ratios.items()}
    for name, (slow, two) in ratios.items():
        print(f"{title}, {name}: {slow:.2f} of the median, {two:.2f} on two ranks{', a cliff' * is_cliff[name]}")
    worst = [max((pair[column], name) for name, pair in ratios.items()) for column in (0, 1)]
    return [title, len(found), sum(is_cliff.values()), *(f"{ratio:.2f} ({name})" for ratio, name in worst)]


def run(bench: Bench) -> None:
    """--case takes a shape, or `files`."""
    shapes = sweep_shapes(bench)
    rows = [summary("in memory", shapes)] if shapes else []
    if "files" in bench.cases or not bench.cases:
        with tempfile.TemporaryDirectory(dir=bench.kept) as folder:
            rows += [summary(f"`{' '.join(words)}`", sweep_chunkings(bench, words, Path(folder))) for words in COMMANDS]
    bench.table("sweep", ["Work", "Cases", "Cliffs", "Slowest / median", "Worst two ranks / one"], rows)
