"""Poisson's equation in a channel, by finite differences on bricks with halos.  usage: channel.py N [SOLUTION.h5]

x and y are periodic, and the walls at z = 0 and 1 let nothing through. The values lie at the centres of the cells.
"""

import math
import sys

import numpy as np
import vastfft

n, ranks = int(sys.argv[1]), vastfft.Ranks()
shape, h = (n, n, n), 1 / n

# A solver's own decomposition: the ranks' prime factors are dealt out over the three axes.
counts, left = [1, 1, 1], ranks.size
while left > 1:
    factor = next(factor for factor in range(2, left + 1) if left % factor == 0)
    counts[counts.index(min(counts))] *= factor
    left //= factor
place = np.unravel_index(ranks.rank, counts)
brick = [range(n * at // count, n * (at + 1) // count) for at, count in zip(place, counts, strict=True)]

plan = vastfft.Plan(shape, float, kind=("fft", "rfft", "dct"), box=brick)
halos = vastfft.Reshape(shape, float, brick, [range(part.start - 1, part.stop + 1) for part in brick])
x, y, z = ((index + 0.5) * h for index in np.ogrid[plan.slices])
exact = np.sin(2 * np.pi * x) * np.cos(4 * np.pi * y) * np.cos(np.pi * z)
source = -21 * np.pi**2 * exact

# Each Fourier or cosine mode is an eigenvector of the seven-point Laplacian.
eigenvalues = -sum((2 / h * np.sin(plan.wavenumbers(axis, h) * h / 2)) ** 2 for axis in range(3))
p = np.zeros([len(part) + 2 for part in brick])
inner = p[1:-1, 1:-1, 1:-1]
plan.inverse(plan.forward(source) / np.where(eigenvalues < 0, eigenvalues, np.inf), out=inner)

halos(inner, out=p)
if brick[2].start == 0:
    p[:, :, 0] = p[:, :, 1]
if brick[2].stop == n:
    p[:, :, -1] = p[:, :, -2]
laplacian = sum(np.roll(p, shift, axis) - p for axis in range(3) for shift in (-1, 1)) / h**2
residual = ranks.max(np.max(abs(np.asarray(laplacian)[1:-1, 1:-1, 1:-1] - source), initial=0))
error = math.sqrt(ranks.sum(np.sum((inner - exact) ** 2)) / n**3)
if len(sys.argv) > 2:
    solution = plan.empty()
    solution.local = inner
    plan.write(sys.argv[2], solution)
if ranks.rank == 0:
    print(f"error {error:.4e}, residual {residual:.1e}")
