"""The Kalman filter, at many points of the hyperparameters at once, and paths from its last state.

A formula's `trend` and `ar1` keep draws of every state. A forecast needs only the last, so this
takes a tenth of their time, and its memory does not grow with the steps.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr

from credibly.forecasting.structure import CHANCES, LEVEL, StateSpace
from credibly.runtime import stop_if_interrupted

_LOG_CHANCES = np.log(CHANCES)[:, None]


class Filtered(NamedTuple):
    log_densities: np.ndarray  # (steps, points): of each value, given the earlier ones
    mean: np.ndarray  # (states, points): of the state one step after the last
    covariance: np.ndarray  # (states, states, points)


def filtered(
    system: StateSpace, y: np.ndarray, loadings: np.ndarray, at_most: np.ndarray
) -> Filtered:
    """`y` is NaN where missing, and an upper bound where `at_most`.

    A step is usual, an outlier or a jump. Their three Gaussian results are collapsed to the one of
    the same moments, as by Harrison & Stevens (1976), and so is the result of a bound.
    """
    states, points = system.first.shape
    mean, covariance = np.zeros((states, points)), np.zeros((states, states, points))
    variances = covariance.reshape(-1, points)[:: states + 1]  # a view of the diagonal
    variances += system.first
    added = system.noise + np.array([0 * system.jump, system.outlier, system.jump])
    log_densities, product = np.zeros((len(y), points)), np.empty_like(covariance)
    for t, (value, z, is_bound) in enumerate(zip(y.tolist(), loadings, at_most, strict=False)):
        stop_if_interrupted()
        if value == value:
            shared = (z @ covariance.reshape(states, -1)).reshape(states, points)  # with the value
            log_each, slope, bend = _likelihood(value - z @ mean, z @ shared + added, is_bound)
            log_each += _LOG_CHANCES
            weights = np.exp(log_each - (top := log_each.max(axis=0)))
            weights /= (total := weights.sum(axis=0))
            log_densities[t] = top + np.log(total)
            # Given its kind, the state moves by g·slope, and its covariance by −g·gᵀ·bend. Here g
            # is `shared`, and for a jump that plus the jump's variance at the level.
            slopes, bends = weights * slope, weights * (bend - slope**2)
            along, jumped = slopes.sum(axis=0), slopes[2] * system.jump
            mean += shared * along
            mean[LEVEL] += jumped
            np.multiply((shared * (bends.sum(axis=0) + along**2))[:, None], shared, out=product)
            covariance -= product
            crossed = shared * (bends[2] * system.jump + along * jumped)
            covariance[LEVEL] -= crossed
            covariance[:, LEVEL] -= crossed
            variances[LEVEL] += (weights[2] - bends[2] * system.jump) * system.jump - jumped**2
        system.move(mean)
        system.move(covariance)
        system.move(covariance.swapaxes(0, 1))
        variances += system.step
    return Filtered(log_densities, mean, covariance)


def _likelihood(
    error: np.ndarray, variance: np.ndarray, is_bound: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Its log; and by the expected value, that one's slope, and its second derivative negated."""
    precision = 1 / variance
    slope = error * precision
    log_density = (np.log(precision / (2 * np.pi)) - error * slope) / 2
    if not is_bound:
        return log_density, slope, precision
    log_chance = log_ndtr(error * np.sqrt(precision))
    hazard = np.exp(log_density - log_chance)
    return log_chance, -hazard, (hazard * (hazard + slope)).clip(0, precision)


def paths(
    system: StateSpace,
    last: Filtered,
    points: np.ndarray,
    loadings: np.ndarray,
    largest_shock: float,
    rng: np.random.Generator,
) -> np.ndarray:
    """(steps, draws): the values at the `loadings`. Each draw is at one of the `points`."""
    states = last.mean[:, points]
    for point in np.unique(points):
        values, vectors = np.linalg.eigh(last.covariance[..., point])
        scores = rng.standard_normal((len(values), np.sum(points == point)))
        states[:, points == point] += vectors * np.sqrt(values.clip(0)) @ scores
    system = StateSpace(*(part[..., points] for part in system))
    noise, steps = np.sqrt(system.noise), np.sqrt(system.step)
    outlier, jump = np.sqrt([system.outlier, system.jump]).clip(max=largest_shock)
    draws = np.empty((len(loadings), len(points)))
    for t, z in enumerate(loadings):
        stop_if_interrupted()
        kind = rng.choice(len(CHANCES), len(points), p=CHANCES)
        usual, shock = rng.standard_normal((2, len(points)))
        states[LEVEL] += (kind == 2) * jump * shock
        draws[t] = z @ states + noise * usual + (kind == 1) * outlier * shock
        system.move(states)
        states += steps * rng.standard_normal(states.shape)
    return draws
