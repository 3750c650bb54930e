"""The order of NeMo's shard sampler."""

import multiprocessing
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from torch.utils.data import IterableDataset, get_worker_info

from .. import _native
from .._errors import Error, warn


@dataclass
class ShardSampler(IterableDataset):
    """Gives `{"url": ...}` in the order of NeMo's `WDSUrlsRandomSampler`, with its arguments.

    The first `for` gives the rest of the epoch that `consumed_samples` is in, and each later one a
    whole epoch. A `DataLoader`'s workers each take their share.
    """

    urls: Sequence[str]
    total_urls: int
    chunk_size: int
    consumed_samples: int
    data_parallel_rank: int
    data_parallel_size: int
    num_workers: int
    drop_last: bool
    data_sharding: bool

    def __post_init__(self) -> None:
        if self.total_urls > len(self.urls):
            raise Error(f"total_urls is {self.total_urls}, but there are {len(self.urls)} urls")
        if warning := _native.ShardOrder(self).resume_warning():
            warn(warning)
        # Each worker's passes so far. A `DataLoader` may make its workers anew for each.
        self._passes = multiprocessing.RawArray("Q", max(1, self.num_workers))

    def __len__(self) -> int:
        """The shards that this rank reads in a whole epoch."""
        return _native.ShardOrder(self).shards_per_epoch()

    def __iter__(self) -> Iterator[dict[str, str]]:
        info = get_worker_info()
        worker, workers = (info.id, info.num_workers) if info else (0, 1)
        if info and workers != len(self._passes):
            raise Error(f"num_workers is {self.num_workers}, but the DataLoader has {workers}")
        number = self._passes[worker]
        self._passes[worker] += 1
        for shard in _native.ShardOrder(self).shards(number)[worker::workers]:
            yield {"url": self.urls[shard]}
