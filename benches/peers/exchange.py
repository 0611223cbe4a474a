"""A bare exchange between two ranks: exchange.py BYTES sends as many each way, in messages of 1 MiB."""

import json
import statistics
import sys
import time

import numpy as np
from mpi4py import MPI

MESSAGE_BYTES = 1 << 20
REPS = 5


def main() -> None:
    world, (outgoing, incoming) = MPI.COMM_WORLD, np.ones((2, int(sys.argv[1])), np.uint8)
    peer, seconds = 1 - world.rank, []
    for _ in range(REPS):
        world.Barrier()
        began = time.perf_counter()
        parts = [slice(start, start + MESSAGE_BYTES) for start in range(0, len(outgoing), MESSAGE_BYTES)]
        receives = [world.Irecv(incoming[part], peer) for part in parts]
        MPI.Request.Waitall(receives + [world.Isend(outgoing[part], peer) for part in parts])
        seconds.append(world.allreduce(time.perf_counter() - began, MPI.MAX))
    if world.rank == 0:
        print(json.dumps({"median_seconds": statistics.median(seconds)}))


if __name__ == "__main__":
    main()
