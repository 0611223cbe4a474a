"""Outputs as other software sees them, and the files that an output may replace."""

import os
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.fft
import xarray
from harness import load, random_array, save
from numpy.testing import assert_allclose

ARRAY = random_array((4, 6, 9), "float64")


def scales(path):
    with h5py.File(path, "r") as file:
        return [(axis[0][...], axis[0].attrs.get("units")) for axis in file["data"].dims]


@pytest.fixture
def field(vastfft):
    """A netCDF file with times, descending single-precision latitudes and distances."""
    coordinates = {
        "time": ("time", np.datetime64("2020-03-01") + np.arange(4) * np.timedelta64(2, "D")),
        "lat": ("lat", np.float32(49.4 - np.arange(6) / 10), {"units": "degrees"}),
        "x": ("x", 100 + 2.5 * np.arange(9), {"units": "m"}),
    }
    dataset = xarray.Dataset({"u": (list(coordinates), ARRAY)}, coordinates)
    dataset.to_netcdf("in.nc")
    return dataset


def test_the_attributes_and_scales_describe_the_transform(vastfft):
    save("in.npy", ARRAY)
    vastfft("rfft", "in.npy", "out.h5", "--axes", "2,0,1", "--shape", "9,4,7", "--norm", "ortho", "--shift")
    with h5py.File("out.h5", "r") as file:
        attributes = dict(file["data"].attrs)
    expected = {"format": 1, "transform": "rfft", "axes": [2, 0, 1], "lengths": [9, 4, 7], "norm": "ortho", "shift": 1}
    assert {key: np.asarray(attributes[f"vastfft_{key}"]).tolist() for key in expected} == expected
    centred = [scipy.fft.fftshift(scipy.fft.fftfreq(length)) for length in (4, 9)]
    for (found, units), truth in zip(scales("out.h5"), [centred[0], scipy.fft.rfftfreq(7), centred[1]], strict=True):
        assert_allclose(found, truth, atol=1e-16)
        assert units is None


@pytest.mark.parametrize("kind", ["dct", "dst"])
def test_a_trigonometric_scale_gives_each_basis_functions_frequency(vastfft, kind):
    save("in.npy", np.ones(12))
    for number in (1, 2, 3, 4):
        vastfft(kind, "in.npy", "out.h5", "--type", number, "--overwrite")
        # Any sinusoid of frequency f has x[n - 1] + x[n + 1] = 2 cos(2 pi f) x[n].
        basis = getattr(scipy.fft, f"i{kind}")(np.eye(12), number)
        cosines = np.cos(2 * np.pi * scales("out.h5")[0][0])[:, None]
        assert_allclose(basis[:, :-2] + basis[:, 2:], 2 * cosines * basis[:, 1:-1], atol=1e-14)


def test_frequencies_have_the_inputs_units_and_the_inverse_restores_its_coordinates(vastfft, field):
    vastfft("rfft", "in.nc", "spectrum.h5", ranks=2)
    truths = [scipy.fft.fftfreq(4, 2), scipy.fft.fftfreq(6, -0.1), scipy.fft.rfftfreq(9, 2.5)]
    for (found, _), truth in zip(scales("spectrum.h5"), truths, strict=True):
        assert_allclose(found, truth, rtol=1e-5)
    assert [units for _, units in scales("spectrum.h5")] == ["1/days", "1/degrees", "1/m"]
    vastfft("irfft", "spectrum.h5", "back.nc")
    with xarray.open_dataset("back.nc") as back:
        xarray.testing.assert_allclose(back["data"], field["u"], rtol=1e-6)
        assert back["x"].attrs["units"] == "m"


def test_coordinates_outlive_transforms_of_one_axis_at_a_time(vastfft, field):
    vastfft("fft", "in.nc", "one.h5", "--axes", "2", "--shape", "12")
    vastfft("fft", "one.h5", "two.h5", "--axes", "0", "--shape", "4")
    vastfft("ifft", "two.h5", "back.h5", "--axes", "0,2", "--shape", "4,12")
    assert_allclose(scales("two.h5")[2][0], scipy.fft.fftfreq(12, 2.5))
    assert_allclose(scales("back.h5")[2][0], 100 + 2.5 * np.arange(12))


def test_uneven_coordinates_give_frequencies_per_sample(vastfft, field):
    field.assign_coords(x=("x", np.arange(9.0) ** 2, {"units": "m"})).to_netcdf("uneven.nc")
    vastfft("fft", "uneven.nc", "out.h5", "--axes", "2")
    found, units = scales("out.h5")[2]
    assert_allclose(found, scipy.fft.fftfreq(9))
    assert units is None


def test_openpmd_spacings_are_coordinates(vastfft):
    with h5py.File("in.h5", "w") as file:
        file["B/z"] = ARRAY
        mesh = {"gridSpacing": [2.0, 5.0], "gridGlobalOffset": [0.0, 1.0], "gridUnitSI": 1e-3}
        file["B"].attrs.update(mesh, axisLabels=np.bytes_(["r", "z"]))
    vastfft("fft", "in.h5", "out.h5")
    assert_allclose(load("out.h5", "freq_z"), scipy.fft.fftfreq(9, 5e-3))


@pytest.mark.parametrize("command", [("fft",), ("fft", "--axes", "1"), ("dct",), ("convert",)])
@pytest.mark.filterwarnings("ignore:.*phony_dims")
def test_an_output_opens_in_xarray_and_h5dump(vastfft, command):
    vastfft(command[0], save("in.npy", ARRAY), "out.h5", *command[1:])
    for options in [{"engine": "netcdf4", "auto_complex": True}, {"engine": "h5netcdf"}]:
        with xarray.open_dataset("out.h5", **options) as dataset:
            np.testing.assert_array_equal(dataset["data"], load("out.h5"))
            assert ("freq_1" in dataset.coords) == (command != ("convert",))
    dumped = subprocess.run(["h5dump", "-m", "%.9f", "out.h5"], capture_output=True, text=True, check=True)
    assert f"{load('out.h5')[3, 5, 8].real:.9f}" in dumped.stdout and not dumped.stderr


def test_overwriting_loses_nothing_but_the_named_array(vastfft):
    save("in.npy", ARRAY)
    for flags in [(), ("--overwrite",)]:
        vastfft("fft", "in.npy", "out.h5", *flags)
    assert "--overwrite" in vastfft.error("fft", "in.npy", "out.h5")
    assert "/data" in vastfft.error("fft", "in.npy", "out.h5:/other", "--overwrite")
    with h5py.File("out.h5", "a") as file:
        file["notes/remark"] = "mine"
    before = Path("out.h5").read_bytes()
    assert "/notes/remark" in vastfft.error("fft", "in.npy", "out.h5", "--overwrite")
    assert Path("out.h5").read_bytes() == before
    for link, name in [(os.link, "hard.npy"), (os.symlink, "soft.npy")]:
        link("in.npy", name)
        assert "also an input" in vastfft.error("fft", "in.npy", name, "--overwrite")
    assert sorted(os.listdir()) == ["hard.npy", "in.npy", "out.h5", "soft.npy"]
