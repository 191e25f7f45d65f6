"""Moves that are conditional on the coefficients, or that scale them."""

import math
from collections.abc import Callable

import numpy as np

from credibly.inference.shrinkage.hierarchy import Hierarchy, State, normal_terms
from credibly.inference.shrinkage.walk import Walk, accepts

LATTICE = 24

Evaluate = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


def refresh_locals(hierarchy: Hierarchy, state: State, rng: np.random.Generator) -> None:
    """Every local scale given its coefficient, twice.

    The first proposal is the Gibbs step of Makalic & Schmidt (2016), exact but for the slab. The
    second is from the prior, and frees a scale that has gone far beyond the slab.
    """
    squares, local = state.coef[:, hierarchy.shrunk] ** 2, state.local
    tau, slab = hierarchy.tau_squared(state.scalars), hierarchy.slab_precision(state.scalars)
    first, second = rng.standard_exponential((2, *local.shape))
    proposed = (first / (1 / tau + 1 / local) + squares / 2) / second
    gain = (1 + proposed * slab) / (1 + local * slab)
    local = np.where(accepts(0.5 * np.log(gain), rng), proposed, local)
    proposed = tau * np.tan(math.pi / 2 * rng.random(local.shape)) ** 2
    before, after = 1 / local + slab, 1 / proposed + slab
    taken = accepts(0.5 * (np.log(after / before) - squares * (after - before)), rng)
    state.local = np.where(taken, proposed, local)


def refresh_global(hierarchy: Hierarchy, state: State, rng: np.random.Generator) -> None:
    """τ with the local scales held; then with each λ held, which suits weights at the slab."""
    count, index, local = hierarchy.count, hierarchy.own, state.local[:, None]
    shifts, prior = _lattice(hierarchy, state, math.sqrt(2 / count), rng)
    taus = hierarchy.tau_squared(state.scalars) * np.exp(2 * shifts)
    density = prior + count * shifts - np.log(local + taus[:, :, None]).sum(axis=2)
    state.scalars[:, index] += _chosen(shifts, density, rng)
    if hierarchy.weights.slab:
        shifts, prior = _lattice(hierarchy, state, 0.3, rng)
        precisions = np.exp(-2 * shifts)[:, :, None] / local
        precisions += np.reshape(hierarchy.slab_precision(state.scalars), (-1, 1, 1))
        terms = np.log(precisions) - precisions * state.coef[:, None, hierarchy.shrunk] ** 2
        shift = _chosen(shifts, prior + 0.5 * terms.sum(axis=2), rng)
        state.scalars[:, index] += shift
        state.local *= np.exp(2 * shift)[:, None]


def _lattice(
    hierarchy: Hierarchy, state: State, spacing: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spaced shifts of log τ, with 0 at a random place among them, and τ's prior there."""
    chains = len(state.scalars)
    shifts = spacing * (np.arange(LATTICE) - np.floor(LATTICE * rng.random((chains, 1))))
    shifts *= 0.7 + 0.6 * rng.random()
    scalars = state.scalars.repeat(LATTICE, axis=0)
    scalars[:, hierarchy.own] += shifts.ravel()
    return shifts, hierarchy.of_scalars(scalars, hierarchy.own).reshape(chains, -1)


def _chosen(shifts: np.ndarray, log_density: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    best = (log_density + rng.gumbel(size=shifts.shape)).argmax(axis=1)
    return shifts[np.arange(len(best)), best]


def move_gaussian_noise(
    hierarchy: Hierarchy, state: State, squares: np.ndarray, rows: float, walk: Walk
) -> None:
    """σ given the sum of squared residuals: a draw from the likelihood, then a random step."""
    rng, scalars = walk.rng, state.scalars.copy()
    current = _given_noise(hierarchy, state, scalars)
    scalars[:, 0] = 0.5 * np.log(squares / rng.chisquare(rows, len(squares)))
    value = _given_noise(hierarchy, state, scalars)
    taken = accepts(value - current, rng)
    state.scalars[taken] = scalars[taken]
    current, before, step = (
        np.where(taken, value, current),
        state.scalars[:, 0],
        walk.steps(len(taken)),
    )
    scalars[:, 0] = before + step
    gain = -rows * step - 0.5 * squares * np.exp(-2 * before) * np.expm1(-2 * step)
    taken = walk.accepts(gain + _given_noise(hierarchy, state, scalars) - current)
    state.scalars[taken] = scalars[taken]


def move_own(
    hierarchy: Hierarchy, state: State, evaluate: Evaluate, index: int, walk: Walk
) -> None:
    """One of the likelihood's scalars."""
    proposed = state.copy()
    proposed.scalars[:, index] += walk.steps(len(state.scalars))
    proposed.value, proposed.pull = evaluate(proposed.coef, proposed.scalars)
    before, after = (s.value + _given_noise(hierarchy, s, s.scalars) for s in (state, proposed))
    state.take(proposed, walk.accepts(after - before))


def dilate(hierarchy: Hierarchy, state: State, evaluate: Evaluate, walk: Walk) -> None:
    """Multiply the coefficients and every learnt scale by one factor.

    Where classes are nearly separated, the rows fix the coefficients' direction, and hardly their
    length.
    """
    proposed, step = state.copy(), walk.steps(len(state.scalars))
    proposed.coef *= np.exp(step)[:, None]
    proposed.local *= np.exp(2 * step)[:, None]
    proposed.scalars[:, hierarchy.own :] += step[:, None]
    proposed.value, proposed.pull = evaluate(proposed.coef, proposed.scalars)
    before, after = (
        s.value
        + hierarchy.of_scalars(s.scalars)
        + normal_terms(s.coef, hierarchy.variances(s)).sum(axis=1)
        for s in (state, proposed)
    )
    state.take(proposed, walk.accepts(after - before + hierarchy.size * step))


def stretch(hierarchy: Hierarchy, state: State, evaluate: Evaluate, walk: Walk) -> None:
    """Move τ with each λ and each weight's standard score held. Unlike `dilate`, it leaves alone
    the weights that have reached the slab."""
    proposed, step, index = state.copy(), walk.steps(len(state.scalars)), hierarchy.own
    proposed.local *= np.exp(2 * step)[:, None]
    proposed.scalars[:, index] += step
    before, after = (hierarchy.slabbed(s.local, s.scalars) for s in (state, proposed))
    proposed.coef[:, hierarchy.shrunk] *= np.sqrt(after / before)
    proposed.value, proposed.pull = evaluate(proposed.coef, proposed.scalars)
    before, after = (s.value + hierarchy.of_scalars(s.scalars, index) for s in (state, proposed))
    state.take(proposed, walk.accepts(after - before))


def _given_noise(hierarchy: Hierarchy, state: State, scalars: np.ndarray) -> np.ndarray:
    """The prior's terms that hold the likelihood's scalars. σ reaches the weights by the slab."""
    variances = hierarchy.slabbed(state.local, scalars)
    weights = normal_terms(state.coef[:, hierarchy.shrunk], variances).sum(axis=1)
    return weights + hierarchy.of_scalars(scalars)
