"""Excel and OpenDocument workbooks, through calamine."""

import datetime
import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from credibly.errors import DataError
from credibly.tables.names import name_key
from credibly.tables.reading import limits
from credibly.tables.reading.cells import TEXT, Cells, try_cast, unmistakable
from credibly.tables.reading.layout import HEAD_ROWS, Layout
from credibly.tables.reading.options import Context, flag
from credibly.words import listed, shown

_BYTES_PER_CELL = 100  # in calamine, as a Python object and in Arrow
# The saved result of a formula. One that is text, and so may be empty, is marked t="str".
_FORMULA = re.compile(rb'<c (?![^>]*t="str")[^>]*><f(?:[^>]*/>|[^<]*</f>)(?:<v>([^<]*))?')


def read_excel(data: io.BytesIO, context: Context) -> Iterator[pa.Table]:
    try:
        if data.getvalue().startswith(b"PK"):
            _check_archive(data, context)
        sheet = _chosen_sheet(data, context)
        # Empty rows above the table count, as in the spreadsheet; empty columns do not.
        columns = enumerate(zip(*sheet.to_python(), strict=True), sheet.start[1])
        used = {
            at: [""] * sheet.start[0] + list(cells) for at, cells in columns if set(cells) != {""}
        }
        merged = sheet.merged_cell_ranges or []
    except (DataError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a panic in calamine is not an Exception
        raise DataError(
            f"The workbook can't be opened ({shown(str(error))}). It may be damaged, cut short or "
            "locked with a password. Open it in a spreadsheet and save it again, or save it as CSV."
        ) from None
    head = islice(zip(*used.values(), strict=True), HEAD_ROWS + (context.options.header_row or 0))
    layout = Layout([list(map(_spelled, row)) for row in head], context)
    for (top, left), (bottom, _) in merged:  # a cell that is merged down holds for each of its rows
        if top >= layout.start and len(cells := used.get(left, [])) > top:
            cells[top : bottom + 1] = [cells[top]] * len(cells[top : bottom + 1])
    if body := [_cells(cells[layout.start :]) for cells in used.values() if cells[layout.start :]]:
        yield layout.trimmed(body, is_last=True)


def _check_archive(data: io.BytesIO, context: Context) -> None:
    """calamine allocates a sheet's whole rectangle at once, and does not tell of formulas."""
    archive = zipfile.ZipFile(data)
    if not any(name.startswith(("xl/", "xl\\", "content.xml")) for name in archive.namelist()):
        raise DataError("The file is a zip archive, not a workbook. Unpack the table first.")
    limits.check_memory(2 * sum(member.file_size for member in archive.infolist()))
    for name in filter(re.compile(r"xl/worksheets/[^/]*\.xml").fullmatch, archive.namelist()):
        sheet = archive.read(name)
        if used := re.findall(rb' r="([A-Z]{1,7})(\d{1,10})"[^>/]*>', sheet):
            columns, rows = map(set, zip(*used, strict=True))
            last = max(columns, key=lambda letters: (len(letters), letters))
            width = sum((letter - 64) * 26**place for place, letter in enumerate(last[::-1]))
            limits.check_span(max(map(int, rows)), width)
        # Scripts save a formula with no result, or with 0 for every one.
        if b"" in (results := set(_FORMULA.findall(sheet))) or results == {b"0"}:
            sentence = "The workbook has formulas with no saved result, read as missing or 0."
            context.say(f"{sentence} Open it in a spreadsheet and save it again.", warn=True)


def _chosen_sheet(data: io.BytesIO, context: Context) -> Any:
    import python_calamine as calamine

    data.seek(0)
    book = calamine.CalamineWorkbook.from_filelike(data)
    sheets = [s for s in book.sheets_metadata if s.typ == calamine.SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    chosen = [s.name for s in sheets if s.visible == calamine.SheetVisibleEnum.Visible] or names
    if (wanted := context.options.sheet) is not None:
        chosen = [name for name in names if name_key(name) == name_key(str(wanted))]
        if not chosen or isinstance(wanted, int):
            chosen = [name for at, name in enumerate(names, start=1) if str(at) == str(wanted)]
    if not chosen:
        raise DataError(
            f"There is no sheet {shown(wanted)}. {flag('sheet')} takes a position, from 1, or one "
            f"of the names {listed(names, 20)}."
        )
    sheet = _likeliest([book.get_sheet_by_name(name) for name in chosen], context)
    if sheet.end is None:
        raise DataError(f"Sheet {shown(sheet.name)} is empty.")
    limits.check_memory(_BYTES_PER_CELL * (sheet.end[0] + 1) * sheet.width)
    return sheet


def _likeliest(sheets: list[Any], context: Context) -> Any:
    """The sheet with the fitted table's columns, or else the first that is not much smaller."""
    rivals = used = [sheet for sheet in sheets if sheet.end is not None] or sheets
    if context.like is not None:
        keys = set(map(name_key, context.like.names))
        tops = [{name_key(str(c)) for row in s.to_python(nrows=30) for c in row} for s in used]
        most = max(len(keys & top) for top in tops)
        rivals = [sheet for sheet, top in zip(used, tops, strict=True) if len(keys & top) == most]
    largest = max(sheet.height * sheet.width for sheet in rivals)
    best, *rivals = [sheet for sheet in rivals if 4 * sheet.height * sheet.width >= largest]
    if others := listed([sheet.name for sheet in used if sheet is not best]):
        sentence = f"Read sheet {shown(best.name)}, not {others}; {flag('sheet')} picks another."
        context.say(sentence, warn=bool(rivals))
    return best


def _cells(column: Sequence[Any]) -> Cells:
    values = [float(cell) if type(cell) in (float, int) else None for cell in column]
    numbers = pa.chunked_array([values], pa.float64())
    if numbers.null_count == column.count("") < len(column):
        is_short = all(abs(value or 0) < 2**53 for value in values)  # or it would pass for a code
        return (is_short and try_cast(numbers, pa.int64())) or numbers
    text = pa.chunked_array([list(map(_spelled, column))], TEXT)
    return pc.if_else(pc.match_substring(text, "."), pc.coalesce(unmistakable(numbers), text), text)


def _spelled(cell: Any) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e18:
        return str(int(cell))
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    return str(cell).lower() if isinstance(cell, bool) else str(cell)
