"""Summaries of sparse rows, at a cost that follows the cells that are not zero.

They go through a Gram matrix, which resolves noise down to about a millionth of the target's sd.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse

from credibly.inference.exact.summary import FEWER_COLUMNS, RowSummary, summarise
from credibly.model.terms.base import Matrix
from credibly.runtime import progress, require_memory
from credibly.storage.state import stored

FEW_COLUMNS = 64  # up to this many, a dense block of rows is no larger than a cache
FEW_CELLS = 2 * 10**6  # up to this many, a wide table's dense summary is small
ROUNDING = 1e-13  # a direction with less of the variance than this is collinear


@stored("sparse_rows")
@dataclass(frozen=True)
class SparseRows:
    """[X, y] as a CSR matrix. With more columns than rows, no summary is smaller than the rows."""

    table: sparse.csr_array
    weights: np.ndarray

    @property
    def width(self) -> int:
        return int(self.table.shape[1])

    @property
    def weight(self) -> float:
        return float(self.weights.sum())

    @cached_property
    def shifted(self) -> tuple[sparse.csr_array, np.ndarray, np.ndarray]:
        """The table less a shift of each column, that shift, and the means of what is left.

        Only columns that are mostly not zero are shifted: they alone can have a mean far above
        their sd, and shifting them at most doubles their cells.
        """
        table, rows = self.table, len(self.weights)
        full = np.bincount(table.indices, minlength=self.width) > rows / 2
        shift = np.zeros(self.width)
        shift[full] = np.median(table[:: 1 + rows // 64][:, full].toarray(), axis=0)
        table = table - sparse.csr_array(np.ones((rows, 1))) @ sparse.csr_array([shift])
        return table, shift, self.weights @ table / self.weight

    @property
    def mean(self) -> np.ndarray:
        return self.shifted[1] + self.shifted[2]

    @property
    def sd(self) -> np.ndarray:
        table, _, mean = self.shifted
        return np.sqrt((self.weights @ table.power(2) / self.weight - mean**2).clip(0))

    def mapped(self, matrix: Matrix) -> "SparseRows":
        return SparseRows(sparse.csr_array(self.table @ matrix), self.weights)

    def reduced(self) -> RowSummary:
        if len(self.weights) < self.width:
            table = self.table
            return summarise(table[:, :-1], table[:, -1].toarray(), self.weights, lambda rows: rows)
        require_memory(
            64 * self.width**2, f"An exact fit of {self.width - 1:,} columns", FEWER_COLUMNS
        )
        progress("Summarising rows")
        table, _, mean = self.shifted
        scatter = (table.T @ (sparse.diags_array(self.weights) @ table)).toarray()
        scatter -= np.outer(self.weight * mean, mean)
        live, root = np.flatnonzero(scatter.diagonal() > 0), np.zeros_like(scatter)
        if len(live):
            norms = np.sqrt(scatter.diagonal()[live])
            # Pivoting finds the rank, which is short where a category has a column for each level.
            scaled = scatter[np.ix_(live, live)] / np.outer(norms, norms)
            factor, order, rank, _ = linalg.lapack.dpstrf(scaled, tol=ROUNDING)
            root[:rank, live[order - 1]] = np.triu(factor[:rank]) * norms[order - 1]
        return RowSummary(self.weight, self.mean, root)


Summary = RowSummary | SparseRows


def summary_of_rows(
    values: Matrix,
    y: np.ndarray,
    weights: np.ndarray | None,
    expand: Callable[[Matrix], Matrix],
    n_jobs: int | None,
) -> Summary:
    """`summarise`, for rows that may be sparse."""
    if not sparse.issparse(values) or values.shape[1] <= FEW_COLUMNS:
        return summarise(values, y, weights, expand, n_jobs)
    table = sparse.hstack([expand(values), sparse.csr_array(y[:, None])], format="csr")
    return _smallest(SparseRows(table, np.ones(len(y)) if weights is None else weights))


def merged(first: Summary, second: Summary) -> Summary:
    if isinstance(first, SparseRows) and isinstance(second, SparseRows):
        table = sparse.vstack([first.table, second.table], format="csr")
        return _smallest(SparseRows(table, np.append(first.weights, second.weights)))
    return reduced(first).merged(reduced(second))


def reduced(summary: Summary) -> RowSummary:
    return summary.reduced() if isinstance(summary, SparseRows) else summary


def _smallest(rows: SparseRows) -> Summary:
    count = len(rows.weights)
    return rows if count < rows.width and count * rows.width > FEW_CELLS else rows.reduced()
