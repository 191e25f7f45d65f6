import numpy as np
import pytest
from arviz_stats.base import array_stats
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats

import credibly as cr
from credibly.model.families import FAMILIES
from credibly.posterior.convergence import convergence
from credibly.posterior.mixtures import CAP, HIGHEST_CAP, DrawMixture

SCIPY = {
    "gaussian": lambda eta, scale, shape: stats.norm(eta, scale),
    "student_t": lambda eta, scale, shape: stats.t(shape, eta, scale),
    "gamma": lambda eta, scale, shape: stats.gamma(shape, scale=np.exp(eta) / shape),
    "poisson": lambda eta, scale, shape: stats.poisson(np.exp(eta)),
    "negative_binomial": lambda eta, scale, shape: stats.nbinom(
        shape, shape / (shape + np.exp(eta))
    ),
}


@pytest.mark.parametrize("name", SCIPY)
@given(seed=st.integers(0, 2**32 - 1), spread=st.floats(0.01, 3), q=st.floats(1e-4, 1 - 1e-4))
def test_mixtures_of_draws_match_scipy(name, seed, spread, q):
    rng = np.random.default_rng(seed)
    eta, scale = rng.normal(1, spread, (4, 9)), np.exp(rng.normal(-2, spread, (4, 9)))
    shape = 2.5 + rng.exponential(5, 9)
    params = {"eta": eta, "noise_scale": scale} | {s.name: shape for s in FAMILIES[name].shapes}
    mixture, parts = DrawMixture(FAMILIES[name], params), SCIPY[name](eta, scale, shape)
    y = mixture.quantile(np.full(4, q))

    def cdf(at):
        return parts.cdf(at[:, None]).mean(axis=1)

    if mixture.discrete:
        assert ((cdf(y - 1) < q + 1e-12) & (cdf(y) >= q - 1e-12)).all()
    else:
        np.testing.assert_allclose(cdf(y), q, atol=1e-8)
    density = (parts.pmf if mixture.discrete else parts.pdf)(y[:, None]).mean(axis=1)
    np.testing.assert_allclose(np.exp(mixture.logpdf(y)), density, rtol=1e-7)
    cap = HIGHEST_CAP if mixture.discrete else CAP
    if FAMILIES[name].grows_exponentially and np.ptp(eta, axis=1).max() > np.log(cap):
        return  # its moments may then be capped
    variance = parts.var().mean(axis=1) + parts.mean().var(axis=1)
    np.testing.assert_allclose(mixture.model_variance() + mixture.noise_variance(), variance)


def test_arguments_broadcast_as_in_scipy(rng):
    X = rng.normal(size=(30, 2))
    found = cr.LinearRegressor().fit(X, X[:, 0] + rng.normal(size=30)).predict_dist(X[:3])

    assert found.cdf(np.zeros((5, 1))).shape == found.rvs(5).shape == (5, 3)
    assert found.rvs().shape == found.logpdf(0).shape == (3,)
    np.testing.assert_array_equal(found.ppf([0, 1, 2]), [-np.inf, np.inf, np.nan])
    np.testing.assert_allclose(np.hypot(found.model_std(), found.noise_std()), found.std())
    assert stats.kstest(found.cdf(found.rvs(1000, random_state=0)).ravel(), "uniform").pvalue > 1e-3
    with pytest.raises(ValueError, match="between 0 and 1"):
        found.interval(90)


@pytest.mark.parametrize("memory", [-0.5, 0.0, 0.9])
def test_convergence_matches_arviz(rng, memory):
    draws = signal.lfilter([1], [1, -memory], rng.standard_t(3, (4, 600, 6)), axis=1)
    draws[0, :, 0] += 2
    draws[1, :, 1] *= 3
    draws[:, :, 2] = draws[:, :, 2].round()
    found, axes = convergence(draws), {"chain_axis": 0, "draw_axis": 1}

    np.testing.assert_allclose(found.r_hat, array_stats.rhat(draws, **axes), rtol=1e-4)
    np.testing.assert_allclose(found.ess_bulk, array_stats.ess(draws, **axes), rtol=0.02)
    tail = array_stats.ess(draws, method="tail", prob=(0.05, 0.95), **axes)
    np.testing.assert_allclose(found.ess_tail, tail, rtol=0.02)
