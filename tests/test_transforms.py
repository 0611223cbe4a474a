"""The four Fourier transforms and their flags, against SciPy, on real ranks."""

import numpy as np
import pytest
import scipy.fft
from harness import error_bound, load, random_array, relative_error, save, widened

RANKS = [1, 2, pytest.param(3, marks=pytest.mark.any_mpi), 5, 8]


def listed(numbers):
    return ",".join(map(str, numbers))


def assert_equals_scipy(found, truth, dtype, lengths):
    single = np.finfo(dtype).bits == 32
    assert np.iscomplexobj(found) == np.iscomplexobj(truth)
    assert np.finfo(found.dtype).bits == (32 if single else 64)
    assert relative_error(found, truth) <= error_bound(dtype, lengths)


@pytest.mark.parametrize("ranks", RANKS)
@pytest.mark.parametrize(
    ("command", "shape", "dtype", "suffix"),
    [
        pytest.param("fft", (42, 100), "complex128", "h5", id="uneven"),
        pytest.param("ifft", (13, 37, 11), "complex128", "npy", id="primes"),
        pytest.param("fft", (3, 1, 20, 6), "complex64", "npy", id="few-rows-and-length-1"),
        pytest.param("ifft", (1, 90, 14), "float32", "h5", id="one-row-of-reals"),
        pytest.param("rfft", (9, 10, 64), "float64", "npy", id="even-real"),
    ],
)
def test_a_transform_equals_scipy(vastfft, ranks, command, shape, dtype, suffix):
    values = random_array(shape, dtype)
    report = vastfft.report(command, save(f"in.{suffix}", values), f"out.{suffix}", ranks=ranks)
    found = load(f"out.{suffix}")
    assert_equals_scipy(found, getattr(scipy.fft, f"{command}n")(widened(values)), dtype, shape)
    assert (report["shape"], report["dtype"], report["ranks"]) == (list(found.shape), found.dtype.name, ranks)
    assert report["estimated_error"] < 100 * error_bound(dtype, shape)


@pytest.mark.parametrize("ranks", RANKS)
@pytest.mark.parametrize(("shape", "dtype"), [((7, 12, 45), "float64"), ((23, 101), "float32")])
def test_irfft_restores_an_odd_length_with_no_flag(vastfft, ranks, shape, dtype):
    values = random_array(shape, dtype)
    vastfft("rfft", save("in.h5", values), "spectrum.h5", ranks=ranks)
    vastfft("irfft", "spectrum.h5", "back.h5", ranks=ranks)
    spectrum = load("spectrum.h5")
    assert_equals_scipy(spectrum, scipy.fft.rfftn(widened(values)), dtype, shape)
    assert_equals_scipy(load("back.h5"), scipy.fft.irfftn(widened(spectrum), shape), dtype, shape)


@pytest.mark.parametrize("simd", ["none", "neon", "avx2", "avx512"])
def test_every_simd_width_equals_scipy(vastfft, simd):
    env = {"VASTFFT_SIMD": simd}
    if vastfft.report("--version", env=env)["simd"] != simd:
        pytest.skip(f"this processor has no {simd}")
    shape = (35, 48, 22, 27)
    for command, dtype in [("fft", "complex64"), ("rfft", "float64")]:
        values = random_array(shape, dtype)
        vastfft(command, save("in.npy", values), "out.npy", "--overwrite", ranks=2, env=env)
        assert_equals_scipy(load("out.npy"), getattr(scipy.fft, f"{command}n")(widened(values)), dtype, shape)


@pytest.mark.parametrize("seed", range(16))
def test_any_mix_of_flags_equals_scipy(vastfft, seed):
    rng = np.random.default_rng(seed)
    command = ["fft", "ifft", "rfft", "irfft"][seed % 4]
    shape = [int(length) for length in rng.integers(2, 24, rng.integers(2, 5))]
    axes = [int(axis) for axis in rng.permutation(len(shape))[: rng.integers(1, len(shape) + 1)]]
    lengths = [int(length) for length in rng.integers(2, 30, len(axes))]
    norm, shift = rng.choice(["backward", "ortho", "forward"]), bool(rng.integers(2))
    values = random_array(shape, "float64" if command == "rfft" else "complex128", seed)

    centred = (axes[:-1] if command.endswith("rfft") else axes) if shift else []
    truth = np.roll(values, [-(shape[axis] // 2) for axis in centred], centred) if command[0] == "i" else values
    truth = getattr(scipy.fft, f"{command}n")(truth, lengths, axes, norm)
    truth = truth if command[0] == "i" else np.roll(truth, [truth.shape[axis] // 2 for axis in centred], centred)

    typed_axes = listed(axis - len(shape) * rng.integers(2) for axis in axes)
    flags = ["--axes", typed_axes, "--shape", listed(lengths), "--norm", norm, *["--shift"] * shift]
    vastfft(command, save("in.npy", values), "out.h5", *flags, ranks=1 + seed % 3)
    assert_equals_scipy(load("out.h5"), truth, "float64", lengths)


def test_an_inverse_takes_its_defaults_from_the_file_and_flags_override(vastfft):
    values = random_array((6, 9, 5), "complex128")
    vastfft("fft", save("in.npy", values), "spectrum.h5", "--axes", "0,1", "--norm", "ortho", "--shift")
    vastfft("ifft", "spectrum.h5", "back.npy", ranks=2)
    vastfft("ifft", "spectrum.h5", "other.npy", "--no-shift", "--norm", "forward")
    assert relative_error(load("back.npy"), values) <= 2e-15
    assert relative_error(load("other.npy"), scipy.fft.ifftn(load("spectrum.h5"), axes=(0, 1), norm="forward")) <= 2e-15


@pytest.mark.parametrize(
    ("emit", "quantity"),
    [("real", np.real), ("imag", np.imag), ("abs", abs), ("intensity", lambda z: abs(z) ** 2), ("phase", np.angle)],
)
def test_emit_writes_a_real_quantity(vastfft, emit, quantity):
    values = random_array((12, 15), "complex128")
    vastfft("fft", save("in.npy", values), "out.h5", "--emit", emit)
    assert_equals_scipy(load("out.h5"), quantity(scipy.fft.fftn(values)), "float64", (12, 15))


@pytest.mark.parametrize(
    ("dtype", "flags", "computed"),
    [
        ("float16", [], "float32"),
        ("int16", [], "float64"),
        ("float32", ["--precision", "double"], "float64"),
        ("complex128", ["--precision", "single"], "float32"),
    ],
)
def test_the_precision_is_scipys_unless_it_is_given(vastfft, dtype, flags, computed):
    values = (100 * random_array((12, 15), "float64")).astype(dtype)
    vastfft("fft", save("in.npy", values), "out.npy", *flags)
    assert_equals_scipy(load("out.npy"), scipy.fft.fftn(widened(values)), computed, (12, 15))


@pytest.mark.parametrize("ranks", [1, 2])
def test_irfft_treats_a_spectrum_that_is_not_hermitian_as_numpy_does(vastfft, ranks):
    vastfft("irfft", save("in.npy", 1j * np.arange(5.0)[None]), "out.npy", "--shape", "8", ranks=ranks)
    assert load("out.npy").tolist() == [pytest.approx([0, -1.2071, 0.5, -0.2071, 0, 0.2071, -0.5, 1.2071], abs=1e-4)]


@pytest.mark.parametrize("ranks", [1, 3])
def test_irfft_crops_and_pads_to_the_output_shape(vastfft, ranks):
    values = random_array((2, 3, 4), "complex128")
    vastfft("irfft", save("in.npy", values), "out.npy", "--shape", "1,4,10", ranks=ranks)
    assert load("out.npy").shape == (1, 4, 10)
    assert relative_error(load("out.npy"), scipy.fft.irfftn(values, (1, 4, 10))) <= 2e-15


def test_a_negative_axis_counts_from_the_end_and_may_not_repeat_another(vastfft):
    values = random_array((4, 5, 6), "complex128")
    vastfft("fft", save("in.npy", values), "negative.npy", "--axes", "0,-1", ranks=2)
    vastfft("fft", "in.npy", "positive.npy", "--axes", "0,2", ranks=2)
    assert np.array_equal(load("negative.npy"), load("positive.npy"))
    assert relative_error(load("negative.npy"), scipy.fft.fftn(values, axes=(0, 2))) <= 2e-15
    for axes in ["0,0", "2,-1"]:
        assert "axis" in vastfft.error("fft", "in.npy", "out.npy", "--axes", axes)


@pytest.mark.parametrize("ranks", [2, 8, 64])
@pytest.mark.parametrize(
    ("array", "flags"),
    [
        ("8000x16000:complex128", "--axes 1 --shape 32768"),
        ("16000x8000:complex128", "--axes 0 --shape 32768"),
        ("2048x256x256:complex64", "--axes 1,2"),
        ("256x2048x256:complex64", "--axes 0,2"),
        ("256x256x2048:complex64", "--axes 0,1"),
    ],
)
def test_an_axis_that_need_not_be_split_is_planned_with_no_exchange(vastfft, array, flags, ranks):
    report = vastfft.report("fft", f"noise:{array}", "out.h5", *flags.split(), "--dry-run", "--ranks", ranks)
    assert report["exchanges"] == 0


@pytest.mark.parametrize(
    ("shape", "axes", "lengths"),
    [
        ((80, 160), [1], [328]),
        ((160, 80), [0], [328]),
        ((7, 256, 256), [1, 2], [256, 256]),
        ((9, 8, 7), [0, 2], [9, 7]),
    ],
)
def test_a_batch_runs_with_no_exchange(vastfft, shape, axes, lengths):
    values = random_array(shape, "complex128")
    flags = ["--axes", listed(axes), "--shape", listed(lengths)]
    assert vastfft.report("fft", save("in.npy", values), "out.npy", *flags, ranks=3)["exchanges"] == 0
    assert_equals_scipy(load("out.npy"), scipy.fft.fftn(values, lengths, axes), "float64", lengths)
