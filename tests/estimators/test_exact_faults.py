"""Ordinary inputs on which other tools go wrong, under the default priors."""

import gc
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import credibly as cr


@pytest.fixture
def rows(rng):
    X = rng.normal(size=(50, 3))
    return X[:40], X[:40] @ [1, -2, 0] + rng.normal(size=40), X[40:]


@pytest.mark.parametrize("basis", [None, cr.Polynomial(3), cr.Spline(4), cr.RBF(8), cr.ReLU(8)])
@pytest.mark.parametrize(
    ("shift", "scale", "y_scale"), [(1e6, 1, 1), (0, 1e6, 1e-6), (0, 1e-6, 1e6)]
)
def test_units_do_not_matter(rows, basis, shift, scale, y_scale):
    X, y, new = rows

    def moved(table):
        return table * [scale, 1, 1] + [shift, 0, 0]

    plain = cr.LinearRegressor(basis=basis).fit(X, y)
    other = cr.LinearRegressor(basis=basis).fit(moved(X), y * y_scale)
    np.testing.assert_allclose(other.predict(moved(new)) / y_scale, plain.predict(new), atol=1e-7)
    found = other.predict_interval(moved(new)) / y_scale
    np.testing.assert_allclose(found, plain.predict_interval(new), atol=1e-7)
    assert other.log_evidence_ + 40 * np.log(y_scale) == pytest.approx(plain.log_evidence_)


@pytest.mark.parametrize("basis", [None, cr.Spline(4), cr.RBF(8), cr.ReLU(8)])
def test_weights_are_copies(rows, rng, basis):
    X, y, new = rows
    X[::7, 1] = np.nan
    weights = rng.integers(0, 4, len(y))
    weighted = cr.LinearRegressor(basis=basis).fit(X, y, sample_weight=weights)
    copied = cr.LinearRegressor(basis=basis).fit(X.repeat(weights, axis=0), y.repeat(weights))

    np.testing.assert_allclose(weighted.predict_interval(new), copied.predict_interval(new), 1e-8)
    assert weighted.log_evidence_ == pytest.approx(copied.log_evidence_, abs=1e-8)


def test_directions_never_seen_keep_their_prior_variance(rng):
    X = rng.normal(size=(5, 40))
    unseen = np.linalg.svd(X)[2][-1]
    fixed = cr.LinearRegressor(prior=cr.Normal(scale=3), noise=1).fit(X, X[:, 0])
    assert unseen @ fixed.coef_cov_ @ unseen == pytest.approx(9)

    # Under the default prior they all keep the same variance, in standardised units.
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    _, _, axes = np.linalg.svd(X)
    variances = np.diag(axes @ cr.LinearRegressor().fit(X, X[:, 0]).coef_cov_ @ axes.T)
    np.testing.assert_allclose(variances[4:], variances[-1])
    assert variances[:4].max() < variances[-1]


@pytest.mark.parametrize(
    ("change", "note"),
    [
        (lambda X, y: (X, np.full(len(y), 0.1)), "target is constant"),
        (lambda X, y: (X, np.zeros(len(y))), "target is constant"),
        (lambda X, y: (np.column_stack([X, np.full(len(y), 0.1)]), y), "Constant.*'x3'"),
        (lambda X, y: (np.ones((len(y), 1)), y), "Constant.*'x0'"),
        (lambda X, y: (np.column_stack([X, X[:, 0] + X[:, 1]]), X[:, 0]), "collinear"),
    ],
)
def test_degenerate_tables_give_finite_answers_and_a_note(rows, change, note):
    X, y = change(*rows[:2])
    model = cr.LinearRegressor().fit(X, y)
    intervals = model.predict_interval(X)

    assert np.isfinite([*intervals.ravel(), *model.summary().to_numpy().ravel()]).all()
    assert np.isfinite(model.log_evidence_)
    assert np.mean((intervals[:, 0] - 1e-9 <= y) & (y <= intervals[:, 1] + 1e-9)) > 0.75
    assert pd.Series(model.notes_).str.contains(note).any()


@pytest.mark.parametrize("prior", [None, cr.Flat()])
def test_a_new_category_is_wider_and_not_the_baseline(rng, prior):
    city = rng.choice(["Bern", "Oslo", "Rome"], 90)
    y = pd.Series(city).map({"Bern": 0, "Oslo": 5, "Rome": 10}) + rng.normal(size=90)
    model = cr.LinearRegressor(prior=prior).fit(pd.DataFrame({"city": city}), y)
    found = model.predict_dist(pd.DataFrame({"city": ["Bern", "Oslo", "Rome", "Lima"]}))

    assert model.coef_names_ == ["city[Bern]", "city[Oslo]", "city[Rome]"][prior is not None :]
    assert found.mean()[3] == pytest.approx(found.mean()[:3].mean())
    assert found.std()[3] > 4 * found.std()[:3].max()
    assert found.flags["new_category"].tolist() == [False, False, False, True]


@pytest.mark.parametrize("basis", [None, cr.Polynomial(2)])
@pytest.mark.parametrize("gaps_in_training", [False, True])
def test_missing_cells_are_covered(rng, basis, gaps_in_training):
    X = rng.normal(size=(3000, 2))
    y = X @ [3, 1] + rng.normal(size=3000)
    X[1000:, 0] = np.nan
    X[:20, 0] = np.nan if gaps_in_training else X[:20, 0]
    found = cr.LinearRegressor(basis=basis).fit(X[:1000], y[:1000]).predict_dist(X[1000:])

    lower, upper = found.interval(0.9)
    assert 0.85 < np.mean((lower < y[1000:]) & (y[1000:] < upper)) < 0.95
    assert found.flags["missing_input"].all()


def peak_bytes(action):
    tracemalloc.start()
    action()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@pytest.mark.slow
def test_predicting_many_rows_takes_bounded_memory(rng):
    X = rng.normal(size=(1_000_000, 2))
    model = cr.LinearRegressor().fit(X[:5000], X[:5000, 0] + rng.normal(size=5000))
    assert peak_bytes(lambda: model.predict_interval(X)) < 4 * X.nbytes + 30e6


def test_wide_tables_need_no_square_matrix(rng):
    X = rng.normal(size=(20, 5000))
    assert peak_bytes(lambda: cr.LinearRegressor().fit(X, X[:, 0]).coef_std_) < 8 * 5000**2 / 4


def test_fitting_in_a_loop_does_not_grow_memory(rows):
    X, y, _ = rows
    model, sizes = cr.LinearRegressor(), []
    tracemalloc.start()
    for _ in range(2):
        for _ in range(10):
            model.fit(X, y).predict_interval(X)
        gc.collect()
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] - sizes[0] < 50_000


@pytest.mark.parametrize("count", [8, 15, 30])
@pytest.mark.parametrize("tables", [200, pytest.param(2000, marks=pytest.mark.slow)])
def test_small_tables_are_covered(count, tables):
    rng, covered = np.random.default_rng(count), []
    for _ in range(tables):
        X = rng.normal(size=(count + 50, 3))
        y = X @ rng.normal(size=3) + rng.normal(size=len(X))
        pit = cr.LinearRegressor().fit(X[:count], y[:count]).predict_dist(X[count:]).cdf(y[count:])
        covered.append(np.mean(np.abs(pit - 0.5) < 0.45))
    assert 0.87 < np.mean(covered) < 0.94


@pytest.mark.parametrize("count", [200, 200_000])
def test_noise_a_millionth_of_the_spread_is_recovered(rng, count):
    X = rng.normal(size=(count, 25))
    signal = X @ rng.normal(size=25) + 100
    noise = 1e-6 * signal.std()
    model = cr.LinearRegressor().fit(X, signal + noise * rng.normal(size=count))
    assert model.noise_scale_ / noise == pytest.approx(1, abs=4 / np.sqrt(2 * (count - 26)))


def test_too_few_rows_are_a_problem():
    with pytest.warns(cr.FitWarning, match="too few rows"):
        model = cr.LinearRegressor().fit([[0.0], [1.0]], [1.0, 3.0])
    assert not model.diagnostics_.ok
    assert np.isfinite(model.predict_interval([[0.5]])).all()


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        (lambda X: np.column_stack([X, 2 * X[:, 1]]), "'x1', 'x3' are collinear"),
        (lambda X: np.column_stack([X, np.ones(len(X))]), "'x3' is constant"),
        (lambda X: np.random.default_rng(0).normal(size=(len(X), 60)), "too few rows"),
    ],
)
def test_an_improper_posterior_is_refused(rows, columns, message):
    with pytest.raises(ValueError, match=message):
        cr.LinearRegressor(prior=cr.Flat()).fit(columns(rows[0]), rows[1])


def test_copies_in_a_wide_table_do_not_pass_for_no_noise(rng):
    X = rng.normal(size=(50, 70))
    y, rows = X[:, 0] + rng.normal(size=50), np.r_[:50, :3]
    with pytest.warns(cr.FitWarning, match="50 different rows .* copies"):
        cr.LinearRegressor().fit(X[rows], y[rows])
    assert cr.LinearRegressor(noise=1.0).fit(X[rows], y[rows]).diagnostics_.ok


def test_labels_are_followed_wherever_there_are_any(rng):
    X = pd.DataFrame(rng.normal(size=(60, 2)))
    model = cr.LinearRegressor().fit(X, 5 * X[0] + rng.normal(size=60))
    np.testing.assert_allclose(model.predict(X[[1, 0]]), model.predict(X))

    X.columns = ["a", "b"]
    covariance = pd.DataFrame(np.diag([1e-8, 100]), index=["b", "a"], columns=["b", "a"])
    model = cr.LinearRegressor(prior=cr.Normal(0, covariance=covariance), noise=0.1)
    np.testing.assert_allclose(model.fit(X, X["a"] + X["b"]).coef_, [1, 0], atol=0.35)
