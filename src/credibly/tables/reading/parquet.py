"""Parquet files, a batch of rows at a time."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa

from credibly.errors import DataError
from credibly.tables.arrow import is_in_order_of_appearance, pandas_categories
from credibly.tables.names import distinct_names
from credibly.tables.reading import limits
from credibly.tables.reading.cells import TEXT, Cells, as_text, is_numeric, try_cast
from credibly.tables.reading.options import Context
from credibly.words import shown

if TYPE_CHECKING:
    from pyarrow.parquet import ParquetFile

_UNNAMED_INDEX = re.compile(r"__(index_level_\d+|null_dask_index)__")


def read_parquet(source: BinaryIO, context: Context) -> Iterator[pa.Table]:
    import pyarrow.parquet as pq

    pa.array(pd.array([], "period[D]"))  # until then, Arrow takes pandas' periods for integers
    try:
        # Without a buffer, Arrow loads a row group at once. In nanoseconds, 9999 would be 1816.
        file = pq.ParquetFile(
            source, buffer_size=2**16, pre_buffer=False, coerce_int96_timestamp_unit="us"
        )
        schema, total, size = file.schema_arrow, file.metadata.num_rows, measured(source)[1]
        limits.check_span(1, len(schema))
        limits.check_memory(size if context.whole else 0)
        fields = _data_fields(schema, context)
        # pandas stores an evenly spaced index as its start and step, outside the columns.
        indexes, taken = (schema.pandas_metadata or {}).get("index_columns", []), schema.names
        ranges = [i for i in indexes if isinstance(i, dict) and i["name"] not in (None, *taken)]
        ranges = [i for i in ranges if len(range(i["start"], i["stop"], i["step"])) == total]
        names = distinct_names([*fields.values(), *(str(i["name"]) for i in ranges)])
        groups = np.array_split(np.arange(file.num_row_groups), context.part[1])[context.part[0]]
        done = sum(file.metadata.row_group(at).num_rows for at in range(min(groups, default=0)))
        rows = max(1, context.block_bytes * total // max(1, size))
        categories = _categories(file, rows)
        for batch in file.iter_batches(batch_size=rows, row_groups=groups.tolist()):
            batch.validate(full=True)
            columns = [plain_cells(pa.chunked_array([batch.column(at)])) for at in fields]
            for place, at in enumerate(fields):
                if at in categories:
                    declares, is_ordered = categories[at]
                    levels = _levels(batch.column(at)) if declares else []
                    context.declare(names[place], levels, ordered=is_ordered)
                    columns[place] = as_text(columns[place]).dictionary_encode()
            columns += [i["start"] + i["step"] * (done + np.arange(len(batch))) for i in ranges]
            done += len(batch)
            context.fraction = min(1.0, done / max(1, total))
            yield pa.table(columns, names)
    except DataError:
        raise
    except (pa.ArrowException, OSError, ValueError, OverflowError, TypeError, LookupError) as error:
        raise DataError(
            f"The Parquet file can't be read ({shown(str(error))}). It may be damaged or cut "
            "short; export it again."
        ) from None


def measured(source: BinaryIO | Path) -> tuple[int, int]:
    """The number of row groups, and roughly their bytes once unpacked."""
    import pyarrow.parquet as pq

    file = pq.read_metadata(source)
    stored = sum(file.row_group(at).total_byte_size for at in range(file.num_row_groups))
    return file.num_row_groups, max(stored, 8 * file.num_rows * file.num_columns)


def _data_fields(schema: pa.Schema, context: Context) -> dict[int, str]:
    """The position and name of each column to read. An unnamed index is first, as in a CSV file."""
    fields: dict[int, str] = {}
    for position, field in enumerate(schema):
        if pa.types.is_nested(getattr(field.type, "storage_type", field.type)):
            sentence = "Left out {columns}: a cell there holds a list, a record or an interval."
            context.say(sentence, field.name, warn=True)
        elif not _UNNAMED_INDEX.fullmatch(field.name):
            fields[position] = field.name
        elif not pa.types.is_integer(field.type):  # or else it holds row numbers
            fields = {position: ""} | fields
    return fields


def _categories(file: "ParquetFile", rows: int) -> dict[int, tuple[bool, bool]]:
    """By position: whether each category declares its levels, and whether they are ordered."""
    schema, categories = file.schema_arrow, {}
    of_pandas = pandas_categories(schema)  # only pandas notes those that are numbers
    for at, (name, kind) in enumerate(zip(schema.names, schema.types, strict=True)):
        if pa.types.is_dictionary(kind):
            declares = name in of_pandas or kind.ordered or not file.metadata.num_rows
            if not declares:
                first = next(file.iter_batches(rows, columns=[name])).column(0)
                declares = not is_in_order_of_appearance(first.indices.drop_null().to_numpy(), kind)
            categories[at] = declares, kind.ordered
        elif name in of_pandas:
            categories[at] = True, of_pandas[name]
    return categories


def _levels(column: pa.Array) -> list[str]:
    """Parquet keeps the list of levels only if they are texts. Others are in order of value."""
    levels = column.dictionary if pa.types.is_dictionary(column.type) else column.unique().sort()
    return as_text(plain_cells(pa.chunked_array([levels]))).drop_null().to_pylist()


def plain_cells(column: Cells) -> Cells:
    """Any of Arrow's types as one that a block may hold."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return as_text(plain_cells(column.cast(kind.value_type))).dictionary_encode()
    if pa.types.is_duration(kind):
        return pa.chunked_array([pa.array(column.to_pandas() / pd.Timedelta(days=1))])
    if pa.types.is_float16(kind) or (pa.types.is_decimal(kind) and kind.scale):
        return column.cast(TEXT).cast(pa.float64())
    if is_numeric(column) or pa.types.is_timestamp(kind) or pa.types.is_date(kind):
        return column
    if (extension := getattr(kind, "extension_name", None)) == "pandas.period":
        return pa.chunked_array([pa.array(column.to_pandas().dt.start_time)])
    if not extension and try_cast(column, TEXT):
        return as_text(column)
    values = [v.hex() if isinstance(v, bytes) else v for v in column.to_pylist()]  # or UUIDs
    return pa.chunked_array([[None if value is None else str(value) for value in values]], TEXT)
