"""Which features work on which paths. Where two paths give one model, they must agree."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import credibly as cr

pytestmark = pytest.mark.filterwarnings("ignore::credibly.FitWarning")

ROWS = 600
EVERY = {"update", "stream"}
# The arguments, and which of those paths they take. All are fitted, scored, asked and saved.
FEATURES = {
    "columns": ({}, EVERY),
    "basis": ({"basis": cr.Polynomial(2)}, EVERY),
    "group_by": ({"group_by": "g"}, EVERY),
    "counts": ({"family": "poisson", "group_by": "g"}, EVERY),
    "formula": ({"formula": "~ x * a + z"}, EVERY),
    "intercepts": ({"formula": "~ x + (1 | g)"}, EVERY),
    "slopes": ({"formula": "~ x + (x | g)"}, EVERY),
    "nested": ({"formula": "~ x + (1 | g/a)"}, EVERY),
    "smooth": ({"formula": "~ x + s(z, k=8)"}, EVERY),
    "noise": ({"formula": "~ x + (1 | g); noise ~ z"}, EVERY),
    "time": ({"formula": "~ x + ar1(z)"}, {"update"}),
    "process": ({"formula": "~ x + gp(z, k=10)"}, {"stream"}),
    "horseshoe": ({"prior": cr.Horseshoe(), "method": "auto"}, set()),
}


def simulated(name):
    """The groups come one after another, so that each chunk brings new ones."""
    rng, g = np.random.default_rng(0), np.arange(ROWS) // 30
    X = pd.DataFrame({"x": rng.normal(size=ROWS), "z": rng.uniform(-2, 2, ROWS), "g": g})
    X["a"] = rng.choice(["u", "v"], ROWS)
    eta = (0.5 + rng.normal(0, 0.3, 20)[g]) * X["x"] + np.sin(X["z"]) + rng.normal(0, 0.7, 20)[g]
    arguments, paths = FEATURES[name]
    y = rng.poisson(np.exp(eta)) if "family" in arguments else eta + rng.normal(size=ROWS)
    model = cr.LinearRegressor(**{"method": "laplace"} | arguments, random_state=0)
    return model, X, pd.Series(y, name="y"), paths


def assert_alike(model, whole, X, sds):
    """Within so many posterior sds, in the means and in the sds themselves."""
    found, expected = model.predict_dist(X), whole.predict_dist(X)
    assert np.sqrt(np.mean(((found.mean() - expected.mean()) / expected.model_std()) ** 2)) < sds
    assert abs(np.mean(found.model_std() / expected.model_std()) - 1) < sds
    assert list(model.summary().index) == list(whole.summary().index)


@pytest.mark.parametrize("name", FEATURES)
def test_each_is_scored_asked_and_saved(name, tmp_path):
    model, X, y, _ = simulated(name)
    pipeline = make_pipeline(FunctionTransformer(), model).fit(X, y)
    model.save(tmp_path / "m")
    np.testing.assert_array_equal(cr.load(tmp_path / "m").predict(X), pipeline.predict(X))
    assert cr.loo(model, X, y).elpd == cr.loo(pipeline, X, y).elpd
    assert cr.effects(model, X, "x")["lower"][0] > 0
    assert np.isfinite(cr.evidence(model, X, y).value)


@pytest.mark.parametrize("name", FEATURES)
def test_updates_give_the_fit_to_all_the_rows(name, tmp_path):
    model, X, y, paths = simulated(name)
    whole = clone(model).fit(X, y)
    if "update" not in paths:
        with pytest.raises(ValueError, match="all the rows"):
            whole.partial_fit(X[:50], y[:50] + 1)
        return
    model.fit(X[:200], y[:200]).partial_fit(X[200:400], y[200:400])
    model.save(tmp_path / "m", allow_rows=name == "time")  # where each row has a state of its own
    # A third of an sd allows for knots and origins from the first rows, and for earlier rows
    # that count by a quadratic.
    assert_alike(cr.load(tmp_path / "m").partial_fit(X[400:], y[400:]), whole, X, 1 / 3)


@pytest.mark.parametrize("name", FEATURES)
def test_a_stream_gives_the_fit_in_memory(name, monkeypatch):
    monkeypatch.setattr("credibly.batches.census.SAMPLE_ROWS", 60)  # which misses some g:a
    model, X, y, paths = simulated(name)
    whole, parts = clone(model).fit(X, y), dd.from_pandas(X.assign(y=y), npartitions=2)
    model.fit(parts[list(X)], parts["y"])
    assert any("sample" in line for line in model.diagnostics_.unchecked) == ("stream" in paths)
    assert_alike(model, whole, X, 1 / 3)


def test_group_by_is_a_spelling_of_varying_intercepts():
    _, X, y, _ = simulated("group_by")
    shared = {"prior": cr.Weak(), "method": "laplace", "random_state": 0}
    spelt = cr.LinearRegressor(group_by="g", **shared).fit(X[["x", "g"]], y)
    written = cr.LinearRegressor(formula="~ x + (1 | g)", **shared).fit(X, y)
    pd.testing.assert_frame_equal(spelt.summary(), written.summary())
    pd.testing.assert_frame_equal(spelt.group_effects(), written.group_effects())


def test_the_first_group_does_not_set_the_prior_of_the_others(rng):
    g = np.arange(200) // 20
    table = pd.DataFrame({"g": g, "y": rng.normal(0, 50, 10)[g] + rng.normal(size=200)})
    model = cr.LinearRegressor(formula="y ~ (1 | g)", method="laplace", random_state=0)
    whole = clone(model).fit(table).summary().loc["group_scale[g]", "mean"]
    for _, rows in table.groupby("g"):
        model.partial_fit(rows)
    assert model.summary().loc["group_scale[g]", "mean"] == pytest.approx(whole, rel=0.01)


def test_rows_beyond_a_smooths_knots_are_refused():
    model, X, y, _ = simulated("smooth")
    is_low = X["z"] < 0
    with pytest.raises(cr.DataError, match=r"beyond the knots of s\(z\)"):
        model.fit(X[is_low], y[is_low]).partial_fit(X[~is_low], y[~is_low])
