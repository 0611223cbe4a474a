"""Propagates a Gaussian beam whose padded spectrum is far larger than memory, and compares it with the closed form.

    python launch/large_beam.py FOLDER

The default size, 30000 with --pad 4, has a spectrum of 115 GB and needs 44 GB of disk in FOLDER. It needs NumPy.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

WAVELENGTH = 633e-9
PITCH = 50e-6
WAIST = 12 * PITCH
PAD = 4
# The closed form is paraxial, which at the default size puts it about 1e-5 from the exact field.
TOLERANCE = 5e-5
ROWS_AT_A_TIME = 250


def beam(size: int, centre: float, distance: float) -> NDArray[np.complex128]:
    """The beam along one axis. The field is the outer product of two of these, times the phase of a plane wave."""
    spread = 1 + 1j * distance * WAVELENGTH / (np.pi * WAIST**2)
    x = (np.arange(size) - centre * size) * PITCH
    return np.asarray(np.exp(-((x / WAIST) ** 2) / spread) / np.sqrt(spread), np.complex128)


def factors(size: int, distance: float) -> tuple[NDArray[np.complex128], NDArray[np.complex128]]:
    """Off the centre by different amounts, so that a mirrored or transposed result is wrong."""
    phase = np.exp(2j * np.pi * (distance / WAVELENGTH % 1))
    return phase * beam(size, 0.46, distance), beam(size, 0.53, distance)


def write_waist(path: Path, size: int) -> None:
    down, across = factors(size, 0)
    field = np.lib.format.open_memmap(path, "w+", np.complex64, (size, size))
    for row in np.flatnonzero(down.astype(np.complex64)):
        field[row] = down[row] * across
    field.flush()


def relative_error(path: Path, size: int, distance: float) -> float:
    down, across = factors(size, distance)
    squares = 0.0
    for first in range(0, size, ROWS_AT_A_TIME):
        rows = slice(first, first + ROWS_AT_A_TIME)
        difference = np.load(path, mmap_mode="r")[rows] - np.outer(down[rows], across)
        squares += float(np.vdot(difference, difference).real)
    return float(np.sqrt(squares) / np.linalg.norm(down) / np.linalg.norm(across))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="where the files are kept until the end")
    parser.add_argument("--size", type=int, default=30000, help="the field's side, 500 or more")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--memory", default="1GiB", help="each rank's cap")
    options = parser.parse_args()
    # Just short of the critical distance, past which the window would be narrower.
    distance = 0.015 * options.size
    program = os.environ.get("VASTFFT", Path(__file__).resolve().parent.parent / "target/release/vastfft")
    launcher = ["mpirun", "-n", str(options.ranks)] if options.ranks > 1 else []
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        waist, result = Path(folder, "waist.npy"), Path(folder, "result.npy")
        write_waist(waist, options.size)
        flags = f"--wavelength {WAVELENGTH} --pitch {PITCH} --distance {distance} --pad {PAD} --json".split()
        command = [*launcher, str(program), "propagate", str(waist), str(result), *flags, "--memory", options.memory]
        report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
        error = relative_error(result, options.size, distance)
    print(json.dumps(report | {"spectrum_bytes": 8 * (PAD * options.size) ** 2, "error": error}, indent=2))
    if not error < TOLERANCE:
        sys.exit(f"the result is {error:.1e} from the closed form, and the limit is {TOLERANCE}")


if __name__ == "__main__":
    main()
