"""Audits plain logs of up to 10^9 deliveries under a cap of 2 GB, and prints the time of each.

Needs a release build, NumPy, and 12 GB in TMPDIR. Each log is of ten epochs on eight ranks. It is
audited once as it is, and once with an eleventh epoch in the order of the tenth.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

FEEDLINE = Path(__file__).resolve().parents[1] / "target" / "release" / "feedline"
RANKS, BATCH, EPOCHS, CAP = 8, 250, 10, 2 * 10**9
DIGITS = np.array([f"{number:04}" for number in range(10_000)], "S4")


def append_epoch(folder: Path, order: np.ndarray, epoch: int) -> None:
    """A key is a 1 and the sample's eight digits, so that NumPy can write the text."""
    for rank in range(RANKS):
        samples = order[rank::RANKS].reshape(-1, BATCH)
        keys = np.full(samples.shape, np.array((b"1", b"", b"", b","), "S1,S4,S4,S1"))
        keys["f1"], keys["f2"] = DIGITS[samples // 10_000], DIGITS[samples % 10_000]
        line = b'{"rank":%d,"epoch":%d,"step":%d,"keys":[%b]}\n'
        with (folder / f"{rank}.jsonl").open("ab") as log:
            for step, batch in enumerate(keys, epoch * len(keys)):
                log.write(line % (rank, epoch, step, batch.tobytes()[:-1]))


def audit(folder: Path, samples: int, wanted: list[str]) -> None:
    started = time.monotonic()
    with subprocess.Popen(
        [FEEDLINE, "audit", folder, f"--samples={samples}", "--json"],
        stdout=subprocess.PIPE,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (CAP, CAP)),
    ) as process:
        verdict = json.loads(process.communicate()[0])
    found = [finding["kind"] for finding in verdict["findings"]]
    if found != wanted:
        sys.exit(f"error: found {found}, not {wanted}")
    print(
        f"{verdict['deliveries']:,} deliveries: {time.monotonic() - started:.1f} s,",
        f"one key in {verdict['key_sampling']}, found {found}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "powers", nargs="*", type=int, default=[7, 8, 9], help="of ten, from 5 to 9"
    )
    for power in parser.parse_args().powers:
        order, draws = np.arange(10**power // EPOCHS, dtype=np.uint32), np.random.default_rng(0)
        with tempfile.TemporaryDirectory() as folder:
            for epoch in range(EPOCHS):
                draws.shuffle(order)
                append_epoch(Path(folder), order, epoch)
            os.sync()
            audit(Path(folder), len(order), [])
            append_epoch(Path(folder), order, EPOCHS)
            audit(Path(folder), len(order), ["same-order"])


if __name__ == "__main__":
    main()
