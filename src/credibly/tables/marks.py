"""The marks that people write for a missing value, in a file or in a frame."""

import re
from collections.abc import Collection

import numpy as np

# Missing in any column. Letter case counts: "Na" is sodium and "Nan" is a name.
MARKS = frozenset(
    {"", "NA", "N/A", "n/a", "N/a", "n.a.", "N.A.", "NaN", "nan", "NAN", "NaT", "<NA>", "\\N"}
    | {"NULL", "null", "Null", "(null)", "?", ".", "..", "...", "…", "-", "--", "---", "–", "—"}
    | {"#N/A", "#NA", "#NV", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"}
)
# Missing among numbers or dates, in any letter case; among words they are categories.
WORDS = frozenset(
    {"none", "nil", "missing", "unknown", "undefined", "not available", "no data", "(blank)"}
    | {"na", "n.a", "nd", "n.d.", "n/d", "k.a.", "-nan", "??", "*", ":", "_", "0000-00-00"}
    | {mark.lower() for mark in MARKS}
)
_SENTINELS = frozenset(
    {-9, -99, -99.9, -99.99, -200, -888, -999, -999.9, -999.25, -999.99, -9999, -9999.9, -32768}
    | {-99999, -999999, 999, 999.9, 9999, 9999.9, 99999, 999999, 9999999, 99999999}
)


def is_mark(cell: str) -> bool:
    """Whether the cell would be missing in a column of numbers."""
    return cell.strip().lower() in WORDS


def literal_marks(labels: Collection[str]) -> tuple[str, ...]:
    """The marks that a column's other labels show to be real: Namibia's code, or a minus."""
    others = set(labels) - MARKS
    countries = len(others) >= 3 and all(re.fullmatch("[A-Z]{2}", label) for label in others)
    places = ("NA",) if countries or others & {"EMEA", "APAC", "LATAM"} else ()
    return (*places, "-", "--") if others & {"+", "++"} else places


def likely_sentinel(values: np.ndarray) -> float | None:
    """A value such as -999 that stands well apart from the rest of its column."""
    for extreme in sorted(_SENTINELS & {np.fmin.reduce(values), np.fmax.reduce(values)}):
        if len(rest := values[(values != extreme) & np.isfinite(values)]) >= 3:
            low, high = float(rest.min()), float(rest.max())
            gap = max(low - extreme, extreme - high)
            if extreme < 0 <= low or gap > max(high - low, abs(extreme) / 2):
                return float(extreme)
    return None
