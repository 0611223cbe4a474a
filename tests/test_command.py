"""What the command prints: help, progress, summaries, reports and batch scripts."""

import contextlib
import os
import pty
import re
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import BINARY, ROOT, load, random_array, save

JOB = ("fft", "noise:64x48:complex64", "out.h5")


def commands(vastfft):
    listing = vastfft("--help").stdout.split("Commands:")[1].split("\n\n")[0]
    return sorted(set(re.findall(r"^  (\w+)", listing, re.MULTILINE)) - {"help"})


def test_the_reference_has_every_command_and_flag(vastfft):
    reference = (ROOT / "docs/command.md").read_text()
    assert "irfft" in commands(vastfft)
    for command in commands(vastfft):
        assert re.search(rf"`{command}[` ]", reference), command
        for flag in re.findall(r"^ +(?:-\w, )?(--[a-z-]+)", vastfft(command, "--help").stdout, re.MULTILINE):
            assert re.search(rf"{flag}(?![a-z-])", reference), f"{command} {flag}"


@pytest.mark.any_mpi
def test_the_version_names_the_mpi_the_hdf5_and_the_simd_once(vastfft):
    pattern = r"vastfft [\d.]+\nMPI: +\D*MPI\D*\d.*\nHDF5: +\d[\d.]+.*\nSIMD: +(none|neon|avx2|avx512)\n"
    assert re.fullmatch(pattern, vastfft("--version", ranks=2).stdout)


def test_bash_completes_commands_flags_and_their_values(vastfft):
    Path("completions").write_text(vastfft("completions", "bash").stdout)

    def offered(*words):
        script = 'source completions; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))'
        script += '; _vastfft vastfft "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[*]}"'
        return subprocess.check_output(["bash", "-c", script, "bash", "vastfft", *words], text=True).split()

    assert offered("irf") == ["irfft"]
    assert offered("fft", "--overw") == ["--overwrite"]
    assert offered("fft", "--norm", "o") == ["ortho"]
    assert all("irfft" in vastfft("completions", shell).stdout for shell in ("zsh", "fish"))


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--norm both", "ortho"),
        ("--axes 0,x", "--axes"),
        ("--axes 2", "axis"),
        ("--shape 0,4", "--shape"),
        ("--shape 4,4,4", "3"),
        ("--memory lots", "4GiB"),
        ("--memory 99999999PB", "4GiB"),
        ("--threads 0", "--threads"),
        ("--grid 4x8", "grid"),
        ("--ranks 4", "--dry-run"),
        ("--dry-run --node-cores 4", "--node-memory"),
        ("--type 2", "--type"),
        ("extra.h5", "extra.h5"),
    ],
)
def test_a_wrong_flag_is_named_and_nothing_is_written(vastfft, flags, named):
    finished = vastfft(*JOB, *flags.split(), code=2)
    assert named in finished.error
    assert finished.stdout == "" and os.listdir() == []


def test_no_command_and_a_name_that_is_not_text_are_wrong_usage(vastfft):
    assert "irfft" in vastfft.error()
    assert "UTF-8" in vastfft.error("fft", b"\xff.npy", "out.h5")


def test_an_output_is_replaced_only_on_request(vastfft):
    save("out.h5", np.arange(3.0))
    assert "--overwrite" in vastfft.error(*JOB)
    assert load("out.h5").tolist() == [0, 1, 2]
    vastfft(*JOB, "--overwrite")
    assert load("out.h5").shape == (64, 48)


@pytest.mark.any_mpi
def test_a_log_gets_a_few_plain_lines_and_one_summary(vastfft):
    finished = vastfft(*JOB, ranks=3)
    assert 2 <= len(finished.stderr.splitlines()) <= 8
    assert "\r" not in finished.stderr and "\x1b" not in finished.stderr
    summary = (
        r"wrote out.h5: 64x48 complex64\n.* on 3 ranks.*\n.*read .*transform .*write .*\n.*peak .*\n.*error \d.*\n"
    )
    assert re.fullmatch(summary, finished.stdout)


@pytest.mark.parametrize("ranks", [1, pytest.param(2, marks=pytest.mark.any_mpi)])
def test_a_terminal_gets_a_bar(vastfft, ranks):
    reader, terminal = pty.openpty()
    running = vastfft.start(*JOB, ranks=ranks, env={"TERM": "xterm"}, stderr=terminal)
    os.close(terminal)
    assert running.finish().code == 0
    shown = b""
    with contextlib.suppress(OSError), open(reader, "rb", buffering=0) as screen:
        while piece := screen.read(4096):
            shown += piece
    assert re.search(rb"\[[=> ]{20,}\] +\d+%", shown)


def test_quiet_prints_nothing(vastfft):
    finished = vastfft(*JOB, "--quiet", ranks=2)
    assert (finished.stdout, finished.stderr) == ("", "")


def test_json_is_one_object_with_the_promised_keys(vastfft):
    planned = {"shape", "dtype", "ranks", "grid", "mode", "exchanges", "planned_bytes_per_rank", "scratch_bytes"}
    assert set(vastfft.report(*JOB, "--dry-run")) >= planned
    assert os.listdir() == []
    report = vastfft.report(*JOB, ranks=2)
    assert set(report) >= planned | {"peak_bytes_per_rank", "estimated_error", "resumed", "seconds"}
    assert set(report["seconds"]) == {"read", "transform", "write", "total"}


def test_a_report_that_cannot_be_printed_is_a_failure(vastfft):
    with open("/dev/full", "w") as full:
        assert "standard output" in vastfft.error(*JOB, "--dry-run", stdout=full, code=1)


def test_info_lists_the_arrays_once(vastfft):
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("scan/counts", (6, 512), "uint16", chunks=(2, 64), compression="gzip")
        file["field"] = random_array((3, 4), "complex64")
    lines = [line.split() for line in vastfft("info", "in.h5", ranks=2).stdout.splitlines()]
    assert len(lines) == 3
    assert ["/scan/counts", "6x512", "uint16", "6.0", "KiB", "2x64"] in [line[:6] for line in lines]
    assert sorted(array["shape"] for array in vastfft.report("info", "in.h5")["arrays"]) == [[3, 4], [6, 512]]


def test_convert_keeps_the_type_unless_a_precision_is_given(vastfft):
    values = np.arange(-30, 33, dtype="int16").reshape(7, 9)
    vastfft("convert", save("in.npy", values), "same.h5:/deep/path", ranks=2)
    vastfft("convert", "in.npy", "single.npy", "--precision", "single")
    same, single = load("same.h5", "deep/path"), load("single.npy")
    assert (same.dtype, single.dtype) == ("int16", "float32")
    assert np.array_equal(same, values) and np.array_equal(single, values)


@pytest.mark.parametrize(("dtype", "layout"), [("complex64", "natural"), ("float64", "transposed")])
def test_bench_times_a_checked_transform(vastfft, dtype, layout):
    report = vastfft.report("bench", "64x32x16", "--dtype", dtype, "--layout", layout, "--reps", 3, ranks=2)
    assert 0 < report["min_seconds"] <= report["median_seconds"] <= report["max_seconds"]
    assert report["plan_seconds"] > 0 and 0 < report["estimated_error"] < 1e-5
    assert 64 * 32 * 16 * 8 / 2 <= report["share_bytes"] < report["peak_rss_bytes"]


def test_a_batch_script_asks_for_what_the_plan_needs(vastfft):
    job = ("fft", "noise:100000x100000:complex64", "out.h5", "--dry-run", "--node-cores", 32, "--node-memory", "64GiB")
    report, script = vastfft.report(*job), vastfft(*job, "--sbatch").stdout
    asked = dict(re.findall(r"^#SBATCH --([a-z-]+)=?(.*)", script, re.MULTILINE))
    nodes, per_node, threads = (int(asked[name]) for name in ("nodes", "ntasks-per-node", "cpus-per-task"))
    assert nodes == 2 and int(asked["ntasks"]) == report["ranks"] <= nodes * per_node and per_node * threads <= 32
    assert per_node * report["planned_bytes_per_rank"] <= int(asked["mem"].removesuffix("M")) << 20 <= 64 << 30
    assert {"time", "signal", "requeue"} <= set(asked)
    assert str(BINARY) in script and "--dry-run" not in script and "--node-" not in script
    subprocess.run(["shellcheck", "-"], input=script, text=True, check=True)


def test_without_the_right_to_install_the_demo_says_what_is_needed(tmp_path):
    # A machine that has a shell and apt, but no compiler and no MPI, and on which apt refuses.
    for name in ("bash", "dirname", "env", "grep", "sed", "sort"):
        (tmp_path / name).symlink_to(subprocess.check_output(["which", name], text=True).strip())
    (tmp_path / "apt-get").symlink_to("/bin/false")
    done = subprocess.run([ROOT / "launch/demo"], env={"PATH": tmp_path}, capture_output=True, text=True)
    assert done.returncode == 2
    assert re.search(r"apt-get install build-essential .*libopenmpi-dev .*openmpi-bin", done.stderr)
