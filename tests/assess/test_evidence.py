import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import log_expit, logsumexp

import credibly as cr


def classes(rng, rows=60):
    X = rng.normal(size=(rows, 1))
    return X, rng.random(rows) < 1 / (1 + np.exp(-1 - 2 * X[:, 0]))


def logistic(**arguments):
    return cr.LinearClassifier(
        prior=cr.Normal(scale=3), intercept_prior=cr.Normal(scale=2), **arguments
    )


def by_quadrature(X, y):
    a, b = np.meshgrid(*[np.linspace(-10, 10, 401)] * 2)
    eta = (a[..., None] + b[..., None] * X[:, 0]) * np.where(y, 1, -1)
    joint = log_expit(eta).sum(axis=2) + stats.norm(0, 2).logpdf(a) + stats.norm(0, 3).logpdf(b)
    return logsumexp(joint) + 2 * np.log(0.05)


@pytest.mark.parametrize("method", ["mcmc", "laplace", "map"])
def test_bridge_sampling_matches_quadrature(rng, method):
    X, y = classes(rng)
    found = cr.evidence(logistic(method=method, random_state=0).fit(X, y), X, y)
    assert found.method == "bridge"
    assert abs(found.value - by_quadrature(X, y)) < 4 * found.standard_error < 0.03


@pytest.mark.slow
def test_standard_errors_agree_with_the_spread_over_seeds(rng):
    X, y = classes(rng)
    found = [cr.evidence(logistic(random_state=seed).fit(X, y), X, y) for seed in range(30)]
    z = np.array([one.value for one in found]) - by_quadrature(X, y)
    z /= [one.standard_error for one in found]
    low, high = stats.chi2(len(z)).interval(0.999)
    assert low < z @ z < high


@pytest.mark.parametrize("name", ["model1", "model2"])
def test_the_pima_pair(reference_data, name):
    folder = reference_data / "evidence"
    known = json.loads((folder / "pima532.json").read_text())["models"][name]
    table = pd.read_csv(folder / "pima532.csv")
    X, y, wide = table[known["covariates"]], table["diabetes"], cr.Normal(scale=10)
    model = cr.LinearClassifier(prior=wide, intercept_prior=wide, random_state=0).fit(X, y)
    expected = known["precision_0.01"]["log_evidence_recomputed"]
    assert cr.evidence(model, X, y).value == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize("method", ["exact", "mcmc"])
def test_it_is_exact_where_a_closed_form_exists(rng, method):
    X, y = rng.normal(size=(12, 2)), rng.normal(size=12)
    prior = cr.Normal(scale=2)
    model = cr.LinearRegressor(prior=prior, noise=0.7, fit_intercept=False, method=method)
    found = cr.evidence(model.fit(X, y), X[::-1], y[::-1])
    expected = stats.multivariate_normal(cov=4 * X @ X.T + 0.49 * np.eye(12)).logpdf(y)
    assert (found.value, found.standard_error) == (pytest.approx(expected), 0)


@pytest.mark.slow
@pytest.mark.parametrize("intercept", [cr.Uniform(-1, 3), cr.Normal(1, 2)])
def test_bounded_weights_match_averaging_over_the_prior(rng, intercept):
    X = rng.normal(1, 1, size=(6, 2))
    y = 1 + X @ [0.1, 1] + 0.7 * rng.normal(size=6)
    model = cr.LinearRegressor(
        prior=cr.Uniform(0, 2), intercept_prior=intercept, noise=cr.HalfNormal(1), random_state=0
    )
    found, size = cr.evidence(model.fit(X, y), X, y), 10**6
    level = rng.normal(1, 2, size) if isinstance(intercept, cr.Normal) else rng.uniform(-1, 3, size)
    means = level[:, None] + rng.uniform(0, 2, (size, 2)) @ X.T
    each = np.exp(stats.norm.logpdf(y, means, np.abs(rng.normal(size=(size, 1)))).sum(axis=1))
    error = np.hypot(found.standard_error, stats.sem(each) / each.mean())
    assert abs(found.value - np.log(each.mean())) < 4 * error < 0.15


@pytest.mark.slow
@pytest.mark.parametrize("slab", [None, 0.7])
def test_the_horseshoe_matches_averaging_over_its_scales(rng, slab):
    X, size = stats.zscore(rng.normal(size=(10, 3))), 200_000
    y = 2 * X[:, 0] + 0.5 * rng.normal(size=10)
    model = cr.LinearRegressor(
        prior=cr.Horseshoe(global_scale=0.5, slab_scale=slab),
        intercept_prior=cr.Normal(0, 1),
        noise=cr.HalfNormal(1),
        random_state=0,
    )
    found = cr.evidence(model.fit(X, y), X, y)
    v = (0.5 * rng.standard_cauchy((size, 1)) * rng.standard_cauchy((size, 3))) ** 2
    v = 1 / (1 / v + (slab or 1e4) ** -2)
    noise = rng.normal(size=(size, 1, 1)) ** 2
    covariance = 1 + (noise + 1e-6) * (np.eye(10) + (X * v[:, None]) @ X.T)
    squares = np.linalg.solve(covariance, y) @ y
    each = np.exp(-(np.linalg.slogdet(covariance)[1] + squares + 10 * np.log(2 * np.pi)) / 2)
    error = np.hypot(found.standard_error, stats.sem(each) / each.mean())
    assert abs(found.value - np.log(each.mean())) < 4 * error < 0.15


@pytest.mark.parametrize("truth", [[1, 2], [1, 2, -1.5], [1, -2, 0.5, 1.5]])
def test_it_picks_the_true_degree(rng, truth):
    x = rng.uniform(-2, 2, (80, 1))
    y = np.polynomial.polynomial.polyval(x[:, 0], truth) + 0.3 * rng.normal(size=80)
    models = [cr.LinearRegressor(basis=cr.Polynomial(d)).fit(x, y) for d in range(1, 7)]
    assert np.argmax([cr.evidence(model, x, y).value for model in models]) == len(truth) - 2


def test_tuned_scales_and_networks_are_labelled(rng):
    X, y = classes(rng, 200)
    tuned = cr.LinearClassifier(method="laplace", random_state=0).fit(X, y)
    assert cr.evidence(tuned, X, y).method == "laplace (tuned scales)"
    network = cr.NetworkClassifier(hidden=4, method="map", random_state=0).fit(X, y)
    found = cr.evidence(network, X, y)
    assert "rough" in found.method
    assert np.isnan(found.standard_error)
    assert found.value == pytest.approx(tuned.log_evidence_, abs=15)


def test_refusals(rng):
    X, y = classes(rng)
    for model in (cr.LinearClassifier(prior=cr.Flat()), cr.LinearRegressor(prior=cr.Flat())):
        with pytest.raises(ValueError, match="improper"):
            cr.evidence(model.fit(X, y), X, y)
    with pytest.warns(cr.FitWarning):
        short = logistic(draws=10, random_state=0).fit(X, y)
    with pytest.raises(ValueError, match="converged"):
        cr.evidence(short, X, y)


def test_other_rows_are_refused(rng):
    X, y, weights = rng.normal(size=(50, 2)), rng.normal(size=50), rng.integers(1, 4, 50)
    model = cr.LinearRegressor().fit(X, y, weights)
    assert cr.evidence(model, X, y, weights).value == model.log_evidence_
    nudged = X + 1e-4 * (np.arange(50) == 7)[:, None]
    for other in [(X, y), (X[1:], y[1:], weights[1:]), (X, y[::-1], weights), (nudged, y, weights)]:
        with pytest.raises(cr.DataError, match="not the rows"):
            cr.evidence(model, *other)
