"""Simulation-based calibration of the sampler for weights within bounds, through `fit`."""

import numpy as np
import pytest
from scipy import stats

import credibly as cr
from credibly.inference.exact import bounded

pytestmark = pytest.mark.filterwarnings("ignore::credibly.FitWarning")


def least_p_value(replicates):
    """Of the tests that the truth's rank among the draws is uniform, times their number."""
    rng = np.random.default_rng(0)
    low, high, X = np.array([0.0, -1, -2]), np.array([1.0, 0.5, 2]), rng.normal(1, 1, (6, 3))
    priors = {"prior": cr.Uniform(low, high), "intercept_prior": cr.Normal(0.5, 1)}
    model = cr.LinearRegressor(noise=cr.HalfNormal(1.5), chains=8, warmup=40, draws=10, **priors)
    ranks = []
    for seed in range(replicates):
        truth = np.array([rng.normal(0.5, 1), *rng.uniform(low, high), abs(rng.normal(0, 1.5))])
        y = truth[0] + X @ truth[1:-1] + truth[-1] * rng.normal(size=len(X))
        values = model.set_params(random_state=seed).fit(X, y)._posterior.parameters()[0]
        points = np.vstack([truth, values[:, -1]])
        misfit = ((y - points[:, :1] - points[:, 1:-1] @ X.T) ** 2).sum(axis=1) / points[:, -1] ** 2
        figures = np.column_stack([points, misfit])
        ranks.append((figures[1:] < figures[0]).sum(axis=0))
    counts = np.array([np.bincount(each // 3, minlength=3) for each in np.transpose(ranks)])
    return stats.chisquare(counts, axis=1).pvalue.min() * len(counts)


@pytest.mark.parametrize("replicates", [60, pytest.param(1000, marks=pytest.mark.slow)])
def test_the_truth_ranks_uniformly_among_the_draws(replicates):
    assert least_p_value(replicates) > 1e-3


def test_steps_that_are_too_narrow_fail(monkeypatch):
    right = bounded.truncated_quantile
    monkeypatch.setattr(bounded, "truncated_quantile", lambda *a: right(*a[:-1], 0.4 + a[-1] / 5))
    assert least_p_value(60) < 1e-3
