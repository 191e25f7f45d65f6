"""What the priors take from the rows. The moments of two sets of rows can be merged."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from credibly.matrices import Matrix
from credibly.model.unknown_cells import MOST_CORRELATED, correlation_of
from credibly.storage.state import stored

MAD_TO_SD = 1.4826  # for a Gaussian
ALIASED = 1e-10  # the share of a column's variance below which others account for all of it


@stored("moments")
@dataclass(frozen=True)
class Moments:
    """Of the design's columns, and a little of the target."""

    weight: float
    mean: np.ndarray
    variance: np.ndarray
    covariance: np.ndarray | None = None  # if the columns are few and dense
    exposure: float = 1.0  # the mean one
    target_mad: float = 0.0  # the median absolute deviation, scaled to stand for an sd

    @classmethod
    def of(
        cls, matrix: Matrix, y: np.ndarray, weights: np.ndarray | None, offset: np.ndarray
    ) -> "Moments":
        weights = np.ones(len(y)) if weights is None else weights
        shares, covariance = weights / weights.sum(), None
        if sparse.issparse(matrix):
            cells = sparse.coo_array(matrix)
            mean, width = shares @ matrix, matrix.shape[1]
            zeros = (1 - np.bincount(cells.col, shares[cells.row], width)).clip(0)
            zeros *= np.bincount(cells.col, minlength=width) < len(y)
            squares = shares[cells.row] * (cells.data - mean[cells.col]) ** 2
            variance = np.bincount(cells.col, squares, width) + zeros * mean**2
            variance *= matrix.max(axis=0).toarray().ravel() > matrix.min(axis=0).toarray().ravel()
        else:
            moved = matrix - matrix[0]
            step = shares @ moved
            moved -= step
            if matrix.shape[1] <= MOST_CORRELATED:
                covariance = moved.T @ (moved * shares[:, None])
            mean, variance = matrix[0] + step, shares @ np.square(moved, out=moved)

        def median(values: np.ndarray) -> float:
            return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))

        mad = MAD_TO_SD * median(np.abs(y - median(y))) if y.dtype.kind == "f" else 0.0
        exposure = float(shares @ np.exp(offset))
        return cls(float(weights.sum()), mean, variance, covariance, exposure, mad)

    def merged(self, other: "Moments") -> "Moments":
        weight = self.weight + other.weight
        share, step = other.weight / weight, other.mean - self.mean
        # Rounding alone must not make a constant column vary.
        step = np.where(np.abs(step) > 1e-14 * np.abs(self.mean), step, 0)
        covariance = None
        if self.covariance is not None and other.covariance is not None:
            covariance = (1 - share) * (self.covariance + share * np.outer(step, step))
            covariance += share * other.covariance
        return Moments(
            weight,
            self.mean + share * step,
            (1 - share) * (self.variance + share * step**2) + share * other.variance,
            covariance,
            self.exposure + share * (other.exposure - self.exposure),
            self.target_mad + share * (other.target_mad - self.target_mad),
        )

    def mapped(self, matrix: Matrix) -> "Moments":
        """Those of the same rows times the sparse `matrix`."""
        covariance = None if self.covariance is None else matrix.T @ self.covariance @ matrix
        variance = self.variance @ matrix.power(2)
        return replace(self, mean=self.mean @ matrix, variance=variance, covariance=covariance)


def unexplained_shares(moments: Moments, chosen: np.ndarray) -> np.ndarray:
    """1 − R² of each `chosen` column on the others, adjusted for their number: one over its
    variance inflation factor. What follows exactly from others is left aside, since no prior could
    be wide enough for it. It is 1 where the columns are too many to tell."""
    shares, live = np.ones(len(chosen)), np.flatnonzero(chosen & (moments.variance > 0))
    if moments.covariance is None or not 1 < len(live) < moments.weight - 1:
        return shares
    values, vectors = np.linalg.eigh(correlation_of(moments.covariance[np.ix_(live, live)]))
    inflation = np.square(vectors[:, values > ALIASED]) @ (1 / values[values > ALIASED])
    by_chance = (moments.weight - 1) / (moments.weight - len(live))
    shares[live] = np.minimum(by_chance / inflation, 1)
    return shares
