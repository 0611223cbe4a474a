"""`run --each`: a job for each file that matches."""

import os
from pathlib import Path

import h5py
import pytest
import scipy.fft
import zarr
from harness import load, random_array, relative_error, save

VALUES = {number: random_array((6, 8), "float64", number) for number in (1, 2, 10)}
EACH = ("run", "job.toml", "--each", "snap_*.h5")


@pytest.fixture(autouse=True)
def snapshots(vastfft):
    for number, values in VALUES.items():
        save(f"snap_{number}.h5", values, "u")


def write_job(output, *keys, path="job.toml"):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text("\n".join(['input = "{path}:/u"', f'output = "{output}"', *keys, '[[step]]\nop = "fft"']))


def assert_right(find):
    assert all(relative_error(find(number), scipy.fft.fftn(values)) < 1e-15 for number, values in VALUES.items())


def test_it_goes_on_past_a_failure_and_skips_what_is_done_when_run_again(vastfft):
    write_job("{stem}_fft.h5")
    Path("snap_3.h5").write_text("broken")
    error = vastfft.error(*EACH, ranks=2)
    assert "1 of 4 jobs failed" in error and "snap_3.h5" in error
    assert_right(lambda number: load(f"snap_{number}_fft.h5"))
    stamp = os.stat("snap_1_fft.h5").st_ino
    save("snap_3.h5", VALUES[1], "u")
    finished = vastfft(*EACH, "--json")
    assert [job["match"] for job in finished.report["jobs"]] == [f"snap_{number}.h5" for number in (1, 2, 3, 10)]
    assert "3 of the 4 jobs are skipped" in finished.stderr
    assert "4 of the 4 jobs are skipped" in vastfft(*EACH).stderr
    save("snap_2.h5", VALUES[10], "u")
    assert "snap_2_fft.h5 exists already" in vastfft.error(*EACH)
    vastfft(*EACH, "--overwrite")
    assert relative_error(load("snap_2_fft.h5"), scipy.fft.fftn(VALUES[10])) < 1e-15
    assert os.stat("snap_1_fft.h5").st_ino == stamp


@pytest.mark.parametrize(("output", "name"), [("all.h5:/{stem}", "all.h5:/snap_{}"), ("{path}:/v", "snap_{}.h5:/v")])
def test_results_are_gathered_in_one_file_or_added_to_each(vastfft, output, name):
    write_job(output, "append = true", 'compress = "gzip"', "chunks = [3, 8]", "keep_attrs = true")
    vastfft(*EACH, ranks=3)
    assert_right(lambda number: load(*name.format(number).split(":")))
    assert "3 of the 3 jobs are skipped" in vastfft(*EACH).stderr
    file, dataset = name.format(2).split(":")
    with h5py.File(file, "a") as opened:
        del opened[dataset]
    assert "2 of the 3 jobs are skipped" in vastfft(*EACH).stderr
    assert_right(lambda number: load(*name.format(number).split(":")))


@pytest.mark.parametrize(("output", "keys"), [("out_{stem}.h5", []), ("all.h5:/{stem}", ["append = true"])])
def test_a_run_that_is_killed_at_any_sync_is_finished_by_the_next(vastfft, fault, output, keys):
    write_job(output, *keys)
    for after in range(99):
        for path in [*Path().glob("out_*"), *Path().glob("all.h5")]:
            path.unlink()
        if vastfft(*EACH, wrapper=fault("sync:kill:/"), env={"FAULT_AFTER": str(after)}, code=None).code == 0:
            break
        vastfft(*EACH)
        assert_right(lambda number: load(*output.format(stem=f"snap_{number}").split(":")))
    assert 6 < after < 98 and all(path.name.endswith("-done") for path in Path().glob(".*"))


def test_the_pattern_may_be_a_key_and_the_job_file_elsewhere(vastfft):
    write_job("{stem}.zarr", 'each = "../snap_1*.h5"', path="jobs/job.toml")
    assert len(vastfft.report("run", "jobs/job.toml", "--dry-run")["jobs"]) == 2
    vastfft("run", "jobs/job.toml")
    vastfft("run", "jobs/job.toml", "--each", "snap_2.h5")
    assert_right(lambda number: zarr.open_group(f"jobs/snap_{number}.zarr")["data"][...])
    assert "only `vastfft run`" in vastfft.error("submit", "queue", "jobs/job.toml")


def test_a_pattern_that_cannot_be_meant_is_refused_before_any_job(vastfft):
    write_job("out.h5", "overwrite = true")
    assert "would write the same output" in vastfft.error(*EACH)
    assert "no file matches" in vastfft.error("run", "job.toml", "--each", "none_*.h5")
    assert "between quotes" in vastfft.error("run", "job.toml", "--each", "snap_1.h5", "snap_2.h5")
    assert not Path("out.h5").exists()
