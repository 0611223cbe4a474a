"""The example programs; the solvers on real ranks."""

import re
import runpy
from pathlib import Path

import h5py
import numpy as np
import pytest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def taylor_green_energy(n, steps, viscosity=0.000625, dt=0.01):
    """The same scheme in NumPy, on a grid twice as fine with a mask."""
    k = np.stack(np.meshgrid(*[np.fft.fftfreq(2 * n, 1 / (2 * n))] * 3, indexing="ij"))
    x, y, z = np.ogrid[: 2 * n, : 2 * n, : 2 * n]
    x, y, z, squares = np.pi / n * x, np.pi / n * y, np.pi / n * z, (k**2).sum(0)

    def slope(u):
        fields = [np.fft.ifftn(field, axes=(1, 2, 3)).real for field in (u, 1j * np.cross(k, u, axis=0))]
        s = np.fft.fftn(np.cross(*fields, axis=0), axes=(1, 2, 3)) * (abs(k) < n // 2).all(0)
        return s - k * (k * s).sum(0) / np.maximum(squares, 1) - viscosity * squares * u

    u = np.stack([np.sin(x) * np.cos(y) * np.cos(z), -np.cos(x) * np.sin(y) * np.cos(z), 0 * x * y * z])
    u = np.fft.fftn(u, axes=(1, 2, 3))
    for _ in range(steps):
        a = slope(u)
        b = slope(u + dt / 2 * a)
        c = slope(u + dt / 2 * b)
        u = u + dt / 6 * (a + 2 * b + 2 * c + slope(u + dt * c))
    return np.sum(abs(u) ** 2) / (2 * n) ** 6 / 2


def test_the_vortex_loses_the_energy_that_numpy_says(python):
    printed = python(EXAMPLES / "turbulence.py", 8, 30, "vorticity.h5", ranks=3).stdout
    assert float(re.search(r"energy (\S+),", printed)[1]) == pytest.approx(taylor_green_energy(8, 30), abs=1e-13)
    with h5py.File("vorticity.h5") as file:
        assert file["vorticity/30"].shape == (3, 8, 8, 8) and file["vorticity/30"].attrs["time"] == 0.3


@pytest.mark.parametrize("ranks", [1, 8])
def test_the_channels_solution_converges_at_second_order(python, ranks):
    found = [re.findall(r"\d\.\d+e.\d+", python(EXAMPLES / "channel.py", n, ranks=ranks).stdout) for n in (18, 36)]
    (coarse, _), (fine, residual) = np.array(found, float)
    assert coarse / fine == pytest.approx(4, rel=0.03) and residual < 1e-10


@pytest.mark.parametrize("samples", [20, 21])
def test_the_recipe_for_spectral_spatial_imaging_equals_the_direct_way_and_the_definition(samples):
    example, random = runpy.run_path(str(EXAMPLES / "spectral_spatial.py")), np.random.default_rng(0)
    image, gradients = random.standard_normal((samples, 4, 5, 6)), random.integers(-3, 4, (7, 3))
    middle = np.array(image.shape[1:]) // 2
    shifted = [sum(np.roll(image[(slice(None), *r)], g @ (r - middle)) for r in np.ndindex(4, 5, 6)) for g in gradients]
    np.testing.assert_allclose(example["project"](image, gradients).T, shifted, atol=1e-6)

    gradients = random.uniform(-2, 2, (7, 3))
    fast, direct = (example[way](image, gradients) for way in ("project", "project_directly"))
    np.testing.assert_allclose(fast, direct, atol=1e-6)
