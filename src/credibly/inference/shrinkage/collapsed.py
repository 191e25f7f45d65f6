"""Moves of the hyperparameters with the coefficients integrated out. Each is reversible."""

from collections.abc import Callable

import numpy as np

from credibly.inference.shrinkage.hierarchy import Hierarchy, Shrunk
from credibly.inference.shrinkage.marginal import Marginal, cholesky, diagonal, log_density
from credibly.inference.shrinkage.random_walk import RandomWalk

TRIES = 2  # along a line, whose direction costs more than a try


class Line:
    """The states that a shift in a log scale reaches, where its square multiplies a `part` of each
    chain's M. Moves along it change M and `shift`; the caller then brings the variances in step."""

    def __init__(
        self, marginal: Marginal, part: np.ndarray, log_prior: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        self.marginal, self.part, self.log_prior = marginal, part, log_prior
        self.shift = np.zeros(len(part))
        self._log_posterior = log_prior(self.shift) + log_density(marginal.factor)

    def matrix(self, shift: np.ndarray) -> np.ndarray:
        growth = np.exp(2 * shift) - np.exp(2 * self.shift)
        matrix = growth[:, None, None] * self.part
        matrix += self.marginal.matrix
        return matrix

    def propose(self, shift: np.ndarray, accepts: Callable[[np.ndarray], np.ndarray]) -> None:
        """`accepts` is given the log ratios of the posterior."""
        matrix = self.matrix(shift)
        factor, marginal = cholesky(matrix), self.marginal
        there = self.log_prior(shift) + log_density(factor)
        for chain in np.flatnonzero(accepts(there - self._log_posterior)):
            marginal.matrix[chain], marginal.factor[chain] = matrix[chain], factor[chain]
            self.shift[chain], self._log_posterior[chain] = shift[chain], there[chain]

    def walk(self, walk: RandomWalk) -> np.ndarray:
        for _ in range(TRIES):
            self.propose(self.shift + walk.steps(len(self.shift)), walk.accepts)
        return self.shift


def move_term_scale(
    hierarchy: Hierarchy, state: Shrunk, marginal: Marginal, term: int, walk: RandomWalk
) -> None:
    """Move the scale of one term's coefficients, such as a grouping's."""
    span, index = hierarchy.scaled_terms[term], hierarchy.auxiliary + 1 + term

    def log_prior(shift: np.ndarray) -> np.ndarray:
        hyper = state.hyper.copy()
        hyper[:, index] += shift
        return hierarchy.latent.log_hyperprior(hyper, index)

    signal = marginal.signal(span, np.ones((1, span.stop - span.start)))
    signal = signal * marginal.variances[:, span.start, None, None]
    state.hyper[:, index] += Line(marginal, signal, log_prior).walk(walk)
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
    room, slab = variances / state.local, hierarchy.slab_precision(state.hyper)

    def room_at(shift: np.ndarray) -> np.ndarray:
        return room - variances * slab * np.expm1(-2 * shift)[:, None]

    def log_prior(shift: np.ndarray) -> np.ndarray:
        hyper, noise = state.hyper.copy(), marginal.noise[:, 0] * np.exp(2 * shift)
        hyper[:, 0] += shift
        of_rest = rest[0] * np.log(noise) + rest[1] / noise
        of_variances = np.log(inverse_density(variances, room_at(shift), tau)).sum(axis=1)
        return hierarchy.latent.log_hyperprior(hyper, 0) - of_variances - of_rest / 2

    direction = np.zeros_like(marginal.matrix)
    diagonal(direction)[:] = marginal.noise
    shift = Line(marginal, direction, log_prior).walk(walk)
    state.hyper[:, 0] += shift
    state.local, marginal.noise = (
        variances / room_at(shift),
        marginal.noise * np.exp(2 * shift)[:, None],
    )


def inverse_density(variances: np.ndarray, room: np.ndarray, tau: np.ndarray) -> np.ndarray:
    """The prior density of log v is τ·√v over this, where `room` is 1 − v/slab² and `tau` is τ².

    Beyond the slab it is NaN, which no Metropolis test accepts.
    """
    return np.sqrt(room) * (variances + tau * room)
