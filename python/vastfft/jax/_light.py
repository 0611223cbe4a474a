"""What multiplies a field's spectrum as it propagates. Lengths are in wavelengths, and frequencies in their inverse.

Along each axis the kernel is taken in frequency up to that axis's critical distance, and in space from there on.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special
from jax.extend.core import Primitive
from jax.interpreters import mlir
from numpy.typing import NDArray

from ._internals import enable_x64

# Whether the kernel is taken in space, down and across.
Regime = tuple[bool, bool]

# From this argument on, four nodes give Hankel's function to 14 digits.
_LARGE_ARGUMENT = 200


def critical_distance(length: int, pitch: float, pad: float) -> float:
    """By this distance the steepest wave has crossed the padding of an axis, or the kernel is wider than a sample."""
    if length == 1:
        return math.inf
    cotangent = math.sqrt(max((2 * pitch) ** 2 - 1, 0))
    return max(length * cotangent, 4) * pitch * min(pad / 2, pad - 1)


@dataclass(frozen=True)
class Kernel:
    """The kernel on a window, in one regime. It is even, so a quarter of it is enough."""

    pitches: tuple[float, float]
    window: tuple[int, int]
    regime: Regime
    # No distance in this regime is shorter.
    nearest: float

    def values(self, dtype: np.dtype[Any], distance: jax.Array, rows: jax.Array, columns: jax.Array) -> jax.Array:
        """All is in double precision but the result. Backwards it is the conjugate."""
        offset_square = frequency_square = jnp.zeros((len(rows), len(columns)))
        for axis, indices in enumerate([rows[:, None], columns]):
            if self.regime[axis]:
                offset_square += (indices * self.pitches[axis]) ** 2
            else:
                frequency_square += (indices / (self.window[axis] * self.pitches[axis])) ** 2
        z = jnp.where(distance < 0, -distance, distance)
        path = jnp.sqrt(z**2 + offset_square) if any(self.regime) else z
        cosine, decay = (jnp.sqrt(jnp.maximum(sign * (1 - frequency_square), 0)) for sign in (1, -1))

        # The phase is cosine * path. Taken as a lag behind the wave on the axis, its error shrinks with the angle.
        lag = offset_square / (path + z) if any(self.regime) else 0
        turns = jnp.where(decay > 0, 0, z - jnp.round(z) + lag - frequency_square / (1 + cosine) * path)
        real = np.finfo(dtype).dtype
        angle = (2 * np.pi * (turns - jnp.round(turns))).astype(real)
        wave = jax.lax.complex(jnp.cos(angle), jnp.sin(angle)) * jnp.exp((-2 * np.pi * decay * path).astype(real))

        if all(self.regime):
            size = math.prod(self.pitches) * z / path**2
            wave *= jax.lax.complex(size / (2 * np.pi * path), -size).astype(dtype)
        elif any(self.regime):
            argument = jax.lax.complex(2 * np.pi * cosine * path, 2 * np.pi * decay * path).astype(dtype)
            size = self.pitches[self.regime.index(True)] * z / (2 * path**2)
            wave *= 1j * size.astype(real) * _hankel_envelope(argument, self._smallest_argument())
        return jnp.where(distance < 0, jnp.conj(wave), wave)

    def _smallest_argument(self) -> float:
        axis = self.regime.index(False)
        steepest = self.window[axis] // 2 / (self.window[axis] * self.pitches[axis])
        return 2 * math.pi * math.sqrt(max(1 - steepest**2, 0)) * self.nearest


def _hankel_envelope(w: jax.Array, smallest: float) -> jax.Array:
    """w H₁⁽¹⁾(w) exp(-iw), for real or imaginary w. It is -2(1 + i)/π times the integral of √t exp(-t) √(w + it/2)."""
    nodes, weights = (np.asarray(values, w.dtype) for values in _quadrature(smallest >= _LARGE_ARGUMENT))

    def add(total: jax.Array, point: Any) -> tuple[jax.Array, None]:
        node, weight = point
        return total + weight * jnp.sqrt(w + 0.5j * node), None

    integral, _ = jax.lax.scan(add, jnp.zeros_like(w), (nodes, weights), unroll=4)
    return -2 * (1 + 1j) / np.pi * integral


def _quadrature(is_far: bool) -> tuple[NDArray[Any], NDArray[Any]]:
    """Nodes and weights for √t exp(-t): Gauss's, or double-exponential ones, which resolve a branch point near 0."""
    if is_far:
        nodes, weights = scipy.special.roots_genlaguerre(4, 0.5)
        return nodes, weights
    s, step = np.linspace(-3.2, 3.8, 56, retstep=True)
    nodes = np.exp(s - np.exp(-s))
    return nodes, step * (1 + np.exp(-s)) * nodes**1.5 * np.exp(-nodes)


def in_double(function: Any, result: Any, *operands: jax.Array) -> jax.Array:
    """Calls a function with 64-bit types switched on, whether or not the program around it has them."""
    values: jax.Array = _in_double.bind(*operands, function=function, shape=result.shape, dtype=result.dtype)
    return values


def _lower(context: Any, *operands: Any, function: Any, **_: Any) -> Any:
    # Constants are narrowed as they are lowered, so it is not enough to switch them on while tracing.
    with enable_x64(True):
        return mlir.lower_fun(function, multiple_results=False)(context, *operands)


_in_double = Primitive("vastfft_in_double")
_in_double.def_abstract_eval(lambda *_, function, shape, dtype: jax.core.ShapedArray(shape, dtype))
mlir.register_lowering(_in_double, _lower)
