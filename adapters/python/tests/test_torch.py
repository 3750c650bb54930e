"""Tensors, samplers, and the forms of a batch."""

import json
import random
import time
from itertools import islice

import feedline
import numpy
import pytest
import torch
from conftest import DIGITS, TEXT, click_logs, command
from feedline import Error
from feedline.torch import Loader, Sampler, ShardSampler, for_dlrm, for_transformers
from torch.utils.data import DataLoader, IterableDataset
from torchdata.stateful_dataloader import StatefulDataLoader


def test_tensors_are_the_arrays_and_share_the_loaders_buffers():
    for arrays, tensors in zip(
        *(kind(TEXT, steps=3) for kind in (feedline.Loader, Loader)), strict=True
    ):
        assert torch.equal(tensors["tokens"], torch.from_numpy(arrays["tokens"]))
        # Memory that PyTorch has allocated can be resized.
        assert not tensors["tokens"].untyped_storage().resizable()


def test_a_batch_that_is_moved_ahead_is_in_neither_the_state_nor_the_log():
    moved = []
    options = {"batch": 7, "steps": 60, "keys": True}
    whole = [batch["_key"] for batch in Loader(DIGITS, **options)]
    note = lambda batch: moved.append(batch["_key"]) or batch  # noqa: E731
    loader = Loader(DIGITS, device="meta", transform=note, log="logs", **options)
    for step, batch in enumerate(loader):
        assert (batch["cls"].device.type, batch["_key"]) == ("meta", whole[step])
        if len(moved) > step + 1:
            break
        time.sleep(0.05)
    assert (len(moved), loader.step) == (step + 2, step + 1)
    state = loader.state_dict()
    assert feedline.audit("logs")["logged_steps"] == step + 1
    loader.load_state_dict(state)
    assert [batch["_key"] for batch in loader] == whole[step + 1 :]


def test_a_failed_transform_loses_no_batch():
    def fails_once(batch):
        if batch["x"][0] == 2 and failures:
            raise failures.pop()
        return int(batch["x"][0])

    failures, seen = [KeyboardInterrupt()], []
    rows = [{"x": x} for x in range(5)]
    loader = Loader(rows, batch=1, shuffle="none", steps=5, transform=fails_once, device="cpu")
    with pytest.raises(KeyboardInterrupt):
        seen.extend(loader)
    assert seen + list(loader) == [0, 1, 2, 3, 4]


def test_ranks_that_start_later_are_noticed(monkeypatch, tmp_path):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    early = [Loader(DIGITS, batch=4), Sampler(range(9), batch=4)]
    torch.distributed.init_process_group("gloo", f"file://{tmp_path}/store", rank=0, world_size=1)
    try:
        for loader in early:
            with pytest.raises(Error, match="made as rank 1 of 2"):
                next(iter(loader))
        assert len(next(iter(Loader(DIGITS, batch=4)))["cls"]) == 4
    finally:
        torch.distributed.destroy_process_group()


def test_a_loader_in_each_of_a_data_loaders_workers_is_refused():
    class Wrapper(IterableDataset):
        def __iter__(self):
            return iter(Loader(DIGITS, batch=4, steps=1))

    with pytest.raises(Error, match="would give all batches"):
        list(DataLoader(Wrapper(), batch_size=None, num_workers=2))


def test_a_data_loaders_workers_may_be_ranks():
    class Wrapper(IterableDataset):
        def __iter__(self):
            rank = torch.utils.data.get_worker_info().id
            return iter(Loader(DIGITS, batch=4, steps=1, keys=True, rank=rank, ranks=2))

    parts = [batch["_key"] for batch in DataLoader(Wrapper(), batch_size=None, num_workers=2)]
    assert sum(parts, []) == next(iter(Loader(DIGITS, batch=4, keys=True)))["_key"]


def test_the_sampler_gives_the_commands_order_an_epoch_at_a_time():
    flags = "--samples 203 --batch 16 --seed 5 --steps 39 --rank 1 --ranks 2".split()
    order = [list(map(int, line.split())) for line in command("order", *flags).stdout.splitlines()]
    sampler = Sampler(range(203), batch=16, seed=5, rank=1, ranks=2)
    assert (len(sampler), [*sampler, *sampler, *sampler], len(sampler)) == (13, order, 12)
    sampler.set_epoch(1)
    assert next(iter(sampler)) == order[13]
    with pytest.warns(feedline.LoaderWarning, match="epoch 1 was left unfinished"):
        assert list(sampler) == order[26:]
    with pytest.raises(Error, match="seed 5, shuffle full, not of 203 samples, batch 16, seed 0"):
        Sampler(range(203), batch=16).load_state_dict(sampler.state_dict())


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("taken", [0, 3, 8, None])
@pytest.mark.parametrize("sets_epochs", [False, True])
def test_a_stateful_data_loader_resumes_where_it_was(workers, taken, sets_epochs):
    def make():
        sampler = Sampler(range(60), batch=8, seed=1)
        return StatefulDataLoader(range(60), batch_sampler=sampler, num_workers=workers)

    def epochs(loader, numbers):
        for number in numbers:
            if sets_epochs:
                loader.batch_sampler.set_epoch(number)
            yield from (batch.tolist() for batch in loader)

    first, second = make(), make()
    before = list(islice(epochs(first, [0]), taken))
    second.load_state_dict(first.state_dict())
    assert before + list(epochs(second, range(taken is None, 3))) == list(epochs(make(), range(3)))


@pytest.mark.parametrize("workers", [0, 2])
def test_a_state_of_an_epochs_last_batch_does_not_use_up_the_epoch_that_is_set(workers):
    first, second = (
        StatefulDataLoader(
            range(60), batch_sampler=Sampler(range(60), batch=8), num_workers=workers
        )
        for _ in range(2)
    )
    *_, state = (first.state_dict() for _ in first)
    second.load_state_dict(state)
    for epoch in (1, 2):
        second.batch_sampler.set_epoch(epoch)
        assert [it.tolist() for it in second] == [it.tolist() for it in first]


@pytest.mark.parametrize("pp", [None, 'keep("draws")'])
def test_a_data_sets_global_random_numbers_follow_the_seed_and_the_sample(pp):
    class Drawing:
        def __len__(self):
            return 32

        def __getitem__(self, _):
            return {"draws": [torch.rand(()).item(), numpy.random.rand(), random.random()]}

    def draws(**options):
        loader = Loader(Drawing(), batch=8, epochs=2, pp=pp, **options)
        return torch.cat([batch["draws"] for batch in loader]).flatten().tolist()

    assert draws(threads=1) == draws(threads=5)
    assert len({*draws(threads=5), *draws(seed=1)}) == 2 * 64 * 3


def test_a_data_set_under_the_sampler_has_new_random_numbers_in_each_epoch():
    options = {"pp": 'decode|random_crop(4)|keep("image")', "seed": 2}
    data = feedline.Dataset(DIGITS, **options)
    sampler = Sampler(data, batch=119, seed=2)
    loader = DataLoader(data, batch_sampler=sampler, num_workers=2, persistent_workers=True)
    wanted = Loader(DIGITS, batch=119, steps=6, **options)
    for batch, own in zip([*loader, *loader], wanted, strict=True):
        assert torch.equal(batch["image"], own["image"])


def test_nemos_order_comes_through_a_data_loaders_workers():
    urls = [f"shard-{number:02}.tar" for number in range(22)]
    flags = "--chunk-size 10 --consumed-samples 80 --rank 1 --ranks 2 --workers 2 --worker"
    first, second = (
        command(
            "shards", "shard-{00..21}.tar", *flags.split(), worker, "--passes", "2"
        ).stdout.split()
        for worker in "01"
    )
    sampler = ShardSampler(urls, 22, 10, 80, 1, 2, 2, drop_last=False, data_sharding=False)
    loader = DataLoader(sampler, batch_size=None, num_workers=2)
    passes = [[it["url"] for it in loader] for _ in range(2)]
    assert (passes[0][0::2] + passes[1][0::2], passes[0][1::2] + passes[1][1::2]) == (first, second)
    assert (len(passes[0]), len(passes[1]), len(sampler)) == (7, 11, 11)
    with pytest.warns(feedline.LoaderWarning, match="not exact") as warned:
        ShardSampler(urls, 22, 10, 85, 1, 2, 2, drop_last=False, data_sharding=False)
    assert warned[0].filename == __file__


def test_dlrms_four_tensors_index_its_embedding_bags():
    rows = click_logs(10)
    *_, (dense, offsets, sparse, labels) = Loader(
        "train_data.bin", batch=4, eval=True, transform=for_dlrm
    )
    bag = torch.nn.EmbeddingBag(50, 3, mode="sum")
    assert torch.equal(bag(sparse[25], offsets[25]), bag.weight[rows[8:, 39].tolist()])
    assert labels.tolist() == rows[8:, :1].tolist()
    numpy.testing.assert_allclose(dense, numpy.log1p(rows[8:, 1:14]), rtol=1e-6)


def test_packed_rows_in_the_form_of_transformers():
    batch = {"tokens": [[5, 6, 7, 8], [9, 4, 0, 0]], "tokens_seg": [[1, 2, 2, 2], [1, 1, 0, 0]]}
    form = json.loads(json.dumps(for_transformers(batch), default=torch.Tensor.tolist))
    assert form["position_ids"] == [[0, 0, 1, 2], [0, 1, 0, 1]]
    assert form["labels"] == [[-100, -100, 7, 8], [-100, 4, -100, -100]]
    assert (form["cu_seq_lens_q"], form["max_length_q"]) == ([0, 1, 4, 6, 8], 3)


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_documents_do_not_attend_to_each_other(attention):
    import transformers

    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=512, num_hidden_layers=2, **sizes)
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation=attention)
    form = next(iter(Loader(TEXT, transform=for_transformers)))
    ids, edges = form["input_ids"].flatten(), form["cu_seq_lens_q"].tolist()
    pieces = zip(edges, edges[1:], strict=False)
    alone = torch.cat([model(ids[None, start:end]).logits[0] for start, end in pieces])
    torch.testing.assert_close(model(**form).logits.flatten(0, 1), alone, atol=1e-5, rtol=0)
    assert not torch.allclose(model(form["input_ids"]).logits.flatten(0, 1), alone, atol=1e-3)


def test_lightning_is_refused_a_loader_that_it_would_read_ahead():
    import lightning

    class Module(lightning.LightningModule):
        def training_step(self, batch):
            raise AssertionError

        def configure_optimizers(self):
            return None

    trainer = lightning.Trainer(accelerator="cpu", max_steps=2, logger=False)
    with pytest.raises(Error, match="give the loader steps"):
        trainer.fit(Module(), Loader(DIGITS, batch=4))
