"""Decide whether a column holds numbers, dates or text."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from credibly.tables.reading import dates
from credibly.tables.reading.cells import NO_TEXT, TEXT, Cells, is_numeric
from credibly.tables.reading.missing import MARKS, without_marks
from credibly.tables.reading.numbers import are_codes, marked_values, read_numbers
from credibly.tables.reading.options import flag
from credibly.tables.reading.readings import Readings
from credibly.tables.reading.remarks import Remarks
from credibly.words import counted, listed, shown

_DATE_NAME = re.compile(r"(?<![A-Za-z])(?i:date|datum|fecha)(?![a-z])|(?<=[a-z])Date(?![a-z])")
_PROBES, _PROBE_ROWS = 16, 16
# Up to this many distinct numbers beside a repeated word are a scale, such as 0, 1, 2, "3+".
_MAX_SCALE_STEPS = 10
_RAREST_STEP = 0.01  # a word in fewer of the cells is a stray, however few the numbers


class Kinds:
    """Reads columns as a given kind, or as the kind that suits them."""

    def __init__(self, na: tuple[str, ...], decimal: str | None, remarks: Remarks) -> None:
        self._marks = MARKS.union(na)
        self._marked = {"number": marked_values(na), "date": dates.marked_values(na)}
        self._doubt_points = decimal == ","
        self._remarks = remarks
        # Columns may be inferred in threads, so their remarks wait to be made in a fixed order.
        self._codes: set[str] = set()
        self._scales: set[str] = set()
        self._mixtures: dict[str, str] = {}

    def explain(self, name: str) -> None:
        """Remark on why `infer` took the column for text, where that may come as a surprise."""
        if name in self._codes:
            sentence = "Kept {columns} as text: digits with leading zeros, or very many, are codes."
            self._remarks.about(name, sentence)
        if name in self._scales:
            sentence = "Read {columns} as categories: a few numbers, beside a repeated word."
            self._remarks.about(name, f"{sentence} If it means missing, name it with {flag('na')}.")
        if name in self._mixtures:
            self._remarks.warn(self._mixtures[name])

    def infer(self, name: str, cells: Cells) -> Readings | None:
        """The column as numbers or dates; None if it is text."""
        readings = self._by_content(name, cells)
        if readings is not None and readings.kind == "number" and _DATE_NAME.search(name):
            numbers = readings.under(0)[readings.readable]
            if len(numbers) and not readings.unit and dates.are_day_numbers(numbers):
                return self.read_as("date", cells)
        return readings

    def _by_content(self, name: str, cells: Cells) -> Readings | None:
        if cells.is_category:
            return None
        if cells.text is None:
            return self.read_as("number" if is_numeric(cells.values) else "date", cells)
        candidates = self._candidates(cells)
        if not candidates:
            return None
        text = self._unread(cells)
        if "number" in candidates and are_codes(text):
            self._codes.add(name)
            return None
        for kind in candidates:
            readings = self._parse(kind, cells, text)
            if not len(readings.strays):
                if readings.text is not None and not readings.readable.any():
                    # Only words such as "none": categories, when no number stands beside them.
                    return None if text.null_count < len(text) else readings
                return readings
            if readings.stray_share >= 0.5:
                continue
            words = stray_words(readings)
            steps = len(np.unique(readings.under(0)[readings.readable]))
            is_scale = kind == "number" and steps <= min(
                _MAX_SCALE_STEPS, readings.readable.sum() / 2
            )
            is_scale = is_scale and readings.stray_share >= _RAREST_STEP
            if readings.has_few_strays and not (is_scale and len(words) < len(readings.strays)):
                return readings
            if not is_scale:
                self._mixtures[name] = (
                    f"Column {shown(name)} was read as text: most of it is {kind}s, but not "
                    f"{counted(len(readings.strays), 'cell')}, such as {listed(words[:3])}. If "
                    f"those mean missing, name each with {flag('na', words[0])}."
                )
            else:
                self._scales.add(name)
            break
        return None

    def read_as(self, kind: str, cells: Cells) -> Readings:
        """The column as numbers or as dates, whatever it looks like."""
        if cells.text is None and not is_numeric(cells.values):
            if kind == "date":
                return self._without_marked(dates.from_timestamps(cells.values))
            cells = Cells(cells.as_text())
        if kind == "number" and cells.text is None:
            return self._without_marked(Readings(kind, (_as_numpy(cells.values),)))
        if kind == "number":
            return self._parse(kind, cells, self._unread(cells))
        text = without_marks(cells.as_text(), self._marks)
        readings = self._without_marked(dates.read_dates(text))
        if not len(readings.strays):
            return readings
        numbers = read_numbers(text).under(0)
        days = dates.from_numbers(numbers.astype(float))
        values = tuple(np.where(np.isnan(part), days, part) for part in readings.values)
        return replace(readings, values=values, unit="" if np.isnan(days).all() else "days")

    def _unread(self, cells: Cells) -> pa.ChunkedArray:
        """The text that has no typed value beside it, null where missing."""
        text = cells.text
        if cells.values is not None:
            text = pc.if_else(cells.values.is_valid(), NO_TEXT, text)
        return without_marks(text, self._marks)

    def _parse(self, kind: str, cells: Cells, text: pa.ChunkedArray) -> Readings:
        if kind == "date":
            whole = text if cells.values is None else without_marks(cells.as_text(), self._marks)
            return self._without_marked(dates.read_dates(whole))
        readings = read_numbers(text, doubt_points=self._doubt_points)
        if cells.values is not None:
            typed = _as_numpy(cells.values)
            values = tuple(np.where(np.isnan(typed), part, typed) for part in readings.values)
            # A spreadsheet stores 25% as 0.25, so typed numbers beside "25%" are a mix of scales.
            mixed = readings.unit == "%" and cells.values.null_count < len(cells)
            readings = replace(readings, values=values, bare=readings.bare or mixed)
        return self._without_marked(readings)

    def _without_marked(self, readings: Readings) -> Readings:
        if not self._marked[readings.kind]:
            return readings
        marked = np.isin(readings.under(0), self._marked[readings.kind])
        if not marked.any():
            return readings
        values = tuple(np.where(marked, np.nan, part) for part in readings.values)
        text = None if readings.text is None else pc.if_else(marked, NO_TEXT, readings.text)
        return replace(readings, values=values, text=text)

    def _candidates(self, cells: Cells) -> list[str]:
        """The kinds worth trying on the whole column, judged from rows spread over it."""
        kinds = ["number", "date"]
        if cells.values is not None or len(cells) <= 4 * _PROBES * _PROBE_ROWS:
            return kinds
        text = cells.as_text()
        starts = np.linspace(0, len(text) - _PROBE_ROWS, _PROBES).astype(int)
        chunks = [chunk for start in starts for chunk in text.slice(start, _PROBE_ROWS).chunks]
        probe = without_marks(pa.chunked_array(chunks, TEXT), self._marks)
        if read_numbers(probe).stray_share < 0.8:
            return kinds
        return ["date"] if dates.read_dates(probe).stray_share < 0.8 else []


def stray_words(readings: Readings) -> list[str]:
    assert readings.text is not None
    return readings.text.take(readings.strays).unique().to_pylist()


def _as_numpy(numbers: pa.ChunkedArray) -> np.ndarray:
    whole = pa.types.is_signed_integer(numbers.type) and not numbers.null_count
    numbers = numbers.cast(pa.int64() if whole else pa.float64(), safe=False)
    return np.concatenate([chunk.to_numpy(zero_copy_only=False) for chunk in numbers.chunks])
