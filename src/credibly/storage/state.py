"""Values to and from plain state: JSON, and a list of numeric arrays.

Only dataclasses marked `@stored` can be rebuilt. A tag is looked up among them, never imported.
Tags and field names are part of the file format: a field may be added, with a default, but one
that is renamed or removed needs a migration.
"""

import dataclasses
import math
import types
import typing
from collections.abc import Callable, Mapping
from functools import cache, wraps
from typing import Any, TypeVar

import numpy as np

from credibly.errors import ModelFileError

Stored = TypeVar("Stored", bound=type)

_CLASSES: dict[str, type] = {}
_TAGS: dict[type, str] = {}
NUMERIC_KINDS = "biufMm"


def stored(tag: str) -> Callable[[Stored], Stored]:
    """Let a dataclass of plain values, arrays and other stored classes go into a model file."""

    def register(cls: Stored) -> Stored:
        if tag in _CLASSES and _CLASSES[tag].__qualname__ != cls.__qualname__:
            raise ValueError(f"The tag {tag!r} is taken by {_CLASSES[tag].__qualname__}.")
        _CLASSES[tag], _TAGS[cls] = cls, tag
        initialise = cls.__init__  # type: ignore[misc]

        @wraps(initialise)
        def compact(self: Any, *args: Any, **kwargs: Any) -> None:
            initialise(self, *map(_compact, args), **{k: _compact(v) for k, v in kwargs.items()})

        cls.__init__ = compact  # type: ignore[misc]
        return cls

    return register


def _compact(value: Any) -> Any:
    """Arrays laid out as they will be when loaded, since the layout decides how sums round."""
    if isinstance(value, np.ndarray):
        return value if value.flags.forc else value.copy()
    if type(value) is dict:
        return {key: _compact(item) for key, item in value.items()}
    if type(value) is tuple and value and isinstance(value[0], np.ndarray):
        return tuple(map(_compact, value))
    return value


def to_state(value: Any, arrays: list[np.ndarray]) -> Any:
    """`value` as strict JSON, with its numeric arrays moved to the end of `arrays`."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"$": "float", "text": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, tuple | range):
        return [to_state(item, arrays) for item in value]
    if isinstance(value, list):
        return {"$": "list", "items": to_state(tuple(value), arrays)}
    if isinstance(value, Mapping):
        return {"$": "dict", "items": to_state(tuple(value.items()), arrays)}
    if isinstance(value, np.ndarray):
        if value.dtype.kind not in NUMERIC_KINDS:
            kind = "objects" if value.dtype.kind == "O" else "strings"
            return {"$": kind, "items": to_state(tuple(value.tolist()), arrays)}
        arrays.append(value)
        return {"$": "array", "index": len(arrays) - 1}
    if type(value) in _TAGS:
        fields = {f.name: to_state(getattr(value, f.name), arrays) for f in _fields(value)}
        return {"$": _TAGS[type(value)], **fields}
    raise TypeError(f"A model file can't hold a value of type {type(value).__name__}: {value!r}.")


def from_state(state: Any, arrays: list[np.ndarray]) -> Any:
    """The inverse of `to_state`."""
    if isinstance(state, list):
        return tuple(from_state(item, arrays) for item in state)
    if not isinstance(state, dict):
        return state
    tag = state["$"]
    fields = {name: from_state(item, arrays) for name, item in state.items() if name != "$"}
    match tag:
        case "float":
            return float(fields["text"])
        case "list":
            return list(fields["items"])
        case "dict":
            return dict(fields["items"])
        case "objects":
            return np.array(fields["items"], dtype=object)
        case "strings":
            return np.array(fields["items"], dtype=str)
        case "array":
            return arrays[fields["index"]]
    if tag not in _CLASSES:
        raise ModelFileError(f"it holds a {tag!r}, which this version does not know")
    hints = _hints(_CLASSES[tag])
    for name, item in fields.items():
        if name not in hints or not _fits(item, hints[name]):
            raise ModelFileError(f"the field {name!r} of a {tag!r} is not what it should be")
    return _CLASSES[tag](**fields)


def _fields(kind: Any) -> list[dataclasses.Field[Any]]:
    return [field for field in dataclasses.fields(kind) if field.init]


@cache
def _hints(cls: type) -> dict[str, Any]:
    try:
        hints = typing.get_type_hints(cls)
    except NameError:  # a name imported for the type checker alone
        hints = {}
    return {field.name: hints.get(field.name, Any) for field in _fields(cls)}


def _fits(value: Any, hint: Any) -> bool:
    """Whether `value` is of the annotated type, as far as that can be told."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return any(_fits(value, option) for option in arguments)
    if origin is tuple and arguments[-1:] == (...,):
        return isinstance(value, tuple) and all(_fits(item, arguments[0]) for item in value)
    if hint is float:
        return isinstance(value, int | float)
    expected = origin or hint
    if hint is Any or not isinstance(expected, type) or getattr(expected, "_is_protocol", False):
        return True
    return isinstance(value, expected)
