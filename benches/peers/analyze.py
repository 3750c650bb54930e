"""Times `feedline analyze` and `audit` beside Energon's `analyze-debug`, on the same logs.

    python benches/peers/analyze.py LOGS [--no-peer]

LOGS is a folder of Energon debug logs. The peer is the `megatron-energon` package, timed without
its start-up; feedline is timed as a whole process.

The manual's logs are of 8 ranks with batches of 32, over a million distinct keys, beside Energon 7.
"""

import argparse
import contextlib
import io
import tempfile
from pathlib import Path

from common import FEEDLINE, command_seconds, median_seconds, peak_megabytes, report


def energon_seconds(logs: Path, picture: Path) -> float:
    from megatron.energon.tools.analyze_debug import command

    def draw() -> None:
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            command([str(logs), "--heatmap-path", str(picture)], standalone_mode=False)

    return median_seconds(draw, runs=1)


def same_pixels(ours: Path, theirs: Path) -> bool:
    from PIL import Image

    with Image.open(ours) as first, Image.open(theirs) as second:
        return bool(first.size == second.size and first.tobytes() == second.tobytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", type=Path)
    parser.add_argument("--no-peer", action="store_true", help="time feedline alone")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        ours, theirs = Path(scratch, "ours.png"), Path(scratch, "theirs.png")
        analyze = (FEEDLINE, "analyze", args.logs, "--heatmap-path", ours)
        audit = (FEEDLINE, "audit", args.logs)
        drawing, auditing = command_seconds(*analyze), command_seconds(*audit)
        peers = {} if args.no_peer else {"energon": energon_seconds(args.logs, theirs)}
        report("analyze", drawing, peers)
        if peers:
            print(f"  same pixels: {same_pixels(ours, theirs)}")
        print(f"audit: {auditing:.3f} s, {auditing / drawing:.2f}x the time of analyze")
        megabytes = peak_megabytes(*analyze), peak_megabytes(*audit)
        print("peak memory: analyze {:.0f} MB, audit {:.0f} MB".format(*megabytes))


if __name__ == "__main__":
    main()
