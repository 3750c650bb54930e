"""A batch in the form that a model wants. Each function can be a `Loader`'s `transform`."""

from collections.abc import Mapping
from typing import Any

import torch

from .._errors import Error

IGNORED = -100


def for_transformers(batch: Mapping[str, Any], key: str = "tokens") -> dict[str, Any]:
    """Packed rows as the arguments of a causal model of Transformers.

    Documents do not attend to each other, and neither padding nor a document's first token is a
    label. There is no `attention_mask` and `use_cache` is false, or they would attend.
    """
    tokens, segments = (torch.as_tensor(it) for it in _fields(batch, key, f"{key}_seg"))
    opens = torch.ones_like(segments, dtype=torch.bool)
    opens[:, 1:] = segments[:, 1:] != segments[:, :-1]
    # A row's padding is one more sequence.
    starts = opens.flatten().nonzero().flatten()
    edges = torch.cat([starts, starts.new_tensor([tokens.numel()])])
    lengths = edges.diff()
    places = torch.arange(tokens.numel(), device=tokens.device)
    input_ids, longest = tokens.long(), int(lengths.max())
    return {
        "input_ids": input_ids,
        "position_ids": (places - starts.repeat_interleave(lengths)).view(tokens.shape),
        "labels": input_ids.masked_fill(opens | (segments == 0), IGNORED),
        "cu_seq_lens_q": edges.int(),
        "cu_seq_lens_k": edges.int(),
        "max_length_q": longest,
        "max_length_k": longest,
        "use_cache": False,
    }


def for_dlrm(batch: Mapping[str, Any]) -> tuple[torch.Tensor, ...]:
    """Click logs as DLRM's loop unpacks them: `X, lS_o, lS_i, T`. Padding rows are left out."""
    fields = _fields(batch, "dense", "offsets", "sparse", "labels")
    dense, offsets, sparse, labels = (torch.as_tensor(it) for it in fields)
    if "_mask" not in batch or (real := torch.as_tensor(batch["_mask"])).all():
        return dense, offsets, sparse, labels
    return dense[real], offsets[:, : int(real.sum())], sparse[:, real], labels[real]


def _fields(batch: Mapping[str, Any], *names: str) -> list[Any]:
    if lacking := [name for name in names if name not in batch]:
        raise Error(f"the batch has no {lacking[0]}, only: {', '.join(batch)}")
    return [batch[name] for name in names]
