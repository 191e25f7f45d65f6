"""Simulation-based calibration (Talts et al. 2018) of the terms for time, and what users read."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.signal import lfilter

import credibly as cr
from credibly.posterior.fit import fit_of
from credibly.posterior.linear.draws import LinearDraws

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::credibly.FitWarning")]
PRIORS = {"prior": cr.Normal(scale=1), "intercept_prior": cr.Normal(scale=1)}
SHORT = {"chains": 8, "warmup": 40, "draws": 24}


@pytest.mark.parametrize(
    ("right", "family", "is_even"),
    [
        ("ar1(t | g) + (1 | g)", "gaussian", True),
        ("trend(t | g)", "gaussian", False),
        ("ar1(t | g)", "bernoulli", False),
        ("ar1(t | g)", "gamma", True),
    ],
)
def test_the_kernel_is_calibrated(right, family, is_even, monkeypatch):
    """With the default priors' unit held at 1, since it would otherwise follow the target."""
    monkeypatch.setattr("credibly.fitting.layout.size_of_eta", lambda *_: 1.0)
    rng = np.random.default_rng(0)
    g, t = np.divmod(np.arange(40), 10)
    table = pd.DataFrame(
        {"g": g, "t": t + (not is_even) * rng.random(40), "x": rng.normal(size=40)}
    )
    options = (
        PRIORS | {"family": family} | ({"noise": cr.HalfNormal(1)} if family == "gaussian" else {})
    )
    formula, some = f"y ~ x + {right}", t % 2 == 0 if family == "bernoulli" else 1 + t
    first = fit_of(cr.fit(formula, table.assign(y=some), method="map", **options))
    rows, ranks = first.encode(first.spec.labelled(table.assign(y=some), None).inputs), []

    def values(posterior):
        path = posterior.coefficients[posterior.model.others[0].key][..., 0, [0, -1]]
        return np.dstack([posterior.parameters()[0], path])

    for seed in range(150):
        rng = np.random.default_rng(seed)
        truth = LinearDraws.from_prior(first.posterior.model, 1, rng)
        y = truth.sample(rows, 1, True, rng, 1)[0]
        if len(set(y)) > 1 and (family != "gamma" or y.min() > 1e-8):  # by y alone: that is no bias
            model = cr.fit(formula, table.assign(y=y), random_state=seed, **options, **SHORT)
            below = (values(fit_of(model).posterior)[:, 7::8] < values(truth)).sum(axis=(0, 1))
            ranks.append((below + rng.random(len(below))) / 25)
    ranks = np.hstack([ranks, 2 * np.abs(np.array(ranks) - 0.5)])
    assert stats.kstest(ranks, "uniform").pvalue.min() * ranks.shape[1] > 0.001


def covers(interval, truth):
    return interval[0] < truth < interval[1]


def assert_nominal(held):
    print(f"covered {np.mean(held):.1%} of {len(held)}")
    assert abs(np.mean(held) - 0.9) < 3 * (0.09 / len(held)) ** 0.5


def test_a_law_s_effect_is_covered():
    held = []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        g, t = np.divmod(np.arange(160), 10)
        error = lfilter([1], [1, -0.8], rng.normal(size=(16, 30)))[:, 20:].ravel()
        table = pd.DataFrame({"g": g, "t": t, "law": 1 * (t >= rng.integers(2, 14, 16)[g])})
        table["y"] = error + 0.5 * rng.normal(size=160)
        model = cr.fit("y ~ law + t + ar1(t | g)", table, random_state=seed, **SHORT)
        held.append(covers(cr.effects(model, table, "law").loc[0, ["lower", "upper"]].tolist(), 0))
    assert_nominal(held)


def test_a_forecast_s_total_is_covered():
    held = []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame({"day": pd.date_range("2021-01-01", periods=230)})
        table["y"] = rng.normal(0, 4, 230).cumsum() + rng.normal(0, 25, 230)
        model = cr.fit("y ~ trend(day)", table[:200], random_state=seed, **SHORT)
        totals = model.sample(table[200:], 400, random_state=seed).sum(axis=1)
        held.append(covers(np.quantile(totals, [0.05, 0.95]), table["y"][200:].sum()))
    assert_nominal(held)
