"""Times `feedline run` on shards behind an S3 server with added latency, beside webdataset.

Needs the package webdataset, rclone and curl on the PATH, and a release build.

Each is one epoch under `window`, with every byte checksummed; the median of five counts, and of
three for webdataset, in two processes. The server and the relay that delays each request share the
cores, which bounds the large samples.
"""

import fcntl
import os
import socket
import sys
import tempfile
import threading
import time
import zlib
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from common import FEEDLINE, ROOT, command_seconds, median_seconds, peak_megabytes, report
from shards import write_shards

sys.path.append(str(ROOT / "scripts"))
from s3_server import serve  # noqa: E402

SHARDS = 16
LATENCY = 0.030


@contextmanager
def delayed(port: int) -> Iterator[int]:
    """A relay to `port` that holds back each request. Replies pass within the kernel."""

    def requests(client: socket.socket, server: socket.socket) -> None:
        with suppress(OSError):
            while request := client.recv(1 << 16):
                time.sleep(LATENCY)
                server.sendall(request)
        with suppress(OSError):
            server.shutdown(socket.SHUT_RDWR)

    def relay(client: socket.socket) -> None:
        out, into = os.pipe()
        with client, socket.create_connection(("127.0.0.1", port)) as server, suppress(OSError):
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            fcntl.fcntl(into, fcntl.F_SETPIPE_SZ, 1 << 20)
            threading.Thread(target=requests, args=(client, server), daemon=True).start()
            while left := os.splice(server.fileno(), into, 1 << 20):
                while left:
                    left -= os.splice(out, client.fileno(), left)
        os.close(out)
        os.close(into)

    def accept(listener: socket.socket) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=relay, args=(listener.accept()[0],), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0), backlog=256) as listener:
        threading.Thread(target=accept, args=(listener,), daemon=True).start()
        yield listener.getsockname()[1]


def read_webdataset(urls: list[str]) -> int:
    from webdataset import WebDataset

    return len([zlib.crc32(sample["bin"]) for sample in WebDataset(urls, shardshuffle=False)])


def webdataset_seconds(urls: list[str], samples: int) -> float:
    """Each worker reads its own shards, and sends nothing on. Their start-up is not timed."""
    workers = os.cpu_count() or 1

    def read(pool: ProcessPoolExecutor) -> None:
        shares = [urls[worker::workers] for worker in range(workers)]
        assert sum(pool.map(read_webdataset, shares)) == samples

    with ProcessPoolExecutor(workers) as pool:
        list(pool.map(read_webdataset, [urls[:1]] * workers))
        return median_seconds(partial(read, pool))


def compare(samples: int, size: int, batch: int) -> None:
    with tempfile.TemporaryDirectory() as root:
        (folder := Path(root) / "data").mkdir()
        names = [path.name for path in write_shards(folder, SHARDS, samples, size)]
        command_seconds(FEEDLINE, "index", folder, runs=1)
        os.sync()

        def urls(port: int) -> list[str]:
            return [f"http://127.0.0.1:{port}/data/{name}" for name in names]

        # With no hash to work out, the server does not read a whole file for each ETag. Its own
        # read-ahead is wasted on ranges, so webdataset is timed both with and without it.
        peers = {}
        with serve(Path(root), "--etag-hash=") as port, delayed(port) as far:
            peers["webdataset, the server reading ahead"] = webdataset_seconds(urls(far), samples)
        with serve(Path(root), "--etag-hash=", "--buffer-size=0") as near, delayed(near) as far:
            peers["webdataset"] = webdataset_seconds(urls(far), samples)
            for lanes in (1, 8):
                run = [FEEDLINE, "run", "--batch", batch, "--lanes", lanes, "--epochs", 1]
                run += ["--shuffle", "window", "--print"]
                without, ours = (command_seconds(*run, *urls(port)) for port in (near, far))
                print(
                    f"{lanes} lanes: {without:.3f} s with no latency; with it {ours:.3f} s,",
                    f"{ours / without:.2f}x that, in {peak_megabytes(*run, *urls(far)):.0f} MB",
                )
        report(f"{samples} samples of {size} bytes", ours, peers)


if __name__ == "__main__":
    compare(320_000, 1024, 1024)
    compare(8_000, 110_000, 64)
