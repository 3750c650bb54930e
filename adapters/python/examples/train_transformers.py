"""Hugging Face's Trainer, on packed rows whose documents do not attend to each other.

torchrun --nproc-per-node 2 train_transformers.py data/text/pipeline.toml run
"""

from pathlib import Path
from typing import Any

import feedline.torch
import recipe
import torch
import transformers


class Trainer(transformers.Trainer):
    """Takes its batches from a pipeline, and keeps the loader's state in its own."""

    def __init__(self, pipeline: str, **settings: Any) -> None:
        super().__init__(**settings)
        self.loader = feedline.torch.Loader(
            pipeline,
            steps=self.args.max_steps * self.args.gradient_accumulation_steps,
            transform=feedline.torch.for_transformers,
        )
        self.add_callback(SaveLoader(self.loader))

    def get_train_dataloader(self) -> feedline.torch.Loader:
        return self.loader

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> feedline.torch.Loader:
        self.loader.load_state_dict(self.state.stateful_callbacks["loader"])
        return self.loader

    def training_step(self, model: Any, inputs: Any, *more: Any) -> torch.Tensor:
        loss = super().training_step(model, inputs, *more)
        recipe.report(self.state.global_step, self.loader.rank, inputs["input_ids"], loss.item())
        return loss


class SaveLoader(transformers.TrainerCallback):
    def __init__(self, loader: feedline.torch.Loader) -> None:
        self.stateful = loader.stateful()

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if control.should_save:
            state.stateful_callbacks["loader"] = self.stateful.state_dict()

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        args.distributed_state.wait_for_everyone()
        Path(args.output_dir, f"checkpoint-{state.global_step}", "whole").touch()


flags = recipe.flags()
arguments = transformers.TrainingArguments(
    str(flags.folder),
    max_steps=flags.steps,
    save_steps=recipe.SAVE_EVERY,
    learning_rate=0.01,
    lr_scheduler_type="constant",
    use_cpu=not torch.cuda.is_available(),
    disable_tqdm=True,
)
sizes = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2}
config = transformers.LlamaConfig(vocab_size=recipe.VOCABULARY, num_hidden_layers=1, **sizes)
trainer = Trainer(flags.pipeline, model=transformers.LlamaForCausalLM(config), args=arguments)
saved = recipe.newest(flags.folder, "whole")
trainer.train(resume_from_checkpoint=saved and str(saved))
