"""Rows of totals and subtotals, which are known by their arithmetic."""

from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from credibly.tables.reading.cells import TEXT, Cells, any_match, as_mask, matches

TOTAL_WORDS = "totals?|totaal|totale|sum|summe|gesamt|итого|合計|合计"
_LABEL = rf"(?i)(^|[^\pL])((sub|zwischen)?({TOTAL_WORDS})|all|overall|ergebnis)($|[^\pL])"
_SURE_LABEL = r"(?i)^\s*grand totals?:?\s*$"
SUBTOTAL = r"(?i)^\s*sub[- ]?totals?:?\s*$"  # which is also a kind of operation
_JUDGED_COLUMNS = 20
_LONGEST_RUN = 20_000  # of rows above a table's first subtotal
_LOOKED_BACK = 200  # subtotals that a higher one may span, short of all of them
_MOST_MISSES = 3
# How unlikely the sums must be as a coincidence: in rows whose label says "total", in rows that
# stand out by their place or by a blank, and in rows that nothing marks.
_LABELLED, _MARKED, _UNMARKED = 0.05, 3e-4, 1e-7
_DOWN, _UP = slice(None), slice(None, None, -1)


class Totals:
    """Finds them in one block after another.

    A tally of some rows is an array (2, columns): each column's sum, and its cells that are not 0.
    """

    def __init__(self) -> None:
        self._names: list[str] | None = None
        # Of the rows of data: above each of the latest totals, and lastly of all so far.
        self._tallies: list[np.ndarray] = []

    def find(self, block: pa.Table, numbers: Iterable[tuple[str, np.ndarray]]) -> np.ndarray:
        """A mask of the block's rows. `numbers` gives its columns of numbers, by name."""
        judged, labels = dict(islice(numbers, _JUDGED_COLUMNS)), block.columns[:_JUDGED_COLUMNS]
        self._names = list(judged) if self._names is None else self._names
        columns = [judged.get(name, np.broadcast_to(np.nan, len(block))) for name in self._names]
        totals, start = _matching(labels, _SURE_LABEL), [np.zeros((2, len(columns)))]
        if not columns:
            return totals
        tallies = self._tallies or start * 2
        with np.errstate(all="ignore"):
            for order, rows, threshold in _candidates(labels, columns, is_first=not self._tallies):
                ordered = [part[order] for part in columns]
                if summing := _adding_up(ordered, rows, tallies, threshold):
                    totals[np.arange(len(block))[order][summing]] = True
                    # Later candidates may be higher totals, of the rows that are left.
                    columns[:] = [np.where(totals, np.nan, part) for part in columns]
            *tallies, running = tallies
            rows = np.flatnonzero(totals)
            for first, end in zip([0, *rows + 1], [*rows, len(block)], strict=True):
                tallies.append(running := running + _tally(columns, first, end))
        self._tallies = tallies[-_LOOKED_BACK:]
        return totals


def subtotals_by_label(block: pa.Table, totals: np.ndarray) -> tuple[np.ndarray, bool]:
    """A mask of the rows called subtotals, and whether more than that word shows that they are.

    `totals` are the rows that add up. The word is a category if it marks two rows running.
    """
    labels = block.columns[:_JUDGED_COLUMNS]
    called = _matching(labels, SUBTOTAL)
    if not called.any():
        return called, True
    has_blank = any(b[called].all() and 2 * b[~called].sum() < len(b) for b in _blanks(labels))
    if totals[called].any() or has_blank:
        return called, True
    is_category = bool((called[1:] & called[:-1]).any())
    return called & (not is_category), is_category


def _candidates(
    labels: list[Cells], columns: list[np.ndarray], is_first: bool
) -> Iterator[tuple[slice | np.ndarray, np.ndarray, float]]:
    """An order of the rows in which totals follow their parts, their places in it, and the
    chance of a coincidence below which they count."""
    count, blanks = len(columns[0]), [(blank, _MARKED) for blank in _blanks(labels)]
    for marked, threshold in [(_matching(labels, _LABEL), _LABELLED), *blanks]:
        yield _DOWN, np.flatnonzero(marked), threshold
        if is_first:  # pivot tables put each above its group
            yield _UP, np.flatnonzero(marked[_UP]), threshold
    if is_first and count <= _LONGEST_RUN:
        yield _DOWN, _chain(np.nan_to_num(np.column_stack(columns))), _UNMARKED
    yield _DOWN, np.array([count - 1]), _MARKED
    if is_first:  # sorting may have moved it anywhere
        heads = [np.nan_to_num(np.abs(part[:_LONGEST_RUN])) for part in columns]
        largest = np.argmax(sum(head / (head.sum() or 1) for head in heads))
        if count <= _LONGEST_RUN or not largest:
            order = np.roll(np.arange(count), -1 - largest) if largest else _UP
            yield order, np.array([count - 1]), _MARKED / 10


def _matching(labels: list[Cells], label: str) -> np.ndarray:
    rows = np.zeros(len(labels[0]), bool)
    for cells in labels:
        if cells.type == TEXT and any_match(cells[:_LONGEST_RUN].unique(), label):
            rows |= matches(cells, label)
    return rows


def _blanks(labels: list[Cells]) -> Iterator[np.ndarray]:
    """A mask of the empty cells, for each column that has any."""
    for cells in labels:
        if cells.type == TEXT and pc.min(pc.binary_length(cells[:_LONGEST_RUN])).as_py() == 0:
            yield as_mask(pc.equal(cells, ""))
        elif cells.null_count:
            yield as_mask(cells.is_null())


def _chain(values: np.ndarray) -> np.ndarray:
    """Rows that cut the whole table into runs, each of which adds up to the row below it."""
    rows: list[int] = []
    start = 0
    while start + 2 < len(values):
        run = values[start : start + (50 * rows[0] if rows else len(values))]
        sums, below = np.cumsum(run, axis=0)[1:-1], run[2:]
        alike = (np.abs(sums - below) < 1e-6 * np.abs(below)).sum(axis=1)
        if not len(hits := np.flatnonzero(2 * alike > (below != 0).sum(axis=1))):
            return np.array([], int)
        rows.append(start + 2 + int(hits[0]))
        start = rows[-1] + 1
    return np.array([*rows, *range(start, len(values))] if rows else [], int)


def _adding_up(
    columns: list[np.ndarray], rows: np.ndarray, earlier: list[np.ndarray], threshold: float
) -> list[int]:
    """Those of `rows` that hold the sums of the rows above, if most do, and not by chance."""
    *ends, running = earlier
    fewest_parts = 2 if threshold == _LABELLED or len(rows) > 1 else 3
    telling = 0  # rows that add up several parts
    start, latest, largest = 0, ends[-1], np.zeros(len(columns))
    chances: dict[int, np.ndarray] = {}
    for tried, row in enumerate(rows):
        if tried - len(chances) > _MOST_MISSES + telling or tried > 5 * (_MOST_MISSES + telling):
            return []
        running = running + _tally(columns, start, row)
        peaks = [np.fmax.reduce(np.abs(part[start:row]), initial=0) for part in columns]
        largest = np.maximum(largest, peaks)
        cells = np.array([part[row] for part in columns], float)
        # It sums the rows since the last total; or, right below one, several runs or all of them.
        is_higher = np.array_equal(running, ends[-1])
        starts = ends[-_LOOKED_BACK:] if is_higher else [ends[-1], latest]
        runs = running - np.array([np.zeros_like(running), *starts])
        each = _coincidences(cells, runs, largest, fewest_parts)
        if np.isnan(each).all():
            running = running + _tally(columns, row, row + 1)
        else:
            chances[int(row)] = each[np.nanprod(np.where(each == 1, 0.999, each), axis=1).argmin()]
            telling += bool((each < 1).any())
            ends.append(running)
        start, latest = row + 1, running
    if not chances:
        return []
    # The same columns add up each time, and mostly from several parts.
    table = np.array(list(chances.values()))
    is_summed = 2 * np.isfinite(table).sum(axis=0) > len(rows)
    is_summed &= 3 * (table < 1).sum(axis=0) >= len(rows)
    log_ways = np.log(len(columns)) + (len(rows) - len(chances)) * np.log(2)
    log_chance = np.nansum(np.log(table[:, is_summed])) + log_ways
    if not is_summed.any() or log_chance >= np.log(threshold):
        return []
    return [row for row, chance in chances.items() if np.isfinite(chance[is_summed]).any()]


def _coincidences(
    cells: np.ndarray, tallies: np.ndarray, largest: np.ndarray, fewest_parts: int
) -> np.ndarray:
    """(tallies, columns): roughly the chance that a cell of data would be as near to each sum.

    It is NaN where the cell is not near. `largest` is each column's largest part.
    """
    sums, parts, size = tallies[:, 0], tallies[:, 1], np.abs(cells)
    last_digit = np.array([_last_digit(cell) for cell in cells.tolist()])
    miss = np.abs(sums - cells)
    rounding = np.minimum(np.minimum(last_digit, 1) * np.sqrt(parts), size / 100)
    # Many digits that agree are unlikely, and so is a value far above all the others.
    chances = np.minimum(1, (last_digit + 2 * miss) / size * (largest / size) ** 3)
    is_doubling = np.abs(largest / size - 0.5) < 0.002  # each of 1, 2, 4, … is all but such a sum
    chances = np.where((parts < fewest_parts) | (is_doubling & (parts > 2)), 1, chances)
    return np.where(miss < np.maximum(rounding, 1e-6 * size), chances, np.nan)


def _last_digit(value: float) -> float:
    """The place value of its last digit that is not 0: 100 for 1,200, and 0.01 for 1.25."""
    exponent = Decimal(f"{value:.12g}").normalize().as_tuple().exponent
    return float(f"1e{exponent}") if isinstance(exponent, int) else np.nan


def _tally(columns: list[np.ndarray], start: int, end: int) -> np.ndarray:
    runs = (part[start:end] for part in columns)
    runs = (run[~np.isnan(run)] if np.isnan(run.sum()) else run for run in runs)
    return np.array([(run.sum(dtype=float), np.count_nonzero(run)) for run in runs]).T
