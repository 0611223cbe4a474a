"""The job of the README. Installed copies of the command run these tests too."""

import h5py
import numpy as np
import pytest
import scipy.fft
from harness import load, random_array, relative_error, save, widened

pytestmark = pytest.mark.any_mpi


def there_and_back(vastfft, name, field):
    vastfft("rfft", name, "spectrum.h5", ranks=2)
    vastfft("irfft", "spectrum.h5", "back.h5", ranks=3)
    spectrum = load("spectrum.h5")
    assert spectrum.dtype == np.complex64
    assert relative_error(spectrum, scipy.fft.rfftn(widened(field))) <= 1e-6
    assert relative_error(load("back.h5"), field) <= 1e-6


def test_a_real_field_goes_to_its_spectrum_and_back(vastfft):
    field = random_array((31, 20, 45), "float32")
    there_and_back(vastfft, save("field.h5", field), field)


def test_a_tomography_scan_goes_to_its_spectrum_and_back(vastfft, samples):
    with h5py.File(samples / "dataexchange_tooth.h5") as file:
        field = file["exchange/data"][...]
    there_and_back(vastfft, f"{samples}/dataexchange_tooth.h5:/exchange/data", field)
