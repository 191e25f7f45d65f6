"""Checks on the numbers that the conjugate models are given."""

import numpy as np
from numpy.typing import ArrayLike

from credibly.errors import DataError


def positive(name: str, given: ArrayLike) -> np.ndarray:
    values = _numbers(name, given)
    if not ((values > 0) & np.isfinite(values)).all():
        raise DataError(f"{name} must be positive and finite; got {given!r}.")
    return values


def one_positive(name: str, given: ArrayLike) -> float:
    values = positive(name, given)
    if values.ndim:
        raise DataError(f"{name} must be one number; got {given!r}.")
    return float(values)


def whole(name: str, given: ArrayLike) -> np.ndarray:
    values = _numbers(name, given)
    wrong = values[~((values >= 0) & np.isfinite(values) & (values == np.floor(values)))]
    if wrong.size:
        raise DataError(f"{name} must be whole numbers, 0 or more; got {wrong[0]:g}.")
    return values


def paired(names: str, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, ...]:
    if first.ndim and second.ndim and first.shape != second.shape:
        raise DataError(f"{names} must have the same length; got {first.size} and {second.size}.")
    return np.broadcast_arrays(first, second)


def same_kind(model: object, other: object) -> None:
    if type(other) is not type(model):
        raise TypeError(f"other must be a {type(model).__name__}; got {type(other).__name__}.")


def _numbers(name: str, given: ArrayLike) -> np.ndarray:
    try:
        return np.array(given, dtype=float)
    except (TypeError, ValueError):
        raise DataError(f"{name} must be numbers; got {given!r}.") from None
