"""convolve, resample, propagate, power and multiply, against SciPy and against theory."""

from pathlib import Path

import h5py
import numpy as np
import pytest
import references
import scipy.fft
from harness import load, random_array, relative_error, save, widened

DTYPES = ["float32", "float64", "complex64", "complex128"]
MODES = ["full", "same", "valid", "circular"]
LIGHT = ["--wavelength", "633nm", "--pitch", "2um"]


def listed(numbers):
    return ",".join(map(str, numbers))


def assert_written(truth, dtype, bound=2e-14):
    found = load("out.npy")
    assert found.dtype == dtype
    assert relative_error(found, truth) < (2e-6 if np.finfo(dtype).bits == 32 else bound)
    Path("out.npy").unlink()


def assert_table(truth, dtype):
    k, power, modes = references.table("out.csv")
    np.testing.assert_array_equal(modes, truth[2])
    np.testing.assert_allclose(k, truth[0], rtol=1e-11)
    np.testing.assert_allclose(power, truth[1], rtol=1e-5 if np.finfo(dtype).bits == 32 else 1e-11)
    Path("out.csv").unlink()


def run_steps(vastfft, *steps, top="", **how):
    """Runs a job from in.npy to out.npy. A step is the inside of an inline table."""
    tables = ", ".join(f"{{{step}}}" for step in steps)
    Path("job.toml").write_text(f'input = "in.npy"\noutput = "out.npy"\n{top}\nstep = [{tables}]\n')
    return vastfft("run", "job.toml", **how)


def test_convolve_equals_scipy_on_random_shapes(vastfft):
    random = np.random.default_rng(1)
    for case in range(120):
        ndim, mode = random.integers(1, 5), MODES[case % 4]
        axes = random.permutation(ndim)[: random.integers(1, ndim + 1)].tolist()
        shape, reach = random.choice([1, 2, 5, 8, 11, 14], (2, ndim))
        reach = [
            k if axis in axes or shape[axis] == 1 else random.choice([1, shape[axis]]) for axis, k in enumerate(reach)
        ]
        array = random_array(shape, random.choice(DTYPES), case)
        kernel = random_array(reach, random.choice(DTYPES), case + 1000)
        command = ["convolve", save("in.npy", array), save("kernel.npy", kernel), "out.npy"]
        command += ["--mode", mode, "--axes", listed(axes)]
        try:
            truth = references.convolve(array, kernel, mode, axes)
        except ValueError:
            assert "fit inside" in vastfft.error(*command)
            continue
        vastfft(*command)
        assert_written(truth, np.result_type(array, kernel))


def test_resample_equals_scipy_on_random_shapes(vastfft):
    random = np.random.default_rng(2)
    for case in range(80):
        ndim = random.integers(1, 4)
        axes = random.permutation(ndim)[: random.integers(1, ndim + 1)].tolist()
        array = random_array(random.choice([1, 2, 3, 4, 9, 16], ndim), DTYPES[case % 4], case)
        lengths = random.choice([1, 2, 3, 4, 9, 16, 22], len(axes))
        vastfft("resample", save("in.npy", array), "out.npy", "--shape", listed(lengths), "--axes", listed(axes))
        assert_written(references.resample(array, lengths, axes), array.dtype)


def test_power_equals_its_definition_on_random_boxes(vastfft):
    random = np.random.default_rng(4)
    for case in range(40):
        ndim, window = random.integers(1, 5), references.WINDOWS[case % 5]
        field = random_array(random.choice([4, 7, 12, 15, 20], ndim), DTYPES[case % 4], case)
        box = random.choice([25, 50, 100], ndim if case % 3 or ndim > 3 else 1)
        vastfft("power", save("in.npy", field), "out.csv", "--box", listed(box), *["--window", window] * bool(window))
        assert_table(references.power(field, box, window), field.dtype)


@pytest.mark.parametrize(
    ("shape", "box"),
    [((1, 12, 8, 10), "20,10,40"), ((12, 1, 8, 10, 1), "20,99,10,40,1"), ((12, 8, 10, 1), "20"), ((12, 80, 1), "20")],
)
def test_an_axis_of_length_one_is_no_dimension_of_the_box(vastfft, shape, box):
    field = random_array(shape, "float64")
    vastfft("power", save("in.npy", field), "out.csv", "--box", box, "--window", "cic")
    assert_table(references.power(field.squeeze(), [20, 10, 40] if "," in box else 20, "cic"), field.dtype)


@pytest.mark.parametrize("step", ['op = "power", box = 1', 'op = "propagate", wavelength = 1, pitch = 2, distance = 9'])
def test_a_spectrum_or_uneven_steps_are_not_taken_for_a_field(vastfft, step):
    def refusal(source, *before):
        output = "out.csv" if "power" in step else "out.npy"
        steps = ", ".join(f"{{{one}}}" for one in (*before, step))
        Path("job.toml").write_text(f'input = "{source}"\noutput = "{output}"\nstep = [{steps}]\n')
        return vastfft.error("run", "job.toml", code=None)

    vastfft("rfft", "noise:16x16:float32", "spectrum.h5", "--axes", 1)
    assert "axis 1 holds the half spectrum" in refusal("spectrum.h5")
    assert "axis 0" in refusal("noise:16x16:float32", 'op = "fft"')
    with h5py.File("uneven.h5", "w") as file:
        file["u"], file["x"] = random_array((16, 16), "float64"), np.arange(16) ** 1.1
        file["x"].make_scale("x")
        file["u"].dims[1].attach_scale(file["x"])
    assert "uneven" in refusal("uneven.h5:/u")
    assert not list(Path().glob("out.*"))


def test_multiply_broadcasts_as_numpy_does(vastfft):
    random = np.random.default_rng(5)
    for case in range(40):
        whole = random.choice([2, 5, 18], random.integers(1, 4))
        shapes = [np.where(random.random(len(whole)) < 0.3, 1, whole) for _ in "ab"]
        shapes[1] = shapes[1][random.integers(len(whole)) :]
        array, factor = (random_array(shape, random.choice(DTYPES), case + len(shape)) for shape in shapes)
        save("in.npy", array), save("factor.npy", factor)
        run_steps(vastfft, 'op = "multiply", with = "factor.npy"')
        assert_written(widened(array) * factor, np.result_type(array, factor))


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_resampling_folds_the_two_nyquist_frequencies(vastfft, dtype):
    vastfft("resample", save("in.npy", np.array([1, 2, 3, 4], dtype)), "out.npy", "--shape", 2)
    assert_written([1.5, 3.5], dtype)


@pytest.mark.any_mpi
def test_a_circular_convolution_in_4d_is_a_sum_of_rolled_copies(vastfft):
    array, kernel = random_array((7, 6, 5, 8), "float64"), random_array((3, 6, 2, 3), "float64", 1)
    vastfft("convolve", save("in.npy", array), save("kernel.npy", kernel), "out.npy", "--mode", "circular", ranks=4)
    assert_written(sum(np.roll(array, at, (0, 1, 2, 3)) * value for at, value in np.ndenumerate(kernel)), "float64")


def test_a_gaussian_beam_widens_as_theory_says(vastfft):
    waist, x = 40e-6, (np.arange(512) - 256) * 2e-6
    save("in.npy", np.exp(-(x[:, None] ** 2 + x**2) / waist**2).astype("complex64"))
    vastfft("propagate", "in.npy", "out.npy", *LIGHT, "--distance", "20mm", "--emit", "intensity", ranks=3)
    intensity = widened(load("out.npy"))
    width = waist * np.hypot(1, 0.02 * 633e-9 / (np.pi * waist**2))
    for profile in intensity.sum(0), intensity.sum(1):
        assert 2 * np.sqrt(profile @ x**2 / profile.sum()) == pytest.approx(width, rel=1e-4)
    assert intensity.max() == pytest.approx((waist / width) ** 2, rel=1e-4)


def test_single_precision_keeps_the_phase_over_a_long_way(vastfft):
    field = random_array((200, 150), "complex64")
    vastfft("propagate", save("in.npy", field), "out.npy", *LIGHT, "--distance", "2", "--no-band-limit")
    assert_written(references.propagate(field, 633e-9, 2e-6, 2, band_limit=False), "complex64")


@pytest.mark.any_mpi
def test_unit_white_noise_has_the_power_of_volume_over_cells(vastfft):
    save("in.npy", np.random.default_rng(6).standard_normal((64, 64, 64), "float32"))
    vastfft("power", "in.npy", "out.csv", "--box", 1000, ranks=3)
    _, power, modes = references.table("out.csv")
    assert len(modes) == 31 and modes[:4].tolist() == [26, 66, 158, 234]
    # A row is the mean of modes / 2 independent exponential variables.
    deviations = (power / (1000 / 64) ** 3 - 1) * np.sqrt(modes / 2)
    assert abs(deviations).max() < 4 and abs(deviations.mean()) < 4 / np.sqrt(31)


def test_a_wavenumber_on_an_edge_is_in_the_outer_shell_in_any_units(vastfft):
    field = random_array((30, 12), "float64")
    vastfft("power", save("in.npy", field), "out.csv", "--box", "0.3,0.1")
    np.testing.assert_array_equal(references.table("out.csv")[2], references.power(field, [3, 1])[2])


def test_steps_follow_one_another_on_a_distributed_array(vastfft):
    array, mask = random_array((3, 21, 30), "float64"), random_array((21, 30), "float32", 1)
    kernel = random_array((1, 4, 5), "float64", 2)
    save("in.npy", array), save("mask.npy", mask), save("kernel.npy", kernel)
    steps = [
        'op = "fft", axes = [1, 2], shift = true',
        'op = "multiply", with = "mask.npy"',
        'op = "ifft"',
        'op = "convolve", with = "kernel.npy", mode = "same"',
        'op = "resample", shape = [32, 17]',
        'op = "propagate", wavelength = "633nm", pitch = 2e-6, distance = "0.1mm", pad = 3, no_band_limit = true',
    ]
    run_steps(vastfft, *steps, top="grid = [2, 2]", ranks=4)
    truth = scipy.fft.ifft2(scipy.fft.fft2(array) * scipy.fft.ifftshift(mask))
    truth = references.resample(references.convolve(truth, kernel, "same"), [32, 17])
    assert_written(references.propagate(truth, 633e-9, 2e-6, 1e-4, 3, False), "complex128", bound=1e-11)


def test_coordinates_follow_the_values(vastfft):
    with h5py.File("in.h5", "w") as file:
        file["u"], file["x"] = random_array((20,), "float64"), 3 + 0.5 * np.arange(20)
        file["x"].make_scale("x")
        file["u"].dims[0].attach_scale(file["x"])
    vastfft("resample", "in.h5", "fine.h5", "--shape", 40)
    vastfft("convolve", "fine.h5", save("kernel.npy", np.ones(5)), "smooth.h5", "--mode", "valid")
    with h5py.File("smooth.h5") as file:
        np.testing.assert_allclose(file["data"].dims[0][0], 3 + 0.25 * np.arange(2, 38))


def test_padding_is_neither_stored_nor_sent(vastfft):
    def plan(*command):
        return vastfft.report(*command, "--dry-run", "--ranks", 16)

    field, share = "noise:16384x16384:complex64", 16384**2 * 8 / 16
    padded = plan("propagate", field, "out.npy", *LIGHT, "--distance", "1mm", "--pad", 4)
    assert padded["exchanges"] == 2 and padded["planned_bytes_per_rank"] < 4 * share + 150e6
    assert padded["exchanged_bytes"] <= 2 * 4 * share * 16
    far = plan("propagate", field, "out.npy", *LIGHT, "--distance", "20", "--pad", 4)
    assert far["planned_bytes_per_rank"] < share + 150e6
    real = plan("convolve", "noise:16384x32768:float32", "noise:31x31:float32", "out.npy", "--mode", "same")
    assert real["dtype"] == "float32" and real["planned_bytes_per_rank"] < 1.1 * share + 100e6
    assert plan("power", "noise:1024x1024x1024:float32", "out.csv", "--box", 1)["exchanges"] == 1


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("convolve in.npy noise:3:float32 out.npy", "as many axes"),
        ("convolve in.npy noise:3x20:float32 out.npy --mode valid", "fit inside"),
        ("convolve in.npy noise:3x3:float32 out.npy --axes 1", "axis 0, which is not convolved"),
        ("convolve in.npy absent.npy out.npy", "absent.npy"),
        ("convolve noise:8x8:float32 in.npy in.npy --overwrite", "input"),
        ("resample in.npy out.npy --shape 4,4,4", "3 lengths"),
        ("resample in.npy out.npy --shape 99999999999,99999999999", "limit"),
        ("propagate noise:8:complex64 out.npy --wavelength 1um --pitch 1um --distance 1", "last two axes"),
        ("propagate in.npy out.npy --wavelength 1furlong --pitch 1um --distance 1", "633nm"),
        ("propagate in.npy out.npy --wavelength 0 --pitch 1um --distance 1", "wavelength must be a positive"),
        ("propagate in.npy out.npy --wavelength 1um --pitch -1um --distance 1", "pitch must be a positive"),
        ("propagate in.npy out.npy --wavelength 1um --pitch 1um --distance 1e30", "check the units"),
        ("propagate in.npy out.npy --wavelength 1um --pitch 1um --distance 1 --pad 0.5", "padded"),
        ("propagate in.npy out.npy --wavelength 1um --pitch 1um --distance 1 --pad nan", "padded"),
        ("power in.npy out.csv --box 1,2,3", "3 sides"),
        ("power noise:4x4x4x4:float32 out.csv --box 1", "at most three axes"),
        ("power noise:1x1:float32 out.csv --box 1", "too coarse"),
        ("power in.npy out.csv --box -1", "positive sides"),
        ("power noise:3x64:float32 out.csv --box 1", "too coarse"),
        ("power in.npy out.csv --box 1 --emit abs", "nothing to emit"),
        ("power in.npy out.csv --box 1 --plot in.npy --overwrite", ".png"),
        ("power in.npy out.csv --box 1 --plot out.csv", "out.csv"),
        ("power in.npy out.csv --box 1 --plot absent/p.png", "absent"),
        ("power in.npy out.h5 --box 1", ".csv"),
        ("preview in.npy out.jpg", ".png"),
        ("preview noise:4x4x4:float32 out.png --axes 0,1,2", "one or two axes"),
    ],
)
def test_a_wrong_request_is_refused_and_writes_nothing(vastfft, command, words):
    array = random_array((8, 9), "float32")
    save("in.npy", array)
    assert words in vastfft.error(*command.split())
    assert [path.name for path in Path().iterdir()] == ["in.npy"]
    np.testing.assert_array_equal(load("in.npy"), array)
