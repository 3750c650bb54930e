"""A loader's state as plain JSON values."""

from collections.abc import Iterable, Mapping
from typing import Any

from . import _native
from ._errors import Error

KEY = "feedline"


def as_dict(state: str) -> dict[str, Any]:
    # One string, since some frameworks take each leaf of a dict from another rank.
    return {KEY: state}


def from_dict(state: Mapping[str, Any]) -> str:
    if not (isinstance(state, Mapping) and isinstance(text := state.get(KEY), str)):
        raise Error(f"a loader's state is a dict from `state_dict`, with the key {KEY!r}")
    return text


def merge(states: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Joins all ranks' states of one step, so that any world size resumes with no replay."""
    return as_dict(_native.merge([from_dict(state) for state in states]))
