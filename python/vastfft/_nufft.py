"""Non-uniform transforms of stacks that share their points."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _arguments, _native
from ._ranks import Checks, Comm, Ranks


class NufftPlan:
    """Transforms between values at scattered points and modes on a grid. All its calls are collective.

    Each rank has its own points and their values, and its own rows of the modes. To share out a stack instead, give
    each rank all the points, on ``comm=vastfft.Ranks.alone()``.

    Parameters
    ----------
    modes : int or sequence of int
        The number of modes on each of 1 to 3 axes. They run from ``-(N // 2)`` upwards.
    dtype : {"complex128", "complex64"}, optional
    eps : float, optional
        The tolerance: by default 1e-5 in single precision and 1e-9 in double. One that the precision cannot give is
        met as closely as possible, with a `RuntimeWarning`.
    stack : int, optional
        How many transforms a call usually has. Any number works; this one is fastest.
    threads : int, optional
        Threads in each rank, by default the cores that are this rank's alone.
    comm : mpi4py.MPI.Intracomm or Ranks, optional
        By default the whole job.

    Attributes
    ----------
    shape : tuple of int
        The modes on each axis.
    dtype : numpy.dtype
    slices : tuple of slice
        Which modes this rank has.
    eps : float
        The tolerance that is met.
    ranks : Ranks
    """

    def __init__(
        self,
        modes: int | Sequence[int],
        dtype: DTypeLike = "complex128",
        *,
        eps: float | None = None,
        stack: int = 1,
        threads: int | None = None,
        comm: Comm = None,
    ) -> None:
        self.ranks = Ranks(comm)
        with Checks(self.ranks):
            self.shape = _arguments.counts("modes", modes)
            self.dtype = _arguments.dtype(dtype, "FD")
            asked = None if eps is None else float(eps)
            counts = _arguments.count("stack", stack), _arguments.threads(threads)
        self._native = _native.Nufft(self.ranks._team, self.shape, self.dtype.char, asked, *counts)
        self._points: int | None = None
        self.slices = (slice(*self._native.rows), *(slice(0, count) for count in self.shape[1:]))
        self._local_shape = tuple(part.stop - part.start for part in self.slices)
        self.eps = self._native.eps
        if asked is not None and self.eps > asked:
            warnings.warn(f"{self.dtype} gives a tolerance of {self.eps:.1e}, not {asked:.1e}", RuntimeWarning, 2)

    def set_points(self, points: ArrayLike) -> None:
        """Sort this rank's points, once for all the transforms that follow.

        Parameters
        ----------
        points : array_like, shape (M, d)
            In radians, of any size. Column i belongs to mode axis i. In one dimension, shape (M,) will do.
        """
        with Checks(self.ranks):
            array = np.asarray(points)
            array = _converted("points", array, np.dtype("f" if array.dtype.char == "f" else "d"))
            array = array[:, None] if array.ndim == 1 == len(self.shape) else array
            if array.shape[1:] != (len(self.shape),):
                raise ValueError(f"the points must have shape (M, {len(self.shape)}), not {array.shape}")
        self._points = None
        self._native.set_points(array, array.dtype.char)
        self._points = len(array)

    def type1(
        self, values: ArrayLike, *, sign: Literal["plus", "minus"] = "plus", out: NDArray[Any] | None = None
    ) -> NDArray[Any]:
        """From points to modes: ``f[k] = sum(c[j] * exp(±1j * k @ x[j]))``, over the points of all ranks.

        Parameters
        ----------
        values : array_like, shape (M,) or (T, M)
            At this rank's points. C-contiguous values of the plan's type are not copied.
        sign : {"plus", "minus"}, optional
        out : numpy.ndarray, optional
            A C-contiguous array for the result.

        Returns
        -------
        numpy.ndarray
            The modes at `slices`, for each of the stack.
        """
        return self._run(True, values, sign, out)

    def type2(
        self, modes: ArrayLike, *, sign: Literal["plus", "minus"] = "minus", out: NDArray[Any] | None = None
    ) -> NDArray[Any]:
        """From modes to points: ``c[j] = sum(f[k] * exp(±1j * k @ x[j]))``. By default, the adjoint of `type1`.

        Parameters
        ----------
        modes : array_like
            The modes at `slices`, or a stack of them.
        sign : {"minus", "plus"}, optional
        out : numpy.ndarray, optional
            A C-contiguous array for the result.

        Returns
        -------
        numpy.ndarray, shape (M,) or (T, M)
            The values at this rank's points.
        """
        return self._run(False, modes, sign, out)

    def _run(self, to_modes: bool, given: ArrayLike, sign: str, out: NDArray[Any] | None) -> NDArray[Any]:
        with Checks(self.ranks):
            sign = _arguments.choice("sign", sign, ("plus", "minus"))
            if self._points is None:
                raise ValueError("the plan has no points: call set_points first")
            sides = [("values", (self._points,)), ("modes", self._local_shape)]
            (name, each), (_, each_result) = sides if to_modes else reversed(sides)
            source = _converted(name, np.asarray(given), self.dtype)
            stack = source.shape[: -len(each)]
            if source.shape != (*stack[:1], *each):
                raise ValueError(f"the {name} must have shape {each} on this rank, or be a stack, not {source.shape}")
            result = np.empty((*stack, *each_result), self.dtype) if out is None else out
            _check_result(result, (*stack, *each_result), source)
        self._native.run(to_modes, sign == "plus", source, result)
        return result

    def __repr__(self) -> str:
        return f"<vastfft.NufftPlan: {self.shape} modes, {self.dtype}, eps {self.eps:.1e}>"


def _converted(name: str, array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    if not np.can_cast(array.dtype, dtype, "same_kind"):
        raise TypeError(f"the {name} are {array.dtype}, which cannot be taken as {dtype}")
    return array.astype(dtype, order="C", copy=not array.flags.aligned)


def _check_result(out: NDArray[Any], shape: tuple[int, ...], source: NDArray[Any]) -> None:
    if not isinstance(out, np.ndarray) or out.dtype != source.dtype:
        raise TypeError(f"out must be a NumPy array of {source.dtype}")
    if out.shape != shape:
        raise ValueError(f"out must have shape {shape}, not {out.shape}")
    if not (out.flags.c_contiguous and out.flags.writeable and out.flags.aligned) or np.may_share_memory(out, source):
        raise ValueError("out must be C-contiguous, aligned, writeable and apart from the input")
