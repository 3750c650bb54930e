#!/usr/bin/env python3
"""Writes the test data of the record formats with each format's own writer.

Usage: scripts/write_test_records.py [FOLDER]

It replaces the formats' folders in FOLDER, by default adapters/pipeline/tests/data/records.

    pip install tensorflow-cpu tensorflow-datasets pillow xxhash zstd brotli python-snappy
    pip install --no-deps mosaicml-streaming megatron-core
"""

import importlib
import importlib.util
import io
import json
import os
import shutil
import sys
import types
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from PIL import Image

ROWS = 6


def import_writer(module: str, stubs: list[str]) -> Any:
    """Imports a writer without running its packages' `__init__.py`, which need torch."""
    for stub in stubs:
        sys.modules[stub] = mock.MagicMock()
    parts = module.split(".")
    for depth in range(1, len(parts)):
        name = ".".join(parts[:depth])
        if name not in sys.modules:
            spec = importlib.util.find_spec(name)
            assert spec and spec.submodule_search_locations, f"{name} is not installed"
            sys.modules[name] = types.ModuleType(name)
            sys.modules[name].__path__ = list(spec.submodule_search_locations)
    return importlib.import_module(module)


def pixels(row: int) -> Any:
    return (np.arange(18).reshape(2, 3, 3) * 10 + row).astype(np.uint8)


def png(row: int) -> bytes:
    out = io.BytesIO()
    Image.fromarray(pixels(row)).save(out, "PNG")
    return out.getvalue()


def write_jsonl(folder: Path) -> None:
    rows = (
        {
            "id": row,
            "Text": f'zeile {row}\n"é" 😀',
            "score": [0.1, float("nan"), float("inf"), -float("inf"), 1e-7, 1e22][row],
            "grid": [[row, 1], [2, 3]],
            "meta": {"url": f"u{row}", "deep": {"ok": row % 2 == 0}},
            "tags": ["a", f"t{row}"],
        }
        for row in range(ROWS)
    )
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def write_tfrecord(folder: Path) -> None:
    import tensorflow as tf

    def ints(*values: int) -> Any:
        return tf.train.Feature(int64_list=tf.train.Int64List(value=values))

    def floats(*values: float) -> Any:
        return tf.train.Feature(float_list=tf.train.FloatList(value=values))

    def strings(*values: bytes) -> Any:
        return tf.train.Feature(bytes_list=tf.train.BytesList(value=values))

    def example(row: int) -> Any:
        features = {
            "id": ints(row),
            "tokens": ints(*[-1, 300, 2**40, 0, 7][:row]),
            "score": floats(row / 2),
            "image/Encoded": strings(bytes([255, row])),
            "tags": strings(b"a", b"t%d" % row),
            "frames": strings(b"\xff", bytes([row])),
        }
        return tf.train.Example(features=tf.train.Features(feature=features))

    def sequence(row: int) -> Any:
        lists = {
            "steps": [floats(row, 1), floats(2, 3), floats(4, 5)],
            "words": [strings(b"one"), strings(b"two")],
            "ragged": [ints(1), ints(2, 3)],
        }
        return tf.train.SequenceExample(
            context=tf.train.Features(feature={"id": ints(row)}),
            feature_lists=tf.train.FeatureLists(
                feature_list={name: tf.train.FeatureList(feature=it) for name, it in lists.items()}
            ),
        )

    for name, compression, make in [
        ("rows.tfrecord", "", example),
        ("rows.tfrecord.gz", "GZIP", example),
        ("zlib.tfrecord", "ZLIB", example),
        ("sequences.tfrecord", "", sequence),
    ]:
        with tf.io.TFRecordWriter(str(folder / name), compression) as writer:
            for row in range(ROWS):
                writer.write(make(row).SerializeToString(deterministic=True))


def write_tfds(folder: Path) -> None:
    import tensorflow_datasets as tfds

    tfds.core.utils.gcs_utils._is_gcs_disabled = True
    f = tfds.features
    features = {
        "id": np.int64,
        "small": f.Scalar(np.int8),
        "huge": np.uint64,
        "flag": np.bool_,
        "half": np.float16,
        "double": np.float64,
        "Text": f.Text(),
        "name": np.str_,
        "label": f.ClassLabel(num_classes=3),
        "image": f.Image(shape=(None, None, 3)),
        "sound": f.Audio(),
        "grid": f.Tensor(shape=(None, 2), dtype=np.int32),
        "raw": f.Tensor(shape=(2,), dtype=np.float64, encoding="bytes"),
        "zipped": f.Tensor(shape=(None, None), dtype=np.uint16, encoding="zlib"),
        "stack": f.Sequence(f.Tensor(shape=(None, None), dtype=np.uint8, encoding="bytes")),
        "maybe": f.Scalar(np.int32, optional=True),
        "objects": f.Sequence({"box": f.BBoxFeature(), "name": f.Text()}),
        "square": f.Sequence(f.Sequence(np.int16)),
        "ragged": f.Sequence(f.Sequence(np.int64)),
        "words": f.Sequence(f.Sequence(f.Text())),
        "frames": f.Sequence(f.Image(), length=2),
        "pair": f.Translation(languages=["de", "en"]),
        "many": f.TranslationVariableLanguages(languages=["de", "en"]),
        "steps": f.Dataset({"reward": np.float32}),
    }

    def example(row: int) -> dict[str, Any]:
        return {
            "id": row,
            "small": -row,
            "huge": 2**63 + row,
            "flag": row % 2 == 0,
            "half": 1.5,
            "double": row / 4,
            "Text": f"é {row}",
            "name": f"n{row}",
            "label": row % 3,
            "image": png(row),
            "sound": np.array([row, -5]),
            "grid": np.arange(2 * row, dtype=np.int32).reshape(row, 2),
            "raw": np.array([row, 0.1]),
            "zipped": np.full((row + 1, 2), 300, np.uint16),
            "stack": [np.full((1, 3), row, np.uint8)] * 2,
            "maybe": row if row % 2 else None,
            "objects": [{"box": f.BBox(0.0, 0.25, 0.5, 1.0), "name": "cat"}] * row,
            "square": [[row, 1, 2], [3, 4, 5]],
            "ragged": [[1], [2, 3]],
            "words": [["a"], [], ["b", f"w{row}"]],
            "frames": [png(row), png(row + 1)],
            "pair": {"de": "ja", "en": "yes"},
            "many": {"de": ["doch", "ja"], "en": "yes"},
            "steps": [{"reward": 0.5}, {"reward": float(row)}],
        }

    class Rows(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.2.0")

        def _info(self) -> Any:
            return tfds.core.DatasetInfo(
                builder=self, features=f.FeaturesDict(features), disable_shuffling=True
            )

        def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
            return {
                "train": self._generate_examples(range(ROWS)),
                "validation": self._generate_examples(range(ROWS, ROWS + 2)),
            }

        def _generate_examples(self, rows: range) -> Iterator[tuple[int, dict[str, Any]]]:
            return ((row, example(row)) for row in rows)

    builder = Rows(data_dir=folder)
    config = tfds.download.DownloadConfig(num_shards=2, try_download_gcs=False)
    builder.download_and_prepare(download_config=config)
    shutil.rmtree(folder / "downloads", ignore_errors=True)
    (folder / "features-old.json").write_text(json.dumps(builder.info.features.to_json()))


def write_mds(folder: Path) -> None:
    stubs = ["torch", "torch.distributed", "streaming.base.shared.prefix"]
    stubs.append("streaming.base.distributed")
    sys.modules["streaming.base.shared"] = mock.MagicMock()
    writer = import_writer("streaming.base.format.mds.writer", stubs).MDSWriter
    hashes = sorted(importlib.import_module("streaming.base.hashing").get_hashes())

    def columns(row: int) -> dict[str, tuple[str, Any]]:
        picture = Image.fromarray(pixels(row))
        return {
            "id": ("int", row),
            "Text": ("str", f"é {row}"),
            "blob": ("bytes", bytes([255, row])),
            "small": ("int8", -row),
            "half": ("float16", 1.5),
            "any": ("ndarray", np.full((1, 300), row, np.uint8)),
            "tokens": ("ndarray:uint16", np.arange(row + 1, dtype=np.uint16)),
            "fixed": ("ndarray:float32:2,1", np.array([[row], [0.5]], np.float32)),
            "big": ("str_int", 2**63 + row),
            "ratio": ("str_float", row / 10),
            "price": ("str_decimal", Decimal("1.10")),
            "meta": ("json", {"url": f"u{row}", "sizes": [row, 2]}),
            "png": ("png", png(row)),
            "pil": ("pil", picture),
            "bits": ("pil", Image.fromarray(np.eye(2, 9, row, dtype=bool))),
            "cmyk": ("pil", Image.new("CMYK", (1, 1), (10, 100, 200, 60))),
            "pils": ("list[pil]", [picture, picture.getchannel(0)]),
            "jpegs": ("jpeg_array", [b"first", b"second"]),
            "pickle": ("pkl", {row}),
        }

    def write(name: str, names: list[str], **options: Any) -> None:
        encodings = {column: columns(0)[column][0] for column in names}
        with writer(columns=encodings, out=str(folder / name), **options) as out:
            for row in range(ROWS):
                out.write({column: columns(row)[column][1] for column in names})

    few = ["id", "Text"]
    write("encodings", list(columns(0)))
    write("hashes", few, hashes=hashes)
    write("plain", few, size_limit=260)
    write("zstd", few, size_limit=260, compression="zstd:7", hashes=["xxh64"])
    write("gz", few, size_limit=260, compression="gz")
    write("bz2", few, compression="bz2")


def write_megatron(folder: Path) -> None:
    stubs = ["torch", "megatron.core.utils", "megatron.core.msc_utils"]
    module = import_writer("megatron.core.datasets.indexed_dataset", stubs)
    module.MultiStorageClientFeature.is_enabled.return_value = False
    for name, dtype in [("uint16", np.uint16), ("int32", np.int32), ("multimodal", np.int32)]:
        builder = module.IndexedDatasetBuilder(
            str(folder / f"{name}.bin"), dtype=dtype, multimodal=name == "multimodal"
        )
        # Sequence n has n tokens from 60,000, and a document has two sequences.
        for row in range(0, ROWS, 2):
            tokens = [60_000 + at for length in (row, row + 1) for at in range(length)]
            builder.add_document(tokens, [row, row + 1], [0, 1])
        builder.finalize(str(folder / f"{name}.idx"))


def write_tokens(folder: Path) -> None:
    tokens = np.array([1, 300, 60_000])
    tokens.astype("<u2").tofile(folder / "uint16.bin")
    np.save(folder / "int32.npy", tokens.astype("<i4"))
    np.save(folder / "big-endian.npy", tokens.astype(">i4"))
    np.save(folder / "float32.npy", tokens.astype("<f4"))


def main() -> None:
    os.environ.update(JAX_PLATFORMS="cpu", NO_GCE_CHECK="true", AWS_EC2_METADATA_DISABLED="true")
    default = Path(__file__).parent.parent / "adapters/pipeline/tests/data/records"
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else default
    for write in [write_jsonl, write_tfrecord, write_tfds, write_mds, write_megatron, write_tokens]:
        folder = root / write.__name__.removeprefix("write_")
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        write(folder)


if __name__ == "__main__":
    main()
