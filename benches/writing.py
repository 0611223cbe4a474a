"""Compressed output on 2 ranks: beside h5py's writing of the same chunks, and in Zarr beside HDF5."""

import os
import shutil
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin
import numpy as np
import scipy.ndimage
import zarr
from runner import Bench

RANKS = 2
SHAPE = (512, 512, 512)
CHUNKS = (64, 64, 64)
# What gives h5py the same filter as each of ours.
CODECS: dict[str, dict[str, Any]] = {
    "gzip": {"compression": "gzip", "compression_opts": 4},
    "zstd": dict(hdf5plugin.Blosc("zstd", clevel=2, shuffle=hdf5plugin.Blosc.NOSHUFFLE)),
}


def field() -> np.ndarray:
    """Smooth, and with 12 bits of precision, as a detector's counts have."""
    tile = scipy.ndimage.gaussian_filter(np.random.default_rng(0).standard_normal((128,) * 3), 2, mode="wrap")
    return np.tile(np.round(tile / tile.std() * 512).astype(np.float32), [length // 128 for length in SHAPE])


def h5py_seconds(path: Path, values: np.ndarray, codec: str) -> float:
    """From memory, until the file is on the disk."""
    path.unlink(missing_ok=True)
    began = time.perf_counter()
    with h5py.File(path, "w") as file:
        file.create_dataset("data", data=values, chunks=CHUNKS, **CODECS[codec])
    with open(path, "rb") as written:
        os.fsync(written.fileno())
    return time.perf_counter() - began


def job_seconds(bench: Bench, source: Path, output: Path, values: np.ndarray, codec: str) -> float:
    """The whole job, which reads its input too."""
    shutil.rmtree(output, ignore_errors=True)
    output.unlink(missing_ok=True)
    flags = ["--compress", codec, "--chunks", ",".join(map(str, CHUNKS)), "--json"]
    report = bench.json(bench.launch(RANKS, bench.vastfft, "convert", source, output, *flags))
    store: Any = zarr.open_group(output, mode="r") if output.is_dir() else h5py.File(output)
    if not np.array_equal(store["data"][-70:, 100], values[-70:, 100]):
        sys.exit(f"error: {output.name} is wrong")
    return float(report["seconds"]["total"])


def run(bench: Bench) -> None:
    values, rows = field(), []
    with tempfile.TemporaryDirectory(dir=bench.kept) as name:
        folder = Path(name)
        with open(folder / "in.npy", "wb") as file:
            np.save(file, values)
            os.fsync(file.fileno())
        for codec in CODECS:
            contenders = {"h5py": partial(h5py_seconds, folder / "peer.h5", values, codec)}
            for output in ("out.h5", "out.zarr"):
                contenders[output] = partial(job_seconds, bench, folder / "in.npy", folder / output, values, codec)
            peer, hdf5, store = bench.alternate(contenders).values()
            sizes = [f"{(folder / file).stat().st_size / values.nbytes:.0%}" for file in ("peer.h5", "out.h5")]
            times = [f"{peer:.2f} s", f"{hdf5:.2f} s, {peer / hdf5:.1f}x", f"{store:.2f} s, {hdf5 / store:.2f}x"]
            rows.append([codec, *times, " and ".join(sizes)])
    header = ["512 MiB", "h5py", "vastfft, against h5py", "Zarr, against HDF5", "size by h5py and by vastfft"]
    bench.table("compressed", header, rows)
