"""What an output records of its transforms is used or refused, also once another program has edited the file."""

import itertools
import shutil

import h5py
import numpy as np
import pytest
import scipy.fft
import xarray
from harness import ROOT, load, random_array, relative_error, save
from jobs import write_job
from numpy.testing import assert_allclose

FIELD = random_array((6, 6, 7), "float64")
COORDINATES = {"z": 5.0 - np.arange(6) / 2, "y": np.arange(6.0), "x": 10 + np.arange(7) / 4}


def write_field(values=FIELD):
    xarray.DataArray(values, COORDINATES, name="u").to_netcdf("in.nc")
    return "in.nc"


def edited(path, edit):
    with xarray.open_dataset(path, engine="netcdf4", auto_complex=True) as dataset:
        edit(dataset["data"]).to_netcdf("edited.nc", auto_complex=True)
    return "edited.nc"


def opened(path):
    with xarray.open_dataset(path, engine="netcdf4", auto_complex=True) as dataset:
        return dataset["data"].load()


REARRANGEMENTS = {
    "sorted": lambda u: u.sortby(list(u.dims)),
    "reversed": lambda u: u[::-1, ::-1, ::-1],
    "rolled": lambda u: u.roll(freq_z=2, freq_x=1, roll_coords=True),
    "transposed": lambda u: u.transpose("freq_x", "freq_y", "freq_z")[:, ::-1],
    "renamed": lambda u: u.rename(freq_y="ky").sortby("ky"),
}


@pytest.mark.parametrize("command", [("fft",), ("rfft", "--shift", "--norm", "ortho"), ("dct", "--type", "3")])
def test_an_inverse_follows_the_coordinates_of_a_rearranged_spectrum(vastfft, command):
    vastfft(command[0], write_field(), "spectrum.h5", *command[1:])
    for name, edit in REARRANGEMENTS.items():
        ranks = 3 if (name, command[0]) == ("transposed", "rfft") else 1
        vastfft(f"i{command[0]}", edited("spectrum.h5", edit), "back.nc", "--overwrite", ranks=ranks)
        back = opened("back.nc").transpose("z", "y", "x")
        assert relative_error(back, FIELD) < 1e-14, name
        for axis, truth in COORDINATES.items():
            assert_allclose(back[axis], truth, atol=1e-14)


def test_a_long_reversed_spectrum_is_read_across_tiles_and_after_a_conversion(vastfft):
    values = random_array((3, 70001), "complex128")
    vastfft("fft", save("in.npy", values), "spectrum.h5")
    vastfft("convert", edited("spectrum.h5", lambda u: u[::-1, ::-1]), "copy.h5")
    np.testing.assert_array_equal(load("copy.h5"), load("spectrum.h5")[::-1, ::-1])
    vastfft("ifft", "copy.h5", "back.npy", "--threads", "2")
    assert relative_error(load("back.npy"), values) < 1e-14


def test_frequencies_tell_the_order_where_the_attributes_are_lost(vastfft):
    vastfft("fft", write_field(), "spectrum.h5", "--shift")
    vastfft("ifft", edited("spectrum.h5", lambda u: u.drop_attrs(deep=False)), "back.npy")
    assert relative_error(load("back.npy"), FIELD) < 1e-14


def test_a_slice_across_an_axis_that_is_not_transformed_keeps_its_record(vastfft):
    vastfft("rfft", write_field(), "spectrum.h5", "--axes", "1,2", "--shift")
    for index in [4, [0, 1, 5]]:
        vastfft("irfft", edited("spectrum.h5", lambda u, z=index: u.isel(z=z)), "back.npy", "--overwrite")
        assert relative_error(load("back.npy"), FIELD[index]) < 1e-14


@pytest.mark.parametrize("index", [np.s_[:, ::2], np.s_[:, :, :3], np.s_[:, [0, 2, 1, 3, 4, 5]], np.s_[1]])
def test_a_spectrum_that_was_cut_or_shuffled_is_not_inverted(vastfft, index):
    vastfft("rfft", write_field(), "spectrum.h5")
    vastfft("convert", edited("spectrum.h5", lambda u: u[index]), "copy.h5")
    for name in ["edited.nc", "copy.h5"]:
        assert "cut, thinned or shuffled" in vastfft.error("irfft", name, "back.h5")


def test_attributes_that_fit_neither_their_array_nor_its_scales_are_refused(vastfft):
    vastfft("fft", save("in.npy", FIELD), "spectrum.h5", "--shift")
    with h5py.File("spectrum.h5", "a") as file:
        ours = {key: value for key, value in file["data"].attrs.items() if "vastfft" in key}
        file["cropped"], file["garbled"], file["later"] = file["data"][:, :4], file["data"][...], file["data"][...]
        for name, change in {
            "cropped": {},
            "garbled": {"vastfft_norm": "unit"},
            "later": {"vastfft_format": 2},
        }.items():
            file[name].attrs.update(ours | change)
        file["data"].attrs["vastfft_shift"] = 0
    for name in ["cropped", "garbled", "later", "data"]:
        assert "vastfft_" in vastfft.error("ifft", f"spectrum.h5:/{name}", "out.h5")


def test_the_coordinates_of_thinned_or_reversed_samples_outrank_the_attributes(vastfft):
    vastfft("convert", write_field(), "copy.h5")
    vastfft("fft", edited("copy.h5", lambda u: u[::2, ::-1].transpose("y", "z", "x")), "out.h5")
    assert_allclose(load("out.h5", "freq_z"), scipy.fft.fftfreq(3, -1))
    assert_allclose(load("out.h5", "freq_y"), scipy.fft.fftfreq(6, -1))


def test_each_axis_is_undone_as_it_was_transformed(vastfft):
    vastfft("rfft", write_field(), "one.h5", "--axes", "2", "--norm", "forward")
    vastfft("fft", "one.h5", "two.h5", "--axes", "0", "--shift")
    vastfft("fft", "two.h5", "three.h5", "--axes", "1", "--norm", "ortho")
    vastfft("irfft", "three.h5", "back.npy", "--axes", "0,1,2")
    assert relative_error(load("back.npy"), FIELD) < 1e-14


def test_an_operation_refuses_a_spectrum_that_it_does_not_take(vastfft):
    vastfft("rfft", save("in.npy", FIELD), "half.h5")
    vastfft("fft", "in.npy", "whole.h5")
    for arguments, cause in [
        (("ifft", "half.h5", "out.h5"), "use irfft"),
        (("irfft", "whole.h5", "out.h5"), "use ifft"),
        (("idct", "whole.h5", "out.h5"), "use ifft"),
        (("resample", "whole.h5", "out.h5", "--shape", "9"), "takes samples"),
        (("convolve", "whole.h5", "in.npy", "out.h5"), "takes samples"),
        (("convolve", "in.npy", "whole.h5", "out.h5"), "takes samples"),
    ]:
        assert cause in vastfft.error(*arguments)


def filtered(vastfft, factor, forward, **how):
    steps = [forward, {"op": "multiply", "with": factor}, "i" + forward["op"]]
    return vastfft("run", write_job("job.toml", "in.npy", "out.npy", *steps, overwrite=True), **how)


def test_a_factor_is_brought_to_the_order_of_the_spectrum_and_convolves_under_any_norm(vastfft):
    kernel = random_array(FIELD.shape[1:], "float64", seed=1)
    truth = scipy.fft.irfft2(scipy.fft.rfft2(FIELD) * scipy.fft.rfft2(kernel), kernel.shape)
    save("in.npy", FIELD), save("kernel.npy", kernel)
    norms = [("backward", "ortho"), ("ortho", "backward"), ("forward", "ortho")]
    for (factor_norm, norm), shift in itertools.product(norms, [False, True]):
        vastfft("rfft", "kernel.npy", "factor.h5", "--overwrite", "--norm", factor_norm, *["--shift"] * (not shift))
        forward = {"op": "rfft", "axes": [1, 2], "norm": norm, "shift": shift}
        filtered(vastfft, "factor.h5", forward, ranks=3 if shift and norm == "backward" else 1)
        assert relative_error(load("out.npy"), truth) < 1e-14


def test_a_factor_of_another_domain_is_refused(vastfft):
    save("in.npy", FIELD)
    vastfft("fft", "in.npy", "whole.h5")
    vastfft("ifft", "whole.h5", "samples.h5")
    vastfft("rfft", "in.npy", "even.h5", "--shape", "6,6,6")
    vastfft("fft", "in.npy", "power.h5", "--norm", "ortho", "--emit", "intensity")
    transposed = edited("whole.h5", lambda u: u.transpose("freq_1", "freq_0", "freq_2"))
    for factor, forward, cause in [
        ("whole.h5", {"op": "fft", "axes": [1, 2]}, "axis 0 is not known to"),
        ("whole.h5", {"op": "dct"}, "is needed"),
        ("samples.h5", {"op": "fft"}, "holds samples"),
        ("even.h5", {"op": "rfft"}, "length 7 is needed"),
        ("power.h5", {"op": "fft"}, "norm ortho"),
        (transposed, {"op": "fft"}, "transpose"),
    ]:
        assert cause in filtered(vastfft, factor, forward, code=2).error


def test_modes_are_taken_in_the_order_of_their_frequencies(vastfft):
    values, points = random_array((6, 7), "complex128"), np.indices((6, 7)).reshape(2, -1).T * 2 * np.pi / [6, 7]
    save("in.npy", values), save("points.npy", points)
    vastfft("fft", "in.npy", "whole.h5", "--norm", "forward")
    vastfft(
        "nufft1", "points.npy", save("flat.npy", values.ravel() / 42), "modes.h5", "--modes", "6,7", "--sign", "minus"
    )
    for modes in ["whole.h5", edited("modes.h5", lambda u: u[::-1, ::-1])]:
        vastfft("nufft2", "points.npy", modes, "out.npy", "--sign", "plus", "--overwrite")
        assert relative_error(load("out.npy"), values.ravel()) < 1e-5


def test_outputs_of_the_first_release_open_whole(vastfft):
    """That release wrote `rfft --axes 1,2 --shift --norm ortho` of the field, and then `dct --axes 0 --type 3`."""
    shutil.unpack_archive(ROOT / "tests/stored/attributes-1.tar.gz", filter="data")
    vastfft("idct", "two.h5", "one-again.h5")
    assert relative_error(load("one-again.h5"), load("one.h5")) < 1e-14
    vastfft("irfft", "one.h5", "back.nc")
    vastfft("irfft", "one-again.h5", "again.nc", "--axes", "1,2", "--norm", "ortho")
    for name in ["back.nc", "again.nc"]:
        xarray.testing.assert_allclose(opened(name), xarray.DataArray(FIELD, COORDINATES))
