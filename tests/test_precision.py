"""What is published is finite and meaningful: results that leave single precision's range, or drown in its rounding."""

import os

import numpy as np
import pytest
import scipy.fft
import scipy.signal
from harness import load, on_rank, random_array, relative_error, save, widened
from jobs import write_job

REDONE = "again in double precision"
IN_SMALL_UNITS = {"VASTFFT_TEST_UNIT_BYTES": "8192"}
each_check = pytest.mark.parametrize("check", [(), ("--no-check",)], ids=["checked", "unchecked"])


def high_pass(offset, shape=(96, 80), **keys):
    """Writes a job that removes the offset from a field, and gives its true result."""
    field = (random_array(shape, "float64") + offset).astype("float32")
    mask = np.hypot(scipy.fft.fftfreq(shape[0])[:, None], scipy.fft.fftfreq(shape[1])) > 0.2
    save("in.npy", field), save("mask.npy", mask.astype("float32"))
    write_job("job.toml", "in.npy", "out.npy", "fft", {"op": "multiply", "with": "mask.npy"}, "ifft", **keys)
    return scipy.fft.ifftn(scipy.fft.fftn(widened(field)) * mask)


@each_check
@pytest.mark.parametrize(
    ("value", "dtype", "words", "how"),
    [
        (1e18, "float32", "fft in.npy out.npy --emit intensity", "intensity overflows"),
        (1e-26, "float32", "fft in.npy out.npy --emit intensity", "intensity underflows"),
        (1e38, "float32", "fft in.npy out.npy", "result overflows"),
        (1e38, "float32", "fft in.npy out.npy --emit phase", "result overflows"),
        (3e38 + 3e38j, "complex64", "convert in.npy out.npy --emit abs", "result overflows"),
        (1e25, "float32", "convolve in.npy factor.npy out.npy", "result overflows"),
        (1e-25, "float32", "convolve in.npy factor.npy out.npy", "result underflows"),
        (1e-25, "float32", "convolve in.npy in.npy out.npy", "result underflows"),
        (1e-60, "float64", "convert in.npy out.npy --precision single", "result underflows"),
        (1e-60, "float64", "fft in.npy out.npy --precision single", "result underflows"),
    ],
)
def test_a_result_outside_single_range_is_refused_with_the_way_out(vastfft, check, value, dtype, words, how):
    save("in.npy", np.full((12, 10), value, dtype)), save("factor.npy", np.full((1, 1), value, dtype))
    message = vastfft.error(*words.split(), *check, code=1)
    assert how in message and "--precision double" in message
    assert sorted(os.listdir()) == ["factor.npy", "in.npy"]
    vastfft(*words.removesuffix(" --precision single").split(), "--precision", "double", *check)
    assert np.isfinite(load("out.npy")).all() and (load("out.npy").any() or "phase" in words)


@pytest.mark.parametrize(("value", "how"), [(1e160, "overflows"), (1e-170, "underflows")])
def test_an_intensity_outside_double_range_is_refused(vastfft, value, how):
    save("in.npy", np.full((12, 10), value))
    message = vastfft.error("fft", "in.npy", "out.npy", "--emit", "intensity", code=1, ranks=2)
    assert how in message and "--precision" not in message


@pytest.mark.parametrize(("ranks", "env", "check"), [(1, {}, False), (3, {}, True), (2, IN_SMALL_UNITS, True)])
def test_a_filter_that_removes_nearly_all_is_redone_in_double(vastfft, ranks, env, check):
    truth = high_pass(1e5, check=check)
    done = vastfft("run", "job.toml", "--json", ranks=ranks, env=env)
    assert done.stderr.count(REDONE) == 1 and done.report["mode"] == ("out-of-core" if env else "in-memory")
    assert load("out.npy").dtype == "complex64" and relative_error(load("out.npy"), truth) < 1e-7
    assert sorted(os.listdir()) == ["in.npy", "job.toml", "mask.npy", "out.npy"]


@pytest.mark.parametrize("offset", [0, 10, 40, 1e3, 1e7])
def test_the_reported_error_is_relative_to_the_result(vastfft, offset):
    truth = high_pass(offset)
    done = vastfft("run", "job.toml", "--json")
    assert (REDONE in done.stderr) == (offset >= 1e3)
    assert 0.2 < done.report["estimated_error"] / relative_error(load("out.npy"), truth) < 5


def test_the_work_in_double_is_resumed_in_double(vastfft, fault):
    truth, runs = high_pass(1e5), []
    how = {"env": IN_SMALL_UNITS | {"FAULT_ON_ANY_SIZE": "1", "FAULT_AFTER": "6"}, "code": None}
    while not runs or runs[-1].code == 75:
        runs.append(vastfft("run", "job.toml", wrapper=on_rank(0, *fault("sync:stop:journal")), **how))
    assert sum(REDONE in run.stderr for run in runs) == 1
    assert "resuming" in runs[-1].stderr and REDONE not in runs[-1].stderr
    assert load("out.npy").dtype == "complex64" and relative_error(load("out.npy"), truth) < 1e-7


def test_the_work_in_double_keeps_to_the_cap(vastfft):
    truth = high_pass(1e5, (1536, 1024), memory="64MiB", threads=1)
    assert vastfft.report("run", "job.toml", "--dry-run")["mode"] == "in-memory"
    report = vastfft.report("run", "job.toml")
    assert report["mode"] == "out-of-core" and report["peak_bytes_per_rank"] <= 64 << 20
    assert relative_error(load("out.npy"), truth) < 1e-7


@each_check
def test_other_steps_that_cancel_are_redone_too(vastfft, check):
    field = (random_array((150, 140), "float64") + 1e5).astype("float32")
    laplacian = np.float32([[0, 1, 0], [1, -4, 1], [0, 1, 0]])
    spectrum = scipy.fft.fftn(field)
    save("in.npy", field), save("kernel.npy", laplacian), save("spectrum.npy", spectrum)
    vastfft("convolve", "in.npy", "kernel.npy", "a.npy", "--mode", "valid", *check)
    assert relative_error(load("a.npy"), scipy.signal.convolve2d(widened(field), laplacian, "valid")) < 1e-6

    save("spectrum.npy", spectrum := (spectrum + random_array(field.shape, "complex64")).astype("complex64"))
    vastfft("ifft", "spectrum.npy", "b.npy", "--emit", "imag", *check)
    assert relative_error(load("b.npy"), scipy.fft.ifftn(widened(spectrum)).imag) < 1e-6

    tone = np.cos(np.pi / 2 * np.arange(140)) * 1e5
    save("tone.npy", tone := (tone + random_array(field.shape, "float64")).astype("float32"))
    vastfft("resample", "tone.npy", "c.npy", "--shape", "150,30", *check)
    assert relative_error(load("c.npy"), scipy.signal.resample(widened(tone), 30, axis=1)) < 1e-6

    save("exact.npy", widened(field) - 1e5)
    for name in ("in", "exact"):
        vastfft("power", f"{name}.npy", f"{name}.csv", "--box", 1, *check)
    found, truth = (np.loadtxt(f"{name}.csv", delimiter=",", skiprows=1) for name in ("in", "exact"))
    np.testing.assert_allclose(found, truth, rtol=1e-6)


@each_check
@pytest.mark.parametrize(
    "words",
    [
        "convolve in.npy blur.npy out.npy",
        "resample in.npy out.npy --shape 8,8",
        "fft in.npy out.npy --emit intensity",
        "dct in.npy out.npy --emit imag",
        "power in.npy out.csv --box 1",
    ],
)
def test_a_healthy_job_is_done_once(vastfft, check, words):
    save("in.npy", 1e-9 * (random_array((150, 140), "float32") + 1)), save("blur.npy", np.ones((9, 9), "float32"))
    assert REDONE not in vastfft(*words.split(), *check).stderr


@pytest.mark.parametrize("value", [0, 3])
def test_a_result_that_is_truly_zero_is_published(vastfft, value):
    high_pass(0, (64, 32), emit="intensity")
    save("in.npy", np.full((64, 32), value, "float32"))
    assert (REDONE in vastfft("run", "job.toml").stderr) == (value != 0)
    assert not load("out.npy").any()
