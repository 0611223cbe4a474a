"""Plans, on every rank of a job. Each rank computes the whole truth, and compares its own part."""

import gc
import os
import signal
import sys
import threading

import h5py
import numpy as np
import pytest
import scipy.fft
import vastfft
from harness import error_bound, load, random_array, relative_error, widened

if os.environ.get("WITH_MPI4PY"):
    from mpi4py import MPI

    # Not the world's order, so that a plan which ignored it would put the parts on the wrong ranks.
    COMM = MPI.COMM_WORLD.Split(0, -MPI.COMM_WORLD.rank)
else:
    COMM = None
RANKS = vastfft.Ranks(COMM)
LAST = RANKS.rank == RANKS.size - 1


def error(array, truth):
    assert array.shape == truth.shape and array.local.shape == truth[array.slices].shape
    assert RANKS.sum(array.local.size) == truth.size
    return np.sqrt(RANKS.sum(np.sum(abs(array.local - truth[array.slices]) ** 2))) / np.linalg.norm(truth)


def filled(array, values):
    array.local[...] = values[array.slices]
    return array


def test_the_ranks_are_those_that_were_asked_for():
    assert RANKS.size == int(os.environ.get("OMPI_COMM_WORLD_SIZE", os.environ.get("PMI_SIZE", 1)))
    assert RANKS.sum([RANKS.rank, 1j]).tolist() == [sum(range(RANKS.size)), RANKS.size * 1j]
    assert (RANKS.rank == COMM.rank) if COMM else "mpi4py.MPI" not in sys.modules
    assert vastfft.Ranks.alone().size == 1


CASES = [
    ("fft", (20, 13), "complex64", {}),
    ("fft", (7, 12, 10), "complex128", {"norm": "ortho"}),
    ("fft", (2, 9), "complex128", {"norm": "forward"}),
    ("fft", (1000,), "complex128", {}),
    ("fft", (5, 6, 7), "complex64", {"axes": (0, -1), "lengths": (8, 9)}),
    ("rfft", (11, 6, 9), "float64", {}),
    ("rfft", (10, 8), "float32", {"axes": (1, 0)}),
    ("rfft", (6, 7), "float64", {"lengths": (9, 12), "norm": "ortho"}),
    *[(kind, (8, 7), "float64", {"type": type}) for kind in ("dct", "dst") for type in (1, 2, 3, 4)],
    ("dct", (5, 4, 6), "float32", {"norm": "ortho"}),
    ("dst", (6, 5), "complex128", {"type": 3}),
]


@pytest.mark.parametrize("layout", ["natural", "transposed"])
@pytest.mark.parametrize(("kind", "shape", "dtype", "options"), CASES)
def test_results_equal_scipys(kind, shape, dtype, options, layout):
    plan = vastfft.Plan(shape, dtype, kind=kind, layout=layout, comm=COMM, **options)
    theirs = {"s" if key == "lengths" else key: value for key, value in options.items()}
    bound = error_bound(dtype, [11])
    x = random_array(shape, dtype)
    truth = getattr(scipy.fft, kind + "n")(widened(x), **theirs)
    u = filled(plan.empty(), x)
    assert (u.dtype, u.slices) == (np.dtype(dtype), plan.slices)

    plan.forward(u)
    assert error(u, truth) < bound
    assert (u.shape, u.dtype, u.slices) == (plan.spectrum_shape, plan.spectrum_dtype, plan.spectrum_slices)
    plan.inverse(u)
    assert error(u, widened(x)) < 2 * bound

    y = random_array(truth.shape, plan.spectrum_dtype, seed=1)
    v = filled(plan.empty(spectrum=True), y)
    plan.adjoint(v)
    mismatch = RANKS.sum(np.vdot(widened(v.local), x[v.slices]).real) - np.vdot(y, truth).real
    assert abs(mismatch) < 2 * bound * np.linalg.norm(y) * np.linalg.norm(truth)


@pytest.mark.parametrize("shift", [False, True])
@pytest.mark.parametrize("layout", ["natural", "transposed"])
def test_wavenumbers_differentiate(layout, shift):
    plan = vastfft.Plan((9, 8, 10), "float64", layout=layout, shift=shift, comm=COMM)
    x, y, z = np.meshgrid(*(2 * np.pi * np.arange(n) / n for n in plan.shape), indexing="ij")
    u = filled(plan.empty(), np.sin(4 * x - 3 * y + 2 * z))
    plan.forward(u)
    kx, ky, kz = (plan.wavenumbers(axis, 2 * np.pi / plan.shape[axis]) for axis in (0, 1, -1))
    u.local *= 1j * (kx + 10 * ky + 100 * kz)
    plan.inverse(u)
    assert error(u, (4 - 30 + 200) * np.cos(4 * x - 3 * y + 2 * z)) < 1e-14


def test_a_view_is_no_copy_and_outlives_its_array_and_plan():
    plan = vastfft.Plan((384, 256), "complex64", comm=COMM)
    u = plan.empty()
    view = u.local[:, :2]
    u.local[...] = 1
    plan.forward(u)
    del plan, u
    gc.collect()
    others = [np.full(1 << 18, 7.0) for _ in range(8)]
    assert RANKS.sum(view.sum()) == 384 * 256 and len(others) == 8


def test_an_array_is_written_reset_and_read():
    plan, x = vastfft.Plan((7, 9), "float64", layout="transposed", comm=COMM), random_array((7, 9), "float64")
    u = plan.forward(filled(plan.empty(), x))
    plan.write("written.h5", u)
    with pytest.raises(ValueError, match="exists"):
        plan.write("written.h5", u)
    assert relative_error(load("written.h5"), scipy.fft.rfftn(x)) < 2e-15
    plan.reset(u)
    assert u.shape == (7, 9) and not u.local.any()
    plan.reset(u, spectrum=True)
    plan.read("written.h5", u)
    assert error(plan.inverse(u), x) < 2e-15


def test_a_time_series_is_appended_with_its_attributes():
    plan, x = vastfft.Plan((7, 9), "float64", layout="transposed", comm=COMM), random_array((7, 9), "float64")
    attrs = {"scheme": "RK4", "is_last": False, "grid": np.eye(2, dtype="int8"), "z": [1j], "cfl": np.nan}
    for step in range(3):
        u, compress = plan.forward(filled(plan.empty(), step + x)), "gzip" if step else None
        plan.write(f"series.h5:/u/{step}", u, append=True, attrs={"time": step / 2, **attrs}, compress=compress)
    with pytest.raises(ValueError, match="pass overwrite=True"):
        plan.write("series.h5:/u/1", u, append=True)
    for mistake in ({"attrs": {"vastfft_axes": 1}}, {"compress": "zip"}, {"chunks": 3}, {"attrs": {"a": None}}):
        with pytest.raises((ValueError, TypeError)):
            plan.write("series.h5:/v", u, append=True, **mistake)
    with h5py.File("series.h5") as file:
        assert list(file) == ["u"] and sorted(file["u"]) == ["0", "1", "2", "freq_0", "freq_1"]
        for step in range(3):
            assert relative_error(file[f"u/{step}"], scipy.fft.rfftn(step + x)) < 2e-15
            found = {name: file[f"u/{step}"].attrs[name] for name in ("time", *attrs)}
            np.testing.assert_equal(found, {"time": step / 2, **attrs})


@pytest.mark.parametrize(
    ("mistake", "kind", "text"),
    [
        ({"dtype": "int8"}, TypeError, "dtype must be"),
        ({"shape": (4, -1)}, ValueError, "shape must be"),
        ({"norm": "both"}, ValueError, "norm must be"),
        ({"axes": (0, 0)}, ValueError, "repeated|different arguments"),
    ],
)
def test_one_ranks_mistake_is_raised_on_all(mistake, kind, text):
    with pytest.raises(kind, match=text):
        vastfft.Plan(**{"shape": (4, 6), "dtype": "complex64", "comm": COMM} | (mistake if LAST else {}))
    assert RANKS.sum(1) == RANKS.size


def test_a_wrong_array_on_one_rank_is_refused_on_all_and_left_alone():
    plan, other = (vastfft.Plan(shape, "float32", comm=COMM) for shape in [(6, 8), (8, 6)])
    u, spectrum, foreign = plan.empty(), plan.empty(spectrum=True), other.empty()
    double = vastfft.Plan((6, 8), "float64", comm=COMM).empty()
    u.local[...] = 3
    for wrong, kind in [
        (u.local.tolist(), TypeError),
        (spectrum, ValueError),
        (foreign, ValueError),
        (double, ValueError),
    ]:
        with pytest.raises(kind):
            plan.forward(wrong if LAST else u)
    assert (u.local == 3).all()


@pytest.mark.skipif(RANKS.size == 1, reason="one rank agrees with itself")
def test_ranks_that_disagree_are_told_so():
    with pytest.raises(ValueError, match="different arguments"):
        vastfft.Plan((4, 6), "complex64" if LAST else "float32", comm=COMM)
    plan, other = (vastfft.Plan((6, n), "complex64", comm=COMM) for n in (8, 9))
    u, v = plan.empty(), other.empty()
    with pytest.raises(ValueError, match="not making the same call"):
        plan.inverse(u) if LAST else plan.forward(u)
    with pytest.raises(ValueError, match="different arguments"):
        other.forward(v) if LAST else plan.forward(u)
    with pytest.raises(ValueError, match="different arguments"):
        plan.forward(u.local if LAST else u)
    with pytest.raises(ValueError, match="different arguments"):
        RANKS.sum([1, 2] if LAST else [1])


@pytest.mark.skipif(RANKS.size == 1, reason="it needs a rank to wait for")
def test_ctrl_c_on_one_rank_during_a_transform_is_raised_on_all():
    plan = vastfft.Plan((6, 8), "complex64", comm=COMM)
    u = filled(plan.empty(), np.ones(plan.shape))

    # The last rank waits in the transform until its second thread, which needs the GIL, lets the others in.
    def interrupt():
        while sys._current_frames()[threading.main_thread().ident].f_code.co_name != "_run":
            threading.Event().wait(0.01)
        threading.Event().wait(0.2)
        os.kill(os.getpid(), signal.SIGINT)
        open("interrupted", "w").close()

    if LAST:
        threading.Thread(target=interrupt).start()
    while not LAST and not os.path.exists("interrupted"):
        threading.Event().wait(0.01)
    with pytest.raises(KeyboardInterrupt):
        plan.forward(u)
    assert error(u, np.fft.fft2(np.ones(plan.shape))) < 1e-6


def test_a_plan_works_and_is_dropped_on_another_thread():
    plans, sums = [vastfft.Plan((6, 8), "complex128", comm=COMM)], []

    def work():
        plan = plans.pop()
        sums.append(RANKS.sum(plan.forward(filled(plan.empty(), np.ones(plan.shape))).local.sum()))

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    assert sums == [pytest.approx(48)]


@pytest.mark.parametrize(("modes", "dtype", "eps"), [((9, 6), "complex128", 1e-10), ((5, 4, 6), "complex64", 1e-4)])
def test_nufft_equals_the_direct_sum(modes, dtype, eps):
    points = 4 * random_array((50, len(modes)), "float64")
    k = np.stack(np.meshgrid(*(np.arange(n) - n // 2 for n in modes), indexing="ij"), -1)
    matrix = np.exp(1j * k @ points.T)
    # Unevenly, and none at all on rank 1.
    mine = np.arange(50) % 3 == 0 if LAST else np.arange(50) % 3 != 0 if RANKS.rank == 0 else np.zeros(50, bool)
    mine |= RANKS.size == 1
    plan = vastfft.NufftPlan(modes, dtype, eps=eps, stack=3, comm=COMM)
    plan.set_points(points[mine])

    def close(found, part, truth):
        assert found.dtype == dtype and found.shape == part.shape
        return np.sqrt(RANKS.sum(np.sum(abs(found - part) ** 2))) < 5 * eps * np.linalg.norm(truth)

    values = random_array((3, 50), dtype)
    truth = np.einsum("...j,tj->t...", matrix, values)
    assert close(plan.type1(values[:, mine]), truth[:, plan.slices[0]], truth)
    truth = matrix.conj() @ values[0]
    assert close(plan.type1(values[0, mine], sign="minus"), truth[plan.slices], truth)
    grid = random_array(modes, dtype)
    truth = np.tensordot(grid, matrix.conj(), len(modes))
    out = np.empty(mine.sum(), dtype)
    assert plan.type2(grid[plan.slices], out=out) is out and close(out, truth[mine], truth)

    with pytest.raises(ValueError, match="must have shape"):
        plan.type1(np.ones(mine.sum() + LAST))
    with pytest.raises(ValueError, match="finite"):
        plan.set_points(np.full((2, len(modes)), np.nan if LAST else 0.0))
    with pytest.raises(ValueError, match="set_points"):
        plan.type1(values[0, mine])
