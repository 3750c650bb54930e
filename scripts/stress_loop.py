"""The Python job that stress.py kills. It prints each step's checksum, and saves its state."""

import json
import os
import sys
import zlib
from pathlib import Path
from typing import Any

import feedline


def add_noise(example: dict[str, Any], rng: Any) -> dict[str, Any]:
    return {"text": example["text"], "noise": rng.integers(1 << 30)}


def main(state: Path, steps: int) -> None:
    loader = feedline.Loader(
        "parquet", batch=8, steps=steps, map=add_noise, filter=lambda it: it["noise"] % 4 > 0
    )
    if state.exists():
        loader.load_state_dict(json.loads(state.read_text()))
    for batch in loader:
        checksum = zlib.crc32("".join(batch["text"]).encode() + batch["noise"].tobytes())
        os.write(1, f"{loader.step - 1} {checksum}\n".encode())
        if loader.step % 5 == 0:
            Path("partial").write_text(json.dumps(loader.state_dict()))
            os.replace("partial", state)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
