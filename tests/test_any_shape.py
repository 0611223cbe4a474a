"""Pencils, huge axes, DCTs and the library's examples, on real ranks."""

import numpy as np
import pytest
import scipy.fft
from harness import BINARY, LAUNCHER, error_bound, load, random_array, relative_error, save, widened


def run_and_compare(vastfft, command, array, ranks, *flags, lengths=None, **options):
    report = vastfft.report(command, save("in.npy", array), "out.npy", *flags, ranks=ranks, timeout=180)
    truth = getattr(scipy.fft, command + "n")(widened(array), **options)
    assert relative_error(load("out.npy"), truth) <= error_bound(array.dtype, lengths or array.shape)
    return report


def test_a_cube_on_28_ranks_equals_scipy(vastfft):
    report = run_and_compare(vastfft, "fft", random_array((256, 256, 256), "complex64"), 28)
    assert 24 <= np.prod(report["grid"]) <= 28


def test_a_prime_length_over_ten_million_equals_scipy(vastfft):
    report = run_and_compare(vastfft, "fft", random_array((10_000_019,), "complex128"), 3)
    assert report["grid"] == [3]


@pytest.mark.parametrize(
    ("command", "shape", "dtype"), [("rfft", (2, 600_001), "float32"), ("ifft", (2**19, 2), "complex128")]
)
def test_one_huge_axis_is_shared_by_more_ranks_than_it_has_lines(vastfft, command, shape, dtype):
    assert np.prod(run_and_compare(vastfft, command, random_array(shape, dtype), 4)["grid"]) == 4


# On both sides of each length at which columns take another path: by wide vectors, narrow ones, or one at a time.
@pytest.mark.parametrize(
    ("command", "rows", "dtype"),
    [
        ("fft", 2**17, "complex64"),
        ("fft", 131_220, "complex128"),
        ("ifft", 2**18, "complex64"),
        ("fft", 65_521, "complex128"),
        ("fft", 131_071, "complex64"),
        ("fft", 131_101, "complex64"),
        ("dct", 100_000, "float64"),
        ("dst", 200_000, "float32"),
    ],
)
def test_long_columns_equal_scipy(vastfft, command, rows, dtype):
    report = run_and_compare(vastfft, command, random_array((rows, 35), dtype), 1)
    assert report["peak_bytes_per_rank"] <= report["planned_bytes_per_rank"]


@pytest.mark.any_mpi
@pytest.mark.parametrize(("command", "dtype"), [("fft", "complex128"), ("rfft", "float32")])
def test_pencils_with_an_idle_rank_equal_scipy(vastfft, command, dtype):
    report = run_and_compare(vastfft, command, random_array((5, 22, 35), dtype), 7, "--grid", "2x3")
    assert report["grid"] == [2, 3]


@pytest.mark.parametrize("kind", [1, 2, 3, 4])
@pytest.mark.parametrize("command", ["dct", "idct", "dst", "idst"])
def test_cosine_and_sine_transforms_have_scipys_scaling(vastfft, command, kind):
    rng = np.random.default_rng([kind, *command.encode()])
    ndim = int(rng.integers(1, 4))
    shape, lengths = rng.integers(2, [300, 40, 14][ndim - 1], (2, ndim)).tolist()
    array = random_array(shape, rng.choice(["float32", "float64", "complex128"]))
    periods = [n + {"dct": -1, "dst": 1}[command[-3:]] * (kind == 1) for n in lengths]
    for norm, ranks in zip(["backward", "ortho", "forward"], rng.permutation([1, 1, 4]).tolist(), strict=True):
        flags = ["--type", kind, "--norm", norm, "--shape", ",".join(map(str, lengths)), "--overwrite"]
        run_and_compare(vastfft, command, array, ranks, *flags, lengths=periods, type=kind, norm=norm, s=lengths)


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize(("example", "bound"), [("poisson", 1e-13), ("phase_retrieval", 1e-8)])
def test_an_example_reaches_its_known_answer(vastfft, example, bound, ranks):
    if not (BINARY.parent / "examples").is_dir():
        pytest.skip("an installed command has no examples beside it")
    launcher = [*LAUNCHER, "-n", ranks] if ranks > 1 else []
    finished = vastfft.spawn([*launcher, BINARY.parent / "examples" / example]).finish()
    assert finished.code == 0, finished.stderr
    assert 0 < float(finished.stdout.split()[-1]) < bound
