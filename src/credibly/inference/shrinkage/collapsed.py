"""Moves of the hyperparameters with the coefficients integrated out. Each is reversible."""

import numpy as np

from credibly.inference.shrinkage.hierarchy import Hierarchy, Shrunk
from credibly.inference.shrinkage.marginal import Marginal, cholesky, diagonal, log_density
from credibly.inference.shrinkage.random_walk import RandomWalk

TRIES = 2


def move_term_scale(
    hierarchy: Hierarchy, state: Shrunk, marginal: Marginal, term: int, walk: RandomWalk
) -> None:
    """Move the scale of one term's coefficients, such as a grouping's."""
    span, index = hierarchy.scaled_terms[term], hierarchy.auxiliary + 1 + term
    line = marginal.signal(span, np.ones((1, span.stop - span.start)))
    for _ in range(TRIES):
        hyper = state.hyper.copy()
        hyper[:, index] += walk.steps(len(hyper))
        added = np.exp(2 * hyper[:, index]) - np.exp(2 * state.hyper[:, index])
        prior = hierarchy.log_hyperprior(hyper, index) - hierarchy.log_hyperprior(
            state.hyper, index
        )
        taken = _tried(
            marginal, marginal.matrix + added.astype(line.dtype)[:, None, None] * line, prior, walk
        )
        state.hyper[taken] = hyper[taken]
    marginal.variances[:, span] = np.exp(2 * state.hyper[:, index, None])


def move_noise(
    hierarchy: Hierarchy,
    state: Shrunk,
    marginal: Marginal,
    rest: tuple[float, float],
    walk: RandomWalk,
) -> None:
    """Move Gaussian σ, with the variances held. `rest` is the number of rows beyond the
    marginal's, and their sum of squares."""
    variances, tau = marginal.variances[:, hierarchy.shrunk], hierarchy.tau_squared(state.hyper)

    def log_prior(hyper: np.ndarray, noise: np.ndarray, room: np.ndarray) -> np.ndarray:
        others = rest[0] * np.log(noise[:, 0]) + rest[1] / noise[:, 0]
        own = np.log(inverse_density(variances, room, tau)).sum(axis=1)
        return hierarchy.log_hyperprior(hyper, 0) - own - others / 2

    hyper, step, room = state.hyper.copy(), walk.steps(len(tau)), variances / state.local
    hyper[:, 0] += step
    noise, matrix = marginal.noise * np.exp(2 * step)[:, None], marginal.matrix.copy()
    diagonal(matrix)[:] += noise - marginal.noise
    slabs = hierarchy.slab_precision(hyper) - hierarchy.slab_precision(state.hyper)
    left = room - variances * slabs
    prior = log_prior(hyper, noise, left) - log_prior(state.hyper, marginal.noise, room)
    taken = _tried(marginal, matrix, prior, walk)
    state.hyper[taken], marginal.noise[taken] = hyper[taken], noise[taken]
    state.local[taken] = (variances / left)[taken]


def _tried(
    marginal: Marginal, matrix: np.ndarray, prior: np.ndarray, walk: RandomWalk
) -> np.ndarray:
    factor = cholesky(matrix)
    taken = walk.accepts(prior + log_density(factor) - log_density(marginal.factor))
    marginal.take(matrix, factor, taken)
    return taken


def inverse_density(variances: np.ndarray, room: np.ndarray, tau: np.ndarray) -> np.ndarray:
    """The prior density of log v is τ·√v over this, where `room` is 1 − v/slab² and `tau` is τ².

    Beyond the slab it is NaN, which no Metropolis test accepts.
    """
    return np.sqrt(room) * (variances + tau * room)
