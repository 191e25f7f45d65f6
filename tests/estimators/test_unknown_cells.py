"""Intervals and joint draws for rows with missing cells or unknown levels."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import credibly as cr

MODELS = pytest.mark.parametrize(
    "model",
    [
        cr.LinearRegressor(),
        cr.LinearRegressor(prior=cr.Normal(0, 5), intercept_prior=cr.Normal(0, 5)),
        cr.LinearRegressor(basis=cr.Polynomial(2)),
        cr.LinearRegressor(family="student_t", method="laplace", random_state=0),
        cr.NetworkRegressor(hidden=(), method="laplace", prior=cr.Normal(0, 1), random_state=0),
    ],
    ids=["exact", "tied", "basis", "draws", "network"],
)


@MODELS
@pytest.mark.parametrize("sign", [1, -1])
def test_missing_cells_are_as_correlated_as_their_columns(model, sign, rng):
    X = rng.normal(size=(1500, 1)) + 0.5 * rng.normal(size=(1500, 3))
    weights = np.array([2, 2 * sign, 1])
    model = clone(model).fit(X, X @ weights + 0.3 * rng.normal(size=1500))
    expected = np.hypot(np.std(X[:, :2] @ weights[:2]), 0.3)
    row = [[np.nan, np.nan, 0]]
    assert model.predict_dist(row).std()[0] == pytest.approx(expected, rel=0.05)
    assert model.sample(row, 4000, random_state=0).std() == pytest.approx(expected, rel=0.07)


@MODELS
def test_joint_draws_give_each_row_its_own_unknowns(model, rng):
    X = pd.DataFrame({"x": rng.normal(size=1500), "site": rng.choice(list("abcdefgh"), 1500)})
    effects = X["site"].map(dict(zip("abcdefgh", [-3, 3] * 4, strict=True)))
    model = clone(model).fit(X, 3 * X["x"] + effects + 0.3 * rng.normal(size=1500))

    missing = model.sample(pd.DataFrame({"x": [np.nan] * 100, "site": "a"}), 1000, random_state=0)
    assert missing.sum(axis=1).std() == pytest.approx(10 * 3, rel=0.15)
    new = model.sample(
        pd.DataFrame({"x": 0, "site": ["new", "new", "other"]}), 1000, random_state=0
    )
    assert np.std(new[:, 0] - new[:, 1]) < 1 < 3 < np.std(new[:, 0] - new[:, 2])


def test_pooled_levels_are_covered(rng):
    level, effects = np.arange(600).repeat(3), 3 * rng.normal(size=600)
    X = pd.DataFrame({"site": [f"s{k}" for k in level]})
    model = cr.LinearRegressor().fit(X, effects[level] + 0.3 * rng.normal(size=1800))
    pooled = ~np.isin("site[" + X["site"] + "]", model.coef_names_)
    fresh = effects[level] + 0.3 * rng.normal(size=1800)
    assert cr.check(model, X[pooled], fresh[pooled]).coverage.loc[0.9, "model"] > 0.82


@MODELS
def test_a_second_level_of_a_constant_column_is_less_certain(model, rng):
    X = pd.DataFrame({"x": rng.normal(size=50), "site": "a"})
    model = clone(model).fit(X, X["x"] + rng.normal(size=50))
    known, new = model.predict_dist(pd.DataFrame({"x": 0, "site": ["a", "b"]})).std()
    assert new > 1.05 * known
