"""Find rows that are copies of others, and so no new evidence.

A network is flexible enough to pass through every distinct row. If each comes three times it
concludes that there is no noise. On designed or coarse data, though, repeats are real measurements:
there the same x comes with different y.
"""

from typing import NamedTuple

import numpy as np
import scipy

_FEWEST_DISTINCT = 20
_DISAGREEING = 0.1  # share of repeated rows whose x also comes with another y, if repeats are real
_PROBES, _NEIGHBOURS = 200, 24  # rows that are looked at, and the neighbours of each
_GAP = 6.0  # times as far as the neighbour before, from which one is outside a row's cluster


class Distinct(NamedTuple):
    rows: np.ndarray  # an index for each distinct row, in an order that ignores the table's
    weights: np.ndarray  # summed over its copies
    inputs: np.ndarray  # the same number for rows with the same x


def distinct_rows(values: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Distinct:
    """Merge identical rows, so that k copies and the weight k are the same table."""
    order = np.lexsort((y, *values.T[::-1]))
    values, y = values[order], y[order]
    new_x = np.append(True, (values[1:] != values[:-1]).any(axis=1))
    starts = np.flatnonzero(new_x | np.append(True, y[1:] != y[:-1]))
    summed = np.add.reduceat(weights[order], starts)
    return Distinct(order[starts], summed, np.cumsum(new_x)[starts] - 1)


def copy_discount(distinct: Distinct) -> float:
    """The factor that lets distinct rows count once each on average; 1 if repeats are real."""
    weights, count = distinct.weights, len(distinct.weights)
    if count < _FEWEST_DISTINCT or weights.sum() <= count:
        return 1.0
    disagrees = np.bincount(distinct.inputs)[distinct.inputs] > 1
    repeated = disagrees | (weights > 1)
    if weights[disagrees].sum() > _DISAGREEING * weights[repeated].sum():
        return 1.0
    return count / float(weights.sum())


def near_copy_discount(x: np.ndarray, y: np.ndarray) -> float:
    """The number of tight clusters of rows, as a share of the rows; 1 unless most are in one.

    A row is in a cluster of k if, in the scaled (x, y), its kth neighbour is six times as far as
    the one before. Rows with the very same x are replicates, and no cluster.
    """
    if len(y) < 2 * _FEWEST_DISTINCT:
        return 1.0
    sizes = []
    probes = np.linspace(0, len(y) - 1, min(len(y), _PROBES)).astype(int)
    for chosen in np.array_split(probes, min(len(probes), 1 + len(y) // 10_000)):
        apart = scipy.spatial.distance.cdist(x[chosen], x, "sqeuclidean")
        apart = np.where(apart > 0, apart + (y[chosen, None] - y) ** 2, np.inf)
        nearest = np.sort(np.partition(apart, _NEIGHBOURS, axis=1)[:, :_NEIGHBOURS], axis=1)
        gaps = np.isfinite(nearest[:, 1:]) & (nearest[:, 1:] > _GAP**2 * nearest[:, :-1])
        sizes.append(np.where(gaps, np.arange(2, _NEIGHBOURS + 1), 1).max(axis=1))
    size = np.concatenate(sizes)
    share = float(np.mean(1 / size))
    return share if np.mean(size > 1) > 0.4 and share * len(y) >= _FEWEST_DISTINCT else 1.0
