"""Take out of a table's blocks the rows and columns that are not data."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from credibly.errors import DataError
from credibly.tables.reading.cells import Block, Cells, Request, as_mask, try_cast
from credibly.tables.reading.layout import Layout, footer_start, is_body, total_label
from credibly.tables.reading.missing import MARKS, without_marks
from credibly.tables.reading.names import distinct_names
from credibly.tables.reading.options import flag
from credibly.words import counted, shown

_BLANK = r"^[\s,;\x{a0}\x1a]*$"
_MAX_FOOTER_ROWS = 1024
_MAX_SUMMED_ROWS = 20_000  # totals are typed by hand, under small tables


class Body:
    """Drops empty rows, repeats of the header, footers, and empty columns that have no name."""

    def __init__(self, layout: Layout, request: Request) -> None:
        self._layout, self._request = layout, request
        # A file saved twice, with two separators, has a run of the second one after each line.
        *others, last = layout.header
        self._padding = last[-1:] if last.endswith((",", ";")) else ""
        self.names = distinct_names([*others, last.rstrip(self._padding)], request.remarks)
        self.end = 0  # how many rows of the latest block stood above the footer
        self._dropped: set[int] | None = None

    def trimmed(self, block: Block, *, is_last: bool) -> Block:
        if self._padding and (last := block.columns[-1]).text is not None:
            last = replace(last, text=pc.utf8_rtrim(last.text, self._padding))
            block = replace(block, columns=[*block.columns[:-1], last])
        empty = _empty_rows(block)
        self.end = self._end(block, empty) if is_last else len(block)
        if self.end < len(block):
            block, empty = block.select(slice(self.end)), empty[: self.end]
        # In one column of rows to predict, an empty line is a row whose only cell is missing.
        if empty.any() and (len(self.names) > 1 or self._request.like is None):
            self._request.remarks.note(f"Skipped {counted(int(empty.sum()), 'empty row')}.", "gaps")
            block = block.select(pa.array(~empty))
        block = self._without_repeats(block)
        return self._without_unnamed(block) if len(block) else block

    def _without_repeats(self, block: Block) -> Block:
        """Files joined end to end repeat their header."""
        repeats = None
        for name, cells in zip(self._layout.header, block.columns, strict=True):
            if not name:
                continue
            if cells.text is None:
                return block
            same = as_mask(pc.equal(cells.text, name))
            repeats = same if repeats is None else repeats & same
            if not repeats.any():
                return block
        if repeats is None or len(block.columns) == 1:
            return block
        self._request.remarks.note("Skipped rows that repeat the header.")
        return block.select(pa.array(~repeats))

    def _end(self, block: Block, empty: np.ndarray) -> int:
        """The number of rows above the footer and the totals."""
        shape = self._layout.shape
        filled = np.flatnonzero(~empty)
        end = int(filled[-1]) + 1 if len(filled) else 0
        depth = 1
        while True:
            top = max(0, end - depth)
            rows = _as_rows(block, top, end)
            last = next((i for i in reversed(range(len(rows))) if is_body(rows[i], shape)), None)
            if last is not None:
                end = top + last + 1 + footer_start(rows[last + 1 :], shape, self._request)
                break
            if top == 0 or depth >= _MAX_FOOTER_ROWS:
                break
            depth *= 4

        filled = filled[filled < end]
        while len(filled) > 2:
            row = _as_rows(block, filled[-1], filled[-1] + 1)[0]
            label = total_label(row, shape)
            if label is None:
                if len(filled) > 5 and _holds_sums(block, filled, row, shape.typed):
                    self._request.remarks.warn(
                        "The last row holds the sums of the rows above it. It was kept; if it is "
                        "a row of totals, delete it or write Total in its first cell."
                    )
                break
            position, word = label
            if pc.sum(pc.equal(block.columns[position].as_text(), word)).as_py() > 1:
                break  # a category like any other
            self._request.remarks.note(f"Skipped the closing row {shown(word.strip())}.")
            filled = filled[:-1]
        return int(filled[-1]) + 1 if len(filled) else 0

    def _without_unnamed(self, block: Block) -> Block:
        unnamed = [position for position, name in enumerate(self._layout.header) if not name]
        empty = {position for position in unnamed if _blank(block.columns[position]).all()}
        if self._dropped is None:
            self._dropped = empty
        elif late := self._dropped - empty:
            raise DataError(
                f"Column {min(late) + 1} has no name and starts empty, but has values later. Give "
                f"it a name in the header, or check {flag('separator')}."
            )
        kept = [position for position in range(len(self.names)) if position not in self._dropped]
        return replace(
            block,
            names=[self.names[position] for position in kept],
            columns=[block.columns[position] for position in kept],
        )


def _holds_sums(
    block: Block, rows: np.ndarray, last: tuple[str, ...], typed: frozenset[int]
) -> bool:
    """Whether the last of `rows` is the sum of the others in two columns, or in the only one."""
    if len(rows) > _MAX_SUMMED_ROWS:
        return False
    sums = 0
    for position in [at for at in sorted(typed) if at < len(last) and last[at]][:8]:
        text = without_marks(block.columns[position].as_text().take(rows), MARKS)
        numbers = try_cast(text, pa.float64())
        if numbers is not None and np.count_nonzero(values := numbers.fill_null(0).to_numpy()) > 5:
            with np.errstate(all="ignore"):
                sums += bool(abs(values[:-1].sum() - values[-1]) < 1e-6 * abs(values[-1]))
    return sums >= min(2, max(1, len(typed)))


def _blank(cells: Cells) -> np.ndarray:
    if cells.text is None:
        return as_mask(cells.array.is_null())
    return as_mask(pc.match_substring_regex(cells.text, _BLANK))


def _empty_rows(block: Block) -> np.ndarray:
    empty = np.ones(len(block), bool)
    # Typed columns go first: they know their nulls, and one full column ends the search.
    for cells in sorted(block.columns, key=lambda cells: cells.text is not None):
        if not empty.any():
            break
        empty[empty] = _blank(cells if empty.all() else cells.select(pa.array(empty)))
    return empty


def _as_rows(block: Block, start: int, stop: int) -> list[tuple[str, ...]]:
    rows = slice(int(start), int(stop))
    columns = [cells.select(rows).as_text().to_pylist() for cells in block.columns[:200]]
    return [tuple(cell or "" for cell in row) for row in zip(*columns, strict=True)]
