"""The step select, and propagation to a list of distances, against NumPy and the definition."""

import random
from pathlib import Path

import h5py
import numpy as np
import pytest
import references
import scipy.fft
import scipy.signal
from harness import ROOT, load, on_rank, random_array, relative_error
from jobs import write_job

IN_PASSES = {"VASTFFT_TEST_UNIT_BYTES": "4096"}
WAYS = [(1, {}), (2, {}), (3, IN_PASSES), (4, {}), (5, {}), (1, IN_PASSES)]
WAVELENGTH = 633e-9


def random_index(draw, shape):
    subscripts = []
    for length in shape:
        start, step = draw.randrange(length), draw.choice([1, 1, 1, 2, -1, -3])
        stop = draw.randint(start + 1, length) if step > 0 else ""
        subscripts.append(draw.choice([":", f"{start}:{stop}:{step}", f"{start}:{stop}:{step}", str(start - length)]))
    if draw.random() < 0.3 or not any(":" in subscript for subscript in subscripts):
        subscripts.insert(draw.randint(0, len(shape)), "None")
    return f"[{', '.join(subscripts)}]"


def random_step(draw, array, name):
    """A step that leaves samples, with its result."""
    axis, seed = draw.randrange(array.ndim), draw.randrange(1000)
    match draw.choice(["select", "select", "filter", "formula", "multiply", "convolve", "resample", "propagate"]):
        case "filter":
            steps = [{"op": "fft", "axes": axis}, {"op": "multiply", "formula": f"2 + sin(k{axis} > 0)"}, "ifft"]
            factor = 2 + np.sin(1.0 * (np.fft.fftfreq(array.shape[axis]) > 0))
            spectrum = scipy.fft.fft(array, axis=axis) * factor.reshape(-1, *[1] * (array.ndim - 1 - axis))
            return steps, scipy.fft.ifft(spectrum, axis=axis)
        case "formula":
            # With no spacing, the middle of the array as it is at this step is at 0.
            x = (np.arange(array.shape[axis]) - array.shape[axis] // 2).reshape(-1, *[1] * (array.ndim - 1 - axis))
            return [{"op": "multiply", "formula": f"2 + sin(x{axis})"}], array * (2 + np.sin(x))
        case "multiply":
            other = random_array([draw.choice([1, n, n]) for n in array.shape[axis:]], "float64", seed)
            np.save(name, other)
            return [{"op": "multiply", "with": name}], array * other
        case "convolve":
            shape = [3 if own == axis else draw.choice([1, n]) for own, n in enumerate(array.shape)]
            np.save(name, kernel := random_array(shape, "float64", seed))
            return [{"op": "convolve", "with": name, "axes": axis}], references.convolve(array, kernel, axes=[axis])
        case "resample" if array.shape[axis] > 1:
            return [{"op": "resample", "shape": 9, "axes": axis}], scipy.signal.resample(array, 9, axis=axis)
        case "propagate" if 2 <= array.ndim <= 3 and min(array.shape[-2:]) > 1:
            distances = draw.sample([0, 1e-5, -2e-5, 9e-5, 4e-4, -1e-3], draw.randint(1, 3))
            step = {"op": "propagate", "wavelength": WAVELENGTH, "pitch": "2um", "distance": distances}
            return [step], np.array([references.propagate(array, WAVELENGTH, 2e-6, z) for z in distances])
    index = random_index(draw, array.shape)
    return [{"op": "select", "index": index}], eval(f"array{index}")


@pytest.mark.parametrize(("ranks", "env"), WAYS)
def test_random_jobs_with_selections_equal_numpy(vastfft, ranks, env):
    draw, truths = random.Random(f"{ranks}{env}"), {}
    for number in range(40):
        shape = [draw.randint(3, 20) for _ in range(draw.randint(1, 3))]
        np.save(f"in{number}.npy", truth := random_array(shape, draw.choice(["float64", "complex128"]), number))
        steps = []
        for place in range(draw.randint(1, 5)):
            more, truth = random_step(draw, truth, f"with{number}-{place}.npy")
            steps += more
            # The planes' coordinates are the distances, which a resampling or a convolution may need to be even.
            if "distance" in more[0]:
                break
        for _ in range(draw.randint(0, 2)):
            index = random_index(draw, truth.shape)
            steps, truth = [*steps, {"op": "select", "index": index}], eval(f"truth{index}")
        output, keys = draw.choice([("npy", {}), ("h5", {}), ("h5", {"compress": "gzip"})])
        write_job(f"{number}.toml", f"in{number}.npy", f"{number}.{output}", *steps, grid=[ranks], **keys)
        truths[Path(f"{number}.{output}")] = truth
    vastfft("run", *(path.with_suffix(".toml") for path in truths), ranks=ranks, env=env)
    for path, truth in truths.items():
        assert relative_error(load(path), truth) < 1e-10, path.with_suffix(".toml").read_text()


@pytest.mark.parametrize(("ranks", "env"), [(1, {}), (2, {"VASTFFT_TEST_UNIT_BYTES": "65536"}), (3, {})])
def test_lists_of_distances_and_a_pitch_for_each_axis_follow_the_definition(vastfft, ranks, env):
    cases = [
        ((48, 40), (2e-6, 2e-6), [1e-4, 0, -2e-4]),
        ((48, 40), (3e-6, 1e-6), [5e-5, 4e-4, -6e-4, 3e-3, 0.1]),
        ((40, 48), (1e-6, 3e-6), [4e-4, 3e-3]),
        ((2, 96, 100), (2e-6, 1.5e-6), [0.02, -0.05, 0.3]),
        ((24, 30), (1e-7, 3e-7), [1e-7, 8e-7, 5e-6]),
        ((1, 64), (2e-6, 2e-6), [1e-4, 1e-2]),
    ]
    truths = []
    for number, (shape, pitch, distances) in enumerate(cases):
        np.save(f"in{number}.npy", field := random_array(shape, ["float64", "complex128"][number % 2]))
        step = {"op": "propagate", "wavelength": WAVELENGTH, "distance": distances}
        after = [{"op": "multiply", "formula": "1 + (x1 > 0)"}, {"op": "fft", "axes": 0}][: number % 3]
        keys = {"spacing": [1, *pitch][-len(shape) :], "grid": [ranks]}
        write_job(f"{number}.toml", f"in{number}.npy", f"{number}.h5", step, *after, **keys)
        truth = np.array([references.propagate(field, WAVELENGTH, pitch, z) for z in distances])
        truth[:, shape[0] // 2 + 1 :] *= 2 if after else 1
        truths.append(scipy.fft.fft(truth, axis=0) if len(after) == 2 else truth)
    vastfft("run", *(f"{number}.toml" for number in range(len(cases))), ranks=ranks, env=env)
    for number, truth in enumerate(truths):
        assert max(map(relative_error, load(f"{number}.h5"), truth)) < 1e-9, cases[number]


def scales(path):
    with h5py.File(path) as file:
        return [axis[0][...] for axis in file["data"].dims]


def test_the_pitch_comes_from_the_scales_and_the_coordinates_follow(vastfft):
    vastfft("convert", "formula:32x40:complex128:exp(-(r/9um)^2)", "in.h5", "--spacing", "2um,1um")
    step = {"op": "propagate", "wavelength": "633nm", "distance": ["10um", "20um", "50um", "90um"]}
    vastfft("run", write_job("job.toml", "in.h5", "out.h5", step, {"op": "select", "index": "[1:, 20:10:-3, 4:6]"}))
    truth = [references.propagate(load("in.h5"), WAVELENGTH, (2e-6, 1e-6), z) for z in (2e-5, 5e-5, 9e-5)]
    assert relative_error(load("out.h5"), np.array(truth)[:, 20:10:-3, 4:6]) < 1e-11
    for found, wanted in zip(scales("out.h5"), ([20, 50, 90], [8, 2, -4, -10], [-16, -15]), strict=True):
        assert np.allclose(found * 1e6, wanted)

    light = ("propagate", "noise:8x8:complex64", "light.npy", "--wavelength", "633nm", "--distance")
    assert "--pitch" in vastfft.error(*light, "1mm")
    assert "decimals after a point" in vastfft.error(*light, "1,5mm", "--pitch", "1um")
    assert vastfft.report(*light, "1mm,", "--pitch", "1um,2um")["shape"] == [1, 8, 8]


def test_long_lines_are_thinned_and_welch_takes_and_gives_selections(vastfft):
    np.save("in.npy", signal := random_array((2, 300_000), "float64"))
    spectrum, rfft = scipy.fft.rfft(signal), {"op": "rfft", "axes": 1}
    welch = {"op": "welch", "segment": 64}

    def select(index):
        return {"op": "select", "index": index}

    cases = [
        ([rfft, select("[:, ::-2]")], spectrum[:, ::-2]),
        ([rfft, select("[1, 5::100]"), {"op": "multiply", "formula": "2"}], 2 * spectrum[1, 5::100]),
        ([rfft, select("[0, :9]"), {"op": "multiply", "formula": "k"}], spectrum[0, :9] * np.arange(9) * np.pi / 15e4),
        (
            [select("[1, 7:5000]"), welch, select("[None, 3::2]")],
            references.welch(signal[1, 7:5000], 64)[1][None, 3::2],
        ),
    ]
    jobs = [write_job(f"{number}.toml", "in.npy", f"{number}.npy", *case[0]) for number, case in enumerate(cases)]
    vastfft("run", *jobs)
    for number, (_, truth) in enumerate(cases):
        assert relative_error(load(f"{number}.npy"), truth) < 1e-13, number
    assert "last step" in vastfft.error("run", write_job("a.toml", "in.npy", "a.npy", rfft, select("[:, ::2]"), "fft"))
    assert "step 2" in vastfft.error("run", write_job("a.toml", "in.npy", "a.npy", rfft, select("[2]")))


def test_later_steps_take_a_cut_spectrum_as_it_stands_and_summaries_take_a_slice(vastfft):
    np.save("in.npy", field := random_array((3, 12, 15), "float64"))
    np.save("other.npy", other := random_array((3, 12), "float64", 1))
    centred = np.fft.fftshift(scipy.fft.fft2(field, norm="ortho"), (1, 2))

    def cut(forward, index, *after):
        return [{"axes": [1, 2], **forward}, {"op": "select", "index": index}, *after]

    cases = [
        (cut({"op": "rfft"}, "[1, :, :5]", "irfft"), scipy.fft.irfft2(scipy.fft.rfft2(field)[1, :, :5])),
        (cut({"op": "rfft"}, "[:, 0]", "irfft"), scipy.fft.irfft(scipy.fft.rfft2(field)[:, 0], 15)),
        (cut({"op": "fft"}, "[:, ::2]", "ifft"), scipy.fft.ifft2(scipy.fft.fft2(field)[:, ::2])),
        (
            cut({"op": "fft", "shift": True, "norm": "ortho"}, "[:, 3:9, 5:10]", "ifft"),
            scipy.fft.ifft2(np.fft.ifftshift(centred[:, 3:9, 5:10], (1, 2)), norm="ortho"),
        ),
    ]
    vastfft("run", *(write_job(f"{n}.toml", "in.npy", f"{n}.npy", *case[0]) for n, case in enumerate(cases)))
    for number, (_, truth) in enumerate(cases):
        assert relative_error(load(f"{number}.npy"), truth) < 1e-14, number
    jumping = cut({"op": "fft"}, "[:, ::2]", {"op": "multiply", "formula": "k1"})
    assert "jump" in vastfft.error("run", write_job("a.toml", "in.npy", "a.npy", *jumping))

    power = {"op": "power", "box": 1, "taper": "hann", "cross": "other.npy", "bins": "lin:0:40:4"}
    vastfft(
        "run",
        write_job(
            "p.toml",
            "in.npy",
            "p.csv",
            *cut({"op": "dct"}, "[...]", "idct", {"op": "select", "index": "[..., 4]"}, power),
        ),
        ranks=2,
    )
    truth = references.power(field[..., 4], 1, taper="hann", cross=other, bins=np.linspace(0, 40, 5))
    assert np.allclose(references.table("p.csv"), truth)


def test_a_bad_cell_keeps_its_index_when_the_input_is_cut(vastfft):
    values = np.ones((6, 9))
    values[0, 0] = values[4, 7] = np.nan
    np.save("in.npy", values)
    job = write_job("job.toml", "in.npy", "out.npy", {"op": "select", "index": "[2:, 7]"}, "fft")
    assert "index [4, 7]" in vastfft.error("run", job)


@pytest.mark.parametrize("at", ["write:stop:scratch", "write:stop:partial"])
def test_a_stopped_study_resumes_unless_its_table_has_changed(vastfft, fault, at):
    steps = [
        {"op": "multiply", "formula": "table('t.csv', r / 1um)"},
        {"op": "propagate", "wavelength": "633nm", "distance": ["0.1mm", "0.2mm", "9mm"]},
        {"op": "multiply", "formula": "2"},
        {"op": "select", "index": "[1, ::-1, 10:]"},
    ]
    write_job("job.toml", "normal:120x100:complex128", "out.npy", *steps, spacing="2um", threads=1, overwrite=True)
    env = {"VASTFFT_TEST_UNIT_BYTES": "32768", "FAULT_ON_ANY_SIZE": "1"}
    Path("t.csv").write_text("0,1\n90,3\n")
    vastfft("run", "job.toml", env=env)
    whole = load("out.npy")
    for text, factor in (None, 1), ("0,2\n90,6.0\n", 2):
        vastfft("run", "job.toml", env=env | {"FAULT_AFTER": "1"}, wrapper=on_rank(0, *fault(at)), code=75)
        if text:
            Path("t.csv").write_text(text)
        assert vastfft.report("run", "job.toml", env=env)["resumed"] == (text is None)
        assert np.array_equal(load("out.npy"), factor * whole)


def test_the_full_size_lens_stores_one_plane_and_writes_its_focus(vastfft):
    job, plane = ROOT / "configs/full-size/lens-100000.toml", 8 * 100_000 * 200_000
    spilling = vastfft.report("run", job, "--dry-run", "--ranks", "8", "--memory", "4GiB")
    assert spilling["shape"] == [3, 512, 512] and spilling["scratch_bytes"] < 1.05 * plane
    held = vastfft.report("run", job, "--dry-run", "--ranks", "64")
    assert held["mode"] == "in-memory" and 64 * held["planned_bytes_per_rank"] < 1.2 * plane
