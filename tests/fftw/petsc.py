"""Multiplies by PETSc's FFT matrices, and prints the largest error against NumPy.

    mpirun -n 3 python petsc.py LIBRARY

PETSc is loaded as an interpreter loads a module, so that FFTW's libraries are out of others' sight.
"""

import ctypes
import sys
from ctypes import POINTER, byref, c_double, c_int, c_void_p

import numpy as np

petsc = ctypes.CDLL(sys.argv[1])


def call(name, *arguments):
    assert getattr(petsc, name)(*arguments) == 0, name


def values(vector):
    """This rank's values, and the index of the first."""
    start, end, address = c_int(), c_int(), POINTER(c_double)()
    call("VecGetOwnershipRange", vector, byref(start), byref(end))
    call("VecGetArray", vector, byref(address))
    array = np.ctypeslib.as_array(address, [2 * (end.value - start.value)]).view(complex)
    call("VecRestoreArray", vector, byref(address))
    return array, start.value


def error(shape):
    matrix, natural, signal, spectrum, back = (c_void_p() for _ in range(5))
    world = c_void_p.in_dll(petsc, "PETSC_COMM_WORLD")
    call("MatCreateFFT", world, len(shape), (c_int * len(shape))(*shape), b"fftw", byref(matrix))
    call("MatCreateVecsFFTW", matrix, byref(signal), byref(spectrum), byref(back))
    # The first product plans, which may overwrite the vectors.
    call("MatMult", matrix, signal, spectrum)
    call("MatMultTranspose", matrix, spectrum, back)
    whole = np.random.default_rng(1).normal(size=(*shape, 2)).view(complex)[..., 0]
    call("VecCreateMPI", world, -1, whole.size, byref(natural))
    mine, start = values(natural)
    mine[:] = whole.flat[start : start + mine.size]
    call("VecScatterPetscToFFTW", matrix, natural, signal)
    call("MatMult", matrix, signal, spectrum)
    call("MatMultTranspose", matrix, spectrum, back)
    errors = []
    # In one dimension, PETSc gathers only what is laid out as a backward transform leaves it.
    for vector, truth in [(back, whole * whole.size), (spectrum, np.fft.fftn(whole))][: len(shape)]:
        call("VecScatterFFTWToPetsc", matrix, vector, natural)
        errors.append(np.abs(mine - truth.flat[start : start + mine.size]).max() / np.abs(truth).max())
    call("MatDestroy", byref(matrix))
    return max(errors)


call("PetscInitializeNoArguments")
sys.stdout.write(f"{max(map(error, [(360,), (30, 22), (12, 10, 9), (6, 5, 4, 7)]))}\n")
call("PetscFinalize")
