"""Turn blocks of raw cells into typed columns, all read the same way."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from credibly.errors import DataError
from credibly.tables.reading.cells import Block, Cells, Request
from credibly.tables.reading.conventions import Conventions
from credibly.tables.reading.dates import as_datetimes
from credibly.tables.reading.formats import ColumnFormat, TableFormat
from credibly.tables.reading.kinds import Kinds, stray_words
from credibly.tables.reading.labels import read_labels
from credibly.tables.reading.missing import is_mark, likely_sentinel
from credibly.tables.reading.names import find_column
from credibly.tables.reading.options import flag
from credibly.tables.reading.readings import Readings
from credibly.words import counted, listed, shown

_T = TypeVar("_T")
_ROWS_FOR_THREADS = 500_000
_CELLS_TO_CONSOLIDATE = 5_000_000


class Interpreter:
    """Reads each column as at fit or, failing that, as its first block suggests."""

    def __init__(self, request: Request) -> None:
        self._options, self._like, self._remarks = request.options, request.like, request.remarks
        at_fit = self._like or TableFormat()
        self._na = tuple(dict.fromkeys(mark.strip() for mark in (*at_fit.na, *self._options.na)))
        self._kinds = Kinds(self._na, self._options.decimal, self._remarks)
        self._conventions = Conventions(self._options, self._like, self._remarks)
        self._fitted = {column.name for column in at_fit.columns if column.kind != "empty"}
        self._columns = {column.name: column for column in at_fit.columns}
        self._factors: dict[str, float] = {}
        self._first_row = 1
        self.format = at_fit

    def frame(self, block: Block) -> pd.DataFrame:
        names = block.names
        categorical = {find_column(name, names) for name in self._options.categorical}

        def parse(position: int) -> Readings | None:
            name = names[position]
            return self._parse(name, block.columns[position], name in categorical)

        parsed = _for_columns(parse, block)
        self._conventions.observe(block, (readings for readings in parsed if readings))
        data = {}
        for position, (name, cells) in enumerate(zip(names, block.columns, strict=True)):
            data[name] = self._column(name, cells, parsed[position])
            parsed[position] = None  # frees the other convention's values
        if self._like is None and self._first_row == 1:
            self.format = TableFormat(
                columns=tuple(self._columns[name] for name in names),
                separator=block.separator,
                decimal=self._conventions.decimal,
                day_first=self._conventions.day_first,
                na=self._na,
                has_header=self._options.header_row != 0,
            )
        self._first_row += len(block)
        return pd.DataFrame(data, copy=len(block) * len(names) <= _CELLS_TO_CONSOLIDATE)

    def _known(self, name: str) -> ColumnFormat | None:
        column = self._columns.get(name)
        return column if column is not None and column.kind != "empty" else None

    def _is_spare(self, name: str) -> bool:
        """Whether the fitted model has no use for the column, so that it must not stop the read."""
        return self._like is not None and name not in self._fitted

    def _parse(self, name: str, cells: Cells, categorical: bool) -> Readings | None:
        known = self._known(name)
        if known is None:
            return None if categorical else self._kinds.infer(name, cells)
        return None if known.kind == "text" else self._kinds.read_as(known.kind, cells)

    def _column(self, name: str, cells: Cells, readings: Readings | None) -> Any:
        if readings is not None:
            try:
                values = self._typed(name, readings)
                self._note_marks(name, cells, readings)
                return values
            except DataError:
                if not self._is_spare(name):
                    raise
                self._columns.pop(name, None)
        text, column = read_labels(
            name, cells.as_text(), self._known(name), self._na, self._remarks
        )
        self._settle(column)
        self._kinds.explain(name)
        return text.to_pandas()

    def _settle(self, column: ColumnFormat) -> None:
        name = column.name
        was_empty = name in self._columns and self._known(name) is None
        if was_empty and column.kind in ("text", "date") and not self._is_spare(name):
            raise DataError(
                f"Column {shown(name)} is empty in the first {counted(self._first_row - 1, 'row')}"
                f", which decide how a large file is read, and holds {column.kind} values later. "
                f"Pass {flag('categorical', name)}, or move a row with a value to the top."
            )
        self._columns[name] = column

    def _typed(self, name: str, readings: Readings) -> np.ndarray:
        known = self._known(name)
        if len(readings.strays):
            self._report_strays(name, readings)
        values = readings.under(self._conventions.choose(name, readings, self._first_row))
        if readings.kind == "date":
            if readings.unit:
                sentence = "Read the numbers in {columns} as dates (45322 or 20240131: 2024-01-31)."
                self._remarks.about(name, sentence)
            self._settle(known or ColumnFormat(name, "date"))
            return as_datetimes(values)

        if known is None and np.isnan(values[0]) and np.isnan(values).all():
            self._columns.setdefault(name, ColumnFormat(name, "empty"))
            return np.full(len(values), np.nan)
        if known is None:
            self._settle(ColumnFormat(name, "number", readings.unit, _size(values)))
        elif readings.unit != known.unit:
            values = self._in_known_unit(values, readings.unit, known)
        if readings.unit and self._factors.get(name, 1) == 1:
            self._remarks.about(name, f"Read {{columns}} as numbers, without {readings.unit!r}.")
        if readings.bare:
            sentence = f"Only some numbers in {{columns}} have {readings.unit!r}; check the others."
            self._remarks.about(name, sentence, warn=True)
        if (sentinel := likely_sentinel(values)) is not None:
            mark = f"{sentinel:.10g}"
            sentence = (
                f"{mark} lies far from the other values of {{columns}}. If it stands for a missing "
                f"value, pass {flag('na', mark)}."
            )
            self._remarks.about(name, sentence, warn=True)
        return _plainest(values)

    def _note_marks(self, name: str, cells: Cells, readings: Readings) -> None:
        """Name the less usual marks that were read as missing: "-" or "none" may have meant 0."""
        if cells.text is None or readings.readable.all():
            return
        marked = ~readings.readable
        marked[readings.strays] = False
        for cell in cells.text.filter(marked).drop_null().unique().to_pylist():
            if is_mark(cell) and cell.strip().lower() not in ("", "na", "n/a", "nan", "null"):
                self._remarks.about(name, f"Read {cell.strip()!r} as missing in {{columns}}.")

    def _report_strays(self, name: str, readings: Readings) -> None:
        words, kind = stray_words(readings), readings.kind
        found = (
            f"{counted(len(readings.strays), 'cell')} with something else: {listed(words, 3)} "
            f"(first in row {self._first_row + readings.strays[0]:,})"
        )
        if readings.has_few_strays:
            self._remarks.warn(
                f"Column {shown(name)} holds {kind}s, and {found}. Each was read as missing; "
                f"correct it, or confirm with {flag('na', words[0])}.",
                topic=f"strays in {name}",
            )
            return
        remedy = f"Correct them or, if they mean missing, name each with {flag('na', words[0])}."
        if name in self._fitted:
            raise DataError(f"Column {shown(name)} held {kind}s at fit, but has {found}. {remedy}")
        raise DataError(
            f"Column {shown(name)} begins with {kind}s, but later has {found}. {remedy} If the "
            f"column is text, pass {flag('categorical', name)}."
        )

    def _in_known_unit(self, values: np.ndarray, unit: str, known: ColumnFormat) -> np.ndarray:
        name = known.name
        if unit and known.unit:
            raise DataError(
                f"Column {shown(name)} was in {shown(known.unit)}, but from row "
                f"{self._first_row:,} of this file it is in {shown(unit)}. Convert it first."
            )
        size = _size(values)
        if "%" not in (unit, known.unit) or not size:
            return values
        if name not in self._factors:
            # 25% may have been 25 or 0.25 in the file without signs: take the one nearer in size.
            other = 0.01 if unit else 100.0
            ratio = size / (known.size or size)
            self._factors[name] = min((1.0, other), key=lambda f: abs(np.log(f) + np.log(ratio)))
            action = {1.0: "left as written", 0.01: "divided by 100", 100.0: "multiplied by 100"}
            self._remarks.warn(
                f"Column {shown(name)} {'has' if unit else 'lacks'} percent signs, unlike before. "
                f"Its numbers were {action[self._factors[name]]}, which matches their earlier size."
            )
        return values / 100 if self._factors[name] == 0.01 else values * self._factors[name]


def _for_columns(work: Callable[[int], _T], block: Block) -> list[_T]:
    positions: Sequence[int] = range(len(block.names))
    if len(block) < _ROWS_FOR_THREADS:
        return [work(position) for position in positions]
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:  # Arrow releases the GIL
        return list(pool.map(work, positions))


def _size(values: np.ndarray) -> float:
    sample = np.abs(values[:: len(values) // 1000 + 1].astype(float))
    sample = np.sort(sample[(sample > 1e-100) & (sample < 1e100)])
    return float(f"{sample[len(sample) // 2]:.0e}") if len(sample) else 0.0


def _plainest(values: np.ndarray) -> np.ndarray:
    """Whole numbers as integers, however the file spelled them; and never Arrow's own memory."""
    if values.dtype.kind == "f" and all(
        ((part == np.floor(part)) & (np.abs(part) < 2**53)).all() for part in (values[:64], values)
    ):
        return values.astype(np.int64)
    return values if values.flags.writeable else values.copy()
