"""Inputs of an unusual kind cost no more than the usual ones. Work is counted, or read off the plan; none is timed."""

from pathlib import Path

import h5py
import numpy as np
import pytest
import references
import scipy.fft
from harness import load, random_array, relative_error, save, widened

KIB = 1 << 10
MIB = 1 << 20


def write_frames_last(values):
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("a", data=values, chunks=(*values.shape[:-1], 1), shuffle=True)


@pytest.mark.parametrize(
    ("dtype", "ranks", "cap", "mode"),
    [
        ("float32", 1, "1GiB", "in-memory"),
        ("uint16", 2, "1GiB", "in-memory"),
        ("int64", 1, "1GiB", "in-memory"),
        ("float16", 1, "1GiB", "in-memory"),
        ("complex128", 1, "80MiB", "out-of-core"),
        ("uint8", 2, "66MiB", "out-of-core"),
    ],
)
def test_frames_along_the_last_axis_are_converted_in_long_runs(vastfft, dtype, ranks, cap, mode):
    values = np.random.default_rng(0).integers(0, 200, (250, 301, 100 if mode == "out-of-core" else 30)).astype(dtype)
    write_frames_last(values)
    report = vastfft.report("convert", "in.h5", "out.npy", "--memory", cap, "--threads", 1, ranks=ranks)
    assert report["mode"] == mode and report["write_run_bytes"] >= 4 * KIB
    assert report["peak_bytes_per_rank"] <= report["planned_bytes_per_rank"]
    np.testing.assert_array_equal(load("out.npy"), values, strict=True)


def test_integers_that_doubles_would_round_are_converted_exactly_from_such_frames(vastfft):
    values = np.arange(128 * 128 * 40).reshape(128, 128, 40)
    values[77, 5, 39] = 2**53 + 1
    write_frames_last(values)
    vastfft("convert", "in.h5", "out.npy")
    np.testing.assert_array_equal(load("out.npy"), values, strict=True)


@pytest.mark.parametrize(
    ("shape", "dtype", "ranks", "window"),
    [((140_001,), "float32", 1, None), ((1, 270_000, 1), "complex128", 2, "cic")],
)
def test_the_power_of_a_long_series_equals_its_definition(vastfft, shape, dtype, ranks, window):
    series = random_array(shape, dtype)
    save("in.npy", series)
    flags = ("--window", window) if window else ()
    report = vastfft.report("power", "in.npy", "out.csv", "--box", 8, "--plot", "out.png", *flags, ranks=ranks)
    found, truth = references.table("out.csv"), references.power(series.ravel(), 8, window)
    assert (report["shape"], report["dtype"]) == ([truth.shape[1], 3], "float64")
    assert all(
        relative_error(*columns) < (1e-6 if dtype == "float32" else 1e-13) for columns in zip(found, truth, strict=True)
    )
    assert sorted(path.name for path in Path().iterdir()) == ["in.npy", "out.csv", "out.png"]


def test_the_weak_rows_of_a_long_series_are_made_in_double_precision_out_of_core_too(vastfft):
    series = (1000 * np.cos(np.arange(1 << 18) * np.pi / 4) + random_array((1 << 18,), "float64") / 100).astype("f4")
    save("in.npy", series)
    finished = vastfft("power", "in.npy", "out.csv", "--box", 1, "--json", env={"VASTFFT_TEST_UNIT_BYTES": str(MIB)})
    assert finished.report["mode"] == "out-of-core" and "double precision" in finished.stderr
    np.testing.assert_allclose(references.table("out.csv"), references.power(series, 1), rtol=1e-5)


def test_the_power_of_a_series_takes_no_memory_for_its_rows(vastfft):
    job = ("power", "noise:1000000000:float32", "out.csv", "--box", 1, "--memory", "96MiB", "--dry-run", "--ranks", 2)
    assert vastfft.report(*job)["planned_bytes_per_rank"] <= 96 * MIB


@pytest.mark.parametrize("chunks", [None, (3, 4)])
def test_many_virtual_sources_may_lie_side_by_side_interleave_overlap_and_leave_gaps(vastfft, chunks):
    frames = random_array((90, 9, 8), "float64")
    layout = h5py.VirtualLayout((9, 8, 100), "f8")
    with h5py.File("frames.h5", "w") as file:
        sources = [
            h5py.VirtualSource(file.create_dataset(f"{number}", data=frame.astype("f4"), chunks=chunks))
            for number, frame in enumerate(frames)
        ]
    for number, source in enumerate(sources):
        layout[:, :, number] = source
    layout[::2, 3, 1:97:12] = sources[7][2:7]
    layout[8, 7, 99] = sources[8][4, 4]
    with h5py.File("in.h5", "w") as file:
        file.create_virtual_dataset("a", layout, fillvalue=5)
    for ranks in (1, 3):
        vastfft("fft", "in.h5", f"{ranks}.npy", ranks=ranks)
        assert relative_error(load(f"{ranks}.npy"), scipy.fft.fftn(load("in.h5", "a"))) < 2e-15


def test_ten_times_the_virtual_sources_take_ten_times_the_bytes_read(vastfft):
    rows = random_array((2000, 4), "float64")
    with h5py.File("rows.h5", "w") as file:
        sources = [h5py.VirtualSource(file.create_dataset(f"{number}", data=row)) for number, row in enumerate(rows)]

    def bytes_read(count):
        layout = h5py.VirtualLayout((count, 4), "f8")
        for number in range(count):
            layout[number] = sources[number]
        with h5py.File(f"{count}.h5", "w") as file:
            file.create_virtual_dataset("a", layout)
        # A shell's counts include those of the children that it has waited for.
        counted = ("sh", "-c", '"$@" && grep rchar /proc/$$/io', "sh")
        finished = vastfft("convert", f"{count}.h5", f"{count}.npy", "--quiet", wrapper=counted)
        np.testing.assert_array_equal(load(f"{count}.npy"), rows[:count])
        return int(finished.stdout.split()[-1])

    assert bytes_read(2000) < 12 * bytes_read(200)


@pytest.mark.parametrize(
    ("shape", "axes", "pairs", "mode"),
    [
        ("16x16", [0, 1], 5000, "in-memory"),
        ("99999999x8x8", [1, 2], 200, "streamed"),
        ("65536x65536", [0, 1], 100, "out-of-core"),
    ],
)
def test_many_steps_are_planned(vastfft, shape, axes, pairs, mode):
    steps = pairs * "".join(f'[[step]]\nop = "{op}"\naxes = {axes}\n' for op in ("fft", "ifft"))
    Path("job.toml").write_text(f'input = "noise:{shape}:complex64"\noutput = "out.npy"\nmemory = "4GiB"\n{steps}')
    assert vastfft.report("run", "job.toml", "--dry-run", "--ranks", 2)["mode"] == mode


def test_a_huge_prime_length_is_refused(vastfft):
    assert "needs" in vastfft.error("fft", "noise:72057594037927931:complex128", "out.h5", "--dry-run")


@pytest.mark.parametrize(("dtype", "bits"), [("float16", 11), ("float32", 24), ("complex64", 24), ("float64", 53)])
def test_noise_is_splitmix64_in_c_order_whatever_the_layout(vastfft, dtype, bits):
    def mix(state):
        state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        return state ^ (state >> np.uint64(31))

    counts = np.arange(1, 1 + 5 * 300 * 3 * (2 if dtype == "complex64" else 1), dtype="u8")
    outputs = mix(mix(np.array([7], "u8")) + counts * np.uint64(0x9E3779B97F4A7C15))
    reals = (outputs.view("i8") >> (64 - bits)) / 2.0 ** (bits - 1)
    truth = (reals.view("c16") if dtype == "complex64" else reals).reshape(5, 300, 3).astype(dtype)
    name = f"noise:5x300x3:{dtype}:7"
    vastfft("convert", name, "out.npy")
    np.testing.assert_array_equal(load("out.npy"), truth, strict=True)
    vastfft("fft", name, "spectrum.npy", "--axes", 1)
    assert relative_error(load("spectrum.npy"), scipy.fft.fft(truth, axis=1)) < 1e-6


@pytest.mark.parametrize(("command", "ranks"), [("rfft", 2), ("fft", 3)])
def test_a_short_last_axis_is_not_split_among_ranks(vastfft, command, ranks):
    values = random_array((300, 256, 3), "float32")
    save("in.npy", values)
    report = vastfft.report(command, "in.npy", "out.npy", "--axes", "0,1", ranks=ranks)
    assert report["write_run_bytes"] >= 64 * KIB
    assert relative_error(load("out.npy"), getattr(scipy.fft, f"{command}n")(widened(values), axes=(0, 1))) < 1e-6


def test_ranks_share_out_whole_chunks(vastfft):
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("a", (2048, 2048, 1024), "f4", chunks=(2048, 2048, 1), compression="gzip")
    assert "split on axis 2 in 64 parts" in vastfft("convert", "in.h5", "out.npy", "--dry-run", "--ranks", 64).stdout


@pytest.mark.parametrize(
    ("command", "array", "ranks", "share"),
    [
        ("fft", "134217728:complex64", 4, 256 * MIB),
        ("ifft", "1000000000:complex128", 7, 16 * 10**9 // 7),
        ("rfft", "1073741824:float32", 3, 4096 * MIB // 3),
        ("irfft", "536870913:complex64", 1, 4096 * MIB),
        ("fft", "67108864x2:complex64", 4, 256 * MIB),
    ],
)
def test_a_long_line_is_transformed_in_little_more_than_its_own_memory(vastfft, command, array, ranks, share):
    report = vastfft.report(command, f"noise:{array}", "out.npy", "--axes", 0, "--dry-run", "--ranks", ranks)
    assert report["planned_bytes_per_rank"] <= 1.25 * share + 64 * MIB


@pytest.mark.parametrize(
    ("command", "shape", "dtype", "ranks"),
    [
        ("fft", (9_000_000,), "complex64", 2),
        ("rfft", (3**7 * 4375,), "float32", 1),
        ("ifft", (600_000, 9), "complex64", 1),
    ],
)
def test_long_lines_that_work_in_their_own_memory_are_right(vastfft, command, shape, dtype, ranks):
    values = random_array(shape, dtype)
    save("in.npy", values)
    report = vastfft.report(command, "in.npy", "out.npy", "--axes", 0, ranks=ranks)
    assert report["peak_bytes_per_rank"] <= report["planned_bytes_per_rank"]
    assert relative_error(load("out.npy"), getattr(scipy.fft, command)(values, axis=0)) < 1e-6


def test_very_many_huge_strided_lines_are_transposed_in_large_messages(vastfft):
    report = vastfft.report("fft", "noise:1000000x1000000:complex64", "out.h5", "--dry-run", "--ranks", 4096)
    assert report["mode"] == "in-memory" and report["exchanges"] <= 2 and report["message_bytes"] >= 64 * KIB
    assert report["planned_bytes_per_rank"] <= 1.1 * 8e12 / 4096 + 64 * MIB


@pytest.mark.parametrize("kind", [1, 2])
def test_a_stack_of_crowded_points_keeps_its_tolerance_with_a_narrower_window(vastfft, kind):
    points, modes = np.pi * random_array((6000, 3), "float64"), (8, 7, 8)
    waves = np.exp(1j * (np.indices(modes).reshape(3, -1).T - np.array(modes) // 2) @ points.T)
    given = random_array((5, 6000) if kind == 1 else (5, *modes), "complex64")
    truth = (given @ waves.T).reshape(5, *modes) if kind == 1 else given.reshape(5, -1) @ waves.conj()
    files = (save("points.npy", points), save("in.npy", given), "out.npy")
    job = (f"nufft{kind}", *files, *(("--modes", "8,7,8") if kind == 1 else ()), "--eps", 1e-5)
    assert "6 cells wide" in vastfft(*job, "--dry-run").stdout
    vastfft(*job)
    assert relative_error(load("out.npy"), truth) < 1e-5


@pytest.mark.parametrize(("shape", "way"), [("65536x64", "transpose"), ("2097152x2", "matrix on 2 ranks")])
def test_a_few_long_strided_lines_still_travel_in_whole_vectors(vastfft, shape, way):
    assert way in vastfft("bench", shape, "--dtype", "complex64", "--dry-run", "--ranks", 2).stdout
