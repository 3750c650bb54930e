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
            own = {f"{name}/{inner}": field for inner, field in fields_of(value).items()}
        else:
            own = {str(name): _field(name, value)}
        if twice := own.keys() & fields.keys():
            raise Error(f"the example has two fields that are named {min(twice)}")
        fields |= own
    return fields


def _field(name: str, value: Any) -> Field:
    if value is None or isinstance(value, str | bytes):
        return value
    if isinstance(value, bytearray):
        return bytes(value)
    try:
        array = _exact_array(value)
        if array.dtype.kind in "OU":
            # As the formats give lists of texts and of structs.
            return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    except (OverflowError, TypeError, ValueError) as error:
        raise Error(f"no batch can hold {name}, a {type(value).__name__}: {error}") from error
    array = array.astype(array.dtype.newbyteorder("="), copy=False)
    return array.dtype.str[1:], array.shape, array.tobytes()


def _exact_array(value: Any) -> numpy.ndarray:
    """`numpy.asarray`, where that keeps the values."""
    if isinstance(value, numpy.ma.MaskedArray):
        raise ValueError("its mask would be lost; use its filled()")
    array = numpy.asarray(value)
    if not isinstance(value, int | list | tuple):
        return array
    if array.size == 0:
        # As in JSON, an empty list takes the type of the other rows.
        return array.astype(numpy.int64)
    if array.dtype.kind == "O" or (array.dtype.kind == "f" and abs(array).max() >= 2**63):
        # NumPy makes floats or objects of integers that do not all fit one of its types.
        if all(isinstance(it, int) for it in numpy.asarray(value, object).flat):
            return numpy.asarray(value, numpy.uint64)
    return array
