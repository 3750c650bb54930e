"""Runs real loaders, faulty and sound, and stores their plain logs for the audit's tests.

Usage: python3 scripts/faulty_loaders.py. It needs Python 3.11, torch, torchdata, accelerate,
datasets, webdataset, lightning and litdata. The ranks run one after another in this process.

Each case's finding follows from its fault and docs/audit.md, not from the audit's output.
"""

import gzip
import json
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import chdir
from importlib.metadata import version
from itertools import count, islice
from pathlib import Path
from typing import Any

import datasets
import lightning
import litdata
import torch
import webdataset as wds
from accelerate.data_loader import prepare_data_loader, skip_first_batches
from datasets.distributed import split_dataset_by_node
from litdata.streaming import Cache
from torch.utils.data import DataLoader, DistributedSampler
from torchdata.stateful_dataloader import StatefulDataLoader

FOLDER = Path(__file__).resolve().parents[1] / "adapters/logs/tests/data/real"
SAMPLES, SHARDS, RANKS, BATCH, EPOCHS = 1024, 16, 2, 8, 3
STEPS = SAMPLES // RANKS // BATCH
STOP = 24  # Jobs that are resumed stop after this many batches of epoch 1.
KEYS = list(range(SAMPLES))
PARTS = [KEYS[i : i + SAMPLES // SHARDS] for i in range(0, SAMPLES, SAMPLES // SHARDS)]
TARS = [f"{shard:02}.tar" for shard in range(SHARDS)]

Batches = list[list[int | str]]
Case = Callable[[int], list[Batches]]  # From a rank to its epochs.
CASES: list[tuple[Case, str, str]] = []


def case(library: str, finding: str) -> Callable[[Case], Case]:
    def register(run: Case) -> Case:
        CASES.append((run, library, finding))
        return run

    return register


def read(loader: Iterable[Any], epoch: int | None = None, steps: int | None = None) -> Batches:
    """Lists a loader's batches of keys, after `set_epoch` if an epoch is given."""
    if epoch is not None:
        owners: list[Any] = [loader, getattr(loader, "sampler", 0), getattr(loader, "dataset", 0)]
        next(owner for owner in owners if hasattr(owner, "set_epoch")).set_epoch(epoch)
    batches = (b["key"] if isinstance(b, dict) else b for b in islice(loader, steps))
    return [b.tolist() if torch.is_tensor(b) else list(b) for b in batches]


def write_data() -> None:
    for name, part in zip(TARS, PARTS, strict=True):
        with wds.TarWriter(name) as archive:
            for key in part:
                archive.write({"__key__": f"s{key:04}", "txt": ""})
    cache = Cache("chunks", chunk_size=SAMPLES // SHARDS)
    for key in KEYS:
        cache[key] = key
    cache.done()
    cache.merge()


def tar_loader(*shards: Any, steps: int | None = None) -> Any:
    stages = wds.tarfile_to_samples(), wds.detshuffle(200), wds.map(lambda s: s["__key__"])
    stream = wds.DataPipeline(*shards, *stages)
    return DataLoader(stream.with_epoch(steps * BATCH) if steps else stream, BATCH)


@case("webdataset", "none")
def webdataset_sound(rank: int) -> list[Batches]:
    """The shards are shuffled alike on all ranks, and then split."""
    loader = tar_loader(wds.SimpleShardList(TARS), wds.detshuffle(SHARDS), wds.split_by_node)
    return [read(loader) for _ in range(EPOCHS)]


@case("webdataset", "ranks-overlap,repeats")
def webdataset_resampled(rank: int) -> list[Batches]:
    """Each rank draws from a few shards with replacement, as with `resampled=True`."""
    loader = tar_loader(wds.ResampledShards(TARS, deterministic=True), steps=STEPS)
    return [read(loader) for _ in range(EPOCHS)]


@case("webdataset", "missing,short-epoch")
def webdataset_with_epoch(rank: int) -> list[Batches]:
    """`with_epoch` starts unshuffled shards again, so the later ones are never reached."""
    loader = tar_loader(wds.SimpleShardList(TARS), wds.split_by_node, steps=STEPS // 2)
    return [read(loader) for _ in range(2 * EPOCHS)]


def rows(parts: list[list[int]]) -> Iterator[dict[str, int]]:
    return ({"key": key} for part in parts for key in part)


def stream_loader(rank: int, seed: int = 0) -> Any:
    stream = datasets.IterableDataset.from_generator(rows, gen_kwargs={"parts": PARTS})
    shuffled = stream.shuffle(seed=seed, buffer_size=200)
    return DataLoader(split_dataset_by_node(shuffled, rank, RANKS), BATCH)


@case("datasets", "none")
def datasets_sound(rank: int) -> list[Batches]:
    """A stream is shuffled with one seed, and then split."""
    return [read(stream_loader(rank), epoch) for epoch in range(EPOCHS)]


@case("datasets", "ranks-overlap")
def datasets_seed_per_rank(rank: int) -> list[Batches]:
    """Each rank shuffles with a seed of its own before the split."""
    return [read(stream_loader(rank, seed=rank), epoch) for epoch in range(EPOCHS)]


@case("datasets", "same-order")
def datasets_no_set_epoch(rank: int) -> list[Batches]:
    """The stream is never told the epoch."""
    return [read(stream_loader(rank)) for _ in range(EPOCHS)]


def prepared(rank: int, loader: Any = None) -> Any:
    loader = DataLoader(KEYS, BATCH, shuffle=True) if loader is None else loader
    seeding = {"use_seedable_sampler": True, "data_seed": 0}
    return prepare_data_loader(loader, num_processes=RANKS, process_index=rank, **seeding)


def accelerate_resume(rank: int, skip: int, epoch: int | None) -> list[Batches]:
    first, second = prepared(rank), prepared(rank)
    whole, begun = read(first), read(first, steps=STOP)
    if epoch is not None:
        second.set_epoch(epoch)
    return [whole, begun + read(skip_first_batches(second, skip)), read(second, 2)]


@case("accelerate", "none")
def accelerate_sound_resume(rank: int) -> list[Batches]:
    """The resume sets the epoch, and skips the batches that were used."""
    return accelerate_resume(rank, skip=STOP, epoch=1)


@case("accelerate", "replayed")
def accelerate_resume_without_epoch(rank: int) -> list[Batches]:
    """The resume skips the right number of batches, but in the first epoch's order."""
    return accelerate_resume(rank, skip=STOP, epoch=None)


@case("accelerate", "replayed")
def accelerate_skips_optimizer_steps(rank: int) -> list[Batches]:
    """With four batches to an optimizer step, the resume skips one batch for each step."""
    return accelerate_resume(rank, skip=STOP // 4, epoch=1)


@case("accelerate", "short-epoch")
def accelerate_keeps_skipping(rank: int) -> list[Batches]:
    """The loader from `skip_first_batches` is kept for the later epochs."""
    first, second = prepared(rank), prepared(rank)
    whole, begun = read(first), read(first, steps=STOP)
    kept = skip_first_batches(second, STOP)
    return [whole, begun + read(kept, 1), read(kept, 2), read(kept, 3)]


@case("accelerate", "short-epoch")
def accelerate_splits_twice(rank: int) -> list[Batches]:
    """A loader with a DistributedSampler is split among the ranks once more."""
    loader = prepared(rank, sampled(rank))
    return [read(loader, epoch) for epoch in range(EPOCHS)]


def sampled(rank: int, kind: Any = DataLoader) -> Any:
    return kind(KEYS, BATCH, sampler=DistributedSampler(KEYS, RANKS, rank))


@case("torchdata", "none")
def torchdata_sound_resume(rank: int) -> list[Batches]:
    """Each rank loads its own StatefulDataLoader's state."""
    first, second = sampled(rank, StatefulDataLoader), sampled(rank, StatefulDataLoader)
    whole, begun = read(first, 0), read(first, 1, STOP)
    second.load_state_dict(first.state_dict())
    return [whole, begun + read(second, 1), read(second, 2)]


class Shuffled(torch.utils.data.IterableDataset):
    """A stream whose state is the keys that it has yet to deliver."""

    def __init__(self, rank: int) -> None:
        self.sampler = DistributedSampler(KEYS, RANKS, rank)
        self.left: list[int] = []

    def set_epoch(self, epoch: int) -> None:
        self.sampler.set_epoch(epoch)

    def __iter__(self) -> Iterator[int]:
        self.left = self.left or list(self.sampler)
        while self.left:
            yield self.left.pop(0)

    def state_dict(self) -> dict[str, list[int]]:
        return {"left": list(self.left)}

    def load_state_dict(self, state: dict[str, list[int]]) -> None:
        self.left = list(state["left"])


@case("torchdata", "ranks-overlap")
def torchdata_state_of_rank_0(rank: int) -> list[Batches]:
    """Only rank 0 saves its StatefulDataLoader's state, and every rank loads that."""
    first, saver, second = (StatefulDataLoader(Shuffled(r), BATCH) for r in (rank, 0, rank))
    whole, begun = read(first, 0), read(first, 1, STOP)
    read(saver, 1, STOP)
    second.load_state_dict(saver.state_dict())
    return [whole, begun + read(second, 1), read(second, 2)]


class Recorder(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(()))
        self.epochs: list[Batches] = [[] for _ in range(EPOCHS)]

    def training_step(self, batch: Any) -> Any:
        self.epochs[self.current_epoch].append(batch.tolist())
        return self.weight * 0

    def configure_optimizers(self) -> Any:
        return torch.optim.SGD(self.parameters())


def lightning_resume(rank: int, kind: Any) -> list[Batches]:
    model, folder = Recorder(), tempfile.mkdtemp(dir=".")
    saver = lightning.pytorch.callbacks.ModelCheckpoint(folder, every_n_train_steps=STEPS + STOP)
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    settings: dict[str, Any] = {"accelerator": "cpu", "max_epochs": EPOCHS, **quiet}
    first = lightning.Trainer(max_steps=STEPS + STOP, callbacks=[saver], **settings)
    first.fit(model, sampled(rank, kind))
    second = lightning.Trainer(enable_checkpointing=False, **settings)
    second.fit(model, sampled(rank, kind), ckpt_path=saver.best_model_path)
    return model.epochs


@case("lightning", "replayed")
def lightning_resume_in_mid_epoch(rank: int) -> list[Batches]:
    """A plain DataLoader has no state, so the rest of the epoch starts from a first batch."""
    return lightning_resume(rank, DataLoader)


@case("lightning", "replayed")
def lightning_stateful_resume(rank: int) -> list[Batches]:
    """The Trainer restores a StatefulDataLoader before it sets the sampler's epoch."""
    return lightning_resume(rank, StatefulDataLoader)


def litdata_resume(has_state: bool) -> list[Batches]:
    streams = (litdata.StreamingDataset("chunks", shuffle=True) for _ in range(2))
    first, second = (litdata.StreamingDataLoader(s, batch_size=BATCH) for s in streams)
    whole, begun = read(first), read(first, steps=STOP)
    if has_state:
        second.load_state_dict(first.state_dict())
    return [whole, begun + read(second, steps=None if has_state else STEPS - STOP), read(second)]


@case("litdata", "none")
def litdata_sound_resume(rank: int) -> list[Batches]:
    """The resume loads the StreamingDataLoader's state."""
    return litdata_resume(has_state=True)


@case("litdata", "replayed")
def litdata_resume_without_state(rank: int) -> list[Batches]:
    """The resume restores the step but not the loader, which starts its first epoch again."""
    return litdata_resume(has_state=False)


def write_log(run: Case) -> None:
    lines = []
    for rank in range(RANKS):
        os.environ.update(RANK=str(rank), GLOBAL_RANK=str(rank), WORLD_SIZE=str(RANKS))
        steps = count()
        for epoch, batches in enumerate(run(rank)):
            for keys in batches:
                line = {"rank": rank, "epoch": epoch, "step": next(steps), "keys": keys}
                lines.append(json.dumps(line) + "\n")
    packed = gzip.compress("".join(lines).encode(), mtime=0)
    (FOLDER / f"{run.__name__}.jsonl.gz").write_bytes(packed)


def main() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    table = ["name\tsamples\tfinding\tloader\n"]
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        write_data()
        for run, library, finding in CASES:
            write_log(run)
            table.append(f"{run.__name__}\t{SAMPLES}\t{finding}\t{library} {version(library)}\n")
    (FOLDER / "cases.tsv").write_text("".join(table))


if __name__ == "__main__":
    main()
