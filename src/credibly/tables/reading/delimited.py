"""CSV, TSV and their kin. Arrow parses a block when it can, and Python's `csv` when it can't."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import reduce
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from credibly.errors import DataError
from credibly.tables.reading import limits
from credibly.tables.reading.body import Body
from credibly.tables.reading.cells import TEXT, Block, Cells, Request, text_array, try_cast
from credibly.tables.reading.charsets import Utf8Reader
from credibly.tables.reading.layout import HEAD_ROWS, Layout, find_layout, is_blank
from credibly.tables.reading.missing import without_marks
from credibly.tables.reading.names import name_key
from credibly.tables.reading.numbers import are_codes, proves_point
from credibly.tables.reading.options import flag
from credibly.tables.reading.records import records, split_lines
from credibly.tables.reading.separators import NO_SEPARATOR, find_separator
from credibly.words import counted, shown

_HEAD_BYTES = 2**16
# A block this large is worth parsing straight to numbers where its first rows allow that.
_TYPED_BYTES = 2**22
_PLAIN_MARKS = frozenset({"", "NA"})
_NOT_A_TABLE = re.compile(r'\s*(?:(\[\s*)?\{\s*"[^"\n]*"\s*:|(?i:<!doctype|<html|<\?xml|<table))')
_SEPARATOR_NAMES = {";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}


def read_delimited(stream: BinaryIO, request: Request, *, may_block: bool) -> Iterator[Block]:
    """`may_block` marks a pipe, where a thread that reads ahead could keep Ctrl-C waiting."""
    text = Utf8Reader(stream, request.options.encoding, request.remarks)
    pieces = _pieces(text, request.block_bytes)
    with ThreadPoolExecutor(1) as pool:
        data, is_last = next(pieces)
        parser, data = _start(data, is_last, request)
        while not is_last:
            ahead = pool.submit(next, pieces) if request.whole and not may_block else None
            yield parser.block(data, is_last)
            data, is_last = ahead.result() if ahead else next(pieces)
        yield parser.block(data, is_last)


def _pieces(text: Utf8Reader, size: int) -> Iterator[tuple[bytes, bool]]:
    """Runs of whole records. Some are always held back, so that a footer is in the last run."""
    held = b""
    while True:
        data = held + text.read(size)
        if text.at_end:
            yield data, True
            return
        cut = _record_end(data, len(data) - min(_HEAD_BYTES, size // 2))
        if cut:
            yield data[:cut], False
        held = data[cut:]
        if len(held) > limits.MAX_LINE_BYTES:
            raise DataError(
                f"A line is longer than the limit of {limits.MAX_LINE_BYTES // 2**20} MB. "
                "Check that the file is a table with one row on each line."
            )


def _record_end(data: bytes, before: int) -> int:
    """The position after a late line end that is outside quotes; 0 if there is no line end."""
    newline = b"\n" if b"\n" in data else b"\r"
    last = end = data.rfind(newline, 0, max(0, before)) + 1
    if b'"' not in data:
        return last
    quotes = _count(memoryview(data)[:end], b'"')
    for _ in range(10_000):
        if quotes % 2 == 0 or not end:
            break
        previous = data.rfind(newline, 0, end - 1) + 1
        quotes, end = quotes - data.count(b'"', previous, end), previous
    # Quotes that never pair up are inch marks and the like, which open nothing.
    return end if end and quotes % 2 == 0 else last


def _count(data: bytes | memoryview, byte: bytes) -> int:
    """Several times faster than `bytes.count`."""
    codes = np.frombuffer(data, np.uint8)
    steps = range(0, len(codes), 2**18)
    return sum(int(np.count_nonzero(codes[at : at + 2**18] == ord(byte))) for at in steps)


def _start(data: bytes, is_last: bool, request: Request) -> tuple["_Parser", bytes]:
    """Work out the dialect and the header, and return the bytes that follow the header."""
    wanted = HEAD_ROWS + (request.options.header_row or 0)
    size = _HEAD_BYTES
    while size < len(data) and data.count(b"\n", 0, size) < wanted - HEAD_ROWS + 20:
        size *= 4
    cut = size < len(data)
    lines = split_lines(data[:size].decode(errors="ignore"))
    lines = lines[:-1] if cut and len(lines) > 1 else lines
    if _NOT_A_TABLE.match("".join(lines[:5])):
        raise DataError("The file is JSON, HTML or XML. Save the table as CSV, Excel or Parquet.")

    separator, skipped = request.options.separator, 0
    if lines and (declared := re.fullmatch(r'"?sep=([\t -!#-~])"?[,;]*\s*', lines[0])):
        separator, skipped = separator or declared[1], 1
    if separator is None:
        above = max(0, (request.options.header_row or 0) - 1)
        separator = find_separator("".join(lines[above : above + 2 * HEAD_ROWS]))
        if separator in _SEPARATOR_NAMES:
            request.remarks.note(f"Fields are separated by {_SEPARATOR_NAMES[separator]}.")
    body = ["\n"] * skipped + lines[skipped:]
    rows, ends = records(body, separator, 1, most=wanted, cut=cut or not is_last)
    if separator == NO_SEPARATOR and _are_wrapped(rows):
        raise DataError(
            "Each line is one quoted cell, as when a spreadsheet of another locale opens a CSV "
            "file and saves it again. Use the original file, or split the cells with Text to "
            f"Columns. If the table does have one column, pass {flag('separator', 'comma')}."
        )
    layout = find_layout(rows, request)
    below = [row for row in rows[layout.start :] if row]
    if separator != "," and _has_row_names(layout.header, below):
        layout = replace(layout, header=["", *layout.header])
    elif below and all(len(row) == len(below[0]) and is_blank(row[-1]) for row in below):
        padding = [""] * (len(below[0]) == len(layout.header) + 1)
        layout = replace(layout, header=layout.header + padding)
    consumed = ends[layout.start - 1] if layout.start else skipped
    offset = sum(len(line.encode()) for line in lines[:consumed])
    return _Parser(separator, layout, consumed + 1, request), data[offset:]


def _are_wrapped(rows: list[list[str]]) -> bool:
    cells = [row[0] for row in rows if row]
    return len(cells) > 1 and any(all(mark in cell for cell in cells) for mark in ",;\t")


def _has_row_names(header: list[str], rows: list[list[str]]) -> bool:
    """R writes a name before each row, and no cell above those names."""
    longer = all(len(row) == len(header) + 1 and not is_blank(row[-1]) for row in rows)
    return bool(rows) and longer and len({row[0] for row in rows}) == len(rows)


def _has_null_row(table: pa.Table) -> bool:
    typed = [column for column in table.columns if column.type != TEXT]
    if not typed or not all(column.null_count for column in typed):
        return False
    return pc.any(reduce(pc.and_, (column.is_null() for column in typed))).as_py()


class _Uneven(NamedTuple):
    position: int
    line: int
    cells: list[str]


class _Parser:
    def __init__(self, separator: str, layout: Layout, line: int, request: Request) -> None:
        self._separator, self._line, self._request = separator, line, request
        self._header = layout.header
        self._body = Body(layout, request)
        self._types: list[pa.DataType] | None = None

    def block(self, data: bytes, is_last: bool) -> Block:
        lines = _count(data, b"\n") or _count(data, b"\r")
        table = self._with_arrow(data, lines + (not data.endswith((b"\n", b"\r"))))
        uneven: list[_Uneven] = []
        if table is None:
            columns, uneven = self._with_python(data)
        else:
            columns = [Cells(c) if c.type == TEXT else Cells(None, c) for c in table.columns]
        self._line += lines
        block = Block(
            self._body.names,
            columns,
            separator="," if self._separator == NO_SEPARATOR else self._separator,
            has_points=table is not None and pa.float64() in table.schema.types,
        )
        block = self._body.trimmed(block, is_last=is_last)
        self._report([row for row in uneven if row.position < self._body.end], len(block))
        return block

    def _report(self, uneven: list[_Uneven], rows: int) -> None:
        width = len(self._header)
        for _, line, cells in uneven:
            if len(cells) > width:
                raise DataError(
                    f"Line {line:,} has {len(cells):,} fields, but the header has {width:,}: "
                    f"{shown(self._separator.join(cells))}. A cell that holds the separator needs "
                    f"quotes around it. Otherwise pass {flag('separator')} or {flag('header_row')}."
                )
        if uneven:
            # Some programs always leave off empty last cells; one short row is more likely damage.
            remarks = self._request.remarks
            (remarks.note if len(uneven) > max(2, rows / 10) else remarks.warn)(
                f"Found {counted(len(uneven), 'row')} with fewer fields than the header (first on "
                f"line {uneven[0].line:,}). The cells at the end were read as missing.",
                topic="short rows",
            )

    def _with_arrow(self, data: bytes, lines: int) -> pa.Table | None:
        quoted = b'"' in data
        if self._separator == " " or (quoted and self._needs_care(data)):
            return None
        as_text = [TEXT] * len(self._header)
        if len(data) >= _TYPED_BYTES and self._types is None:
            start = self._parse(data[: _record_end(data[: 2**18], 2**18)], as_text, quoted)
            self._types = as_text if start is None else self._plain_types(start)
        table = self._parse(data, self._types, quoted) if self._types else None
        if table is not None and _has_null_row(table) and b"NA" in data:
            table = None  # as text, a row of NA is told from an empty row, which is skipped
        if table is None and self._types != as_text:
            table = self._parse(data, as_text, quoted)
            if table is not None and self._types:
                self._types = self._plain_types(table)
        if table is not None and table.num_rows != lines and self._swallows_rows(table):
            return None
        return table

    def _needs_care(self, data: bytes) -> bool:
        """Arrow lets an unclosed quote pass, and takes a quote after a space for plain text."""
        spaced = f'{self._separator} "'.encode()
        return spaced in data[:_HEAD_BYTES] or _count(data, b'"') % 2 == 1

    def _swallows_rows(self, table: pa.Table) -> bool:
        """Whether a cell holds what could be a whole row, as when two stray quotes pair up."""
        for column in table.columns:
            if column.type == TEXT:
                cells = column.filter(pc.match_substring_regex(column, "[\r\n]"))
                most = pc.max(pc.count_substring(cells, self._separator)).as_py()
                if most is not None and most >= table.num_columns - 1:
                    return True
        return False

    def _parse(self, data: bytes, types: list[pa.DataType], quoted: bool) -> pa.Table | None:
        names = [str(position) for position in range(len(types))]
        try:
            return pyarrow.csv.read_csv(
                pa.BufferReader(data),
                pyarrow.csv.ReadOptions(
                    column_names=names,
                    block_size=max(2**20, 2**12 * len(names)),
                    use_threads=len(data) > 2**20,
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self._separator, newlines_in_values=quoted, ignore_empty_lines=False
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict(zip(names, types, strict=True)),
                    null_values=sorted(_PLAIN_MARKS),
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None

    def _plain_types(self, table: pa.Table) -> list[pa.DataType]:
        """A number or time type for each column whose spelling can't matter; text for the rest."""
        request = self._request
        kinds = {name_key(c.name): c.kind for c in (request.like.columns if request.like else ())}
        kinds |= {name_key(n): "text" for n in (*request.verbatim, *request.options.categorical)}
        if len(set(map(name_key, self._body.names))) < len(self._body.names):
            kinds = dict.fromkeys(kinds, "text")  # names that differ only in case share a key
        types = []
        for name, column in zip(self._body.names, table.columns, strict=True):
            kind = kinds.get(name_key(name))
            text = without_marks(column, _PLAIN_MARKS)
            plain = TEXT
            if kind == "text" or text.null_count == len(text) or are_codes(text):
                pass
            elif try_cast(text, pa.float64()) is None:
                if kind != "number" and try_cast(text, pa.timestamp("us")) is not None:
                    plain = pa.timestamp("us")
            elif try_cast(text, pa.int64()) is not None:
                plain = pa.int64()
            elif request.options.decimal != "," and proves_point(text[:10_000]):
                plain = pa.float64()
            types.append(plain)
        return types

    def _with_python(self, data: bytes) -> tuple[list[Cells], list[_Uneven]]:
        """The columns, and the rows that have too few fields or too many."""
        width = len(self._header)
        rows, ends = records(
            split_lines(data.decode(errors="replace")), self._separator, self._line
        )
        limits.check_memory(16 * width * len(rows))
        named = max((at + 1 for at, name in enumerate(self._header) if name), default=width)
        uneven = []
        for index, row in enumerate(rows):
            if len(row) == width:
                continue
            if not all(map(is_blank, row if len(row) < named else row[width:])):
                uneven.append(_Uneven(index, self._line + (ends[index - 1] if index else 0), row))
            rows[index] = row[:width] + [""] * (width - len(row))
        columns = zip(*rows, strict=True) if rows else [()] * width
        return [Cells(text_array(column)) for column in columns], uneven
