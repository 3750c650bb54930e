"""Times `feedline run` on tar shards, beside webdataset, SPDL and a plain read of the same bytes.

Needs the packages webdataset and spdl, and a release build. `--scale` measures start-up instead.

Each is one fully shuffled epoch of indexed shards, with every byte checked and every key printed;
the median of five counts. The peers run on one thread: webdataset 1.0.2, and SPDL 0.8.0's C++ tar
parser alone, which does not group, shuffle or checksum. The plain read takes every file in order on
all cores, into a buffer that stays in the cache. `--scale SHARDS SAMPLES` times 10 steps of 256
under `ulimit -n 1024`, with samples of no bytes.
"""

import argparse
import os
import random
import resource
import tarfile
import tempfile
import zlib
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from common import FEEDLINE, command_seconds, median_seconds, peak_megabytes, report


def write_shards(folder: Path, shards: int, samples: int, size: int) -> list[Path]:
    """Equal shards, which hold the same bytes under the same keys."""
    content = random.Random(0).randbytes(size).ljust(-(-size // 512) * 512, b"\0")
    members = []
    for index in range(samples // shards):
        info = tarfile.TarInfo(f"{index:08}.bin")
        info.size = size
        members.append(info.tobuf(tarfile.USTAR_FORMAT) + content)
    archive = b"".join(members) + bytes(1024)
    paths = [folder / f"{shard:06}.tar" for shard in range(shards)]
    for path in paths:
        path.write_bytes(archive)
    return paths


def read_webdataset(paths: list[Path]) -> None:
    from webdataset import WebDataset

    for sample in WebDataset([str(path) for path in paths], shardshuffle=False):
        zlib.crc32(sample["bin"])


def read_spdl(paths: list[Path]) -> None:
    """The tar parser alone: no grouping, shuffling, batching or checksum."""
    from spdl.io import iter_tarfile

    for path in paths:
        with path.open("rb") as file:
            for _ in iter_tarfile(file):
                pass


def read_plain(paths: list[Path]) -> None:
    """Every file from start to end into a buffer that stays in the cache, on all cores."""

    def read(path: Path) -> None:
        buffer = bytearray(256 << 10)
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(read, paths))


def throughput(shards: int, samples: int, size: int, batch: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        paths = write_shards(Path(folder), shards, samples, size)
        command_seconds(FEEDLINE, "index", folder, runs=1)
        os.sync()
        run = (FEEDLINE, "run", folder, "--batch", batch, "--epochs", 1)
        ours = command_seconds(*run, "--print")
        peers = {"webdataset": read_webdataset, "SPDL": read_spdl, "a plain read": read_plain}
        for read in peers.values():
            read(paths[:1])  # Imports are not timed.
        seconds = {
            name: median_seconds(partial(read, paths), 1 if name == "webdataset" else 5)
            for name, read in peers.items()
        }
        report(f"{samples} samples of {size} bytes in {shards} shards", ours, seconds)
        unmapped = command_seconds("env", "FEEDLINE_NO_MMAP=1", *run, "--print")
        print(f"  feedline with no memory map: {unmapped:.3f} s")
        if shards > 256:
            limited = command_seconds("prlimit", "--nofile=1024", *run, "--print")
            windowed = command_seconds(*run, "--print", "--shuffle", "window")
            print(f"  under ulimit -n 1024: {limited:.3f} s; with window: {windowed:.3f} s")
        elif size < 10_000:
            # Alternating, and over several epochs, so that noise does not drown a few percent.
            long = (*run[:-1], 5)
            logged = (*long, "--log", Path(folder) / "logs")
            pairs = [
                (command_seconds(*long, runs=1), command_seconds(*logged, runs=1))
                for _ in range(15)
            ]
            ratios = sorted(with_log / without for without, with_log in pairs)
            print(f"  --log costs {ratios[7] - 1:+.1%} (the median of 15 pairs)")


def scale(shards: int, samples: int) -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    with tempfile.TemporaryDirectory() as folder:
        write_shards(Path(folder), shards, samples, 0)
        start = (FEEDLINE, "run", folder, "--batch", 256, "--steps", 10)
        scanning = command_seconds(*start, runs=1)
        indexing = command_seconds(FEEDLINE, "index", folder, runs=1)
        print(
            f"{shards} shards, {samples} samples: index {indexing:.2f} s; 10 steps take",
            f"{command_seconds(*start, runs=3):.3f} s and {peak_megabytes(*start):.0f} MB,",
            f"or {scanning:.2f} s with no index",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", nargs=2, type=int, metavar=("SHARDS", "SAMPLES"))
    if size := parser.parse_args().scale:
        scale(*size)
    else:
        throughput(8, 300_000, 1024, 1024)
        throughput(1000, 300_000, 1024, 1024)
        throughput(8, 16_000, 110_000, 64)
