"""Formulas as inputs and as factors, Gaussian noise and spacing, against NumPy."""

import codecs
import random
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.fft
import scipy.stats
from harness import load, random_array, relative_error
from jobs import write_job

IN_PASSES = {"VASTFFT_TEST_UNIT_BYTES": "4096"}
TABLE = np.array([[-1.5, 2.0], [-0.25, -1.0], [0.5, 0.75], [2.5, 3.0]])
NUMPY = vars(np) | {"atan2": np.arctan2, "min": np.minimum, "max": np.maximum}
NUMPY["table"] = lambda _, x: np.interp(x, *TABLE.T, left=0, right=0)

# Each keeps its values moderate, and stays away from the poles and cuts of its functions.
OF_ANY = ["{} + {}", "{} - {}", "({}) * ({})", "({}) / (1 + abs({}))", "-({})^2 / 9", "exp(-abs({}))", "sinc(({}) / 9)"]
OF_ANY += ["where({real} > 0.123, {}, {})", "sqrt(1 + abs({}))", "(2 + abs({}))**-1.5", "log(2 + abs({}))"]
OF_REALS = ["sin({})", "cos({})", "tan(tanh({}))", "atan2({}, 1 + abs({}))", "min({}, {})", "max({}, {})"]
OF_REALS += ["2^sin({})", "1 * ({} <= 0.321)", "table('t.csv', {})"]
TO_COMPLEX = ["exp(1j * ({real}))", "{} * (0.5 - 2j)", "sqrt({real} + 0.5j)", "log({real} - 1j)", "1 / ({real} + 1j)"]
TO_COMPLEX += [f"{name}(0.3j + sin({{real}}))" for name in ("sin", "cos", "tan", "tanh", "sinc", "exp")]
TO_COMPLEX += ["(2 + 1j * sin({real}))^(0.5 - 1j)", "3^(1j * ({real}))", "({real} + 2j)^-3"]


def random_formula(draw, names, depth, is_complex):
    if depth == 0:
        return draw.choice([*names, *names, "pi", "0.7", "2.5e-1"])
    form = draw.choice(OF_ANY + (TO_COMPLEX if is_complex else OF_REALS))
    parts = [random_formula(draw, names, depth - 1, is_complex) for _ in range(2)]
    return form.format(*parts, real=random_formula(draw, names, depth - 1, False))


def evaluated(formula, shape, **axes):
    """`axes` has the values of x0, k1 and so on, over all of which r and k are taken."""
    grids = {name: np.expand_dims(x, [a for a in range(len(shape)) if a != int(name[1:])]) for name, x in axes.items()}
    for norm, letter in ("rx", "kk"):
        grids[norm] = np.sqrt(sum(x**2 for name, x in grids.items() if name[0] == letter and name[1:]))
    return np.broadcast_to(eval(formula.replace("^", "**"), NUMPY | grids), shape)


def centred(length, step=1.0):
    return (np.arange(length) - length // 2) * step


def run_all(vastfft, jobs, ranks, env):
    """Runs (job file, output, truth, tolerance) in one launch."""
    vastfft("run", *(job[0] for job in jobs), ranks=ranks, env=env)
    for job, output, truth, tolerance in jobs:
        assert relative_error(load(output), truth) < tolerance, Path(job).read_text()


@pytest.mark.parametrize(("ranks", "env"), [(1, {}), (2, IN_PASSES), (3, {}), (5, IN_PASSES)])
def test_random_formulas_equal_numpy_as_inputs_and_on_every_kind_of_spectrum(vastfft, ranks, env):
    np.savetxt("t.csv", TABLE, delimiter=",")
    draw, jobs = random.Random(ranks), []
    for number in range(24):
        shape = [draw.randint(2, 13) for _ in range(draw.randint(0, 2))] + [draw.choice([7, 12, 301])]
        draw.shuffle(shape)
        steps = [draw.choice([0.25, 0.5, 0.125]) * 9 / length for length in shape]
        xs = {f"x{axis}": centred(length, steps[axis]) for axis, length in enumerate(shape)}
        kind = draw.choice(["fft", "centred", "rfft", "space"])
        is_complex, is_single = kind != "rfft" and draw.random() < 0.5, draw.random() < 0.3
        source = random_formula(draw, [*xs, "r"], 3, is_complex) + " + 3.21 * sin(1 + 40 * r)"
        dtype = [["float64", "float32"], ["complex128", "complex64"]][is_complex][is_single]
        truth, axes, before, after = evaluated(source, shape, **xs), xs, [], []
        if kind != "space":
            axes = {f"k{axis}": 2 * np.pi * np.fft.fftfreq(n, steps[axis]) for axis, n in enumerate(shape)}
            truth, before, after = scipy.fft.fftn(truth), ["fft"], ["ifft"]
        if kind == "centred":
            axes = {name: np.fft.fftshift(k) for name, k in axes.items()}
            truth, before, after = np.fft.fftshift(truth), [{"op": "fft", "shift": True}], []
        if kind == "rfft":
            axes[f"k{len(shape) - 1}"] = 2 * np.pi * np.fft.rfftfreq(shape[-1], steps[-1])
            truth, before, after = truth[..., : shape[-1] // 2 + 1], ["rfft"], ["irfft"]
        names = [*xs, "r"] if kind == "space" else [f"({name} / 300)" for name in [*axes, "k"]]
        factor = "1.23 + " + random_formula(draw, names, 3, draw.random() < 0.5)
        truth = truth * evaluated(factor, truth.shape, **axes)
        truth = {"fft": scipy.fft.ifftn, "rfft": lambda x, shape=shape: scipy.fft.irfftn(x, shape)}.get(kind, np.array)(
            truth
        )
        name = f"formula:{'x'.join(map(str, shape))}:{dtype}:{source}"
        multiply = {"op": "multiply", "formula": factor}
        job = write_job(f"{number}.toml", name, f"{number}.npy", *before, multiply, *after, spacing=steps, grid=[ranks])
        jobs.append((job, f"{number}.npy", truth, 2e-5 if is_single else 1e-11))
    run_all(vastfft, jobs, ranks, env)


def test_a_phase_of_millions_of_radians_is_right_in_single_precision(vastfft):
    lens = "exp(-2j * pi * sqrt(r^2 + (200mm)^2) / 633nm)"
    vastfft("convert", f"formula:65x300:complex64:{lens}", "out.npy", "--spacing", "100um")
    path = np.sqrt(centred(65, 1e-4)[:, None] ** 2 + centred(300, 1e-4) ** 2 + 0.2**2)
    assert load("out.npy").dtype == np.complex64
    assert np.abs(load("out.npy") - np.exp(-2j * np.pi * path / 633e-9)).max() < 1e-7


def save_with_scales(path, values, *scales):
    with h5py.File(path, "w") as file:
        file["data"] = values
        for axis, (points, units) in enumerate(scales):
            file[f"s{axis}"] = points
            file[f"s{axis}"].attrs["units"] = units
            file[f"s{axis}"].make_scale()
            file["data"].dims[axis].attach_scale(file[f"s{axis}"])


def test_coordinates_come_from_scales_and_spacing_and_leave_batch_axes_out_of_the_norm(vastfft):
    field = random_array((3, 6, 9), "float64")
    t, y, x = 10 + 5.0 * np.arange(3), 4 - 2.0 * np.arange(6), 0.001 * np.arange(9)
    save_with_scales("in.h5", field, (t, "s"), (y, "um"), (x, "mm"))
    planes, back = {"op": "fft", "axes": [1, 2]}, "ifft"
    in_um = np.hypot(y[:, None], 1e3 * x)
    k = 2 * np.pi * np.hypot(np.fft.fftfreq(6, 2e-6)[:, None], np.fft.fftfreq(9, 1e-6))

    def times(formula, **keys):
        return {"op": "multiply", "formula": formula, **keys}

    cases = [
        ([times("x0 + x1 * x2")], {}, field * (t[:, None, None] + y[:, None] * x)),
        ([times("x0 * r / 1um"), planes, back], {}, field * t[:, None, None] * in_um),
        ([times("r / 1um", axes=[-1, 1])], {}, field * in_um),
        ([planes, times("k * 1um")], {}, scipy.fft.fft2(field) * k * 1e-6),
        ([times("x0 + x2"), planes, back], {"spacing": 3}, field * (t[:, None, None] + centred(9, 3))),
        ([times("x1 / 1mm"), planes, back], {"spacing": "2mm,1mm"}, field * centred(6, 2)[:, None]),
        ([{"op": "dct", "axes": 2}, times("k")], {}, scipy.fft.dct(field) * np.pi * np.arange(9) / 0.009),
    ]
    jobs = [
        (write_job(f"{number}.toml", "in.h5", f"{number}.npy", *steps, **keys), f"{number}.npy", truth, 1e-13)
        for number, (steps, keys, truth) in enumerate(cases)
    ]
    run_all(vastfft, jobs, 1, {})
    assert "no known length" in vastfft.error("run", write_job("a.toml", "in.h5", "a.npy", times("r / 1um")))
    assert "no norm" in vastfft.error("run", write_job("a.toml", "in.h5", "a.npy", times("r"), planes))

    # A recorded spectrum has wave numbers too.
    vastfft("fft", "in.h5", "spectrum.h5", "--axes", "1,2", "--shift")
    vastfft("run", write_job("b.toml", "spectrum.h5", "b.npy", times("k * 1um"), back))
    assert relative_error(load("b.npy"), scipy.fft.ifft2(scipy.fft.fft2(field) * k * 1e-6)) < 1e-13


def test_a_formula_is_a_kernel_with_the_arrays_steps_and_can_be_indexed(vastfft):
    np.save("in.npy", field := random_array((8, 9), "float64"))
    vastfft("convolve", "in.npy", "formula:1x3:float64:x1 / 1um", "out.npy", "--spacing", "2um", "--mode", "valid")
    assert relative_error(load("out.npy"), 2 * (field[:, :-2] - field[:, 2:])) < 1e-14
    vastfft("convert", "formula:4x9:float64:1/x1 [1, :4]", "part.npy")
    assert np.array_equal(load("part.npy"), 1 / centred(9)[:4])


@pytest.mark.parametrize(
    ("formula", "place", "words"),
    [
        ("exp(-r^2", "(", "never closed"),
        ("r + 1)", ")", "closes none"),
        ("1 + sqr(r)", "sqr", "did you mean `sqrt`"),
        ("2 r", "r", "operator is missing"),
        ("r / 3inch", "inch", "no unit"),
        ("r * * 2", "* 2", "value is missing"),
        ("0 < r < 1", "< 1", "chained"),
        ("r == 1", "==", "comparisons are"),
        ("max(r, 1, 2)", "max", "takes 2 arguments"),
        ("r + 1e999", "1e999", "not a finite number"),
        ("__import__('os')", "__import__", "unknown name"),
        ("1 + (r * 1j < 2)", "<", "takes real numbers"),
        ("x0 + k1", "k1", "axis 1 is in space"),
        ("x0 + x2", "x2", "has no axis 2"),
        ("1mm + x1", "x1", "neither a scale nor a spacing"),
        ("table('gone.csv', r)", "'gone", "gone.csv"),
        ("-" * 65 + "r", "-r", "limit of 64"),
    ],
)
def test_a_mistake_has_a_mark_under_its_place(vastfft, formula, place, words):
    error = vastfft.error("convert", f"formula:4x6:complex64:{formula}", "out.npy")
    _, text, mark, *_ = error.splitlines()
    assert words in error
    assert text[mark.index("^") :].startswith(place)


def test_a_job_file_names_the_line_of_a_mistake_and_limits_are_kept(vastfft):
    def error(*steps):
        return vastfft.error("run", write_job("job.toml", "noise:4x6:float32", "out.npy", *steps))

    assert "line 5: the formula ends" in error({"op": "multiply", "formula": "r +"})
    assert "limit is 4096" in error({"op": "multiply", "formula": "r" + "+r" * 2048})
    assert "no `with` and no `formula`" in error("multiply")
    assert "both" in error({"op": "multiply", "formula": "r", "with": "a.npy"})
    assert "axis 0 is in frequency" in error("rfft", {"op": "multiply", "formula": "x0"})
    assert "is complex" in vastfft.error("convert", "formula:4:float32:exp(1j * r)", "out.npy")
    vastfft("convert", "formula:3:float64:" + "(" * 64 + "r" + ")" * 64 + "+r" * 1900, "out.npy")
    assert list(load("out.npy")) == [1901, 0, 1901]


@pytest.mark.parametrize(("ranks", "env"), [(1, {}), (3, {}), (2, IN_PASSES)])
def test_a_value_that_is_not_finite_is_refused_with_its_index(vastfft, ranks, env):
    pole = "1 / (abs(x0 - 7) + abs(x1 + 2))"
    write_job("factor.toml", "noise:40x30:float32", "out.npy", {"op": "multiply", "formula": pole}, "fft")
    for command in ("run", "factor.toml"), ("fft", f"formula:40x30:float32:{pole}", "out.npy"):
        assert "index [27, 13]" in vastfft.error(*command, ranks=ranks, env=env)
    assert sorted(path.name for path in Path().iterdir()) == ["factor.toml"]


def test_a_pole_at_the_origin_fails_a_dry_run_and_fill_or_double_precision_mend_a_value(vastfft):
    write_job("job.toml", "noise:9000x9000x9000:float32", "out.npy", "rfft", {"op": "multiply", "formula": "1 / k^2"})
    assert "index [0, 0, 0]" in vastfft.error("run", "job.toml", "--dry-run", "--ranks", "512")
    vastfft("convert", "formula:3:float32:1 / x0", "filled.npy", "--fill", "5")
    assert list(load("filled.npy")) == [-1, 5, 1]
    write_job("job.toml", "noise:3:float32", "out.npy", {"op": "multiply", "formula": "1e50 * (x0 > 0)"})
    for command in ("run", "job.toml"), ("convert", "formula:3:float32:1e50 * (x0 > 0)", "out.npy", "--fill", "0"):
        error = vastfft.error(*command)
        assert "too large for single precision" in error and "index [2]" in error


def test_a_factor_that_leaves_only_faint_modes_has_the_work_done_in_double_precision(vastfft):
    np.save("in.npy", field := (1e4 + random_array((64, 64), "float64")).astype("float32"))
    vastfft(
        "run",
        write_job("job.toml", "in.npy", "out.npy", "rfft", {"op": "multiply", "formula": "1e9 * (k > 0)"}, "irfft"),
    )
    assert relative_error(load("out.npy"), 1e9 * (field - field.mean(dtype=float))) < 1e-6
    tiny = {"op": "multiply", "formula": "1e-44"}
    vastfft("run", write_job("tiny.toml", "formula:8:float32:1e30", "tiny.npy", tiny))
    assert relative_error(load("tiny.npy"), np.full(8, 1e-14)) < 1e-6


CLEAN = "1,10\n2,30\n4,-5\n"
SAVED = [
    codecs.BOM_UTF8 + b"k,P\r\n1,10\r\n2,30\r\n4,-5",
    "k [h/Mpc]\tP\n1\t10\n2\t30\n4\t-5\n".encode("utf-16"),
    b"# made by CAMB \xb5\n\n   1.0E+00   0.1D+02  7\n 2 30 8 # a remark\n 4 -5 9\n\n",
    b'"k","P"\r"4","-5"\r"2","30"\r"1","10"\r',
    b"k;P\n2,0;30\n1,0;10\n4;-5,0\n2;30\n;\n",
]


def test_a_table_as_people_save_it_gives_the_same_values(vastfft):
    names = []
    for number, text in enumerate([CLEAN.encode(), *SAVED]):
        Path(f"it's {number}.csv").write_bytes(text)
        names.append(f'table("it\'s {number}.csv", x1 + 2.5) * (abs(x0 + 3 - {number}) < 0.25)')
    vastfft("convert", "formula:6x11:float64:" + "+".join(names), "out.npy", "--spacing", "1,0.5")
    assert load("out.npy").tolist() == 6 * [[0, 0, 10, 20, 30, 21.25, 12.5, 3.75, -5, 0, 0]]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("1,10\n2,30\n2,31\n", "lines 2 and 3"),
        ("1,10\n2,nan\n", "line 2"),
        ("1,1O\n2,30\n4,5\n", "line 1"),
        ("1,5\t10,5\n2,5\t30,5\n", "decimals after a point"),
        ("1\t\t7\n2\t30\t8\n", "line 1"),
        (",k,P\n0,1,10\n1,2,30\n", "without its index"),
        ('1,"1,200.5"\n2,30\n', "marks of thousands"),
        ("1,1,200.5\n2,30\n", "number of columns"),
        ("1,10\n#N/A,20\n2,30\n", "line 2"),
        ("1,10%\n2,30%\n", "line 1"),
        ("k,P\n1,10\n", "fewer than two rows"),
        ("\0\1", "not text"),
    ],
)
def test_a_table_that_is_unclear_is_refused_with_the_cause(vastfft, text, words):
    Path("t.csv").write_text(text)
    assert words in vastfft.error("convert", "formula:8:float64:table('t.csv', x0)", "out.npy")


def test_a_table_is_one_of_the_jobs_files(vastfft):
    Path("study").mkdir()
    table, times = Path("study/t.csv"), {"op": "multiply", "formula": "table('t.csv', 2)"}
    table.write_text(CLEAN)
    write_job("study/job.toml", "formula:4:float64:table('t.csv', 1)", "out.npy", times)
    write_job("study/other.toml", "noise:4:float64", "other.npy", times)
    for last in 30, 7:
        table.write_text(f"1,10\n2,{last}\n")
        vastfft("run", "study/job.toml", "study/other.toml", "--overwrite")
        assert list(load("study/out.npy")) == 4 * [10 * last]
    write_job("study/job.toml", "noise:8x8:float64", "t.csv", times, {"op": "power", "box": 1}, overwrite=True)
    assert "t.csv" in vastfft.error("run", "study/job.toml")
    assert table.read_text() == "1,10\n2,7\n"

    # The job that writes a table runs before the one that reads it.
    write_job("first.toml", "noise:8x8:float64", "p.csv", {"op": "power", "box": 8})
    write_job("second.toml", "noise:8:float64", "p.npy", {"op": "multiply", "formula": "table('p.csv', 2)"})
    vastfft("run", "first.toml", "second.toml", ranks=2)
    assert load("p.npy").all()


def test_normal_noise_is_gaussian_white_and_the_same_on_any_ranks(vastfft):
    vastfft("convert", "normal:300x400:float32:7", "real.npy")
    vastfft("convert", "normal:300x400:complex128:7", "complex.npy")
    vastfft("convert", "normal:300x400:float32:8", "other.npy")
    real, both = load("real.npy"), load("complex.npy")
    for values in real, both.real * 2**0.5, both.imag * 2**0.5:
        assert scipy.stats.kstest(values.ravel(), "norm").pvalue > 1e-3
    for first, second in (
        (real[1:], real[:-1]),
        (real[:, 1:], real[:, :-1]),
        (both.real, both.imag),
        (real, load("other.npy")),
    ):
        assert abs(np.mean(first * second)) < 4 / 120000**0.5
    vastfft("fft", "normal:300x400:float32:7", "spectrum.npy", "--precision", "double", "--axes", "0", ranks=3)
    assert relative_error(load("spectrum.npy"), scipy.fft.fft(real.astype(float), axis=0)) < 1e-14
    vastfft("convert", "normal:300x400:float32:7[5:, ::-3]", "part.npy")
    assert np.array_equal(load("part.npy"), real[5:, ::-3])
