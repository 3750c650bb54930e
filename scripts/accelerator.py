#!/usr/bin/env python3
"""Runs PyTorch, JAX, XLA and burn on a GPU, checks their batches against the CPU's, and times them.

    scripts/accelerator.py --build    # with Rust and NumPy: writes target/accelerator.tar.gz
    scripts/accelerator.py            # where the GPU is, with the checkout and that archive

The second needs Linux, NumPy and Pillow, and no network or Rust. It uses the first GPU. It exits
with 1 if a path failed, or else with 3 if one was skipped.

Each figure comes from a probe, a process of its own: `PROBE PIPELINE SECONDS PAUSE DUMP DEVICE`,
where DEVICE is `gpu` or `cpu`. For SECONDS, after a warm-up, it waits until the device holds the
next batch and then sleeps for PAUSE seconds. It reads three more batches back from the device into
`DUMP/STEP.FIELD.TYPE`, and prints its device, steps, seconds and seconds waited as JSON. It exits
with 3 if it has no such device.
"""

import argparse
import importlib
import importlib.util
import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import accelerator_kit
import numpy as np
from accelerator_kit import ROOT
from accelerator_probe import CHECKED_STEPS, NO_DEVICE

PATHS = ("host", "torch", "jax", "xla", "burn")
CORES = (1, 2, 4, 8, 16)
SIDE = 224
TYPES = {"u8": "u1", "i32": "i4", "i64": "i8", "f32": "f4"}
TRAINING_STEPS, MIN_ACCURACY = 200, 0.9


class Skipped(Exception):
    """The machine lacks what a path needs."""


class Failed(Exception):
    """A path crashed, ran out of time or gave a wrong result."""


def write_source(folder: Path, name: str, ending: str, files: list[bytes], pp: str) -> str:
    """Writes a shard of labelled images, and gives its part of a pipeline file."""
    with tarfile.open(folder / f"{name}.tar", "w") as archive:
        for number, file in enumerate(files):
            for field, value in (ending, file), ("cls", str(number).encode()):
                member = tarfile.TarInfo(f"{number:04}.{field}")
                member.size = len(value)
                archive.addfile(member, io.BytesIO(value))
    return f"[[source]]\npath = '{name}.tar'\npp = '{pp}'\n"


def write_pipelines(folder: Path, batch: int) -> None:
    """`jpegs.toml` is bound by decoding, and `floats.toml`, which has none, by copying."""
    from PIL import Image

    rng, jpegs, floats = np.random.default_rng(0), [], []
    for _ in range(100):
        noise = Image.fromarray(rng.integers(256, size=(94, 125, 3), dtype="u1"))
        noise.resize((500, 375)).save(file := io.BytesIO(), "JPEG", quality=92)
        jpegs.append(file.getvalue())
        np.save(file := io.BytesIO(), rng.random((SIDE, SIDE, 3), "f4"))
        floats.append(file.getvalue())
    keep = 'keep("image", "label")'
    for name, ending, files, pp in (
        ("jpegs", "jpg", jpegs, f"decode|inception_crop({SIDE})|flip_lr|{keep}"),
        ("floats", "image.npy", floats, keep),
    ):
        source = write_source(folder, name, ending, files, pp)
        (folder / f"{name}.toml").write_text(f"batch = {batch}\n{source}")


def check_dump(pipeline: Path, dump: Path) -> None:
    """Compares the batches that a probe read back with those that one CPU thread makes."""
    steps = sorted({int(file.name.split(".")[0]) for file in dump.iterdir()})
    if len(steps) != CHECKED_STEPS:
        raise Failed(f"{len(steps)} batches were read back, not {CHECKED_STEPS}")
    feedline = importlib.import_module("feedline")
    options = {"from_step": steps[0], "steps": steps[-1] + 1, "threads": 1, "rank": 0, "ranks": 1}
    for step, batch in zip(steps, feedline.Loader(pipeline, **options), strict=True):
        for name, wanted in batch.items():
            file = next(dump.glob(f"{step}.{name}.*"), None)
            if not file or not np.array_equal(
                np.fromfile(file, TYPES[file.suffix[1:]]), wanted.ravel()
            ):
                raise Failed(f"{pipeline.name}, step {step}: {name} differs from the CPU's")


def cuda_plugin() -> dict[str, str]:
    """The variables with which feedline-xla loads JAX's CUDA plugin and the libraries it needs."""
    spec = importlib.util.find_spec("jax_plugins")
    for folder in map(Path, spec and spec.submodule_search_locations or ()):
        for plugin in folder.glob("xla_cuda*/xla_cuda_plugin.so"):
            libraries = [*folder.parent.glob("nvidia/*/lib"), os.environ.get("LD_LIBRARY_PATH")]
            search = os.pathsep.join(str(path) for path in libraries if path)
            return {"PJRT_PLUGIN": str(plugin), "LD_LIBRARY_PATH": search}
    raise Skipped('no CUDA plugin: pip install "jax[cuda13]", or set PJRT_PLUGIN')


@dataclass
class Trial:
    """The runs of one path, which must end by `deadline`."""

    path: str
    flags: argparse.Namespace
    folder: Path
    deadline: float

    def program(self, kind: str) -> Path:
        program = self.folder / f"{self.path}_{kind}"
        if not program.exists():
            raise Skipped(f"no {program.name} in {self.flags.kit}: make that with --build")
        return program

    def run(self, command: list[object], cores: int = CORES[-1]) -> dict[str, Any]:
        """The JSON that a command prints last."""
        variables = dict(os.environ)
        if self.path == "xla" and not variables.get("PJRT_PLUGIN"):
            if self.flags.cpu:
                raise Skipped("set PJRT_PLUGIN to the CPU plugin")
            variables |= cuda_plugin()
        allowed = sorted(os.sched_getaffinity(0))[:cores]
        try:
            done = subprocess.run(
                list(map(str, command)),
                env=variables,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=max(0, self.deadline - time.monotonic()),
                preexec_fn=lambda: os.sched_setaffinity(0, allowed),
            )
        except subprocess.TimeoutExpired:
            raise Failed("it used up its share of --limit") from None
        except OSError as error:
            raise Failed(error) from None
        if done.returncode == NO_DEVICE:
            raise Skipped(done.stderr.strip())
        if done.returncode:
            raise Failed(f"exit code {done.returncode}\n{done.stderr[-2000:].strip()}")
        return json.loads(done.stdout.splitlines()[-1])

    def probe(self, name: str, cores: int = CORES[-1], pause: float = 0) -> dict[str, Any]:
        """A probe's figures, once its batches are checked."""
        command: list[object] = [sys.executable, ROOT / "scripts/accelerator_probe.py", self.path]
        if self.path in accelerator_kit.CRATES:
            command = [self.program("probe")]
        pipeline, device = self.folder / f"{name}.toml", "cpu" if self.flags.cpu else "gpu"
        with tempfile.TemporaryDirectory(dir=self.folder) as dump:
            result = self.run([*command, pipeline, self.flags.seconds, pause, dump, device], cores)
            check_dump(pipeline, Path(dump))
        return result | {"rate": result["steps"] * self.flags.batch / result["seconds"]}

    def measure(self) -> None:
        """Prints each figure as soon as it is known, so that a later failure loses none."""
        floats = self.probe("floats")
        report("device", floats["device"])
        report("upload", f"{floats['rate'] * SIDE * SIDE * 3 * 4 / 1e9:.3g} GB/s of f32")
        paced = self.probe("jpegs", pause=self.flags.step_ms / 1000)
        share = paced["waited"] / paced["seconds"]
        report("waiting", f"{share:.1%} of a loop on JPEGs with steps of {self.flags.step_ms} ms")
        rates = []
        for cores in available_cores():
            rates.append(self.probe("jpegs", cores)["rate"])
            report(f"cores: {cores}", f"{rates[-1]:,.0f} JPEGs/s, {rates[-1] / rates[0]:.2f}x")
        report("batches", f"equal to the CPU's, in {CHECKED_STEPS} steps of each run above")
        if self.path in accelerator_kit.CRATES:
            self.train()

    def train(self) -> None:
        """The digits example, which also runs compiled programs on the device."""
        digits = ROOT / "data/digits"
        data = ["--train", digits / "train", "--test", digits / "test"]
        device = ["--device", "wgpu"] if self.path == "burn" else ["--devices", "1"]
        result = self.run([self.program("digits"), *data, *device, "--steps", TRAINING_STEPS])
        if (accuracy := result["eval_accuracy"]) < MIN_ACCURACY:
            raise Failed(f"training on the digits reached an accuracy of only {accuracy:.1%}")
        report("training", f"{accuracy:.1%} accuracy on the digits")


def available_cores() -> list[int]:
    return [cores for cores in CORES if cores <= len(os.sched_getaffinity(0))]


def report(name: str, text: object) -> None:
    print(f"  {name:<10} {text}", flush=True)


def run_paths(flags: argparse.Namespace, folder: Path, deadline: float) -> int:
    if available_cores()[-1] < CORES[-1]:
        print(f"SKIPPED: scaling beyond {available_cores()[-1]} cores, which this machine lacks")
    outcomes: dict[str, list[str]] = {"passed": [], "SKIPPED": [], "FAILED": []}
    for number, path in enumerate(flags.only):
        print(path, flush=True)
        # A path that hangs uses only its share of the time that is left.
        share = (deadline - time.monotonic()) / (len(flags.only) - number)
        try:
            Trial(path, flags, folder, time.monotonic() + share).measure()
            outcomes["passed"].append(path)
        except (Skipped, Failed) as problem:
            outcome = type(problem).__name__.upper()
            report(outcome, problem)
            outcomes[outcome].append(path)
    print("; ".join(f"{name}: {', '.join(paths)}" for name, paths in outcomes.items() if paths))
    if flags.cpu:
        print("With --cpu, these figures say nothing about a GPU.")
    return 1 if outcomes["FAILED"] else NO_DEVICE if outcomes["SKIPPED"] else 0


def parse_flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--build", action="store_true", help="build the archive, and run nothing")
    add("--debug", action="store_true", help="with --build, make debug builds")
    add("--kit", type=Path, default=ROOT / "target/accelerator.tar.gz", help="the archive")
    add("--cpu", action="store_true", help="run on CPU devices, and let wgpu use a software driver")
    add("--only", nargs="+", choices=PATHS, default=PATHS, help="`host` is the loader alone")
    add("--batch", type=int, default=128, help="the images of a batch (%(default)s)")
    add("--step-ms", type=int, default=25, help="a training step's time (%(default)s)")
    add("--seconds", type=float, default=2, help="each measurement's time (%(default)s)")
    add("--limit", type=int, default=570, help="the seconds for everything (%(default)s)")
    flags = parser.parse_args()
    if not all(0 < it < 1e6 for it in (flags.batch, flags.step_ms, flags.seconds, flags.limit)):
        parser.error("--batch, --step-ms, --seconds and --limit must be positive, and below 1e6")
    return flags


def main() -> int:
    flags = parse_flags()
    if flags.build:
        accelerator_kit.build(flags.kit, flags.only, flags.debug)
        return 0
    deadline = time.monotonic() + flags.limit
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if flags.kit.exists():
            accelerator_kit.unpack(flags.kit, folder)
        for module, cure in ("feedline", "make --kit with --build"), ("PIL", "install Pillow"):
            if not importlib.util.find_spec(module):
                sys.exit(f"error: there is no module {module}\n  {cure}")
        write_pipelines(folder, flags.batch)
        return run_paths(flags, folder, deadline)


if __name__ == "__main__":
    sys.exit(main())
