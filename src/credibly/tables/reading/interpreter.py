"""Turn blocks of raw cells into typed columns, all read the same way."""

import time
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from credibly.errors import DataError
from credibly.runtime import thread_map
from credibly.tables.cells import A_LIMIT, LIMIT_SIGNS
from credibly.tables.marks import is_mark, likely_sentinel
from credibly.tables.names import find_column
from credibly.tables.reading.cells import TEXT, Cells, any_match, as_text
from credibly.tables.reading.conventions import Conventions, Readings
from credibly.tables.reading.dates import SHORT_YEAR
from credibly.tables.reading.formats import ColumnFormat, TableFormat
from credibly.tables.reading.kinds import Surprise, infer, read_as
from credibly.tables.reading.labels import read_labels
from credibly.tables.reading.options import Context, flag
from credibly.words import counted, listed, shown

_ROWS_FOR_THREADS = 500_000
_CELLS_TO_CONSOLIDATE = 5_000_000
_RESCALED = {1: "numbers were left as written", 100: "divided by 100", 0.01: "multiplied by 100"}
_MAX_SUMMED_ROWS = 20_000  # totals are typed by hand, under small tables


class Interpreter:
    """Reads each column as at fit or, failing that, as its first block suggests."""

    def __init__(self, context: Context) -> None:
        self._context, self._conventions = context, Conventions(context)
        self.format = context.like or TableFormat()
        self._known = {c.name: c for c in self.format.columns if c.kind != "empty"}
        self._fitted = set(self._known)
        self._factors: dict[str, float] = {}
        self._first_row = 1

    def frame(self, block: pa.Table) -> pd.DataFrame:
        context, options, names = self._context, self._context.options, block.column_names
        categorical = {find_column(name, names) for name in options.categorical}
        groups = {find_column(name, names) for name in options.groups}

        def parse(name: str) -> Readings | Surprise:
            if (known := self._known.get(name)) and known.kind != "text":
                return read_as(known.kind, block[name], options)
            is_text = known or name in categorical
            return None if is_text else infer(name, block[name], options, name in groups)

        parsed = thread_map(parse, names, -1 if len(block) >= _ROWS_FOR_THREADS else 1)
        self._conventions.observe(found for found in parsed if isinstance(found, Readings))
        parsed.reverse()  # each is let go once it is used, with the other convention's values
        data = {name: self._column(name, block[name], parsed.pop()) for name in names}
        if context.like is None and self._first_row == 1:
            columns = tuple(self._known.get(name) or ColumnFormat(name, "empty") for name in names)
            locale = context.separator, *self._conventions.of_file(), tuple(options.na)
            has_header, year = options.header_row != 0, options.last_year
            self.format = TableFormat(columns, *locale, has_header, context.encoding, year)
            if 5 < len(block) <= _MAX_SUMMED_ROWS and _ends_in_sums(list(data.values())):
                remedy = "If it is a row of totals, delete it or write Total in its first cell."
                context.say(f"The last row holds the sums of those above it. {remedy}", warn=True)
        self._first_row += len(block)
        return pd.DataFrame(data, copy=len(block) * len(names) <= _CELLS_TO_CONSOLIDATE)

    def _column(self, name: str, cells: Cells, found: Readings | Surprise) -> Any:
        if isinstance(found, Readings):
            try:
                return self._typed(name, cells, found)
            except DataError:
                if self._context.like is None or name in self._fitted:
                    raise
                self._known.pop(name, None)  # the model has no use for it, so it may be anything
        elif found:
            self._context.say(found[0], name, warn=found[1])
        text, column = read_labels(name, as_text(cells), self._known.get(name), self._context)
        self._settle(column)
        return text.to_pandas()

    def _settle(self, column: ColumnFormat) -> ColumnFormat:
        """How the column is read from here on."""
        name, is_late = column.name, self._first_row > 1 and self._context.like is None
        if is_late and name not in self._known and column.kind != "number":
            raise DataError(
                f"Column {shown(name)} is empty in the first {counted(self._first_row - 1, 'row')}"
                f", which decide how a large file is read, and holds {column.kind} values later. "
                f"Pass {flag('categorical', name)}, or move a row with a value to the top."
            )
        return self._known.setdefault(name, column)

    def _typed(self, name: str, cells: Cells, readings: Readings) -> np.ndarray:
        self._report_unread(name, cells, readings)
        values = readings.under(self._conventions.choose(name, readings, self._first_row))
        if np.isnan(values[0]) and np.isnan(values).all():
            is_date = readings.kind == "date"
            return np.full(len(values), np.datetime64("NaT", "us") if is_date else np.nan)
        if readings.bare:
            what = repr(readings.unit) if readings.kind == "number" else "a time zone"
            self._warn(name, f"Only some cells of {{columns}} have {what}; check the others.")
        return (self._dates if readings.kind == "date" else self._numbers)(name, values, readings)

    def _dates(self, name: str, values: np.ndarray, readings: Readings) -> np.ndarray:
        zoned = readings.unit == "UTC"
        if self._settle(ColumnFormat(name, "date", zoned=zoned)).zoned not in (zoned, None):
            self._warn(name, "A time zone came or went in {columns}. Times without count as UTC.")
        if readings.unit == "days":
            self._context.say("Read numbers in {columns} as dates (45322 is 2024-01-31).", name)
        is_future = np.fmax.reduce(values) > 1e6 * time.time()
        may_be_early = is_future and readings.text and not self._context.options.last_year
        if may_be_early and any_match(readings.text, SHORT_YEAR):
            remedy = f"Give the latest year that they can stand for with {flag('last_year')}."
            self._warn(name, f"Two-digit years put dates of {{columns}} in the future. {remedy}")
        return values.astype("datetime64[us]")

    def _numbers(self, name: str, values: np.ndarray, readings: Readings) -> np.ndarray:
        unit, size = readings.unit, _size(values)
        known = self._settle(ColumnFormat(name, "number", unit, size))
        if unit and known.unit and unit.split(",")[0] != known.unit.split(",")[0]:
            raise DataError(
                f"Column {shown(name)} was in {shown(known.unit)}, but from row "
                f"{self._first_row:,} of this file it is in {shown(unit)}. Convert it first."
            )
        if (unit == "%") != (known.unit == "%") and size:
            # 25% may have been 25 or 0.25 in the file without signs: take the one nearer in size.
            ratio, other = size / (known.size or size), 100 if unit else 0.01
            nearer = min((1, other), key=lambda divisor: abs(np.log(ratio / divisor)))
            divisor = self._factors.setdefault(name, nearer)
            values = values * 100 if divisor < 1 else values / divisor
            self._warn(name, f"Percent signs came or went in {{columns}}: {_RESCALED[divisor]}.")
        elif unit:
            self._context.say(f"Read {{columns}} as numbers, in {unit!r}.", name)
        elif readings.text and any_match(readings.text, r"^\d+[KMB]$"):
            remedy = f"If they are codes, pass {flag('categorical')}."
            self._warn(name, f"Read K, M or B in {{columns}} as 1,000, 1e6 or 1e9. {remedy}")
        if (sentinel := likely_sentinel(values)) is not None:
            remedy = f"If it stands for a missing value, pass {flag('na', f'{sentinel:.10g}')}."
            self._warn(name, f"{sentinel:.10g} lies far from the rest of {{columns}}. {remedy}")
        return _plainest(values)

    def _report_unread(self, name: str, cells: Cells, readings: Readings) -> None:
        if cells.type == TEXT and not readings.readable.all():
            # Name the less usual marks: "-" or "none" may have meant 0.
            for cell in cells.filter(~readings.readable).drop_null().unique().to_pylist():
                if is_mark(cell) and cell.strip().lower() not in ("", "na", "n/a", "nan", "null"):
                    self._context.say(f"Read {cell.strip()!r} as missing in {{columns}}.", name)
        if not (words := readings.stray_words()):
            return
        found = (
            f"Column {shown(name)} held {readings.kind}s "
            f"{'at fit' if name in self._fitted else 'so far'}, but has "
            f"{counted(len(readings.strays), 'cell')} with something else: {listed(words, 3)} "
            f"(first in row {self._first_row + readings.strays[0]:,}). Correct each, or pass "
            f"{flag('na', words[0])} if it means missing"
        )
        limit = f" {A_LIMIT}" * words[0].startswith(LIMIT_SIGNS)
        if not readings.has_few_strays:
            remedy = f", or {flag('categorical', name)} if the column is text"
            raise DataError(f"{found}{'' if name in self._fitted else remedy}.{limit}")
        self._context.say(f"{found}, as it was read here.{limit}", name, warn=True, topic="strays")

    def _warn(self, name: str, sentence: str) -> None:
        self._context.say(sentence, name, warn=True)


def _ends_in_sums(columns: list[Any]) -> bool:
    """Whether the last row is the sum of the others in two columns, or in the only one."""
    numbers = [c.astype(float) for c in columns if c.dtype.kind in "if" and np.count_nonzero(c) > 5]
    with np.errstate(all="ignore"):
        sums = [abs(np.nansum(c[:-1]) - c[-1]) < 1e-6 * abs(c[-1]) for c in numbers]
    return sum(sums) >= min(2, len(sums) or 1)


def _size(values: np.ndarray) -> float:
    sample = np.abs(values[:: len(values) // 1000 + 1].astype(float))
    sample = np.sort(sample[(sample > 1e-100) & (sample < 1e100)])
    return float(f"{sample[len(sample) // 2]:.0e}") if len(sample) else 0.0


def _plainest(values: np.ndarray) -> np.ndarray:
    """Whole numbers as integers, however the file spelled them; and never Arrow's own memory."""
    parts = (values[:64], values) if values.dtype.kind == "f" else ()
    if parts and all(((part == np.floor(part)) & (abs(part) < 2**53)).all() for part in parts):
        return values.astype(np.int64)
    return values if values.flags.writeable else values.copy()
