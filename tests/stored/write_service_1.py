"""Wrote queue-1.tar.gz and mark-1.tar.gz, with the first release (commit 3193149) as VASTFFT_BIN:

VASTFFT_BIN=... pytest tests/stored/write_service_1.py
"""

import os
import signal
import tarfile
from pathlib import Path

import h5py
import numpy as np
from harness import save, wait_until
from jobs import write_job


def pack(name):
    with tarfile.open(Path(__file__).parent / name, "w:gz") as archive:
        for entry in sorted(os.listdir()):
            archive.add(entry)


def stop(running):
    wait_until(lambda: os.path.exists("paused"))
    running.process.send_signal(signal.SIGUSR1)
    os.remove("paused")
    assert running.finish().code == 75


def test_write_queue(vastfft, fault):
    def submit(name, source="in.npy", **keys):
        write_job(f"{name}.toml", source, f"{name}.npy", {"op": "rfft", "norm": "ortho"}, **keys)
        # A record holds this path, which is right wherever the folder is unpacked.
        return vastfft.report("submit", "q", f"/proc/self/cwd/{name}.toml")["id"]

    save("in.npy", np.arange(12.0).reshape(3, 4))
    submit("done")
    submit("failed", "absent.npy")
    vastfft("cancel", "q", submit("cancelled"))
    vastfft("serve", "q", "--idle-exit", 0)
    submit("published")
    vastfft("serve", "q", wrapper=fault(f"sync:kill:{os.path.basename(os.getcwd())}$"), code=-signal.SIGKILL)
    submit("stopped", "noise:2048x4096:float64", memory="64MiB")
    stop(vastfft.start("serve", "q", wrapper=fault("write:pause:scratch")))
    vastfft.spawn(["sh", "-c", "rm -r .stopped.*"]).finish()
    os.rename("q/queued/5", "aside")
    submit("running")
    vastfft("serve", "q", wrapper=fault("sync:kill:/receipts/"), code=-signal.SIGKILL)
    os.rename("aside", "q/queued/5")
    submit("queued")
    pack("queue-1.tar.gz")


def test_write_mark(vastfft, fault):
    save("target.h5", np.arange(12.0).reshape(3, 4))
    with h5py.File("in.h5", "w") as file:
        file["data"] = h5py.ExternalLink("target.h5", "/data")
    steps = ({"op": "fft", "axes": [1], "shift": True}, {"op": "multiply", "with": save("by.npy", np.ones(4))})
    write_job("first.toml", "in.h5", "first.npy", *steps, "ifft", precision="single", emit="abs", fill=0)
    write_job("second.toml", "first.npy", "second.npy", "dct")
    stop(vastfft.start("run", "first.toml", "second.toml", wrapper=fault("sync:pause:first")))
    pack("mark-1.tar.gz")
