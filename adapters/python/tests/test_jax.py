"""Global arrays, on four devices of one process."""

import feedline
import jax
import numpy
import pytest
from conftest import DIGITS, TEXT, click_logs
from feedline import Error
from feedline.jax import Loader
from jax.sharding import Mesh, NamedSharding, PartitionSpec


@pytest.mark.parametrize("axes", [("a",), (("b", "a"),), ("b", "a"), (None, "a"), ()])
def test_arrays_hold_the_global_batch_in_any_sharding_and_through_a_phase(axes):
    mesh = Mesh(numpy.array(jax.devices())[[2, 0, 3, 1]].reshape(2, 2), ("a", "b"))
    sharding, options = NamedSharding(mesh, PartitionSpec(*axes)), {"from_step": 98, "steps": 102}
    batches = list(Loader(TEXT, sharding=sharding, **options))
    for batch, wanted in zip(batches, feedline.Loader(TEXT, **options), strict=True):
        assert batch["tokens"].sharding.is_equivalent_to(sharding, 2)
        numpy.testing.assert_array_equal(batch["tokens"], wanted["tokens"])


def test_lists_and_named_fields_stay_on_the_host():
    batch = next(iter(Loader(DIGITS, batch=8, eval=True, keys=True, host=["cls"])))
    kinds = {name: type(column) for name, column in batch.items()}
    assert (kinds["cls"], kinds["_key"]) == (numpy.ndarray, list)
    assert [shard.data.shape for shard in batch["_mask"].addressable_shards] == [(2,)] * 4


def test_click_logs_are_split_by_their_rows():
    click_logs(104)
    batch, wanted = (
        next(iter(kind("train_data.bin", batch=52))) for kind in (Loader, feedline.Loader)
    )
    assert batch["sparse"].addressable_shards[0].data.shape == (26, 13)
    numpy.testing.assert_array_equal(batch["sparse"], wanted["sparse"])


@pytest.mark.parametrize(
    ("value", "options", "words"),
    [
        (2**31, {}, "x holds 2147483648, which does not fit JAX's int32"),
        (1e300, {}, "does not fit JAX's float32"),
        (1, {"host": ["y"]}, "host names y"),
        (1, {"rank": 0, "ranks": 1}, "give no rank"),
    ],
)
def test_mistakes_are_named(value, options, words):
    with pytest.raises(Error, match=words):
        next(iter(Loader([{"x": value}], batch=4, **options)))
