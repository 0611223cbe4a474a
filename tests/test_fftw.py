"""libvastfft_fftw, preloaded and linked, beside FFTW itself. VASTFFT_FFTW_CLIENTS=1 adds real programs that use it."""

import glob
import math
import os
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from harness import LAUNCHER, ROOT, lacking

pytestmark = pytest.mark.xdist_group("c")

PAGE = (ROOT / "docs/fftw.md").read_text()
SOURCES = ROOT / "tests/fftw"
STRICT = "-Wall -Wextra -Werror"
LINKED = "$(pkg-config --libs vastfft-fftw)"
TOLERANCE = {"fftw3": 1e-13, "fftw3f": 1e-5}

on_request = pytest.mark.skipif("VASTFFT_FFTW_CLIENTS" not in os.environ, reason="run by launch/test fftw-clients")


@pytest.fixture
def launch(vastfft, prefix):
    def run(ranks, *argv, preload=False, **variables):
        if preload:
            variables["LD_PRELOAD"] = f"{prefix}/lib/libvastfft_fftw.so"
        settings = [f"{name}={value}" for name, value in variables.items()]
        return vastfft.spawn([*LAUNCHER, "-n", ranks, "env", *settings, *argv]).finish(timeout=300)

    return run


def plans_told(done):
    return re.findall(r"vastfft: .*? precision", done.stderr)


def build_problems(shell, library, interface):
    precision = "-DSINGLE" if library == "fftw3f" else ""
    libraries = f"{interface} -l{library}_threads -l{library} -lm"
    shell(f"mpicc -O1 {STRICT} {precision} {SOURCES}/problems.c {libraries} -o problems")


def solved(launch, seed, count, **how):
    """Each problem, its layouts and its results, from groups of 1 to 7 ranks. A null plan has no results."""
    done = launch(7, "./problems", seed, count, ".", VASTFFT_VERBOSE=1, **how)
    assert done.code == 0, done.stderr
    lines = [line.split(" | ") for ranks in range(1, 8) for line in Path(str(ranks)).read_text().splitlines()]
    assert len(lines) == 7 * count
    return [(*line, [] if end == "null" else list(map(float, end.split()))) for *line, end in lines], plans_told(done)


def assert_right(problem, results, tolerance):
    error, _, guards_are_intact, input_is_kept = results
    assert error < tolerance and guards_are_intact and (input_is_kept or "in-place" in problem), (problem, results)


@pytest.mark.parametrize("library", TOLERANCE)
def test_random_problems_have_fftws_values_and_layouts_preloaded_and_linked(launch, shell, library):
    seed, count, tolerance = len(library), 40, TOLERANCE[library]
    build_problems(shell, library, f"-l{library}_mpi")
    (theirs, silence), preloaded = solved(launch, seed, count), solved(launch, seed, count, preload=True)
    build_problems(shell, library, LINKED)
    assert not silence and "fftw3_mpi" not in shell("ldd problems").replace("3f", "3")
    for ours, told in [preloaded, solved(launch, seed, count)]:
        assert len(told) == len(ours)
        compared = 0
        for (problem, layouts, results), (same_problem, their_layouts, their_results) in zip(ours, theirs, strict=True):
            assert (problem, layouts) == (same_problem, their_layouts)
            assert results or not their_results, problem
            if results:
                assert_right(problem, results, tolerance)
            # FFTW's scrambled order is its own, and it gets a few problems with block sizes wrong.
            if their_results and their_results[0] < tolerance:
                assert abs(results[1] - their_results[1]) < 30 * tolerance, problem
                compared += 1
        assert compared > 0.7 * len(ours)


@pytest.mark.any_mpi
def test_problems_that_fftw_gets_wrong_are_right_too(launch, shell):
    build_problems(shell, "fftw3", LINKED)
    ours, _ = solved(launch, 1, 30 * int(os.environ.get("VASTFFT_TEST_ROUNDS", "1")), DARING=1)
    planned = [(problem, results) for problem, _, results in ours if results]
    assert len(planned) > 0.7 * len(ours)
    for problem, results in planned:
        assert_right(problem, results, TOLERANCE["fftw3"])


def test_every_function_of_fftws_mpi_interface_is_there(shell, prefix):
    declared = shell("echo '#include <fftw3-mpi.h>' | mpicc -E -x c - && cat /usr/include/fftw3-mpi.f03")
    wanted = set(re.findall(r"\b(fftwf?_mpi_\w+) *\(", declared) + re.findall(r"name='(fftwf?_mpi_\w+)'", declared))
    assert len(wanted) > 130 and wanted <= set(shell(f"nm -D {prefix}/lib/libvastfft_fftw.so").split())


@pytest.fixture(scope="module")
def habits(shell, tmp_path_factory):
    program = tmp_path_factory.mktemp("habits") / "habits"
    shell(f"mpicc -O1 {STRICT} {SOURCES}/habits.c {LINKED} -lfftw3 -lm -pthread -o {program}")
    return program


@pytest.mark.parametrize(
    ("habit", "ranks"),
    [
        ("a_plan_for_each_transform", 2),
        pytest.param("a_plan_outlives_its_communicator", 2, marks=pytest.mark.any_mpi),
        ("two_threads_run_two_plans", 2),
        ("wisdom_goes_round", 3),
        ("both_kinds_of_plan_are_described", 2),
        ("bad_problems_get_null_plans", 2),
        ("eighteen_axes", 2),
        ("long_lines", 3),
    ],
)
def test_a_programs_habit_is_served(launch, habits, habit, ranks):
    done = launch(ranks, habits, habit)
    assert (done.code, done.stdout, done.stderr) == (0, "passed\n", "")


def test_executing_a_null_plan_tells_why_it_was_null(launch, habits):
    done = launch(2, habits, "a_null_plan_is_executed")
    assert done.code == 1 and "2 blocks of 1 do not cover an axis of length 12" in done.stderr


def example(name):
    """Copies the example here, and gives the page's line that builds it."""
    shutil.copy(ROOT / "examples/fftw" / name, ".")
    assert Path(name).read_text() in PAGE
    return re.search(rf"^mpi\w+ {name} .*", PAGE, re.MULTILINE)[0]


@pytest.mark.any_mpi
@pytest.mark.parametrize(("name", "wavenumber_squared"), [("heat.c", 14), ("heat.f90", 5)])
def test_the_pages_example_lets_heat_spread(launch, shell, name, wavenumber_squared):
    shell(f"{example(name)} {STRICT}")
    done = launch(4, "./heat", VASTFFT_VERBOSE=1)
    assert float(done.stdout.split()[0]) == pytest.approx(math.exp(-0.1 * wavenumber_squared), abs=1e-11)
    assert len(plans_told(done)) == 2, done.stderr


def test_a_fortran_program_is_served_preloaded(launch, shell):
    shell(f"mpifort -std=f2008 -fcheck=bounds {STRICT} -I/usr/include {SOURCES}/tensors.f90 -lfftw3f_mpi -lfftw3f")
    for preload in (False, True):
        done = launch(4, "./a.out", preload=preload, VASTFFT_VERBOSE=1)
        assert (done.code, done.stdout, len(plans_told(done))) == (0, "passed\n", 2 * preload), done.stderr


def test_linking_after_the_serial_library_is_told_what_to_change(launch, shell):
    shell(example("heat.c").replace(LINKED, f"-lfftw3 {LINKED}"))
    done = launch(2, "./heat")
    assert done.code == 1 and "link with -lvastfft_fftw before -lfftw3" in done.stderr


def test_the_static_library_serves_too(launch, shell, prefix):
    shell(example("heat.c").replace(LINKED, f"{prefix}/lib/libvastfft_fftw.a"))
    assert "vastfft" not in shell("ldd heat") and launch(2, "./heat").stdout.startswith("0.2465969")


@pytest.mark.parametrize("name", ["heat.c", "heat.f90"])
def test_a_program_of_another_mpi_is_told_so(vastfft, shell, name):
    launcher = shutil.which(os.environ.get("VASTFFT_WRONG_LAUNCHER", ""))
    if not launcher:
        raise lacking("VASTFFT_WRONG_LAUNCHER names no launcher of another MPI")
    shell(example(name), mpi=Path(launcher).parent)
    done = vastfft.spawn([launcher, "-n", 1, "./heat"]).finish()
    assert done.code in (1, 2) and re.search("built for (Open MPI|MPICH).* this program uses", done.stderr), done.stderr


@on_request
@pytest.mark.parametrize("program", ["mpb-mpi", "mpbi-mpi"])
@pytest.mark.parametrize(("name", "ranks"), [("diamond", 2), ("holes", 3), ("rods", 4)])
def test_mpb_finds_the_same_bands(launch, program, name, ranks):
    def bands(preload):
        done = launch(ranks, program, SOURCES / f"{name}.ctl", preload=preload, VASTFFT_VERBOSE=1)
        assert done.code == 0 and bool(plans_told(done)) == preload, done.stderr
        lines = re.findall(r"^\w*freqs:, \d+, (.*)", done.stdout, re.MULTILINE)
        return np.array([line.split(", ")[4:] for line in lines], float)

    theirs = bands(False)
    assert theirs.size >= 3 and np.abs(bands(True) - theirs).max() < 1e-5


@on_request
def test_petsc_multiplies_by_its_fft_matrices(launch):
    library = glob.glob("/usr/lib/*/libpetsc_complex.so.*")[0]
    done = launch(3, sys.executable, SOURCES / "petsc.py", library, preload=True, VASTFFT_VERBOSE=1)
    assert done.code == 0 and len(plans_told(done)) == 8, done.stderr
    assert [0 < float(error) < 1e-14 for error in done.stdout.split()] == [True] * 3
