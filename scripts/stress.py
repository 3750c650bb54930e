"""Kills, starves and undermines the command, and checks what it leaves. It needs a release build.

Each test prints its figures, or stops at the first fault.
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
from pathlib import Path

FEEDLINE = Path(__file__).resolve().parents[1] / "target" / "release" / "feedline"
PIPELINE = """
batch = 8
lanes = 4
[[source]]
name = "a"
path = "a"
weight = 3
shuffle = "window"
[[source]]
name = "b"
path = "b"
require = ["txt"]
[pack]
tokens = 512
"""
rng = random.Random(0)


def check(holds: bool, problem: str) -> None:
    if not holds:
        sys.exit(f"error: {problem}")


def npy(values: bytes) -> bytes:
    header = f"{{'descr': '|u1', 'fortran_order': False, 'shape': ({len(values)},), }}\n"
    return b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header.encode() + values


def write_set(folder: str, shards: int, samples: int, content: int = 0) -> None:
    """With another `content`, the shards have the same headers and other data."""
    sizes, data = random.Random(folder[0]), random.Random(content)
    Path(folder).mkdir()
    for shard in range(shards):
        with tarfile.open(f"{folder}/{shard:03}.tar", "w") as archive:
            for sample in range(samples):
                fields = {"tokens.npy": npy(data.randbytes(sizes.randrange(1, 400))), "txt": b"x"}
                for name, value in list(fields.items())[: 1 + (sizes.random() < 0.8)]:
                    member = tarfile.TarInfo(f"{sample:05}.{name}")
                    member.size = len(value)
                    archive.addfile(member, io.BytesIO(value))


def write_pipeline() -> None:
    write_set("a", 8, 2000)
    write_set("b", 4, 2000)
    Path("mix.toml").write_text(PIPELINE)
    output("index a b")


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


def kills(count: int) -> None:
    """A packed mix on 1, 2 or 4 ranks, each killed at a moment of its own, and resumed again."""
    write_pipeline()
    run = "run mix.toml --threads 1 --print --save state --log logs"
    output(f"{run} --steps 1")
    rows: dict[tuple[int, int], list[str]] = {(0, row): [] for row in range(8)}
    delivered, uneven, began, sent = 1, 0, set[int](), Counter[str]()
    for _ in range(count):
        ranks, every = rng.choice([1, 2, 4]), rng.choice([1, 3, 1000])
        processes = []
        for rank in range(ranks):
            with open(f"out-{rank}", "wb") as out:
                flags = f"--resume state --save-every {every} --rank {rank} --ranks {ranks}"
                processes.append(start(f"{run} {flags}", out))
        for process in processes:
            time.sleep(rng.random() * 0.04 / ranks)
            process.send_signal(how := rng.choice([signal.SIGKILL, signal.SIGTERM]))
            sent[how.name] += 1
        firsts = set()
        for rank, process in enumerate(processes):
            errors = process.communicate(timeout=60)[1]
            check(process.returncode in (-9, -15, 143) and "damaged" not in errors, errors)
            steps = [json.loads(line) for line in Path(f"out-{rank}").read_text().split("\n")[:-1]]
            firsts |= {step["step"] for step in steps[:1]}
            for step in steps:
                for row, keys in enumerate(step["keys"], rank * 8 // ranks):
                    check(rows.setdefault((step["step"], row), keys) == keys, "a row changed")
        while all((delivered, row) in rows for row in range(8)):
            delivered += 1
        check(max(firsts, default=0) <= delivered, f"a resume at {firsts} skipped step {delivered}")
        # docs/checkpoints.md says when a late rank may start past the others.
        check(len(firsts) <= 1 or min(firsts) in began, f"the ranks began at steps {firsts}")
        began |= firsts
        uneven += len(firsts) > 1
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


def full_disk(count: int) -> None:
    """Saves, logs and indexes on a tmpfs with a few pages free. Run it under `unshare -rm`."""
    write_set("a", 6, 300)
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


def changed_shard(count: int) -> None:
    """Truncates, overwrites, replaces or deletes a shard during a run."""
    write_set("a", 6, 300)
    write_set("a-other", 6, 300, content=1)
    whole, ends = output("run a --batch 16 --steps 3000 --print").splitlines(), Counter[str]()
    for trial in range(count):
        shutil.copytree("a", "data")
        os.environ.pop("FEEDLINE_NO_MMAP", None)
        os.environ.update({"FEEDLINE_NO_MMAP": "1"} if trial % 2 else {})
        if rng.random() < 0.5:
            output("index data")
        name, how = f"{rng.randrange(6):03}.tar", rng.choice(["cut", "written", "moved", "gone"])
        run = "run data --batch 16 --steps 3000 --print --save state"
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
    print(f"{count} changed shards, no wrong byte, and each run resumed: {sorted(ends.items())}")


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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("test", choices=["kills", "full-disk", "changed-shard", "capped", "long"])
    parser.add_argument("--data", default="mix.toml", help="the data and flags of `long`")
    args = parser.parse_args()
    tests = {
        "kills": lambda: kills(1000),
        "full-disk": lambda: full_disk(12),
        "changed-shard": lambda: changed_shard(200),
        "capped": lambda: capped(128),
        "long": lambda: long_run(10, args.data),
    }
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        tests[args.test]()
