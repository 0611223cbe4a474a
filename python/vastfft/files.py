"""The file commands, with their flags as keywords. Each is collective, and returns its report on every rank.

A flag's ``-`` is written ``_``, a list is a tuple, and ``None`` is the default. A switch is ``True``; ``check``,
``shift`` and ``band_limit`` may be ``False``. An array is named as on the command line: ``"run.h5:/u"``,
``"u.npy"``, ``"noise:64x64:float32"`` or ``"formula:64x64:float32:exp(-(r/9)^2)"``.

Two keywords are not flags. ``comm`` is an mpi4py communicator, by default the whole job. ``progress`` is called now
and then, on each rank that gives it, with the name of the activity and the fraction of it that is done.

Wrong usage and unusable input raise `ValueError`, and a failure while running `RuntimeError`. An exception from a
signal handler (Ctrl-C) or from ``progress`` stops the job on all ranks: at a checkpoint if it has them, so that the
same call goes on from there. Warnings go to the logger ``vastfft`` on rank 0.
"""

from __future__ import annotations

import json
import logging
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict

import numpy as np

from . import _native
from ._ranks import Checks, Comm, Ranks

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = [
    "convert",
    "convolve",
    "correlate",
    "dct",
    "dst",
    "fft",
    "idct",
    "idst",
    "ifft",
    "info",
    "irfft",
    "nufft1",
    "nufft2",
    "power",
    "preview",
    "propagate",
    "resample",
    "rfft",
    "run",
    "welch",
    "zoom",
]

_Name: TypeAlias = "str | os.PathLike[str]"
_Integers: TypeAlias = int | Sequence[int] | str
_Length: TypeAlias = float | str
_Taper: TypeAlias = str | tuple[str, float]
_Report: TypeAlias = dict[str, Any]


class _Call(TypedDict, total=False):
    comm: Comm
    progress: Callable[[str, float], object] | None


class _Planning(_Call, total=False):
    dry_run: bool
    ranks: int | None
    ranks_per_node: int | None
    node_cores: int | None
    node_memory: int | str | None
    sbatch: bool
    time: int | str | None


class _Job(_Planning, total=False):
    precision: Literal["single", "double"] | None
    emit: Literal["real", "imag", "abs", "intensity", "phase"] | None
    fill: float | None
    spacing: _Length | Sequence[_Length] | None
    memory: int | str | None
    scratch: _Name | None
    grid: _Integers | None
    threads: int | None
    machine: _Name | None
    overwrite: bool
    append: bool
    compress: str | None
    chunks: _Integers | None
    keep_attrs: bool
    restart: bool
    check: bool


class _Run(_Job, total=False):
    each: _Name | None


class _Axes(_Job, total=False):
    axes: _Integers | None


class _Transform(_Axes, total=False):
    shape: _Integers | None
    norm: Literal["backward", "ortho", "forward"] | None


class _Fourier(_Transform, total=False):
    shift: bool | None


class _Trigonometric(_Transform, total=False):
    type: int | None


class _Preview(_Axes, total=False):
    show: Literal["magnitude", "intensity", "phase", "real", "imag"] | None
    scale: Literal["log", "linear"] | None


class _Nufft(_Job, total=False):
    eps: float | None
    sign: Literal["plus", "minus"] | None


def fft(input: _Name, output: _Name, **options: Unpack[_Fourier]) -> _Report:
    """Write the Fourier transform of an array, as `scipy.fft.fftn` gives it.

    Parameters
    ----------
    input, output : str or path
        The arrays' names.
    axes : int or sequence of int, optional
        The axes to transform, by default all. A real transform halves the last one listed.
    shape : int or sequence of int, optional
        SciPy's ``s``: those axes are cropped or zero-padded to these lengths first.
    norm : {"backward", "ortho", "forward"}, optional
        Which direction is scaled.
    shift : bool, optional
        Whether the spectrum is centred.
    **options
        The flags of every job: ``precision``, ``emit``, ``fill``, ``spacing``, ``memory``, ``scratch``, ``grid``,
        ``threads``, ``overwrite``, ``append``, ``compress``, ``chunks``, ``keep_attrs``, ``restart``, ``check`` and
        ``dry_run`` with its own; and ``comm`` and ``progress``.

    Returns
    -------
    dict
        The report, as ``--json`` prints it.
    """
    return _invoke("fft", [input, output], options)


def ifft(input: _Name, output: _Name, **options: Unpack[_Fourier]) -> _Report:
    """Write `scipy.fft.ifftn` of an array. Parameters as for `fft`; their defaults are those of an HDF5 spectrum."""
    return _invoke("ifft", [input, output], options)


def rfft(input: _Name, output: _Name, **options: Unpack[_Fourier]) -> _Report:
    """Write `scipy.fft.rfftn` of a real array. Parameters as for `fft`."""
    return _invoke("rfft", [input, output], options)


def irfft(input: _Name, output: _Name, **options: Unpack[_Fourier]) -> _Report:
    """Write `scipy.fft.irfftn` of an array. Parameters as for `ifft`; ``shape`` gives the output's lengths."""
    return _invoke("irfft", [input, output], options)


def dct(input: _Name, output: _Name, **options: Unpack[_Trigonometric]) -> _Report:
    """Write `scipy.fft.dctn` of an array. Parameters as for `fft`, with ``type`` (1 to 4) in place of ``shift``."""
    return _invoke("dct", [input, output], options)


def idct(input: _Name, output: _Name, **options: Unpack[_Trigonometric]) -> _Report:
    """Write `scipy.fft.idctn` of an array. Parameters as for `dct`."""
    return _invoke("idct", [input, output], options)


def dst(input: _Name, output: _Name, **options: Unpack[_Trigonometric]) -> _Report:
    """Write `scipy.fft.dstn` of an array. Parameters as for `dct`."""
    return _invoke("dst", [input, output], options)


def idst(input: _Name, output: _Name, **options: Unpack[_Trigonometric]) -> _Report:
    """Write `scipy.fft.idstn` of an array. Parameters as for `dct`."""
    return _invoke("idst", [input, output], options)


def convolve(
    input: _Name,
    kernel: _Name,
    output: _Name,
    *,
    mode: Literal["full", "same", "valid", "circular"] | None = None,
    **options: Unpack[_Axes],
) -> _Report:
    """Write the convolution of two arrays, as `scipy.signal.fftconvolve` gives it.

    Parameters
    ----------
    input, kernel, output : str or path
        The arrays' names.
    mode : {"full", "same", "valid", "circular"}, optional
        The part to keep, by default all. ``"circular"`` wraps round at the input's lengths.
    **options
        ``axes`` and the flags of every job, as for `fft`. A kernel with one axis for each of ``axes`` lies along them.

    Returns
    -------
    dict
        The report.
    """
    return _invoke("convolve", [input, kernel, output], {"mode": mode, **options})


def correlate(
    input: _Name,
    kernel: _Name,
    output: _Name,
    *,
    mode: Literal["full", "same", "valid", "circular"] | None = None,
    **options: Unpack[_Axes],
) -> _Report:
    """Write the correlation of two arrays, as `scipy.signal.correlate` gives it. Parameters as for `convolve`."""
    return _invoke("correlate", [input, kernel, output], {"mode": mode, **options})


def resample(input: _Name, output: _Name, *, shape: _Integers, **options: Unpack[_Axes]) -> _Report:
    """Write `scipy.signal.resample` of an array along each axis.

    Parameters
    ----------
    input, output : str or path
        The arrays' names.
    shape : int or sequence of int
        The new lengths.
    **options
        ``axes`` and the flags of every job, as for `fft`.

    Returns
    -------
    dict
        The report.
    """
    return _invoke("resample", [input, output], {"shape": shape, **options})


def propagate(
    input: _Name,
    output: _Name,
    *,
    wavelength: _Length,
    distance: _Length | Sequence[_Length],
    pitch: _Length | Sequence[_Length] | None = None,
    pad: float | None = None,
    band_limit: bool = True,
    **options: Unpack[_Job],
) -> _Report:
    """Propagate an optical field in free space, on its last two axes.

    Parameters
    ----------
    input, output : str or path
        The arrays' names.
    wavelength : float or str
        In metres, or with a unit: ``"633nm"``. So are the other lengths.
    distance : length or sequence of lengths
        A sequence adds a first axis.
    pitch : length or pair of lengths, optional
        By default the ``spacing``, or the input's scales.
    pad : number, optional
        The field is zero-padded to this many times its size, by default 2.
    band_limit : bool, optional
        If false, the transfer function alone is used at every distance, and light wraps round the padded window.
    **options
        The flags of every job, as for `fft`.

    Returns
    -------
    dict
        The report.
    """
    if isinstance(distance, Iterable) and np.ndim(distance) > 0:
        distance = f"{_text(distance)},"
    optics = {"wavelength": wavelength, "pitch": pitch, "distance": distance, "pad": pad, "band_limit": band_limit}
    return _invoke("propagate", [input, output], {**optics, **options})


def zoom(
    input: _Name,
    output: _Name,
    *,
    band: Sequence[float] | Sequence[Sequence[float]] | Sequence[str] | str,
    shape: _Integers,
    **options: Unpack[_Axes],
) -> _Report:
    """Write the spectrum in a band, as `scipy.signal.zoom_fft` gives it along each axis.

    Parameters
    ----------
    input, output : str or path
        The arrays' names.
    band : (low, high), or one such pair for each axis
        In cycles per unit of ``spacing``, or of the input's scales.
    shape : int or sequence of int
        The number of frequencies, of which the last lies one step below ``high``.
    **options
        ``axes``, by default the last ones, and the flags of every job, as for `fft`.

    Returns
    -------
    dict
        The report.
    """
    return _invoke("zoom", [input, output], {"band": band, "shape": shape, **options})


def welch(
    input: _Name,
    output: _Name,
    *,
    segment: int,
    overlap: int | None = None,
    taper: _Taper | None = None,
    keep_segments: bool = False,
    **options: Unpack[_Axes],
) -> _Report:
    """Write the power spectral density of each channel, as `scipy.signal.welch` gives it.

    Parameters
    ----------
    input, output : str or path
        The arrays' names.
    segment, overlap : int
        The samples in a segment, and those that it shares with the next: by default half.
    taper : str or tuple, optional
        A window as SciPy names it, such as ``"hamming"`` or ``("kaiser", 8)``; by default ``"hann"``.
    keep_segments : bool, optional
        Write each segment's spectrum along a new last axis, as `scipy.signal.spectrogram` does.
    **options
        ``axes``, the one of time and by default the last, and the flags of every job, as for `fft`.

    Returns
    -------
    dict
        The report.
    """
    segments = {"segment": segment, "overlap": overlap, "taper": taper, "keep_segments": keep_segments}
    return _invoke("welch", [input, output], {**segments, **options})


def power(
    input: _Name,
    output: _Name,
    *,
    box: float | Sequence[float] | str | None = None,
    over: Literal["mean", "sum"] | None = None,
    taper: _Taper | None = None,
    cross: _Name | None = None,
    bins: Sequence[float] | str | None = None,
    window: Literal["ngp", "cic", "tsc", "pcs"] | None = None,
    plot: _Name | None = None,
    **options: Unpack[_Axes],
) -> _Report:
    """Write the power spectrum P(k) of a field, as a CSV file with the columns ``k,power,modes``.

    Parameters
    ----------
    input, output : str or path
        The array's name, and the table's.
    box : float or sequence of float, optional
        The length of the box's sides; by default by ``spacing``, or the input's scales.
    over : {"mean", "sum"}, optional
        What becomes of the power along the axes that ``axes`` leaves out.
    taper : str or tuple, optional
        For a field that is not periodic: a window, as for `welch`.
    cross : str or path, optional
        A second field, for the cross spectrum.
    bins : sequence of float or str, optional
        Edges in k, or ``"lin:A:B:N"`` or ``"log:A:B:N"`` for N bins from A to B.
    window : {"ngp", "cic", "tsc", "pcs"}, optional
        The assignment window to divide out.
    plot : str or path, optional
        A PNG file to draw the spectrum in.
    **options
        ``axes``, those of the field, and the flags of every job, as for `fft`.

    Returns
    -------
    dict
        The report.
    """
    table = {"box": box, "over": over, "taper": taper, "cross": cross, "bins": bins, "window": window, "plot": plot}
    return _invoke("power", [input, output], {**table, **options})


def nufft1(points: _Name, values: _Name, output: _Name, *, modes: _Integers, **options: Unpack[_Nufft]) -> _Report:
    """Write the type 1 non-uniform transform: from values at points to modes.

    Parameters
    ----------
    points, values, output : str or path
        The arrays' names. The points are (M, d), in radians; the values are (M) or a stack (T, M).
    modes : int or sequence of int
        The number of modes on each axis.
    eps : float, optional
        The tolerance: by default 1e-5 in single precision and 1e-9 in double.
    sign : {"plus", "minus"}, optional
        The exponent's sign, by default plus.
    **options
        The flags of every job, as for `fft`.

    Returns
    -------
    dict
        The report.
    """
    return _invoke("nufft1", [points, values, output], {"modes": modes, **options})


def nufft2(points: _Name, modes: _Name, output: _Name, **options: Unpack[_Nufft]) -> _Report:
    """Write the type 2 transform: from modes to values at points. As `nufft1`, but the default sign is minus."""
    return _invoke("nufft2", [points, modes, output], options)


def convert(input: _Name, output: _Name, **options: Unpack[_Job]) -> _Report:
    """Write the same values in another format. Takes the flags of every job, as `fft` does."""
    return _invoke("convert", [input, output], options)


def preview(input: _Name, output: _Name, **options: Unpack[_Preview]) -> _Report:
    """Draw an array in a PNG file. Takes ``axes``, ``show``, ``scale``, and the flags of every job as `fft` does."""
    return _invoke("preview", [input, output], options)


def info(file: _Name, *, comm: Comm = None) -> _Report:
    """List a file's arrays, each with its path, shape, type, size, chunks and filters."""
    return _invoke("info", [file], {"comm": comm})


def run(*jobs: _Name, **options: Unpack[_Run]) -> _Report:
    """Run job files. Takes ``each``, and the flags of every job as `fft` does; they override the files' keys."""
    return _invoke("run", jobs, options)


def _invoke(command: str, names: Iterable[_Name], keywords: Mapping[str, Any]) -> _Report:
    options = dict(keywords)
    ranks, progress = Ranks(options.pop("comm", None)), options.pop("progress", None)
    with Checks(ranks):
        given = [(key, _value(value), repr(value)) for key, value in options.items() if value is not None]
        arguments = _native.command_line(command, [os.fsdecode(name) for name in names], given)
    note = logging.getLogger("vastfft").warning if ranks.rank == 0 else None
    report: _Report = json.loads(ranks._team.invoke(arguments, progress, note))
    return report


def _value(value: object) -> bool | str:
    return bool(value) if isinstance(value, bool | np.bool_) else _text(value)


def _text(value: object) -> str:
    if isinstance(value, str | bytes | os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, np.ndarray):
        return _text(value.tolist())
    return ",".join(map(_text, value)) if isinstance(value, Iterable) else str(value)
