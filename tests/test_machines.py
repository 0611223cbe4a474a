"""Nodes and machine files: what a dry run is told of a site, and what `tune` measures."""

import os
import re
from pathlib import Path

import pytest
import scipy.fft
from harness import load, on_rank, random_array, relative_error, save
from jobs import write_job

BENCH = ("bench", "2048x2048x2048", "--dtype", "float64", "--dry-run", "--ranks", 1024, "--ranks-per-node", 64)
JOB = ("fft", "noise:100000x100000:complex64", "out.npy", "--dry-run", "--ranks", 1024)


def machine(text, name="site.toml"):
    Path(name).write_text(text, encoding="utf-8")
    return name


def test_a_dry_run_tells_its_messages_between_nodes(vastfft):
    for report in (vastfft.report(*BENCH), vastfft.report(*JOB, "--ranks-per-node", 64)):
        assert report["message_bytes"] >= 64 << 10 and 0 < report["open_requests"] <= 512
    assert vastfft.report(*JOB, "--ranks-per-node", 1024)["message_bytes"] is None
    assert vastfft.report(*JOB[:-1], 1)["open_requests"] == 0
    assert "--ranks" in vastfft.error(*JOB[:4], "--ranks-per-node", 4)
    assert "--ranks-per-node" not in vastfft(*JOB, "--ranks-per-node", 64, "--sbatch").stdout.split("srun")[-1]


def test_a_report_says_whether_the_job_can_resume(vastfft):
    job = ("fft", "noise:64x64:complex64", "out.npy", "--overwrite")
    assert vastfft.report(*job)["checkpoints"] is False
    assert vastfft.report(*job, env={"VASTFFT_TEST_UNIT_BYTES": "8192"})["checkpoints"] is True
    assert vastfft.report("convert", *job[1:], "--dry-run")["checkpoints"] is True
    stack = vastfft.report("nufft2", "noise:50:float64", "noise:40x16:complex64", "values.npy")
    assert (stack["mode"], stack["checkpoints"]) == ("streamed", False)


def test_a_forecast_follows_the_machine_file(vastfft):
    assumed = vastfft.report(*BENCH)
    assert assumed["rates"] == "assumed" and "assumed" in vastfft(*JOB).stdout
    slow = vastfft.report(*BENCH, "--machine", machine('version = 1\nlink = "125MB/s"\nlatency = "2us"'))
    assert slow["rates"] == "file" and 30 < slow["model_seconds"] / assumed["model_seconds"] < 110
    # As people save it, and named in the other way. The flag outranks the variable.
    variable = {"VASTFFT_MACHINE": machine("\ufeffLink = 1.25e8\r\nlatency = 2e-6\r\n", "other.toml")}
    assert vastfft.report(*BENCH, env=variable) == slow
    assert vastfft.report(*BENCH, "--machine", "site.toml", env={"VASTFFT_MACHINE": "absent"}) == slow

    os.mkdir("jobs")
    machine('file_total = "10MB/s"', "jobs/disks.toml")
    job = write_job("jobs/job.toml", JOB[1], "out.npy", "fft", machine="disks.toml")
    shown = vastfft("run", job, "--dry-run", "--ranks", 1024).stdout
    assert "assumed" not in shown and float(re.search(r"about ([\d.]+) h", shown)[1]) >= 160e9 / 10e6 / 3600 - 0.1


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("lnk = 1e9", "link_nodes"),
        ("link = 12.5", "12.5GB/s"),
        ('link = "100Gb/s"', "Gbit/s"),
        ("link = 12.5GB/s", "line 1"),
        ("memory = -1e9", "memory"),
        ("memory = nan", "memory"),
        ("latency = 2", "2us"),
        ("link_nodes = 0", "1 or more"),
        ('exchange = "ring"', "alltoallv"),
        ("version = 2\nnew = 1", "version 2"),
    ],
)
def test_a_wrong_machine_file_is_one_message(vastfft, text, named):
    message = vastfft.error("fft", "noise:8:float32", "out.npy", "--machine", machine(text))
    assert "site.toml" in message and named in message and os.listdir() == ["site.toml"]


def test_only_the_first_ranks_machine_file_counts(vastfft, logging_messages):
    values = random_array((60, 70), "complex128")
    job = ("fft", save("in.npy", values), "out.npy")
    assert "VASTFFT_MACHINE" in vastfft.error(*job, ranks=2, wrapper=on_rank(0, "env", "VASTFFT_MACHINE=absent"))
    variable = "VASTFFT_MACHINE=" + machine('exchange = "Alltoallv"')
    vastfft(*job, ranks=3, wrapper=(*on_rank(0, "env", variable), *logging_messages))
    assert relative_error(load("out.npy"), scipy.fft.fftn(values)) < 2e-15
    assert "alltoallv" in Path("messages.log").read_text()


def test_ranks_of_a_node_exchange_through_memory_unless_one_cannot_share_it(vastfft, logging_messages):
    def sent_bytes(*limit):
        Path("messages.log").unlink(missing_ok=True)
        wrapper = (*on_rank(1, *limit), *logging_messages) if limit else logging_messages
        for layout in ("natural", "transposed"):
            bench = ("bench", "768x1024", "--dtype", "complex128", "--layout", layout, "--reps", 1)
            assert vastfft.report(*bench, ranks=3, wrapper=wrapper)["estimated_error"] < 1e-14
        return sum(int(line.split()[-1]) for line in Path("messages.log").read_text().splitlines())

    assert sent_bytes() < 10_000 < 768 * 1024 * 16 < sent_bytes("env", "FILE_LIMIT=100000")


def test_tune_writes_a_file_that_jobs_take_and_leaves_nothing_else(vastfft):
    assert "--overwrite" in vastfft.error("tune", machine("mine"))
    assert "absent" in vastfft.error("tune", "new.toml", "--scratch", "absent")
    assert Path("site.toml").read_text() == "mine"
    vastfft("tune", "site.toml", "--overwrite", ranks=2, env={"VASTFFT_MACHINE": "site.toml"})
    assert os.listdir() == ["site.toml"]
    keys = re.findall(r"^(\w+) = ", Path("site.toml").read_text(), re.MULTILINE)
    assert set(keys) == {"version", "levels", "memory", "file_per_rank", "file_per_node"}
    assert vastfft.report(*BENCH, "--machine", "site.toml")["rates"] == "file"
