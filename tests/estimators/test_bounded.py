"""Noise-free rows, and weights within bounds."""

import numpy as np
import pytest
from scipy import stats

import credibly as cr
from credibly.posterior.convergence import ess_of_mean

POINTS = [[0.0], [1.0]], [0.0, 1.0]


@pytest.mark.parametrize(
    "prior", [cr.Uniform({"x0": -1}, {"x0": 1}), cr.Uniform([-1, -np.inf], [1, np.inf])]
)
@pytest.mark.parametrize("intercept_prior", [None, cr.Flat()])
def test_a_parabola_through_two_points_is_uniform_between_them(prior, intercept_prior):
    model = cr.LinearRegressor(
        basis=cr.Polynomial(2),
        noise=0,
        prior=prior,
        intercept_prior=intercept_prior,
        random_state=0,
    ).fit(*POINTS)
    found, expected = model.predict_dist([[0.5]]), stats.uniform(0, 0.5)

    levels = np.linspace(0.01, 0.99, 9)
    np.testing.assert_allclose(found.ppf(levels), expected.ppf(levels), atol=2e-4)
    assert (found.mean()[0], found.std()[0]) == pytest.approx((0.25, expected.std()), abs=1e-6)
    np.testing.assert_allclose(np.exp(found.logpdf([-0.1, 0.2, 0.6])), [0, 2, 0], atol=1e-2)
    np.testing.assert_allclose(model.predict_interval(POINTS[0]), [[0, 0], [1, 1]], atol=1e-12)


@pytest.mark.parametrize("prior", [None, cr.Flat(), cr.Normal(scale=1), cr.Uniform(-1, 1)])
def test_a_line_through_two_points_is_certain(prior):
    model = cr.LinearRegressor(noise=0, prior=prior).fit(*POINTS)
    np.testing.assert_allclose(model.predict_interval([[0.5]]), 0.5, atol=1e-12)
    assert model.predict([[0.5]], return_std=True)[1] == pytest.approx(0, abs=1e-12)


def test_noise_free_rows_condition_a_gaussian(rng):
    X, y = rng.normal(size=(3, 6)), rng.normal(size=3)
    model = cr.LinearRegressor(noise=0, prior=cr.Normal(scale=2), fit_intercept=False).fit(X, y)
    np.testing.assert_allclose(model.coef_, np.linalg.pinv(X) @ y)
    np.testing.assert_allclose(model.coef_cov_, 4 * (np.eye(6) - np.linalg.pinv(X) @ X), atol=1e-12)
    assert model.log_evidence_ == pytest.approx(
        stats.multivariate_normal(cov=4 * X @ X.T).logpdf(y)
    )


@pytest.mark.parametrize(
    ("prior", "X", "y"),
    [
        (None, [[0], [1], [2]], [0, 1, 3]),
        (cr.Flat(), [[0], [1], [2]], [0, 1, 3]),
        (cr.Uniform(-1, 0.5), *POINTS),
    ],
)
def test_rows_that_no_weights_fit_are_refused(prior, X, y):
    with pytest.raises(cr.DataError, match="no weights"):
        cr.LinearRegressor(noise=0, prior=prior).fit(X, y)


@pytest.mark.parametrize("prior", [cr.Flat(), cr.Uniform(low={"x0": 0})])
def test_an_unbounded_family_of_parabolas_is_refused(prior):
    with pytest.raises(ValueError, match="improper"):
        cr.LinearRegressor(basis=cr.Polynomial(2), noise=0, prior=prior).fit(*POINTS)


def assert_means(draws, expected, reference_error=0):
    error = draws.std(axis=(0, 1)) / np.sqrt(ess_of_mean(draws))
    assert (np.abs(draws.mean(axis=(0, 1)) - expected) < 4 * np.hypot(error, reference_error)).all()


def test_a_simplex_is_sampled_uniformly():
    model = cr.LinearRegressor(
        noise=0, prior=cr.Uniform(low=0), fit_intercept=False, random_state=0
    )
    draws = model.fit(np.ones((1, 4)), [1.0]).to_datatree().posterior["coef"].to_numpy()
    np.testing.assert_allclose(draws.sum(axis=2), 1)
    assert_means(draws, 1 / 4)
    assert_means(draws**2, 1 / 10)


def test_bounds_that_leave_one_point():
    model = cr.LinearRegressor(noise=0, prior=cr.Uniform(0, 1), fit_intercept=False)
    np.testing.assert_allclose(model.fit(np.ones((1, 3)), [3.0]).coef_, 1)


@pytest.mark.parametrize("noise", [1.0, cr.HalfNormal(2)])
def test_signs_match_rejection_from_the_flat_posterior(rng, noise):
    X = rng.normal(size=(15, 3)) @ [[1, 0.8, 0], [0, 0.6, 0], [0, 0, 1]] + 5
    y = X @ [0.5, -0.2, 0.1] + rng.normal(size=15)
    arguments = {"noise": noise, "intercept_prior": cr.Normal(0, 3), "random_state": 0}
    bounded = cr.LinearRegressor(prior=cr.Uniform(low={"x0": 0, "x1": 0}), **arguments).fit(X, y)
    free = cr.LinearRegressor(prior=cr.Flat(), method="mcmc", draws=100_000, **arguments).fit(X, y)

    def joined(model):
        found = model.to_datatree().posterior
        return np.dstack([found["coef"], found["coef"] ** 2, found["intercept"]])

    kept = joined(free).reshape(-1, 7)
    kept = kept[(kept[:, :2] >= 0).all(axis=1)]
    assert bounded.diagnostics_.ok
    assert_means(joined(bounded), kept.mean(axis=0), kept.std(axis=0) / np.sqrt(len(kept)))


def test_a_bound_far_in_the_tail(rng):
    x = rng.normal(size=(400, 1))
    y = -3 * x[:, 0] + rng.normal(size=400)
    model = cr.LinearRegressor(
        prior=cr.Uniform(low=0), noise=1, fit_intercept=False, random_state=0
    )
    draws = model.fit(x, y).to_datatree().posterior["coef"].to_numpy()

    centre, sd = (x[:, 0] @ y) / (x**2).sum(), (x**2).sum() ** -0.5
    assert_means(draws, stats.truncnorm(-centre / sd, np.inf, centre, sd).mean())
