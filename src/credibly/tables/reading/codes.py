"""Cells that look like numbers and are names, which a number would merge or misread."""

import re

import pyarrow.compute as pc

from credibly.tables.reading.cells import Cells, any_match
from credibly.tables.reading.options import flag

# A leading zero, a telephone number, or more significant digits than a float holds.
_LOSSY = r"^(0\d+|\+\d{9,}|-?[1-9]\d{14,}[1-9]0*)$"
_MOST_CODES = 5000  # only so many distinct cells are looked at one by one
_KEPT = "Kept {columns} as text: "


def why_codes(text: Cells, decimal: str | None) -> tuple[str, bool] | None:
    """If the trimmed cells are codes, a sentence that says why, and whether that is in doubt."""
    has_fractions = any_match(text[:1000], r"\d[.,]\d")
    if not has_fractions and _has_lossy_digits(text):
        return _KEPT + "digits with leading zeros, or very many, are codes.", False
    if len(text[: 2 * _MOST_CODES].unique()) > _MOST_CODES:
        return None
    cells = set(text.unique().drop_null()[:_MOST_CODES].to_pylist())

    def only(pattern: str, besides: str = r"\d+") -> list[str]:
        """The cells that match, if all the others are whole numbers."""
        if not all(re.fullmatch(f"{pattern}|{besides}", cell) for cell in cells):
            return []
        return sorted(cell for cell in cells if re.fullmatch(pattern, cell))

    if only(r"\d[KMB]|\d+E\d+") or (only(r"\d+[MB]") and not only(r"\d+M")):
        return _KEPT + "digits with a letter, such as 2B or 1E3, are codes.", False
    if 0 < len(only(r"([01]?\d|2[0-3]):\d\d")) <= 12:
        return _KEPT + "a few times such as 10:15 are categories.", False
    ticks = [re.split(r"\D+", cell) for cell in only(r"\d\d?([,;|] ?\d\d?)+")]
    if any(len(options) > 2 for options in ticks):
        return _KEPT + "cells such as 1,2,4 are lists.", False
    if decimal is not None:
        return None
    # Measurements would also have 2,1 and 1,0, or end in ,5 throughout.
    rising = all(len(second) == 1 and "0" < first < second for first, second in ticks)
    if rising and len({second for _, second in ticks}) > 1 and len(ticks) < len(cells) < len(text):
        remedy = f"If they are numbers, pass {flag('decimal', 'comma')}."
        return f"{_KEPT}cells such as 1,3 seem to be lists of ticked options. {remedy}", True
    dotted = only(r"\d+\.[1-9]\d*")
    if len(cells) < len(text) and any(f"{cell}0" in cells for cell in dotted):
        remedy = f"If they are numbers, pass {flag('decimal', 'point')}."
        return f"{_KEPT}as numbers, codes such as 1.1 and 1.10 would be one. {remedy}", True
    return None


def _has_lossy_digits(text: Cells) -> bool:
    shortest = pc.min(pc.binary_length(text)).as_py() or 0
    return any_match(text, r"^\d+$" if shortest >= 16 else _LOSSY)
