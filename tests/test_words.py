"""Names from files reach the terminal as text, fixed words are read in any case, and advice suits its reader."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.fft
from harness import BINARY, load, random_array, relative_error, save

# Colour, a forged line, a C1 control, and a change of the direction of writing.
HOSTILE = "a\x1b[31m\nforged\r\x9b\u202e"
STEERING = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e]|^forged", re.MULTILINE)


def shown(finished):
    text = finished.stdout + finished.stderr
    assert not STEERING.search(text), text
    assert max(map(len, text.splitlines())) < 1100
    return text


def test_the_names_in_a_file_are_escaped_and_cut_but_exact_in_json(vastfft):
    names = [HOSTILE, "n" * 20_000, "w " * 10_000]
    with h5py.File("in.h5", "w") as file:
        for name in names:
            file[name] = np.ones((4, 4))
    table = shown(vastfft("info", "in.h5"))
    assert r"/a\u{1b}[31m\nforged" in table and len(table.splitlines()) == 4
    assert r"a\u{1b}" in shown(vastfft("fft", "in.h5", "out.npy", code=2))
    listed = vastfft("info", "in.h5", "--json")
    assert not STEERING.search(listed.stdout)
    assert {array["path"] for array in listed.report["arrays"]} == {f"/{name}" for name in names}


def test_a_files_name_is_escaped_in_plans_summaries_errors_and_queues(vastfft):
    job = ("fft", save(f"{HOSTILE}.npy", np.ones((4, 4))), f"{HOSTILE}.h5")
    shown(vastfft(*job, "--dry-run"))
    assert r"wrote a\u{1b}" in shown(vastfft(*job))
    assert "exists" in shown(vastfft(*job, code=2))
    shown(vastfft(*job, "--norm", HOSTILE, code=2))

    Path(f"{HOSTILE}.toml").write_text('input = "absent\u202e.npy"\noutput = "out.npy"')
    Path("key.toml").write_text(f"{json.dumps(HOSTILE)} = 1")
    assert "2 of 2 jobs failed" in shown(vastfft("run", f"{HOSTILE}.toml", "key.toml", code=2))
    vastfft("submit", "queue", f"{HOSTILE}.toml")
    assert "absent" in shown(vastfft("serve", "queue", "--idle-exit", "0S"))
    assert "absent" in shown(vastfft("status", "queue"))


def test_a_batch_script_holds_a_name_as_text_that_bash_reads_back(vastfft):
    job = ("fft", "noise:8x8:float32", f"{HOSTILE}'{'o' * 200}.h5")
    script = shown(vastfft(*job, "--dry-run", "--sbatch"))
    (line,) = (line for line in script.splitlines() if shlex.quote(str(BINARY)) in line)
    words = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {line}"]).decode().split("\0")
    assert tuple(words[1:4]) == job


def test_fixed_words_are_read_in_any_case(vastfft):
    values = random_array((6, 5), "float64")
    truth = abs(scipy.fft.rfftn(values, (8, 4), norm="ortho"))
    flags = ["--norm", "ORTHO", "--emit", "Abs", "--precision", "Double", "--shape", "8X4", "--memory", "1gib"]
    vastfft("RFFT", save("in.npy", values), "flags.NPY", *flags)
    keys = 'Input = "in.npy"\noutput = "keys.npy"\nemit = "ABS"\n[[Step]]\nop = "RFFT"\nnorm = "Ortho"\nshape = "8X4"'
    Path("job.TOML").write_text(keys)
    vastfft("run", "job.TOML")
    assert relative_error(np.load("flags.NPY"), truth) < 2e-15 and relative_error(load("keys.npy"), truth) < 2e-15
    assert vastfft.report("info", "NOISE:4X4:Complex64")["arrays"][0]["dtype"] == "complex64"
    assert vastfft.report("bench", "8x8", "--dtype", "FLOAT32", "--layout", "Transposed", "--dry-run")["grid"]


@pytest.mark.parametrize(
    ("command", "advice"),
    [("convert noise:4:float32 out.npy", "pass --overwrite"), ("run job.toml", "set overwrite = true")],
)
def test_advice_is_spelt_as_the_job_was_stated(vastfft, command, advice):
    Path("job.toml").write_text('input = "noise:4:float32"\noutput = "out.npy"')
    save("out.npy", np.ones(3))
    assert advice in vastfft.error(*command.split())
