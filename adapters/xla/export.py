"""Writes the StableHLO of the digits example, the manual and the tests. Needs `jax`.

Run it from anywhere: python adapters/xla/export.py. The texts are from JAX 0.10, and the serialized
exports, which `--serialized` writes in their place, from JAX 0.12 with `flatbuffers` and `absl-py`.
"""

import dataclasses
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=8"

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.mlir import serialize_portable_artifact
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

HERE = Path(__file__).resolve().parent
BATCH, PIXELS, HIDDEN, CLASSES, RATE = 64, 64, 64, 10, 0.3  # as in xla_digits/model.rs


Argument = tuple[tuple[int, ...], Any, P]
Weights = tuple[Array, ...]


def logits(weights: Weights, image: Array) -> Array:
    w1, b1, w2, b2 = weights
    return jnp.tanh((image / 127.5 - 1) @ w1 + b1) @ w2 + b2


def train(*arguments: Array) -> tuple[Array, ...]:
    *weights, image, label = arguments

    def loss(weights: Weights) -> Array:
        chances = jax.nn.log_softmax(logits(weights, image))
        return -(chances * jax.nn.one_hot(label, CLASSES)).sum(axis=1).mean()

    value, gradients = jax.value_and_grad(loss)(tuple(weights))
    return *(w - RATE * gradient for w, gradient in zip(weights, gradients, strict=True)), value


def evaluate(*arguments: Array) -> Array:
    *weights, image, label, mask = arguments
    right = logits(tuple(weights), image).argmax(axis=1) == label
    return jnp.stack([mask.sum(), (right & mask).sum()])


def fit(w: Array, x: Array, y: Array) -> tuple[Array, Array]:
    loss, gradient = jax.value_and_grad(lambda w: jnp.mean((x @ w - y) ** 2))(w)
    return w - 0.5 * gradient, loss


def late_sums(turns: Array, x: Array) -> tuple[Array, Array]:
    """Reads `x` only after a loop of any length, then sums each row, and all across the devices."""
    zero = jax.lax.fori_loop(0, turns, lambda _, z: jnp.sin(z), jnp.float32(1)) > 2
    rows = (x + zero).sum(axis=1)
    return rows, rows.sum()


def two_axes(x: Array, scale: Array) -> tuple[Array, Array]:
    return x * scale, scale * 2


def lower(
    step: Callable[..., Any], mesh: Mesh, arguments: list[Argument], results: list[P], donated: int
) -> str:
    outputs = tuple(NamedSharding(mesh, spec) for spec in results)
    jitted = jax.jit(
        step,
        in_shardings=tuple(NamedSharding(mesh, spec) for _, _, spec in arguments),
        out_shardings=outputs if len(outputs) > 1 else outputs[0],
        donate_argnums=tuple(range(donated)),
        keep_unused=True,
    )
    shapes = [jax.ShapeDtypeStruct(shape, dtype) for shape, dtype, _ in arguments]
    if step is fit:  # with the arguments' names, as in the manual
        return jax.export.export(jitted)(*shapes).mlir_module()
    return jitted.lower(*shapes).as_text()


def line(devices: int) -> Mesh:
    return Mesh(np.array(jax.devices()[:devices]), ("data",))


def template(
    step: Callable[..., Any], arguments: list[Argument], results: list[P], donated: int = 0
) -> str:
    """The program with the word DEVICES in the place of their number, all else being the same."""
    texts = {n: lower(step, line(n), arguments, results, donated) for n in (2, 4, 8)}
    text = re.sub(r'(num_partitions = |"data"=|"data", size = )8', r"\1DEVICES", texts[8])
    assert all(text.replace("DEVICES", str(n)) == own for n, own in texts.items())
    return text


def write_serialized() -> None:
    mesh = line(8)
    whole, rows = NamedSharding(mesh, P()), NamedSharding(mesh, P("data"))

    @jax.shard_map(mesh=mesh, in_specs=P("data"), out_specs=P("data"))
    def sums(x: Array) -> Array:
        return jax.lax.psum(x, "data") + jax.lax.all_gather(x, "data").sum(axis=0)

    def collectives(_unused: Array, x: Array, key: Array) -> tuple[Array, Array]:
        noise = jax.nn.gelu(jax.random.normal(key, x.shape), approximate=False)
        return sums(x.astype(jnp.float32)), noise

    step = jax.jit(collectives, in_shardings=(whole, rows, whole), out_shardings=(rows, whole))
    newest = jax.export.export(step)(0, jnp.zeros((16, 2), jnp.bfloat16), jax.random.key(0))
    basis = jax.jit(lambda x: jnp.linalg.qr(x)[0], in_shardings=rows)
    qr = jax.export.export(basis)(jnp.zeros((8, 8)))
    (HERE / "tests/data/too_new.jaxexport").write_bytes(newest.serialize())
    for name, exported in {"collectives": newest, "qr": qr}.items():
        code = serialize_portable_artifact(exported.mlir_module(), "1.13.3", True)
        older = dataclasses.replace(exported, mlir_module_serialized=code)
        (HERE / f"tests/data/{name}.jaxexport").write_bytes(older.serialize())


def write_texts() -> None:
    f32, i32, whole, rows = jnp.float32, jnp.int32, P(), P("data")
    shapes = [(PIXELS, HIDDEN), (HIDDEN,), (HIDDEN, CLASSES), (CLASSES,)]
    digits: list[Argument] = [(shape, f32, whole) for shape in shapes]
    digits += [((BATCH, PIXELS), jnp.uint8, rows), ((BATCH,), i32, rows)]
    grid = Mesh(np.array(jax.devices()).reshape(4, 2), ("data", "model"))
    programs = {
        "examples/xla_digits/train": template(train, digits, [whole] * 5, donated=4),
        "examples/xla_digits/evaluate": template(
            evaluate, [*digits, ((BATCH,), jnp.bool_, rows)], [whole]
        ),
        "tests/data/late_sums": template(
            late_sums, [((), i32, whole), ((64, 256), i32, rows)], [rows, whole]
        ),
        "tests/data/fit": lower(
            fit,
            line(8),
            [((2,), f32, whole), ((64, 2), f32, rows), ((64,), f32, rows)],
            [whole, whole],
            donated=1,
        ),
        "tests/data/two_axes": lower(
            two_axes,
            grid,
            [((16, 8), f32, P("data", "model")), ((8,), jnp.bfloat16, P("model"))],
            [P(None, ("model", "data")), P("data")],
            donated=0,
        ),
    }
    for name, text in programs.items():
        (HERE / f"{name}.mlir").write_text(text)


if __name__ == "__main__":
    jax.config.update("jax_traceback_in_locations_limit", 0)  # no paths in the programs
    (write_serialized if "--serialized" in sys.argv else write_texts)()
