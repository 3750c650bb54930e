"""Times `feedline inspect` on large sets that have no index.

Needs numpy, pillow and pyarrow, and a file system with sparse files.

The median of five runs counts. The 50 GB files are sparse after their first 60 to 80 MB.
"""

import argparse
import gzip
import io
import json
import os
import subprocess
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path

from common import FEEDLINE, command_seconds
from formats import documents, write_parquet
from PIL import Image

HUGE = 50 * 10**9
MANY = 100_000
# About 60 MB, which is more than `inspect` scans.
START_ROWS = 26_000


def lines(count: int) -> list[bytes]:
    return [json.dumps(row).encode() + b"\n" for row in documents(count)]


def write_sparse(path: Path, start: bytes) -> int:
    """A huge file of which only the start is written. Gives its rows at the start's rate."""
    path.write_bytes(start)
    os.truncate(path, HUGE)
    return START_ROWS * HUGE // len(start)


def huge_jsonl(folder: Path) -> int:
    return write_sparse(folder / "0.jsonl", b"".join(lines(START_ROWS)))


def huge_tar(folder: Path) -> int:
    start = io.BytesIO()
    with tarfile.open(fileobj=start, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for row in documents(START_ROWS):
            member = tarfile.TarInfo(f"{row['id']}.txt")
            member.size = len(row["text"])
            archive.addfile(member, io.BytesIO(row["text"].encode()))
    return write_sparse(folder / "0.tar", start.getvalue())


def gzipped_jsonl(folder: Path) -> int:
    rows = lines(MANY)
    (folder / "0.jsonl.gz").write_bytes(gzip.compress(b"".join(rows), compresslevel=1))
    return len(rows)


def one_row_group(folder: Path) -> int:
    import pyarrow.parquet as pq

    write_parquet(folder, files=1)
    return int(pq.read_metadata(folder / "0.parquet").num_rows)


def many_files(folder: Path) -> int:
    for number, line in enumerate(lines(MANY)):
        (folder / f"{number}.jsonl").write_bytes(line * 3)
    return 3 * MANY


def many_pictures(folder: Path) -> int:
    picture = io.BytesIO()
    Image.radial_gradient("L").convert("RGB").save(picture, "JPEG")
    for number in range(MANY):
        (folder / str(number % 100)).mkdir(exist_ok=True)
        (folder / f"{number % 100}/{number}.jpg").write_bytes(picture.getvalue())
    return MANY


JOBS: list[Callable[[Path], int]] = [
    huge_jsonl,
    huge_tar,
    gzipped_jsonl,
    one_row_group,
    many_files,
    many_pictures,
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="keep the files here, for the next run")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for write in JOBS:
            folder = (arguments.data or Path(scratch)) / write.__name__
            true_count = folder.with_suffix(".count")
            if not true_count.exists():
                folder.mkdir(parents=True, exist_ok=True)
                true_count.write_text(f"{write(folder):,}")
                os.sync()
            command = [str(FEEDLINE), "inspect", str(folder)]
            shown = subprocess.run(command, check=True, capture_output=True, text=True).stdout
            count = next(line for line in shown.splitlines() if line.startswith("  samples"))
            seconds = command_seconds(*command)
            print(f"{write.__name__}: {seconds:.3f} s;{count}, of {true_count.read_text()}")


if __name__ == "__main__":
    main()
