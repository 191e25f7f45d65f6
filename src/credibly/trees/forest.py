"""Sums of oblivious trees, in which all nodes of a level ask the same question (Kohavi 1994).

A row's leaf is then the number whose binary digits are its answers, so no tree is walked.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from credibly.storage.state import stored
from credibly.tables.encoded import Encoded

CACHED_CELLS = 2**17


@stored("forest")
@dataclass(frozen=True)
class Forest:
    """A sum of trees for each bag. A split asks whether a column is above a threshold."""

    columns: np.ndarray  # (splits,)
    thresholds: np.ndarray  # (splits,)
    splits: np.ndarray  # (levels, bags, trees): the split that each level makes
    leaves: np.ndarray  # (outputs, bags, trees, 2 ** levels)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """(outputs, bags, rows), from (rows, columns) values."""
        outputs, bags, trees, _ = self.leaves.shape
        sums, step = np.empty((outputs, bags, len(values))), 1 + CACHED_CELLS // (1 + bags * trees)
        for start in range(0, len(values), step):
            rows = slice(start, start + step)
            above = (values[rows].T[self.columns] > self.thresholds[:, None]).view(np.uint8)
            leaf = above[self.splits[-1]]
            for level in self.splits[-2::-1]:
                leaf += leaf
                leaf += above[level]
            places = self._first_leaves + leaf
            for output, leaves in enumerate(self._flat_leaves):
                sums[output, :, rows] = leaves.take(places).sum(axis=1)
        return sums

    @cached_property
    def _first_leaves(self) -> np.ndarray:
        _, bags, trees, size = self.leaves.shape
        return size * np.arange(bags * trees).reshape(bags, trees, 1)

    @cached_property
    def _flat_leaves(self) -> np.ndarray:
        return self.leaves.reshape(len(self.leaves), -1).astype(float)


def bag_without(rows: Encoded, bags: int) -> np.ndarray:
    """The bag that leaves each row out: by its group, or else by a hash of its values.

    So copies stay together, and a training row can be predicted out of bag with no record of it.
    """
    if rows.groups:
        return rows.groups[0] % bags
    bits = np.ascontiguousarray(rows.dense() + 0.0).view(np.uint64)  # adding 0 turns −0 into 0
    mixed = pd.util.hash_array((bits + np.arange(bits.shape[1], dtype=np.uint64)).ravel())
    return (mixed.reshape(bits.shape).sum(axis=1) % np.uint64(bags)).astype(int)
