"""Adding datasets to an HDF5 file, which nothing may harm."""

import json
import os
import shutil
import time
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
import scipy.fft
import xarray
from harness import load, on_rank, random_array, relative_error, save, wait_until

OLD = {f"old{number}": random_array((6, 9), "float64", number) for number in range(8)}
EVERY_CALL = {"FAULT_ON_ANY_SIZE": "1"}
UNITS = {"VASTFFT_TEST_UNIT_BYTES": "65536"}
# Eight names fill a node of the older kind of group, and are the most that the newer kind keeps in its header.
KINDS = {
    "earliest": {"libver": "earliest"},
    "latest": {"libver": "latest", "track_order": True},
    "user block": {"userblock_size": 1024},
    "free space": {"fs_strategy": "fsm", "fs_persist": True},
    "pages": {"fs_strategy": "page", "fs_persist": True, "fs_page_size": 16384},
}
KILLS = int(os.environ.get("VASTFFT_TEST_KILLS", "100"))


def make(kind="earliest", path="run.h5"):
    with h5py.File(path, "w", **KINDS[kind]) as file:
        file["hole"] = np.ones(9000)
        for number, (name, values) in enumerate(OLD.items()):
            file.create_dataset(name, data=values, compression="gzip" if number % 2 else None).attrs["n"] = number
        del file["hole"]


def assert_old_is_whole():
    with h5py.File("run.h5") as file:
        for number, (name, values) in enumerate(OLD.items()):
            assert np.array_equal(file[name], values) and file[name].attrs["n"] == number
        file.visititems(lambda _, item: item[...].size and None if isinstance(item, h5py.Dataset) else None)


def hidden():
    return sorted(path.name for path in Path().glob(".*"))


@pytest.mark.parametrize("kind", KINDS)
def test_datasets_join_any_kind_of_file_which_stays_writable(vastfft, kind):
    make(kind)
    inode, ranks = os.stat("run.h5").st_ino, 2 if kind == "earliest" else 1
    vastfft("rfft", "run.h5:/old1", "run.h5:/a/b/spectrum", "--append", "--compress", "gzip", ranks=ranks)
    vastfft("irfft", "run.h5:/a/b/spectrum", "run.h5:/back", "--append", ranks=ranks)
    with h5py.File("run.h5", "a") as file:
        file["later"] = np.arange(5000)
    assert_old_is_whole()
    assert relative_error(load("run.h5", "a/b/spectrum"), scipy.fft.rfftn(OLD["old1"])) < 1e-15
    assert relative_error(load("run.h5", "back"), OLD["old1"]) < 1e-15
    assert hidden() == [] and os.stat("run.h5").st_ino == inode


@pytest.mark.parametrize("is_empty", [False, True])
def test_a_file_that_is_missing_or_empty_is_made(vastfft, is_empty):
    if is_empty:
        Path("run.h5").touch()
    vastfft("convert", save("in.npy", OLD["old0"]), "run.h5", "--append")
    assert np.array_equal(load("run.h5"), OLD["old0"]) and hidden() == []


def test_a_netcdf_file_gets_variables_that_share_its_dimensions(vastfft):
    values, x = random_array((3, 20), "float64"), np.arange(20, dtype="float32") * np.float32(0.1)
    coordinates = {"x": ("x", x, {"units": "m"}), "site": ["a", "b", "c"]}
    xarray.Dataset({"u": (("site", "x"), values)}, coordinates).to_netcdf("run.nc", engine="netcdf4")
    vastfft("dct", "run.nc:/u", "run.nc:/c", "--axes", 1, "--append")
    vastfft("dct", "run.nc:/u", "run.nc:/d", "--axes", 1, "--append", "--compress", "gzip", "--norm", "ortho")
    vastfft("idct", "run.nc:/c", "run.nc:/back", "--append")
    vastfft("dct", "run.nc:/u", "run.nc:/short", "--axes", 1, "--shape", 7, "--append")
    vastfft("dct", "run.nc:/u", "run.nc:/short", "--axes", 1, "--shape", 9, "--append", "--overwrite")
    for engine in ("netcdf4", "h5netcdf"):
        with xarray.open_dataset("run.nc", engine=engine) as found:
            dimensions = {name: found[name].dims[1] for name in found}
            assert dimensions == {"u": "x", "back": "x", "c": "freq_x", "d": "freq_x", "short": "freq_x_"}
            assert found["short"].shape == (3, 9) and found["d"]["site"].values.tolist() == ["a", "b", "c"]
            assert relative_error(found["back"], values) < 1e-15
    with netCDF4.Dataset("run.nc", "a") as file:
        file.createVariable("later", "f8", ("x",))[:] = 1


def test_only_a_dataset_that_is_no_input_is_replaced_and_only_when_asked(vastfft):
    make()
    with h5py.File("run.h5", "a") as file:
        file["group/x"], file["alias"] = np.arange(4.0), h5py.SoftLink("/old0")
        file["group/x"].make_scale()
        file["elsewhere"] = h5py.ExternalLink(save("other.h5", np.ones(3), "g/data"), "/g")
    before = Path("run.h5").read_bytes()
    job = ("fft", "run.h5:/old0", "--append")
    assert "run.h5:/old1 exists already" in vastfft.error(*job, "run.h5:/old1")
    refusals = {"old0": "also an input", "alias": "also an input", "group": "is a group", "group/x": "coordinates"}
    refusals |= {"old1/inner": "not a group", "elsewhere/new": "another file"}
    for name, words in refusals.items():
        assert words in vastfft.error(*job, f"run.h5:/{name}", "--overwrite")
    assert "--append" in vastfft.error("fft", "run.h5:/old0", "run.h5:/new")
    Path("notes.h5").write_text("not HDF5")
    assert "not an HDF5 file" in vastfft.error(*job, "notes.h5", "--overwrite")
    assert Path("run.h5").read_bytes() == before and hidden() == []
    with h5py.File("run.h5", "a"):
        assert "open for writing" in vastfft.error("fft", "noise:4:float32", "run.h5:/new", "--append")
    vastfft(*job, "run.h5:/old1", "--overwrite")
    assert relative_error(load("run.h5", "old1"), scipy.fft.fftn(OLD["old0"])) < 1e-15


@pytest.mark.parametrize("effect", ["kill", "quota"])
@pytest.mark.parametrize(("call", "kind"), [("write", "earliest"), ("write", "latest"), ("sync", "free space")])
def test_a_kill_or_a_full_disk_at_any_write_or_sync_harms_nothing(vastfft, fault, effect, call, kind):
    make(kind, "first.h5")
    job = ("fft", save("in.npy", OLD["old0"]), "run.h5:/new", "--append", "--chunks", "3,9")
    for after in range(100):
        shutil.copy("first.h5", "run.h5")
        env = EVERY_CALL | {"FAULT_AFTER": str(after)}
        finished = vastfft(*job, wrapper=fault(f"{call}:{effect}:run.h5"), env=env, code=None)
        assert_old_is_whole()
        if finished.code == 0:
            break
        if effect == "quota":
            assert finished.code == 1 and "disk is full" in finished.error
            assert os.path.getsize("run.h5") == os.path.getsize("first.h5") and "new" not in h5py.File("run.h5")
        else:
            vastfft(*job, "--overwrite")
            assert_old_is_whole()
            assert relative_error(load("run.h5", "new"), scipy.fft.fftn(OLD["old0"])) < 1e-15
    assert 3 < after < 99 and hidden() == []


def test_kills_at_random_moments_leave_every_dataset_whole(vastfft):
    make("latest")
    values, random = random_array((200, 300), "float64"), np.random.default_rng(0)
    truth = scipy.fft.rfftn(values)
    job = ("rfft", save("in.npy", values), "--append", "--compress", "gzip", "--threads", 1)
    seconds = vastfft(*job, "run.h5:/first").seconds
    for number in range(KILLS):
        running = vastfft.start(*job, f"run.h5:/new{number}")
        time.sleep(random.uniform(0, 1.2 * seconds))
        running.kill()
        running.finish()
        with h5py.File("run.h5") as file:
            assert all(np.array_equal(file[name], old) for name, old in OLD.items())
            assert f"new{number}" not in file or relative_error(file[f"new{number}"], truth) < 1e-15
    vastfft(*job, "run.h5:/last")
    with h5py.File("run.h5") as file:
        added = [name for name in file if not name.startswith(("old", "freq"))]
        assert all(relative_error(file[name], truth) < 1e-15 for name in added)
        assert os.path.getsize("run.h5") < (len(added) + 1) * 1.1 * truth.nbytes


def test_the_next_job_undoes_a_link_that_a_failed_node_left_half_made(vastfft, fault):
    make("latest")
    job, undo = ("fft", "noise:8x8:complex64", "run.h5:/new", "--append"), Path(".run.h5.vastfft-undo")
    for after in range(9):
        make("latest")
        vastfft(*job, wrapper=fault("sync:kill:run.h5$"), env={"FAULT_AFTER": str(after)}, code=None)
        if undo.exists():
            break
    patches = json.loads(undo.read_text())["patches"]
    with open("run.h5", "r+b") as file:
        at, old, _ = patches[0]
        file.seek(at)
        file.write(bytes(old))
    with pytest.raises((OSError, KeyError, RuntimeError)):
        assert_old_is_whole()
    vastfft("fft", "run.h5:/old0", "run.h5:/other", "--append")
    assert_old_is_whole()
    assert "new" not in h5py.File("run.h5") and not undo.exists()


@pytest.mark.parametrize("source", ["in.npy", "run.h5:/old0"])
def test_jobs_that_append_at_once_take_turns(vastfft, fault, source):
    make()
    save("in.npy", OLD["old0"])
    first = vastfft.start("fft", source, "run.h5:/0", "--append", wrapper=fault("sync:pause:run.h5$"))
    wait_until(Path("paused").exists)
    assert_old_is_whole()
    with pytest.raises(BlockingIOError):
        h5py.File("run.h5", "a")
    others = [vastfft.start("fft", source, f"run.h5:/{ranks}", "--append", ranks=ranks) for ranks in (1, 2)]
    assert "another job is writing run.h5:/0" in vastfft.error("fft", "in.npy", "run.h5:/0", "--append")
    os.remove("paused")
    assert [running.finish().code for running in (first, *others)] == [0, 0, 0]
    assert_old_is_whole()
    assert all(relative_error(load("run.h5", name), scipy.fft.fftn(OLD["old0"])) < 1e-15 for name in "012")
    assert hidden() == []


def test_a_file_that_another_program_writes_meanwhile_is_left_to_it(vastfft, fault):
    make()
    job = ("fft", "noise:64x64:complex64", "run.h5:/new", "--append")
    running = vastfft.start(*job, wrapper=fault("sync:pause:run.h5$"), env={"FLOCK": "local"})
    wait_until(Path("paused").exists)
    with h5py.File("run.h5", "a") as file:
        file["theirs"] = np.arange(20000)
    os.remove("paused")
    assert "another program has written" in running.finish().error
    assert_old_is_whole()
    assert np.array_equal(load("run.h5", "theirs"), np.arange(20000))


@pytest.mark.parametrize("at", ["write:stop:scratch", "write:stop:run.h5$", "write:quota:run.h5$"])
def test_an_out_of_core_job_that_appends_to_its_input_resumes(vastfft, fault, at):
    values = random_array((240, 250), "complex128")
    job = ("fft", f"{save('run.h5', values, 'u')}:/u", "run.h5:/v", "--append", "--chunks", "2,5")
    code = 1 if "quota" in at else 75
    vastfft(*job, ranks=2, env=UNITS | EVERY_CALL, wrapper=on_rank(1, *fault(at)), code=code)
    assert list(h5py.File("run.h5")) == ["u"]
    assert vastfft.report(*job, ranks=2, env=UNITS)["resumed"]
    assert relative_error(load("run.h5", "v"), scipy.fft.fftn(values)) < 2e-15
    assert np.array_equal(load("run.h5", "u"), values) and hidden() == []


def test_a_dry_run_tells_of_an_output_that_exists_and_shows_the_plan(vastfft):
    make()
    job = ("fft", "noise:8x8:complex64", "--dry-run")
    for output in (["run.h5"], ["run.h5:/old0", "--append"], ["run.h5", "--ranks", 4]):
        text = vastfft(*job, *output).stdout
        assert "exists already" in text and "--overwrite" in text and "in-memory" in text
    assert "would be replaced" in vastfft(*job, "run.h5:/old0", "--append", "--overwrite").stdout
    assert vastfft.report(*job, "run.h5")["output_exists"]
    assert not vastfft.report(*job, "run.h5:/new", "--append")["output_exists"]
    assert os.listdir() == ["run.h5"]
