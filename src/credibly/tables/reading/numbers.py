"""Numbers as people write them: 1.234,5 · $1,200 · (35) · 12 % · 1.1 trillion.

Arrow converts the digits. The signs around them are taken off here, since locale libraries need
to be told the locale, and which one it is can only be seen from the whole column.
"""

import re
import unicodedata
from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from credibly.tables.reading.cells import NO_TEXT, TEXT, as_mask, factorize, try_cast
from credibly.tables.reading.missing import without_words
from credibly.tables.reading.readings import STRAY_SHARE, Readings

DECIMAL_MARKS = (".", ",")

_EXPONENT = r"([eE][+-]?\d+)?"
_BARE = rf"^[+-]?[\d.,]*\d[.,]?{_EXPONENT}$"
_GROUPED = r"[1-9]\d{0,2}(G\d{3})+|[1-9]\d?(G\d\d)+G\d{3}"  # Western, or Indian
_VALID = [
    rf"^[+-]?(({_GROUPED}|\d+)(D\d*)?|D\d+){_EXPONENT}$|^-?inf$".replace("G", group).replace(
        "D", mark
    )
    for mark, group in (("[.]", ","), (",", "[.]"))
]
_PROVES_POINT = r"^[+-]?(0\d*|\d{4,})?\.|\.(\d{0,2}|\d{4,})$|\.\d*[eE]"

_CURRENCY = (
    r"(?:US|AU|CA|NZ|HK|[ACRS])?\$|[€£¥₹₩₽₺₪₫฿₴₦₱¢]|Rs\.?|kr\.?|zł|Kč"
    r"|USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR|BRL|SEK|NOK|DKK|PLN|MXN|ZAR"
)
_DRESSED = re.compile(
    rf"(?P<before>[+-])? ?(?P<currency>{_CURRENCY}|%)? ?(?P<open>\()?(?P<sign>[+-])? ?"
    r"(?P<digits>[1-9][0-9]{0,2}(?:[ '’][0-9]{3})+(?:[.,][0-9]+)?|[0-9.,]*[0-9])"
    r"(?P<exponent>[eE][+-]?[0-9]+)?(?(open)\))(?P<after>-)?(?P<gap> )?"
    r"(?:(?P<scale>(?i:thousand|million|billion|trillion|bn|mn|mio\.?|mrd\.?)|(?<! )[kKMB])"
    r"(?: |$))?(?P<unit>[^\s\d.,:;()<>=+*?-][^\s,:;()]{0,11})?"
)
_POWERS = {"thousand": 3, "million": 6, "billion": 9, "trillion": 12, "k": 3, "m": 6, "b": 9}
_POWERS |= {"mn": 6, "mio": 6, "bn": 9, "mrd": 9}
# Without a space before it, only these are units: 12A is a seat and 3rd a rank.
UNIT = re.compile(
    rf"{_CURRENCY}|[%‰°円元]|°[CFK]|[kmcμn]?(?:m[23]?|g)|m?[lLs]|lbs?|oz|ft|in|mi|h|hrs?|min|yrs?"
    r"|[kM]?Wh?|[kMG]?Hz|[hkM]?Pa|[kKMGT]B|km/h|m/s|mph|kcal|cc|hp|ppm|sqft"
)
_SAME_UNIT = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹"}
_DASHES = dict.fromkeys(map(ord, "−–‐‑"), "-")


class _Number(NamedTuple):
    bare: str | None
    unit: str = ""
    scale: str = ""


def read_numbers(text: pa.ChunkedArray, *, doubt_points: bool = False) -> Readings:
    """Read trimmed text, null where missing, under both decimal marks.

    One cell such as 0.5 proves the decimal point for a column of plain numbers, unless
    `doubt_points` asks for every cell to be weighed.
    """
    plain = try_cast(text, pa.float64())
    if plain is not None:
        if not pc.any(pc.match_substring(text, ".")).as_py():
            return Readings("number", (plain.to_numpy(),))
        if not doubt_points and (proves_point(text[:100]) or proves_point(text)):
            return Readings("number", (plain.to_numpy(),), proven=0)
    text = without_words(text)
    distinct, codes = factorize(text)
    dressed = pc.invert(pc.match_substring_regex(distinct, _BARE))
    unit, bare = "", False
    if dressed.true_count:
        counts = np.bincount(codes, minlength=len(distinct) + 1)[:-1]
        mask = as_mask(dressed)
        numbers = [_undress(cell) for cell in distinct.filter(dressed).to_pylist()]
        kept, unit, bare = _one_unit(numbers, counts[mask].tolist(), int(counts[~mask].sum()))
        distinct = pc.replace_with_mask(distinct, dressed, pa.array(kept, TEXT))
    values = tuple(np.append(_under(distinct, mark), np.nan)[codes] for mark in (0, 1))
    return Readings("number", values, text, unit=unit, bare=bare)


def proves_point(text: pa.ChunkedArray) -> bool:
    """Whether some plain number has a point that can't be a thousands mark."""
    return bool(pc.any(pc.match_substring_regex(text, _PROVES_POINT)).as_py())


def are_codes(text: pa.ChunkedArray) -> bool:
    """Whether the cells are digits that name something: zero-padded, or too long to be amounts."""
    if not pc.all(pc.ascii_is_decimal(text[:50]), min_count=0).as_py():
        return False
    digits = pc.ascii_is_decimal(text)
    if (pc.mean(digits).as_py() or 0) < 1 - STRAY_SHARE:
        return False
    lengths = pc.binary_length(text)
    padded = pc.and_(pc.and_(digits, pc.starts_with(text, "0")), pc.greater(lengths, 1))
    return bool(pc.any(padded).as_py() or pc.min(lengths).as_py() >= 16)


def looks_grouped(readings: Readings) -> bool:
    """Whether whole numbers like 950 stand beside 1,234, as they would if the mark is a group's."""
    first, second = readings.values
    whole = np.count_nonzero((first == second) & (abs(first) >= 100) & (abs(first) < 1000))
    return bool(whole >= max(2, STRAY_SHARE * len(readings.ambiguous)))


def marked_values(marks: tuple[str, ...]) -> list[float]:
    """The numbers among the user's missing marks, so that -200 also covers -200,0."""
    plain = (mark.strip().replace(",", ".") for mark in marks if not re.search(r",\d{3}", mark))
    return [float(mark) for mark in plain if re.fullmatch(rf"[+-]?\d+(\.\d*)?{_EXPONENT}", mark)]


def _under(bare: pa.Array, convention: int) -> np.ndarray:
    valid = pc.if_else(pc.match_substring_regex(bare, _VALID[convention]), bare, NO_TEXT)
    valid = pc.replace_substring(valid, DECIMAL_MARKS[1 - convention], "")
    if convention == 1:
        valid = pc.replace_substring(valid, ",", ".")
    return valid.cast(pa.float64()).to_numpy(zero_copy_only=False)


def _undress(cell: str) -> _Number:
    """Take off currency, unit, brackets and spaces, leaving a sign, digits, points and commas."""
    if len(cell) > 60:
        return _Number(None)
    if not cell.isascii():
        if re.search("[0-9][²³¹⁰-⁹¼-¾⅐-⅞]", cell):  # these would turn into more digits
            return _Number(None)
        cell = unicodedata.normalize("NFKC", cell).translate(_DASHES).strip("\u200b\u200e\ufeff")
    cell = cell.removeprefix("'")
    if cell.lstrip("+-").lower() in ("inf", "infinity", "∞"):
        return _Number("-inf" if cell[0] == "-" else "inf")
    bracketed = cell.startswith("(") and cell.endswith(")")
    match = _DRESSED.fullmatch(cell[1:-1].strip() if bracketed else cell)
    if match is None:
        return _Number(None)
    signs = [match[part] for part in ("before", "open", "sign", "after") if match[part]]
    signs += ["("] * bracketed
    unit, scale = match["unit"] or "", match["scale"] or ""
    if (
        len(signs) > 1
        or (scale and match["exponent"])
        or (unit and (match["currency"] or not (match["gap"] or UNIT.fullmatch(unit))))
    ):
        return _Number(None)
    digits = re.sub("[ '’]", "", match["digits"])
    exponent = f"e{_POWERS[scale.lower().rstrip('.')]}" if scale else match["exponent"] or ""
    unit = unit or match["currency"] or ""
    sign = "-" if signs and signs != ["+"] else ""
    return _Number(sign + digits + exponent, _SAME_UNIT.get(unit, unit), scale)


def _one_unit(
    numbers: list[_Number], counts: list[int], plain: int
) -> tuple[list[str | None], str, bool]:
    """Keep the numbers that have the column's unit or none: 5 kg and 5 lb are not one scale.

    `counts` says how often each of `numbers` occurs, and `plain` how many cells are digits alone.
    """
    # M and B may be parts of a name (3B) unless money or thousands show that they are scales.
    scales = any(number.scale in ("k", "K") or (number.scale and number.unit) for number in numbers)
    numbers = [n if scales or n.scale not in ("M", "B") else _Number(None) for n in numbers]
    tally: Counter[str] = Counter()
    for number, count in zip(numbers, counts, strict=True):
        if number.bare is not None:
            tally[number.unit] += count
    plain += tally.pop("", 0)
    unit, count = tally.most_common(1)[0] if tally else ("", 0)
    if count < plain and not re.fullmatch(_CURRENCY, unit):
        unit = ""
    kept = [number.bare if number.unit in ("", unit) else None for number in numbers]
    return kept, unit, bool(unit and plain and not re.fullmatch(_CURRENCY, unit))
