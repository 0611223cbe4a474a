"""Reading many inputs in one run, which spares the start of a process for each."""

from pathlib import Path

import numpy as np
from jobs import write_job


def assert_all_read(vastfft, truths, **keys):
    """Each name converts to its truth, in its type."""
    jobs = [write_job(f"{n}.toml", name, f"read{n}.npy", overwrite=True, **keys) for n, name in enumerate(truths)]
    vastfft("run", *jobs)
    for number, (name, truth) in enumerate(truths.items()):
        found = np.load(f"read{number}.npy")
        assert (found.shape, found.dtype) == (truth.shape, truth.dtype.newbyteorder("=")), name
        np.testing.assert_array_equal(found, truth, err_msg=name)


def assert_all_refused(vastfft, words):
    """Each name gets one error with its words, and no output."""
    for name, expected in words.items():
        message = vastfft.error("convert", name, "refused.npy")
        assert expected in message, (name, message)
        assert not Path("refused.npy").exists()


def cut(path, length):
    Path(path).write_bytes(Path(path).read_bytes()[:length])
