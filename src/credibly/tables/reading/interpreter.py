"""Turn blocks of raw cells into typed columns, all read the same way."""

import re
import time
from collections.abc import Sequence
from functools import reduce
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from credibly.errors import DataError
from credibly.runtime import thread_map
from credibly.tables.cells import A_LIMIT
from credibly.tables.marks import LIMIT, is_mark
from credibly.tables.names import find_column, name_key
from credibly.tables.reading.cells import TEXT, Cells, any_match, as_text, matches
from credibly.tables.reading.codes import codes_beyond, likely_codes
from credibly.tables.reading.conventions import Conventions, Readings
from credibly.tables.reading.dates import SHORT_YEAR, as_times
from credibly.tables.reading.formats import ColumnFormat, TableFormat
from credibly.tables.reading.kinds import Text, infer, read_as
from credibly.tables.reading.labels import read_category, read_labels
from credibly.tables.reading.numbers import has_unit
from credibly.tables.reading.options import Context, ReadOptions, flag, refusal_of_codes
from credibly.tables.reading.totals import SUBTOTAL, Totals, subtotals_by_label
from credibly.words import counted, listed, shown

_ROWS_FOR_THREADS = 500_000
_CELLS_TO_CONSOLIDATE = 5_000_000
_RESCALED = {1: "numbers were left as written", 100: "divided by 100", 0.01: "multiplied by 100"}
_NEAR_IN_SIZE = 5  # a ratio. At 10, a number is as near to a percentage as to a fraction.
_YEAR = 365.25 * 86_400e6  # in microseconds
_YEARS_PLANNED = 5  # how far ahead a date may lie, and be taken for a due date or a forecast's
_FRACTION = r"^0?[.,]\d*[1-9]0*$"
_BIRTH = re.compile(r"(?i)birth|born|(^|[\W_])dob|geb|naiss|nacim")

Values: TypeAlias = np.ndarray | pd.Series | pd.Categorical
Parsed: TypeAlias = dict[str, Readings | Text]


class Interpreter:
    """Reads each column as at fit or, failing that, as its first block suggests."""

    def __init__(self, context: Context) -> None:
        self._context, self._conventions = context, Conventions(context)
        self.format = context.like or TableFormat()
        self._known = {c.name: c for c in self.format.columns if c.kind != "empty"}
        self._fitted = set(self._known)
        self._divisors: dict[str, float] = {}  # of columns that gained or lost percent signs
        self._samples: dict[str, np.ndarray] = {}  # of each column's first values
        self._totals = Totals()
        self._first_row = 1

    def frame(self, block: pa.Table) -> tuple[pd.DataFrame, pa.Table]:
        """The block's rows of data, interpreted and as they stand."""
        context, options, names = self._context, self._context.options, block.column_names
        parsed = self._parsed(block)
        if options.totals != "keep" and (totals := self._totals_in(block, parsed)).any():
            block = block.filter(~totals)
            parsed = self._parsed(block)  # since their labels may have made a column text
        second_header = _row_of_names({n: p for n, p in parsed.items() if context.needs(n)})
        data, refusals = {}, {}
        for name in names:  # each is let go once it is used, with the other convention's values
            try:
                data[name] = self._column(name, block[name], parsed.pop(name))
            except DataError as refusal:
                if context.needs(name):
                    refusals[name] = refusal
                else:
                    data[name] = as_text(block[name]).to_pandas()
        if refusals:
            raise self._refusal(refusals)
        if second_header is not None and self._first_row + second_header > 1:
            raise DataError(
                f"Row {self._first_row + second_header:,} has words in all columns of numbers and "
                "dates, as if a second table began there. Save each table on its own; or if the "
                f"words mean missing, name each with {flag('na')}."
            )
        if context.like is None and self._first_row == 1:
            self.format = self._format_of(names)
        self._first_row += len(block)
        return pd.DataFrame(data, copy=len(block) * len(names) <= _CELLS_TO_CONSOLIDATE), block

    def _format_of(self, names: list[str]) -> TableFormat:
        options, (decimal, day_first) = self._context.options, self._conventions.of_file()
        return TableFormat(
            columns=tuple(self._known.get(name) or ColumnFormat(name, "empty") for name in names),
            separator=self._context.separator,
            decimal=decimal,
            day_first=day_first,
            na=tuple(options.na),
            has_header=options.header_row != 0,
            encoding=self._context.encoding,
            last_year=options.last_year,
            not_na=tuple(options.not_na),
            totals=options.totals,
        )

    def _parsed(self, block: pa.Table) -> Parsed:
        options, names = self._context.options, block.column_names
        categorical = {find_column(name, names) for name in options.categorical}
        groups = {find_column(name, names) for name in options.groups}

        def parse(name: str) -> Readings | Text:
            if (known := self._known.get(name)) and known.kind != "text":
                return read_as(name, known.kind, block[name], options)
            is_text = known or name in categorical
            return Text() if is_text else infer(name, block[name], options, name in groups)

        parsed = thread_map(parse, names, -1 if len(block) >= _ROWS_FOR_THREADS else 1)
        self._conventions.observe(column for column in parsed if isinstance(column, Readings))
        return dict(zip(names, parsed, strict=True))

    def _totals_in(self, block: pa.Table, parsed: Parsed) -> np.ndarray:
        convention = int(self._conventions.of_file()[0] == ",")
        numbers = (
            (name, readings.under(convention))
            for name, readings in parsed.items()
            if isinstance(readings, Readings) and readings.kind == "number"
        )
        totals = self._totals.find(block, numbers)
        levels = (level for column in self._known.values() for level in column.spellings)
        if not any(re.match(SUBTOTAL, level) for level in levels):
            called, is_sure = subtotals_by_label(block, totals)
            if not is_sure and self._context.options.totals != "drop":
                raise DataError(
                    f"Row {self._first_row + called.argmax():,} is called a subtotal, but does not "
                    f"add up other rows. If such rows are data, pass {flag('totals', 'keep')}; if "
                    f"they are not, {flag('totals', 'drop')}."
                )
            totals |= called
        if totals.all():
            return ~totals
        if totals.any():
            self._context.say(
                f"Skipped {counted(int(totals.sum()), 'row')} of totals (first in row "
                f"{self._first_row + totals.argmax():,}); {flag('totals', 'keep')} keeps them.",
                topic="totals",
            )
        return totals

    def _refusal(self, refusals: dict[str, DataError]) -> DataError:
        first, *others = refusals
        sentences = [str(refusals[first])]
        if others:
            sentences.append(f"Other columns are in doubt too: {listed(others)}.")
        if self._context.like is None and self._context.options.used is None:
            sentences.append(f"A column that is not needed can be left out with {flag('drop')}.")
        return DataError(" ".join(sentences))

    def _column(self, name: str, cells: Cells, parsed: Readings | Text) -> Values:
        if isinstance(parsed, Readings):
            return self._typed(name, cells, parsed)
        context, known = self._context, self._known.get(name)
        if parsed.reason:
            context.say(parsed.reason, name, warn=parsed.is_doubtful)
        if (declared := context.declared.get(name_key(name))) and declared.levels:
            values, column = read_category(name, as_text(cells), declared, known, context)
        else:
            text, column = read_labels(name, as_text(cells), known, context)
            values = text.to_pandas()
        self._settle(column)
        return values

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

    def _typed(self, name: str, cells: Cells, readings: Readings) -> Values:
        self._report_unread(name, cells, readings)
        values = readings.under(self._conventions.choose(name, readings, self._first_row))
        if np.isnan(values[0]) and np.isnan(values).all():
            zone = self._known[name].zone if name in self._known else ""
            return as_times(values, readings, zone) if readings.kind == "date" else values.copy()
        self._refuse_codes(name, values, readings.kind)
        if readings.bare:
            if readings.unit == "%" and any_match(readings.text, _FRACTION):
                raise DataError(
                    f"Column {shown(name)} has percentages such as 25% and fractions such as 0.25, "
                    "which may be the same. Write them one way, or pass "
                    f"{flag('categorical', name)} to get the cells as text."
                )
            what = repr(readings.unit) if readings.kind == "number" else "a time zone"
            self._warn(name, f"Only some cells of {{columns}} have {what}; check the others.")
        return (self._dates if readings.kind == "date" else self._numbers)(name, values, readings)

    def _refuse_codes(self, name: str, values: np.ndarray, kind: str) -> None:
        options, earlier = self._context.options, self._samples.get(name, values[:0])
        if name not in self._samples and not self._context.whole:
            self._samples[name] = values[:: len(values) // 1000 + 1].copy()
        codes = likely_codes(values, earlier, kind)
        if not codes and name in options.ranges:
            codes = codes_beyond(values, *options.ranges[name])
        if not codes:
            return
        is_group = name_key(name) in map(name_key, options.groups)
        real = pa.chunked_array([options.marks(name, missing=False)], TEXT)
        meant = read_as(name, kind, pa.chunked_array([codes], TEXT), ReadOptions()).under(0)
        is_real = np.isin(meant, read_as(name, kind, real, ReadOptions()).under(0))
        codes = [code for code, settled in zip(codes, is_real, strict=True) if not settled]
        if codes and not is_group and self._context.needs(name):
            fact = f"holds {' and '.join(codes)}, far from its other values"
            raise refusal_of_codes(name, fact, codes)

    def _dates(self, name: str, values: np.ndarray, readings: Readings) -> Values:
        zoned = readings.unit == "UTC"
        known = self._settle(ColumnFormat(name, "date", zoned=zoned, zone=readings.zone))
        if known.zoned not in (zoned, None):
            self._warn(name, "A time zone came or went in {columns}. Times without count as UTC.")
        if readings.unit == "days":
            self._context.say("Read numbers in {columns} as dates (45322 is 2024-01-31).", name)
        if readings.text and not self._context.options.last_year:
            _refuse_next_century(name, values, readings.text)
        return as_times(values, readings, known.zone)

    def _numbers(self, name: str, values: np.ndarray, readings: Readings) -> np.ndarray:
        unit, size = readings.unit, _size(values)
        known = self._settle(ColumnFormat(name, "number", unit, size))
        if unit and known.unit and unit.split(",")[0] != known.unit.split(",")[0]:
            raise DataError(
                f"Column {shown(name)} was in {shown(known.unit)}, but from row "
                f"{self._first_row:,} of this file it is in {shown(unit)}. Convert it first."
            )
        if (unit == "%") != (known.unit == "%") and size:
            if name not in self._divisors:
                self._divisors[name] = _percent_divisor(name, size / (known.size or size), unit)
            divisor = self._divisors[name]
            values = values * 100 if divisor < 1 else values / divisor
            self._warn(name, f"Percent signs came or went in {{columns}}: {_RESCALED[divisor]}.")
        elif unit:
            self._context.say(f"Read {{columns}} as numbers, in {unit!r}.", name)
        elif readings.text and any_match(readings.text, r"^\d+[KMB]$"):
            remedy = f"If they are codes, pass {flag('categorical')}."
            self._warn(name, f"Read K, M or B in {{columns}} as 1,000, 1e6 or 1e9. {remedy}")
        return _plainest(values)

    def _report_unread(self, name: str, cells: Cells, readings: Readings) -> None:
        unread = []
        if cells.type == TEXT and not readings.readable.all():
            texts = pc.utf8_trim_whitespace(cells.filter(~readings.readable)).drop_null().unique()
            marks = self._context.options.marks(name)
            unread = [text for text in texts.to_pylist() if text not in marks]
        if readings.kind == "number":
            _refuse_measurements(name, unread, readings.unit)
        # Name the less usual marks: "-" or "none" may have meant 0.
        for mark in dict.fromkeys(map(str.lower, filter(is_mark, unread))):
            if mark not in ("", "na", "n/a", "nan", "null"):
                self._context.say(f"Read {mark!r} as missing in {{columns}}.", name)
        if not (words := readings.stray_words()):
            return
        cells_of = f"{counted(len(readings.strays), 'cell')} with something else"
        first = f"(first in row {self._first_row + readings.strays[0]:,})"
        if not readings.has_few_strays:
            held, remedy = f"held {readings.kind}s at fit", ""
            if name not in self._fitted:
                held = f"holds {readings.kind}s"
                remedy = f", or {flag('categorical', name)} if the column is text"
            raise DataError(
                f"Column {shown(name)} {held}, but has {cells_of}: {listed(words, 3)} {first}. "
                f"Correct each, or pass {flag('na', *words[:3])} for what means missing{remedy}."
            )
        self._context.say(
            f"Column {shown(name)} holds {readings.kind}s, but has {cells_of} {first}, read as "
            f"missing. Correct each, or name it with {flag('na')} if it means missing.",
            name,
            warn=True,
            topic="strays",
        )

    def _warn(self, name: str, sentence: str) -> None:
        self._context.say(sentence, name, warn=True)


def _row_of_names(parsed: Parsed) -> int | None:
    """The first row with several words, and no value, in the columns of numbers and dates."""
    typed = [readings for readings in parsed.values() if isinstance(readings, Readings)]
    worded = [readings for readings in typed if len(readings.strays)]
    for row in reduce(np.intersect1d, (r.strays for r in worded)) if len(worded) > 1 else ():
        is_varied = len({readings.cell(row) for readings in worded}) > 1
        if is_varied and not any(readings.readable[row] for readings in typed):
            return int(row)
    return None


def _percent_divisor(name: str, ratio: float, unit: str) -> float:
    """25% may be 25 or 0.25 in the file without signs. `ratio` is this size over the fitted one."""
    for divisor in (1, 100 if unit else 0.01):
        if 1 / _NEAR_IN_SIZE < ratio / divisor < _NEAR_IN_SIZE:
            return divisor
    raise DataError(
        f"Column {shown(name)} has {'gained' if unit else 'lost'} percent signs since the fit, and "
        f"25% may stand for 25 or for 0.25. Write it {'without' if unit else 'with'} them."
    )


def _refuse_measurements(name: str, unread: Sequence[str], unit: str) -> None:
    """Cells that are unread because of their size, such as <0.5 or 300 g, can't count as gaps."""
    if limits := [cell for cell in unread if re.search(LIMIT, cell)]:
        raise DataError(
            f"Column {shown(name)} holds numbers, but also limits: {listed(limits, 3)}. {A_LIMIT} "
            f"To get the cells as text, pass {flag('categorical', name)}; if they only mean "
            f"missing, {flag('na', *limits[:3])}."
        )
    if unit and (others := [cell for cell in unread if has_unit(cell)]):
        raise DataError(
            f"Column {shown(name)} is in {shown(unit)}, but also holds {listed(others, 3)}. "
            f"Convert them or, to leave them out, pass {flag('na', *others[:3])}."
        )


def _refuse_next_century(name: str, values: np.ndarray, text: Cells) -> None:
    now = 1e6 * time.time()
    if not (future := values > now).any():
        return
    future &= matches(text, SHORT_YEAR)
    latest = np.argmax(np.where(future, values, now))
    is_planned = values[latest] < min(now + _YEARS_PLANNED * _YEAR, np.nanmin(values) + 50 * _YEAR)
    if future.any() and (_BIRTH.search(name) or not is_planned):
        year = np.datetime64(int(values[latest]), "us").item().year
        this_year = time.gmtime().tm_year
        raise DataError(
            f"Column {shown(name)} has years of two digits, and {shown(text[latest].as_py())} may "
            f"be in {year - 100} or in {year}. Give the latest year that they can stand for: "
            f"{flag('last_year', this_year)} for the past, or {flag('last_year', year)}."
        )


def _size(values: np.ndarray) -> float:
    """Their geometric mean, to one digit."""
    sample = np.abs(values[:: len(values) // 1000 + 1].astype(float))
    sample = sample[(sample > 1e-100) & (sample < 1e100)]
    return float(f"{np.exp(np.log(sample).mean()):.0e}") if len(sample) else 0.0


def _plainest(values: np.ndarray) -> np.ndarray:
    """Whole numbers as integers, however the file spelled them; and never Arrow's own memory."""
    parts = (values[:64], values) if values.dtype.kind == "f" else ()
    if parts and all(((part == np.floor(part)) & (abs(part) < 2**53)).all() for part in parts):
        return values.astype(np.int64)
    return values if values.flags.writeable else values.copy()
