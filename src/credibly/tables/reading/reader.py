"""The reader's entry points."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pandas as pd
import pyarrow as pa

from credibly.errors import DataError, FitWarning
from credibly.tables.names import find_column, renamed_like
from credibly.tables.reading import limits
from credibly.tables.reading.cells import TEXT, concatenated
from credibly.tables.reading.formats import TableFormat
from credibly.tables.reading.interpreter import Interpreter
from credibly.tables.reading.options import Context, ReadOptions
from credibly.tables.reading.sources import Source, read_blocks

BLOCK_BYTES = 2**24
_DEFAULTS = ReadOptions()


@dataclass(frozen=True, eq=False)
class Table:
    """A table, or one chunk of it, and how it was read."""

    frame: pd.DataFrame  # numbers, dates and text, with NaN or NaT where missing; indexed from 0
    notes: tuple[str, ...]  # what was decided; in a chunk, only what no earlier chunk had
    warnings: tuple[str, ...]  # what may be wrong, likewise
    format: TableFormat  # to pass as `like` with another file; `like` itself, if that was given
    verbatim: pd.DataFrame  # the columns asked for as they stand in the file
    fraction: float | None = None  # how much of the input has been read


def read_table(
    path: Source,
    *,
    sheet: str | int | None = None,
    separator: str | None = None,
    encoding: str | None = None,
    header_row: int | None = None,
    decimal: str | None = None,
    day_first: bool | None = None,
    na: Sequence[str] = (),
    categorical: Sequence[str] = (),
    last_year: int | None = None,
) -> pd.DataFrame:
    """Read a file as the command line does. What is left as None is decided from the file.

    Args:
        path: A CSV or TSV file (gzipped or not), a workbook, a Parquet file, a folder of CSV or
            Parquet files, or "-" for standard input.
        sheet: A workbook's sheet, by name or by position from 1.
        separator: The character between fields.
        encoding: The encoding of a text file, such as "cp1252".
        header_row: The row of column names, from 1; 0 if there is none.
        decimal: "." or ",", for numbers such as 1,234 that can be read in two ways.
        day_first: Whether 03/04/2020 is 3 April.
        na: More marks for a missing value, such as "-999".
        categorical: Columns to keep as text, whatever they look like.
        last_year: The latest year that a year of two digits can stand for; by default 2068.

    Returns:
        A table of numbers, dates and text, with NaN or NaT where a value is missing.

    Raises:
        DataError: The file can't be read, or can be read in two ways.

    Warns:
        FitWarning: Something was probably misread, such as -999 for a missing value.
    """
    layout, values = (sheet, separator, encoding, header_row), (decimal, day_first, na, categorical)
    table = read(path, ReadOptions(*layout, *values, last_year))
    for sentence in table.warnings:
        warnings.warn(sentence, FitWarning, stacklevel=2)
    return table.frame


def read(
    path: Source,
    options: ReadOptions = _DEFAULTS,
    *,
    like: TableFormat | None = None,
    verbatim: Sequence[str] = (),
) -> Table:
    """Read a whole table; with `like`, each column as it was read at fit."""
    return next(_tables(path, Context(options, like, verbatim, BLOCK_BYTES, whole=True)))


def read_chunks(
    path: Source,
    options: ReadOptions = _DEFAULTS,
    *,
    like: TableFormat | None = None,
    verbatim: Sequence[str] = (),
    part: tuple[int, int] = (0, 1),
    learning: bool = False,
) -> Iterator[Table]:
    """Read a table in bounded memory, every chunk under the format decided on the first.

    A column of whole numbers is int64 in a chunk without gaps, and float64 otherwise. `part` is
    which to read of the shares that `count_parts` counts. For a model that is `learning` the rows,
    new categories are refused if their letters rest on a guess of the encoding.
    """
    return _tables(path, Context(options, like, verbatim, BLOCK_BYTES, False, part, learning))


def _tables(path: Source, context: Context) -> Iterator[Table]:
    saved, given = context.like or TableFormat(), context.options
    na = list(dict.fromkeys(mark.strip() for mark in (*saved.na, *given.na)))
    context.options = replace(given, na=na, last_year=given.last_year or saved.last_year)
    interpreter, names, size = Interpreter(context), None, 0
    waiting: list[pa.Table] = []
    for block in read_blocks(path, context):
        names = names or renamed_like(block.column_names, saved.names)
        waiting.append(block.rename_columns(names))
        limits.check_memory(size := size + block.nbytes)
        # Small files of a folder are read together, so that no decision rests on a few rows.
        if not context.whole and 4 * size >= BLOCK_BYTES:
            yield _table(concatenated(waiting), interpreter, context)
            waiting, size = [], 0
    if names is None and context.part[1] == 1:
        raise DataError("The table has no rows of data.")
    if waiting:
        context.fraction = 1.0
        yield _table(concatenated(waiting), interpreter, context)


def _table(block: pa.Table, interpreter: Interpreter, context: Context) -> Table:
    kept = {}
    for name in (find_column(wanted, block.column_names) for wanted in context.verbatim):
        cells = block[name].cast(TEXT) if pa.types.is_dictionary(block[name].type) else block[name]
        kept[name] = cells.to_pandas(types_mapper=None if cells.type == TEXT else pd.ArrowDtype)
    frame = interpreter.frame(block)
    verbatim = pd.DataFrame(kept, index=frame.index)
    return Table(frame, *context.remarks(), interpreter.format, verbatim, context.fraction)
