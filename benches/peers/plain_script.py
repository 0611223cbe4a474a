"""What users write today: plain_script.py IN OUT for a spectrum, and with WAVELENGTH PITCH DISTANCE to propagate."""

import json
import resource
import sys

import h5py
import numpy as np
import scipy.fft

WORKERS = 2
PAD = 2


def propagate(field: np.ndarray, wavelength: float, pitch: float, distance: float) -> np.ndarray:
    padded = [PAD * length for length in field.shape]
    spectrum = scipy.fft.fft2(field, padded, workers=WORKERS)
    down, across = (scipy.fft.fftfreq(length, pitch) for length in padded)
    phase = 2 * np.pi * distance * np.sqrt(wavelength**-2 - down[:, None] ** 2 - across**2)
    spectrum *= np.exp(1j * phase)
    result: np.ndarray = scipy.fft.ifft2(spectrum, overwrite_x=True, workers=WORKERS)
    return result[: field.shape[0], : field.shape[1]]


def main() -> None:
    source, target, *light = sys.argv[1:]
    with h5py.File(source) as file:
        field = file["data"][...]
    result = propagate(field, *map(float, light)) if light else scipy.fft.fftn(field, overwrite_x=True, workers=WORKERS)
    with h5py.File(target, "w") as file:
        file["data"] = result
    print(json.dumps({"peak_bytes": 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss}))


if __name__ == "__main__":
    main()
