"""Kills, starves and undermines the command, and checks what it leaves.

It needs a release build, NumPy and pyarrow; for the cache rclone, and for `python` the wheel. Each
test prints its figures, or stops at the first fault.
"""

import argparse
import io
import json
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import s3_server
from stress_data import FORMATS, write_set

ROOT = Path(__file__).resolve().parents[1]
FEEDLINE = ROOT / "target" / "release" / "feedline"
TOKENIZE = f"""'tokenize("{ROOT}/data/text/tokenizer.json", eos=0)'"""
PIPELINE = f"""
batch = 8
lanes = 4
pack = {{ tokens = 512 }}
source = [
    {{ name = "a", path = "DATA/tar", weight = 3, shuffle = "window", require = ["txt"] }},
    {{ name = "b", path = "DATA/parquet", pp = {TOKENIZE} }},
    {{ name = "c", path = "DATA/gzip", pp = {TOKENIZE} }},
    {{ name = "d", path = "DATA/megatron", weight = 0 }},
]
phase = [
    {{ from_step = 100, batch = 16, weights = {{ a = 1, b = 2, d = 1 }} }},
    {{ from_step = 300, skip = 20 }},
    {{ from_step = 600, batch = 4, weights = {{ a = 1, b = 1, c = 1, d = 1 }} }},
]
"""
rng = random.Random(0)


def check(holds: bool, problem: str) -> None:
    if not holds:
        sys.exit(f"error: {problem}")


def write_pipeline(place: str = "store/data") -> None:
    """Writes the data to `store/data`, and a pipeline file that looks for it at `place`."""
    for kind in ("tar", "parquet", "gzip", "megatron"):
        write_set(f"store/data/{kind}", kind, 4, 2000)
        output(f"index store/data/{kind}")
    Path("mix.toml").write_text(PIPELINE.replace("DATA", place))


@contextmanager
def store() -> Iterator[None]:
    """Serves `store/data` as `s3://data`."""
    Path("store").mkdir(exist_ok=True)
    with s3_server.serve(Path("store")) as port:
        variables = s3_server.client_variables(port)
        os.environ.clear()
        os.environ.update(variables)
        yield


def start(line: str, out: int | io.BufferedWriter = subprocess.PIPE) -> subprocess.Popen[str]:
    command = [str(FEEDLINE), *line.split()]
    return subprocess.Popen(command, stdout=out, stderr=subprocess.PIPE, text=True)


def outcome(line: str) -> tuple[int, str, str]:
    with start(line) as process:
        printed, errors = process.communicate(timeout=300)
        return process.returncode, printed, errors


def output(line: str) -> str:
    code, printed, errors = outcome(line)
    check(code == 0, f"{line}: {errors}")
    return printed


def kills(count: int, seconds: float, place: str = "store/data", cache: str = "") -> None:
    """A packed mix with phases on 1, 2 or 4 ranks, each killed within `seconds`, and resumed."""
    write_pipeline(place)
    run = f"run mix.toml --threads 1 --print --save state --log logs {cache}"
    output(f"{run} --steps 1")
    rows: dict[tuple[int, int], list[str]] = {(0, row): [] for row in range(8)}
    batches = {0: 8}
    delivered, uneven, began, sent = 1, 0, set[int](), Counter[str]()
    for _ in range(count):
        ranks, every = rng.choice([1, 2, 4]), rng.choice([1, 3, 1000])
        processes = []
        for rank in range(ranks):
            with open(f"out-{rank}", "wb") as out:
                flags = f"--resume state --save-every {every} --rank {rank} --ranks {ranks}"
                processes.append(start(f"{run} {flags}", out))
        for process in processes:
            time.sleep(rng.random() * seconds / ranks)
            process.send_signal(how := rng.choice([signal.SIGKILL, signal.SIGTERM]))
            sent[how.name] += 1
        firsts = set()
        for rank, process in enumerate(processes):
            errors = process.communicate(timeout=60)[1]
            check(process.returncode in (-9, -15, 143) and "damaged" not in errors, errors)
            steps = [json.loads(line) for line in Path(f"out-{rank}").read_text().split("\n")[:-1]]
            firsts |= {step["step"] for step in steps[:1]}
            for step in steps:
                for row, keys in enumerate(step["keys"], rank * len(step["keys"])):
                    batches[step["step"]] = ranks * len(step["keys"])
                    check(rows.setdefault((step["step"], row), keys) == keys, "a row changed")
        while all((delivered, row) in rows for row in range(batches.get(delivered, 1))):
            delivered += 1
        check(max(firsts, default=0) <= delivered, f"a resume at {firsts} skipped step {delivered}")
        # A late rank may find that an early one has saved again.
        check(len(firsts) <= 1 or min(firsts) in began, f"the ranks began at steps {firsts}")
        began |= firsts
        uneven += len(firsts) > 1
    check(delivered > count, f"the jobs were killed too soon, and took only {delivered} steps")
    end = max(rows)[0] + 1
    whole = [
        json.loads(line)["keys"]
        for line in output(f"run mix.toml --print --steps {end}").splitlines()
    ]
    wrong = sum(whole[step][row] != keys for (step, row), keys in rows.items() if step > 0)
    check(not wrong, f"{wrong} rows differ from an unbroken run")
    output(f"{run} --resume state --steps {end + 100}")
    findings = [one["kind"] for one in json.loads(outcome("audit logs --json")[1])["findings"]]
    check(not findings, f"the audit found {findings}")
    print(f"{count} jobs, {dict(sent)}: {delivered} steps, all as in an unbroken run")
    print(f"in {uneven} of them a late rank began past the others")


def cached_kills(count: int) -> None:
    """The same from a store, through a cache that holds a part of the data."""
    most = 8 << 20
    with store():
        kills(count, 5, "s3://data", f"--cache cache --cache-size {most}")
    held = sum(512 * path.stat().st_blocks for path in Path("cache").rglob("*"))
    check(0 < held <= most, f"the cache holds {held} bytes")
    print(f"the cache holds {held} of at most {most} bytes")


def python_kills(count: int) -> None:
    """A loop with a `map` in worker processes, killed or interrupted, and resumed."""
    write_set("parquet", "parquet", 4, 2000)
    loop, seen = [sys.executable, str(ROOT / "scripts" / "stress_loop.py")], set[str]()
    for _ in range(count):
        pipe, command = subprocess.PIPE, [*loop, "state.json", "1000000"]
        with subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True) as process:
            assert process.stdout
            lines = [process.stdout.readline() for _ in range(rng.randrange(1, 40))]
            process.send_signal(how := rng.choice([signal.SIGKILL, signal.SIGTERM, signal.SIGINT]))
            # The workers hold the pipes, so this also waits for them to end.
            seen.update(line.strip() for line in lines + process.stdout.readlines())
            errors = process.communicate(timeout=60)[1]
        check(process.returncode == -how, errors)
    steps = max(int(line.split()[0]) for line in seen) + 1
    whole = subprocess.check_output([*loop, "unbroken.json", str(steps)], text=True)
    check(seen == set(whole.splitlines()), "a step differs from an unbroken run's, or is missing")
    print(f"{count} jobs: {steps} steps, all as in an unbroken run, and no worker was left")


def full_disk(count: int) -> None:
    """Saves, logs, indexes and caches on a nearly full tmpfs. Run it under `unshare -rm`."""
    write_set("a", "tar", 6, 300)
    whole = output("run a --batch 64 --steps 300 --print").splitlines()
    Path("disk").mkdir()
    lines = {
        "saving": "run a --batch 64 --steps 300 --save disk/state --save-every 10 --keep 99",
        "logging": "run a --batch 64 --steps 99999 --log disk/logs",
        "indexing": "index disk/a",
    }
    for free in range(count):
        for what, line in lines.items():
            subprocess.run("mount -t tmpfs -o size=8m tmpfs disk".split(), check=True)
            shutil.copytree("a", "disk/a")
            Path("disk/filler").write_bytes(bytes(shutil.disk_usage("disk").free - free * 4096))
            code, _, errors = outcome(line)
            check(code == 2 and "disk/" in errors and "No space" in errors, f"{what}: {errors}")
            Path("disk/filler").unlink()
            if what == "saving" and free:
                rest = output("run a --batch 64 --steps 300 --print --resume disk/state")
                check(rest.splitlines() == whole[10 * free :], "the last checkpoint is lost")
            elif what == "logging" and free:
                output("audit disk/logs")
            elif what == "indexing":
                code, printed, errors = outcome("run disk/a --batch 64 --steps 300 --print")
                check(printed.splitlines() == whole and "warning" not in errors, errors)
                check(not list(Path("disk/a").glob(".*")), "a part of a file is left")
            subprocess.run(["umount", "disk"], check=True)
    print(f"{3 * count} full disks: each error names its file, and what was written still works")
    shutil.copytree("a", "store/data")
    with store():
        for free in range(count):
            subprocess.run(f"mount -t tmpfs -o size={4 << free}k tmpfs disk".split(), check=True)
            line = "run s3://data --batch 64 --steps 300 --shuffle full --print --cache disk/cache"
            check(output(f"{line} --cache-size {1 << 30}").splitlines() == whole, "a batch changed")
            subprocess.run(["umount", "disk"], check=True)
    print(f"{count} caches on disks of 4 KiB to {4 << count - 1} KiB: no batch changed")


def changed_shard(count: int, kind: str) -> None:
    """Truncates, overwrites, replaces or deletes a shard during a run."""
    write_set("a", kind, 6, 300)
    write_set("a-other", kind, 6, 300, content=1)
    _, ending, reading = FORMATS[kind]
    flags = f"{reading} --batch 16 --steps 3000 --print"
    whole, ends = output(f"run a {flags}").splitlines(), Counter[str]()
    for trial in range(count):
        shutil.copytree("a", "data")
        os.environ.pop("FEEDLINE_NO_MMAP", None)
        os.environ.update({"FEEDLINE_NO_MMAP": "1"} if trial % 2 else {})
        if rng.random() < 0.5:
            output(f"index data {reading}")
        name, how = (
            f"{rng.randrange(6):03}{ending}",
            rng.choice(["cut", "written", "moved", "gone"]),
        )
        run = f"run data {flags} --save state"
        with start(f"{run} --save-every 50") as process:
            assert process.stdout and process.stderr
            lines = [process.stdout.readline() for _ in range(rng.randrange(51, 1000))]
            if how == "cut":
                os.truncate(f"data/{name}", rng.randrange(os.path.getsize(f"data/{name}")))
            elif how == "written":
                with open(f"data/{name}", "r+b") as shard:
                    shard.write(Path("a-other", name).read_bytes())
            elif how == "moved":
                os.replace(shutil.copy(f"a-other/{name}", "data/new"), f"data/{name}")
            else:
                os.unlink(f"data/{name}")
            printed, errors = "".join(lines) + process.stdout.read(), process.stderr.read()
        # A file that is open stays whole, although its name goes to another.
        check(process.returncode == 0 or process.returncode == 2 and name in errors, errors)
        check(whole[: printed.count("\n")] == printed.splitlines(), f"wrong bytes once {how}")
        ends[f"{how}: {'an error' if process.returncode else 'read on'}"] += 1
        shutil.copy(f"a/{name}", "data")
        rest = output(f"{run} --resume state").splitlines()
        check(rest == whole[3000 - len(rest) :], "the resumed run differs")
        check(3000 - len(rest) >= printed.count("\n") - 50, "the last checkpoint is lost")
        shutil.rmtree("data")
        shutil.rmtree("state")
    shutil.rmtree("a")
    shutil.rmtree("a-other")
    print(f"{kind}: {count} changed shards, no wrong byte, all resumed: {sorted(ends.items())}")


def changed_shards(count: int) -> None:
    for kind in FORMATS:
        changed_shard(count, kind)


def capped(megabytes: int) -> None:
    """Epochs of 3 M samples of 1 KB and 30 M Criteo rows, with the heap and the stacks capped."""
    member, block = tarfile.TarInfo(), bytes(range(256)) * 4
    member.size, members = len(block), []
    for sample in range(30_000):
        member.name = f"{sample:05}.bin"
        members.append(member.tobuf(tarfile.USTAR_FORMAT) + block)
    Path("big").mkdir()
    for shard in range(100):
        Path(f"big/{shard:03}.tar").write_bytes(b"".join(members) + bytes(1024))
    with Path("big.bin").open("wb") as rows:
        rows.writelines([bytes(160 * 30_000)] * 1000)
    run, criteo = "run big --batch 1024 --epochs 1", "run big.bin --batch 2048 --epochs 1"
    lines = ["index big", f"{run} --log logs", f"{run} --shuffle window"]
    lines += [f"{criteo} --shuffle {shuffle}" for shuffle in ("none", "window", "full")]
    # The audit keeps up to 320 MiB of keys.
    for line, cap in [(line, megabytes) for line in lines] + [("audit logs", 4 * megabytes)]:
        resource.setrlimit(resource.RLIMIT_DATA, (cap << 20, resource.RLIM_INFINITY))
        started = time.monotonic()
        output(line)
        print(f"under {cap} MB, {line}: {time.monotonic() - started:.1f} s")


def capped_formats(megabytes: int) -> None:
    """An epoch of ten times the cap in six formats, with the default shuffle."""
    for kind in ("jsonl", "gzip", "parquet", "arrow", "megatron", "tokens"):
        # A file has about 40 MB, and a token takes two bytes.
        write_set("big", kind, 1, 10_000, longest=4000 if FORMATS[kind].ending == ".bin" else 8000)
        for first in list(Path("big").iterdir()):
            for shard in range(1, megabytes * 10 // 38):
                shutil.copy(first, f"big/{shard:03}{''.join(first.suffixes)}")
        flags = f"big {FORMATS[kind].flags}"
        for line in (f"run {flags} --batch 256 --epochs 1", f"index {flags}"):
            command = ["prlimit", f"--data={megabytes << 20}", str(FEEDLINE), *line.split()]
            started = time.monotonic()
            ended = subprocess.run(command, capture_output=True, text=True, check=False)
            check(ended.returncode == 0, f"{kind}, {line}: {ended.stderr}")
            print(f"under {megabytes} MB, {kind}, {line}: {time.monotonic() - started:.1f} s")
        shutil.rmtree("big")


def long_run(minutes: int, data: str) -> None:
    """Memory and file handles of a run that saves, logs and writes metrics."""
    write_pipeline()
    flags = "--save state --save-every 1000 --log logs --metrics board --progress-every 100000"
    with start(f"run {data} {flags}") as process:
        for minute in range(1, minutes + 1):
            time.sleep(60)
            status = Path(f"/proc/{process.pid}/status").read_text().splitlines()
            heap = next(line.split()[1] for line in status if line.startswith("RssAnon"))
            handles = len(os.listdir(f"/proc/{process.pid}/fd"))
            print(f"minute {minute}: {int(heap) / 1024:.1f} MB, {handles} handles", flush=True)
        process.terminate()
        print(*process.communicate()[1].splitlines()[-3:], sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    tests: dict[str, Callable[[], object]] = {
        "kills": lambda: kills(500, 0.15),
        "cached-kills": lambda: cached_kills(50),
        "python-kills": lambda: python_kills(100),
        "full-disk": lambda: full_disk(12),
        "changed-shard": lambda: changed_shards(40),
        "capped": lambda: capped(128),
        "capped-formats": lambda: capped_formats(1536),
        "long": lambda: long_run(10, args.data),
    }
    parser.add_argument("test", choices=tests)
    parser.add_argument("--data", default="mix.toml", help="the data and flags of `long`")
    args: argparse.Namespace = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        tests[args.test]()


if __name__ == "__main__":
    main()
