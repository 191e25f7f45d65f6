"""The reader's limits. Past one it refuses quickly, rather than be killed for memory."""

from credibly.errors import DataError
from credibly.runtime import memory_size

MAX_COLUMNS = 100_000
MAX_CELL_LENGTH = 10_000_000
MAX_LINE_BYTES = 64 * 2**20
MAX_SHEET_CELLS = 100_000_000
MAX_WORKBOOK_BYTES = 4 * 2**30


def check_columns(count: int) -> None:
    if count > MAX_COLUMNS:
        raise DataError(
            f"The table has {count:,} columns, and the limit is {MAX_COLUMNS:,}. If its rows and "
            "columns are swapped, transpose it; otherwise save only the columns that you need."
        )


def check_sheet(height: int, width: int) -> None:
    if height * width > MAX_SHEET_CELLS:
        raise DataError(
            f"A sheet spans {height:,} rows and {width:,} columns, past the limit of "
            f"{MAX_SHEET_CELLS:,} cells. Delete stray cells far from the table, or save it as CSV."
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
            f"The table needs more than {needed / 1e9:.1f} GB, over half of this machine's "
            f"{memory_size() / 1e9:.1f} GB of memory. credibly fit --model linear reads a CSV or "
            "Parquet file in pieces. Otherwise use fewer rows or columns, or a larger machine."
        )
