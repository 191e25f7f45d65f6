"""The posterior of a few hyperparameters, whose prior is standard normal, by importance sampling.

The likelihood is cheap for many points at once, and dear for one point after another. So the mode
takes some ten batches, and the sample a few more, where a chain would take hundreds.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

# Of (points, size) scores: the (observations, points) terms of the log likelihood.
LogLikelihood = Callable[[np.ndarray], np.ndarray]

NUDGE = 0.02  # so wide, since outliers and jumps make the likelihood rough
MOST_ITERATIONS, CLOSE_ENOUGH = 20, 0.3  # the second is in nats
LENGTHS = np.array([0.1, 0.3, 1, 2.5])  # the multiples of a step that are tried
DF, MOST_ROUNDS = 20, 4
CLIPPED, STEADYING = 12, 20  # weights; and the draws that the last proposal counts as


class Proposal(NamedTuple):
    mean: np.ndarray
    covariance: np.ndarray


@np.errstate(all="ignore")
def laplace(log_likelihood: LogLikelihood, start: np.ndarray) -> tuple[Proposal, float]:
    """And the log evidence. The Hessian is the scores' outer product (Berndt et al. 1974)."""
    mode, size = start, len(start)
    stencil = np.vstack([np.zeros(size), NUDGE * np.eye(size)])
    for _ in range(MOST_ITERATIONS):
        terms = log_likelihood(mode + stencil)
        height, scores = terms[:, 0].sum() - mode @ mode / 2, (terms[:, 1:] - terms[:, :1]) / NUDGE
        if not np.isfinite(scores).all():
            return Proposal(mode, np.eye(size)), -np.inf
        gradient = scores.sum(axis=0) - mode
        # A few wild scores would pass for a sharp peak, and stall the search.
        limit = (2 * np.quantile(np.abs(scores), 0.9, axis=0)).clip(0.3)
        scores = scores.clip(-limit, limit)
        precision = scores.T @ scores + np.eye(size)
        step = np.linalg.solve(precision, gradient)
        if step @ gradient < 2 * CLOSE_ENOUGH:
            break
        tried = mode + np.outer(LENGTHS, step * min(1, 1 / np.abs(step).max()))
        heights = _log_density(log_likelihood, tried)
        if heights.max() < height + CLOSE_ENOUGH / 2:
            break
        mode = tried[heights.argmax()]
    log_evidence = height - np.linalg.slogdet(precision)[1] / 2
    return Proposal(mode, np.linalg.inv(precision)), float(log_evidence)


@np.errstate(all="ignore")
def weighted_sample(
    log_likelihood: LogLikelihood, start: Proposal, batch: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Points and their weights, which count as a quarter of a `batch` or more, if rounds allow.

    Each round's Student-t is fitted to the points so far, and all are weighed as draws from the
    rounds' mixture (Cornuet et al. 2012).
    """
    (mean, covariance), size = start, len(start.mean)
    points, log_densities, proposals = np.empty((0, size)), np.empty(0), []
    for _ in range(MOST_ROUNDS):
        scores, root = rng.standard_normal((batch, size)), np.linalg.cholesky(covariance)
        scores *= np.sqrt(DF / rng.chisquare(DF, (batch, 1)))
        new = mean + scores @ root.T
        heights = _log_density(log_likelihood, new)
        points, log_densities = np.vstack([points, new]), np.append(log_densities, heights)
        proposals.append((mean, np.linalg.inv(root)))
        proposed = logsumexp([_student_density(points, *earlier) for earlier in proposals], axis=0)
        log_weights = log_densities - proposed
        weights = np.exp(log_weights - logsumexp(log_weights))
        if 1 / (weights @ weights) > batch / 4:
            break
        # The largest weights are clipped, or the next proposal would shrink onto a few points.
        log_weights = log_weights.clip(max=np.sort(log_weights)[-CLIPPED])
        clipped = np.exp(log_weights - logsumexp(log_weights))
        mean, share = clipped @ points, 1 / (1 + STEADYING * (clipped @ clipped))
        deviations = points - mean
        covariance = (1 - share) * covariance + share * (deviations.T * clipped) @ deviations
    return points, weights


def _student_density(points: np.ndarray, mean: np.ndarray, whitening: np.ndarray) -> np.ndarray:
    """Its log, up to a constant."""
    squares = (((points - mean) @ whitening.T) ** 2).sum(axis=1)
    return np.log(whitening.diagonal()).sum() - (DF + len(mean)) / 2 * np.log1p(squares / DF)


def _log_density(log_likelihood: LogLikelihood, points: np.ndarray) -> np.ndarray:
    heights = log_likelihood(points).sum(axis=0) - (points**2).sum(axis=1) / 2
    return np.where(np.isfinite(heights), heights, -np.inf)
