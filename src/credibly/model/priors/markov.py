"""A Gaussian Markov process as a prior. Its precision is banded (Rue & Held 2005, chapter 1)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import sparse

from credibly.matrices import lower_inverse
from credibly.model.priors.learnt import Hyperprior, LearntCovariance


class Dynamics(Protocol):
    """How a state moves: x′ = T·x + R·z, for standard normal z. h is (points, hyperparameters)."""

    @property
    def block_size(self) -> int:
        """The length of x."""

    @property
    def hyperpriors(self) -> list[Hyperprior]: ...

    def first_root(self, h: np.ndarray) -> np.ndarray:
        """(points, x, x): the Cholesky factor of the covariance of a series' first state."""

    def move(self, h: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """T and the lower triangular R, each (points, steps, x, x), over so many steps."""


@dataclass(frozen=True)
class MarkovPrior(LearntCovariance):
    """The coefficients are a state for each of the `gaps`, of which 0 begins a series."""

    dynamics: Dynamics
    gaps: np.ndarray

    @property
    def width(self) -> int:
        return self.dynamics.block_size

    @property
    def hyperpriors(self) -> list[Hyperprior]:
        return self.dynamics.hyperpriors

    def coefficients(self, h: np.ndarray, z: np.ndarray) -> np.ndarray:
        (moves, roots), states = self._moves(h), z.reshape(*z.shape[:2], -1, self.width).copy()
        for j, kind in enumerate(self._kinds[1].tolist()):
            states[:, :, j] = states[:, :, j] @ roots[:, kind].mT
            states[:, :, j] += states[:, :, j - 1] @ moves[:, kind].mT
        return states.reshape(z.shape)

    def precision(self, h: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (points, values) that `pattern` points to, and half the log determinant.

        A state's innovation is A·x′ − A·T·x, for A = R⁻¹. So its cells depend only on the gaps
        either side of it, and there are few such pairs.
        """
        moves, roots = self._moves(h)
        a = lower_inverse(roots)
        earlier, (before, after) = a @ moves, self._pairs[0]
        diagonal = (a.mT @ a)[:, before] + (earlier.mT @ earlier)[:, after]
        values = np.concatenate([diagonal, -a.mT @ earlier], axis=1).reshape(len(h), -1)
        logs = np.log(np.diagonal(a, 0, -2, -1)).sum(axis=-1)
        return values, logs @ np.bincount(self._kinds[1])

    def pattern(self, outputs: int) -> sparse.csr_array:
        """Each cell of the precision holds the place of its value. Outputs are innermost."""
        if outputs not in self._patterns:
            states, follows = np.arange(len(self.gaps)), np.flatnonzero(self.gaps)
            below = self._pairs[0].shape[1] + self._kinds[1][follows]
            blocks = [(states, states, self._pairs[1]), (follows, follows - 1, below)]
            (row, column, place), lower = (self._cells(*block, outputs) for block in blocks)
            rows, columns = np.r_[row, lower[0], lower[1]], np.r_[column, lower[1], lower[0]]
            places = np.r_[place, lower[2], lower[2]]
            self._patterns[outputs] = sparse.csr_array((places, (rows, columns)))
        return self._patterns[outputs]

    def matrix(self, h: np.ndarray) -> sparse.csr_array:
        """The precision of one output's coefficients, at one point."""
        pattern, (values,) = self.pattern(1), self.precision(h[None])[0]
        return sparse.csr_array((values[pattern.data], pattern.indices, pattern.indptr))

    def _cells(
        self, rows: np.ndarray, columns: np.ndarray, kinds: np.ndarray, outputs: int
    ) -> list[np.ndarray]:
        """The row, column and place of each cell of these blocks."""
        width = self.width
        a, b, output = np.indices((width, width, outputs)).reshape(3, -1, 1)
        ends = [(rows * width + a) * outputs + output, (columns * width + b) * outputs + output]
        return [indices.ravel() for indices in (*ends, (kinds * width + a) * width + b)]

    def _moves(self, h: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """T and R for each kind of gap. The first kind begins a series."""
        moves, roots = self.dynamics.move(h, self._kinds[0][1:])
        first = self.dynamics.first_root(h)[:, None]
        return np.hstack([0 * first, moves]), np.hstack([first, roots])

    @cached_property
    def _kinds(self) -> tuple[np.ndarray, np.ndarray]:
        return np.unique(self.gaps, return_inverse=True)

    @cached_property
    def _pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The different pairs of the kinds of gap before a state and after it, and each one's."""
        count, kinds = len(self._kinds[0]), self._kinds[1]
        pairs, which = np.unique(kinds * count + np.roll(kinds, -1), return_inverse=True)
        return np.array(np.divmod(pairs, count)), which

    @cached_property
    def _patterns(self) -> dict[int, sparse.csr_array]:
        return {}
