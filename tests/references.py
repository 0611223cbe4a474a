"""The operations as NumPy and SciPy compute them, in double precision, straight from their definitions."""

import numpy as np
import scipy.fft
import scipy.signal
import scipy.special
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


def placed(kernel, axes, ndim):
    """A kernel that has only the listed axes, among all of an array's."""
    return np.moveaxis(kernel.reshape(kernel.shape + (1,) * (ndim - kernel.ndim)), range(kernel.ndim), axes)


def correlate(array, kernel, mode="full", axes=None):
    axes = range(array.ndim) if axes is None else axes
    if mode != "circular":
        return convolve(array, np.flip(kernel, axes).conj(), mode, axes)
    spectra = [scipy.fft.fftn(widened(one), [array.shape[axis] for axis in axes], axes) for one in (array, kernel)]
    result = scipy.fft.ifftn(spectra[0] * spectra[1].conj(), axes=axes)
    return result if np.iscomplexobj(array) or np.iscomplexobj(kernel) else result.real


def zoom(array, bands, counts, axes, spacing=1):
    for band, count, axis in zip(bands, counts, axes, strict=True):
        array = scipy.signal.zoom_fft(widened(array), band, count, fs=1 / spacing, axis=axis)
    return array


def welch(array, segment, axis=-1, spacing=1, overlap=None, taper="hann", keep_segments=False):
    """The frequencies, the times if the segments are kept, and the densities."""
    estimate = scipy.signal.spectrogram if keep_segments else scipy.signal.welch
    overlap = segment // 2 if overlap is None else overlap
    return estimate(
        widened(array), 1 / spacing, taper, segment, overlap, return_onesided=np.isrealobj(array), axis=axis
    )


def resample(array, shape, axes=None):
    array = widened(array)
    for length, axis in zip(shape, range(-len(shape), 0) if axes is None else axes, strict=True):
        array = scipy.signal.resample(array, length, axis=axis)
    return array


def critical_distance(length, wavelength, pitch):
    cosine = np.sqrt(max(1 - (wavelength / (2 * pitch)) ** 2, 0))
    return max(2 * length * pitch**2 / wavelength * cosine, 4 * pitch) if length > 1 else np.inf


def transfer_function(padded, wavelength, pitch, distance):
    fy, fx = np.meshgrid(*map(scipy.fft.fftfreq, padded, np.broadcast_to(pitch, 2)), indexing="ij", sparse=True)
    return np.exp(2j * np.pi * distance * np.emath.sqrt(wavelength**-2 - fx**2 - fy**2))


def propagate(field, wavelength, pitch, distance, pad=2, band_limit=True):
    """The three regimes of docs/optics.md, with the whole padded kernel."""
    shape, k, z = field.shape[-2:], 2 * np.pi / wavelength, abs(distance)
    pitch = np.broadcast_to(pitch, 2)
    critical = np.array([critical_distance(shape[axis], wavelength, pitch[axis]) for axis in (0, 1)])
    is_free = band_limit and pad > 1
    if is_free and z > min(critical) * (pad - 1):
        pad = max(pad, 2)
    past = z > critical * pad / 2 if is_free else [False, False]
    padded = [int(pad * length + 0.5) if length > 1 else 1 for length in shape]
    offsets = [scipy.fft.fftfreq(padded[axis]) * padded[axis] * pitch[axis] for axis in (0, 1)]
    if all(past):
        r = np.sqrt(offsets[0][:, None] ** 2 + offsets[1] ** 2 + z**2)
        spectrum = scipy.fft.fft2(pitch.prod() * z * (1 / r - 1j * k) * np.exp(1j * k * r) / (2 * np.pi * r**2))
    elif any(past):
        short = int(past[1])
        rho = np.hypot(offsets[short], z)[:, None]
        kappa = np.emath.sqrt(k**2 - (2 * np.pi * scipy.fft.fftfreq(padded[1 - short], pitch[1 - short])) ** 2)
        spectrum = scipy.fft.fft(
            pitch[short] * 1j * kappa * z * scipy.special.hankel1(1, kappa * rho) / (2 * rho), axis=0
        )
        spectrum = spectrum.T if short else spectrum
    else:
        spectrum = transfer_function(padded, wavelength, pitch, z)
    spectrum = spectrum.conj() if distance < 0 else spectrum
    return scipy.fft.ifft2(scipy.fft.fft2(widened(field), padded) * spectrum)[..., : shape[0], : shape[1]]


def power(field, box, window=None, axes=None, over="mean", taper=None, cross=None, bins=None):
    """The columns k, power and modes. With no bins, the sides must be in ratios that doubles hold exactly."""
    axes = list(range(field.ndim)) if axes is None else axes
    shape, sides = np.array(field.shape)[axes], np.broadcast_to(box, len(axes))
    numbers = np.meshgrid(*(np.rint(scipy.fft.fftfreq(n) * n) for n in shape), indexing="ij", sparse=True)

    def delta(values):
        values = np.moveaxis(widened(values), axes, range(-len(axes), 0)).reshape(-1, *shape)
        for n in numbers if taper else []:
            weights = scipy.signal.get_window(taper, n.size).reshape(n.shape)
            values = values * weights / np.sqrt(np.mean(weights**2))
        values = scipy.fft.fftn(values, axes=range(1, values.ndim), norm="forward")
        for n in numbers:
            values /= np.sinc(n / n.size) ** WINDOWS.index(window)
        return values

    products = getattr(np, over)((delta(field) * delta(field if cross is None else cross).conj()).real, axis=0).ravel()
    fundamental = 2 * np.pi / max(sides)
    k = np.sqrt(sum((n * max(sides) / side) ** 2 for n, side in zip(numbers, sides, strict=True))).ravel()
    edges = np.arange(1, int(min(shape / 2 * max(sides) / sides)) + 1) if bins is None else np.divide(bins, fundamental)
    rows = np.digitize(k, edges)
    sums = np.array([np.bincount(rows, by, len(edges) + 1)[1:-1] for by in (k, products, None)])
    k_sum, power_sum, modes = sums[:, sums[2] > 0]
    return np.array([k_sum / modes * fundamental, power_sum / modes * np.prod(sides), modes])


def table(path):
    """The columns of a power spectrum's file."""
    with open(path) as file:
        assert file.readline() == "k,power,modes\n"
        return np.loadtxt(file, delimiter=",", ndmin=2).T
