"""Writes the datasets of stress.py."""

import gzip
import io
import json
import random
import struct
import tarfile
from collections.abc import Callable
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

Documents = list[bytes]


def write_tar(stem: Path, documents: Documents) -> None:
    with tarfile.open(f"{stem}.tar", "w") as archive:
        for number, document in enumerate(documents):
            np.save(tokens := io.BytesIO(), np.frombuffer(document, "u1"))
            fields = {"tokens.npy": tokens.getvalue()} | ({"txt": b"x"} if number % 5 else {})
            for name, value in fields.items():
                member = tarfile.TarInfo(f"{number:05}.{name}")
                member.size = len(value)
                archive.addfile(member, io.BytesIO(value))


def lines(documents: Documents) -> bytes:
    return b"".join(b'{"text": "%b"}\n' % document for document in documents)


def write_jsonl(stem: Path, documents: Documents) -> None:
    Path(f"{stem}.jsonl").write_bytes(lines(documents))


def write_gzip(stem: Path, documents: Documents) -> None:
    Path(f"{stem}.jsonl.gz").write_bytes(gzip.compress(lines(documents), 1))


def table(documents: Documents) -> pa.Table:
    return pa.table({"text": pa.array(documents, pa.string())})


def write_parquet(stem: Path, documents: Documents) -> None:
    pq.write_table(table(documents), f"{stem}.parquet", row_group_size=1000)


def write_arrow(stem: Path, documents: Documents) -> None:
    rows = table(documents)
    with pa.ipc.new_stream(f"{stem}.arrow", rows.schema) as writer:
        writer.write_table(rows, max_chunksize=1000)


def masked_crc32c(data: bytes) -> bytes:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def write_tfrecord(stem: Path, documents: Documents) -> None:
    def field(number: int, value: bytes) -> bytes:
        return bytes([number << 3 | 2, len(value) & 127 | 128, len(value) >> 7]) + value

    with Path(f"{stem}.tfrecord").open("wb") as file:
        for document in documents:
            example = field(1, field(1, field(1, b"text") + field(2, field(1, field(1, document)))))
            length = struct.pack("<Q", len(example))
            file.write(length + masked_crc32c(length) + example + masked_crc32c(example))


def write_mds(stem: Path, documents: Documents) -> None:
    """Adds a shard to the folder's index."""
    records = [struct.pack("<I", len(document)) + document for document in documents]
    offsets = accumulate(map(len, records), initial=4 * len(records) + 8)
    data = np.array([len(records), *offsets], "<u4").tobytes() + b"".join(records)
    (shard := Path(f"{stem}.mds")).write_bytes(data)
    index = stem.with_name("index.json")
    shards = json.loads(index.read_text())["shards"] if index.exists() else []
    columns = {"column_names": ["text"], "column_encodings": ["str"], "column_sizes": [None]}
    raw = {"basename": shard.name, "bytes": len(data)}
    shards.append({"format": "mds", "samples": len(records), "raw_data": raw, **columns})
    index.write_text(json.dumps({"version": 2, "shards": shards}))


def write_tokens(stem: Path, documents: Documents) -> None:
    np.frombuffer(b"".join(documents), "u1").astype("<u2").tofile(f"{stem}.bin")


def write_megatron(stem: Path, documents: Documents) -> None:
    write_tokens(stem, documents)
    lengths, count = np.array([len(document) for document in documents], "<i8"), len(documents)
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, 8, count, count + 1)
    arrays = lengths.astype("<i4"), 2 * (lengths.cumsum() - lengths), np.arange(count + 1)
    Path(f"{stem}.idx").write_bytes(header + b"".join(array.tobytes() for array in arrays))


class Format(NamedTuple):
    write: Callable[[Path, Documents], None]
    ending: str
    flags: str = ""


FORMATS = {
    "tar": Format(write_tar, ".tar"),
    "jsonl": Format(write_jsonl, ".jsonl"),
    "gzip": Format(write_gzip, ".jsonl.gz"),
    "parquet": Format(write_parquet, ".parquet"),
    "arrow": Format(write_arrow, ".arrow"),
    "tfrecord": Format(write_tfrecord, ".tfrecord"),
    "mds": Format(write_mds, ".mds"),
    "megatron": Format(write_megatron, ".bin"),
    "tokens": Format(write_tokens, ".bin", "--format tokens --dtype uint16 --chunk 128"),
}
LETTERS = bytes(b"abcdefghijklmno "[byte % 16] for byte in range(256))


def write_set(
    folder: str, kind: str, shards: int, samples: int, content: int = 0, longest: int = 400
) -> None:
    """With another `content`, the files have the same layout and other data."""
    sizes, data = random.Random(kind), random.Random(content)
    Path(folder).mkdir(parents=True)
    for shard in range(shards):
        lengths = (sizes.randrange(1, longest) for _ in range(samples))
        documents = [data.randbytes(length).translate(LETTERS) for length in lengths]
        FORMATS[kind].write(Path(folder, f"{shard:03}"), documents)
