"""Python's values as the fields of an example."""

import json
from collections.abc import Mapping
from typing import Any

import numpy

from ._errors import Error

# An array is its type without the byte order, its shape, and its bytes.
Field = str | bytes | tuple[str, tuple[int, ...], bytes] | None


def fields_of(example: Any) -> dict[str, Field]:
    """A dict's values by name, and a tuple's by place. Within a dict `a`, `b` is named `a/b`."""
    if isinstance(example, tuple):
        example = example._asdict() if hasattr(example, "_asdict") else dict(enumerate(example))
    if not isinstance(example, Mapping):
        raise Error(f"an example must be a dict or a tuple, not {type(example).__name__}")
    fields: dict[str, Field] = {}
    for name, value in example.items():
        if isinstance(value, Mapping):
            fields |= {f"{name}/{inner}": field for inner, field in fields_of(value).items()}
        else:
            fields[str(name)] = _field(name, value)
    return fields


def _field(name: str, value: Any) -> Field:
    if value is None or isinstance(value, str | bytes):
        return value
    if isinstance(value, bytearray):
        return bytes(value)
    try:
        array = numpy.asarray(value)
        if array.dtype.kind in "OU":
            # As the formats give lists of texts and of structs.
            return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    except (TypeError, ValueError) as error:
        raise Error(f"no batch can hold {name}, a {type(value).__name__}: {error}") from error
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    return array.dtype.str[1:], array.shape, array.tobytes()
