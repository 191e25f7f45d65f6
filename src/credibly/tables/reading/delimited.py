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
from credibly.tables.reading import limits
from credibly.tables.reading.cells import TEXT, Cells, try_cast
from credibly.tables.reading.charsets import utf8_pieces
from credibly.tables.reading.fields import (
    NO_SEPARATOR,
    aligned_as_tabs,
    count_titles,
    find_separator,
    records,
    split_lines,
)
from credibly.tables.reading.kinds import why_codes
from credibly.tables.reading.layout import (
    HEAD_ROWS,
    Body,
    Layout,
    empty_rows,
    find_layout,
    is_blank,
)
from credibly.tables.reading.missing import without_marks
from credibly.tables.reading.names import name_key
from credibly.tables.reading.numbers import proves_point
from credibly.tables.reading.options import Context, flag
from credibly.words import counted, shown

_HEAD_BYTES = 2**16
_TYPED_BYTES = 2**22  # a block this large is worth parsing straight to numbers
_ALIGNED_BYTES = 2**21  # no larger table is printed on a screen
_MARKS = ["", "NA"]
_NOT_A_TABLE = re.compile(r'\s*(?:(\[\s*)?\{\s*"[^"\n]*"\s*:|(?i:<!doctype|<html|<\?xml|<table))')
_SEPARATOR_NAMES = {";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}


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


def _count(data: bytes | memoryview, byte: bytes) -> int:
    """Several times faster than `bytes.count`."""
    codes = np.frombuffer(data, np.uint8)
    steps = range(0, len(codes), 2**18)
    return sum(int(np.count_nonzero(codes[at : at + 2**18] == ord(byte))) for at in steps)


def _start(data: bytes, is_last: bool, context: Context) -> tuple["_Parser", bytes]:
    """Work out the dialect and the header, and return the bytes that follow the header."""
    if len(re.findall(rb"[\x01-\x08\x0e-\x19\x1c\x1d]", data[:4096])) > 2 + len(data[:4096]) // 50:
        raise DataError(f"The file is not text, Excel or Parquet, or needs {flag('encoding')}.")
    given, size = context.options.header_row or 0, _HEAD_BYTES
    while size < len(data) and data.count(b"\n", 0, size) < given + 20:
        size *= 4
    lines = split_lines(data[:size].decode(errors="ignore"))
    lines = lines[:-1] if size < len(data) and len(lines) > 1 else lines
    if _NOT_A_TABLE.match("".join(lines[:5])):
        raise DataError("The file is JSON, HTML or XML. Save the table as CSV, Excel or Parquet.")

    separator, skipped = context.options.separator, 0
    if lines and (declared := re.fullmatch(r'"?sep=([\t -!#-~])"?[,;]*\s*', lines[0])):
        separator, skipped = separator or declared[1], 1
    at_fit = context.like and context.like.separator
    if at_fit and at_fit not in ",;\t| " and all(at_fit in line for line in lines[:2]):
        separator = separator or at_fit  # one that was given at the fit, since none would be found
    separator = separator or find_separator("".join(lines[max(0, given - 1) :][: 2 * HEAD_ROWS]))
    if separator == " " and not given and (skipped := count_titles(lines)):
        context.say(f"Skipped the titles above line {skipped + 1}; {flag('header_row')} overrides.")
    may_align = separator in (" ", "|", NO_SEPARATOR) and is_last and len(data) < _ALIGNED_BYTES
    aligned = may_align and not given and aligned_as_tabs(split_lines(data.decode())[skipped:])
    if aligned:
        context.say("The columns are aligned with spaces.")
        separator, lines, data, skipped = "\t", aligned, "".join(aligned).encode(), 0
    elif separator in _SEPARATOR_NAMES:
        context.say(f"Fields are separated by {_SEPARATOR_NAMES[separator]}.")
    context.separator = "," if separator == NO_SEPARATOR else separator

    head, cut = ["\n"] * skipped + lines[skipped:], size < len(data) or not is_last
    rows, ends = records(head, separator, 1, most=HEAD_ROWS + given, cut=cut)
    cells = [row[0] for row in rows if row] if separator == NO_SEPARATOR else []
    if len(cells) > 1 and any(all(mark in cell for cell in cells) for mark in ",;\t"):
        raise DataError(
            "Each line is one quoted cell. Split the cells with a spreadsheet's Text to Columns "
            f"or, if the table does have one column, pass {flag('separator', 'comma')}."
        )
    layout = find_layout(rows, context)
    below = [row for row in rows[layout.start :] if row]
    if below and all(len(row) == len(layout.header) + 1 for row in below):
        if all(is_blank(row[-1]) for row in below):
            layout.header.append("")
        elif separator != "," and len({row[0] for row in below}) == len(below):
            layout.header.insert(0, "")  # R writes a name before each row, and none above them
    consumed = ends[layout.start - 1] if layout.start else skipped
    offset = sum(len(line.encode()) for line in lines[:consumed])
    return _Parser(separator, layout, consumed + 1, context), data[offset:]


class _Parser:
    def __init__(self, separator: str, layout: Layout, line: int, context: Context) -> None:
        self._separator, self._line, self._context = separator, line, context
        self._header, self._body = layout.header, Body(layout, context)
        self._types: dict[str, pa.DataType] = {}
        options, like = context.options, context.like
        texts = [column.name for column in like.columns if column.kind == "text"] if like else []
        self._texts = {name_key(n) for n in (*texts, *context.verbatim, *options.categorical)}
        self._texts |= set(map(name_key, options.groups))

    def block(self, data: bytes, is_last: bool) -> pa.Table:
        lines = _count(data, b"\n") or _count(data, b"\r")
        columns = self._with_arrow(data, lines + (not data.endswith((b"\n", b"\r"))))
        columns, uneven = (columns, {}) if columns else self._with_python(data)
        self._line += lines
        block = self._body.trimmed(columns, is_last=is_last)
        self._report([row for at, row in uneven.items() if at < self._body.end], len(block))
        if self._types and all(cells.type == TEXT for cells in columns):
            block = self._typed(block)  # a footer must not turn a large file into text
        self._context.has_points |= pa.float64() in block.schema.types
        return block

    def _report(self, uneven: list[tuple[int, list[str]]], rows: int) -> None:
        for line, cells in uneven:
            if len(cells) > (width := len(self._header)):
                raise DataError(
                    f"Line {line:,} has {len(cells):,} fields, but the header has {width:,}: "
                    f"{shown(self._separator.join(cells))}. A cell that holds the separator needs "
                    f"quotes around it. Otherwise pass {flag('separator')} or {flag('header_row')}."
                )
        if uneven:
            # Some programs always leave off empty last cells; one short row is more likely damage.
            self._context.say(
                f"Found {counted(len(uneven), 'row')} with fewer fields than the header (first on "
                f"line {uneven[0][0]:,}). The cells at the end were read as missing.",
                warn=len(uneven) <= max(2, rows / 10) or self._separator == " ",
                topic="short rows",
            )

    def _with_arrow(self, data: bytes, lines: int) -> list[Cells] | None:
        # Arrow lets an unclosed quote pass, and takes a quote after a space for plain text.
        quotes = _count(data, b'"') if b'"' in data else 0
        spaced = f'{self._separator} "'.encode() in data[:_HEAD_BYTES]
        if self._separator == " " or spaced or quotes % 2:
            return None
        if len(data) >= _TYPED_BYTES and not self._types:
            start = self._parse(data[: _record_end(data[: 2**18], 2**18)], {}, quotes)
            self._typed(start or pa.table({}))
        table = self._parse(data, self._types, quotes)
        # As text, a row of NA is told from an empty row, which is skipped.
        if self._types and (not table or empty_rows(table.columns).any()):
            table = self._parse(data, {}, quotes)
        if table and len(table) != lines:  # two stray quotes can swallow the rows between them
            for cells in (cells for cells in table.columns if cells.type == TEXT):
                broken = cells.filter(pc.match_substring_regex(cells, "[\r\n]"))
                most = pc.max(pc.count_substring(broken, self._separator)).as_py()
                if most is not None and most >= table.num_columns - 1:
                    return None
        return table.columns if table else None

    def _parse(self, data: bytes, types: dict[str, pa.DataType], quotes: int) -> pa.Table | None:
        names, size = self._body.names, max(2**20, 2**12 * len(self._header))
        reading = csv.ReadOptions(column_names=names, block_size=size, use_threads=len(data) > size)
        parsing = csv.ParseOptions(
            delimiter=self._separator, newlines_in_values=quotes > 0, ignore_empty_lines=False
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
            if name_key(name) not in self._texts:
                columns[name] = _plain(cells, self._context.options.decimal) or cells
        self._types = {name: cells.type for name, cells in columns.items()}
        return pa.table(columns)

    def _with_python(self, data: bytes) -> tuple[list[Cells], dict[int, tuple[int, list[str]]]]:
        """The columns; and by position, the line and cells of each row that has another width."""
        width = len(self._header)
        rows, ends = records(split_lines(data.decode()), self._separator, self._line)
        limits.check_memory(16 * width * len(rows))
        named = max((at + 1 for at, name in enumerate(self._header) if name), default=width)
        uneven = {}
        for index, row in enumerate(rows):
            if len(row) != width:
                if not all(map(is_blank, row if len(row) < named else row[width:])):
                    uneven[index] = self._line + (ends[index - 1] if index else 0), row
                rows[index] = row[:width] + [""] * (width - len(row))
        columns = zip(*rows, strict=True) if rows else [()] * width
        return [pa.chunked_array([column], TEXT) for column in columns], uneven


def _plain(cells: Cells, decimal: str | None) -> Cells | None:
    text = without_marks(cells, _MARKS)
    if not (floats := try_cast(text, pa.float64())):
        return try_cast(text, pa.timestamp("us"))
    # Digits that are all of one length may be postcodes, whose leading zeros are still to come.
    shortest, longest = pc.min_max(pc.binary_length(text)).as_py().values()
    if not longest or why_codes(text, decimal):
        return None
    if whole := try_cast(text, pa.int64()):
        return None if shortest == longest > 2 else whole
    return floats if decimal != "," and proves_point(text) else None
