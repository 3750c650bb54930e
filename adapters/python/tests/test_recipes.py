"""Each recipe trains on two ranks, is killed, and resumes on other ranks with the same batches."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import zlib

import feedline
import pytest
from conftest import ROOT, TEXT

KILL_AT = 17


def launch(recipe, ranks, steps):
    """Starts the ranks as torchrun would, or with torchrun itself. Gives their lines of output."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    program = [
        ROOT / f"adapters/python/examples/train_{recipe}.py",
        TEXT,
        "run",
        f"--steps={steps}",
    ]
    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port, "COORDINATOR": f"127.0.0.1:{port}"}
    sizes = {"WORLD_SIZE": str(ranks), "LOCAL_WORLD_SIZE": str(ranks), "XLA_FLAGS": ""}
    places = [
        {"RANK": str(rank), "LOCAL_RANK": str(rank), **sizes, **meeting} for rank in range(ranks)
    ]
    if recipe == "torch":
        flags = [f"--nproc-per-node={ranks}", "--master-addr=127.0.0.1", f"--master-port={port}"]
        program, places = ["-m", "torch.distributed.run", *flags, *program], [{}]
    reader, writer = os.pipe()
    words = [sys.executable, *program]
    processes = [subprocess.Popen(words, env=os.environ | place, stdout=writer) for place in places]
    os.close(writer)
    return processes, (json.loads(line) for line in open(reader) if line.startswith('{"step"'))


@pytest.mark.parametrize(
    ("recipe", "ranks"),
    [("torch", 4), ("lightning", 2), ("accelerate", 1), ("transformers", 1), ("jax", 1)],
)
def test_a_killed_job_resumes_with_the_same_batches(recipe, ranks):
    processes, lines = launch(recipe, 2, 10_000)
    before = []
    for line in lines:
        before.append(line)
        if line["step"] == KILL_AT:
            for pid in {line["pid"] for line in before} | {it.pid for it in processes}:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
    assert {process.wait() for process in processes} == {-signal.SIGKILL}

    end = before[-1]["step"] + 10
    processes, lines = launch(recipe, ranks, end)
    after = list(lines)
    assert {process.wait() for process in processes} == {0}
    start = min(line["step"] for line in after)
    assert start >= 15 and len(after) == ranks * (end - start)
    for world, reported in [(2, before), (ranks, after)]:
        for rank in range(world):
            loader = feedline.Loader(TEXT, steps=end, rank=rank, ranks=world)
            wanted = [
                [zlib.crc32(json.dumps(row).encode()) for row in it["tokens"].tolist()]
                for it in loader
            ]
            assert all(it["rows"] == wanted[it["step"]] for it in reported if it["rank"] == rank)
    # The model has learnt, and was resumed too.
    assert after[0]["loss"] < before[0]["loss"] - 0.5
