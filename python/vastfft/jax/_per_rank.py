"""A plan's transforms as JAX functions of each rank's local part, for ``jit``, ``grad``, ``vmap`` and ``scan``.

Every rank runs the same function on its own part, and ``jax.grad`` gives each the gradient, by its own arguments,
of the sum of all ranks' results. So return this rank's share of the loss, and add with `sum` the gradients by
parameters that all ranks have in common. The transforms run in the order of the program, however it is compiled.
"""

from __future__ import annotations

import functools
import weakref
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jax.typing import ArrayLike
from numpy.typing import NDArray

from .. import _arguments, _native, _ranks
from .._plan import Plan
from .._ranks import Checks, Comm, Ranks
from ._internals import abstract_token, dispatch, effects
from ._local import HANDLER

# Each direction, with its adjoint and whether it starts from a spectrum.
_DIRECTIONS = {
    "forward": ("adjoint", False),
    "adjoint": ("forward", True),
    "inverse": ("adjoint of the inverse", True),
    "adjoint of the inverse": ("inverse", False),
}


def forward(plan: Plan, local: ArrayLike) -> jax.Array:
    """Transform an array that is spread over the ranks. Collective.

    Parameters
    ----------
    plan : vastfft.Plan
    local : array
        The part of the array at ``plan.slices``. It is converted to the plan's type.

    Returns
    -------
    jax.Array
        The part of the spectrum at ``plan.spectrum_slices``.
    """
    return _apply(_Transform(plan, "forward"), local)


def inverse(plan: Plan, local: ArrayLike) -> jax.Array:
    """Undo `forward`: from the spectrum's part at ``plan.spectrum_slices`` to the array's. Collective."""
    return _apply(_Transform(plan, "inverse"), local)


def adjoint(plan: Plan, local: ArrayLike) -> jax.Array:
    """Apply the adjoint of `forward` to the spectrum's part at ``plan.spectrum_slices``. Collective."""
    return _apply(_Transform(plan, "adjoint"), local)


def sum(values: ArrayLike, comm: Comm = None) -> jax.Array:
    """Add a number or a small array over the ranks, and give each the sum. Collective.

    Parameters
    ----------
    values : array
        Of one shape on all ranks. Integers are converted to floating point.
    comm : mpi4py.MPI.Intracomm or vastfft.Ranks, optional
        By default the whole job.
    """
    array = jnp.asarray(values)
    dtype = jnp.result_type(array, float)
    total: jax.Array = _collective.bind(array.astype(jnp.promote_types(dtype, "float32")), step=_Sum(Ranks(comm)._team))
    return total.astype(dtype)


@dataclass(frozen=True)
class _Transform:
    plan: Plan
    direction: str

    def adjoint(self) -> _Transform:
        return _Transform(self.plan, _DIRECTIONS[self.direction][0])

    def side(self, *, is_result: bool) -> jax.core.ShapedArray:
        part = self.plan._parts[_DIRECTIONS[self.direction][1] != is_result]
        return jax.core.ShapedArray(part.local_shape, part.dtype)

    def result(self, _: jax.core.ShapedArray) -> jax.core.ShapedArray:
        return self.side(is_result=True)

    def __call__(self, local: NDArray[Any]) -> NDArray[Any]:
        part = self.side(is_result=True)
        result = _arguments.aligned_empty(part.shape, part.dtype)
        self.plan._native.run_lent(self.direction, local, result)
        return result

    def for_handler(self, _: jax.core.ShapedArray) -> _native.XlaCollective:
        return _native.XlaCollective.transform(self.plan._native, self.direction)


@dataclass(frozen=True)
class _Sum:
    team: _native.Team = field(repr=False)

    def adjoint(self) -> _Sum:
        return self

    def result(self, values: jax.core.ShapedArray) -> jax.core.ShapedArray:
        return jax.core.ShapedArray(values.shape, values.dtype)

    def __call__(self, values: NDArray[Any]) -> NDArray[Any]:
        return _ranks.added(self.team, _ranks.in_double(values)).astype(values.dtype)

    def for_handler(self, values: jax.core.ShapedArray) -> _native.XlaCollective:
        return _native.XlaCollective.sum(self.team, _ranks.described(values.shape, np.result_type(values.dtype, "d")))


_Step = _Transform | _Sum


def _apply(step: _Transform, local: ArrayLike) -> jax.Array:
    wanted = step.side(is_result=False)
    with Checks(step.plan.ranks, waits=False):
        array = jnp.asarray(local)
        if jax.dtypes.canonicalize_dtype(wanted.dtype) != wanted.dtype:
            raise TypeError("the plan is in double precision: call jax.config.update('jax_enable_x64', True)")
        if not np.can_cast(array.dtype, wanted.dtype, "same_kind"):
            raise TypeError(f"{step.direction} takes {wanted.dtype} values, not {array.dtype}")
        if array.shape != wanted.shape:
            raise ValueError(f"{step.direction} takes a part of shape {wanted.shape} on this rank, not {array.shape}")
    result: jax.Array = _collective.bind(array.astype(wanted.dtype), step=step)
    return result


class _Collective(effects.Effect):
    """Chains the calls. The compiler could otherwise drop or reorder them, and differently on each rank."""


_EFFECT = _Collective()
for _allowed in (
    effects.ordered_effects,
    effects.lowerable_effects,
    effects.control_flow_allowed_effects,
    effects.custom_derivatives_allowed_effects,
    effects.remat_allowed_effects,
):
    _allowed.add_type(_Collective)


# Calls whose programs are gone. Runs of them may be pending until the next barrier.
_retired: list[_native.XlaCollective] = []


class _Lifetime:
    """Lives as long as a compiled program."""


def _lower(context: Any, operand: Any, *, step: _Step) -> Any:
    call, lifetime = step.for_handler(context.avals_in[0]), _Lifetime()
    context.module_context.add_keepalive(lifetime)
    weakref.finalize(lifetime, _retired.append, call)
    ordered = context.replace(
        avals_in=[abstract_token, *context.avals_in], avals_out=[abstract_token, *context.avals_out]
    )
    token, result = jax.ffi.ffi_lowering(HANDLER, has_side_effect=True)(
        ordered, context.tokens_in.get(_EFFECT), operand, collective=np.array([call.number], np.int64)
    )
    context.set_tokens_out(context.tokens_in.update_tokens(mlir.TokenSet({_EFFECT: token})))
    return [result]


def _lower_through_host(context: Any, operand: Any, *, step: _Step) -> Any:
    """For devices whose memory our kernels cannot reach."""
    results, token, _ = mlir.emit_python_callback(
        context,
        lambda local: (step(local),),
        context.tokens_in.get(_EFFECT),
        [operand],
        context.avals_in,
        context.avals_out,
        has_side_effect=True,
    )
    context.set_tokens_out(context.tokens_in.update_tokens(mlir.TokenSet({_EFFECT: token})))
    return results


def _transpose(cotangent: jax.Array, _: object, *, step: _Step) -> list[jax.Array]:
    # JAX transposes without conjugating.
    return [jnp.conj(_collective.bind(jnp.conj(cotangent), step=step.adjoint()))]


def _map(operands: list[jax.Array], axes: list[int], *, step: _Step) -> tuple[jax.Array, int]:
    return jax.lax.map(functools.partial(_collective.bind, step=step), jnp.moveaxis(operands[0], axes[0], 0)), 0


def _await_calls() -> None:
    retired = len(_retired)
    try:
        jax.effects_barrier()
    finally:
        # JAX would raise the same error at every later barrier.
        dispatch.runtime_tokens.clear()
        del _retired[:retired]


def _run_now(operand: jax.Array, *, step: _Step) -> jax.Array:
    _await_calls()
    return jnp.asarray(step(np.asarray(operand)))


_collective = Primitive("vastfft")
_collective.def_impl(_run_now)
_collective.def_effectful_abstract_eval(lambda operand, *, step: (step.result(operand), {_EFFECT}))
mlir.register_lowering(_collective, _lower, platform="cpu")
mlir.register_lowering(_collective, _lower_through_host)
ad.deflinear2(_collective, _transpose)
batching.primitive_batchers[_collective] = _map
_ranks.background_barriers.append(_await_calls)
