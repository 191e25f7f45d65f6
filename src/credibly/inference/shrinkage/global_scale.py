"""A move of τ with the coefficients integrated out: the slowest part of a horseshoe chain.

With all variances held, their number pins τ; with all in proportion to τ², the large ones do. So
each is labelled as free with the chance exp(−local/visible), and given the labels, τ moves together
with the free ones: those that the rows can hardly see. The move is reversible.
"""

import numpy as np

from credibly.inference.kernel import accepts
from credibly.inference.shrinkage.collapsed import Line, inverse_density
from credibly.inference.shrinkage.hierarchy import Hierarchy, Shrunk
from credibly.inference.shrinkage.marginal import Marginal, cholesky, diagonal, log_density
from credibly.inference.shrinkage.random_walk import RandomWalk

MOST_CANCELLED = 1e6  # times a visible variance. To take more from M would leave too few digits.
# About the labels' own mode of log τ, in their sds: where the likelihood is measured, and the grid
# to which a parabola takes it.
NODES = np.array([-1.5, 0.0, 1.5])
EDGES = np.linspace(-7, 5, 49)
CELLS = (EDGES[1:] + EDGES[:-1]) / 2
PARABOLA = np.linalg.solve(np.vander(NODES).T, np.vander(CELLS.clip(-3, 3), 3).T)


def move_global_scale(
    hierarchy: Hierarchy,
    state: Shrunk,
    marginal: Marginal,
    visible: np.ndarray,
    rng: np.random.Generator,
    walk: RandomWalk | None,
) -> None:
    """By the `walk`, or else by overrelaxation. That gains more for its time among many local
    scales, and less among few."""
    index, variances = hierarchy.auxiliary, marginal.variances[:, hierarchy.shrunk]
    room, slab = variances / state.local, hierarchy.slab_precision(state.hyper)
    visible = 1 / (1 / visible + 8 * slab)
    is_free = rng.standard_exponential(variances.shape) * visible > state.local
    free, count = variances * is_free, np.count_nonzero(is_free, axis=1)

    def log_prior(shift: np.ndarray) -> np.ndarray:
        """Of τ, of the log variances and of their labels."""
        hyper, added = state.hyper.copy(), free * np.expm1(2 * shift)[:, None]
        hyper[:, index] += shift
        left = room - added * slab
        terms = np.log(inverse_density(variances + added, left, hierarchy.tau_squared(hyper)))
        terms += (free + added) / (left * visible)
        prior = hierarchy.latent.log_hyperprior(hyper, index)
        return prior + (hierarchy.count + count) * shift - terms.sum(axis=1)

    line = Line(marginal, _signal_of(free, hierarchy, marginal, visible), log_prior)
    if walk:
        line.walk(walk)
    else:
        _overrelax(
            line, hierarchy, state, hierarchy.count - count, (free / visible).sum(axis=1), rng
        )
    added = free * np.expm1(2 * line.shift)[:, None]
    variances += added
    state.local = variances / (room - added * slab)
    state.hyper[:, index] += line.shift


def _overrelax(
    line: Line,
    hierarchy: Hierarchy,
    state: Shrunk,
    held: np.ndarray,
    total: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Overrelaxation (Neal 1998): go to the opposite quantile of τ's approximate conditional.

    That covers twice the squared distance of an exact draw, and a Metropolis test makes it exact.
    The labels give a shift s the log density held·s − total·e^(2s), about. The likelihood is taken
    from three factorings, at places that depend on the line and not on where the chain is along it.
    """
    centre = np.where(total > 0, 0.5 * np.log((held + 1) / (2 * total)), np.nan)[:, None]
    sd, index = (2 * held + 2.0) ** -0.5, hierarchy.auxiliary
    places = centre + sd[:, None] * CELLS
    hyper = state.hyper.repeat(len(CELLS), axis=0)
    hyper[:, index] += places.ravel()
    approximation = hierarchy.latent.log_hyperprior(hyper, index).reshape(places.shape)
    approximation += held[:, None] * places - total[:, None] * np.exp(2 * places)
    nodes = (centre + sd[:, None] * NODES).T
    likelihoods = [log_density(cholesky(line.matrix(shift))) for shift in nodes]
    approximation += np.column_stack(likelihoods) @ PARABOLA
    mass = np.exp(approximation - approximation.max(axis=1, keepdims=True)).cumsum(axis=1)
    here, there, jacobian = -centre[:, 0] / sd, np.full(len(sd), np.nan), np.zeros(len(sd))
    for chain in np.flatnonzero((EDGES[0] < here) & (here < EDGES[-1]) & (mass[:, -1] > 0)):
        below = np.append(0, mass[chain])
        there[chain] = np.interp(below[-1] - np.interp(here[chain], EDGES, below), below, EDGES)
        cells = EDGES[1:-1].searchsorted([here[chain], there[chain]])
        jacobian[chain] = approximation[chain, cells[0]] - approximation[chain, cells[1]]
    line.propose((there - here) * sd, lambda log_ratio: accepts(log_ratio + jacobian, rng))


def _signal_of(
    free: np.ndarray, hierarchy: Hierarchy, marginal: Marginal, visible: np.ndarray
) -> np.ndarray:
    """What the `free` variances add to M: if they are most, M less what the others add."""
    others = marginal.variances.copy()
    others[:, hierarchy.shrunk] -= free
    held = np.flatnonzero(others.any(axis=0))
    would_cancel = (others[:, hierarchy.shrunk] / visible).max() > MOST_CANCELLED
    if would_cancel or 2 * len(held) > hierarchy.count:
        return marginal.signal(hierarchy.shrunk, free)
    signal = marginal.matrix - marginal.signal(held, others[:, held])
    diagonal(signal)[:] -= marginal.noise
    signal[:, :, -1] = 0
    return signal
