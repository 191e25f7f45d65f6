"""What the weights of rows mean: copies of a row, or a survey's sampling weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from credibly.errors import DataError
from credibly.storage.state import stored
from credibly.tables.cells import as_numbers, cell_codes
from credibly.tables.frames import Inputs, as_series

WEIGHTINGS = ("auto", "counts", "survey")
LARGE_WEIGHT = 10  # a mean from which whole numbers may as well be a survey's
FEWEST_RESPONDENTS = 20
MOST_COMPARED = 100  # columns


@stored("weighting")
@dataclass(frozen=True)
class Weighting:
    survey: bool = False
    # What the weights are divided by. A survey's then sum to Kish's (1965) effective sample size.
    unit: float = 1.0
    column: str | None = None  # of the table, if they are one
    guessed: bool = False

    @classmethod
    def of(
        cls, asked: str, inputs: Inputs, y: pd.Series, weights: np.ndarray, column: str | None
    ) -> "Weighting":
        if asked == "counts" or (asked == "auto" and _are_counts(inputs, y, weights)):
            return cls(column=column)
        shares = weights / weights.sum()
        return cls(True, float(shares @ weights), column, guessed=asked == "auto")

    @property
    def notes(self) -> list[str]:
        if not self.guessed:
            return []
        return [
            "The weights are taken as survey weights, whose scale means nothing. If they count "
            'copies of a row, pass weighting="counts" (--weighting counts).'
        ]


def row_weights(sample_weight: Any, inputs: Inputs) -> np.ndarray | None:
    """Checked weights, from numbers or from the name of a column."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, str):
        if sample_weight not in inputs.names:
            raise DataError(f"sample_weight names {sample_weight!r}, which is no column of X.")
        inputs.refuse_repeated([sample_weight])
        sample_weight = inputs.column(inputs.names.index(sample_weight))
    column, labels = as_series(sample_weight), inputs.labels
    name = "sample_weight" if column is None or not column.name else str(column.name)
    given = np.asarray(sample_weight) if column is None else column
    if np.ndim(given) == 0:
        given = np.full(len(labels), given)
    if np.shape(given) != (len(labels),):
        raise DataError(
            f"sample_weight must hold one number for each of the {len(labels):,} rows; "
            f"got the shape {np.shape(given)}."
        )
    weights = as_numbers(pd.Series(given).set_axis(labels), name, "number")
    for row in np.flatnonzero(~((weights >= 0) & np.isfinite(weights)))[:1]:
        raise DataError(
            f"A weight must be finite and not negative, but {name!r} holds {weights[row]:g} "
            f"in row {labels[row]}."
        )
    if not weights.any():
        raise DataError("Every weight is zero, so there are no rows to learn from.")
    return weights


def weight_column(sample_weight: Any, inputs: Inputs) -> str | None:
    """The name of the column of X that holds the weights, if one does."""
    if isinstance(sample_weight, str):
        return sample_weight
    name = getattr(sample_weight, "name", None)
    if not isinstance(name, str) or name not in inputs.names:
        return None
    # A Series keeps its name through arithmetic, as in 1 / table["chance"].
    return name if np.array_equal(inputs.column(inputs.names.index(name)), sample_weight) else None


def _are_counts(inputs: Inputs, y: pd.Series, weights: np.ndarray) -> bool:
    """Small whole numbers are. Large ones are in a table of counts, which has a row for each
    outcome of the same inputs, and no row twice."""
    if (weights % 1).any():
        return False
    if weights.mean() < LARGE_WEIGHT or len(weights) < FEWEST_RESPONDENTS:
        return True
    gaps = np.diff(np.unique(y.to_numpy(float))) if y.dtype.kind in "iuf" else np.zeros(0)
    if len(gaps) > FEWEST_RESPONDENTS and np.median(gaps) > 1.001 * gaps.min():
        return False  # measurements, which lie on no grid and would not recur so often
    outcome, weight_codes = cell_codes(y), pd.factorize(weights)[0]
    patterns = np.zeros(len(y), np.int64)
    for position in range(min(len(inputs.names), MOST_COMPARED)):
        codes = cell_codes(inputs.column(position))
        # Row numbers and percentages would set every row apart, as would y or the weights again.
        is_copy = np.array_equal(codes, outcome) or np.array_equal(codes, weight_codes)
        if codes.max() < len(y) / 2 and not is_copy:
            patterns = pd.factorize(patterns * (codes.max() + 2) + codes)[0]
    has_repeats = pd.DataFrame({"pattern": patterns, "outcome": outcome}).duplicated().any()
    return not has_repeats and bool(np.mean(np.bincount(patterns)[patterns] > 1) > 0.5)
