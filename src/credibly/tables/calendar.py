"""Weekdays, months and the time of year, from dates that are counted in days since 1970."""

import numpy as np
import pandas as pd

LEVELS = {
    "weekday": ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
    "month": ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"),
}
YEAR = 365.2425
ENCODED_WAVES = 4  # a year, at most: finer ones are left to a formula's season()
_MOST_DAYS = 100_000  # either side of 1970, within which pandas knows time zones


def level_codes(unit: str, days: np.ndarray, zone: str | None) -> np.ndarray:
    """Each date's place among `LEVELS[unit]`, by the clock of its own time zone."""
    # Rounded to the second, or a midnight in another zone might fall just before itself.
    whole = (np.round(days * 86400) + _seconds_ahead(days, zone)).astype(np.int64) // 86400
    if unit == "weekday":
        return (whole + 3) % 7  # 1970 began on a Thursday
    return whole.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64) % 12


def with_same_clock(days: np.ndarray, offsets: np.ndarray, zone: str | None) -> np.ndarray:
    """Each time, moved to when the clock of `zone` reads what its own does, `offsets` seconds
    ahead of UTC. A time in UTC tells nothing of a local clock, and stays as it is."""
    gaps = offsets - _seconds_ahead(np.nan_to_num(days), zone)
    return days + np.where(offsets == 0, 0, gaps) / 86400


def _seconds_ahead(days: np.ndarray, zone: str | None) -> np.ndarray | float:
    if zone in (None, "", "UTC"):
        return 0.0
    seconds = np.round(days.clip(-_MOST_DAYS, _MOST_DAYS) * 86400).astype("datetime64[s]")
    local = pd.DatetimeIndex(seconds, tz="UTC").tz_convert(zone).tz_localize(None)
    return (local.to_numpy() - seconds) / np.timedelta64(1, "s")


def waves(days: np.ndarray, count: int) -> np.ndarray:
    """(rows, 2·count): the sine and cosine of 1, 2, … cycles a year."""
    angles = 2 * np.pi / YEAR * np.outer(days, np.arange(1, count + 1))
    return np.stack([np.sin(angles), np.cos(angles)], axis=2).reshape(len(days), -1)


def wave_names(count: int) -> list[str]:
    return [f"{kind}{cycles}" for cycles in range(1, count + 1) for kind in ("sin", "cos")]


def cycle_names(cycle: str) -> list[str]:
    """Of the encoded columns of "weekday", whose reference is Monday, or of "season"."""
    return list(LEVELS[cycle][1:]) if cycle == "weekday" else wave_names(ENCODED_WAVES)


def cycle_columns(cycle: str, days: np.ndarray, zone: str | None) -> np.ndarray:
    """(rows, `cycle_names`). A missing date stands at their averages."""
    known = np.nan_to_num(days)
    if cycle == "weekday":
        columns, average = np.eye(7)[level_codes(cycle, known, zone), 1:], 1 / 7
    else:
        columns, average = waves(known, ENCODED_WAVES), 0.0
    return np.where(np.isnan(days)[:, None], average, columns)
