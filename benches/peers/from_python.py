"""Times the Python loader beside the command, a DataLoader, Grain and LitData.

Needs feedline's wheel from a release build, and torch, torchvision, pillow, grain and litdata.
Every loader is timed from its first batch on, and its best of three runs counts.

Batches have 64 rows. A peer has a worker for each core, or none if that is faster.
"""

import argparse
import io
import math
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import feedline.torch
import grain
import litdata
import numpy as np
import torch
from common import report
from litdata.streaming import Cache, TokensLoader
from PIL import Image
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

CORES = len(os.sched_getaffinity(0))
BATCH = 64
PICTURES = 2048
ROW = 2048
ROWS = 64_000
CROP = "decode_jpeg_and_inception_crop(224)|flip_lr"
AUGMENT = transforms.Compose(
    [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip(), transforms.PILToTensor()]
)

Make = Callable[[], Iterable[Any]]


def seconds(make: Make, steps: int) -> float:
    """The time of `steps` batches after the first."""
    best = math.inf
    for _ in range(3):
        batches = iter(make())
        next(batches)
        started = time.perf_counter()
        ((last, _),) = deque(enumerate(islice(batches, steps), 1), maxlen=1)
        best = min(best, time.perf_counter() - started)
        if last != steps:
            sys.exit(f"a loader gave {last} of {steps} batches")
    return best


def best_of(make: Callable[[int], Iterable[Any]], steps: int) -> float:
    """With no worker, or with one for each core."""
    return min(seconds(lambda: make(workers), steps) for workers in (0, CORES))  # noqa: B023


def beside_command(work: str, data: Path, steps: int, **options: Any) -> None:
    """Whole runs with their starts, the command by its own clock, in turns."""
    flags = [word for name, value in options.items() for word in (f"--{name}", str(value))]
    words = [sys.executable, "-m", "feedline", "run", str(data), f"--steps={steps}", *flags]
    ours = command = math.inf
    for _ in range(5):
        said = subprocess.run(words, check=True, capture_output=True, text=True).stderr
        command = min(command, float(re.findall(r"samples in ([0-9.]+) s", said)[0]))
        loader = feedline.torch.Loader(data, steps=steps, **options)
        started = time.perf_counter()
        deque(loader, maxlen=0)
        ours = min(ours, time.perf_counter() - started)
    report(f"{work}, {1e3 * ours / steps:.2f} ms a batch", ours, {"the command": command})


def grain_batches(source: Any, transform: Callable[[Any], Any], workers: int) -> Iterable[Any]:
    examples = grain.MapDataset.source(source).shuffle(seed=7).map(transform)
    options = grain.ReadOptions(workers, 2 * BATCH if workers else 0)
    return examples.to_iter_dataset(options).batch(BATCH)


def augmented(file: bytes) -> torch.Tensor:
    return AUGMENT(Image.open(io.BytesIO(file)))


def write_litdata(folder: Path, items: Iterable[Any], **settings: Any) -> str:
    folder.mkdir()
    cache = Cache(str(folder), **settings)
    for number, item in enumerate(items):
        cache[number] = item
    cache.done()
    cache.merge()
    return str(folder)


def pictures(folder: Path) -> None:
    random, files = np.random.default_rng(0), []
    for number in range(PICTURES):
        coarse = Image.fromarray(random.integers(256, size=(47, 63, 3), dtype=np.uint8))
        files.append(folder / f"pictures/{number % 16}/{number}.jpg")
        files[-1].parent.mkdir(parents=True, exist_ok=True)
        coarse.resize((500, 375)).save(files[-1], quality=90)
    data, steps = folder / "pictures", PICTURES // BATCH - 1
    stored = write_litdata(folder / "lit-jpeg", map(Path.read_bytes, files), chunk_size=256)

    def theirs() -> Iterable[Any]:
        return DataLoader(datasets.ImageFolder(data, AUGMENT), BATCH, True, num_workers=CORES)

    def lit() -> Iterable[Any]:
        source = litdata.StreamingDataset(stored, shuffle=True, transform=augmented)
        return litdata.StreamingDataLoader(source, batch_size=BATCH, num_workers=CORES)

    def read(file: Path) -> np.ndarray:
        return augmented(file.read_bytes()).numpy()

    peers = {
        "DataLoader": seconds(theirs, steps),
        "Grain": seconds(lambda: grain_batches(files, read, CORES), steps),
        "LitData": seconds(lit, steps),
    }
    ours = seconds(lambda: feedline.torch.Loader(data, batch=BATCH, pp=CROP, epochs=1), steps)
    report("JPEGs", ours, peers)
    source = datasets.ImageFolder(data, AUGMENT)
    ours = seconds(lambda: feedline.torch.Loader(source, batch=BATCH, epochs=1), steps)
    report("JPEGs, by torchvision's dataset", ours, {"DataLoader": seconds(theirs, steps)})
    beside_command("JPEGs", data, steps, batch=BATCH, pp=CROP)


class Rows:
    def __init__(self, path: Path) -> None:
        self.rows = np.memmap(path, np.uint16, "r").reshape(-1, ROW)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> np.ndarray:
        return np.asarray(self.rows[index], np.int32)


def tokens(folder: Path) -> None:
    all_tokens = np.random.default_rng(0).integers(50_000, size=ROWS * ROW, dtype=np.uint16)
    all_tokens.tofile(data := folder / "tokens.bin")
    documents = all_tokens.reshape(-1, 16 * ROW)
    stored = write_litdata(
        folder / "lit", documents, chunk_size=ROW * 4096, item_loader=TokensLoader()
    )
    steps, options = ROWS // BATCH - 100, {"format": "tokens", "dtype": "uint16", "chunk": ROW}

    def lit(workers: int) -> Iterable[Any]:
        source = litdata.StreamingDataset(stored, item_loader=TokensLoader(ROW), shuffle=True)
        return litdata.StreamingDataLoader(source, batch_size=BATCH, num_workers=workers)

    peers = {
        "DataLoader": best_of(
            lambda it: DataLoader(Rows(data), BATCH, True, num_workers=it), steps
        ),
        "Grain": seconds(lambda: grain_batches(Rows(data), lambda row: row, 0), steps),
        "LitData": best_of(lit, steps),
    }
    report(
        "tokens", seconds(lambda: feedline.torch.Loader(data, batch=BATCH, **options), steps), peers
    )
    beside_command("tokens", data, 400, batch=1024, **options)
    beside_command("tokens, with an eos", data, 400, batch=1024, eos=0, **options)


class Costly:
    """Each item takes about a millisecond of pure Python."""

    def __len__(self) -> int:
        return 4096

    def __getitem__(self, index: int) -> dict[str, int]:
        return {"sum": sum(index * number % 7 for number in range(20_000))}


def pure_python(_: Path) -> None:
    steps = len(Costly()) // BATCH - 1
    peers = {
        "DataLoader": seconds(lambda: DataLoader(Costly(), BATCH, True, num_workers=CORES), steps),
        "feedline, processes=0": seconds(
            lambda: feedline.torch.Loader(Costly(), batch=BATCH, epochs=1, processes=0), steps
        ),
    }
    ours = seconds(lambda: feedline.torch.Loader(Costly(), batch=BATCH, epochs=1), steps)
    report("pure Python", ours, peers)


def main() -> None:
    jobs = {"pictures": pictures, "tokens": tokens, "pure-python": pure_python}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=", ".join(jobs))
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        for name in parser.parse_args().jobs or jobs:
            jobs[name](Path(folder))


if __name__ == "__main__":
    main()
