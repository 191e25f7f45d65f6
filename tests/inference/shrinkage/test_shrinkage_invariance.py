"""Geweke's test, as in `glm.test_invariance`, for each kind of chain under the horseshoe."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from credibly.inference.glm.problem import Problem
from credibly.inference.kernel import Tuning
from credibly.inference.shrinkage import (
    auxiliary_gradient,
    centred,
    global_scale,
    hamiltonian,
    sweep,
)
from credibly.inference.shrinkage.auxiliary_gradient import AuxiliaryGradient
from credibly.inference.shrinkage.gaussian import CollapsedGibbs
from credibly.inference.shrinkage.hierarchy import Hierarchy, Shrunk, normal_terms
from credibly.inference.shrinkage.polya_gamma import PolyaGammaGibbs, polya_gamma
from credibly.inference.shrinkage.random_walk import RandomWalk
from credibly.model.priors import Horseshoe, Normal
from credibly.model.priors.scale import scale_quantile
from tests.inference.glm.problems import auxiliary_of, model_of, observed_by, point_of, targets_of

# name: chains, family, classes, the levels of each grouping, columns, slab
KINDS = {
    "gaussian": (CollapsedGibbs, "gaussian", 0, (), 3, None),
    "grouped gaussian with a slab": (CollapsedGibbs, "gaussian", 0, (3,), 4, 1.0),
    "wide gaussian": (CollapsedGibbs, "gaussian", 0, (), 70, 3.0),
    "wide logistic": (PolyaGammaGibbs, None, 2, (), 14, 2.0),
    "logistic": (AuxiliaryGradient, None, 2, (), 3, 2.0),
    "wide grouped softmax": (AuxiliaryGradient, None, 3, (2,), 8, 2.0),
    "student_t": (AuxiliaryGradient, "student_t", 0, (), 3, 2.0),
    "negative_binomial": (AuxiliaryGradient, "negative_binomial", 0, (), 3, 0.5),
}
ROWS, CHAINS, WIDE = 10, 8, 0.7


def make(kind, rng):
    """The first column is not shrunk."""
    _, family, classes, levels, width, slab = KINDS[kind]
    columns = [f"x{j}" for j in range(1, width)]
    prior = Horseshoe(global_scale=1.5 / width, slab_scale=slab, columns=columns)
    model = model_of(family, classes, levels, width, 1, prior, Normal(0, 1))
    local = replace(model.fixed.prior.local, wide=WIDE)
    model = model.with_fixed(prior=replace(model.fixed.prior, local=local))
    return Problem(model, ROWS), observed_by(model, rng.normal(size=(ROWS, width)), None, rng)


def simulate(problem, arrays, rng):
    """Written from the model's definition, not from the densities that the sampler uses."""
    model, prior, contrasts = (
        problem.model,
        problem.model.fixed.prior,
        problem.model.family.contrasts,
    )
    outputs, width, slab = len(contrasts), len(prior.mean), prior.local.slab
    sigma, auxiliary = auxiliary_of(model.family, rng)
    scales = {"coef": prior.scale.scale * abs(rng.standard_cauchy())}
    v = (scales["coef"] * rng.standard_cauchy((width - 1, outputs))) ** 2
    sd = sigma * np.sqrt(slab**2 * v / (slab**2 + v) if slab else v)
    shrunk, (intercept, first) = rng.normal(0, sd), rng.normal(0, [[1], [WIDE]], (2, outputs))
    drawn = {"intercept": intercept[:, None], "coef": np.vstack([first, shrunk]).T}
    for term in model.others:
        scales[term.key] = scale_quantile(term.prior.scale, rng.random())
        drawn[term.key] = rng.normal(0, sigma * scales[term.key], (outputs, len(term.levels)))
    eta = sum(values @ arrays.matrices[key].T for key, values in drawn.items())
    plain = np.vstack([intercept, first, *(drawn[term.key].T for term in model.others)])
    hyper = point_of(problem, drawn, auxiliary, scales)[:, problem.latent.size :]
    truth = np.append(plain @ contrasts, shrunk)[None], sigma**2 * v.reshape(1, -1), hyper
    return truth, targets_of(model.family, eta, auxiliary, rng)


def whole_steps(kernel, rng, state, tuning):
    for _ in range(3):
        kernel._move(rng, state, tuning)


# Alone, so that no other move can mend a fault.
def trajectories(kernel, rng, state, tuning):
    tuning.step_size("hmc", 1.2, 2)
    for _ in range(5):
        kernel._hamiltonian(rng, state, tuning, kernel._marginal(state, rng))


def auxiliary_moves(kernel, rng, state, tuning):
    for _ in range(5):
        delta = 10 ** -rng.uniform(0, 2.5, (CHAINS, 1))
        kernel._auxiliary(rng, state, tuning, kernel._marginal(state, rng), delta)


def sweeps(kernel, rng, state, tuning):
    marginal = kernel._marginal(state, rng)
    kernel.sweep(state, marginal, rng)
    state.coef = marginal.draw(rng)


def walks(kernel, rng, state, tuning):
    for _ in range(5):
        walk, marginal = RandomWalk.of("global", tuning, rng), kernel._marginal(state, rng)
        global_scale.move_global_scale(kernel.hierarchy, state, marginal, 0.3, rng, walk)
    state.coef = kernel._marginal(state, rng).draw(rng)


def overrelaxations(kernel, rng, state, tuning):
    for _ in range(5):
        marginal = kernel._marginal(state, rng)
        global_scale.move_global_scale(kernel.hierarchy, state, marginal, 0.3, rng, None)
    state.coef = kernel._marginal(state, rng).draw(rng)


def least_p_value(kind, replicates, move=whole_steps):
    """Of the tests that each statistic is as likely to rise as to fall, times their number."""
    rng = np.random.default_rng(0)
    problem, arrays = make(kind, rng)
    hierarchy, changes = Hierarchy(problem), []
    # The surrogate is taken here, far from the truth, so that the Metropolis tests have work to do.
    start = [*rng.normal(0, 0.7, problem.latent.size), *problem.latent.start]

    def figures(state, rows):
        return np.column_stack(
            [
                state.hyper,
                state.hyper**2,
                state.coef[:, [0, -1]] ** 2,
                state.local.max(axis=1),
                np.log(state.local).mean(axis=1) - 2 * state.hyper[:, hierarchy.auxiliary],
                (state.coef**2 / hierarchy.variances(state)).sum(axis=1),
                normal_terms(state.coef, hierarchy.variances(state)).sum(axis=1),
                rows.values(hierarchy.theta(state.coef), state.hyper[:, : hierarchy.auxiliary]),
            ]
        )

    for _ in range(replicates):
        truth, y = simulate(problem, arrays, rng)
        rows = problem.coordinates.rows(arrays._replace(y=y))
        kernel, tuning = KINDS[kind][0](problem, rows, start), Tuning()
        tuning.adapting = False
        coef, local, hyper = (part.repeat(CHAINS, axis=0) for part in truth)
        with np.errstate(all="ignore"):
            kernel.start(rng, CHAINS)
            kernel.sweep.shares = rng.uniform(0.1, 0.5, hierarchy.count)
            state = Shrunk(coef, local, hyper, *kernel.evaluate(coef, hyper))
            before = figures(state, rows)
            move(kernel, rng, state, tuning)
        change = figures(state, rows) - before
        changes.append((np.sign(change) * (np.abs(change) > 1e-9)).mean(axis=0))
    assert np.abs(changes).mean(axis=0).max() > 0.1, "the chains must move"
    moving = np.array(changes)[:, np.any(changes, axis=0)]
    return stats.ttest_1samp(moving, 0).pvalue.min() * moving.shape[1]


@pytest.mark.parametrize("replicates", [100, pytest.param(1000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_chain(kind, replicates):
    assert least_p_value(kind, replicates) > 1e-3


@pytest.mark.parametrize("replicates", [100, pytest.param(1000, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("kind", "move"),
    [
        ("wide grouped softmax", trajectories),
        ("wide grouped softmax", auxiliary_moves),
        ("wide gaussian", overrelaxations),
        ("wide gaussian", walks),
        ("wide gaussian", sweeps),
    ],
)
def test_moves_alone(kind, move, replicates):
    assert least_p_value(kind, replicates, move) > 1e-3


def always(log_ratio, rng):
    return np.isfinite(log_ratio)


def tilted_density(variances, room, tau):
    return np.sqrt(room) * (variances + tau * room) ** 0.98


def tripled_logits(chains, coef):
    return 3 * coef @ chains.root.T


@pytest.mark.parametrize(
    ("kind", "move", "owner", "name", "broken"),
    [
        ("wide gaussian", sweeps, sweep, "_scan", lambda _, __, bars: list(range(len(bars)))),
        ("grouped gaussian with a slab", whole_steps, centred, "accepts", always),
        ("wide gaussian", overrelaxations, global_scale, "inverse_density", tilted_density),
        ("wide grouped softmax", auxiliary_moves, auxiliary_gradient, "accepts", always),
        ("wide grouped softmax", trajectories, hamiltonian, "accepts", always),
        ("wide logistic", whole_steps, PolyaGammaGibbs, "_logits", tripled_logits),
    ],
)
def test_a_broken_move_fails(kind, move, owner, name, broken, monkeypatch):
    monkeypatch.setattr(owner, name, broken)
    assert least_p_value(kind, 100, move) < 1e-3


@pytest.mark.parametrize("tilt", [0, 1, 8, 150])
def test_polya_gamma_variables_have_their_laplace_transform(tilt, rng):
    shapes = np.array([0.3, 1, 40])
    draws = polya_gamma(shapes, np.full((20_000, 3), float(tilt)), rng)
    for rate in np.array([[0.3], [3]]) / draws.mean(axis=0):
        expected = (np.cosh(tilt / 2) / np.cosh(np.sqrt(tilt**2 / 4 + rate / 2))) ** shapes
        found = np.exp(-rate * draws)
        assert (np.abs(found.mean(axis=0) - expected) < 4 * found.std(axis=0) / 20_000**0.5).all()
