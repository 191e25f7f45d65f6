"""The filter and the sampler, against dense algebra and closed forms."""

from itertools import product

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

from credibly.forecasting import kalman
from credibly.forecasting.cycles import Cycle
from credibly.forecasting.importance import laplace, weighted_sample
from credibly.forecasting.structure import CHANCES, StructuralModel

STEPS, AHEAD = 20, 5


@pytest.fixture
def structure(rng):
    cycle = Cycle("yearly", 4.0, np.array([1, 2]))
    return StructuralModel.of(
        np.arange(STEPS + AHEAD), [cycle], rng.normal(size=(STEPS + AHEAD, 1)), 3
    )


def dense(system, loadings):
    """The covariance of all the values, from the states' as sums of their steps."""
    size, steps = len(system.first), len(loadings)
    move = np.eye(size)
    move[0, 1], move[1, 1], move[2, 2] = 1, *system.decay[:, 0]
    weights = np.zeros((steps, steps, size))
    for t, s in product(range(steps), repeat=2):
        weights[t, s] = loadings[t] @ np.linalg.matrix_power(move, t - s) if s <= t else 0
    variances = np.vstack([system.first.T, np.tile(system.step.T, (steps - 1, 1))])
    weights = weights.reshape(steps, -1)
    return weights * variances.ravel() @ weights.T + system.noise * np.eye(steps)


def test_without_shocks_it_is_the_gaussian_process(structure, rng):
    system = structure.system(rng.normal(size=(1, len(structure.starts(0)[0]))), 9.0)
    system = system._replace(outlier=np.zeros(1), jump=np.zeros(1))
    whole = dense(system, structure.loadings)
    y = rng.multivariate_normal(np.zeros(STEPS), whole[:STEPS, :STEPS])
    y[[3, 11, 12]] = np.nan
    seen, later = np.flatnonzero(~np.isnan(y)), np.arange(STEPS, STEPS + AHEAD)
    last = kalman.filtered(system, y, structure.loadings, np.zeros(STEPS, bool))
    past = whole[np.ix_(seen, seen)]
    assert last.log_densities.sum() == pytest.approx(
        stats.multivariate_normal(cov=past).logpdf(y[seen])
    )
    slopes = np.linalg.solve(past, whole[np.ix_(seen, later)]).T
    covariance = whole[np.ix_(later, later)] - slopes @ whole[np.ix_(seen, later)]
    draws = kalman.paths(system, last, np.zeros(20_000, int), structure.loadings[STEPS:], 4.0, rng)
    scores = np.linalg.solve(np.linalg.cholesky(covariance), draws - (slopes @ y[seen])[:, None])
    assert np.abs(scores.mean(axis=1)).max() < 4 / 20_000**0.5
    assert np.abs(np.cov(scores) - np.eye(AHEAD)).max() < 4 * (2 / 20_000) ** 0.5


@pytest.mark.parametrize(("value", "is_bound"), [(0.5, False), (6.0, False), (-3.0, True)])
def test_one_step_has_the_moments_of_the_exact_mixture(structure, rng, value, is_bound):
    system = structure.system(structure.starts(0)[0][None], 0.5)
    z, count = structure.loadings[0], 2_000_000
    last = kalman.filtered(system, np.array([value]), z[None], np.array([is_bound]))
    states = np.sqrt(system.first) * rng.normal(size=(len(z), count))
    kind = rng.choice(3, count, p=(proposed := np.ones(3) / 3))
    states[0] += (kind == 2) * np.sqrt(system.jump) * rng.normal(size=count)
    error = stats.norm(z @ states, np.sqrt(system.noise + (kind == 1) * system.outlier))
    weights = (error.cdf(value) if is_bound else error.pdf(value)) * (CHANCES / proposed)[kind]
    tolerance = 4 * np.sqrt(weights @ weights) / weights.sum()  # Monte Carlo errors, in sds
    assert last.log_densities[0, 0] == pytest.approx(np.log(weights.mean()), abs=tolerance)
    system.move(states)
    covariance = np.cov(states, aweights=weights) + np.diag(system.step[:, 0])
    sds = np.sqrt(covariance.diagonal())
    assert (np.abs(states @ weights / weights.sum() - last.mean[:, 0]) < tolerance * sds).all()
    assert (np.abs(covariance - last.covariance[..., 0]) < 2 * tolerance * np.outer(sds, sds)).all()


def test_the_weighted_sample_has_the_moments_of_a_skewed_posterior(rng):
    y = rng.normal(0.5, 2, 12)

    def log_likelihood(points):
        return stats.norm.logpdf(y[:, None], points[:, 0], np.exp(points[:, 1]))

    grid = np.array(list(product(np.linspace(-4, 4, 201), repeat=2)))
    heights = log_likelihood(grid).sum(axis=0) + stats.norm.logpdf(grid).sum(axis=1)
    exact = np.exp(heights - logsumexp(heights))
    mode, log_evidence = laplace(log_likelihood, np.zeros(2))
    assert log_evidence == pytest.approx(logsumexp(heights) + 2 * np.log(0.04), abs=1)
    points, weights = weighted_sample(log_likelihood, mode, 8000, rng)
    for power in (1, 2):
        mean = exact @ grid**power
        error = np.sqrt(weights**2 @ (points**power - mean) ** 2)
        assert (np.abs(weights @ points**power - mean) < 4 * error).all()
