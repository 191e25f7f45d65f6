"""Split text into records with Python's `csv`, which takes the uneven rows that Arrow refuses."""

import csv
import io

from credibly.errors import DataError
from credibly.tables.reading import limits


def split_lines(text: str) -> list[str]:
    """Lines with their ends. `str.splitlines` would also break at form feeds and the like."""
    return io.StringIO(text, newline="").readlines()


def records(
    lines: list[str], separator: str, first_line: int, *, most: int | None = None, cut: bool = False
) -> tuple[list[list[str]], list[int]]:
    """The records, and for each the number of lines up to its end.

    `first_line` numbers the lines in messages. `cut` says that the last record may be incomplete.
    """
    if separator == " ":
        lines = [line.strip().replace("\t", " ") + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    rows: list[list[str]] = []
    ends: list[int] = []
    usual_limit = csv.field_size_limit(limits.MAX_CELL_LENGTH)
    try:
        while len(rows) != most and (start := reader.line_num) < len(lines):
            try:
                rows.append(next(reader))
            except csv.Error as error:
                if "limit" in str(error):
                    raise limits.cell_too_long(f"on line {first_line + start:,}") from None
                if (is_open := "end of data" in str(error)) and cut:
                    break
                if is_open or reader.line_num > start + 1:
                    raise DataError(
                        f"A quotation mark on line {first_line + start:,} is never closed, so the "
                        "rows after it can't be told apart. Remove it, or close it."
                    ) from None
                # Text after a closing quote, as in "Big" Joe, harms no other cell.
                rows += csv.reader([lines[start]], delimiter=separator, skipinitialspace=True)
            ends.append(reader.line_num)
    finally:
        csv.field_size_limit(usual_limit)
    return rows, ends
