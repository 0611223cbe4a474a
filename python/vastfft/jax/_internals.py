"""What we need of JAX that is not public, or was not in the oldest version that we support."""

import jax

# To run a primitive eagerly, to be told the devices while it is lowered, and to order calls that are differentiated.
from jax._src import dispatch, effects
from jax._src.core import abstract_token

# The compiler tells a sharding without the caller's mesh.
from jax._src.sharding_impls import GSPMDSharding
from jaxlib.xla_client import OpSharding

if jax.__version_info__ >= (0, 10):
    from jax import enable_x64
    from jax.sharding import use_abstract_mesh
else:
    from jax._src.config import enable_x64
    from jax._src.mesh import use_abstract_mesh

__all__ = ["GSPMDSharding", "OpSharding", "abstract_token", "dispatch", "effects", "enable_x64", "use_abstract_mesh"]
