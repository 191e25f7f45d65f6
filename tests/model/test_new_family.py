"""The test of the design: a new likelihood is one class, and one line that offers it."""

import numpy as np
import pytest
from scipy import stats

import credibly as cr
from credibly.model.families import FAMILIES, Numeric
from credibly.model.families.base import NOISE, offered


@offered("logistic")
class Logistic(Numeric):
    has_noise = True

    def log_prob(self, y, p, xp=np):
        z = (y - p["eta"]) / p[NOISE]
        return -2 * xp.logaddexp(z / 2, -z / 2) - xp.log(p[NOISE])

    def cdf(self, y, p):
        return stats.logistic.cdf(y, p["eta"], p[NOISE])

    def variance(self, p):
        return (np.pi * p[NOISE]) ** 2 / 3

    def sample(self, rng, p):
        return rng.logistic(p["eta"], p[NOISE])


del FAMILIES["logistic"]  # it is offered only while its tests run


@pytest.mark.parametrize(
    "model",
    [
        cr.LinearRegressor(),
        cr.LinearRegressor(method="laplace"),
        cr.LinearRegressor(prior=cr.Horseshoe()),
        cr.NetworkRegressor(hidden=4),
        cr.NetworkRegressor(hidden=4, method="laplace"),
    ],
    ids=repr,
)
def test_it_serves_every_kind_of_model(model, rng, monkeypatch, tmp_path):
    monkeypatch.setitem(FAMILIES, "logistic", Logistic())
    X = rng.normal(size=(1400, 2))
    y = X[:, 0] + rng.logistic(0, 0.3, 1400)
    model.set_params(family="logistic", random_state=0).fit(X[:400], y[:400]).save(tmp_path / "m")
    found = cr.check(cr.load(tmp_path / "m"), X[400:], y[400:])
    truth = stats.logistic.logpdf(y[400:], X[400:, 0], 0.3).mean()
    assert found.scores.loc["log_score", "model"] == pytest.approx(truth, abs=0.03)
    assert found.ok
