"""Learn the encoding of a table's columns from its rows."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from credibly.errors import DataError
from credibly.matrices import as_dense
from credibly.tables.cells import kind_of, zone_of
from credibly.tables.columns import CategoryColumn, Column, NumberColumn, UnusedColumn, is_empty
from credibly.tables.encode import HUGE, number_matrix, refuse_huge, warn_of_another_zone
from credibly.tables.encoding import Encoding
from credibly.tables.frames import Inputs
from credibly.tables.scan import scan

MAX_COLUMNS = 1_000_000
INPUT_KINDS = ("number", "boolean", "date", "duration", "category", "group", "hashed group")


def survey(
    inputs: Inputs,
    weights: np.ndarray | None = None,
    *,
    roles: Mapping[int, str] | None = None,
    like: Encoding | None = None,
    n_jobs: int | None = -1,
) -> Encoding:
    """The record of these rows, to be merged with others or `settled` for use.

    `roles` gives the kind of some columns by position: "group", "category", or the reason of an
    `UnusedColumn`. With `like`, columns are found and read as they were there.
    """
    if len(inputs.names) > MAX_COLUMNS:
        raise DataError(
            f"X has {len(inputs.names):,} columns, and the limit is {MAX_COLUMNS:,}. "
            "Is it transposed? If not, drop columns or reduce them first."
        )
    if like is None:
        names, positions = inputs.names, list(range(len(inputs.names)))
        inputs.refuse_repeated(n for at, n in enumerate(names) if (roles or {}).get(at) != "unused")
        kinds = _kinds(inputs, roles or {})
    else:
        names, positions = like.column_names, like.locate(inputs)
        kinds = [_kind_like(c, inputs, at) for c, at in zip(like.columns, positions, strict=True)]

    columns: dict[int, Column] = {}
    for index, kind in enumerate(kinds):
        if kind not in INPUT_KINDS:
            columns[index] = like.columns[index] if like else UnusedColumn(names[index], kind)
        elif kind in ("category", "group", "hashed group"):
            cells, is_group = inputs.column(positions[index]), kind != "category"
            known = getattr(like.columns[index], "levels", ()) if like else ()
            is_hashed = kind == "hashed group"
            columns[index] = CategoryColumn.of(cells, names[index], is_group, known, is_hashed)
    numeric = [index for index in range(len(names)) if index not in columns]
    described = [(positions[index], names[index], kinds[index]) for index in numeric]
    columns.update(zip(numeric, _number_columns(inputs, described, weights, n_jobs), strict=True))
    if like is not None:
        for column, position in zip(like.columns, positions, strict=True):
            warn_of_another_zone(column, inputs, position)
    named = inputs.named if like is None else like.named
    return Encoding(tuple(columns[index] for index in range(len(names))), named)


def _kinds(inputs: Inputs, roles: Mapping[int, str]) -> list[str]:
    kinds = [roles.get(position, "number") for position in range(len(inputs.names))]
    if inputs.is_frame:
        for position, dtype in enumerate(inputs.data.dtypes):
            if dtype.kind not in "iuf" and position not in roles:
                kinds[position] = kind_of(inputs.column(position), inputs.names[position])
    return kinds


def _kind_like(column: Column, inputs: Inputs, position: int) -> str:
    if isinstance(column, UnusedColumn):
        return column.reason
    if isinstance(column, CategoryColumn):
        return "hashed group" if column.hashed else "group" if column.grouping else "category"
    if position < 0:
        raise DataError(f"The table lacks the column {column.name!r}, which the model was given.")
    return kind_of(inputs.column(position), column.name) if is_empty(column) else column.kind


def position_of(key: Any, inputs: Inputs, argument: str) -> int:
    names = inputs.names
    if np.ndim(key) == 0:
        inputs.refuse_repeated([key])
        if str(key) in names:
            return names.index(str(key))
        if isinstance(key, Integral) and -len(names) <= int(key) < len(names):
            return int(key)
    shown = ", ".join(map(repr, names[:12])) + (", …" if len(names) > 12 else "")
    hint = inputs.index_hint([key] if isinstance(key, str) else [])
    raise DataError(f"{argument} must name a column of X ({shown}); got {key!r}.{hint}")


def _number_columns(
    inputs: Inputs,
    described: list[tuple[int, str, str]],
    weights: np.ndarray | None,
    n_jobs: int | None,
) -> list[NumberColumn]:
    if not described:
        return []
    matrix = number_matrix(inputs, described)
    lows, highs, sums = (part.tolist() for part in scan(matrix, weights, n_jobs))
    total = float(len(inputs) if weights is None else weights.sum())
    columns = []
    for index, (position, name, kind) in enumerate(described):
        weight, low, high, summed, missing = total, lows[index], highs[index], sums[index], 0
        if not -HUGE < low <= high < HUGE:  # as a gap makes them NaN
            values = as_dense(matrix[:, [index]])[:, 0]
            refuse_huge(values, name, inputs.labels)
            present = ~np.isnan(values)
            seen = values[present]
            shares = np.ones(len(seen)) if weights is None else weights[present]
            low, high = (float(seen.min()), float(seen.max())) if len(seen) else (0.0, 0.0)
            weight, summed = float(shares.sum()), float((shares * seen).sum())
            missing = len(values) - len(seen)
        # Clipped, so that a constant column's mean is that constant to the last digit.
        mean = min(max(summed / weight, low), high) if weight else 0.0
        zone = zone_of(inputs.column(position)) if kind == "date" else None
        columns.append(NumberColumn(name, kind, weight, mean, low, high, missing, mean, zone))
    return columns
