"""propagate on sharded fields, against the command and against its definition in NumPy."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import references
import scipy.special
import vastfft
import vastfft.jax as vj
from harness import random_array, relative_error
from jax.sharding import AxisType
from meshes import ROUNDS, collectives, double_precision, lies_as, mesh_of, run, sharded, within
from vastfft.jax import _exchange

WAVELENGTH = 633e-9
# Each has a mesh, a sharding, a shape, a pitch and a padding.
LAYOUTS = [
    ((4,), ["x"], (12, 30), 2e-6, 2),
    ((2, 2), ["y", "x"], (26, 10), 0.35e-6, 1.5),
    ((2, 3), ["x", None, "y"], (2, 7, 9), 0.21e-6, 3),
    ((2,), ["x"], (2, 1, 15), 8e-6, 2),
    ((3,), [None, "x"], (16, 9), 0.47e-6, 1),
    ((8,), ["x"], (8, 45), 8e-6, 2.3),
]


def propagation(pitch, pad=2):
    return lambda u, distance: vj.propagate(u, wavelength=WAVELENGTH, pitch=pitch, distance=distance, pad=pad)


def by_command(folder, field, **keys):
    np.save(folder / "in.npy", field)
    vastfft.files.propagate(folder / "in.npy", folder / "out.npy", wavelength=WAVELENGTH, overwrite=True, **keys)
    return np.load(folder / "out.npy")


@pytest.mark.parametrize("seed", range(4 * ROUNDS))
def test_one_program_equals_the_command_at_every_distance(seed, tmp_path, monkeypatch):
    random, (sizes, spec, shape, pitch, pad) = np.random.default_rng(seed), LAYOUTS[seed % len(LAYOUTS)]
    is_double, mesh = bool(seed % 5 % 2), mesh_of(*sizes, kind=[AxisType.Auto, AxisType.Explicit][random.integers(2)])
    monkeypatch.setenv("VASTFFT_JAX_KERNELS", "xla" if seed % 7 == 2 else "native")
    monkeypatch.setattr(_exchange, "_SMALLEST_BAND_BYTES", 1 << 18 if seed % 5 else 500)
    field = random_array(shape, "FD"[is_double], seed)
    critical = [references.critical_distance(length, WAVELENGTH, pitch) for length in shape[-2:] if length > 1]
    distances = np.outer(critical, [0, 0.3, 0.7, 0.99, 1.01, 1.7, 30, 1e4]).ravel()
    with double_precision(is_double):
        u = sharded(field, mesh, *spec)
        compiled = jax.jit(propagation(pitch, pad)).lower(u, field.real.dtype.type(0)).compile()
        assert set(collectives(compiled)) <= {"all-to-all"} and (shape[-2] > 1 or not collectives(compiled))
        for distance in (distances * random.choice([1, -1], len(distances))).astype(field.real.dtype):
            found = compiled(u, distance)
            truth = by_command(tmp_path, field, pitch=pitch, distance=float(distance), pad=pad)
            bound = 1e-11 + 3e-15 * abs(distance) / WAVELENGTH if is_double else 2e-6
            assert found.dtype == truth.dtype and relative_error(found, truth) < bound, distance
            assert lies_as(found, mesh, *spec)


def test_single_precision_keeps_every_digit_of_a_known_distance_and_a_list_adds_an_axis(tmp_path):
    mesh, field, distances = mesh_of(2), random_array((12, 12), "float32"), [1e-5, -0.123456789, 987.654321]
    found = propagation(4e-6)(sharded(field, mesh, "x"), distances)
    assert found.dtype == np.complex64 and lies_as(found, mesh, None, "x")
    for one, distance in zip(np.asarray(found), distances, strict=True):
        assert relative_error(one, by_command(tmp_path, field, pitch=4e-6, distance=distance)) < 3e-6


def test_no_distance_changes_no_bit():
    field = random_array((5, 6), "float32")
    assert (propagation(1e-7)(field, 0) == field).all()


def test_the_gradients_by_field_and_distance_are_the_definitions():
    mesh, pitch, (field, direction) = mesh_of(2), 1e-6, random_array((2, 6, 14), "complex128")
    weights = random_array((6, 14), "complex128", 1)

    def loss(result):
        return (abs(result) ** 2 * weights.real + (result * weights).imag).sum()

    def slope(u, distance, du, dz):
        ends = [references.propagate(u + step * du, WAVELENGTH, pitch, distance + step * dz) for step in (1e-5, -1e-5)]
        return (loss(ends[0]) - loss(ends[1])) / 2e-5

    with double_precision():
        u, gradient = sharded(field, mesh, "x"), jax.grad(lambda u, z: loss(propagation(pitch)(u, z)), (0, 1))
        compiled = jax.jit(gradient).lower(u, np.float64(0)).compile()
        assert set(collectives(compiled)) == {"all-to-all", "all-reduce"}
        for distance in np.array([5e-6, -30e-6, 100e-6]):
            by_field, by_distance = compiled(u, distance)
            assert lies_as(by_field, mesh, "x")
            along = (np.asarray(by_field) * direction).real.sum()
            assert along == pytest.approx(slope(field, distance, direction, 0), rel=1e-6)
            assert by_distance * WAVELENGTH == pytest.approx(slope(field, distance, 0, WAVELENGTH), rel=1e-6)


def test_a_plane_waves_derivatives_by_each_of_a_sharded_batch_of_distances():
    mesh, distances = mesh_of(2, 2, kind=AxisType.Explicit), np.float32([0, 1e-3, 0.5, 2])
    wave = np.exp(2j * np.pi * np.arange(8) / 4) * np.ones((4, 1))
    kz = 2 * np.pi * np.sqrt(WAVELENGTH**-2 - 4e-6**-2)

    def derivative(function):
        return lambda u, z: jax.jvp(functools.partial(function, u), (z,), (jnp.ones_like(z),))[1]

    with within(mesh):
        second = jax.vmap(derivative(derivative(propagation(1e-6, pad=1))), (None, 0))
        found = run(second, sharded(wave.astype("F"), mesh, "y"), sharded(distances, mesh, "x"))
    truth = -(kz**2) * np.exp(1j * kz * distances.astype(float))[:, None, None] * wave
    assert lies_as(found, mesh, "x", "y") and relative_error(found, truth) < 2e-6


def test_each_axis_has_its_own_pitch_and_waves_may_be_evanescent_between_the_regimes():
    field, (dy, dx), distance = random_array((5, 6), "complex64"), (0.1e-6, 0.25e-6), 0.6e-6
    rho = np.hypot(np.fft.fftfreq(10)[:, None] * 10 * dy, distance)
    kappa = 2 * np.pi * np.emath.sqrt(WAVELENGTH**-2 - np.fft.fftfreq(12, dx) ** 2)
    spectrum = np.fft.fft(dy * 1j * kappa * distance * scipy.special.hankel1(1, kappa * rho) / (2 * rho), axis=0)
    truth = np.fft.ifft2(np.fft.fft2(field, (10, 12)) * spectrum)[:5, :6]
    assert relative_error(propagation((dy, dx))(field, distance), truth) < 2e-6


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"u": np.ones(4)}, "acts on the last two axes"),
        ({"wavelength": 0}, "wavelength must be a positive number"),
        ({"wavelength": 633}, "give all lengths in one unit"),
        ({"wavelength": "633nm"}, "wavelength takes real numbers"),
        ({"pitch": (1e-6,) * 3}, "or a pair of them"),
        ({"distance": np.nan}, "no phase can be computed"),
        ({"distance": 1j}, "distance takes real numbers"),
        ({"pad": 0.5}, "pad must be 1 or more"),
    ],
)
def test_wrong_arguments_are_refused(keywords, message):
    with pytest.raises((TypeError, ValueError), match=message):
        vj.propagate(**{"u": np.ones((4, 4)), "wavelength": WAVELENGTH, "pitch": 1e-6, "distance": 1e-3} | keywords)


def test_a_traced_pitch_and_a_single_split_row_are_refused():
    with pytest.raises(TypeError, match="pitch cannot be traced"):
        jax.jit(lambda pitch: propagation(pitch)(np.ones((4, 4)), 1e-3))(1e-6)
    with pytest.raises(ValueError, match="help: shard another axis"):
        propagation(1e-6)(sharded(np.ones((1, 8), "F"), mesh_of(2), None, "x"), 1e-3)
