"""Times one shuffled epoch of each format, beside that format's own reader.

Needs `cargo build --release -p feedline-benches --example epoch`, and numpy, pillow, pyarrow,
datasets, zstandard, tensorflow-cpu, tensorflow-datasets, torch, torchvision, webdataset,
mosaicml-streaming and megatron-core. Name some jobs to run only those.

The data is 200,000 documents of about 2.3 KB in about 8 files, with no index, in decoded batches of
256. feedline's figure is the median of five, and a peer's the better of two epochs, or one if it
takes over 10 s. A DataLoader has the better of no worker and two. Peers that stream shuffle in a
buffer of 10,000, and pyarrow takes shuffled rows from one table in memory. The manual's figures are
beside pyarrow 27.0, datasets 5.2, streaming 0.13, megatron-core 0.16, TensorFlow 2.22, TFDS 4.9,
torchvision 0.29 and webdataset 1.0.2.
"""

import argparse
import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from common import ROOT, command_seconds, peak_megabytes, report

EPOCH = ROOT / "target" / "release" / "examples" / "epoch"
DOCUMENTS = 200_000
PICTURES = 8_000
FILES = 8
BATCH = 256

Row = dict[str, Any]
Readers = dict[str, Callable[[], Iterable[Any]]]


def documents(count: int = DOCUMENTS) -> Iterator[Row]:
    """Texts of 2.3 KB on average, in words that are as uneven as a language's."""
    random = np.random.default_rng(0)
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    words = np.array(
        ["".join(random.choice(letters, random.integers(2, 10))) for _ in range(50_000)]
    )
    pool = " ".join(words[random.zipf(1.2, 4_000_000) % len(words)])
    for number in range(count):
        start, length = random.integers(len(pool) - 99_000), min(random.lognormal(7.5, 0.7), 99_000)
        yield {"id": number, "text": pool[start : start + int(length)], "label": number % 10}


def in_files(rows: Iterable[Row]) -> Iterator[tuple[int, list[Row]]]:
    every = list(rows)
    size = len(every) // FILES
    return ((number, every[number * size : (number + 1) * size]) for number in range(FILES))


def shuffled_batches(count: int) -> Iterator[np.ndarray]:
    order = np.random.default_rng(0).permutation(count)
    return (order[start : start + BATCH] for start in range(0, count, BATCH))


def loaders(dataset: Any, **options: Any) -> Readers:
    """A `DataLoader` with no worker and with one for each core."""
    from torch.utils.data import DataLoader

    def read(workers: int) -> Callable[[], Iterable[Any]]:
        return lambda: DataLoader(dataset(), BATCH, num_workers=workers, **options)

    return {f"{workers} workers": read(workers) for workers in (0, os.cpu_count() or 1)}


def streaming_datasets(kind: str, folder: Path) -> Callable[[], Iterable[Any]]:
    import datasets

    def read() -> Any:
        files = sorted(str(path) for path in folder.iterdir())
        stream = datasets.load_dataset(kind, data_files=files, split="train", streaming=True)
        return stream.shuffle(0, buffer_size=10_000).iter(BATCH)

    return read


def taken(table: Any) -> Iterator[Any]:
    """A full shuffle of a table in memory, whose batches stay in Arrow's form."""
    table = table.combine_chunks()
    return (table.take(rows) for rows in shuffled_batches(len(table)))


def write_parquet(folder: Path, files: int = FILES, **options: Any) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    table = pa.Table.from_pylist(list(documents()))
    for number in range(files):
        part = table.slice(number * DOCUMENTS // files, DOCUMENTS // files)
        pq.write_table(part, folder / f"{number}.parquet", **options)


def read_parquet(folder: Path) -> Readers:
    import pyarrow.parquet as pq

    return {
        "pyarrow, all in memory": lambda: taken(pq.read_table(folder)),
        "datasets, streaming": streaming_datasets("parquet", folder),
    }


def write_arrow(folder: Path) -> None:
    import datasets

    datasets.Dataset.from_list(list(documents())).save_to_disk(folder, num_shards=FILES)


def read_arrow(folder: Path) -> Readers:
    import datasets

    def shuffled() -> Any:
        return datasets.load_from_disk(folder).shuffle(0, keep_in_memory=True)

    return {
        "datasets": lambda: shuffled().iter(BATCH),
        "datasets, as Arrow": lambda: shuffled().with_format("arrow").iter(BATCH),
    }


def write_jsonl(folder: Path, ending: str = "") -> None:
    import zstandard

    for number, rows in in_files(documents()):
        text = "".join(json.dumps(row) + "\n" for row in rows).encode()
        (folder / f"{number}.jsonl{ending}").write_bytes(
            zstandard.compress(text) if ending else text
        )


def read_jsonl(folder: Path) -> Readers:
    import pyarrow as pa
    from pyarrow.json import read_json

    return {
        "pyarrow, all in memory": lambda: taken(pa.concat_tables(map(read_json, folder.iterdir()))),
        "datasets, streaming": streaming_datasets("json", folder),
    }


def write_tfrecord(folder: Path) -> None:
    import tensorflow as tf

    for number, rows in in_files(documents()):
        with tf.io.TFRecordWriter(str(folder / f"{number}.tfrecord")) as writer:
            for row in rows:
                example = tf.train.Example()
                example.features.feature["text"].bytes_list.value.append(row["text"].encode())
                for name in ("id", "label"):
                    example.features.feature[name].int64_list.value.append(row[name])
                writer.write(example.SerializeToString())


def read_tfrecord(folder: Path) -> Readers:
    import tensorflow as tf

    types = {"id": tf.int64, "label": tf.int64, "text": tf.string}
    features = {name: tf.io.FixedLenFeature([], kind) for name, kind in types.items()}

    def read() -> Any:
        records = tf.data.TFRecordDataset(
            list(map(str, folder.iterdir())), num_parallel_reads=FILES
        )
        batches = records.shuffle(10_000).batch(BATCH)
        return batches.map(lambda it: tf.io.parse_example(it, features), tf.data.AUTOTUNE).prefetch(
            8
        )

    return {"tf.data": read}


def import_tfds() -> Any:
    import tensorflow_datasets as tfds

    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    return tfds


def write_tfds(folder: Path) -> None:
    import tensorflow as tf

    tfds = import_tfds()
    features = {"id": np.int64, "text": tfds.features.Text(), "label": np.int64}
    with tempfile.TemporaryDirectory(dir=folder.parent) as data:
        builder = tfds.dataset_builders.store_as_tfds_dataset(
            name="documents",
            version="1.0.0",
            features=tfds.features.FeaturesDict(features),
            split_datasets={"train": ((row["id"], row) for row in documents())},
            data_dir=data,
        )
        for name in tf.io.gfile.listdir(builder.data_dir):
            Path(builder.data_dir, name).rename(folder / name)


def read_tfds(folder: Path) -> Readers:
    tfds = import_tfds()

    def read() -> Any:
        examples = tfds.builder_from_directory(folder).as_dataset("train", shuffle_files=True)
        return examples.shuffle(10_000).batch(BATCH).prefetch(8)

    return {"TFDS": read}


def write_mds(folder: Path) -> None:
    from streaming import MDSWriter

    with MDSWriter(out=str(folder), columns={"id": "int", "text": "str", "label": "int"}) as writer:
        for row in documents():
            writer.write(row)


def read_mds(folder: Path) -> Readers:
    from streaming import StreamingDataset
    from streaming.base.util import clean_stale_shared_memory

    def dataset() -> Any:
        clean_stale_shared_memory()
        return StreamingDataset(local=str(folder), shuffle=True, batch_size=BATCH)

    return {f"streaming, {name}": read for name, read in loaders(dataset).items()}


def import_megatron() -> Any:
    import torch

    torch.jit.script = lambda function: function
    from megatron.core.datasets import indexed_dataset

    return indexed_dataset


def write_megatron(folder: Path) -> None:
    import torch

    builder = import_megatron().IndexedDatasetBuilder(str(folder / "text.bin"), np.uint16)
    random = np.random.default_rng(0)
    for length in random.lognormal(6.8, 0.7, DOCUMENTS):
        builder.add_item(torch.from_numpy(random.integers(50_000, size=int(length))))
        builder.end_document()
    builder.finalize(str(folder / "text.idx"))


def read_megatron(folder: Path) -> Readers:
    indexed = import_megatron()

    def read() -> Iterator[Any]:
        dataset = indexed.IndexedDataset(str(folder / "text"))
        for rows in shuffled_batches(len(dataset)):
            yield np.concatenate([dataset[row] for row in rows.tolist()])

    return {"IndexedDataset": read}


def write_images(folder: Path) -> None:
    from PIL import Image

    random = np.random.default_rng(0)
    for number in range(PICTURES):
        coarse = Image.fromarray(random.integers(256, size=(47, 63, 3), dtype=np.uint8))
        (folder / str(number % 100)).mkdir(exist_ok=True)
        coarse.resize((500, 375)).save(folder / f"{number % 100}/{number}.jpg", quality=90)


def read_images(folder: Path) -> Readers:
    from torchvision import datasets, transforms

    steps = transforms.Compose([transforms.CenterCrop(224), transforms.PILToTensor()])
    readers = loaders(lambda: datasets.ImageFolder(folder, steps), shuffle=True)
    return {f"ImageFolder, {name}": read for name, read in readers.items()}


def write_tar(folder: Path) -> None:
    import zstandard

    for number, rows in in_files(documents()):
        with (
            zstandard.open(folder / f"{number}.tar.zst", "wb") as file,
            tarfile.open(fileobj=file, mode="w|", format=tarfile.USTAR_FORMAT) as archive,
        ):
            for row in rows:
                for ending, value in (("txt", row["text"]), ("cls", str(row["label"]))):
                    member = tarfile.TarInfo(f"{row['id']}.{ending}")
                    member.size = len(value)
                    archive.addfile(member, io.BytesIO(value.encode()))


def read_tar(folder: Path) -> Readers:
    from webdataset import WebDataset

    def dataset() -> Any:
        urls = [f"pipe:zstd -dc {path}" for path in folder.iterdir()]
        return WebDataset(urls, shardshuffle=FILES).shuffle(10_000).decode()

    return {f"webdataset, {name}": read for name, read in loaders(dataset).items()}


JOBS: dict[str, tuple[Callable[[Path], None], Callable[[Path], Readers]]] = {
    "parquet": (lambda folder: write_parquet(folder, row_group_size=1000), read_parquet),
    "parquet-one-group": (lambda folder: write_parquet(folder, files=1), read_parquet),
    "arrow": (write_arrow, read_arrow),
    "jsonl": (write_jsonl, read_jsonl),
    "jsonl.zst": (lambda folder: write_jsonl(folder, ".zst"), read_jsonl),
    "tfrecord": (write_tfrecord, read_tfrecord),
    "tfds": (write_tfds, read_tfds),
    "mds": (write_mds, read_mds),
    "megatron": (write_megatron, read_megatron),
    "images": (write_images, read_images),
    "tar.zst": (write_tar, read_tar),
}


def best_seconds(read: Callable[[], Iterable[Any]]) -> float:
    """The better of two epochs, or one that is slow."""
    times: list[float] = []
    while len(times) < 2 and sum(times) < 10:
        started = time.perf_counter()
        deque(read(), maxlen=0)
        times.append(time.perf_counter() - started)
    return min(times)


def run(name: str, data: Path) -> None:
    (write, readers), folder = JOBS[name], data / name
    if not folder.exists():
        (data / "unfinished").mkdir()
        write(data / "unfinished")
        (data / "unfinished").rename(folder)
        os.sync()
    command = [EPOCH, folder, *(["decode|central_crop(224)"] if name == "images" else [])]
    samples = int(subprocess.run(list(map(str, command)), check=True, capture_output=True).stdout)
    if samples != (PICTURES if name == "images" else DOCUMENTS):
        sys.exit(f"{name}: feedline gave {samples} samples")
    peers = {peer: best_seconds(read) for peer, read in readers(folder).items()}
    work = f"{name} (peak {peak_megabytes(*command):.0f} MB)"
    report(work, command_seconds(*command), peers)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=", ".join(JOBS))
    parser.add_argument("--data", type=Path, help="keep the files here, for the next run")
    arguments = parser.parse_args()
    os.environ.update(
        HF_DATASETS_OFFLINE="1", NO_GCE_CHECK="true", AWS_EC2_METADATA_DISABLED="true"
    )
    with tempfile.TemporaryDirectory() as folder:
        data = arguments.data or Path(folder)
        data.mkdir(exist_ok=True)
        for name in arguments.jobs or JOBS:
            run(name, data)


if __name__ == "__main__":
    main()
