"""Ranks that hold columns still write and read their files in long runs."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
import scipy.fft
from harness import load, on_rank, random_array, relative_error, save

KIB = 1 << 10


@pytest.mark.parametrize(
    "shape",
    ["16384x16384x16384", "1000000x1000000", "100000x100000", "400009x500009", "1099511627776", "3001x5003x30011"],
)
@pytest.mark.parametrize("ranks", [1000, 1024])
def test_a_thousand_ranks_write_long_runs(vastfft, shape, ranks):
    job = ("fft", f"noise:{shape}:complex64", "out.h5", "--memory", "2GiB", "--dry-run", "--ranks", ranks)
    report = vastfft.report(*job)
    assert report["write_run_bytes"] >= 512 * KIB and report["planned_bytes_per_rank"] <= 2 << 30


def logged_runs():
    """The lengths of the runs that the logged calls made. A rank's calls that adjoin are one run."""
    runs = []
    for log in Path().glob("calls-*"):
        end = None
        for name, at, length in map(str.split, log.read_text().splitlines()):
            if end == (name, int(at)):
                runs[-1] += int(length)
            else:
                runs.append(int(length))
            end = (name, int(at) + int(length))
        log.unlink()
    return runs


@pytest.mark.any_mpi
@pytest.mark.parametrize(
    ("shape", "flags", "unit_bytes"),
    [
        ((127, 16384), "", 1 << 20),
        ((127, 16384), "--axes 0", 1 << 20),
        ((31, 37, 1009), "", 1 << 20),
        ((24, 64, 1024), "--grid 2x2", None),
    ],
)
def test_real_writes_are_as_long_as_the_dry_run_says(vastfft, fault, shape, flags, unit_bytes):
    values = random_array(shape, "complex64")
    job = ("fft", save("in.npy", values), "out.npy", "--threads", 1, *flags.split())
    env = {"VASTFFT_TEST_UNIT_BYTES": str(unit_bytes)} if unit_bytes else {}
    plan = vastfft(*job, "--dry-run", "--ranks", 4, env=env).stdout
    promised = vastfft.report(*job, "--dry-run", "--ranks", 4, env=env)["write_run_bytes"]
    vastfft(*job, ranks=4, env=env, wrapper=fault("write:log:.out.npy.vastfft-"))
    assert np.median(logged_runs()) >= promised / 2, plan
    assert relative_error(load("out.npy"), scipy.fft.fftn(values, axes=[0] if "axes" in flags else None)) < 1e-6


@pytest.mark.parametrize(("shape", "ranks"), [((31, 7, 1009), 5), ((40000,), 4), ((41, 3, 360), 4)])
def test_a_regrouped_job_resumes_and_notices_damage(vastfft, fault, shape, ranks):
    values, env = random_array(shape, "complex64"), {"VASTFFT_TEST_UNIT_BYTES": "30000", "FAULT_ON_ANY_SIZE": "1"}
    job, how = ("fft", save("in.npy", values), "out.npy", "--axes", 0, "--overwrite"), {"ranks": ranks, "env": env}
    assert "to write runs" in vastfft(*job, "--dry-run", "--ranks", ranks, env=env).stdout
    for is_damaged in (False, True):
        vastfft(*job, wrapper=on_rank(1, *fault("write:stop:partial")), code=75, **how)
        with open(".out.npy.vastfft-partial", "r+b") as file:
            file.seek(np.lib.format.open_memmap(file.name, "r").offset)
            file.write(b"\x55\x55" * is_damaged)
        assert vastfft.report(*job, **how)["resumed"] != is_damaged
        assert relative_error(load("out.npy"), scipy.fft.fft(values, axis=0)) < 1e-6


def test_columns_are_read_and_written_by_groups(vastfft, fault):
    values, env = random_array((127, 16384), "complex64"), {"VASTFFT_TEST_UNIT_BYTES": str(1 << 20)}
    job = ("fft", save("in.npy", values), "out.npy", "--axes", 0, "--threads", 1, "--overwrite")
    units = re.search(r"units of 127x(\d+)", vastfft(*job, "--dry-run", "--ranks", 4, env=env).stdout)
    for call in ("read:log:in.npy", "write:log:partial"):
        vastfft(*job, ranks=4, env=env, wrapper=fault(call))
        assert np.median(logged_runs()) == 4 * int(units[1]) * values.itemsize


@pytest.mark.parametrize("full", ["scratch", "partial"])
def test_a_quota_that_runs_out_leaves_the_checkpoint(vastfft, fault, full):
    values, env = (
        random_array((127, 2048), "complex64"),
        {"VASTFFT_TEST_UNIT_BYTES": "100000", "FAULT_ON_ANY_SIZE": "1"},
    )
    job = ("fft", save("in.npy", values), "out.npy", "--threads", 1)
    wrapper = on_rank(2, *fault(f"write:quota:{full}"))
    error = vastfft.error(*job, ranks=4, env=env | {"FAULT_AFTER": "60"}, wrapper=wrapper, code=1)
    assert "quota" in error.lower()
    assert vastfft.report(*job, ranks=4, env=env)["resumed"]
    assert relative_error(load("out.npy"), scipy.fft.fftn(values)) < 1e-6
    assert sorted(os.listdir()) == ["in.npy", "out.npy"]
