"""Numbers as people write them: 1.234,5 · $1,200 · (35) · 12 % · 1.1 trillion · 26:15:00.

Arrow converts the digits. The signs around them are taken off here, since locale libraries need
to be told the locale, and which one it is can only be seen from the whole column.
"""

import re
import unicodedata
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from credibly.tables.reading.cells import (
    NO_TEXT,
    TEXT,
    Cells,
    any_match,
    factorize,
    matches,
    try_cast,
    without_words,
)
from credibly.tables.reading.conventions import DECIMAL_MARKS, Readings

_EXPONENT = r"([eE][+-]?\d+)?"
_BARE = rf"^[+-]?[\d.,]*\d[.,]?{_EXPONENT}$"
_GROUPED = r"[1-9]\d{0,2}(G\d{3})+|[1-9]\d?(G\d\d)+G\d{3}"  # Western, or Indian
_NUMBER = rf"^[+-]?(({_GROUPED}|\d+)(D\d*)?|D\d+){_EXPONENT}$|^-?inf$"
_VALID = [_NUMBER.replace("D", d).replace("G", g) for d, g in (("[.]", ","), (",", "[.]"))]
_PROVES_POINT = r"^[+-]?(0\d*|\d{4,})?\.|\.(\d{0,2}|\d{4,})$|\.\d*[eE]"

_CURRENCY = (
    r"(?:US|AU|CA|NZ|HK|[ACRS])?\$|[€£¥₹₩₽₺₪₫฿₴₦₱¢]|Rs\.?|kr\.?|zł|Kč"
    r"|USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR|BRL|SEK|NOK|DKK|PLN|MXN|ZAR"
)
_FORMATTED = re.compile(
    rf"(?P<before>[+-])? ?(?P<currency>{_CURRENCY}|%)? ?(?P<open>\()?(?P<sign>[+-])? ?"
    r"(?P<digits>[1-9][0-9]{0,2}(?:[ '’][0-9]{3})+(?:[.,][0-9]+)?|[0-9.,]*[0-9])"
    r"(?P<exponent>[eE][+-]?[0-9]+)?(?(open)\))(?P<after>-)?(?P<gap> )?"
    r"(?:(?P<scale>(?i:thousand|million|billion|trillion|bn|mn|mio\.?|mrd\.?)|(?<! )[kKMB])"
    r"(?: |$))?(?P<unit>[^\s\d.,:;()<>=+*?-][^\s,:;()]{0,11})?"
)
_POWERS = {"thousand": 3, "million": 6, "billion": 9, "trillion": 12, "k": 3, "m": 6, "b": 9}
_POWERS |= {"mn": 6, "mio": 6, "bn": 9, "mrd": 9}
# Without a space before it, only these are units: 12A is a seat and 3rd a rank.
_UNIT = re.compile(
    rf"{_CURRENCY}|[%‰°円元]|°[CFK]|[kmcμn]?(?:m[23]?|g)|m?[lLs]|lbs?|oz|ft|in|mi|h|hrs?|min|yrs?"
    r"|[kM]?Wh?|[kMG]?Hz|[hkM]?Pa|[kKMGT]B|km/h|m/s|mph|kcal|cc|hp|ppm|sqft"
)
_SAME_UNIT = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹"}
_DASHES = dict.fromkeys(map(ord, "−–‐‑"), "-")
# As spreadsheets, Python and pandas write durations and times of day.
_CLOCK = re.compile(
    r"(?:(-?\d+) days?,? \+?)?(-)?(\d+):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?(?: ?([AaPp])[Mm])?"
    r"(?: (?:GMT|UTC)(?:[+-][\d:]{1,5})?)?"  # a time of day is by its own clock
)


def read_numbers(text: Cells, *, doubt_points: bool = False) -> Readings:
    """Read trimmed text, null where missing, under both decimal marks.

    One cell such as 0.5 proves the point for plain numbers, unless there is reason to doubt it.
    """
    if plain := try_cast(text, pa.float64()):
        if not pc.any(pc.match_substring(text, ".")).as_py():
            return Readings("number", (plain.to_numpy(),))
        if not doubt_points and proves_point(text):
            return Readings("number", (plain.to_numpy(),), proven=0)
    text = without_words(text)
    distinct, codes = factorize(text)
    formatted = ~matches(distinct, _BARE)
    counts = np.bincount(codes, minlength=len(distinct) + 1)[:-1]
    numbers = [_split_unit(cell) for cell in distinct.filter(formatted).to_pylist()]

    # A column has one unit: 5 kg and 5 lb are not on one scale, so the rarer is left unread.
    tally = Counter({"": int(counts[~formatted].sum())})
    for (digits, unit), count in zip(numbers, counts[formatted].tolist(), strict=True):
        tally[unit] += count if digits else 0
    unitless = tally.pop("")
    unit, count = max(tally.items(), key=lambda item: item[1], default=("", 0))
    is_money = bool(re.fullmatch(_CURRENCY, unit))  # of which often only the first has a sign
    unit = unit if count >= unitless or is_money else ""
    kept = pa.array([digits if sign in ("", unit) else None for digits, sign in numbers], TEXT)
    distinct = pc.replace_with_mask(distinct, formatted, kept)
    values = tuple(np.append(_under(distinct, mark), np.nan)[codes] for mark in (0, 1))
    if unit.startswith("days"):  # the points are our own, and say nothing of the file
        values = values[:1]
    is_partial = bool(unit and unitless and not is_money)
    return Readings("number", values, text, unit=unit, bare=is_partial)


def proves_point(text: Cells) -> bool:
    """Whether some plain number has a point that can't be a thousands mark."""
    return any_match(text[:100], _PROVES_POINT) or any_match(text, _PROVES_POINT)


def has_unit(cell: str) -> bool:
    """Whether the cell is a number with a known unit or currency."""
    return _UNIT.fullmatch(_split_unit(cell)[1]) is not None


def _under(bare: pa.Array, convention: int) -> np.ndarray:
    valid = pc.if_else(pc.match_substring_regex(bare, _VALID[convention]), bare, NO_TEXT)
    valid = pc.replace_substring(valid, DECIMAL_MARKS[1 - convention], "")
    return pc.replace_substring(valid, ",", ".").cast(pa.float64()).to_numpy(zero_copy_only=False)


def _split_unit(cell: str) -> tuple[str | None, str]:
    """A number as its sign, digits, points and commas, and its unit; None if it is no number."""
    if len(cell) > 60 or re.search("[0-9][²³¹⁰-⁹¼-¾⅐-⅞]", cell):  # which would turn into digits
        return None, ""
    cell = unicodedata.normalize("NFKC", cell).translate(_DASHES).strip("\u200b\u200e\ufeff")
    if clock := _CLOCK.fullmatch(cell):
        return _days(clock)
    cell = cell.removeprefix("'")
    if cell.lstrip("+-").lower() in ("inf", "infinity", "∞"):
        return "-inf" if cell[0] == "-" else "inf", ""
    bracketed = cell.startswith("(") and cell.endswith(")")
    match = _FORMATTED.fullmatch(cell[1:-1].strip() if bracketed else cell)
    if match is None:
        return None, ""
    signs = [match[part] for part in ("before", "open", "sign", "after") if match[part]]
    if bracketed:
        signs.append("(")
    unit, scale = match["unit"] or "", match["scale"] or ""
    is_code = unit and (match["currency"] or not (match["gap"] or _UNIT.fullmatch(unit)))
    if is_code or len(signs) > 1 or (scale and match["exponent"]):
        return None, ""
    digits = re.sub("[ '’]", "", match["digits"])
    exponent = f"e{_POWERS[scale.lower().rstrip('.')]}" if scale else match["exponent"] or ""
    unit = unit or match["currency"] or ""
    sign = "-" if signs and signs != ["+"] else ""
    return sign + digits + exponent, _SAME_UNIT.get(unit, unit)


def _days(clock: re.Match[str]) -> tuple[str, str]:
    days, minus, hours, minutes, seconds, half = clock.groups("0")
    hour = int(hours) if half == "0" else int(hours) % 12 + 12 * (half in "Pp")
    part = (3600 * hour + 60 * int(minutes) + float(seconds.replace(",", "."))) / 86_400
    # Beside 1:02:10, 59:30 is in minutes; another unit keeps it from being read as hours.
    unit = "days" if clock[5] or clock[6] else "days, from h:mm"
    return repr(int(days) + (-part if minus == "-" else part)), unit
