"""Job files, one at a time and side by side."""

import os
import re
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest
import scipy.fft
import scipy.signal
from harness import ROOT, load, random_array, relative_error, save, wait_until
from jobs import write_job


@pytest.mark.parametrize("ranks", [1, 3])
def test_the_manuals_job_runs_from_another_folder_as_windows_saves_it(vastfft, ranks):
    text = re.search(r"```toml\n(.*?)```", (ROOT / "docs/jobs.md").read_text(), re.S)[1]
    os.mkdir("my jobs:")
    Path("my jobs:/job.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    field, mask = random_array((20, 15, 4), "complex128"), random_array((20, 15, 1), "float64", 1)
    save("my jobs:/field.h5", field, "u")
    save("my jobs:/pupil.h5", mask, "mask")
    assert vastfft.report("run", "my jobs:/job.toml", ranks=ranks)["ranks"] == ranks
    truth = scipy.fft.ifftn(scipy.fft.fftn(field, axes=(0, 1)) * mask, axes=(0, 1))
    assert relative_error(load("my jobs:/filtered.h5"), truth) <= 4e-15


def test_the_examples_run_as_they_are(vastfft):
    shutil.copytree(ROOT / "configs", "configs", ignore=shutil.ignore_patterns("*.h5", "*.csv", "*.png"))
    jobs = vastfft.report("run", *sorted(Path("configs").glob("*.toml")), ranks=2)["jobs"]
    assert [Path(job["file"]).stem for job in jobs] == ["filter", "power", "speckle", "stack"]
    for name, noise in (("stack", "noise:16x256x256:float32"), ("kernel", "noise:1x9x9:float32:1")):
        vastfft("convert", noise, f"{name}.npy", "--precision", "double")
    truth = scipy.signal.fftconvolve(load("stack.npy"), load("kernel.npy"), "same", axes=(1, 2))
    truth = scipy.signal.resample(scipy.signal.resample(truth, 128, axis=1), 128, axis=2)
    assert relative_error(load("configs/stack.h5"), truth) <= 2e-6
    power = np.genfromtxt("configs/power.csv", delimiter=",", names=True)
    assert np.average(power["power"], weights=power["modes"]) == pytest.approx((1000 / 96) ** 3 / 3, rel=0.02)

    for path in Path("configs/full-size").iterdir():
        plan = vastfft.report("run", path, "--dry-run", "--ranks", 64)
        assert plan["mode"] == "in-memory" and plan["planned_bytes_per_rank"] < 4e9
    assert len(os.listdir("configs/full-size")) == 2


def test_a_mistake_is_told_once_with_its_line(vastfft):
    write_job("job.toml", "noise:8x8:float32", "out.h5", "fft", {"op": "ifft", "nrom": "ortho"})
    for arguments in (("run", "job.toml"), ("submit", "queue", "job.toml")):
        error = vastfft.error(*arguments, ranks=2 if "run" in arguments else 1)
        assert "job.toml, line 7" in error and "did you mean `norm`" in error
    assert os.listdir() == ["job.toml"]


def test_flags_override_keys(vastfft):
    write_job("job.toml", "noise:8x8:float32", "out.npy", "fft", precision="single")
    assert vastfft.report("run", "job.toml")["dtype"] == "complex64"
    assert "overwrite" in vastfft.error("run", "job.toml")
    vastfft("run", "job.toml", "--overwrite", "--precision", "double")
    assert load("out.npy").dtype == "complex128"


@pytest.mark.any_mpi
def test_each_job_gets_the_ranks_that_it_needs_and_waits_for_its_input(vastfft):
    values = random_array((24, 35), "float64")
    files = [
        write_job("1.toml", save("in.npy", values), "spectrum.h5", "rfft", grid=[2]),
        write_job("2.toml", "./spectrum.h5", "back.npy", "irfft"),
        write_job("3.toml", "noise:4096x4096:complex64", "large.npy", "fft", memory="64MiB"),
        write_job("4.toml", "in.npy", "cosine.npy", "dct"),
    ]
    jobs = vastfft.report("run", *files, ranks=3)["jobs"]
    assert [job["ranks"] for job in jobs] == [2, 1, 3, 1]
    assert all(job["peak_bytes_per_rank"] <= job["planned_bytes_per_rank"] for job in jobs)
    assert relative_error(load("back.npy"), values) <= 4e-15
    assert relative_error(load("cosine.npy"), scipy.fft.dctn(values)) <= 2e-15


def test_a_bad_job_fails_alone_but_for_those_that_need_its_output(vastfft):
    save("old.npy", np.ones(4))
    files = [
        write_job("missing.toml", "absent.h5", "old.npy", "fft", overwrite=True),
        write_job("reader.toml", "old.npy", "stale.npy", "fft"),
        write_job("misspelt.toml", "noise:8:float32", "never.npy", "ftt"),
        write_job("good.toml", "noise:8:float32", "good.npy", "fft"),
    ]
    error = vastfft.error("run", *files, ranks=2)
    assert all(words in error for words in ("3 of 4 jobs failed", "absent.h5", "by job 1", "misspelt.toml, line 4"))
    assert sorted(os.listdir()) == sorted([*files, "old.npy", "good.npy"])


def test_a_dry_run_of_many_files_writes_nothing(vastfft):
    files = [write_job(f"{n}.toml", f"noise:{n}x{n}:float32", f"{n}.h5", "rfft") for n in (8, 100000)]
    jobs = vastfft.report("run", *files, "--dry-run", "--ranks", 4)["jobs"]
    assert [job["shape"] for job in jobs] == [[8, 5], [100000, 50001]]
    assert sorted(os.listdir()) == sorted(files)


def test_a_stopped_list_goes_on_with_the_jobs_that_are_left(vastfft, fault):
    files = [write_job(f"{n}.toml", f"noise:{n}x64:float64", f"{n}.npy", "fft") for n in (900, 500, 100)]
    running = vastfft.start("run", *files, wrapper=fault("write:pause:900.npy"))
    wait_until(lambda: os.path.exists("paused"))
    running.process.send_signal(signal.SIGUSR1)
    os.remove("paused")
    assert running.finish().code == 75 and not os.path.exists("100.npy")
    first = os.stat("900.npy").st_mtime_ns
    assert [job["shape"][0] for job in vastfft.report("run", *files)["jobs"]] == [900, 500, 100]
    assert os.stat("900.npy").st_mtime_ns == first
    assert sorted(os.listdir()) == sorted([*files, "900.npy", "500.npy", "100.npy"])
