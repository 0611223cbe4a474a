"""The file commands, on every rank of a job, in a process that also uses h5py's own HDF5."""

import importlib
import os
import signal
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.fft
import scipy.signal
import vastfft
from harness import load, random_array, relative_error, save
from vastfft import files

COMM = importlib.import_module("mpi4py.MPI").COMM_WORLD if os.environ.get("WITH_MPI4PY") else None
RANKS = vastfft.Ranks(COMM)
LAST = RANKS.rank == RANKS.size - 1
X, KERNEL = random_array((10, 9, 7), "float64"), random_array((3, 2, 4), "float64", seed=1)
POINTS, VALUES = 3 * random_array((40, 1), "float64"), random_array((2, 40), "complex128")


@pytest.fixture(scope="module", autouse=True)
def inputs():
    if RANKS.rank == 0:
        for name, array in {"x.h5": X, "-k.npy": KERNEL, "points.npy": POINTS, "values.npy": VALUES}.items():
            save(name, array)
    RANKS.sum(0)
    with h5py.File("x.h5", "r") as still_open:
        yield
        assert (still_open["data"][...] == X).all()


def test_a_real_transform_and_its_inverse_equal_scipys():
    report = files.rfft("x.h5:/data", Path("spectrum.h5"), axes=(0, -1), norm="ortho", memory=2**30, comm=COMM)
    assert (report["shape"], report["dtype"], report["ranks"]) == ([10, 9, 4], "complex128", RANKS.size)
    assert relative_error(load("spectrum.h5"), scipy.fft.rfftn(X, axes=(0, -1), norm="ortho")) < 2e-15
    assert "estimated_error" not in files.irfft("spectrum.h5", "back.npy", check=False, comm=COMM)
    assert relative_error(load("back.npy"), X) < 2e-15


@pytest.mark.parametrize(
    ("name", "options", "truth"),
    [
        ("fft", {"shift": True, "emit": "ABS"}, abs(scipy.fft.fftshift(scipy.fft.fftn(X)))),
        ("ifft", {"shape": np.array([4, 12]), "shift": False}, scipy.fft.ifftn(X, (4, 12))),
        ("dct", {"type": 4, "axes": -1}, scipy.fft.dct(X, 4)),
        ("idct", {"type": None}, scipy.fft.idctn(X)),
        ("dst", {"type": 1, "threads": 2}, scipy.fft.dstn(X, 1)),
        ("idst", {"overwrite": np.True_}, scipy.fft.idstn(X)),
        ("resample", {"shape": 12}, scipy.signal.resample(X, 12, axis=-1)),
        ("convert", {"precision": "single", "fill": 0}, X.astype("float32")),
    ],
)
def test_keywords_are_flags(name, options, truth):
    getattr(files, name)("x.h5", f"{name}.npy", comm=COMM, **options)
    assert relative_error(load(f"{name}.npy"), truth) < 5e-15


def test_commands_of_two_inputs():
    files.convolve("x.h5", "-k.npy", "convolved.npy", mode="same", comm=COMM)
    assert relative_error(load("convolved.npy"), scipy.signal.fftconvolve(X, KERNEL, "same")) < 1e-14
    matrix = np.exp(1j * POINTS * np.arange(-4, 5))
    files.correlate("x.h5", "-k.npy", "correlated.npy", mode="valid", comm=COMM)
    assert relative_error(load("correlated.npy"), scipy.signal.correlate(X, KERNEL, "valid")) < 1e-14
    files.zoom("x.h5", "band.npy", band=(-0.1, 0.3), shape=5, axes=1, spacing=2, comm=COMM)
    assert relative_error(load("band.npy"), scipy.signal.zoom_fft(X, (-0.1, 0.3), 5, fs=0.5, axis=1)) < 1e-14
    files.welch("x.h5", "density.npy", segment=4, axes=0, taper=("kaiser", 3), comm=COMM)
    assert relative_error(load("density.npy"), scipy.signal.welch(X, 1, ("kaiser", 3), 4, axis=0)[1]) < 1e-14
    files.nufft1("points.npy", "values.npy", "modes.npy", modes=9, eps=1e-11, comm=COMM)
    assert relative_error(load("modes.npy"), VALUES @ matrix) < 5e-11
    files.nufft2("points.npy", "modes.npy", "again.npy", sign="plus", comm=COMM)
    assert relative_error(load("again.npy"), VALUES @ matrix @ matrix.T) < 5e-9


def test_a_formula_with_a_spacing_is_propagated_to_a_list_of_distances():
    beam = "formula:9x7:complex128:exp(-(r / 4um)^2)"
    for distances in np.array([0, 2e-5]), ["20um"]:
        optics = {"wavelength": "500nm", "distance": distances, "spacing": ("2um", 3e-6), "pad": 1}
        report = files.propagate(beam, "planes.npy", **optics, overwrite=True, comm=COMM)
        assert report["shape"] == [len(distances), 9, 7]
    field = np.exp(-(np.arange(-8, 9, 2)[:, None] ** 2 + np.arange(-9, 10, 3) ** 2) / 16)
    squares = np.fft.fftfreq(9, 2e-6)[:, None] ** 2 + np.fft.fftfreq(7, 3e-6) ** 2
    truth = np.fft.ifft2(np.fft.fft2(field) * np.exp(4e-5j * np.pi * np.sqrt(500e-9**-2 - squares)))
    assert relative_error(load("planes.npy")[0], truth) < 1e-11


def test_the_other_commands():
    optics = {"wavelength": "500nm", "pitch": 2e-6, "distance": -1e-4, "pad": 1, "band_limit": False}
    files.propagate("x.h5", "far.npy", **optics, comm=COMM)
    squares = np.fft.fftfreq(9, 2e-6)[:, None] ** 2 + np.fft.fftfreq(7, 2e-6) ** 2
    truth = np.fft.ifft2(np.fft.fft2(X) * np.exp(-2e-4j * np.pi * np.sqrt(500e-9**-2 - squares)))
    assert relative_error(load("far.npy"), truth) < 1e-11

    files.power("noise:8x8x8:float32", "power.csv", box=(2.5, 2.5, 2.5), window="cic", plot=Path("p.png"), comm=COMM)
    assert np.genfromtxt("power.csv", delimiter=",", names=True)["modes"].tolist() == [26, 66, 158]
    files.preview("x.h5", "x.png", comm=COMM)
    assert Path("p.png").read_bytes()[1:4] == Path("x.png").read_bytes()[1:4] == b"PNG"
    assert [array["shape"] for array in files.info("x.h5", comm=COMM)["arrays"]] == [[10, 9, 7]]

    if LAST:
        Path("job.toml").write_text('input = "x.h5"\noutput = "job.npy"\n[[step]]\nop = "dct"\n')
    RANKS.sum(0)
    files.run("job.toml", comm=COMM)
    assert relative_error(load("job.npy"), scipy.fft.dctn(X)) < 2e-15

    report = files.fft("noise:100000x100000:complex64", "huge.h5", dry_run=True, ranks=64, sbatch=True, comm=COMM)
    assert report["ranks"] == 64 and "#SBATCH" in report["script"] and not Path("huge.h5").exists()


def test_errors_are_raised_on_every_rank():
    with pytest.raises(ValueError, match=r"missing\.h5"):
        files.fft("missing.h5", "out.h5", comm=COMM)
    with pytest.raises(ValueError, match=r"no keyword `axis`\nhelp: did you mean `axes`"):
        files.fft("x.h5", "out.h5", comm=COMM, **{"axis": 0} if LAST else {})
    with pytest.raises(ValueError, match="pass overwrite=True"):
        files.fft("noise:4:float32", "points.npy", comm=COMM)
    with pytest.raises(ValueError, match="not provided: dry_run"):
        files.fft("x.h5", "out.h5", ranks=4, comm=COMM)
    with pytest.raises(TypeError, match="int"):
        files.fft("x.h5", 5 if LAST else "out.h5", comm=COMM)
    with pytest.raises(RuntimeError, match="inside one of its own calls"):
        files.fft("x.h5", "out.h5", comm=RANKS, progress=(lambda *_: RANKS.sum(1)) if LAST else None)
    assert not Path("out.h5").exists()


def test_ctrl_c_on_one_rank_ends_the_job_on_all_and_leaves_nothing():
    def interrupt(activity, fraction):
        os.kill(os.getpid(), signal.SIGINT)

    before = set(os.listdir())
    with pytest.raises(KeyboardInterrupt):
        files.fft("noise:512x512:complex64", "stopped.h5", comm=COMM, progress=interrupt if LAST else None)
    assert set(os.listdir()) == before
