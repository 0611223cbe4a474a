"""The transforms of sharded arrays, against jax.numpy.fft and NumPy on the whole array."""

import contextlib
import functools
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import vastfft.jax as vj
from harness import random_array, relative_error
from jax.sharding import AxisType, NamedSharding, PartitionSpec
from meshes import (
    ROUNDS,
    collectives,
    double_precision,
    lies_as,
    mesh_of,
    random_mesh,
    random_spec,
    run,
    sharded,
    within,
)
from vastfft.jax import _exchange

NAMES = ["fftn", "ifftn", "rfftn", "irfftn"]
KINDS = [AxisType.Auto, AxisType.Explicit]
REFUSALS = (ValueError, jax.errors.JaxRuntimeError)


def with_gradient(function):
    def both(x, cotangent):
        result, back = jax.vjp(function, x)
        return result, *back(cotangent)

    return both


def random_call(random, name, ways):
    """An input's shape and the keywords, such that the input and the result can be split so many ways."""
    ndim = len(ways)
    shape = [count * int(random.integers(1, 4) if count > 1 else random.integers(2, 8)) for count in ways]
    axes = [int(axis) for axis in random.permutation(ndim)[: random.integers(1, ndim + 1)]]
    lengths = [shape[axis] if random.random() < 0.5 else ways[axis] * int(random.integers(1, 6)) for axis in axes]
    if name == "rfftn" and ways[axes[-1]] > 1:
        lengths[-1] = 2 * lengths[-1] - int(random.integers(1, 3))
    axes = [axis - ndim * int(random.integers(2)) for axis in axes]
    return shape, {"s": lengths, "axes": axes, "norm": [None, "ortho", "forward"][random.integers(3)]}


@pytest.mark.parametrize("seed", range(16 * ROUNDS))
def test_values_and_gradients_on_random_shapes_meshes_and_shardings(seed, monkeypatch):
    random, name = np.random.default_rng(seed), NAMES[seed % 4]
    mesh, is_double = random_mesh(random), random.random() < 0.5
    spec, ways = random_spec(random, mesh, random.integers(2, 5))
    shape, keywords = random_call(random, name, ways)
    layout = "transposed" if random.random() < 0.5 and 1 in ways else "natural"
    if layout == "transposed" and name.startswith("i"):
        # Any axis of the result may get any split.
        keywords["s"] = [mesh.size * int(random.integers(1, 3)) for _ in keywords["axes"]]
    is_real = name == "rfftn" or random.random() < 0.2
    x = random_array(shape, ("FD", "fd")[is_real][is_double], seed)
    monkeypatch.setenv("VASTFFT_JAX_KERNELS", "xla" if seed // 4 % 4 == 3 else "native")
    monkeypatch.setattr(_exchange, "_SMALLEST_BAND_BYTES", int(random.choice([1, 100, 1 << 18])))
    ours = functools.partial(getattr(vj, name), **keywords, layout=layout)
    theirs = functools.partial(getattr(jnp.fft, name), **keywords)

    with double_precision(is_double):
        result = jax.eval_shape(theirs, x)
        cotangent = random_array(result.shape, result.dtype, seed + 1)
        truths = jax.jit(with_gradient(theirs))(x, cotangent)
        with within(mesh) if random.random() < 0.5 else contextlib.nullcontext():
            # Only with Explicit axes must a cotangent be sharded as the result is.
            x = sharded(x, mesh, *spec)
            cotangent = sharded(cotangent, mesh, *jax.eval_shape(ours, x).sharding.spec if mesh.explicit_axes else ())
            found = run(with_gradient(ours), x, cotangent)
    for one, truth in zip(found, truths, strict=True):
        assert one.dtype == truth.dtype and relative_error(one, truth) < (1e-14 if is_double else 2e-6)
    assert lies_as(found[1], mesh, *spec) and (layout == "transposed" or lies_as(found[0], mesh, *spec))
    assert found[0].addressable_data(0).size * np.prod(ways) == found[0].size


@pytest.mark.parametrize(
    ("name", "shape", "before", "after", "exchanges", "kind"),
    [
        ("fftn", (8, 12), [("x", "y"), None], [None, ("x", "y")], 1, AxisType.Auto),
        ("fftn", (4, 8, 12), ["x", "y", None], [None, "x", "y"], 2, AxisType.Explicit),
        ("fftn", (8, 12), ["x", "y"], ["y", "x"], 4, AxisType.Auto),
        ("rfftn", (8, 4, 8), ["x", None, None], [None, "x", None], 1, AxisType.Auto),
        # No split can go to a half axis of 5.
        ("rfftn", (8, 4, 8), ["x", "y", None], ["y", "x", None], 3, AxisType.Auto),
        ("rfftn", (8, 8), ["x", None], ["x", None], 2, AxisType.Explicit),
    ],
)
def test_the_transposed_layout_spares_exchanges_and_its_inverse_undoes_it(name, shape, before, after, exchanges, kind):
    mesh, values = mesh_of(2, 2, kind=kind), random_array(shape, "float32")
    x = sharded(values, mesh, *before)
    compiled = jax.jit(functools.partial(getattr(vj, name), layout="transposed")).lower(x).compile()
    spectrum = compiled(x)
    assert collectives(compiled)["all-to-all"] == exchanges and "all-gather" not in collectives(compiled)
    assert lies_as(spectrum, mesh, *after) and relative_error(spectrum, getattr(np.fft, name)(values)) < 1e-6
    back = getattr(vj, f"i{name}")(spectrum, layout="transposed")
    assert lies_as(back, mesh, *before) and relative_error(back, values) < 1e-6


@pytest.mark.parametrize("kind", KINDS)
def test_the_sharding_is_found_inside_vmap_scan_grad_and_jvp(kind):
    mesh, (x, direction) = mesh_of(2, 2, kind=kind), random_array((2, 4, 6, 5), "float32")

    def curvature(fft, x, direction):
        @jax.checkpoint
        def step(u, _):
            return fft.irfftn(fft.rfftn(jnp.sin(u), norm="ortho") ** 2, u.shape), None

        def loss(stack):
            return jnp.sum(jax.vmap(lambda u: jax.lax.scan(step, u, length=2)[0], 1)(stack) ** 3)

        return jax.jvp(jax.grad(loss), (x,), (direction,))[1]

    truth = jax.jit(functools.partial(curvature, jnp.fft))(x, direction)
    with within(mesh):
        found = run(functools.partial(curvature, vj), sharded(x, mesh, "x", "y"), sharded(direction, mesh, "x", "y"))
    assert lies_as(found, mesh, "x", "y") and relative_error(found, truth) < 1e-5


def test_a_gradient_is_sharded_even_where_the_cotangent_is_a_constant():
    mesh, (values, weights) = mesh_of(4), random_array((2, 8, 6), "float32")
    x, gradient = sharded(values, mesh, "x"), jax.grad(lambda x: jnp.sum(vj.fftn(x).real * weights))
    for found in (gradient(x), run(gradient, x)):
        assert lies_as(found, mesh, "x") and relative_error(found, np.fft.fftn(weights).real) < 1e-6


def test_the_sharding_may_come_from_jit_or_from_a_constraint_that_is_uneven():
    rows, values = NamedSharding(mesh_of(4), PartitionSpec("x")), random_array((12, 7), "float32")
    compiled = jax.jit(vj.rfftn, in_shardings=rows).lower(values).compile()
    assert collectives(compiled) == {"all-to-all": 2}
    assert relative_error(compiled(values), np.fft.rfftn(values)) < 1e-6

    def uneven(x):
        # XLA's padding of zeros becomes infinite.
        return vj.rfftn(1 / jax.lax.with_sharding_constraint(x, rows), axes=(1, 0))

    assert relative_error(jax.jit(uneven)(values[:10]), np.fft.rfftn(1 / values[:10], axes=(1, 0))) < 1e-6


def test_an_array_that_is_closed_over_stays_sharded():
    mesh, values = mesh_of(4), random_array((8, 6), "complex64")
    x = sharded(values, mesh, "x")
    found = run(lambda: vj.fftn(x))
    assert lies_as(found, mesh, "x") and relative_error(found, np.fft.fftn(values)) < 1e-6


def test_programs_differ_in_more_than_an_address_so_that_no_cache_confuses_them():
    x = sharded(np.ones((8, 8), "complex64"), mesh_of(4), "x")

    def text(function, **keywords):
        lowered = jax.jit(lambda x: function(x, **keywords)).lower(x)
        return re.sub(r'backend_config = "\d+"', "", lowered.as_text())

    assert len({text(vj.fftn), text(vj.fftn), text(vj.ifftn), text(vj.fftn, norm="ortho")}) == 3


def test_a_half_axis_is_split_unevenly_inside_a_program_and_never_returned_gathered():
    mesh, values = mesh_of(4), random_array((6, 8), "float32")
    x = sharded(values, mesh, None, "x")
    found = run(lambda x: vj.irfftn(vj.rfftn(x) ** 2), x)
    assert lies_as(found, mesh, None, "x") and relative_error(found, np.fft.irfftn(np.fft.rfftn(values) ** 2)) < 1e-6
    for function in (vj.rfftn, jax.jit(lambda x: abs(vj.rfftn(x)))):
        with pytest.raises(REFUSALS, match="axis 1 of the result has 5 values, and JAX cannot split them over 4"):
            function(x)


@pytest.mark.parametrize("kind", KINDS)
def test_whole_axes_need_no_collective_no_callback_and_no_copy(kind):
    x = sharded(random_array((4, 6, 10), "complex64"), mesh_of(2, 2, kind=kind), "y", "x")
    there_and_back = jax.jit(with_gradient(lambda x: vj.ifftn(vj.fftn(x, [16], layout="transposed"), [10])))
    assert collectives(there_and_back.lower(x, x).compile()) == {}
    compiled = jax.jit(lambda x: vj.fftn(x, axes=[2])).lower(x).compile()
    instructions = re.findall(r" = .*? ([\w-]+)\(", compiled.as_text())
    assert instructions == ["parameter", "custom-call", "get-tuple-element"]
    assert 'custom_call_target="vastfft"' in compiled.as_text()


def test_xlas_transforms_can_be_forced_and_are_what_other_devices_get(monkeypatch):
    x = random_array((4, 6), "complex64")
    for_gpus = jax.jit(vj.fftn).trace(x).lower(lowering_platforms=("cuda",)).as_text()
    monkeypatch.setenv("VASTFFT_JAX_KERNELS", "xla")
    for text in (for_gpus, jax.jit(lambda x: vj.fftn(x)).lower(x).as_text()):
        assert "stablehlo.fft" in text and "custom_call" not in text


@pytest.mark.parametrize(
    ("side", "sizes", "layout", "shares"),
    [(3072, (6, 1), "natural", 0.25), (3072, (6, 1), "transposed", 1.25), (100_000, (4, 2), "natural", 1.25)],
)
def test_the_temporaries_are_a_few_bands_and_at_most_one_share(side, sizes, layout, shares):
    mesh = mesh_of(*sizes)
    x = jax.ShapeDtypeStruct((side, side), np.complex64, sharding=NamedSharding(mesh, PartitionSpec("x", "y")))
    compiled = jax.jit(functools.partial(vj.fftn, layout=layout)).lower(x).compile()
    assert compiled.memory_analysis().temp_size_in_bytes <= shares * x.size * 8 / mesh.size
    assert set(collectives(compiled)) == {"all-to-all"}


def test_inside_a_shard_map_the_block_is_the_array():
    mesh, values = mesh_of(2, 2), random_array((4, 6), "complex64")
    mapped = functools.partial(jax.shard_map, vj.fftn, mesh=mesh, in_specs=PartitionSpec("x"))
    truth = np.fft.fft2(values.reshape(2, 2, 6)).reshape(4, 6)
    assert relative_error(run(mapped(out_specs=PartitionSpec("x")), sharded(values, mesh, "x")), truth) < 1e-6
    with pytest.raises(ValueError, match="help: call it outside the shard_map"):
        run(mapped(out_specs=PartitionSpec("x"), axis_names={"x"}), sharded(values, mesh, "x", "y"))


@pytest.mark.parametrize(
    ("shape", "spec", "keywords", "way_out"),
    [
        ((16,), ["x"], {}, "help: shard another axis, replicate"),
        ((1, 16), [None, "x"], {}, "help: shard another axis, replicate"),
        ((8, 8), ["x", None], {"s": (10, 8)}, "choose an `s` that they divide"),
        ((8, 8), ["x", "y"], {"layout": "transposed"}, 'help: use layout="natural"'),
    ],
)
def test_a_sharding_that_cannot_be_served_is_refused_with_a_way_out(shape, spec, keywords, way_out):
    function = functools.partial(vj.fftn, **keywords)
    for kind in KINDS:
        x = sharded(np.ones(shape, "complex64"), mesh_of(4, 2, kind=kind), *spec)
        with pytest.raises(ValueError, match=way_out):
            function(x)
        with pytest.raises(REFUSALS, match=way_out):
            jax.jit(function)(x)


@pytest.mark.parametrize(
    ("name", "values", "keywords"),
    [
        ("fftn", np.arange(12).reshape(3, 4), {"s": [5]}),
        ("ifftn", random_array((300, 256), "complex64"), {}),
        ("ifftn", np.eye(3, dtype=bool), {}),
        ("irfftn", np.arange(12.0).reshape(3, 4), {}),
        ("rfftn", np.ones((0, 4)), {"axes": [1]}),
        ("fftn", np.arange(3.0), {"axes": []}),
        ("rfftn", np.arange(12.0).reshape(2, *[1] * 16, 6), {"axes": [0, -1]}),
    ],
)
def test_unsharded_arrays_of_any_type_and_size(name, values, keywords):
    found, truth = getattr(vj, name)(values, **keywords), getattr(jnp.fft, name)(values, **keywords)
    assert (found.shape, found.dtype) == (truth.shape, truth.dtype)
    np.testing.assert_allclose(found, truth, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "keywords", "message"),
    [
        ("fftn", {"axes": (0, -2)}, "has an axis twice"),
        ("fftn", {"axes": (2,)}, "out of range"),
        ("fftn", {"s": (2, 2, 2)}, "out of range"),
        ("fftn", {"s": (2, 2), "axes": (0,)}, "2 lengths for 1 axes"),
        ("fftn", {"s": (0, 2)}, "must be 1 or more"),
        ("fftn", {"norm": "unitary"}, "norm must be one of"),
        ("fftn", {"layout": "pencil"}, "layout must be one of"),
        ("rfftn", {}, "takes real values"),
        ("irfftn", {}, "give it in s"),
    ],
)
def test_wrong_arguments_are_refused(name, keywords, message):
    with pytest.raises(ValueError, match=message):
        getattr(vj, name)(np.ones((4, 1), "complex64"), **keywords)
