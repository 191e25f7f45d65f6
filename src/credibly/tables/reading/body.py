"""Take out of a table's blocks the rows and columns that are not data."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from credibly.errors import DataError
from credibly.tables.reading.cells import TEXT, Cells, as_mask, as_text
from credibly.tables.reading.context import Context
from credibly.tables.reading.layout import JUDGED_COLUMNS, Layout, footer_start, total_label
from credibly.tables.reading.names import distinct_names
from credibly.tables.reading.options import flag
from credibly.words import counted, shown

_MAX_FOOTER_ROWS = 1024


class Body:
    """Drops empty rows, repeats of the header, footers, and empty columns that have no name."""

    def __init__(self, layout: Layout, context: Context) -> None:
        self._layout, self._context = layout, context
        # A file saved twice, with two separators, has a run of the second one after each line.
        *others, last = layout.header
        self._padding = last[-1:] if last.endswith((",", ";")) else ""
        self.names = distinct_names([*others, last.rstrip(self._padding)], context)
        self.end = 0  # how many rows of the latest block stood above the footer
        self._dropped: set[int] | None = None

    def trimmed(self, columns: list[Cells], *, is_last: bool) -> pa.Table:
        if self._padding and columns[-1].type == TEXT:
            columns = [*columns[:-1], pc.utf8_rtrim(columns[-1], self._padding)]
        block, empty = pa.table(columns, self.names), empty_rows(columns)
        self.end = self._end(block, np.flatnonzero(~empty)) if is_last else len(block)
        block, empty = block[: self.end], empty[: self.end]
        # In one column of rows to predict, an empty line is a row whose only cell is missing.
        if empty.any() and (len(self.names) > 1 or self._context.like is None):
            self._context.say(f"Skipped {counted(int(empty.sum()), 'empty row')}.", topic="gaps")
            block = block.filter(~empty)
        block = self._without_repeats(block)
        return self._without_unnamed(block) if len(block) else block

    def _without_repeats(self, block: pa.Table) -> pa.Table:
        """Files joined end to end repeat their header."""
        named = [pair for pair in zip(self._layout.header, block.columns, strict=True) if pair[0]]
        if not named or len(self.names) == 1 or any(cells.type != TEXT for _, cells in named):
            return block
        repeats = np.ones(len(block), bool)
        for name, cells in named:
            if not (repeats := repeats & as_mask(pc.equal(cells, name))).any():
                return block
        self._context.say("Skipped rows that repeat the header.")
        return block.filter(~repeats)

    def _end(self, block: pa.Table, filled: np.ndarray) -> int:
        """The number of rows above the footer and the totals."""
        shape, end = self._layout.shape, int(filled[-1]) + 1 if len(filled) else 0
        top = max(0, end - _MAX_FOOTER_ROWS)
        last = [as_text(cells[top:end]).fill_null("") for cells in block.columns[:JUDGED_COLUMNS]]
        rows = list(zip(*(cells.to_pylist() for cells in last), strict=True))
        filled = filled[filled < top + footer_start(rows, shape, self._context)]
        while len(filled) > 2 and filled[-1] >= top:
            if (at := total_label(row := rows[filled[-1] - top], shape)) is None:
                break
            if pc.sum(pc.equal(as_text(block[at]), row[at])).as_py() > 1:
                break  # a category like any other
            self._context.say(f"Skipped the closing row {shown(row[at].strip())}.")
            filled = filled[:-1]
        return int(filled[-1]) + 1 if len(filled) else 0

    def _without_unnamed(self, block: pa.Table) -> pa.Table:
        unnamed = [position for position, name in enumerate(self._layout.header) if not name]
        empty = {position for position in unnamed if empty_rows([block[position]]).all()}
        self._dropped = empty if self._dropped is None else self._dropped
        if late := self._dropped - empty:
            raise DataError(
                f"Column {min(late) + 1} has no name and starts empty, but has values later. Give "
                f"it a name in the header, or check {flag('separator')}."
            )
        return block.select([at for at in range(len(self.names)) if at not in self._dropped])


def empty_rows(columns: list[Cells]) -> np.ndarray:
    empty = np.ones(len(columns[0]), bool)
    # Typed columns go first: they know their nulls, and one full column ends the search.
    for cells in sorted(columns, key=lambda cells: cells.type == TEXT):
        if not empty.any():
            break
        cells = cells if empty.all() else cells.filter(empty)
        blank = cells.type == TEXT and pc.match_substring_regex(cells, r"^[\s,;\x{a0}\x1a]*$")
        empty[empty] = as_mask(blank or cells.is_null())
    return empty
