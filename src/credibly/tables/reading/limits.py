"""The reader's limits. Past one it refuses quickly, rather than be killed for memory."""

from credibly.errors import DataError
from credibly.runtime import memory_size

MAX_COLUMNS = 100_000
MAX_CELL_LENGTH = 10_000_000
MAX_LINE_BYTES = 64 * 2**20
MAX_SHEET_CELLS = 100_000_000


def check_span(rows: int, columns: int) -> None:
    """Of a table's first rows, or of a sheet from A1 to its last cell."""
    if columns > MAX_COLUMNS or rows * columns > MAX_SHEET_CELLS:
        raise DataError(
            f"The table spans {rows:,} rows and {columns:,} columns, and the limit is "
            f"{MAX_COLUMNS:,} columns, or {MAX_SHEET_CELLS:,} cells of a sheet. Delete stray cells "
            "far from the table, or transpose it if its rows and columns are swapped."
        )


def cell_too_long(where: str) -> DataError:
    return DataError(
        f"A cell {where} is longer than the limit of {MAX_CELL_LENGTH:,} characters. Look for a "
        "quotation mark that is never closed, or save the table without that column."
    )


def check_memory(needed: int) -> None:
    """Refuse cells that take over half of the memory: interpreting them makes a second copy."""
    if needed > memory_size() / 2:
        raise DataError(
            f"The table needs more than {needed / 1e9:.1f} GB, over half of this machine's memory. "
            "Use fewer rows or columns, or CSV or Parquet with --model linear, which streams."
        )
