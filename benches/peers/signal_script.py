"""What SciPy's users write: signal_script.py OPERATION IN OUT, and the operation's arguments.

Channels are taken in blocks, which is faster than the whole array at once and takes less memory.
"""

import json
import resource
import sys
from collections.abc import Callable

import h5py
import numpy as np
import scipy.fft
import scipy.signal

WORKERS = 2
BLOCK_VALUES = 1 << 23


def operation(name: str, arguments: list[str], length: int) -> Callable[[np.ndarray], np.ndarray]:
    if name == "welch":
        return lambda block: scipy.signal.welch(block, nperseg=int(arguments[0]))[1]
    if name == "zoom":
        zoom = scipy.signal.ZoomFFT(length, [float(end) for end in arguments[0].split(":")], int(arguments[1]), fs=1)
        return lambda block: zoom(block).astype(np.complex64)
    kernel = np.atleast_2d(np.load(arguments[0]))
    return lambda block: scipy.signal.correlate(block, kernel, "same", "fft")


def main() -> None:
    name, source, target, *arguments = sys.argv[1:]
    with h5py.File(source) as given, h5py.File(target, "w") as written, scipy.fft.set_workers(WORKERS):
        data = given["data"]
        apply = operation(name, arguments, data.shape[-1])
        if name == "correlate" and np.load(arguments[0]).ndim == 2:
            written["data"] = apply(data[...])
        else:
            rows = BLOCK_VALUES // data.shape[1]
            for first in range(0, len(data), rows):
                block = apply(data[first : first + rows])
                result = written.require_dataset("data", (len(data), block.shape[1]), block.dtype)
                result[first : first + rows] = block
    print(json.dumps({"peak_bytes": 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss}))


if __name__ == "__main__":
    main()
