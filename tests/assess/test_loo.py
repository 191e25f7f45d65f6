import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.base import clone

import credibly as cr

INTERCEPTS = [
    {"fit_intercept": False},
    {"intercept_prior": cr.Flat()},
    {"intercept_prior": cr.Normal(1, 2)},
]
FIXED = [
    {"prior": cr.Normal(0.2, 1.5), "noise": 0.6},
    {"prior": cr.Normal(0, 1), "noise": cr.HalfCauchy(1)},
    {"prior": cr.NormalInverseGamma(0, 2.0, 3, 2)},
]


def refitted(model, X, y, weights=None):
    weights = np.ones(len(y)) if weights is None else weights
    return [
        clone(model)
        .fit(X, y, (weights - (np.arange(len(y)) == row)).clip(0))
        .predict_dist(X[row : row + 1])
        .logpdf(y[row])[0]
        for row in range(len(y))
    ]


@given(
    seed=st.integers(0, 1000),
    columns=st.sampled_from([1, 3, 15]),
    intercept=st.sampled_from(INTERCEPTS),
    priors=st.sampled_from(FIXED),
    weighted=st.booleans(),
)
def test_the_closed_form_matches_refitting(seed, columns, intercept, priors, weighted):
    rng = np.random.default_rng(seed)
    # Copies of rows that can be fitted exactly would prove that there is no noise at all.
    weights = rng.choice([0.5, 1, 3] if columns < 8 else [0.5, 1], 8) if weighted else None
    X = rng.normal(1, 1, (8, columns))
    y = X[:, 0] + rng.standard_t(2, 8)
    model = cr.LinearRegressor(**priors, **intercept, weighting="counts").fit(X, y, weights)
    found = cr.loo(model, X, y, weights)
    np.testing.assert_allclose(found.pointwise, refitted(model, X, y, weights), atol=2e-5)
    assert found.elpd == pytest.approx(np.sum(found.pointwise * (weights if weighted else 1)))


@pytest.mark.parametrize(("columns", "outlier"), [(3, 0), (3, 1e7), (60, 0)])
def test_default_priors_are_close_to_refitting(rng, columns, outlier):
    X = rng.normal(size=(30, columns))
    y = X[:, 0] + 0.5 * rng.normal(size=30) + outlier * (np.arange(30) == 0)
    model = cr.LinearRegressor().fit(X, y)
    # The priors follow the rows' scales, which shift a little without a row.
    np.testing.assert_allclose(cr.loo(model, X, y).elpd, sum(refitted(model, X, y)), rtol=0.03)


def test_a_flat_prior_gives_the_studentised_residuals(rng):
    X, y = rng.normal(size=(12, 2)), rng.normal(size=12)
    model = cr.LinearRegressor(prior=cr.Flat(), noise=cr.Flat()).fit(X, y)
    np.testing.assert_allclose(cr.loo(model, X, y).pointwise, refitted(model, X, y), rtol=1e-8)


def test_importance_sampling_matches_the_closed_form(rng):
    X = rng.normal(size=(100, 3))
    y = X[:, 0] + rng.normal(size=100)
    exact = cr.loo(cr.LinearRegressor().fit(X, y), X, y)
    sampled = cr.loo(cr.LinearRegressor(method="mcmc", random_state=0).fit(X, y), X, y)
    assert (exact.method, sampled.method) == ("exact", "psis")
    # A row's Monte Carlo error is about the sd of its log likelihood, under 1, over √4000.
    np.testing.assert_allclose(sampled.pointwise, exact.pointwise, atol=4 / 4000**0.5)
    assert sampled.standard_error == pytest.approx(10 * np.std(sampled.pointwise, ddof=1))


def test_it_matches_arviz(rng):
    import arviz_stats

    X = pd.DataFrame({"x": rng.normal(size=80), "gappy": rng.choice([1, 2, np.nan], 80)})
    y = rng.poisson(np.exp(X["x"]))
    model = cr.LinearRegressor(family="poisson", random_state=0).fit(X, y)
    ours, theirs = cr.loo(model, X, y), arviz_stats.loo(model.to_datatree(X, y), pointwise=True)
    np.testing.assert_allclose(ours.pointwise, theirs.elpd_i, atol=1e-3)
    np.testing.assert_allclose(ours.pareto_k, theirs.pareto_k, atol=0.05)


def test_high_pareto_k_warns_and_folds_mend_it(rng):
    X = rng.normal(size=(20, 18))
    y = X[:, 0] + 0.3 * rng.normal(size=20)
    model = cr.LinearRegressor(prior=cr.Normal(scale=1), noise=0.3, method="mcmc", random_state=0)
    model.fit(X, y)
    with pytest.warns(cr.FitWarning, match=r"Pareto k above 0\.7.*cv=5"):
        cr.loo(model, X, y)
    folded = cr.loo(model.set_params(method="exact").fit(X, y), X, y, cv=20)
    assert folded.method == "k-fold"
    assert stats.pearsonr(folded.pointwise, cr.loo(model, X, y).pointwise).statistic > 0.999


def test_a_mode_has_no_draws_and_gets_folds(rng):
    X, y = rng.normal(size=(40, 2)), rng.random(40) < 0.5
    found = cr.loo(cr.LinearClassifier(method="map").fit(X, y), X, y)
    assert (found.method, found.elpd) == ("k-fold", pytest.approx(40 * np.log(0.5), rel=0.15))
