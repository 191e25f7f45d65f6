"""The cells of one pandas column, as numbers or as the text of categories."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timezone, tzinfo
from decimal import Decimal
from numbers import Real
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from credibly.errors import DataError, FitWarning
from credibly.tables.marks import LIMIT, MARKS

_KINDS = {
    "floating": "number",
    "integer": "number",
    "mixed-integer-float": "number",
    "decimal": "number",
    "empty": "number",
    "boolean": "boolean",
    "datetime": "date",
    "datetime64": "date",
    "date": "date",
    "period": "date",
    "timedelta": "duration",
    "timedelta64": "duration",
    "time": "duration",  # since midnight
}
A_LIMIT = (
    "Leaving out cells beyond a limit biases a fit. In a target, write the limit alone, and mark "
    'the row "left" or "right" in a column for censored (--censored).'
)
_TRUTH = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_MANY_VALUES = 20  # more different numbers than a scale such as 1, 2, "3+" has
_MOMENT = re.compile(r"\d{4}(Q[1-4]|-\d\d(-\d\d([ T]\d\d:[\d:.]+(Z|[+-][\d:]+)?)?)?)")
_SPAN = re.compile(r"(-?\d+ days?,? \+?)?\d+:\d\d(:[\d.]+)?")
_LONG_DECIMAL = re.compile(r"-?\d+\.\d{7,}(e-\d+)?")
_DECIMAL = re.compile(r"-?\d+\.\d+(e-\d+)?")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_DAY = pd.Timedelta(days=1)


def kind_of(column: pd.Series, name: str) -> str:
    """One of "number", "boolean", "date", "duration" and "category"."""
    if column.dtype.kind == "c":
        raise DataError(f"Complex data not supported: column {name!r} holds complex numbers.")
    if column.dtype.kind in "iuf" or column.isna().all():
        return "number"
    kind = _held(column)
    if kind != "category" or _is_declared_category(column):
        return kind
    return _kind_despite_text(column.dropna())


def _held(column: pd.Series) -> str:
    """The kind that every cell is of, as a value and not as text."""
    if _is_declared_category(column):
        return "category"
    if isinstance(column.dtype, pd.ArrowDtype):  # pandas infers only some of Arrow's types
        column = column.dropna().iloc[:1].astype(object)
    inferred = types.infer_dtype(column, skipna=True)
    if inferred in ("mixed", "mixed-integer"):  # as pd.NA and pd.NaT make it
        cells = column.dropna()
        is_numeric = all(isinstance(cell, Real | Decimal) for cell in cells)
        inferred = "floating" if is_numeric else types.infer_dtype(cells)
    return _KINDS.get(inferred, "category")


def _is_declared_category(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype)


def _kind_despite_text(cells: pd.Series) -> str:
    """Of quantities that a blank or a stray word among them has turned into objects or text."""
    if types.infer_dtype(cells) == "string":
        if not cells.iloc[:100].str.contains(r"\d\.\d").any():
            return "category"
        values, text = cells.iloc[:0].astype(object), cells.drop_duplicates()
    else:
        is_text = np.array([isinstance(cell, str) for cell in cells], dtype=bool)
        values, text = cells[~is_text].astype(object), cells[is_text].drop_duplicates()
    text = text.astype(str).str.strip().astype(object)
    words = text[~text.isin(MARKS)]
    if len(values) and (words.empty or _held(values) != "number"):
        return _held(values) if words.empty else "category"
    # Whole numbers, and a few that recur, may be codes. Measurements are neither.
    written = pd.to_numeric(words, errors="coerce").astype(float)
    numbers = pd.concat([values.astype(float), written.dropna()])
    is_measured = numbers.nunique() > _MANY_VALUES and (numbers % 1).any()
    is_only_blanks = len(words) < len(text) and written.nunique() == words.nunique()
    return "number" if is_measured and (len(values) or is_only_blanks) else "category"


def as_quantities(column: pd.Series, name: str) -> np.ndarray:
    """Numbers, or durations in days."""
    return as_numbers(column, name, "duration" if kind_of(column, name) == "duration" else "number")


def zone_of(column: pd.Series) -> str | None:
    """The name of the time zone of a column of dates: "" if it has none; None if it is empty.

    It is "UTC" for several zones, and for one whose name pandas would not know again.
    """
    cells = column.dropna()
    moments = map(_as_moment, cells.iloc[:1] if column.dtype.kind == "M" else cells.tolist())
    zones = [getattr(moment, "tzinfo", None) for moment in moments if not isinstance(moment, str)]
    names = {_zone_name(zone) for zone in {repr(zone): zone for zone in zones}.values()}
    return "UTC" if len(names) > 1 else next(iter(names), None)


def utc_offsets(column: pd.Series) -> np.ndarray:
    """The seconds by which each time's own clock is ahead of UTC; 0 if it has no zone."""
    if column.dtype.kind == "M":  # all in one zone, or in none
        if column.dt.tz is None:
            return np.zeros(len(column))
        ahead = column.dt.tz_localize(None) - column.dt.tz_convert("UTC").dt.tz_localize(None)
        return ahead.dt.total_seconds().to_numpy(float, na_value=0.0)
    moments = map(_as_moment, column.tolist())
    spans = (time.utcoffset() if getattr(time, "tzinfo", None) else None for time in moments)
    return np.array([span.total_seconds() if span else 0.0 for span in spans])


def _as_moment(cell: Any) -> Any:
    """A time for ISO text, and any other cell as it is."""
    if isinstance(cell, str):
        with suppress(ValueError):
            return datetime.fromisoformat(cell.strip())
    return cell


def _zone_name(zone: tzinfo | None) -> str:
    """The same for zoneinfo's, dateutil's and pytz's, each of which prints in its own way."""
    if zone is None:
        return ""
    if (offset := zone.utcoffset(None)) is not None:
        return str(timezone(offset))
    try:
        return ZoneInfo(pa.timestamp("s", zone).tz).key
    except (KeyError, ValueError):
        return "UTC"


def as_numbers(column: pd.Series, name: str, kind: str) -> np.ndarray:
    """Floats, with NaN where missing. Dates count days since 1970, and durations days."""
    is_arrow = isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind not in "iuf"
    if is_arrow or isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    if column.dtype.kind == "O" and _held(column) == "category":
        column = column.astype(object).mask(column.astype(str).str.strip().isin(MARKS), None)
    held = kind_of(column, name) if column.dtype.kind == "c" else _held(column)
    if column.isna().all():
        return np.full(len(column), np.nan)
    timed = ("date", "duration")
    if held not in (kind, "category") and (kind in timed or held in timed):
        raise DataError(f"Column {name!r} held {kind}s at fit, but now holds {held}s.")
    if kind == "date":
        parsed = _days_since_1970(column, held)
    elif kind == "duration":
        spans = column
        if column.dtype.kind != "m":
            spans = column.map(str, na_action="ignore")
            spans = spans.mask(pd.to_numeric(spans, errors="coerce").notna())  # or 5 would be 5 ns
        parsed = pd.to_timedelta(spans, errors="coerce") / _DAY
    elif held == "category":
        text = column.astype(str).str.strip().str.lower()
        parsed = pd.to_numeric(text, errors="coerce")
        parsed = parsed.fillna(text.map(_TRUTH)) if kind == "boolean" else parsed
    else:
        parsed = column.mask(column.isna(), np.nan) if column.dtype == object else column
    numbers = parsed.to_numpy(dtype=np.float64, na_value=np.nan)
    if held == "category":
        for row in np.flatnonzero(np.isnan(numbers) & column.notna().to_numpy())[:1]:
            is_bound = is_limit(str(column.iloc[row]))
            remedy = A_LIMIT if is_bound else "Correct it, or leave the cell empty."
            raise DataError(
                f"Column {name!r} should hold {kind}s, but row {column.index[row]} holds "
                f"{column.iloc[row]!r}. {remedy}"
            )
    return numbers


def is_limit(text: str) -> bool:
    """Whether a cell that is no number gives a bound for one, as "<0.5" and "ND<0.5" do."""
    return bool(re.search(LIMIT, text.strip()))


def _days_since_1970(column: pd.Series, held: str) -> pd.Series:
    if types.infer_dtype(column, skipna=True) == "period":
        column = column.infer_objects().dt.to_timestamp()
    moments = pd.to_datetime(column, errors="coerce", utc=True, format="ISO8601")
    days = (moments - pd.Timestamp(0, tz="UTC").as_unit("s")) / _DAY
    if held == "date":  # pandas 2 loses dates before 1678 and after 2261
        for row in np.flatnonzero(days.isna() & column.notna()):
            days.iloc[row] = pd.Timestamp(column.iloc[row]).asm8.astype("M8[D]").astype(float)
    return days


def as_levels(column: pd.Series, name: str) -> tuple[np.ndarray, list[str]]:
    """Each row's index into the distinct texts (-1 where missing or blank), and those texts."""
    try:
        codes, values = pd.factorize(column.array)
    except (TypeError, NotImplementedError):
        raise TypeError(
            f"Column {name!r} holds lists or other containers, but each argument must be a "
            "string, a date or a number."
        ) from None
    if values.dtype.kind == "f" and (abs(values.to_numpy(float)) > 2**53).any():
        warnings.warn(
            f"Column {name!r} holds codes as floats, which are too long for a float to keep apart. "
            "Read the column as text or as integers (Int64).",
            FitWarning,
            stacklevel=2,
        )
    places: dict[str, int] = {}
    texts = map(level_text, values.tolist())
    merged = [places.setdefault(text, len(places)) if text else -1 for text in texts]
    return np.array([*merged, -1])[codes], list(places)


def cell_codes(column: pd.Series) -> np.ndarray:
    """Numbers that equal cells share, and −1 where missing, whatever the column holds."""
    try:
        return pd.factorize(column)[0]
    except TypeError:  # lists and the like, which have no hash
        return pd.factorize(column.map(ascii, na_action="ignore"))[0]


def declared_levels(column: pd.Series) -> tuple[str, ...]:
    """Those of a category, in its own order. Other columns declare none."""
    if not _is_declared_category(column):
        return ()
    return tuple(dict.fromkeys(map(level_text, column.cat.categories.tolist())))


def level_text(value: Any) -> str:
    """A category's name. 1, 1.0 and " 1" are the same category, and so are 0.3 and 3 * 0.1."""
    if isinstance(value, float | np.floating):
        value = float(value) if value.is_integer() else _as_written(float(value))
        if value.is_integer():
            return str(int(value))
    text = value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
    return text.strip()


def _as_written(value: float) -> float:
    """A fraction without its rounding error: to 15 digits, as in R, unless it was a float32."""
    if abs(value) < 2**24 and float(np.float32(value)) == value != float(f"{value:.10g}"):
        # A float32 has 6 sure digits, and arithmetic may have moved it by a step or two.
        single, short = np.float32(value), float(f"{value:.6g}")
        return short if abs(short - value) <= 2 * abs(np.spacing(single)) else float(str(single))
    return float(f"{value:.15g}")


def sorted_places(levels: Sequence[str], declared: Sequence[str] = ()) -> list[int]:
    """The order of levels: as declared, and any others after them; or else numbers as numbers;
    or else whole-number codes, and then words."""
    ranks: list[float]
    if declared:
        places = {level: place for place, level in enumerate(declared)}
        ranks = [places.get(level, np.inf) for level in levels]
    elif all(map(_NUMBER.fullmatch, levels)):
        ranks = list(map(float, levels))
    else:
        ranks = [float(level) if level.isdecimal() else np.inf for level in levels]
    return sorted(range(len(levels)), key=lambda place: (ranks[place], levels[place]))


def match_levels(texts: list[str], known: tuple[str, ...]) -> np.ndarray:
    """The index of each text in `known`, ignoring case and spaces if need be; -1 if absent."""
    texts = spelled_as_known(texts, known)
    exact = {level: index for index, level in enumerate(known)}
    places = [exact.get(text, -1) for text in texts]
    if -1 in places:
        folded = Counter(map(_folded, known))
        # Where case alone tells two levels apart, as in AA and Aa, a third spelling is a new one.
        loose = {_folded(level): k for level, k in exact.items() if folded[_folded(level)] == 1}
        places = [exact.get(text, loose.get(_folded(text), -1)) for text in texts]
    return np.array(places, dtype=np.intp)


def spelled_as_known(texts: list[str], known: tuple[str, ...]) -> list[str]:
    """Each library has its own way to write a day, a period or a duration, and each precision its
    own for a fraction. Use that of `known`."""
    new = set(texts).difference(known) if known else ()
    values = {text: value for text in new if (value := _value_of(text)) is not None}
    if not values:
        return texts
    spelling = {_value_of(level): level for level in sorted(set(known).difference(texts))}
    return [spelling.pop(values[text], text) if text in values else text for text in texts]


def _value_of(text: str) -> pd.Timestamp | pd.Timedelta | str | None:
    if _DECIMAL.fullmatch(text):  # a short one may be a code, as 1.1 and 1.10 are
        return str(np.float32(text)) if _LONG_DECIMAL.fullmatch(text) else text
    try:
        if _MOMENT.fullmatch(text):
            moment = pd.Timestamp(text)
            return moment.tz_convert(None) if moment.tzinfo else moment
        if _SPAN.fullmatch(text):
            return pd.Timedelta(text if text.count(":") == 2 else f"{text}:00")
    except (ValueError, OverflowError):
        pass
    return None


def _folded(text: str) -> str:
    return re.sub(r"^(-?\d+)\.0+$", r"\1", " ".join(text.casefold().split()))
