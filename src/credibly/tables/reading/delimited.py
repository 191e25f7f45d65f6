"""CSV, TSV and their kin. Arrow parses a block when it can, and Python's `csv` when it can't."""

import io
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from credibly.errors import DataError
from credibly.tables.names import name_key
from credibly.tables.reading import limits
from credibly.tables.reading.cells import NO_TEXT, TEXT, Cells, lengths, try_cast
from credibly.tables.reading.charsets import utf8_pieces
from credibly.tables.reading.fields import (
    NO_SEPARATOR,
    as_tabs,
    find_separator,
    has_row_names,
    records,
)
from credibly.tables.reading.kinds import why_codes
from credibly.tables.reading.layout import HEAD_ROWS, SheetLayout, empty_rows, is_blank
from credibly.tables.reading.numbers import proves_point
from credibly.tables.reading.options import Context, flag
from credibly.words import counted, shown

_HEAD_BYTES = 2**16
_TYPED_BYTES = 2**22  # a block this large is worth parsing straight to numbers
_ALIGNED_BYTES = 2**21  # no larger table is printed on a screen
_MARKS = ["", "NA"]
_CONTROL = re.compile(rb"[\x01-\x08\x0e-\x19\x1c\x1d]")  # over 2% of these, and it is no text
_NOT_A_TABLE = re.compile(r'\s*(?:(\[\s*)?\{\s*"[^"\n]*"\s*:|(?i:<!doctype|<html|<\?xml|<table))')


def read_delimited(
    stream: io.BufferedReader, context: Context, *, may_block: bool
) -> Iterator[pa.Table]:
    """`may_block` marks a pipe, where a thread that reads ahead could keep Ctrl-C waiting."""
    pieces = _whole_records(stream, context)
    with ThreadPoolExecutor(1) as pool:
        data, is_last = next(pieces)
        parser, data = _start(data, is_last, context)
        while not is_last:
            ahead = pool.submit(next, pieces) if context.whole and not may_block else None
            yield parser.block(data, is_last)
            data, is_last = ahead.result() if ahead else next(pieces)
        yield parser.block(data, is_last)


def _whole_records(stream: io.BufferedReader, context: Context) -> Iterator[tuple[bytes, bool]]:
    """Runs of whole records. Some are always held back, so that a footer is in the last run."""
    held = b""
    for piece, is_last in utf8_pieces(stream, context):
        data = held + piece
        cut = len(data) - min(_HEAD_BYTES, context.block_bytes // 2)
        if (cut := len(data) if is_last else _record_end(data, cut)) or is_last:
            yield data[:cut], is_last
        if len(held := data[cut:]) > limits.MAX_LINE_BYTES:
            raise DataError("A line is longer than 64 MB. Each row needs a line of its own.")


def _record_end(data: bytes, before: int) -> int:
    """The position after a late line end that is outside quotes; 0 if there is no line end."""
    newline = b"\n" if b"\n" in data else b"\r"
    last = end = data.rfind(newline, 0, max(0, before)) + 1
    quotes = _count(memoryview(data)[:end], b'"') if b'"' in data else 0
    while quotes % 2 and end and last - end < 2**20:
        previous = data.rfind(newline, 0, end - 1) + 1
        quotes, end = quotes - data.count(b'"', previous, end), previous
    # Quotes that never pair up are inch marks and the like, which open nothing.
    return end if end and quotes % 2 == 0 else last


def _lines(data: bytes) -> list[str]:
    return [line.decode(errors="ignore") for line in data.splitlines(keepends=True)]


def _count(data: bytes | memoryview, byte: bytes) -> int:
    """Several times faster than `bytes.count`."""
    codes = np.frombuffer(data, np.uint8)
    steps = range(0, len(codes), 2**18)
    return sum(int(np.count_nonzero(codes[at : at + 2**18] == ord(byte))) for at in steps)


def _start(data: bytes, is_last: bool, context: Context) -> tuple["_Parser", bytes]:
    """Work out the dialect and the header, and return the bytes that follow the header."""
    if len(_CONTROL.findall(data[:4096])) > 2 + len(data[:4096]) // 50:
        raise DataError(f"The file is of no kind that can be read, or needs {flag('encoding')}.")
    given, size = context.options.header_row or 0, _HEAD_BYTES
    while size < len(data) and data.count(b"\n", 0, size) < given + 20:
        size *= 4
    lines = _lines(data[:size])
    lines = lines[:-1] if size < len(data) and len(lines) > 1 else lines
    if _NOT_A_TABLE.match("".join(lines[:5])):
        raise DataError("The file is JSON, HTML or XML. Save the table as CSV, Excel or Parquet.")

    separator, skipped = find_separator(lines, context)
    may_align = separator in (" ", "|", NO_SEPARATOR) and is_last and len(data) < _ALIGNED_BYTES
    if may_align and not given and (aligned := as_tabs(_lines(data)[skipped:])):
        separator, lines, data, skipped = "\t", aligned, "".join(aligned).encode(), 0
    context.separator = "," if separator == NO_SEPARATOR else separator

    head, cut = ["\n"] * skipped + lines[skipped:], size < len(data) or not is_last
    rows, ends = records(head, separator, 1, most=HEAD_ROWS + given, cut=cut)
    cells = [row[0] for row in rows if row] if separator == NO_SEPARATOR else []
    if len(cells) > 1 and any(all(mark in cell for cell in cells) for mark in ",;\t"):
        raise DataError(
            "Each line is one quoted cell. Split the cells with a spreadsheet's Text to Columns "
            f"or, if the table does have one column, pass {flag('separator', 'comma')}."
        )
    if has_row_names(lines[:HEAD_ROWS], separator):
        rows[0].insert(0, "")  # or the one name would pass for a title
    layout = SheetLayout(rows, context, row_names=separator != ",")
    consumed = ends[layout.start - 1] if layout.start else skipped
    offset = sum(len(line.encode()) for line in lines[:consumed])
    return _Parser(separator, layout, consumed + 1, context), data[offset:]


class _Parser:
    """Turns the runs of records below the header into blocks. `line` is that of the next run."""

    def __init__(self, separator: str, layout: SheetLayout, line: int, context: Context) -> None:
        self._separator, self._layout, self._line, self._context = separator, layout, line, context
        self._types: dict[str, pa.DataType] = {}
        self._has_breaks = False  # inside cells; Arrow is slower if it must allow for them
        asked = (*context.verbatim, *context.options.categorical, *context.options.groups)
        self._as_written = set(map(name_key, asked))

    def block(self, data: bytes, is_last: bool) -> pa.Table:
        columns = self._with_arrow(data)
        columns, uneven = (columns, {}) if columns else self._with_python(data)
        block = self._layout.trimmed(columns, is_last=is_last)
        self._report([row for at, row in uneven.items() if at < self._layout.end], len(block))
        if self._types and all(cells.type == TEXT for cells in columns):
            block = self._typed(block)  # a footer must not turn a large file into text
        self._context.has_points |= pa.float64() in block.schema.types
        return block

    def _report(self, uneven: list[tuple[int, list[str]]], rows: int) -> None:
        width = len(self._layout.header)
        for line, cells in uneven:
            # Between spaces a blank cell leaves no trace, so the later cells would shift left.
            if len(cells) > width or self._separator == " ":
                remedy = "A cell that holds the separator needs quotes around it"
                raise DataError(
                    f"Line {line:,} has {len(cells):,} fields, but the header has {width:,}: "
                    f"{shown(self._separator.join(cells))}. "
                    f"{remedy if len(cells) > width else 'Write NA in each blank cell'}. "
                    f"Otherwise pass {flag('separator')} or {flag('header_row')}."
                )
        if uneven:
            # Some programs always leave off empty last cells; one short row is more likely damage.
            self._context.say(
                f"Found {counted(len(uneven), 'row')} with fewer fields than the header (first on "
                f"line {uneven[0][0]:,}). The cells at the end were read as missing.",
                warn=len(uneven) <= max(2, rows / 10),
                topic="short rows",
            )

    def _with_arrow(self, data: bytes) -> list[Cells] | None:
        # Arrow lets an unclosed quote pass, and takes a quote after a space for plain text.
        quotes = _count(data, b'"') if b'"' in data else 0
        if self._separator == " " or quotes % 2 or f'{self._separator} "'.encode() in data[: 2**16]:
            return None
        if len(data) >= _TYPED_BYTES and not self._types:
            start = data[: _record_end(data[: 2**18], 2**18)]
            self._typed(self._parse(start, {}, True) or pa.table({}))
        ends = quotes and (_count(data, b"\n") or _count(data, b"\r"))
        lines = ends and ends + (not data.endswith((b"\n", b"\r")))  # 0 if each is a row for sure
        table = self._parse(data, self._types, self._has_breaks) if self._types else None
        is_sure = table and (self._has_breaks or lines in (0, len(table)))
        if not table or not is_sure or empty_rows(table.columns).any():
            table = self._parse(data, {}, quotes > 0)  # as text, a row of NA is not an empty row
        if not table:
            return None
        self._has_breaks = lines not in (0, len(table))
        for cells in table.columns if self._has_breaks else ():
            if cells.type == TEXT:  # two stray quotes can swallow the rows between them
                broken = cells.filter(pc.match_substring_regex(cells, "[\r\n]")).to_pylist()
                if any(cell.count(self._separator) >= table.num_columns - 1 for cell in broken):
                    return None
        self._line += lines or len(table)
        return table.columns

    def _parse(self, data: bytes, types: dict[str, pa.DataType], breaks: bool) -> pa.Table | None:
        names, size = self._layout.names, max(2**20, 2**12 * len(self._layout.names))
        reading = csv.ReadOptions(column_names=names, block_size=size, use_threads=len(data) > size)
        parsing = csv.ParseOptions(
            delimiter=self._separator, newlines_in_values=breaks, ignore_empty_lines=False
        )
        types = dict.fromkeys(names, TEXT) | types
        converting = csv.ConvertOptions(column_types=types, null_values=_MARKS, check_utf8=False)
        try:
            return csv.read_csv(pa.BufferReader(data), reading, parsing, converting)
        except pa.ArrowInvalid:
            return None

    def _typed(self, block: pa.Table) -> pa.Table:
        """With numbers or times where spelling can't matter. Later blocks are parsed to match."""
        columns = dict(zip(block.column_names, block.columns, strict=True))
        for name, cells in columns.items():
            if name_key(name) not in self._as_written and self._context.kind_of(name) != "text":
                columns[name] = _plain(cells, self._context.options.decimal) or cells
        self._types = {name: cells.type for name, cells in columns.items()}
        return pa.table(columns)

    def _with_python(self, data: bytes) -> tuple[list[Cells], dict[int, tuple[int, list[str]]]]:
        """The columns; and by position, the line and cells of each row that has another width."""
        width = len(self._layout.header)
        rows, ends = records(_lines(data), self._separator, self._line)
        limits.check_memory(16 * width * len(rows))
        named = max((at + 1 for at, name in enumerate(self._layout.header) if name), default=width)
        uneven = {}
        for index, row in enumerate(rows):
            if len(row) != width:
                if not all(map(is_blank, row if len(row) < named else row[width:])):
                    uneven[index] = self._line + (ends[index - 1] if index else 0), row
                rows[index] = row[:width] + [""] * (width - len(row))
        self._line += max(ends, default=0)
        columns = zip(*rows, strict=True) if rows else [()] * width
        return [pa.chunked_array([column], TEXT) for column in columns], uneven


def _plain(cells: Cells, decimal: str | None) -> Cells | None:
    """As numbers or times, if Arrow reads them just as the interpreter would."""
    text = pc.if_else(pc.is_in(cells, pa.array(_MARKS, TEXT)), NO_TEXT, cells)
    if not (floats := try_cast(text, pa.float64())):
        return try_cast(text, pa.timestamp("us"))
    # Digits that are all of one length may be postcodes, whose leading zeros are still to come.
    shortest, longest = lengths(text)
    if not longest or why_codes(text, decimal):
        return None
    if whole := try_cast(text, pa.int64()):
        return None if shortest == longest > 2 else whole
    return floats if decimal != "," and proves_point(text) else None
