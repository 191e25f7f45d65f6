"""Chains for Gaussian noise."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from credibly.inference.shrinkage import centred, collapsed
from credibly.inference.shrinkage.marginal import Marginal
from credibly.inference.shrinkage.sampler import Chains


class GaussianChains(Chains):
    """Here the surrogate is exact, and the rows are read only at the start."""

    def step(self, survey: int | None = None) -> None:
        hierarchy, state, marginal = self.hierarchy, self.state, self._marginal()
        self._collapsed(state, marginal, survey)
        self._centred()
        if hierarchy.learns_noise:
            gap = self.target - state.coef @ self.surrogate.root.T
            squares = (np.vecdot(gap, gap) + self.squares) * math.exp(2 * self.surrogate.log_noise)
            centred.move_gaussian_noise(hierarchy, state, squares, self.weight, self.walks["noise"])

    def _more_moves(self, marginal: Marginal) -> list[Callable[[], None]]:
        # Given the coefficients, σ is free to move unless they can fit a good part of the rows.
        if not self.hierarchy.learns_noise or 4 * len(self.target) < self.weight:
            return []
        rest, walk = (self.weight - len(self.target), self.squares), self.walks["collapsed noise"]
        return [partial(collapsed.move_noise, self.hierarchy, self.state, marginal, rest, walk)] * 2

    def _fit(self, coef: np.ndarray, own: np.ndarray) -> None:
        super()._fit(coef, own)
        self.target, self.squares = self.surrogate.least_squares(self.weight)
