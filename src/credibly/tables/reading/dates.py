"""Dates in their usual spellings, as microseconds since 1970 (in UTC, where a zone is given).

Arrow reads ISO dates. The rest are matched here, because dateutil and pandas guess cell by cell
and accept almost anything, while a column needs one order and a clear "not a date".
"""

import re
import unicodedata
from dataclasses import replace
from datetime import date, datetime, timedelta, timezone

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from credibly.tables.reading.cells import TEXT, Cells, factorize, try_cast, without_words
from credibly.tables.reading.conventions import Readings

_DAY = 86_400e6
_EPOCH = date(1970, 1, 1).toordinal()
_SPREADSHEET_EPOCH = date(1899, 12, 30).toordinal()
_LONGEST = 80  # letters in a date
_NEITHER = (np.nan, np.nan)

# English, German, French, Spanish, Italian, Portuguese and Dutch, without accents.
_MONTH_NAMES = (
    "jan january januar janvier janv enero ene gennaio gen janeiro januari",
    "feb february februar fevrier fevr fev febrero febbraio fevereiro februari",
    "mar march marz mrz mars marzo marco maart mrt",
    "apr april avril avr abril abr aprile",
    "may mai mayo maggio mag maio mei",
    "jun june juni juin junio giugno giu junho",
    "jul july juli juillet juil julio luglio lug julho",
    "aug august aout agosto ago augustus",
    "sep sept september septembre septiembre settembre set setembro",
    "oct october oktober okt octobre octubre ottobre ott outubro out",
    "nov november novembre noviembre novembro",
    "dec december dezember dez decembre diciembre dic dicembre dezembro",
)
_MONTHS = {name: n for n, names in enumerate(_MONTH_NAMES, start=1) for name in names.split()}
_MONTHS |= {"q1": 1, "q2": 4, "q3": 7, "q4": 10}  # a period stands for its first day

_TIME = re.compile(
    r"(?:t|,? (?:at )?)(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?:([ap])\.?m\.?)?"
    r" ?(z|utc|msk|[a-z]{2,3}[tz])? ?([+-]\d\d?(?::?\d\d)?)?(?: ?\([\w ]+\)|\[[\w/]+\])?$"
)
# Hours ahead of UTC. Other names, such as CST and IST, mean several zones: they count as none.
_ZONES = {"z": 0, "utc": 0, "gmt": 0, "wet": 0, "west": 1, "bst": 1, "cet": 1, "cest": 2, "mez": 1}
_ZONES |= {"mesz": 2, "eet": 2, "eest": 3, "msk": 3, "jst": 9, "kst": 9, "aest": 10, "aedt": 11}
_ZONES |= {"est": -5, "edt": -4, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_YEAR_LAST = re.compile(r"(\d\d?)([-/]|\. ?)(\d\d?)\2(\d{4}|\d\d)")
_PLAIN_ORDERS = (
    r"(?P<y>\d{4})(?:[-/年년]|\. ?) ?(?P<m>\d\d?)(?:[-/月월]|\. ?) ?(?P<d>\d\d?)[日일.]?",
    r"(?P<y>(19|20)\d\d)([-/]|[- ]?(?=q))(?P<m>\d\d|q[1-4])(?P<d>)",
    r"(?P<d>\d\d?)(st|nd|rd|th|er|\.)?[-/ ]?(of |de )?(?P<m>[a-z]+)\.?,?[-/ ]?(de )?"
    r"(?P<y>\d{4}|\d\d)",
    r"(?P<m>[a-z]+)\.?[-/ ]((?P<d>\d\d?)(st|nd|rd|th)?(, ?|[-/ ]))?(?P<y>\d{4})",
    r"(?P<y>\d{4})[-/ ](?P<m>[a-z]+)([-/ ](?P<d>\d\d?))?",
)
SHORT_YEAR = r"^\d\d?([-/. ]+\d\d?[-/. ]+|[-/. ]*\pL+[-/. ]*)\d\d(,? |$)"
LAST_YEAR = 2068  # that a year of two digits can stand for, as POSIX has it


def read_dates(cells: Cells, last_year: int) -> Readings:
    """Read times, or trimmed text with the day first and with the month first."""
    if cells.type != TEXT:
        zone = getattr(cells.type, "tz", None) or ""
        stamps = cells.cast(pa.timestamp("us", zone or None), safe=False)
        unit, local = "UTC" if zone else "", "" if zone in ("UTC", "+00:00") else zone
        return Readings("date", (stamps.cast(pa.int64()).to_numpy(),), unit=unit, zone=local)
    if stamps := try_cast(cells, pa.timestamp("us")):
        return read_dates(stamps, last_year)
    if stamps := try_cast(cells, pa.timestamp("us", "UTC")):
        ends, codes = factorize(pc.utf8_slice_codeunits(cells, -len("+02:00")))
        written = pc.replace_substring_regex(ends, "^[^+-]*", "").to_pylist()
        offsets = [_minutes_ahead("z", offset) for offset in written]
        return _with_zones(read_dates(stamps, last_year), offsets, codes)
    text = without_words(cells)
    distinct, codes = factorize(text)
    spellings = pc.replace_substring(distinct, "−", "-").to_pylist()
    both = np.array([*(_parse(cell, last_year) for cell in spellings), _NEITHER])
    clocks = (_TIME.search(" ".join(cell[:_LONGEST].lower().split())) for cell in spellings)
    timed = {at: _minutes_ahead(clock[3], clock[4]) for at, clock in enumerate(clocks) if clock}
    zoned = {offset is not None for offset in timed.values()}
    values, unit = (both[codes, 0], both[codes, 1]), "UTC" if True in zoned else ""
    readings = Readings("date", values, text, unit=unit, bare=len(zoned) > 1)
    return _with_zones(readings, list(map(timed.get, range(len(spellings)))), codes)


def _minutes_ahead(name: str | None, offset: str | None) -> int | None:
    """Of UTC; None if the zone is not known."""
    if offset and (parts := re.fullmatch(r"([+-])(\d\d??):?(\d\d)?", offset)):
        return int(f"{parts[1]}1") * (60 * int(parts[2]) + int(parts[3] or 0))
    return 60 * _ZONES[name] if name in _ZONES else None


def _with_zones(readings: Readings, offsets: list[int | None], codes: np.ndarray) -> Readings:
    """`codes` give each row's place among `offsets`, in minutes; None is for no known zone."""
    offsets = [minutes if minutes and abs(minutes) < 24 * 60 else 0 for minutes in offsets]
    if not any(offsets):
        return readings
    of_rows = np.array([*offsets, 0])[codes]
    if len(distinct := np.unique(of_rows[readings.readable])) == 1:
        return replace(readings, zone=str(_zone(distinct[0])))
    return replace(readings, zone="UTC", offsets=of_rows)


def _zone(minutes_ahead: int) -> timezone:
    return timezone(timedelta(minutes=int(minutes_ahead)))


def as_times(microseconds: np.ndarray, readings: Readings, zone: str) -> np.ndarray | pd.Series:
    """Each by its own clock, by which a model tells weekdays and months.

    `zone` is the column's first. Times in UTC are given in it, and all are in UTC if it is "".
    """
    moments = microseconds.astype("datetime64[us]")
    if not zone:
        return moments
    in_utc = pd.Series(moments).dt.tz_localize("UTC")
    if readings.offsets is None:
        return in_utc.dt.tz_convert(readings.zone or zone)
    by_offset = in_utc.groupby(readings.offsets)  # a pandas dtype can hold only one zone
    parts = (times.dt.tz_convert(_zone(minutes)).astype(object) for minutes, times in by_offset)
    return pd.concat(parts).sort_index()


def midnights(moments: np.ndarray) -> np.ndarray:
    return np.floor(moments / _DAY) * _DAY


def from_numbers(numbers: np.ndarray) -> np.ndarray:
    """Dates that were saved as 20240131, or as a spreadsheet's day count; NaN for the rest."""
    serial = (numbers >= 10_000) & (numbers < 80_000)  # 1927 to 2119, so a year is not mistaken
    days = np.where(serial, numbers, np.nan) + _SPREADSHEET_EPOCH - _EPOCH
    result = np.round(days * 86_400) * 1e6
    for row in np.flatnonzero((numbers >= 1e7) & (numbers < 3e7) & (numbers == np.floor(numbers))):
        digits = str(int(numbers[row]))
        result[row] = _midnight(digits[:4], digits[4:6], digits[6:], LAST_YEAR)
    return result


def _parse(cell: str, last_year: int) -> tuple[float, float]:
    if not 6 <= len(cell) <= _LONGEST:
        return _NEITHER
    if not cell.isascii():
        parts = unicodedata.normalize("NFKD", cell)
        cell = unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", parts))
    cell = _WEEKDAY.sub("", " ".join(cell.lower().split()))
    time = 0.0
    if clock := _TIME.search(cell):
        cell, time = cell[: clock.start()], _time_of_day(*clock.groups())
    if match := _YEAR_LAST.fullmatch(cell):
        one, mark, other, year = match.groups()
        if mark == "." and len(year) == 2 and len(cell) < 8:  # a version, such as 1.2.10
            return _NEITHER
        day_first = _midnight(year, other, one, last_year)
        return day_first + time, _midnight(year, one, other, last_year) + time
    for order in _PLAIN_ORDERS:
        if match := re.fullmatch(order, cell):
            moment = _midnight(match["y"], match["m"], match["d"], last_year) + time
            return moment, moment
    return _NEITHER


def _midnight(year: str, month: str, day: str | None, last_year: int) -> float:
    full_year = int(year) if len(year) > 2 else last_year - (last_year - int(year)) % 100
    try:
        days = date(full_year, int(_MONTHS.get(month, month)), int(day or 1)).toordinal()
    except ValueError:
        return np.nan
    return (days - _EPOCH) * _DAY


def _time_of_day(clock: str, half: str | None, name: str | None, offset: str | None) -> float:
    """Microseconds since midnight in UTC."""
    ahead = _minutes_ahead(name, offset) or 0
    hour, rest = clock.split(":", 1)
    hours = int(hour) % 12 + 12 * (half == "p") if half else int(hour)
    try:
        moment = datetime.fromisoformat(f"1970-01-01T00:{rest}Z")
    except ValueError:
        return np.nan
    seconds = 3600 * hours - 60 * ahead + moment.timestamp()
    return round(seconds * 1e6) if int(hour) <= 24 else np.nan
