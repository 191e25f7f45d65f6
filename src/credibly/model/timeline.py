"""The times at which each series was seen, in whole ticks of a clock that is learnt from them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from credibly.errors import DataError
from credibly.model.formula.frame import ModelFrame
from credibly.model.formula.functions import Product, Variable
from credibly.model.formula.variables import Grouping, Number
from credibly.storage.state import stored
from credibly.tables.columns import NumberColumn
from credibly.tables.encoded import Encoded

MONTH = 365.2425 / 12  # days
OFF_THE_BEAT = 0.15  # of a step: as far as a month's length, or summer time, can move a date
FINE_TICKS = 64  # to a step, where the steps are uneven
FARTHEST = 2**39  # ticks
MOST_COARSE_STEPS, MOST_COARSE_TICKS, ROWS_A_COARSE_STEP = 60, 16, 3
SHARED = 0.25  # of all the dates, that the average series has


@stored("clock")
@dataclass(frozen=True)
class Clock:
    """A step is the usual gap between a series' times. If every gap is a whole number of steps, a
    tick is a step too. Otherwise it is much less, and times are rounded to it."""

    origin: float
    step: float
    ticks_a_step: int
    in_days: bool

    @classmethod
    def of(cls, times: np.ndarray, gaps: np.ndarray, in_days: bool) -> "Clock":
        """`gaps` are between the different times that follow each other in a series."""
        usual = float(np.quantile(gaps, 0.5, method="lower"))
        steps = [usual, float(gaps.sum() / np.round(gaps / usual).sum())]
        months = round(usual / MONTH) * MONTH
        if in_days and months and abs(usual - months) < 3 and (gaps.round() % round(usual)).any():
            steps.insert(0, months)
        for step in steps if gaps.min() > usual / 2 else ():
            beats = (times - times.min()) / step
            if np.abs(beats - np.round(beats)).max() < OFF_THE_BEAT:
                return cls(float(times.min()), step, 1, in_days)
        step = float(f"{max(usual, gaps.mean() / 10):.2g}")  # rows may come in bursts
        return cls(float(times.min() // step * step), step, FINE_TICKS, in_days)

    @classmethod
    def coarse(cls, days: np.ndarray) -> "Clock":
        """Whose steps are few, and have several rows each. A fit is then quick however many the
        dates, and its states tell of no single row. Steps are whole months, weeks or days. A tick
        is about the usual gap between dates, and the origin is where the last step ends."""
        distinct = np.unique(days)
        count = min(MOST_COARSE_STEPS, len(days) / ROWS_A_COARSE_STEP)
        gap, least = float(np.median(np.diff(distinct))), np.ptp(days) / count
        unit = MONTH if gap > 27 else 7 if max(gap, least) > 4 else 1 if least > 0.5 else least
        step = float(unit * max(np.ceil(least / unit), round(gap / unit)))
        ticks_a_step = int(np.clip(round(step / gap), 1, MOST_COARSE_TICKS))
        tick = step / ticks_a_step
        offset = (tick - min(unit, gap, tick)) / 2  # ticks end between the dates
        # The next dates are most often asked for, and must lie beyond the last state. That is
        # rounded up to a grid as wide as the last few rows, so that it gives away no row's date.
        latest = np.round((np.sort(days)[-ROWS_A_COARSE_STEP:] - offset) / tick)
        grid = min(1 + np.ptp(latest), ticks_a_step)
        last = np.ceil(latest[-1] / grid) * grid
        return cls(float(offset + last * tick), step, ticks_a_step, True)

    def ticks(self, times: np.ndarray) -> np.ndarray:
        ticks = (times - self.origin) / self.step * self.ticks_a_step
        return np.round(ticks.clip(-FARTHEST, FARTHEST)).astype(np.int64)

    @property
    def step_in_words(self) -> str:
        if not self.in_days:
            return f"{self.step:.4g}"
        if (months := self.step / MONTH) == round(months):
            count, unit = months, "month"
        else:
            count, unit = (self.step, "day") if self.step > 0.9 else (24 * self.step, "hour")
        return f"1 {unit}" if f"{count:.3g}" == "1" else f"{count:.3g} {unit}s"


class Located(NamedTuple):
    """Each field has an entry for each row."""

    series: np.ndarray  # −1 if new
    apart: np.ndarray  # (rows, k) whole numbers, that tell new series apart
    ticks: np.ndarray
    later: np.ndarray  # the first state at that time or after it, which may be another series'
    is_seen: np.ndarray  # whether that state is the row's own, alone or with the one before
    earlier_share: np.ndarray  # of the one before


@stored("timeline")
@dataclass(frozen=True)
class Timeline:
    """Each time of each series has a state. They lie series after series, in the order of time."""

    time: Number
    grouping: Grouping | None  # without one, all the rows are one series
    clock: Clock
    series: np.ndarray  # of each state
    ticks: np.ndarray
    # If so, only whole steps have states, and a row lies on the line between two. A level that was
    # flat within each step would be its average, which lags and moves less than the level does.
    # A missing date then stands at the mean.
    is_coarse: bool = False

    @classmethod
    def of(cls, frame: ModelFrame, time: Variable, groups: Product, is_coarse: bool) -> "Timeline":
        number, grouping = frame.number(time), frame.grouping(groups) if groups else None
        times, column = number.numbers(frame.values), frame.columns[time.inner.value]
        series = grouping.codes(frame.data.rows)[0] if grouping else np.zeros(len(times), int)
        order = np.lexsort([times, series])
        gaps = np.diff(times[order])[np.diff(series[order]) == 0]
        if not len(gaps := gaps[gaps > 1e-13 * np.abs(times).max()]):
            within = f"some {grouping.name}" if grouping else "the table"
            time.node.refuse(f"This needs two or more different times within {within}.")
        in_days = isinstance(column, NumberColumn) and column.kind in ("date", "duration")
        clock = Clock.coarse(times) if is_coarse else Clock.of(times, gaps, in_days)
        line = cls(number, grouping, clock, series[:0], series[:0], is_coarse)
        return line._with_states_for(series, clock.ticks(times))

    def extended(self, frame: ModelFrame) -> "Timeline":
        """With the series and times of more rows, on the same clock."""
        line = self
        if self.grouping:
            frame.refuse_new_levels(self.grouping.factors)
            grouping = self.grouping.extended(frame.data.encoding, frame.data.rows)
            place = {level: index for index, level in enumerate(grouping.levels)}
            moved = np.array([place[level] for level in self.grouping.levels])
            line = replace(self, grouping=grouping, series=moved[self.series])
        new = line.locate(frame.data.rows)
        return line._with_states_for(new.series, new.ticks)

    def _with_states_for(self, series: np.ndarray, ticks: np.ndarray) -> "Timeline":
        keys = np.append(self._keys, _keys(series, self._either_side(ticks)))
        series, ticks = np.divmod(np.unique(keys), 4 * FARTHEST)
        return replace(self, series=series, ticks=ticks - 2 * FARTHEST)

    def _either_side(self, ticks: np.ndarray) -> np.ndarray:
        """(2, rows): the ticks of the states that give a row its level. They may be the same."""
        apart = self.clock.ticks_a_step if self.is_coarse else 1
        return np.array([ticks - ticks % apart, ticks + -ticks % apart])

    @property
    def name(self) -> str:
        return f"{self.time.label} | {self.grouping.name}" if self.grouping else self.time.label

    @property
    def sources(self) -> frozenset[str]:
        return self.time.sources | self.grouping.sources if self.grouping else self.time.sources

    @cached_property
    def starts(self) -> np.ndarray:
        """The first state of each series, and then the number of states."""
        count = len(self.grouping.levels) if self.grouping else 1
        return np.searchsorted(self.series, np.arange(count + 1))

    @cached_property
    def gaps(self) -> np.ndarray:
        """In steps, since the state before. It is 0 for the first of a series."""
        follows = np.diff(self.series, prepend=-1) == 0
        return np.diff(self.ticks, prepend=0) * follows / self.clock.ticks_a_step

    @property
    def span(self) -> float:
        """In steps: that of the average series that has more than one time."""
        spans = np.bincount(self.series, self.gaps)
        return max(float(spans[spans > 0].mean()), 1.0) if spans.any() else 1.0

    @property
    def is_personal(self) -> bool:
        """Whether each series has dates of its own, and not those of a schedule that all share."""
        dates, count = len(np.unique(self.ticks)), len(np.unique(self.series))
        return self.clock.in_days and len(self.ticks) < SHARED * dates * count

    @cached_property
    def labels(self) -> list[str]:
        """Of the states: the series, and the steps since the clock's origin."""
        levels = [f"{level}, " for level in self.grouping.levels] if self.grouping else [""]
        steps = (self.ticks / self.clock.ticks_a_step).tolist()
        return [f"{levels[j]}{at:.12g}" for j, at in zip(self.series.tolist(), steps, strict=True)]

    def lacking(self, rows: Encoded) -> np.ndarray:
        """A mask of the rows without their time."""
        ((name, place),) = self.time.inputs.items()
        return np.isnan(rows.numbers(place, name))

    def locate(self, rows: Encoded) -> Located:
        times, name = self.time.numbers(rows.values), self.time.label
        if not self.is_coarse and self.lacking(rows).any():
            raise DataError(f"Some rows lack their time, {name!r}. Fill it in, or leave them out.")
        alone = np.zeros(len(rows), int)
        series, apart = self.grouping.codes(rows) if self.grouping else (alone, alone[:, None])
        sides = self._either_side(ticks := self.clock.ticks(times))
        later = np.searchsorted(self._keys, _keys(series, ticks))
        found = self._keys.take([later - (sides[0] < ticks), later], mode="clip")
        is_seen = (found == _keys(series, sides)).all(axis=0)
        share = (sides[1] - ticks) / self.clock.ticks_a_step
        return Located(series, apart, ticks, later, is_seen, share)

    @cached_property
    def _keys(self) -> np.ndarray:
        return _keys(self.series, self.ticks)


def _keys(series: np.ndarray, ticks: np.ndarray) -> np.ndarray:
    """They sort by series, and then by time."""
    return series.astype(np.int64) * 4 * FARTHEST + ticks + 2 * FARTHEST
