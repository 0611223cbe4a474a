"""Plans on the caller's boxes and memory, against SciPy. Every rank runs these tests, with the same seeds."""

import os

import numpy as np
import pytest
import scipy.fft
import vastfft

RANKS = vastfft.Ranks()
RANK, SIZE = RANKS.rank, RANKS.size


def tiling(rng, box, count):
    """Any boxes, some of them empty."""
    if count == 1:
        return [box]
    axis, first = rng.integers(len(box)), rng.integers(1, count)
    cut = int(rng.integers(box[axis].start, box[axis].stop + 1))
    halves = [range(box[axis].start, cut), range(cut, box[axis].stop)]
    low, high = ([*box[:axis], half, *box[axis + 1 :]] for half in halves)
    return tiling(rng, low, first) + tiling(rng, high, count - first)


def random_box(rng, shape):
    """This rank's: none, one of uneven slabs or pencils, or one of any tiling."""
    style, boxes = rng.integers(4), [[range(n) for n in shape]]
    if style == 0:
        return None
    if style == 1:
        boxes = tiling(rng, boxes[0], SIZE)
    for axis, parts in zip(rng.permutation(len(shape)), [[], [], [SIZE], [2, SIZE // 2]][style], strict=False):
        cuts = [0, *sorted(rng.integers(0, shape[axis] + 1, max(parts - 1, 0))), shape[axis]]
        parts = list(map(range, cuts, cuts[1:]))
        boxes = [[*box[:axis], part, *box[axis + 1 :]] for box in boxes for part in parts] if SIZE > 1 else boxes
    boxes += [[range(0)] * len(shape)] * (SIZE - len(boxes))
    return boxes[rng.permutation(SIZE)[RANK]]


def scattered(rng, shape, dtype):
    """An array of NaNs, and a view of it that may be permuted, reversed and have gaps."""
    if rng.random() < 0.5:
        memory = np.full([n + 2 for n in shape] if rng.random() < 0.5 else shape, np.nan, dtype)
        return memory, memory[
            tuple(slice((m - n) // 2, (m + n) // 2) for m, n in zip(memory.shape, shape, strict=True))
        ]
    order, steps = rng.permutation(len(shape)), rng.choice([1, 1, -1, 2, -2], len(shape))
    memory = np.full([shape[axis] * abs(steps[axis]) for axis in order], np.nan, dtype)
    return memory, memory.transpose(np.argsort(order))[tuple(slice(None, None, step) for step in steps)]


def places(kind, n, m):
    """Where the kept modes lie in the whole spectrum and in the truncated one, and the length of that."""
    if kind == "fft":
        kept = np.arange(n) if m == n else np.arange(-((m - 1) // 2), (m + 1) // 2)
        return kept % n, kept % m, m
    kept = np.arange(m if kind != "rfft" else n // 2 + 1 if m == n else (m + 1) // 2)
    return kept, kept, m // 2 + 1 if kind == "rfft" else m


def moved(x, axis, source, target, length):
    result = np.zeros((*x.shape[:axis], length, *x.shape[axis + 1 :]), x.dtype)
    np.moveaxis(result, axis, 0)[target] = np.moveaxis(x, axis, 0)[source]
    return result


def by_scipy(x, steps, norm, inverse):
    ordered = sorted(steps, key=lambda step: {"rfft": 1, "fft": 2}.get(step[1], 0), reverse=inverse)
    for axis, kind, number, n, m in ordered:
        whole, kept, length = places(kind, n, m)
        arguments = {"axis": axis, "norm": norm} | ({} if kind.endswith("fft") else {"type": number})
        if inverse:
            x = moved(x, axis, kept, whole, n // 2 + 1 if kind == "rfft" else n)
            x = getattr(scipy.fft, "i" + kind)(x, n=n, **arguments)
        else:
            x = moved(getattr(scipy.fft, kind)(x, **arguments), axis, whole, kept, length)
    return x


def noise(rng, shape, dtype):
    parts = rng.uniform(-1, 1, (2, *shape))
    return (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)


@pytest.mark.parametrize("seed", range(150 * int(os.environ.get("VASTFFT_TEST_ROUNDS", "1"))))
def test_random_plans_equal_scipy(seed):
    rng, own = np.random.default_rng(seed), np.random.default_rng([seed, RANK])
    ndim = int(rng.integers(1, 6))
    shape = [int(n) for n in rng.integers(2, [400, 90, 24, 10, 7][ndim - 1], ndim)]
    dtype = np.dtype(rng.choice(["float64", "float64", "float32", "complex128", "complex64"]))
    axes = [int(axis) for axis in rng.permutation(ndim)[: rng.integers(1, ndim + 1) if seed % 2 else ndim]]
    kinds = [str(kind) for kind in rng.choice(["fft", "fft", "dct", "dst"], len(axes))]
    if dtype.kind == "f" and rng.random() < 0.8:
        kinds[np.argmax(axes) if rng.random() < 0.7 else 0] = "rfft"
    types, lengths = [int(number) for number in rng.integers(1, 5, len(axes))], [shape[axis] for axis in axes]
    modes = [int(rng.integers(1, n + 1)) for n in lengths] if rng.random() < 0.4 else None
    steps = list(zip(axes, kinds, types, lengths, modes or lengths, strict=True))
    norm, x = str(rng.choice(["backward", "ortho", "forward"])), noise(rng, shape, dtype)
    spectrum = by_scipy(x.astype(np.result_type(x, float)), steps, norm, False)
    box, spectrum_box = random_box(rng, shape), random_box(rng, spectrum.shape)
    options = {"layout": str(rng.choice(["natural", "transposed"])), "threads": int(rng.integers(1, 3)), "norm": norm}
    plan = vastfft.Plan(
        shape, dtype, kind=kinds, type=types, axes=axes, modes=modes, box=box, spectrum_box=spectrum_box, **options
    )
    for given, found in [(box, plan.slices), (spectrum_box, plan.spectrum_slices)]:
        assert given is None or [range(part.start, part.stop) for part in found] == given

    def check(found, truth, slices):
        bound = 2e-6 if dtype.char in "fF" else 1e-14
        assert RANKS.sum(np.sum(abs(found - truth[slices]) ** 2)) <= bound**2 * max(np.sum(abs(truth) ** 2), 1), str(
            plan
        )

    y = noise(rng, spectrum.shape, plan.spectrum_dtype)
    signal = by_scipy(y.astype(np.result_type(y, float)), steps, norm, True)
    cases = [(plan.forward, x, plan.slices, spectrum, plan.spectrum_slices, plan.spectrum_dtype)]
    cases += [(plan.inverse, y, plan.spectrum_slices, signal if dtype.kind == "c" else signal.real, plan.slices, dtype)]
    for call, values, slices, truth, out_slices, out_dtype in cases:
        (_, source), (memory, out) = (
            scattered(own, values[slices].shape, values.dtype),
            scattered(own, truth[out_slices].shape, out_dtype),
        )
        source[...] = values[slices]
        assert call(source, out=out) is out and np.array_equal(source, values[slices])
        assert np.count_nonzero(~np.isnan(memory)) == out.size, "a cell outside the view was written"
        check(out, truth, out_slices)
        check(call(source), truth, out_slices)
        if RANKS.min((source.shape, source.dtype) == (out.shape, out.dtype)):
            check(call(source, out=source), truth, out_slices)
        array = plan.empty(spectrum=call == plan.inverse)
        array.local = values[slices]
        check(call(array.copy()).local, truth, out_slices)
        assert call(array).is_spectrum == (call == plan.forward) and array.slices == out_slices


@pytest.mark.parametrize("seed", range(40))
def test_a_reshape_equals_plain_indexing(seed):
    rng, own = np.random.default_rng(seed), np.random.default_rng([seed, RANK])
    shape = [int(n) for n in rng.integers(1, 12, rng.integers(1, 5))]
    x, box = noise(rng, shape, rng.choice(list("fdFD"))), tiling(rng, [range(n) for n in shape], SIZE)[RANK]
    mine, halo = x[np.ix_(*box)], [range(part.start - own.integers(3), part.stop + own.integers(3)) for part in box]
    for wanted in (halo, [range(start, start + own.integers(2 * n)) for n in shape for start in [own.integers(-n, n)]]):
        truth = x[np.ix_(*(np.array(part, int) % n for part, n in zip(wanted, shape, strict=True)))]
        reshape, (memory, out) = vastfft.Reshape(shape, x.dtype, box, wanted), scattered(own, truth.shape, x.dtype)
        source = mine
        if wanted is halo:
            source = out[tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(box, halo, strict=True))]
            source[...] = mine
        assert np.array_equal(reshape(source, out=out), truth) and np.array_equal(reshape(mine), truth)
        assert np.count_nonzero(~np.isnan(memory)) == out.size


def test_uneven_slabs_in_any_order_need_no_reshape():
    cuts = [0, *range(3, 3 + 2 * SIZE - 2, 2), 40]
    box = [slice(None), slice(cuts[SIZE - 1 - RANK], cuts[SIZE - RANK]), slice(None)]
    assert "reshape" not in str(vastfft.Plan((6, 40, 8), float, box=box))


def test_whole_axes_stay_whole_and_kept_modes_are_shared_out_evenly():
    plan = vastfft.Plan(
        (4 * SIZE, 12 * SIZE, 12 * SIZE, 12), float, axes=(1, 2, 3), whole=0, modes=(4 * SIZE, 4 * SIZE, 4)
    )
    spectrum = plan.empty(spectrum=True).local
    assert plan.slices[0] == plan.spectrum_slices[0] == slice(0, 4 * SIZE)
    assert spectrum.size == np.prod(plan.spectrum_shape) // SIZE
    k = plan.wavenumbers(1, 2 * np.pi / (12 * SIZE)).ravel()
    assert np.allclose(k, np.fft.fftfreq(4 * SIZE, 1 / (4 * SIZE))[plan.spectrum_slices[1]])


@pytest.mark.skipif(SIZE < 3, reason="it needs neighbours")
def test_bad_boxes_fail_on_every_rank_and_name_the_ranks():
    def plan(start, stop):
        return vastfft.Plan((4 * SIZE, 6), box=[range(start, stop), range(6)])

    with pytest.raises(ValueError, match=r"ranks 0 and 1 overlap, in \[3:4, 0:6\]"):
        plan(4 * RANK - (RANK == 1), 4 * RANK + 4)
    with pytest.raises(ValueError, match=r"gap at index \[4, 0\], beside those of ranks 0, 1"):
        plan(4 * RANK + (RANK == 1), 4 * RANK + 4)
    with pytest.raises(ValueError, match=f"rank {SIZE - 1}'s box: .* reaches past"):
        plan(4 * RANK, 4 * RANK + 4 + (RANK == SIZE - 1))
    with pytest.raises(ValueError, match="different arguments"):
        vastfft.Plan((4, 6), box=None if RANK else [range(4), range(6)])


def test_bad_arrays_on_one_rank_fail_on_every_rank():
    plan = vastfft.Plan((4 * SIZE, 6), grid=SIZE, box=[range(4 * RANK, 4 * RANK + 4), range(6)])
    memory = np.zeros((5, 6), complex)
    x, frozen = memory[:4], np.broadcast_to(np.zeros((4, 6), complex), (4, 6))
    faults = [
        (ValueError, "has shape", np.zeros((4, 7), complex), None),
        (ValueError, "has shape", x, np.zeros(24, complex)),
        (TypeError, "complex64", x.astype("F"), None),
        (TypeError, "NumPy array", x.tolist(), None),
        (ValueError, "overlap", x, memory[1:]),
        (ValueError, "overlap", x, np.lib.stride_tricks.as_strided(x.copy(), strides=(16, 16))),
        (ValueError, "read-only", x, frozen),
    ]
    for kind, words, source, out in faults:
        with pytest.raises(kind, match=words):
            plan.forward(source, out=out) if RANK == SIZE - 1 else plan.forward(x)
    assert not plan.forward(x).any() and plan.seconds.compute > 0 and min(plan.seconds) >= 0


def test_the_largest_and_smallest_are_found_over_the_ranks():
    assert (RANKS.max(-1 - RANK), RANKS.min([RANK, -RANK]).tolist()) == (-1, [0, 1 - SIZE])
    assert np.isnan(RANKS.min(np.nan if RANK == 0 else 1))
