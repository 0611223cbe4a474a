"""Times a forward transform as fftw_mpi.c does, and prints one JSON line.

Usage: in_python.py ducc0|mpi4py-fft|sweep|exchange SHAPE DTYPE FIRST_AXIS REPS FOLDER

The folder keeps FFTW's wisdom between runs.
"""

import json
import math
import os
import resource
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

THREADS = 2
WISDOM = "mpi4py-fft.wisdom"
Shape = tuple[int, ...]


def median_seconds(array: Any, work: Callable[[], object], reps: int, comm: Any = None) -> float:
    """Each run starts from fresh input, and the first only warms up."""
    seconds = []
    for _ in range(reps + 1):
        array[...] = np.arange(array.shape[-1], dtype=array.dtype)
        if comm:
            comm.Barrier()
        start = time.perf_counter()
        work()
        taken = time.perf_counter() - start
        seconds.append(max(comm.allgather(taken)) if comm else taken)
    return statistics.median(seconds[1:])


def ducc(shape: Shape, dtype: str, axes: Shape, reps: int) -> float:
    """In place where it can be, on arrays padded against cache aliasing as its manual advises, and on plain ones."""
    import ducc0

    def timed(empty: Callable[[Shape, Any], Any]) -> float:
        array = empty(shape, np.dtype(dtype))
        if np.iscomplexobj(array):
            return median_seconds(array, lambda: ducc0.fft.c2c(array, axes, out=array, nthreads=THREADS), reps)
        half = empty((*shape[:-1], shape[-1] // 2 + 1), np.result_type(dtype, np.complex64))
        return median_seconds(array, lambda: ducc0.fft.r2c(array, axes, out=half, nthreads=THREADS), reps)

    return min(timed(np.empty), timed(ducc0.misc.empty_noncritical))


def mpi4py_fft(shape: Shape, dtype: str, axes: Shape, reps: int) -> float | None:
    """On slabs, in its own buffers, without scaling. Only the first rank answers."""
    from mpi4py import MPI
    from mpi4py_fft import PFFT, fftw

    # FFTW takes wisdom only from a library in the same state, and a first plan changes that of its precision.
    for precision in fftw.fftlib:
        fftw.fftn(np.zeros(2, precision))
    if any(Path().glob(f"*_{WISDOM}")):
        fftw.import_wisdom(WISDOM)
    plan = PFFT(MPI.COMM_WORLD, shape, axes=axes, dtype=dtype, grid=(-1,), collapse=True)
    fftw.export_wisdom(WISDOM)
    seconds = median_seconds(plan.forward.input_array, lambda: plan.forward(normalize=False), reps, MPI.COMM_WORLD)
    return seconds if MPI.COMM_WORLD.rank == 0 else None


def sweep(shape: Shape, dtype: str, _axes: Shape, reps: int) -> float:
    """Reads and writes each value once."""
    array = np.empty(shape, dtype)
    parts = np.array_split(array.reshape(-1).view(array.real.dtype), THREADS)
    with ThreadPoolExecutor(THREADS) as pool:
        return median_seconds(array, lambda: list(pool.map(lambda part: np.negative(part, out=part), parts)), reps)


def exchange(shape: Shape, dtype: str, _axes: Shape, reps: int) -> float | None:
    """Each of two ranks sends the other half of its share, in one message. Only the first rank answers."""
    from mpi4py import MPI

    comm, (sent, received) = MPI.COMM_WORLD, np.empty((2, math.prod(shape) // shape[-1] // 4, shape[-1]), dtype)
    seconds = median_seconds(sent, lambda: comm.Sendrecv(sent, 1 - comm.rank, recvbuf=received), reps, comm)
    return seconds if comm.rank == 0 else None


if __name__ == "__main__":
    peer, lengths, dtype, first_axis, reps, folder = sys.argv[1:]
    os.chdir(folder)
    shape = tuple(map(int, lengths.split("x")))
    timer = {"ducc0": ducc, "mpi4py-fft": mpi4py_fft, "sweep": sweep, "exchange": exchange}[peer]
    if seconds := timer(shape, dtype, tuple(range(int(first_axis), len(shape))), int(reps)):
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        print(json.dumps({"median_seconds": seconds, "peak_rss_bytes": peak}))
