"""Geweke's test: a transition must leave the joint distribution of parameters and rows alone.

Each replicate draws the parameters from the prior and y from the likelihood, which makes the
parameters an exact posterior draw. After some transitions they must still be one.
"""

from functools import partial

import numpy as np
import pytest
from scipy import stats

from credibly.inference.glm import dilation, independent, split_hmc
from credibly.inference.glm.coordinates import Natural
from credibly.inference.glm.mode import Mode
from credibly.inference.glm.transport import Transport
from credibly.model.families import family_named
from credibly.model.linear.groups import spread_prior
from credibly.model.priors import noise_quantile
from tests.inference.glm.problems import KINDS, make


def simulate(problem, arrays, rng):
    """Written from the model's definition, not from the densities that the sampler uses."""
    priors, outputs = problem.priors, len(problem.likelihood.contrasts)
    sigma = np.sqrt(2 / rng.gamma(3)) if priors.scales.has_noise else 1.0
    light = priors.weights.light_scale
    tau = abs(light * rng.normal() if light else rng.standard_cauchy())
    shape = 2 + rng.gamma(2, 10) if problem.family == "student_t" else rng.exponential() ** -2
    spreads = sigma * noise_quantile(spread_prior(problem.family), rng.random(len(problem.levels)))
    weights = sigma * tau / 4 * rng.normal(size=(outputs, arrays.matrix.shape[1]))
    intercept = rng.normal(0.3, 1, outputs)
    effects = [rng.normal(0, s, (outputs, k)) for s, k in zip(spreads, problem.levels, strict=True)]
    eta = intercept[:, None] + weights @ arrays.matrix.T
    eta += sum(a[:, codes] for a, codes in zip(effects, arrays.groups, strict=True))
    if problem.family:
        y = family_named(problem.family).sample(rng, eta[0], sigma, shape)
    elif outputs == 1:
        y = (rng.logistic(size=eta.shape[1]) < eta[0]).astype(int)
    else:
        y = (eta + rng.gumbel(size=eta.shape)).argmax(axis=0)
    level = intercept + weights @ priors.scales.centre
    natural = Natural(level[None], weights[None], np.hstack([eta[:, :0], *effects])[None])
    named = dict.fromkeys(("degrees_of_freedom", "concentration"), np.array([shape]))
    named |= {"noise_scale": np.array([sigma]), "global_scale": np.array([tau])}
    return np.hstack([problem.coordinates.theta(natural), problem.unnamed(named, spreads[None])]), y


def least_p_value(kind, replicates, move):
    """Of the tests that each statistic is as likely to rise as to fall, times their number."""
    rng = np.random.default_rng(0)
    problem, arrays = make(kind, rng)
    latent, changes = problem.latent, []
    for _ in range(replicates):
        before, y = simulate(problem, arrays, rng)
        rows = problem.coordinates.rows(arrays._replace(y=y))
        with np.errstate(all="ignore"):
            both = np.vstack([before, move(latent, rows, np.repeat(before, 8, axis=0), rng)])
        theta, scalars = both[:, : latent.size], both[:, latent.size :]
        figures = np.column_stack(
            [
                scalars,
                scalars**2,
                theta[:, [0, -1]],
                latent.given(theta, scalars)[0],
                rows.values(theta, scalars[:, : latent.own]),
            ]
        )
        change = figures[1:] - figures[0]
        changes.append((np.sign(change) * (np.abs(change) > 1e-9)).mean(axis=0))
    assert np.abs(changes).mean() > 0.1, "the chains must move"
    moving = np.array(changes)[:, np.any(changes, axis=0)]
    return stats.ttest_1samp(moving, 0).pvalue.min() * moving.shape[1]


def transport_for(latent, rows):
    scalars = np.array([scalar.start for scalar in latent.scalars])
    mode = Mode(latent, rows.expand(np.zeros(latent.size), scalars[: latent.own]), scalars)
    return Transport.of(mode, 0.5 * np.eye(len(scalars)))


def by_hmc(latent, rows, points, rng):
    transport = transport_for(latent, rows)

    def slopes(z, value):
        return transport.slopes(rows, z, value)

    state = split_hmc.State.at(slopes, transport.coordinates(points))
    # Long steps too, on which the Metropolis test matters.
    for _ in range(5):
        state, _ = split_hmc.transition(slopes, state, rng.uniform(0.2, 1.8, (8, 1)), 2, rng)
    return transport.points(state.z)


def by_independent_proposals(latent, rows, points, rng):
    transport, centre = transport_for(latent, rows), np.full(points.shape[1], 0.2)
    log_density = partial(transport.log_density, rows)
    sampler = independent.Independent(log_density, centre, len(latent.scalars), rng, steps=2)
    return transport.points(sampler.advance(transport.coordinates(points), 5)[:, -1])


def by_dilation(latent, rows, points, rng):
    return dilation.dilation(latent, rows, points, 0.7, rng)


@pytest.mark.parametrize("replicates", [150, pytest.param(2000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("kind", KINDS)
def test_split_hmc(kind, replicates):
    assert least_p_value(kind, replicates, by_hmc) > 1e-3


@pytest.mark.parametrize("kind", ["wide logistic", "grouped softmax", "negative_binomial"])
def test_dilation(kind):
    assert least_p_value(kind, 300, by_dilation) > 1e-3


@pytest.mark.parametrize(("module", "move"), [(split_hmc, by_hmc), (dilation, by_dilation)])
def test_a_sampler_with_too_lenient_a_metropolis_test_fails(module, move, monkeypatch):
    monkeypatch.setattr(module, "accepted", lambda e, rng: 10 * rng.exponential(size=len(e)) > e)
    assert least_p_value("grouped softmax", 150, move) < 1e-3


def test_a_sampler_that_forgets_the_jacobian_fails(monkeypatch):
    right = Transport.slopes

    def wrong(self, rows, z, value):
        total, gradient = right(self, rows, z, value)
        precision = self._scaling(z[:, self.latent.size :] @ self.root.T)[1]
        return total + 0.5 * np.log(precision).sum(axis=1), gradient

    monkeypatch.setattr(Transport, "slopes", wrong)
    assert least_p_value("logistic", 150, by_hmc) < 1e-3


@pytest.mark.parametrize("replicates", [150, pytest.param(2000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("kind", ["logistic", "crossed gaussian", "student_t"])
def test_independent_proposals(kind, replicates):
    assert least_p_value(kind, replicates, by_independent_proposals) > 1e-3


def test_independent_proposals_that_forget_their_own_density_fail(monkeypatch):
    monkeypatch.setattr(independent.Independent, "_log_weights", lambda s, z: s.log_density(z))
    assert least_p_value("logistic", 300, by_independent_proposals) < 1e-3


def test_independent_proposals_notice_a_tail_that_they_miss(rng):
    def skewed(z):
        return -0.5 * np.where(z[:, 0] > 2, 4 + 0.5 * (z[:, 0] - 2), z[:, 0] ** 2)

    for log_density, covered in ((skewed, False), (lambda z: -0.5 * z[:, 0] ** 2, True)):
        sampler = independent.Independent(log_density, np.zeros(1), 0, rng)
        sampler.advance(np.zeros((8, 1)), 500)
        assert sampler.covers == covered
