"""Arrow's and Polars' columns as pandas columns. No type is refused here: it may go unused."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from credibly.tables.cells import level_text, sorted_places

# The layouts that pandas can hold, but not compute with, and those that hold the same values.
_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


def from_arrow(value: Any) -> pd.DataFrame | pd.Series:
    """Of an array, a table, a record batch or a stream of them."""
    if isinstance(value, pa.Array | pa.ChunkedArray):
        return from_arrow(pa.table({"": value})).iloc[:, 0].rename(None)
    table = value if isinstance(value, pa.Table) else pa.table(value)
    declared = pandas_categories(table.schema)
    apart = {
        field.name: _converted(column, field.name in declared)
        for field, column in zip(table.schema, table.columns, strict=True)
        if not _is_plain(field.type)
    }
    # Beside a null, integers would become floats, in which long identifiers are all alike.
    has_gaps = any(pa.types.is_integer(part.type) and part.null_count for part in table.columns)
    exact = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()} if has_gaps else {}
    frame = table.drop_columns(list(apart)).to_pandas(types_mapper=exact.get)
    # What was once a named index of pandas is a column here, and an unnamed one is row numbers.
    named = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(named) if named else frame
    for at, name in enumerate(table.column_names):
        if name in apart and not name.startswith("__index_level_"):
            cells = apart[name].set_axis(frame.index)
            frame.insert(min(at, frame.shape[1]), name, cells, allow_duplicates=True)
    return frame


def from_narwhals(frame: Any) -> pd.DataFrame:
    """Of an eager table of Polars or the like."""
    apart = [name for name, dtype in frame.schema.items() if not _has_arrow_type(dtype)]
    converted = from_arrow(frame.drop(apart).to_arrow()).reindex(pd.RangeIndex(len(frame)))
    for name in apart:
        cells = pd.Series(frame[name].to_list(), dtype=object)
        converted.insert(frame.columns.index(name), name, cells)
    return converted


def without_arrow_layouts(table: pd.DataFrame | pd.Series) -> Any:
    """pandas' own table or column, with what Arrow holds as views or dictionaries converted."""
    if isinstance(table, pd.Series):
        if not isinstance(table.dtype, pd.ArrowDtype) or _is_plain(table.dtype.pyarrow_dtype):
            return table
        return _converted(table.array.__arrow_array__()).set_axis(table.index).rename(table.name)
    places = [at for at, dtype in enumerate(table.dtypes) if isinstance(dtype, pd.ArrowDtype)]
    table = table.copy(deep=False) if places else table
    for at in places:
        table.isetitem(at, without_arrow_layouts(table.iloc[:, at]))
    return table


def _has_arrow_type(dtype: Any) -> bool:
    """Arrow has no integers of 128 bits, and of objects it would get the addresses in memory."""
    import narwhals as nw

    return not (dtype in (nw.Object, nw.Int128, nw.UInt128, nw.Unknown) or dtype.is_nested())


def _is_plain(kind: pa.DataType) -> bool:
    """Whether pandas converts it, and computes with it, as it is."""
    is_text = kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
    is_number = pa.types.is_primitive(kind) and not pa.types.is_temporal(kind)
    is_time = pa.types.is_timestamp(kind) or pa.types.is_duration(kind)
    is_of_pandas = getattr(kind, "extension_name", "").startswith("pandas.")  # such as periods
    return is_text or is_number or is_time or is_of_pandas or pa.types.is_decimal(kind)


def _converted(column: pa.ChunkedArray, is_declared: bool = False) -> pd.Series:
    kind = column.type
    if kind in _VIEWS:
        return column.cast(_VIEWS[kind]).to_pandas()
    try:
        if pa.types.is_dictionary(kind) and not pa.types.is_nested(kind.value_type):
            return _category(column, is_declared)
        if pa.types.is_date(kind) or pa.types.is_time(kind):
            return column.to_pandas()
    except ValueError:  # such as a year beyond 9999, or a level that is null or listed twice
        return column.cast(pa.large_string()).to_pandas()
    return pd.Series(column.to_pylist(), dtype=object)


def _category(column: pa.ChunkedArray, is_declared: bool) -> pd.Series:
    kind = column.type
    values = _VIEWS.get(kind.value_type, kind.value_type)
    cells = column.cast(pa.dictionary(kind.index_type, values, kind.ordered)).to_pandas()
    codes = cells.cat.codes[cells.notna()].to_numpy()
    if is_declared or kind.ordered or not is_in_order_of_appearance(codes, kind):
        return cells
    levels = cells.cat.categories
    return cells.cat.reorder_categories(levels[sorted_places(list(map(level_text, levels)))])


def pandas_categories(schema: pa.Schema) -> dict[str, bool]:
    """Whether each is ordered, of the columns that were categories in pandas."""
    columns = (schema.pandas_metadata or {}).get("columns", ())
    categories = (column for column in columns if column["pandas_type"] == "categorical")
    return {column.get("field_name"): column["metadata"]["ordered"] for column in categories}


def is_in_order_of_appearance(codes: np.ndarray, kind: pa.DictionaryType) -> bool:
    """Whether an encoder listed the levels as it met them, so that their order says nothing.

    Polars' Categorical always does, with unsigned indices, if only in some earlier table. Arrow's
    encoders have 32-bit indices, whereas a category of pandas or R has the narrowest that will do.
    """
    if kind.index_type != pa.int32():
        return bool(kind.index_type == pa.uint32())
    met = pd.unique(codes)
    return np.array_equal(met, np.arange(len(met)))
