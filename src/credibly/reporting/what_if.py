"""A typical row, for plots of what a model predicts as one or two of its columns change."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from credibly.errors import DataError
from credibly.estimators.base import Estimator
from credibly.posterior.fit import Fit, fit_of
from credibly.questions.contrasts import Varied, varies
from credibly.tables.cells import as_levels, as_numbers
from credibly.tables.coarse import inner_range
from credibly.tables.columns import CategoryColumn, NumberColumn
from credibly.tables.decode import cells_of
from credibly.tables.frames import as_inputs
from credibly.words import listed

MOST_ROWS, MOST_CELLS = 2000, 2 * 10**6
MOST_LEVELS = 8


@dataclass(frozen=True)
class Probe:
    """Some rows at random, under the model's own column names."""

    model: Estimator
    frame: pd.DataFrame
    rows: np.ndarray  # their positions in the table

    @classmethod
    def of(cls, model: Estimator, X: Any) -> "Probe":
        inputs, encoding = as_inputs(X), fit_of(model).encoding
        count = min(MOST_ROWS, max(MOST_CELLS // len(encoding.columns), 20))
        rows = np.random.default_rng(0).permutation(len(inputs))[:count]
        some, positions = inputs.take(rows), encoding.locate(inputs)
        data = some.data.toarray() if hasattr(some.data, "toarray") else some.data
        frame = pd.DataFrame(data).iloc[:, positions].reset_index(drop=True)
        return cls(model, frame.set_axis(encoding.column_names, axis=1), rows)

    @cached_property
    def fit(self) -> Fit:
        return fit_of(self.model)

    def column(self, key: Any) -> Varied:
        """By name, or by position if there is no such name."""
        columns = self.fit.encoding.columns
        by_name = {column.name: column for column in columns}
        found = by_name.get(str(key))
        if found is None and isinstance(key, int) and key < len(columns):
            found = columns[key]
        if not isinstance(found, Varied) or not varies(found):
            usable = [c.name for c in columns if isinstance(c, Varied) and varies(c)]
            raise DataError(f"The column must be one of {listed(usable)}; got {key!r}.")
        return found

    def numbers(self, column: NumberColumn) -> np.ndarray:
        return as_numbers(self.frame[column.name], column.name, column.kind)

    @cached_property
    def typical(self) -> pd.DataFrame:
        """One row: each number at its median, and each category at its commonest level."""
        row = {}
        for column in self.fit.encoding.columns:
            cells = self.frame[column.name]
            if isinstance(column, NumberColumn):
                known = self.numbers(column)
                known = np.sort(known[~np.isnan(known)])
                row[column.name] = cells_of(
                    column, known[len(known) // 2 :][:1] if len(known) else np.full(1, np.nan)
                )
            elif isinstance(column, CategoryColumn):
                row[column.name] = common_levels(column)[:1] or [None]
            else:
                row[column.name] = (
                    cells.dropna().sort_values().iloc[cells.count() // 2 :].tolist()[:1]
                    if column.is_needed
                    else [None]
                )
        return pd.DataFrame(row)

    def along(self, *changes: tuple[Varied, Any]) -> pd.DataFrame:
        """The typical row, once for each of the values that `changes` give its columns."""
        frame = self.typical.iloc[np.zeros(len(changes[0][1]), dtype=int)].reset_index(drop=True)
        for column, values in changes:
            cells = cells_of(column, values) if isinstance(column, NumberColumn) else values
            frame[column.name] = cells
        return frame

    def level_indices(self, column: CategoryColumn, levels: list[str]) -> np.ndarray:
        """Each row's place in `levels`, or -1."""
        codes, texts = as_levels(self.frame[column.name], column.name)
        return np.append(pd.Index(levels).get_indexer(texts), -1)[codes]


def common_levels(column: CategoryColumn) -> list[str]:
    """The commonest first."""
    counts = np.where(column.pooled, 0, column.counts)
    return [column.levels[j] for j in np.argsort(-counts, kind="stable")[:MOST_LEVELS]]


def plotted_range(column: NumberColumn, numbers: np.ndarray) -> tuple[float, float]:
    """Just inside that of the rows at hand, since a formula's log may have no value beyond it."""
    seen = numbers[~np.isnan(numbers)]
    return inner_range(seen) if len(seen) and np.ptp(seen) else (column.low, column.high)
