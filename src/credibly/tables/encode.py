"""Turn rows into numbers, by an encoding that was learnt before."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from credibly.errors import DataError, FitWarning
from credibly.matrices import as_dense
from credibly.runtime import require_memory
from credibly.tables.cells import as_levels, as_numbers, zone_of
from credibly.tables.columns import (
    CategoryColumn,
    Column,
    NumberColumn,
    TextColumn,
    UnusedColumn,
    is_indicated,
)
from credibly.tables.concealing import UNNAMED
from credibly.tables.encoded import FLAGS, Encoded, MissingValue
from credibly.tables.encoding import Encoding
from credibly.tables.frames import Inputs
from credibly.tables.response import known_numbers
from credibly.tables.scan import scan

RANGE_MARGIN = 0.2  # of the training range, beyond which a value is flagged
HUGE = 1e150  # from which a sum of squares could overflow
SPARSE_CELLS = 2 * 10**7  # larger matrices that are mostly indicators are kept sparse
OUTSIDE, NEW, MISSING = range(len(FLAGS))


def encode(
    encoding: Encoding,
    inputs: Inputs,
    *,
    owner: str = "the model",
    surveyed: bool = False,
    n_jobs: int | None = -1,
) -> Encoded:
    """`inputs` as numbers. `surveyed` rows went into the encoding, and need no second look."""
    positions = encoding.locate(inputs, owner)
    builder = _Builder(len(inputs), len(encoding.features))
    columns: list[NumberColumn] = []  # these are converted together, and if possible not copied
    described = []
    for column, position in zip(encoding.columns, positions, strict=True):
        start = encoding.places[column.name].start
        if isinstance(column, CategoryColumn):
            builder.add_category(column, inputs.column(position), start)
        elif isinstance(column, TextColumn):
            builder.set_last(encoding.places[column.name], column.numbers(inputs.column(position)))
        elif isinstance(column, UnusedColumn):
            if column.is_needed:
                builder.known[column.reason] = known_numbers(inputs.column(position), column)
        elif column.weight:
            columns.append(column)
            described.append((position, column.name, column.kind))
            if not surveyed:
                warn_of_another_zone(column, inputs, position)
        elif column.indicator:
            builder.set(builder.rows, start + 1)  # it was all missing, and stays so

    matrix = number_matrix(inputs, described)
    starts = np.array([encoding.places[column.name].start for column in columns], np.intp)
    for index, column in enumerate(columns):  # dates come in frames, so their matrix is dense
        if column.own_clock:
            cells = inputs.column(described[index][0])
            matrix[:, index] = column.on_its_clock(matrix[:, index], cells)
    if surveyed or not columns:
        unusual = [index for index, column in enumerate(columns) if column.missing]
    else:
        low, high, _ = scan(matrix, None, n_jobs)
        least, most = np.array([_usual_range(column) for column in columns]).T
        unusual = np.flatnonzero(~((low >= least) & (high <= most))).tolist()
    has_missing = False
    for index in unusual:
        values = as_dense(matrix[:, [index]])[:, 0]
        refuse_huge(values, columns[index].name, inputs.labels)
        has_missing |= builder.add_unusual(columns[index], values, starts[index])
    for index, column in enumerate(columns):
        if column.cycles:
            builder.set_last(encoding.places[column.name], column.derived(matrix[:, index]))
    if encoding.damped and not surveyed and unusual:
        matrix = _mapped(matrix, partial(_damped, columns))
    if has_missing:
        fills = np.array([column.fill for column in columns])
        matrix = _mapped(matrix, lambda values, at: np.where(np.isnan(values), fills[at], values))
    rows = builder.finish(matrix, starts)
    profile = encoding.profile
    return replace(rows, unusual=partial(profile.unusual, encoding.features)) if profile else rows


def number_matrix(inputs: Inputs, described: list[tuple[int, str, str]]) -> Any:
    """The columns described by (position, name, kind) as floats, with NaN where missing."""
    positions = [position for position, _, _ in described]
    whole = positions == list(range(len(inputs.names)))
    if not inputs.is_frame:
        return inputs.data if whole else inputs.data[:, positions]
    dtypes = inputs.data.dtypes.tolist()
    plain = [
        isinstance(dtypes[at], np.dtype) and dtypes[at].kind in "iuf" and kind == "number"
        for at, _, kind in described
    ]
    if all(plain):
        return (inputs.data if whole else inputs.data.take(positions, axis=1)).to_numpy(np.float64)
    matrix = np.empty((len(inputs), len(described)), order="F")
    for index, (position, name, kind) in enumerate(described):
        cells = inputs.column(position)
        matrix[:, index] = cells.to_numpy() if plain[index] else as_numbers(cells, name, kind)
    return matrix


def warn_of_another_zone(column: Column, inputs: Inputs, position: int) -> None:
    """Times without a zone count as UTC, which is a guess beside times that have another."""
    if not isinstance(column, NumberColumn) or column.zone is None:
        return
    zone = zone_of(inputs.column(position))
    if zone is not None and bool(zone) != bool(column.zone) and "UTC" not in (zone, column.zone):
        then, now = (f"the time zone {z}" if z else "no time zone" for z in (column.zone, zone))
        warnings.warn(
            f"Column {column.name!r} had {then} at fit, and now has {now}. Times without one were "
            "taken as UTC. If they are local, match the fit with .dt.tz_localize().",
            FitWarning,
            stacklevel=2,
        )


def refuse_huge(values: np.ndarray, name: str, labels: pd.Index) -> None:
    """Refuse infinite values, and those whose squares would be."""
    for row in np.flatnonzero(np.abs(values) >= HUGE)[:1]:
        what = "an infinite value" if np.isinf(values[row]) else "a value too large to work with"
        raise DataError(
            f"Column {name!r} holds {what} ({values[row]:g}) in row {labels[row]}. "
            "Correct it, or leave the cell empty."
        )


class _Builder:
    """Collects the indicator cells, flags and unknowns of the rows, column by column."""

    def __init__(self, rows: int, width: int) -> None:
        self.shape = (rows, width)
        self.rows, self.ones = np.arange(rows), np.broadcast_to(1.0, rows)
        self.flags = np.zeros((rows, len(FLAGS)), dtype=bool)
        self.cells: list[list[np.ndarray]] = []
        self.unknowns: list[MissingValue] = []
        self.filled_in: list[MissingValue] = []
        self.groups: list[np.ndarray] = []
        self.new_groups: list[np.ndarray] = []
        self.known: dict[str, np.ndarray] = {}

    def set(self, rows: np.ndarray, columns: Any, value: Any = 1.0) -> None:
        self.cells.append([part.ravel() for part in np.broadcast_arrays(rows, columns, value)])

    def set_last(self, places: slice, values: np.ndarray) -> None:
        """In every row, as many of the last `places` as `values` has columns."""
        self.set(self.rows[:, None], np.arange(places.stop - values.shape[1], places.stop), values)

    def add_category(self, column: CategoryColumn, cells: pd.Series, start: int) -> None:
        codes, texts = as_levels(cells, column.name)
        matched = column.places_of(texts)
        if column.is_plain and codes.min() >= 0 and matched.min() >= 0:  # the usual case
            self.cells.append([self.rows, start + matched[codes], self.ones])
            return
        level = np.append(matched, -1)[codes]
        missing = codes < 0
        new = (level < 0) & ~missing
        self.flags[:, MISSING] |= missing
        self.flags[:, NEW] |= new
        if column.grouping:
            self.groups.append(level)
            self.new_groups.append(np.where(new, codes, -1))
            return
        if column.levels[-1:] == (UNNAMED,):  # a rare level can't be told from a new one
            level, new = np.where(new, len(column.levels) - 1, level), np.zeros_like(new)
        unpooled = int((~column.pooled).sum())
        width = unpooled + bool(column.pooled.any())
        slot = np.where(column.pooled, unpooled, np.cumsum(~column.pooled) - 1)
        known = np.flatnonzero(level >= 0)
        self.set(known, start + slot[level[known]])
        if is_indicated(column):
            self.set(np.flatnonzero(missing), start + width)
        unknown = new if is_indicated(column) else new | missing
        if unknown.any():
            slots = start + np.arange(width)
            self.set(np.flatnonzero(unknown)[:, None], slots, 1 / width)
            self.unknowns.append(MissingValue(column.name, unknown, slots, True, codes, new))
        # A pooled level has no effect of its own, so it is as unknown as a new one.
        if (pooled := np.append(column.pooled, False)[level]).any():
            slots = start + np.arange(unpooled)
            self.filled_in.append(MissingValue(column.name, pooled, slots, True, codes))

    def add_unusual(self, column: NumberColumn, values: np.ndarray, start: int) -> bool:
        """Flag a number column's odd cells, and say whether any is missing."""
        least, most = _usual_range(column)
        self.flags[:, OUTSIDE] |= (values < least) | (values > most)
        missing = np.isnan(values)
        if not missing.any():
            return False
        self.flags[:, MISSING] |= missing
        unknown = MissingValue(column.name, missing, np.array([start]), levels=False)
        (self.filled_in if is_indicated(column) else self.unknowns).append(unknown)
        if is_indicated(column):
            self.set(np.flatnonzero(missing), start + 1)
        return True

    def finish(self, numbers: Any, slots: np.ndarray) -> Encoded:
        return Encoded(
            numbers if len(slots) == self.shape[1] else self._matrix(numbers, slots),
            self.flags,
            tuple(self.unknowns),
            tuple(self.filled_in),
            tuple(self.groups),
            tuple(self.new_groups),
            self.known.pop("exposure", None),
            self.known,
        )

    def _matrix(self, numbers: Any, slots: np.ndarray) -> Any:
        rows, width = self.shape
        mostly_indicators = width > 8 * (len(slots) + len(self.cells))
        if sparse.issparse(numbers) or (rows * width > SPARSE_CELLS and mostly_indicators):
            given = sparse.coo_array(numbers)
            parts = [*self.cells, [given.row, slots[given.col], given.data]]
            row, column, value = (np.concatenate(part) for part in zip(*parts, strict=True))
            return sparse.csr_array((value, (row, column)), shape=self.shape)
        require_memory(8 * rows * width, f"Encoding {rows:,} rows as {width:,} columns")
        matrix = np.zeros(self.shape)
        matrix[:, slots] = numbers
        for row, column, value in self.cells:
            matrix[row, column] = value
        return matrix


def _usual_range(column: NumberColumn) -> tuple[float, float]:
    margin = RANGE_MARGIN * (column.high - column.low)
    return column.low - margin, column.high + margin


def _damped(columns: list[NumberColumn], values: np.ndarray, at: slice | np.ndarray) -> np.ndarray:
    """Beyond its usual range, a number grows only as a logarithm."""
    least, most = np.array([_usual_range(column) for column in columns])[at].T
    margin = np.array([RANGE_MARGIN * (column.high - column.low) or 1.0 for column in columns])[at]
    inside = values.clip(least, most)
    beyond = values - inside
    return inside + np.sign(beyond) * margin * np.log1p(abs(beyond) / margin)


def _mapped(matrix: Any, function: Callable[[np.ndarray, slice | np.ndarray], np.ndarray]) -> Any:
    """`function` of the stored cells, and of the columns that they are in."""
    if not sparse.issparse(matrix):
        return function(matrix, slice(None))
    matrix = matrix.copy()
    matrix.data = function(matrix.data, matrix.indices)
    return matrix
