"""This process's rank."""

import sys
from typing import Any

from . import _native
from ._errors import Error
from ._options import Place, count


def of_torch(group: Any = None) -> Place | None:
    """By `torch.distributed`, if that is running."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        if (rank := distributed.get_rank(group)) < 0:
            raise Error("this process is not in the group")
        return Place(rank, distributed.get_world_size(group))
    return None


def given(rank: int | None, ranks: int | None) -> Place | None:
    if rank is None and ranks is None:
        return None
    if rank is None or ranks is None:
        raise Error("give both rank and ranks, or neither")
    return Place(count("rank", rank), count("ranks", ranks))


def of_launcher() -> Place:
    return Place(*_native.launcher_world())


class TorchRank:
    """A rank that is given, or else that of `torch.distributed`, or else the launcher's."""

    def __init__(self, rank: int | None, ranks: int | None, group: Any = None) -> None:
        known = given(rank, ranks) or of_torch(group)
        self.place, self._is_sure = known or of_launcher(), known is not None

    def check(self) -> None:
        """Raises if `torch.distributed` has started since, with other ranks."""
        if self._is_sure or (now := of_torch()) is None:
            return
        if now != self.place:
            raise Error(
                f"this was made as rank {self.place.rank} of {self.place.ranks}, but"
                f" torch.distributed has since started as rank {now.rank} of {now.ranks}\n"
                "  make it after init_process_group; in Lightning, within train_dataloader"
            )
        self._is_sure = True
