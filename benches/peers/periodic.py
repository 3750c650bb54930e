"""Times calls that do not trigger, in CLU's periodic actions and in feedline's.

Needs the `clu` package. Run it from anywhere: python benches/peers/periodic.py

Each schedule is by both steps and time, so each call reads the clock. CLU's time is the median of
five loops of a million calls, less the bare loop. The manual's figures are beside clu 0.0.12.
"""

import importlib
import importlib.util
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import count, islice
from typing import Any
from unittest.mock import MagicMock

from common import ROOT, median_seconds, report

CALLS = 1_000_000
CALLS_PER_ITERATION = 1_000  # as in benches/periodic.rs
NEVER = 1 << 29  # a step that no run reaches, and still one digit of a Python integer


def import_actions() -> Any:
    # CLU imports TensorFlow for its writers, which these calls never reach.
    if importlib.util.find_spec("tensorflow") is None:
        sys.modules["clu.metric_writers"] = MagicMock()
    return importlib.import_module("clu.periodic_actions")


def feedline_seconds() -> dict[str, float]:
    bench = "cargo bench -p feedline-benches --bench periodic -- idle/ --output-format bencher"
    text = subprocess.run(bench.split(), cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True)
    found = re.findall(r"test idle/(.+?) \.\.\. bench: +([\d,]+) ns", text.stdout)
    scale = 1e-9 * CALLS / CALLS_PER_ITERATION
    return {name: int(nanos.replace(",", "")) * scale for name, nanos in found}


def clu_seconds(*actions: Callable[[int], object]) -> float:
    """The time of the calls alone: that of the bare loop is taken off."""
    steps = count(1)

    def loop(called: tuple[Callable[[int], object], ...]) -> None:
        for step in islice(steps, CALLS):
            for action in called:
                action(step)

    return median_seconds(partial(loop, actions), 5) - median_seconds(partial(loop, ()), 5)


def main() -> None:
    clu = import_actions()
    ours = feedline_seconds()
    schedule = {"every_steps": NEVER, "every_secs": 3600.0}
    progress = partial(clu.ReportProgress, num_train_steps=NEVER, **schedule)
    with tempfile.TemporaryDirectory() as folder:
        peers = {
            "callback": [clu.PeriodicCallback(callback_fn=print, **schedule)],
            "progress": [progress()],
            "progress and profile": [progress(), clu.Profile(logdir=folder, first_profile=NEVER)],
        }
        for name, actions in peers.items():
            report(f"{CALLS:,} idle calls, {name}", ours[name], {"CLU": clu_seconds(*actions)})


if __name__ == "__main__":
    main()
