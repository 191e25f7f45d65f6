"""What a model is given, its baseline and its folds are given too."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import credibly as cr
from credibly.assess.folds import random_folds
from credibly.tables.training import Labelled

pytestmark = pytest.mark.filterwarnings("error::credibly.FitWarning")


def claims(rng, rows, shape=np.inf):
    X = pd.DataFrame({"idle": rng.normal(size=rows), "days": np.exp(rng.uniform(0, 5, rows))})
    frailty = 1 if np.isinf(shape) else rng.gamma(shape, 1 / shape, rows)
    return X, rng.poisson(0.5 * X["days"] * frailty)


@pytest.mark.parametrize("chunks", [1, 3])
def test_the_baseline_has_the_rate_and_the_dispersion(chunks, rng):
    (X, y), (new, new_y) = claims(rng, 3000, shape=3), claims(rng, 1000, shape=3)
    model = cr.LinearRegressor(family="negative_binomial", exposure="days", random_state=0)
    for rows in np.array_split(np.arange(3000), chunks):
        model.partial_fit(X.iloc[rows], y[rows])
    truth = stats.nbinom.logpmf(new_y, 3, 3 / (3 + 0.5 * new["days"])).mean()
    found = cr.check(model, new, new_y)
    assert found.scores.loc["log_score", "baseline"] == pytest.approx(truth, abs=0.01)
    assert abs(found.gain) < 0.01


@pytest.mark.slow
def test_an_idle_input_gains_nothing_in_autos_folds(rng):
    X, y = claims(rng, 36)
    held_out = cr.AutoRegressor(exposure="days", random_state=0).fit(X, y).held_out_
    assert held_out.gain < 3 * held_out.gain_error


def test_skew_alone_gains_nothing_under_the_gamma_family(rng):
    X, y = rng.normal(size=(2000, 1)), rng.gamma(1.5, 10, 2000)
    model = cr.LinearRegressor(family="gamma", random_state=0).fit(X[:1000], y[:1000])
    assert abs(cr.check(model, X[1000:], y[1000:]).gain) < 0.01


@pytest.mark.parametrize(
    "model",
    [
        cr.LinearRegressor(),
        cr.LinearRegressor(prior=cr.Horseshoe()),
        cr.NetworkRegressor(hidden=3, chains=2),
    ],
    ids=repr,
)
def test_rows_without_exposure_say_nothing(model, rng):
    X, y = claims(rng, 300)
    X.loc[:29, "days"], y[:30] = 0, 0
    model.set_params(family="poisson", exposure="days", random_state=0).fit(X[:200], y[:200])
    rate = y[:200].sum() / X["days"][:200].sum()
    assert (model.predict(X[:30]) == 0).all()
    assert model.predict(X.assign(days=1.0, idle=0.0))[0] == pytest.approx(rate, rel=0.05)
    assert abs(cr.check(model, X[10:], y[10:]).gain) < 0.05


@given(weights=st.lists(st.floats(0.1, 50), min_size=6, max_size=12), count=st.integers(2, 5))
def test_every_copy_is_held_out_once(weights, count):
    rows = np.arange(len(weights))
    labelled = Labelled.of(rows[:, None] // 2, rows % 2, weights)
    folds = random_folds(labelled, count, True, np.random.default_rng(0))
    np.testing.assert_allclose(np.bincount(folds.held_rows, folds.shares), 1)
    held = np.split(folds.shares, np.cumsum([len(test) for _, test in folds.splits]))
    for fold in range(count):
        train, test = folds.sides(labelled, fold)
        assert train.weights.sum() + test.weights @ held[fold] == pytest.approx(sum(weights))


def test_a_table_of_counts_scores_as_its_long_form():
    cells = pd.DataFrame({"dose": np.repeat(list("abcd"), 2), "ill": [0, 1] * 4})
    counts = np.array([90, 10, 60, 40, 45, 55, 20, 80])
    long = cells.loc[cells.index.repeat(counts)].reset_index(drop=True)
    line = cr.LinearClassifier(method="laplace", random_state=0)
    found = []
    for table, weights in ((cells, counts), (long, None)):
        X, y = table[["dose"]], table["ill"]
        auto = cr.AutoClassifier(candidates={"line": line}, random_state=0).fit(X, y, weights)
        by_folds = cr.loo(line.fit(X, y, weights), X, y, weights, cv=5).elpd
        found.append([by_folds, -400 * auto.held_out_.scores.loc["log_loss", "model"]])
    # By the luck of the folds, four parameters cost a score with an sd of about 2.
    np.testing.assert_allclose(*found, atol=3 * 2 * 2**0.5)


def test_folds_of_counts_do_not_flatter_idle_inputs(rng):
    ill = rng.binomial(10, 0.5, 100)
    X, y = np.repeat(np.eye(100), 2, axis=0), np.tile([1, 0], 100)
    counts = np.column_stack([ill, 10 - ill]).ravel()
    model = cr.LinearClassifier(prior=cr.Normal(scale=1), method="map").fit(X, y, counts)
    assert cr.loo(model, X, y, counts, cv=5).elpd < 1000 * np.log(0.5)


@pytest.mark.parametrize(
    "options",
    [
        {"group_by": "g"},
        pytest.param({"family": "student_t"}, marks=pytest.mark.slow),
        {"prior": cr.Horseshoe()},
    ],
    ids=str,
)
def test_weights_too_light_to_learn_the_noise_are_refused(options, rng):
    X = pd.DataFrame({"x": rng.normal(size=50), "g": np.arange(50) % 5})
    y, weights = X["x"] + rng.normal(size=50), np.full(50, 0.01)
    options = options | {"weighting": "counts"}
    with pytest.raises(cr.DataError, match=r"weights sum to 0\.5"):
        cr.LinearRegressor(**options).fit(X, y, weights)
    assert (
        cr.LinearRegressor(noise=1.0, random_state=0, **options).fit(X, y, weights).diagnostics_.ok
    )
