"""Exchanges that make a split axis whole, a band at a time, so that only a few bands need room.

The devices that share an axis deal out its lines by their place along another axis, the *host*.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp

from ._grid import Split, block_length
from ._local import resized

# A block is cut in this many bands, unless they would be smaller than this.
_BANDS = 32
_SMALLEST_BAND_BYTES = 1 << 18

Work = Callable[..., jax.Array]


def round_trip(split: Split, axis: int, host: int, work: Work, *blocks: jax.Array) -> jax.Array:
    """Shows `work` whole lines of each block along `axis`, and sends its result back. The split stays as it is."""

    def visit(*bands: jax.Array) -> jax.Array:
        lines = work(*(split.all_to_all(_dealable(band, host, split), cut=host, joined=axis) for band in bands))
        returned = split.all_to_all(_dealable(lines, axis, split), cut=axis, joined=host)
        return resized(returned, host, bands[0].shape[host])

    length = blocks[0].shape[host]
    width = split.ways * _band_width(blocks[0], block_length(length, split.ways))
    return _in_bands(visit, blocks, host, width)


def transpose(split: Split, axis: int, host: int, work: Work, block: jax.Array) -> jax.Array:
    """Moves the split from `axis` to `host`, which is whole, and lets `work` transform the lines as they arrive."""

    def visit(band: jax.Array) -> jax.Array:
        return work(split.all_to_all(band.reshape(*before, -1, *after), cut=host, joined=axis))

    # A band has some of every device's part of the host.
    before, after = block.shape[:host], block.shape[host:][1:]
    parts = _dealable(block, host, split).reshape(*before, split.ways, -1, *after)
    return _in_bands(visit, (parts,), host, _band_width(block, parts.shape[host]))


def _dealable(block: jax.Array, axis: int, split: Split) -> jax.Array:
    return resized(block, axis, split.ways * block_length(block.shape[axis], split.ways))


def _band_width(block: jax.Array, length: int) -> int:
    bands = min(_BANDS, block.size * block.dtype.itemsize // _SMALLEST_BAND_BYTES)
    return block_length(length, max(bands, 1))


def _in_bands(visit: Work, blocks: tuple[jax.Array, ...], axis: int, width: int) -> jax.Array:
    """Joins what `visit` makes of each band of the blocks, in the first block's memory if it fits there."""
    first, *others = blocks
    length = first.shape[axis]
    if width >= length:
        return visit(*blocks)
    # One trace serves for the shape and for the loop.
    visit = jax.jit(visit)

    def bands(source: jax.Array, start: jax.Array | int, width: int) -> list[jax.Array]:
        return [jax.lax.dynamic_slice_in_dim(block, start, width, axis) for block in (source, *others)]

    band = jax.eval_shape(visit, *bands(first, 0, width))
    shape = list(band.shape)
    shape[axis] = length
    is_in_place = (tuple(shape), band.dtype) == (first.shape, first.dtype)

    def step(number: jax.Array | int, result: jax.Array, count: int) -> jax.Array:
        start = number * width
        done = visit(*bands(result if is_in_place else first, start, count))
        return jax.lax.dynamic_update_slice_in_dim(result, done, start, axis)

    result = first if is_in_place else jnp.zeros(shape, band.dtype)
    result = jax.lax.fori_loop(0, length // width, functools.partial(step, count=width), result)
    return step(length // width, result, length % width) if length % width else result
