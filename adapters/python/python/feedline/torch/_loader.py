"""A loader of tensors."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy
import torch

from .. import _loader, _ranks, _state
from .._options import Files, Indexed, Options, Place

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Loader(_loader.Loader):
    """A `feedline.Loader` whose arrays are tensors of the same memory.

    Its ranks are those of `torch.distributed`, or of `group`, if that is running. `transform` is
    applied to each batch. With `pin_memory` or a `device`, the next batch is copied there while
    the loop works on this one.
    """

    def __init__(
        self,
        data: Files | Indexed,
        *,
        group: Any = None,
        transform: Callable[[dict[str, Any]], Any] | None = None,
        pin_memory: bool = False,
        device: torch.device | str | int | None = None,
        **options: "Unpack[Options]",
    ) -> None:
        self._group, self._transform = group, transform
        self._device = None if device is None else torch.device(device)
        is_cuda = self._device is not None and self._device.type == "cuda"
        self._pins = is_cuda or (pin_memory and torch.accelerator.is_available())
        self._stream = torch.cuda.Stream(self._device) if is_cuda else None
        self._converts_ahead = self._pins or self._device is not None
        super().__init__(data, **options)

    def _find_place(self, rank: int | None, ranks: int | None) -> Place:
        self._rank = _ranks.TorchRank(rank, ranks, self._group)
        return self._rank.place

    def _convert(self, batch: dict[str, Any]) -> Any:
        self._rank.check()
        tensors: Any = {name: _tensors(column) for name, column in batch.items()}
        if self._transform:
            tensors = self._transform(tensors)
        if self._pins:
            tensors = _each(tensors, torch.Tensor.pin_memory)
        if (stream := self._stream) is not None:
            with torch.cuda.stream(stream):
                return _each(tensors, lambda it: it.to(stream.device, non_blocking=True))
        return tensors if self._device is None else _each(tensors, lambda it: it.to(self._device))

    def _finish(self, converted: Any) -> Any:
        if self._stream is not None:
            stream = torch.cuda.current_stream(self._stream.device)
            stream.wait_stream(self._stream)
            # Otherwise the copy of a later batch could reuse its memory too soon.
            _each(converted, lambda tensor: tensor.record_stream(stream))
        return converted

    def stateful(self) -> "Stateful":
        """An object for `torch.distributed.checkpoint`, or for Accelerate, to save and load.

        Its state joins those of all ranks, so it resumes on any world size with no replay.
        """
        return Stateful(self, self._group)


class Stateful:
    """The state of all of a job's loaders."""

    def __init__(self, loader: Loader, group: Any) -> None:
        self._loader, self._group = loader, group

    def state_dict(self) -> dict[str, Any]:
        """The same on every rank. All ranks of the group must call it at the same step."""
        own, place = self._loader.state_dict(), _ranks.of_torch(self._group)
        if place is None:
            return own
        states: list[Any] = [None] * place.ranks
        torch.distributed.all_gather_object(states, own, self._group)
        return _state.merge(states)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self._loader.load_state_dict(state)


def _tensors(column: Any) -> Any:
    if isinstance(column, numpy.ndarray):
        return torch.from_numpy(column)
    is_ragged = bool(column) and isinstance(column[0], numpy.ndarray)
    return [torch.from_numpy(row) for row in column] if is_ragged else column


def _each(value: Any, change: Callable[[torch.Tensor], Any]) -> Any:
    """`value` with each tensor in its dicts, lists and tuples changed."""
    if isinstance(value, torch.Tensor):
        return change(value)
    if isinstance(value, Mapping):
        return {name: _each(inner, change) for name, inner in value.items()}
    if not isinstance(value, list | tuple):
        return value
    changed = [_each(inner, change) for inner in value]
    return type(value)(*changed) if hasattr(value, "_fields") else type(value)(changed)
