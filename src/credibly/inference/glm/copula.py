"""A map from standard normal scores to a few skewed, correlated hyperparameters.

It is a Gaussian copula whose margins are Johnson's (1949) S_U. Their tails are heavier than
exponential on both sides, so as a proposal it covers the long left tail of a log sd.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from credibly.model.terms.base import Straightening

QUANTILE = 0.025  # the margins are matched at this, at the median, and at its opposite
SCORE = float(ndtri(1 - QUANTILE))
LEAST_BEND, MOST_BEND = 0.3, 0.8  # tanh(bend·SCORE/2)
NARROWING = 0.8  # the least share of its width that a margin keeps when it is refitted
SKEWNESS_VARIANCE = 4.0  # over the number of draws, which are not quite independent
MOST_SKEW = 0.7  # tanh(skew). Nearer to 1, the short side would have hardly any tail.


@dataclass(frozen=True)
class Copula:
    """The straightened hyperparameters are centre + scale·sinh(bend·v + skew): v = root·scores."""

    centre: np.ndarray
    scale: np.ndarray
    bend: np.ndarray
    skew: np.ndarray
    root: np.ndarray
    straightening: Straightening

    @classmethod
    def like_gaussian(
        cls, mean: np.ndarray, covariance: np.ndarray, straightening: Straightening
    ) -> "Copula":
        moves = np.linalg.cholesky(covariance).T * 1e-3
        mean, *moved = straightening.straight(np.vstack([mean, mean + moves]))
        moves = (moved - mean) / 1e-3
        covariance = moves.T @ moves
        sd = np.sqrt(covariance.diagonal())
        margins = _margins(mean - SCORE * sd, mean, mean + SCORE * sd)
        return cls(*margins, np.linalg.cholesky(covariance / np.outer(sd, sd)), straightening)

    def refitted(self, draws: np.ndarray, weights: np.ndarray | None = None) -> "Copula":
        """To (draws, hyperparameters), whose weights average 1. It narrows by a fifth at most:
        draws that have missed a tail must not keep the next ones from it."""
        weights = np.ones(len(draws)) if weights is None else weights
        levels, straight = [QUANTILE, 0.5, 1 - QUANTILE], self.straightening.straight(draws)
        low, median, high = np.quantile(straight, levels, 0, weights=weights, method="inverted_cdf")
        least = NARROWING * np.diff(self._of(np.array([[-SCORE], [0], [SCORE]])), axis=0)
        low, high = np.fmin(low, median - least[0]), np.fmax(high, median + least[1])
        effective = len(draws) ** 2 / float(weights @ weights)
        margins = _margins(low, median, high, SKEWNESS_VARIANCE / effective)
        v = Copula(*margins, np.eye(len(median)), self.straightening).scores(draws).clip(-3, 3)
        scatter = v.T * weights @ v / (weights @ weights / len(draws))
        scatter += 4 * len(median) * np.eye(len(median))  # as if of a few more draws
        sd = np.sqrt(scatter.diagonal())
        return Copula(*margins, np.linalg.cholesky(scatter / np.outer(sd, sd)), self.straightening)

    def hyper(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The hyperparameters, and their log density up to a constant if the scores are normal."""
        v = scores @ self.root.T
        log_jacobian = np.log(np.cosh(self.bend * v + self.skew)).sum(axis=1)
        hyper, log_volume = self.straightening.hyper(self._of(v))
        return hyper, log_volume - 0.5 * np.vecdot(scores, scores) - log_jacobian

    def scores(self, hyper: np.ndarray) -> np.ndarray:
        straight = self.straightening.straight(hyper)
        v = (np.arcsinh((straight - self.centre) / self.scale) - self.skew) / self.bend
        return np.linalg.solve(self.root, v.T).T

    @property
    def log_constant(self) -> float:
        """What `hyper` leaves out of the log density."""
        volume = np.log(self.scale * self.bend * self.root.diagonal() * math.sqrt(2 * math.pi))
        return -float(volume.sum())

    def _of(self, v: np.ndarray) -> np.ndarray:
        return self.centre + self.scale * np.sinh(self.bend * v + self.skew)


def _margins(
    low: np.ndarray, median: np.ndarray, high: np.ndarray, variance: float = 0.0
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Bowley's skewness of the three quantiles is tanh(skew)·tanh(bend·SCORE/2).

    It is shrunk by the `variance` that chance gives it, which would else cut one tail short.
    """
    skewness = (high + low - 2 * median) / (high - low)
    skewness *= (1 - variance / (skewness**2 + 1e-300)).clip(0)
    half = (np.abs(skewness) / MOST_SKEW).clip(LEAST_BEND, MOST_BEND)
    reach, skew = 2 * np.arctanh(half), np.arctanh((skewness / half).clip(-MOST_SKEW, MOST_SKEW))
    scale = (high - low) / (2 * np.cosh(skew) * np.sinh(reach))
    return median - scale * np.sinh(skew), scale, reach / SCORE, skew
