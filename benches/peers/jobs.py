"""Times the jobs that people run, each beside its fastest peer and its limit, and draws the chart.

Needs a release build and its wheel, and torch, torchvision, pillow, spdl, litdata, fastokens and
pyarrow. TOKENIZER is GPT-2's tokenizer.json. All sides of a job take turns, and medians count.
"""

import argparse
import io
import os
import random
import statistics
import subprocess
import sysconfig
import tarfile
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import fastokens
import feedline
import litdata
import numpy as np
import pyarrow.parquet
import torch
from chart import draw
from common import FEEDLINE
from from_python import CORES, ROW, write_litdata
from litdata.pipeline import Pipeline
from litdata.streaming import TokensLoader
from litdata.streaming.item_loader import ParquetLoader
from PIL import Image
from shards import read_plain, read_spdl, write_shards
from torchvision.io import decode_jpeg
from torchvision.transforms.v2 import functional

ROUNDS = 5
CROP = 'decode|inception_crop(224, antialias=True)|flip_lr|keep("image")'

Work = Callable[[], object]


@dataclass
class Job:
    data: Path
    options: dict[str, Any]
    peer: str
    # Each does what is not timed, and gives what is.
    start_peer: Callable[[], Work]
    limit: Work
    evict: Work | None = None
    flags: tuple[str, ...] = ()


def index(data: Path) -> None:
    subprocess.run([FEEDLINE, "index", data], check=True, capture_output=True)
    os.sync()


def on_all_cores(work: Callable[[Any], object], items: Iterable[Any]) -> None:
    with ThreadPoolExecutor(CORES) as pool:
        deque(pool.map(work, items), maxlen=0)


def after_first(batches: Iterable[Any], steps: int) -> Work:
    iterator = iter(batches)
    next(iterator)
    return lambda: deque(islice(iterator, steps), maxlen=0)


def picture(width: int, height: int, seed: int) -> bytes:
    """Detail at four scales, which takes about as many bits a pixel as ImageNet's files."""
    draws, pixels = np.random.default_rng(seed), np.full((height, width, 3), 128.0)
    for scale in (1, 3, 12, 48):
        noise = draws.integers(256, size=(height // scale + 1, width // scale + 1, 3), dtype="u1")
        pixels += 0.3 * (np.asarray(Image.fromarray(noise).resize((width, height))) - 127.5)
    Image.fromarray(pixels.clip(0, 255).astype("u1")).save(file := io.BytesIO(), "JPEG", quality=92)
    return file.getvalue()


def torchvision_crop(file: bytes) -> torch.Tensor:
    """A crop with TensorFlow's distribution, as feedline draws it."""
    image = decode_jpeg(torch.frombuffer(bytearray(file), dtype=torch.uint8))
    (_, rows, columns), ratio = image.shape, random.uniform(0.75, 1.33)
    height = random.randint(round((0.05 * rows * columns / ratio) ** 0.5), rows)
    width = min(round(height * ratio), columns)
    top, left = random.randint(0, rows - height), random.randint(0, columns - width)
    image = functional.resized_crop(image, top, left, height, width, [224, 224], antialias=True)
    return functional.horizontal_flip(image) if random.getrandbits(1) else image


def jpegs(width: int, height: int, count: int, folder: Path, _: Path) -> Job:
    files = [picture(width, height, seed) for seed in range(8)] * (count // 8)
    with tarfile.open(data := folder / "pictures.tar", "w") as archive:
        for number, file in enumerate(files):
            member = tarfile.TarInfo(f"{number}.jpg")
            member.size = len(file)
            archive.addfile(member, io.BytesIO(file))
    index(data)
    loader = torch.utils.data.DataLoader(
        files,
        64,
        num_workers=CORES,
        collate_fn=lambda batch: torch.stack([torchvision_crop(file) for file in batch]),
        persistent_workers=True,
        multiprocessing_context="fork",
    )
    deque(loader, maxlen=0)

    def entropy_only(file: bytes) -> None:
        image = Image.open(io.BytesIO(file))
        image.draft("L", (width // 8, height // 8))
        image.load()

    options = {"batch": 64, "epochs": 1, "pp": CROP}
    limit = partial(on_all_cores, entropy_only, files)
    return Job(data, options, "torchvision", lambda: partial(deque, loader, 0), limit)


def many_shards(folder: Path, _: Path) -> Job:
    paths = write_shards(folder, 1000, 300_000, 1024)
    index(folder)
    read_spdl(paths[:1])
    peer, limit = partial(read_spdl, paths), partial(read_plain, paths)
    return Job(
        folder, {"batch": 1024, "epochs": 1}, "SPDL", lambda: peer, limit, flags=("--print",)
    )


def cold_shards(folder: Path, _: Path) -> Job:
    paths = write_shards(folder, 16, 16_000, 110_000)
    index(folder)

    def evict() -> None:
        for path in paths:
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    plain = partial(read_plain, paths)
    return Job(folder, {"batch": 64, "epochs": 1}, "a plain read", lambda: plain, plain, evict)


def stored_tokens(folder: Path, _: Path) -> Job:
    draws, steps = np.random.default_rng(0), 900
    documents = draws.integers(50_000, size=(4000, 16 * ROW), dtype=np.uint16)
    documents.tofile(data := folder / "tokens.bin")
    index_flags = ["--format=tokens", "--dtype=uint16", f"--chunk={ROW}"]
    subprocess.run([FEEDLINE, "index", data, *index_flags], check=True, capture_output=True)
    settings = {"chunk_size": ROW * 4096, "item_loader": TokensLoader()}
    stored = write_litdata(folder / "lit", documents, **settings)
    rows = documents.reshape(-1, ROW)
    order = draws.permutation(len(rows))[: 64 * steps].reshape(CORES, -1, 64)

    def start() -> Work:
        source = litdata.StreamingDataset(stored, item_loader=TokensLoader(ROW), shuffle=True)
        return after_first(litdata.StreamingDataLoader(source, batch_size=64), steps)

    def gather(batches: np.ndarray) -> None:
        deque((rows.take(batch, 0).astype(np.int32) for batch in batches), maxlen=0)

    options = {"format": "tokens", "dtype": "uint16", "chunk": ROW, "batch": 64, "steps": steps}
    return Job(data, options, "LitData", start, partial(on_all_cores, gather, order))


def parquet_text(folder: Path, tokenizer: Path) -> Job:
    library, steps = Path(sysconfig.get_path("stdlib")), 800
    paths = sorted(path for path in library.rglob("*.py") if "site-packages" not in path.parts)
    sources = [path.read_text(errors="replace") for path in paths]
    texts = [source[at : at + 3000] for source in sources for at in range(0, len(source), 3000)]
    (folder / "text").mkdir()
    table = pyarrow.table({"text": texts})
    pyarrow.parquet.write_table(table, folder / "text/0.parquet", row_group_size=1000)
    litdata.index_parquet_dataset(str(folder / "text"))
    pp = f'tokenize("{tokenizer.resolve()}", eos=50256)'
    (data := folder / "pipeline.toml").write_text(
        f"batch = 8\npack_mode = 'concat'\n[[source]]\npath = 'text/0.parquet'\npp = '{pp}'\n"
        f"[pack]\ntokens = {ROW}\n"
    )

    def start() -> Work:
        source = litdata.StreamingDataset(str(folder / "text"), item_loader=ParquetLoader())
        mix = Pipeline.mix({"text": source}, weights={"text": 1.0}, num_lanes=1)
        ids = mix.tokenize(fastokens.Tokenizer.from_file(str(tokenizer)), eos_token_id=50256)
        return after_first(ids.pack(seq_len=ROW, flat=True).batch(batch_size=8), steps)

    # The limit is what a run of one step takes: loading the tokenizer, and decoding the file.
    first = [FEEDLINE, "run", data, "--steps=1"]
    limit = partial(subprocess.run, first, check=True, capture_output=True)
    return Job(data, {"steps": steps}, "LitData", start, limit)


JOBS: dict[str, Callable[[Path, Path], Job]] = {
    "JPEGs of 500 x 375": partial(jpegs, 500, 375, 2048),
    "JPEGs of 3 megapixels": partial(jpegs, 2000, 1500, 256),
    "1 KB samples in 1,000 shards": many_shards,
    "110 KB samples from a cold disk": cold_shards,
    "Stored tokens to rows": stored_tokens,
    "Parquet text to packed rows": parquet_text,
}


def order_share(job: Job, threads: int) -> float:
    """The busiest ordering thread's part of the loader's CPU time, in an endless run."""
    options = {name: it for name, it in job.options.items() if name not in ("epochs", "steps")}
    ordering, total = 0, 0
    with feedline.Loader(job.data, threads=threads, **options) as loader:
        batches, end = iter(loader), time.monotonic() + 2
        while time.monotonic() < end:
            next(batches)
        for thread in Path("/proc/self/task").iterdir():
            if (name := (thread / "comm").read_text().strip()).startswith("feedline-"):
                nanoseconds = int((thread / "schedstat").read_text().split()[0])
                total += nanoseconds
                ordering = max(ordering, nanoseconds * (name == "feedline-order"))
    return ordering / total


def measure(job: Job) -> dict[str, float]:
    flags = [f"--{name}={value}" for name, value in job.options.items()]
    words = [FEEDLINE, "run", job.data, *flags, *job.flags]
    sides: dict[str, Callable[[], Work]] = {
        "command": lambda: partial(subprocess.run, words, check=True, capture_output=True),
        "Python": lambda: lambda: deque(feedline.Loader(job.data, **job.options), maxlen=0),
        "peer": job.start_peer,
        "limit": lambda: job.limit,
    }
    times: dict[str, list[float]] = {name: [] for name in sides}
    for _ in range(ROUNDS):
        for name, start in sides.items():
            if job.evict:
                # The time depends on who last used the memory, so each side follows itself.
                job.evict()
                start()()
                job.evict()
            work = start()
            started = time.perf_counter()
            work()
            times[name].append(time.perf_counter() - started)
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tokenizer", type=Path, metavar="TOKENIZER")
    parser.add_argument("--only", default="", help="a part of the names of the jobs to run")
    parser.add_argument("--chart", type=Path, help="where to write an SVG of the ratios")
    arguments, bars = parser.parse_args(), []
    torch.set_num_threads(1)
    for name in (name for name in JOBS if arguments.only in name):
        with tempfile.TemporaryDirectory() as folder:
            job = JOBS[name](Path(folder), arguments.tokenizer)
            seconds = measure(job)
            ratios = {side: seconds["peer"] / seconds[side] for side in ("command", "Python")}
            figures = ", ".join(f"{side} {time:.3f} s" for side, time in seconds.items())
            print(
                f"{name}: {figures}; {ratios['command']:.2f}x {job.peer},",
                f"{ratios['Python']:.2f}x from Python; {seconds['limit'] / seconds['command']:.0%}",
                f"of the limit; an ordering thread takes {order_share(job, CORES):.1%} of the CPU",
                f"time, or {order_share(job, 64):.1%} with 64 workers",
                flush=True,
            )
            bars.append((name, job.peer, ratios["command"]))
    if arguments.chart:
        arguments.chart.write_text(draw(bars))


if __name__ == "__main__":
    main()
