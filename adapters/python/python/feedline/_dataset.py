"""Any of the formats, with `len` and indexing."""

import operator
from typing import TYPE_CHECKING, Any

from . import _native
from ._errors import Error, NoSampleError
from ._options import DatasetOptions, Files, checked, count, is_files, spec_of

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Index(int):
    """A sample's number with its epoch, which so reaches any worker of a `DataLoader`."""

    epoch: int


def in_epoch(index: int, epoch: int) -> Index:
    both = Index(index)
    both.epoch = epoch
    return both


class Dataset:
    """One source's examples by number, as dicts. It works in a `DataLoader`'s workers.

    `data` and the options are as for `Loader`. The random ops of `pp` follow `seed`, the sample,
    and the epoch: that of a `feedline.torch.Sampler`, or else that of `set_epoch`.
    """

    def __init__(
        self, data: Files, *, seed: int | None = None, **options: "Unpack[DatasetOptions]"
    ) -> None:
        if not is_files(data):
            raise Error(
                f"the data must be paths or a pipeline as a dict, not {type(data).__name__}"
            )
        given = checked({**options, "seed": seed}, [*DatasetOptions.__annotations__, "seed"])
        self._open(spec_of(data, given), 0)

    def _open(self, spec: str, epoch: int) -> None:
        self._spec, self._files, self._epoch = spec, _native.Dataset(spec), epoch

    def __len__(self) -> int:
        return self._files.samples()

    def __getitem__(self, index: int) -> dict[str, Any]:
        epoch = index.epoch if isinstance(index, Index) else self._epoch
        if not -len(self) <= (index := operator.index(index)) < len(self):
            raise NoSampleError(f"there is no sample {index} among {len(self)}")
        return self._files.get(index % len(self), epoch)

    def set_epoch(self, epoch: int) -> None:
        """Gives the random ops the numbers of this epoch."""
        self._epoch = count("epoch", epoch)

    def __getstate__(self) -> tuple[str, int]:
        return self._spec, self._epoch

    def __setstate__(self, state: tuple[str, int]) -> None:
        self._open(*state)
