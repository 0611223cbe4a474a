"""Checks of arguments, after which the native calls cannot fail to convert them on one rank alone."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

Box: TypeAlias = Sequence[slice | range] | slice | range

_LARGEST = 2**63 - 1
_ALIGNED_FROM = 1 << 16
_CACHE_LINE = 64


def integers(name: str, values: Any) -> tuple[int, ...]:
    try:
        listed = np.atleast_1d(values) if isinstance(values, np.ndarray) else values
        found = tuple(map(operator.index, listed if isinstance(listed, Iterable) else [listed]))
    except TypeError:
        raise TypeError(f"{name} takes whole numbers, not {values!r}") from None
    if any(abs(value) > _LARGEST for value in found):
        raise ValueError(f"{name} is out of range: {values!r}")
    return found


def counts(name: str, values: Any) -> tuple[int, ...]:
    found = integers(name, values)
    if any(value < 1 for value in found):
        raise ValueError(f"{name} must be 1 or more, not {values!r}")
    return found


def count(name: str, value: Any) -> int:
    return counts(name, [value])[0]


def threads(value: Any) -> int | None:
    return None if value is None else count("threads", value)


def choice(name: str, value: Any, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value.lower() not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
    return value.lower()


def dtype(value: DTypeLike, codes: str) -> np.dtype[Any]:
    found = np.dtype(value.lower() if isinstance(value, str) and value[2:].isalnum() else value)  # "F" is not "f"
    if found.char not in codes or not found.isnative:
        raise TypeError(f"dtype must be one of {', '.join(np.dtype(code).name for code in codes)}, not {found}")
    return found


def box(name: str, value: Any, shape: Sequence[int], *, wraps: bool = False) -> list[tuple[int, int]]:
    """Each axis's start and stop. A slice is read as NumPy reads it, unless the box wraps."""
    parts = [value] if isinstance(value, slice | range) else value
    if not isinstance(parts, Sequence) or not all(isinstance(part, slice | range) for part in parts):
        raise TypeError(f"{name} takes a slice or a range for each axis, not {value!r}")
    if len(parts) != len(shape):
        raise ValueError(f"{name} has {len(parts)} axes, and the array {len(shape)}")
    ends = []
    for part, length in zip(parts, shape, strict=True):
        if part.step not in (None, 1):
            raise ValueError(f"{name} has no steps, and {part!r} does")
        if isinstance(part, slice) and not wraps:
            part = range(length)[part]
        start, stop = integers(name, [part.start or 0, length if part.stop is None else part.stop])
        if start < 0 and not wraps:
            raise ValueError(f"{name} reaches below 0, with {part!r}")
        ends.append((start, max(start, stop)))
    return ends


def arrays(x: Any, dtype: np.dtype[Any], out: Any, out_dtype: np.dtype[Any], interior: tuple[slice, ...] = ()) -> None:
    """Checks an input and an output. They share no memory, unless the input is the output at `interior`."""
    for name, array, wanted in (("the input", x, dtype), ("out", out, out_dtype)):
        if not isinstance(array, np.ndarray):
            raise TypeError(f"{name} must be a NumPy array, not {type(array).__name__}")
        if array.dtype != wanted:
            raise TypeError(f"{name} holds {array.dtype} values, where {wanted} are due")
    if not out.flags.writeable:
        raise ValueError("out is read-only")
    if np.may_share_memory(x, out):
        inside = out[interior] if out.ndim >= len(interior) and all(part.start >= 0 for part in interior) else out[:0]
        are_the_same = (x.ctypes.data, x.shape, x.strides, x.dtype) == (
            inside.ctypes.data,
            inside.shape,
            inside.strides,
            inside.dtype,
        )
        if not are_the_same and np.shares_memory(x, out):
            raise ValueError("the input and out overlap in memory, and are not the same values")


def attributes(attrs: Any) -> list[tuple[str, tuple[int, ...], list[Any]]]:
    """Each attribute's name, its shape and its values in C order. A complex number is a pair."""
    if not isinstance(attrs, Mapping | None):
        raise TypeError(f"attrs must be a mapping, not {type(attrs).__name__}")
    found = []
    for name, value in (attrs or {}).items():
        array = np.asarray(value)
        if not isinstance(name, str) or array.dtype.kind not in "biufcUS":
            raise TypeError(f"an attribute is a name with numbers, texts or truth values, not {name!r}: {value!r}")
        values = array.ravel().tolist()
        if array.dtype.kind == "c":
            values = [(float(number.real), float(number.imag)) for number in values]
        elif array.dtype.kind == "S":
            values = [text.decode() for text in values]
        elif array.dtype.kind == "u" and max(values, default=0) > _LARGEST:
            raise ValueError(f"the attribute {name!r} is out of range: {value!r}")
        found.append((name, array.shape, values))
    return found


def aligned_empty(shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """A large result starts on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * dtype.itemsize
    if size < _ALIGNED_FROM:
        return np.empty(shape, dtype)
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, memory.data, -memory.ctypes.data % _CACHE_LINE)
