"""Fitted state as JSON values and a list of arrays, and back. Only known records are rebuilt."""

import dataclasses
import importlib
import math
import pkgutil
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse

from hoerl import spaces
from hoerl.core.arrays import Array
from hoerl.core.records import Record

ARRAY_KINDS = "biufUMm"


class UnsavableError(ValueError):
    """A value that is code, or an object that the format does not know."""


class Encoder:
    """Turns values into JSON. Every JSON object has one of a few keys that says what it is."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self._numbers: dict[int, int] = {}

    def encode(self, value: Any) -> Any:
        match value:
            case np.ndarray() if value.dtype == object:
                return {"objects": self.encode(value.ravel().tolist()), "shape": list(value.shape)}
            case np.ndarray() if value.dtype.kind in ARRAY_KINDS:
                if id(value) not in self._numbers:  # an array that is shared is stored once
                    self._numbers[id(value)] = len(self.arrays)
                    self.arrays.append(value)
                return {"array": self._numbers[id(value)]}
            case np.generic():
                return self.encode(value.item())
            case float() if not math.isfinite(value):
                return {"float": repr(value)}
            case None | bool() | int() | float() | str():
                return value
            case Record() if Record.by_tag.get(getattr(value, "tag", "")) is type(value):
                fields = {field.name: getattr(value, field.name) for field in _fields(value)}
                return {"record": value.tag, "fields": self.encode_each(fields)}
            case list():
                return [self.encode(item) for item in value]
            case tuple() | range():
                return {"tuple": self.encode(list(value))}
            case slice():
                return {"slice": self.encode([value.start, value.stop, value.step])}
            case dict():
                return {"dict": [self.encode([key, item]) for key, item in value.items()]}
            case _ if sparse.issparse(value):
                rows = sparse.csr_array(value)
                parts = [rows.data, rows.indices, rows.indptr]
                return {"sparse": self.encode(parts), "shape": self.encode(list(rows.shape))}
            case _ if hasattr(value, "__array__") and not isinstance(value, np.ndarray):
                return self.encode(np.array(value))
        raise UnsavableError(f"it holds {value!r:.80}, and a model file holds no code")

    def encode_each(self, values: dict[str, Any]) -> dict[str, Any]:
        return {name: self.encode(value) for name, value in values.items()}


def decode(value: Any, arrays: list[Array]) -> Any:
    """Undo ``Encoder.encode``."""
    match value:
        case None | bool() | int() | float() | str():
            return value
        case list():
            return [decode(item, arrays) for item in value]
        case {"array": int(number)}:
            return arrays[number]
        case {"float": str(text)}:
            return float(text)
        case {"tuple": list(items)}:
            return tuple(decode(items, arrays))
        case {"slice": list(items)}:
            return slice(*decode(items, arrays))
        case {"dict": list(pairs)}:
            return dict(decode(pairs, arrays))
        case {"objects": list(items), "shape": list(shape)}:
            return np.fromiter(decode(items, arrays), object, len(items)).reshape(shape)
        case {"sparse": list(parts), "shape": list(shape)}:
            matrix = sparse.csr_array(tuple(decode(parts, arrays)), shape=tuple(shape))
            matrix.check_format(full_check=True)
            return matrix
        case {"record": str(tag), "fields": dict(fields)}:
            return _record(tag, {name: decode(item, arrays) for name, item in fields.items()})
    raise ValueError(f"unknown value {value!r:.80}")


def _fields(record: Any) -> list[dataclasses.Field[Any]]:
    """Return the fields that are stored. A record derives the others, or does without them."""
    fields = dataclasses.fields(record)
    return [field for field in fields if field.init and field.metadata.get("stored", True)]


def _record(tag: str, fields: dict[str, Any]) -> Record:
    # Records register themselves on import, and many modules are imported only when needed.
    modules = _modules_with_records()
    while tag not in Record.by_tag:
        if (name := next(modules, None)) is None:
            raise ValueError(f"it holds a {tag!r:.80}, which this version of hoerl does not know")
        importlib.import_module(name)
    return Record.by_tag[tag](**fields)


def _modules_with_records() -> Iterator[str]:
    yield from ("hoerl.io.origin", "hoerl.kernels", "hoerl.design.objects")
    for module in pkgutil.walk_packages(spaces.__path__, "hoerl.spaces."):
        yield module.name
