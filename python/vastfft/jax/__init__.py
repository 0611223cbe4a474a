"""Differentiable transforms for JAX.

`fftn`, `ifftn`, `rfftn`, `irfftn` and `propagate` take and return global arrays, however they are sharded, and gather
nothing. They need no MPI launcher. `forward`, `inverse`, `adjoint` and `sum` are for programs in which each MPI rank
has its own part of an array.
"""

try:
    import jax  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("vastfft.jax needs JAX: pip install jax", name="jax") from error

from ._fft import fftn, ifftn, irfftn, rfftn
from ._per_rank import adjoint, forward, inverse, sum
from ._propagate import propagate

__all__ = ["adjoint", "fftn", "forward", "ifftn", "inverse", "irfftn", "propagate", "rfftn", "sum"]
