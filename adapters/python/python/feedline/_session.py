"""A loader's threads and processes, from their start until a close, a drop or the exit."""

import atexit
import contextlib
import functools
import os
import sys

# The main thread must import it: before 3.13, the first to do so counts as the main one.
import threading
import time
import weakref
from typing import Any

from . import _native
from ._errors import Error
from ._stage import Stage

# How long a close waits for the samples that are under way, and how long the exit does.
CLOSE_SECONDS = 1.0
EXIT_SECONDS = 10.0

_sessions: "weakref.WeakSet[Session]" = weakref.WeakSet()
# Stopped runs with a thread that is still in a map.
_left_behind: set[_native.Run] = set()
_exiting = threading.Event()


class Session:
    """Where a pipeline is: in a run, or at a state from which the next run starts."""

    def __init__(self, pipeline: _native.Pipeline, stage: Stage | None, first_step: int) -> None:
        self.pipeline, self._stage, self._first_step = pipeline, stage, first_step
        self.run: _native.Run | None = None
        self.saved: str | None = None
        # A batch that is on its way to a device, or the error that came in its place.
        self.ahead: list[Any] = []
        # A batch that could not be logged. The run cannot close until its log is written.
        self.undelivered: list[Any] = []
        # Any thread may close, and so may a signal's handler.
        self.lock = threading.RLock()
        self._moves = 0
        _sessions.add(self)

    def started(self) -> _native.Run:
        with self.lock:
            if self.run and self.run.is_stopped():
                # Ctrl-C has cut a close short.
                self.close()
            while self.run is None:
                end_daemon_at_exit()
                _flush_at_end_of_child(os.getpid())
                self.ahead, self.undelivered, moves = [], [], self._moves
                if self._stage:
                    self._stage.start()
                run = self.pipeline.start(self.saved)
                # A signal's handler may have closed it meanwhile, or loaded a state.
                if self._moves == moves:
                    self.run = run
                elif run.stop() and self._stage:
                    self._stage.stop()
            return self.run

    def step(self) -> int:
        if run := self.run:
            return run.step()
        return _native.step_of(self.saved) if self.saved else self._first_step

    def state(self) -> str:
        if run := self.run:
            return run.state()
        if self.saved or self._first_step == 0:
            return self.saved or self.pipeline.first_state()
        return self.started().state()

    def move_to(self, state: str | None) -> None:
        """Ends the run. The next starts at `state`, or with none at the first step."""
        with self.lock:
            run, self.run, self.saved = self.run, None, state
            self.ahead, self.undelivered, self._moves = [], [], self._moves + 1
            if run and run.stop() and not run.join(CLOSE_SECONDS):
                _left_behind.difference_update([it for it in _left_behind.copy() if it.join(0)])
                _left_behind.add(run)

    def close(self) -> None:
        """Ends the run and the workers, and keeps the state. A parent's run is left alone."""
        with self.lock:
            run = self.run
            if run and not run.stop():
                return
            # Before the wait for the threads, which wait for the workers.
            if self._stage:
                self._stage.stop()
            self.move_to(run.state() if run else self.saved)
            if self._stage:
                self._stage.disconnect()

    def __del__(self) -> None:
        self.close()


def end_daemon_at_exit() -> None:
    """Quietly ends a daemon thread that still takes batches when the program exits."""
    if _exiting.is_set() and threading.current_thread().daemon:
        raise SystemExit


@atexit.register
def _close_all() -> None:
    _exiting.set()
    for session in list(_sessions):
        # Another thread may be in a long start.
        if session.lock.acquire(timeout=CLOSE_SECONDS):
            try:
                session.close()
            finally:
                session.lock.release()
    # Python's end may abort the process if a map is within C++ code, such as PyTorch's.
    deadline = time.monotonic() + EXIT_SECONDS
    for run in _left_behind.copy():
        while not run.join(0.05) and time.monotonic() < deadline:
            pass


def _flush_all() -> None:
    for session in list(_sessions):
        # A parent's run refuses.
        with contextlib.suppress(Error):
            if run := session.run:
                run.state()


@functools.cache
def _flush_at_end_of_child(process: int) -> None:
    """Once in each process: a forked child of `multiprocessing` calls no exit function."""
    if util := sys.modules.get("multiprocessing.util"):
        util.Finalize(None, _flush_all, exitpriority=0)


def _renew_locks() -> None:
    for session in list(_sessions):
        session.lock = threading.RLock()


os.register_at_fork(after_in_child=_renew_locks)
