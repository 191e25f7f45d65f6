"""Read a table from a file as people save it.

A file becomes blocks of raw cells (`sources`, `delimited`, `excel`, `parquet`, `labelled`, with
`layout` to find the table among titles and footers). `interpreter` then drops `totals`, gives each
column one meaning (`kinds`, `numbers`, `dates`, `labels`, `codes`). `reader` joins the steps.
"""

from credibly.tables.names import find_column
from credibly.tables.reading.formats import ColumnFormat, TableFormat
from credibly.tables.reading.options import ReadOptions
from credibly.tables.reading.reader import Table, read, read_chunks, read_table
from credibly.tables.reading.sources import count_parts, size_in_memory

__all__ = ["ColumnFormat", "ReadOptions", "Table", "TableFormat"]
__all__ += ["count_parts", "find_column", "read", "read_chunks", "read_table", "size_in_memory"]
