"""What `predict_dist` gives for classes."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr

from credibly.posterior.blocks import Blocks, tails
from credibly.posterior.decisions import Costs
from credibly.tables.frames import as_series
from credibly.tables.pairing import beside
from credibly.tables.targets import class_indices

# No finite data rule a class out, so probabilities stay this far from 0 and 1.
LEAST_PROBABILITY = 1e-15


@dataclass(frozen=True)
class ClassMixture:
    """The class probabilities of a block of rows under each posterior draw."""

    log_probabilities: np.ndarray  # (rows, classes, draws)
    weights: np.ndarray | None = None  # of the draws; equal if None

    @cached_property
    def probabilities(self) -> np.ndarray:
        return np.exp(self.log_probabilities)

    @cached_property
    def shares(self) -> np.ndarray:
        draws = self.log_probabilities.shape[2]
        return np.full(draws, 1 / draws) if self.weights is None else self.weights

    def mean(self) -> np.ndarray:
        mean = np.maximum((self.probabilities * self.shares).sum(axis=2), LEAST_PROBABILITY)
        return mean / mean.sum(axis=1, keepdims=True)

    def in_order(self, places: np.ndarray) -> "ClassMixture":
        """With the classes at these places."""
        return ClassMixture(self.log_probabilities[:, places], self.weights)

    def by_draw(self) -> np.ndarray:
        """(rows, classes, draws); of two classes, the second alone."""
        return self.probabilities[:, 1:] if self.probabilities.shape[1] == 2 else self.probabilities

    def log_densities(self, index: np.ndarray) -> np.ndarray:
        """(rows, draws): the log likelihood of each row's class under each draw."""
        return self.log_probabilities[np.arange(len(index)), index]

    def picked(self, picks: np.ndarray) -> np.ndarray:
        """(size, rows, classes): the probabilities under the draws that `picks` choose."""
        draws = np.searchsorted(np.cumsum(self.shares)[:-1], picks, side="right")
        return self.probabilities[np.arange(len(self.probabilities)), :, draws]

    def sample(self, rng: np.random.Generator, picks: np.ndarray) -> np.ndarray:
        """(size, rows) class indices."""
        below = np.cumsum(self.picked(picks), axis=2)[..., :-1]
        return (rng.random(below.shape[:2])[..., None] >= below).sum(axis=2)


class ClassPredictive:
    """One distribution over `classes` for each row."""

    def __init__(
        self, blocks: Blocks[ClassMixture], classes: np.ndarray, index: pd.Index | None = None
    ) -> None:
        self._blocks, self.classes, self._index = blocks, classes, index

    def __len__(self) -> int:
        return len(self._blocks)

    def __repr__(self) -> str:
        return f"<predictive distributions of {len(self):,} rows over {len(self.classes)} classes>"

    @property
    def flags(self) -> pd.DataFrame:
        """Whether each row has `outside_range`, `new_category` or `missing_input` cells; or has
        none, but an `unusual` combination of values, far from the training rows."""
        return self._blocks.rows.flag_table()

    def mean(self) -> np.ndarray:
        """(rows, classes): the probability of each class."""
        return self._blocks.map(lambda block, _: block.mean())

    def mean_interval(self, level: float = 0.9) -> tuple[np.ndarray, np.ndarray]:
        """The lower and upper ends, each (rows, classes), of the interval for each probability."""
        q = tails(level)

        def part(block: ClassMixture, _: slice) -> np.ndarray:
            method: Any = "linear" if block.weights is None else "inverted_cdf"
            return np.quantile(block.probabilities, q, axis=2, weights=block.weights, method=method)

        lower, upper = self._blocks.map(part, axis=1)
        return lower, upper

    def logpdf(self, y: Any) -> np.ndarray:
        """The log probability of the class y: one class, or one for each row."""
        column = as_series(beside(self._index, y, "y"))
        if column is None:
            column = pd.Series(np.broadcast_to(np.asarray(y), len(self)))
        if len(column) != len(self):
            raise ValueError(
                f"Give a class for each of the {len(self):,} rows; got {len(column):,}."
            )
        return np.log(self.mean()[np.arange(len(self)), class_indices(column, self.classes)])

    def decide(self, costs: Any) -> np.ndarray:
        """For each row, the choice whose expected cost is least.

        `costs` maps each class to the cost of missing it; a class that is left out costs 1. Or it
        is a table with a row for each true class and a column for each choice. A pandas table's
        choices need not be classes, as with "call" and "wait".
        """
        return Costs.of(costs, self.classes).cheapest(self.mean())

    def entropy(self) -> np.ndarray:
        """The whole uncertainty about each row's class, in nats."""
        return entr(self.mean()).sum(axis=1)

    def mutual_information(self) -> np.ndarray:
        """The part of the entropy that more training rows would remove."""

        def part(block: ClassMixture, _: slice) -> np.ndarray:
            within = entr(block.probabilities).sum(axis=1) @ block.shares
            return np.maximum(entr(block.mean()).sum(axis=1) - within, 0)

        return self._blocks.map(part)

    def rvs(self, size: Any = None, random_state: Any = None) -> np.ndarray:
        """(size, rows) classes, independent between rows. A model's `sample` gives joint ones."""
        return self.classes[self._blocks.rvs(ClassMixture.sample, size, random_state)]
