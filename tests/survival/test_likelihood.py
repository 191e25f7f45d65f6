"""The baseline, intervals, late entry and restricted means, against SciPy and numeric answers."""

import numpy as np
import pytest
from scipy import integrate, stats

from credibly.assess.survival import FollowUp
from credibly.model.families import FAMILIES, Cox, Family
from credibly.model.families.censored import Censored
from credibly.model.families.horizon import Horizon

ROWS, POINTS = 60, 3
COX = Cox((-1.5, -0.5, 0.2, 1.0), ("a", "b"))


def params(family, rng, rows=ROWS):
    """As inference has them."""
    p = {
        name: link.inverse(rng.normal(0, 0.4, (POINTS, 1, 1)), np)
        for name, link in family.links.items()
    }
    return p | {
        "eta": rng.normal(0, 0.5, (POINTS, 1, rows)),
        "stratum": rng.integers(0, 2, rows) * 1.0,
    }


def censoring(y, rng, is_discrete=False):
    sides = rng.integers(-1, 2, len(y)) * 1.0
    width = (sides > 0) * rng.integers(0, 3, len(y)) * (1 if is_discrete else 0.4)
    entry = {} if is_discrete else {"entry": (sides >= 0) * y * rng.choice([0, 0.5], len(y))}
    return {"censored": sides, "width": width, **entry}


def test_without_bends_it_is_the_weibull(rng):
    family, y = Cox((-1.0, 0.3, 2.0)), rng.lognormal(0, 2, ROWS)
    p = {
        "eta": np.array(0.4),
        "shape": np.array(1.7),
        "bend[1]": np.array(0.0),
        "bend[2]": np.array(0.0),
    }
    weibull = stats.weibull_min(1.7, scale=np.exp(0.3 - 0.4 / 1.7))
    assert np.allclose(family.log_prob(y, p), weibull.logpdf(y))
    assert np.allclose(family.log_tail(y, p, -1), weibull.logcdf(y))


def test_density_distribution_and_draws_agree(rng):
    p, y = params(COX, rng), rng.lognormal(0, 1.2, ROWS)
    slopes = (COX.cdf(y * (1 + 1e-6), p) - COX.cdf(y * (1 - 1e-6), p)) / (2e-6 * y)
    assert np.allclose(np.exp(COX.log_prob(y, p)), slopes, atol=1e-8, rtol=1e-5)
    many = {name: np.broadcast_to(own, (POINTS, 200, ROWS)) for name, own in p.items()}
    uniform = COX.cdf(COX.sample(rng, many), many).ravel()
    assert stats.kstest(uniform, "uniform").pvalue > 0.001


@pytest.mark.parametrize("name", ["cox", "weibull", "gaussian", "student_t", "gamma", "poisson"])
def test_intervals_and_late_entry(name, rng):
    base = COX if name == "cox" else FAMILIES[name]
    is_discrete, family = base.support.discrete, Censored(base)
    y = rng.poisson(1.5, ROWS) * 1.0 if is_discrete else rng.lognormal(-0.5, 0.5, ROWS)
    p = params(base, rng) | censoring(y, rng, is_discrete)
    sides, width, entry = p["censored"], p["width"], p.get("entry", 0 * y)
    top = np.where((sides > 0) & (width == 0), 1, base.cdf(y + width, p))
    chance = top - np.where(sides < 0, 0, base.cdf(y - is_discrete, p))
    expected = np.where(sides == 0, base.log_prob(y, p), np.log(chance.clip(1e-300)))
    expected -= np.where(entry > 0, np.log(base.sf(entry, p)), 0)
    assert np.allclose(family.log_prob(y, p), expected, atol=1e-6)
    numeric = Family.gradient(family, y, p)
    for parameter, found in family.gradient(y, p).items():
        assert np.allclose(found, numeric[parameter], atol=1e-4, rtol=1e-4), parameter


def test_an_interval_far_in_either_tail_keeps_its_digits():
    p = {"eta": np.zeros(2), "noise_scale": 1.0, "censored": np.ones(2), "width": np.ones(2)}
    found = Censored(FAMILIES["gaussian"]).log_prob(np.array([-21.0, 20.0]), p)
    assert found == pytest.approx([stats.norm.logsf(20)] * 2)


def test_the_quick_sum_is_that_of_the_rows(rng):
    y, weights, family = rng.lognormal(0, 1, ROWS), rng.random(ROWS), Censored(COX)
    p = params(COX, rng) | {
        "censored": rng.integers(0, 2, ROWS),
        "entry": y * rng.choice([0, 0.5], ROWS),
    }
    assert np.allclose(family.log_likelihood(y, p, weights), family.log_prob(y, p)[:, 0] @ weights)


@pytest.mark.parametrize(("shape", "origin"), [(0.4, 0), (1, 0), (6, 0), (2, 0.5)])
def test_restricted_moments_are_integrals(shape, origin):
    p, horizon = {"eta": np.zeros((1, 1)), "shape": shape}, Horizon(2.0, origin, "time")
    weibull = stats.weibull_min(shape)
    first, second = (
        origin**k
        + integrate.quad(lambda t, k=k: k * t ** (k - 1) * weibull.sf(t), origin, 2)[0]
        / weibull.sf(origin)
        for k in (1, 2)
    )
    assert horizon.mean(FAMILIES["weibull"], p).item() == pytest.approx(first, rel=1e-4)
    assert horizon.variance(FAMILIES["weibull"], p).item() == pytest.approx(
        second - first**2, rel=1e-2
    )


def test_kaplan_meier_and_concordance(rng):
    y, seen = rng.integers(1, 12, 80) * 1.0, rng.random(80) < 0.7
    rows = FollowUp(np.full(80, -np.inf), y, np.where(seen, y, np.inf), np.ones(80))
    curve = stats.ecdf(stats.CensoredData.right_censored(y, ~seen)).sf
    times = np.array([0.5, 3, 7.5])
    assert np.allclose(rows.kaplan_meier(times)[0], curve.evaluate(times))
    predicted = y + rng.normal(0, 4, 80)
    pairs = [
        predicted[j] > predicted[i]
        for i in np.flatnonzero(seen)
        for j in range(80)
        if y[j] > y[i] or (y[j] == y[i] and not seen[j])
    ]
    assert rows.concordance(predicted) == pytest.approx(np.mean(pairs))
