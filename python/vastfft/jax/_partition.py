"""Primitives on global arrays, which learn their sharding from the compiler.

With Auto mesh axes, no one knows an array's sharding until XLA has propagated it through the whole program. So a
primitive lowers to a custom partitioning: XLA calls back with the sharding, and gets one device's program. Eager
calls and Explicit axes take the same way, but what cannot be served is then refused before anything is compiled.
"""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.custom_partitioning import custom_partitioning
from jax.experimental.shard_alike import shard_alike
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import Primitive
from jax.interpreters import mlir
from jax.sharding import AbstractMesh, AxisType, Mesh, NamedSharding, PartitionSpec
from jax.typing import ArrayLike

from .. import _arguments
from .._native import __version__
from ._grid import DEVICES, Grid
from ._internals import dispatch, use_abstract_mesh
from ._local import LocalFft

Shape = tuple[int, ...]
BlockProgram = Callable[..., jax.Array]


class Operation(Protocol):
    """What a primitive does to its first operand. Any other has some of its first axes, and then a short one."""

    @property
    def uses_xla(self) -> bool: ...

    def result(self, array: Any) -> jax.ShapeDtypeStruct: ...

    def destinations(self, shape: Shape, devices: int) -> dict[int, int]:
        """The axes whose split moves, each with the result's axis that takes it. They are counted from the end."""

    def program(self, shape: Shape, ways: Shape, devices: int) -> BlockProgram:
        """A function of the grid, the local FFT and a device's blocks. Raises ValueError if there is none."""


def wants_xla() -> bool:
    """Whether CPU devices too are to use XLA's FFT."""
    name = "VASTFFT_JAX_KERNELS"
    return _arguments.choice(name, os.environ.get(name) or "native", ("native", "xla")) == "xla"


def global_primitive(name: str) -> Primitive:
    """Its parameter is an `operation`. Rules for differentiating and batching are left to the caller."""
    primitive = Primitive(name)

    def run_now(array: Any, *others: Any, operation: Operation) -> Any:
        if isinstance(array, jax.Array):
            grid = Grid.of(array.sharding, array.ndim)
            _require_servable(operation, array, grid.ways, grid.numbers.size)
        return dispatch.apply_primitive(primitive, array, *others, operation=operation)

    primitive.def_impl(run_now)
    primitive.def_abstract_eval(_result_type)
    mlir.register_lowering(primitive, _lower)
    dispatch.prim_requires_devices_during_lowering.add(primitive)
    return primitive


def as_global(values: ArrayLike) -> jax.Array:
    """An array that a traced function closes over keeps its sharding, of which JAX would tell XLA nothing."""
    sharding = None if isinstance(values, jax.core.Tracer) else getattr(values, "sharding", None)
    is_auto = isinstance(sharding, NamedSharding) and set(sharding.mesh.axis_types) == {AxisType.Auto}
    if is_auto and not jax.sharding.get_abstract_mesh().manual_axes:
        values = jax.lax.with_sharding_constraint(values, sharding)
    return jnp.asarray(values)


def in_floating_point(array: jax.Array, *, is_complex: bool) -> jax.Array:
    """In the precision that `jax.numpy.fft` would use, but at least single."""
    dtype = np.dtype(array.dtype)
    is_double = dtype.itemsize == (16 if dtype.kind == "c" else 8)
    real = np.float64 if is_double else np.float32
    return array.astype(np.result_type(real, np.complex64) if is_complex or dtype.kind == "c" else real)


def sharded_like(tangent: jax.Array, primal: jax.Array) -> jax.Array:
    """The same tangent. Transposed, this shards a cotangent that came from constants, and would else be replicated.

    XLA drops the selection once it has propagated the shardings.
    """
    kinds = set(jax.typeof(primal).sharding.mesh.axis_types)
    if jax.device_count() == 1 or (kinds and AxisType.Auto not in kinds):
        return tangent
    everywhere, _ = shard_alike(jnp.ones_like(primal, bool), jax.lax.stop_gradient(primal))
    return jnp.where(everywhere, tangent, 0)


def _moved(entries: Sequence[Any], destinations: dict[int, int]) -> list[Any]:
    moved = list(entries)
    for axis, target in destinations.items():
        moved[target] = entries[axis]
    return moved


def _require_servable(
    operation: Operation, array: Any, ways: Shape, devices: int, returned: Sequence[Shape] | None = None
) -> None:
    """JAX can split an axis unevenly only inside a program with Auto axes, and gathers it if that returns it.

    `returned` has the shapes of such a program's results.
    """
    operation.program(array.shape, ways, devices)
    shape, destinations = operation.result(array).shape, operation.destinations(array.shape, devices)
    for axis, (before, count) in enumerate(_moved(list(zip(array.shape, ways, strict=True)), destinations)):
        if before % count or shape[axis] % count == 0:
            continue
        is_like_result = [shape[axis] in other and 2 * math.prod(other) >= math.prod(shape) for other in returned or ()]
        if returned is None or any(is_like_result):
            raise ValueError(
                f"axis {axis} of the result has {shape[axis]} values, and JAX cannot split them over {count} devices\n"
                "help: shard another axis, or choose an `s` that they divide; for a real transform, put a whole axis "
                "last in `axes`"
            )


def _result_type(array: Any, *_: Any, operation: Operation) -> Any:
    """Its sharding has only the Explicit axes."""
    mesh, result = array.sharding.mesh, operation.result(array)
    if mesh.manual_axes and set(mesh.manual_axes) != set(mesh.axis_names):
        raise ValueError(
            "this is inside a shard_map over only some axes of the mesh, where XLA cannot run our exchanges\n"
            "help: call it outside the shard_map, where sharded batch axes cost nothing, or make all axes manual"
        )
    spec = [*array.sharding.spec, *[None] * array.ndim][: array.ndim]
    if any(spec):
        ways = tuple(math.prod(mesh.shape[name] for name in np.atleast_1d(names or [])) for names in spec)
        _require_servable(operation, array, ways, mesh.size)
        spec = _moved(spec, operation.destinations(array.shape, mesh.size))
    sharding = NamedSharding(mesh, PartitionSpec(*spec))
    return array.update(shape=result.shape, dtype=result.dtype, weak_type=False, sharding=sharding)


def _lower(context: Any, *operands: Any, operation: Operation) -> Any:
    module, array = context.module_context, context.avals_in[0]
    manual_mesh = getattr(module.axis_context, "mesh", None)
    if manual_mesh is None:
        devices = list(getattr(module.axis_context, "device_assignment", None) or ())
    else:
        devices = list(manual_mesh.devices.flat)
    fft = _local_fft(operation, module.platforms, devices)

    def on_device(grid: Grid, block: jax.Array, *others: jax.Array) -> jax.Array:
        with _without_mesh():
            program = operation.program(array.shape, grid.ways, grid.numbers.size)
            return program(grid, fft, grid.cleared(block, array.shape), *others)

    if len(devices) > 1 and manual_mesh is None:
        returned = [tuple(getattr(result, "shape", ())) for result in module.symbol_table["main"].type.results]
        # The stand-in would else look the same for every operation to JAX's cache of compiled programs on disk.
        labelled = set_xla_metadata(vastfft=f"{__version__} {fft} {operation}")
        function = labelled(_partitioned(operation, array, on_device, devices, returned))
    else:
        function = functools.partial(on_device, Grid.whole(array.ndim))
    with _without_mesh():
        *ins, out = (jax.core.ShapedArray(aval.shape, aval.dtype) for aval in (*context.avals_in, *context.avals_out))
        return mlir.lower_fun(function, False)(context.replace(avals_in=ins, avals_out=[out]), *operands)


def _partitioned(
    operation: Operation, array: Any, on_device: BlockProgram, devices: list[Any], returned: list[Shape]
) -> BlockProgram:
    """A stand-in for the global function, which XLA replaces by `on_device` once it knows the sharding."""
    result, destinations = operation.result(array), operation.destinations(array.shape, len(devices))

    def result_sharding(_mesh: Any, operands: Any, _result: Any) -> Any:
        return Grid.of(operands[0].sharding, array.ndim).moved(destinations).sharding(devices)

    def partition(mesh: Any, operands: Any, result: Any) -> Any:
        grid = Grid.of(operands[0].sharding, array.ndim)
        _require_servable(operation, array, grid.ways, len(devices), returned)
        others = [grid.leading(other.ndim - 1).sharding(devices) for other in operands[1:]]
        shardings = result_sharding(mesh, operands, result), (operands[0].sharding, *others)
        return Mesh(np.array(devices), DEVICES), functools.partial(on_device, grid), *shardings

    stand_in = custom_partitioning(lambda *_: jnp.zeros(result.shape, result.dtype))
    rule = functools.partial(_sharding_rule, destinations)
    stand_in.def_partition(partition, result_sharding, decode_shardings=False, sharding_rule=rule)
    return stand_in


def _without_mesh() -> Any:
    """A device's block has no sharding, whatever mesh the caller has set."""
    return use_abstract_mesh(AbstractMesh((), ()))


def _local_fft(operation: Operation, platforms: Sequence[str], devices: Sequence[Any]) -> LocalFft:
    if operation.uses_xla or set(platforms) != {"cpu"}:
        return LocalFft(threads=None)
    ours = sum(device.process_index == jax.process_index() for device in devices)
    return LocalFft(threads=max(len(os.sched_getaffinity(0)) // max(ours, 1), 1))


def _sharding_rule(destinations: dict[int, int], _: Any, operands: list[Any], results: list[Any]) -> str:
    """Tells XLA which axes are split alike, so that shardings propagate through us in both directions."""
    names = [f"a{axis}" for axis in range(operands[0].rank)]
    if jax.__version_info__ < (0, 10):
        # These versions refuse a rule that ties axes of different lengths, though XLA accepts it.
        results[0] = results[0].get(_moved(operands[0].shape, destinations), results[0].element_type)
    others = [[*names[: other.rank - 1], "terms"] for other in operands[1:]]
    return f"{', '.join(map(' '.join, [names, *others]))} -> {' '.join(_moved(names, destinations))}"
