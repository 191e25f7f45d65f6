"""Split text into records with Python's `csv`, which takes the uneven rows that Arrow refuses."""

import csv
import io
from collections.abc import Iterator
from contextlib import contextmanager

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
        lines = [line.strip() + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    rows: list[list[str]] = []
    ends: list[int] = []
    with _long_fields():
        while len(rows) != most:
            start = reader.line_num
            try:
                row = next(reader)
            except StopIteration:
                break
            except csv.Error as error:
                if "limit" in str(error):
                    raise limits.cell_too_long(f"on line {first_line + start:,}") from None
                is_open = "end of data" in str(error)
                if is_open and cut:
                    break
                if is_open or reader.line_num > start + 1:
                    raise DataError(
                        f"A quotation mark on line {first_line + start:,} is never closed, so the "
                        "rows after it can't be told apart. Remove it, or close it."
                    ) from None
                # Text after a closing quote, as in "Big" Joe, harms no other cell.
                row = next(csv.reader([lines[start]], delimiter=separator, skipinitialspace=True))
            rows.append(row)
            ends.append(reader.line_num)
    return rows, ends


@contextmanager
def _long_fields() -> Iterator[None]:
    before = csv.field_size_limit(limits.MAX_CELL_LENGTH)
    try:
        yield
    finally:
        csv.field_size_limit(before)
