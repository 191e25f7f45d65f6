"""Split a text file's lines into fields.

`csv.Sniffer` is misled by title rows and by decimal commas, which are the cases that matter.
"""

import csv
import re
from collections import Counter
from itertools import pairwise

from credibly.errors import DataError
from credibly.tables.marks import is_mark
from credibly.tables.reading import limits
from credibly.tables.reading.options import Context, flag

_CANDIDATES = "\t;|,"  # the comma is last: it has other uses
_NAMES = {";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_QUOTED = re.compile(r'(?<![^\s,;|])"[^"]*(?:""[^"]*)*"(?![^\s,;|])')
_COMMA_NUMBER = re.compile(r"[-+]?\d[\d.]*(,\d+)?|[-+]?\d{1,3}(,\d{3})+(\.\d+)?|NA")
# No text has it, so each line is one field.
NO_SEPARATOR = "\x1f"
_NUMBER = re.compile(r"(?<!\S)[-+]?[.,]?\d[\d.,eE+-]*(?!\S)")
_WORD = re.compile(r'"[^"]*"|\S+')
_BOX_RULE = re.compile(r"\s*[+|]-+[+|]\s*")  # Stata's frame, and its line under each fifth row


def find_separator(lines: list[str], context: Context) -> tuple[str, int]:
    """The separator, and how many lines at the top are no rows under it."""
    given, top = context.options.separator, max(0, (context.options.header_row or 0) - 1)
    if lines and (declared := re.fullmatch(r'"?sep=([\t -!#-~])"?[,;]*\s*', lines[0])):
        return given or declared[1], 1
    at_fit = context.like and context.like.separator
    if at_fit and at_fit not in f"{_CANDIDATES} " and all(at_fit in line for line in lines[:2]):
        given = given or at_fit  # it was given at the fit, since it would not be found
    separator = given or _likeliest("".join(lines[top:][:400]))
    if separator in _NAMES and not given:
        context.say(f"Fields are separated by {_NAMES[separator]}.")
    is_printed = separator == " " or (separator == NO_SEPARATOR and "  " in "".join(lines[:9]))
    if skipped := _count_titles(lines) if is_printed and context.options.header_row is None else 0:
        context.say(f"Skipped the titles above line {skipped + 1}; {flag('header_row')} overrides.")
    return separator, skipped


def _likeliest(sample: str) -> str:
    """The separator that splits most lines alike, from the earliest line on."""
    lines = [line for line in re.split("[\r\n]+", _QUOTED.sub('"q"', sample)) if line.strip()][:200]
    lines = [line for line in lines if not line.startswith(("#", "```"))] or lines
    for separator in f"{_CANDIDATES} ":
        if has_row_names(sample.splitlines()[:200], separator):
            return separator
    starts, alike = {}, {}  # for each likely separator: the header's line, and the even lines
    for separator in _CANDIDATES:
        counts = [line.count(separator) for line in lines]
        tally = Counter(count for count in counts if count)
        if not tally or (tally.total() == 1 and len(lines) > 2):
            continue
        usual = max(tally, key=lambda count: (tally[count], count))
        # The header is the first line that splits as the one below it does.
        pairs = zip(counts, [*counts[1:], usual], strict=True)
        start = next((i for i, pair in enumerate(pairs) if min(pair) >= usual), len(lines))
        is_common = 2 * tally.total() > len(lines)
        if is_common or 2 * sum(map(bool, counts[start:])) >= len(lines) - start > 0:
            starts[separator], alike[separator] = start, tally[usual]
    if starts:
        close = [mark for mark in starts if alike[mark] >= 0.6 * max(alike.values())]
        best = min(close, key=starts.__getitem__)
        if best != "," or "," in lines[0]:
            return best
        # Commas that the first line lacks may be those of numbers.
        if not _is_spaced(lines) and not all(_COMMA_NUMBER.fullmatch(x.strip()) for x in lines[1:]):
            return best if 2 * alike[best] >= len(lines) - starts[best] > 1 else NO_SEPARATOR
    return " " if _is_spaced(lines) else NO_SEPARATOR


def has_row_names(lines: list[str], separator: str) -> bool:
    """Whether one name stands over two fields, as R writes one column with its row names."""
    header, *rows = [line.strip() for line in lines if line.strip()] or [""]
    mark, is_quoted = re.escape(separator), header.startswith('"')
    if len(rows) < 2 or not re.fullmatch(r'"[^"]*"|[\w.]+', header):
        return False
    if not is_quoted:  # only counting tells them from an address, or from a decimal comma
        counts = (re.fullmatch(rf"{n} +\S+", row) for n, row in enumerate(rows, start=1))
        return separator == " " and len(rows) > 4 and all(counts)
    return all(re.fullmatch(rf'"[^"]*"{mark}(".*"|[^"{mark}]*)', row) for row in rows)


def _is_spaced(lines: list[str]) -> bool:
    """Whether a header and all the lines below it, which hold numbers, have as many words."""
    rows = [_WORD.findall(line) for line in lines]
    width, count = Counter(map(len, rows)).most_common(1)[0] if rows else (0, 0)
    numbers = [len(_NUMBER.findall(line)) for line in lines[-5:]]
    needed = 2 if width == 2 and "  " not in lines[-1] else 1  # "Room 12" is one cell
    is_quoted = bool(lines) and all(re.search(r'" +\S|\S +"', line) for line in lines)
    is_even = len(rows) > 1 and width > 1 and count >= min(len(rows) - 1, 0.7 * len(rows))
    is_one_column = is_even and len(rows[0]) == 1 and _NUMBER.search(lines[1])  # of addresses, say
    return is_even and not is_one_column and (max(numbers) >= needed or is_quoted)


def _count_titles(lines: list[str]) -> int:
    """The lines above the header, whose words would otherwise pass for names of columns."""
    rows = [_WORD.findall(line) for line in lines[:200]] or [[]]
    numbers = [sum(map(bool, map(_NUMBER.match, row))) for row in rows]
    usual, width = sorted(zip(numbers, map(len, rows), strict=True))[len(rows) // 2]
    first = next((at for at, pair in enumerate(pairwise(numbers)) if min(pair) >= usual), 0)
    words = [at for at in range(first) if rows[at] and rows[at][-1][0] not in "(<[-"]  # not units
    full = [at for at in words if not numbers[at] and width - len(rows[at]) in (0, 1)]
    return max((at for at in full if not any(map(is_mark, rows[at]))), default=0)


def as_tabs(lines: list[str]) -> list[str] | None:
    """The lines with tabs between their cells, if they stand in columns of fixed width.

    Unlike splitting at spaces, this keeps "Mazda RX4" whole and sees a cell that is blank.
    """
    if any(map(_BOX_RULE.fullmatch, lines[:20])):
        lines = [line.replace("|", " ") for line in lines if line.lstrip(" .0123456789")[:1] == "|"]
    lines = [line.rstrip() for line in lines if line.strip(" -\r\n")]
    if len(lines) < 3 or "  " not in "".join(lines[:9]) or re.search('[\t"|;,]', lines[0]):
        return None
    inked = {at for line in lines for at, letter in enumerate(line) if letter != " "}
    stripes = "".join("x" if at in inked else " " for at in range(max(inked) + 1))
    spans = [match.span() for match in re.finditer("x+", stripes)]
    named = [start for start, end in spans if lines[0][start:end].strip()]
    # What lies left of the first name is one column, of row names. Other gaps are inside a cell.
    starts = sorted({spans[0][0], *named})
    cuts = list(pairwise([*starts, len(stripes)]))
    rows = [[line[start:end].strip() for start, end in cuts] for line in lines]
    # A title, or a cell that overflows, bridges the gap between two columns.
    is_bridged = len(cuts) < 2 or any("  " in cell for row in rows for cell in row)
    return None if is_bridged else ["\t".join(row) + "\n" for row in rows]


def records(
    lines: list[str], separator: str, first_line: int, *, most: int | None = None, cut: bool = False
) -> tuple[list[list[str]], list[int]]:
    """The records, and for each the number of lines up to its end.

    `first_line` numbers the lines in messages. `cut` says that the last record may be incomplete.
    """
    if separator == " ":
        lines = [line.strip().replace("\t", " ") + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    rows: list[list[str]] = []
    ends: list[int] = []
    usual_limit = csv.field_size_limit(limits.MAX_CELL_LENGTH)
    try:
        while len(rows) != most and (start := reader.line_num) < len(lines):
            try:
                rows.append(next(reader))
            except csv.Error as error:
                if "limit" in str(error):
                    raise limits.cell_too_long(f"on line {first_line + start:,}") from None
                if (is_open := "end of data" in str(error)) and cut:
                    break
                if is_open or reader.line_num > start + 1:
                    raise DataError(
                        f"A quotation mark on line {first_line + start:,} is never closed, so the "
                        "rows after it can't be told apart. Remove it, or close it."
                    ) from None
                # Text after a closing quote, as in "Big" Joe, harms no other cell.
                rows += csv.reader([lines[start]], delimiter=separator, skipinitialspace=True)
            ends.append(reader.line_num)
    finally:
        csv.field_size_limit(usual_limit)
    return rows, ends
