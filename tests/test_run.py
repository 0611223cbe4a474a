"""Job files, one at a time and side by side."""

import json
import os
import re
import shutil
import signal
import tarfile
from pathlib import Path

import h5py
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
    assert [Path(job["file"]).stem for job in jobs] == [path.stem for path in sorted(Path("configs").glob("*.toml"))]
    for name, noise in (("stack", "noise:16x256x256:float32"), ("kernel", "noise:1x9x9:float32:1")):
        vastfft("convert", noise, f"{name}.npy", "--precision", "double")
    truth = scipy.signal.fftconvolve(load("stack.npy"), load("kernel.npy"), "same", axes=(1, 2))
    truth = scipy.signal.resample(scipy.signal.resample(truth, 128, axis=1), 128, axis=2)
    assert relative_error(load("configs/stack.h5"), truth) <= 2e-6
    power = np.genfromtxt("configs/power.csv", delimiter=",", names=True)
    assert np.average(power["power"], weights=power["modes"]) == pytest.approx((1000 / 96) ** 3 / 3, rel=0.02)

    densities = load("configs/welch.h5")
    assert abs(densities[:, 100:].argmax(1) + 100 - 1.024 * (250 + 4 * (np.arange(64) - 32))).max() < 5
    assert densities[:, 450:500].mean() == pytest.approx(0.002, rel=0.05)

    for path in Path("configs/full-size").iterdir():
        plan = vastfft.report("run", path, "--dry-run", "--ranks", 64)
        assert plan["mode"] == "in-memory" and plan["planned_bytes_per_rank"] < 4e9
    assert len(os.listdir("configs/full-size")) == 3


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


def refer(kind, path, target, shape):
    """Writes a file whose array lies in another."""
    with h5py.File(path, "w") as file:
        if kind == "virtual":
            layout = h5py.VirtualLayout(shape, "float64")
            layout[...] = h5py.VirtualSource(target, "data", shape)
            file.create_virtual_dataset("data", layout)
        else:
            file["data"] = h5py.ExternalLink(target, "/data")
    return path


@pytest.mark.parametrize("exists", [False, True])
def test_jobs_are_ordered_by_what_links_and_virtual_datasets_point_to(vastfft, exists):
    values = random_array((200, 300), "float64")
    if exists:
        save("middle.h5", np.ones(values.shape))
    os.symlink("middle.h5", "hop.h5")
    os.symlink("hop.h5", "symbolic.h5")
    files = [write_job("first.toml", save("in.npy", values), "middle.h5", "dct", overwrite=True)]
    for kind in ("virtual", "external", "symbolic"):
        source = "symbolic.h5" if kind == "symbolic" else refer(kind, f"{kind}.h5", "middle.h5", values.shape)
        files.append(write_job(f"{kind}.toml", source, f"{kind}.npy", {"op": "idct", "norm": "backward"}))
    vastfft("run", *files, ranks=2)
    assert all(relative_error(load(Path(file).with_suffix(".npy")), values) < 4e-15 for file in files[1:])


def test_a_reader_far_down_the_list_fails_with_its_writer(vastfft):
    files = [write_job("writer.toml", "absent.npy", save("old.npy", np.ones(4)), overwrite=True)]
    files += [write_job("bad.toml", "noise:8:float32", "never.npy", "ftt")] * 300
    vastfft.error("run", *files, write_job("reader.toml", "old.npy", "stale.npy"))
    assert not os.path.exists("stale.npy")


def test_no_job_replaces_the_file_of_another_in_its_list(vastfft):
    text = Path(write_job("second.toml", "noise:8:float32", "second.npy")).read_text()
    write_job("first.toml", "noise:8x8:float32", "second.toml", {"op": "power", "box": 1}, overwrite=True)
    assert "job file" in vastfft.error("run", "first.toml", "second.toml")
    assert Path("second.toml").read_text() == text and os.path.exists("second.npy")


def rewrite_keeping_size_and_time(path, values):
    facts = os.stat(path)
    with h5py.File(path, "r+") as file:
        file["data"][...] = values
    # The clock of a file system ticks every few milliseconds.
    Path("now").touch()
    wait_until(lambda: os.utime(path, ns=(facts.st_atime_ns, facts.st_mtime_ns)) or is_later(path, "now"))


def is_later(path, other):
    return os.stat(path).st_ctime_ns > os.stat(other).st_ctime_ns


@pytest.mark.parametrize("when", ["as the list runs", "while it is stopped"])
def test_a_finished_job_is_done_again_if_a_file_behind_its_input_changes(vastfft, fault, when):
    save("target.h5", np.ones((4, 4)))
    files = [write_job("first.toml", refer("virtual", "in.h5", "target.h5", (4, 4)), "first.npy", overwrite=True)]
    files += [write_job("second.toml", "first.npy", "second.npy", overwrite=True)]
    files += [write_job("third.toml", "second.npy", "third.npy")]
    running = vastfft.start("run", *files, wrapper=fault("sync:pause:second"))
    wait_until(lambda: os.path.exists("paused"))
    running.process.send_signal(signal.SIGUSR1)
    if when == "as the list runs":
        rewrite_keeping_size_and_time("target.h5", 2)
    os.remove("paused")
    assert running.finish().code == 75
    if when == "while it is stopped":
        rewrite_keeping_size_and_time("target.h5", 2)
    vastfft("run", *files)
    assert (load("third.npy") == 2).all()


@pytest.mark.parametrize("has_changed", [False, True])
def test_a_mark_of_the_first_release_holds_while_its_files_do(vastfft, has_changed):
    with tarfile.open(ROOT / "tests/stored/mark-1.tar.gz") as archive:
        archive.extractall(filter="data")
    # Unpacking cannot restore the inodes.
    path = Path(".first.npy.vastfft-done")
    mark = json.loads(path.read_text())
    for stamp, facts in zip(mark["files"], map(os.stat, ("in.h5", "by.npy", "first.npy")), strict=True):
        stamp |= {"inode": facts.st_ino, "modified": divmod(facts.st_mtime_ns, 10**9)}
    path.write_text(json.dumps(mark))
    if has_changed:
        rewrite_keeping_size_and_time("target.h5", 2)
        assert "exists already" in vastfft.error("run", "first.toml", "second.toml")
    else:
        first, _ = vastfft.report("run", "first.toml", "second.toml")["jobs"]
        assert first == mark["report"] | {"file": "first.toml", "checkpoints": False}
        assert relative_error(load("second.npy"), scipy.fft.dctn(load("first.npy"))) < 1e-6 and not path.exists()
