"""The user's dataset, map and filter, and the processes that run them."""

import contextlib
import copy
import os
import random
import signal
import socket
import sys
import traceback
import warnings
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NoReturn

# NumPy would load it at its first use, in every worker.
import numpy.random

from . import _native
from ._fields import Field, fields_of
from ._options import Indexed

MAX_DEFAULT_PROCESSES = 32


@dataclass
class UserCode:
    data: Indexed | None
    map: Callable[[Any, Any], Any] | None
    filter: Callable[[Any], Any] | None
    # Whether `transform` takes the data's items itself, so that a map gets them as they are.
    loads_late: bool
    # Only a worker has the global generators to itself.
    is_in_worker: bool = False

    def load(self, place: dict[str, Any], key: int) -> dict[str, Field]:
        self._seed(key)
        return fields_of(self._item(place))

    def transform(self, example: Any, key: int) -> dict[str, Field] | None:
        self._seed(key)
        if self.loads_late:
            example = self._item(example)
            # The code may change its argument, and the data may hold those very objects.
            example = _copied(example) if self.map or self.filter else example
        if self.map:
            example = self.map(example, numpy.random.default_rng(key))
        return fields_of(example) if self.filter is None or self.filter(example) else None

    def _item(self, place: dict[str, Any]) -> Any:
        assert self.data is not None
        return self.data[int(place["_index"])]

    def _seed(self, key: int) -> None:
        """Makes code that draws from the global generators, as torchvision's does, follow `key`."""
        if not self.is_in_worker:
            return
        # All three are Mersenne twisters, which must not get the same seed.
        random.seed(key)
        numpy.random.seed((key % 2**32, key >> 32, 1))
        if torch := sys.modules.get("torch"):
            torch.default_generator.manual_seed(key)


def _copied(value: Any) -> Any:
    """A deep copy, but quick for lists of numbers, and of only a view's part of a tensor."""
    if type(value) is dict:
        return {name: _copied(inner) for name, inner in value.items()}
    if type(value) in (list, tuple):
        is_flat = set(map(type, value)) <= {int, float, str}
        return type(value)(value if is_flat else map(_copied, value))
    if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
        return value.clone()
    try:
        return copy.deepcopy(value)
    except TypeError:
        # Such as an open file.
        return value


class Stage:
    """The user's code as the native pipeline takes it, with its worker processes."""

    def __init__(self, code: UserCode, processes: int) -> None:
        # The collector cannot see into native objects, and the code may lead back to the loader.
        self.stage, self._code = _native.Stage(weakref.proxy(code)), code
        self.count = None if code.data is None else len(code.data)
        self.loads_late = code.loads_late
        self.filters = code.filter is not None
        self.transforms = code.loads_late or code.map is not None or self.filters
        self._processes = processes
        self._owner = os.getpid()
        self._workers: list[int] = []
        self._is_started = False

    def start(self) -> None:
        """Forks the workers, unless this process has done so."""
        if self._is_started and self._owner == os.getpid():
            return
        # Ctrl-C may have ended the last start halfway.
        self.stop()
        self._owner = os.getpid()
        with contextlib.ExitStack() as open_ends, warnings.catch_warnings():
            # Python and JAX warn of any fork with threads. A worker uses none of those threads.
            warnings.filterwarnings("ignore", message=".*fork")
            sys.stdout.flush()
            sys.stderr.flush()
            # A new worker must not run the parent's handlers.
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, [])
            open_ends.callback(signal.pthread_sigmask, signal.SIG_SETMASK, mask)
            signal.pthread_sigmask(signal.SIG_BLOCK, _parents_signals())
            own_ends = []
            for _ in range(self._processes):
                own, theirs = socket.socketpair()
                own_ends.append(open_ends.enter_context(own))
                with theirs:
                    own.setblocking(True)
                    theirs.setblocking(True)
                    if (worker := os.fork()) == 0:
                        self._work(theirs, own_ends, mask)
                self._workers.append(worker)
            self.stage.connect([end.detach() for end in own_ends])
            self._is_started = True

    def _work(
        self, connection: socket.socket, others: list[socket.socket], mask: Iterable[int]
    ) -> NoReturn:
        try:
            # A signal to the whole job is the parent's to answer. Its end closes the connection.
            signal.set_wakeup_fd(-1)
            for number in _parents_signals():
                # Programs that a map starts would inherit SIG_IGN.
                signal.signal(number, lambda *_: None)
                signal.siginterrupt(number, False)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            for other in others:
                other.close()
            if torch := sys.modules.get("torch"):
                # Its pool of threads is gone, and would be waited for.
                torch.set_num_threads(1)
            self._code.is_in_worker = True
            self.stage.serve(connection.detach())
            sys.stdout.flush()
        except ConnectionError:
            pass
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(0)

    def stop(self) -> None:
        """Ends the workers at once."""
        self._is_started = False
        if self._owner != os.getpid():
            self._workers = []
        # In case of Ctrl-C, all are killed before any is forgotten. The program may reap them.
        for worker in self._workers:
            with contextlib.suppress(ProcessLookupError):
                os.kill(worker, signal.SIGKILL)
        while self._workers:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(self._workers.pop(), 0)

    def disconnect(self) -> None:
        """Until the next start, the code runs in this process."""
        if self._owner == os.getpid():
            self.stage.connect([])


def _parents_signals() -> set[int]:
    """Those that a worker leaves to its parent."""
    handled = {it for it in signal.valid_signals() if callable(signal.getsignal(it))}
    return handled - {signal.SIGCHLD} | {signal.SIGINT, signal.SIGTERM}


def default_processes(threads: int | None) -> int:
    """One for each thread, or for each of this rank's share of the host's cores."""
    ranks_here = os.environ.get("LOCAL_WORLD_SIZE", "")
    share = _native.cores() // max(1, int(ranks_here) if ranks_here.isdigit() else 1)
    return threads or max(1, min(share, MAX_DEFAULT_PROCESSES))
