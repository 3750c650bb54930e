import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy
import pytest

# No library may ask a cloud, or the network, for anything.
os.environ |= {
    "JAX_PLATFORMS": "cpu",
    "XLA_FLAGS": "--xla_force_host_platform_device_count=4",
    "GLOO_SOCKET_IFNAME": "lo",
    "NO_GCE_CHECK": "true",
    "AWS_EC2_METADATA_DISABLED": "true",
    "HF_HUB_OFFLINE": "1",
    "OMP_NUM_THREADS": "1",
}

ROOT = Path(__file__).parents[3]
DIGITS = str(ROOT / "data/digits/test")
TEXT = str(ROOT / "data/text/pipeline.toml")
both_ways = pytest.mark.parametrize("processes", [0, 2])


def click_logs(count):
    """Writes train_data.bin, and gives its rows."""
    rows = numpy.random.default_rng(0).integers(0, 50, (count, 40), numpy.int32)
    rows[:, 0] %= 2
    rows.tofile("train_data.bin")
    return rows


def script(code, *arguments, timeout=60, **settings):
    """Runs Python code in a process of its own."""
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout, **settings)


def command(*arguments):
    program = Path(sys.executable).parent / "feedline"
    return subprocess.run(
        [program, *map(str, arguments)], capture_output=True, text=True, timeout=60
    )


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
