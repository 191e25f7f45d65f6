"""Excel and OpenDocument workbooks, through calamine."""

import datetime
import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, cast

import pyarrow as pa
import pyarrow.compute as pc

from credibly.errors import DataError
from credibly.tables.names import name_key
from credibly.tables.reading import limits
from credibly.tables.reading.cells import TEXT, Cells, try_cast, unmistakable
from credibly.tables.reading.layout import HEAD_ROWS, SheetLayout
from credibly.tables.reading.options import Context, flag
from credibly.words import listed, shown

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

_BYTES_PER_CELL = 100  # in calamine, as a Python object and in Arrow
_CELL = re.compile(rb' r="([A-Z]{1,7})(\d{1,10})"[^>/]*>')
# A formula's place and saved result. One that is text, and so may be empty, is marked t="str".
_FORMULA = re.compile(
    rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f(?:[^>]*/>|[^<]*</f>)(?:<v>([^<]*))?'
)


def read_excel(data: io.BytesIO, context: Context) -> Iterator[pa.Table]:
    from python_calamine import CalamineWorkbook

    try:
        parts = _xml_parts(data) if data.getvalue().startswith(b"PK") else {}
        book = CalamineWorkbook.from_filelike(io.BytesIO(data.getvalue()))
        tells_merges = "content.xml" not in parts  # which an OpenDocument file has
        sheets = [
            book.get_sheet_by_name(name, load_merged_cells=tells_merges)
            for name in _sheet_names(book, context.options.sheet)
        ]
        sheet = _likeliest(sheets, context)
        if sheet.start is None or sheet.end is None:
            raise DataError(f"Sheet {shown(sheet.name)} is empty.")
        limits.check_memory(_BYTES_PER_CELL * (sheet.end[0] + 1) * sheet.width)
        # Empty rows above the table count, as in the spreadsheet; empty columns do not.
        columns = enumerate(zip(*sheet.to_python(), strict=True), sheet.start[1])
        above: list[object] = [""] * sheet.start[0]
        used = {at: [*above, *cells] for at, cells in columns if set(cells) != {""}}
        merged = sheet.merged_cell_ranges if tells_merges else []
    except (DataError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # a panic in calamine is not an Exception
        raise DataError(
            f"The workbook can't be opened ({shown(str(error))}). It may be damaged, cut short or "
            "locked with a password. Open it in a spreadsheet and save it again, or save it as CSV."
        ) from None
    head = islice(zip(*used.values(), strict=True), HEAD_ROWS + (context.options.header_row or 0))
    layout = SheetLayout([list(map(_spelled, row)) for row in head], context)
    for (top, left), (bottom, _) in merged:  # a cell that is merged down holds for each of its rows
        if top >= layout.start and len(cells := used.get(left, [])) > top:
            cells[top : bottom + 1] = [cells[top]] * len(cells[top : bottom + 1])
    if body := [_cells(cells[layout.start :]) for cells in used.values() if cells[layout.start :]]:
        block = layout.trimmed(body, is_last=True)
        names = dict(zip(used, layout.names, strict=True))
        for row, column in _never_computed(parts, book.sheet_names.index(sheet.name)):
            is_data = column in names and 0 <= row - layout.start < layout.end
            if is_data and context.needs(names[column]):
                raise DataError(
                    f"Column {shown(names[column])} has formulas with no saved result (first in "
                    f"row {row + 1:,}). Open the workbook in a spreadsheet and save it again."
                )
        yield block


def _xml_parts(data: io.BytesIO) -> dict[str, bytes]:
    """Those that describe the sheets. calamine allocates a sheet's whole rectangle at once, so its
    span is checked here first."""
    archive = zipfile.ZipFile(data)
    if not any(name.startswith(("xl/", "xl\\", "content.xml")) for name in archive.namelist()):
        raise DataError("The file is a zip archive, not a workbook. Unpack the table first.")
    limits.check_memory(2 * sum(member.file_size for member in archive.infolist()))
    wanted = re.compile(r"(xl/worksheets/[^/]*|xl/workbook|content)\.xml")
    parts = {name: archive.read(name) for name in archive.namelist() if wanted.fullmatch(name)}
    for cells in filter(None, map(_CELL.findall, parts.values())):
        columns, rows = map(set, zip(*cells, strict=True))
        limits.check_span(max(map(int, rows)), max(map(_column_number, columns)))
    return parts


def _column_number(letters: bytes) -> int:
    """1 for A, and 27 for AA."""
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))


def _never_computed(parts: dict[str, bytes], position: int) -> list[tuple[int, int]]:
    """The row and column of each formula that a script saved with no result, or with 0 for all."""
    formulas = _FORMULA.findall(parts.get(f"xl/worksheets/sheet{position + 1}.xml", b""))
    is_due = b'fullCalcOnLoad="1"' in parts.get("xl/workbook.xml", b"")
    are_stubs = is_due and all(result == b"0" for _, _, result in formulas)
    return [
        (int(row) - 1, _column_number(column) - 1)
        for column, row, result in formulas
        if are_stubs or not result
    ]


def _sheet_names(book: "CalamineWorkbook", wanted: str | int | None) -> list[str]:
    """The one that is wanted, or else all that are visible."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names = [sheet.name for sheet in sheets]
    chosen = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible] or names
    if wanted is not None:
        chosen = [name for name in names if name_key(name) == name_key(str(wanted))]
        if not chosen or isinstance(wanted, int):
            chosen = [name for at, name in enumerate(names, start=1) if str(at) == str(wanted)]
    if not chosen:
        raise DataError(
            f"There is no sheet {shown(wanted)}. {flag('sheet')} takes a position, from 1, or one "
            f"of the names {listed(names, 20)}."
        )
    return chosen


def _likeliest(sheets: list["CalamineSheet"], context: Context) -> "CalamineSheet":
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


def _cells(column: Sequence[object]) -> Cells:
    values = [float(cast(float, cell)) if type(cell) in (float, int) else None for cell in column]
    numbers = pa.chunked_array([values], pa.float64())
    if numbers.null_count == column.count("") < len(column):
        is_short = all(abs(value or 0) < 2**53 for value in values)  # or it would pass for a code
        return (is_short and try_cast(numbers, pa.int64())) or numbers
    text = pa.chunked_array([list(map(_spelled, column))], TEXT)
    return pc.if_else(pc.match_substring(text, "."), pc.coalesce(unmistakable(numbers), text), text)


def _spelled(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e18:
        return str(int(cell))
    if isinstance(cell, datetime.datetime):
        return str(cell).removesuffix(" 00:00:00")
    return str(cell).lower() if isinstance(cell, bool) else str(cell)
