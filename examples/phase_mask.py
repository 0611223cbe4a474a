"""Designs a phase mask that shapes a Gaussian beam into a flower, by gradient descent on a sharded field.

    pip install "vastfft[jax]" optax pillow
    python phase_mask.py [SIDE [STEPS [PICTURE]]]

The field, the mask, the gradient and the optimiser's state are all split by rows. Only the picture is gathered.
"""

import argparse
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
import vastfft.jax as vj
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from PIL import Image

parser = argparse.ArgumentParser()
parser.add_argument("side", nargs="?", type=int, default=384, help="samples, a multiple of the number of devices")
parser.add_argument("steps", nargs="?", type=int, default=200)
parser.add_argument("picture", nargs="?", default="phase_mask.png")
options = parser.parse_args()

jax.config.update("jax_num_cpu_devices", 4)  # Where there are no others.
mesh = Mesh(jax.devices(), ("rows",))
by_rows, replicated = NamedSharding(mesh, PartitionSpec("rows")), NamedSharding(mesh, PartitionSpec())

WAVELENGTH, PITCH = 633e-9, 8e-6
DISTANCE = 1.5 * options.side * PITCH**2 / WAVELENGTH
optimiser = optax.adam(0.2)


@functools.partial(jax.jit, out_shardings=by_rows)
def scene() -> tuple[jax.Array, jax.Array]:
    """The amplitudes of the beam and of the target, each with a power of 1."""
    x = jnp.linspace(-1, 1, options.side)
    radius, angle = jnp.hypot(x, x[:, None]), jnp.arctan2(x, -x[:, None])
    beam = jnp.exp(-((radius / 0.55) ** 2))
    target = jnp.exp(-(((radius - 0.55 - 0.2 * jnp.cos(5 * angle)) / 0.04) ** 2)) + jnp.exp(-((radius / 0.12) ** 4))
    return beam / jnp.linalg.norm(beam), target / jnp.linalg.norm(target)


def amplitude(phase: jax.Array, beam: jax.Array) -> jax.Array:
    return abs(vj.propagate(beam * jnp.exp(1j * phase), wavelength=WAVELENGTH, pitch=PITCH, distance=DISTANCE))


@jax.jit
def step(phase: jax.Array, state: Any, beam: jax.Array, target: jax.Array) -> tuple[Any, Any, jax.Array]:
    """The overlap is 1 if all the light lies as the target's does."""
    loss, gradient = jax.value_and_grad(lambda phase: -jnp.sum(amplitude(phase, beam) * target))(phase)
    # Adam would take a gradient that falls with the number of samples for noise.
    updates, state = optimiser.update(gradient * phase.size, state)
    return optax.apply_updates(phase, updates), state, loss**2


@functools.partial(jax.jit, out_shardings=replicated)
def picture(phase: jax.Array, beam: jax.Array) -> jax.Array:
    """The mask beside the intensity, at most 512 pixels high."""
    stride = -(-options.side // 512)
    intensity = amplitude(phase, beam) ** 2
    panels = [phase / (2 * jnp.pi) % 1, intensity / intensity.max()]
    return (255 * jnp.hstack([panel[::stride, ::stride] for panel in panels])).astype(jnp.uint8)


beam, target = scene()
phase = jnp.zeros_like(beam)
state = optimiser.init(phase)
for number in range(options.steps):
    phase, state, overlap = jax.block_until_ready(step(phase, state, beam, target))
    if number % 50 == 0 or number == options.steps - 1:
        print(f"step {number}: overlap {overlap:.3f}")
print(f"each of {mesh.size} devices holds {phase.sharding.shard_shape(phase.shape)} of the mask")
Image.fromarray(np.asarray(picture(phase, beam))).save(options.picture)
