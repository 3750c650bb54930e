"""Times this build beside an earlier `feedline` on the same files, in turns.

release.py EARLIER [GROUP ...]

Needs the packages numpy and pillow, and a release build. Each build makes its own indexes.
"""

import argparse
import os
import resource
import shutil
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

import criteo
import pipeline
import remote
from common import FEEDLINE, command_seconds, peak_megabytes
from shards import write_shards

ROUNDS = 15


class Builds:
    """Two builds, each with its own links to the files of `data`."""

    def __init__(self, earlier: Path, root: Path) -> None:
        self.programs = {"earlier": earlier, "now": FEEDLINE}
        self.root, self.data = root, root / "data"
        self.data.mkdir()

    def link(self) -> None:
        indexes = shutil.ignore_patterns("*.fidx", "*.manifest")
        for name in self.programs:
            shutil.copytree(self.data, self.root / name, copy_function=os.link, ignore=indexes)
        os.sync()

    def compare(self, work: str, line: str, before: str = "", rounds: int = ROUNDS) -> None:
        """In `line`, `{data}` is a build's folder and `{name}` is that folder's name."""
        commands = [
            [*before.split(), program, *line.format(data=self.root / name, name=name).split()]
            for name, program in self.programs.items()
        ]
        peaks = [peak_megabytes(*command) for command in commands]
        times = [[command_seconds(*one, runs=1) for one in commands] for _ in range(rounds)]
        then, now = (statistics.median(column) for column in zip(*times, strict=True))
        ratios = sorted(second / first for first, second in times)
        print(
            f"{work}: {then:.3f} s, {peaks[0]:.0f} MB -> {now:.3f} s, {peaks[1]:.0f} MB:",
            f"{statistics.median(ratios):.2f}x the time ({ratios[0]:.2f} to {ratios[-1]:.2f})",
            flush=True,
        )


def shards(builds: Builds, count: int, samples: int, size: int, batch: int) -> None:
    write_shards(builds.data, count, samples, size)
    builds.link()
    run = f"run {{data}} --batch {batch} --epochs 1 --print"
    builds.compare("with no index", run, rounds=3)
    builds.compare("index", "index {data}", rounds=1)
    builds.compare("an epoch", run)
    builds.compare("with no memory map", run, "env FEEDLINE_NO_MMAP=1")
    if count > 256:
        builds.compare("under ulimit -n 1024", run, "prlimit --nofile=1024")
        builds.compare("window", f"{run} --shuffle window")


def scale(builds: Builds, count: int, samples: int) -> None:
    write_shards(builds.data, count, samples, 0)
    builds.link()
    start, limit = "run {data} --batch 256 --steps 10", "prlimit --nofile=1024"
    builds.compare("10 steps with no index", start, limit, rounds=3)
    builds.compare("index", "index {data}", limit, rounds=1)
    builds.compare("10 steps", start, limit)


def stages(builds: Builds) -> None:
    pipeline.write_documents(builds.data)
    pipeline.write_images(builds.data / "jpeg")
    builds.link()
    for source in (*pipeline.WEIGHTS, "jpeg"):
        builds.compare(f"index {source}", f"index {{data}}/{source}", rounds=1)
    builds.compare("pack", f"run {{data}}/pack.toml --steps {pipeline.STEPS}")
    # To skip errors, the command must decode.
    builds.compare("JPEG", "run {data}/jpeg --batch 64 --epochs 1 --skip-errors", rounds=7)


def clicks(builds: Builds) -> None:
    criteo.write_binary(builds.data, 6_553_600)
    days = criteo.write_days(builds.data, 800_000)
    builds.link()
    flags = f"--batch {criteo.BATCH} --epochs 1 --max-ind-range {criteo.RANGE} --shuffle"
    run = f"run {{data}}/train_data.bin {flags}"
    for shuffle in ("none", "window", "full"):
        builds.compare(shuffle, f"{run} {shuffle}")
    for shuffle in ("none", "window"):
        builds.compare(f"{shuffle}, no memory map", f"{run} {shuffle}", "env FEEDLINE_NO_MMAP=1")
    names = " ".join(f"{{data}}/{day.name}" for day in days)
    builds.compare("days", f"run {names} {flags} none")


def store(builds: Builds, samples: int, size: int, batch: int) -> None:
    names = [path.name for path in write_shards(builds.data, remote.SHARDS, samples, size)]
    builds.link()
    builds.compare("index", "index {data}", rounds=1)
    flags = ("--etag-hash=", "--buffer-size=0")
    with remote.serve(builds.root, *flags) as near, remote.delayed(near) as far:
        urls = " ".join(f"http://127.0.0.1:{far}/{{name}}/{name}" for name in names)
        for lanes in (8, 1):
            run = f"run {urls} --batch {batch} --lanes {lanes} --epochs 1 --shuffle window --print"
            builds.compare(f"{lanes} lanes, with 30 ms", run, rounds=3)


GROUPS: dict[str, Callable[[Builds], None]] = {
    "small": lambda builds: shards(builds, 8, 300_000, 1024, 1024),
    "many": lambda builds: shards(builds, 1000, 300_000, 1024, 1024),
    "large": lambda builds: shards(builds, 8, 16_000, 110_000, 64),
    "scale-samples": lambda builds: scale(builds, 100, 1_000_000),
    "scale-shards": lambda builds: scale(builds, 100_000, 1_000_000),
    "stages": stages,
    "criteo": clicks,
    "store-small": lambda builds: store(builds, 320_000, 1024, 1024),
    "store-large": lambda builds: store(builds, 8_000, 110_000, 64),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("earlier", type=Path)
    parser.add_argument("groups", nargs="*", default=list(GROUPS), help=", ".join(GROUPS))
    arguments = parser.parse_args()
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(20_000, most), most))
    for group in arguments.groups:
        print(f"== {group}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            GROUPS[group](Builds(arguments.earlier, Path(folder)))
