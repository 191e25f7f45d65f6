"""Decide whether a column holds numbers, dates or text."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from credibly.tables.marks import LIMIT
from credibly.tables.reading import dates, numbers
from credibly.tables.reading.cells import (
    NO_TEXT,
    TEXT,
    Cells,
    any_match,
    as_text,
    is_numeric,
    lengths,
    matches,
    without_marks,
)
from credibly.tables.reading.conventions import Readings
from credibly.tables.reading.options import ReadOptions, flag

_DATE_NAME = re.compile(r"(?<![A-Za-z])(?i:date|datum|fecha)(?![a-z])|(?<=[a-z])Date(?![a-z])")
_PROBED_ROWS = 256
# Up to this many distinct numbers beside a repeated word are a scale, such as 0, 1, 2, "3+".
_MAX_SCALE_STEPS = 10
_MOST_WORDS = 5  # more different ones among numbers make a column of names or codes
_RAREST_STEP = 0.01  # a word in fewer of the cells is a stray, however few the numbers
# A leading zero, a telephone number, or more significant digits than a float holds.
_LOSSY = r"^(0\d+|\+\d{9,}|-?[1-9]\d{14,}[1-9]0*(\.0)?)$"
_MOST_CODES = 5000  # only so many distinct cells are looked at one by one
_KEPT = "Kept {columns} as text: "


@dataclass(frozen=True)
class Text:
    """The verdict that a column is text."""

    reason: str = ""  # a sentence, if the cells look like numbers or dates
    is_doubtful: bool = False


def infer(name: str, cells: Cells, options: ReadOptions, is_group: bool) -> Readings | Text:
    """The column as numbers or dates, unless it is text."""
    options = _for_column(name, options)
    if pa.types.is_dictionary(cells.type):
        return Text()
    ends = pc.min_max(cells).as_py().values() if pa.types.is_integer(cells.type) else ()
    if (is_group and is_numeric(cells)) or any(abs(end or 0) > 2**53 for end in ends):
        cells = as_text(cells)
    if cells.type == TEXT:
        parsed = _of_text(cells, options, is_group)
    else:
        parsed = _parse("number" if is_numeric(cells) else "date", cells, options)
    if isinstance(parsed, Readings) and parsed.kind == "number" and _DATE_NAME.search(name):
        values = np.unique(parsed.under(0)[parsed.readable])
        if len(values) and not parsed.unit and not np.isnan(dates.from_numbers(values)).any():
            return read_as(name, "date", cells, options)
    return parsed


def _of_text(cells: Cells, options: ReadOptions, is_group: bool) -> Readings | Text:
    kinds = ["number", "date"]
    if len(cells) > 4 * _PROBED_ROWS:  # rows from all over the column spare most of the work
        starts = np.linspace(0, len(cells) - 16, _PROBED_ROWS // 16).astype(int)
        probe = pa.chunked_array([part for at in starts for part in cells.slice(at, 16).chunks])
        probe = without_marks(probe, options.na)
        probe = pc.if_else(pc.match_substring_regex(probe, LIMIT), NO_TEXT, probe)
        kinds = [kind for kind in kinds if _parse(kind, probe, options).stray_share < 0.8]
    for kind in kinds:
        text = without_marks(cells, options.na)
        if kind == "number" and is_group and any_match(text, r"[^-\d.]|\.\d*[1-9]"):
            continue
        readings = _parse(kind, text, options)
        if readings.text is not None and not readings.readable.any() and not len(readings.strays):
            return Text() if text.null_count < len(text) else readings  # only words such as "none"
        if readings.stray_share >= 0.5 and not (kind == "number" and _is_censored(readings)):
            continue
        if kind == "number" and (codes := why_codes(text, options.decimal)):
            return codes
        return _despite_strays(readings) if len(readings.strays) else readings
    return Text()


def _is_censored(readings: Readings) -> bool:
    """Whether it holds measurements, and all else in it lies beyond some limit."""
    if readings.text is None or not readings.readable.any():
        return False
    return bool(matches(readings.text.take(readings.strays), LIMIT).all())


def _despite_strays(readings: Readings) -> Readings | Text:
    words, values = readings.stray_words(), readings.under(0)[readings.readable]
    is_scale = readings.kind == "number" and readings.stray_share >= _RAREST_STEP
    is_scale &= len(np.unique(values)) <= min(_MAX_SCALE_STEPS, len(values) / 2)
    if readings.has_few_strays and not (is_scale and len(words) < len(readings.strays)):
        return readings
    # Amounts beside a few words or limits would make a category of each. They are refused later.
    is_worded = len(words) <= _MOST_WORDS and not any(re.search(r"\d", word) for word in words)
    is_varied = len(np.unique(values)) > _MAX_SCALE_STEPS
    if not is_scale and ((is_worded and is_varied) or any(re.search(LIMIT, w) for w in words)):
        return readings
    reason = (
        f"{{columns}} was read as text: most of it is {readings.kind}s, but not all (first in row "
        f"{readings.strays[0] + 1:,}). If the others mean missing, name each with {flag('na')}."
    )
    return Text(reason, is_doubtful=not is_scale)


def _for_column(name: str, options: ReadOptions) -> ReadOptions:
    return replace(options, na=options.marks(name), not_na=()) if options.na else options


def read_as(name: str, kind: str, cells: Cells, options: ReadOptions) -> Readings:
    """The column as numbers or as dates, whatever it looks like."""
    options = _for_column(name, options)
    is_typed = is_numeric(cells) if kind == "number" else pa.types.is_temporal(cells.type)
    cells = cells if is_typed else without_marks(as_text(cells), options.na)
    readings = _parse(kind, cells, options)
    if kind == "number" or readings.text is None or not len(readings.strays):
        return readings
    days = dates.from_numbers(numbers.read_numbers(readings.text).under(0))
    values = tuple(np.where(np.isnan(part), days, part) for part in readings.values)
    return replace(readings, values=values, unit=readings.unit if np.isnan(days).all() else "days")


def _parse(kind: str, cells: Cells, options: ReadOptions) -> Readings:
    if kind == "date":
        readings = dates.read_dates(cells, options.last_year or dates.LAST_YEAR)
    elif cells.type == TEXT:
        readings = numbers.read_numbers(cells, doubt_points=options.decimal == ",")
    else:
        whole = pa.types.is_signed_integer(cells.type) and not cells.null_count
        chunks = cells.cast(pa.int64() if whole else pa.float64(), safe=False).chunks
        readings = Readings(kind, (np.concatenate([part.to_numpy(False) for part in chunks]),))
    # The user's marks are read too, so that -200 covers -200,0, and a date all its spellings.
    marks = [mark for mark in options.na if kind == "date" or re.fullmatch(r"[-+\d.,eE]+", mark)]
    if not marks:
        return readings
    meant = _parse(kind, pa.chunked_array([marks], TEXT), ReadOptions()).under(0)
    if kind == "date":  # a day stands for all its times, as in 9999-12-31 23:59:59
        moments = readings.under(0)
        marked = np.isin(moments, meant) | np.isin(dates.midnights(moments), meant)
    else:  # a file may hold -99.9 in single precision
        with np.errstate(over="ignore"):
            single = meant[(meant % 1 != 0) | (abs(meant) > 2**53)].astype(np.float32)
        marked = np.isin(readings.under(0), np.append(meant, single))
    values = tuple(np.where(marked, np.nan, part) for part in readings.values)
    text = readings.text and pc.if_else(marked, NO_TEXT, readings.text)
    return replace(readings, values=values, text=text)


def why_codes(text: Cells, decimal: str | None) -> Text | None:
    """The verdict, if trimmed cells that could be read as numbers are codes."""
    lossy = r"^\d+$" if lengths(text)[0] >= 16 else _LOSSY
    if not any_match(text[:1000], r"[.,]\d*[1-9]") and any_match(text, lossy):
        return Text(_KEPT + "digits with leading zeros, or very many, are codes.")
    if len(text[: 2 * _MOST_CODES].unique()) > _MOST_CODES:
        return None
    cells = set(text.unique().drop_null()[:_MOST_CODES].to_pylist())

    def only(pattern: str) -> list[str]:
        """The cells that match, if all the others are whole numbers."""
        fits = all(re.fullmatch(rf"{pattern}|\d+", cell) for cell in cells)
        return [cell for cell in cells if re.fullmatch(pattern, cell)] if fits else []

    if only(r"\d[KMB]|\d+E\d+") or (only(r"\d+[MB]") and not only(r"\d+M")):
        return Text(_KEPT + "digits with a letter, such as 2B or 1E3, are codes.")
    if 0 < len(only(r"([01]?\d|2[0-3]):\d\d")) <= 12:
        return Text(_KEPT + "a few times such as 10:15 are categories.")
    ticks = [re.split(r"\D+", cell) for cell in only(r"\d\d?([,;|] ?\d\d?)+")]
    if any(len(options) > 2 for options in ticks):
        return Text(_KEPT + "cells such as 1,2,4 are lists.")
    if decimal is not None:
        return None
    # Measurements would also have 2,1 and 1,0, or end in ,5 throughout.
    rising = all(len(second) == 1 and "0" < first < second for first, second in ticks)
    if rising and len({second for _, second in ticks}) > 1 and len(ticks) < len(cells) < len(text):
        remedy = f"If they are numbers, pass {flag('decimal', 'comma')}."
        return Text(f"{_KEPT}cells such as 1,3 seem to be lists of ticked options. {remedy}", True)
    dotted = only(r"\d+\.[1-9]\d*")
    if len(cells) < len(text) and any(f"{cell}0" in cells for cell in dotted):
        remedy = f"If they are numbers, pass {flag('decimal', 'point')}."
        return Text(f"{_KEPT}as numbers, codes such as 1.1 and 1.10 would be one. {remedy}", True)
    return None
