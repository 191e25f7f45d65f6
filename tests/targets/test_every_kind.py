"""Each kind of target, through everything that a model can do."""

import numpy as np
import pytest
from scipy import stats
from sklearn.base import clone

import credibly as cr
from credibly.model.families import FAMILIES
from tests.targets.kinds import KINDS, table_of

each_kind = pytest.mark.parametrize("kind", KINDS)
NUMBERS = [kind for kind in KINDS if kind != "ordinal"]
rough = pytest.mark.filterwarnings("ignore::credibly.FitWarning")


def without_formula(kind, **more):
    estimator = cr.LinearClassifier if kind == "ordinal" else cr.LinearRegressor
    return estimator(**KINDS[kind], random_state=0, **more)


def split(table):
    return table.drop(columns="y"), table["y"]


@each_kind
def test_the_methods_agree_with_each_other_and_the_truth(kind):
    X, y = split(table_of(kind, 600))
    # Laplace's approximation is for models whose every parameter the rows bound.
    constant = {"formula": "~ x; zero ~ 1", "prior": cr.Hierarchical()}
    more = constant if "zeros" in KINDS[kind] else {}
    models = [without_formula(kind, method=m, **more).fit(X, y) for m in ("mcmc", "laplace", "map")]
    sampled, laplace, mode = (m.summary().drop("global_scale") for m in models)
    assert all(model.diagnostics_.ok for model in models)
    assert abs(sampled.loc["x", "mean"] - 0.5) < 3.5 * sampled.loc["x", "sd"]
    steady = sampled.index.difference(
        ["concentration", "zero~intercept"][: 2 * (kind == "inflated")]
    )
    for other in (laplace, mode):
        assert ((other["mean"] - sampled["mean"]).abs() / sampled["sd"])[steady].max() < 0.5
    assert (laplace["sd"] / sampled["sd"])[steady].between(0.8, 1.2).all()


@pytest.mark.parametrize(
    "kind",
    [
        pytest.param(k, marks=[pytest.mark.slow] * (k in ("inflated", "count hurdle")))
        for k in KINDS
    ],
)
def test_with_groups_and_a_smooth_from_fit_to_file(kind, tmp_path):
    table, new = table_of(kind, 200, groups=0.4), table_of(kind, 300, seed=1, groups=0.4)
    model = cr.fit("y ~ s(x, k=4) + (1 | g)", table, random_state=0, **KINDS[kind])
    assert model.diagnostics_.ok
    assert cr.check(model, new).ok
    assert np.isfinite([cr.loo(model, table).elpd, cr.evidence(model, table).value]).all()
    assert model.to_datatree(table)["log_likelihood"]["y"].shape[2] == 200
    model.save(tmp_path / "m")
    inputs = new.drop(columns=["y", "c"], errors="ignore")
    again = cr.load(tmp_path / "m")
    assert again.summary().equals(model.summary())
    assert np.array_equal(again.predict_dist(inputs).mean(), model.predict_dist(inputs).mean())
    assert clone(again).get_params() == model.get_params()
    assert model.sample(inputs.assign(g=99)[:3], 5, prior=True).shape == (5, 3)


@pytest.mark.parametrize("kind", NUMBERS)
def test_the_predictive_distribution(kind):
    X, y = split(table_of(kind, 2000))
    model = without_formula(kind, method="laplace").fit(X[:1000], y[:1000])
    found = cr.check(model, X[1000:], y[1000:])
    assert found.ok
    assert found.gain > 2 * found.gain_error
    if {"censored", "event"} & set(KINDS[kind]):  # the rows that were seen are no fair sample
        assert found.scores.loc[["crps", "rmse"]].isna().all(axis=None)
    else:
        assert found.scores.loc["crps", "model"] < found.scores.loc["crps", "baseline"]
    # The fit's error adds as much again to the distance as the held-out rows' own.
    assert stats.kstwobign.sf(stats.kstest(found.pit, "uniform").statistic * 500**0.5) > 0.001
    predicted, support = model.predict_dist(X[:6]), model._fitted.family.support
    draws = predicted.rvs(20_000, random_state=0)
    np.testing.assert_allclose(model.predict(X[:6]), predicted.mean(), rtol=1e-9)
    assert (np.abs(draws.mean(axis=0) - predicted.mean()) < 4.5 * predicted.std() / 141).all()
    np.testing.assert_allclose(draws.std(axis=0), predicted.std(), rtol=0.06)
    assert support.contains(model.predict_interval(X[:6], 0.999)).all()


@each_kind
def test_the_baseline_gets_all_but_the_inputs(kind):
    X, y = split(table_of(kind, 1200))
    X["x"] = np.random.default_rng(1).normal(size=1200)
    found = cr.check(
        without_formula(kind, method="laplace").fit(X[:800], y[:800]), X[800:], y[800:]
    )
    assert found.gain < 0.01
    assert found.gain > -0.01 or kind == "meta-analysis"  # whose baseline allows for heterogeneity


@rough
@each_kind
def test_chunks_and_weights_give_the_fit_of_all_the_rows(kind):
    table = table_of(kind, 900)
    X, y = split(table)
    whole = without_formula(kind, method="laplace").fit(X, y)
    chunks = without_formula(kind).partial_fit(X[:500], y[:500]).partial_fit(X[500:], y[500:])
    assert np.abs(chunks.coef_ - whole.coef_).max() < 0.3 * whole.coef_std_.max()
    assert chunks.coef_std_ == pytest.approx(whole.coef_std_, rel=0.1)
    weights = np.arange(900) % 3
    weighted = without_formula(kind, method="map").fit(X, y, weights)
    copies = without_formula(kind, method="map").fit(*split(table.loc[table.index.repeat(weights)]))
    assert weighted.coef_ == pytest.approx(copies.coef_, abs=1e-4)


@rough
@pytest.mark.parametrize("kind", ["binomial", "ordinal", "inflated", "survival", "meta-analysis"])
def test_under_a_horseshoe_and_with_gaps(kind, rng):
    X, y = split(table_of(kind, 300).assign(u=rng.normal(size=300), v=rng.normal(size=300)))
    sparse = without_formula(kind, prior=cr.Horseshoe(), draws=100).fit(X, y).summary()
    X["x"] = X["x"].mask(rng.random(300) < 0.2)
    imputed = without_formula(kind, missing="impute", method="laplace").fit(X, y)
    for summary in (sparse, imputed.summary()):
        assert abs(summary.loc["x", "mean"] - 0.5) < 3.5 * summary.loc["x", "sd"]
    assert np.isfinite(imputed.predict_dist(X).mean()).all()


@rough
@pytest.mark.parametrize("method", ["laplace", pytest.param("mcmc", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "kind",
    [
        pytest.param(k, marks=[pytest.mark.slow] * (k not in ("binomial", "amount hurdle")))
        for k in KINDS
        if k in FAMILIES or "hurdle" in k
    ],
)
def test_a_network(kind, method, tmp_path):
    X, y = split(table_of(kind, 900))
    network = cr.NetworkRegressor(hidden=4, method=method, random_state=0, **KINDS[kind])
    linear = without_formula(kind, method="laplace")
    ours, best = (cr.check(m.fit(X[:400], y[:400]), X[400:], y[400:]) for m in (network, linear))
    assert ours.gain > best.gain - 0.04
    np.testing.assert_allclose(network.predict(X[:9]), network.predict_dist(X[:9]).mean())
    assert network.summary().loc["x", "lower"] > 0
    network.save(tmp_path / "m")
    assert np.array_equal(cr.load(tmp_path / "m").predict(X[:9]), network.predict(X[:9]))


@rough
@pytest.mark.parametrize("method", ["laplace", "mcmc"])
def test_a_networks_hurdle_depends_on_the_inputs(method, rng):
    x = rng.uniform(-2, 2, (500, 1))
    y = rng.lognormal(1, 0.5, 500) * (rng.logistic(size=500) > 2 * x[:, 0] ** 2 - 3)
    options = {"family": "lognormal", "zeros": "hurdle", "method": method, "random_state": 0}
    zeros = cr.NetworkRegressor(hidden=8, **options).fit(x, y).predict_dist([[-1.9], [0], [1.9]])
    assert zeros.cdf(0) == pytest.approx([0.98, 0.05, 0.98], abs=0.1)
