"""Moves of the scalars with the coefficients integrated out. Each is reversible."""

import numpy as np

from credibly.inference.shrinkage.hierarchy import Hierarchy, State
from credibly.inference.shrinkage.marginal import Marginal, cholesky, diagonal, log_density
from credibly.inference.shrinkage.walk import Walk

TRIES = 2


def move_spread(
    hierarchy: Hierarchy, state: State, marginal: Marginal, grouping: int, walk: Walk
) -> None:
    """Move the spread of one grouping's effects."""
    span, index = hierarchy.groups[grouping], hierarchy.own + 1 + grouping
    line = marginal.signal(span, np.ones((1, span.stop - span.start)))
    for _ in range(TRIES):
        scalars = state.scalars.copy()
        scalars[:, index] += walk.steps(len(scalars))
        added = np.exp(2 * scalars[:, index]) - np.exp(2 * state.scalars[:, index])
        prior = hierarchy.of_scalars(scalars, index) - hierarchy.of_scalars(state.scalars, index)
        taken = _tried(
            marginal, marginal.matrix + added.astype(line.dtype)[:, None, None] * line, prior, walk
        )
        state.scalars[taken] = scalars[taken]
    marginal.variances[:, span] = np.exp(2 * state.scalars[:, index, None])


def move_noise(
    hierarchy: Hierarchy, state: State, marginal: Marginal, rest: tuple[float, float], walk: Walk
) -> None:
    """Move Gaussian σ, with the variances held. `rest` is the number of rows beyond the
    marginal's, and their sum of squares."""
    variances, tau = marginal.variances[:, hierarchy.shrunk], hierarchy.tau_squared(state.scalars)

    def log_prior(scalars: np.ndarray, noise: np.ndarray, room: np.ndarray) -> np.ndarray:
        others = rest[0] * np.log(noise[:, 0]) + rest[1] / noise[:, 0]
        own = np.log(inverse_density(variances, room, tau)).sum(axis=1)
        return hierarchy.of_scalars(scalars, 0) - own - others / 2

    scalars, step, room = state.scalars.copy(), walk.steps(len(tau)), variances / state.local
    scalars[:, 0] += step
    noise, matrix = marginal.noise * np.exp(2 * step)[:, None], marginal.matrix.copy()
    diagonal(matrix)[:] += noise - marginal.noise
    slabs = hierarchy.slab_precision(scalars) - hierarchy.slab_precision(state.scalars)
    left = room - variances * slabs
    prior = log_prior(scalars, noise, left) - log_prior(state.scalars, marginal.noise, room)
    taken = _tried(marginal, matrix, prior, walk)
    state.scalars[taken], marginal.noise[taken] = scalars[taken], noise[taken]
    state.local[taken] = (variances / left)[taken]


def _tried(marginal: Marginal, matrix: np.ndarray, prior: np.ndarray, walk: Walk) -> np.ndarray:
    factor = cholesky(matrix)
    taken = walk.accepts(prior + log_density(factor) - log_density(marginal.factor))
    marginal.take(matrix, factor, taken)
    return taken


def inverse_density(variances: np.ndarray, room: np.ndarray, tau: np.ndarray) -> np.ndarray:
    """The prior density of log v is τ·√v over this, where `room` is 1 − v/slab² and `tau` is τ².

    Beyond the slab it is NaN, which no Metropolis test accepts.
    """
    return np.sqrt(room) * (variances + tau * room)
