"""propagate against its definition, and against truths that share nothing with it."""

import numpy as np
import pytest
import references
import scipy.fft
from harness import load, random_array, relative_error, save
from jobs import write_job

WAVELENGTH = 633e-9
DTYPES = ["float32", "float64", "complex64", "complex128"]


def propagated(vastfft, cases, **how):
    """Runs each (field, the step's keys) as a job, all in one process, and gives the results."""
    jobs, ranks = [], how.get("ranks", 1)
    for number, (field, keys) in enumerate(cases):
        step = {"op": "propagate", "wavelength": WAVELENGTH, **keys}
        files = save(f"in{number}.npy", field), f"out{number}.npy"
        # A grid keeps the scheduler from giving so small a job one rank.
        jobs.append(
            write_job(f"{number}.toml", *files, step, overwrite=True, **({"grid": [ranks]} if ranks > 1 else {}))
        )
    vastfft("run", *jobs, timeout=300, **how)
    return [load(f"out{number}.npy") for number in range(len(jobs))]


def sources(shape, pitch):
    """A Gaussian beam, a hard disc and a lens behind that disc, with the error that each may have."""
    y, x = np.meshgrid(*((np.arange(n) - n // 2 + 0.3) for n in shape), indexing="ij")
    radius = min(n for n in shape if n > 1) / 2
    square = ((y * (shape[0] > 1) - 1 * (shape[0] > 1)) ** 2 + x**2) / radius**2
    disc = square < 0.8**2
    # Its edge has a quarter of the highest frequency.
    lens = disc * np.exp(-1j * np.pi * square * radius / 6.4 * min(1, 2 * pitch / WAVELENGTH))
    return {"beam": (np.exp(-16 * square) + 0j, 1e-4), "disc": (disc + 0j, 1e-2), "lens": (lens, 1e-2)}


def through_a_wide_window(field, pitch, distance, side):
    padded = [side if length > 1 else 1 for length in field.shape]
    transfer = references.transfer_function(padded, WAVELENGTH, pitch, distance)
    return scipy.fft.ifft2(scipy.fft.fft2(field, padded) * transfer)[: field.shape[0], : field.shape[1]]


def by_direct_summation(field, pitch, distance, points):
    rows, columns = field.shape
    y, x = np.ogrid[1 - rows : rows, 1 - columns : columns]
    r, k = np.sqrt((x**2 + y**2) * pitch**2 + distance**2), 2 * np.pi / WAVELENGTH
    wave = pitch**2 * distance * (1 / r - 1j * k) * np.exp(1j * k * r) / (2 * np.pi * r**2)
    return np.array(
        [(wave[i : i + rows, j : j + columns] * field[::-1, ::-1]).sum() for i, j in zip(*points, strict=True)]
    )


def error_from_truth(found, field, pitch, distance):
    """Backwards is the conjugate's way forwards."""
    if distance < 0:
        return error_from_truth(found.conj(), field.conj(), pitch, -distance)
    longest = max(field.shape)
    ways = distance / references.critical_distance(longest, WAVELENGTH, pitch)
    if min(field.shape) == 1:
        return relative_error(found, through_a_wide_window(field, pitch, distance, 2048 * longest))
    if ways <= 2:
        return relative_error(found, through_a_wide_window(field, pitch, distance, 8 * longest))
    points = np.unravel_index(np.random.default_rng(0).choice(field.size, 400, replace=False), field.shape)
    return relative_error(found[points], by_direct_summation(field, pitch, distance, points))


@pytest.mark.parametrize("shape", [(96, 96), (64, 128), (128, 64), (1, 128)])
def test_beams_discs_and_lenses_are_right_at_every_distance(vastfft, shape):
    pitch = 2e-6
    critical = references.critical_distance(max(shape), WAVELENGTH, pitch)
    cases = [
        (field, {"pitch": pitch, "distance": ways * critical}, bound)
        for field, bound in sources(shape, pitch).values()
        for ways in [0.2, -0.75, 1.05, -3, 100]
    ]
    for (field, keys, bound), found in zip(cases, propagated(vastfft, [case[:2] for case in cases]), strict=True):
        assert error_from_truth(found, field, **keys) < bound, keys


@pytest.mark.parametrize(("ranks", "spills"), [(1, False), (3, False), (1, True), (2, True)])
def test_random_fields_follow_the_definition_in_all_three_regimes(vastfft, ranks, spills):
    random, cases = np.random.default_rng([ranks, spills]), []
    for case in range(120 if (ranks, spills) == (1, False) else 12):
        lengths = random.choice([32, 45, 70] if spills else [1, 2, 15, 32, 45, 70, 210], 2)
        field = random_array(
            [*random.integers(1, 4, random.integers(2 if spills else 3)), *lengths], DTYPES[case % 4], case
        )
        # The finest pitches have evanescent waves.
        pitch = random.choice([0.21e-6, 0.316e-6, 0.35e-6, 0.47e-6, 2e-6, 8e-6])
        critical = references.critical_distance(random.choice([*lengths, 40]).clip(2), WAVELENGTH, pitch)
        distance = critical * random.choice([0, 0.3, 0.9, 1.1, 1.7, 4.2, 30]) * random.choice([1, -1])
        keys = {"pitch": pitch, "distance": distance, "pad": random.choice([1, 1.5, 2, 2, 2, 3])}
        cases.append((field, keys | {"no_band_limit": case % 7 == 0}))
    env = {"VASTFFT_TEST_UNIT_BYTES": "16384"} if spills else {}
    for (field, keys), found in zip(cases, propagated(vastfft, cases, ranks=ranks, env=env), strict=True):
        truth = references.propagate(
            field, WAVELENGTH, keys["pitch"], keys["distance"], keys["pad"], not keys["no_band_limit"]
        )
        assert found.dtype == np.result_type(field, np.complex64)
        # A phase in double precision is good to 16 digits, of which the whole turns take some.
        bound = 2e-6 if found.dtype == np.complex64 else 1e-11 + 3e-15 * abs(keys["distance"]) / WAVELENGTH
        assert relative_error(found, truth) < bound, (field.shape, keys)


@pytest.mark.parametrize(
    ("shape", "ways"), [((3, 140_000), 2), ((140_000, 3), 2), ((140_000, 3), 0.1), ((1, 140_000), 2)]
)
def test_lines_that_are_too_long_for_one_piece(vastfft, shape, ways):
    field, distance = random_array(shape, "complex64"), ways * references.critical_distance(140_000, WAVELENGTH, 1e-6)
    [found] = propagated(vastfft, [(field, {"pitch": 1e-6, "distance": distance})], ranks=2)
    assert relative_error(found, references.propagate(field, WAVELENGTH, 1e-6, distance)) < 2e-6


@pytest.mark.parametrize("ways", [1.01, 2.5])
def test_thousands_of_the_kernels_rows_come_from_a_few(vastfft, ways):
    field, distance = (
        random_array((3000, 40), "complex128"),
        ways * references.critical_distance(3000, WAVELENGTH, 1e-6),
    )
    [found] = propagated(vastfft, [(field, {"pitch": 1e-6, "distance": distance})])
    assert relative_error(found, references.propagate(field, WAVELENGTH, 1e-6, distance)) < 5e-11


def test_no_distance_changes_no_bit(vastfft):
    field = random_array((32, 20), "float64")
    [found] = propagated(vastfft, [(field, {"pitch": 1e-7, "distance": 0})])
    assert found.dtype == np.complex128 and (found == field).all()


def test_a_periodic_grating_keeps_its_orders_and_its_evanescent_waves_decay(vastfft):
    grating = np.tile(np.cos(2 * np.pi * np.arange(64) / 8), (16, 1))
    cases = [(grating, {"pitch": pitch, "distance": z, "pad": 1}) for pitch, z in [(4e-6, 0.1), (50e-9, -200e-9)]]
    far, near = propagated(vastfft, cases)
    assert relative_error(far, grating * np.exp(0.2j * np.pi * np.sqrt(WAVELENGTH**-2 - 32e-6**-2))) < 1e-9
    assert relative_error(near, grating * np.exp(-400e-9 * np.pi * np.sqrt(400e-9**-2 - WAVELENGTH**-2))) < 1e-12


@pytest.mark.parametrize(
    ("lengths", "is_meant"),
    [
        ("633 4um 20mm", False),
        ("0.633 4um 20mm", False),
        ("633 4e-6 0.02", False),
        ("633nm 4 20mm", False),
        ("633nm 4 20", False),
        ("633nm 0.5 20mm", False),
        ("633nm 4um 3", True),
        ("633 4000 2e7", True),
        ("0.633 4 2e4", True),
        ("633nm 1nm 10nm", True),
        ("10pm 100um 1cm", True),
        ("500nm 2cm 1000km", True),
    ],
)
def test_a_missing_unit_is_refused(vastfft, lengths, is_meant):
    flags = [
        f"--{name}={length}" for name, length in zip(["wavelength", "pitch", "distance"], lengths.split(), strict=True)
    ]
    finished = vastfft(
        "propagate", "noise:4096x4096:complex64", "out.npy", *flags, "--dry-run", code=0 if is_meant else 2
    )
    assert is_meant or "check the units" in finished.error


@pytest.mark.parametrize("ranks", [16, 1024])
def test_no_rank_holds_much_of_the_kernel(vastfft, ranks):
    def planned(distance):
        light = ["--wavelength", "633nm", "--pitch", "2um", "--distance", distance]
        report = vastfft.report(
            "propagate",
            "noise:65536x65536:complex64",
            "out.npy",
            *light,
            "--dry-run",
            "--ranks",
            ranks,
            "--memory",
            "1TiB",
        )
        return report["planned_bytes_per_rank"]

    near, margin = planned("0.8"), 70e6
    assert planned("0.83") < 1.03 * near + margin
    assert planned("10") < 0.52 * near + 2 * margin


def test_a_small_cap_never_cuts_the_columns_of_a_kernel(vastfft):
    """Each piece of a column would cost the transform of all of it."""
    light = ["--wavelength", "633nm", "--pitch", "2um", "--distance", 2]
    job = ["propagate", "noise:100000x100000:complex64", "out.npy", *light, "--dry-run"]
    plans = [
        vastfft(*job, "--ranks", 16, "--threads", 1, "--memory", f"{cap}MiB", code=None) for cap in range(100, 500, 40)
    ]
    assert plans[-1].code == 0
    assert all("ifft of length 200000 along axis 0" in plan.stdout for plan in plans if plan.code == 0)
