"""Moving an array from the boxes that the ranks hold to the boxes that they want."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _arguments, _native
from ._arguments import Box
from ._ranks import Checks, Comm, Ranks


class Reshape:
    """Moves an array from any boxes to any boxes, and so also fills periodic halos. All of it is collective.

    Parameters
    ----------
    shape : int or sequence of int
        The shape of the whole array.
    dtype : {"complex128", "complex64", "float64", "float32"}
    box : sequence of slice or range
        What this rank holds. The ranks' boxes tile the array, and some may be empty.
    out_box : sequence of slice or range
        What it wants. It may overlap other ranks', and may reach below 0 or past the end, where it wraps.
    threads, comm
        As for `Plan`.

    Examples
    --------
    >>> padded = np.array([0.0, 1, 2, 3, 0])
    >>> vastfft.Reshape(3, float, [range(3)], [range(-1, 4)])(padded[1:-1], out=padded)
    array([3., 1., 2., 3., 1.])
    """

    def __init__(
        self,
        shape: int | Sequence[int],
        dtype: DTypeLike,
        box: Box,
        out_box: Box,
        *,
        threads: int | None = None,
        comm: Comm = None,
    ) -> None:
        self.ranks = Ranks(comm)
        with Checks(self.ranks):
            self.shape, self.dtype = _arguments.counts("shape", shape), _arguments.dtype(dtype, "fdFD")
            held, wanted = (
                _arguments.box("box", box, self.shape),
                _arguments.box("out_box", out_box, self.shape, wraps=True),
            )
            threads = _arguments.threads(threads)
        self._out_shape = tuple(stop - start for start, stop in wanted)
        self._interior = tuple(slice(a - c, b - c) for (a, b), (c, _) in zip(held, wanted, strict=True))
        self._native = _native.Reshape(self.ranks._team, self.shape, self.dtype.char, (held, wanted), threads)

    def __call__(self, x: NDArray[Any], out: NDArray[Any] | None = None) -> NDArray[Any]:
        """Give this rank's `out_box` of the array whose `box` is `x`. `x` may be that box of `out` itself."""
        with Checks(self.ranks):
            out = np.empty(self._out_shape, self.dtype) if out is None else out
            _arguments.arrays(x, self.dtype, out, self.dtype, self._interior)
        self._native.run(x, out)
        return out

    def __repr__(self) -> str:
        return f"<vastfft.Reshape: {self.shape} {self.dtype}>"
