"""Times mixing and packing beside Grain and Zephon, and JPEG decoding beside webdataset.

Needs the packages grain, zephon, webdataset, torch and pillow. The packing peers are given their
documents in memory, while feedline reads and decodes them from tar shards. Each peer is timed in
several settings, from its first batch on, and its best counts; feedline's time includes its start.

Documents average about 500 tokens. The manual's figures are beside Zephon 0.2.0 and Grain 0.2.19.
"""

import io
import math
import os
import random
import re
import subprocess
import tarfile
import tempfile
import time
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from common import FEEDLINE, ROOT, command_seconds, report
from PIL import Image

ROW, BATCH, STEPS = 2048, 64, 500  # as in benches/pipeline.rs
WEIGHTS = {"web": 0.7, "code": 0.3}
IMAGES = 2048
BENCH = "cargo bench -p feedline-benches --bench pipeline -- --output-format bencher"


def write_shards(folder: Path, samples: list[dict[str, bytes]]) -> None:
    folder.mkdir()
    for shard in range(8):
        with tarfile.open(folder / f"{shard}.tar", "w", format=tarfile.USTAR_FORMAT) as tar:
            for index in range(shard, len(samples), 8):
                for field, content in samples[index].items():
                    info = tarfile.TarInfo(f"{index:08}.{field}")
                    info.size = len(content)
                    tar.addfile(info, io.BytesIO(content))
    command_seconds(FEEDLINE, "index", folder, runs=1)


def write_documents(folder: Path) -> dict[str, list[np.ndarray]]:
    """Log-normal lengths with a mean near 500 tokens."""
    rng, sets, text = np.random.default_rng(0), {}, f"batch = {BATCH}\n[pack]\ntokens = {ROW}\n"
    for name, weight in WEIGHTS.items():
        lengths = rng.lognormal(5.9, 0.9, int(50_000 * weight)).clip(1, ROW).astype(int)
        sets[name] = [rng.integers(1, 50_000, length, dtype=np.int32) for length in lengths]
        files = [io.BytesIO() for _ in lengths]
        for file, tokens in zip(files, sets[name], strict=True):
            np.save(file, tokens)
        write_shards(folder / name, [{"tokens.npy": file.getvalue()} for file in files])
        text += f'[[source]]\nname = "{name}"\npath = "{name}"\nweight = {weight}\n'
    (folder / "pack.toml").write_text(text)
    return sets


def write_images(folder: Path) -> None:
    """Noise at every scale, which at 500 by 375 compresses to ImageNet's mean of about 110 KB."""
    rng, files = np.random.default_rng(0), []
    for _ in range(32):
        pixels = np.full((375, 500, 3), 128.0)
        for scale in (1, 4, 16, 64):
            noise = rng.integers(0, 256, (375 // scale + 1, 500 // scale + 1, 3), dtype=np.uint8)
            pixels += (np.asarray(Image.fromarray(noise).resize((500, 375))) - 128.0) * 0.3
        file = io.BytesIO()
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=93)
        files.append(file.getvalue())
    print(f"JPEGs of {sum(map(len, files)) / 32e3:.0f} KB")
    write_shards(folder, [{"jpg": files[i // 8 % 32], "cls": b"7"} for i in range(IMAGES)])


def seconds(batches: Iterable[Any], timed: int, of: int) -> float:
    """The time for `of` batches, from that of the `timed` ones after the first."""
    iterator = iter(batches)
    next(iterator)
    started = time.perf_counter()
    assert sum(1 for _ in islice(iterator, timed)) == timed
    return (time.perf_counter() - started) * of / timed


def grain_batches(sets: dict[str, list[np.ndarray]], threads: int, bins: int) -> Any:
    import grain

    sources = [grain.MapDataset.source([{"tokens": one} for one in each]) for each in sets.values()]
    shuffled = [source.shuffle(seed=7).repeat() for source in sources]
    mix = grain.MapDataset.mix(shuffled, list(WEIGHTS.values()))
    documents = mix.to_iter_dataset(grain.ReadOptions(threads, 500 if threads else 0))
    packer = grain.experimental.FirstFitPackIterDataset
    return packer(documents, length_struct={"tokens": ROW}, num_packing_bins=bins).batch(BATCH)


def zephon_batches(sets: dict[str, list[np.ndarray]], runner: str | None) -> Any:
    from zephon import Pipeline
    from zephon.io import Dataset, InMemoryShard
    from zephon.work import StaticMixtureWorkSource

    datasets = [
        Dataset.from_dict(name, {0: InMemoryShard([{"tokens": one} for one in each])})
        for name, each in sets.items()
    ]
    work = StaticMixtureWorkSource(datasets, WEIGHTS, seed=7, shuffle_within_shard=True)
    packed = Pipeline(work).pack_flat(ROW, num_bins=16, tokens_field="tokens", pad_token_id=0)
    return packed.batch(BATCH).options(runner=runner)


def crop(sample: dict[str, bytes]) -> tuple[np.ndarray, int]:
    image = Image.open(io.BytesIO(sample["jpg"]))
    image = image if image.mode == "RGB" else image.convert("RGB")
    while True:
        area = image.width * image.height * random.uniform(0.08, 1)
        ratio = (4 / 3) ** random.uniform(-1, 1)
        width, height = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if width <= image.width and height <= image.height:
            break
    left, top = random.randint(0, image.width - width), random.randint(0, image.height - height)
    box = (left, top, left + width, top + height)
    return np.asarray(image.resize((224, 224), Image.Resampling.BILINEAR, box)), int(sample["cls"])


def webdataset_batches(folder: Path, workers: int) -> Iterator[Any]:
    import torch
    from webdataset import WebDataset

    shards = WebDataset([str(path) for path in sorted(folder.glob("*.tar"))], shardshuffle=8)
    return iter(
        torch.utils.data.DataLoader(shards.map(crop).batched(64), None, num_workers=workers)
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, cores = Path(name), os.cpu_count() or 1
        sets = write_documents(folder)
        write_images(folder / "jpeg")
        environment = os.environ | {"FEEDLINE_DATA": name}
        text = subprocess.check_output(BENCH.split(), cwd=ROOT, env=environment, text=True)
        found = re.findall(r"test (.+?) \.\.\. bench: +([\d,]+) ns", text)
        ours = {job: int(nanos.replace(",", "")) / 1e9 for job, nanos in found}

        settings = [(0, 16), (0, 128), (cores, 128)]
        peers = {
            "Grain": min(seconds(grain_batches(sets, *one), 100, STEPS) for one in settings),
            "Zephon": min(
                seconds(zephon_batches(sets, one), 100, STEPS) for one in (None, "inline")
            ),
        }
        report(f"{STEPS} steps of {BATCH} packed rows", ours["job/pack"], peers)
        loaders = (webdataset_batches(folder / "jpeg", cores * each) for each in (1, 1, 2))
        pillow = min(time_epoch(loader) for loader in loaders)
        report(f"{IMAGES} JPEGs", ours["job/jpeg"], {"webdataset": pillow})
        new, resumed = ours["first batch/new"], ours["first batch/resumed"]
        print(f"first batch: {new * 1e3:.2f} ms new, {resumed * 1e3:.2f} ms resumed at step 10^6")


def time_epoch(loader: Iterator[Any]) -> float:
    """Its workers have started already, which is left out of the time."""
    started = time.perf_counter()
    assert sum(len(labels) for _, labels in loader) == IMAGES
    return time.perf_counter() - started


if __name__ == "__main__":
    main()
