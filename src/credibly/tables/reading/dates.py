"""Dates in their usual spellings, as microseconds since 1970 (in UTC, where a zone is given).

Arrow reads ISO dates. The rest are matched here, because dateutil and pandas guess cell by cell
and accept almost anything, while a column needs one order and a clear "not a date".
"""

import re
import unicodedata
from datetime import date

import numpy as np
import pyarrow as pa

from credibly.tables.reading.cells import factorize, try_cast
from credibly.tables.reading.missing import without_words
from credibly.tables.reading.readings import Readings

_DAY = 86_400e6
_EPOCH = date(1970, 1, 1).toordinal()
_SPREADSHEET_EPOCH = date(1899, 12, 30).toordinal()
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

_TIME = re.compile(
    r"(?:t|,? (?:at )?)(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))? ?(?:([ap])\.?m\.?)?"
    r" ?(?:z|utc|gmt)?(?:([+-])(\d\d):?(\d\d)?)?$"
)
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_YEAR_FIRST = re.compile(r"(\d{4})(?:[-/年년]|\. ?) ?(\d\d?)(?:[-/月월]|\. ?) ?(\d\d?)[日일.]?")
_YEAR_MONTH = re.compile(r"((?:19|20)\d\d)[-/](\d\d)")
_YEAR_LAST = re.compile(r"(\d\d?)([-/]|\. ?)(\d\d?)\2(\d{4}|\d\d)")
_DAY_NAME = re.compile(
    r"(\d\d?)(?:st|nd|rd|th|er|\.)?[-/ ]?(?:of |de )?([a-z]+)\.?,?[-/ ]?(?:de )?(\d{4}|\d\d)"
)
_NAME_DAY = re.compile(r"([a-z]+)\.?[-/ ](?:(\d\d?)(?:st|nd|rd|th)?(?:, ?|[-/ ]))?(\d{4})")
_YEAR_NAME = re.compile(r"(\d{4})[-/ ]([a-z]+)(?:[-/ ](\d\d?))?")


def read_dates(text: pa.ChunkedArray) -> Readings:
    """Read trimmed text, null where missing, with the day first and with the month first."""
    for zone in (None, "UTC"):
        stamps = try_cast(text, pa.timestamp("us", zone))
        if stamps is not None:
            return from_timestamps(stamps)
    text = without_words(text)
    distinct, codes = factorize(text)
    both = np.array([*map(_parse, distinct.to_pylist()), _NEITHER])
    return Readings("date", (both[codes, 0], both[codes, 1]), text)


def from_timestamps(stamps: pa.ChunkedArray) -> Readings:
    if not pa.types.is_timestamp(stamps.type) or stamps.type.unit != "us":
        stamps = stamps.cast(pa.timestamp("us", getattr(stamps.type, "tz", None)), safe=False)
    return Readings("date", (stamps.cast(pa.int64()).to_numpy(),))


def from_numbers(numbers: np.ndarray) -> np.ndarray:
    """Dates that were saved as 20240131, or as a spreadsheet's day count; NaN for the rest."""
    serial = (numbers >= 10_000) & (numbers < 80_000)  # 1927 to 2119, so a year is not mistaken
    days = np.where(serial, numbers, np.nan) + _SPREADSHEET_EPOCH - _EPOCH
    result = np.round(days * 86_400) * 1e6
    for row in np.flatnonzero((numbers >= 1e7) & (numbers < 3e7) & (numbers == np.floor(numbers))):
        digits = str(int(numbers[row]))
        result[row] = _midnight(digits[:4], int(digits[4:6]), digits[6:])
    return result


def marked_values(marks: tuple[str, ...]) -> list[float]:
    """The dates among the user's missing marks, so that 1900-01-01 is found in any spelling."""
    return [first for first, second in map(_parse, marks) if first == second]


def are_day_numbers(numbers: np.ndarray) -> bool:
    """Whether all the numbers could be dates that lost their formatting."""
    distinct = np.unique(numbers).astype(float)
    return bool(distinct[0] >= 10_000 and not np.isnan(from_numbers(distinct)).any())


def as_datetimes(microseconds: np.ndarray) -> np.ndarray:
    if microseconds.dtype == np.int64:
        return microseconds.astype("datetime64[us]")
    missing = np.isnan(microseconds)
    result = np.where(missing, 0, microseconds).astype(np.int64).view("datetime64[us]")
    result[missing] = np.datetime64("NaT", "us")
    return result


def _parse(cell: str) -> tuple[float, float]:
    if not 6 <= len(cell) <= 60:
        return _NEITHER
    if not cell.isascii():
        parts = unicodedata.normalize("NFKD", cell)
        cell = unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", parts))
    cell = _WEEKDAY.sub("", " ".join(cell.lower().split()))
    time = 0.0
    if clock := _TIME.search(cell):
        cell, time = cell[: clock.start()], _time_of_day(*clock.groups())
    if match := _YEAR_LAST.fullmatch(cell):
        first, mark, second, year = match.groups()
        if mark == "." and len(year) == 2 and len(cell) < 8:  # a version, such as 1.2.10
            return _NEITHER
        day_first, month_first = (int(second), first), (int(first), second)
        return _midnight(year, *day_first) + time, _midnight(year, *month_first) + time
    if match := _YEAR_FIRST.fullmatch(cell):
        day = _midnight(match[1], int(match[2]), match[3])
    elif match := _YEAR_MONTH.fullmatch(cell):
        day = _midnight(match[1], int(match[2]), None)
    elif match := _DAY_NAME.fullmatch(cell):
        day = _midnight(match[3], _MONTHS.get(match[2], 0), match[1])
    elif match := _NAME_DAY.fullmatch(cell):
        day = _midnight(match[3], _MONTHS.get(match[1], 0), match[2])
    elif match := _YEAR_NAME.fullmatch(cell):
        day = _midnight(match[1], _MONTHS.get(match[2], 0), match[3])
    else:
        return _NEITHER
    return day + time, day + time


def _midnight(year: str, month: int, day: str | None) -> float:
    number = int(year)
    if len(year) == 2:
        number += 1900 if number >= 69 else 2000  # as POSIX has it
    try:
        return (date(number, month, int(day or 1)).toordinal() - _EPOCH) * _DAY
    except ValueError:
        return np.nan


def _time_of_day(
    hour: str,
    minute: str,
    second: str | None,
    half: str | None,
    zone_sign: str | None,
    zone_hours: str | None,
    zone_minutes: str | None,
) -> float:
    hours, seconds = int(hour), float((second or "0").replace(",", "."))
    if hours > (12 if half else 24) or int(minute) > 59 or seconds >= 61:
        return np.nan
    if half:
        hours = hours % 12 + (12 if half == "p" else 0)
    offset = (int(zone_hours or 0) * 60 + int(zone_minutes or 0)) * (-1 if zone_sign == "-" else 1)
    return round(((hours * 60 + int(minute) - offset) * 60 + seconds) * 1e6)
