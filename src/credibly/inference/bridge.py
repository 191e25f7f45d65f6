"""The integral of a density, from draws of it: bridge sampling (Meng & Wong 1996)."""

import math
from collections.abc import Callable

import numpy as np
from scipy import linalg
from scipy.special import expit, logsumexp

from credibly.posterior.convergence import ess_of_mean

PROPOSALS = 8000
MOST_ITERATIONS = 1000
FULL_COVARIANCE = 20  # draws for each dimension, below which the proposal is diagonal


def bridge(
    draws: np.ndarray, log_density: Callable[[np.ndarray], np.ndarray], rng: np.random.Generator
) -> tuple[float, float]:
    """The log integral and its standard error, which is infinite if the iteration did not settle.

    `draws` is (chain, draw, dimension), and `log_density` takes (points, dimension). Half of each
    chain shapes a Gaussian proposal and the other half is weighed against it, since using one draw
    for both biases the estimate. The error is that of Frühwirth-Schnatter (2004), with
    the chains' effective size.
    """
    chains, length, dimension = draws.shape
    shaping, weighed = (part.reshape(-1, dimension) for part in np.split(draws, [length // 2], 1))
    mean, root = shaping.mean(axis=0), np.diag(shaping.std(axis=0))
    if len(shaping) > FULL_COVARIANCE * dimension:
        root = np.linalg.cholesky(np.atleast_2d(np.cov(shaping, rowvar=False)))
    constant = np.log(root.diagonal()).sum() + dimension * math.log(2 * math.pi) / 2

    def log_ratios(z: np.ndarray) -> np.ndarray:
        return log_density(mean + z @ root.T) + np.vecdot(z, z) / 2 + constant

    at_draws = log_ratios(linalg.solve_triangular(root, (weighed - mean).T, lower=True).T)
    at_proposals = log_ratios(rng.standard_normal((PROPOSALS, dimension)))
    odds = math.log(_effective_size(at_draws, chains) / PROPOSALS)
    value = float(np.median(at_draws))
    for _ in range(MOST_ITERATIONS):
        # The optimal bridge weighs each point by the chance that it came from the other sample.
        from_proposals = -np.logaddexp(0, value - odds - at_proposals)
        from_draws = -np.logaddexp(0, at_draws + odds - value)
        step = logsumexp(from_proposals, b=1 / PROPOSALS) - logsumexp(
            from_draws, b=1 / len(weighed)
        )
        value += step - odds
        if not abs(step - odds) > 1e-9:
            break
    else:
        return value, math.inf
    proposed, drawn = expit(at_proposals + odds - value), expit(value - odds - at_draws)
    with np.errstate(divide="ignore", invalid="ignore"):
        variance = proposed.var() / proposed.mean() ** 2 / PROPOSALS
        variance += drawn.var() / drawn.mean() ** 2 / _effective_size(drawn, chains)
    return float(value), math.sqrt(variance) if np.isfinite(variance) else math.inf


def _effective_size(values: np.ndarray, chains: int) -> float:
    size = ess_of_mean(values.reshape(chains, -1, 1) - values.mean())[0]
    return float(min(size, len(values))) if np.isfinite(size) else float(len(values))
