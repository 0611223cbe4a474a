"""preview and power --plot, read back pixel by pixel."""

import h5py
import numpy as np
import pytest
from harness import load, random_array, save
from PIL import Image


def pixels(path):
    return np.asarray(Image.open(path)).astype(int)


def longest_run(flags):
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
    return slice(*max(edges, key=lambda run: run[1] - run[0]))


def map_and_bar(path):
    """The colours inside the two frames; the bar's from its low end to its high one."""
    image = pixels(path)
    drawn = (image != 255).any(2)
    columns = longest_run(drawn[100])
    rows = longest_run(drawn[:, columns].all(1))
    bar = columns.stop + longest_run(drawn[rows, columns.stop :].all(0)).start
    return image[rows, columns][1:-1, 1:-1], image[rows, bar + 5][-2:0:-1]


def fractions(colours, bar):
    """Where on the bar each colour lies, from 0 to 1."""
    return (abs(colours[..., None, :] - bar).sum(-1).argmin(-1) + 0.5) / len(bar)


def blue_heights(path):
    """The row of a curve in each column that it crosses."""
    red, _, blue = pixels(path).transpose(2, 0, 1)
    ink = np.maximum(blue - red, 0)
    ink = ink[:, ink.any(0)]
    return np.arange(len(ink)) @ ink / ink.sum(0)


def test_colours_are_the_logarithm_of_the_magnitude(vastfft):
    decades = np.random.default_rng(0).permutation(np.linspace(0, 4, 24)).reshape(4, 6)
    vastfft("preview", save("in.npy", 10**decades * np.exp(1j * decades)), "out.png")
    image, bar = map_and_bar("out.png")
    assert image.shape[:2] == (512, 768)
    np.testing.assert_allclose(fractions(image[64::128, 64::128], bar), decades / 4, atol=0.01)


@pytest.mark.any_mpi
def test_a_large_stack_is_reduced_to_its_root_mean_square_on_any_ranks(vastfft):
    array = random_array((3, 1000, 1536), "float32") * np.geomspace(1, 100, 1000, dtype="float32")[:, None]
    vastfft("preview", save("in.npy", array), "one.png")
    vastfft("preview", "in.npy", "three.png", ranks=3)
    assert abs(pixels("one.png") - pixels("three.png")).max() <= 1
    image, bar = map_and_bar("three.png")
    assert image.shape[:2] == (500, 768)
    truth = np.log((array**2).reshape(3, 500, 2, 768, 2).mean((0, 2, 4)))
    truth = (truth - truth.min()) / np.ptp(truth)
    np.testing.assert_allclose(fractions(image[::17, ::13], bar), truth[::17, ::13], atol=0.01)


def test_axes_choose_what_runs_down_and_across(vastfft):
    array = np.ones((8, 5, 4))
    array[6, :, 1] = 100
    vastfft("preview", save("in.npy", array), "out.png", "--axes", "2,0")
    image, bar = map_and_bar("out.png")
    assert np.argwhere(fractions(image[48::96, 48::96], bar) > 0.5).tolist() == [[1, 6]]


@pytest.mark.parametrize("array", [np.zeros((5, 7)), np.ones((1, 1)), np.full((2, 5000), 1e-30, "float32")])
def test_a_featureless_array_still_gives_a_picture(vastfft, array):
    vastfft("preview", save("in.npy", array), "out.png")
    assert min(pixels("out.png").shape[:2]) > 200


def test_a_spectrum_is_labelled_as_one(vastfft):
    """The same values under the same title: only the names of the axes can differ."""
    vastfft("fft", "noise:32x32:complex64", "in.h5")
    vastfft("preview", "in.h5", "recorded.png")
    save("in.h5", load("in.h5"))
    vastfft("preview", "in.h5", "plain.png")
    np.testing.assert_array_equal(map_and_bar("recorded.png")[0], map_and_bar("plain.png")[0])
    assert (pixels("recorded.png") < 128).sum() > (pixels("plain.png") < 128).sum() + 1000


@pytest.mark.parametrize("show", ["magnitude", "intensity", "real", "imag"])
def test_a_linear_scale_shows_each_quantity_of_a_stack(vastfft, show):
    array = random_array((3, 4, 6), "complex64")
    vastfft("preview", save("in.npy", array), "out.png", "--show", show, "--scale", "linear", ranks=2)
    intensity, mean = (abs(array) ** 2).mean(0), array.mean(0)
    truth = {"magnitude": np.sqrt(intensity), "intensity": intensity, "real": mean.real, "imag": mean.imag}[show]
    truth = truth / truth.max() if truth.min() > 0 else 0.5 + 0.5 * truth / abs(truth).max()
    image, bar = map_and_bar("out.png")
    np.testing.assert_allclose(fractions(image[64::128, 64::128], bar), truth, atol=0.01)


def test_a_logarithmic_scale_keeps_the_sign(vastfft):
    vastfft(
        "preview", save("in.npy", np.array([[-1e3, -10, 0], [0.5, 100, 1e3]])), "out.png", "--show=real", "--scale=log"
    )
    image, bar = map_and_bar("out.png")
    np.testing.assert_allclose(6 * fractions(image[128::256, 128::256], bar), [[0, 2, 3], [3, 5, 6]], atol=0.06)


def test_phases_are_not_averaged_across_their_wrap(vastfft):
    phases = np.linspace(-3, 3, 24).reshape(4, 6)
    vastfft("preview", save("in.npy", np.exp(1j * np.array([phases - 1, phases + 1]))), "out.png", "--show", "phase")
    image, bar = map_and_bar("out.png")
    np.testing.assert_allclose(fractions(image[64::128, 64::128], bar), 0.5 + phases / (2 * np.pi), atol=0.01)
    assert "phase" in vastfft.error("preview", "in.npy", "log.png", "--show", "phase", "--scale", "log")


def test_a_tick_stands_where_the_inputs_coordinate_is_round(vastfft):
    with h5py.File("in.h5", "w") as file:
        file["u"], file["x"] = random_array((48, 96), "float32"), 1033 - np.arange(96.0)
        file["x"].make_scale("x")
        file["u"].dims[1].attach_scale(file["x"])
    vastfft("preview", "in.h5", "out.png")
    drawn = (pixels("out.png") != 255).any(2)
    columns = longest_run(drawn[100])
    below = drawn[longest_run(drawn[:, columns].all(1)).stop + 2, columns]
    np.testing.assert_allclose(1033.5 - (np.flatnonzero(below) - 0.5) / 8, [1020, 1000, 980, 960, 940], atol=0.15)


def test_one_axis_is_drawn_as_a_curve(vastfft):
    vastfft("preview", save("in.npy", np.geomspace(1, 1e4, 5000)), "out.png")
    slopes = np.diff(blue_heights("out.png")[10:-10:40])
    np.testing.assert_allclose(slopes, slopes.mean(), atol=0.5)
    assert slopes.mean() < -20


def test_a_power_law_is_plotted_as_a_falling_straight_line(vastfft):
    save("in.npy", np.fft.irfft(np.r_[0, 1 / np.arange(1, 129)]))
    vastfft("power", "in.npy", "out.csv", "--box", 1, "--plot", "out.png", ranks=2)
    slopes = np.diff(blue_heights("out.png")[10:-10:40])
    np.testing.assert_allclose(slopes, slopes.mean(), atol=0.5)
    assert slopes.mean() > 20
