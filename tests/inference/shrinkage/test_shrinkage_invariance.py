"""Geweke's test, as in `glm.test_invariance`, for each kind of chain under the horseshoe."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from credibly.inference.glm.coordinates import Arrays
from credibly.inference.glm.problem import Problem
from credibly.inference.shrinkage import centred, general, global_scale, hamiltonian, sweep
from credibly.inference.shrinkage.gaussian import GaussianChains
from credibly.inference.shrinkage.general import GeneralChains
from credibly.inference.shrinkage.hierarchy import Hierarchy, State, normal_terms
from credibly.inference.shrinkage.marginal import SINGLE_SIGNAL, Columns, Marginal, log_density
from credibly.inference.shrinkage.polya_gamma import PolyaGammaChains, polya_gamma
from credibly.model.families import family_named
from credibly.model.linear.groups import spread_prior
from credibly.model.linear.prior import LinearPrior
from credibly.model.linear.scales import Scales
from credibly.model.priors import Horseshoe, InverseGamma, Normal, noise_quantile

# name: chains, family, classes, the levels of each grouping, columns, slab
KINDS = {
    "gaussian": (GaussianChains, "gaussian", 0, (), 3, None),
    "grouped gaussian with a slab": (GaussianChains, "gaussian", 0, (3,), 4, 1.0),
    "wide gaussian": (GaussianChains, "gaussian", 0, (), 70, 3.0),
    "wide logistic": (PolyaGammaChains, None, 2, (), 14, 2.0),
    "logistic": (GeneralChains, None, 2, (), 3, 2.0),
    "wide grouped softmax": (GeneralChains, None, 3, (2,), 8, 2.0),
    "student_t": (GeneralChains, "student_t", 0, (), 3, 2.0),
    "negative_binomial": (GeneralChains, "negative_binomial", 0, (), 3, 0.5),
}
ROWS, CHAINS, WIDE = 10, 8, 0.7


def make(kind, rng):
    """The first column is not shrunk."""
    _, family, classes, levels, width, slab = KINDS[kind]
    noisy, ones = family in ("gaussian", "student_t"), np.ones(width)
    names = tuple(f"x{j}" for j in range(width))
    scales = Scales(names, names, ones > 0, 0 * ones, ones, ones, 0.0, 1.0, noisy)
    prior = Horseshoe(global_scale=1.5 / width, slab_scale=slab, columns=names[1:])
    priors = LinearPrior.of(
        scales, prior, Normal(0, 1), True, InverseGamma(3, 2) if noisy else None
    )
    priors = replace(priors, weights=replace(priors.weights, wide=WIDE))
    groups = tuple(rng.integers(0, size, ROWS) for size in levels)
    arrays = Arrays(rng.normal(size=(ROWS, width)), None, None, np.zeros(ROWS), groups)
    return Problem(priors, family, classes, levels, ROWS), arrays


def simulate(problem, arrays, rng):
    """Written from the model's definition, not from the densities that the sampler uses."""
    weights, contrasts = problem.priors.weights, problem.likelihood.contrasts
    outputs, width = len(contrasts), arrays.matrix.shape[1]
    sigma = np.sqrt(2 / rng.gamma(3)) if problem.priors.scales.has_noise else 1.0
    shape = 2 + rng.gamma(2, 10) if problem.family == "student_t" else rng.exponential() ** -2
    tau = weights.global_scale * abs(rng.standard_cauchy())
    v = (tau * rng.standard_cauchy((width - 1, outputs))) ** 2
    sd = sigma * np.sqrt(weights.slab**2 * v / (weights.slab**2 + v) if weights.slab else v)
    spreads = sigma * noise_quantile(spread_prior(problem.family), rng.random(len(problem.levels)))
    shrunk, (level, first) = rng.normal(0, sd), rng.normal(0, [[1], [WIDE]], (2, outputs))
    effects = [rng.normal(0, s, (k, outputs)) for s, k in zip(spreads, problem.levels, strict=True)]
    eta = level + arrays.matrix @ np.vstack([first, shrunk])
    eta += sum(a[codes] for a, codes in zip(effects, arrays.groups, strict=True))
    if problem.family:
        y = family_named(problem.family).sample(rng, eta[:, 0], sigma, shape)
    elif outputs == 1:
        y = (rng.logistic(size=ROWS) < eta[:, 0]).astype(int)
    else:
        y = (eta + rng.gumbel(size=eta.shape)).argmax(axis=1)
    named = dict.fromkeys(("degrees_of_freedom", "concentration"), np.array([shape]))
    named |= {"noise_scale": np.array([sigma]), "global_scale": np.array([tau])}
    coef = np.append(np.vstack([level, first, *effects]) @ contrasts, shrunk)
    return (coef[None], sigma**2 * v.reshape(1, -1), problem.unnamed(named, spreads[None])), y


def whole_steps(chains):
    chains.advance(3, 1)


# Alone, so that no other move can mend a fault.
def glides(chains):
    chains.angle = 1.2
    for _ in range(5):
        chains._glide(chains._marginal())


def jumps(chains):
    for _ in range(5):
        chains._jump(chains._marginal(), 10 ** chains.rng.uniform(0, 2.5, (CHAINS, 1)), None)


def sweeps(chains):
    marginal = chains._marginal()
    chains.sweep(chains.state, marginal)
    chains.state.coef = marginal.draw(chains.rng)


def reflections(chains):
    walk = chains.walks["global"]
    for _ in range(5):
        global_scale.reflect_global(chains.hierarchy, chains.state, chains._marginal(), 0.3, walk)
    chains.state.coef = chains._marginal().draw(chains.rng)


def least_p_value(kind, replicates, move=whole_steps):
    """Of the tests that each statistic is as likely to rise as to fall, times their number."""
    rng = np.random.default_rng(0)
    problem, arrays = make(kind, rng)
    hierarchy, changes = Hierarchy(problem), []
    # The surrogate is taken here, far from the truth, so that the Metropolis tests have work to do.
    start = [*rng.normal(0, 0.7, problem.latent.size), *(s.start for s in problem.latent.scalars)]

    def figures(state, rows):
        return np.column_stack(
            [
                state.scalars,
                state.scalars**2,
                state.coef[:, [0, -1]] ** 2,
                state.local.max(axis=1),
                np.log(state.local).mean(axis=1) - 2 * state.scalars[:, hierarchy.own],
                (state.coef**2 / hierarchy.variances(state)).sum(axis=1),
                normal_terms(state.coef, hierarchy.variances(state)).sum(axis=1),
                rows.values(hierarchy.theta(state.coef), state.scalars[:, : hierarchy.own]),
            ]
        )

    for _ in range(replicates):
        truth, y = simulate(problem, arrays, rng)
        rows = problem.coordinates.rows(arrays._replace(y=y))
        chains = KINDS[kind][0](problem, rows, start, CHAINS, rng)
        chains.warm_up(0)
        chains.sweep.shares = rng.uniform(0.1, 0.5, hierarchy.count)
        state = State(*(part.repeat(CHAINS, axis=0) for part in truth), *np.zeros((2, CHAINS)))
        if isinstance(chains, GeneralChains):
            state.value, state.pull = chains.surrogate.evaluate(state.coef, state.scalars)
        before, chains.state = figures(state, rows), state
        with np.errstate(all="ignore"):
            move(chains)
        change = figures(chains.state, rows) - before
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
        ("wide grouped softmax", glides),
        ("wide grouped softmax", jumps),
        ("wide gaussian", reflections),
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
    return 3 * coef @ chains.columns.root.T


@pytest.mark.parametrize(
    ("kind", "move", "owner", "name", "broken"),
    [
        ("wide gaussian", sweeps, sweep, "_scan", lambda _, __, bars: list(range(len(bars)))),
        ("grouped gaussian with a slab", whole_steps, centred, "accepts", always),
        ("wide gaussian", reflections, global_scale, "inverse_density", tilted_density),
        ("wide grouped softmax", jumps, general, "accepts", always),
        ("wide grouped softmax", glides, hamiltonian, "accepts", always),
        ("wide logistic", whole_steps, PolyaGammaChains, "_logits", tripled_logits),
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


def test_float32_moves_no_log_density_by_much(rng):
    columns, target = Columns(rng.normal(size=(60, 500))), rng.normal(size=60)
    variances = rng.standard_cauchy((4, 500)) ** 2
    variances *= 0.99 * SINGLE_SIGNAL / (variances @ (columns.root**2).sum(axis=0))[:, None]
    target += columns.root[:, variances[0].argmax()] * variances[0].max() ** 0.5
    single, double = (Marginal(columns, variances, np.ones((4, 1)), target, k) for k in (1, 2))
    assert (single.dtype, double.dtype) == (np.float32, np.float64)
    assert abs(log_density(single.factor)[0] - log_density(double.factor)[0]) < 0.005
