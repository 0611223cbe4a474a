"""What the tests on eight CPU devices share."""

import contextlib
import math
import os
import re

import jax
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding, PartitionSpec

ROUNDS = int(os.environ.get("VASTFFT_TEST_ROUNDS", "1"))
COLLECTIVES = ["all-gather", "all-reduce", "all-to-all", "collective-permute", "reduce-scatter"]


def mesh_of(*sizes, kind=AxisType.Auto, order=None):
    devices = np.array(jax.devices())[: math.prod(sizes)]
    devices = devices if order is None else devices[order]
    return Mesh(devices.reshape(sizes), ("x", "y", "z")[: len(sizes)], axis_types=(kind,) * len(sizes))


def random_mesh(random):
    sizes = [(2,), (3,), (4,), (8,), (2, 2), (2, 3), (4, 2), (2, 2, 2)][random.integers(8)]
    kind = [AxisType.Auto, AxisType.Explicit][random.integers(2)]
    return mesh_of(*sizes, kind=kind, order=random.permutation(math.prod(sizes)))


def random_spec(random, mesh, ndim):
    """Each axis of the mesh splits any axis of the array, or now and then none. Also gives the numbers of parts."""
    names = [[] for _ in range(ndim)]
    for name in random.permutation(mesh.axis_names):
        if random.random() < 0.9:
            names[random.integers(ndim)].append(str(name))
    return [tuple(some) or None for some in names], [math.prod(mesh.shape[name] for name in some) for some in names]


def sharded(values, mesh, *spec):
    return jax.device_put(values, NamedSharding(mesh, PartitionSpec(*spec)))


def lies_as(array, mesh, *spec):
    return array.sharding.is_equivalent_to(NamedSharding(mesh, PartitionSpec(*spec)), array.ndim)


def collectives(compiled):
    """How many of each kind the program has."""
    counts = {kind: len(re.findall(rf" {kind}(-start)?\(", compiled.as_text())) for kind in COLLECTIVES}
    return {kind: count for kind, count in counts.items() if count}


def run(function, *arguments):
    """The result under jit, of a program that has no all-gather."""
    compiled = jax.jit(function).lower(*arguments).compile()
    assert "all-gather" not in collectives(compiled)
    return compiled(*arguments)


def within(mesh):
    return (getattr(jax, "set_mesh", None) or jax.sharding.use_mesh)(mesh)


@contextlib.contextmanager
def double_precision(is_on=True):
    jax.config.update("jax_enable_x64", bool(is_on))
    try:
        yield
    finally:
        jax.config.update("jax_enable_x64", False)
