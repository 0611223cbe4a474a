"""Propagation of a sharded field in free space.

The field is transformed along one axis. A round trip along the other transforms it, multiplies it and transforms it
back, a band at a time, so the padded spectrum is never stored. The kernel takes the same way beside it.
"""

from __future__ import annotations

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
from numpy.typing import NDArray

from . import _schedule
from ._exchange import round_trip
from ._grid import Grid
from ._light import Kernel, critical_distance, in_double
from ._local import Core, Line, LocalFft
from ._partition import BlockProgram, Shape, as_global, global_primitive, in_floating_point, sharded_like, wants_xla

# Past this many wavelengths, double precision no longer gives the phase to a thousandth of a turn.
_MOST_WAVELENGTHS = 1e13
_UNITS = "help: give all lengths in one unit, such as metres"


def propagate(
    u: ArrayLike,
    *,
    wavelength: float,
    pitch: float | Sequence[float],
    distance: ArrayLike | Sequence[float],
    pad: float = 2,
) -> jax.Array:
    """Give the field in free space of a source that is zero outside the array, as ``vastfft propagate`` does.

    Parameters
    ----------
    u : array
        The field, on its last two axes. It is sharded in any way, or not at all.
    wavelength, pitch : float
        In the unit of `distance`. The pitch may be a pair, down and across. They cannot be traced.
    distance : float or array
        Backwards if negative. It may be traced. The axes of an array come before those of `u` in the result.
    pad : float
        Each axis is padded to this many times its length. With 1 the field is periodic.

    Returns
    -------
    jax.Array
        Complex, and sharded as `u` is. It can be differentiated by `u` and by `distance`, to any order.
    """
    field = in_floating_point(as_global(u), is_complex=True)
    if field.ndim < 2:
        raise ValueError(f"propagate acts on the last two axes, and the array has {field.ndim}")
    [wavelength], [pad] = _positive("wavelength", wavelength, 1), _positive("pad", pad, 1)
    down, across = (length / wavelength for length in _positive("pitch", pitch, 2))
    if pad < 1:
        raise ValueError(f"pad must be 1 or more, not {pad}")
    width = max(field.shape[-2] * down, field.shape[-1] * across)
    if field.size and not 0.01 <= width <= _MOST_WAVELENGTHS:
        raise ValueError(f"the whole field is {width:.1e} wavelengths wide\n{_UNITS}")

    kernels = _kernels(field.shape[-2:], (down, across), pad)
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(distance)):
        terms = jnp.asarray(distance)[..., None]
        if jnp.iscomplexobj(terms):
            raise TypeError(f"distance takes real numbers, not {terms.dtype}")
        terms = in_floating_point(terms, is_complex=False)
    else:
        known = _reals("distance", distance)
        if not np.all(abs(known) <= _MOST_WAVELENGTHS * wavelength):
            raise ValueError(
                f"no phase can be computed over {np.max(abs(known)) / wavelength:.1e} wavelengths\n{_UNITS}"
            )
        if known.shape == () and known == 0:
            return field
        used = np.unique(_regime_number(kernels, abs(known) / wavelength))
        kernels, terms = tuple(kernels[number] for number in used), jnp.asarray(_terms(known))
    field = jnp.broadcast_to(field, terms.shape[:-1] + field.shape)
    return _bind(field, terms, _Propagation(wavelength, kernels, 0, wants_xla())) if field.size else field


def _reals(name: str, values: Any) -> NDArray[Any]:
    if isinstance(values, jax.core.Tracer):
        raise TypeError(f"{name} cannot be traced\nhelp: close over it, or name it in jit's static_argnames")
    if np.asarray(values).dtype.kind not in "iuf":
        raise TypeError(f"{name} takes real numbers, not {values!r}")
    return np.asarray(values, np.float64)


def _positive(name: str, values: Any, count: int) -> list[float]:
    """One number stands for all."""
    numbers = _reals(name, values)
    if numbers.shape not in ((), (count,)) or not np.all(np.isfinite(numbers) & (numbers > 0)):
        raise ValueError(f"{name} must be a positive number{' or a pair of them' * (count > 1)}, not {values!r}")
    return [float(number) for number in np.broadcast_to(numbers, count)]


def _terms(distance: NDArray[Any]) -> NDArray[Any]:
    """Three numbers in single precision, along a new last axis, whose sum is the distance to its last bit."""
    first = distance.astype(np.float32)
    second = (distance - first).astype(np.float32)
    return np.stack([first, second, (distance - first - second).astype(np.float32)], axis=-1)


def _kernels(shape: Shape, pitches: tuple[float, float], pad: float) -> tuple[Kernel, ...]:
    """One for each regime, from near to far."""

    def kernel(pad: float, past: float) -> Kernel:
        down, across = (int(length * pad + 0.5) if length > 1 else 1 for length in shape)
        first, second = (pad > 1 and limit <= past for limit in limits(pad))
        return Kernel(pitches, (down, across), (first, second), past)

    def limits(pad: float) -> list[float]:
        return [critical_distance(length, pitch, pad) for length, pitch in zip(shape, pitches, strict=True)]

    if pad == 1 or min(limits(pad)) == math.inf:
        return (kernel(pad, 0),)
    # Less padding than 2 leaves no room for the kernel, and is given up at its own critical distance.
    wide = max(pad, 2)
    starts = sorted({min(limits(pad)), *limits(wide)} - {math.inf})
    return (kernel(pad, 0), *(kernel(wide, start) for start in starts))


def _regime_number(kernels: Sequence[Kernel], distance: Any) -> Any:
    return sum((distance > kernel.nearest for kernel in kernels[1:]), start=0 * (distance > 0))


@dataclass(frozen=True)
class _Propagation:
    """Its operands are the field, and terms whose sum is the distance, for each index of some first axes."""

    wavelength: float
    kernels: tuple[Kernel, ...]
    # How often it is differentiated by the distance.
    order: int
    uses_xla: bool

    def result(self, array: Any) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(array.shape, array.dtype)

    def destinations(self, shape: Shape, devices: int) -> dict[int, int]:
        return {}

    def program(self, shape: Shape, ways: Shape, devices: int) -> BlockProgram:
        for axis, host in ((-2, -1), (-1, -2)):
            _schedule.require_lines(shape, ways, axis, [host])
        return functools.partial(self._run, shape[-2:])

    def _run(self, shape: Shape, grid: Grid, fft: LocalFft, field: jax.Array, terms: jax.Array) -> jax.Array:
        if terms.ndim > 1:
            each: jax.Array = jax.lax.map(lambda pair: self._run(shape, grid, fft, *pair), (field, terms))
            return each
        # Regimes on one window differ only in the kernel. Only the nearest may have a window of its own.
        nearest, *others = self.kernels
        if not others or nearest.window == others[0].window:
            return self._on_one_window(shape, grid, fft, field, terms)
        parts = [replace(self, kernels=kernels) for kernels in ((nearest,), tuple(others))]
        branches = [functools.partial(part._on_one_window, shape, grid, fft) for part in parts]
        result: jax.Array = jax.lax.switch(self._regime(terms), branches, field, terms)
        return result

    def _on_one_window(self, shape: Shape, grid: Grid, fft: LocalFft, field: jax.Array, terms: jax.Array) -> jax.Array:
        window, regime = self.kernels[0].window, self._regime(terms)
        first, second = (-2, -1) if grid.ways[-1] > grid.ways[-2] else (-1, -2)

        def there(axis: int) -> Line:
            return Line(axis, Core.FORWARD, window[axis], shape[axis], window[axis])

        def back(axis: int) -> Line:
            return Line(axis, Core.BACKWARD, window[axis], window[axis], shape[axis], 1 / window[axis])

        def along_first(block: jax.Array, line: Line) -> jax.Array:
            stage = _schedule.RoundTrip(line) if grid.ways[first] > 1 else _schedule.Local((line,))
            return _schedule.run([stage], grid, fft, block)

        def unfolded(axis: int, half: jax.Array) -> jax.Array:
            """The kernel's spectrum along an axis, from its first half in space or in frequency."""
            length = window[axis]
            mirrored = jnp.flip(jax.lax.slice_in_dim(half, 1, (length + 1) // 2, axis=axis), axis)
            whole = jnp.concatenate([jax.lax.slice_in_dim(half, 0, length // 2 + 1, axis=axis), mirrored], axis)
            transformed = functools.partial(fft.run, lines=[there(axis)._replace(before=length)])
            branches = [transformed if kernel.regime[axis] else jnp.asarray for kernel in self.kernels]
            spectrum: jax.Array = jax.lax.switch(regime, branches, whole)
            return spectrum

        def filtered(band: jax.Array, half: jax.Array) -> jax.Array:
            product = fft.run(band, [there(second)]) * jax.lax.broadcast_to_rank(unfolded(second, half), band.ndim)
            return fft.run(product, [back(second)])

        indices = [grid.split(axis).indices(window[axis] // 2 + 1) for axis in (-2, -1)]
        quarter = jax.ShapeDtypeStruct(tuple(map(len, indices)), field.dtype)
        kernel = in_double(functools.partial(self._quarter, field.dtype), quarter, regime, terms, *indices)
        kernel = round_trip(grid.split(first), first, second, functools.partial(unfolded, first), kernel)
        field = round_trip(grid.split(second), second, first, filtered, along_first(field, there(first)), kernel)
        return along_first(field, back(first))

    def _regime(self, terms: jax.Array) -> jax.Array:
        def number(terms: jax.Array) -> Any:
            return _regime_number(self.kernels, abs(_total(terms)) / self.wavelength).astype(np.int32)

        return in_double(number, jax.ShapeDtypeStruct((), np.int32), terms)

    def _quarter(self, dtype: np.dtype[Any], regime: jax.Array, terms: jax.Array, *indices: jax.Array) -> Any:
        rows, columns = (along.astype(np.float64) for along in indices)

        def derivative(kernel: Kernel, order: int, distance: jax.Array) -> Any:
            if order == 0:
                return kernel.values(dtype, distance / self.wavelength, rows, columns)
            return jax.jvp(functools.partial(derivative, kernel, order - 1), (distance,), (jnp.ones_like(distance),))[1]

        branches = [functools.partial(derivative, kernel, self.order) for kernel in self.kernels]
        return jax.lax.switch(regime, branches, _total(terms))


def _total(terms: jax.Array) -> jax.Array:
    return terms.astype(np.float64).sum()


def _bind(field: jax.Array, terms: jax.Array, operation: _Propagation) -> jax.Array:
    result: jax.Array = _primitive.bind(field, terms, operation=operation)
    return result


def _differentiate(primals: Any, tangents: Any, *, operation: _Propagation) -> tuple[jax.Array, Any]:
    (field, terms), (field_tangent, terms_tangent) = primals, tangents
    result, parts = _bind(field, terms, operation), []
    if not isinstance(field_tangent, ad.Zero):
        parts.append(_bind(field_tangent, terms, operation))
    if not isinstance(terms_tangent, ad.Zero):
        slope = _bind(field, terms, replace(operation, order=operation.order + 1))
        step = jnp.expand_dims(terms_tangent.sum(-1), range(terms.ndim - 1, field.ndim))
        parts.append(slope * step.astype(field.dtype))
    return result, sharded_like(functools.reduce(jnp.add, parts), result)


def _transpose(cotangent: Any, _: Any, terms: jax.Array, *, operation: _Propagation) -> list[Any]:
    """The kernel is even, so propagation is its own transpose."""
    return [None if isinstance(cotangent, ad.Zero) else _bind(cotangent, terms, operation), None]


def _map(operands: Any, axes: Any, *, operation: _Propagation) -> tuple[jax.Array, int]:
    field, terms = operands
    if axes[1] is None and terms.ndim == 1:
        # One kernel serves them all.
        return _bind(jnp.moveaxis(field, axes[0], 0), terms, operation), 0
    field, terms = jax.vmap(lambda *pair: pair, tuple(axes))(field, terms)
    return _bind(field, terms, operation), 0


_primitive = global_primitive("vastfft_propagate")
ad.primitive_jvps[_primitive] = _differentiate
ad.primitive_transposes[_primitive] = _transpose
batching.primitive_batchers[_primitive] = _map
