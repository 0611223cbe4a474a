"""What one process can show: arguments, memory, threads and checkpoints."""

import copy
import pickle

import numpy as np
import pytest
import vastfft
from harness import random_array, relative_error


def test_a_part_of_a_stack_is_read_by_a_plan_and_by_a_command(tmp_path):
    x = random_array((12, 6, 7), "float64")
    for number, frame in enumerate(x):
        np.save(tmp_path / f"f{number}.npy", frame)
    name, plan = tmp_path / "f*.npy[::-2, 3]", vastfft.Plan((6, 7), float)
    u = plan.empty()
    plan.read(name, u)
    np.testing.assert_array_equal(u.local, x[::-2, 3])
    vastfft.files.convert(name, tmp_path / "part.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "part.npy"), x[::-2, 3])


def test_a_spectrum_is_read_in_the_plans_norm_and_shift_or_refused(tmp_path):
    x, path = random_array((6, 7), "float64"), tmp_path / "spectrum.h5"
    writer, reader = (
        vastfft.Plan(x.shape, float, norm="forward", shift=True),
        vastfft.Plan(x.shape, float, norm="ortho"),
    )
    u = writer.empty()
    u.local[...] = x
    writer.write(path, writer.forward(u))
    v = reader.empty(spectrum=True)
    reader.read(path, v)
    assert relative_error(reader.inverse(v).local, x) < 2e-15
    for plan, is_spectrum, cause in [
        (vastfft.Plan((6, 6), float), True, "length 6 is needed"),
        (vastfft.Plan((6, 7), float, axes=(1,)), True, "holds samples"),
        (vastfft.Plan((6, 4), complex), False, "holds samples"),
    ]:
        with pytest.raises(ValueError, match=cause):
            plan.read(path, plan.empty(spectrum=is_spectrum))


def test_the_estimate_needs_no_ranks():
    estimate = vastfft.estimate((4096, 4096, 4096), "complex64", ranks=512, layout="transposed")
    share = 4096**3 * 8 // 512
    assert share <= estimate.array_bytes_per_rank < estimate.bytes_per_rank < 1.1 * share
    assert np.prod(estimate.grid) == 512 and estimate.exchanges == len(estimate.grid)
    assert "GiB" in str(estimate)
    assert vastfft.estimate((64, 256, 256), "float32", ranks=4, axes=(1, 2)).exchanges == 0


@pytest.mark.parametrize(
    ("arguments", "kind", "text"),
    [
        ({"shape": ()}, ValueError, "scalar"),
        ({"shape": (4.0, 4)}, TypeError, "whole numbers"),
        ({"shape": (2**64, 2)}, ValueError, "out of range"),
        ({"shape": (2**26, 2**26)}, MemoryError, "out of memory"),
        ({"dtype": ">c8"}, TypeError, "dtype must be"),
        ({"kind": "rfft"}, TypeError, "real"),
        ({"kind": "fft", "dtype": "float32"}, TypeError, "complex"),
        ({"kind": "dct", "type": 300}, ValueError, "type"),
        ({"type": 3}, ValueError, "only a DCT or DST"),
        ({"axes": 2}, ValueError, "out of range"),
        ({"grid": (2, 2)}, ValueError, "grid"),
        ({"threads": 0}, ValueError, "threads"),
    ],
)
def test_wrong_arguments_are_named(arguments, kind, text):
    with pytest.raises(kind, match=text):
        vastfft.Plan(**{"shape": (4, 6), "dtype": "complex64"} | arguments).empty()


def test_local_is_assigned_in_place_and_an_array_is_never_shared_by_accident():
    u = vastfft.Plan((4, 6), "float32").empty()
    view = u.local
    u.local = 2
    u.local += 1
    assert (view == 3).all()
    for misuse in (copy.copy, pickle.dumps, np.asarray):
        with pytest.raises(TypeError):
            misuse(u)


def test_forward_adds_no_copy_of_the_array(python):
    python("""
        import vastfft
        def peak():
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) << 10
        before = peak()
        plan = vastfft.Plan((4096, 4096), "complex64", threads=1)
        u = plan.empty()
        u.local[...] = 1
        address = u.local.ctypes.data
        plan.forward(u)
        assert u.local.ctypes.data == address and u.local[0, 0] == 4096**2
        planned = vastfft.estimate(plan.shape, plan.dtype, ranks=1).bytes_per_rank
        assert u.local.nbytes < peak() - before < planned + (8 << 20) < 1.25 * u.local.nbytes
    """)


def test_a_tolerance_too_fine_is_met_as_closely_as_can_be_with_a_warning():
    with pytest.warns(RuntimeWarning, match=r"not 1\.0e-12"):
        plan = vastfft.NufftPlan(8, "complex64", eps=1e-12)
    points, values = random_array((30,), "float32"), random_array((30,), "complex64")
    plan.set_points(points)
    truth = np.exp(1j * np.outer(np.arange(-4.0, 4.0), points)) @ values
    assert relative_error(plan.type1(values), truth) < 5 * plan.eps < 1e-4
    with pytest.raises(ValueError, match="apart from the input"):
        plan.type1(values, out=values[:8])


def test_an_interrupted_job_goes_on_from_its_checkpoint(python):
    python("""
        import os, signal, vastfft
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
        def interrupt(activity, fraction):
            if activity.startswith("pass 2"):
                os.kill(os.getpid(), signal.SIGINT)
        job = {"input": "noise:4096x4096:complex64", "output": "out.npy", "memory": "120MiB", "threads": 1}
        try:
            vastfft.files.fft(**job, progress=interrupt)
        except KeyboardInterrupt:
            assert not os.path.exists("out.npy")
        report = vastfft.files.fft(**job)
        assert report["mode"] == "out-of-core" and report["resumed"] and report["estimated_error"] < 1e-6, report
        assert report["peak_bytes_per_rank"] <= 120 << 20 and os.listdir() == ["out.npy"], report
    """)


def test_a_plans_words_are_read_in_any_case():
    x = random_array((6, 7), "float64")
    plan = vastfft.Plan(x.shape, "FLOAT64", kind="RFFT", norm="Ortho", layout="Transposed")
    u = plan.empty()
    u.local[...] = x
    assert relative_error(plan.forward(u).local, np.fft.rfftn(x, norm="ortho")) < 2e-15
