"""Dask arrays and data frames: as batches to learn from, and as rows to predict lazily."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from credibly.batches.base import Batch
from credibly.batches.cluster import Partitioned, as_task
from credibly.errors import DataError
from credibly.tables.frames import as_series
from credibly.tables.pairing import beside, dask_parts, is_lazy, require_one_shuffle
from credibly.tables.training import Labelled


def partitioned(X: Any, y: Any, sample_weight: Any) -> Partitioned:
    """X is lazy. The others are cut as it is, if they are not already."""
    _require_table(X)
    require_one_shuffle(X, y, sample_weight)
    parts = dask_parts(X)
    columns = [parts, _cut(y, X, parts, "y"), _cut(sample_weight, X, parts, "sample_weight")]
    return Partitioned(_read, list(zip(*columns, strict=True)))


def by_partition(function: Callable[[Any], np.ndarray], X: Any, like: np.ndarray) -> Any:
    """A lazy array of `function` of each partition. `like` is a result for no rows."""
    import dask.array

    _require_table(X)
    predict = as_task(lambda rows: function(rows) if rows.shape[0] else like)
    parts = dask_parts(X)
    sizes = X.chunks[0] if hasattr(X, "chunks") else [np.nan] * len(parts)
    blocks = [
        dask.array.from_delayed(predict(part), (size, *like.shape[1:]), meta=like)
        for part, size in zip(parts, sizes, strict=True)
    ]
    return dask.array.concatenate(blocks, allow_unknown_chunksizes=True)


def _read(number: int, X: Any, y: Any, weights: Any) -> list[Batch]:
    if not X.shape[0] or (weights is not None and not np.any(np.asarray(weights))):
        return []
    return [Batch(Labelled.of(X, y, weights), (number, 0))]


def _require_table(table: Any) -> None:
    if table.ndim != 2:
        raise DataError(f"X must be a table of rows and columns; got {table.ndim} dimension(s).")


def _cut(column: Any, X: Any, parts: list[Any], name: str) -> list[Any]:
    """A piece of `column` for each of the `parts` of X."""
    if column is None or np.isscalar(column):
        return [column] * len(parts)
    if is_lazy(column) and len(pieces := dask_parts(column)) == len(parts):
        ours, theirs = (getattr(table, "chunks", [[np.nan]])[0] for table in (column, X))
        if np.isnan([*ours, *theirs]).any() or ours == theirs:
            return pieces
    import dask

    # One column fits in memory, where its length and index can be checked against all of X's.
    column = column.compute() if is_lazy(column) else column
    require_one_shuffle(X, column)
    if not hasattr(X, "chunks"):
        indexes = dask.compute(*(part.index for part in parts))
        sizes = list(map(len, indexes))
        column = beside(indexes[0].append(list(indexes[1:])), column, name)
    elif np.isnan(X.shape[0]):
        sizes = dask.compute(*(part.shape[0] for part in parts))
    else:
        sizes = X.chunks[0]
    series = as_series(column)
    rows = np.asarray(column) if series is None else series
    if len(rows) != sum(sizes):
        raise DataError(
            f"X has {sum(sizes):,} rows, but {name} has {len(rows):,}. They must match."
        )
    spans = [slice(end - size, end) for end, size in zip(np.cumsum(sizes), sizes, strict=True)]
    if series is None:
        return [rows[span] for span in spans]
    if isinstance(column, pd.Series | pd.DataFrame) or hasattr(X, "chunks"):
        return [series.iloc[span] for span in spans]
    return [series.iloc[span].set_axis(index) for span, index in zip(spans, indexes, strict=True)]
