"""Ordinary tables that break a plain Bayesian network. All are fitted with the default model."""

import numpy as np
import pytest
from scipy.stats import norm
from sklearn.linear_model import BayesianRidge

import credibly as cr

TRAIN, TEST = slice(0, 250), slice(250, None)


def fitted(X, y, **options):
    return cr.NetworkRegressor(random_state=0, chains=2, **options).fit(X, y)


def coverage(model, X, y):
    return np.mean(np.abs(model.predict_dist(X).cdf(y) - 0.5) < 0.45)


@pytest.fixture
def rows(rng):
    """Inputs, a smooth function of them, and standard normal noise."""
    X = rng.normal(size=(1250, 4))
    return X, np.sin(2 * X[:, 0]) + X[:, 1], rng.normal(size=1250)


def test_an_integer_target_does_not_collapse_the_noise(rows):
    X, f, noise = rows
    y = np.round(0.5 * f + 0.3 * noise)
    predictive = fitted(X[TRAIN], y[TRAIN]).predict_dist(X[TEST])
    assert predictive.noise_std().min() >= 12**-0.5
    assert predictive.logpdf(y[TEST]).mean() > -0.75


@pytest.mark.parametrize("jitter", [0, 0.01])
def test_copies_and_near_copies_are_no_new_evidence(rows, jitter, rng):
    X, f, noise = rows
    y = f + 0.5 * noise
    copies = np.tile(X[:150], (3, 1)) + jitter * rng.normal(size=(450, 4))
    model = fitted(copies, np.tile(y[:150], 3))
    assert "copies" in " ".join(model.notes_)
    assert coverage(model, X[TEST], y[TEST]) == pytest.approx(0.9, abs=0.06)


@pytest.mark.parametrize(("base", "wild"), [(0, [-50, 50]), (100, [1e9])])
def test_gross_outliers_move_neither_mean_nor_interval(rows, rng, base, wild):
    X, f, noise = rows
    f = f + base
    y = f + 0.3 * noise
    y[:8] += rng.choice(wild, 8)
    model = fitted(X[TRAIN], y[TRAIN])
    # Over the sampler's seeds, the error is 0.06 to 0.07, with a Monte Carlo sd of 0.006.
    assert np.median(np.abs(model.predict(X[TEST]) - f[TEST])) < 0.07 + 4 * 0.006
    widths = np.diff(model.predict_interval(X[TEST]))
    assert np.median(widths) < 2
    assert np.quantile(widths, 0.9) < 3  # not even near the outliers


@pytest.mark.slow
def test_a_skewed_positive_target_keeps_its_mean_and_its_sign(rows):
    X, f, noise = rows
    y, truth = np.exp(0.5 * f + 0.7 * noise), np.exp(0.5 * f + 0.7**2 / 2)
    model = fitted(X[:600], y[:600])
    assert model.predict_interval(X[600:], 0.99).min() > 0
    assert model.predict(X[600:]).mean() == pytest.approx(truth[600:].mean(), rel=0.1)
    assert coverage(model, X[600:], y[600:]) == pytest.approx(0.9, abs=0.05)
    assert np.isfinite(model.predict_dist(X[:1]).logpdf(-1.0))


@pytest.mark.slow
def test_a_mostly_zero_target_gets_a_hurdle(rows, rng, tmp_path):
    X, f, noise = rows
    y = np.exp(0.3 * f + 0.3 * noise) * (rng.random(1250) < 0.25)
    fitted(X[TRAIN], y[TRAIN]).save(tmp_path / "m")
    model = cr.load(tmp_path / "m")
    assert "a gamma hurdle" in " ".join(model.notes_)
    assert cr.check(model, X[TEST], y[TEST]).ok
    assert model.predict_interval(X[TEST]).min() == 0
    assert cr.effects(model, X[TEST], 0).attrs["corrected"]
    assert model.predict(X[TEST]).mean() == pytest.approx(y[TRAIN].mean(), rel=0.1)


def test_noise_that_varies_is_followed(rows):
    X, f, noise = rows
    scale = 0.4 * np.exp(0.7 * X[:, 2])
    model = fitted(X[TRAIN], (f + scale * noise)[TRAIN])
    assert np.median(np.abs(np.log(model.predict_dist(X[TEST]).noise_std() / scale[TEST]))) < 0.25


def test_far_extrapolation_is_covered(rows, rng):
    X, f, noise = rows
    model = fitted(X[TRAIN], (f + 0.2 * noise)[TRAIN])
    far = X[TEST].copy()
    far[:, :2] = rng.choice([-1, 1], (1000, 2)) * rng.uniform(4, 10, (1000, 2))
    assert coverage(model, far, np.sin(2 * far[:, 0]) + far[:, 1] + 0.2 * noise[TEST]) > 0.85


def test_few_rows_are_not_overfitted_and_get_a_note(rng):
    X = rng.normal(size=(4, 540, 3))
    y = X @ [1, -1, 0.5] + 0.7 * rng.normal(size=(4, 540))
    models = [fitted(X[i, :40], y[i, :40]) for i in range(4)]
    covered = [coverage(model, X[i, 40:], y[i, 40:]) for i, model in enumerate(models)]
    assert np.mean(covered) == pytest.approx(0.9, abs=0.06)
    assert "has no hidden layer" in " ".join(models[0].notes_)


def test_forty_rows_show_a_clear_curve_in_one_column(rng):
    missed = []
    for x in rng.uniform(-2, 2, (4, 440, 1)):
        f = np.sin(3 * x[:, 0])
        model = fitted(x[:40], f[:40] + 0.2 * rng.normal(size=40))
        missed.append(np.var(model.predict(x[40:]) - f[40:]) / f.var())
    assert np.mean(missed) < 0.6  # a line misses nearly all


@pytest.mark.slow
@pytest.mark.parametrize(("size", "idle"), [(15, 0), (40, 0), (100, 50)])
def test_small_and_wide_linear_tables_are_no_worse_than_ridge(size, idle, rng):
    gains = []
    for _ in range(6):
        X = rng.normal(size=(size + 500, 3 + idle))
        y = X[:, :3] @ [1, -1, 0.5] + 0.7 * rng.normal(size=len(X))
        mean, sd = BayesianRidge().fit(X[:size], y[:size]).predict(X[size:], return_std=True)
        ours = fitted(X[:size], y[:size]).predict_dist(X[size:]).logpdf(y[size:])
        gains.append(np.mean(ours - norm.logpdf(y[size:], mean, sd)))
    assert np.mean(gains) > -3 * np.std(gains, ddof=1) / np.sqrt(6) - 0.02


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"activation": "relu", "hidden": (24,), "prior": cr.Hierarchical()},
        {"activation": "tanh", "hidden": (8, 8, 8), "bias": False, "family": "gaussian"},
        {"activation": "sigmoid", "prior": cr.Normal(scale=2), "standardize": False},
        {"activation": "gelu", "prior": cr.Horseshoe(), "noise": cr.HalfNormal(1), "warp": None},
    ],
    ids=lambda options: options["activation"],
)
def test_other_models_fit_too(rows, options):
    X, f, noise = rows
    y = f + 0.3 * noise
    model = fitted(X[TRAIN], y[TRAIN], **options)
    assert np.sqrt(np.mean((model.predict(X[TEST]) - f[TEST]) ** 2)) < 0.3
    assert coverage(model, X[TEST], y[TEST]) == pytest.approx(0.9, abs=0.06)


@pytest.mark.slow
def test_overdispersed_counts(rows, rng):
    X, f, _ = rows
    mean = 20 * np.exp(0.5 * f)
    y = rng.negative_binomial(4, 4 / (4 + mean))
    model = fitted(X[:600], y[:600], family="negative_binomial")
    concentration = model.to_datatree()["posterior"]["concentration"]
    assert abs(concentration.mean() - 4) < 4 * concentration.std() < 2
    assert np.median(np.abs(model.predict(X[600:]) / mean[600:] - 1)) < 0.12


@pytest.mark.slow
@pytest.mark.parametrize("family", ["poisson", "negative_binomial"])
def test_counts_in_the_millions(rows, rng, family):
    X, f, noise = rows
    spread = 1.0 if family == "poisson" else rng.gamma(50, 1 / 50, len(noise))
    y = rng.poisson(1e6 * np.exp(0.3 * f) * spread)
    model = fitted(X[TRAIN], y[TRAIN], family=family)
    assert model.diagnostics_.ok
    assert coverage(model, X[TEST], y[TEST]) == pytest.approx(0.9, abs=0.06)


def test_far_rows_widen_a_warped_interval_and_leave_the_mean_in_reach(rng):
    X = rng.normal(size=(200, 3))
    y = rng.lognormal(X[:, 0], 0.4)
    model = fitted(X, y)
    assert "log scale" in " ".join(model.notes_)
    predicted = model.predict_dist([[0, 0, 0], [0, 30, 0], [0, 1e4, 0], [30, 0, 0], [1e4, 0, 0]])
    low, high = predicted.interval()
    assert ((high - low)[1:] > 2 * (high - low)[0]).all()
    assert (predicted.mean()[1:3] < y.max()).all()
    assert (predicted.mean() < 100 * y.max()).all()


def test_knots_find_a_bend_among_the_small_values_of_a_skewed_column(rng, tmp_path):
    X = rng.lognormal(0, 2.5, (1200, 1))
    y = np.sin(np.log(X[:, 0]).clip(-3, 3)) + 0.1 * rng.normal(size=1200)
    line = cr.NetworkRegressor(hidden=(), method="laplace", family="gaussian", knots=12)
    line.fit(X[:600], y[:600]).save(tmp_path / "knots.credibly")
    predicted = cr.load(tmp_path / "knots.credibly").predict(X[600:])
    np.testing.assert_array_equal(predicted, line.predict(X[600:]))
    assert np.median(abs(predicted - y[600:])) < 0.1
    with pytest.raises(AttributeError, match="With knots"):
        _ = line.coefs_
