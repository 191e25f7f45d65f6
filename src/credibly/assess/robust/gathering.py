"""One pass over the rows, for all that a sandwich needs of them.

The score is summed over every row, and within each kind of unit. The sums of squares and products,
which cost far more, are taken on a sample: by Horvitz and Thompson's weights, with any row that has
a large residual or rare values sure to be in it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from credibly.assess.robust.scores import Scores
from credibly.matrices import as_dense
from credibly.posterior.working import WorkingColumns
from credibly.runtime import thread_map
from credibly.tables.training import Training

WORK, MOST_CELLS = 10**8, 10**7  # a sample's rows × coefficients², and × coefficients
ROWS_A_COEFFICIENT, MOST_ROWS = 50, 50_000
FEWEST_ROWS_A_COEFFICIENT = 10
BLOCK_CELLS, GLANCE = 2**22, 100


@dataclass(frozen=True)
class Sample:
    """Each field has an entry for each row."""

    columns: np.ndarray  # (rows, working columns)
    score: np.ndarray
    information: np.ndarray
    leverage: np.ndarray
    weights: np.ndarray
    copies: np.ndarray  # how many observations the row is
    stands_for: np.ndarray  # how many rows of the table
    places: np.ndarray  # in its batch
    units: np.ndarray  # (rows, kinds of unit)

    def joined(self, *others: "Sample") -> "Sample":
        parts = ([getattr(sample, f.name) for sample in (self, *others)] for f in fields(self))
        return Sample(*map(np.concatenate, parts))

    def take(self, rows: np.ndarray) -> "Sample":
        return Sample(*(getattr(self, field.name)[rows] for field in fields(self)))


class UnitSums(NamedTuple):
    labels: np.ndarray  # sorted
    scores: np.ndarray  # (units, coefficients)

    def merged(self, other: "UnitSums") -> "UnitSums":
        labels, member = members(np.append(self.labels, other.labels))
        return UnitSums(labels, member @ np.vstack([self.scores, other.scores]))


class Gathered(NamedTuple):
    """The coefficients are the working columns', output after output."""

    score: np.ndarray
    rows: float
    samples: tuple[Sample, ...]
    by_unit: tuple[UnitSums, ...]

    @property
    def sample(self) -> Sample:
        return Sample.joined(*self.samples) if len(self.samples) > 1 else self.samples[0]

    def merged(self, other: "Gathered") -> "Gathered":
        by_unit = tuple(map(UnitSums.merged, self.by_unit, other.by_unit))
        samples = self.samples + other.samples
        return Gathered(self.score + other.score, self.rows + other.rows, samples, by_unit)


def sample_size(columns: WorkingColumns, outputs: int) -> int:
    size = columns.width * outputs
    wanted = min(max(WORK // size**2 // outputs, ROWS_A_COEFFICIENT * size), MOST_ROWS)
    return min(
        wanted, max(MOST_CELLS // size // outputs, FEWEST_ROWS_A_COEFFICIENT * columns.width)
    )


def members(labels: np.ndarray) -> tuple[np.ndarray, sparse.csr_array]:
    """The distinct labels, and the (labels, rows) matrix that sums the rows of each."""
    distinct, codes = np.unique(labels, return_inverse=True)
    cells = np.ones(len(codes)), (codes, np.arange(len(codes)))
    return distinct, sparse.csr_array(cells, (len(distinct), len(codes)))


def gather(
    columns: WorkingColumns,
    data: Training,
    scores: Scores,
    units: Sequence[np.ndarray],
    share: float,
    n_jobs: int | None,
) -> Gathered:
    """`units` holds each row's label, for each kind. `share` of the rows go in the sample."""
    count = len(data.y)
    weights = np.ones(count) if data.weights is None else data.weights
    labels = np.array(units, np.uint64).reshape(len(units), count).T
    copies, step = data.copies, max(BLOCK_CELLS // columns.width, 1000)

    def of_block(start: int) -> Gathered:
        span = slice(start, start + step)
        values, block_scores = data.rows.values[span], scores.take(span)
        weighted = block_scores.score * weights[span, None]

        def summed(member: sparse.csr_array) -> np.ndarray:
            return np.hstack([columns.sums(member * output, values) for output in weighted.T])

        by_unit = (UnitSums(d, summed(member)) for d, member in map(members, labels[span].T))
        chances = _chances(columns, values, block_scores, weights[span], share)
        # Systematic sampling: a row is taken wherever the running total passes a whole number.
        taken = np.flatnonzero(np.diff(np.floor(np.cumsum(chances) + 0.5), prepend=0))
        at = start + taken
        described = weights[at], copies[at], 1 / chances[taken], at, labels[at]
        sample = Sample(columns.matrix(values[taken]), *block_scores.take(taken), *described)
        total = columns.sums(weighted.T, values).ravel()
        return Gathered(total, float(copies[span].sum()), (sample,), tuple(by_unit))

    return reduce(Gathered.merged, thread_map(of_block, range(0, count, step), n_jobs))


def _chances(
    columns: WorkingColumns, values: Any, scores: Scores, weights: np.ndarray, share: float
) -> np.ndarray:
    """Of each row's being in the sample: about in proportion to its share of the sums."""
    if share >= 1:
        return np.ones(len(weights))
    plain, glance = columns.design.matrix(values), slice(None, None, 1 + len(weights) // GLANCE)
    # A column that is constant in a few rows is rare, and any row that has it is taken.
    glanced = np.sort(as_dense(plain[glance]), axis=0)
    typical = glanced[len(glanced) // 2]
    spread = np.maximum(np.abs(glanced - typical).mean(axis=0), 1e-3 * np.abs(typical).clip(1e-6))
    direction = np.random.default_rng(0).standard_normal(len(spread)) / spread
    distances = (plain @ direction - typical @ direction) ** 2
    information = weights * np.einsum("rkk->r", scores.information)
    squares = weights**2 * np.einsum("rk,rk->r", scores.score, scores.score)
    sizes = 1 + sum(size / max(size.mean(), 1e-300) for size in (information, squares))
    sizes *= 1 + distances / max(10 * np.median(distances[glance]), 1e-300)
    certain = np.median(sizes[glance]) / share
    return np.minimum(sizes * (share / np.minimum(sizes, certain).mean()), 1)


def net_of_groups(sample: Sample, net: np.ndarray, absorbed: np.ndarray) -> Gathered:
    """All the rows again, on columns that are `net` of what groups can take up, and with the
    scores that they would have had without the groups' own coefficients."""
    scores = net * ((sample.score[:, 0] + absorbed) * sample.weights)[:, None]
    by_unit = (UnitSums(d, member @ scores) for d, member in map(members, sample.units.T))
    return Gathered(scores.sum(axis=0), float(sample.copies.sum()), (sample,), (*by_unit,))
