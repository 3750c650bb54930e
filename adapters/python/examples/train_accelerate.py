"""Accelerate. The loader needs no `prepare`, since it gives only this rank's rows.

torchrun --nproc-per-node 2 train_accelerate.py data/text/pipeline.toml run
"""

import feedline.torch
import recipe
import torch
from accelerate import Accelerator
from bigram import Bigram

flags = recipe.flags()
accelerator = Accelerator(cpu=not torch.cuda.is_available())
model = Bigram()
model, optimizer = accelerator.prepare(model, torch.optim.Adam(model.parameters(), lr=0.1))
loader = feedline.torch.Loader(flags.pipeline, steps=flags.steps, device=accelerator.device)
accelerator.register_for_checkpointing(loader.stateful())
if saved := recipe.newest(flags.folder, "whole"):
    accelerator.load_state(saved, map_location="cpu")

for batch in loader:
    loss = model(batch)
    optimizer.zero_grad()
    accelerator.backward(loss)
    optimizer.step()
    recipe.report(loader.step - 1, loader.rank, batch["tokens"], loss.item())
    if loader.step % recipe.SAVE_EVERY == 0:
        accelerator.save_state(folder := flags.folder / f"step-{loader.step}")
        accelerator.wait_for_everyone()
        (folder / "whole").touch()
accelerator.end_training()
