"""Find the table among a sheet's or a file's rows: below titles, and above totals and footnotes."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

from credibly.errors import DataError
from credibly.tables.reading import limits
from credibly.tables.reading.context import Context
from credibly.tables.reading.missing import is_mark
from credibly.tables.reading.names import name_key
from credibly.tables.reading.options import flag
from credibly.words import counted, listed, shown

Row = Sequence[str]

HEAD_ROWS = 200
JUDGED_COLUMNS = 200  # enough to tell a header from a row of data

_VALUE = re.compile(r"[-+−(]?[$€£¥₹]? ?[-+−(]?[.,]?\d[\d\s.,:/'’TZeE+-]*[%)€$]?|(?i:[-+]?inf)")
_RULE = re.compile(r"[-=:+_]{3,}|-")
_COMMENT = re.compile(
    r"#+\s*[^\W\d]+[ :]|# |// |```|\*+ ?\w+ |©|\(?\d+ rows?\b|.*:$"
    r"|(?i:(data )?sources?|(foot)?notes?|quelle)(:| \d|$)"
    r"|(?i:exported|generated|created|downloaded|printed|last updated?|copyright|end of)(:| .)"
)
_TOTAL = re.compile(r"(?i)(grand |sub)?(totals?|totaal|totale|sum|summe|gesamt|итого|合計|合计):?")
_AVERAGE = re.compile(r"(?i)(average|avg|mean|median|count|min|max|all|overall|total .*):?")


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
        for row in wide[len(wide) // 2 :][:30]:
            votes.update({at: 1 if _is_value(cell) else -1 for at, cell in _present(row).items()})
        typed = frozenset(position for position, vote in votes.items() if vote > 0)
        return cls(fill, typed, frozenset(votes) - typed)

    def is_wide(self, row: Row) -> bool:
        return 2 * len(_filled(row)) > self.fill

    def tally(self, row: Row) -> tuple[int, int]:
        """How many of the row's cells in typed columns are values, and how many are words."""
        cells = [cell for at, cell in _present(row).items() if at in self.typed]
        values = sum(bool(re.match(r"\W{0,3}\d", cell)) or _is_value(cell) for cell in cells)
        return values, len(cells) - values

    def is_wordy(self, row: Row) -> bool:
        """Whether the row has words, and only words, where data has numbers."""
        values, words = self.tally(row)
        return words > 0 and not values


class Layout(NamedTuple):
    """The header's cells, the index of the first row of data, and the look of such rows."""

    header: list[str]
    start: int
    shape: Shape


def find_layout(rows: Sequence[Row], context: Context) -> Layout:
    """Find the header among a table's first rows."""
    if not any(not is_blank(cell) for row in rows for cell in row):
        raise DataError("The file is empty.")
    limits.check_columns(max(map(len, rows)))
    given, like = context.options.header_row, context.like
    if given and (given > len(rows) or all(map(is_blank, rows[given - 1]))):
        raise DataError(f"Row {given} is empty, so {flag('header_row', given)} can't be right.")
    shape = Shape.of(rows[max(0, (given or 0) - 1) :])
    index = given - 1 if given else _find_header(rows, shape)
    has_names = shape.is_wordy(rows[index])
    if given == 0 or (given is None and like and not like.has_header and not has_names):
        return Layout([""] * max(map(len, rows)), 0, shape)
    if not given:
        if like and (named := _row_with_names(rows, like.names, index)) is not None:
            index = named
        elif _is_data(rows, index, shape):
            raise DataError(
                f"Row {index + 1} looks like data, not column names: "
                f"{listed(list(_filled(rows[index]).values()), 4)}. If the table has no header, "
                f"pass {flag('header_row', 0)}; otherwise give the header's row, as in "
                f"{flag('header_row', index + 1)}."
            )
        if any(map(_filled, rows[:index])):
            is_table = sum(shape.is_wide(r) and shape.tally(r)[0] > 1 for r in rows[:index]) > 1
            sentence = f"Took the column names from row {index + 1} and skipped what is above it"
            context.say(f"{sentence}; {flag('header_row')} picks another row.", warn=is_table)
    start = index + 1
    if start + 1 < len(rows) and _is_units(rows[start], shape):
        cells = _filled(rows[start])
        units = listed(list(cells.values()), 3)
        has_label = any(cells.get(at, "").isalpha() for at in shape.worded)
        context.say(f"Skipped row {start + 1}, which seems to hold units: {units}.", warn=has_label)
        start += 1
    return Layout(["" if is_blank(cell) else cell for cell in rows[index]], start, shape)


def footer_start(rows: Sequence[Row], shape: Shape, context: Context) -> int:
    """Where the footer begins among a table's last rows: after the last that is surely data."""
    after_gap, start = False, len(rows)
    while start and not _is_body(rows[start - 1], shape):
        start -= 1
    for index, row in enumerate(rows[start:], start) if start else ():
        if not (filled := _filled(row)):
            after_gap = True
            continue
        position, first = next(iter(filled.items()))
        is_prose = len(first.split()) >= (2 if position in shape.typed else 5)
        is_prose &= len(filled) < shape.fill or (position in shape.typed and shape.fill > 1)
        is_apart = after_gap and shape.fill > 1
        is_apart &= " " in first or position in shape.typed or len(rows) > index + 1
        if _COMMENT.match(first) or ((is_apart or is_prose) and not shape.tally(row)[0]):
            count = counted(sum(1 for row in rows[index:] if _filled(row)), "row")
            context.say(f"Skipped {count} below the table, from {shown(first)}.")
            return index
    return len(rows)


def _is_body(row: Row, shape: Shape) -> bool:
    cells = list(_filled(row).values())
    if not shape.is_wide(row) or shape.is_wordy(row):
        return False
    return bool(shape.tally(row)[0]) or len(cells) >= shape.fill > 1 or not _COMMENT.match(cells[0])


def total_label(row: Row, shape: Shape) -> int | None:
    """The column whose word marks the row as one of totals or averages."""
    filled = _present(row)
    words = [at for at, cell in filled.items() if not _is_value(cell)]
    if len(words) != 1 or len(filled) < 2:
        return None
    # "Average" is a likely category too, so it needs a second sign.
    word, out_of_place = filled[words[0]], words[0] in shape.typed or shape.worded - set(filled)
    is_total = _TOTAL.fullmatch(word) or (out_of_place and _AVERAGE.fullmatch(word))
    return words[0] if is_total else None


def _filled(row: Row) -> dict[int, str]:
    cells = enumerate(row[:JUDGED_COLUMNS])
    return {position: cell.strip() for position, cell in cells if cell and not is_blank(cell)}


def _present(row: Row) -> dict[int, str]:
    return {position: cell for position, cell in _filled(row).items() if not is_mark(cell)}


def _is_value(cell: str) -> bool:
    return len(cell) <= 40 and _VALUE.fullmatch(cell) is not None


def _find_header(rows: Sequence[Row], shape: Shape) -> int:
    filled = [index for index, row in enumerate(rows) if _filled(row)]
    wide = [index for index in filled if shape.is_wide(rows[index])]
    if not wide:
        return min(filled, default=0)

    # A gap and then a new header start another table: the longest one is the data.
    starts = [wide[0]]
    for above, index in pairwise(wide):
        follows_gap = any(not _filled(row) for row in rows[above + 1 : index])
        values, words = shape.tally(rows[index])
        if follows_gap and not values and 2 * words > len(shape.typed):
            starts.append(index)
    lengths = {a: sum(a <= i < b for i in wide) for a, b in pairwise([*starts, len(rows)])}
    index = max(starts, key=lambda start: lengths[start])

    # Above a narrow table, a list of "key, value" is as wide as the header that ends it.
    wordy = list(takewhile(lambda i: shape.is_wordy(rows[i]), (i for i in wide if i >= index)))
    if len(wordy) > 2 and all(len(_filled(rows[i])) == 2 for i in wordy[:-1]):
        index = wordy[-1]

    # Export details and group names stand above the header and name fewer columns.
    for below, after in pairwise(i for i in wide if i > index):
        if not _stands_above(rows[index], rows[below], rows[after], shape):
            break
        index = below

    # A header that leaves most columns unnamed is still the header, if only data follows it.
    if index - 1 in filled and shape.is_wordy(rows[index - 1]) and _is_data(rows, index, shape):
        return index - 1 if len(_filled(rows[index - 1])) > 1 else index
    return index


def _stands_above(row: Row, below: Row, after: Row, shape: Shape) -> bool:
    """Whether `row` is a preamble, judged by the two rows that follow it."""
    here, there = _filled(row), _filled(below)
    is_comment = _COMMENT.match(next(iter(here.values()))) is not None
    gain = len(set(there.values())) - len(set(here.values()))
    if shape.is_wordy(below) and not _is_units(below, shape, surely=True):
        return gain > 0 or is_comment or shape.tally(row)[0] > 0
    if not shape.typed and gain > 0 and len(row) < len(below) == len(after):
        return True
    return is_comment and (gain > 0 or not shape.tally(below)[0])


def _row_with_names(rows: Sequence[Row], names: Sequence[str], guess: int) -> int | None:
    """The row that has the most of the fitted table's names; `guess` wins a tie."""
    keys = {name_key(name) for name in names}

    def matches(index: int) -> int:
        return len(keys.intersection(map(name_key, rows[index][:JUDGED_COLUMNS])))

    best = max([guess, *range(min(len(rows), guess + 30))], key=matches)
    return best if matches(best) > (0 if best == guess else 1) else None


def _is_data(rows: Sequence[Row], index: int, shape: Shape) -> bool:
    """Whether a would-be header has words that recur below, or numbers that are no series."""
    filled = _present(rows[index])
    values = [cell for at, cell in filled.items() if at in shape.typed]
    if not all(map(_is_value, values)):
        return False
    below = [_filled(row) for row in rows[index + 1 :] if row != rows[index]]
    words = shape.worded & set(filled)
    recurring = sum(any(row.get(at) == filled[at] for row in below) for at in words)
    if recurring or not values:
        return bool(recurring)
    if all(re.fullmatch(r"(19|20)\d\d([-/]\d\d){0,2}|\d\d?[/.]\d\d?[/.]\d+", v) for v in values):
        return False
    try:
        steps = [b - a for a, b in pairwise(float(value.replace(",", ".")) for value in values)]
    except ValueError:
        return True
    counts_up = values[0] in ("0", "1") and set(steps) == {1}
    return not (counts_up or (len(steps) >= 7 and (min(steps) > 0 or max(steps) < 0)))


def _is_units(row: Row, shape: Shape, *, surely: bool = False) -> bool:
    """Whether a row under the header holds units, or a rule, rather than data."""
    filled = _filled(row)
    if filled and all(_RULE.fullmatch(cell) for cell in filled.values()):
        return len(filled) > 1
    if not shape.is_wordy(row):
        return False
    labels = shape.worded & set(_present(row))
    words = {cell for at, cell in _present(row).items() if at in shape.typed}
    return bool(shape.worded and not labels) if surely else not labels or len(words) > 1
