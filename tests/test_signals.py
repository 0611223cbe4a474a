"""correlate, zoom, welch and the options of power, against SciPy: seeded random jobs, and what they do not reach."""

import os
from pathlib import Path

import h5py
import numpy as np
import pytest
import references
import scipy.fft
import scipy.signal
from harness import load, on_rank, random_array, relative_error, save, widened
from jobs import write_job

DTYPES = ["float32", "float64", "complex64", "complex128"]
MODES = ["full", "same", "valid", "circular"]
TAPERS = [
    *[
        "boxcar",
        "hann",
        "hamming",
        "blackman",
        "blackmanharris",
        "nuttall",
        "flattop",
        "bartlett",
        "triang",
        "barthann",
    ],
    *[
        "bohman",
        "cosine",
        "lanczos",
        "parzen",
        "tukey",
        "exponential",
        ("tukey", 0.25),
        ("kaiser", 8.6),
        ("gaussian", 3),
    ],
]
ROUNDS = int(os.environ.get("VASTFFT_TEST_ROUNDS", "1"))


def pick(random, choices):
    return choices[random.integers(len(choices))]


def some_axes(random, ndim):
    return random.permutation(ndim)[: random.integers(1, ndim + 1)].tolist()


class RandomJob:
    """Steps, and the truth after them."""

    def __init__(self, seed):
        self.random, self.name, self.steps = np.random.default_rng(seed), str(seed), []
        shape = self.random.choice([4, 5, 8, 11, 18, 27], self.random.integers(1, 4))
        self.dtype, self.spacing = pick(self.random, DTYPES), pick(self.random, [1, 0.25, 3])
        self.source, self.truth = self.saved(shape, self.dtype)
        self.truth = widened(self.truth)

    def saved(self, shape, dtype=None):
        """A new file with its array, by default in the job's precision."""
        dtype = dtype or pick(self.random, [one for one in DTYPES if np.finfo(one).bits == np.finfo(self.dtype).bits])
        array = random_array(shape, dtype, self.random.integers(1 << 30))
        name = f"{self.name}-{self.random.integers(1 << 30)}.{pick(self.random, ['npy', 'h5'])}"
        return save(name, np.asfortranarray(array) if self.random.random() < 0.3 else array), array

    def add(self, truth, **step):
        self.truth = truth
        self.steps.append({key: value for key, value in step.items() if value is not None})

    def filter(self):
        """Out to a full, half or centred spectrum along some axes, and back."""
        axes, shift = some_axes(self.random, self.truth.ndim), bool(self.random.integers(2))
        op = "rfft" if np.isrealobj(self.truth) else "fft"
        self.add(self.truth, op=op, axes=axes, shift=shift)
        self.add(self.truth, op=f"i{op}")

    def pair(self):
        op, mode, shape = (
            pick(self.random, ["correlate"] * 3 + ["convolve"]),
            pick(self.random, MODES),
            self.truth.shape,
        )
        axes = some_axes(self.random, len(shape))
        reach = [self.random.integers(1, shape[axis] + (1 if mode == "valid" else 9)) for axis in axes]
        if len(axes) < len(shape) and self.random.random() < 0.6:
            name, kernel = self.saved(reach)
            kernel = references.placed(kernel, axes, len(shape))
        else:
            lengths = dict(zip(axes, reach, strict=True))
            name, kernel = self.saved([lengths.get(axis, pick(self.random, [1, n])) for axis, n in enumerate(shape)])
        self.add(getattr(references, op)(self.truth, kernel, mode, axes), op=op, mode=mode, axes=axes, **{"with": name})

    def zoom(self):
        axes = some_axes(self.random, self.truth.ndim)
        bands = np.sort(self.random.uniform(-0.7, 0.7, (len(axes), 2)) / self.spacing).tolist()
        counts = self.random.choice([1, 2, 7, 16, 31], len(axes)).tolist()
        truth = references.zoom(self.truth, bands, counts, axes, self.spacing)
        self.add(truth, op="zoom", band=bands, shape=counts, axes=axes)

    def welch(self):
        axis, keeps = int(np.argmax(self.random.random(self.truth.ndim) * self.truth.shape)), self.random.random() < 0.4
        segment = int(self.random.integers(3, self.truth.shape[axis] + 1))
        overlap, taper = pick(self.random, [None, int(self.random.integers(segment))]), pick(self.random, TAPERS)
        truth = references.welch(self.truth, segment, axis, self.spacing, overlap, taper, keeps)[-1]
        self.add(truth, op="welch", axes=axis, segment=segment, overlap=overlap, taper=taper, keep_segments=keeps)
        if self.random.random() < 0.4:
            name, factor = self.saved(truth.shape[-1:])
            self.add(truth * factor, op="multiply", **{"with": name})

    def power(self):
        axes = some_axes(self.random, self.truth.ndim)
        box = [self.truth.shape[axis] * self.spacing for axis in axes]
        name, cross = pick(self.random, [(None, None), self.saved(self.truth.shape)])
        low, high, count = 0.05 / self.spacing, self.random.uniform(2, 6) / self.spacing, self.random.integers(1, 30)
        text, bins = pick(
            self.random,
            [
                (None, None),
                (f"lin:0:{high}:{count}", np.linspace(0, high, count + 1)),
                (f"log:{low}:{high}:{count}", np.geomspace(low, high, count + 1)),
                ([low, high / 3, high], [low, high / 3, high]),
            ],
        )
        options = {"axes": axes, "over": pick(self.random, ["mean", "sum"]), "taper": pick(self.random, [None, "hann"])}
        options["window"] = pick(self.random, references.WINDOWS)
        box = box if text else [40] * len(axes)
        truth = references.power(self.truth, box, cross=cross, bins=bins, **options)
        self.add(truth, op="power", box=None if text else 40, cross=name, bins=text, **options)


@pytest.mark.parametrize("ranks", [1, 2, 3, 5])
@pytest.mark.parametrize("spills", [False, True], ids=["in-memory", "out-of-core"])
def test_random_jobs_equal_scipy(vastfft, ranks, spills):
    jobs, first = [], 100_000 * (2 * ranks + spills)
    for seed in range(first, first + 24 * ROUNDS):
        job = RandomJob(seed)
        pick(job.random, [job.filter, lambda: None, lambda: None, job.pair])()
        if min(job.truth.shape) >= 4:
            [job.pair, job.zoom, job.welch, job.power][seed % 4]()
        job.output = f"{seed}.{'csv' if job.steps[-1]['op'] == 'power' else 'npy'}"
        # A grid keeps the scheduler from giving so small a job one rank.
        write_job(f"{seed}.toml", job.source, job.output, *job.steps, grid=[ranks], spacing=job.spacing)
        jobs.append(job)
    env = {"VASTFFT_TEST_UNIT_BYTES": "1024"} if spills else {}
    ended = vastfft.report("run", *(f"{job.name}.toml" for job in jobs), ranks=ranks, env=env, timeout=120 * ROUNDS)

    for job, report in zip(jobs, ended["jobs"], strict=True):
        is_single = np.finfo(job.dtype).bits == 32
        assert report["ranks"] == ranks and report["estimated_error"] < 1e-4
        assert not spills or report["mode"] != "in-memory"
        if job.output.endswith("csv"):
            k, power, modes = references.table(job.output)
            assert report["shape"] == [len(k), 3] and modes.tolist() == job.truth[2].tolist(), job.name
            np.testing.assert_allclose(k, job.truth[0], rtol=1e-11)
            assert relative_error(power, job.truth[1]) < (2e-5 if is_single else 1e-12), job.name
        else:
            found = load(job.output)
            assert np.finfo(found.dtype).bits == np.finfo(job.dtype).bits, job.name
            assert np.iscomplexobj(found) == np.iscomplexobj(job.truth), job.name
            assert relative_error(found, job.truth) < (3e-6 if is_single else 1e-12), job.name


@pytest.mark.parametrize("mode", MODES[:3])
@pytest.mark.parametrize("shapes", [[(90, 70), (4, 7)], [(3, 4), (9, 30)], [(1, 6), (4, 9)], [(5, 3), (1, 1)]])
def test_correlate_is_scipys_whichever_array_is_larger(vastfft, mode, shapes):
    array, kernel = (random_array(shape, "complex128", seed) for seed, shape in enumerate(shapes))
    vastfft("correlate", save("in.npy", array), save("kernel.npy", kernel), "out.npy", "--mode", mode)
    assert relative_error(load("out.npy"), scipy.signal.correlate(array, kernel, mode, "direct")) < 1e-14


def test_a_bank_of_templates_is_not_reversed_along_its_own_axis(vastfft):
    signal, bank = random_array((1, 50), "float64"), random_array((4, 6), "float64", 1)
    vastfft("correlate", save("in.npy", signal), save("bank.npy", bank), "out.npy", "--axes", 1)
    assert relative_error(load("out.npy"), [np.correlate(signal[0], template, "full") for template in bank]) < 1e-14


@pytest.mark.parametrize("spills", [False, True], ids=["in-memory", "out-of-core"])
def test_a_zoom_on_a_long_line_has_the_bins_of_its_fft(vastfft, spills):
    line = random_array((300_000,), "float64")
    env = {"VASTFFT_TEST_UNIT_BYTES": "1000000"} if spills else {}
    vastfft("zoom", save("in.npy", line), "out.npy", "--band", "-0.25:0.75", "--shape", 300_000, ranks=2, env=env)
    assert relative_error(load("out.npy"), np.roll(scipy.fft.fft(line), 75_000)) < 5e-15


@pytest.mark.parametrize("ranks", [1, 3])
def test_long_lines_are_correlated_and_zoomed_in_segments(vastfft, ranks):
    random, truths = np.random.default_rng(ranks), []
    for number in range(8):
        shape = pick(random, [[150_001], [2, 140_000], [280_000, 2]])
        axis, dtype = int(np.argmax(shape)), DTYPES[(number + number // 4) % 4]
        array = random_array(shape, dtype, number)
        with h5py.File(f"in{number}.h5", "w") as file:
            file.create_dataset("u", data=array, chunks=pick(random, [None, tuple(min(n, 9999) for n in shape)]))
        if number < 4:
            kernel = random_array([pick(random, [2, 77, 1000])], pick(random, ["float32", "complex64"]), number)
            steps = [
                {"op": "correlate", "with": save(f"kernel{number}.npy", kernel), "mode": MODES[number], "axes": axis}
            ]
            truth = references.correlate(array, references.placed(kernel, [axis], len(shape)), MODES[number], [axis])
        else:
            count = int(pick(random, [1, 50, 1001]))
            steps = [{"op": "zoom", "band": "-0.013:0.21", "shape": count, "axes": axis}]
            phases = np.outer(-0.013 + 0.223 * np.arange(count)[::50] / count, np.arange(shape[axis]))
            truth = np.moveaxis(np.tensordot(np.exp(-2j * np.pi * phases), array, (1, axis)), 0, axis)
            steps.append({"op": "select", "index": f"[{':, ' * axis}::50]"})
        write_job(f"{number}.toml", f"in{number}.h5", f"{number}.npy", *steps, grid=[ranks])
        truths.append((truth, 2e-7 if np.finfo(dtype).bits == 32 else 1e-14 if number < 4 else 1e-10))
    jobs = vastfft.report("run", *(f"{number}.toml" for number in range(8)), ranks=ranks)["jobs"]
    for number, (truth, bound) in enumerate(truths):
        assert jobs[number]["scratch_bytes"] < 100_000 and relative_error(load(f"{number}.npy"), truth) < bound, number


def test_a_zoom_in_segments_is_exact_far_along_the_line(vastfft):
    line = random_array((1 << 20,), "float64")
    vastfft("zoom", save("in.npy", line), "out.npy", "--band", "0.375:0.37548828125", "--shape", 512, ranks=2)
    assert relative_error(load("out.npy"), scipy.fft.fft(line)[3 << 17 :][:512]) < 5e-15


def recording(array, axis, start, step):
    with h5py.File("in.h5", "w") as file:
        file["u"], file["t"] = array, start + step * np.arange(array.shape[axis])
        file["t"].make_scale("t")
        file["t"].attrs["units"] = "s"
        file["u"].dims[axis].attach_scale(file["t"])
    return "in.h5"


def scales(path):
    with h5py.File(path) as file:
        return {axis[0].name: (axis[0][:], axis[0].attrs.get("units")) for axis in file["data"].dims if len(axis)}


def test_frequencies_and_times_are_coordinates(vastfft):
    array = random_array((100, 3), "float64")
    source = recording(array, 0, 50, 0.01)
    vastfft("zoom", source, "zoom.h5", "--band", "10:20", "--shape", 8, "--axes", 0)
    assert relative_error(load("zoom.h5"), references.zoom(array, [(10, 20)], [8], [0], 0.01)) < 1e-11
    frequencies, units = scales("zoom.h5")["/freq_t"]
    assert frequencies.tolist() == (10 + 1.25 * np.arange(8)).tolist() and units == "1/s"

    for flags, spacing, start in [([], 0.01, 50), (["--spacing", 2], 2, 0)]:
        vastfft("welch", source, "out.h5", "--axes", 0, "--segment", 15, "--keep-segments", "--overwrite", *flags)
        frequencies, times, densities = references.welch(array, 15, 0, spacing, keep_segments=True)
        assert relative_error(load("out.h5"), densities) < 1e-11
        np.testing.assert_allclose(scales("out.h5")["/freq_t"][0], frequencies)
        np.testing.assert_allclose(scales("out.h5")["/t"][0], start + times)

    vastfft("welch", "noise:64:complex64", "sides.h5", "--segment", 8)
    np.testing.assert_allclose(scales("sides.h5")["/freq_0"][0], scipy.fft.fftfreq(8))


def test_every_taper_is_scipys(vastfft):
    array, cases = random_array((60,), "float64"), [(taper, length) for taper in TAPERS for length in (16, 19, 22)]
    for number, (taper, length) in enumerate(cases):
        step = {"op": "welch", "segment": length, "taper": taper}
        write_job(f"{number}.toml", "in.npy", f"{number}.npy", step)
    save("in.npy", array)
    vastfft("run", *(f"{number}.toml" for number in range(len(cases))))
    for number, (taper, length) in enumerate(cases):
        assert relative_error(load(f"{number}.npy"), references.welch(array, length, taper=taper)[1]) < 1e-14, taper


@pytest.mark.any_mpi
@pytest.mark.parametrize(
    ("shape", "axis", "chunks"), [((700_001,), 0, None), ((9001, 70), 0, (700, 16)), ((3, 200_000, 2), 1, None)]
)
def test_a_long_recording_gives_the_same_bits_on_any_ranks(vastfft, shape, axis, chunks):
    array = random_array(shape, "float32")
    with h5py.File("in.h5", "w") as file:
        file.create_dataset("u", data=array, chunks=chunks)
    command = ["welch", "in.h5", "--axes", axis, "--segment", 1000, "--overlap", 300]
    assert "groups" in vastfft(*command, "one.npy", "--dry-run").stdout
    vastfft(*command, "one.npy", "--threads", 3)
    vastfft(*command, "four.npy", ranks=4)
    np.testing.assert_array_equal(load("one.npy"), load("four.npy"))
    assert relative_error(load("one.npy"), references.welch(array, 1000, axis, overlap=300)[1]) < 1e-7


@pytest.mark.parametrize("flags", [[], ["--keep-segments", "--compress", "gzip:1"]], ids=["mean", "segments"])
def test_welch_resumes_to_the_same_bits(vastfft, fault, flags):
    job = ["welch", save("in.npy", random_array((900_000,), "float32")), "--segment", 500, *flags]
    env = {"VASTFFT_TEST_UNIT_BYTES": "500000"}
    vastfft(*job, "whole.h5", ranks=2, env=env)
    vastfft(*job, "out.h5", ranks=2, env=env, wrapper=on_rank(1, *fault("read:stop:in.npy")), code=75)
    assert vastfft.report(*job, "out.h5", ranks=2, env=env)["resumed"]
    np.testing.assert_array_equal(load("out.h5"), load("whole.h5"))
    assert sorted(os.listdir()) == ["in.npy", "out.h5", "whole.h5"]


@pytest.mark.parametrize(("shape", "axis"), [((1 << 24,), 0), ((1 << 8, 1 << 16), 1), ((1 << 18, 1 << 6), 0)])
def test_ranks_share_one_reading_of_a_recording_under_their_cap(vastfft, fault, shape, axis):
    vastfft("convert", f"noise:{','.join(map(str, shape))}:float32", "in.npy")
    command = ["welch", "in.npy", "out.npy", "--axes", axis, "--segment", 512, "--memory", "64MiB"]
    report = vastfft.report(*command, ranks=2, wrapper=fault("read:log:in.npy"))
    assert report["peak_bytes_per_rank"] <= report["planned_bytes_per_rank"] <= 64 << 20
    shares = [np.loadtxt(log, usecols=-1).sum() / (4 << 24) for log in Path().glob("calls-*")]
    assert shares == pytest.approx([0.5, 0.5], abs=0.05) and sum(shares) < 1.01
    assert load("out.npy").mean() == pytest.approx(2 / 3, rel=0.01)


def test_steps_before_and_after_welch_ride_in_its_pass(vastfft):
    array = random_array((3, 2, 400), "float64")
    steps = [
        {"op": "select", "index": "[1, :, 10:]"},
        {"op": "multiply", "formula": "1 + x1 / 1000"},
        {"op": "welch", "segment": 32, "keep_segments": True},
        {"op": "select", "index": "[None, ::-1, 2:9]"},
        {"op": "multiply", "formula": "k2"},
    ]
    job = write_job("job.toml", save("in.npy", array), "out.npy", *steps, spacing=1)
    assert vastfft.report("run", job)["scratch_bytes"] == 0
    frequencies, _, truth = references.welch(
        array[1, :, 10:] * (1 + np.arange(-190, 200) / 1000), 32, keep_segments=True
    )
    assert relative_error(load("out.npy"), (truth * 2 * np.pi * frequencies[:, None])[None, ::-1, 2:9]) < 1e-14


def test_weak_frequencies_survive_a_strong_tone_and_a_filter(vastfft):
    array = (1000 + 100 * np.sin(np.arange(20_000) * np.pi / 8) + 1e-3 * random_array((20_000,), "float64")).astype(
        "f4"
    )
    kernel = scipy.signal.firwin(31, 0.3).astype("float32")
    smooth = {"op": "convolve", "with": save("kernel.npy", kernel), "mode": "valid"}
    for steps, samples in [([], array), ([smooth], references.convolve(array, kernel, "valid"))]:
        write_job("job.toml", save("in.npy", array), "out.npy", *steps, {"op": "welch", "segment": 256}, overwrite=True)
        vastfft("run", "job.toml")
        assert load("out.npy").dtype == "float32"
        np.testing.assert_allclose(load("out.npy"), references.welch(samples, 256)[1], rtol=1e-5)


def test_a_density_that_single_precision_cannot_hold_is_refused(vastfft):
    strain = 1e-24 * random_array((4096,), "float32")
    assert "underflows" in vastfft.error("welch", save("in.npy", strain), "out.npy", "--segment", 64, code=1)
    assert "overflows" in vastfft.error(
        "welch", save("big.npy", strain * 1e24 * 1e24), "out.npy", "--segment=64", code=1
    )
    vastfft("welch", "in.npy", "out.npy", "--segment", 64, "--precision", "double")
    assert relative_error(load("out.npy"), references.welch(strain, 64)[1]) < 1e-14


@pytest.mark.parametrize("bins", [None, "log:1e-4:3:20"])
@pytest.mark.parametrize("cross", [False, True])
def test_power_of_long_series_side_by_side(vastfft, bins, cross):
    fields, other = random_array((280_000, 3), "float32"), random_array((280_000, 3), "float32", 1)
    flags = ["--axes", 0, "--spacing", 1, "--taper", "hann", *["--bins", bins] * bool(bins)]
    flags += ["--cross", save("other.npy", other)] * cross
    vastfft("power", save("in.npy", fields), "out.csv", *flags, "--plot", "out.png", ranks=2)
    edges = np.geomspace(1e-4, 3, 21) if bins else None
    truth = references.power(fields, 280_000, axes=[0], taper="hann", cross=other if cross else None, bins=edges)
    found = references.table("out.csv")
    np.testing.assert_allclose(found[::2], truth[::2], rtol=1e-11)
    assert relative_error(found[1], truth[1]) < 2e-6


def test_a_taper_keeps_the_power_of_white_noise_and_the_scales_give_the_box(vastfft):
    noise = np.random.default_rng(0).standard_normal((40, 4096))
    vastfft("power", recording(noise, 1, 0, 0.5), "out.csv", "--axes", 1, "--taper", "hann", "--bins", "0.1,6")
    assert references.table("out.csv")[1] == pytest.approx([0.5], rel=0.02)


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("correlate in.npy noise:3:float32 out.npy", "--axes"),
        ("correlate in.npy noise:3x20:float32 out.npy --mode valid", "fit inside"),
        ("zoom in.npy out.npy --band 0.2:0.1 --shape 4", "LOW below HIGH"),
        ("zoom in.npy out.npy --band 0:1:2:3 --shape 4", "LOW:HIGH"),
        ("zoom in.npy out.npy --band 0:nan --shape 4", "LOW:HIGH"),
        ("zoom in.npy out.npy --band 0:1e9 --shape 4", "sampling rate"),
        ("zoom in.npy out.npy --band 0:1,0:1 --shape 4 --axes 0", "2 bands"),
        ("zoom in.npy out.npy --band 0:1 --shape 99999999999999999", "limit"),
        ("zoom in.npy out.npy --band 0:1 --shape 9999999999,9999999999", "limit"),
        ("welch in.npy out.npy --segment 10", "too few"),
        ("welch in.npy out.npy --segment 0", "--segment"),
        ("welch in.npy out.npy --segment 4 --overlap 4", "--overlap 3"),
        ("welch in.npy out.npy --segment 4 --overlap -1", "0 or more"),
        ("welch in.npy out.npy --segment 4 --axes 0,1", "one axis"),
        ("welch in.npy out.npy --segment 4 --taper han", "hamming"),
        ("welch in.npy out.npy --segment 4 --taper kaiser", "BETA"),
        ("welch in.npy out.npy --segment 5 --taper gaussian:1e-9", "wider"),
        ("welch noise:999999999:float32 out.npy --segment 99999999", "limit"),
        ("welch noise:99999999:float32 out.npy --segment 9999999 --memory 100MiB", "--memory"),
        ("power in.npy out.csv", "--box"),
        ("power in.npy out.csv --box 1 --axes 2", "out of range"),
        ("power in.npy out.csv --box 1 --cross noise:9x8:float32", "one shape"),
        ("power noise:8x9:float32 out.csv --box 1 --cross absent.npy", "absent.npy"),
        ("power in.npy out.csv --box 1 --bins 3,2,1", "rise"),
        ("power in.npy out.csv --box 1 --bins 3", "lin:A:B:N"),
        ("power in.npy out.csv --box 1 --bins log:0:1:5", "above 0"),
        ("power in.npy out.csv --box 1 --bins lin:0:1:99999999999", "65536"),
        ("power in.npy out.csv --box 1 --bins 0.1,1", "wavenumbers from"),
    ],
)
def test_a_wrong_request_is_refused_and_writes_nothing(vastfft, command, words):
    save("in.npy", random_array((8, 9), "float32"))
    assert words in vastfft.error(*command.split())
    assert [path.name for path in Path().iterdir()] == ["in.npy"]
