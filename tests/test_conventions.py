"""netCDF and CF, openPMD and NeXus, each by its own specification; and coordinates, even or not."""

import h5py
import netCDF4
import numpy as np
import pytest
import scipy.fft
import xarray
from harness import load, random_array, save
from numpy.testing import assert_allclose, assert_array_equal
from test_files import assert_reads, values

ARRAY = random_array((4, 6), "float64")


def write_netcdf(**variables):
    """Each variable is its stored numbers, and its attributes."""
    with netCDF4.Dataset("in.nc", "w") as file:
        file.createDimension("x", 4)
        for name, (stored, attributes) in variables.items():
            variable = file.createVariable(name, stored.dtype, "x", fill_value=attributes.pop("_FillValue", None))
            variable.set_auto_maskandscale(False)
            variable[:] = stored
            variable.setncatts(attributes)


@pytest.mark.parametrize("prefilled", [None, False])
def test_masked_cells_without_a_fill_attribute_are_missing_but_for_bytes(vastfft, prefilled):
    types = ["u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"]
    with netCDF4.Dataset("in.nc", "w") as file:
        file.createDimension("x", 4)
        for name in types:
            file.createVariable(name, name, "x", fill_value=prefilled)[:] = np.ma.masked_equal([1, 2, 3, 4], 3)
    for name in types:
        assert_reads(vastfft, f"in.nc:/{name}", [1, 2, 255 if name == "u1" else 0, 4], "--fill", "0")
    assert_reads(vastfft, save("plain.h5", np.uint16([1, 65535])), [1, 65535])


def test_cells_outside_the_valid_range_are_missing(vastfft):
    shorts, halved = np.int16([-4, 2, 10, 11]), {"scale_factor": np.float32(0.5)}
    cases = {
        "range": (np.float32([-1, 0, 0.1, 0.2]), {"valid_range": [0, 0.1]}, [9, 0, np.float32(0.1), 9]),
        "least": (shorts, {"valid_min": np.int16(2)}, [9, 2, 10, 11]),
        "most": (shorts, {"valid_max": np.int16(10)}, [-4, 2, 10, 9]),
        "packed": (shorts, halved | {"valid_range": np.int16([0, 10])}, [9, 1, 5, 9]),
        "unpacked": (shorts, halved | {"valid_range": np.float32([0, 5])}, [9, 1, 5, 9]),
        "unsigned": (shorts, {"_Unsigned": "true", "valid_range": np.int16([3, -2])}, [65532, 9, 10, 11]),
        "bytes": (np.int8([-1, -2, 0, 1]), {"valid_range": np.int16([0, 254])}, [9, 254, 0, 1]),
        "own_fill": (np.int16([-32767, 1, 2, 3]), {"_FillValue": 1}, [-32767, 9, 2, 3]),
    }
    write_netcdf(**{name: case[:2] for name, case in cases.items()})
    for name, (_, _, truth) in cases.items():
        assert_reads(vastfft, f"in.nc:/{name}", truth, "--fill", "9")
    error = vastfft.error("fft", "in.nc:/most", "out.h5")
    assert "[3]" in error and "valid range" in error and "--fill" in error


@pytest.mark.parametrize("name", ["time", "depth"])
def test_a_variable_may_have_the_name_of_a_dimension(vastfft, name):
    with netCDF4.Dataset("in.nc", "w") as file:
        file.createDimension("time", 4), file.createDimension("depth", 6)
        file.createVariable(name, "f8", ("time", "depth"))[:] = ARRAY
    assert_reads(vastfft, f"in.nc:/{name}", ARRAY)
    vastfft("fft", "in.nc", "out.h5", "--axes", "1")
    assert_allclose(load("out.h5", "freq_depth"), scipy.fft.fftfreq(6))
    assert "_nc4" not in vastfft("info", "in.nc").stdout
    other = {"time": "depth", "depth": "time"}[name]
    assert "dimension, which has no values" in vastfft.error("fft", f"in.nc:/{other}", "other.h5")


def test_coordinates_of_other_axes_are_kept_exactly(vastfft):
    coordinates = {
        "time": np.datetime64("2020-01-01", "ns") + np.int64([0, 1, 10**18 + 1]).astype("m8[ns]"),
        "station": ["Bern", "Zürich"],
        "level": ("level", np.float32([0.1, 0.2, 0.30001, 0.4]), {"units": "hPa", "positive": "down"}),
        "depth": [0, 10, 50, 400, 5000.0],
        "x": np.arange(2.0),
    }
    field = xarray.Dataset({"u": (list(coordinates), np.ones((3, 2, 4, 5, 2)))}, coordinates)
    field.to_netcdf("in.nc", encoding={"depth": {"dtype": "i2", "scale_factor": 10.0, "_FillValue": -1}})
    vastfft("rfft", "in.nc", "spectrum.h5", "--axes", "4", ranks=2)
    vastfft("irfft", "spectrum.h5", "back.nc")
    with xarray.open_dataset("back.nc") as back:
        xarray.testing.assert_equal(back["data"], field["u"])
        assert back["level"].attrs == field["level"].attrs


def test_only_steps_that_are_even_to_their_precision_are_resampled(vastfft):
    steps, packed = np.arange(40000), {"dtype": "i4", "scale_factor": 0.01, "_FillValue": -1}
    late_gap = steps + (steps > 39990)
    even = [np.float32(1.7e9 + 60 * steps), np.float32(steps / 10), np.int32(np.round(steps * 100 / 3)), steps * 0.0337]
    uneven = [late_gap, 2 * late_gap, np.float32(late_gap), np.int32([0, 1, 2, 4, 5, 6]), np.float64([0, 1, np.nan, 3])]
    save("kernel.npy", np.ones(3))
    for number, t in enumerate(even + uneven):
        encoding = {"t": packed} if number == 3 else {}
        xarray.DataArray(np.ones(len(t)), {"t": t}, name="u").to_netcdf("in.nc", encoding=encoding)
        resample = ("resample", "in.nc", "out.h5", "--shape", 2 * len(t), "--overwrite")
        if number < len(even):
            vastfft(*resample)
            assert_allclose(load("out.h5", "t")[::2], t, rtol=1e-6, atol=(t[-1] - t[0]) / len(t) / 2)
        else:
            assert "uneven" in vastfft.error(*resample)
    assert "uneven" in vastfft.error("convolve", "in.nc", "kernel.npy", "other.h5")


def test_openpmd_values_and_axes_are_in_si_units(vastfft):
    mesh = {"gridSpacing": [2.0, 5.0], "gridGlobalOffset": [0.0, 1.0], "gridUnitSI": 1e-3, "axisLabels": ["t", "x"]}
    momentum = {"gridUnitSI": [1e-3, 2.0], "gridUnitDimension": [1, 0, 0, 0, 0, 0, 0, 1, 1, -1, 0, 0, 0, 0]}
    cases = [
        ({}, {"t": (1e-3, 2e-3, "s"), "x": (1e-3, 5e-3, "m")}),
        ({"dataOrder": "F"}, {"x": (1e-3, 5e-3, "m"), "t": (1e-3, 2e-3, "s")}),
        (momentum | {"axisLabels": ["z", "pz"]}, {"z": (1e-3, 2e-3, "m"), "pz": (2, 10, "m kg s^-1")}),
    ]
    for change, axes in cases:
        with h5py.File("in.h5", "w") as file:
            file["E/x"] = ARRAY
            file["E"].attrs.update(mesh | change)
            file["E/x"].attrs.update(unitSI=250.0, position=[0.5, 0.0])
            file.create_group("E/y").attrs.update(unitSI=2.0, position=[0.5, 0.0], value=1.5, shape=ARRAY.shape)
        for name, truth in [("in.h5", 250 * ARRAY), ("in.h5:/E/y", np.full(ARRAY.shape, 3))]:
            vastfft("convert", name, "out.h5", "--overwrite")
            with xarray.open_dataset("out.h5", engine="netcdf4", decode_timedelta=False) as out:
                assert_array_equal(out["data"], truth)
                assert out["data"].dims == tuple(axes)
                for axis, (start, step, units) in axes.items():
                    assert_allclose(out[axis], start + step * np.arange(out.sizes[axis]))
                    assert out[axis].attrs["units"] == units


@pytest.mark.parametrize("is_old", [False, True])
def test_a_nexus_signal_is_found_with_its_axes_and_scaling(vastfft, is_old):
    counts = np.arange(24).reshape(4, 6)
    with h5py.File("in.nxs", "w") as file:
        file["entry/a_detector/data"], file["entry/monitor"] = counts, np.ones(9)
        data = file.create_group("entry/data")
        data.attrs["NX_class"] = "NXdata"
        data.update(counts=h5py.SoftLink("/entry/a_detector/data"), angle=[1, 2, 4, 8.0], tof=np.arange(7) * 2.0)
        data["tof"].attrs["units"] = "us"
        prefix = "" if is_old else "counts_"
        data.update({f"{prefix}scaling_factor": 0.5, f"{prefix}offset": 3})
        if is_old:
            data["counts"].attrs.update(signal=1, axes="angle:tof")
        else:
            data.attrs.update(signal="counts", axes=["tof", "angle"], tof_indices=1, angle_indices=0)
            file.attrs["default"], file["entry"].attrs["default"] = "entry", "data"
    for name in ["in.nxs", "in.nxs:/entry/data", "in.nxs:/entry/data/counts"]:
        assert_array_equal(values(vastfft, name), (counts + 3) * 0.5)
    vastfft("resample", "in.nxs", "out.h5", "--shape", "12")
    assert_array_equal(load("out.h5", "angle"), [1, 2, 4, 8])
    assert_allclose(load("out.h5", "tof"), 1 + np.arange(12))
