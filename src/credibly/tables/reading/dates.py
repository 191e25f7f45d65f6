"""Dates in their usual spellings, as microseconds since 1970 (in UTC, where a zone is given).

Arrow reads ISO dates. The rest are matched here, because dateutil and pandas guess cell by cell
and accept almost anything, while a column needs one order and a clear "not a date".
"""

import re
import unicodedata
from datetime import date, datetime

import numpy as np
import pyarrow as pa

from credibly.tables.reading.cells import TEXT, Cells, factorize, try_cast
from credibly.tables.reading.conventions import Readings
from credibly.tables.reading.missing import without_words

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
_MONTHS |= {"q1": 1, "q2": 4, "q3": 7, "q4": 10}  # a period stands for its first day

_TIME = re.compile(
    r"(?:t|,? (?:at )?)(\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?:([ap])\.?m\.?)?"
    r" ?(?:z|utc|gmt)?([+-]\d\d(?::?\d\d)?)?$"
)
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_ZONE = re.compile(r"(?i):\d\d[\d.,]* ?([ap]\.?m\.? ?)?(z|utc|gmt|[+-]\d\d)")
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
        zone = "UTC" if getattr(cells.type, "tz", None) else None
        stamps = cells.cast(pa.timestamp("us", zone), safe=False)
        return Readings("date", (stamps.cast(pa.int64()).to_numpy(),), unit=zone or "")
    if stamps := try_cast(cells, pa.timestamp("us")) or try_cast(cells, pa.timestamp("us", "UTC")):
        return read_dates(stamps, last_year)
    text = without_words(cells)
    distinct, codes = factorize(text)
    spellings = distinct.to_pylist()
    both = np.array([*(_parse(cell, last_year) for cell in spellings), _NEITHER])
    zoned = {bool(_ZONE.search(cell[:60])) for cell in spellings if ":" in cell}
    unit = "UTC" if True in zoned else ""
    return Readings("date", (both[codes, 0], both[codes, 1]), text, unit=unit, bare=len(zoned) > 1)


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


def _time_of_day(clock: str, half: str | None, zone: str | None) -> float:
    """Microseconds since midnight in UTC."""
    hour, rest = clock.split(":", 1)
    hours = int(hour) % 12 + 12 * (half == "p") if half else int(hour)
    try:
        moment = datetime.fromisoformat(f"1970-01-01T00:{rest}{zone or 'Z'}")
    except ValueError:
        return np.nan
    return round((3600 * hours + moment.timestamp()) * 1e6) if int(hour) <= 24 else np.nan
