"""One of two processes under jax.distributed, with two devices each: two_processes.py PORT NUMBER."""

import sys

import jax
import numpy as np
import references
import vastfft
import vastfft.jax as vj
from harness import random_array
from jax.sharding import Mesh, NamedSharding, PartitionSpec

jax.config.update("jax_cpu_collectives_implementation", "gloo")
address = f"127.0.0.1:{sys.argv[1]}"
jax.distributed.initialize(address, 2, int(sys.argv[2]), coordinator_bind_address=address)
values = random_array((6, 4, 10), "float32")
pencils = NamedSharding(Mesh(np.reshape(jax.devices(), (2, 2)), ("x", "y")), PartitionSpec("y", "x"))
x = jax.make_array_from_callback(values.shape, pencils, values.__getitem__)


def check(found, truth):
    assert not found.is_fully_addressable
    for shard in found.addressable_shards:
        assert 4 * shard.data.size == truth.size
        np.testing.assert_allclose(shard.data, truth[shard.index], atol=2e-6 * abs(truth).max())


check(vj.rfftn(x, layout="transposed"), np.fft.rfftn(values))
check(jax.jit(jax.grad(lambda x: (abs(vj.fftn(x)) ** 2).sum()))(x), 2 * values.size * values)
check(vj.propagate(x, wavelength=5e-7, pitch=1e-6, distance=1e-3), references.propagate(values, 5e-7, 1e-6, 1e-3))
assert not vastfft._native.mpi_has_started()
print("equal")
