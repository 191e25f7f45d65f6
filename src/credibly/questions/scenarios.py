"""Rows as they would be if some of their cells were others."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from credibly.tables.columns import CategoryColumn, Column, NumberColumn, UnusedColumn
from credibly.tables.encode import encode
from credibly.tables.encoded import FLAGS, Encoded, MissingValue
from credibly.tables.encoding import Encoding
from credibly.tables.frames import as_inputs

MOST_LEVELS = 50


def spliced(encoding: Encoding, rows: Encoded, others: Encoded, taken: np.ndarray) -> Encoded:
    """`rows`, with the cells of `others` where the (rows, table columns) mask `taken` says."""
    place = {name: at for at, name in enumerate(encoding.column_names)}
    role = {c.reason: place[c.name] for c in encoding.columns if isinstance(c, UnusedColumn)}
    widths = [span.stop - span.start for span in encoding.places.values()]

    def either(at: int, ours: np.ndarray, theirs: Any) -> np.ndarray:
        return np.where(taken[:, at], theirs, ours)

    def unknowns(kind: str) -> tuple[MissingValue, ...]:
        ours, theirs = ({u.source: u for u in getattr(side, kind)} for side in (rows, others))
        merged = []
        for source, unknown in sorted((theirs | ours).items(), key=lambda pair: place[pair[0]]):
            parts = {
                name: either(
                    place[source], *(_or(s.get(source), name, none) for s in (ours, theirs))
                )
                for name, none in (("rows", False), ("codes", -1), ("new", False))
            }
            merged += [replace(unknown, **parts)] if parts["rows"].any() else []
        return tuple(merged)

    groupings = [place[column.name] for column in encoding.groups]
    return replace(
        rows,
        values=np.where(taken.repeat(widths, axis=1), others.dense(), rows.dense()),
        unknowns=unknowns("unknowns"),
        filled_in=unknowns("filled_in"),
        groups=tuple(map(either, groupings, rows.groups, others.groups)),
        new_groups=tuple(map(either, groupings, rows.new_groups, others.new_groups)),
        exposure=None
        if rows.exposure is None
        else either(role["exposure"], rows.exposure, others.exposure),
        known={
            name: either(role[name], values, others.known[name])
            for name, values in rows.known.items()
        },
    )


def _or(unknown: MissingValue | None, name: str, default: Any) -> Any:
    return default if getattr(unknown, name, None) is None else getattr(unknown, name)


def with_values(encoding: Encoding, rows: Encoded, values: Mapping[str, Any]) -> Encoded:
    """With each of some columns set to a level's text, or to a number as it is encoded."""
    for column in (column for column in encoding.columns if column.name in values):
        one = _encoded_cell(column, values[column.name], encoding.places[column.name])
        rows = _with_cell(encoding, rows, column.name, one)
    return rows


def _encoded_cell(column: Column, value: Any, place: slice) -> Encoded:
    """The usual ones are written down, since a question may set thousands."""
    if isinstance(column, CategoryColumn) and not column.grouping and not column.pooled.any():
        indicators = np.eye(1, place.stop - place.start, column.levels.index(value))
        return Encoded(indicators, np.zeros((1, len(FLAGS)), bool))
    if (
        isinstance(column, NumberColumn)
        and not column.cycles
        and column.low <= value <= column.high
    ):
        return Encoded(value * np.eye(1, place.stop - place.start), np.zeros((1, len(FLAGS)), bool))
    if isinstance(column, NumberColumn):
        column = replace(column, kind="number", own_clock=False)
    if isinstance(column, CategoryColumn):
        column = replace(column, hashed=False)  # the value is one of the levels already
    return encode(Encoding((column,), named=True), as_inputs(pd.DataFrame({column.name: [value]})))


def _with_cell(encoding: Encoding, rows: Encoded, name: str, one: Encoded) -> Encoded:
    """`one` is a row of that column alone."""
    place, every = encoding.places[name], one.take(np.zeros(len(rows), int))
    values = np.array(rows.dense())
    values[:, place] = one.dense()
    groups, new_groups = list(rows.groups), list(rows.new_groups)
    if one.groups:
        at = [column.name for column in encoding.groups].index(name)
        groups[at], new_groups[at] = every.groups[0], every.new_groups[0]
    pooled = (
        replace(unknown, columns=unknown.columns + place.start) for unknown in every.filled_in
    )
    return replace(
        rows,
        values=values,
        unknowns=tuple(unknown for unknown in rows.unknowns if unknown.source != name),
        filled_in=(*(unknown for unknown in rows.filled_in if unknown.source != name), *pooled),
        groups=tuple(groups),
        new_groups=tuple(new_groups),
        exposure=rows.exposure if one.exposure is None else every.exposure,
        known=rows.known | every.known,
        **_as_seen(rows),
    )


def moved(encoding: Encoding, rows: Encoded, column: NumberColumn, step: float) -> Encoded:
    """With `step` added to a number."""
    values = np.array(rows.dense())
    place = encoding.places[column.name]
    derived = column.derived(numbers_of(encoding, rows, column.name) + step)
    values[:, place.start] += step
    values[:, place.stop - derived.shape[1] : place.stop] = derived
    return replace(rows, values=values, **_as_seen(rows))


def _as_seen(rows: Encoded) -> dict[str, Any]:
    return {"seen": rows.values if rows.seen is None else rows.seen, "keeps_errors": True}


def numbers_of(encoding: Encoding, rows: Encoded, name: str) -> np.ndarray:
    """A numeric column, with NaN where it is missing."""
    return rows.numbers(encoding.places[name].start, name)


def level_codes(
    encoding: Encoding, rows: Encoded
) -> Iterator[tuple[str, tuple[np.ndarray, list[Any]]]]:
    """For each category and 0/1 column: each row's place among the levels, or −1; and those."""
    for column in encoding.columns:
        if isinstance(column, NumberColumn) and (column.low, column.high) == (0, 1):
            numbers = numbers_of(encoding, rows, column.name)
            if not (numbers % 1 > 0).any():
                yield column.name, (np.select([numbers == 0, numbers == 1], [0, 1], -1), [0.0, 1.0])
        elif isinstance(column, CategoryColumn) and 0 < len(column.features) <= MOST_LEVELS:
            start = encoding.places[column.name].start
            cells = rows.values[:, start : start + len(column.levels)]
            places = (cells == 1) @ np.arange(1, len(column.levels) + 1)
            yield column.name, (places - 1, list(column.levels))


def size_column(encoding: Encoding) -> UnusedColumn | None:
    """The exposure or the trials, with which a count grows."""
    unused = (c for c in encoding.columns if isinstance(c, UnusedColumn))
    return next((c for c in unused if c.reason in ("exposure", "trials")), None)
