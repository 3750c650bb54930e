"""The audit of any loader's order."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from . import _native, _ranks
from ._errors import Error
from ._options import Path, count, paths_of

Batch = TypeVar("Batch")


def audit(
    logs: Path | Sequence[Path], samples: int | None = None, *, intended: str | Sequence[str] = ()
) -> dict[str, Any]:
    """What `feedline audit --json` prints.

    `samples` is the dataset's size, for a plain log. `intended` is `"replacement"` or `"copies"`,
    for repeats that are meant.
    """
    if (paths := paths_of(logs)) is None:
        raise Error(f"logs must be a path or a list of paths, not {logs!r}")
    size = None if samples is None else count("samples", samples)
    meant = [intended] if isinstance(intended, str) else list(intended)
    verdict: dict[str, Any] = json.loads(_native.audit(paths, size, meant))
    return verdict


def logged(
    batches: Iterable[Batch],
    folder: Path,
    key: str | int | Callable[[Batch], Any],
    *,
    epoch: int | None = None,
    first_step: int = 0,
) -> Iterator[Batch]:
    """Gives any loader's batches, and appends their keys to this rank's log in `folder`.

        for batch in feedline.logged(dataloader, "logs", "index", epoch=epoch):

    `key` is the field that names each sample, or a function that gives a batch's names. After a
    resume within an epoch, `first_step` is the number of its steps that were done.
    """
    rank = (_ranks.of_torch() or _ranks.of_launcher()).rank
    os.makedirs(folder, exist_ok=True)
    line: dict[str, Any] = {"rank": rank} if epoch is None else {"rank": rank, "epoch": epoch}
    with open(os.path.join(folder, f"rank-{rank:05}.jsonl"), "a", 1, "utf-8") as log:
        for step, batch in enumerate(batches, first_step):
            keys = key(batch) if callable(key) else batch[key]  # type: ignore[index]
            text = json.dumps(line | {"step": step, "keys": keys}, default=lambda it: it.tolist())
            log.write(text + "\n")
            yield batch
