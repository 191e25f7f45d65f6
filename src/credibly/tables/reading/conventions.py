"""Decide a column's decimal mark, or whether its dates put the day or the month first."""

from collections.abc import Iterable

from credibly.errors import DataError
from credibly.tables.reading.cells import Block
from credibly.tables.reading.formats import TableFormat
from credibly.tables.reading.numbers import DECIMAL_MARKS, looks_grouped
from credibly.tables.reading.options import ReadOptions, flag
from credibly.tables.reading.readings import Readings
from credibly.tables.reading.remarks import Remarks
from credibly.words import shown

_WORDS = {
    "number": ("a decimal point", "a decimal comma"),
    "date": ("the day first", "the month first"),
}
_FLAGS = {
    "number": "--decimal point or --decimal comma (decimal='.' or ',')",
    "date": flag("day_first"),
}


class Conventions:
    """The conventions of one input, held from its first block to its last.

    An ambiguous cell follows the first of these that says anything: the user's option, its own
    column, the file's other columns, the file that the model was fitted on, and firm custom.
    """

    def __init__(self, options: ReadOptions, like: TableFormat | None, remarks: Remarks) -> None:
        self._given = _as_conventions(options.decimal, options.day_first)
        self._like = like
        self._remarks = remarks
        self._separator: str | None = None
        self._evidence: dict[str, set[int]] = {"number": set(), "date": set()}
        self._assumed: dict[str, set[int]] = {"number": set(), "date": set()}
        self._chosen: dict[str, int] = {}

    @property
    def decimal(self) -> str | None:
        convention = self._of_file("number")
        return None if convention is None else DECIMAL_MARKS[convention]

    @property
    def day_first(self) -> bool | None:
        convention = self._of_file("date")
        return None if convention is None else convention == 0

    def observe(self, block: Block, columns: Iterable[Readings]) -> None:
        """Take in the evidence of all of a block's columns, before any of them is decided."""
        self._separator = block.separator
        if block.has_points:
            self._evidence["number"].add(0)
        for readings in columns:
            self._evidence[readings.kind] |= readings.evidence

    def choose(self, name: str, readings: Readings, first_row: int) -> int:
        """The convention for the column's ambiguous cells; a DataError if nothing settles it."""
        kind, evidence = readings.kind, readings.evidence
        if not evidence and not len(readings.ambiguous):
            return 0

        def example(rows: Iterable[int]) -> str:
            row = next(iter(rows))
            return f"{shown(readings.cell(row))} (row {first_row + row:,})"

        given, earlier = self._given[kind], self._chosen.get(name)
        if given is not None:
            # One option serves all columns, so it yields to a column that is plainly the other way.
            outvoted = len(readings.witnesses[1 - given]) > len(readings.ambiguous)
            chosen = 1 - given if evidence == {1 - given} and outvoted else given
            chosen = chosen if earlier is None else earlier
        elif earlier is not None:
            if evidence == {1 - earlier} or (1 - earlier in evidence and len(readings.ambiguous)):
                rows = readings.witnesses[1 - earlier]
                raise DataError(
                    f"Column {shown(name)} was read with {_WORDS[kind][earlier]}, but "
                    f"{example(rows) if len(rows) else f'from row {first_row:,} it'} has "
                    f"{_WORDS[kind][1 - earlier]}. Correct the file, or pass {_FLAGS[kind]}."
                )
            chosen = earlier
        elif len(evidence) == 2 and len(readings.ambiguous):
            raise DataError(
                f"Column {shown(name)} has both {example(readings.witnesses[0])} and "
                f"{example(readings.witnesses[1])}, so {example(readings.ambiguous)} can be read "
                f"in two ways. Correct the file, or pass {_FLAGS[kind]}."
            )
        elif evidence:
            chosen = max(evidence, key=lambda convention: len(readings.witnesses[convention]))
        elif (assumed := self._assume(readings)) is not None:
            chosen = assumed
            self._assumed[kind].add(chosen)
        else:
            raise DataError(
                f"In column {shown(name)}, {example(readings.ambiguous)} can be read with "
                f"{' or with '.join(_WORDS[kind])}, and nothing in the file says which. "
                f"Pass {_FLAGS[kind]}."
            )

        if 1 - chosen in evidence:
            mix = " and some with ".join(_WORDS[kind])
            self._remarks.about(
                name, f"Some cells of {{columns}} are written with {mix}.", warn=True
            )
        elif kind == "date" or chosen == 1:
            self._remarks.about(name, f"Read {{columns}} with {_WORDS[kind][chosen]}.")
        elif len(readings.ambiguous) and "," in readings.cell(readings.ambiguous[0]):
            self._remarks.about(name, "Read the commas in {columns} as thousands marks.")
        self._chosen[name] = chosen
        return chosen

    def _of_file(self, kind: str) -> int | None:
        if self._given[kind] is not None:
            return self._given[kind]
        seen = self._evidence[kind] or self._assumed[kind]
        return next(iter(seen)) if len(seen) == 1 else None

    def _assume(self, readings: Readings) -> int | None:
        kind, cell = readings.kind, readings.cell(readings.ambiguous[0])
        if len(self._evidence[kind]) == 1:
            return next(iter(self._evidence[kind]))
        if kind == "date" and cell[:3].count("."):
            return 0  # no country writes month.day.year
        at_fit = self._at_fit(kind)
        fitted_with_commas = kind == "number" and self._like and self._like.decimal == ","
        if fitted_with_commas and "." in cell and (at_fit is None or self._separator == ","):
            return None  # custom says a decimal point, and the fitted file says thousands
        if at_fit is not None:
            return at_fit
        if kind == "date" or self._separator == ";":
            return None
        if "," in cell:
            return 0 if looks_grouped(readings) else None
        return None if looks_grouped(readings) else 0

    def _at_fit(self, kind: str) -> int | None:
        """The fitted file's convention, unless this file shows signs of another locale."""
        if self._like is None or self._like.separator != self._separator:
            return None
        at_fit = _as_conventions(self._like.decimal, self._like.day_first)
        for other, convention in at_fit.items():
            if convention is not None and self._evidence[other] == {1 - convention}:
                return None
        return at_fit[kind]


def _as_conventions(decimal: str | None, day_first: bool | None) -> dict[str, int | None]:
    return {
        "number": None if decimal is None else DECIMAL_MARKS.index(decimal),
        "date": None if day_first is None else int(not day_first),
    }
