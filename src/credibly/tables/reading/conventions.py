"""Cells that can be read in two ways: 1,234 by its decimal mark, and 03/04/2020 by its order."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from credibly.errors import DataError
from credibly.tables.reading.cells import Cells, as_mask
from credibly.tables.reading.formats import TableFormat
from credibly.tables.reading.options import Context, ReadOptions, flag
from credibly.words import shown

# Words in up to this share of a column's cells are slips; more, and the column is text.
STRAY_SHARE = 0.05
DECIMAL_MARKS = (".", ",")
_WORDS = {"number": ("a decimal point", "a decimal comma"), "date": ("days first", "months first")}
_FLAGS = {"number": "decimal (--decimal point or --decimal comma)", "date": flag("day_first")}


@dataclass(frozen=True)
class Readings:
    """A column read as numbers or as dates (microseconds since 1970), under both conventions.

    Convention 0 is the decimal point, or the day first; 1 is the decimal comma, or the month first.
    """

    kind: str
    values: tuple[np.ndarray, ...]  # under each, NaN where unreadable; one array if beyond doubt
    text: Cells | None = None  # null where missing; None if every cell was read
    proven: int | None = None  # the convention that a single array depended on
    unit: str = ""  # the sign or word beside the numbers; "UTC" for times that had a zone
    bare: bool = False  # some cells have that unit, and some have none
    zone: str = ""  # of times: "" for UTC or none, and "UTC" for several
    offsets: np.ndarray | None = None  # of times in several zones: the minutes ahead of UTC

    @cached_property
    def readable(self) -> np.ndarray:
        return ~(np.isnan(self.values[0]) & np.isnan(self.values[-1]))

    @cached_property
    def strays(self) -> np.ndarray:
        """The rows whose cell is neither missing nor readable."""
        return np.flatnonzero(as_mask(self.text.is_valid()) & ~self.readable if self.text else [])

    @cached_property
    def ambiguous(self) -> np.ndarray:
        """The rows that both conventions can read, with different results."""
        first, *second = self.values
        return np.flatnonzero((first < second[0]) | (first > second[0]) if second else [])

    @cached_property
    def witnesses(self) -> tuple[np.ndarray, ...]:
        """For each convention, the rows that it alone can read."""
        first, second = np.isnan(self.values if len(self.values) == 2 else ([], []))
        return np.flatnonzero(second & ~first), np.flatnonzero(first & ~second)

    @property
    def evidence(self) -> set[int]:
        """The conventions that some cell needs."""
        return {c for c, rows in enumerate(self.witnesses) if len(rows) or c == self.proven}

    @property
    def stray_share(self) -> float:
        strays = len(self.strays)
        return strays / (strays + int(self.readable.sum())) if strays else 0.0

    @property
    def has_few_strays(self) -> bool:
        return self.stray_share <= (0.2 if len(self.strays) == 1 else STRAY_SHARE)

    def cell(self, row: int) -> str:
        return "" if self.text is None else self.text[int(row)].as_py() or ""

    def stray_words(self) -> list[str]:
        return list(dict.fromkeys(map(self.cell, self.strays[:1000])))

    def under(self, convention: int) -> np.ndarray:
        """The values, with `convention` deciding the ambiguous cells."""
        chosen, *other = self.values[::-1] if convention else self.values
        return np.where(np.isnan(chosen), other[0], chosen) if other else chosen


class Conventions:
    """The conventions of one input, held from its first block to its last.

    An ambiguous cell follows the first of these that says anything: the user's option, its own
    column, the file's other columns, the file that the model was fitted on, and firm custom.
    """

    def __init__(self, context: Context) -> None:
        self._context, self._given = context, _stated(context.options)
        self._evidence: dict[str, set[int]] = {"number": set(), "date": set()}
        self._assumed: dict[str, set[int]] = {"number": set(), "date": set()}
        self._chosen: dict[str, int] = {}

    def of_file(self) -> tuple[str | None, bool | None]:
        """The decimal mark and whether the day is first, each if the whole file agrees on it."""
        number, date = (self._given[k] or self._evidence[k] or self._assumed[k] for k in _WORDS)
        decimal = DECIMAL_MARKS[min(number)] if len(number) == 1 else None
        return decimal, date == {0} if len(date) == 1 else None

    def observe(self, columns: Iterable[Readings]) -> None:
        """Take in the evidence of all of a block's columns, before any of them is decided."""
        self._evidence["number"] |= {0} if self._context.has_points else set()
        for readings in columns:
            self._evidence[readings.kind] |= readings.evidence

    def choose(self, name: str, readings: Readings, first_row: int) -> int:
        """The convention for the column's ambiguous cells; a DataError if nothing settles it."""
        kind, evidence, ambiguous = readings.kind, readings.evidence, readings.ambiguous
        if not evidence and not len(ambiguous):
            return 0

        def refusal(rows: np.ndarray, reason: str) -> DataError:
            cell = len(rows) and f"{shown(readings.cell(rows[0]))} (row {first_row + rows[0]:,})"
            where = f"In column {shown(name)}, {cell or 'a later row'}"
            return DataError(f"{where} {reason}. Pass {_FLAGS[kind]}.")

        words, chosen = _WORDS[kind], self._chosen.get(name)
        if chosen is not None:
            is_contradicted = 1 - chosen in evidence and (len(evidence) == 1 or len(ambiguous))
            if is_contradicted and not self._given[kind]:
                reason = f"has {words[1 - chosen]}, but earlier rows have {words[chosen]}"
                raise refusal(readings.witnesses[1 - chosen], reason)
        elif self._given[kind]:
            # One option serves all columns, so it yields to a column that is plainly the other way.
            other = 1 - min(self._given[kind])
            outvoted = evidence == {other} and len(readings.witnesses[other]) > len(ambiguous)
            chosen = other if outvoted else 1 - other
        elif len(evidence) == 1 or (evidence and not len(ambiguous)):
            chosen = max(evidence, key=lambda convention: len(readings.witnesses[convention]))
        elif not evidence and (chosen := self._assume(readings)) is not None:
            self._assumed[kind].add(chosen)
        else:
            why = "the column has both" if evidence else "nothing in the file says which"
            raise refusal(ambiguous, f"can be read with {' or with '.join(words)}, and {why}")

        if 1 - chosen in evidence:
            mix = " and some with ".join(words)
            self._context.say(f"Some cells of {{columns}} are written with {mix}.", name, warn=True)
        elif kind == "date" or chosen == 1:
            self._context.say(f"Read {{columns}} with {words[chosen]}.", name)
        elif len(ambiguous) and "," in readings.cell(ambiguous[0]):
            self._context.say("Read the commas in {columns} as thousands marks.", name)
        self._chosen[name] = chosen
        return chosen

    def _assume(self, readings: Readings) -> int | None:
        kind, cell = readings.kind, readings.cell(readings.ambiguous[0])
        if len(self._evidence[kind]) == 1:
            return min(self._evidence[kind])
        if kind == "date" and "." in cell[:3]:
            return 0  # no country writes month.day.year
        like, separator = self._context.like or TableFormat(), self._context.separator
        at_fit = _stated(like)
        is_same_locale = like.separator == separator and not any(
            at_fit[k] and self._evidence[k] and not at_fit[k] & self._evidence[k] for k in _WORDS
        )
        is_settled = is_same_locale and at_fit[kind]
        if kind == "number" and like.decimal == "," and "." in cell:
            # Custom says a decimal point, and the fitted file says thousands.
            return 1 if is_settled and separator != "," else None
        if is_settled:
            return min(at_fit[kind])
        if kind == "date" or separator == ";":
            return None
        # Whole numbers like 950 stand beside 1,234 if the mark is one of thousands.
        first, second = readings.values
        whole = np.count_nonzero((first == second) & (abs(first) >= 100) & (abs(first) < 1000))
        is_grouped = whole >= max(2, STRAY_SHARE * len(readings.ambiguous))
        return 0 if is_grouped == ("," in cell) else None


def _stated(source: ReadOptions | TableFormat) -> dict[str, set[int]]:
    number = set() if source.decimal is None else {DECIMAL_MARKS.index(source.decimal)}
    return {"number": number, "date": set() if source.day_first is None else {1 - source.day_first}}
