"""What the recipes share: their flags, their checkpoints' names, and a line for each step."""

import argparse
import json
import os
import zlib
from pathlib import Path
from typing import Any

VOCABULARY = 512
SAVE_EVERY = 5


def flags() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("pipeline", help="a pipeline file that packs tokens below 512")
    parser.add_argument("folder", type=Path, help="where to save, and to resume from")
    parser.add_argument("--steps", type=int, default=100)
    return parser.parse_args()


def newest(folder: Path, marker: str) -> Path | None:
    """The subfolder with the highest number that has the file `marker`, which is written last."""
    whole = [path.parent for path in folder.glob(f"*-*/{marker}")]
    return max(whole, key=lambda path: int(path.name.rpartition("-")[2]), default=None)


def report(step: int, rank: int, rows: Any, loss: float) -> None:
    """Prints the loss, and a checksum of each of this rank's rows of tokens."""
    checksums = [zlib.crc32(json.dumps(row).encode()) for row in rows.tolist()]
    line = {"step": step, "rank": rank, "pid": os.getpid(), "loss": loss, "rows": checksums}
    os.write(1, f"{json.dumps(line)}\n".encode())
