"""The Taylor-Green vortex: pseudo-spectral, RK4, with the 3/2 rule.  usage: turbulence.py N STEPS [SERIES.h5]"""

import sys
import time

import numpy as np
import vastfft
from numpy.typing import NDArray

n, steps, viscosity, dt = int(sys.argv[1]), int(sys.argv[2]), 0.000625, 0.01
coarse = vastfft.Plan((3, n, n, n), float, axes=(1, 2, 3), whole=0, norm="forward", layout="transposed")
padded, box = (3, *[3 * n // 2] * 3), coarse.spectrum_slices
fine = vastfft.Plan(padded, float, axes=(1, 2, 3), whole=0, norm="forward", modes=(n, n, n), spectrum_box=box)
k = np.concatenate(np.broadcast_arrays(*(coarse.wavenumbers(axis, 2 * np.pi / n) for axis in (1, 2, 3))))
squares = (k**2).sum(0)
ik, damping, unit = 1j * k, viscosity * squares, k / np.sqrt(np.where(squares > 0, squares, 1))
x, y, z = (index * 2 * np.pi / n for index in np.ogrid[coarse.slices[1:]])
velocity = np.sin(x) * np.cos(y) * np.cos(z), -np.cos(x) * np.sin(y) * np.cos(z), 0 * x * y * z
spectrum = coarse.forward(np.stack(velocity))
start, end, slope = (np.empty_like(spectrum) for _ in range(3))
u, w = fine.inverse(spectrum), fine.inverse(spectrum)


def cross(a: NDArray[np.inexact], b: NDArray[np.inexact], out: NDArray[np.inexact]) -> NDArray[np.inexact]:
    for i in range(a.shape[1]):  # a plane at a time stays in cache
        (a0, a1, a2), (b0, b1, b2) = a[:, i], b[:, i]
        out[0, i], out[1, i], out[2, i] = a1 * b2 - a2 * b1, a2 * b0 - a0 * b2, a0 * b1 - a1 * b0
    return out


began = time.perf_counter()
for step in range(1, steps + 1):
    start[...] = end[...] = spectrum
    for weight, ahead in zip((1 / 6, 1 / 3, 1 / 3, 1 / 6), (0.5, 0.5, 1, 0), strict=True):
        fine.inverse(spectrum, out=u)
        fine.inverse(cross(ik, spectrum, slope), out=w)
        fine.forward(cross(u, w, w), out=slope)
        for i in range(slope.shape[1]):  # the pressure takes away what lies along k
            s = slope[:, i] - unit[:, i] * (unit[:, i] * slope[:, i]).sum(0) - damping[i] * spectrum[:, i]
            end[:, i] += weight * dt * s
            spectrum[:, i] = start[:, i] + ahead * dt * s if ahead else end[:, i]
    if len(sys.argv) > 3 and (step % 100 == 0 or step == steps):
        vorticity, name = coarse.empty(spectrum=True), f"{sys.argv[3]}:/vorticity/{step}"
        vorticity.local = cross(ik, spectrum, slope)
        coarse.write(name, coarse.inverse(vorticity), append=True, overwrite=True, attrs={"time": step * dt})
seconds = coarse.ranks.max(time.perf_counter() - began) / max(steps, 1)
energy = coarse.ranks.sum(np.sum(np.where(k[2] == 0, 0.5, 1) * abs(spectrum) ** 2))
if coarse.ranks.rank == 0:
    print(f"energy {energy:.15f}, {seconds:.4f} s a step")
