"""JAX's sharded arrays: vastfft.jax beside jax.numpy.fft, a plain shard_map and jaxDecomp."""

import functools
import importlib
import importlib.util
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import vastfft.jax as vj
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from runner import Bench

DEVICES = 2
# The function, the input's shape and type, and the layout. The last is all that jaxDecomp offers.
CASES = [
    ("fftn", (8192, 8192), "complex64", "natural"),
    ("rfftn", (512, 512, 512), "float32", "natural"),
    ("fftn", (512, 512, 512), "float32", "transposed"),
]
PEERS = ["`jnp.fft`", "`shard_map`", "jaxDecomp"]
# The side of a complex64 field, and the mesh. 64 does not divide 100,000, so JAX cannot cut that in slabs.
FIELDS = [(3072, (6, 1)), (100_000, (8, 8))]


def sharding(ways: tuple[int, ...]) -> NamedSharding:
    return NamedSharding(Mesh(np.reshape(jax.devices()[: np.prod(ways)], ways), ("x", "y")), PartitionSpec("x", "y"))


def plain(name: str, layout: str, block: jax.Array) -> jax.Array:
    """Slabs, as one writes them by hand."""
    block = getattr(jnp.fft, name)(block, axes=range(1, block.ndim))
    block = jnp.fft.fft(jax.lax.all_to_all(block, "x", 1, 0, tiled=True), axis=0)
    return jax.lax.all_to_all(block, "x", 0, 1, tiled=True) if layout == "natural" else block


def time_case(number: int, rounds: int) -> dict[str, float]:
    name, shape, dtype, layout = CASES[number]
    noise = np.random.default_rng(0).random(np.prod(shape) * np.dtype(dtype).itemsize // 4, np.float32) - 0.5
    slabs = sharding((DEVICES, 1))
    x = jax.device_put(noise.view(dtype).reshape(shape), slabs)
    result = PartitionSpec("x") if layout == "natural" else PartitionSpec(None, "x")
    functions: dict[str, Callable[..., Any]] = {
        "`jnp.fft`": getattr(jnp.fft, name),
        "`shard_map`": jax.shard_map(
            functools.partial(plain, name, layout), mesh=slabs.mesh, in_specs=PartitionSpec("x"), out_specs=result
        ),
        "vastfft": functools.partial(getattr(vj, name), layout=layout),
    }
    if layout == "transposed" and importlib.util.find_spec("jaxdecomp"):
        functions["jaxDecomp"] = importlib.import_module("jaxdecomp").pfft3d
    compiled = {label: jax.jit(function) for label, function in functions.items()}

    def sample(label: str) -> Any:
        spectrum = np.asarray(compiled[label](x))
        # jaxDecomp also changes the order of the axes.
        return (spectrum.transpose(2, 0, 1) if label == "jaxDecomp" else spectrum)[::7, ::5].copy()

    truth, *others = map(sample, compiled)
    for label, found in zip(list(compiled)[1:], others, strict=True):
        if not np.linalg.norm(found - truth) < 1e-5 * np.linalg.norm(truth):
            sys.exit(f"error: {label} differs from jnp.fft")

    def seconds(label: str) -> float:
        start = time.perf_counter()
        spectrum = compiled[label](x)
        spectrum.block_until_ready()
        return time.perf_counter() - start

    contenders = {label: functools.partial(seconds, label) for label in compiled}
    return Bench(Path(), False, rounds, []).alternate(contenders)


def measure_memory() -> list[list[str]]:
    """Compiles, and runs nothing."""
    light = functools.partial(vj.propagate, wavelength=633e-9, pitch=2e-6, distance=0.2)
    functions = {"`jnp.fft.fftn`": jnp.fft.fftn, "`fftn`": vj.fftn}
    functions |= {"`fftn`, transposed": functools.partial(vj.fftn, layout="transposed"), "`propagate`": light}
    rows = []
    for side, ways in FIELDS:
        field = jax.ShapeDtypeStruct((side, side), np.complex64, sharding=sharding(ways))
        share = side * side * 8 / np.prod(ways)
        for label, function in functions.items():
            memory: Any = jax.jit(function).lower(field).compile().memory_analysis()
            total = memory.argument_size_in_bytes + memory.output_size_in_bytes + memory.temp_size_in_bytes
            figures = [f"{memory.temp_size_in_bytes / share:.2f}", f"{total / 2**20:,.0f}"]
            rows.append([f"{side}x{side}", "x".join(map(str, ways)), label, *figures])
    return rows


def run(bench: Bench) -> None:
    """Each part has a process of its own, since JAX fixes the number of devices when it starts."""
    rows = bench.json([sys.executable, __file__], JAX_NUM_CPU_DEVICES="64", JAX_PLATFORMS="cpu")
    header = ["Array", "Mesh", "Function", "Temporaries / share", "With input and result (MiB)"]
    bench.table("jax-memory", header, rows)
    rows = []
    for number, (name, shape, dtype, layout) in enumerate(CASES):
        argv = [sys.executable, __file__, number, bench.rounds or 5]
        times = bench.json(argv, JAX_NUM_CPU_DEVICES=str(DEVICES), JAX_PLATFORMS="cpu")
        peers = [
            f"{times[peer]:.2f} ({times[peer] / times['vastfft']:.1f}x)" if peer in times else "" for peer in PEERS
        ]
        rows.append([f"`{name}`, {'x'.join(map(str, shape))} {dtype}, {layout}", f"{times['vastfft']:.2f}", *peers])
    bench.table("jax-speed", ["Call", "vastfft (s)", *(f"{peer} (s)" for peer in PEERS)], rows)


if __name__ == "__main__":
    print(json.dumps(time_case(*map(int, sys.argv[1:])) if sys.argv[1:] else measure_memory()))
