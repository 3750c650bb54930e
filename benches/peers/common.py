"""What the peer scripts share: timing a command or a function, and printing ratios."""

import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
FEEDLINE = ROOT / "target" / "release" / "feedline"


def median_seconds(job: Callable[[], object], runs: int = 3) -> float:
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        job()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def command_seconds(*words: object, runs: int = 5) -> float:
    """Times a whole process, start-up included. Its output is read through a pipe."""
    command = [str(word) for word in words]
    return median_seconds(lambda: subprocess.run(command, check=True, capture_output=True), runs)


def peak_megabytes(*words: object) -> float:
    """Peak resident memory of a process, polled from the kernel's high-water mark."""
    command = [str(word) for word in words]
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
                if line.startswith("VmHWM"):
                    peak = max(peak, int(line.split()[1]))
            time.sleep(0.001)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return peak / 1024


def report(work: str, ours: float, peers: dict[str, float]) -> None:
    print(f"{work}: feedline {ours:.3f} s")
    for name, seconds in peers.items():
        print(f"  {name}: {seconds:.3f} s; feedline is {seconds / ours:.2f}x as fast")
