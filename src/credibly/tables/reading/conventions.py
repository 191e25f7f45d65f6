"""Decide a column's decimal mark, or whether its dates put the day or the month first."""

from collections.abc import Iterable

import numpy as np

from credibly.errors import DataError
from credibly.tables.reading.context import Context
from credibly.tables.reading.formats import TableFormat
from credibly.tables.reading.numbers import DECIMAL_MARKS
from credibly.tables.reading.options import ReadOptions, flag
from credibly.tables.reading.readings import STRAY_SHARE, Readings
from credibly.words import shown

_WORDS = {
    "number": ("a decimal point", "a decimal comma"),
    "date": ("the day first", "the month first"),
}
_FLAGS = {"number": "--decimal point or --decimal comma (decimal=)", "date": flag("day_first")}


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
            return DataError(
                f"In column {shown(name)}, {cell or 'a later row'} {reason}. Pass {_FLAGS[kind]}."
            )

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
    return {
        "number": set() if source.decimal is None else {DECIMAL_MARKS.index(source.decimal)},
        "date": set() if source.day_first is None else {int(not source.day_first)},
    }
