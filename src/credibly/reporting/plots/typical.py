"""A typical row, for plots of what a model predicts as one or two of its columns change."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from credibly.estimators.base import Estimator
from credibly.posterior.fit import Fit, fit_of
from credibly.questions.contrasts import Varied
from credibly.tables.cells import as_levels, as_numbers
from credibly.tables.coarse import inner_range
from credibly.tables.columns import CategoryColumn, Column, NumberColumn
from credibly.tables.decode import cells_of
from credibly.tables.frames import as_inputs

MOST_ROWS, MOST_CELLS = 2000, 2 * 10**6
MOST_LEVELS = 8


@dataclass(frozen=True)
class TypicalRow:
    """Of some rows at random, which have the model's column names."""

    fit: Fit
    frame: pd.DataFrame
    rows: np.ndarray  # their positions in the table

    @classmethod
    def of(cls, model: Estimator, X: Any) -> "TypicalRow":
        fit, inputs = fit_of(model), as_inputs(X)
        encoding = fit.encoding
        count = min(MOST_ROWS, max(MOST_CELLS // len(encoding.columns), 20))
        rows = np.random.default_rng(0).permutation(len(inputs))[:count]
        sample, positions = inputs.take(rows), encoding.locate(inputs)
        data = sample.data.toarray() if hasattr(sample.data, "toarray") else sample.data
        frame = pd.DataFrame(data).iloc[:, positions].reset_index(drop=True)
        return cls(fit, frame.set_axis(encoding.column_names, axis=1), rows)

    def numbers(self, column: NumberColumn) -> np.ndarray:
        return as_numbers(self.frame[column.name], column.name, column.kind)

    def along(self, *changes: tuple[Varied, Any]) -> pd.DataFrame:
        """The typical row, once for each of the values that `changes` give its columns."""
        row = pd.DataFrame({c.name: self._typical(c) for c in self.fit.encoding.columns})
        frame = row.iloc[np.zeros(len(changes[0][1]), dtype=int)].reset_index(drop=True)
        for column, values in changes:
            cells = cells_of(column, values) if isinstance(column, NumberColumn) else values
            frame[column.name] = cells
        return frame

    def _typical(self, column: Column) -> Any:
        """One cell, in a list or an array: a median, or the commonest level."""
        if isinstance(column, CategoryColumn):
            return common_levels(column)[:1] or [None]
        if isinstance(column, NumberColumn):
            return cells_of(column, np.array([_middle(pd.Series(self.numbers(column)))]))
        return [_middle(self.frame[column.name]) if column.is_needed else None]

    def level_indices(self, column: CategoryColumn, levels: list[str]) -> np.ndarray:
        """Each row's place in `levels`, or -1."""
        codes, texts = as_levels(self.frame[column.name], column.name)
        return np.append(pd.Index(levels).get_indexer(texts), -1)[codes]


def _middle(cells: pd.Series) -> Any:
    """A median that is one of the values. Missing ones sort last."""
    return cells.sort_values().iloc[cells.count() // 2]


def common_levels(column: CategoryColumn) -> list[str]:
    """The commonest first."""
    counts = np.where(column.pooled, 0, column.counts)
    return [column.levels[j] for j in np.argsort(-counts, kind="stable")[:MOST_LEVELS]]


def plotted_range(column: NumberColumn, numbers: np.ndarray) -> tuple[float, float]:
    """Just inside that of the rows at hand, since a formula's log may have no value beyond it."""
    seen = numbers[~np.isnan(numbers)]
    return inner_range(seen) if len(seen) and np.ptp(seen) else (column.low, column.high)
