"""Standard normal draws that stand for a row's unknown cells."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from credibly.tables.encoded import MissingValue

MOST_CORRELATED = 256  # columns, beyond which missing cells are taken as independent


@dataclass(frozen=True)
class ImputationScores:
    """Without `joint_seed` all rows share their scores, so that a row's answer does not depend on
    its neighbours. With it, rows must come from `with_independent_draws`, and each
    unknown has its own."""

    correlation: np.ndarray | None  # of the columns, in training
    draws: int
    joint_seed: int | None = None

    def of_numbers(self, unknowns: Sequence[MissingValue], stream: int = 0) -> np.ndarray:
        """(1 or rows, unknowns, draws). Those of stream 0 are correlated as the columns are."""
        columns = [int(unknown.columns[0]) for unknown in unknowns]
        correlation = None if stream else self.correlation
        if self.joint_seed is not None:
            assert unknowns[0].codes is not None
            seed = (self.joint_seed, stream, int(unknowns[0].codes[0]))
            scores = normal_scores((len(unknowns[0].rows), len(unknowns), self.draws), seed)
            if correlation is None:
                return scores
            return _root(correlation[np.ix_(columns, columns)]) @ scores
        if correlation is not None:
            return self._correlated[None, columns]
        return np.array([[normal_scores((self.draws,), (2, stream, column)) for column in columns]])

    def of_levels(
        self, unknown: MissingValue, count: int
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Masks of rows, each with its (count, draws) scores."""
        shape, column = (count, self.draws), int(unknown.columns[0])
        if self.joint_seed is None or unknown.codes is None:
            yield unknown.rows, normal_scores(shape, (0, column))
            return
        for code in np.unique(unknown.codes[unknown.rows]).tolist():
            seed = (self.joint_seed, 2, column, code)
            yield unknown.rows & (unknown.codes == code), normal_scores(shape, seed)

    @cached_property
    def _correlated(self) -> np.ndarray:
        assert self.correlation is not None
        return _root(self.correlation) @ normal_scores((len(self.correlation), self.draws), (3,))


def correlation_of(scatter: np.ndarray) -> np.ndarray:
    """A constant column is correlated with no other."""
    sd = np.sqrt(scatter.diagonal())
    correlation = scatter / np.outer(*[np.where(sd > 0, sd, np.inf)] * 2)
    np.fill_diagonal(correlation, 1)
    return correlation


def normal_scores(shape: tuple[int, ...], seed: tuple[int, ...]) -> np.ndarray:
    """Evenly spread standard normal values along the last axis, in an order fixed by `seed`.

    A single one is 0, so that a posterior of one point is not moved.
    """
    scores = ndtri((np.arange(shape[-1]) + 0.5) / shape[-1])
    return np.random.default_rng(seed).permuted(np.broadcast_to(scores, shape), axis=-1)


def _root(correlation: np.ndarray) -> np.ndarray:
    """The symmetric one, which does not depend on how eigenvectors are chosen."""
    values, vectors = np.linalg.eigh(correlation)
    return (vectors * np.sqrt(values.clip(0))) @ vectors.T
