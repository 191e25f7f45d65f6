"""Excel and OpenDocument workbooks, through calamine."""

import datetime
import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from credibly.errors import DataError
from credibly.tables.reading import limits
from credibly.tables.reading.body import Body
from credibly.tables.reading.cells import Block, Cells, Request, text_array
from credibly.tables.reading.layout import HEAD_ROWS, find_layout
from credibly.tables.reading.names import name_key
from credibly.tables.reading.options import flag
from credibly.words import listed, shown

_BYTES_PER_CELL = 100  # in calamine, as a Python object and in Arrow


def read_excel(data: bytes, request: Request) -> Iterator[Block]:
    with _as_data_error():
        if data.startswith(b"PK"):
            _check_archive(data)
        rows = _chosen_sheet(data, request)
    head = rows[: HEAD_ROWS + (request.options.header_row or 0)]
    layout = find_layout([[_spelled(cell) for cell in row] for row in head], request)
    body = Body(layout, request)
    columns = [_cells(column) for column in zip(*rows[layout.start :], strict=True)]
    if columns:
        yield body.trimmed(Block(body.names, columns), is_last=True)


@contextmanager
def _as_data_error() -> Iterator[None]:
    try:
        yield
    except (DataError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a panic in calamine is not an Exception
        raise DataError(
            f"The workbook can't be opened ({shown(str(error))}). It may be damaged, cut short or "
            "locked with a password. Open it in a spreadsheet and save it again, or save it as CSV."
        ) from None


def _check_archive(data: bytes) -> None:
    """calamine allocates a sheet's whole rectangle at once, so measure that first."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = archive.infolist()
        if not any(m.filename.startswith(("xl/", "xl\\", "content.xml")) for m in members):
            raise DataError("The file is a zip archive, not a workbook. Unpack the table first.")
        if sum(member.file_size for member in members) > limits.MAX_WORKBOOK_BYTES:
            raise DataError(
                f"The workbook unpacks to more than the limit of "
                f"{limits.MAX_WORKBOOK_BYTES // 2**30} GB. Save the table as CSV or Parquet."
            )
        for member in members:
            if not re.fullmatch(r"xl/worksheets/[^/]*\.xml", member.filename):
                continue
            height = width = 0
            with archive.open(member) as sheet:
                while piece := sheet.read(2**22):
                    if used := re.findall(rb' r="([A-Z]{1,7})(\d{1,10})"[^>/]*>', piece):
                        height = max(height, *map(int, {row for _, row in used}))
                        width = max(width, *map(_column_number, {column for column, _ in used}))
            _check_cells(height, width)


def _column_number(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))


def _check_cells(height: int, width: int) -> None:
    if height * width > limits.MAX_SHEET_CELLS:
        raise DataError(
            f"A sheet spans {height:,} rows and {width:,} columns, past the limit of "
            f"{limits.MAX_SHEET_CELLS:,} cells. Delete stray cells far from the table, or save "
            "the table as CSV."
        )


def _chosen_sheet(data: bytes, request: Request) -> list[tuple[Any, ...]]:
    import python_calamine as calamine

    book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(data))
    sheets = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    if request.options.sheet is not None:
        sheet = book.get_sheet_by_name(_find_sheet(request.options.sheet, names))
    else:
        visible = [s.name for s in sheets if s.visible == calamine.SheetVisibleEnum.Visible]
        sheet = _likeliest([book.get_sheet_by_name(name) for name in visible or names], request)
    if sheet.start is None or sheet.end is None:
        raise DataError(f"Sheet {shown(sheet.name)} is empty.")
    _check_cells(sheet.end[0] + 1, sheet.end[1] + 1)
    limits.check_memory(_BYTES_PER_CELL * sheet.height * sheet.width)
    # Empty rows above the table count, as in the spreadsheet; empty columns do not.
    columns = zip(*sheet.to_python(), strict=True)
    used = [column for column in columns if column.count("") < len(column)]
    return [("",) * len(used)] * sheet.start[0] + list(zip(*used, strict=True))


def _find_sheet(wanted: str | int, names: list[str]) -> str:
    if isinstance(wanted, str):
        for name in sorted(names, key=lambda name: name != wanted):
            if name_key(name) == name_key(wanted):
                return name
    if str(wanted).isdecimal() and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    raise DataError(
        f"There is no sheet {shown(str(wanted))}. {flag('sheet')} takes a position, from 1, or "
        f"one of the names {listed(names, 20)}."
    )


def _likeliest(sheets: list[Any], request: Request) -> Any:
    """The sheet with the fitted table's columns, or else the first that is not much smaller."""
    used = [sheet for sheet in sheets if sheet.end is not None] or sheets
    candidates = used
    if request.like is not None and len(used) > 1:
        keys = {name_key(name) for name in request.like.names}
        matches = [
            len(keys & {name_key(str(c)) for row in sheet.to_python(nrows=30) for c in row})
            for sheet in used
        ]
        candidates = [s for s, count in zip(used, matches, strict=True) if count == max(matches)]
    largest = max(sheet.height * sheet.width for sheet in candidates)
    rivals = [sheet for sheet in candidates if 4 * sheet.height * sheet.width >= largest]
    if len(used) > 1:
        others = listed([sheet.name for sheet in used if sheet is not rivals[0]])
        say = request.remarks.warn if len(rivals) > 1 else request.remarks.note
        say(f"Read sheet {shown(rivals[0].name)}, not {others}; {flag('sheet')} picks another.")
    return rivals[0]


def _cells(column: Sequence[Any]) -> Cells:
    numbers = [float(cell) if type(cell) in (float, int) else None for cell in column]
    values = pa.chunked_array([pa.array(numbers, pa.float64())])
    has_numbers = values.null_count < len(values)
    return Cells(text_array(map(_spelled, column)), values if has_numbers else None)


def _spelled(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e18:
        return str(int(cell))
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
        return str(cell.date())
    return str(cell)
