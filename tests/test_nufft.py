"""nufft1 and nufft2 on real ranks, against the direct sum."""

import functools
import itertools
import os
import re
from pathlib import Path

import h5py
import numpy as np
import pytest
from harness import load, on_rank, random_array, relative_error, save, widened
from jobs import write_job

TOLERANCES = [("complex128", 10.0**-digits) for digits in range(2, 13)]
TOLERANCES += [("complex64", 10.0**-digits) for digits in range(2, 6)]
# Groups that share the stack, and ranks in each that share the grid.
GRIDS = [(1, 1), (2, 1), (1, 2), (5, 1), (1, 5)]
each_grid = pytest.mark.parametrize("grid", GRIDS, ids=lambda grid: f"{grid[0]}x{grid[1]}")
MIB = 1 << 20


def waves(points, modes, sign):
    """exp(±i k·x) for each point: over the first axis of the modes, and over all the others taken flat."""
    angles = np.arctan2(np.sin(widened(points)), np.cos(widened(points))).reshape(-1, len(modes))
    first, *others = (
        np.exp(sign * 1j * np.outer(x, np.arange(n) - n // 2)) for x, n in zip(angles.T, modes, strict=True)
    )
    rest = np.ones((len(angles), 1))
    for other in others:
        rest = (rest[:, :, None] * other[:, None, :]).reshape(len(angles), -1)
    return first, rest


def direct1(points, values, modes, sign=1):
    first, rest = waves(points, modes, sign)
    planes = [(first.T * plane) @ rest for plane in widened(values).reshape(-1, len(first))]
    return np.reshape(planes, (*values.shape[:-1], *modes))


def direct2(points, modes, sign=-1):
    leading = modes.shape[: modes.ndim - points.shape[-1]]
    first, rest = waves(points, modes.shape[len(leading) :], sign)
    planes = [((first @ plane) * rest).sum(1) for plane in widened(modes).reshape(-1, first.shape[1], rest.shape[1])]
    return np.reshape(planes, (*leading, -1))


def points_of(kind, count, ndim):
    scattered = random_array((count, ndim), "float64", count)
    if kind == "uniform":
        return np.pi * scattered
    if kind == "cluster":
        return 2 + 1e-3 * scattered
    edges = [
        np.pi,
        -np.pi,
        np.nextafter(np.pi, 4),
        np.nextafter(-np.pi, -4),
        0,
        -1e-300,
        2 * np.pi,
        -3 * np.pi,
        1e6,
        -1e300,
    ]
    return np.where(scattered > 0, np.random.default_rng(0).choice(edges, scattered.shape), 30 * scattered)


class Case:
    """The inputs of both types and their direct sums. Single precision holds the inputs exactly."""

    def __init__(self, points, modes, stack):
        self.points, self.modes, count = points, modes, points[..., 0].size
        self.inputs = {
            1: random_array((*stack, count), "complex64", 1),
            2: random_array((*stack, *modes), "complex64", 2),
        }
        self.truths = {1: direct1(points, self.inputs[1], modes), 2: direct2(points, self.inputs[2])}

    def save(self, prefix="", dtype="complex64"):
        save(f"{prefix}points.npy", self.points)
        for kind, given in self.inputs.items():
            save(f"{prefix}in{kind}.npy", given.astype(dtype))
        return self

    def command(self, kind, output="out.npy"):
        modes = ["--modes", ",".join(map(str, self.modes))] if kind == 1 else []
        return [f"nufft{kind}", "points.npy", f"in{kind}.npy", output, *modes]

    def job(self, name, prefix, kind, eps, **keys):
        step = {"op": f"nufft{kind}", "points": f"{prefix}points.npy", "eps": eps} | (
            {"modes": self.modes} if kind == 1 else {}
        )
        return write_job(f"{name}.toml", f"{prefix}in{kind}.npy", f"{name}.npy", step, **keys)


@functools.cache
def case_of(kind, modes, stack, count=300):
    return Case(points_of(kind, count, len(modes)), modes, stack)


def assert_tolerances(vastfft, grid, trials):
    """Runs both types of each (case, dtype, eps), all in one launch."""
    jobs, prefixes = {}, {}
    for number, ((case, dtype, eps), kind) in enumerate(itertools.product(trials, (1, 2))):
        if (case, dtype) not in prefixes:
            prefixes[case, dtype] = f"case{number}-"
            case.save(prefixes[case, dtype], dtype)
        jobs[case.job(f"job{number}", prefixes[case, dtype], kind, eps, grid=grid)] = (case, dtype, eps, kind)
    reports = vastfft.report("run", *jobs, ranks=grid[0] * grid[1])["jobs"]
    for report, (name, (case, dtype, eps, kind)) in zip(reports, jobs.items(), strict=True):
        found = load(name.replace(".toml", ".npy"))
        assert (found.dtype, report["grid"], report["exchanges"] > 0) == (dtype, list(grid), grid[1] > 1)
        assert relative_error(found, case.truths[kind]) <= 5 * eps, (name, kind, case.modes, dtype, eps)
        assert 0 < report["estimated_error"] <= 10 * eps


@each_grid
def test_every_tolerance_is_met(vastfft, grid):
    # Each tolerance meets each kind of points and each number of axes. Over the grids it meets all their pairs.
    kinds, shapes, trials = ["uniform", "cluster", "edges"], [(45,), (16, 21), (9, 12, 7)], []
    for number, (dtype, eps) in enumerate(TOLERANCES, GRIDS.index(grid)):
        for axes, modes in enumerate(shapes):
            stack = [(2 * grid[0] - 1,), (4 * grid[0] + 5,)][number % 2]
            trials.append((case_of(kinds[(number + axes) % 3], modes, stack), dtype, eps))
    assert_tolerances(vastfft, grid, trials)


@pytest.fixture(scope="module")
def radial(samples):
    """A stack of five multiples of one transform, which spares four direct sums."""
    case = Case(np.load(samples / "mri_radial_coord.npy") * (2 * np.pi / 256), (256, 255), ())
    for arrays in (case.inputs, case.truths):
        arrays.update(
            {kind: np.multiply.outer(np.complex64([1, 2j, -1, 0.5, -1j]), one) for kind, one in arrays.items()}
        )
    return case


@each_grid
def test_a_radial_trajectory_meets_every_tolerance(vastfft, radial, grid):
    assert radial.points.shape == (96, 512, 2) and radial.points.flags.f_contiguous
    # Three grids in a row cover all tolerances.
    assert_tolerances(vastfft, grid, [(radial, *tolerance) for tolerance in TOLERANCES[GRIDS.index(grid) % 3 :: 3]])


@pytest.mark.parametrize(("dtype", "bound"), [("complex64", 1e-6), ("complex128", 2e-15)])
def test_the_types_are_adjoint_to_rounding_at_a_coarse_tolerance(vastfft, dtype, bound):
    case = case_of("edges", (9, 12, 7), (5,)).save(dtype=dtype)
    vastfft(*case.command(1, "modes.npy"), "--eps", "1e-2", "--grid", "1x2", ranks=2)
    vastfft(*case.command(2, "values.npy"), "--eps", "1e-2")
    modes, values = widened(load("modes.npy")), widened(load("values.npy"))
    assert relative_error(modes, case.truths[1]) > 1e-4
    # A product of unrelated vectors is about the norm of one times a typical entry of the other.
    assert abs(np.vdot(case.inputs[2], modes) - np.vdot(values, case.inputs[1])) < bound * np.linalg.norm(modes)


@pytest.mark.any_mpi
@pytest.mark.parametrize(("stack", "grid"), [((), [1, 4]), ((2,), [2, 2]), ((9,), [4, 1])])
def test_the_planner_splits_the_stack_before_the_grid(vastfft, stack, grid):
    case = case_of("uniform", (16, 21), stack).save()
    assert vastfft.report(*case.command(1), ranks=4)["grid"] == grid
    assert relative_error(load("out.npy"), case.truths[1]) < 5e-5


def test_each_sign_gives_its_own_sum(vastfft):
    case = case_of("uniform", (16, 21), (9,)).save(dtype="complex128")
    for word, sign in [("plus", 1), ("minus", -1)]:
        vastfft(*case.command(1), "--sign", word, "--overwrite")
        assert relative_error(load("out.npy"), direct1(case.points, case.inputs[1], case.modes, sign)) < 5e-9
        vastfft(*case.command(2), "--sign", word, "--overwrite")
        assert relative_error(load("out.npy"), direct2(case.points, case.inputs[2], sign)) < 5e-9


def test_real_values_on_a_plain_list_of_points_give_numbered_modes(vastfft):
    points, values = 9 * random_array((50,), "float32"), random_array((50,), "float32", 1)
    job, truth = ("nufft1", save("points.h5", points), save("values.h5", values)), direct1(points, values, (11,))
    assert vastfft.report(*job, "out.h5", "--modes", 11)["dtype"] == "complex64"
    assert relative_error(load("out.h5"), truth) < 5e-5
    with h5py.File("out.h5") as file:
        assert file["data"].dims[0][0][...].tolist() == list(range(-5, 6))
    vastfft(*job, "out.npy", "--modes", 11, "--precision", "double", "--emit", "abs")
    assert relative_error(load("out.npy"), abs(truth)) < 5e-9


@pytest.mark.parametrize(("ranks", "grid"), [(1, "1x1"), (3, "1x3"), (5, "2x2")])
def test_points_pass_in_pieces_that_cut_across_their_axes(vastfft, ranks, grid):
    case = Case(
        points_of("cluster" if ranks == 3 else "uniform", 7 * 5 * 11, 2).reshape(7, 5, 11, 2), (10, 13), (19,)
    ).save()
    save("in1.npy", case.inputs[1].reshape(19, 7, 5, 11))
    for kind in (1, 2):
        flags = ("--grid", grid, "--overwrite")
        report = vastfft.report(*case.command(kind), *flags, ranks=ranks, env={"VASTFFT_TEST_UNIT_BYTES": "700"})
        assert report["mode"] == "streamed"
        assert relative_error(load("out.npy"), case.truths[kind]) < 5e-5


def assert_keeps_to(vastfft, cap, *job, **how):
    report = vastfft.report(*job, "--memory", cap, **how)
    assert report["peak_bytes_per_rank"] <= report["planned_bytes_per_rank"] <= cap
    return report


def test_a_stack_and_points_over_the_cap_stream(vastfft):
    points = np.pi * random_array((1_500_000, 2), "float64")
    modes = random_array((9, 6, 5), "complex64")
    job = ("nufft2", save("points.npy", points), save("modes.npy", modes), "values.npy")
    assert assert_keeps_to(vastfft, 80 * MIB, *job)["mode"] == "streamed"
    values = load("values.npy")
    assert values.nbytes > 80 * MIB
    assert relative_error(values[:, ::997], direct2(points[::997], modes)) < 5e-5
    assert_keeps_to(vastfft, 80 * MIB, "nufft1", "points.npy", "values.npy", "back.npy", "--modes", "6,5")
    assert relative_error(load("back.npy")[-1], direct1(points, values[-1], (6, 5))) < 5e-5


def test_a_grid_over_the_cap_is_split_or_refused_with_advice(vastfft):
    case = Case(points_of("uniform", 20, 2), (1000, 1001), (2,)).save(dtype="complex128")
    cap = vastfft.report(*case.command(1), "--grid", "1x3", "--dry-run", ranks=3)["planned_bytes_per_rank"] + 4 * MIB
    for kind in (1, 2):
        assert assert_keeps_to(vastfft, cap, *case.command(kind), "--overwrite", ranks=3)["grid"] == [1, 3]
        assert relative_error(load("out.npy"), case.truths[kind]) < 5e-9
    message = vastfft.error(*case.command(1, "alone.npy"), "--memory", cap)
    assert re.search(r"use [23] ranks or more", message)
    assert_keeps_to(
        vastfft, int(re.search(r"--memory (\d+)MiB or more", message)[1]) * MIB, *case.command(1, "alone.npy")
    )


@pytest.mark.parametrize(("dtype", "eps", "met"), [("complex64", "1e-9", 3e-8), ("complex128", "1e-17", 1e-14)])
def test_a_tolerance_out_of_reach_is_met_as_closely_as_the_warning_says(vastfft, dtype, eps, met):
    case = case_of("uniform", (9, 12, 7), (5,)).save(dtype=dtype)
    (warning,) = [
        line for line in vastfft(*case.command(1), "--eps", eps, ranks=2).stderr.splitlines() if "warning" in line
    ]
    assert float(re.search(r"about ([-e\d]+)", warning)[1]) == met
    assert relative_error(load("out.npy"), case.truths[1]) < 2 * met


def test_a_dry_run_plans_a_huge_job_and_writes_nothing(vastfft):
    job = (
        "nufft1",
        "noise:10000000000x3:float32",
        "noise:4x10000000000:complex64",
        "out.h5",
        "--modes",
        "2048,2048,2048",
    )
    report = vastfft.report(*job, "--dry-run", "--ranks", 256, "--memory", "8GiB")
    assert report["shape"] == [4, 2048, 2048, 2048] and report["grid"][1] >= 64
    assert report["planned_bytes_per_rank"] <= 8 << 30
    assert "--nodes" in vastfft(*job, "--dry-run", "--node-cores", 64, "--node-memory", "256GiB", "--sbatch").stdout
    assert os.listdir() == []


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("nufft1 points.npy in1.npy out.h5", "--modes"),
        ("nufft1 points.npy in1.npy out.h5 --modes 8", "2 coordinates"),
        ("nufft1 points.npy in1.npy out.h5 --modes 8,8,8,8", "1 to 3"),
        ("nufft1 points.npy in1.npy out.h5 --modes 8,0", "0"),
        ("nufft1 points.npy in1.npy out.h5 --modes 80000000,80000000", "finer grid"),
        ("nufft1 points.npy in1.npy out.h5 --modes 100000,100000 --memory 1GiB", "ranks or more"),
        ("nufft1 points.npy noise:299:float32 out.h5 --modes 8,8", "(300)"),
        ("nufft1 points.npy noise:300x2:float32 out.h5 --modes 8,8", "(T, 300)"),
        ("nufft1 noise:2x300:float64 in1.npy out.h5 --modes 8,8", "(M, d)"),
        ("nufft1 noise:300x2:complex64 in1.npy out.h5 --modes 8,8", "points are real"),
        ("nufft1 absent.npy in1.npy out.h5 --modes 8,8", "absent.npy"),
        ("nufft1 empty.npy in1.npy out.h5 --modes 8,8", "empty.npy"),
        ("nufft2 points.npy noise:8:float32 out.h5", "an axis for each coordinate"),
        ("nufft2 points.npy noise:2x2x8x8:float32 out.h5", "an axis for each coordinate"),
        ("nufft2 points.npy in2.npy out.h5 --eps 0", "between 0 and 1"),
        ("nufft2 points.npy in2.npy out.h5 --eps -1e-3", "between 0 and 1"),
        ("nufft2 points.npy in2.npy out.h5 --eps nan", "between 0 and 1"),
        ("nufft2 points.npy in2.npy out.h5 --sign up", "plus"),
        ("nufft2 points.npy in2.npy out.h5 --grid 2x2", "GxP"),
        ("nufft2 points.npy in2.npy points.npy --overwrite", "points.npy"),
    ],
)
def test_wrong_usage_is_one_message_and_leaves_nothing(vastfft, arguments, named):
    case_of("uniform", (16, 21), (9,)).save()
    save("empty.npy", np.zeros((0, 2)))
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert named in vastfft.error(*arguments.split())
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.any_mpi
@pytest.mark.parametrize(("kind", "grid", "flaw"), [(1, "1x3", np.nan), (2, "3x1", -np.inf)])
def test_a_point_that_is_not_finite_is_named_even_with_fill(vastfft, kind, grid, flaw):
    case = case_of("uniform", (16, 21), (9,)).save()
    points = case.points.copy()
    points[271, 1] = points[290, 0] = flaw
    save("points.npy", points)
    message = vastfft.error(*case.command(kind), "--grid", grid, "--fill", 0, ranks=3)
    assert "points.npy" in message and "[271, 1]" in message and "--fill" not in message
    assert sorted(os.listdir()) == ["in1.npy", "in2.npy", "points.npy"]


def test_a_value_that_is_not_finite_is_named_or_filled(vastfft):
    case = case_of("uniform", (16, 21), (9,)).save()
    values = case.inputs[1].copy()
    values[8, 17] = np.nan
    save("in1.npy", values)
    assert "[8, 17]" in vastfft.error(*case.command(1), ranks=2)
    assert not Path("out.npy").exists()
    vastfft(*case.command(1), "--fill", 2)
    assert relative_error(load("out.npy"), direct1(case.points, np.nan_to_num(values, nan=2), case.modes)) < 5e-5


@pytest.mark.parametrize("kind", [1, 2])
def test_a_result_too_large_for_its_precision_is_not_published(vastfft, kind):
    case = case_of("uniform", (16, 21), (9,)).save()
    save(f"in{kind}.npy", case.inputs[kind] * np.float32(3e38))
    assert "overflows" in vastfft.error(*case.command(kind), code=1)
    assert not Path("out.npy").exists()


@pytest.mark.any_mpi
@pytest.mark.parametrize(("kind", "failing"), [(1, "read:error:in1"), (2, "write:error:out")])
def test_an_io_error_on_one_rank_of_a_group_ends_all(vastfft, fault, kind, failing):
    case = case_of("uniform", (16, 21), (9,), 3000).save()
    message = vastfft.error(
        *case.command(kind), "--grid", "2x2", ranks=4, wrapper=on_rank(3, *fault(failing)), code=None
    )
    assert "Input/output error" in message
    assert sorted(os.listdir()) == ["in1.npy", "in2.npy", "points.npy"]


@pytest.mark.parametrize(
    ("kind", "factor", "flags", "how"),
    [
        (1, 3e38, ["--no-check"], "overflows"),
        (2, 1e20, ["--emit", "intensity"], "overflows"),
        (1, 1e-26, ["--emit", "intensity"], "underflows"),
    ],
)
def test_an_unchecked_or_emitted_result_out_of_range_is_refused(vastfft, kind, factor, flags, how):
    case = case_of("uniform", (16, 21), (9,)).save()
    save(f"in{kind}.npy", case.inputs[kind] * np.float32(factor))
    message = vastfft.error(*case.command(kind), *flags, code=1)
    assert how in message and "--precision double" in message and not Path("out.npy").exists()


@pytest.mark.parametrize(
    ("dtype", "bound", "flags", "ranks"),
    [("complex64", 1e-5, [], 1), ("complex64", 1e-5, ["--no-check"], 2), ("complex128", 1e-8, ["--grid", "1x2"], 2)],
)
def test_input_that_mostly_cancels_still_keeps_to_the_tolerance(vastfft, dtype, bound, flags, ranks):
    # On even points, a strong tone outside the modes adds nothing to them. One of the stack is healthy, and one zero.
    points = 2 * np.pi * np.arange(256)[:, None] / 256
    values = random_array((3, 256), "complex128") + [[0], [1e4], [0]] * np.exp(60j * points.T)
    values = (values * [[1], [1], [0]]).astype(dtype)
    job = ("nufft1", save("points.npy", points), save("values.npy", values), "out.npy", "--modes", 32)
    assert "again in double precision" in vastfft(*job, *flags, ranks=ranks).stderr
    found, truth = load("out.npy"), direct1(points, values, (32,))
    assert found.dtype == dtype and not found[2].any()
    assert max(relative_error(found[number], truth[number]) for number in (0, 1)) < bound


def test_modes_that_cancel_at_all_the_points_still_keep_to_the_tolerance(vastfft):
    points = random_array((200, 1), "float64") + np.pi
    modes = (np.exp(-(((np.arange(64) - 32) / 6) ** 2)) + 1e-5 * random_array((64,), "complex128")).astype("complex64")
    report = vastfft.report("nufft2", save("points.npy", points), save("modes.npy", modes), "out.npy")
    assert relative_error(load("out.npy"), direct2(points, modes)) < 1e-5 and report["estimated_error"] < 1e-5


def test_a_tolerance_too_fine_for_single_arithmetic_is_met_in_double(vastfft):
    case = case_of("uniform", (9, 12, 7), (5,)).save()
    assert "warning" not in vastfft(*case.command(1), "--eps", 1e-7).stderr
    assert load("out.npy").dtype == "complex64" and relative_error(load("out.npy"), case.truths[1]) < 1e-7
