"""Write a table to standard output or to a file, a frame at a time."""

import gzip
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from credibly.errors import DataError
from credibly.storage.atomic import replacing
from credibly.words import printable

_TEXT = pa.large_string()
_ROWS_AT_ONCE = 2**16
_FORMULA = r"^[\s\x{a0}]*[=+\-@＝＋－＠]|^[\t\r]"
# These start like a formula, but can only ever be a number or a sign.
_HARMLESS = r"^ *[+-]([$€£]?[\d.,]*\d\.?([eE][+-]?\d+)? ?%?|[+-]*) *$"
_OTHER_FORMATS = (".xlsx", ".xls", ".ods", ".json", ".jsonl", ".feather", ".html", ".zip")


@contextmanager
def table_writer(
    path: str | os.PathLike[str] | None,
) -> Iterator["_DelimitedWriter | _ParquetWriter"]:
    """A writer of CSV to standard output (None or "-"), or of CSV, TSV or Parquet by suffix.

    Its `write` adds a frame's rows, and every frame must have the same columns.
    A file appears, whole, only when the block ends without an error. ".gz" compresses text.
    """
    if path is None or os.fspath(path) == "-":
        sys.stdout.flush()
        yield _DelimitedWriter(_to_stdout, ",", sys.stdout.isatty())
        return
    name = Path(path).name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    if suffix in _OTHER_FORMATS:
        raise DataError(f"Can't write {suffix} files. End the name in .csv, .tsv or .parquet.")
    with ExitStack() as stack:
        file: Any = stack.enter_context(replacing(Path(path)))
        if suffix in (".parquet", ".pq"):
            writer = _ParquetWriter(file, stack)
            yield writer
            writer.finish()
            return
        if name.endswith(".gz"):
            file = stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0))
        separator = "\t" if suffix in (".tsv", ".tab") else ","
        yield _DelimitedWriter(file.write, separator, file.isatty())


def _to_stdout(data: memoryview) -> None:
    if not hasattr(sys.stdout, "buffer"):  # a notebook's, or a redirect to a string
        sys.stdout.write(str(data, "utf-8"))
        return
    while data:  # an unbuffered stream may take only a part
        data = data[sys.stdout.buffer.write(data) :]
    sys.stdout.buffer.flush()


class _DelimitedWriter:
    """Joins cells with Arrow's kernels: its CSV writer quotes either every text or none."""

    def __init__(
        self, send: Callable[[memoryview], object], separator: str, is_terminal: bool
    ) -> None:
        self._send, self._separator, self._is_terminal = send, separator, is_terminal
        self._names: list[str] | None = None

    def write(self, frame: pd.DataFrame) -> None:
        table = _as_arrow(frame, self._names)
        if self._names is None:
            self._names = table.column_names
            self._write_rows([pa.array([name], _TEXT) for name in self._names])
        columns = [_without_needless_time(column) for column in table.columns]
        for start in range(0, table.num_rows, _ROWS_AT_ONCE):
            self._write_rows([c.slice(start, _ROWS_AT_ONCE).combine_chunks() for c in columns])

    def _write_rows(self, columns: list[pa.Array]) -> None:
        if not columns:
            return
        fields = [_fields(column) for column in columns]
        if self._is_terminal:  # which would obey control characters
            fields = [pa.array(map(printable, field.to_pylist()), _TEXT) for field in fields]
        if len(fields) == 1:  # an empty line would not count as a row
            fields = [pc.if_else(pc.equal(fields[0], ""), _text('""'), fields[0])]
        fields[-1] = _joined(fields[-1], _text("\n"))
        lines = pc.binary_join_element_wise(*fields, _text(self._separator))
        _, offsets, data = lines.buffers()
        self._send(memoryview(data)[: np.frombuffer(offsets, np.int64)[len(lines)]])


class _ParquetWriter:
    def __init__(self, file: Any, stack: ExitStack) -> None:
        self._file, self._stack = file, stack
        self._writer: Any = None

    def write(self, frame: pd.DataFrame) -> None:
        import pyarrow.parquet

        table = _as_arrow(frame, self._writer and self._writer.schema.names)
        if self._writer is None:
            writer = pyarrow.parquet.ParquetWriter(self._file, table.schema)
            self._writer = self._stack.enter_context(writer)
        try:
            table = table.cast(self._writer.schema)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise DataError(
                f"A column changes type part-way, which Parquet can't hold ({error}). Write CSV."
            ) from None
        self._writer.write_table(table)

    def finish(self) -> None:
        if self._writer is None:
            self.write(pd.DataFrame())


def _as_arrow(frame: pd.DataFrame, expected: list[str] | None) -> pa.Table:
    names = [str(name) for name in frame.columns]
    if expected is not None and names != expected:
        raise ValueError(f"Expected the columns {expected}, as in the first frame; got {names}.")
    return pa.Table.from_arrays([_column(series) for _, series in frame.items()], names)


def _column(series: pd.Series) -> pa.Array:
    try:
        column = pa.array(series, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):  # objects of several types
        column = pa.array(series.map(str, na_action="ignore"), from_pandas=True)
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    is_text = pa.types.is_null(column.type) or pa.types.is_string(column.type)
    return column.cast(_TEXT) if is_text else column


def _without_needless_time(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_timestamp(column.type):
        plainer = [pa.timestamp("s", column.type.tz)]
        for kind in plainer if column.type.tz else [pa.date32(), *plainer]:
            short = column.cast(kind, safe=False)
            if short.cast(column.type, safe=False).equals(column):
                return short
    return column


def _fields(column: pa.Array) -> pa.Array:
    """Cells as they stand in the file: quoted where needed, and never a live formula."""
    kind = column.type
    text = column.cast(_TEXT).fill_null("")
    if pa.types.is_primitive(kind) or pa.types.is_decimal(kind):
        return text
    risky = pc.match_substring_regex(text, _FORMULA)
    if risky.true_count:
        risky = pc.and_not(risky, pc.match_substring_regex(text, _HARMLESS))
        text = pc.if_else(risky, _joined(_text("'"), text), text)
    # Every usual separator is quoted, since a spreadsheet splits on that of its own locale.
    special = pc.match_substring_regex(text, r'[",;\t\r\n]')
    if special.true_count:
        quoted = _joined(_text('"'), pc.replace_substring(text, '"', '""'), _text('"'))
        text = pc.if_else(special, quoted, text)
    return text


def _text(value: str) -> pa.Scalar:
    return pa.scalar(value, _TEXT)


def _joined(*parts: pa.Array | pa.Scalar) -> pa.Array:
    return pc.binary_join_element_wise(*parts, _text(""))
