"""What is compared with what, when the effect of a column is asked for."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import timedelta
from itertools import combinations
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from credibly.errors import DataError
from credibly.questions.scenarios import moved, numbers_of, with_values
from credibly.tables.calendar import YEAR
from credibly.tables.cells import as_numbers, level_text, match_levels, zone_of
from credibly.tables.columns import CategoryColumn, Column, NumberColumn, UnusedColumn, is_used
from credibly.tables.encoded import Encoded
from credibly.tables.encoding import Encoding
from credibly.tables.names import find_column
from credibly.tables.profile import Profile
from credibly.words import listed, shown

Varied = NumberColumn | CategoryColumn
MOST_PAIRED = 30
NUDGE = 1e-6  # of a number's range: the step over which its slope is taken
STAIRS = 0.25  # of the interquartile range
FAR_NUDGE, LARGEST_NUDGE = 1e-8, 1e-2  # of its size, which powers round by; and again of its range


@dataclass(frozen=True)
class Contrast:
    """A column is set to each of two `values` in turn, or else `step` is added to it."""

    column: Varied
    label: str
    values: tuple[Any, Any] | None = None  # levels as text, and numbers as they are encoded
    step: float = 0.0
    is_slope: bool = False  # whether the change is divided by the step
    is_default: bool = False  # whether the step is 1 only since the numbers are whole
    centred: bool = False  # whether half of the step is taken back first
    inside: bool = False  # whether rows that the step would take out of the range are left out

    @property
    def per(self) -> float:
        """What the change is divided by."""
        return self.step if self.is_slope else 1.0

    def scenario(self, side: int, encoding: Encoding, rows: Encoded) -> Encoded:
        """The rows before the change (0), or after it (1)."""
        if self.values:
            return with_values(encoding, rows, {self.column.name: self.values[side]})
        if not (step := self.step * (side - self.centred / 2)):
            return rows
        # Each of Auto's models encodes a date in its own way.
        column: Any = encoding.columns[encoding.column_names.index(self.column.name)]
        return moved(encoding, rows, column, step)

    def applies(self, encoding: Encoding, rows: Encoded) -> np.ndarray:
        """A mask of the rows to average over. Nothing can be added to a missing number."""
        if self.values or not isinstance(self.column, NumberColumn):
            return np.ones(len(rows), bool)
        after = numbers_of(encoding, rows, self.column.name) + self.step
        room = after <= self.column.high
        return room if self.inside and room.any() else ~np.isnan(after)

    def key(self, side: int) -> tuple[Any, ...]:
        """Equal for equal scenarios."""
        if self.values:
            return self.column.name, "set", self.values[side]
        return (
            (self.column.name, "add", step)
            if (step := self.step * (side - self.centred / 2))
            else ()
        )


AS_THEY_ARE = Contrast(CategoryColumn("", (), np.zeros(0), np.zeros(0, bool), 0), "")  # no change


def require_few_pairs(count: int, name: str) -> None:
    if count > MOST_PAIRED:
        raise DataError(
            f"{name!r} has {count:,} values, and the pairs of {MOST_PAIRED} at most are compared."
        )


def varies(column: Column) -> bool:
    if isinstance(column, UnusedColumn):
        return False
    return (
        len(column.levels) > 1 if isinstance(column, CategoryColumn) else column.low < column.high
    )


def column_named(encoding: Encoding, key: Any) -> Column:
    """One that the model uses: by its name, or else by its position."""
    names = encoding.column_names
    if str(key) not in names and isinstance(key, Integral) and 0 <= int(key) < len(names):
        key = names[int(key)]
    column = encoding.columns[names.index(find_column(str(key), names))]
    if not is_used(column):
        used = listed([other.name for other in encoding.columns if is_used(other)])
        raise DataError(f"The model does not use the column {column.name!r}. It uses {used}.")
    return column


def varied_column(encoding: Encoding, key: Any) -> Varied:
    column = column_named(encoding, key)
    if isinstance(column, UnusedColumn):
        raise DataError(
            f"{column.name!r} is the model's {column.reason}, which has no effect to estimate."
        )
    if not varies(column):
        raise DataError(f"{column.name!r} was constant at the fit, so its effect is unknown.")
    return column


def value_for(column: Column, value: Any, levels: tuple[str, ...] | None = None) -> Any:
    """What a user wrote, as a level's text or as an encoded number. A formula may have made
    `levels` of a number."""
    if np.ndim(value):
        raise DataError(f"Give one value for {column.name!r}; got {value!r}.")
    levels = column.levels if isinstance(column, CategoryColumn) else levels
    if levels is not None:
        texts = [level_text(value)]
        (place,) = (
            column.places_of(texts)
            if isinstance(column, CategoryColumn)
            else match_levels(texts, levels)
        )
        if place < 0:
            raise DataError(
                f"{shown(value)} is no level of {column.name!r}, which has {listed(levels, 20)}."
            )
        if isinstance(column, CategoryColumn):
            return levels[place]
    kind = column.kind if isinstance(column, NumberColumn) else "number"
    try:
        (number,) = as_numbers(pd.Series([value]), column.name, kind)
    except DataError:
        number = math.nan
    if not math.isfinite(number):
        hint = " Write it as 2024-01-31." if kind == "date" else ""
        raise DataError(f"{column.name!r} holds {kind}s, and {shown(value)} is not one.{hint}")
    if isinstance(column, NumberColumn) and column.own_clock:
        cell = pd.Series([value])
        if zone_of(cell):
            return float(column.on_its_clock(np.array([number]), cell)[0])
        naive = pd.Timestamp(round(number * 86400), unit="s")  # which means local time, not UTC
        return naive.tz_localize(column.zone, True, "shift_forward").timestamp() / 86400
    return float(number)


def value_text(column: Column, value: Any) -> str:
    """The inverse of `value_for`."""
    kind = column.kind if isinstance(column, NumberColumn) else ""
    if kind == "boolean" and value in (0, 1):
        return str(bool(value))
    if kind == "date":
        moment, zone = np.datetime64(round(value * 86400), "s"), getattr(column, "zone", None)
        if isinstance(column, NumberColumn) and column.own_clock:
            local = pd.Timestamp(moment, tz="UTC").tz_convert(zone).tz_localize(None)
            return local.isoformat().removesuffix("T00:00:00")
        return str(moment).removesuffix("T00:00:00") + (" UTC" if zone else "")
    if isinstance(value, str):
        return value
    return f"{value:.10g} days" if kind == "duration" else f"{value:.10g}"


def contrasts_of(
    encoding: Encoding,
    rows: Encoded,
    column: Varied,
    levels: tuple[str, ...] | None = None,
    step: Any = None,
    between: Any = None,
    pairs: bool = False,
) -> list[Contrast]:
    """`levels` are those that a formula gives the column, its reference first."""

    def of_values(first: Any, second: Any) -> Contrast:
        label = f"{value_text(column, second)} vs {value_text(column, first)}"
        return Contrast(column, label, (first, second))

    if between is not None:
        if isinstance(between, str) or not isinstance(between, Collection) or len(between) != 2:
            raise DataError(f"between must be two values, as in (0, 1); got {between!r}.")
        return [of_values(*(value_for(column, value, levels) for value in between))]
    if isinstance(column, CategoryColumn) or levels:
        reference, *others = (
            value_for(column, level) for level in levels or _commonest_first(column)
        )
        if not pairs:
            return [of_values(reference, other) for other in others]
        each = [reference, *others]
        if isinstance(column, CategoryColumn) and not levels:
            each = [column.levels[j] for j in column.order if column.levels[j] in each]
        require_few_pairs(len(each), column.name)
        return [of_values(*pair) for pair in combinations(each, 2)]
    numbers = numbers_of(encoding, rows, column.name)
    if values := _two_values(column, numbers[~np.isnan(numbers)], encoding.profile):
        return [of_values(*values)]
    days = column.kind in ("date", "duration")
    if step is None:
        return [_slope(column, _is_whole(column, numbers, encoding.profile))]
    if isinstance(step, timedelta | np.timedelta64):
        step = pd.Timedelta(step) / pd.Timedelta(days=1) if days else str(step)
    if not isinstance(step, Real) or not math.isfinite(step) or not step:
        unit = " of days" if days else ""
        raise DataError(f"step must be a number{unit} other than 0; got {step!r}.")
    return [_stepping(column, float(step))]


def in_a_round_step(slope: Contrast, encoding: Encoding, rows: Encoded) -> Contrast:
    """By 1, 2 or 5 times a power of ten near the column's spread; for dates, by weeks or years."""
    column, values = slope.column, numbers_of(encoding, rows, slope.column.name)
    assert isinstance(column, NumberColumn)
    values, span = values[~np.isnan(values)], column.high - column.low
    whole = not (values % 1).any()
    quartiles = float(np.ptp(np.quantile(values, [0.25, 0.75]))) / 1.35 or math.inf
    spread = 1 if whole and 1 <= span <= 12 else min(float(values.std()) or span, quartiles, span)
    steps = np.outer(10.0 ** (math.floor(math.log10(spread)) + np.arange(-1, 2)), [1, 2, 5]).ravel()
    if column.kind == "date" and spread > 4:
        steps = np.append([7, 28, 91], YEAR * np.array([1, 2, 5, 10, 20, 50, 100]))
    steps = steps[(steps <= span) & ((steps >= 1) | (not whole))]
    step = float(steps[np.abs(np.log(steps / spread)).argmin()]) if len(steps) else span
    return replace(_stepping(column, step), inside=True)


def across_steps(slope: Contrast, encoding: Encoding, rows: Encoded) -> Contrast:
    """The slope of a staircase: over a stretch about each row, wide enough to hold some steps."""
    column = slope.column
    assert isinstance(column, NumberColumn)
    values = numbers_of(encoding, rows, column.name)
    quartiles = np.nanquantile(values, [0.25, 0.75]) if np.isfinite(values).sum() > 10 else [0]
    spread = float(np.ptp(quartiles)) or (column.high - column.low) / 4
    return replace(slope, step=STAIRS * spread, centred=True)


def _stepping(column: NumberColumn, step: float) -> Contrast:
    days = " days" if column.kind in ("date", "duration") else ""
    return Contrast(column, f"{step:+.10g}{days}", step=step)


def _slope(column: NumberColumn, is_whole: bool) -> Contrast:
    """Whole numbers take a step of 1, unless they are so large that rounding would lose it."""
    days = column.kind in ("date", "duration")
    # A date's nudge stays within its weekday.
    span = min(column.high - column.low, 1 if column.kind == "date" else math.inf)
    size = max(abs(column.low), abs(column.high))
    far = max(min(FAR_NUDGE * size, LARGEST_NUDGE * span), 1024 * np.spacing(size))
    nudge = 2.0 ** math.ceil(math.log2(max(NUDGE * span, far)))  # which is added without rounding
    if is_whole and not days and far <= 1:
        return replace(_stepping(column, 1.0), is_default=True)
    centred = far > NUDGE * span and column.kind != "date"
    label = "per day" if days else "per unit"
    return Contrast(column, label, step=nudge, is_slope=True, centred=centred)


def _is_whole(column: NumberColumn, numbers: np.ndarray, profile: Profile | None) -> bool:
    """At the fit, and in these rows."""
    was_whole = profile is None or column.name not in profile.fractional
    return was_whole and not (numbers % 1 > 0).any()


def _two_values(
    column: NumberColumn, numbers: np.ndarray, profile: Profile | None
) -> tuple[float, float] | None:
    """Those of a column that had only two at the fit. Its variance was then the largest that they
    allow, whichever rows are asked about now."""
    distinct = np.unique(numbers).tolist()
    low, high = distinct if len(distinct) == 2 else (column.low, column.high)
    if not set(distinct) <= {low, high}:
        return None
    if column.missing or not profile or column.name not in profile.names:
        return (low, high) if len(distinct) == 2 or (low, high) == (0, 1) else None
    mean, sd = (moment[profile.names.index(column.name)] for moment in (profile.mean, profile.sd))
    return (low, high) if math.isclose(sd**2, (mean - low) * (high - mean), rel_tol=1e-6) else None


def _commonest_first(column: Any) -> list[str]:
    """And then the others in their own order. Pooled levels have no effect of their own."""
    commonest = int(np.where(column.pooled, 0, column.counts).argmax())
    others = (j for j in column.order if j != commonest and not column.pooled[j])
    return [column.levels[j] for j in (commonest, *others)]
