"""Each operation against its reference on several ranks, in memory and out-of-core, with odd and even sizes."""

import numpy as np
import pytest
import references
from harness import load, random_array, relative_error, save, widened
from jobs import write_job

SHAPES = [(36, 50), (45, 27), (12, 15, 22), (9, 14, 13)]
DTYPES = ["float32", "complex128", "float64", "complex64"]
LIGHT = {"wavelength": 633e-9, "pitch": 2e-6, "distance": 4e-4}


def cases():
    """Each step with its input and its truth."""
    for number, shape in enumerate(SHAPES):
        array = random_array(shape, DTYPES[number], number)
        source = save(f"in{number}.h5", array)
        kernel = random_array([(4, 5, 3), (5, 6, 2)][number % 2][: len(shape)], DTYPES[number], 9)
        other = save(f"kernel{number}.npy", kernel)
        for mode in ["full", "same", "valid", "circular"]:
            yield source, {"op": "convolve", "with": other, "mode": mode}, references.convolve(array, kernel, mode)
        for lengths in [(20, 64, 17)[: len(shape)], (51, 10, 30)[: len(shape)]]:
            yield source, {"op": "resample", "shape": lengths}, references.resample(array, lengths)
        for pad in [1, 2]:
            yield source, {"op": "propagate", "pad": pad, **LIGHT}, references.propagate(array, **LIGHT, pad=pad)
        yield source, {"op": "power", "box": 100, "window": "cic"}, references.power(array, 100, "cic")
        row = random_array(shape[-1:], DTYPES[number], 8)
        yield source, {"op": "multiply", "with": save(f"row{number}.npy", row)}, widened(array) * row


@pytest.mark.parametrize("ranks", [1, 3, 4])
@pytest.mark.parametrize("spills", [False, True], ids=["in-memory", "out-of-core"])
def test_each_operation_equals_its_reference(vastfft, ranks, spills):
    jobs = []
    for number, (source, step, truth) in enumerate(cases()):
        output = f"out{number}.{'csv' if step['op'] == 'power' else 'npy'}"
        # A grid keeps the scheduler from giving so small a job one rank.
        jobs.append((write_job(f"{number}.toml", source, output, step, grid=[ranks]), source, output, step, truth))
    env = {"VASTFFT_TEST_UNIT_BYTES": "4096"} if spills else {}
    ended = vastfft.report("run", *(job[0] for job in jobs), ranks=ranks, env=env, timeout=120)["jobs"]

    modes = {}
    for (_, source, output, step, truth), job in zip(jobs, ended, strict=True):
        assert job["ranks"] == ranks
        modes.setdefault(step["op"], set()).add(job["mode"])
        bound = 2e-6 if np.finfo(load(source).dtype).bits == 32 else 1e-11
        if step["op"] == "power":
            np.testing.assert_allclose(references.table(output), truth, rtol=5 * bound)
        else:
            assert np.iscomplexobj(load(output)) == np.iscomplexobj(truth), (source, step)
            assert relative_error(load(output), truth) < bound, (source, step)
    for op, seen in modes.items():
        if not spills:
            assert seen == {"in-memory"}
        else:
            assert "in-memory" not in seen and (op == "multiply" or "out-of-core" in seen)
