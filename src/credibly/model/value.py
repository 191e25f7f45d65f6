"""The common ground of priors and bases."""

import dataclasses
import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

Numbers = Any  # a scalar, an array, or a dict by name


class Value:
    """Equality, hashing and a short repr for frozen values that may hold arrays."""

    def _items(self) -> list[tuple[dataclasses.Field[Any], Any]]:
        return [(f, getattr(self, f.name)) for f in dataclasses.fields(self)]  # type: ignore[arg-type]

    def _key(self) -> tuple[Any, ...]:
        return (type(self), *(_hashable(value) for _, value in self._items()))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Value) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        given = [f"{f.name}={v!r}" for f, v in self._items() if _hashable(v) != f.default]
        return f"{type(self).__name__}({', '.join(given)})"

    def _keep(self, name: str, *, least: float = -math.inf, finite: bool = True) -> None:
        """Check the numbers in the field `name`, and keep a private copy of them."""
        given = getattr(self, name)
        if given is None:
            return
        if hasattr(given, "to_dict") and np.ndim(given) == 1 and isinstance(given.index[0], str):
            given = given.to_dict()  # a pandas Series by name
        elif hasattr(given, "columns") and isinstance(given.columns[0], str):
            if set(given.index) != set(given.columns):
                raise ValueError(f"A {name} table needs the same names on its rows and columns.")
            given = given.loc[given.columns].to_dict("list")  # by name, a column each
        label = f"{type(self).__name__}'s {name}"
        try:
            numbers = np.array(list(given.values()) if isinstance(given, Mapping) else given, float)
        except (TypeError, ValueError):
            raise ValueError(
                f"{label} must be numbers, or a dict of them; got {given!r}."
            ) from None
        if np.isnan(numbers).any() or (finite and np.isinf(numbers).any()):
            raise ValueError(f"{label} must be finite; got {given!r}.")
        if (numbers < least).any():
            raise ValueError(f"{label} can't be below {least:g}; got {given!r}.")
        numbers.flags.writeable = False
        if isinstance(given, Mapping):
            items = map(tuple, numbers.tolist()) if numbers.ndim > 1 else numbers.tolist()
            object.__setattr__(self, name, dict(zip(given, items, strict=True)))
        else:
            object.__setattr__(self, name, numbers if numbers.ndim else float(numbers))

    def _require_positive(self, *names: str) -> None:
        for name in names:
            value = getattr(self, name)
            if not isinstance(value, Real) or not 0 < float(value) < math.inf:
                raise ValueError(
                    f"{type(self).__name__}'s {name} must be a positive number; got {value!r}."
                )


def _hashable(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.shape, value.tobytes()
    return frozenset(value.items()) if isinstance(value, Mapping) else value
