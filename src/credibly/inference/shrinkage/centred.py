"""Moves that are conditional on the coefficients, or that scale them."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from credibly.inference.kernel import accepts, next_log_noise
from credibly.inference.shrinkage.hierarchy import Hierarchy, Shrunk, normal_terms
from credibly.inference.shrinkage.random_walk import RandomWalk

LATTICE = 24  # values of log τ, among which one is drawn

Evaluate = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


def refresh_locals(hierarchy: Hierarchy, state: Shrunk, rng: np.random.Generator) -> None:
    """Every local scale given its coefficient, twice.

    The first proposal is the Gibbs step of Makalic & Schmidt (2016), exact but for the slab. The
    second is from the prior, and frees a scale that has gone far beyond the slab.
    """
    squares, local = state.coef[:, hierarchy.shrunk] ** 2, state.local
    tau, slab = hierarchy.tau_squared(state.hyper), hierarchy.slab_precision(state.hyper)
    first, second = rng.standard_exponential((2, *local.shape))
    proposed = (first / (1 / tau + 1 / local) + squares / 2) / second
    gain = (1 + proposed * slab) / (1 + local * slab)
    local = np.where(accepts(0.5 * np.log(gain), rng), proposed, local)
    proposed = tau * np.tan(math.pi / 2 * rng.random(local.shape)) ** 2
    before, after = 1 / local + slab, 1 / proposed + slab
    taken = accepts(0.5 * (np.log(after / before) - squares * (after - before)), rng)
    state.local = np.where(taken, proposed, local)


def refresh_global(hierarchy: Hierarchy, state: Shrunk, rng: np.random.Generator) -> None:
    """τ with the local scales held; then with each λ held, which suits weights at the slab."""
    count, index, local = hierarchy.count, hierarchy.auxiliary, state.local[:, None]
    shifts, prior = _lattice(hierarchy, state, math.sqrt(2 / count), rng)
    taus = hierarchy.tau_squared(state.hyper) * np.exp(2 * shifts)
    density = prior + count * shifts - np.log(local + taus[:, :, None]).sum(axis=2)
    state.hyper[:, index] += _chosen(shifts, density, rng)
    if hierarchy.slab:
        shifts, prior = _lattice(hierarchy, state, 0.3, rng)
        precisions = np.exp(-2 * shifts)[:, :, None] / local
        precisions += np.reshape(hierarchy.slab_precision(state.hyper), (-1, 1, 1))
        terms = np.log(precisions) - precisions * state.coef[:, None, hierarchy.shrunk] ** 2
        shift = _chosen(shifts, prior + 0.5 * terms.sum(axis=2), rng)
        state.hyper[:, index] += shift
        state.local *= np.exp(2 * shift)[:, None]


def _lattice(
    hierarchy: Hierarchy, state: Shrunk, spacing: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spaced shifts of log τ, with 0 at a random place among them, and τ's prior there."""
    chains = len(state.hyper)
    shifts = spacing * (np.arange(LATTICE) - np.floor(LATTICE * rng.random((chains, 1))))
    shifts *= 0.7 + 0.6 * rng.random()
    hyper = state.hyper.repeat(LATTICE, axis=0)
    hyper[:, hierarchy.auxiliary] += shifts.ravel()
    return shifts, hierarchy.latent.log_hyperprior(hyper, hierarchy.auxiliary).reshape(chains, -1)


def _chosen(shifts: np.ndarray, log_density: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    best = (log_density + rng.gumbel(size=shifts.shape)).argmax(axis=1)
    return shifts[np.arange(len(best)), best]


def move_gaussian_noise(
    hierarchy: Hierarchy, state: Shrunk, squares: np.ndarray, rows: float, rng: np.random.Generator
) -> None:
    """σ given the sum of squared residuals. It reaches the weights' prior by the slab."""

    def log_prior(log_sigma: np.ndarray) -> np.ndarray:
        hyper = np.column_stack([log_sigma, state.hyper[:, 1:]])
        return _log_prior(hierarchy, replace(state, hyper=hyper))

    state.hyper[:, 0] = next_log_noise(state.hyper[:, 0], squares, rows, log_prior, rng)


def move_auxiliary(
    hierarchy: Hierarchy, state: Shrunk, evaluate: Evaluate, index: int, walk: RandomWalk
) -> None:
    """One of the family's auxiliary parameters."""
    proposed = state.copy()
    proposed.hyper[:, index] += walk.steps(len(state.hyper))
    _metropolis(hierarchy, state, proposed, evaluate, walk)


def rescale(hierarchy: Hierarchy, state: Shrunk, evaluate: Evaluate, walk: RandomWalk) -> None:
    """Multiply the coefficients and every learnt scale by one factor.

    Where classes are nearly separated, the rows fix the coefficients' direction, and hardly their
    length.
    """
    proposed, step = state.copy(), walk.steps(len(state.hyper))
    proposed.coef *= np.exp(step)[:, None]
    proposed.local *= np.exp(2 * step)[:, None]
    proposed.hyper[:, hierarchy.auxiliary :] += step[:, None]
    _metropolis(hierarchy, state, proposed, evaluate, walk, log_jacobian=hierarchy.size * step)


def _metropolis(
    hierarchy: Hierarchy,
    state: Shrunk,
    proposed: Shrunk,
    evaluate: Evaluate,
    walk: RandomWalk,
    log_jacobian: np.ndarray | float = 0.0,
) -> None:
    proposed.log_likelihood, proposed.gradient = evaluate(proposed.coef, proposed.hyper)
    before, after = (s.log_likelihood + _log_prior(hierarchy, s) for s in (state, proposed))
    state.take(proposed, walk.accepts(after - before + log_jacobian))


def _log_prior(hierarchy: Hierarchy, state: Shrunk) -> np.ndarray:
    """Of the coefficients and the hyperparameters. No move that asks for it changes a λ."""
    of_coefficients = normal_terms(state.coef, hierarchy.variances(state)).sum(axis=1)
    return of_coefficients + hierarchy.latent.log_hyperprior(state.hyper)
