"""A Gaussian linear model in the coordinates that make it diagonal, and its grid of scales."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaincc, gammainccinv, poch

from credibly.model.linear import LinearModel
from credibly.storage.state import stored


@stored("row_basis")
@dataclass(frozen=True)
class RowBasis:
    """rowsᵀ·mix − shift·totalsᵀ, for sparse rows: a (columns, rank) matrix that is never formed.

    Products with it may have a sparse matrix on the left.
    """

    rows: Any  # sparse
    mix: np.ndarray
    shift: np.ndarray
    totals: np.ndarray

    __array_ufunc__ = None  # so that NumPy leaves `array @ basis` to this class

    @cached_property
    def _columns(self) -> Any:
        return self.rows.T.tocsr()

    def __matmul__(self, right: np.ndarray) -> np.ndarray:
        shifted = np.multiply.outer(self.shift, self.totals @ right)
        return self._columns @ (self.mix @ right) - shifted

    def __rmatmul__(self, left: Any) -> np.ndarray:
        return left @ self._columns @ self.mix - np.multiply.outer(left @ self.shift, self.totals)


class InterceptUpdate(NamedTuple):
    """A Normal prior on the intercept, as one more observation of h = intercept + direction·w.

    It is applied as in a Kalman filter. The last two arrays have an entry for each node.
    """

    direction: np.ndarray  # (p,)
    innovation: np.ndarray  # the prior's mean, less the mean of h before the update
    variance: np.ndarray  # of h, plus that of the prior


@stored("spectrum")
@dataclass(frozen=True)
class Spectrum:
    """w = mean + basis·u, where a priori uⱼ ~ N(0, t²), or flat, and zⱼ ~ N(dⱼ·uⱼ, σ²).

    d holds the `singular_values`, and z the target's `projections` on their vectors. So uⱼ | y is
    N(t²·d·z/v, t²σ²/v) with v = t²·d² + σ². Under a flat prior the intercept, at the column means,
    is N(target_mean, σ²/weight), independent of w.
    """

    weight: float
    target_mean: float
    mean: np.ndarray  # (p,)
    basis: np.ndarray | RowBasis  # (p, r)
    singular_values: np.ndarray  # (r,)
    projections: np.ndarray  # (r,)
    residual_squares: float  # that no coefficients can explain
    # With more columns than rows, the prior sds: the rows' null space keeps the covariance
    # t²·(diag(prior_sd²) − basis·basisᵀ), which is never formed.
    prior_sd: np.ndarray | None = None
    flat: bool = False

    def given(self, scale: np.ndarray, sigma: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The means and variances of u, each (nodes, r), given t and σ at each node."""
        prior, noise, d = scale[:, None] ** 2, sigma[:, None] ** 2, self.singular_values
        if self.flat:
            return 0 * noise * d, noise * d
        total = np.where(d > 0, prior * d**2 + noise, 1)
        return prior * d / total * self.projections, prior * np.where(d > 0, noise / total, 1)

    def update(self, model: LinearModel, scale: np.ndarray, sigma: np.ndarray) -> InterceptUpdate:
        intercept = model.intercept
        assert intercept is not None
        direction = -model.fixed.centre * intercept.at_zero
        (mean, variance), rotated = self.given(scale, sigma), direction @ self.basis
        total = sigma**2 / self.weight + variance @ rotated**2 + intercept.sd**2
        if self.prior_sd is not None:
            outside = np.sum((direction * self.prior_sd) ** 2) - rotated @ rotated
            total = total + scale**2 * max(outside, 0)
        expected = self.target_mean + direction @ self.mean + mean @ rotated
        return InterceptUpdate(direction, intercept.mean - expected, total)


@stored("nodes")
@dataclass(frozen=True)
class Nodes:
    """A quadrature over the scales. At each node the posterior is Gaussian, or Student-t."""

    weights: np.ndarray
    scale: np.ndarray  # t
    sigma: np.ndarray  # for a Student-t, σ² is df·sigma²/χ²(df), and t grows with σ
    df: float
    tau: np.ndarray | None  # the learnt scale, if there is one
    updated: bool  # whether the intercept's prior is applied as an `InterceptUpdate`

    def noise_mean(self) -> float:
        df, typical = self.df, float(self.weights @ self.sigma)
        if math.isinf(df):
            return typical
        # With one degree of freedom or fewer, σ has no mean.
        return typical * math.sqrt(df / 2) / float(poch((df - 1) / 2, 0.5)) if df > 1 else math.inf

    def noise_sd(self) -> float:
        if self.df <= 2:
            return math.inf
        square = self.weights @ self.sigma**2 / (1 - 2 / self.df)
        return math.sqrt(max(square - self.noise_mean() ** 2, 0))

    def noise_quantile(self, q: float) -> float:
        if math.isinf(half := self.df / 2):
            order = np.argsort(self.sigma)
            reached = np.cumsum(self.weights[order]) - self.weights[order] / 2
            return float(np.interp(q, reached, self.sigma[order]))
        with np.errstate(divide="ignore", over="ignore"):
            each = self.sigma * np.sqrt(half / gammainccinv(half, q))
        low, high = each.min(), each.max()
        for _ in range(60 if np.isfinite(high) else 0):  # bisection between the nodes' own
            middle = math.sqrt(low) * math.sqrt(high)
            below = self.weights @ gammaincc(half, half * (self.sigma / middle) ** 2) < q
            low, high = (middle, high) if below else (low, middle)
        return float(high)
