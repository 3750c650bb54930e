"""A loader's options, and the spec and the settings that they make."""

import difflib
import json
import operator
import os
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypedDict

import numpy

from . import _native
from ._errors import Error

Path = str | os.PathLike[str]


class Indexed(Protocol):
    """A dataset of Python's."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Any: ...


Files = Path | Sequence[Path] | Mapping[str, Any]


class SourceOptions(TypedDict, total=False):
    """Each sets that key of every source."""

    shuffle: Literal["full", "window", "none"] | None
    block: int | None
    split: str | None
    format: str | None
    dtype: str | None
    chunk: int | None
    overlap: int | None
    eos: int | None
    max_ind_range: int | None
    fields: Sequence[str] | None
    require: Sequence[str] | None
    pp: str | None


class CacheOptions(TypedDict, total=False):
    """Where remote data is kept, and the most bytes of it."""

    cache: Path | None
    cache_size: int | None


class DatasetOptions(SourceOptions, CacheOptions, total=False):
    """All of a dataset's options."""


class FileOptions(CacheOptions, total=False):
    """Each sets that key of the pipeline file."""

    batch: int | None
    seed: int | None
    lanes: int | None
    skip_errors: bool | None
    pack: Mapping[str, int] | None
    pack_mode: Literal["best-fit", "concat", "single"] | None
    pack_long: Literal["split", "truncate", "drop"] | None
    pack_pool: int | None
    weigh: Literal["samples", "tokens"] | None
    phase: Sequence[Mapping[str, Any]] | None


class Options(SourceOptions, FileOptions, total=False):
    """All of a loader's options. `None` leaves one at its default."""

    steps: int | None
    epochs: int | None
    eval: bool | None
    remainder: Literal["pad", "drop", "short"] | None
    from_step: int | None
    rank: int | None
    ranks: int | None
    threads: int | None
    processes: int | None
    prefetch: int | None
    read_ahead: int | None
    log: Path | None
    keys: bool | None
    map: Callable[[Any, "numpy.random.Generator"], Any] | None
    filter: Callable[[Any], Any] | None


COUNTS = (
    *("batch", "seed", "lanes", "block", "steps", "epochs", "from_step", "rank", "ranks"),
    *("threads", "processes", "prefetch", "read_ahead", "cache_size"),
)
KINDS: dict[str, tuple[tuple[type, ...], str]] = {
    **dict.fromkeys(("eval", "keys", "skip_errors"), ((bool, numpy.bool_), "True or False")),
    **dict.fromkeys(("fields", "require"), ((list, tuple), "a list of names")),
    "shuffle": ((str,), '"full", "window" or "none"'),
}


@dataclass(frozen=True)
class RunSettings:
    steps: int | None = None
    epochs: int | None = None
    eval: bool = False
    remainder: str | None = None
    from_step: int = 0
    threads: int | None = None
    prefetch: int | None = None
    read_ahead: int | None = None
    keys: bool = False
    log: Path | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "RunSettings":
        own = {name: options[name] for name in cls.__annotations__ if name in options}
        own["eval"], own["keys"] = bool(options.get("eval")), bool(options.get("keys"))
        settings = cls(**own)
        if settings.eval and settings.epochs is not None:
            raise Error("eval is one pass, so it takes no epochs")
        if settings.remainder is not None and settings.epochs is None:
            raise Error("remainder is for the last batch of epochs, and none are given")
        return settings


@dataclass(frozen=True)
class Place:
    """Which rows of each batch this process takes."""

    rank: int
    ranks: int
    shards: tuple[int, list[int]] | None = None


def count(name: str, value: Any) -> int:
    """`value` as an `int` of 64 unsigned bits."""
    is_whole = hasattr(value, "__index__") and not isinstance(value, bool)
    if is_whole and 0 <= (number := operator.index(value)) < 2**64:
        return number
    raise Error(f"{name} must be a whole number from 0 up, not {value!r}")


def checked(options: Mapping[str, Any], known: Collection[str]) -> dict[str, Any]:
    """The options that are not `None`."""
    for name in options.keys() - known:
        near = difflib.get_close_matches(name, known, 1)
        hint = f"did you mean {near[0]}?" if near else f"there are: {', '.join(sorted(known))}"
        raise Error(f"there is no option {name}; {hint}")
    given = {name: value for name, value in options.items() if value is not None}
    for name, (kinds, wanted) in KINDS.items():
        if name in given and not isinstance(given[name], kinds):
            raise Error(f"{name} must be {wanted}, not {given[name]!r}")
    return given | {name: count(name, given[name]) for name in COUNTS if name in given}


def paths_of(data: object) -> list[Path] | None:
    """`data` as a list of paths, unless it is something else."""
    paths: list[Any] = list(data) if isinstance(data, list | tuple) else [data]
    return paths if paths and all(isinstance(it, str | os.PathLike) for it in paths) else None


def is_files(data: object) -> bool:
    return isinstance(data, Mapping) or paths_of(data) is not None


def spec_of(data: object, options: Mapping[str, Any]) -> str:
    """The whole pipeline as JSON."""
    if isinstance(data, Mapping):
        if "source" not in data:
            raise Error("a pipeline's dict needs the key source; of a dict of splits, give one")
        spec = dict(data)
    elif paths := paths_of(data):
        spec = json.loads(_native.spec_of(paths))
    else:
        spec = {"source": [{"path": type(data).__name__}]}
    sources = spec.get("source", [])
    if not (isinstance(sources, Sequence) and all(isinstance(it, Mapping) for it in sources)):
        raise Error('a pipeline\'s source is a list of dicts, such as [{"path": "train"}]')
    for_sources = _among(options, SourceOptions.__annotations__)
    spec |= _among(options, FileOptions.__annotations__)
    if "pp" in for_sources:
        # As the file's, which chunks are spared if they tokenize.
        spec["pp"], for_sources["pp"] = for_sources["pp"], None
    spec["source"] = [{**source, **for_sources} for source in sources]
    return json.dumps(spec, default=_plain)


def _among(options: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: options[name] for name in names if name in options}


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise Error(f"a pipeline cannot hold {value!r}")
