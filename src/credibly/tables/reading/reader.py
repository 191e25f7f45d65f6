"""The reader's entry points."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from credibly.errors import DataError, FitWarning
from credibly.tables.reading import limits
from credibly.tables.reading.cells import TEXT, Block, Request, concatenated
from credibly.tables.reading.formats import TableFormat
from credibly.tables.reading.interpreter import Interpreter
from credibly.tables.reading.names import find_column, renamed_like
from credibly.tables.reading.options import ReadOptions
from credibly.tables.reading.remarks import Remarks
from credibly.tables.reading.sources import Source, read_blocks

BLOCK_BYTES = 2**24
_DEFAULTS = ReadOptions()


@dataclass(frozen=True, eq=False)
class Table:
    """A table, or one chunk of it, and how it was read.

    Attributes:
        frame: Numbers, dates and text, with NaN or NaT where missing. Its index counts from 0.
        notes: What was decided. A chunk has only those that no earlier chunk had.
        warnings: What may be wrong, likewise.
        format: What to pass as `like` to read another file the same way; `like` itself, if given.
        verbatim: The columns asked for as they stand in the file, row for row with `frame`.
        fraction: How much of the input has been read, if that is known.
    """

    frame: pd.DataFrame
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    format: TableFormat
    verbatim: pd.DataFrame
    fraction: float | None = None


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

    Returns:
        A table of numbers, dates and text, with NaN or NaT where a value is missing.

    Raises:
        DataError: The file can't be read, or can be read in two ways.

    Warns:
        FitWarning: Something was probably misread, such as -999 for a missing value.
    """
    options = ReadOptions(
        sheet, separator, encoding, header_row, decimal, day_first, na, categorical
    )
    table = read(path, options)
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
    request = Request(options, like, verbatim, Remarks(), BLOCK_BYTES, whole=True)
    blocks, size = [], 0
    for block in _blocks(path, request):
        blocks.append(block)
        size += sum(cells.nbytes for cells in block.columns)
        limits.check_memory(size)
    return _table(replace(concatenated(blocks), fraction=1.0), Interpreter(request), request)


def read_chunks(
    path: Source,
    options: ReadOptions = _DEFAULTS,
    *,
    like: TableFormat | None = None,
    verbatim: Sequence[str] = (),
    part: tuple[int, int] = (0, 1),
) -> Iterator[Table]:
    """Read a table in bounded memory, every chunk under the format decided on the first.

    A column of whole numbers is int64 in a chunk without gaps, and float64 otherwise. `part` is
    which to read of the shares that `count_parts` counts.
    """
    request = Request(options, like, verbatim, Remarks(), BLOCK_BYTES, False, part)
    interpreter = Interpreter(request)
    waiting: list[Block] = []
    size = 0
    for block in _blocks(path, request):
        # Small files of a folder are read together, so that no decision rests on a few rows.
        waiting.append(block)
        size += sum(cells.nbytes for cells in block.columns)
        if 4 * size >= BLOCK_BYTES:
            yield _table(concatenated(waiting), interpreter, request)
            waiting, size = [], 0
    if waiting:
        yield _table(concatenated(waiting), interpreter, request)


def _blocks(path: Source, request: Request) -> Iterator[Block]:
    names = None
    for block in read_blocks(path, request):
        names = names or renamed_like(block.names, request.like.names if request.like else ())
        yield replace(block, names=names)
    if names is None and request.part[1] == 1:
        raise DataError("The table has no rows of data.")


def _table(block: Block, interpreter: Interpreter, request: Request) -> Table:
    kept = {}
    for wanted in request.verbatim:
        name = find_column(wanted, block.names)
        array = block.columns[block.names.index(name)].array
        kept[name] = array.to_pandas(types_mapper=None if array.type == TEXT else pd.ArrowDtype)
    frame = interpreter.frame(block)
    notes, cautions = request.remarks.take()
    verbatim = pd.DataFrame(kept, index=frame.index)
    return Table(frame, notes, cautions, interpreter.format, verbatim, block.fraction)
