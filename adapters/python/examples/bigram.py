"""The model of the recipes for PyTorch."""

import torch
from recipe import VOCABULARY


class Bigram(torch.nn.Module):
    """Predicts a token from the one before it in its segment."""

    def __init__(self) -> None:
        super().__init__()
        self.logits = torch.nn.Parameter(torch.zeros(VOCABULARY, VOCABULARY))

    def forward(self, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        tokens, follows = batch["tokens"].long(), batch["tokens_pos"][:, 1:] > 0
        logits = self.logits[tokens[:, :-1][follows]]
        return torch.nn.functional.cross_entropy(logits, tokens[:, 1:][follows])
