"""The read phase of a job on 2 ranks, against plain reads of contiguous files and h5py on gzip chunks."""

import itertools
import os
import sys
import tempfile
import time
import zlib
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import scipy.fft
from runner import Bench

RANKS = 2
FLAT_SHAPE = (24576, 16384)
CUBE = (640, 640, 640)
# The first is cut by the border between the slabs. Of the second, both ranks need every chunk.
CHUNKS = [(128, 64, 64), (640, 32, 32)]
DISTINCT_CHUNKS = 8
KEPT_COLUMNS = 4


class Job:
    """Holds the whole input in memory, and then crops it, so that little time goes on what is not measured."""

    def __init__(self, bench: Bench, path: Path, columns: np.ndarray, input_bytes: int) -> None:
        self.bench, self.path, self.share = bench, path, input_bytes // RANKS
        self.command = "fft" if np.iscomplexobj(columns) else "rfft"
        self.shape = "x".join(map(str, columns.shape))
        self.truth = getattr(scipy.fft, f"{self.command}n")(columns)
        self.peak_bytes = 0

    def seconds(self, *flags: str) -> float:
        output = self.path.with_name("out.npy")
        words = [self.command, self.path, output, "--shape", self.shape, "--overwrite", "--json", *flags]
        report = self.bench.json(self.bench.launch(RANKS, self.bench.vastfft, *words))
        if report["mode"] != "in-memory" or report["peak_bytes_per_rank"] < self.share:
            sys.exit(f"error: the job did not hold all of {self.path.name} in memory")
        if not np.linalg.norm(np.load(output) - self.truth) <= 2e-6 * np.linalg.norm(self.truth):
            sys.exit(f"error: the transform of {self.path.name} is wrong")
        self.peak_bytes = max(self.peak_bytes, report["peak_bytes_per_rank"])
        return float(report["seconds"]["read"])


def plain_reads(path: Path, offset: int, length: int) -> float:
    """Each core reads its part into new memory, which NumPy puts on huge pages."""

    def read(rank: int) -> np.ndarray:
        part = np.empty(length // RANKS, np.uint8)
        with open(path, "rb", buffering=0) as file:
            done = 0
            while done < len(part):
                done += os.preadv(file.fileno(), [part[done:].data], offset + rank * len(part) + done)
        return part

    with ThreadPoolExecutor(RANKS) as pool:
        began = time.perf_counter()
        _kept_until_timed = list(pool.map(read, range(RANKS)))
        return time.perf_counter() - began


def contiguous(bench: Bench, path: Path) -> list[object]:
    rows = np.random.default_rng(0).random((1024, 2 * FLAT_SHAPE[1]), np.float32).view(np.complex64)
    repeats = FLAT_SHAPE[0] // len(rows)
    with open(path, "wb") as file:
        if path.suffix == ".npy":
            np.lib.format.write_array_header_1_0(file, {"descr": "<c8", "fortran_order": False, "shape": FLAT_SHAPE})
            offset = file.tell()
        else:
            with h5py.File(path, "w") as frame:
                dataset = frame.create_dataset("data", FLAT_SHAPE, np.complex64)
                dataset[0, 0] = 0
                offset = file.seek(dataset.id.get_offset())
        for _ in range(repeats):
            file.write(rows.data)
    length = rows.nbytes * repeats
    job = Job(bench, path, np.tile(rows[:, :KEPT_COLUMNS], (repeats, 1)), length)
    contenders: dict[str, Callable[[], float]] = {
        "plain": partial(plain_reads, path, offset, length),
        "vastfft": partial(job.seconds, "--no-check"),
        "checked": job.seconds,
    }
    # On a virtual machine, the first touch of memory now and then takes ten times as long as the reading.
    seconds = bench.alternate(contenders, rounds=7, best=True)
    path.unlink()
    speeds = [f"{seconds[name]:.2f} s, {seconds['plain'] / seconds[name]:.2f}x" for name in ["vastfft", "checked"]]
    return [path.suffix, f"{seconds['plain']:.2f} s", *speeds, f"{(job.peak_bytes - job.share) / 2**20:.0f} MiB"]


def h5py_slab(path: Path, processes: int, number: int) -> float:
    began = time.perf_counter()
    with h5py.File(path, "r") as file:
        _kept_until_timed = file["data"][number * CUBE[0] // processes : (number + 1) * CUBE[0] // processes]
        return time.perf_counter() - began


def h5py_reads(path: Path, processes: int) -> float:
    with ProcessPoolExecutor(processes) as pool:
        return max(pool.map(partial(h5py_slab, path, processes), range(processes)))


def chunked(bench: Bench, path: Path, chunk: tuple[int, int, int]) -> list[object]:
    # Detector counts. A few chunks are compressed and then repeated, which saves a minute and spares no reader work.
    counts = np.random.default_rng(0).poisson(1000, (DISTINCT_CHUNKS, *chunk)).astype(np.float32)
    packed = itertools.cycle([zlib.compress(values.tobytes(), 4) for values in counts])
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("data", CUBE, np.float32, chunks=chunk, compression="gzip")
        for start in itertools.product(*(range(0, length, step) for length, step in zip(CUBE, chunk, strict=True))):
            dataset.id.write_direct_chunk(start, next(packed))
        job = Job(bench, path, dataset[..., :KEPT_COLUMNS], dataset.nbytes)
    contenders: dict[str, Callable[[], float]] = {
        "h5py": partial(h5py_reads, path, 1),
        "h5py slabs": partial(h5py_reads, path, RANKS),
        "vastfft": job.seconds,
    }
    seconds = bench.alternate(contenders)
    ratio = min(seconds["h5py"], seconds["h5py slabs"]) / seconds["vastfft"]
    return ["x".join(map(str, chunk)), *(f"{seconds[name]:.2f} s" for name in contenders), f"{ratio:.1f}x"]


def run(bench: Bench) -> None:
    """`--case contiguous` or `--case gzip` runs one half."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        folder = Path(name)
        if not bench.cases or "contiguous" in bench.cases:
            header = ["3 GiB", "plain reads", "vastfft --no-check", "vastfft", "peak above a rank's share"]
            bench.table("contiguous", header, [contiguous(bench, folder / file) for file in ["in.npy", "in.h5"]])
        if not bench.cases or "gzip" in bench.cases:
            header = ["chunks", "h5py, 1 process", "h5py, a slab each", "vastfft", "against the faster"]
            bench.table("gzip", header, [chunked(bench, folder / "in.h5", chunk) for chunk in CHUNKS])
