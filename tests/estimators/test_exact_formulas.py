"""The exact regressor against dense textbook formulas."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import logsumexp

import credibly as cr

problems = st.tuples(st.integers(2, 25), st.integers(1, 30), st.integers(0, 2**32 - 1))


def problem(rows, columns, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(1, 2, (rows + 4, columns))
    y = X[:rows] @ rng.normal(size=columns) + rng.normal(size=rows) + 3
    root = rng.normal(size=(columns, columns)) / np.sqrt(columns)
    return X[:rows], y, X[rows:], rng.normal(size=columns), root @ root.T + 0.3 * np.eye(columns)


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def dense(X, y, mean, covariance, sigma):
    marginal = X @ covariance @ X.T + sigma**2 * np.eye(len(y))
    gain = np.linalg.solve(marginal, X @ covariance).T
    evidence = stats.multivariate_normal(X @ mean, marginal).logpdf(y)
    return mean + gain @ (y - X @ mean), covariance - gain @ X @ covariance, evidence


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-8, atol=1e-8 * np.abs(expected).max())


def assert_predictive(model, new, reference):
    found, at = model.predict_dist(new), reference.ppf(0.8)
    assert_close(model.predict(new), reference.mean())
    assert_close(found.mean(), reference.mean())
    assert_close(found.std(), reference.std())
    assert_close(found.logpdf(at), reference.logpdf(at))
    assert_close(found.cdf(at), reference.cdf(at))
    assert_close(model.predict_interval(new, 0.9), np.column_stack(reference.interval(0.9)))


@given(problems, st.booleans(), st.booleans())
def test_normal_prior_with_known_noise(shape, intercept, diagonal):
    X, y, new, mean, covariance = problem(*shape)
    covariance = np.diag(np.diag(covariance)) if diagonal else covariance
    given = {"scale": np.sqrt(np.diag(covariance))} if diagonal else {"covariance": covariance}
    model = cr.LinearRegressor(
        prior=cr.Normal(mean, **given),
        intercept_prior=cr.Normal(1, 2) if intercept else None,
        fit_intercept=intercept,
        noise=0.7,
    ).fit(X, y)
    design, ahead = X, new
    if intercept:
        design, ahead, mean = with_ones(X), with_ones(new), np.append(1, mean)
        covariance = np.pad(covariance, (1, 0))
        covariance[0, 0] = 4
    m, S, evidence = dense(design, y, mean, covariance, 0.7)

    assert model.method_ == "exact"
    assert_close(model.posterior_mean_, m)
    assert_close(model.posterior_cov_, S)
    assert_close(model.coef_std_, np.sqrt(np.diag(S))[int(intercept) :])
    assert_close(model.log_evidence_, evidence)
    spread = np.sqrt(np.einsum("ij,jk,ik->i", ahead, S, ahead))
    assert_predictive(model, new, stats.norm(ahead @ m, np.hypot(spread, 0.7)))
    assert_close(model.predict_dist(new).model_std(), spread)
    assert_close(
        model.predict_dist(new).mean_interval(0.5), stats.norm(ahead @ m, spread).interval(0.5)
    )


@given(problems)
def test_normal_inverse_gamma(shape):
    X, y, new, mean, covariance = problem(*shape)
    prior = cr.NormalInverseGamma(mean, covariance, 2.5, 1.5)
    model = cr.LinearRegressor(prior=prior, fit_intercept=False).fit(X, y)

    m, V, _ = dense(X, y, mean, covariance, 1)
    marginal = X @ covariance @ X.T + np.eye(len(y))
    a, b = 2.5 + len(y) / 2, 1.5 + (y - X @ mean) @ np.linalg.solve(marginal, y - X @ mean) / 2
    assert_close(model.coef_, m)
    assert_close(model.coef_cov_, V * b / (a - 1))
    assert_close(model.log_evidence_, stats.multivariate_t(X @ mean, marginal * 0.6, 5).logpdf(y))
    scale = np.sqrt(b / a * (1 + np.einsum("ij,jk,ik->i", new, V, new)))
    assert_predictive(model, new, stats.t(2 * a, new @ m, scale))
    noise = model.summary().loc["noise_scale"]
    assert_close(noise[["lower", "upper"]] ** 2, stats.invgamma(a, scale=b).interval(0.9))
    assert_close(noise["mean"] ** 2 + noise["sd"] ** 2, b / (a - 1))


@given(st.integers(1, 6), st.integers(4, 20), st.integers(0, 2**32 - 1))
def test_flat_priors_give_student_t(columns, spare, seed):
    X, y, new, _, _ = problem(columns + 1 + spare, columns, seed)
    model = cr.LinearRegressor(prior=cr.Flat(), noise=cr.Flat()).fit(X, y)

    design, ahead, df = with_ones(X), with_ones(new), spare - 1
    m, squares = np.linalg.lstsq(design, y)[:2]
    V = np.linalg.inv(design.T @ design) * squares / df
    assert_close(model.posterior_mean_, m)
    assert_close(model.posterior_cov_, V * df / (df - 2))
    scale = np.sqrt(squares / df + np.einsum("ij,jk,ik->i", ahead, V, ahead))
    assert_predictive(model, new, stats.t(df, ahead @ m, scale))
    with pytest.raises(AttributeError, match="improper"):
        _ = model.log_evidence_


def assert_matches_mixture(model, new, log_weights, means, covariances, sigmas):
    """Against Gaussian posteriors on a fine, fixed grid of scales."""
    weights = np.exp(log_weights - logsumexp(log_weights))
    mean = weights @ means
    offsets = means - mean
    assert_close(model.log_evidence_, logsumexp(log_weights))
    assert_close(model.posterior_mean_, mean)
    covariance = np.tensordot(weights, covariances, 1) + (offsets.T * weights) @ offsets
    assert_close(model.posterior_cov_, covariance)
    assert_close(model.noise_scale_, weights @ sigmas)
    variances = np.einsum("ij,gjk,ik->ig", new, covariances, new) + sigmas**2
    parts = stats.norm(new @ means.T, np.sqrt(variances))
    found = model.predict_dist(new[:, -model.n_features_in_ :])
    ends = found.interval(0.9)[1]
    assert_close(parts.cdf(ends[:, None]) @ weights, 0.95)
    assert_close(found.logpdf(ends), np.log(parts.pdf(ends[:, None]) @ weights))


@pytest.mark.parametrize("shape", [(20, 3, 0), (8, 12, 1)])
@pytest.mark.parametrize(
    ("noise", "log_density"),
    [
        (cr.HalfNormal(2), stats.halfnorm(scale=2).logpdf),
        (cr.HalfCauchy(2), stats.halfcauchy(scale=2).logpdf),
        (cr.InverseGamma(3, 2), lambda s: stats.invgamma(3, scale=2).logpdf(s**2) + np.log(2 * s)),
    ],
)
def test_normal_prior_with_a_noise_prior(shape, noise, log_density):
    X, y, new, mean, covariance = problem(*shape)
    model = cr.LinearRegressor(
        prior=cr.Normal(mean, covariance=covariance), intercept_prior=cr.Normal(0, 1), noise=noise
    ).fit(X, y)

    covariance = np.pad(covariance, (1, 0))
    covariance[0, 0] = 1
    sigmas = np.exp(np.arange(-24 if X.shape[1] > len(y) else -2, 6, 0.05))
    fits = [dense(with_ones(X), y, np.append(0, mean), covariance, s) for s in sigmas]
    means, covariances, evidences = map(np.array, zip(*fits, strict=True))
    log_weights = evidences + log_density(sigmas) + np.log(0.05 * sigmas)
    assert_matches_mixture(model, with_ones(new), log_weights, means, covariances, sigmas)


def test_hierarchical_prior_with_both_scales_on_a_grid():
    X, y, new, _, _ = problem(14, 3, 2)
    noise, intercept = cr.HalfNormal(2), cr.Normal(0, 3)
    model = cr.LinearRegressor(noise=noise, intercept_prior=intercept).fit(X, y)

    taus, sigmas = np.exp(np.meshgrid(np.arange(-16, 7, 0.2), np.arange(-1.8, 2.6, 0.1))).reshape(
        2, -1
    )
    fits = [
        dense(with_ones(X), y, np.zeros(4), np.diag([9, *(s * t / X.std(axis=0)) ** 2]), s)
        for t, s in zip(taus, sigmas, strict=True)
    ]
    means, covariances, evidences = map(np.array, zip(*fits, strict=True))
    prior = stats.halfcauchy.logpdf(taus) + stats.halfnorm(scale=2).logpdf(sigmas)
    log_weights = evidences + prior + np.log(0.02 * taus * sigmas)
    assert_matches_mixture(model, with_ones(new), log_weights, means, covariances, sigmas)


@given(st.integers(6, 25), st.integers(1, 30), st.integers(0, 2**32 - 1))
def test_default_prior(rows, columns, seed):
    X, y, new, _, _ = problem(rows, columns, seed)
    model = cr.LinearRegressor().fit(X, y)

    # An orthonormal basis of the contrasts between rows takes the intercept out.
    contrasts = np.linalg.qr(np.ones((rows, 1)), mode="complete")[0][:, 1:].T
    Z, z = contrasts @ (X / X.std(axis=0)), contrasts @ y
    values, vectors = np.linalg.eigh(Z @ Z.T)
    values[values < 1e-10 * values.max()] = 0
    turned, shape, rate = vectors.T @ z, 1e-3, 1e-27 * y.var()

    log_tau = np.arange(-26, 30, 0.125)[:, None]
    inflation = 1 + np.exp(2 * log_tau) * values
    standard = stats.multivariate_t(shape=np.eye(rows - 1), df=2 * shape)
    density = standard.logpdf(turned * np.sqrt(shape / rate / inflation))
    density += (rows - 1) / 2 * np.log(shape / rate) - np.log(inflation).sum(axis=1) / 2
    density += (stats.halfcauchy.logpdf(np.exp(log_tau)) + log_tau)[:, 0]
    density += stats.norm(0, 100 * y.std()).logpdf(0) - np.log(rows) / 2
    coef = np.exp(2 * log_tau) * (turned / inflation * (values > 0)) @ vectors.T @ Z
    total = 0.125 * np.exp(density - model.log_evidence_) @ with_ones(coef / X.std(axis=0))
    assert_close(total[0], 1)
    assert_close(model.coef_, total[1:])
    assert_close(model.predict(new), y.mean() + (new - X.mean(axis=0)) @ total[1:])


def test_columns_of_very_different_sizes_under_one_fixed_prior(rng):
    sizes = np.array([1e-6, 1, 1e6, 1e9])
    X = rng.normal(size=(30, 4)) * sizes
    y = X @ (1 / sizes) + rng.normal(size=30)
    model = cr.LinearRegressor(prior=cr.Normal(scale=1e6), noise=1, fit_intercept=False).fit(X, y)

    scaled = X / sizes
    S = np.linalg.inv(scaled.T @ scaled + np.diag(1 / (1e6 * sizes) ** 2))
    assert_close(model.coef_ * sizes, S @ scaled.T @ y)
    assert_close(model.coef_std_ * sizes, np.sqrt(np.diag(S)))


@pytest.mark.parametrize("collinear", [False, True])
def test_the_blocked_paths_agree_with_least_squares(rng, collinear):
    X = rng.normal(50, 1, (150_000, 30))
    X[:, 1] = X[:, 0] + X[:, 1] * (1e-5 if collinear else 1)
    y = X @ rng.normal(size=30) + rng.normal(size=len(X))
    fits = [cr.LinearRegressor(prior=cr.Flat(), n_jobs=jobs).fit(X, y) for jobs in (1, 2)]

    expected = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean())[0]
    assert_close(fits[0].coef_, expected)
    np.testing.assert_array_equal(fits[0].coef_, fits[1].coef_)


@pytest.mark.parametrize("rows", [150, 1500, 15_000])
@pytest.mark.parametrize("prior", [None, cr.Normal(scale=1)])
def test_quick_quantiles_invert_the_distribution_function(rng, rows, prior):
    X = rng.normal(size=(rows, 20))
    model = cr.LinearRegressor(prior=prior).fit(X, 0.1 * X[:, 0] + rng.normal(size=rows))
    found = model.predict_dist(X[:40] * np.geomspace(0.1, 30, 40)[:, None])
    for q in (1e-4, 0.05, 0.5, 0.995):
        miss = stats.norm.ppf(found.cdf(found.ppf(q))) - stats.norm.ppf(q)
        assert np.abs(miss).max() < 1e-8


@pytest.mark.parametrize("columns", [3, 15])
@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {
            "prior": cr.Normal(scale=1),
            "intercept_prior": cr.Normal(0, 0.5),
            "noise": cr.HalfNormal(1),
        },
    ],
)
def test_samples_are_joint(columns, arguments):
    X, y, new, _, _ = problem(12, columns, 3)
    model = cr.LinearRegressor(**arguments).fit(X, y)
    size, ahead = 40_000, with_ones(new)
    expected = ahead @ model.posterior_cov_ @ ahead.T

    for noise in (False, True):
        draws = model.sample(new, size, noise=noise, random_state=0) - model.predict(new)
        products = draws[:, :, None] * draws[:, None, :]
        wanted = expected + noise * np.diag(model.predict_dist(new).noise_std() ** 2)
        assert (np.abs(draws.mean(axis=0)) < 4 * draws.std(axis=0) / np.sqrt(size)).all()
        assert (
            np.abs(products.mean(axis=0) - wanted) < 4 * products.std(axis=0) / np.sqrt(size)
        ).all()


def test_prior_samples_ignore_the_data():
    X, y, new, _, _ = problem(12, 2, 4)
    prior, intercept = cr.Normal([1, -1], [0.5, 2]), cr.Normal(3, 1)
    model = cr.LinearRegressor(prior=prior, intercept_prior=intercept, noise=0.5).fit(X, y)
    draws = model.sample(new, 4000, prior=True, random_state=0)

    expected = stats.norm(3 + new @ [1, -1], np.sqrt(1.25 + new**2 @ [0.25, 4]))
    assert all(stats.kstest(column, "uniform").pvalue > 1e-4 for column in expected.cdf(draws).T)
    assert np.isfinite(cr.LinearRegressor().fit(X, y).sample(new, 500, prior=True)).all()
    with pytest.raises(ValueError, match="improper"):
        cr.LinearRegressor(prior=cr.Flat()).fit(X, y).sample(new, 5, prior=True)


def test_the_mode_and_laplace_of_a_fixed_prior_are_ridge():
    X, y, new, _, _ = problem(20, 4, 5)
    arguments = {"prior": cr.Normal.from_penalty(3), "noise": 0.5**0.5, "fit_intercept": False}
    exact, mode, laplace = (
        cr.LinearRegressor(method=method, **arguments).fit(X, y)
        for method in ("exact", "map", "laplace")
    )
    assert_close(mode.coef_, np.linalg.solve(X.T @ X + 3 * np.eye(4), X.T @ y))
    assert np.isnan(mode.coef_std_).all()
    with pytest.warns(cr.FitWarning, match="noise only"):
        assert_close(mode.predict(new, return_std=True)[1], 0.5**0.5)
    assert_close(laplace.coef_cov_, exact.coef_cov_)
    assert_close(laplace.log_evidence_, exact.log_evidence_)


def test_laplace_sets_learnt_scales_near_the_exact_ones():
    X, y, _, _, _ = problem(400, 5, 6)
    exact, laplace = (cr.LinearRegressor(method=m).fit(X, y) for m in ("exact", "laplace"))
    np.testing.assert_allclose(laplace.coef_, exact.coef_, atol=0.02 * exact.coef_std_.min())
    np.testing.assert_allclose(laplace.coef_std_, exact.coef_std_, rtol=0.01)
