"""Further inputs, each of which rises across one stretch of a column and is level elsewhere.

A small network is slow to learn a threshold, or a curve among the small values of a skewed column.
With these, its first layer is piecewise linear in each column (Gorishniy et al. 2022).
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from credibly.storage.state import stored
from credibly.tables.coarse import rounded_knots


@stored("ramps")
@dataclass(frozen=True)
class Ramps:
    """Each array has an entry a ramp."""

    column: np.ndarray
    start: np.ndarray
    end: np.ndarray
    centre: np.ndarray  # its mean height, of 1
    slope: np.ndarray  # of the line that fits it best, against its scaled column

    @classmethod
    def of(cls, values: np.ndarray, scaled: np.ndarray, weights: np.ndarray, knots: int) -> "Ramps":
        found = [
            (column, *stretch)
            for column, own in enumerate(values.T)
            for stretch in _stretches(own, weights, knots)
        ]
        column, start, end = np.reshape(found, (-1, 3)).T
        column, shares = column.astype(int), weights / weights.sum()
        heights = ((values[:, column] - start) / (end - start)).clip(0, 1)
        x = scaled[:, column] - shares @ scaled[:, column]
        return cls(
            column, start, end, shares @ heights, 2 * shares @ (x * heights) / (shares @ x**2)
        )

    def heights(self, values: np.ndarray, chosen: slice | np.ndarray = slice(None)) -> np.ndarray:
        """From a column of `values` for each chosen ramp. They span 2, like an indicator."""
        share = (values - self.start[chosen]) / (self.end - self.start)[chosen]
        return 2 * (share.clip(0, 1) - self.centre[chosen])


NO_RAMPS = Ramps(np.zeros(0, int), *np.zeros((4, 0)))


def _stretches(column: np.ndarray, weights: np.ndarray, knots: int) -> list[tuple[float, float]]:
    if not knots:
        return []
    values, index = np.unique(column, return_inverse=True)
    # By the root of its count, a value that most rows share can't draw all the knots to itself.
    counts, levels = np.bincount(index, weights) ** 0.5, np.linspace(0, 1, knots + 2)
    ends = np.unique(np.quantile(values, levels, weights=counts, method="inverted_cdf"))
    return list(pairwise(rounded_knots(ends).tolist())) if len(ends) > 2 else []
