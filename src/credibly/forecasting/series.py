"""From a table to its series: each one's values and inputs, in the order of time."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from credibly.errors import DataError
from credibly.forecasting.frequency import times_of
from credibly.matrices import as_dense
from credibly.tables.cells import (
    as_levels,
    as_quantities,
    declared_levels,
    level_text,
    sorted_places,
)
from credibly.tables.encode import MISSING, NEW, OUTSIDE, encode, refuse_huge
from credibly.tables.frames import Inputs, as_inputs
from credibly.tables.pairing import collected
from credibly.tables.survey import position_of, survey
from credibly.words import cell_text, counted, listed

FEWEST_VALUES, MOST_STEPS, MOST_INPUTS = 7, 20_000, 50


class Roles(NamedTuple):
    """The names of the columns."""

    target: str
    time: str
    by: tuple[str, ...]
    inputs: tuple[str, ...]

    @classmethod
    def of(cls, table: Inputs, target: Any, time: Any, by: Any, future: Inputs | None) -> "Roles":
        """The inputs are the other columns that `future` has."""
        by = [] if by is None else list(by) if isinstance(by, list | tuple) else [by]
        keys = [("target", target), ("time", time), *(("by", key) for key in by)]
        names = [table.names[position_of(key, table, argument)] for argument, key in keys]
        if len(set(names)) < len(names):
            raise DataError(f"target, time and by must be different columns; got {listed(names)}.")
        inputs = [name for name in future.names if name not in names] if future else []
        table.refuse_repeated(inputs)
        if lacking := [name for name in inputs if name not in table.names]:
            raise DataError(
                f"future has {listed(lacking)}, but the data do not, so nothing shows its effect. "
                "Add its past values, or leave it out."
            )
        return cls(names[0], names[1], tuple(names[2:]), tuple(inputs))


@dataclass(frozen=True)
class Series:
    key: tuple[Any, ...]  # its values of `by`
    times: pd.Index  # of its values, in order
    y: np.ndarray
    inputs: pd.DataFrame  # at those times
    blanks: int  # rows between those times, whose target is empty

    @property
    def values(self) -> pd.Series:
        return pd.Series(self.y, self.times)


def key_texts(key: tuple[Any, ...]) -> tuple[str, ...]:
    """The same for a key that is given as numbers, and as their texts."""
    return tuple(map(level_text, key))


@contextmanager
def about(key: tuple[Any, ...]) -> Iterator[None]:
    """Name the series in any error."""
    try:
        yield
    except DataError as error:
        raise DataError(f"In the series {cell_text(key)!r}: {error}") if key else error from None


def table_of(data: Any) -> Inputs:
    return as_inputs(collected(data)[0])


def series_in(table: Inputs, roles: Roles) -> list[Series]:
    """In the order of their keys. A row without its target is a gap."""
    y = as_quantities(_column(table, roles.target), roles.target)
    refuse_huge(y, roles.target, table.labels)
    times, inputs, each = _times(table, roles), _frame(table, roles.inputs), []
    for rows in _groups(table, roles.by).values():
        key = tuple(_column(table, name).iloc[rows[0]] for name in roles.by)
        blank_times, rows = times[rows[np.isnan(y[rows])]], rows[~np.isnan(y[rows])]
        rows = rows[times[rows].argsort()]
        with about(key):
            _require_distinct(times[rows], roles.time)
            if len(rows) < FEWEST_VALUES:
                raise DataError(
                    f"{roles.target!r} has {counted(len(rows), 'value')}, which is too short a "
                    f"series: a forecast needs {FEWEST_VALUES} or more."
                )
        rows = rows[-MOST_STEPS:]
        blanks = np.sum((times[rows[0]] < blank_times) & (blank_times < times[rows[-1]]))
        each.append(Series(key, times[rows], y[rows], inputs.iloc[rows], int(blanks)))
    return each


class Future:
    """The inputs that are known ahead. Series share them over any `by` column that they lack."""

    def __init__(self, table: Inputs, roles: Roles) -> None:
        if roles.time not in table.names and (
            isinstance(table.labels, pd.DatetimeIndex) or roles.time in table.labels.names
        ):
            raise DataError("The times of future are its index. Make them a column: reset_index().")
        self.roles, self.inputs = roles, _frame(table, roles.inputs)
        self.by = tuple(name for name in roles.by if name in table.names)
        self.times = _times(table, roles) if roles.time in table.names else None
        self.rows = _groups(table, self.by)

    def of(self, key: tuple[Any, ...], times: pd.Index) -> pd.DataFrame:
        """Without a column of times, its rows are taken in order."""
        shared = tuple(key[self.roles.by.index(name)] for name in self.by)
        rows = self.rows.get(key_texts(shared), np.empty(0, int))
        if self.times is None:
            if len(rows) != len(times):
                raise DataError(
                    f"future has {counted(len(rows), 'row')} for a horizon of {len(times)}. Give "
                    f"one for each step, or add the column {self.roles.time!r}."
                )
            return self.inputs.iloc[rows]
        given, wanted = _comparable(self.times[rows]), _comparable(times)
        rows, given = rows[is_wanted := given.isin(wanted)], given[is_wanted]
        _require_distinct(given, f"{self.roles.time} in future")
        for step in np.flatnonzero((places := given.get_indexer(wanted)) < 0)[:1]:
            raise DataError(
                f"future has no row for {cell_text(times[step])}. It needs one for each step, "
                f"from {cell_text(times[0])} to {cell_text(times[-1])}."
            )
        return self.inputs.iloc[rows[places]]


class KnownInputs(NamedTuple):
    """The inputs as numbers: centred, and divided by the sd unless they have two values."""

    past: np.ndarray  # NaN in a row with a gap
    future: np.ndarray
    notes: list[str]

    @classmethod
    def of(cls, past: pd.DataFrame, future: pd.DataFrame) -> "KnownInputs":
        if past.columns.empty:
            return cls(np.empty((len(past), 0)), np.empty((len(future), 0)), [])
        encoding = survey(as_inputs(past), n_jobs=1).without_indicators()
        for name in past.columns[past.isna().all()][:1]:
            raise DataError(f"{name!r} has no past value. Fill it in, or leave it out of future.")
        if (width := len(encoding.features)) > MOST_INPUTS:
            raise DataError(f"The inputs make {width:,} columns, and the limit is {MOST_INPUTS}.")
        before, after = (encode(encoding, as_inputs(rows), n_jobs=1) for rows in (past, future))
        for row in np.flatnonzero(after.flags[:, [MISSING, NEW]].any(axis=1))[:1]:
            what = "an empty cell" if after.flags[row, MISSING] else "a category that is new"
            raise DataError(
                f"Row {future.index[row]} of future has {what}, so nothing shows its effect. Give "
                "it a value like those of the past. For no holiday, write a word such as 'no'."
            )
        values, is_complete = as_dense(before.values), ~before.flags[:, MISSING]
        if is_complete.sum() < max(FEWEST_VALUES, len(values) / 2):
            gaps = [column.name for column in encoding.columns if getattr(column, "missing", 0)]
            raise DataError(
                f"Too many past rows lack {listed(gaps)}. Fill them in, or leave it out."
            )
        seen, ahead = values[is_complete], as_dense(after.values)
        spread = np.ptp(seen, axis=0)
        changed = np.flatnonzero((spread == 0) & (ahead != seen[0]).any(axis=0))
        if names := sorted({encoding.features[j].source for j in changed}):
            raise DataError(
                f"{listed(names)} changes in future but never did in the past, so nothing shows "
                "its effect. Leave it out."
            )
        is_binary = ((seen == seen.min(axis=0)) | (seen == seen.max(axis=0))).all(axis=0)
        unit = np.where(spread == 0, np.inf, np.where(is_binary, spread, seen.std(axis=0)))
        values, notes = np.where(is_complete[:, None], values, np.nan), []
        if after.flags[:, OUTSIDE].any():
            notes.append(
                "An input lies far outside its past range, so its effect there is a guess."
            )
        if not is_complete.all():
            notes.append(f"Left out {counted(np.sum(~is_complete), 'row')} with a gap in an input.")
        centre = seen.mean(axis=0)
        return cls((values - centre) / unit, (ahead - centre) / unit, notes)


def _column(table: Inputs, name: str) -> pd.Series:
    return table.column(position_of(name, table, name))


def _times(table: Inputs, roles: Roles) -> pd.Index:
    return times_of(_column(table, roles.time), roles.time)


def _frame(table: Inputs, names: tuple[str, ...]) -> pd.DataFrame:
    return pd.DataFrame({name: _column(table, name).array for name in names}, index=table.labels)


def _groups(table: Inputs, by: tuple[str, ...]) -> dict[tuple[str, ...], np.ndarray]:
    """The rows of each series, by the texts of its key."""
    coded = []
    for name in by:
        codes, texts = as_levels(cells := _column(table, name), name)
        for row in np.flatnonzero(codes < 0)[:1]:
            raise DataError(f"Row {cells.index[row]} lacks its {name!r}, which tells its series.")
        order = sorted_places(texts, declared_levels(cells))
        coded.append(pd.Categorical.from_codes(np.argsort(order)[codes], np.array(texts)[order]))
    if not by:
        return {(): np.arange(len(table))}
    groups = pd.Series(np.arange(len(table))).groupby(coded, observed=True)
    return {key: rows.to_numpy() for key, rows in groups}


def _comparable(times: pd.Index) -> pd.Index:
    """Numbers to 13 digits, since a step may be a fraction."""
    if isinstance(times, pd.DatetimeIndex):
        return times.as_unit("ms")
    return pd.Index([float(f"{time:.13g}") for time in times], dtype=float)


def _require_distinct(times: pd.Index, name: str) -> None:
    for time in times[times.duplicated()][:1]:
        raise DataError(
            f"{name!r} has {cell_text(time)} more than once. If the table holds several series, "
            "name their column with by (--by). Otherwise sum or average the rows of each time."
        )
