"""Feeds a training run, and proves what it fed.

The batch at step s depends only on the pipeline, the data and the seed: not on the number of ranks
or threads, or on how often the job was stopped.

    for batch in feedline.Loader("train", batch=1024, seed=7, steps=90_000):
        ...

`feedline.torch` and `feedline.jax` give the batches as those frameworks' arrays.
"""

from ._audit import audit, logged
from ._dataset import Dataset
from ._errors import Error, LoaderWarning
from ._loader import Loader
from ._native import VERSION as __version__
from ._state import merge

__all__ = ["Dataset", "Error", "Loader", "LoaderWarning", "__version__", "audit", "logged", "merge"]
