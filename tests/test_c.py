"""The libraries for C and Fortran, as launch/install leaves them, from a folder outside the checkout.

Another MPI's mpicc is beside VASTFFT_WRONG_LAUNCHER.
"""

import os
import re
import shutil
from pathlib import Path

import pytest
from harness import LAUNCHER, ROOT, lacking

pytestmark = [pytest.mark.any_mpi, pytest.mark.xdist_group("c")]

PAGE = (ROOT / "docs/c.md").read_text()
STRICT = "-Wall -Wextra -pedantic -Werror"
LANGUAGES = {"c": "mpicc", "fortran": "mpifort"}


def launch(vastfft, ranks, *argv):
    return vastfft.spawn([*LAUNCHER, "-n", ranks, *argv]).finish()


def example(language):
    """Copies the example here, and gives the page's line that builds it."""
    shutil.copytree(ROOT / "examples" / language, ".", dirs_exist_ok=True)
    return re.search(rf"^{LANGUAGES[language]} .*", PAGE, re.MULTILINE)[0]


def solves(vastfft, program):
    done = launch(vastfft, 4, program)
    said = re.fullmatch(r"on 4 ranks, the largest error is (\S+)\n", done.stdout)
    assert done.code == 0 and said, done.stdout + done.stderr
    return 0 < float(said[1]) < 1e-14


@pytest.mark.parametrize("language", LANGUAGES)
def test_the_pages_example_builds_with_pkg_config(vastfft, shell, language):
    assert all(file.read_text() in PAGE for file in (ROOT / "examples" / language).iterdir())
    shell(example(language))
    assert solves(vastfft, "./poisson")


@pytest.mark.parametrize("language", LANGUAGES)
def test_it_builds_with_cmake_which_finds_the_right_mpi(vastfft, shell, language):
    example(language)
    said = shell("cmake -B build && cmake --build build", mpi=None)
    assert f"built for {shell('pkg-config --variable=mpi vastfft')}" in said
    assert solves(vastfft, "build/poisson")


def test_the_static_library_and_the_header_serve_cpp_too(vastfft, shell, prefix):
    example("c")
    shell(f"mpicc poisson.c -I{prefix}/include {prefix}/lib/libvastfft.a -lpthread -ldl -lm -o poisson")
    assert "vastfft" not in shell("ldd poisson") and solves(vastfft, "./poisson")
    shell(f"mpicc -x c++ -DOMPI_SKIP_MPICXX -DMPICH_SKIP_MPICXX {STRICT} -fsyntax-only {prefix}/include/vastfft.h")


def test_the_installation_says_which_mpi_it_is_for(shell, prefix):
    mpi = shell("pkg-config --variable=mpi vastfft").strip()
    assert re.search("Open MPI|MPICH", mpi) and mpi in shell(f"{prefix}/bin/vastfft --version")
    assert "-lvastfft_fftw" in shell("pkg-config --libs vastfft-fftw")


def build(shell, name):
    shell(f'mpicc -std=c99 {STRICT} "$SOURCES/{name}.c" $(pkg-config --cflags --libs vastfft) -lm -pthread -o {name}')
    return f"./{name}"


def test_random_plans_and_reshapes_give_the_sums_of_the_definition(vastfft, shell):
    program, seeds = build(shell, "random_plans"), 30 * int(os.environ.get("VASTFFT_TEST_ROUNDS", "1"))
    for ranks in (1, 2, 5):
        done = launch(vastfft, ranks, program, seeds)
        assert (done.code, done.stdout) == (0, f"{seeds} passed\n"), done.stderr


def test_bad_calls_fail_on_every_rank_with_a_code_and_a_message(vastfft, shell):
    done = launch(vastfft, 3, build(shell, "bad_calls"))
    assert (done.code, done.stdout) == (0, "passed\n") and "panicked" not in done.stderr, done.stderr


def test_fortran_sees_its_own_axes_bounds_and_errors(vastfft, shell, prefix):
    shell(
        f'mpifort -std=f2008 -fcheck=bounds {STRICT} {prefix}/include/vastfft.f90 "$SOURCES/plans.f90"'
        " $(pkg-config --libs vastfft) -o plans"
    )
    done = launch(vastfft, 3, "./plans")
    assert done.stdout.startswith("passed\n") and "went on" not in done.stdout, done.stderr
    assert done.code != 0 and "axis 2 has length 0" in done.error


def test_the_modules_constants_are_the_headers(prefix):
    header = re.findall(r"#define (VASTFFT_\w+) (\d+)", (prefix / "include/vastfft.h").read_text())
    module = re.findall(r"(VASTFFT_\w+) = (\d+)", (prefix / "include/vastfft.f90").read_text())
    assert header and sorted(header) == sorted(module)


@pytest.mark.parametrize("language", LANGUAGES)
def test_a_program_of_another_mpi_is_told_so(vastfft, shell, language):
    launcher = shutil.which(os.environ.get("VASTFFT_WRONG_LAUNCHER", ""))
    if not launcher:
        raise lacking("VASTFFT_WRONG_LAUNCHER names no launcher of another MPI")
    shell(example(language), mpi=Path(launcher).parent)
    done = vastfft.spawn([launcher, "-n", 1, "./poisson"]).finish()
    assert done.code in (1, 2) and re.search("built for (Open MPI|MPICH).* this program uses", done.stderr), done.stderr


@pytest.mark.parametrize(("arguments", "words"), [((), "needs a folder"), (("file/below",), "cannot write in")])
def test_installing_refuses_a_bad_prefix_before_it_builds(vastfft, arguments, words):
    Path("file").touch()
    done = vastfft.spawn([ROOT / "launch/install", *arguments]).finish()
    assert done.code == 2 and words in done.error
