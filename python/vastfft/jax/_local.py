"""Local passes: transforms along whole axes of one device's block, by our kernels or by XLA's."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from .. import _native

HANDLER = "vastfft"
jax.ffi.register_ffi_target(HANDLER, jax.ffi.pycapsule(_native.xla_handler()), platform="cpu")

# A smaller block is not worth waking threads for.
_THREADED_FROM = 1 << 16


class Core(enum.IntEnum):
    """An unnormalised transform. The handler knows these numbers."""

    FORWARD = 0
    BACKWARD = 1
    REAL_TO_HALF = 2
    HALF_TO_REAL = 3

    @property
    def partner(self) -> Core:
        """The one that undoes it."""
        return Core(self ^ 1)


class Line(NamedTuple):
    """A transform along one axis, of `before` values to `after`. Either side is cropped or zero-padded to fit."""

    # Counted from the end, so that new batch axes leave it as it is.
    axis: int
    core: Core
    length: int
    before: int
    after: int
    scale: float = 1.0

    @property
    def read(self) -> int:
        return min(self.before, self.length // 2 + 1 if self.core == Core.HALF_TO_REAL else self.length)

    @property
    def given(self) -> int:
        return min(self.after, self.length // 2 + 1 if self.core == Core.REAL_TO_HALF else self.length)


def result_of(array: Any, lines: Sequence[Line]) -> jax.ShapeDtypeStruct:
    """The shape and type that the lines make of an array's."""
    shape, dtype = list(array.shape), np.result_type(array.dtype, np.complex64)
    for line in lines:
        shape[line.axis] = line.after
    is_real = any(line.core == Core.HALF_TO_REAL for line in lines)
    return jax.ShapeDtypeStruct(tuple(shape), np.finfo(dtype).dtype if is_real else dtype)


def resized(block: jax.Array, axis: int, length: int) -> jax.Array:
    """Cropped or zero-padded at its end."""
    edges = [(0, 0, 0)] * block.ndim
    edges[axis] = (0, length - block.shape[axis], 0)
    return block if block.shape[axis] == length else jax.lax.pad(block, np.zeros((), block.dtype), edges)


@dataclass(frozen=True)
class LocalFft:
    """Our kernels, on this many threads for each device, or else XLA's FFT."""

    threads: int | None

    def run(self, block: jax.Array, lines: Sequence[Line], *, overwrites: bool = True) -> jax.Array:
        """Whatever follows a line's `before` values is ignored.

        XLA copies a block that is overwritten and still needed, so the caller's own array is better not.
        """
        if self.threads is None:
            for line in lines:
                block = _by_xla(block, line)
            return block
        if block.ndim > _native.MAX_DIMS:
            return self._axis_by_axis(block, lines)
        result = result_of(block, lines)
        is_in_place = overwrites and (result.shape, result.dtype) == (block.shape, block.dtype)
        # With a single result the call could end a computation, and JAX 0.6 may then abort as it compiles that.
        nothing = jax.ShapeDtypeStruct((0,), np.float32)
        call = jax.ffi.ffi_call(HANDLER, [nothing, result], input_output_aliases={0: 1} if is_in_place else None)
        numbers = [(line.axis % block.ndim, line.core, line.length, line.read, line.given) for line in lines]
        _, transformed = call(
            block,
            lines=np.array(numbers, np.int64).ravel(),
            scales=np.array([line.scale for line in lines], np.float64),
            threads=np.array([self.threads if block.size >= _THREADED_FROM else 1], np.int64),
        )
        return transformed

    def _axis_by_axis(self, block: jax.Array, lines: Sequence[Line]) -> jax.Array:
        for line in lines:
            shape = result_of(block, [line]).shape
            block = self.run(around(block, line.axis), [line._replace(axis=-2)]).reshape(shape)
        return block


def around(block: jax.Array, axis: int) -> jax.Array:
    """With three axes: those before this one as one, this one, and those after it."""
    return block.reshape(int(np.prod(block.shape[:axis])), block.shape[axis], -1)


def _by_xla(block: jax.Array, line: Line) -> jax.Array:
    transform, unscaled = {
        Core.FORWARD: (jnp.fft.fft, "backward"),
        Core.BACKWARD: (jnp.fft.ifft, "forward"),
        Core.REAL_TO_HALF: (jnp.fft.rfft, "backward"),
        Core.HALF_TO_REAL: (jnp.fft.irfft, "forward"),
    }[line.core]
    block = transform(resized(block, line.axis, line.read), line.length, line.axis, unscaled)
    return resized(block if line.scale == 1 else block * line.scale, line.axis, line.after)
