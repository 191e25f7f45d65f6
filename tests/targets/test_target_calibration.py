"""Simulation-based calibration (Talts et al. 2018) of each kind of target, with groups."""

import numpy as np
import pytest
from scipy import stats

import credibly as cr
from credibly.model.families.censored import Censored
from tests.targets.kinds import KINDS, simulated

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::credibly.FitWarning")]
ROWS, REPLICATES = 40, 200
X, G = np.resize([-1.0, 1.0], ROWS), np.arange(ROWS) // 8
PRIORS = {"prior": cr.Normal(scale=0.5), "intercept_prior": cr.Normal(scale=0.5)}
PRIORS |= {"group_prior": cr.HalfNormal(0.5)}


def replicate(kind, rng, predictors):
    """A table from the prior, the formula, more arguments, and the truth by the summary's rows."""
    options, (a, b, tau) = KINDS[kind], 0.5 * rng.normal(size=3)
    family, formula, more = options.get("family"), "y ~ x + (1 | g)", {}
    truth, given = {"intercept": a, "x": b, "group_scale[g]": abs(tau)}, {}
    shape = {
        "gamma": "shape",
        "weibull": "shape",
        "beta": "precision",
        "negative_binomial": "concentration",
    }.get(family)
    if shape and predictors:
        noise = truth["noise~intercept"], truth["noise~x"] = 0.5 * rng.normal(size=2)
        given["shape"], formula = np.exp(-noise[0] - noise[1] * X), formula + "; noise ~ x"
    elif shape:
        truth[shape] = given["shape"] = rng.exponential() ** (-1 if family == "weibull" else -2)
    elif family in ("gaussian", "lognormal", "skew_normal") and "se" not in options:
        truth["noise_scale"] = given["sigma"] = abs(rng.normal())
        more["noise"] = cr.HalfNormal(1)
    if kind == "skewed" and predictors:
        skew = truth["skew~intercept"], truth["skew~x"] = 0.5 * rng.normal(size=2)
        given["skew"], formula = 0.99 * np.tanh((skew[0] + skew[1] * X) / 2), formula + "; skew ~ x"
    elif kind == "skewed":
        truth["skew"] = given["skew"] = rng.uniform(-0.99, 0.99)
    if "zeros" in options and predictors:
        zero = truth["zero~intercept"], truth["zero~x"] = 0.5 * rng.normal(size=2)
        given["zero"], formula = zero[0] + zero[1] * X, formula + "; zero ~ x"
    elif "zeros" in options:
        truth["zero~intercept"] = given["zero"] = rng.logistic()
        formula += "; zero ~ 1"
    if kind == "ordinal":
        given["thresholds"] = np.array([-5, 0, 5]) * np.abs(rng.normal(size=3))
        truth |= {f"threshold[{k}|{k + 1}]": t - a for k, t in enumerate(given["thresholds"])}
        del truth["intercept"]
    if predictors:  # the priors that they were drawn from
        more["prior"] = {name: cr.Normal(0, 0.5) for name in truth if name == "x" or "~" in name}
    eta = a + b * X + tau * rng.normal(size=5)[G]
    return simulated(kind, eta, rng, **given).assign(x=X, g=G), formula, more, truth


def smallest_p_value(kind, replicates=REPLICATES, predictors=False):
    ranks = []
    for seed in range(replicates):
        rng = np.random.default_rng(seed)
        table, formula, more, truth = replicate(kind, rng, predictors)
        # Leaving tables out by their y alone does not bias the ranks.
        y = table["y"]
        if (
            y.nunique() < 2
            or y[y != 0].abs().min() < 1e-30
            or (kind == "beta" and y.max() > 1 - 1e-12)
        ):
            continue
        options = KINDS[kind] | PRIORS | more | {"chains": 8, "warmup": 60, "draws": 30}
        try:
            draws = cr.fit(formula, table, random_state=seed, **options)._posterior.traces()
        except cr.DataError:
            continue
        below = [(draws[name][:, 9::10] < value).sum() for name, value in truth.items()]
        ranks.append((below + rng.random(len(truth))) / 25)
    assert len(ranks) > 0.6 * replicates
    ranks = np.hstack([ranks, 2 * np.abs(np.array(ranks) - 0.5)])
    return stats.kstest(ranks, "uniform").pvalue.min() * ranks.shape[1]


@pytest.mark.parametrize("kind", KINDS)
def test_it_is_calibrated(kind):
    assert smallest_p_value(kind) > 0.001


@pytest.mark.parametrize("kind", ["amount hurdle", "inflated", "survival", "skewed"])
def test_it_is_with_predictors_for_other_parameters(kind):
    assert smallest_p_value(kind, predictors=True) > 0.001


def test_taking_censored_rows_as_seen_is_not(monkeypatch):
    for name in ("log_prob", "gradient", "information"):
        monkeypatch.setattr(
            Censored, name, lambda self, *a, name=name: getattr(self.base, name)(*a)
        )
    assert smallest_p_value("tobit", 60) < 0.001
