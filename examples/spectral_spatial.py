"""Projections of a spectral-spatial image, the fast way and the direct one.  usage: spectral_spatial.py B N GRADIENTS

The image has a spectrum of B samples in each of N³ voxels. A gradient g shifts the spectrum of the voxel at r by g·r
samples, and its projection is the sum of all the shifted spectra.
"""

import sys
import time

import numpy as np
import scipy.fft
import vastfft

# The frequencies that go through one stacked transform.
STACK = 8


def points_of(frequencies: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """At a frequency of f cycles per sample, a shift by g·r is the phase 2π f g·r: a mode r at the point 2π f g."""
    return np.reshape(2 * np.pi * frequencies[:, None, None] * gradients, (-1, 3))


def project(image: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """An FFT along the spectral axis, after which each frequency needs only its own points."""
    spectra, frequencies = scipy.fft.rfft(image, axis=0, workers=-1), scipy.fft.rfftfreq(len(image))
    plan = vastfft.NufftPlan(image.shape[1:], spectra.dtype, stack=STACK)
    projected = np.empty((len(frequencies), len(gradients)), spectra.dtype)
    for first in range(0, len(frequencies), STACK):
        band = slice(first, first + STACK)
        plan.set_points(points_of(frequencies[band], gradients))
        values = plan.type2(spectra[band])
        projected[band] = np.einsum("ffg->fg", values.reshape(len(values), len(values), -1))
    return np.asarray(scipy.fft.irfft(projected, len(image), axis=0, workers=-1))


def project_directly(image: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    """A transform of each spectral sample's volume at the points of all frequencies, and then their sum."""
    frequencies = scipy.fft.rfftfreq(len(image))
    plan = vastfft.NufftPlan(image.shape[1:], np.result_type(image, np.complex64), stack=STACK)
    plan.set_points(points_of(frequencies, gradients))
    projected = np.zeros((len(frequencies), len(gradients)), plan.dtype)
    for first in range(0, len(image), STACK):
        values = plan.type2(image[first : first + STACK]).reshape(-1, *projected.shape)
        phases = np.exp(-2j * np.pi * np.outer(first + np.arange(len(values)), frequencies))
        projected += np.einsum("bf,bfg->fg", phases.astype(plan.dtype), values)
    return np.asarray(scipy.fft.irfft(projected, len(image), axis=0, workers=-1))


def main() -> None:
    samples, side, count = map(int, sys.argv[1:])
    random = np.random.default_rng(0)
    image, gradients = random.random((samples, side, side, side), np.float32), random.uniform(-1, 1, (count, 3))
    scipy.fft.set_global_backend(vastfft.scipy_backend)
    results = []
    for way in (project, project_directly):
        began = time.perf_counter()
        results.append(way(image, gradients))
        print(f"{way.__name__}: {time.perf_counter() - began:.2f} s")
    fast, direct = (result - result.mean() for result in results)
    print(f"they differ by {np.linalg.norm(fast - direct) / np.linalg.norm(direct):.1e}")


if __name__ == "__main__":
    main()
