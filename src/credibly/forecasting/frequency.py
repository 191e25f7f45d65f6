"""A series' regular step: where its times fall, and which come next."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from credibly.errors import DataError
from credibly.model.timeline import MONTH, Clock
from credibly.tables.cells import as_numbers, kind_of, utc_offsets, zone_of
from credibly.words import cell_text

FEWEST_SEEN = 0.5  # of the steps. With fewer, the step is likelier to be misread.
FEWEST_ROUNDS = 3  # weeks or days in which a time never came, for it to count as closed
_DAY = pd.Timedelta(days=1)


def times_of(cells: pd.Series, name: str) -> pd.Index:
    """Numbers, or dates in their own time zone. Text is read as ISO dates."""
    if (kind := kind_of(cells, name)) == "duration":
        raise DataError(f"{name!r} holds durations. Add them to a date, or give them as numbers.")
    if kind == "number":
        times = pd.Index(as_numbers(cells, name, "number"))
        times = times.where(np.isfinite(times))
        _refuse_coded_dates(times.to_numpy(), name)
    else:
        milliseconds, zone = np.round(as_numbers(cells, name, "date") * 86_400_000), zone_of(cells)
        # Text with offsets names no zone. Its own clock serves, unless that repeats an hour.
        local = milliseconds + 1000 * utc_offsets(cells)
        if (
            zone == "UTC"
            and (local != milliseconds).any()
            and len({*local}) == len({*milliseconds})
        ):
            milliseconds, zone = local, None
        times = pd.to_datetime(milliseconds, unit="ms", utc=True).tz_convert(zone or None)
    for row in np.flatnonzero(times.isna())[:1]:
        raise DataError(f"Row {cells.index[row]} lacks its {name!r}. Fill it in, or leave it out.")
    return times


def _refuse_coded_dates(numbers: np.ndarray, name: str) -> None:
    """Such as 202312, after which comes no 202313."""
    for unit, most in ((10, 4), (100, 53), (10_000, 1231)):
        years, rest = np.divmod(numbers, unit)
        if (
            (years >= 1900) & (years <= 2100) & (rest >= 1) & (rest <= most) & (rest % 1 == 0)
        ).all():
            raise DataError(
                f"The numbers in {name!r} seem to stand for dates, with the year first. Convert "
                "them to dates, or count the steps from 1."
            )


def like(times: pd.Index, cells: pd.Series) -> pd.Index:
    """In the type of the user's column, where that is one for times."""
    if isinstance(cells.dtype, pd.PeriodDtype):
        return times.to_period(cells.dtype.freq)
    if cells.dtype.kind in "iu":
        return times.astype("int64")
    return times.astype(cells.dtype) if pd.api.types.is_datetime64_any_dtype(cells) else times


@dataclass(frozen=True)
class Frequency:
    times: pd.Index  # that were seen, in order
    clock: Clock
    ticks: np.ndarray  # of those, in steps since the first
    on_the_wall: bool  # whether steps follow the local clock, so that midnight stays midnight

    @classmethod
    def of(cls, times: pd.Index, name: str) -> "Frequency":
        is_dated = isinstance(times, pd.DatetimeIndex)
        on_the_wall = is_dated and _follows_the_wall(times)
        if is_dated:
            numbers = _days(times.tz_localize(None) if on_the_wall else times)
        else:
            numbers = times.to_numpy(float)
        clock = Clock.of(numbers, gaps := np.diff(numbers), is_dated)
        frequency = cls(times, clock, clock.ticks(numbers), on_the_wall)
        if clock.ticks_a_step > 1 or not frequency._is_mostly_seen:
            usual = np.median(gaps)
            odd = int(np.abs(np.log(gaps / usual)).argmax())
            unit, remedy = " days", "Sum or average the rows by day, week or month first"
            if not is_dated:
                unit, remedy = "", "If these numbers stand for dates, convert them"
            raise DataError(
                f"{name!r} has no regular step: its usual gap is {usual:.3g}{unit}, "
                f"but {cell_text(times[odd + 1])} follows {cell_text(times[odd])}. {remedy}; or "
                "fit a formula with trend(), which takes any times."
            )
        return frequency

    @property
    def months(self) -> int:
        """In a step, if that follows the calendar's."""
        count = self.clock.step / MONTH
        return round(count) if self.clock.in_days and abs(count - round(count)) < 1e-9 else 0

    @property
    def skipped(self) -> int:
        """The steps without a value, but for those that are closed."""
        return int(self._is_open(np.arange(self.ticks[-1] + 1)).sum()) - len(self.ticks)

    def following(self, horizon: int) -> np.ndarray:
        """The next ticks, without those of the week that never have a value, such as weekends."""
        ticks = self.ticks[-1] + 1 + np.arange(horizon)
        while self._is_open(ticks).sum() < horizon:
            ticks = ticks[0] + np.arange(2 * len(ticks))
        return ticks[self._is_open(ticks)][:horizon]

    def times_at(self, ticks: np.ndarray) -> pd.Index:
        last, ahead, step = self.times[-1], ticks - self.ticks[-1], self.clock.step
        if not self.clock.in_days:
            return pd.Index(last + ahead * (last - self.times[0]) / self.ticks[-1])
        if step < 0.9 and not self.on_the_wall:
            return last + pd.to_timedelta(ahead * round(step * 86_400_000), "ms")
        wall = self.times.tz_localize(None)
        rule = pd.DatetimeIndex(wall, freq="infer").freq if self.months else None
        if rule and not self.skipped:  # such as last Fridays
            dates = pd.date_range(wall[-1], periods=ahead.max() + 1, freq=rule)[ahead]
        elif self.months:
            month = wall[-1].to_datetime64().astype("M8[M]") + ahead * self.months
            firsts = pd.DatetimeIndex(month.astype("M8[s]"))
            day = 31 if wall.is_month_end.all() else pd.Series(wall.day).mode().max()
            dates = firsts + pd.to_timedelta(np.minimum(firsts.days_in_month, day) - 1, "D")
            dates += wall[-1] - wall[-1].normalize()
        else:
            dates = wall[-1] + pd.to_timedelta(ahead * round(step * 1440), "min")
        is_summer = np.ones(len(dates), bool)
        return dates.tz_localize(last.tz, ambiguous=is_summer, nonexistent="shift_forward")

    def elapsed(self, ticks: np.ndarray) -> np.ndarray:
        """In steps since the first time, as a clock on the wall counts them. Cycles follow that."""
        if not self.clock.in_days or self.clock.step > 0.9:
            return ticks.astype(float)
        wall = _days(self.times_at(np.append(0, ticks)).tz_localize(None))
        return np.round((wall[1:] - wall[0]) / self.clock.step, 3)

    @property
    def _is_mostly_seen(self) -> bool:
        seen = len(self.ticks)
        return self.ticks[-1] < 50 * seen and seen >= FEWEST_SEEN * (seen + self.skipped)

    def _is_open(self, ticks: np.ndarray) -> np.ndarray:
        for days in (7, 1) if self.clock.in_days else ():
            period = round(days / self.clock.step)
            fits = period > 1 and abs(period * self.clock.step - days) < 0.01 * days
            if fits and self.ticks[-1] >= (FEWEST_ROUNDS - 0.5) * period:
                new, seen = np.round(self.elapsed(ticks)), np.round(self.elapsed(self.ticks))
                return np.isin(new % period, seen % period)
        return np.ones(len(ticks), bool)


def _follows_the_wall(times: pd.Index) -> bool:
    """Steps of two hours or more do, unless a change of the clocks has shown otherwise."""
    days = _days(times.tz_localize(None))
    step = np.median(np.diff(days))
    return bool(step > 1.9 / 24 and np.allclose(days / step, np.round(days / step), atol=1e-3))


def _days(times: pd.Index) -> np.ndarray:
    return ((times - times[0]) / _DAY).to_numpy(float)
