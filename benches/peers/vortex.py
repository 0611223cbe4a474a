"""The method of examples/turbulence.py on mpi4py-fft, which takes one component at a time.  usage: N STEPS"""

import sys
import time

import numpy as np
from mpi4py import MPI
from mpi4py_fft import PFFT

n, steps, viscosity, dt, world = int(sys.argv[1]), int(sys.argv[2]), 0.000625, 0.01, MPI.COMM_WORLD
coarse, fine = (PFFT(world, [n] * 3, dtype=float, grid=(-1,), padding=padding) for padding in (False, [1.5] * 3))
frequencies = np.fft.fftfreq(n, 1 / n), np.fft.fftfreq(n, 1 / n), np.fft.rfftfreq(n, 1 / n)
k = np.ix_(*(axis[mine] for axis, mine in zip(frequencies, coarse.local_slice(True), strict=True)))
squares = k[0] ** 2 + k[1] ** 2 + k[2] ** 2
damping, inverse_squares = viscosity * squares, 1 / np.maximum(squares, 1)
is_kept = (abs(k[0]) < n // 2) & (abs(k[1]) < n // 2) & (k[2] < n // 2)
x, y, z = (index * 2 * np.pi / n for index in np.ogrid[coarse.local_slice(False)])
velocity = np.sin(x) * np.cos(y) * np.cos(z), -np.cos(x) * np.sin(y) * np.cos(z), 0 * x * y * z
spectrum = np.stack([coarse.forward(component).copy() for component in velocity])
start, end, slope = (np.empty_like(spectrum) for _ in range(3))
product = fine.forward.input_array
u, w = np.empty((2, 3, *product.shape))

world.Barrier()
began = time.perf_counter()
for _ in range(steps):
    start[...] = end[...] = spectrum
    for weight, ahead in zip((1 / 6, 1 / 3, 1 / 3, 1 / 6), (0.5, 0.5, 1, 0), strict=True):
        for i in range(3):
            fine.backward(spectrum[i], u[i])
            fine.backward(1j * (k[i - 2] * spectrum[i - 1] - k[i - 1] * spectrum[i - 2]), w[i])
        for i in range(3):
            np.multiply(u[i - 2], w[i - 1], out=product)
            product -= u[i - 1] * w[i - 2]
            np.multiply(fine.forward(), is_kept, out=slope[i])
        pressure = (k[0] * slope[0] + k[1] * slope[1] + k[2] * slope[2]) * inverse_squares
        for i in range(3):
            slope[i] -= k[i] * pressure + damping * spectrum[i]
        end += weight * dt * slope
        spectrum[...] = start + ahead * dt * slope if ahead else end
seconds = world.allreduce(time.perf_counter() - began, MPI.MAX) / steps
energy = world.allreduce(np.sum(np.where(k[2] == 0, 0.5, 1) * abs(spectrum) ** 2))
if world.rank == 0:
    print(f"energy {energy:.15f}, {seconds:.4f} s a step")
