#!/usr/bin/env python3
"""Writes adapters/pipeline/tests/data/columns with the real writers: pyarrow and datasets."""

import datetime
import decimal
import shutil
from pathlib import Path

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.feather as feather
import pyarrow.parquet as pq

FOLDER = Path(__file__).resolve().parents[1] / "adapters/pipeline/tests/data/columns"


def typed() -> pa.Table:
    """Three rows of each kind of column. Those that start with `bad` are faulty in the second."""
    chat = [[{"role": "user", "text": 'say "é"', "score": 0.5}], [], [None]]
    file = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
    tensors = np.arange(12, dtype=np.int16).reshape(3, 2, 2)
    return pa.table(
        {
            "Id": pa.array([1, 2, 3], pa.uint8()),
            "flag": [True, False, True],
            "score": pa.array([0.5, -1.5, 2], pa.float32()),
            "text": pa.array(["a", "", "é"], pa.large_string()),
            "view": pa.array(["longer than twelve bytes", "b", "c"], pa.string_view()),
            "kind": pa.array(["x", "y", "x"]).dictionary_encode(),
            "tokens": pa.array([[1, 2], [], [3]], pa.list_(pa.int32())),
            "grid": [[[1, 2], [3, 4]], [[5], [6]], [[7, 8, 9]]],
            "pair": pa.array([[1, 2], [3, 4], [5, 6]], pa.list_(pa.float64(), 2)),
            "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(tensors),
            "meta": [{"url": f"u{row}", "size": {"w": row}} for row in range(3)],
            "image": pa.array([{"bytes": bytes([row] * row)} for row in range(3)], file),
            "words": [["a", "b"], [], [None]],
            "chat": chat,
            "map": pa.array([[("k", 1)], [], [("j", None)]], pa.map_(pa.string(), pa.int8())),
            "price": [decimal.Decimal(text) for text in ("1.50", "-0.25", "3.00")],
            "day": [datetime.date(1970, 1, day) for day in (1, 2, 31)],
            "bad_null": [1, None, 3],
            "bad_struct": [{"a": 1}, None, {"a": 3}],
            "bad_hole": [[1], [2, None], [3]],
            "bad_ragged": [[[1]], [[1], [2, 3]], [[3]]],
        }
    )


def main() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    (FOLDER / "differ").mkdir(parents=True)
    table = typed()
    pq.write_table(table, FOLDER / "typed.parquet", row_group_size=2, write_page_checksum=True)
    feather.write_feather(table, FOLDER / "typed.feather", chunksize=2)
    with pa.ipc.new_stream(FOLDER / "typed.arrow", table.schema) as stream:
        stream.write_table(table, max_chunksize=2)

    for name, columns in {
        "first": {"id": [1], "text": ["a"]},
        "nulls": {"id": [2], "text": [None]},
        "narrow": {"id": pa.array([3], pa.int32()), "text": ["c"]},
        "short": {"text": ["d"]},
    }.items():
        pq.write_table(pa.table(columns), FOLDER / f"differ/{name}.parquet")

    ids = {"train": range(10), "held_out": range(10, 14)}
    splits = {name: datasets.Dataset.from_dict({"id": list(rows)}) for name, rows in ids.items()}
    datasets.DatasetDict(splits).save_to_disk(FOLDER / "saved", num_shards={"train": 2})


if __name__ == "__main__":
    main()
