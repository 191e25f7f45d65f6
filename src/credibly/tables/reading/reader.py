"""The reader's entry points."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd
import pyarrow as pa

from credibly.errors import DataError, FitWarning
from credibly.tables.names import find_column, renamed_like
from credibly.tables.reading import limits
from credibly.tables.reading.cells import TEXT, concatenated
from credibly.tables.reading.formats import TableFormat
from credibly.tables.reading.interpreter import Interpreter
from credibly.tables.reading.options import Context, ReadOptions, as_strings
from credibly.tables.reading.sources import Source, read_blocks

BLOCK_BYTES = 2**24
_DEFAULTS = ReadOptions()

Marks = Sequence[str | float] | Mapping[str, Sequence[str | float]]


@dataclass(frozen=True, eq=False)
class Table:
    """A table, or one chunk of it, and how it was read."""

    frame: pd.DataFrame  # numbers, dates, text and categories, with NaN or NaT; indexed from 0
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
    na: Marks = (),
    categorical: Sequence[str] = (),
    last_year: int | None = None,
    not_na: Marks = (),
    totals: str | None = None,
    columns: Sequence[str] | None = None,
    drop: Sequence[str] = (),
) -> pd.DataFrame:
    """Read a file as the command line does. What is left as None is decided from the file.

    Args:
        path: A CSV or TSV file (gzipped or not), a workbook, a Parquet, Stata, SPSS or SAS file,
            a folder of CSV or Parquet files, or "-" for standard input.
        sheet: A workbook's sheet, by name or by position from 1.
        separator: The character between fields.
        encoding: The encoding of a text file, such as "cp1252".
        header_row: The row of column names, from 1; 0 if there is none.
        decimal: "." or ",", for numbers such as 1,234 that can be read in two ways.
        day_first: Whether 03/04/2020 is 3 April.
        na: More marks for a missing value, such as "-999". For one column alone, write
            "age=99" or {"age": [99]}.
        categorical: Columns to keep as text, whatever they look like.
        last_year: The latest year that a year of two digits can stand for.
        not_na: Values that look like marks for a missing value but are real, written as in `na`.
        totals: "keep" keeps rows of totals and subtotals, which are otherwise dropped.
        columns: The only columns to give. Nothing in the others stops the read.
        drop: Columns to leave out, likewise.

    Returns:
        A table of numbers, dates, text and declared categories, with NaN or NaT where missing.

    Raises:
        DataError: The file can't be read, or can be read in two ways.

    Warns:
        FitWarning: Something may have been misread, such as a stray word among numbers.
    """
    options = ReadOptions(
        *(sheet, separator, encoding, header_row, decimal, day_first),
        na=as_strings(na),
        categorical=categorical,
        last_year=last_year,
        not_na=as_strings(not_na),
        totals=totals,
        used=None if columns is None else as_strings(columns),
        dropped=drop,
    )
    table = read(path, options)
    for sentence in table.warnings:
        warnings.warn(sentence, FitWarning, stacklevel=2)
    frame = table.frame
    if options.dropped:
        frame = frame.drop(columns=[find_column(name, frame) for name in options.dropped])
    if options.used is not None:
        frame = frame[[find_column(name, frame) for name in options.used]]
    return frame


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
    context.options = replace(
        given,
        na=_with_saved(given.na, saved.na, given.not_na),
        not_na=_with_saved(given.not_na, saved.not_na, given.na),
        last_year=given.last_year or saved.last_year,
        totals=given.totals or saved.totals,
    )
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


def _with_saved(given: Sequence[str], saved: Sequence[str], opposed: Sequence[str]) -> list[str]:
    marks = (*(mark for mark in saved if mark not in opposed), *given)
    return list(dict.fromkeys(mark.strip() for mark in marks))


def _table(block: pa.Table, interpreter: Interpreter, context: Context) -> Table:
    frame, block = interpreter.frame(block)
    kept = {}
    for name in (find_column(wanted, block.column_names) for wanted in context.verbatim):
        cells = block[name].cast(TEXT) if pa.types.is_dictionary(block[name].type) else block[name]
        kept[name] = cells.to_pandas(types_mapper=None if cells.type == TEXT else pd.ArrowDtype)
    verbatim = pd.DataFrame(kept, index=frame.index)
    return Table(frame, *context.remarks(), interpreter.format, verbatim, context.fraction)
