"""Update the local scales one by one, with all coefficients integrated out.

This is how a column enters or leaves the model in one step. Adding Δ to a coefficient's variance
changes the log density by (Δ·b²/d − log d)/2, where d = 1 + Δ·a, a = rᵀM⁻¹r and b = rᵀM⁻¹t for its
column r. The a and b of the columns still to come then change by one outer product.
"""

import math

import numpy as np
from scipy.linalg.blas import dger

from credibly.inference.shrinkage.hierarchy import Hierarchy, State
from credibly.inference.shrinkage.marginal import Marginal

MOST_CHANGE = 1e7  # in d or 1/d. Beyond it, rounding would decide; `refresh_locals` gets there.


class Sweep:
    """Where there are many columns, it learns in the warm-up which are in doubt, and at what size.

    A proposal comes from the prior, or from a half-Cauchy of that size.
    """

    def __init__(self, hierarchy: Hierarchy, length: int, rng: np.random.Generator) -> None:
        self.hierarchy, self.length, self.rng = hierarchy, min(length, hierarchy.count), rng
        self.doubt, self.sizes = np.ones(hierarchy.count), np.ones(hierarchy.count)
        self._sums = np.zeros((3, hierarchy.count))

    def __call__(self, state: State, marginal: Marginal) -> None:
        hierarchy, rng = self.hierarchy, self.rng
        if self.length < hierarchy.count:
            race = rng.standard_exponential(hierarchy.count) / self.doubt
            picked = rng.permutation(np.argpartition(race, self.length)[: self.length])
        else:
            picked = rng.permutation(self.length)
        chosen, sizes = hierarchy.shrunk.start + picked, self.sizes[picked]
        tau, local = hierarchy.tau_squared(state.scalars), state.local[:, picked]
        kind, share = rng.random((2, *local.shape))
        proposed = np.where(kind < 0.5, tau, sizes) * np.tan(math.pi / 2 * share) ** 2
        ratio = np.sqrt(sizes / tau)
        before, after = (1 + ratio * (s + tau) / (s + sizes) for s in (local, proposed))
        needed = 2 * (np.log(after / before) - rng.standard_exponential(local.shape))
        old, new = marginal.variances[:, chosen], hierarchy.slabbed(proposed, state.scalars)
        changes, taken = (new - old).tolist(), np.zeros(local.shape, dtype=bool)
        for chain, bars in enumerate(needed.tolist()):
            columns, target = marginal.whitened(chain, chosen)
            products = columns.T @ np.column_stack([columns, target])
            taken[chain, _scan(products, changes[chain], bars)] = True
        state.local[:, picked] = np.where(taken, proposed, local)
        marginal.change(chosen, np.where(taken, new, old))

    def survey(self, state: State, marginal: Marginal, chain: int) -> None:
        """Note each column's chance of being in the model, given the others, and its size then."""
        shrunk = self.hierarchy.shrunk
        columns, target = marginal.whitened(chain, shrunk)
        a, b = np.einsum("ij,ij->j", columns, columns).clip(1e-300), target @ columns
        left_out = (1 - marginal.variances[chain, shrunk] * a).clip(1e-12)
        precision, score = a / left_out, b * b / a / left_out
        spread = np.maximum(score, 4)
        tau = self.hierarchy.tau_squared(state.scalars)[chain]
        log_odds = 0.5 * (np.log(tau * precision / spread / (1 + spread)) + score - 1)
        chance = 1 / (1 + np.exp(-log_odds.clip(-30, 30)))
        self._sums += [np.ones(len(a)), chance, chance * np.log(spread / precision)]

    def learn(self) -> None:
        """Act on the surveys so far, and let later ones count for more."""
        count, chance, size = self._sums
        self.sizes = np.exp(size / chance)
        self.doubt = np.sqrt(chance / count * (1.02 - chance / count))
        self._sums *= 1e-3


def _scan(products: np.ndarray, changes: list[float], bars: list[float]) -> list[int]:
    """The changes that gain more than their bar. `products` holds a matrix of a, then b."""
    taken, item, transposed = [], products.item, products.T
    for j, change in enumerate(changes):
        d, b = 1 + change * item(j, j), item(j, -1)
        if 1 / MOST_CHANGE < d < MOST_CHANGE and change * b * b / d - math.log(d) > bars[j]:
            taken.append(j)
            if j + 1 < len(changes):
                row = products[j]
                dger(-change / d, row, row[j + 1 : -1], 1, 1, transposed[:, j + 1 :], 1, 1, 1)
    return taken
