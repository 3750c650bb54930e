"""feedline for PyTorch: a loader of tensors, samplers for a `DataLoader`, and forms of a batch."""

from ._forms import for_dlrm, for_transformers
from ._loader import Loader
from ._nemo import ShardSampler
from ._sampler import Sampler

__all__ = ["Loader", "Sampler", "ShardSampler", "for_dlrm", "for_transformers"]
