"""Laplace's approximation, its evidence, and its check by importance sampling."""

import math
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from credibly.inference.glm.mode import Mode
from credibly.posterior.diagnostics import Diagnostics

PARETO_LIMIT = 0.7
LEAST_EFFICIENCY = 0.1  # the share of the draws that importance weights may leave in effect
CHECK_DRAWS, FEWEST_CHECK_DRAWS = 1000, 100
CHECK_CELLS = 10**8  # rows × draws, beyond which fewer are drawn

# The log likelihood at each of (points, size) θ and the likelihood's scalars.
Values = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Laplace(NamedTuple):
    """Gaussian in θ and in the likelihood's scalars. Learnt scales stay at the mode's."""

    mode: Mode
    root: np.ndarray  # of the covariance of the likelihood's scalars

    @classmethod
    def of(cls, mode: Mode) -> "Laplace":
        own = mode.latent.own
        covariance = np.linalg.inv(mode.scalar_curvature())[:own, :own] if own else np.zeros((0, 0))
        return cls(mode, np.linalg.cholesky(covariance))

    def log_evidence(self) -> float:
        """Given the learnt scales."""
        mode = self.mode
        joint = mode.expansion.value + self._log_prior(mode.theta[None], mode.scalars[None])[0]
        dimension = mode.latent.size + mode.latent.own
        volume = np.log(self.root.diagonal()).sum() - mode.factor.log_determinant
        return float(joint + volume + 0.5 * dimension * math.log(2 * math.pi))

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """(count, size + scalars) points, in mirrored pairs so that their mean is the mode."""
        z = rng.standard_normal(((count + 1) // 2, self.mode.latent.size + len(self.root)))
        return self._points(np.vstack([z, -z])[:count])

    def check(self, values: Values, rows: float, rng: np.random.Generator) -> Diagnostics:
        """Weigh draws by the true posterior, and see how few of them carry the weight."""
        latent = self.mode.latent
        count = int(np.clip(CHECK_CELLS / rows, FEWEST_CHECK_DRAWS, CHECK_DRAWS))
        z = rng.standard_normal((count, latent.size + latent.own))
        theta, scalars = np.split(self._points(z), [latent.size], axis=1)
        with np.errstate(all="ignore"):
            ratios = values(theta, scalars[:, : latent.own]) + self._log_prior(theta, scalars)
        ratios = np.nan_to_num(ratios + 0.5 * np.vecdot(z, z), nan=-np.inf)
        ratios = (ratios - ratios.max()).clip(-700)
        efficiency = np.exp(ratios).mean() ** 2 / np.exp(2 * ratios).mean()
        k = _pareto_k(ratios)
        # Nearly equal weights have no tail to speak of, whatever shape is fitted to it.
        if efficiency > LEAST_EFFICIENCY and (k <= PARETO_LIMIT or efficiency > 0.5):
            return Diagnostics(pareto_k=k)
        problem = (
            "Laplace's approximation is poor here, so its intervals and evidence may be off: "
            f"weighed by the true posterior, its draws count for {efficiency:.1%} of their number, "
            f'with a Pareto k of {k:.2f}. Fit all the rows with method="mcmc".'
        )
        return Diagnostics((problem,), pareto_k=k)

    def _points(self, z: np.ndarray) -> np.ndarray:
        mode, size = self.mode, self.mode.latent.size
        scalars = np.tile(mode.scalars, (len(z), 1))
        scalars[:, : len(self.root)] += z[:, size:] @ self.root.T
        return np.hstack([mode.theta + mode.factor.colour(z[:, :size].T).T, scalars])

    def _log_prior(self, theta: np.ndarray, scalars: np.ndarray) -> np.ndarray:
        latent = self.mode.latent
        own = latent.of_scalars(scalars)[0][:, : latent.own].sum(axis=1)
        return latent.given(theta, scalars)[0] + own


def _pareto_k(log_ratios: np.ndarray) -> float:
    if np.ptp(log_ratios) < 1e-6:
        return 0.0
    from arviz_stats.base import array_stats

    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            # psislw takes log likelihoods, whose negatives are the ratios of leaving a row out.
            k = float(array_stats.psislw(-log_ratios, axis=-1)[1])
        except ValueError:  # one draw holds all the weight, and the tail is flat
            return math.inf
    return math.inf if math.isnan(k) else k
