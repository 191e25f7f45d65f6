"""Values to and from plain state: JSON, and arrays of numbers by name.

The file knows kinds of record and their keys, as docs/model-file.md describes. It knows no
class or module, so those can be renamed freely.
"""

import dataclasses
import math
import re
import types
import typing
from collections.abc import Callable, Mapping
from functools import cache, wraps
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from credibly.errors import ModelFileError

Stored = TypeVar("Stored", bound=type)

NUMERIC_KINDS = "biufMm"


class Kind(NamedTuple):
    """A kind of record, and the class that holds it in memory."""

    name: str
    holder: type
    attributes: dict[str, str]  # by their keys in the file


class Record(NamedTuple):
    """A record as the file has it, before it is given to its class."""

    kind: str
    values: dict[str, Any]


KINDS: dict[str, Kind] = {}
_KIND_OF: dict[type, Kind] = {}


def stored(kind: str, **keys: str | None) -> Callable[[Stored], Stored]:
    """Let a dataclass of plain values, arrays and other stored classes go into a model file.

    A field's key in the file is its name, unless `keys` gives it another, or None to leave it out.
    """

    def register(cls: Stored) -> Stored:
        if kind in KINDS and KINDS[kind].holder.__qualname__ != cls.__qualname__:
            raise ValueError(f"The kind {kind!r} is taken by {KINDS[kind].holder.__qualname__}.")
        names = [field.name for field in dataclasses.fields(cls)]
        attributes = {key: name for name in names if (key := keys.get(name, name))}
        KINDS[kind] = _KIND_OF[cls] = Kind(kind, cls, attributes)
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


def to_state(value: Any, arrays: dict[str, np.ndarray], path: str = "") -> Any:
    """`value` as strict JSON. Its numeric arrays go to `arrays`, named by their `path` in it."""

    def inner(item: Any, key: Any) -> Any:
        # Keys may be the user's text, and a name must be safe to unpack on any system.
        return to_state(item, arrays, f"{path}/{re.sub(r'[^a-z0-9_]', '-', str(key)[:40])}")

    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"$": "float", "text": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, tuple | range):
        return [inner(item, index) for index, item in enumerate(value)]
    if isinstance(value, list):
        return {"$": "list", "items": to_state(tuple(value), arrays, path)}
    if isinstance(value, Mapping):
        return {"$": "dict", "items": [[inner(k, ""), inner(v, k)] for k, v in value.items()]}
    if sparse.issparse(value):
        rows = sparse.csr_array(value)
        parts = {key: inner(getattr(rows, key), key) for key in ("data", "indices", "indptr")}
        return {"$": "sparse", "shape": inner(rows.shape, ""), **parts}
    if isinstance(value, np.ndarray):
        if value.dtype.kind not in NUMERIC_KINDS:
            kind = "objects" if value.dtype.kind == "O" else "strings"
            return {"$": kind, "items": to_state(tuple(value.tolist()), arrays, path)}
        name = path[1:] if path[1:] not in arrays else f"{path[1:]}.{len(arrays)}"
        is_symmetric = value.ndim == 2 and len(value) > 8 and np.array_equal(value, value.T)
        arrays[name] = value[np.tri(len(value), dtype=bool)] if is_symmetric else value
        return {"$": "symmetric" if is_symmetric else "array", "name": name}
    if type(value) in _KIND_OF:
        kind, _, attributes = _KIND_OF[type(value)]
        return {"$": kind} | {key: inner(getattr(value, a), key) for key, a in attributes.items()}
    raise TypeError(f"A model file can't hold a value of type {type(value).__name__}: {value!r}.")


def digest(value: Any) -> int:
    """Equal for values that would be saved alike."""
    arrays: dict[str, np.ndarray] = {}
    return hash((repr(to_state(value, arrays)), *(array.tobytes() for array in arrays.values())))


def from_state(
    state: Any, arrays: Mapping[str, np.ndarray], make: Callable[[Record], Any] | None = None
) -> Any:
    """The inverse of `to_state`. `make` is given each `Record`, the innermost first."""
    if isinstance(state, list):
        return tuple(from_state(item, arrays, make) for item in state)
    if not isinstance(state, dict):
        return state
    values = {key: from_state(item, arrays, make) for key, item in state.items() if key != "$"}
    match state["$"]:
        case "float":
            return float(values["text"])
        case "list":
            return list(values["items"])
        case "dict":
            return dict(values["items"])
        case "objects":
            return np.array(values["items"], dtype=object)
        case "strings":
            return np.array(values["items"], dtype=str)
        case "array":
            return arrays[values["name"]]
        case "symmetric":
            return _symmetric(arrays[values["name"]])
        case "sparse":
            return sparse_matrix(**values)
    return (make or built)(Record(state["$"], values))


def _symmetric(triangle: np.ndarray) -> np.ndarray:
    lower = np.tri(math.isqrt(2 * triangle.size), dtype=bool)
    matrix = np.empty(lower.shape, triangle.dtype)
    matrix[lower] = matrix.T[lower] = triangle
    return matrix


def sparse_matrix(data: Any, indices: Any, indptr: Any, shape: tuple[int, int]) -> Any:
    matrix = sparse.csr_array((data, indices, indptr), shape)
    matrix.check_format()  # SciPy's products trust the indices
    return matrix


def built(record: Record) -> Any:
    """The value that a record stands for. Its kind is looked up in `KINDS`, never imported."""
    if record.kind not in KINDS:
        raise ModelFileError(
            f"it holds a {record.kind!r}, which this version does not know. If a later one saved "
            "it, upgrade Credibly"
        )
    kind, holder, attributes = KINDS[record.kind]
    for key, value in record.values.items():
        if key not in attributes or not _fits(value, _hints(holder).get(attributes[key], Any)):
            raise ModelFileError(
                f"the key {key!r} of a {kind!r} is not what this version expects. If a later one "
                "saved it, upgrade Credibly"
            )
    return holder(**{attributes[key]: value for key, value in record.values.items()})


@cache
def _hints(holder: type) -> dict[str, Any]:
    return typing.get_type_hints(holder)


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
    return hint is Any or not isinstance(expected, type) or isinstance(value, expected)
