"""Parts of an input, and stacks of files."""

import os
import shutil
from pathlib import Path

import h5py
import mrcfile
import numpy as np
import pytest
import scipy.fft
import xarray
import zarr
from astropy.io import fits
from harness import load, on_rank, random_array, relative_error, save, widened
from inputs import assert_all_read, assert_all_refused
from jobs import write_job

SHAPE = (13, 70, 61)
UNITS = {"VASTFFT_TEST_UNIT_BYTES": "16384"}


def every_format(vastfft):
    """Names, with what their format's own library reads."""
    real, counts = random_array(SHAPE, "float32"), (1000 * random_array(SHAPE, "float64", 1)).astype("int16")
    np.save("c.npy", random_array(SHAPE, "complex128"))
    np.save("f.npy", np.asfortranarray(counts.astype(">i8") + 2**60))
    with h5py.File("a.h5", "w") as file:
        file["flat"] = real
        file["pair.r"], file["pair.i"] = real, -2 * real
        file.create_dataset("gzip", data=counts, chunks=(4, 9, 16), compression="gzip")
        file.create_dataset("szip", data=real, chunks=(3, 20, 7), compression="szip")
        file.create_dataset("offset", data=counts, chunks=(5, 8, 8), scaleoffset=0)
    zarr.create_array("2.zarr", data=real, chunks=(4, 9, 16), zarr_format=2, order="F")
    zarr.create_array("3.zarr", data=counts, chunks=(2, 9, 16), shards=(6, 27, 32))
    fits.writeto("a.fits", counts.view("uint16"))
    mrcfile.write("a.mrc", real)
    Path("a.bin").write_bytes(b"head" + real.astype(">f4").tobytes())
    os.mkdir("frames")
    for number, frame in enumerate(real):
        with h5py.File(f"frames/f{number}.h5", "w") as file:
            file.create_dataset("image", data=frame, chunks=(9, 16) if number % 2 else None)
    vastfft("convert", "noise:13x70x61:complex64:3", "noise.npy")
    return {
        **{name: np.load(name) for name in ["c.npy", "f.npy"]},
        **{f"a.h5:/{name}": load("a.h5", name) for name in ["flat", "gzip", "szip", "offset"]},
        **{name: zarr.open_array(name)[...] for name in ["2.zarr", "3.zarr"]},
        "a.h5:/pair": real - 2j * real,
        "a.fits": fits.getdata("a.fits"),
        "a.mrc": mrcfile.read("a.mrc"),
        "raw:13x70x61:>f4:4:a.bin": real,
        "frames/*.h5:/image": real,
        "noise:13x70x61:complex64:3": np.load("noise.npy"),
    }


def random_part(random, name, array):
    """A name with one index or two, and what NumPy takes by them."""

    def subscript(length):
        start, stop = (random.choice(["", "", random.integers(-length - 2, length + 2)]) for _ in range(2))
        step = random.choice([1, 1, 1, -1, 2, -2, 3, 11, -17, 40])
        return str(random.integers(-length, length)) if random.random() < 0.2 else f"{start}:{stop}:{step}"

    while True:
        words = [subscript(length) for length in array.shape]
        first = random.integers(len(words) + 1)
        words[first : first + random.integers(2)] = ["..."]
        words.insert(random.integers(len(words) + 1), "None") if random.random() < 0.2 else None
        index = f"[{', '.join(words)}]"
        part = eval(f"array{index}")
        if part.size and part.ndim:
            return random_part(random, name + index, part) if random.random() < 0.1 else (name + index, part)


def test_random_selections_of_every_format_equal_its_own_librarys(vastfft):
    random, arrays = np.random.default_rng(0), every_format(vastfft)
    parts = dict(random_part(random, name, array) for name, array in arrays.items() for _ in range(20))
    assert_all_read(vastfft, arrays | parts, threads=2)


def test_selections_transform_on_any_ranks_in_memory_and_in_passes(vastfft):
    random, modes = np.random.default_rng(1), set()
    for number, (name, array) in enumerate(every_format(vastfft).items()):
        text, part = max((random_part(random, name, array) for _ in range(8)), key=lambda pair: pair[1].size)
        how = {"ranks": 1 + number % 5, "env": UNITS if number % 2 else None}
        modes.add(vastfft.report("fft", text, "out.h5", "--overwrite", **how)["mode"])
        assert relative_error(load("out.h5"), scipy.fft.fftn(widened(part))) < 1e-6, text
    assert len(modes) == 2


@pytest.mark.parametrize("chunks", [None, (10, 20, 20)])
def test_a_hundredth_of_a_file_is_read_with_little_else(vastfft, fault, chunks):
    with h5py.File("big.h5", "w") as file:
        array = file.create_dataset("u", data=random_array((100, 200, 200), "float32"), chunks=chunks)[...]
    flat_only = [] if chunks else ["[7]", "[:, ::100]", "[..., 3:5]", "[..., ::-100]", "[::5, ::10, ::2]"]
    for index in ["[10:30, 40:80, 100:150]", "[:, 20:40, 180:]", *flat_only]:
        logging = {"wrapper": fault("read:log:big.h5"), "env": {"FAULT_ON_ANY_SIZE": "1"}}
        vastfft("convert", f"big.h5:/u{index}", "part.npy", "--overwrite", **logging)
        (log,) = Path().glob("calls-*")
        read = sum(int(line.split()[-1]) for line in log.read_text().splitlines())
        log.unlink()
        assert array.nbytes / 100 <= read <= 0.03 * array.nbytes, index
        np.testing.assert_array_equal(load("part.npy"), eval(f"array{index}"))


def test_large_chunks_that_a_part_cuts_are_read_once(vastfft, fault):
    array = random_array((2600, 2600), "float32")
    zarr.create_array("a.zarr", data=array, chunks=(1300, 1300), compressors=None)
    vastfft("convert", "a.zarr[9:, 9:]", "part.npy", "--threads", 1, wrapper=fault("read:log:a.zarr/c/"))
    (log,) = Path().glob("calls-*")
    assert len(log.read_text().splitlines()) == 4
    np.testing.assert_array_equal(load("part.npy"), array[9:, 9:])


def test_a_name_that_exists_is_taken_as_written(vastfft):
    array = random_array((4, 5), "float64")
    os.mkdir("run[1]")
    for name, factor in [("a", 1), ("a[0]", 2), ("*.npy", 3), ("run[1]/f1", 4), ("run[1]/f2", 5), ("raw:2:f4:a", 6)]:
        with open(name, "wb") as file:
            np.save(file, factor * array)
    with h5py.File("a.h5", "w") as file:
        file.update({"u": array, "u[0]": 2 * array, "T [K]": 3 * array})
    stack = np.stack([4 * array, 5 * array])
    truths = {"a[0]": 2 * array, "a[1]": array[1], "a[0][1]": 2 * array[1], "*.npy": 3 * array, "a [1,]": array[1]}
    truths |= {"a.h5:/u[0]": 2 * array, "a.h5:/u[1]": array[1], "a.h5:/T [K][:2]": 3 * array[:2]}
    truths |= {"run[1]/f?": stack, "run[1]/f[1-9]": stack, "run[1]/f*[1]": stack[1], "raw:2:f4:a": 6 * array}
    assert_all_read(vastfft, truths)
    (listed,) = vastfft.report("info", "run[1]/f*[:, ::2]")["arrays"]
    assert listed["shape"] == [2, 2, 5]


def test_a_bad_index_is_refused(vastfft):
    save("a.npy", random_array((4, 5), "float64"))
    refusals = {"[4]": "outside axis 0, of length 4", "[:, 3:3]": "nothing of axis 1", "[1, 2]": "scalar"}
    refusals |= {"[0, 0, 0]": "is for 3 axes", "[::0]": "step of 0", "[[0, 1]]": "basic", "[..., ...]": "ellipsis"}
    refusals |= {f"[-{10**30}]": "outside", f"[{'None,' * 15}]": "limit is 16"}
    assert_all_refused(vastfft, {f"a.npy{index}": words for index, words in refusals.items()})
    assert "also an input" in vastfft.error("convert", "a.npy[0]", "a.npy", "--overwrite")


def test_a_bad_cell_counts_only_within_the_part_and_by_its_index_there(vastfft):
    array = random_array((6, 7), "float64")
    array[4, 2] = np.nan
    save("a.npy", array)
    assert_all_read(vastfft, {"a.npy[1::2]": array[1::2]})
    assert "index [2, 4]" in vastfft.error("fft", "a.npy[::2, ::-1]", "out.h5")


@pytest.mark.parametrize("name", ["a.nc", "a.zarr"])
def test_coordinates_follow_a_selection(vastfft, name):
    coordinates = {"t": [0, 1, 2, 3, 9, 20], "y": 2.0 + np.arange(8) / 4, "x": [0.0, 1, 2, 3, 4, 8, 9]}
    field = xarray.DataArray(random_array((6, 8, 7), "float64"), coordinates, name="u")
    field.x.attrs["units"] = "m"
    field.to_zarr(name, consolidated=False) if name == "a.zarr" else field.to_netcdf(name, engine="h5netcdf")
    for index in ["[::-2, 1:7:3]", "[4, ::-1, 2:]"]:
        vastfft("convert", f"{name}:/u{index}", "out.h5", "--overwrite")
        xarray.testing.assert_equal(
            xarray.load_dataarray("out.h5", engine="h5netcdf"), eval(f"field{index}").reset_coords(drop=True)
        )
    assert "uneven" in vastfft.error("resample", f"{name}:/u[0]", "fine.h5", "--shape", "16,14")
    vastfft("fft", f"{name}:/u[0, ::2, :5:2]", "spectrum.h5")
    np.testing.assert_allclose(load("spectrum.h5", "freq_y"), np.fft.fftfreq(4, 0.5))
    np.testing.assert_allclose(load("spectrum.h5", "freq_x"), np.fft.fftfreq(3, 2.0))


def test_a_record_follows_a_selection_and_a_stack(vastfft):
    field = random_array((3, 8, 9), "float64")
    save("in.npy", field)
    vastfft("rfft", "in.npy", "s1.h5", "--axes", "1,2", "--norm", "ortho", "--shift")
    shutil.copy("s1.h5", "s2.h5")
    truths = {"s1.h5[1]": field[1], "s1.h5[None, ::2, ::-1]": field[None, ::2], "s?.h5": np.stack([field, field])}
    for name, truth in truths.items():
        vastfft("irfft", name, "back.npy", "--overwrite")
        assert relative_error(load("back.npy"), truth) < 2e-15, name
    for name in ["s1.h5[:, 2:6]", "s1.h5[:, 0]"]:
        assert "cut" in vastfft.error("irfft", name, "back.npy", "--overwrite")
    vastfft("convert", "s1.h5[0, 6:1:-2]", "band.h5")
    np.testing.assert_allclose(load("band.h5", "freq_1"), np.fft.fftshift(np.fft.fftfreq(8))[6:1:-2])
    vastfft("rfft", "in.npy", "s3.h5", "--axes", "1,2")
    assert "s3.h5 records another transform" in vastfft.error("irfft", "s?.h5", "back.npy", "--overwrite")


def test_many_frames_stack_in_natural_order_with_few_open_files(vastfft):
    frames = random_array((300, 6, 5), "float32")
    for number, frame in enumerate(frames):
        os.makedirs(f"run{number // 20}", exist_ok=True)
        save(f"run{number // 20}/f{number}.h5", frame)
    Path("run0/.hidden.h5").touch()
    job = ("fft", "run*/*.h5", "out.h5", "--overwrite", "--axes", 0)
    vastfft(*job, ranks=2, wrapper=("prlimit", "--nofile=128:128"))
    assert relative_error(load("out.h5"), scipy.fft.fft(widened(frames), axis=0)) < 1e-6
    assert "also an input" in vastfft.error("convert", "run*/*.h5[0]", "run3/f61.h5", "--overwrite")
    save("run14/f290.h5", frames[0].T)
    for how in [{"ranks": 3}, {}]:
        assert "run14/f290.h5 has shape 5x6" in vastfft.error(
            *job, *([] if how else ["--dry-run", "--ranks", 9]), **how
        )
    assert_all_refused(
        vastfft, {"run*/*.npy": "no file matches", "**/f1.h5": "not supported", "run*": "run0 is a folder"}
    )


def test_frames_of_several_types_and_formats_are_promoted(vastfft):
    frames = [np.arange(12).reshape(3, 4).astype(dtype) for dtype in ["uint8", "int16", "float32", "complex128"]]
    np.save("f0.npy", frames[0])
    fits.writeto("f1.fits", frames[1])
    mrcfile.write("f2.mrc", frames[2])
    zarr.create_array("f3.zarr", data=frames[3])
    assert_all_read(vastfft, {f"f[0-{last}].*": np.stack(frames[: last + 1]) for last in range(4)})


def test_a_job_waits_for_those_that_write_its_frames_and_parts(vastfft):
    jobs = [write_job(f"{n}.toml", f"noise:300x400:float64:{n}", f"f{n}.npy", "dct") for n in range(2)]
    jobs += [write_job("stack.toml", "f*.npy[:, ::9]", "stack.npy"), write_job("part.toml", "stack.npy[1]", "part.npy")]
    vastfft("run", *jobs, write_job("later.toml", "noise:3:float32", "f2.npy"), ranks=4)
    np.testing.assert_array_equal(load("stack.npy"), np.stack([load("f0.npy"), load("f1.npy")])[:, ::9])
    np.testing.assert_array_equal(load("part.npy"), load("f1.npy")[::9])
    os.remove("f2.npy")
    failing = write_job("bad.toml", "missing.npy", "f7.npy")
    assert "to be written by job 1" in vastfft("run", failing, "stack.toml", "--overwrite", code=None).stderr


@pytest.mark.parametrize(("name", "changed"), [("f*.npy[:, 1:]", "f7.npy"), ("a.zarr[:, 1:]", "a.zarr/c/7/0")])
def test_a_job_resumes_only_while_its_frames_or_chunks_are_unchanged(vastfft, fault, name, changed):
    field = random_array((60, 250), "complex128")
    zarr.create_array("a.zarr", data=field, chunks=(4, 250), compressors=None)
    for number, row in enumerate(field):
        np.save(f"f{number}.npy", row)
    env, job = UNITS | {"FAULT_ON_ANY_SIZE": "1"}, ("fft", name, "out.h5", "--threads", 1)
    stopping = {"wrapper": on_rank(0, *fault("write:stop:scratch")), "env": env, "code": 75}
    vastfft(*job, **stopping)
    assert "is another one" in vastfft.error("fft", name.replace("1:", ":-1"), *job[2:], env=env)
    assert vastfft.report(*job, env=env)["resumed"]
    assert relative_error(load("out.h5"), scipy.fft.fftn(field[:, 1:])) < 5e-15
    os.remove("out.h5")
    vastfft(*job, **stopping)
    Path(changed).write_bytes(Path(changed).read_bytes()[:-8] + bytes(8))
    assert "has changed" in vastfft.error(*job, env=env)
