"""The studies in configs/, against the physics that they stand for."""

import shutil

import numpy as np
import scipy.fft
from harness import ROOT, load, relative_error


def test_the_lens_has_the_focus_of_direct_summation(vastfft):
    vastfft("run", shutil.copy(ROOT / "configs/lens.toml", "."), ranks=2)
    y, x = (np.ogrid[-512:512, -512:512][axis] * 1e-6 for axis in (0, 1))
    k = 2 * np.pi / 633e-9
    field = (np.sqrt(y**2 + x**2) < 4e-4) * np.exp(-1j * k * np.sqrt(y**2 + x**2 + 0.01**2))
    planes, columns, truth = [16, 16, 16, 3, 25], [32, 37, 50, 32, 10], []
    for plane, column in zip(planes, columns, strict=True):
        z = 8.4e-3 + 1e-4 * plane
        r = np.sqrt(y**2 + (x - (column - 32) * 1e-6) ** 2 + z**2)
        truth.append(np.sum(field * 1e-12 * z * (1 / r - 1j * k) * np.exp(1j * k * r) / (2 * np.pi * r**2)))
    assert relative_error(load("lens.h5")[planes, columns], truth) < 1e-5


def test_the_random_field_has_its_tables_spectrum_and_is_the_same_on_any_ranks(vastfft):
    jobs = [shutil.copy(ROOT / "configs" / f"field{part}.toml", ".") for part in ("", "_potential", "_power")]
    table = np.loadtxt(shutil.copy(ROOT / "configs/pk.txt", "."))
    vastfft("run", *jobs)
    field, along = load("field.h5"), 2 * np.pi * np.fft.fftfreq(128, 7.8125)
    k = np.sqrt(along[:, None, None] ** 2 + along[:, None] ** 2 + along**2)

    edges = np.geomspace(0.006, 0.4, 25)
    counts, sums = np.histogram(k, edges)[0], np.histogram(k, edges, weights=np.interp(k, *table.T))[0]
    _, power, modes = np.loadtxt("field_power.csv", delimiter=",", skiprows=1).T
    assert list(modes) == list(counts[counts > 0])
    deviations = (power * modes / sums[counts > 0] - 1) / np.sqrt(2 / modes)
    assert np.abs(deviations).max() < 4 and 0.5 < deviations.std() < 1.5

    laplacian = scipy.fft.ifftn(-(k**2) * scipy.fft.fftn(load("potential.h5").astype(float))).real
    assert relative_error(laplacian, field) < 1e-4
    for ranks, env in (3, {}), (2, {"VASTFFT_TEST_UNIT_BYTES": "1000000"}):
        vastfft("run", jobs[0], ranks=ranks, env=env)
        assert relative_error(load("field.h5"), field) < 1e-6
