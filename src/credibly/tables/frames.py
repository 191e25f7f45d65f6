"""The one conversion at the border: anything a user may call a table, as `Inputs`."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from credibly.errors import DataError
from credibly.matrices import as_dense
from credibly.tables.arrow import from_arrow, from_narwhals, without_arrow_layouts


@dataclass(frozen=True)
class Inputs:
    """A pandas frame, or a float matrix (dense or CSR) that is a copy only if it must be."""

    data: Any
    names: tuple[str, ...]
    named: bool  # whether the names are the user's own
    labels: pd.Index  # how messages refer to rows
    # The names that several columns share, by the numbered names that those have here.
    repeated: Mapping[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def is_frame(self) -> bool:
        return isinstance(self.data, pd.DataFrame)

    def column(self, position: int) -> pd.Series:
        if self.is_frame:
            labels = self.data.columns  # by which a column is found in half the time
            is_plain = labels.is_unique and isinstance(labels[position], str)
            return self.data[labels[position]] if is_plain else self.data.iloc[:, position]
        return pd.Series(as_dense(self.data[:, [position]])[:, 0], index=self.labels)

    def index_hint(self, names: Iterable[Any]) -> str:
        """A sentence for a message, if one of the columns that are lacking is the index."""
        is_index = any(name is not None and name in self.labels.names for name in names)
        return " It is the index of X: make it a column with X.reset_index()." if is_index else ""

    def take(self, rows: np.ndarray | slice) -> "Inputs":
        data = self.data.iloc[rows] if self.is_frame else self.data[rows]
        return replace(self, data=data, labels=self.labels[rows])

    def without(self, name: str) -> "Inputs":
        kept = [position for position, other in enumerate(self.names) if other != name]
        data = self.data.iloc[:, kept] if self.is_frame else self.data[:, kept]
        return replace(self, data=data, names=tuple(self.names[position] for position in kept))

    def refuse_repeated(self, needed: Iterable[Any]) -> None:
        """Columns may share a name for as long as none of them is needed."""
        shared = {**{name: name for name in self.repeated.values()}, **self.repeated}
        for name in (shared[key] for key in map(str, needed) if key in shared):
            raise DataError(f"More than one column is named {name!r}. Rename or drop the others.")


def as_inputs(table: Any) -> Inputs:
    """Arrays, lists of rows, SciPy sparse matrices, and pandas, Polars or Arrow tables."""
    if isinstance(table, Inputs):
        return table
    data = _as_frame_or_matrix(table)
    rows, width = data.shape
    if not rows or not width:
        what = "feature(s)" if rows else "sample(s)"
        raise DataError(
            f"X is empty: it has 0 {what} (shape={data.shape}) while a minimum of 1 is required."
        )
    is_frame = isinstance(data, pd.DataFrame)
    labels = data.index if is_frame else pd.RangeIndex(rows)
    if not is_frame or data.columns.equals(pd.RangeIndex(width)):
        return Inputs(data, tuple(f"x{i}" for i in range(width)), False, labels)
    names = tuple(map(str, data.columns))
    counts = Counter(names)
    apart = [f"{name} (column {at})" if counts[name] > 1 else name for at, name in enumerate(names)]
    repeated = {new: name for new, name in zip(apart, names, strict=True) if new != name}
    return Inputs(data, tuple(apart), True, labels, repeated)


def as_series(values: Any) -> pd.Series | None:
    """A pandas, Polars or Arrow column (or table of one) as a pandas Series; otherwise None."""
    values = _as_pandas(values)
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        return values.iloc[:, 0]
    if isinstance(values, pd.Categorical | pd.Index | pd.api.extensions.ExtensionArray):
        return without_arrow_layouts(pd.Series(values))
    return values if isinstance(values, pd.Series) else None


def _as_pandas(value: Any) -> Any:
    if isinstance(value, np.ndarray | list | tuple):
        return value
    if isinstance(value, pd.DataFrame | pd.Series):
        return without_arrow_layouts(value)
    if type(value).__module__.startswith("pyarrow"):
        return from_arrow(value)
    import narwhals

    wrapped = narwhals.from_native(value, pass_through=True, allow_series=True)
    if wrapped is value:
        return value
    if isinstance(wrapped, narwhals.Series):
        return from_narwhals(wrapped.to_frame()).iloc[:, 0]
    return from_narwhals(wrapped.collect() if isinstance(wrapped, narwhals.LazyFrame) else wrapped)


def _as_frame_or_matrix(table: Any) -> Any:
    if sparse.issparse(table) and table.ndim == 2:
        _refuse_complex(table)
        return sparse.csr_array(table, dtype=np.float64)
    table = _as_pandas(table)
    if isinstance(table, pd.DataFrame):
        return table
    if isinstance(table, dict) or (isinstance(table, list) and table and type(table[0]) is dict):
        if isinstance(table, dict):
            table = {name: _as_pandas(column) for name, column in table.items()}
        frame = pd.DataFrame(table)  # in which a None turns the integers beside it into floats
        is_lossy = (frame.select_dtypes("float").abs() > 2**53).any(axis=None)
        return pd.DataFrame(table, dtype=object) if is_lossy else frame
    if isinstance(table, str | os.PathLike):
        raise DataError("A table is needed here, not a file's name. Read it with read_table().")
    if isinstance(table, np.ma.MaskedArray):
        table = np.ma.filled(table.astype(float), np.nan)
    try:
        array = np.asarray(table)
    except ValueError:
        raise DataError("The rows of X are not all of the same length.") from None
    if array.dtype.names and array.ndim == 1:
        return pd.DataFrame(array)
    if array.ndim != 2:
        raise DataError(
            f"X must be a table of rows and columns; got {array.ndim} dimension(s), shape "
            f"{array.shape}. Reshape your data: X.reshape(-1, 1) for one column, "
            "X.reshape(1, -1) for one row."
        )
    _refuse_complex(array)
    if array.dtype.kind in "biuf" and not _has_long_integers(table, array):
        return array.astype(np.float64, copy=False)
    # Rows that mix numbers with text must not have their numbers turned into text.
    return pd.DataFrame(np.asarray(table, dtype=object) if array.dtype.kind in "Uf" else array)


def _has_long_integers(table: Any, array: np.ndarray) -> bool:
    """Whether it may hold identifiers with more digits than a float keeps apart."""
    may_be_whole = array.dtype.kind in "iu" or isinstance(table, list | tuple)
    return may_be_whole and array.size > 0 and bool(array.max() > 2**53 or array.min() < -(2**53))


def _refuse_complex(array: Any) -> None:
    if array.dtype.kind == "c":
        raise DataError("Complex data not supported: give the real and imaginary parts as columns.")
