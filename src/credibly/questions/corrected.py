"""From a model's own draws of some averages to corrected ones. See `posterior/correction.py`."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

from credibly.posterior.correction import Meat, Sandwich

DRAWS = 4000
_SHUFFLED = np.random.RandomState(1).permutation(DRAWS)
ALIASED = 0.1  # the share of a contrast that no row speaks of, from which it is the model's own


class Averages(NamedTuple):
    """One average prediction; or two, before a change and after it."""

    draws: np.ndarray  # (averages, outcomes, draws)
    meats: tuple[Meat, ...] | None = None  # that their variances are from; None if uncorrected


def corrected(
    own_draws: Callable[[], np.ndarray],
    centres: np.ndarray,
    gradients: np.ndarray,
    sandwich: Sandwich,
    bounds: tuple[float, float],
    *,
    ratio: bool,
    keeps_own_doubt: bool,
    of_seen_groups: bool,
    seed: int,
) -> Averages:
    """`gradients` (averages, outcomes, coefficients) are by the working regression's step.

    Each average moves from its centre by gradient·step. Of the variance of their contrast, the
    share that the model gives the working regression is replaced by the sandwich. The rest, which
    is about curves, groups and the like, is kept from the model's own draws.
    """
    weights = np.array([[-1.0], [1.0]])[-len(centres) :] / (
        centres if ratio else np.ones_like(centres)
    )
    contrast = _summed(weights, gradients)
    aliased = sandwich.inverse.aliased_share(contrast)
    if (aliased > ALIASED).any() or not contrast.any():
        return Averages(own_draws())
    means, events = centres + gradients @ sandwich.step, np.zeros_like(centres)
    if bounds[0] > -np.inf:
        means, events = _with_half_an_event(
            centres, means, _variance(gradients, sandwich.modelled), bounds
        )
    variances, modelled = sandwich.variances(contrast), _variance(contrast, sandwich.modelled)
    robust = (sandwich.robust[sandwich.meats.index(meat)] for meat in variances.meats)
    # For each outcome, that of (the contrast, the first average).
    covariance = np.array(list(map(_covariance, contrast, gradients[0], robust)))
    kept: np.ndarray | float = 0.0
    if keeps_own_doubt or aliased.max() > 1e-6:
        draws = own_draws()
        deviations = draws[..., np.arange(DRAWS) * draws.shape[-1] // DRAWS]
        deviations -= deviations.mean(axis=-1, keepdims=True)
        own_variance = _summed(weights, deviations).var(axis=-1).clip(1e-300)
        kept = np.sqrt((1 - modelled / own_variance).clip(0))[:, None] * deviations
        if of_seen_groups:  # which are known better than the population that the sandwich is about
            covariance *= np.minimum(own_variance / modelled, 1)[:, None, None]
    if events.any():
        scaled = gradients * events[..., None]
        pairs = zip(_summed(weights, scaled), scaled[0], strict=True)
        covariance += np.array([_covariance(*pair, sandwich.modelled) for pair in pairs])
    # The contrast's noise is ranked as that of one draw of the coefficients, which all share.
    scores = _normal_scores(contrast.shape[1], seed)
    roots = (sandwich.root(meat) for meat in variances.meats)
    ranks = np.array(
        [
            (scores @ (gradient @ root)).argsort().argsort()
            for gradient, root in zip(contrast, roots, strict=True)
        ]
    )
    noise = _noise(covariance, variances.inverse_df, weights, ranks) + kept
    corrected_draws = _in_range(means, noise, bounds)
    if corrected_draws.shape[1] > 1:  # the classes' probabilities
        corrected_draws /= corrected_draws.mean(axis=-1).sum(axis=1)[:, None, None]
    return Averages(corrected_draws.clip(*bounds), tuple(variances.meats))


def _summed(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    return (weights[..., None] * values).sum(axis=0)


def _variance(gradients: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    return np.vecdot(gradients @ covariance, gradients).clip(0)


def _covariance(first: np.ndarray, second: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    both = np.array([first, second])
    return both @ covariance @ both.T


def _with_half_an_event(
    centres: np.ndarray, means: np.ndarray, modelled: np.ndarray, bounds: tuple[float, float]
) -> tuple[np.ndarray, np.ndarray]:
    """Residuals say nothing of events that never came. So each average gets half of one, as under
    Jeffreys's prior, and the second result is the sd that this adds, over the model's own."""
    top = bounds[1]
    spread = (centres * (1 - centres / top)).clip(1e-300)
    event = np.minimum(modelled / spread, top)  # how far one moves the average
    return (means.clip(*bounds) + event / 2) / (1 + event / top), np.sqrt(event / 2 / spread) / (
        1 + event / top
    )


def _noise(
    covariance: np.ndarray, inverse_df: np.ndarray, weights: np.ndarray, ranks: np.ndarray
) -> np.ndarray:
    """(averages, outcomes, draws). The contrast's are the exact quantiles of its Student-t."""
    sd = np.sqrt(covariance[:, 0, 0].clip(1e-300))[:, None]
    scores = np.array([_student_scores(round(inverse, 3)) for inverse in inverse_df.tolist()])
    scores = np.take_along_axis(scores, ranks, axis=1)
    if len(weights) == 1:
        return (sd * scores / weights[0][:, None])[None]
    shared = covariance[:, 0, 1:] / sd
    apart = np.sqrt((covariance[:, 1, 1:] - shared**2).clip(0))
    first = shared * scores + apart * _student_scores(0.0)[_SHUFFLED]
    return np.array([first, (sd * scores - weights[0][:, None] * first) / weights[1][:, None]])


@lru_cache(maxsize=64)
def _student_scores(inverse_df: float) -> np.ndarray:
    """Rising."""
    levels = (np.arange(DRAWS) + 0.5) / DRAWS
    return stdtrit(1 / inverse_df, levels) if inverse_df else ndtri(levels)


@lru_cache(maxsize=2)
def _normal_scores(size: int, seed: int) -> np.ndarray:
    """(draws, size). A few columns are made exactly uncorrelated, for the sd of a difference."""
    scores = np.random.default_rng([seed, size]).standard_normal((DRAWS, size))
    if size > DRAWS / 20:
        return scores
    scores -= scores.mean(axis=0)
    return scores @ np.linalg.inv(np.linalg.cholesky(scores.T @ scores / DRAWS)).T


def _variance_of(steps: np.ndarray) -> np.ndarray:
    """Without the far tails, which under few degrees of freedom would set it."""
    reach = 7 * np.median(np.abs(steps), axis=-1, keepdims=True)
    return steps.clip(-reach, reach).var(axis=-1, keepdims=True)


def _in_range(means: np.ndarray, noise: np.ndarray, bounds: tuple[float, float]) -> np.ndarray:
    """Draws of about these means and variances, from a scale on which the variance of a count or a
    share is constant: its square root, or the arcsine of that."""
    (low, top), means = bounds, means[..., None]
    if low == -np.inf:
        return means + noise
    if top == np.inf:
        steps = noise / np.sqrt(4 * means.clip(1e-300))
        return (np.sqrt((means - _variance_of(steps)).clip(0)) + steps) ** 2
    shares = means / top
    steps = noise / top / np.sqrt(4 * (shares * (1 - shares)).clip(1e-300))
    cosine = (1 - 2 * shares) * np.exp(2 * _variance_of(steps).clip(max=5))
    return top * np.sin(np.arccos(cosine.clip(-1, 1)) / 2 + steps) ** 2
