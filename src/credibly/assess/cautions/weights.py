"""Whether weights are counts, as the model takes them, or survey weights."""

import numpy as np

from credibly.assess.cautions.case import Case, Caution
from credibly.tables.training import Training

DISTINCT = 0.8  # of the rows: with so many values, a column is a measurement that won't recur
FEWEST, MANY = 15, 200  # values; of whole numbers, which also label the cells of a table of counts


def are_counts(data: Training) -> bool:
    """Whether so many observations could really have had each row's values."""
    if data.weights is None:
        return True
    if (data.weights[data.weights > 1e-20] % 1).any():
        return False
    copied = np.flatnonzero(data.weights > 1)[:2000]
    values = np.sort(np.column_stack([data.y[copied], data.rows.take(copied).dense()]), axis=0)
    distinct = 1 + (np.diff(values, axis=0) > 0).sum(axis=0)
    fewest = np.where((values % 1).any(axis=0), FEWEST, MANY)
    return not (distinct > np.maximum(fewest, DISTINCT * len(copied))).any()


def design_effect(weights: np.ndarray) -> float:
    """What they must be divided by, to sum to Kish's (1965) effective number of rows."""
    return float(weights @ weights / weights.sum())


def survey_weights(case: Case, weights: np.ndarray) -> Caution | None:
    """`weights` are those of all the rows."""
    divisor = design_effect(weights)
    cause = (
        f"The weights look like survey weights, not counts: {len(weights):,} rows are taken as "
        f"{weights.sum():,.0f} observations"
    )
    ratios = np.full(len(case.sd), divisor)
    return case.too_narrow("weights", cause, ratios, f"Divide the weights by {divisor:,.4g}.")
