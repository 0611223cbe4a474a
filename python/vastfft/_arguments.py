"""Checks of arguments, after which the native calls cannot fail to convert them on one rank alone."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

_LARGEST = 2**63 - 1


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
