"""The loader of NumPy arrays: its batches, its loops and its state."""

import gc
import io
import json
import pickle
import resource
import tarfile
from itertools import islice

import feedline
import numpy
import pytest
from conftest import DIGITS, TEXT, click_logs, command, script
from feedline import Error, Loader


def keys(batches):
    return [batch["_key"] for batch in batches]


def joined(loaders):
    return [sum(rows, []) for rows in zip(*map(keys, loaders), strict=True)]


@pytest.mark.parametrize(
    ("data", "options"), [(TEXT, {"steps": 103}), (DIGITS, {"batch": 50, "seed": 3, "epochs": 1})]
)
def test_the_batches_are_the_commands_and_stay_valid_when_kept(data, options):
    flags = [word for name, value in options.items() for word in (f"--{name}", value)]
    printed = command("run", data, *flags, "--print", "--dump", "dump").stdout.splitlines()
    batches = list(Loader(data, keys=True, **options))
    gc.collect()
    assert keys(batches) == [json.loads(line)["keys"] for line in printed]
    for step, batch in enumerate(batches):
        dumped = dict(numpy.load(f"dump/step-{step:06}.npz"))
        assert dumped.keys() - {"_crc32"} == batch.keys() - {"_key"}
        for name in batch.keys() - {"_key"}:
            numpy.testing.assert_array_equal(batch[name], dumped[name], strict=True)
            assert not batch[name].flags.owndata and batch[name].flags.writeable


def test_bytes_are_the_same_from_plain_and_compressed_shards():
    members = {f"{n}.bin": bytes([n]) * 3 for n in range(5)}
    for name, mode in [("plain.tar", "w"), ("packed.tar.gz", "w:gz")]:
        with tarfile.open(name, mode) as archive:
            for key, data in members.items():
                member = tarfile.TarInfo(key)
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
        batches = list(Loader(name, batch=4, eval=True))
        assert [row for it in batches for row in it["bin"]] == [*members.values(), b"", b"", b""]


def test_text_bytes_and_ragged_fields_are_lists():
    with tarfile.open("set.tar", "w") as archive:
        for name, data in [("0.txt", b"a"), ("0.bin", b"xy"), ("1.txt", b"b"), ("1.bin", b"zw")]:
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    (batch,) = Loader("set.tar", batch=2, eval=True)
    assert (batch["txt"], batch["bin"]) == (["a", "b"], [b"xy", b"zw"])

    rows = [{"n": list(range(n)), "b": b"x" * n, "in": {"tags": ["é"] * n}} for n in (1, 3)]
    (batch,) = Loader(rows, batch=3, eval=True)
    assert [row.tolist() for row in batch["n"]] == [[0], [0, 1, 2], []]
    assert (batch["b"], batch["in/tags"][0]) == ([b"x", b"xxx", b""], '["é"]')
    assert batch["_mask"].tolist() == [True, True, False]


def test_changing_a_batch_changes_no_later_one():
    click_logs(64)
    for batch in Loader("train_data.bin", batch=4, steps=40, threads=1):
        assert batch["offsets"][0].tolist() == [0, 1, 2, 3]
        batch["offsets"][:] = 9


def test_a_for_goes_on_and_never_gives_an_empty_or_a_repeated_run():
    options = {"batch": 51, "epochs": 2, "keys": True}
    loader, whole = Loader(DIGITS, **options), keys(Loader(DIGITS, **options))
    assert (len(loader), keys(islice(loader, 3)), loader.step) == (14, whole[:3], 3)
    assert (keys(loader.epoch()), keys(islice(loader, 7))) == (whole[3:7], whole[7:])
    for again in (loader, loader.epoch()):
        with pytest.raises(Error, match="has ended at step 14"):
            list(again)
    loader.load_state_dict(loader.state_dict())
    assert (list(loader), len(loader)) == ([], 14)
    with pytest.raises(Error, match="has ended"):
        list(loader)


def test_an_evaluation_gives_its_whole_pass_each_time():
    loader = Loader(DIGITS, batch=100, eval=True, keys=True)
    next(iter(loader))
    first, second = keys(loader), keys(loader)
    assert first == second and len(set(sum(first, [])) - {None}) == 357


def test_an_endless_run_has_no_length_and_a_packed_one_no_epoch():
    loader = Loader(TEXT)
    with pytest.raises(TypeError) as raised:
        len(loader)
    assert isinstance(raised.value, Error) and loader
    with pytest.raises(Error, match="no step at which an epoch ends"):
        loader.epoch()
    batch = next(iter(loader))
    stats = loader.stats()
    assert stats["tokens/stories"] + stats["tokens/sums"] == stats["tokens"] == batch["tokens"].size
    assert "from step 100, batch 8" in loader.plan()


def test_any_ranks_state_resumes_any_world_and_a_merged_one_replays_nothing():
    reads = []

    class Documents:
        def __len__(self):
            return 100_000

        def __getitem__(self, index):
            reads.append(index)
            return {"tokens": [index + 1] * (1 + index % 40)}

    def job(ranks, state=None):
        options = {"pack": {"tokens": 32}, "pack_pool": 4, "processes": 0, "keys": True}
        loaders = [
            Loader(Documents(), batch=12, lanes=4, steps=203, rank=rank, ranks=ranks, **options)
            for rank in range(ranks)
        ]
        for loader in loaders if state else []:
            loader.load_state_dict(json.loads(json.dumps(state)))
        return loaders

    whole, states = joined(job(1)), []
    for loader in job(2):
        with loader:
            assert len(list(islice(loader, 200))) == 200
        states.append(loader.state_dict())
    early = {int(key) for step in whole[:150] for row in step for key in row}
    reads.clear()
    assert joined(job(3, feedline.merge(states))) == whole[200:]
    assert not early & set(reads)
    with pytest.warns(feedline.LoaderWarning, match="replays 200 steps"):
        assert joined(job(3, states[1])) == whole[200:]
    assert early & set(reads)


def test_the_log_is_flushed_with_the_state_and_passes_the_audit():
    loader = Loader(DIGITS, batch=17, log="logs")
    list(islice(loader, 42))
    loader.state_dict()
    verdict = feedline.audit("logs")
    assert (verdict["findings"], verdict["deliveries"]) == ([], 714)


def test_any_loop_can_be_logged_for_the_audit():
    order = numpy.random.default_rng(0).permutation(400).reshape(-1, 8)
    for epoch in range(3):
        batches = [{"index": rows} for rows in order]
        assert list(feedline.logged(batches, "logs", "index", epoch=epoch)) == batches
    assert [it["kind"] for it in feedline.audit("logs", 400)["findings"]] == ["same-order"]


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        ("absent", {}, "absent"),
        (DIGITS, {"sead": 1}, "did you mean seed"),
        (DIGITS, {"steps": -1}, "steps must be a whole number"),
        (DIGITS, {"rank": 1}, "both rank and ranks"),
        (DIGITS, {"rank": 0, "ranks": 3}, "3 ranks do not divide"),
        (DIGITS, {"shuffle": "random"}, "`full`"),
        (DIGITS, {"eval": True, "epochs": 2}, "one pass"),
        ({"source": [{"path": DIGITS, "wait": 1}]}, {}, "unknown field `wait`"),
        ({"source": DIGITS}, {}, "a list of dicts"),
        (iter([]), {}, "not list_iterator"),
        ([], {}, "no samples"),
        ([{"x": 1}], {"split": "test"}, "the data is not files"),
        ([{"x": 1j}], {}, "no batch can hold x"),
        ([{"x": object()}], {}, "no batch can hold x"),
        ([3], {}, "must be a dict or a tuple, not int"),
    ],
)
def test_mistakes_are_named(data, options, words):
    with pytest.raises(Error, match=words):
        next(iter(Loader(data, batch=4, **options)))


@pytest.mark.parametrize(
    ("state", "words"),
    [({}, "from `state_dict`"), ({"feedline": "AAAA"}, "not a feedline"), (None, "seed 1, not 0")],
)
def test_another_state_is_refused_when_it_is_loaded(state, words):
    state = Loader(DIGITS, batch=4, seed=1).state_dict() if state is None else state
    with pytest.raises(Error, match=words):
        Loader(DIGITS, batch=4).load_state_dict(state)


def test_a_data_set_gives_what_the_loader_does_and_can_be_pickled():
    options = {"pp": 'decode|random_crop(4)|keep("image", "label")', "seed": 5}
    data = pickle.loads(pickle.dumps(feedline.Dataset(DIGITS, **options)))
    for epoch, batch in enumerate(Loader(DIGITS, batch=357, shuffle="none", steps=2, **options)):
        data.set_epoch(epoch)
        numpy.testing.assert_array_equal([example["image"] for example in data], batch["image"])
    assert (len(data), data[-1]["label"]) == (357, batch["label"][-1])


def test_the_package_imports_no_framework_and_has_the_command():
    code = "import sys, feedline; assert not {'torch', 'jax'} & set(sys.modules)"
    assert script(code).returncode == 0
    assert command("--version").stdout.split() == ["feedline", feedline.__version__]
    refused = command("run", "absent", "--batch", 1, "--steps", 1)
    assert refused.returncode == 2 and "absent" in refused.stderr


def test_a_log_that_cannot_be_written_loses_no_batch(tmp_path):
    options = {"batch": 1024, "steps": 60, "keys": True, "fields": ["cls"]}
    loader = Loader(DIGITS, log=tmp_path / "logs", **options)
    seen, limits = keys(islice(loader, 1)), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
    try:
        for _ in range(3):
            with pytest.raises(Error, match="File too large"):
                for batch in loader:
                    seen.append(batch["_key"])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert loader.step == len(seen) < 60
    assert seen + keys(loader) == keys(Loader(DIGITS, **options))
