"""feedline's order for a `DataLoader` that exists already."""

from collections.abc import Iterator, Mapping, Sized
from typing import Any, Literal

from .. import _native, _ranks
from .._dataset import Dataset, in_epoch
from .._errors import Error, warn
from .._options import count


class Sampler:
    """A `batch_sampler`. `batch` is global, and the ranks are as for `Loader`.

    Each `for` gives the next epoch, whose last batch is filled from the one after. The batches are
    the same on any number of ranks. Under `StatefulDataLoader`, a resume goes on within the epoch.
    """

    def __init__(
        self,
        dataset: Sized,
        *,
        batch: int,
        seed: int = 0,
        shuffle: Literal["full", "window", "none"] = "full",
        rank: int | None = None,
        ranks: int | None = None,
        group: Any = None,
    ) -> None:
        self._rank = _ranks.TorchRank(rank, ranks, group)
        self._order = (len(dataset), count("batch", batch), count("seed", seed), shuffle)
        self._tells_epoch = isinstance(dataset, Dataset)
        self._epochs()
        # The epoch, and how many of its batches are done. A whole one is not the next one's start.
        self._epoch, self._done = 0, 0
        self._is_running = self._is_loaded = False
        # The epoch that was set for the next `for`,
        # and one that a discarded iterator must not use up.
        self._chosen: int | None = None
        self._held: int | None = None

    def _epochs(self) -> _native.Epochs:
        return _native.Epochs(*self._order, (self._rank.place.rank, self._rank.place.ranks))

    def __len__(self) -> int:
        """The batches of the current epoch."""
        epochs = self._epochs()
        return epochs.first_step(self._epoch + 1) - epochs.first_step(self._epoch)

    def set_epoch(self, epoch: int) -> None:
        """Makes the next `for` give this epoch; or its rest, if a state in it was just loaded."""
        if not (self._is_loaded and epoch == self._epoch):
            self._epoch, self._done = count("epoch", epoch), 0
        self._is_running, self._chosen, self._held = False, epoch, None

    def __iter__(self) -> Iterator[list[int]]:
        # A `DataLoader` makes iterators that it never uses, so nothing happens before `next`.
        self._rank.check()
        if self._held is not None and not self._is_loaded:
            self._epoch, self._done, self._held = self._held, 0, None
        elif self._is_running:
            if self._done < len(self):
                warn(
                    f"epoch {self._epoch} was left unfinished, and the next one starts;"
                    " call set_epoch to choose one"
                )
            self._epoch, self._done = self._epoch + 1, 0
        self._is_running, self._is_loaded, self._chosen = True, False, None
        epochs, epoch, done = self._epochs(), self._epoch, self._done
        first = epochs.first_step(epoch)
        for step in range(first + done, epochs.first_step(epoch + 1)):
            self._done, indices = step + 1 - first, epochs.indices(step)
            yield [in_epoch(index, epoch) for index in indices] if self._tells_epoch else indices
        self._epoch, self._done, self._is_running = epoch + 1, 0, False

    def state_dict(self) -> dict[str, Any]:
        """What it has given. It is the same on every rank."""
        return {"order": self._describe(), "epoch": self._epoch, "done": self._done}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Goes on from a state, on any number of ranks."""
        if state.get("order") != self._describe():
            raise Error(f"the state is of {state.get('order')}, not of {self._describe()}")
        self._epoch, self._done = count("epoch", state["epoch"]), count("done", state["done"])
        self._is_running, self._is_loaded = False, True
        # `StatefulDataLoader` loads a state only when it is iterated, and so after `set_epoch`.
        if self._chosen == self._epoch + 1 and self._done >= len(self):
            self._epoch, self._done, self._held = self._chosen, 0, self._chosen
        elif self._chosen not in (None, self._epoch):
            warn(f"epoch {self._chosen} was set, but the state goes on in epoch {self._epoch}")

    def _describe(self) -> str:
        return "{} samples, batch {}, seed {}, shuffle {}".format(*self._order)
