"""Boosted trees, as Auto fits them."""

import numpy as np
import pandas as pd
import pytest

import credibly as cr
from credibly.auto import candidates
from credibly.estimators.trees import TreesClassifier, TreesRegressor
from credibly.posterior.fit import fit_of


def steps(rng, rows):
    X = pd.DataFrame(rng.uniform(-2, 2, (rows, 4)), columns=list("abct"))
    return X, (2.0 * (X["a"] > 0.5) * (X["b"] < 0) - (X["c"] > 1) + 0.5 * X["t"]).to_numpy()


@pytest.fixture
def no_network(monkeypatch):
    monkeypatch.setattr(candidates, "_against_a_network", lambda _: "it is slow")


def test_a_forest_is_the_sum_of_its_trees_walked_one_by_one(rng):
    X, mean = steps(rng, 200)
    (forest, _) = fit_of(TreesRegressor(random_state=0).fit(X, mean)).posterior.forests
    row, (levels, bags, trees) = X.to_numpy()[7], forest.splits.shape
    expected = np.zeros(bags)
    for bag, tree in np.ndindex(bags, trees):
        splits = forest.splits[:, bag, tree]
        leaf = (row[forest.columns[splits]] > forest.thresholds[splits]) @ 2 ** np.arange(levels)
        expected[bag] += forest.leaves[0, bag, tree, leaf]
    assert trees > 10
    np.testing.assert_allclose(forest.sums(X.to_numpy())[0, :, 7], expected, atol=1e-5)
    assert not np.isin(forest.thresholds, X).any()


def test_intervals_cover_and_follow_the_noise(rng):
    X, mean = steps(rng, 3000)
    is_loud = X["b"].to_numpy() > 1
    y = mean + rng.normal(size=3000) * np.where(is_loud, 1.5, 0.4)
    found = TreesRegressor(random_state=0).fit(X[:1000], y[:1000]).predict_dist(X[1000:])
    inside = np.abs(found.cdf(y[1000:]) - 0.5) < 0.45
    assert 0.85 < inside[is_loud[1000:]].mean() < 0.96
    assert 0.85 < inside[~is_loud[1000:]].mean() < 0.96
    assert np.std(found.mean() - mean[1000:]) < 0.3 * mean.std()


def test_training_rows_are_scored_out_of_bag(rng):
    X, mean = steps(rng, 2600)
    y = mean + rng.normal(size=2600)
    fit = fit_of(TreesRegressor(random_state=0).fit(X[:600], y[:600]))
    seen = fit.encode(X[:600])
    inside, outside = (fit.posterior.mean(r, 1) - y[:600] for r in (seen, seen.as_in_training()))
    new = fit.mean(X[600:]) - y[600:]
    assert inside.std() < 0.92 * new.std()
    assert outside.std() == pytest.approx(new.std(), rel=0.1)  # 3 standard errors


def test_noise_alone_gives_the_classes_shares(rng):
    X, y = rng.normal(size=(2300, 8)), rng.choice(list("abc"), 2300, p=[0.6, 0.3, 0.1])
    found = TreesClassifier(random_state=0).fit(X[:300], y[:300]).predict_dist(X[300:])
    assert found.logpdf(y[300:]).mean() > np.log([0.6, 0.3, 0.1]) @ [0.6, 0.3, 0.1] - 0.05


def test_the_cells_of_a_designed_trial_are_learnt(rng):
    X = pd.DataFrame(rng.integers(0, 2, (800, 2)), columns=["a", "b"])
    y = rng.random(800) < np.where(X["a"] == X["b"], 0.8, 0.2)
    found = TreesClassifier(random_state=0).fit(X, y).predict_proba(X)[:, 1]
    np.testing.assert_allclose(found, np.where(X["a"] == X["b"], 0.8, 0.2), atol=0.09)


def test_rates_with_a_hurdle_grow_with_the_exposure(rng):
    X, mean = steps(rng, 1000)
    X["days"] = rng.uniform(1, 5, 1000)
    y = rng.poisson(5 * X["days"] * np.exp(mean / 3)) * (
        rng.random(1000) < 0.2 + 0.6 * (X["t"] > 0)
    )
    model = TreesRegressor(family="poisson", zeros="hurdle", exposure="days", random_state=0)
    found = model.fit(X, y).predict_dist(X)
    assert found.cdf(0)[X["t"] > 0.2].mean() == pytest.approx(0.2, abs=0.06)
    assert found.mean().sum() == pytest.approx(y.sum(), rel=0.05)
    assert model.predict(X.assign(days=8)).mean() == pytest.approx(
        2 * model.predict(X.assign(days=4)).mean(), rel=0.01
    )


def test_a_mixture_of_trees_has_slopes_explains_and_is_saved(rng, tmp_path, no_network):
    X, mean = steps(rng, 900)
    model = cr.AutoRegressor(random_state=0).fit(X, y := mean + 0.3 * rng.normal(size=900))
    assert model.weights_["trees"] > 0.8
    effect = cr.effects(model, X, "t").iloc[0]
    assert effect["mean"] == pytest.approx(0.5, abs=3 * effect["sd"])
    assert effect["sd"] < 0.03
    parts = cr.explain(model, X[:100], 0)
    assert parts["mean"].sum() + parts.attrs["baseline"] == pytest.approx(model.predict(X[:1])[0])
    model.save(tmp_path / "model")
    again = cr.load(tmp_path / "model")
    np.testing.assert_array_equal(again.predict_interval(X[:9]), model.predict_interval(X[:9]))
    assert again.models_["trees"].summary()["importance"].sum() == pytest.approx(1)
    assert np.isfinite(again.sample(X[:2], 5, prior=True)).all()
    cr.report(model, X, y, path=tmp_path / "page.html")
    assert "trees" in (tmp_path / "page.html").read_text()
