"""Moves of the scalars with the coefficients integrated out. Each is reversible."""

import numpy as np

from credibly.inference.shrinkage.hierarchy import Hierarchy, State
from credibly.inference.shrinkage.marginal import Marginal, cholesky, diagonal, log_density
from credibly.inference.shrinkage.walk import Walk

TRIES = 2
MOST_CANCELLED = 1e6


def move_global(
    hierarchy: Hierarchy, state: State, marginal: Marginal, visible: np.ndarray, walk: Walk
) -> None:
    """Move τ, and with it the variances that the rows can hardly see.

    With all variances held, their number pins τ; with all in proportion to τ², the large ones do.
    So each variance v is labelled as held with the chance v/(v + `visible`), and the move is
    conditional on the labels.
    """
    shrunk, index, rng = hierarchy.shrunk, hierarchy.own, walk.rng
    start, scalars = marginal.variances[:, shrunk].copy(), state.scalars.copy()
    room, slab = start / state.local, hierarchy.slab_precision(scalars)
    visible = 1 / (1 / visible + 8 * slab)
    free = rng.random(start.shape) * (state.local + visible) < visible
    moving, free_count = start * free, free.sum(axis=1)
    base, line = marginal.matrix.copy(), _signal_of(marginal, shrunk, moving)

    def log_prior(shift: np.ndarray) -> np.ndarray:
        scalars[:, index] = state.scalars[:, index] + shift
        added = moving * np.expm1(2 * shift)[:, None]
        variances, left = start + added, room - added * slab
        each = _inverse_density(variances, left, hierarchy.tau_squared(scalars))
        own = np.log(each * (variances / left + visible)).sum(axis=1)
        return (hierarchy.count + free_count) * shift - own + hierarchy.of_scalars(scalars, index)

    shift = np.zeros(len(start))
    current = log_prior(shift) + log_density(marginal.factor)
    for _ in range(TRIES):
        proposed = shift + walk.steps(len(shift))
        prior = log_prior(proposed)
        matrix = base + np.expm1(2 * proposed)[:, None, None] * line
        factor = cholesky(matrix)
        value = prior + log_density(factor)
        taken = walk.accepts(value - current)
        marginal.take(matrix, factor, taken)
        shift, current = np.where(taken, proposed, shift), np.where(taken, value, current)
    added = moving * np.expm1(2 * shift)[:, None]
    marginal.variances[:, shrunk] = start + added
    state.local = (start + added) / (room - added * slab)
    state.scalars[:, index] += shift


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
        taken = _tried(marginal, marginal.matrix + added[:, None, None] * line, prior, walk)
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
        own = np.log(_inverse_density(variances, room, tau)).sum(axis=1)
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


def _inverse_density(variances: np.ndarray, room: np.ndarray, tau: np.ndarray) -> np.ndarray:
    """The prior density of log v is τ·√v over this, where `room` is 1 − v/slab² and `tau` is τ².

    Beyond the slab it is NaN, which no Metropolis test accepts.
    """
    return np.sqrt(room) * (variances + tau * room)


def _signal_of(marginal: Marginal, shrunk: slice, moving: np.ndarray) -> np.ndarray:
    """What the `moving` variances add to M: if they are most, M less what the others add."""
    others = marginal.variances.copy()
    others[:, shrunk] -= moving
    held = np.flatnonzero(others.any(axis=0))
    largest = others[:, shrunk].max() / marginal.noise.min() * len(marginal.columns[0])
    if 2 * len(held) > len(moving[0]) or largest > MOST_CANCELLED:
        return marginal.signal(shrunk, moving)
    signal = marginal.matrix - marginal.signal(held, others[:, held])
    diagonal(signal)[:] -= marginal.noise
    signal[:, :, -1] = 0
    return signal
