import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats
from scipy.special import betaln

import credibly as cr

shapes = st.floats(0.05, 50)
runs = st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40)), min_size=1, max_size=5)


@given(shapes, shapes, runs)
def test_beta_binomial_updates_in_any_order(alpha, beta, runs):
    prior = step = cr.BetaBinomial(alpha, beta)
    chained = 0.0
    for wins, losses in reversed(runs):
        chained += step.predictive(wins + losses).logpmf(wins)
        step = step.update(wins, wins + losses)
    wins, losses = np.array(runs).T
    whole = prior.update(wins, wins + losses)

    assert (whole.alpha, whole.beta) == pytest.approx((alpha + wins.sum(), beta + losses.sum()))
    assert whole.posterior.mean() == pytest.approx(step.posterior.mean(), rel=1e-12)
    assert (whole.log_evidence, step.log_evidence) == pytest.approx((chained, chained), abs=1e-9)
    assert prior == cr.BetaBinomial(alpha, beta)


def test_a_uniform_prior_makes_every_count_equally_likely():
    assert cr.BetaBinomial().update(7, 10).log_evidence == pytest.approx(-math.log(11))


@given(st.integers(1, 3000), *[st.floats(-3, 4.5).map(lambda power: 10**power)] * 3)
def test_one_rate_exceeds_another_as_the_finite_sum_says(a, b, c, d):
    i = np.arange(a)
    terms = betaln(c + i, d + b) - np.log(b + i) - betaln(1 + i, b) - betaln(c, d)
    first, second = cr.BetaBinomial(a, b), cr.BetaBinomial(c, d)
    assert first.probability_greater(second) == pytest.approx(np.exp(terms).sum(), abs=1e-9)
    assert second.probability_greater(first) == pytest.approx(1 - np.exp(terms).sum(), abs=1e-9)


def test_an_ab_test_on_a_billion_trials():
    a, b = (cr.BetaBinomial().update(k, 10**9) for k in (30_010_000, 30_000_000))
    gap = (a.posterior.mean() - b.posterior.mean()) / np.hypot(a.posterior.std(), b.posterior.std())
    assert a.probability_greater(b) == pytest.approx(stats.norm.cdf(gap), abs=1e-6)


@given(shapes, shapes, st.lists(st.tuples(st.integers(0, 60), shapes), min_size=1, max_size=5))
def test_gamma_poisson_updates_in_any_order(alpha, beta, runs):
    step, chained = cr.GammaPoisson(alpha, beta), 0.0
    for count, exposure in reversed(runs):
        chained += step.predictive(exposure).logpmf(count)
        step = step.update(count, exposure)
    counts, exposures = np.array(runs).T
    whole = cr.GammaPoisson(alpha, beta).update(counts, exposures)

    assert whole.posterior.mean() == pytest.approx(
        (alpha + counts.sum()) / (beta + exposures.sum())
    )
    assert (whole.log_evidence, step.log_evidence) == pytest.approx((chained, chained), abs=1e-8)


def test_one_event_rate_exceeds_another():
    a, b = cr.GammaPoisson().update([3, 5, 4]), cr.GammaPoisson(2, 0.5).update(20, exposure=9)
    expected, _ = integrate.quad(lambda x: a.posterior.pdf(x) * b.posterior.cdf(x), 0, np.inf)
    assert a.probability_greater(b) == pytest.approx(expected, abs=1e-9)


@given(st.lists(st.lists(st.integers(1, 20), min_size=3, max_size=3), min_size=1, max_size=4))
def test_dirichlet_multinomial_updates_in_any_order(runs):
    step, chained = cr.DirichletMultinomial([0.5, 1, 2]), 0.0
    for counts in reversed(runs):
        chained += step.predictive(sum(counts)).logpmf(counts)
        step = step.update(counts)
    whole = cr.DirichletMultinomial([0.5, 1, 2]).update(runs)

    np.testing.assert_allclose(whole.posterior.mean(), step.alpha / step.alpha.sum())
    assert (whole.log_evidence, step.log_evidence) == pytest.approx((chained, chained), abs=1e-9)


def test_two_outcomes_are_a_beta_binomial():
    a, b = (cr.DirichletMultinomial().update(counts) for counts in ([7, 3], [4, 9]))
    one, two = cr.BetaBinomial().update(7, 10), cr.BetaBinomial().update(4, 13)
    assert a.log_evidence == pytest.approx(one.log_evidence)
    expected = [one.probability_greater(two), two.probability_greater(one)]
    np.testing.assert_allclose(a.probability_greater(b), expected)


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: cr.BetaBinomial(0, 1), "alpha must be positive"),
        (lambda: cr.BetaBinomial().update(5, 3), "5 successes can't come of 3"),
        (lambda: cr.BetaBinomial().update(1.5, 3), "whole numbers"),
        (lambda: cr.BetaBinomial().update([1, 2], [3, 4, 5]), "same length"),
        (lambda: cr.GammaPoisson().update(-1), "whole numbers"),
        (lambda: cr.GammaPoisson().update(1, exposure=0), "exposure must be positive"),
        (lambda: cr.DirichletMultinomial([1, 1]).update([1, 2, 3]), "each of 2 outcomes"),
        (lambda: cr.DirichletMultinomial().posterior, "number of outcomes"),
    ],
)
def test_bad_counts_are_named(action, message):
    with pytest.raises(cr.DataError, match=message):
        action()
