"""A prior's numbers, given as a scalar, an array or a dict by name, as one number a column."""

import difflib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from credibly.words import listed


def per_column(
    numbers: Any, names: Sequence[str], sources: Sequence[str], default: Any, what: str
) -> np.ndarray:
    """One number for each of `names`. `sources` holds the table column that each comes from."""
    result = np.array(np.broadcast_to(default, len(names)), dtype=float)
    if numbers is None:
        return result
    if isinstance(numbers, Mapping):
        # Source columns first, so that a coefficient's own name has the last word.
        for key in sorted(numbers, key=lambda key: key not in sources):
            result[named([key], names, sources, what)] = numbers[key]
        return result
    if np.ndim(numbers) and np.shape(numbers) != result.shape:
        raise ValueError(
            f"{what} has the shape {np.shape(numbers)}, but the model has {len(names)} "
            f"coefficients: {listed(names, 12)}. Give one number, one for each, or a dict by name."
        )
    result[:] = numbers
    return result


def named(
    keys: Iterable[Any],
    names: Sequence[str],
    sources: Sequence[str],
    what: str,
    *,
    whole_sources: bool = False,
) -> np.ndarray:
    """A mask of the coefficients that `keys` name, by their own name or their source column's.

    Where a key is both (x, beside x^2), it means the one coefficient, unless `whole_sources`.
    """
    labels, columns = np.array(names, dtype=object), np.array(sources, dtype=object)
    mask = np.zeros(len(names), dtype=bool)
    for key in keys:
        meant = labels == key
        if whole_sources or not meant.any():
            meant |= columns == key
        if not meant.any():
            near = difflib.get_close_matches(str(key), [*names, *sources], n=1)
            hint = f"Did you mean {near[0]!r}?" if near else f"They are {listed(names, 12)}."
            raise ValueError(f"{what} names {key!r}, which is no coefficient or column. {hint}")
        mask |= meant
    return mask
