"""Times making one global array of a host's batch on 8 CPU devices, in JAX and in feedline.

Needs `jax`, and the CPU plugin in PJRT_PLUGIN. Run it from anywhere: python benches/peers/xla.py

Each time is the median over 0.7 s, until the devices hold the array. JAX's is the best of its four
ways, on aligned memory. The manual's figures are beside JAX 0.10.2.
"""

import json
import math
import os
import subprocess
from collections.abc import Callable
from functools import partial
from typing import Any

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=8"

import jax
import numpy as np
from common import ROOT, median_seconds, report
from jax.sharding import Mesh, NamedSharding, PartitionSpec

BATCHES = 1_000  # the figures are for this many
SECONDS = 0.7  # spent on each, as in adapters/xla/benches/global.rs


def aligned(shape: list[int]) -> Any:
    """An array that starts at a multiple of 64 bytes, so that JAX need not copy it either."""
    size = 4 * math.prod(shape)
    block: Any = np.ones(size + 64, np.uint8)
    start = -block.ctypes.data % 64
    return block[start : start + size].view(np.float32).reshape(shape)


def ways(x: Any, sharding: NamedSharding) -> dict[str, Callable[[], jax.Array]]:
    slices = sharding.devices_indices_map(x.shape)
    devices = list(slices)

    def piece_by_piece() -> jax.Array:
        pieces = jax.device_put([x[index] for index in slices.values()], devices)
        return jax.make_array_from_single_device_arrays(x.shape, sharding, pieces)

    return {
        "device_put": partial(jax.device_put, x, sharding),
        "make_array_from_process_local_data": partial(
            jax.make_array_from_process_local_data, sharding, x
        ),
        "make_array_from_callback": partial(
            jax.make_array_from_callback, x.shape, sharding, x.__getitem__
        ),
        "make_array_from_single_device_arrays": piece_by_piece,
    }


def seconds(make: Callable[[], jax.Array]) -> float:
    def job() -> None:
        make().block_until_ready()

    return median_seconds(job, max(5, int(SECONDS / median_seconds(job))))


def main() -> None:
    bench = "cargo bench -p feedline-xla --bench global".split()
    lines = subprocess.run(bench, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout
    for case in map(json.loads, lines.splitlines()):
        mesh = Mesh(np.array(jax.devices()).reshape(case["mesh"]), ("data", "model"))
        makers = ways(aligned(case["shape"]), NamedSharding(mesh, PartitionSpec("data", "model")))
        peers = {name: BATCHES * seconds(make) for name, make in makers.items()}
        work = f"{BATCHES:,} batches, {case['name']}, f32 {case['shape']}"
        report(work, BATCHES * case["seconds"], peers)


if __name__ == "__main__":
    main()
