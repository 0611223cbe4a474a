"""Fourier transforms of arrays too large for one machine, over MPI.

`Plan` and `NufftPlan` transform arrays that are spread over the ranks, `files` works from file to file,
`scipy_backend` runs `scipy.fft` on the same kernels, and `vastfft.jax` transforms JAX's sharded arrays.
Importing the package does not start MPI.
"""

from . import files, scipy_backend
from ._native import __version__
from ._nufft import NufftPlan
from ._plan import Array, Estimate, Plan, estimate
from ._ranks import Ranks
from ._reshape import Reshape

__all__ = [
    "Array",
    "Estimate",
    "NufftPlan",
    "Plan",
    "Ranks",
    "Reshape",
    "__version__",
    "estimate",
    "files",
    "scipy_backend",
]
