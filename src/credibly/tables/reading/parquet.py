"""Parquet files, a batch of rows at a time."""

import re
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from credibly.errors import DataError
from credibly.tables.reading import limits
from credibly.tables.reading.cells import TEXT, Block, Cells, Request, is_numeric, text_array
from credibly.tables.reading.names import distinct_names
from credibly.words import shown


def read_parquet(source: BinaryIO, request: Request) -> Iterator[Block]:
    import pyarrow.parquet

    try:
        # Without a buffer, Arrow loads a row group at once, however large it is.
        file = pyarrow.parquet.ParquetFile(source, buffer_size=2**16, pre_buffer=False)
        fields = _data_fields(file.schema_arrow, request)
        names = distinct_names([file.schema_arrow.names[at] for at in fields], request.remarks)
        total, size = file.metadata.num_rows, unpacked_size(file.metadata)
        if request.whole:
            limits.check_memory(size)
        rows = max(1, request.block_bytes * total // max(1, size))
        done = 0
        groups = np.array_split(np.arange(file.num_row_groups), request.part[1])[request.part[0]]
        for batch in file.iter_batches(batch_size=rows, row_groups=groups.tolist()):
            batch.validate(full=True)
            done += batch.num_rows
            columns = [_cells(pa.chunked_array([batch.column(at)])) for at in fields]
            yield Block(names, columns, fraction=min(1.0, done / max(1, total)))
    except (pa.ArrowException, OSError, UnicodeError, OverflowError) as error:
        raise DataError(
            f"The Parquet file can't be read ({shown(str(error))}). It may be damaged or cut "
            "short; export it again."
        ) from None


def unpacked_size(metadata: "pa.parquet.FileMetaData") -> int:
    groups = (metadata.row_group(index) for index in range(metadata.num_row_groups))
    stored = sum(group.total_byte_size for group in groups)
    return max(stored, 8 * metadata.num_rows * metadata.num_columns)


def _data_fields(schema: pa.Schema, request: Request) -> list[int]:
    limits.check_columns(len(schema))
    fields = []
    for position, field in enumerate(schema):
        if pa.types.is_nested(field.type):
            sentence = "Left out {columns}: a cell there holds a list or a record, not one value."
            request.remarks.about(field.name, sentence, warn=True)
        elif not re.fullmatch(r"__index_level_\d+__", field.name):  # pandas' unnamed index
            fields.append(position)
    return fields


def _cells(column: pa.ChunkedArray) -> Cells:
    kind = column.type
    if pa.types.is_dictionary(kind):
        return Cells(_cells(column.cast(kind.value_type)).as_text(), is_category=True)
    if pa.types.is_float16(kind):
        return Cells(None, column.cast(pa.float64()))
    if pa.types.is_duration(kind):
        days = column.to_numpy() / np.timedelta64(1, "D")
        return Cells(None, pa.chunked_array([pa.array(days, from_pandas=True)]))
    if is_numeric(column) or pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return Cells(None, column)
    if pa.types.is_decimal(kind):
        text = column.cast(TEXT)
        return Cells(text, text.cast(pa.float64()))
    try:
        if not isinstance(kind, pa.BaseExtensionType):
            return Cells(column.cast(TEXT))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        pass
    cells = (cell.hex() if isinstance(cell, bytes) else cell for cell in column.to_pylist())
    return Cells(text_array(None if cell is None else str(cell) for cell in cells))
