"""Lightning, which saves and loads the loader's state by itself.

torchrun --nproc-per-node 2 train_lightning.py data/text/pipeline.toml run
"""

import os

import feedline.torch
import lightning
import recipe
import torch
from bigram import Bigram
from lightning.pytorch.callbacks import ModelCheckpoint

flags = recipe.flags()


class Module(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.model = Bigram()

    def train_dataloader(self) -> feedline.torch.Loader:
        # Only here has torch.distributed started. The whole run is one of Lightning's epochs.
        return feedline.torch.Loader(flags.pipeline, steps=flags.steps)

    def training_step(self, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        loss = self.model(batch)
        recipe.report(self.global_step, self.global_rank, batch["tokens"], loss.item())
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=0.1)


trainer = lightning.Trainer(
    accelerator="cpu",
    devices=int(os.environ.get("LOCAL_WORLD_SIZE", 1)),
    max_epochs=1,
    callbacks=[ModelCheckpoint(flags.folder, "{step}", every_n_train_steps=recipe.SAVE_EVERY)],
    logger=False,
    enable_progress_bar=False,
)
saved = flags.folder.glob("step=*.ckpt")
trainer.fit(Module(), ckpt_path=max(saved, key=os.path.getmtime, default=None))
