"""The marks that people write for a missing value, in a file or in a frame."""

import re
from collections.abc import Collection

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
# A measurement beyond a limit: "<0.5", "ND<0.5", "90+", "BDL". It is no gap, and no number.
LIMIT = (
    r"(?i)[<>≤≥]=?\s*([-−$€£]?[.,]?\d|[a-z]+$)|^[\d.,]+ ?(\+|(or|and) (more|less|over|under))$"
    r"|^(below|above|under|over|(less|more|greater) than) (\d|(the )?(l|det|quant|range))"
    r"|^(n\.?d\.?|b[dlq][lq]|b?[lu]?lo[dq]|tr|traces?|tntc|(not |non-? ?|un)detect\w*)( ?\(.*\))?$"
)
# A survey's label for a question that was not answered.
NO_ANSWER = re.compile(
    r"(?i)refus|declined|(do ?n.?t|not|can.?t) (know|say|choose)|unknown|missing|no (answer|resp)"
    r"|not (applic|asked|answered|ascertained|stated|available|in universe)|inapplic|skipped"
    r"|^(dk|na|n/a|iap|niu)\b"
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
