"""What users write today for a lens's focus: lens_script.py OUT SIDE WAVELENGTH PITCH WAIST FOCAL_LENGTH WINDOW."""

import json
import resource
import sys

import h5py
import numpy as np
from plain_script import propagate


def main() -> None:
    target, side, window = sys.argv[1], int(sys.argv[2]), int(sys.argv[7])
    wavelength, pitch, waist, focal_length = map(float, sys.argv[3:7])
    x = (np.arange(side) - side // 2) * pitch
    squares = x[:, None] ** 2 + x**2
    field = (np.exp(-squares / waist**2) * (squares < (1.5 * waist) ** 2)).astype(np.complex64)
    field *= np.exp(-2j * np.pi * np.sqrt(squares + focal_length**2) / wavelength)
    del squares
    middle = slice((side - window) // 2, (side + window) // 2)
    with h5py.File(target, "w") as file:
        file["data"] = np.abs(propagate(field, wavelength, pitch, focal_length)[middle, middle]) ** 2
    print(json.dumps({"peak_bytes": 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss}))


if __name__ == "__main__":
    main()
