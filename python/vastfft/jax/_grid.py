"""Which device holds which block of an array.

An axis of n values that is split w ways has ⌈n/w⌉ on every device, so the last blocks may end in padding.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from ._internals import GSPMDSharding, OpSharding

# The one axis of the mesh that collectives run on. It has all devices, in the program's order.
DEVICES = "vastfft_devices"


def block_length(length: int, ways: int) -> int:
    return -(-length // ways)


@dataclass(frozen=True)
class Split:
    """The groups of devices that share the lines along one axis, each in the order of its blocks."""

    groups: NDArray[Any]

    @property
    def ways(self) -> int:
        return int(self.groups.shape[1])

    def all_to_all(self, block: jax.Array, *, cut: int, joined: int) -> jax.Array:
        if self.ways == 1:
            return block
        cut, joined, groups = cut % block.ndim, joined % block.ndim, self.groups.tolist()
        exchanged: jax.Array = jax.lax.all_to_all(block, DEVICES, cut, joined, axis_index_groups=groups, tiled=True)
        return exchanged

    def indices(self, length: int) -> jax.Array:
        """The global indices of this device's block, along an axis of this length."""
        count = block_length(length, self.ways)
        local = jnp.arange(count, dtype=np.int32)
        if self.ways == 1:
            return local
        places = (np.argsort(self.groups, axis=None) % self.ways).astype(np.int32)
        return jnp.asarray(places)[jax.lax.axis_index(DEVICES)] * count + local


@dataclass(frozen=True)
class Grid:
    """The devices' numbers, with an axis for each of the array's, after a first one for replicas."""

    numbers: NDArray[Any]

    @staticmethod
    def whole(ndim: int, devices: int = 1) -> Grid:
        return Grid(np.arange(devices).reshape(-1, *[1] * ndim))

    @staticmethod
    def of(sharding: jax.sharding.Sharding, ndim: int) -> Grid:
        tiling = sharding._to_xla_hlo_sharding(ndim)
        if not tiling.is_tiled():
            return Grid.whole(ndim, sharding.num_devices)
        numbers = np.reshape(tiling.tile_assignment_devices(), (*tiling.tile_assignment_dimensions()[:ndim], -1))
        return Grid(np.moveaxis(numbers, -1, 0))

    def sharding(self, devices: Sequence[Any]) -> Any:
        if self.numbers.size == len(self.numbers):
            return GSPMDSharding.get_replicated(tuple(devices))
        tiling, numbers = OpSharding(), np.moveaxis(self.numbers, 0, -1)
        tiling.type = OpSharding.Type.OTHER
        tiling.replicate_on_last_tile_dim = len(self.numbers) > 1
        tiling.tile_assignment_dimensions = list(numbers.shape if len(self.numbers) > 1 else self.ways)
        tiling.tile_assignment_devices = numbers.ravel().tolist()
        return GSPMDSharding(devices, tiling)

    @property
    def ways(self) -> tuple[int, ...]:
        return tuple(self.numbers.shape[1:])

    def split(self, axis: int) -> Split:
        """Axes are counted from the end."""
        return Split(np.moveaxis(self.numbers, axis, -1).reshape(-1, self.ways[axis]))

    def moved(self, destinations: dict[int, int]) -> Grid:
        """With the split of each of these axes on another of them."""
        return Grid(np.moveaxis(self.numbers, list(destinations), list(destinations.values())))

    def leading(self, count: int) -> Grid:
        """For an array that has the first axes of this one, and then one that is whole."""
        numbers = np.moveaxis(self.numbers, range(1, count + 1), range(-count, 0))
        return Grid(numbers.reshape(-1, *self.ways[:count], 1))

    def send(self, block: jax.Array, target: Grid) -> jax.Array:
        """Hands each block to the device that has it in another grid of this shape."""
        pairs = list(zip(self.numbers.ravel().tolist(), target.numbers.ravel().tolist(), strict=True))
        received: jax.Array = jax.lax.ppermute(block, DEVICES, pairs)
        return received

    def cleared(self, block: jax.Array, shape: Sequence[int]) -> jax.Array:
        """With zeros in its padding, where XLA may have left anything."""
        for axis in range(-len(shape), 0):
            if shape[axis] % self.ways[axis]:
                is_value = self.split(axis).indices(shape[axis]) < shape[axis]
                block = jnp.where(is_value.reshape(-1, *[1] * (-1 - axis)), block, 0)
        return block
