"""Tables whose columns are set apart by spaces, as R and Stata print and save them."""

import re
from collections import Counter
from itertools import pairwise

_NUMBER = re.compile(r"[-+]?[.,]?\d[\d.,eE+-]*")
_WORD = re.compile(r'"[^"]*"|\S+')
_BOX_RULE = re.compile(r"\s*[+|]-+[+|]\s*")  # Stata's frame, and its line under each fifth row


def is_spaced(lines: list[str]) -> bool:
    """Whether a header and all the lines below it, which hold numbers, have as many words."""
    rows = [_WORD.findall(line) for line in lines]
    width, count = Counter(map(len, rows)).most_common(1)[0] if rows else (0, 0)
    numbers = [sum(bool(_NUMBER.fullmatch(word)) for word in row) for row in rows[-5:]]
    needed = 2 if width == 2 and "  " not in lines[-1] else 1  # "Room 12" is one cell
    is_quoted = bool(lines) and all(re.search(r'" +\S|\S +"', line) for line in lines)
    is_even = len(rows) > 1 and width > 1 and count >= min(len(rows) - 1, 0.7 * len(rows))
    return is_even and (max(numbers) >= needed or is_quoted)


def aligned_as_tabs(lines: list[str]) -> list[str] | None:
    """The lines with tabs between their cells, if they stand in columns of fixed width.

    Unlike splitting at spaces, this keeps "Mazda RX4" whole and sees a cell that is blank.
    """
    if any(map(_BOX_RULE.fullmatch, lines[:20])):
        lines = [line.replace("|", " ") for line in lines if not _BOX_RULE.fullmatch(line)]
    lines = [line.rstrip() for line in lines if line.strip()]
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
    if len(cuts) < 2 or any("  " in cell for row in rows for cell in row):
        return None
    return ["\t".join(row) + "\n" for row in rows]
