"""Dask arrays and data frames: as batches to learn from, and as rows to predict lazily."""

from collections.abc import Callable
from typing import Any

import numpy as np

from credibly.batches.base import Batch
from credibly.batches.cluster import Partitioned
from credibly.errors import DataError
from credibly.tables.frames import as_series
from credibly.tables.training import Labelled


def is_lazy(table: Any) -> bool:
    return hasattr(table, "__dask_graph__") and hasattr(table, "to_delayed")


def collected(*tables: Any) -> tuple[Any, ...]:
    """In memory, whether they were lazy or not."""
    return tuple(table.compute() if is_lazy(table) else table for table in tables)


def partitioned(X: Any, y: Any, sample_weight: Any) -> Partitioned:
    """X is lazy. The others are cut as it is, if they are not already."""
    X = _in_row_blocks(X)
    columns = [_parts(X), _aligned(y, X, "y"), _aligned(sample_weight, X, "sample_weight")]
    return Partitioned(_read, list(zip(*columns, strict=True)))


def by_partition(function: Callable[[Any], np.ndarray], X: Any, like: np.ndarray) -> Any:
    """A lazy array of `function` of each partition. `like` is a result for no rows."""
    import dask.array
    from dask import delayed

    X = _in_row_blocks(X)
    shared = delayed(_Predictor(function, like), pure=False, traverse=False)
    sizes = X.chunks[0] if hasattr(X, "chunks") else [np.nan] * X.npartitions
    blocks = [
        dask.array.from_delayed(shared.of(part), (size, *like.shape[1:]), meta=like)
        for part, size in zip(_parts(X), sizes, strict=True)
    ]
    return dask.array.concatenate(blocks, allow_unknown_chunksizes=True)


class _Predictor:
    def __init__(self, function: Callable[[Any], np.ndarray], like: np.ndarray) -> None:
        self.function, self.like = function, like

    def of(self, rows: Any) -> np.ndarray:
        return self.function(rows) if rows.shape[0] else self.like


def _read(number: int, X: Any, y: Any, weights: Any) -> list[Batch]:
    if not X.shape[0] or (weights is not None and not np.any(np.asarray(weights))):
        return []
    return [Batch(Labelled.of(X, y, weights), (number, 0))]


def _in_row_blocks(table: Any) -> Any:
    if table.ndim != 2:
        raise DataError(f"X must be a table of rows and columns; got {table.ndim} dimension(s).")
    return table.rechunk({1: -1}) if hasattr(table, "chunks") and table.numblocks[1] > 1 else table


def _parts(table: Any) -> list[Any]:
    parts = table.to_delayed()
    return parts.ravel().tolist() if isinstance(parts, np.ndarray) else parts


def _aligned(column: Any, X: Any, name: str) -> list[Any]:
    if column is None:
        return [None] * X.npartitions
    if is_lazy(column) and column.npartitions == X.npartitions:
        own, theirs = (getattr(table, "chunks", [[np.nan]])[0] for table in (column, X))
        if np.isnan([*own, *theirs]).any() or own == theirs:
            return _parts(column)
    sizes = _sizes(X)
    length = sum(_sizes(column)) if is_lazy(column) else len(column)
    if length != sum(sizes):
        raise DataError(f"X has {sum(sizes):,} rows, but {name} has {length:,}. They must match.")
    if is_lazy(column):
        array = column if hasattr(column, "chunks") else column.to_dask_array(lengths=True)
        array = array.compute_chunk_sizes() if np.isnan(array.shape[0]) else array
        return _parts(array.rechunk({0: sizes}))
    series, ends = as_series(column), np.cumsum(sizes)
    rows = np.asarray(column) if series is None else series.iloc
    return [rows[end - size : end] for end, size in zip(ends, sizes, strict=True)]


def _sizes(table: Any) -> tuple[int, ...]:
    import dask

    if hasattr(table, "chunks") and not np.isnan(table.shape[0]):
        return table.chunks[0]
    return dask.compute(*(part.shape[0] for part in _parts(table)))
