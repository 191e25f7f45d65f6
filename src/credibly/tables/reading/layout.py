"""Find the table among a sheet's or a file's rows: below titles, and above totals and footnotes."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from credibly.errors import DataError
from credibly.tables.marks import LIMIT, is_mark
from credibly.tables.names import distinct_names, name_key, tidy
from credibly.tables.reading import limits
from credibly.tables.reading.cells import TEXT, Cells, as_mask, as_text
from credibly.tables.reading.formats import TableFormat
from credibly.tables.reading.options import Context, flag
from credibly.tables.reading.totals import TOTAL_WORDS
from credibly.words import counted, listed

Row = Sequence[str]

HEAD_ROWS = 200
_JUDGED_COLUMNS = 200  # enough to tell a header from a row of data

_VALUE = re.compile(r"[-+−(]?[$€£¥₹]? ?[-+−(]?[.,]?\d[\d\s.,:/'’TZeE+-]*[%)€$]?|(?i:[-+]?inf)")
_NEAR_VALUE = re.compile(r"(?!\d+[.)] )\W{0,3}\d[\d\W]*[^\W_]{0,4}\W*")  # 5 kg, not "1. Age"
_YEAR = re.compile(r"(19|20)\d\d")
_RECORD = re.compile(r"\{.*\}")  # what a program notes about a column, in the last row of a header
_RULE = re.compile(r"[-=:+_]{3,}|-|<[a-z]+>")  # or the types under the names of a tibble
_COMMENT = re.compile(
    r"#+\s*[^\W\d]+[ :]|# |// |```|\*+ ?\w+ |©|\(?\d+ rows?\b|.*:$"
    r"|(?i:(data )?sources?|(foot)?notes?|quelle)(:| \d|$)"
    r"|(?i:exported|generated|created|downloaded|printed|last updated?|copyright|end of)(:| .)"
)
_TOTAL = re.compile(rf"(?i)(grand |sub)?({TOTAL_WORDS}):?")
_STATISTIC = re.compile(
    r"(?i)(average|avg|mean|median|count|n|min(imum)?|max(imum)?|all|overall|total .*|variance"
    r"|s\.?[de]\.?|sem|std|st(d|andard)?\.? ?(dev|err)\w*\.?):?"
)
_MAX_FOOTER_ROWS = 1024
_MAX_HEADER_ROWS = 4


def is_blank(cell: str) -> bool:
    """Whether a cell is empty, or holds only the separators of an earlier export."""
    return not cell.strip(" ,;\t\r\n\xa0\x1a")


class Shape(NamedTuple):
    """What a table's rows of data look like."""

    fill: int  # how many cells a usual row fills
    typed: frozenset[int]  # the columns that hold numbers or dates
    worded: frozenset[int]  # those that hold other text

    @classmethod
    def of(cls, rows: Sequence[Row]) -> "Shape":
        fills = sorted(fill for row in rows if (fill := len(_filled(row))))
        several = [fill for fill in fills if fill > 1]
        fills = several if len(several) >= max(2, len(fills) / 10) else fills
        fill = fills[len(fills) // 2] if fills else 0
        wide = [row for row in rows if 2 * len(_filled(row)) > fill]
        votes = Counter[int]()
        voters = wide[len(wide) // 2 :][:30]
        if len(wide) < 2 * _MAX_HEADER_ROWS:  # half of them may be the header's
            voters = [row for row in voters if any(map(_is_value, _filled(row).values()))] or voters
        for row in voters:
            votes.update({at: 1 if _is_value(cell) else -1 for at, cell in _present(row).items()})
        typed = frozenset(position for position, vote in votes.items() if vote > 0)
        return cls(fill, typed, frozenset(votes) - typed)

    def is_wide(self, row: Row) -> bool:
        return 2 * len(_filled(row)) > self.fill

    def tally(self, row: Row) -> tuple[int, int]:
        """How many of the row's cells in typed columns are values, and how many are words."""
        cells = [cell for at, cell in _present(row).items() if at in self.typed]
        values = sum(map(_is_near_value, cells))
        return values, len(cells) - values

    def is_wordy(self, row: Row) -> bool:
        """Whether the row has words, and only words, where data has numbers."""
        values, words = self.tally(row)
        return words > 0 and not values


def _find_start(rows: Sequence[Row], context: Context) -> tuple[list[str], int, Shape]:
    """The header, the index of the first row of data, and the look of such rows."""
    if not any(not is_blank(cell) for row in rows for cell in row):
        raise DataError("The file is empty.")
    limits.check_span(len(rows), width := max(map(len, rows)))
    given, like = context.options.header_row, context.like or TableFormat()
    if given and (given > len(rows) or all(map(is_blank, rows[given - 1]))):
        raise DataError(f"Row {given} is empty, so {flag('header_row', given)} can't be right.")
    shape, known = Shape.of(rows[max(0, (given or 0) - 1) :]), set(map(name_key, like.names))
    index = given - 1 if given else _find_header(rows, shape, known)
    if given == 0 or not (given or like.has_header or shape.is_wordy(rows[index])):
        return [""] * width, 0, shape
    is_new = not given and known.isdisjoint(map(name_key, rows[index]))
    if is_new and _is_data(rows[index:], shape):
        raise DataError(
            f"Row {index + 1} looks like data, not column names: {listed(rows[index], 4)}. If the "
            f"table has no header, pass {flag('header_row', 0)}; otherwise give the header's row, "
            f"as in {flag('header_row', index + 1)}."
        )
    start = index + 1
    while start + 1 < len(rows) and start - index < _MAX_HEADER_ROWS:
        if not _is_subheader(rows[index:start], rows[start:], shape):
            break
        start += 1
    highest = index
    while not given and highest > max(0, start - _MAX_HEADER_ROWS) and _spans(rows[highest - 1]):
        highest -= 1
    top, bottom, header = _stacked(rows, range(highest, start), index, shape)
    if not given and any(map(_filled, rows[:top])):
        is_table = sum(shape.is_wide(row) and shape.tally(row)[0] > 1 for row in rows[:top]) > 1
        sentence = f"Took the column names from row {top + 1} and skipped what is above it"
        context.say(f"{sentence}; {flag('header_row')} picks another row.", warn=is_table)
    if top < bottom:
        context.say(f"Joined the column names of rows {top + 1} to {bottom + 1}.")
    for skipped in range(bottom + 1, start):
        cells, below = _filled(rows[skipped]), list(map(_filled, rows[start:]))
        labels = [(at, cell) for at, cell in cells.items() if at in shape.worded]
        may_be_data = any(row.get(at) == cell for at, cell in labels for row in below)
        sentence = f"Skipped row {skipped + 1}, which seems to hold units or describe the columns."
        context.say(sentence, warn=may_be_data)
    return header, start, shape


def _stacked(
    rows: Sequence[Row], header: range, main: int, shape: Shape
) -> tuple[int, int, list[str]]:
    """The fewest rows around the `main` one that tell the most columns apart, and those names."""

    def merit(stack: tuple[int, int, list[str]]) -> tuple[int, int]:
        top, bottom, names = stack
        return len(set(names) - {""}), top - bottom

    names = list(_filled(rows[main]).values())
    if len(set(names)) == len(names):  # "Exported, 2024" above an unnamed column is no name for it
        is_fact = [any(map(_is_value, _filled(row).values())) for row in rows[header.start : main]]
        header = range(main if any(is_fact) else header.start, header.stop)
    below = _filled(rows[main + 1]) if main + 1 < header.stop else {}
    if _count_names(rows[main]) == len(names) and below.keys() == _filled(rows[main]).keys():
        header = range(header.start, main + 1)  # the next row only describes each column
    pairs = product(range(header.start, main + 1), range(main, header.stop))
    return max(((a, b, _joined(rows[a : b + 1])) for a, b in pairs), key=merit)


def _count_names(row: Row) -> int:
    """The columns that a row tells apart. A few repeats are slips, and many are names of groups."""
    cells = list(_filled(row).values())
    return len(cells) if len(set(cells)) > 0.8 * len(cells) else len(set(cells))


def _joined(stack: Sequence[Row]) -> list[str]:
    """A name in an upper row spans the blanks to its right, as a merged cell does."""
    width = max(map(len, stack))
    cells = [["" if is_blank(c) else c for c in row] + [""] * (width - len(row)) for row in stack]
    *upper, lowest = cells
    names, above = [], [""] * len(upper)
    counts = Counter(lowest)
    is_whole = all(lowest[at] for at in range(width) if any(row[at] for row in upper))
    for column in zip(*cells, strict=True):
        first = next((level for level, cell in enumerate(column) if cell), 0)
        above = [*above[:first], *column[first:-1]]
        is_enough = is_whole and counts[column[-1]] == 1
        parts = [column[-1]] if is_enough else [*above, column[-1]]
        names.append(" ".join(dict.fromkeys(filter(None, parts))))
    return names


def _spans(row: Row) -> bool:
    """Whether a row above the header may name groups of columns. A title is one cell, the first."""
    return bool(_filled(row).keys() - {0}) and not _is_comment(row)


def _is_subheader(header: Sequence[Row], rows: Sequence[Row], shape: Shape) -> bool:
    """Whether the first of `rows` goes on describing the columns, rather than being data."""
    row, cells = rows[0], _present(rows[0])
    nearest = filter(None, map(_filled, rows[:_MAX_HEADER_ROWS]))
    records = [all(map(_RECORD.fullmatch, filled.values())) for filled in nearest]
    if _is_units(row, shape) or (any(records[:2]) and not records[-1]):
        return True
    named = {at for above in header for at in _filled(above)}
    spanned = {at for at in cells if at not in named and (at > min(named) or len(header) > 1)}
    is_indented = min(named) not in _filled(row)
    if shape.tally(row)[0]:  # numbers may stand under merged names, as 2019 and 2020 under GDP
        is_years = all(_YEAR.fullmatch(cells[at]) for at in shape.typed & set(cells))
        signs = is_years, is_indented, 2 * len(set(cells.values())) <= len(cells) + 1
        return bool(spanned) and sum(signs) >= 2
    if spanned and (is_indented or shape.is_wordy(row)):
        return True
    # A question's wording is none of the few answers that recur below it.
    below = [_present(other) for other in rows[_MAX_HEADER_ROWS:]]
    answers = {at: Counter(other[at] for other in below if at in other) for at in cells}
    closed = [at for at, seen in answers.items() if 0 < 5 * len(seen) <= seen.total()]
    is_new = all(cells[at] not in answers[at] for at in closed)
    phrases = {at for at, cell in cells.items() if " " in cell or cell.endswith("?")}
    if not is_new or not closed:
        return False
    if shape.typed:
        return is_indented or bool(phrases & shape.typed) or len(phrases.intersection(closed)) > 2
    return len(phrases.intersection(closed)) >= 2


def _find_header(rows: Sequence[Row], shape: Shape, known: set[str]) -> int:
    """Of the rows down to where the data begins, the one that names the most columns."""
    is_pair = len(rows) > 1 and len(rows[0]) == len(rows[1]) == 2
    if is_pair and list(_filled(rows[0])) == [1] and shape.tally(rows[1])[1] == 0 and rows[1][0]:
        return 0  # one column beside its row names
    wide = [index for index, row in enumerate(rows) if shape.is_wide(row)] or [0]
    # A gap and then another header start another table: the longest one is the data.
    tables = [wide[:1]]
    for above, index in pairwise(wide):
        values, words = shape.tally(rows[index])
        is_apart = not all(map(_filled, rows[above:index]))
        is_header = not values and 2 * words > len(shape.typed)
        if is_apart and is_header and rows[index] != rows[tables[-1][0]]:
            tables.append([])
        tables[-1].append(index)
    table = max(tables, key=len)

    candidates = table[:1]
    for above, index in pairwise(table):
        is_preamble = _is_comment(rows[above]) or len(rows[above]) < len(rows[index])
        if not (shape.is_wordy(rows[index]) or (is_preamble and not shape.tally(rows[index])[0])):
            break
        candidates.append(index)
    # A header that leaves most columns unnamed is still the header, if only data follows it.
    top = rows[table[0] - 1] if table[0] else ()
    if len(_filled(top)) > 1 and shape.is_wordy(top) and _is_data(rows[table[0] :], shape):
        candidates = [table[0] - 1]

    def merit(index: int) -> tuple[int, ...]:
        row, names = rows[index], set(_filled(rows[index]).values())
        is_plain = not _is_comment(row) and not shape.tally(row)[0]
        # A list of "key, value" is as wide as the header of a narrow table, which ends it.
        order = index if len(candidates) > 2 and len(names) == 2 else -index
        matches = len(known.intersection(map(name_key, names)))
        return matches, index in candidates, is_plain, _count_names(row), order

    fitted = [index for index in range(min(len(rows), table[0] + 30)) if merit(index)[0] > 1]
    return max([*candidates, *fitted], key=merit)


def _is_data(rows: Sequence[Row], shape: Shape) -> bool:
    """Whether the first row has words that recur below it, or numbers that are no series."""
    first, below = _present(rows[0]), (_present(row) for row in rows if row != rows[0])
    values = [cell for at, cell in first.items() if at in shape.typed]
    if not all(map(_is_value, values)):
        return False
    words = shape.worded & set(first)
    recurring = {at for row in below for at in words if row.get(at) == first[at]}
    if recurring and (values or 2 * len(recurring) >= len(words)):
        return True
    if all(re.fullmatch(r"(19|20)\d\d([-/]\d\d){0,2}|\d\d?[/.]\d\d?[/.]\d+", v) for v in values):
        return False
    numbers = [float(v.replace(",", ".")) for v in values if re.fullmatch(r"-?\d+([.,]\d*)?", v)]
    steps = [b - a for a, b in pairwise(numbers)] if len(numbers) == len(values) else []
    counts_up = values[0] in ("0", "1") and set(steps) == {1}
    return not (counts_up or (len(steps) >= 7 and (min(steps) > 0 or max(steps) < 0)))


def _is_units(row: Row, shape: Shape) -> bool:
    """Whether a row under the header holds units, or a rule, rather than data."""
    if (filled := _filled(row)) and all(map(_RULE.fullmatch, filled.values())):
        return len(filled) > 1
    words = {cell for at, cell in _present(row).items() if at in shape.typed}
    return shape.is_wordy(row) and (len(words) > 1 or shape.worded.isdisjoint(_present(row)))


def _footer_start(rows: Sequence[Row], shape: Shape) -> int:
    """Where the footer begins among a table's last rows: below the last that is surely data."""
    start = len(rows)
    for index in reversed(range(1, len(rows))):
        row, filled = rows[index], _filled(rows[index])
        values, is_full = shape.tally(row)[0], len(filled) >= shape.fill > 1
        could_be_data = shape.is_wide(row) and not shape.is_wordy(row)
        if could_be_data and (values or is_full or not _is_comment(row)):
            break
        for position, first in list(filled.items())[:1]:
            is_misplaced = position in shape.typed
            is_prose = len(first.split()) >= (2 if is_misplaced else 5)
            is_prose &= shape.fill > 1 and (is_misplaced or not is_full)
            is_apart = shape.fill > 1 and not _filled(rows[index - 1])
            is_apart &= " " in first or is_misplaced or index + 1 < len(rows)
            if _is_comment(row) or ((is_apart or is_prose) and not values):
                start = index
    return start


def _total_label(row: Row, shape: Shape, is_apart: bool) -> int | None:
    """The column whose word marks the row as one of totals, or of statistics such as means."""
    filled = _present(row)
    words = [at for at, cell in filled.items() if not _is_value(cell)]
    if len(words) != 1 or len(filled) < 2:
        return None
    # "Average" is a likely category too, so it needs a second sign.
    word, stands_out = filled[words[0]], words[0] in shape.typed or shape.worded - set(filled)
    is_total = _TOTAL.fullmatch(word) or ((stands_out or is_apart) and _STATISTIC.fullmatch(word))
    return words[0] if is_total else None


def _filled(row: Row) -> dict[int, str]:
    """The cells that are not blank, by position."""
    return {at: cell.strip() for at, cell in enumerate(row[:_JUDGED_COLUMNS]) if not is_blank(cell)}


def _present(row: Row) -> dict[int, str]:
    """Those that are no mark for a missing value either."""
    return {position: cell for position, cell in _filled(row).items() if not is_mark(cell)}


def _is_value(cell: str) -> bool:
    return len(cell) <= 40 and _VALUE.fullmatch(cell) is not None


def _is_near_value(cell: str) -> bool:
    if len(cell) <= 20 and (_NEAR_VALUE.fullmatch(cell) or re.match(f"{LIMIT}|nd ?<", cell)):
        return True
    return _is_value(cell)


def _is_comment(row: Row) -> bool:
    return _COMMENT.match(next(iter(_filled(row).values()), "")) is not None


class SheetLayout:
    """Found from a table's first rows. It trims each block to the rows and columns of data."""

    def __init__(self, rows: Sequence[Row], context: Context, *, row_names: bool = False) -> None:
        """With `row_names`, rows may have a cell more than the header, at the start, as in R."""
        self._context = context
        self.header, self.start, self._shape = _find_start(rows, context)
        below = [row for row in rows[self.start :] if row]
        if below and all(len(row) == len(self.header) + 1 for row in below):
            if all(is_blank(row[-1]) for row in below):
                self.header.append("")
            elif row_names and len({row[0] for row in below}) == len(below):
                self.header.insert(0, "")
        # A file saved twice, with two separators, has a run of the second one after each line.
        *others, last = self.header
        self._padding = last[-1:] if last.endswith((",", ";")) else ""
        self.names = distinct_names(given := [*others, last.rstrip(self._padding)])
        if repeats := [n for n, c in zip(self.names, given, strict=True) if c and n != tidy(c)]:
            context.say(f"Repeated column names were numbered: {listed(repeats)}.")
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
        repeats = np.full(len(block), len(self.names) > 1 and any(self.header))
        for name, cells in zip(self.header, block.columns, strict=True):
            if name:
                repeats &= cells.type == TEXT and as_mask(pc.equal(cells, name))
            if not repeats.any():
                return block
        rest = zip(self.header, block.filter(~repeats).columns, strict=True)
        if all(pc.any(pc.equal(cells, name)).as_py() for name, cells in rest if name):
            return block  # each name is also a category, as "smoker" is beside "nonsmoker"
        self._context.say("Skipped rows that repeat the header.")
        return block.filter(~repeats)

    def _end(self, block: pa.Table, filled: np.ndarray) -> int:
        """The number of rows above the footer and the totals."""
        shape, end = self._shape, int(filled[-1]) + 1 if len(filled) else 0
        top = max(0, end - _MAX_FOOTER_ROWS)
        last = [as_text(cells[top:end]).fill_null("") for cells in block.columns[:_JUDGED_COLUMNS]]
        rows = list(zip(*(cells.to_pylist() for cells in last), strict=True))
        if notes := len(rows) - _footer_start(rows, shape):
            self._context.say(f"Skipped {counted(notes, 'row')} of notes below the table.")
        filled = filled[filled < end - notes]
        # Rows stand apart if an empty one is above them, and all from there on are statistics.
        gaps = filled[1:][(np.diff(filled) > 1) & (filled[1:] >= top)]
        closing = [rows[at - top] for at in filled[filled >= gaps[-1]]] if len(gaps) else []
        is_apart = bool(closing) and all(_total_label(r, shape, True) is not None for r in closing)
        while len(filled) > 2 and filled[-1] >= top and self._context.options.totals != "keep":
            row = rows[filled[-1] - top]
            at = _total_label(row, shape, is_apart and filled[-1] >= gaps[-1])
            if at is None or pc.sum(pc.equal(as_text(block[at]), row[at])).as_py() > 1:
                break  # a word that recurs is a category like any other
            remedy = f"{flag('totals', 'keep')} keeps it"
            self._context.say(f"Skipped a closing row of totals or means; {remedy}.")
            filled = filled[:-1]
        return int(filled[-1]) + 1 if len(filled) else 0

    def _without_unnamed(self, block: pa.Table) -> pa.Table:
        unnamed = [position for position, name in enumerate(self.header) if not name]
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
    for cells in sorted(columns, key=lambda cells: (cells.type == TEXT, cells.null_count)):
        if not empty.any():
            break
        cells = cells if empty.all() else cells.filter(empty)
        blank = cells.type == TEXT and pc.match_substring_regex(cells, r"^[\s,;\x{a0}\x1a]*$")
        empty[empty] = as_mask(blank or cells.is_null())
    return empty
