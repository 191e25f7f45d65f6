"""Geweke's test: a transition must leave the joint distribution of parameters and rows alone.

Each replicate draws the parameters from the prior and y from the likelihood, which makes the
parameters an exact posterior draw. After some transitions they must still be one.
"""

from functools import partial

import numpy as np
import pytest
from scipy import stats

from credibly.inference.glm import independent, rescaling, split_hmc
from credibly.inference.glm.mode import Mode
from credibly.inference.glm.transport import Transport
from credibly.inference.kernel import Points
from credibly.model.priors.scale import scale_quantile
from tests.inference.glm.problems import KINDS, auxiliary_of, make, point_of, targets_of


def simulate(problem, arrays, rng):
    """Written from the model's definition, not from the densities that the sampler uses."""
    model, outputs = problem.model, problem.model.family.outputs
    sigma, auxiliary = auxiliary_of(model.family, rng)
    light = not model.family.has_noise and model.fixed.prior.scale.scale
    scales = {"coef": abs(light * rng.normal() if light else rng.standard_cauchy())}
    drawn = {"intercept": rng.normal(0.3, 1, (outputs, 1))}
    drawn["coef"] = sigma * scales["coef"] / 4 * rng.normal(size=(outputs, len(model.fixed.labels)))
    for term in model.others:
        scales[term.key] = scale_quantile(term.prior.scale, rng.random())
        drawn[term.key] = rng.normal(0, sigma * scales[term.key], (outputs, len(term.levels)))
    eta = sum(values @ arrays.matrices[key].T for key, values in drawn.items())
    y = targets_of(model.family, eta, auxiliary, rng)
    return point_of(problem, drawn, auxiliary, scales), y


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
        theta, hyper = both[:, : latent.size], both[:, latent.size :]
        figures = np.column_stack(
            [
                hyper,
                hyper**2,
                theta[:, [0, -1]],
                latent.log_prior(theta, hyper),
                rows.values(theta, hyper[:, : latent.auxiliary]),
            ]
        )
        change = figures[1:] - figures[0]
        changes.append((np.sign(change) * (np.abs(change) > 1e-9)).mean(axis=0))
    assert np.abs(changes).mean() > 0.1, "the chains must move"
    moving = np.array(changes)[:, np.any(changes, axis=0)]
    return stats.ttest_1samp(moving, 0).pvalue.min() * moving.shape[1]


def transport_for(latent, rows):
    hyper = latent.start
    mode = Mode(latent, rows.expand(np.zeros(latent.size), hyper[: latent.auxiliary]), hyper)
    return Transport.of(mode, 0.5 * np.eye(len(hyper)))


def by_hmc(latent, rows, points, rng):
    transport = transport_for(latent, rows)

    def gradient(z, value):
        return transport.gradient(rows, z, value)

    state = split_hmc.Point.at(gradient, transport.coordinates(points))
    # Long steps too, on which the Metropolis test matters.
    for _ in range(5):
        state, _ = split_hmc.transition(gradient, state, rng.uniform(0.2, 1.8, (8, 1)), 2, rng)
    return transport.points(state.z)


def by_independent_proposals(latent, rows, points, rng):
    transport, centre = transport_for(latent, rows), np.full(points.shape[1], 0.2)
    log_density = partial(transport.log_density, rows)
    sampler = independent.Independent(None, log_density, centre, len(latent.hyperparameters), 2)
    return transport.points(sampler.leap(rng, Points(transport.coordinates(points)), 5)[0].points)


def by_rescaling(latent, rows, points, rng):
    return rescaling.rescaled(latent, rows, points, 0.7, rng)


@pytest.mark.parametrize("replicates", [150, pytest.param(2000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("kind", KINDS)
def test_split_hmc(kind, replicates):
    assert least_p_value(kind, replicates, by_hmc) > 1e-3


@pytest.mark.parametrize("kind", ["wide logistic", "grouped softmax", "negative_binomial"])
def test_rescaling(kind):
    assert least_p_value(kind, 300, by_rescaling) > 1e-3


@pytest.mark.parametrize(
    ("module", "move"),
    [pytest.param(split_hmc, by_hmc, marks=pytest.mark.slow), (rescaling, by_rescaling)],
)
def test_a_sampler_with_too_lenient_a_metropolis_test_fails(module, move, monkeypatch):
    monkeypatch.setattr(module, "accepts", lambda r, rng: 10 * rng.exponential(size=len(r)) > -r)
    assert least_p_value("grouped softmax", 600, move) < 1e-3


def test_a_sampler_that_forgets_the_jacobian_fails(monkeypatch):
    right = Transport.gradient

    def wrong(self, rows, z, value):
        total, by_z = right(self, rows, z, value)
        precision = self._scaling(z[:, self.latent.size :] @ self.root.T)[1]
        return total + 0.5 * np.log(precision).sum(axis=1), by_z

    monkeypatch.setattr(Transport, "gradient", wrong)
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
        sampler = independent.Independent(None, log_density, np.zeros(1), 0)
        sampler.leap(rng, Points(np.zeros((8, 1))), 500)
        assert sampler.covers == covered
