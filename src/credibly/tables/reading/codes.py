"""Numbers and dates that stand for a missing value, such as -999, 777 or 9999-12-31."""

import re
from collections.abc import Callable
from itertools import takewhile

import numpy as np

from credibly.tables.reading.dates import midnights

_CODE = re.compile(
    r"-[1-9]|-200|-32768|32767|65535|-?214748364[78]|-999\.25|-?9+\.9+"
    r"|-?(9+[5-9]|7{2,}|8{2,}|6{3,})|-(1{2,}|2{2,}|3{2,}|4{2,}|5{2,}|66)"
    r"|-?[\d.]+e\+(2\d|3[0-8])"  # the fill values of single precision
)
_NO_DATES = np.array(
    [
        *("0001-01-01", "1753-01-01", "1800-01-01", "1899-12-30", "1899-12-31", "1900-01-01"),
        *("1904-01-01", "1970-01-01", "2099-01-01", "2099-12-31", "2999-12-31", "9999-01-01"),
        *("9999-09-09", "9999-12-31"),
    ],
    "datetime64[us]",
).astype(float)
_MOST_CODES = 9  # in one column
_REPEATED = 3  # cells with one value, which chance does not put far out
_DEAREST = 20  # times the next price, in a list of them
_CHANCE = 0.005  # that a column's own tail would reach as far


def is_code(value: float) -> bool:
    """Whether the number has the look of a code, wherever it lies."""
    return value in (7, 8, 9) or _CODE.fullmatch(code_text(value)) is not None


def code_text(value: float) -> str:
    return f"{value:.10g}" if value % 1 == 0 else f"{value:.7g}"  # which undoes a float32


def likely_codes(values: np.ndarray, earlier: np.ndarray, kind: str) -> list[str]:
    """The codes that stand apart at either end of a column of numbers or of dates (microseconds).

    `earlier` is a sample of the column's other chunks, so that a short one is not judged alone.
    """
    has_look = is_code if kind == "number" else _is_no_date
    ends = np.fmin.reduce(values), np.fmax.reduce(values)
    if not any(has_look(end) for end in ends if np.isfinite(end)):
        return []
    sample = np.unique(np.append(values[:: len(values) // 5000 + 1], ends))
    sample = sample[np.isfinite(sample)]
    if all(_runs_on(side, has_look) for side in (sample, sample[::-1])):
        return []  # which spares sorting a long column
    values = np.append(values, earlier)
    ordered = np.sort(values[np.isfinite(values)]).astype(float)
    distinct = np.unique(ordered)
    low, high = (_outermost(side, has_look) for side in (distinct, distinct[::-1]))
    # The codes at one end must not pass for the range against which the other end is judged.
    codes = _apart(ordered[~np.isin(ordered, low)], high, kind)
    codes += _apart(ordered[~np.isin(ordered, codes)][::-1], low, kind)
    if kind == "date":
        return [str(np.datetime64(int(code), "us")).split("T")[0] for code in sorted(codes)]
    return [code_text(code) for code in sorted(codes)]


def codes_beyond(values: np.ndarray, low: float, high: float) -> list[str]:
    """Those far outside a range that is known, which shows even in a single row."""
    reach = 2 * (high - low)
    far = np.unique(values[(values < low - reach) | (values > high + reach)])
    return [code_text(value) for value in far if reach and abs(value) > 9 and is_code(value)]


def _is_no_date(microseconds: float) -> bool:
    return midnights(np.array(microseconds)) in _NO_DATES


def _outermost(distinct: np.ndarray, has_look: Callable[[float], bool]) -> list[float]:
    return list(takewhile(has_look, distinct[:_MOST_CODES]))


def _runs_on(distinct: np.ndarray, has_look: Callable[[float], bool]) -> bool:
    """Whether any codes at the start only count on into the rest, as in ages of 99, 98, …"""
    count = len(_outermost(distinct, has_look))
    steps = np.abs(np.diff(distinct[: count + 2]))
    return not count or (len(steps) > count and bool((steps == 1).all()))


def _apart(outward: np.ndarray, codes: list[float], kind: str) -> list[float]:
    """As many of `codes`, which the sorted values end in, as stand apart from all before them."""
    for count in range(len(codes), 0, -1):
        rest = outward[~np.isin(outward, codes[:count])]
        if len(rest) >= 3 and _is_apart(rest, codes[:count], len(outward) - len(rest), kind):
            return codes[:count]
    return []


def _is_apart(rest: np.ndarray, codes: list[float], cells: int, kind: str) -> bool:
    """`rest` runs towards `codes`, which run towards it and fill so many `cells`."""
    steps, tail = np.diff(np.unique(rest)), rest[-int(max(4, np.sqrt(len(rest)))) - 1 :]
    if not len(steps):
        return False  # two values are two categories, whatever they are called
    code, edge, is_repeated = codes[-1], rest[-1], cells >= _REPEATED * len(codes)
    gap, spread, is_number = abs(code - edge), abs(edge - rest[0]), kind == "number"
    if is_number and code < 0 <= edge:
        # The column is never negative but for these. A scale from -2 to 2 may skip its 0.
        is_many = is_repeated and gap > 1.5 * np.median(steps) and -codes[0] != rest[0]
        if is_many or (codes[0] <= -999 and len(rest) >= 20):
            return True
    if is_number and is_repeated and _are_prices(np.unique(rest), codes):
        return False
    if is_number and abs(code) <= 9 and (abs(codes[0]) < 9 or not is_repeated):
        return False  # small numbers are codes only as in 1, 2, 3, 8, 9
    if gap > (2 if is_repeated else 10) * spread and gap > 3 * steps.max():
        return len(rest) >= 10 or gap > 20 * spread
    is_clear = gap > spread / 4 or (is_number and 0 < code < edge / 2)
    if is_repeated and is_clear and len(np.unique(tail)) > 0.7 * len(tail) and len(rest) >= 20:
        return True  # a pile of equal values, where the others hardly repeat
    if gap <= 3 * steps.max() or gap <= (spread / 4 if is_repeated else spread):
        return False
    if is_number and rest[0] >= 0 and tail[0] > 0 and code > edge:
        tail, code = np.log(tail), np.log(code)  # amounts may have a Pareto tail (Hill 1975)
    return _tail_chance(tail, code) < _CHANCE


def _are_prices(others: np.ndarray, codes: list[float]) -> bool:
    """As in 4.99, 14.99 and 99.99, or 19, 49 and 999: all end in 9, and none is far off."""
    others = others[others != 0]
    is_near = min(codes) > 0 and max(codes) < _DEAREST * others.max()
    return is_near and all(code_text(price).endswith("9") for price in (*codes, *others))


def _tail_chance(tail: np.ndarray, value: float) -> float:
    """That one more draw from a tail, whose values run outward, lies as far out as `value`.

    The k last are taken to exceed the first by exponential amounts. Under the usual prior on their
    scale, a new one exceeds the last by d with chance (1 + d / their sum)^-k.
    """
    excess = np.abs(tail - tail[0]).sum()
    return float((1 + abs(value - tail[-1]) / excess) ** (1 - len(tail))) if excess else 0.0
