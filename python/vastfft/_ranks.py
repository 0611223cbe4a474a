"""The ranks that work together: finding them, failing together, and ending MPI."""

from __future__ import annotations

import atexit
import functools
import os
import sys
from collections.abc import Callable
from types import TracebackType
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

Comm: TypeAlias = "Intracomm | Ranks | None"

# Each waits for collective calls that were started earlier and run in the background, as JAX's do.
background_barriers: list[Callable[[], object]] = []


class Ranks:
    """The processes that make collective calls together. Creating it is collective.

    Parameters
    ----------
    comm : mpi4py.MPI.Intracomm, optional
        By default the whole job, or this process alone if no launcher started it. Wherever a ``comm`` is taken,
        a `Ranks` will do too.
    """

    _team: _native.Team

    def __init__(self, comm: Comm = None) -> None:
        _await_background()
        self._team = comm._team if isinstance(comm, Ranks) else _whole_job() if comm is None else _team_of(comm)

    @classmethod
    def alone(cls) -> Ranks:
        """This process by itself, whatever job it is in."""
        ranks = cls.__new__(cls)
        ranks._team = _native.Team.alone()
        return ranks

    @property
    def rank(self) -> int:
        """This process's number, from 0."""
        return self._team.rank

    @property
    def size(self) -> int:
        """The number of processes."""
        return self._team.size

    def sum(self, values: ArrayLike) -> Any:
        """Add a number or a small array over the ranks, in double precision. Collective.

        Parameters
        ----------
        values : array_like
            Real or complex, of one shape on all ranks.

        Returns
        -------
        scalar or numpy.ndarray
            The sum, on every rank.
        """
        with Checks(self):
            total = in_double(values)
        return added(self._team, total)[()]

    def max(self, values: ArrayLike) -> Any:
        """Give the largest of a real number or of each entry of a small array over the ranks, or NaN if any is."""
        return self._largest("max", values, 1.0)

    def min(self, values: ArrayLike) -> Any:
        """Give the smallest, likewise."""
        return self._largest("min", values, -1.0)

    def _largest(self, name: str, values: ArrayLike, sign: float) -> Any:
        with Checks(self):
            signed = np.array(sign * np.asarray(values).astype(np.float64, casting="same_kind"), order="C")
        self._team.reduce(name, signed.reshape(-1), str(signed.shape))
        return (sign * signed)[()]

    def __repr__(self) -> str:
        return f"<vastfft.Ranks: rank {self.rank} of {self.size}>"


class Checks:
    """Surrounds what a rank does alone before a collective call. An exception there is raised on every rank."""

    def __init__(self, ranks: Ranks, *, waits: bool = True) -> None:
        self._team, self._waits = ranks._team, waits

    def __enter__(self) -> None:
        if self._waits:
            _await_background()

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if error is not None:
            # The others are opening the call, and hear of this in place of our agreement.
            _await_background()
            self._team.refuse(error)


def added(team: _native.Team, total: NDArray[Any]) -> NDArray[Any]:
    team.reduce("sum", total.reshape(-1).view(np.float64), described(total.shape, total.dtype))
    return total


def described(shape: tuple[int, ...], dtype: np.dtype[Any]) -> str:
    """What the ranks of a sum must agree on."""
    return f"{shape} {dtype}"


def in_double(values: ArrayLike) -> NDArray[Any]:
    array = np.asarray(values)
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64, order="C", casting="same_kind")


def _await_background() -> None:
    for barrier in background_barriers:
        barrier()


def _whole_job() -> _native.Team:
    _check_mpi4py()
    team = _native.Team.whole_job()
    if team.uses_mpi:
        _end_mpi_at_exit()
    return team


def _team_of(comm: Any) -> _native.Team:
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is None or not isinstance(comm, mpi.Intracomm):
        raise TypeError(f"comm must be an mpi4py intracommunicator or None, not {type(comm).__name__}")
    _check_mpi4py()
    if not mpi.Is_initialized() or mpi.Is_finalized():
        raise RuntimeError("MPI has not started or has ended, so the communicator cannot be used")
    if comm == mpi.COMM_NULL:
        raise ValueError("comm is null: it was freed, or this rank is not in it")
    # One duplicate for each communicator, kept on it and freed with it: MPI has only so many.
    team: _native.Team | None = comm.Get_attr(_attribute_key())
    if team is None:
        team = _native.Team.of_fortran(comm.py2f())
        comm.Set_attr(_attribute_key(), team)
        _end_mpi_at_exit()
    return team


@functools.cache
def _attribute_key() -> int:
    return int(sys.modules["mpi4py.MPI"].Comm.Create_keyval())


def _check_mpi4py() -> None:
    """A handle of one MPI library crashes another."""
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi is None:
        return
    theirs, ours = " ".join(mpi.Get_library_version().split()), _native.mpi_version()
    if not theirs.startswith(ours) or mpi.Is_initialized() != _native.mpi_has_started():
        raise RuntimeError(
            f"mpi4py has loaded another MPI library ({theirs[:40]}) than vastfft was built against ({ours})\n"
            "help: install both with the same mpicc: pip install --no-binary mpi4py mpi4py"
        )


@functools.cache
def _end_mpi_at_exit() -> None:
    process, report, has_failed = os.getpid(), sys.excepthook, False

    def note_failure(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        nonlocal has_failed
        # At a prompt, the program goes on.
        has_failed = not hasattr(sys, "ps1")
        report(kind, error, trace)

    def end() -> None:
        if os.getpid() != process:
            return
        try:
            if has_failed:
                sys.stdout.flush()
            else:
                _await_background()
        finally:
            _native.end_mpi(has_failed)

    sys.excepthook = note_failure
    atexit.register(end)
