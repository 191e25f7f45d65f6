"""The kernel for Gaussian noise."""

import math
from functools import partial

import numpy as np

from credibly.inference.kernel import Tuning
from credibly.inference.shrinkage import centred, collapsed
from credibly.inference.shrinkage.hierarchy import Shrunk
from credibly.inference.shrinkage.kernel import ShrinkageKernel
from credibly.inference.shrinkage.random_walk import RandomWalk


class CollapsedGibbs(ShrinkageKernel):
    """Here the surrogate is exact, and the rows are read only at the start."""

    def _move(self, rng: np.random.Generator, state: Shrunk, tuning: Tuning) -> None:
        hierarchy, marginal, more = self.hierarchy, self._marginal(state, rng), []
        # Given the coefficients, σ is free to move unless they can fit a good part of the rows.
        if hierarchy.learns_noise and 4 * len(self.target) >= self.weight:
            rest = self.weight - len(self.target), self.squares
            walk = RandomWalk.of("collapsed noise", tuning, rng)
            more = [partial(collapsed.move_noise, hierarchy, state, marginal, rest, walk)]
        self._collapsed(rng, state, tuning, marginal, *more)
        self._centred(rng, state)
        if hierarchy.learns_noise:
            residuals = self.target - state.coef @ self.surrogate.root.T
            squares = np.vecdot(residuals, residuals) + self.squares
            squares *= math.exp(2 * self.surrogate.log_noise)
            centred.move_gaussian_noise(hierarchy, state, squares, self.weight, rng)

    def _fit(self, coef: np.ndarray, auxiliary: np.ndarray) -> None:
        super()._fit(coef, auxiliary)
        self.target, self.squares = self.surrogate.least_squares(self.weight)
