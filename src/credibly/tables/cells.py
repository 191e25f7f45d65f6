"""The cells of one pandas column, as numbers or as the text of categories."""

import re
from collections import Counter
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from credibly.errors import DataError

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
}
_TRUTH = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_DAY = pd.Timedelta(days=1)


def kind_of(column: pd.Series, name: str) -> str:
    """One of "number", "boolean", "date", "duration" and "category"."""
    if column.dtype.kind == "c":
        raise DataError(f"Complex data not supported: column {name!r} holds complex numbers.")
    if column.dtype.kind in "iuf" or column.isna().all():
        return "number"
    return _KINDS.get(types.infer_dtype(column, skipna=True), "category")


def as_numbers(column: pd.Series, name: str, kind: str) -> np.ndarray:
    """Floats, with NaN where missing. Dates count days since 1970, and durations days."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    found = kind_of(column, name)
    if column.isna().all():
        return np.full(len(column), np.nan)
    timed = ("date", "duration")
    if found not in (kind, "category") and (kind in timed or found in timed):
        raise DataError(f"Column {name!r} held {kind}s at fit, but now holds {found}s.")
    if kind == "date":
        column = column.dt.to_timestamp() if isinstance(column.dtype, pd.PeriodDtype) else column
        moments = pd.to_datetime(column, errors="coerce", utc=True, format="ISO8601")
        parsed = (moments - pd.Timestamp(0, tz="UTC").as_unit("s")) / _DAY
        if found == "date":  # pandas 2 loses dates before 1678 and after 2261
            lost = np.flatnonzero(parsed.isna() & column.notna())
            parsed.iloc[lost] = [
                pd.Timestamp(v).asm8.astype("M8[D]").astype(float) for v in column.iloc[lost]
            ]
    elif kind == "duration":
        parsed = pd.to_timedelta(column, errors="coerce") / _DAY
    elif found == "category":
        text = column.astype(str).str.strip().str.lower()
        parsed = pd.to_numeric(text, errors="coerce")
        parsed = parsed.fillna(text.map(_TRUTH)) if kind == "boolean" else parsed
    else:
        parsed = column
    numbers = parsed.to_numpy(dtype=np.float64, na_value=np.nan)
    if found == "category":
        blank = column.isna() | (column.astype(str).str.strip() == "")
        for row in np.flatnonzero(np.isnan(numbers) & ~blank.to_numpy())[:1]:
            raise DataError(
                f"Column {name!r} should hold {kind}s, but row {column.index[row]} holds "
                f"{column.iloc[row]!r}. Correct it, or leave the cell empty."
            )
    return numbers


def as_levels(column: pd.Series, name: str) -> tuple[np.ndarray, list[str]]:
    """Each row's index into the distinct texts (-1 where missing or blank), and those texts."""
    try:
        codes, values = pd.factorize(column)
    except TypeError:
        raise TypeError(
            f"Column {name!r} holds lists or other containers, but each argument must be a "
            "string, a date or a number."
        ) from None
    texts = pd.Series([level_text(value) or None for value in values.tolist()], dtype=object)
    merged, distinct = pd.factorize(texts)
    return np.append(merged, -1)[codes], distinct.tolist()


def level_text(value: Any) -> str:
    """A category's name. 1, 1.0 and " 1" are the same category."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return (value.decode(errors="replace") if isinstance(value, bytes) else str(value)).strip()


def level_order(level: str) -> tuple[int, int, str]:
    """Whole-number codes in numeric order, then words."""
    return (0, int(level), level) if level.isdecimal() and len(level) < 20 else (1, 0, level)


def match_levels(texts: list[str], known: tuple[str, ...]) -> np.ndarray:
    """The index of each text in `known`, ignoring case and spaces if need be; -1 if absent."""
    exact = {level: index for index, level in enumerate(known)}
    found = [exact.get(text, -1) for text in texts]
    if -1 in found:
        folded = Counter(map(_folded, known))
        # Where case alone tells two levels apart, as in AA and Aa, a third spelling is a new one.
        loose = {_folded(level): k for level, k in exact.items() if folded[_folded(level)] == 1}
        found = [exact.get(text, loose.get(_folded(text), -1)) for text in texts]
    return np.array(found, dtype=np.intp)


def _folded(text: str) -> str:
    return re.sub(r"^(-?\d+)\.0+$", r"\1", " ".join(text.casefold().split()))
