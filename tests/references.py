"""The operations as NumPy and SciPy compute them, in double precision, straight from their definitions."""

import numpy as np
import scipy.fft
import scipy.signal
from harness import widened

WINDOWS = [None, "ngp", "cic", "tsc", "pcs"]


def convolve(array, kernel, mode="full", axes=None):
    array, kernel = widened(array), widened(kernel)
    if mode != "circular":
        return scipy.signal.fftconvolve(array, kernel, mode, axes)
    axes = range(array.ndim) if axes is None else axes
    spectra = [scipy.fft.fftn(one, [array.shape[axis] for axis in axes], axes) for one in (array, kernel)]
    result = scipy.fft.ifftn(spectra[0] * spectra[1], axes=axes)
    return result if np.iscomplexobj(array) or np.iscomplexobj(kernel) else result.real


def resample(array, shape, axes=None):
    array = widened(array)
    for length, axis in zip(shape, range(-len(shape), 0) if axes is None else axes, strict=True):
        array = scipy.signal.resample(array, length, axis=axis)
    return array


def propagate(field, wavelength, pitch, distance, pad=2, band_limit=True):
    rows, columns = field.shape[-2:]
    padded = [int(pad * length + 0.5) for length in (rows, columns)]
    fy, fx = np.meshgrid(*(scipy.fft.fftfreq(length, pitch) for length in padded), indexing="ij", sparse=True)
    square = wavelength**-2 - fx**2 - fy**2
    root = 2 * np.pi * np.sqrt(abs(square))
    transfer = np.where(square >= 0, np.exp(1j * distance * root), np.exp(-abs(distance) * root))
    for f, length in zip((fy, fx), padded, strict=True):
        if band_limit:
            transfer *= abs(f) <= 1 / (wavelength * np.hypot(2 * distance / (length * pitch), 1))
    return scipy.fft.ifft2(scipy.fft.fft2(widened(field), padded) * transfer)[..., :rows, :columns]


def power(field, box, window=None):
    """The columns k, power and modes. The sides must be in ratios that doubles hold exactly."""
    sides = np.broadcast_to(box, field.ndim)
    numbers = np.meshgrid(*(np.rint(scipy.fft.fftfreq(n) * n) for n in field.shape), indexing="ij", sparse=True)
    delta = scipy.fft.fftn(widened(field)) / field.size
    for n, length in zip(numbers, field.shape, strict=True):
        delta /= np.sinc(n / length) ** WINDOWS.index(window)
    k = np.sqrt(sum((n * max(sides) / side) ** 2 for n, side in zip(numbers, sides, strict=True))).ravel()
    rows = slice(1, int(min(np.array(field.shape) / 2 * max(sides) / sides)))
    k_sum, power_sum, modes = (np.bincount(k.astype(int), by)[rows] for by in (k, abs(delta.ravel()) ** 2, None))
    return np.array([k_sum / modes * 2 * np.pi / max(sides), power_sum / modes * np.prod(sides), modes])


def table(path):
    """The columns of a power spectrum's file."""
    with open(path) as file:
        assert file.readline() == "k,power,modes\n"
        return np.loadtxt(file, delimiter=",", ndmin=2).T
