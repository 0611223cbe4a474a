"""A backend for `scipy.fft`, in one process: ``with scipy.fft.set_backend(vastfft.scipy_backend): ...``

It takes every FFT, DCT and DST that SciPy would compute in single or double precision, on as many threads as
``workers`` says. It declines long double, ``fht`` and ``ifht``, a ``plan``, and the arrays of other libraries.
"""

from __future__ import annotations

import functools
import math
import operator
import os
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _arguments, _native

__all__: list[str] = []

__ua_domain__ = "numpy.scipy.fft"

_OPPOSITE_NORM = {"backward": "forward", "ortho": "ortho", "forward": "backward"}
_DTYPES = {(False, False): "f", (False, True): "d", (True, False): "F", (True, True): "D"}
_COMPUTED = frozenset(map(np.dtype, _DTYPES.values()))
# Fewer values are transformed before another thread would have woken.
_THREADED_FROM = 1 << 15
# Up to this length, a single line goes straight to its kernel.
_LONGEST_SHORT_LINE = 1 << 16


class _Declined(Exception):
    """The call is sound, but not ours."""


class _Faulty(Exception):
    """The arguments are wrong, or ask for nothing. SciPy says so in its own words."""


class _Function(NamedTuple):
    family: str
    inverse: bool
    # hfft is irfft of the conjugate, and ihfft the conjugate of rfft.
    hermitian: bool
    parameters: tuple[str, ...]
    default_axes: tuple[int, ...] | None


class _Call(NamedTuple):
    """What a native plan depends on beside the input's shape and type."""

    family: str
    kind: int
    inverse: bool
    axes: tuple[int, ...]
    lengths: tuple[int, ...]
    norm: str
    orthogonalize: bool
    threads: int


class _Request(NamedTuple):
    call: _Call
    overwrites: bool


def _functions() -> Iterable[tuple[str, _Function]]:
    for stem in ("fft", "rfft", "hfft", "dct", "dst"):
        is_trigonometric, hermitian = stem in ("dct", "dst"), stem == "hfft"
        for suffix, axes in (("", (-1,)), ("2", (-2, -1)), ("n", None)):
            middle = (*(("s", "axes") if suffix else ("n", "axis")), "norm", "overwrite_x", "workers")
            names = ("x", "type", *middle, "orthogonalize") if is_trigonometric else ("x", *middle)
            for prefix in ("", "i"):
                function = _Function("rfft" if hermitian else stem, bool(prefix) != hermitian, hermitian, names, axes)
                yield prefix + stem + suffix, function


_FUNCTIONS = dict(_functions())


def __ua_function__(method: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    try:
        return _take(method.__name__, args, kwargs)
    except _Declined:
        _keep_scipy_behind()
        return NotImplemented
    except _Faulty:
        pass
    return _by_scipy(method, *args, **kwargs)


def _by_scipy(method: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    import scipy.fft

    with scipy.fft.set_backend("scipy", only=True):
        return method(*args, **kwargs)


@functools.cache
def _keep_scipy_behind() -> None:
    """`set_global_backend` replaces SciPy's own, which would leave no one to take what is declined."""
    import scipy.fft

    scipy.fft.register_backend("scipy")


@functools.cache
def _scipy_orthogonalizes_complex() -> bool:
    """Some versions ignore ``orthogonalize`` for complex input. Our results are those of the installed one."""
    import scipy.fft

    return bool(_by_scipy(scipy.fft.dct, [1 + 0j], orthogonalize=True)[0].real < 1.9)


def _take(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> NDArray[Any]:
    if args and type(x := args[0]) is np.ndarray and x.ndim == 1 and x.flags.c_contiguous and x.flags.aligned:
        try:
            short = _short_line(name, len(x), x.dtype, *args[1:], **kwargs)
        except (TypeError, ValueError, IndexError):
            short = None
        if short is not None:
            line, length, dtype = short
            result = np.empty(length, dtype)
            line.run(x, result)
            return result
    return _take_any(name, args, kwargs)


@functools.lru_cache(maxsize=32, typed=True)
def _short_line(
    name: str, stored: int, dtype: np.dtype[Any], /, *args: Any, **kwargs: Any
) -> tuple[_native.LocalLine, int, np.dtype[Any]] | None:
    """The quick way for one short line, with its result's length and type, unless the call needs the general one."""
    function = _FUNCTIONS.get(name)
    if function is None or function.hermitian or dtype not in _COMPUTED or kwargs.get("plan") is not None:
        return None
    call = _understood(name, (stored,), dtype.char, 1, *args, **kwargs).call
    if not all(1 < length <= _LONGEST_SHORT_LINE for length in (stored, *call.lengths)):
        return None
    (length,), result_dtype = _result_shape_and_dtype((stored,), dtype.char, call)
    return _native.LocalLine(stored, dtype.char, call), length, result_dtype


def _take_any(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> NDArray[Any]:
    function = _FUNCTIONS.get(name)
    if function is None:
        raise _Declined("not an FFT, DCT or DST")
    original, options = args[0] if args else kwargs["x"], args[1:]
    if not args:
        kwargs = {key: value for key, value in kwargs.items() if key != "x"}
    if kwargs.get("plan") is not None:
        raise _Declined("a plan of another backend")
    if not isinstance(original, np.ndarray) and hasattr(original, "__dlpack__"):
        raise _Declined("an array of another library")
    try:
        x = _floating(original)
        facts = (name, x.shape, x.dtype.char, _default_workers() if x.size >= _THREADED_FROM else 1)
        try:
            call, overwrites = _remembered(*facts, *options, **kwargs)
        except TypeError:
            # Lists cannot be remembered.
            call, overwrites = _understood(*facts, *options, **kwargs)
    except (TypeError, ValueError, IndexError) as error:
        raise _Faulty("wrong arguments") from error
    is_expendable = overwrites or (x is not original and _is_copy(x, original))
    if function.hermitian and function.inverse and x.dtype.kind == "c":
        x, is_expendable = np.conjugate(x), True
    result = _transform(x, call, is_expendable)
    return np.conjugate(result, out=result) if function.hermitian and not function.inverse else result


def _is_copy(x: NDArray[Any], original: Any) -> bool:
    return isinstance(original, np.ndarray) and not np.may_share_memory(x, original)


def _floating(values: Any) -> NDArray[Any]:
    """The values in the type that SciPy computes in, aligned and in this machine's byte order."""
    x = np.asarray(values)
    if x.dtype in _COMPUTED and x.flags.aligned:
        return x
    if x.dtype.char in "gG":
        raise _Declined("long double")
    return x.astype(x.dtype.char if x.dtype.char in "fdFD" else "f" if x.dtype.char == "e" else "d")


def _integers(values: Any) -> list[int]:
    return [operator.index(value) for value in (values if isinstance(values, Iterable) else [values])]


def _understood(name: str, shape: tuple[int, ...], dtype: str, workers: int, /, *args: Any, **kwargs: Any) -> _Request:
    """Raises ValueError, TypeError or IndexError wherever SciPy would raise anything. `workers` is the default."""
    function = _FUNCTIONS[name]
    given = dict(zip(function.parameters[1:], args, strict=False), **kwargs)
    halves, is_complex = function.family == "rfft", dtype in "FD"
    if "axis" in function.parameters:
        axes = [operator.index(given.get("axis", -1))]
        lengths = None if given.get("n") is None else [operator.index(given["n"])]
    else:
        listed = given.get("axes", function.default_axes)
        lengths = None if given.get("s") is None else _integers(given["s"])
        axes = (
            list(range(-(len(shape) if lengths is None else len(lengths)), 0)) if listed is None else _integers(listed)
        )
        if lengths is not None:
            lengths = [shape[axis] if n == -1 else n for axis, n in zip(axes, lengths, strict=True)]
    stored = [shape[axis] for axis in axes]
    if lengths is None:
        lengths = [*stored[:-1], 2 * (stored[-1] - 1)] if halves and function.inverse else stored
    axes = [axis % len(shape) for axis in axes]

    norm = "backward" if given.get("norm") is None else given["norm"]
    kind = operator.index(given.get("type", 2))
    shortest = 2 if (function.family, kind) == ("dct", 1) else 1
    if min(lengths) < shortest or len(set(axes)) < len(axes) or norm not in _OPPOSITE_NORM or not 1 <= kind <= 4:
        raise ValueError
    if halves and not function.inverse and is_complex:
        raise TypeError
    orthogonalize = given.get("orthogonalize")
    if orthogonalize is None or (is_complex and not _scipy_orthogonalizes_complex()):
        orthogonalize = norm == "ortho"
    norm = _OPPOSITE_NORM[norm] if function.hermitian else norm
    threads = _threads(workers if given.get("workers") is None else given["workers"])
    threads = threads if math.prod(shape) >= _THREADED_FROM else 1
    call = _Call(function.family, kind, function.inverse, (*axes,), (*lengths,), norm, bool(orthogonalize), threads)
    return _Request(call, bool(given.get("overwrite_x")))


# Reading the arguments takes longer than a short transform does.
_remembered = functools.lru_cache(maxsize=256, typed=True)(_understood)


def _default_workers() -> int:
    import scipy.fft

    return int(scipy.fft.get_workers())


def _threads(workers: Any) -> int:
    if operator.index(workers) == 1:
        return 1
    cores = os.cpu_count() or 1
    threads = int(workers + cores + 1 if workers < 0 else workers)
    if threads < 1:
        raise ValueError
    return min(threads, cores)


def _transform(x: NDArray[Any], call: _Call, is_expendable: bool) -> NDArray[Any]:
    shape, dtype = _result_shape_and_dtype(x.shape, x.dtype.char, call)
    if x.size == 0:
        return np.zeros(shape, dtype)
    if x.ndim > _native.MAX_DIMS:
        return _axis_by_axis(x, call)
    is_in_place = is_expendable and x.shape == shape and x.dtype == dtype and x.flags.c_contiguous and x.flags.writeable
    result = x if is_in_place else _arguments.aligned_empty(shape, dtype)
    _plan(x.shape, x.dtype.char, call).run(x, result)
    return result


@functools.lru_cache(maxsize=256)
def _result_shape_and_dtype(stored: tuple[int, ...], dtype: str, call: _Call) -> tuple[tuple[int, ...], np.dtype[Any]]:
    shape = list(stored)
    for axis, length in zip(call.axes, call.lengths, strict=True):
        shape[axis] = length
    if call.family == "rfft" and not call.inverse:
        shape[call.axes[-1]] = call.lengths[-1] // 2 + 1
    is_complex = {"fft": True, "rfft": not call.inverse}.get(call.family, dtype in "FD")
    return tuple(shape), np.dtype(_DTYPES[is_complex, dtype in "dD"])


def _axis_by_axis(x: NDArray[Any], call: _Call) -> NDArray[Any]:
    """For more axes than the engine has: each transform sees those before and those after its own as one."""
    is_real = call.family == "rfft"
    steps = [("fft" if is_real else call.family, *step) for step in zip(call.axes, call.lengths, strict=True)]
    if is_real:
        steps[-1] = ("rfft", *steps[-1][1:])
    for family, axis, length in steps if call.inverse else reversed(steps):
        before, after = x.shape[:axis], x.shape[axis + 1 :]
        step = call._replace(family=family, axes=(1,), lengths=(length,))
        x = _transform(x.reshape(math.prod(before), -1, math.prod(after)), step, False).reshape(*before, -1, *after)
    return x


@functools.lru_cache(maxsize=16)
def _plan(shape: tuple[int, ...], dtype: str, call: _Call) -> _native.LocalPlan:
    return _native.LocalPlan(shape, dtype, call, _pool(call.threads))


_pool = functools.lru_cache(maxsize=4)(_native.Threads)


os.register_at_fork(after_in_child=_short_line.cache_clear)
os.register_at_fork(after_in_child=_plan.cache_clear)
os.register_at_fork(after_in_child=_pool.cache_clear)
