"""The stages by which a sharded array is transformed. Axes are counted from the end."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import jax

from ._exchange import round_trip, transpose
from ._grid import Grid, block_length
from ._local import Core, Line, LocalFft, around, resized, result_of

# Lines up to this long are served even if most devices get none.
_SHORT_LINE = 1 << 16
# A host with this many lines for each device has little padding, and narrow bands.
_AMPLE_LINES = 32


@dataclass(frozen=True)
class Local:
    lines: tuple[Line, ...]


@dataclass(frozen=True)
class RoundTrip:
    line: Line


@dataclass(frozen=True)
class Transpose:
    """Moves the split from `axis`, which has `length` values, to `host`."""

    axis: int
    length: int
    host: int
    line: Line | None


@dataclass(frozen=True)
class Swap:
    """Axes that are split equally many ways trade their splits."""

    destinations: dict[int, int]


Stage = Local | RoundTrip | Transpose | Swap


def schedule(
    shape: Sequence[int], ways: Sequence[int], lines: Sequence[Line], destinations: dict[int, int]
) -> list[Stage]:
    """Runs the lines on an array whose axes are split so many `ways`, and takes each split to its destination."""
    shape, ways, pending = list(shape), list(ways), list(lines)
    moving = {axis: target for axis, target in destinations.items() if ways[axis] > 1}
    stages: list[Stage] = []
    # Whether it gathers is judged by the array at its largest, so that a transform and its gradient agree.
    widest = list(shape)
    for line in lines:
        widest[line.axis] = max(line.before, line.after)

    def taken(line: Line) -> Line:
        pending.remove(line)
        shape[line.axis] = line.after
        return line

    while pending or moving:
        ready = {line.axis: line for line in _ready(pending)}
        whole = [line for axis, line in ready.items() if ways[axis] == 1]
        staying = [line for axis, line in ready.items() if axis not in moving]
        if whole and stages and isinstance(last := stages[-1], Local):
            stages[-1] = Local((*last.lines, taken(whole[0])))
        elif whole:
            stages.append(Local((taken(whole[0]),)))
        elif not staying and (move := _next_move(shape, ways, moving)):
            axis, host = move
            stages.append(Transpose(axis, shape[axis], host, taken(ready[axis]) if axis in ready else None))
            ways[axis], ways[host] = 1, ways[axis]
            if (target := moving.pop(axis)) != host:
                moving[host] = target
        elif ready:
            line = (staying or list(ready.values()))[0]
            others = [axis for axis in range(-len(shape), 0) if axis != line.axis]
            require_lines(widest, ways, line.axis, others)
            stages.append(RoundTrip(taken(line)))
        else:
            stages.append(Swap(moving))
            moving = {}
    return stages


def _ready(pending: list[Line]) -> list[Line]:
    """A real transform's half axis is the first on the way there, and the last on the way back."""
    first = [line for line in pending if line.core == Core.REAL_TO_HALF]
    return first or [line for line in pending if line.core != Core.HALF_TO_REAL] or pending


def _next_move(shape: list[int], ways: list[int], moving: dict[int, int]) -> tuple[int, int] | None:
    """An axis and its host. Splits that are in each other's way make room through a spare axis, or else swap."""
    for axis, target in moving.items():
        if ways[target] == 1:
            return axis, target
    axis = min(moving, key=lambda axis: ways[axis])
    spare = max((host for host in range(-len(shape), 0) if ways[host] == 1), key=lambda host: shape[host], default=None)
    if spare is not None and 2 * shape[spare] >= ways[axis] and shape[spare] > 1:
        return axis, spare
    if any(ways[axis] != ways[target] for axis, target in moving.items()):
        raise ValueError(
            f"the transposed layout needs a whole axis, and this array is split {'x'.join(map(str, ways))} ways\n"
            'help: use layout="natural", or leave one axis out of the PartitionSpec'
        )
    return None


def require_lines(shape: Sequence[int], ways: Sequence[int], axis: int, hosts: Sequence[int]) -> None:
    """Refuses a round trip along `axis` that would be a gather, since the hosts have too few lines to deal out."""
    lines = math.prod(block_length(shape[host], ways[host]) for host in hosts)
    is_one_line = all(shape[host] == 1 for host in hosts)
    if ways[axis] > 1 and (is_one_line or (2 * lines < ways[axis] and shape[axis] > _SHORT_LINE)):
        raise ValueError(
            f"axis {axis % len(shape)} of an array of shape {tuple(shape)} is split over {ways[axis]} devices, which "
            f"have only {lines} such line{'s' * (lines > 1)} among them: each would gather a whole one\n"
            "help: shard another axis, replicate the array with PartitionSpec(), or use vastfft.Plan, which cuts "
            "single lines among MPI ranks"
        )


def run(stages: Sequence[Stage], grid: Grid, fft: LocalFft, block: jax.Array) -> jax.Array:
    for number, stage in enumerate(stages):
        match stage:
            case Local(lines):
                block = fft.run(block, lines, overwrites=number > 0)
            case RoundTrip(line):
                block = _run_round_trip(line, grid, fft, block)
            case Transpose():
                block = _run_transpose(stage, grid, fft, block)
                grid = grid.moved({stage.axis: stage.host, stage.host: stage.axis})
            case Swap(destinations):
                block, grid = grid.send(block, grid.moved(destinations)), grid.moved(destinations)
    return block


def _run_round_trip(line: Line, grid: Grid, fft: LocalFft, block: jax.Array) -> jax.Array:
    split, folded = grid.split(line.axis), around(block, line.axis)
    # Bands of the outer axes are contiguous.
    outer, _, inner = folded.shape
    host = -3 if outer >= min(inner, _AMPLE_LINES * split.ways) else -1
    folded = round_trip(split, -2, host, lambda band: fft.run(band, [line._replace(axis=-2)]), folded)
    return folded.reshape(result_of(block, [line._replace(after=folded.shape[-2])]).shape)


def _run_transpose(stage: Transpose, grid: Grid, fft: LocalFft, block: jax.Array) -> jax.Array:
    def work(band: jax.Array) -> jax.Array:
        return fft.run(band, [stage.line]) if stage.line else resized(band, stage.axis, stage.length)

    return transpose(grid.split(stage.axis), stage.axis, stage.host, work, block)
