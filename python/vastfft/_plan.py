"""Transforms of an array that is spread over the ranks: in place in a plan's own, or between the caller's."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, NoReturn, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _arguments, _native
from ._arguments import Box
from ._ranks import Checks, Comm, Ranks

_Integers: TypeAlias = int | Sequence[int]
_Kind: TypeAlias = Literal["fft", "rfft", "dct", "dst"]
_Norm: TypeAlias = Literal["backward", "ortho", "forward"]
_Layout: TypeAlias = Literal["natural", "transposed"]
_KINDS = ("fft", "rfft", "dct", "dst")
_Values = TypeVar("_Values", "Array", NDArray[Any])


class _Part:
    """This rank's box of a signal or a spectrum, and how it lies in memory."""

    def __init__(self, part: tuple[list[int], list[int], list[int], list[int], str]) -> None:
        self.shape, start, self.local_shape, self.strides = (tuple(numbers) for numbers in part[:4])
        self.slices = tuple(slice(first, first + count) for first, count in zip(start, self.local_shape, strict=True))
        self.dtype = np.dtype(part[4])


class _Memory:
    """The base of a view, through which it keeps the memory alive."""

    def __init__(self, array: _native.Array) -> None:
        self._array, part = array, _Part(array.part())
        layout = {"shape": part.local_shape, "strides": part.strides, "typestr": part.dtype.str}
        self.__array_interface__ = {"version": 3, "data": (array.address, False), **layout}


class Array:
    """An array that is spread over the ranks, from `Plan.empty`.

    It holds a signal or its spectrum, and its properties describe whichever it holds now. None is collective.
    """

    __slots__ = ("_native",)

    def __init__(self, native: _native.Array) -> None:
        self._native = native

    @property
    def local(self) -> NDArray[Any]:
        """A view of this rank's part, which may be empty and may have gaps between rows. Assigning fills it.

        A view keeps the memory alive. A transform may change the part's shape and type, so take a new view after it.
        """
        return np.asarray(_Memory(self._native))

    @local.setter
    def local(self, values: ArrayLike) -> None:
        self.local[...] = values

    @property
    def slices(self) -> tuple[slice, ...]:
        """Where `local` lies in the whole array."""
        return _Part(self._native.part()).slices

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the whole array."""
        return _Part(self._native.part()).shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the values."""
        return _Part(self._native.part()).dtype

    @property
    def is_spectrum(self) -> bool:
        """Whether a plan last made it a spectrum."""
        return self._native.is_spectrum()

    def copy(self) -> Array:
        """Give a new array with the same values, which the same plans take."""
        return Array(self._native.copy())

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise TypeError("the array is spread over the ranks: use .local for this rank's part")

    def __reduce__(self) -> NoReturn:
        raise TypeError("the array is spread over the ranks: use .copy(), or Plan.write")

    def __repr__(self) -> str:
        box = ", ".join(f"{part.start}:{part.stop}" for part in self.slices)
        return f"<vastfft.Array: {self.shape} {self.dtype}, with [{box}] on this rank>"


class _Request(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    kind: str
    number: int
    axes: tuple[int, ...] | None
    lengths: tuple[int, ...] | None
    norm: str
    shift: bool
    transposed: bool
    grid: tuple[int, ...] | None
    kinds: list[tuple[str, int]] | None
    modes: tuple[int, ...] | None
    whole: tuple[int, ...]
    signal_box: list[tuple[int, int]] | None = None
    spectrum_box: list[tuple[int, int]] | None = None


class Seconds(NamedTuple):
    """How a rank spent the time of a transform. It can be indexed by these names too."""

    compute: float
    exchange: float
    wait: float

    def __getitem__(self, key: Any) -> Any:
        return getattr(self, key) if isinstance(key, str) else tuple(self)[key]


def _type(kind: str, number: Any) -> int:
    if number not in (None, 1, 2, 3, 4) and not kind.endswith("fft"):
        raise ValueError(f"type must be 1, 2, 3 or 4, not {number!r}")
    return 2 if number is None or kind.endswith("fft") else int(number)


def _kinds(kind: Any, number: Any) -> list[tuple[str, int]]:
    """A name and a type for each axis. Either argument may be one for all."""
    count = len(number if isinstance(kind, str) else kind)
    names = [_arguments.choice("kind", name, _KINDS) for name in ([kind] * count if isinstance(kind, str) else kind)]
    numbers = list(number) if np.ndim(number) else [number] * count
    if len(numbers) != count:
        raise ValueError(f"{len(numbers)} types are given for {count} kinds")
    return [(name, _type(name, number)) for name, number in zip(names, numbers, strict=True)]


def _request(
    shape: _Integers,
    dtype: DTypeLike,
    kind: Any,
    number: Any,
    axes: _Integers | None,
    lengths: _Integers | None,
    norm: str | None,
    shift: bool,
    layout: str,
    grid: _Integers | None,
    modes: _Integers | None,
    whole: _Integers,
) -> _Request:
    code = _arguments.dtype(dtype, "fdFD").char
    fourier = "fft" if code in "FD" else "rfft"
    kinds = None
    if kind is not None and (np.ndim(kind) or np.ndim(number)):
        kinds, kind, number = _kinds(kind, number), None, None
    kind = _arguments.choice("kind", fourier if kind is None else kind, _KINDS)
    if kind.endswith("fft") and kind != fourier:
        raise TypeError(f"{kind} works in place on {'complex' if kind == 'fft' else 'real'} values, not on {dtype}")
    if number is not None and kind == fourier:
        raise ValueError("only a DCT or DST has a type")
    return _Request(
        _arguments.counts("shape", shape),
        code,
        kind,
        _type(kind, number),
        None if axes is None else _arguments.integers("axes", axes),
        None if lengths is None else _arguments.counts("lengths", lengths),
        _arguments.choice("norm", "backward" if norm is None else norm, ("backward", "ortho", "forward")),
        bool(shift),
        _arguments.choice("layout", layout, ("natural", "transposed")) == "transposed",
        None if grid is None else _arguments.counts("grid", grid),
        kinds,
        None if modes is None else _arguments.counts("modes", modes),
        _arguments.integers("whole", whole),
    )


class Plan:
    """A transform that is ready to run, any number of times. It prints as its steps.

    Making a plan and all its methods but `wavenumbers` are collective: every rank calls them, in the same order.

    Parameters
    ----------
    shape : int or sequence of int
        The shape of the whole signal.
    dtype : {"complex128", "complex64", "float64", "float32"}, optional
        The signal's type.
    kind : {"fft", "rfft", "dct", "dst"} or a sequence of them, optional
        Which of SciPy's ``fftn``, ``rfftn``, ``dctn`` and ``dstn`` `forward` is. By default ``fft`` for a complex
        type and ``rfft`` for a real one. A sequence has a kind for each of `axes`, of which at most one is ``rfft``.
    type : {1, 2, 3, 4} or a sequence of them, optional
        The type of a DCT or DST, by default 2.
    axes : int or sequence of int, optional
        The axes to transform, by default all. ``rfft`` halves the last one listed.
    lengths : int or sequence of int, optional
        SciPy's ``s``: those axes are first cropped or zero-padded to these lengths.
    norm : {"backward", "ortho", "forward"}, optional
        Which direction is scaled.
    shift : bool, optional
        Whether the spectrum is centred, on every transformed axis but the one that ``rfft`` halves.
    layout : {"natural", "transposed"}, optional
        Whether the spectrum is split as the signal is, or on other axes, which halves the traffic. The order of
        the axes is the same in both.
    grid : int or sequence of int, optional
        The process grid: one number for slabs, two for pencils. By default it is chosen.
    box, spectrum_box : sequence of slice or range, optional
        This rank's part of the signal, and of the spectrum. The ranks' boxes tile the array in any way, and some may
        be empty. By default they are chosen.
    modes : int or sequence of int, optional
        For each of `axes`, how many of the lowest frequencies the spectrum keeps, laid out as for a signal of that
        length. Scaling follows the signal's length.
    whole : int or sequence of int, optional
        Axes that no rank splits.
    threads : int, optional
        Threads in each rank, by default the cores that are this rank's alone.
    comm : mpi4py.MPI.Intracomm or Ranks, optional
        By default the whole job.

    Attributes
    ----------
    shape, spectrum_shape : tuple of int
        The shapes of the whole signal and the whole spectrum.
    dtype, spectrum_dtype : numpy.dtype
        Their types.
    slices, spectrum_slices : tuple of slice
        This rank's parts of them.
    ranks : Ranks
        The ranks that share the plan.

    Examples
    --------
    >>> plan = vastfft.Plan((6, 8), "float32")
    >>> u = plan.empty()
    >>> u.local[...] = 1
    >>> plan.forward(u).shape
    (6, 5)
    """

    def __init__(
        self,
        shape: _Integers,
        dtype: DTypeLike = "complex128",
        *,
        kind: _Kind | Sequence[_Kind] | None = None,
        type: int | Sequence[int | None] | None = None,
        axes: _Integers | None = None,
        lengths: _Integers | None = None,
        norm: _Norm | None = None,
        shift: bool = False,
        layout: _Layout = "natural",
        grid: _Integers | None = None,
        box: Box | None = None,
        spectrum_box: Box | None = None,
        modes: _Integers | None = None,
        whole: _Integers = (),
        threads: int | None = None,
        comm: Comm = None,
    ) -> None:
        self.ranks = Ranks(comm)
        with Checks(self.ranks):
            request = _request(shape, dtype, kind, type, axes, lengths, norm, shift, layout, grid, modes, whole)
            threads = _arguments.threads(threads)
            if box is not None:
                request = request._replace(signal_box=_arguments.box("box", box, request.shape))
            if spectrum_box is not None:
                request = request._replace(
                    spectrum_box=_arguments.box("spectrum_box", spectrum_box, _native.spectrum_shape(request))
                )
        self._native = _native.Plan(self.ranks._team, request, threads)
        signal, spectrum = self._parts = [_Part(part) for part in self._native.parts]
        self.shape, self.dtype, self.slices = signal.shape, signal.dtype, signal.slices
        self.spectrum_shape, self.spectrum_dtype, self.spectrum_slices = spectrum.shape, spectrum.dtype, spectrum.slices

    def empty(self, *, spectrum: bool = False) -> Array:
        """Allocate a signal, or a spectrum, with room for the other. Its values are zero."""
        with Checks(self.ranks):
            spectrum = bool(spectrum)
        return Array(self._native.allocate(spectrum))

    def reset(self, array: Array, *, spectrum: bool = False) -> None:
        """Make an array a signal, or a spectrum, of zeros, whatever it held."""
        with Checks(self.ranks):
            native, spectrum = _native_of(array), bool(spectrum)
        self._native.reset(native, spectrum)

    def forward(self, array: _Values, out: NDArray[Any] | None = None) -> _Values:
        """Transform a signal.

        Parameters
        ----------
        array : Array or numpy.ndarray
            One from `empty` is replaced by its spectrum. A NumPy array of any strides holds this rank's `slices`,
            and is left as it is.
        out : numpy.ndarray, optional
            For a NumPy array: where the result goes, by default a new one. It may be `array` itself.

        Returns
        -------
        Array or numpy.ndarray
            Whichever array holds the spectrum.
        """
        return cast(_Values, self._run("forward", array, out))

    def inverse(self, array: _Values, out: NDArray[Any] | None = None) -> _Values:
        """Transform a spectrum back, with arrays as for `forward`. What that padded is cropped."""
        return cast(_Values, self._run("inverse", array, out))

    def adjoint(self, array: _Values, out: NDArray[Any] | None = None) -> _Values:
        """Apply the adjoint of `forward` to a spectrum, with arrays as for that.

        The inner product is ``vdot(a, b).real`` of the stored values, so each entry of a half spectrum counts once.
        """
        return cast(_Values, self._run("adjoint", array, out))

    def _run(self, direction: str, array: Any, out: Any) -> Any:
        source, result = self._parts if direction == "forward" else self._parts[::-1]
        with Checks(self.ranks):
            if not isinstance(array, Array):
                out = _arguments.aligned_empty(result.local_shape, result.dtype) if out is None else out
                _arguments.arrays(array, source.dtype, out, result.dtype)
            elif out is not None:
                raise TypeError("an array from empty() is transformed in place: pass its .local to transform into out")
        if out is None:
            self._native.run(direction, array._native)
            return array
        self._native.run_lent(direction, array, out)
        return out

    @property
    def seconds(self) -> Seconds:
        """This rank's time in the last transform: in ``compute``, in ``exchange`` and in ``wait``. Not collective."""
        return Seconds(*self._native.seconds())

    def wavenumbers(self, axis: int, spacing: float = 1.0) -> NDArray[np.float64]:
        """Give the angular wavenumbers of this rank's part of the spectrum. Not collective.

        Parameters
        ----------
        axis : int
            A transformed axis.
        spacing : float, optional
            The distance between the signal's samples.

        Returns
        -------
        numpy.ndarray
            2π times ``fftfreq`` or ``rfftfreq``, or those of the cosines or sines. Its other axes have length 1,
            so that it broadcasts against the spectrum's `Array.local`.
        """
        values, shape = self._native.wavenumbers(axis, spacing), [1] * len(self.shape)
        shape[axis] = len(values)
        return np.array(values, np.float64).reshape(shape)

    def read(self, name: str | os.PathLike[str], array: Array) -> None:
        """Fill an array from one of its shape in a file, such as ``"run.h5:/u"``. Each rank reads its own part."""
        with Checks(self.ranks):
            native, name = _native_of(array), os.fsdecode(name)
        self._native.read(name, native)

    def write(
        self,
        name: str | os.PathLike[str],
        array: Array,
        *,
        overwrite: bool = False,
        append: bool = False,
        attrs: Mapping[str, ArrayLike] | None = None,
        compress: str | None = None,
        chunks: _Integers | None = None,
    ) -> None:
        """Write an array to an HDF5 file, a .npy file or a Zarr store. Each rank writes its own part.

        Parameters
        ----------
        name : str or path
            As the commands name an output, such as ``"run.h5:/u/12"``.
        array : Array
            A signal or a spectrum.
        overwrite, append, compress, chunks : optional
            As the commands' flags. With ``append``, a time series goes into one file, which a crash leaves readable.
        attrs : mapping, optional
            Attributes to store with the array: numbers, texts, truth values, or arrays of these. Rank 0's count.
        """
        with Checks(self.ranks):
            native, name = _native_of(array), os.fsdecode(name)
            lengths = None if chunks is None else _arguments.counts("chunks", chunks)
            writing = _native.Writing(bool(overwrite), bool(append), compress, lengths, _arguments.attributes(attrs))
        self._native.write(name, native, writing)

    def __str__(self) -> str:
        return self._native.steps

    def __repr__(self) -> str:
        return f"<vastfft.Plan: {self.shape} {self.dtype} to {self.spectrum_shape} {self.spectrum_dtype}>"


def _native_of(array: object) -> _native.Array:
    if not isinstance(array, Array):
        raise TypeError(f"a plan works on an array from its empty(), not on {type(array).__name__}")
    return array._native


@dataclass(frozen=True)
class Estimate:
    """What a plan would take, from `estimate`. It prints as the plan's steps with these figures.

    Attributes
    ----------
    grid : tuple of int
        The process grid.
    array_bytes_per_rank : int
        What each array takes on a rank.
    bytes_per_rank : int
        One array, with the tables and buffers of one thread. Python and MPI come on top.
    exchanges : int
        The all-to-all exchanges in one transform.
    bytes_sent : int
        What all ranks together send to other ranks in one transform.
    """

    grid: tuple[int, ...]
    array_bytes_per_rank: int
    bytes_per_rank: int
    exchanges: int
    bytes_sent: int
    _text: str = field(repr=False)

    def __str__(self) -> str:
        return self._text


def estimate(
    shape: _Integers,
    dtype: DTypeLike = "complex128",
    *,
    ranks: int,
    kind: _Kind | Sequence[_Kind] | None = None,
    type: int | Sequence[int | None] | None = None,
    axes: _Integers | None = None,
    lengths: _Integers | None = None,
    norm: _Norm | None = None,
    shift: bool = False,
    layout: _Layout = "natural",
    grid: _Integers | None = None,
    modes: _Integers | None = None,
    whole: _Integers = (),
) -> Estimate:
    """Tell the memory and traffic of a plan beforehand. Needs no MPI, and hardly any memory.

    Parameters
    ----------
    shape, dtype, kind, type, axes, lengths, norm, shift, layout, grid, modes, whole
        As for `Plan`.
    ranks : int
        The number of ranks to plan for.

    Returns
    -------
    Estimate
    """
    request = _request(shape, dtype, kind, type, axes, lengths, norm, shift, layout, grid, modes, whole)
    chosen, (array_bytes, all_bytes, exchanges, sent), text = _native.estimate(
        request, _arguments.count("ranks", ranks)
    )
    return Estimate(tuple(chosen), array_bytes, all_bytes, exchanges, sent, text)
