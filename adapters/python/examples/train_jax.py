"""JAX on several processes, with Orbax. Start one for each RANK, or a single one with none.

COORDINATOR=127.0.0.1:1234 RANK=0 WORLD_SIZE=2 python train_jax.py data/text/pipeline.toml run
"""

import os

import feedline.jax
import jax
import numpy
import orbax.checkpoint as orbax
import recipe
from jax.sharding import Mesh, NamedSharding, PartitionSpec

flags = recipe.flags()
if address := os.environ.get("COORDINATOR"):
    ranks, rank = int(os.environ["WORLD_SIZE"]), int(os.environ["RANK"])
    jax.distributed.initialize(
        address,
        ranks,
        rank,
        cluster_detection_method="deactivate",
        coordinator_bind_address=address,
    )
mesh = Mesh(jax.devices(), ("data",))
by_rows, replicated = (NamedSharding(mesh, PartitionSpec(*axes)) for axes in (["data"], []))
loader = feedline.jax.Loader(flags.pipeline, sharding=by_rows, steps=flags.steps)


def loss_of(logits: jax.Array, batch: dict[str, jax.Array]) -> jax.Array:
    """Predicts a token from the one before it in its segment."""
    tokens, follows = batch["tokens"], batch["tokens_pos"][:, 1:] > 0
    predicted = jax.nn.log_softmax(logits)[tokens[:, :-1], tokens[:, 1:]]
    return -(predicted * follows).sum() / follows.sum()


@jax.jit
def train(logits: jax.Array, batch: dict[str, jax.Array]) -> tuple[jax.Array, jax.Array]:
    loss, gradient = jax.value_and_grad(loss_of)(logits, batch)
    return jax.lax.with_sharding_constraint(logits - 50 * gradient, replicated), loss


logits = jax.device_put(numpy.zeros((recipe.VOCABULARY,) * 2, numpy.float32), replicated)
with orbax.CheckpointManager(flags.folder.absolute()) as checkpoints:
    if (step := checkpoints.latest_step()) is not None:
        model, data = orbax.args.StandardRestore({"logits": logits}), orbax.args.JsonRestore()
        saved = checkpoints.restore(step, args=orbax.args.Composite(model=model, data=data))
        logits = saved.model["logits"]
        loader.load_state_dict(saved.data)

    for batch in loader:
        logits, loss = train(logits, batch)
        own = numpy.concatenate([shard.data for shard in batch["tokens"].addressable_shards])
        recipe.report(loader.step - 1, loader.rank, own, float(loss))
        if loader.step % recipe.SAVE_EVERY == 0:
            model = orbax.args.StandardSave({"logits": logits})
            data = orbax.args.JsonSave(loader.merged_state_dict())
            checkpoints.save(loader.step, args=orbax.args.Composite(model=model, data=data))
            checkpoints.wait_until_finished()
