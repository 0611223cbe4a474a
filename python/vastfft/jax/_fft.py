"""`jax.numpy.fft`'s transforms of several axes, on sharded arrays."""

from __future__ import annotations

import enum
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters import ad, batching
from jax.typing import ArrayLike

from .. import _arguments
from . import _schedule
from ._local import Core, Line, result_of
from ._partition import BlockProgram, Shape, as_global, global_primitive, in_floating_point, sharded_like, wants_xla

Integers = Sequence[int] | None


def fftn(
    a: ArrayLike, s: Integers = None, axes: Integers = None, norm: str | None = None, *, layout: str = "natural"
) -> jax.Array:
    """Transform a global array as `jax.numpy.fft.fftn` does, without gathering it.

    Parameters
    ----------
    a : array
        Sharded in any way, or not at all.
    s : sequence of int, optional
        The lengths to which the axes are cropped or zero-padded.
    axes : sequence of int, optional
        By default all, or the last ``len(s)``.
    norm : {"backward", "ortho", "forward"}, optional
    layout : {"natural", "transposed"}
        With "natural" the result is sharded as `a` is. "transposed" spares the way back: the split of each
        transformed axis moves on to the next one. The values and the order of the axes are the same in both.

    Returns
    -------
    jax.Array
    """
    return _transform(Core.FORWARD, a, s, axes, norm, layout)


def ifftn(
    a: ArrayLike, s: Integers = None, axes: Integers = None, norm: str | None = None, *, layout: str = "natural"
) -> jax.Array:
    """Undo `fftn`, and with the same `layout` its change of sharding."""
    return _transform(Core.BACKWARD, a, s, axes, norm, layout)


def rfftn(
    a: ArrayLike, s: Integers = None, axes: Integers = None, norm: str | None = None, *, layout: str = "natural"
) -> jax.Array:
    """As `fftn`, of real values. The last of `axes` keeps n // 2 + 1 of its n frequencies."""
    return _transform(Core.REAL_TO_HALF, a, s, axes, norm, layout)


def irfftn(
    a: ArrayLike, s: Integers = None, axes: Integers = None, norm: str | None = None, *, layout: str = "natural"
) -> jax.Array:
    """Undo `rfftn`, and with the same `layout` its change of sharding. An odd last length must be given in `s`."""
    return _transform(Core.HALF_TO_REAL, a, s, axes, norm, layout)


def _transform(core: Core, a: ArrayLike, s: Integers, axes: Integers, norm: str | None, layout: str) -> jax.Array:
    array = as_global(a)
    is_inverse = core in (Core.BACKWARD, Core.HALF_TO_REAL)
    norm = _arguments.choice("norm", "backward" if norm is None else norm, ("backward", "ortho", "forward"))
    is_natural = _arguments.choice("layout", layout, ("natural", "transposed")) == "natural"
    if core == Core.REAL_TO_HALF and jnp.iscomplexobj(array):
        raise ValueError(f"rfftn takes real values, not {array.dtype}\nhelp: use fftn")
    lines = _lines(core, array.shape, s, axes)
    array = in_floating_point(array, is_complex=core == Core.HALF_TO_REAL or not lines)
    if not lines:
        return array
    if array.size == 0:
        result = result_of(array, lines)
        return jnp.zeros(result.shape, result.dtype)
    power = 0.5 if norm == "ortho" else float(is_inverse == (norm == "backward"))
    scaled = tuple(line._replace(scale=line.length**-power) for line in lines)
    shift = _Shift.NONE if is_natural else _Shift.BACK if is_inverse else _Shift.ONWARD
    return _bind(array, _Transform(scaled, shift, wants_xla()))


def _lines(core: Core, shape: Shape, s: Integers, axes: Integers) -> list[Line]:
    """From the last axis to the first. Only the last of `axes` has a real `core`."""
    lengths = None if s is None else _arguments.counts("s", s)
    listed = (
        range(-len(shape if lengths is None else lengths), 0) if axes is None else _arguments.integers("axes", axes)
    )
    if lengths is not None and len(lengths) != len(listed):
        raise ValueError(f"s has {len(lengths)} lengths for {len(listed)} axes")
    if not all(-len(shape) <= axis < len(shape) for axis in listed):
        raise ValueError(f"axes {tuple(listed)} are out of range for an array of {len(shape)} axes")
    from_end = [axis % len(shape) - len(shape) for axis in listed]
    if len(set(from_end)) < len(from_end):
        raise ValueError(f"axes {tuple(listed)} has an axis twice")
    if not from_end and core in (Core.REAL_TO_HALF, Core.HALF_TO_REAL):
        raise ValueError("a real transform needs an axis")

    complex_core = Core.FORWARD if core in (Core.FORWARD, Core.REAL_TO_HALF) else Core.BACKWARD
    lines = []
    for place, axis in enumerate(from_end):
        own, before = core if axis == from_end[-1] else complex_core, shape[axis]
        length = lengths[place] if lengths else 2 * (before - 1) if own == Core.HALF_TO_REAL else before
        if length < 1:
            raise ValueError(f"axis {listed[place]} has {before} values, which give no length\nhelp: give it in s")
        lines.append(Line(axis, own, length, before, length // 2 + 1 if own == Core.REAL_TO_HALF else length))
    return sorted(lines, reverse=True)


class _Shift(enum.IntEnum):
    """Where the split of each transformed axis goes: nowhere, to the next one, or to the one before."""

    NONE = 0
    ONWARD = 1
    BACK = -1


@dataclass(frozen=True)
class _Transform:
    lines: tuple[Line, ...]
    shift: _Shift
    uses_xla: bool

    def result(self, array: Any) -> jax.ShapeDtypeStruct:
        return result_of(array, self.lines)

    def destinations(self, shape: Shape, devices: int) -> dict[int, int]:
        """This must be told before the sharding is known, and must never make it uneven. So splits go round only
        among axes whose lengths in the spectrum have the same divisors in common with the number of devices."""
        rings: dict[int, list[int]] = {}
        for line in sorted(self.lines):
            length = line.after if self.shift == _Shift.ONWARD else line.before
            rings.setdefault(math.gcd(length, devices), []).append(line.axis)
        pairs = [
            (axis, ring[(place + self.shift) % len(ring)]) for ring in rings.values() for place, axis in enumerate(ring)
        ]
        return {axis: target for axis, target in pairs if axis != target}

    def program(self, shape: Shape, ways: Shape, devices: int) -> BlockProgram:
        stages = _schedule.schedule(shape, ways, self.lines, self.destinations(shape, devices))
        return functools.partial(_schedule.run, stages)


def _bind(array: jax.Array, operation: _Transform) -> jax.Array:
    result: jax.Array = _primitive.bind(array, operation=operation)
    return result


def _differentiate(primals: Any, tangents: Any, *, operation: _Transform) -> tuple[jax.Array, jax.Array]:
    result = _bind(primals[0], operation)
    return result, sharded_like(_bind(ad.instantiate_zeros(tangents[0]), operation), result)


def _transpose(cotangent: Any, array: Any, *, operation: _Transform) -> list[Any]:
    """JAX transposes without conjugating, and a DFT's matrix is symmetric: only padding and cropping trade places."""
    if isinstance(cotangent, ad.Zero):
        return [None]
    lines = tuple(line._replace(before=line.after, after=line.before) for line in operation.lines)
    back = replace(operation, lines=lines, shift=_Shift(-operation.shift))
    half = next((line for line in lines if line.core in (Core.REAL_TO_HALF, Core.HALF_TO_REAL)), None)
    if half is None:
        result = _bind(cotangent, back)
        return [result if array.aval.dtype.kind == "c" else result.real]

    # The real transforms are each other's adjoint, but that the inverse counts twice what stands for a mirror image.
    adjoint = replace(back, lines=tuple(line._replace(core=line.core.partner) for line in lines))
    frequencies = np.arange(half.before if half.core == Core.REAL_TO_HALF else half.after)
    counts = np.where((frequencies > 0) & (2 * frequencies < half.length), 2, 1).astype(
        np.result_type(cotangent.dtype, "F")
    )
    counts = np.expand_dims(counts, [axis for axis in range(-cotangent.ndim, 0) if axis != half.axis])
    if half.core == Core.REAL_TO_HALF:
        return [_bind(jnp.conj(cotangent) * (1 / counts), adjoint)]
    return [jnp.conj(_bind(cotangent, adjoint)) * counts]


def _map(arrays: Any, axes: Any, *, operation: _Transform) -> tuple[jax.Array, int]:
    return _bind(jnp.moveaxis(arrays[0], axes[0], 0), operation), 0


_primitive = global_primitive("vastfft_transform")
ad.primitive_jvps[_primitive] = _differentiate
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = _map
