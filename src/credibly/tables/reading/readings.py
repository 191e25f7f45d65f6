"""Cells that can be read in two ways: 1,234 by its decimal mark, and 03/04/2020 by its order."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from credibly.tables.reading.cells import Cells, as_mask

# Words in up to this share of a column's cells are slips; more, and the column is text.
STRAY_SHARE = 0.05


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

    @cached_property
    def readable(self) -> np.ndarray:
        return ~(np.isnan(self.values[0]) & np.isnan(self.values[-1]))

    @cached_property
    def strays(self) -> np.ndarray:
        """The rows whose cell is neither missing nor readable."""
        if self.text is None:
            return np.empty(0, int)
        return np.flatnonzero(as_mask(self.text.is_valid()) & ~self.readable)

    @cached_property
    def ambiguous(self) -> np.ndarray:
        """The rows that both conventions can read, with different results."""
        first, second = self._both
        return np.flatnonzero((first < second) | (first > second))

    @cached_property
    def witnesses(self) -> tuple[np.ndarray, ...]:
        """For each convention, the rows that it alone can read."""
        first, second = map(np.isnan, self._both)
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

    @property
    def _both(self) -> tuple[np.ndarray, ...]:
        return self.values if len(self.values) == 2 else (np.empty(0), np.empty(0))

    def cell(self, row: int) -> str:
        return "" if self.text is None else self.text[int(row)].as_py() or ""

    def stray_words(self) -> list[str]:
        return list(dict.fromkeys(map(self.cell, self.strays[:1000])))

    def under(self, convention: int) -> np.ndarray:
        """The values, with `convention` deciding the ambiguous cells."""
        if len(self.values) == 1:
            return self.values[0]
        chosen = self.values[convention]
        return np.where(np.isnan(chosen), self.values[1 - convention], chosen)
