"""Keep X, y and the weights together, row by row, whichever library holds them.

A lazy table promises no order of rows between two computations, and a pandas index may say that
the rows are in another order. Either would pair a target with the wrong inputs.
"""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from credibly.errors import DataError, FitWarning
from credibly.tables.frames import Inputs

EAGER = pd.DataFrame, pd.Series, np.ndarray, list, tuple, dict, Inputs
NAMES = ("X", "y", "sample_weight")
# The steps that return rows in whatever order their pieces were finished.
_DASK_SHUFFLE = re.compile(r"(disk|task|simple|p2p)shuffle-|hashjoinp2p-")
_POLARS_SHUFFLE = re.compile(r"\bJOIN\b|(AGGREGATE|UNIQUE)(?!\[maintain_order: true)\b|\.shuffle\(")


def is_lazy(table: Any) -> bool:
    """Whether it is a Dask array, frame or column."""
    return hasattr(table, "__dask_graph__") and hasattr(table, "to_delayed")


def collected(*tables: Any) -> tuple[Any, ...]:
    """X, and then any of y and the weights: in memory, and with their rows paired."""
    if any(map(is_lazy, tables)):
        tables = _from_dask(tables)
    paired = list(_from_queries(tables))
    indexed = [at for at, table in enumerate(paired) if isinstance(table, pd.DataFrame | pd.Series)]
    for at in indexed[1:]:
        paired[at] = beside(paired[indexed[0]].index, paired[at], NAMES[at], NAMES[indexed[0]])
    return tuple(paired)


def index_of(X: Any) -> pd.Index | None:
    return X.index if isinstance(X, pd.DataFrame) else None


def beside(index: pd.Index | None, column: Any, name: str, owner: str = "X") -> Any:
    """`column` for the rows `index` of `owner`, by position, unless its own index forbids that."""
    if index is None or not isinstance(column, pd.Series | pd.DataFrame):
        return column
    if len(column) != len(index) or index.equals(column.index):
        return column
    both = f"{owner} and {name}"
    remedy = (
        f"Pass {name}.loc[{owner}.index] to match the rows by label, or {name}.to_numpy() to match "
        "them by position."
    )
    labels, others = index.to_flat_index(), column.index.to_flat_index()
    if labels.isin(others).all() and others.isin(labels).all():
        # Either can be right: X was sorted alone, or both were and one index was then reset.
        raise DataError(f"{both} have the same index labels in different orders. {remedy}")
    if _name_other_rows(labels, others):
        row = np.argmax(labels != others)
        raise DataError(
            f"{both} hold different rows: where {owner} has the index label {labels[row]}, {name} "
            f"has {others[row]}. Take both from one table, after dropping any rows. If they do "
            f"belong together by position, pass {name}.to_numpy()."
        )
    warnings.warn(
        f"{both} have different index labels, and were matched by position. {remedy}",
        FitWarning,
        stacklevel=2,
    )
    return column.set_axis(index)


def _name_other_rows(one: pd.Index, other: pd.Index) -> bool:
    """Whether two indexes, which differ, are labels of one kind. One that was reset is not."""
    if _kind_of_labels(one) != _kind_of_labels(other):
        return False
    for fresh, original in ((one, other), (other, one)):
        if fresh.equals(pd.RangeIndex(len(fresh))):
            # It looks just the same if it lost its last rows, while the other lost its first
            # ones, as after a shift, or any one row.
            if not (original.is_monotonic_increasing and original.is_unique):
                return False
            is_shifted = original[-1] - original[0] == len(fresh) - 1
            return original[0] < len(fresh) and (is_shifted or original[-1] == len(fresh))
    return True


def _kind_of_labels(index: pd.Index) -> tuple[Any, ...]:
    """Row numbers and a column of identifiers are both whole numbers, but only one has a name."""
    kind = index.inferred_type
    return (kind, index.name) if kind == "integer" else (kind, getattr(index, "tz", None) is None)


def dask_parts(table: Any) -> list[Any]:
    """A Dask collection's partitions, as delayed values.

    They are not optimised: Dask would give X and y a shuffle each, or fuse their files differently.
    As written they share their tasks, so one computation gives both the same rows.
    """
    if hasattr(table, "chunks") and table.ndim == 2 and table.numblocks[1] > 1:
        table = table.rechunk({1: -1})
    parts = table.to_delayed(optimize_graph=False)
    return parts.ravel().tolist() if isinstance(parts, np.ndarray) else parts


def require_one_shuffle(*tables: Any) -> None:
    """Refuse Dask collections that do not take the order of their rows from the same shuffles."""
    given = [table for table in tables if _has_rows(table)]
    if len(given) > 1 and len({_shuffles(table) for table in given}) > 1:
        raise DataError(
            "After a merge, a sort or another shuffle, Dask may order the rows differently each "
            "time, so X can't be paired with a y or weights that were computed apart from it. Pass "
            'columns of one Dask frame, as in table[["x"]] and table["y"], or first call '
            "table.persist() or table.compute()."
        )


def _has_rows(table: Any) -> bool:
    return table is not None and not np.isscalar(table)


def _shuffles(table: Any) -> frozenset[str]:
    keys = dask_parts(table)[0].__dask_graph__() if is_lazy(table) else ()
    names = {str(key[0] if isinstance(key, tuple) else key) for key in keys}
    return frozenset(filter(_DASK_SHUFFLE.match, names))


def _from_dask(tables: tuple[Any, ...]) -> tuple[Any, ...]:
    import dask

    require_one_shuffle(*tables)
    if sum(map(_has_rows, tables)) == 1:  # with nothing to pair, Dask may optimise
        tables = tuple(dask.optimize(table)[0] if is_lazy(table) else table for table in tables)
    computed = dask.compute(*(dask_parts(table) if is_lazy(table) else [] for table in tables))
    pairs = zip(tables, computed, strict=True)
    return tuple(_stacked(parts) if parts else table for table, parts in pairs)


def _stacked(parts: list[Any]) -> Any:
    if isinstance(parts[0], pd.DataFrame):
        whole = pd.concat(parts)
        for at, dtype in enumerate(parts[0].dtypes):
            if isinstance(dtype, pd.CategoricalDtype):
                whole.isetitem(at, _stacked([part.iloc[:, at] for part in parts]).array)
        return whole
    if isinstance(parts[0], pd.Series):
        # Categories that each partition took from its own cells declare no order.
        is_category = isinstance(parts[0].dtype, pd.CategoricalDtype)
        return pd.concat(parts).astype("category") if is_category else pd.concat(parts)
    return sparse.vstack(parts) if sparse.issparse(parts[0]) else np.concatenate(parts)


def _from_queries(tables: tuple[Any, ...]) -> tuple[Any, ...]:
    """Run the lazy tables of Polars, DuckDB and the like, if their rows have a known order."""
    queries = {at: table for at, table in enumerate(tables) if _is_query(table)}
    if not queries or sum(map(_has_rows, tables)) == 1:
        return tables
    for at, query in queries.items():
        is_polars = type(query).__module__.startswith("polars")
        if not is_polars or _POLARS_SHUFFLE.search(query.explain(optimized=False)):
            raise DataError(
                f"{NAMES[at]} is a lazy query whose rows may come in another order each time it "
                "runs, as after a join or a group_by, so X and y can't be paired. Collect the "
                "table once, and pass its columns."
            )
    import polars

    results = dict(zip(queries, polars.collect_all(queries.values()), strict=True))
    return tuple(results.get(at, table) for at, table in enumerate(tables))


def _is_query(table: Any) -> bool:
    if table is None or isinstance(table, EAGER):
        return False
    import narwhals

    return isinstance(narwhals.from_native(table, pass_through=True), narwhals.LazyFrame)
