"""JAX on every rank of a job, against jax.numpy.fft on the whole array."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import vastfft
import vastfft.jax as vj
from harness import random_array

jax.config.update("jax_enable_x64", True)
RANKS = vastfft.Ranks()


def error(part, whole, slices):
    return np.sqrt(RANKS.sum(np.sum(abs(np.asarray(part) - np.asarray(whole)[slices]) ** 2))) / np.linalg.norm(whole)


@pytest.mark.parametrize(("dtype", "layout", "bound"), [("D", "transposed", 1e-13), ("F", "natural", 2e-6)])
def test_the_gradient_through_two_propagation_steps(dtype, layout, bound):
    shape = (33, 24)
    plan = vastfft.Plan(shape, dtype, layout=layout)
    phases, target = random_array((2, *shape), dtype.lower()), random_array(shape, dtype.lower(), seed=1)
    field = random_array(shape, dtype, seed=2)
    squares = np.fft.fftfreq(33, 2e-6)[:, None] ** 2 + np.fft.fftfreq(24, 2e-6) ** 2
    transfer = np.exp(2j * np.pi * 1e-4 * np.sqrt(633e-9**-2 - squares)).astype(dtype)

    def loss(phases, field, target, propagate):
        for phase in phases:
            field = propagate(field * jnp.exp(1j * phase))
        return jnp.sum((abs(field) ** 2 - target) ** 2)

    def ours(field):
        return vj.inverse(plan, vj.forward(plan, field) * transfer[plan.spectrum_slices])

    gradient = jax.jit(jax.value_and_grad(loss, (0, 1)), static_argnums=3)
    value, truths = gradient(phases, field, target, lambda field: jnp.fft.ifft2(jnp.fft.fft2(field) * transfer))
    stacked = (slice(None), *plan.slices)
    share, found = gradient(phases[stacked], field[plan.slices], target[plan.slices], ours)
    errors = error(found[0], truths[0], stacked), error(found[1], truths[1], plan.slices)
    print(f"relative errors of the gradients in {plan.dtype}: {errors[0]:.1e}, {errors[1]:.1e}")
    assert max(errors) < bound and RANKS.sum(share) == pytest.approx(float(value), rel=bound)


@pytest.mark.parametrize("length", [10, 11])
def test_real_padded_transforms_are_differentiated_without_jit(length):
    plan = vastfft.Plan((5, 8), "float64", lengths=(7, length), layout="transposed")
    x, weights = random_array((5, 8), "float64"), random_array((7, length // 2 + 1), "complex128", seed=1)

    def ours(x):
        return jnp.sum(vj.inverse(plan, vj.forward(plan, x) * weights[plan.spectrum_slices]) ** 3)

    def theirs(x):
        return jnp.sum(jnp.fft.irfft2(jnp.fft.rfft2(x, (7, length)) * weights, (7, length))[:5, :8] ** 3)

    assert error(jax.grad(ours)(x[plan.slices]), jax.jit(jax.grad(theirs))(x), plan.slices) < 1e-13


def test_scan_checkpoint_vmap_sum_and_second_derivatives():
    # The last rank holds nothing.
    plan = vastfft.Plan((1, 6), "complex128", grid=RANKS.size, axes=(1,), norm="ortho")
    x, direction = (random_array((3, 1, 6), "complex128", seed) for seed in (0, 1))

    def curvature(forward, adjoint, total):
        @jax.checkpoint
        def step(u, _):
            u = adjoint(jnp.sin(forward(u)))
            return u / total(jnp.sum(abs(u) ** 2)) ** 0.5, None

        def loss(stack):
            return jnp.sum(jax.vmap(lambda u: jax.lax.scan(step, u, length=3)[0])(stack).real ** 3)

        return jax.jit(lambda x, direction: jax.jvp(jax.grad(loss), (x,), (direction,))[1])

    theirs = curvature(lambda u: jnp.fft.fft(u, norm="ortho"), lambda u: jnp.fft.ifft(u, norm="ortho"), lambda s: s)
    ours = curvature(lambda u: vj.forward(plan, u), lambda u: vj.adjoint(plan, u), vj.sum)
    stacked = (slice(None), *plan.slices)
    assert error(ours(x[stacked], direction[stacked]), theirs(x, direction), stacked) < 1e-12


def test_independent_transforms_keep_their_order_whatever_each_rank_does_beside_them():
    plan = vastfft.Plan((8, 6), "complex128")
    stack = random_array((6, 8, 6), "complex128")

    @jax.jit
    def transforms(parts):
        # Each rank is slow to make a different input, and uses a different set of the results.
        late = jax.lax.fori_loop(0, 200_000, lambda _, part: jnp.conj(part), parts[RANKS.rank])
        results = [vj.forward(plan, late if number == RANKS.rank else part) for number, part in enumerate(parts)]
        return results[RANKS.rank :]

    results = transforms(list(stack[(slice(None), *plan.slices)]))
    # It must wait for those above, which may still be running.
    assert RANKS.sum(1) == RANKS.size
    for found, whole in zip(results, stack[RANKS.rank :], strict=True):
        np.testing.assert_allclose(found, np.fft.fft2(whole)[plan.spectrum_slices], atol=1e-13)


def test_one_ranks_wrong_part_is_refused_on_all():
    plan = vastfft.Plan((8, 6), "float32")
    part = np.ones((8, 6), "float32")[plan.slices]
    with pytest.raises(ValueError, match="takes a part of shape"):
        vj.forward(plan, part[1:] if RANKS.rank == 0 else part)
    with pytest.raises(Exception, match="takes float32 values"):
        jax.jit(lambda part: vj.forward(plan, part))(1j * part if RANKS.rank == 0 else part).block_until_ready()
    assert RANKS.sum(jax.jit(lambda part: vj.forward(plan, part))(part).sum()) == pytest.approx(48)
