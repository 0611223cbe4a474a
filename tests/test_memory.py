"""The memory cap: plans that hold, and streamed and out-of-core jobs against SciPy.

VASTFFT_TEST_ROUNDS=10 runs ten times as many random cases.
"""

import os
import re
import signal
from pathlib import Path

import h5py
import numpy as np
import pytest
import references
import scipy.fft
from harness import load, random_array, relative_error, save, wait_until, widened
from jobs import write_job

ROUNDS = int(os.environ.get("VASTFFT_TEST_ROUNDS", "1"))
MIB = 1 << 20
KINDS = ["fft", "ifft", "rfft", "irfft", "dct", "idct", "dst", "idst"]
DTYPES = ["float32", "float64", "complex64", "complex128"]
LIGHT = ["--wavelength", "633nm", "--pitch", "2um"]


def listed(numbers):
    return ",".join(map(str, numbers))


def units_of(size):
    """Makes a job go in passes, with units of about this many bytes."""
    return {"VASTFFT_TEST_UNIT_BYTES": str(size)}


def assert_result(truth, case, bound=2e-14):
    found = load("out.npy")
    assert relative_error(found, truth) < (2e-6 if np.finfo(found.dtype).bits == 32 else bound), case
    os.remove("out.npy")
    assert not [name for name in os.listdir() if "vastfft" in name], case


def random_dtype(random, kind):
    return random.choice(DTYPES[:2] if kind == "rfft" else DTYPES)


def random_transform(random, kind, shape):
    """The flags of a transform, and the function that SciPy computes for them."""
    axes = random.permutation(len(shape))[: random.integers(1, len(shape) + 1)].tolist()
    if random.random() < 0.5:
        axes = list(range(len(shape)))
    options = {"axes": axes, "norm": random.choice(["backward", "ortho", "forward"]).item()}
    flags = ["--axes", listed(axes), "--norm", options["norm"]]
    if random.random() < 0.4:
        options["s"] = [max(2, int(shape[axis] * random.uniform(0.6, 1.7))) for axis in axes]
        flags += ["--shape", listed(options["s"])]
    centred = []
    if "fft" not in kind:
        options["type"] = int(random.integers(1, 5))
        flags += ["--type", options["type"]]
    elif random.random() < 0.3:
        centred = axes[:-1] if "r" in kind else axes
        flags += ["--shift"]

    def truth(array):
        for axis in centred if kind[0] == "i" else []:
            array = scipy.fft.ifftshift(array, axis)
        array = getattr(scipy.fft, f"{kind}n")(widened(array), **options)
        for axis in centred if kind[0] != "i" else []:
            array = scipy.fft.fftshift(array, axis)
        return array

    return flags, truth


@pytest.mark.parametrize("kind", KINDS)
def test_every_transform_equals_scipy_in_passes(vastfft, kind):
    modes = set()
    for case in range(15 * ROUNDS):
        random = np.random.default_rng([KINDS.index(kind), case])
        ndim = 1 + case % 4
        lengths = [[360, 509, 1024, 1155, 2042], [3, 24, 37, 64, 90, 211], [2, 9, 12, 17, 30], [2, 3, 8, 11]][ndim - 1]
        array = random_array(random.choice(lengths, ndim), random_dtype(random, kind), case)
        flags, truth = random_transform(random, kind, array.shape)
        source = save(random.choice(["in.npy", "in.h5"]), np.asarray(array, order=random.choice(["C", "F"])))
        command = [kind, source, "out.npy", *flags, "--threads", random.integers(1, 3)]
        ranks, unit = 3 if case % 15 == 5 + KINDS.index(kind) else 1, array.nbytes // random.choice([2, 5, 12])
        modes.add(vastfft.report(*command, ranks=ranks, env=units_of(unit))["mode"])
        assert_result(truth(array), (case, array.shape, array.dtype, command, unit))
    assert "out-of-core" in modes and "in-memory" not in modes


@pytest.mark.parametrize("operation", ["convolve", "resample", "propagate", "power", "steps"])
def test_every_operation_equals_its_reference_in_passes(vastfft, operation):
    for case in range(12 * ROUNDS):
        random = np.random.default_rng([len(operation), case])
        ndim = 1 + case % 3 + (operation == "propagate")
        shape = random.choice([[360, 509, 1024], [24, 37, 64, 90], [9, 12, 17, 20], [4, 5, 9, 12]][ndim - 1], ndim)
        array, other = random_array(shape, random.choice(DTYPES), case), random.choice(DTYPES)
        files = [save("in.npy", array), "out.npy"]
        how = {"ranks": {4: 3, 11: 4}.get(case % 12, 1), "env": units_of(array.nbytes // random.choice([2, 6]))}
        if operation == "convolve":
            kernel = random_array([random.integers(1, length + 1) for length in shape], other, case + 1)
            mode = random.choice(["full", "same", "valid", "circular"])
            command = [operation, "in.npy", save("kernel.npy", kernel), "out.npy", "--mode", mode]
            truth = references.convolve(array, kernel, mode)
        elif operation == "resample":
            lengths = [int(length * random.choice([0.5, 0.71, 1.3, 2])) for length in shape]
            command, truth = [operation, *files, "--shape", listed(lengths)], references.resample(array, lengths)
        elif operation == "propagate":
            distance, pad = random.choice([1e-5, 3e-4, -2e-3]), random.choice([1, 2, 3])
            command = [operation, *files, *LIGHT, "--distance", distance, "--pad", pad]
            truth = references.propagate(array, 633e-9, 2e-6, distance, pad)
        elif operation == "steps":
            mask = random_array(shape[random.integers(ndim) :], other, case + 1)
            steps = ["fft", {"op": "multiply", "with": save("mask.npy", mask)}, "ifft", "dct"]
            command = ["run", write_job("job.toml", *files, *steps, emit="abs")]
            truth = abs(scipy.fft.dctn(scipy.fft.ifftn(scipy.fft.fftn(widened(array)) * mask)))
        else:
            report = vastfft.report(operation, "in.npy", "out.csv", "--box", 10, "--overwrite", **how)
            assert report["mode"] == "out-of-core"
            tolerance = 2e-5 if np.finfo(array.dtype).bits == 32 else 1e-11
            np.testing.assert_allclose(references.table("out.csv"), references.power(array, 10), rtol=tolerance)
            continue
        assert "in-memory" not in vastfft(*command, "--json", **how).stdout
        assert_result(truth, (case, array.shape, array.dtype, command, how), bound=2e-11)


def assert_plan_held(report, cap, case=None):
    peak, planned = report["peak_bytes_per_rank"], report["planned_bytes_per_rank"]
    assert peak <= planned <= cap, (case, report)
    assert planned <= 1.1 * peak + 48 * MIB, (case, report)


def test_the_peak_stays_under_the_plan_and_the_plan_under_the_cap(vastfft):
    modes = set()
    for case in range(16 * ROUNDS):
        random = np.random.default_rng([7, case])
        kind = [*KINDS, "propagate", "convolve", "resample", "power"][case % 12]
        ndim, ranks = random.integers(1 + (kind == "propagate"), 4), random.integers(1, 4)
        dtype, cap = random_dtype(random, kind), int(64 * MIB * random.choice([1, 1, 1.2, 2, 4]))
        values = random.uniform(20, 45 if ROUNDS == 1 else 130) * MIB * ranks**0.5 / np.dtype(dtype).itemsize
        shares = random.dirichlet([6] * ndim)
        shape = [max(8, int(values**share)) for share in shares]
        if case % 5:
            shape = [scipy.fft.next_fast_len(length, real=True) for length in shape]
        words = {
            "propagate": ["out.npy", *LIGHT, "--distance", "1mm"],
            "convolve": [f"noise:{listed([5] * ndim)}:float32", "out.npy", "--mode", "same"],
            "resample": ["out.npy", "--shape", listed(length * 3 // 4 for length in shape)],
            "power": ["out.csv", "--box", listed(shape) if ndim > 1 else 1],
        }.get(kind) or ["out.h5", *random_transform(random, kind, shape)[0]]
        if kind == "power" and ndim == 1:
            continue  # Its table alone has millions of rows.
        command = [kind, f"noise:{listed(shape)}:{dtype}", *words, "--memory", cap, "--overwrite"]
        report = vastfft.report(*command, ranks=ranks)
        assert_plan_held(report, cap, (case, command))
        modes.add(report["mode"])
    assert modes >= {"in-memory", "out-of-core"}


@pytest.mark.any_mpi
def test_compressed_chunks_go_through_scratch_once_under_a_real_cap(vastfft):
    field = np.random.default_rng(8).integers(0, 16, (250, 270, 300), "uint8")
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("data", data=field, chunks=(20, 64, 64), compression="lzf")
    # The cap leaves room for a build that is not optimised, and is 14 MiB larger at its start.
    report = vastfft.report("rfft", "in.h5", "out.h5", "--memory", "76MiB", "--precision", "single", ranks=2)
    assert_plan_held(report, 76 * MIB)
    assert (report["mode"], report["scratch_bytes"]) == ("out-of-core", 250 * 270 * 151 * 8)
    assert relative_error(load("out.h5"), scipy.fft.rfftn(widened(field))) < 1e-6
    assert sorted(os.listdir()) == ["in.h5", "out.h5"]


def test_a_batch_is_streamed_and_needs_no_scratch(vastfft):
    stack = random_array((150, 256, 256), "complex64")
    report = vastfft.report("fft", save("in.npy", stack), "out.npy", "--axes", "1,2", "--memory", "64MiB")
    assert_plan_held(report, 64 * MIB)
    assert (report["mode"], report["scratch_bytes"]) == ("streamed", 0)
    assert_result(scipy.fft.fft2(stack), "streamed")


@pytest.mark.parametrize(
    ("command", "scratch"),
    [
        ("fft noise:100000x100000:complex64 --memory 1GiB", 8e10),
        ("fft noise:16384x16384:complex64 --memory 128MiB", 2**31),
        ("rfft noise:2048x2048x2048:float32 --memory 2GiB", 2048**2 * 1025 * 8),
        ("fft noise:1000x1009x1013:complex128 --memory 256MiB", 1000 * 1009 * 1013 * 16),
        ("fft noise:10000000000:complex64 --memory 1GiB", 8e10),
    ],
)
def test_each_value_goes_through_scratch_once(vastfft, command, scratch):
    kind, source, *flags = command.split()
    plan = vastfft.report(kind, source, "out.h5", *flags, "--dry-run", "--ranks", 2)
    assert (plan["mode"], plan["scratch_bytes"]) == ("out-of-core", scratch)


def held_bytes():
    return sum(path.stat().st_blocks * 512 for path in Path().rglob("*") if path.is_file())


def test_scratch_is_freed_as_the_output_grows(vastfft, fault):
    # The rows are long, since each has a page that is half written.
    job, size = ("fft", "noise:256x4096:complex128", "out.npy"), 16 * MIB
    held = []
    while not os.path.exists("out.npy"):
        pause = "write:pause:scratch" if len(held) < 8 else "read:pause:scratch"
        running = vastfft.start(*job, env=units_of(size // 8), wrapper=fault(pause))
        wait_until(lambda: os.path.exists("paused"))
        running.process.send_signal(signal.SIGUSR1)
        os.remove("paused")
        assert running.finish().code in (0, 75)
        held.append(held_bytes())
    assert len(held) >= 16 and size <= max(held) < 1.2 * size


def test_a_dry_run_plans_any_size_and_writes_nothing(vastfft):
    job = ("fft", "noise:100000x100000:complex64", "out.h5", "--dry-run")
    plan = vastfft.report(*job, "--ranks", 64)
    assert plan["mode"] == "in-memory" and 1.25e9 < plan["planned_bytes_per_rank"] <= 1.45e9
    # Five of these hold 85.9 GB, but a quarter of each is left to the system and to MPI.
    assert "on 7 nodes" in vastfft(*job, "--node-cores", 8, "--node-memory", "16GiB").stdout
    text = vastfft(*job, "--ranks", 4, "--memory", "1GiB").stdout
    for words in ("pass 1: from noise", "pass 2: from scratch to the output", "out-of-core", "74.5 GiB", "assumed"):
        assert words in text
    assert os.listdir() == []


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_cap_too_small_is_refused_with_one_that_does(vastfft, ranks):
    job = ("fft", "noise:1500x2000:complex64", "out.npy", "--memory")
    least = int(re.search(r"--memory (\d+)MiB or more", vastfft.error(*job, "16MiB", ranks=ranks))[1])
    vastfft.error(*job, f"{least - 4}MiB", ranks=ranks)
    assert os.listdir() == []
    assert_plan_held(vastfft.report(*job, f"{least}MiB", ranks=ranks), least * MIB)


def test_a_disk_too_small_is_refused_with_the_amount(vastfft):
    job = ("fft", "noise:8000000x8000000:complex64", "out.npy", "--memory", "4GiB")
    assert re.search(r"needs \S+ TiB of disk space with its scratch, and its disk has", vastfft.error(*job))
    table = ("power", "noise:40000x40000x40000:float32", "out.csv", "--box", 1, "--scratch", "/dev/shm")
    assert re.search(r"TiB of disk space .*scratch", vastfft.error(*table))
    assert os.listdir() == []


@pytest.mark.parametrize("limit", [{"SLURM_MEM_PER_NODE": "160"}, {"SLURM_MEM_PER_CPU": "80"}], ids=["node", "cpu"])
def test_the_default_cap_is_shared_among_the_ranks_of_a_node(vastfft, limit):
    allocation = limit | {"SLURM_CPUS_ON_NODE": "2"}
    report = vastfft.report("fft", "noise:4096x4096:complex64", "out.npy", ranks=2, env=allocation)
    assert report["mode"] == "out-of-core"
    assert_plan_held(report, 80 * MIB)


def test_a_bad_cell_in_a_late_unit_leaves_nothing(vastfft):
    array = random_array((64, 64), "float64")
    array[63, 60] = np.nan
    assert "[63, 60]" in vastfft.error("fft", save("in.npy", array), "out.npy", env=units_of(8192))
    assert os.listdir() == ["in.npy"]


def test_a_scratch_folder_that_cannot_be_used_is_refused(vastfft):
    Path("file").touch()
    for folder in ("file", "absent/deeper"):
        job = ("fft", "noise:64x64:float64", "out.npy", "--scratch", folder)
        assert "--scratch" in vastfft.error(*job, env=units_of(8192))
        assert os.listdir() == ["file"]


def test_a_working_folder_need_not_be_utf_8(vastfft):
    os.mkdir(b"caf\xe9")
    wrapper = ("env", b"--chdir=caf\xe9")
    vastfft("fft", "noise:64x64:float64", "out.npy", wrapper=wrapper, env=units_of(8192))
    assert os.listdir(b"caf\xe9") == [b"out.npy"]
