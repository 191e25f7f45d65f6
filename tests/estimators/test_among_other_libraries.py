"""What scikit-learn's tools, JAX's settings and multiprocessing ask of an estimator."""

import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.model_selection import GridSearchCV

import credibly as cr


@pytest.fixture
def X(rng):
    return pd.DataFrame(rng.normal(size=(100, 3)), columns=list("abc"))


def test_a_search_reaches_into_bases_and_priors(X, rng):
    y, basis = X["a"] ** 3 + 0.1 * rng.normal(size=100), cr.Polynomial()
    model = cr.LinearRegressor(basis=basis, prior=cr.Normal())
    grid = {"basis__degree": np.array([1, 3]), "prior__scale": [1e-3, 10]}
    search = GridSearchCV(model, grid, cv=3, error_score="raise").fit(X, y)
    assert search.best_params_ == {"basis__degree": 3, "prior__scale": 10}
    assert basis == cr.Polynomial(2)
    with pytest.raises(ValueError, match="no parameter 'knots'"):
        model.set_params(basis__knots=3)


@pytest.mark.parametrize("basis", [None, cr.Polynomial()], ids=repr)
def test_selectors_get_one_figure_a_column(basis, X, rng):
    y = 2 * X["b"] + rng.normal(size=100)
    X.loc[::7, "a"] = np.nan
    model = cr.LinearRegressor(basis=basis)
    by = {"importance_getter": "feature_importances_"}
    for selector in (RFE(model, n_features_to_select=1, **by), SelectFromModel(model, **by)):
        assert selector.fit(X, y).get_support().tolist() == [False, True, False]
    assert len(model.fit(X, y).coef_) > len(model.feature_importances_) == 3


@pytest.mark.parametrize(
    "classes",
    [
        lambda x: pd.qcut(x, 3),
        lambda x: (x > 0).astype(object),
        lambda x: (x > 0).astype("boolean"),
    ],
)
def test_accuracy_on_any_kind_of_class(classes, X):
    y = classes(X["a"])
    model = cr.LinearClassifier(method="map").fit(X, y)
    assert model.score(X, y) == np.mean(model.predict(X) == y.to_numpy()) > 0.9


def test_a_class_that_was_never_seen_is_just_wrong(X):
    model = cr.LinearClassifier(method="map").fit(X, np.where(X["a"] > 0, "up", "down"))
    assert model.score(X[:2], ["sideways", model.predict(X[:2])[1]], [3, 1]) == 0.25


def test_durations_are_scored_in_days(X, rng):
    days = 10 + X["a"] + rng.normal(size=100)
    model = cr.LinearRegressor().fit(X, pd.to_timedelta(days, "D"))
    assert model.score(X, pd.to_timedelta(days, "D")) == pytest.approx(model.score(X, days))


@pytest.mark.parametrize("how", ["chunks", "dask"])
def test_copied_rows_are_noticed_however_they_come(how, rng):
    X = pd.DataFrame(rng.normal(size=(5, 6)), columns=list("abcdef"))
    thrice = pd.concat([X.assign(y=rng.normal(size=5))] * 3, ignore_index=True)
    noiseless = pd.DataFrame(rng.normal(size=(15, 6)), columns=list(X)).eval("y = a")

    def fitted(table):
        model = cr.LinearRegressor()
        if how == "dask":
            lazy = dd.from_pandas(table, npartitions=3)
            return model.fit(lazy[list(X)], lazy["y"])
        for start in (0, 5, 10):
            model.partial_fit(table[list(X)][start : start + 5], table["y"][start : start + 5])
        return model

    with pytest.warns(cr.FitWarning, match="5 different rows"):
        fitted(thrice)
    assert fitted(noiseless).diagnostics_.ok


STRICT_THEN_FORKED = """
import multiprocessing, jax, numpy as np, credibly as cr
jax.config.update("jax_enable_x64", True)
jax.config.update("jax_debug_nans", True)
jax.config.update("jax_numpy_rank_promotion", "raise")
jax.config.update("jax_numpy_dtype_promotion", "strict")
X = np.random.default_rng(0).normal(size=(60, 2))

def fit(method):
    model = cr.NetworkRegressor(hidden=3, method=method, chains=1, random_state=0)
    try:
        return model.fit(X, X[:, 0] + 0.1 * np.sin(50 * X[:, 1])).score(X, X[:, 0]) > 0.9
    except ValueError as error:
        return "fork" in str(error) and "refused"

print(fit("mcmc"))
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(*pool.map_async(fit, ["mcmc", "map"]).get(timeout=60))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
def test_jax_may_be_set_strictly_and_a_fork_never_hangs():
    run = subprocess.run([sys.executable, "-c", STRICT_THEN_FORKED], capture_output=True, text=True)
    assert run.stdout.split() == ["True", "refused", "True"], run.stderr
