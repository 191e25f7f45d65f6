"""The test of the design: a new family, term, prior or kernel is one class that plugs in."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import credibly as cr
from credibly.inference.glm.split_hmc import SplitHMC
from credibly.inference.kernel import Info, Kernel, Schedule, State, acceptance, accepts
from credibly.model.families import FAMILIES, Numeric
from credibly.model.families.base import NOISE, offered
from credibly.model.formula.constructors import CALLS, Call
from credibly.model.formula.functions import arguments_of
from credibly.model.formula.variables import Number
from credibly.model.priors.base import Prior
from credibly.model.priors.coefficients import CoefficientPrior
from credibly.model.terms.base import Term
from credibly.posterior.convergence import ess_of_mean
from credibly.storage.state import stored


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
def test_a_family_serves_every_kind_of_model(model, rng, monkeypatch, tmp_path):
    monkeypatch.setitem(FAMILIES, "logistic", Logistic())
    X = rng.normal(size=(1400, 2))
    y = X[:, 0] + rng.logistic(0, 0.3, 1400)
    model.set_params(family="logistic", random_state=0).fit(X[:400], y[:400]).save(tmp_path / "m")
    found = cr.check(cr.load(tmp_path / "m"), X[400:], y[400:])
    truth = stats.logistic.logpdf(y[400:], X[400:, 0], 0.3).mean()
    assert found.scores.loc["log_score", "model"] == pytest.approx(truth, abs=0.03)
    assert found.ok


@stored("test/unit_information")
@dataclass(frozen=True, eq=False, repr=False)
class UnitInformation(Prior):
    """Each standardised coefficient is N(0, σ²)."""

    def _on(self, scales):
        return CoefficientPrior(0 * scales.unit, scales.per_unit, relative=True)


@pytest.mark.parametrize("options", [{}, {"method": "mcmc"}, {"family": "student_t"}], ids=str)
def test_a_prior_serves_every_linear_method(options, rng, tmp_path):
    X = rng.normal(0, [1, 50], (12, 2))
    y = X @ [1, 0.02] + rng.normal(size=12)
    options = options | {"noise": 2.0, "random_state": 0}
    cr.LinearRegressor(prior=UnitInformation(), **options).fit(X, y).save(tmp_path / "m")
    same = cr.LinearRegressor(prior=cr.Normal(scale=2 / X.std(axis=0)), **options).fit(X, y)
    errors = (cr.load(tmp_path / "m").coef_ - same.coef_) / same.coef_std_
    assert (np.abs(errors) < 4 * np.sqrt(2 / 400)).all()  # each has an ESS of 400 or more


@stored("test/wave")
@dataclass(frozen=True)
class Wave(Term):
    """The sine and cosine of a number, with a learnt scale."""

    x: Number

    kind, labels = "wave", ("sin", "cos")
    prior = CoefficientPrior(np.zeros(2), np.ones(2), relative=True, scale=cr.HalfNormal(3.0))

    @property
    def name(self):
        return self.x.label

    @property
    def sources(self):
        return [self.x.sources]

    def matrix(self, rows):
        x = self.x.numbers(rows.values)
        return np.column_stack([np.sin(x), np.cos(x)])

    def describe(self, has_noise):
        return ["waves ~ Normal(0, s)"]


@dataclass(frozen=True)
class WaveOf(Call):
    @classmethod
    def of(cls, call, variable, dot):
        return cls(call, tuple(map(variable, arguments_of(call, "x"))))

    def terms(self, frame, context):
        return [Wave(frame.number(self.variables[0]))]


@pytest.mark.parametrize(
    "options",
    [{}, {"family": "poisson"}, {"method": "laplace"}, {"prior": cr.Horseshoe()}],
    ids=str,
)
def test_a_term_is_fitted_summarised_saved_and_predicted(options, rng, monkeypatch, tmp_path):
    monkeypatch.setitem(CALLS, "wave", WaveOf)
    table = pd.DataFrame(rng.uniform(0, 20, (300, 2)), columns=["x", "z"])
    eta = 1 + 0.8 * np.sin(table["x"])
    table["y"] = rng.poisson(np.exp(eta)) if "family" in options else rng.normal(eta, 0.5)
    cr.fit("y ~ z + wave(x)", table, random_state=0, **options).save(tmp_path / "m")
    model = cr.load(tmp_path / "m")

    assert "wave_scale[x]" in model.summary().index
    assert "waves" in repr(model.summary())
    assert np.corrcoef(model.predict(table), eta)[0, 1] > 0.95
    found = cr.effects(model, table, "x", between=(0, np.pi / 2)).iloc[0]
    truth = np.exp(1.8) - np.e if "family" in options else 0.8
    assert abs(found["mean"] - truth) < 4 * found["sd"]
    with pytest.raises(ValueError, match=r"wave\(\) can only be added"):
        cr.fit("y ~ z:wave(x)", table)


@dataclass
class Place(State):
    z: np.ndarray


@dataclass
class RandomWalk(Kernel):
    """It borrows the density of the kernel that it stands in for."""

    transport: object
    rows: object
    schedule = Schedule(chains=8, warmup=200, draws=500)

    def start(self, rng, chains):
        return Place(rng.normal(size=(chains, self.transport.dimension)))

    def step(self, rng, state, tuning):
        size = tuning.step_size("walk", start=0.01, most=5.0)
        z = state.z + size.value * rng.normal(size=state.z.shape)
        here, there = (self.transport.log_density(self.rows, at) for at in (state.z, z))
        size.update(acceptance(there - here), 0.3)
        return Place(np.where(accepts(there - here, rng)[:, None], z, state.z)), Info()

    def position(self, state):
        return state.z


def test_a_kernel_is_warmed_up_extended_and_diagnosed(rng, monkeypatch):
    X = rng.normal(size=(40, 2))
    y = X[:, 0] + rng.logistic(size=40) > 0
    model = cr.LinearClassifier(prior=cr.Normal(scale=2), warmup=200, random_state=0)
    usual = model.fit(X, y).to_datatree()["posterior"]["coef"].values
    about = SplitHMC.about
    monkeypatch.setattr(SplitHMC, "about", lambda *a: RandomWalk(about(*a).transport, a[1]))
    walked = model.fit(X, y).to_datatree()["posterior"]["coef"].values

    assert model.diagnostics_.ok
    assert model.diagnostics_.divergences is None
    usual, walked = (draws.reshape(*draws.shape[:2], -1) for draws in (usual, walked))
    error = np.sqrt(sum(d.var(axis=(0, 1)) / ess_of_mean(d) for d in (usual, walked)))
    assert (np.abs(usual.mean(axis=(0, 1)) - walked.mean(axis=(0, 1))) < 4 * error).all()
