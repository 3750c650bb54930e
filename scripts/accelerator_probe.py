"""The probes of accelerator.py that are written in Python: `host`, `torch` and `jax`."""

import argparse
import importlib.util
import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

CHECKED_STEPS = 3
NO_DEVICE = 3


@dataclass
class Probe:
    device: str
    loader: Any
    wait: Callable[[dict[str, Any]], object]
    read_back: Callable[[Any], np.ndarray] = np.asarray


def skip(reason: str) -> NoReturn:
    print(reason, file=sys.stderr)
    sys.exit(NO_DEVICE)


def on_host(pipeline: str, _: bool) -> Probe:
    import feedline

    return Probe("none: the loader alone", feedline.Loader(pipeline), lambda _: None)


def on_torch(pipeline: str, gpu: bool) -> Probe:
    import feedline.torch
    import torch

    if not gpu:
        return Probe("cpu", feedline.torch.Loader(pipeline, device="cpu"), lambda _: None)
    if not torch.cuda.is_available():
        skip("PyTorch finds no CUDA device")
    loader, stream = feedline.torch.Loader(pipeline, device="cuda"), torch.cuda.current_stream()
    name = torch.cuda.get_device_name()
    return Probe(name, loader, lambda _: stream.synchronize(), lambda it: it.cpu().numpy())


def on_jax(pipeline: str, gpu: bool) -> Probe:
    # Otherwise JAX would look for a TPU too, and fall back to the CPU.
    os.environ["JAX_PLATFORMS"] = "cuda" if gpu else "cpu"
    import feedline.jax
    import jax
    from jax.sharding import Mesh, NamedSharding, PartitionSpec

    try:
        device = jax.devices()[0]
    except (AssertionError, RuntimeError) as error:
        skip(f"JAX finds no CUDA device. {error}")
    sharding = NamedSharding(Mesh([device], ("data",)), PartitionSpec("data"))
    loader = feedline.jax.Loader(pipeline, sharding=sharding)
    return Probe(device.device_kind, loader, jax.block_until_ready)


def timed(probe: Probe, batches: Iterator[Any], seconds: float, pause: float) -> dict[str, float]:
    started, steps, waited = time.perf_counter(), 0, 0.0
    while (asked := time.perf_counter()) - started < seconds or not steps:
        probe.wait(next(batches))
        steps, waited = steps + 1, waited + time.perf_counter() - asked
        time.sleep(pause)
    return {"steps": steps, "seconds": asked - started, "waited": waited}


def main() -> None:
    probes = {"host": on_host, "torch": on_torch, "jax": on_jax}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", choices=probes)
    parser.add_argument("pipeline")
    parser.add_argument("seconds", type=float)
    parser.add_argument("pause", type=float)
    parser.add_argument("dump", type=Path)
    parser.add_argument("device", choices=["gpu", "cpu"])
    flags = parser.parse_args()
    if flags.path != "host" and not importlib.util.find_spec(flags.path):
        skip(f"{flags.path} is not installed")

    probe = probes[flags.path](flags.pipeline, flags.device == "gpu")
    batches = iter(probe.loader)
    # The first batch may take longer than the warm-up, and later ones pile up behind it.
    probe.wait(next(batches))
    timed(probe, batches, flags.seconds / 4, flags.pause)
    result = timed(probe, batches, flags.seconds, flags.pause)
    for step, batch in enumerate(islice(batches, CHECKED_STEPS), probe.loader.step):
        for name, column in batch.items():
            array = probe.read_back(column)
            array.tofile(flags.dump / f"{step}.{name}.{array.dtype.kind}{8 * array.itemsize}")
    print(json.dumps({"device": probe.device, **result}))


if __name__ == "__main__":
    main()
