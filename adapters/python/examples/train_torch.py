"""A plain loop, with torch.distributed.checkpoint. It resumes on any number of ranks.

torchrun --nproc-per-node 2 train_torch.py data/text/pipeline.toml run
"""

import feedline.torch
import recipe
import torch
import torch.distributed.checkpoint as checkpoint
from bigram import Bigram
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict

flags = recipe.flags()
torch.distributed.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(Bigram())
optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
loader = feedline.torch.Loader(flags.pipeline, steps=flags.steps)


def state() -> dict[str, object]:
    weights, moments = get_state_dict(model, optimizer)
    return {"model": weights, "optimizer": moments, "data": loader.stateful()}


if saved := recipe.newest(flags.folder, ".metadata"):
    checkpoint.load(loaded := state(), checkpoint_id=saved)
    weights, moments = loaded["model"], loaded["optimizer"]
    set_state_dict(model, optimizer, model_state_dict=weights, optim_state_dict=moments)

for batch in loader:
    loss = model(batch)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    recipe.report(loader.step - 1, loader.rank, batch["tokens"], loss.item())
    if loader.step % recipe.SAVE_EVERY == 0:
        checkpoint.save(state(), checkpoint_id=flags.folder / f"step-{loader.step}")
torch.distributed.destroy_process_group()
