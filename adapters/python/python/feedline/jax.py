"""feedline for JAX: a loader of global arrays."""

import json
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import jax
import numpy
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from . import _loader, _state
from ._errors import Error
from ._options import Files, Indexed, Options, Place

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["Loader"]

# In a batch of click logs, these have their rows along the second axis.
BY_COLUMN = {"sparse", "offsets"}


class Loader(_loader.Loader):
    """A `feedline.Loader` whose arrays are global `jax.Array`s.

    The first axis of `sharding` splits the rows, by default over all devices in their order, and
    each process loads only its own devices' rows. Later axes apply to the fields that have them.
    Lists, and the fields in `host`, stay on the host, with this process's rows. The next batch is
    transferred while the loop works on this one.
    """

    _converts_ahead = True

    def __init__(
        self,
        data: Files | Indexed,
        *,
        sharding: NamedSharding | None = None,
        host: Collection[str] = (),
        **options: "Unpack[Options]",
    ) -> None:
        if sharding is None:
            sharding = NamedSharding(Mesh(jax.devices(), ("data",)), PartitionSpec("data"))
        if not isinstance(sharding, NamedSharding):
            raise Error(f"sharding must be a NamedSharding, not {type(sharding).__name__}")
        self._mesh, self._axes = sharding.mesh, (*sharding.spec,) or (None,)
        self._host = {host} if isinstance(host, str) else set(host)
        rows = NamedSharding(self._mesh, PartitionSpec(self._axes[0]))
        self._shards = self._mesh.size // rows.shard_shape((self._mesh.size,))[0]
        own = rows.addressable_devices_indices_map((self._shards,)).values()
        self._own = sorted({index[0].start or 0 for index in own})
        super().__init__(data, **options)

    def _find_place(self, rank: int | None, ranks: int | None) -> Place:
        if rank is not None or ranks is not None:
            raise Error("the sharding decides which rows a process loads, so give no rank or ranks")
        return Place(jax.process_index(), jax.process_count(), (self._shards, self._own))

    def _convert(self, batch: dict[str, Any]) -> dict[str, Any]:
        if lacking := self._host - {*batch, "_mask"}:
            raise Error(f"host names {lacking.pop()}, but the batch has only: {', '.join(batch)}")
        by_column = BY_COLUMN if {*BY_COLUMN, "dense", "labels"} <= batch.keys() else ()
        return {
            name: self._global(name, column, int(name in by_column))
            if isinstance(column, numpy.ndarray) and name not in self._host
            else column
            for name, column in batch.items()
        }

    def _global(self, name: str, local: numpy.ndarray, axis: int) -> jax.Array:
        """The array whose rows lie along `axis`, and of which this process has `local`."""
        rows, rest = divmod(local.shape[axis], len(self._own))
        if rest:
            raise Error(f"{local.shape[axis]} rows do not divide among {len(self._own)} devices")
        local = _narrowed(name, local)
        shape = (*local.shape[:axis], rows * self._shards, *local.shape[axis + 1 :])
        axes = (None, self._axes[0]) if axis else self._axes[: local.ndim]

        def shard(index: Any) -> numpy.ndarray:
            start = self._own.index((index[axis].start or 0) // rows) * rows
            own = (*index[:axis], slice(start, start + rows), *index[axis + 1 :])
            return local[own]

        sharding = NamedSharding(self._mesh, PartitionSpec(*axes))
        return jax.make_array_from_callback(shape, sharding, shard)

    def merged_state_dict(self) -> dict[str, Any]:
        """The state of all processes, which resumes with no replay. Call it on all at once."""
        own = numpy.frombuffer(json.dumps(self.state_dict()).encode(), numpy.uint8)
        longest = int(process_allgather(numpy.int32(len(own))).max())
        texts = process_allgather(numpy.pad(own, (0, longest - len(own)), constant_values=ord(" ")))
        return _state.merge(json.loads(text.tobytes()) for text in texts)


def _narrowed(name: str, array: numpy.ndarray) -> numpy.ndarray:
    """`array` in the type that JAX has for it, in which all its values must fit."""
    dtype = jax.dtypes.canonicalize_dtype(array.dtype)
    if dtype == array.dtype:
        return array
    with numpy.errstate(over="ignore"):
        narrow = array.astype(dtype)
    unfit = numpy.isinf(narrow) & ~numpy.isinf(array) if dtype.kind == "f" else narrow != array
    if unfit.any():
        raise Error(
            f"{name} holds {array[unfit][0]}, which does not fit JAX's {dtype}\n"
            "  name it in host, or turn on jax_enable_x64"
        )
    return narrow
