"""Stochastic gradient boosting (Friedman 2002), of all bags side by side.

Each bag leaves out some rows, and the trees stop growing when those are no longer predicted better.
A tree chooses among a few random splits, drawn mostly from columns that have lately been of use.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from credibly.network.model.inputs import spread_quantiles
from credibly.runtime import progress
from credibly.tables.coarse import rounded_knots
from credibly.trees.forest import Forest

LEARNING_RATE = 0.15
MOST_TREES, PATIENCE = 500, 20
RIDGE = 1.0  # the precision of a leaf's prior
STRETCHES = 64  # of a column, between its thresholds
TRIED_SPLITS, SEARCHED_SHARE, MOST_SEARCHED_ROWS = 48, 0.6, 4000  # for each tree
MEMORY = 0.97  # of a column's use, from one tree to the next
FEWEST_IN_A_LEAF = 3  # rows. A leaf of fewer would tell their targets.

# From the (bags, outputs, rows) sums: each row's log likelihood, (bags, rows); its gradient by
# the sums; and the information on each of them.
Derivatives = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]


class Splits(NamedTuple):
    """All that trees may make."""

    columns: np.ndarray
    thresholds: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "Splits":
        ends = (spread_quantiles(column, STRETCHES, None) for column in values.T)
        each = [rounded_knots((quantiles[1:] + quantiles[:-1]) / 2) for quantiles in ends]
        return cls(np.repeat(np.arange(len(each)), list(map(len, each))), np.concatenate(each))


class Boosted(NamedTuple):
    forest: Forest
    out_of_bag: np.ndarray  # (outputs, rows): each row's sums, by the bag that left it out
    gains: np.ndarray  # what each column's splits added to the log likelihood


def boost(
    values: np.ndarray,
    weights: np.ndarray,
    left_out_by: np.ndarray,
    splits: Splits,
    likelihood: Derivatives,
    shape: tuple[int, int, int],
    rng: np.random.Generator,
) -> Boosted:
    """`values` are (rows, columns), and `shape` is the bags, the outputs and a tree's levels."""
    (bags, outputs, levels), (rows, width) = shape, values.shape
    by_column, each = np.ascontiguousarray(values.T), np.arange(rows)
    in_bag = left_out_by != np.arange(bags)[:, None]
    counted = (weights * in_bag)[:, None]
    sums, out_of_bag = np.zeros((bags, outputs, rows)), np.zeros((outputs, rows))
    choices = np.bincount(splits.columns, minlength=width)[splits.columns]
    recent_use, gains = np.full(width, 1e-12), [np.zeros(width)]
    chosen, leaves, best, kept = list[np.ndarray](), [], -np.inf, 0
    while len(chosen) <= min(kept + PATIENCE, MOST_TREES) and len(choices):
        progress("Growing trees")
        log_likelihood, gradient, information = likelihood(sums)
        if (score := weights @ log_likelihood[left_out_by, each]) > best:
            best, kept, out_of_bag = score, len(chosen), sums[left_out_by, :, each].T
        gradient, information = gradient * counted, information * counted

        chances = choices**-0.5 / np.sum(choices**-0.5)
        chances += recent_use[splits.columns] / choices / recent_use.sum()
        tried = np.argsort(rng.exponential(size=len(chances)) / chances)[:TRIED_SPLITS]
        above = by_column[splits.columns[tried]] > splits.thresholds[tried, None]
        searched = np.flatnonzero(rng.random(rows) < min(SEARCHED_SHARE, MOST_SEARCHED_ROWS / rows))
        made, gain, share = _grown(
            above[:, searched],
            gradient[..., searched],
            information[..., searched].mean(axis=1),
            levels,
        )
        used = splits.columns[tried[made]].ravel()
        recent_use = MEMORY * recent_use + np.bincount(used, share.ravel(), width)
        gains.append(gains[-1] + np.bincount(used, gain.ravel(), width))

        leaf = np.arange(bags)[:, None]
        for level in made[::-1]:
            leaf = 2 * leaf + above[level]
        heights = _newton_steps(leaf, gradient, information, in_bag, bags << levels)
        sums = sums + heights[:, leaf].swapaxes(0, 1)
        chosen.append(tried[made])
        leaves.append(heights.reshape(outputs, bags, -1))
    used, renumbered = np.unique(np.array(chosen[:kept], int), return_inverse=True)
    by_level = renumbered.reshape(kept, levels, bags).transpose(1, 2, 0).astype(np.int32)
    heights = np.array(leaves[:kept], np.float32).reshape(kept, outputs, bags, 1 << levels)
    heights = heights.transpose(1, 2, 0, 3)
    forest = Forest(splits.columns[used], splits.thresholds[used], by_level, heights)
    return Boosted(forest, out_of_bag, gains[kept])


def _grown(
    above: np.ndarray, gradient: np.ndarray, information: np.ndarray, levels: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each level and bag: the best of the splits, its gain, and that as a share of the tree's.

    A leaf with the summed gradient G and information H adds G²/(H + ridge)/2 to the log likelihood.
    `above` is (splits, rows), `gradient` (bags, outputs, rows) and `information` (bags, rows).
    """
    bags, _, rows = gradient.shape
    terms = np.concatenate([gradient, information[:, None]], axis=1).reshape(-1, rows)
    count, by_row = len(terms), terms.T.astype(np.float32).ravel()
    # After the splits comes a column of ones, which sums whole leaves.
    sides = np.ones((rows, len(above) + 1), np.float32)
    sides[:, :-1] = above.T
    starts, leaf = count * np.arange(rows + 1, dtype=np.int32), np.zeros((bags, rows), np.int32)
    made, gains, totals = np.zeros((levels, bags), int), *np.zeros((2, levels, bags))
    for level in range(levels):
        places = leaf.T.repeat(count // bags, axis=1) + (np.arange(count, dtype=np.int32) << level)
        summing = sparse.csc_array((by_row, places.ravel(), starts), (count << level, rows))
        upper = (summing @ sides).reshape(bags, count // bags, 1 << level, -1)
        both = np.concatenate([upper, upper[..., -1:] - upper], axis=2)
        worth = ((both[:, :-1] ** 2).sum(axis=1) / (both[:, -1].clip(0) + RIDGE)).sum(axis=1)
        made[level], totals[level] = worth[:, :-1].argmax(axis=1), worth[:, :-1].max(axis=1)
        gains[level] = (totals[level] - worth[:, -1]).clip(0)
        leaf += above[made[level]].astype(np.int32) << level
    return made, gains / 2, gains / totals.clip(1e-30)


def _newton_steps(
    leaf: np.ndarray, gradient: np.ndarray, information: np.ndarray, in_bag: np.ndarray, size: int
) -> np.ndarray:
    """(outputs, the leaves of all bags), shortened by the learning rate."""

    def by_leaf(terms: np.ndarray) -> np.ndarray:
        return np.array([np.bincount(leaf.ravel(), output.ravel(), size) for output in terms])

    steps = by_leaf(gradient.swapaxes(0, 1)) / (by_leaf(information.swapaxes(0, 1)) + RIDGE)
    return LEARNING_RATE * steps * (by_leaf(in_bag[None]) >= FEWEST_IN_A_LEAF)
