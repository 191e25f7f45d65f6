"""A collapsed Metropolis-within-Gibbs sweep of the local scales, with adaptive proposals.

This is how a column enters or leaves the model in one step. Adding Δ to a coefficient's variance
changes the log density by (Δ·b²/d − log d)/2, where d = 1 + Δ·a, a = rᵀM⁻¹r and b = rᵀM⁻¹t for its
column r. The a and b of the columns still to come then change by one outer product.
"""

import math

import numpy as np
from scipy.linalg.blas import dger

from credibly.inference.shrinkage.hierarchy import Hierarchy, Shrunk
from credibly.inference.shrinkage.marginal import Marginal

BLOCK = 160  # of changes, between two factorings of M
MOST_CHANGE = 1e7  # in d or 1/d. Beyond it, rounding would decide; `refresh_locals` gets there.


class Sweep:
    """A proposal comes from the prior, or from a half-Cauchy of the size that the column has when
    it is in the model. The warm-up learns those sizes, and how often each is worth a try.

    Among many columns, a proposal is dropped unless it or the present scale is among the largest,
    so that about `length` are tried. Small scales are left to `refresh_locals`.
    """

    def __init__(self, hierarchy: Hierarchy, length: int) -> None:
        self.hierarchy, self.length, count = hierarchy, length, hierarchy.count
        self.shares, self.sizes = np.full(count, 0.5), np.ones(count)
        self.resolution = np.ones(count)  # the variance with which the rows estimate each weight
        self._sums = np.zeros((4, count))
        # The λ² that length/3 of the columns exceed a priori.
        share = length / 3 / count
        self._least = math.tan(math.pi / 2 * (1 - share)) ** 2 if count > length else 0

    def __call__(self, state: Shrunk, marginal: Marginal, rng: np.random.Generator) -> None:
        hierarchy, tau = self.hierarchy, self.hierarchy.tau_squared(state.hyper)
        kind, share = rng.random((2, *state.local.shape))
        proposed = np.where(kind < self.shares, self.sizes, tau) * np.tan(math.pi / 2 * share) ** 2
        chains, picked = np.nonzero(np.maximum(proposed, state.local) > self._least * tau)
        order = np.argsort(chains + rng.random(len(chains)))
        picked = picked[order]
        local, proposed = state.local[chains, picked], proposed[chains, picked]
        shares, sizes, tau = self.shares[picked], self.sizes[picked], tau[chains, 0]
        odds = shares / (1 - shares) * np.sqrt(sizes / tau)
        before, after = (1 + odds * (s + tau) / (s + sizes) for s in (local, proposed))
        thresholds = (2 * (np.log(after / before) - rng.standard_exponential(len(local)))).tolist()
        chosen = hierarchy.shrunk.start + picked
        new = hierarchy.slabbed(proposed[:, None], state.hyper[chains])[:, 0]
        changes = new - marginal.variances[chains, chosen]
        taken, stop = np.zeros(len(chains), dtype=bool), 0
        for chain, count in enumerate(np.bincount(chains).tolist()):
            start, stop = stop, stop + count
            for first in range(start, stop, BLOCK):
                block = slice(first, min(first + BLOCK, stop))
                products = marginal.products(chain, chosen[block])
                accepted = _scan(products, changes[block].tolist(), thresholds[block])
                taken[block][accepted] = True
                marginal.change(chain, chosen[block][accepted], new[block][accepted])
        state.local[chains[taken], picked[taken]] = proposed[taken]

    def record(self, state: Shrunk, marginal: Marginal, chain: int) -> None:
        """Note each column's chance of being in the model, given the others, and its size then."""
        shrunk = self.hierarchy.shrunk
        columns, target = marginal.whitened(chain, shrunk)
        a = np.einsum("ij,ij->j", columns, columns).clip(1e-300)
        b = target @ columns
        left_out = (1 - marginal.variances[chain, shrunk] * a).clip(1e-12)
        precision, score = a / left_out, b * b / a / left_out
        size = np.maximum(score, 4)
        tau = self.hierarchy.tau_squared(state.hyper)[chain]
        log_odds = 0.5 * (np.log(tau * precision / size / (1 + size)) + score - 1)
        chance = 1 / (1 + np.exp(-log_odds.clip(-30, 30)))
        self._sums += [np.ones(len(a)), chance, chance * np.log(size / precision), precision]

    def adapt(self) -> None:
        """Act on the records so far, and let later ones count for more."""
        count, chance, size, precision = self._sums
        self.resolution = count / precision
        self.sizes = np.exp(size / chance)
        if self._least:
            wanted = np.sqrt(chance / count)
            self.shares = np.minimum(wanted * min(self.length / 2 / wanted.sum(), 3), 0.5)
        self._sums *= 1e-3


def _scan(products: np.ndarray, changes: list[float], thresholds: list[float]) -> list[int]:
    """The changes that gain more than their threshold. `products` holds a matrix of a, then b."""
    taken, item, transposed = [], products.item, products.T
    for j, change in enumerate(changes):
        d, b = 1 + change * item(j, j), item(j, -1)
        if 1 / MOST_CHANGE < d < MOST_CHANGE and change * b * b / d - math.log(d) > thresholds[j]:
            taken.append(j)
            if j + 1 < len(changes):
                row = products[j]
                dger(-change / d, row, row[j + 1 : -1], 1, 1, transposed[:, j + 1 :], 1, 1, 1)
    return taken
