"""The loader."""

import contextlib
import sys
import traceback
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from . import _native, _ranks, _state
from ._errors import Error, NoLengthError
from ._options import Files, Indexed, Options, Place, RunSettings, checked, is_files, spec_of
from ._session import Session, end_daemon_at_exit
from ._stage import Stage, UserCode, default_processes

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


class Loader:
    """This rank's rows of each batch, as a dict of NumPy arrays.

    `data` is a path, a pattern, a URL or a list of them; a pipeline file, or a dict with its keys;
    or any object with `__len__` and `__getitem__`. The options are the flags of `feedline run` and
    the keys of a pipeline file, and:

    - `map(example, rng)` transforms a sample after `pp`. `rng` is a `numpy.random.Generator` that
      is keyed by the seed, the source, the epoch and the sample.
    - `filter(example)` says whether to keep the map's result.
    - `processes` is the number of forked workers that run those two and a dataset of Python's.
      With 0, threads of this process do.
    - `keys=True` adds `_key`, which names each row's sample.

    Text, bytes and ragged fields are lists. With `epochs` or `eval`, `_mask` says which rows count.
    A batch stays valid for as long as it is kept.

    A `for` goes on where the last one stopped. With `eval=True`, each gives the whole pass.
    """

    # Whether `_convert` starts on the next batch before the loop asks for it.
    _converts_ahead = False

    def __init__(self, data: Files | Indexed, **options: "Unpack[Options]") -> None:
        given = checked(options, Options.__annotations__)
        spec, self._settings = spec_of(data, given), RunSettings.of(given)
        self._place = self._find_place(given.get("rank"), given.get("ranks"))
        stage = _stage_of(data, given)
        pipeline = _native.Pipeline(spec, self._settings, self._place, stage)
        self._session = Session(pipeline, stage, self._settings.from_step)
        # Whether nothing has been asked for since the start, or since a state was loaded.
        self._is_fresh = True
        self._passes = 0

    def _find_place(self, rank: int | None, ranks: int | None) -> Place:
        return _ranks.given(rank, ranks) or _ranks.of_launcher()

    def _convert(self, batch: dict[str, Any]) -> Any:
        """Starts to make a batch into what the loop gets."""
        return batch

    def _finish(self, converted: Any) -> Any:
        """What the loop gets."""
        return converted

    @property
    def step(self) -> int:
        """The step of the next batch, which is also the number of finished steps."""
        return self._session.step()

    @property
    def rank(self) -> int:
        """This process's number, from 0."""
        return self._place.rank

    @property
    def ranks(self) -> int:
        """The number of processes."""
        return self._place.ranks

    def __len__(self) -> int:
        """The run's steps, counted from 0 also after a resume."""
        if (end := self._session.pipeline.end(self._session.saved)) is None:
            raise NoLengthError("the run has no known end; give it steps")
        return end

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        self._begin()
        return self._batches(None)

    def epoch(self) -> Iterator[Any]:
        """The batches up to the one in which the current epoch ends."""
        run = self._begin()
        return self._batches(run.epoch_end(run.step()))

    def _begin(self) -> _native.Run:
        if self._settings.eval and not self._is_fresh:
            self._session.move_to(None)
            self._is_fresh = True
        return self._session.started()

    def _check_caller(self) -> None:
        """Refuses the frameworks' loops that would repeat or lose batches."""
        data = sys.modules.get("torch.utils.data")
        if data and (worker := data.get_worker_info()):
            count = worker.num_workers
            is_split = self.ranks % count == 0 and self.rank % count == worker.id
            if isinstance(worker.dataset, data.IterableDataset) and not is_split:
                raise Error(
                    "each of a DataLoader's workers would give all batches\n"
                    "  iterate the loader itself, give the DataLoader a feedline.Dataset, or give"
                    " each worker the rank `rank * num_workers + id` of `ranks * num_workers`"
                )
        callers = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
        in_lightning = any(name.endswith("loops.fetchers") for name in callers)
        if in_lightning and self._session.pipeline.end(self._session.saved) is None:
            raise Error(
                "Lightning takes a batch early from a loader with no length, and a resume would"
                " lose it\n  give the loader steps"
            )

    def _batches(self, end: int | None) -> Iterator[Any]:
        self._check_caller()
        was_fresh, self._is_fresh = self._is_fresh, False
        is_empty, self._passes = True, self._passes + 1
        own_pass = self._passes
        delivered: list[Any] = []
        while end is None or self.step < end:
            try:
                self._deliver(delivered)
            except BaseException as error:
                if not delivered:
                    raise
                # The state counts the batch, so the loop must get it first.
                self._session.ahead = [error]
            if not delivered:
                break
            is_empty = False
            yield delivered.pop()
            if self._settings.eval and self._passes != own_pass:
                raise Error("another pass over this loader has begun\n  make a loader for each")
        if is_empty and not was_fresh and not self._settings.eval:
            raise Error(
                f"the run has ended at step {self.step}\n"
                "  give more steps or epochs; for a loop over epochs, use loader.epoch()"
            )

    def _deliver(self, delivered: list[Any]) -> None:
        """Appends the next batch, unless the run has ended."""
        session = self._session
        run = session.started()
        try:
            if not (batch := session.undelivered or self._finished(run)):
                return
            session.undelivered = batch
            takes_ahead = self._converts_ahead and run.is_ready()
            run.deliver()
            delivered += batch
            session.undelivered = []
        except BaseException:
            # The next `for` tries this step again. A forked process has no state to go on from.
            with contextlib.suppress(Error):
                self.close()
            end_daemon_at_exit()
            raise
        if takes_ahead:
            session.ahead = self._take(run)

    def _finished(self, run: _native.Run) -> list[Any]:
        ahead, self._session.ahead = self._session.ahead, []
        if ahead and isinstance(ahead[0], BaseException):
            raise ahead[0]
        return [self._finish(batch) for batch in ahead or self._take(run)]

    def _take(self, run: _native.Run) -> list[Any]:
        batch = run.take()
        return [] if batch is None else [self._convert(batch)]

    def state_dict(self) -> dict[str, Any]:
        """Plain JSON values, of what was delivered. It flushes the log, and waits for no rank.

        One rank's state resumes every rank. With a filter or packing, the others then replay the
        steps before it, which `feedline.merge` spares them.
        """
        return _state.as_dict(self._session.state())

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Goes on from a state, on any number of ranks. One of another pipeline is refused."""
        saved = _state.from_dict(state)
        self._session.pipeline.end(saved)
        self._session.move_to(saved)
        self._is_fresh = True

    def plan(self) -> str:
        """A table of each source's share, tokens and epochs in each phase."""
        return self._session.pipeline.plan(self._session.saved)

    def stats(self) -> dict[str, float]:
        """What this rank has been given since the loader last started.

        It has `samples`, `filtered`, `skipped` and the seconds `waited`, and with rows of tokens
        `tokens`, `tokens/NAME` for each source of a mix, and the share of `padding`.
        """
        return self._session.started().stats()

    def close(self) -> None:
        """Ends the threads and the workers, as dropping it does. A `for` starts them again."""
        if run := self._session.run:
            # It fails, and the run stays open, if the log cannot be written.
            run.state()
        self._session.close()

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _stage_of(data: Any, options: Mapping[str, Any]) -> Stage | None:
    own = None if is_files(data) else data
    if not (is_files(data) or (hasattr(data, "__len__") and hasattr(data, "__getitem__"))):
        raise Error(
            "the data must be paths, a pipeline as a dict, or an object with __len__ and"
            f" __getitem__, not {type(data).__name__}"
        )
    map, filter = options.get("map"), options.get("filter")
    if own is None and map is None and filter is None:
        return None
    code = UserCode(own, map, filter, loads_late=own is not None and not options.get("pp"))
    return Stage(code, options.get("processes", default_processes(options.get("threads"))))
