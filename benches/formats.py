"""Reading Zarr against HDF5 with the same chunks and codec, and a long stack of frames against a short one."""

import itertools
import json
import sys
import tempfile
import time
import zlib
from collections.abc import Callable
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import scipy.fft
from reading import KEPT_COLUMNS, RANKS, Job
from runner import Bench

CUBE = (512, 512, 512)
CHUNKS = [(64, 64, 64), (16, 32, 32)]
DISTINCT_CHUNKS = 8
FRAME = (64, 64)
FRAME_COUNTS = (2_000, 20_000)
OPEN_FILES = 256


def zarr_against_hdf5(bench: Bench, folder: Path, chunk: tuple[int, int, int]) -> list[object]:
    """Both hold the very same compressed bytes, which repeat every few chunks."""
    counts = np.random.default_rng(0).poisson(1000, (DISTINCT_CHUNKS, *chunk)).astype("<f4")
    packed = itertools.cycle([zlib.compress(values.tobytes(), 4) for values in counts])
    store = folder / "in.zarr"
    store.mkdir()
    layout = {"shape": CUBE, "chunks": chunk, "dtype": "<f4", "order": "C", "compressor": {"id": "zlib", "level": 4}}
    (store / ".zarray").write_text(json.dumps({"zarr_format": 2, "fill_value": 0, "filters": None, **layout}))
    with h5py.File(folder / "in.h5", "w") as file:
        dataset = file.create_dataset("data", CUBE, "<f4", chunks=chunk, compression="gzip")
        for numbers, stored in zip(np.ndindex(*np.floor_divide(CUBE, chunk)), packed, strict=False):
            dataset.id.write_direct_chunk(tuple(np.multiply(numbers, chunk)), stored)
            (store / ".".join(map(str, numbers))).write_bytes(stored)
        columns, size = dataset[..., :KEPT_COLUMNS], dataset.nbytes
    contenders: dict[str, Callable[[], float]] = {
        name: Job(bench, folder / name, columns, size).seconds for name in ["in.h5", "in.zarr"]
    }
    hdf5, zarr = bench.alternate(contenders).values()
    return ["x".join(map(str, chunk)), f"{hdf5:.2f} s", f"{zarr:.2f} s", f"{hdf5 / zarr:.2f}x"]


def stacks(bench: Bench, folder: Path, extension: str) -> list[object]:
    """The frames are copies of one file, each with its number as its first value."""
    frame, model = np.random.default_rng(0).random(FRAME, np.float32), folder / f"model.{extension}"
    if extension == "npy":
        np.save(model, frame)
    else:
        with h5py.File(model, "w") as file:
            file["image"] = frame
    before, after = model.read_bytes().split(frame.tobytes())
    for count in FRAME_COUNTS:
        (folder / str(count)).mkdir()
        for number in range(count):
            frame[0, 0] = number
            (folder / f"{count}/f{number}.{extension}").write_bytes(before + frame.tobytes() + after)

    def seconds(count: int) -> float:
        job = ["rfft", folder / f"{count}/*.{extension}", folder / "out.npy", "--axes", "1,2", "--overwrite", "--json"]
        began = time.perf_counter()
        bench.json(bench.launch(RANKS, "prlimit", f"--nofile={OPEN_FILES}:{OPEN_FILES}", bench.vastfft, *job))
        taken, frame[0, 0] = time.perf_counter() - began, 0
        truth = scipy.fft.rfft2(frame)[1, 1] + np.arange(count)
        if not np.allclose(np.load(folder / "out.npy", mmap_mode="r")[:, 1, 1], truth, atol=0.05, rtol=0):
            sys.exit(f"error: the transform of {count} frames is wrong")
        return taken

    few, many = bench.alternate({str(count): partial(seconds, count) for count in FRAME_COUNTS}).values()
    return [f".{extension}", f"{few:.2f} s", f"{many:.2f} s", f"{many / few:.1f}x"]


def in_new_folder(bench: Bench, measure: Callable[..., list[object]], case: object) -> list[object]:
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        return measure(bench, Path(name), case)


def run(bench: Bench) -> None:
    """`--case zarr` or `--case stack` runs one half."""
    if not bench.cases or "zarr" in bench.cases:
        rows = [in_new_folder(bench, zarr_against_hdf5, chunk) for chunk in CHUNKS]
        bench.table("zarr-in", ["chunks", "HDF5", "Zarr", "Zarr's speed"], rows)
    if not bench.cases or "stack" in bench.cases:
        rows = [in_new_folder(bench, stacks, extension) for extension in ["npy", "h5"]]
        bench.table("stack", ["frames", *(f"{count:,}" for count in FRAME_COUNTS), "ratio"], rows)
