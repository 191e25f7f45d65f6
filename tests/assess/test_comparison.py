import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import credibly as cr

COLUMNS = ["elpd", "elpd_diff", "diff_se", "log_evidence", "probability"]


def polynomials(x, y):
    return {
        name: cr.LinearRegressor(basis=cr.Polynomial(degree)).fit(x, y)
        for name, degree in (("line", 1), ("parabola", 2))
    }


def test_a_clear_winner(rng):
    x = rng.uniform(-2, 2, (100, 1))
    y = x[:, 0] ** 2 + 0.5 * rng.normal(size=100)
    models = polynomials(x, y)
    table = cr.compare(models, x, y)
    gaps = cr.loo(models["line"], x, y).pointwise - cr.loo(models["parabola"], x, y).pointwise

    assert (table.index.tolist(), table.columns.tolist()) == (["parabola", "line"], COLUMNS)
    np.testing.assert_allclose(table["elpd_diff"], [0, gaps.sum()])
    np.testing.assert_allclose(table["diff_se"], [0, 10 * gaps.std(ddof=1)])
    assert "'parabola' predicts best" in table.attrs["verdict"]
    assert "depends on the priors" in " ".join(repr(table).split())


def test_on_a_line_prediction_cannot_tell_but_the_evidence_prefers_the_line(rng):
    x = rng.uniform(-2, 2, (100, 1))
    y = 2 * x[:, 0] + 0.5 * rng.normal(size=100)
    models = polynomials(x, y)
    table = cr.compare(models, x, y)
    odds = models["line"].log_evidence_ - models["parabola"].log_evidence_

    assert table.loc["line", "probability"] == pytest.approx(expit(odds))
    assert "too close to call" in table.attrs["verdict"]
    assert "favours 'line'" in table.attrs["verdict"]


def test_each_model_takes_its_own_columns(rng):
    X = pd.DataFrame(rng.normal(size=(150, 2)), columns=["signal", "noise"])
    y = rng.random(150) < expit(3 * X["signal"])
    models = {name: cr.LinearClassifier(random_state=0).fit(X[[name]], y) for name in X}
    for cv in (None, 3):
        table = cr.compare(models, X, y, cv)
        assert table.index[0] == "signal"
        assert table.loc["signal", "probability"] > 0.999


@pytest.mark.filterwarnings("ignore::credibly.FitWarning")
def test_evidences_that_cannot_be_compared_have_no_probability(rng):
    x = rng.uniform(-2, 2, (120, 1))
    y = 1000 * (np.sin(3 * x[:, 0]) + 0.2 * rng.normal(size=120))
    others = {
        "flat": cr.LinearRegressor(prior=cr.Flat()),
        "tuned": cr.LinearRegressor(method="laplace"),
        "network": cr.NetworkRegressor(chains=2, warmup=1000, draws=30, random_state=0),
    }
    table = cr.compare(polynomials(x, y) | {k: m.fit(x, y) for k, m in others.items()}, x, y, cv=3)

    assert table["probability"].dropna().index.sort_values().tolist() == ["line", "parabola"]
    assert table.index[0] == "network"
    assert table["elpd"].iloc[0] / 120 == pytest.approx(-np.log(200 * 4.133), abs=0.4)


@pytest.mark.parametrize("cv", [None, 4])
def test_beside_counts_a_continuous_model_scores_probabilities(rng, cv):
    X, y = rng.normal(size=(200, 1)), (rng.random(200) < 0.02).astype(int)
    models = {
        "counts": cr.LinearRegressor(family="poisson", random_state=0).fit(X, y),
        "exact": cr.LinearRegressor().fit(X, y),
        "sampled": cr.LinearRegressor(method="mcmc", random_state=0).fit(X, y),
    }
    table = cr.compare(models, X, y, cv)
    assert cr.loo(models["exact"], X, y).elpd > 0 > table["elpd"].max()
    assert table.index[0] == "counts"
    assert table.loc["exact", "elpd"] == pytest.approx(table.loc["sampled", "elpd"], rel=0.03)
    assert table["probability"].isna().all()


def test_models_of_other_rows_are_named(rng):
    x, y = rng.normal(size=(30, 1)), rng.normal(size=30)
    models = polynomials(x, y) | {"logged": cr.LinearRegressor().fit(x, np.exp(y))}
    with pytest.raises(cr.DataError, match="For 'logged': These are not the rows"):
        cr.compare(models, x, y)
