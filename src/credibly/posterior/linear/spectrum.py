"""A Gaussian linear model in the coordinates that make it diagonal, and its grid of scales."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from credibly.model.linear.prior import LinearPrior
from credibly.posterior.linear.row_basis import RowBasis
from credibly.storage.state import stored


class Tie(NamedTuple):
    """A Normal prior on the intercept, as one more observation of h = level + along·w.

    Its arrays have an entry for each node, and describe h before that observation.
    """

    along: np.ndarray  # (p,)
    surprise: np.ndarray  # the prior's mean, less the mean of h
    variance: np.ndarray  # of h, plus the prior's own


@stored("spectrum")
@dataclass(frozen=True)
class Spectrum:
    """w = mean + basis·u, where a priori uⱼ ~ N(0, t²), or flat, and seenⱼ ~ N(strengthⱼ·uⱼ, σ²).

    So uⱼ | y is N(t²·strength·seen / v, t²σ²/v) with v = t²·strength² + σ². Under a flat prior on
    the intercept, the level at the column means is N(level, σ²/weight), independent of w.
    """

    weight: float
    level: float
    mean: np.ndarray  # (p,)
    basis: np.ndarray | RowBasis  # (p, r)
    strength: np.ndarray  # (r,)
    seen: np.ndarray  # (r,)
    rest: float  # the summed squares that no weights can explain
    # With more columns than rows, the prior sds: directions outside the basis keep the covariance
    # t²·(diag(unseen²) − basis·basisᵀ), which is never formed.
    unseen: np.ndarray | None = None
    flat: bool = False

    def given(self, scale: np.ndarray, sigma: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The means and variances of u, each (nodes, r), given t and σ at each node."""
        prior, noise = scale[:, None] ** 2, sigma[:, None] ** 2
        if self.flat:
            return 0 * noise * self.strength, noise * self.strength
        total = np.where(self.strength > 0, prior * self.strength**2 + noise, 1)
        variance = prior * np.where(self.strength > 0, noise / total, 1)
        return prior * self.strength / total * self.seen, variance

    def tie(self, priors: LinearPrior, scale: np.ndarray, sigma: np.ndarray) -> Tie:
        intercept = priors.intercept
        assert intercept is not None
        along = -priors.scales.centre * intercept.at_zero
        mean, variance = self.given(scale, sigma)
        turned = along @ self.basis
        total = sigma**2 / self.weight + variance @ turned**2 + intercept.scale**2
        if self.unseen is not None:
            total = total + scale**2 * max(np.sum((along * self.unseen) ** 2) - turned @ turned, 0)
        return Tie(along, intercept.mean - self.level - along @ self.mean - mean @ turned, total)


@stored("nodes")
@dataclass(frozen=True)
class Nodes:
    """The components of an exact posterior: Gaussians, or Student-t's of `df` degrees."""

    weights: np.ndarray
    scale: np.ndarray  # t
    sigma: np.ndarray  # for a Student-t, σ² is df·sigma²/χ²(df), and t grows with σ
    df: float
    tau: np.ndarray | None  # the learnt scale, if there is one
    tied: bool  # whether the intercept's prior is applied as a `Tie`
