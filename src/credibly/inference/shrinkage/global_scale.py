"""A move of τ with the coefficients integrated out: the slowest part of a horseshoe chain.

With all variances held, their number pins τ; with all in proportion to τ², the large ones do. So
each is labelled as free with the chance exp(−local/visible), and given the labels, τ moves together
with the free ones: those that the rows can hardly see. The move is reversible.
"""

import numpy as np

from credibly.inference.kernel import accepts
from credibly.inference.shrinkage.collapsed import inverse_density
from credibly.inference.shrinkage.hierarchy import Hierarchy, Shrunk
from credibly.inference.shrinkage.marginal import Marginal, diagonal, log_density, routine
from credibly.inference.shrinkage.random_walk import RandomWalk

MOST_CANCELLED = 1e6
# About the anchor, in units of the labels' own sd of log τ.
ANCHORS = np.array([-1.5, 0.0, 1.5])
EDGES = np.linspace(-7, 5, 49)
CELLS = (EDGES[1:] + EDGES[:-1]) / 2
PARABOLA = np.linalg.solve(np.vander(ANCHORS).T, np.vander(CELLS.clip(-3, 3), 3).T)


def walk_global(
    hierarchy: Hierarchy, state: Shrunk, marginal: Marginal, visible: np.ndarray, walk: RandomWalk
) -> None:
    """A random walk: with few local scales, it gains more for its time than overrelaxation."""
    line, shift = Line(hierarchy, state, marginal, visible, walk.rng), walk.steps(len(state.hyper))
    line.move(shift, walk.accepts(line.log_ratio(shift)))


def overrelax_global(
    hierarchy: Hierarchy,
    state: Shrunk,
    marginal: Marginal,
    visible: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Overrelaxation (Neal 1998): go to the opposite quantile of τ's approximate conditional.

    That covers twice the squared distance of an exact draw, and a Metropolis test makes it exact.
    The approximation is made from three factorings, at places that depend on the line and not on
    where the chain is along it.
    """
    line, index = Line(hierarchy, state, marginal, visible, rng), hierarchy.auxiliary
    held = hierarchy.count - line.free_count
    total = (line.moving / line.visible).sum(axis=1) + 1e-300
    anchor, unit = 0.5 * np.log((held + 1) / (2 * total)), (2 * held + 2.0) ** -0.5
    anchor = np.where(line.free_count > 0, anchor, np.nan)[:, None]
    places = anchor + unit[:, None] * CELLS
    hyper = state.hyper.repeat(len(CELLS), axis=0)
    hyper[:, index] += places.ravel()
    approximation = hierarchy.log_hyperprior(hyper, index).reshape(places.shape)
    approximation += held[:, None] * places - total[:, None] * np.exp(2 * places)
    anchors = (anchor + unit[:, None] * ANCHORS).T
    approximation += np.column_stack([line.log_likelihood(shift) for shift in anchors]) @ PARABOLA
    mass = np.exp(approximation - approximation.max(axis=1, keepdims=True)).cumsum(axis=1)
    here, there, jacobian = -anchor[:, 0] / unit, np.full(len(unit), np.nan), np.zeros(len(unit))
    for chain in np.flatnonzero((EDGES[0] < here) & (here < EDGES[-1]) & (mass[:, -1] > 0)):
        below = np.append(0, mass[chain])
        there[chain] = np.interp(below[-1] - np.interp(here[chain], EDGES, below), below, EDGES)
        cells = EDGES[1:-1].searchsorted([here[chain], there[chain]])
        jacobian[chain] = approximation[chain, cells[0]] - approximation[chain, cells[1]]
    shift = (there - here) * unit
    line.move(shift, accepts(line.log_ratio(shift) + jacobian, rng))


class Line:
    """The states that a shift in log τ reaches, given fresh labels."""

    def __init__(
        self,
        hierarchy: Hierarchy,
        state: Shrunk,
        marginal: Marginal,
        visible: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self.hierarchy, self.state, self.marginal = hierarchy, state, marginal
        self.start = marginal.variances[:, hierarchy.shrunk]
        self.room, self.slab = self.start / state.local, hierarchy.slab_precision(state.hyper)
        self.visible = 1 / (1 / visible + 8 * self.slab)
        free = rng.standard_exponential(self.start.shape) * self.visible > state.local
        self.moving, self.free_count = self.start * free, np.count_nonzero(free, axis=1)
        self.direction = self._signal()

    def log_likelihood(self, shift: np.ndarray) -> np.ndarray:
        self._factor = self._matrix(shift)
        failed = [routine("potrf", own.dtype)(own.T, 1, 0, 1)[1] for own in self._factor]
        return np.where(failed, np.nan, log_density(self._factor))

    def log_ratio(self, shift: np.ndarray) -> np.ndarray:
        here = self._log_prior(0 * shift) + log_density(self.marginal.factor)
        return self._log_prior(shift) + self.log_likelihood(shift) - here

    def move(self, shift: np.ndarray, chains: np.ndarray) -> None:
        """Take those chains to the shift that `log_ratio` last saw."""
        shift = np.where(chains, shift, 0.0)
        added = self.moving * np.expm1(2 * shift)[:, None]
        self.marginal.factor[chains] = self._factor[chains]
        self.marginal.matrix = self._matrix(shift)
        self.start += added
        self.state.local = self.start / (self.room - added * self.slab)
        self.state.hyper[:, self.hierarchy.auxiliary] += shift

    def _matrix(self, shift: np.ndarray) -> np.ndarray:
        matrix = np.expm1(2 * shift).astype(self.marginal.dtype)[:, None, None] * self.direction
        matrix += self.marginal.matrix
        return matrix

    def _log_prior(self, shift: np.ndarray) -> np.ndarray:
        """Of τ, of the log variances and of their labels."""
        hierarchy, hyper = self.hierarchy, self.state.hyper.copy()
        hyper[:, hierarchy.auxiliary] += shift
        added = self.moving * np.expm1(2 * shift)[:, None]
        room = self.room - added * self.slab
        terms = np.log(inverse_density(self.start + added, room, hierarchy.tau_squared(hyper)))
        terms += (self.moving + added) / (room * self.visible)
        prior = hierarchy.log_hyperprior(hyper, hierarchy.auxiliary)
        return prior + (hierarchy.count + self.free_count) * shift - terms.sum(axis=1)

    def _signal(self) -> np.ndarray:
        """What the free variances add to M: if they are most, M less what the others add."""
        marginal, shrunk = self.marginal, self.hierarchy.shrunk
        others = marginal.variances.copy()
        others[:, shrunk] -= self.moving
        held = np.flatnonzero(others.any(axis=0))
        if 2 * len(held) > self.hierarchy.count or (
            (others[:, shrunk] / self.visible).max() > MOST_CANCELLED
        ):
            return marginal.signal(shrunk, self.moving)
        signal = marginal.signal(held, others[:, held])
        np.subtract(marginal.matrix, signal, out=signal)
        diagonal(signal)[:] -= marginal.noise
        signal[:, :, -1] = 0
        return signal
