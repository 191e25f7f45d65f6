"""Rows reduced to their count, means and a square root of their scatter."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from credibly.matrices import as_dense
from credibly.model.terms.base import Matrix
from credibly.runtime import (
    blas_threads_for,
    progress,
    require_memory,
    single_threaded_blas,
    thread_map,
)
from credibly.storage.state import stored

BLOCK_CELLS = 2**16
SPAN_BLOCKS = 32
SMALL_WORK = 2e7  # rows × columns², below which QR takes no time
GRAM_CONDITION = 1e5  # the Gram matrix loses this factor of float64's accuracy
FEWER_COLUMNS = "Use fewer columns or a smaller basis, or group_by for a category with many levels."


@stored("row_summary")
@dataclass(frozen=True)
class RowSummary:
    """Of the p + 1 columns [X, y]: rootᵀ·root = Σ weightᵢ (rowᵢ − mean)(rowᵢ − mean)ᵀ."""

    weight: float
    mean: np.ndarray
    root: np.ndarray  # (at most p + 1, p + 1); with few rows it is as short as they are

    @property
    def sd(self) -> np.ndarray:
        return np.linalg.norm(self.root, axis=0) / np.sqrt(self.weight)

    def merged(self, other: "RowSummary") -> "RowSummary":
        weight, step = self.weight + other.weight, other.mean - self.mean
        between = np.sqrt(self.weight * other.weight / weight) * step
        root = triangle_of(np.vstack([self.root, other.root, between]))
        return RowSummary(weight, self.mean + step * (other.weight / weight), root)

    def mapped(self, matrix: Matrix) -> "RowSummary":
        """The summary of the rows [X, y]·matrix."""
        return RowSummary(self.weight, self.mean @ matrix, self.root @ matrix)

    def system(self, centred: bool) -> tuple[np.ndarray, np.ndarray]:
        """R and z with ‖z − R·w‖² the summed squared residual, about the means if `centred`."""
        root = self.root
        if not centred:
            root = triangle_of(np.vstack([np.sqrt(self.weight) * self.mean, root]))
        return root[:, :-1], root[:, -1]


def summarise(
    values: Matrix,
    y: np.ndarray,
    weights: np.ndarray | None,
    expand: Callable[[Matrix], Matrix],
    n_jobs: int | None = -1,
) -> RowSummary:
    """The summary of [expand(values), y], block by block.

    The Gram matrix is several times faster than QR, but squares the condition number. So it is
    tried on large tables, and kept only where it is well conditioned.
    """
    rows = _RowBlocks(values, y, weights, expand)
    require_memory(
        48 * min(len(y), rows.width) * rows.width,
        f"An exact fit of {len(y):,} rows and {rows.width - 2:,} columns",
        FEWER_COLUMNS,
    )
    root = None
    if len(y) > 4 * rows.width and len(y) * rows.width**2 > SMALL_WORK:
        root = _gram_root(rows.reduce(_add_gram, np.add, n_jobs))
    if root is None:
        root = rows.reduce(_add_qr, _add_qr, n_jobs)
    # The columns were [1, X − shift, y − shift], so the first row holds the means, and the
    # rest is orthogonal to the ones: centred.
    weight = float(len(y) if weights is None else weights.sum())
    return RowSummary(weight, rows.shift + root[0, 1:] / root[0, 0], root[1:, 1:])


class _RowBlocks:
    """Blocks of √weight·[1, X − shift, y − shift], where the shift is a typical row."""

    def __init__(
        self,
        values: Matrix,
        y: np.ndarray,
        weights: np.ndarray | None,
        expand: Callable[[Matrix], Matrix],
    ) -> None:
        self.values, self.y, self.weights, self.expand = values, y, weights, expand
        sample = slice(None, None, 1 + len(y) // 64)
        # A median is exact for a constant column, which then stays exactly zero.
        self.shift = np.median(np.column_stack([self._dense(sample), y[sample]]), axis=0)
        self.width = len(self.shift) + 1
        self.step = max(BLOCK_CELLS // self.width, 4 * self.width)

    def reduce(
        self,
        add: Callable[[Any, np.ndarray], Any],
        join: Callable[[Any, Any], Any],
        n_jobs: int | None,
    ) -> np.ndarray:
        """Fold the blocks with `add`, in fixed spans, so that threads don't change the rounding."""
        span = self.step * SPAN_BLOCKS

        def fold(first: int) -> Any:
            progress("Summarising rows", first / len(self.y))
            total = None
            for block in self._blocks(first, min(first + span, len(self.y))):
                total = add(total, block)
            return total

        starts = range(0, len(self.y), span)
        if len(starts) == 1:
            with blas_threads_for(self.width):
                return fold(0)
        total = None
        with single_threaded_blas:
            for wave in range(0, len(starts), 32):
                for part in thread_map(fold, starts[wave : wave + 32], n_jobs):
                    total = part if total is None else join(total, part)
        return np.asarray(total)

    def _blocks(self, first: int, last: int) -> Iterator[np.ndarray]:
        by_column = isinstance(self.values, np.ndarray) and not self.values.flags.c_contiguous
        buffer = np.empty(
            (min(self.step, last - first), self.width), order="F" if by_column else "C"
        )
        for start in range(first, last, self.step):
            rows = slice(start, min(start + self.step, last))
            block = buffer[: rows.stop - start]
            block[:, 0] = 1
            np.subtract(self._dense(rows), self.shift[:-1], out=block[:, 1:-1])
            block[:, -1] = self.y[rows] - self.shift[-1]
            if self.weights is not None:
                block *= np.sqrt(self.weights[rows, None])
            yield block

    def _dense(self, rows: slice) -> np.ndarray:
        return as_dense(self.expand(self.values[rows]))


def triangle_of(matrix: np.ndarray) -> np.ndarray:
    """R of the QR decomposition."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def _add_gram(total: np.ndarray | None, block: np.ndarray) -> np.ndarray:
    gram = block.T @ block
    return gram if total is None else np.add(total, gram, out=total)


def _add_qr(root: np.ndarray | None, block: np.ndarray) -> np.ndarray:
    return triangle_of(block if root is None else np.vstack([root, block]))


def _gram_root(gram: np.ndarray) -> np.ndarray | None:
    """The Cholesky factor, or None if it can't be trusted. Zero columns stay zero."""
    live = np.flatnonzero(np.diag(gram) > 0)
    norms = np.sqrt(np.diag(gram)[live])
    scaled = gram[np.ix_(live, live)] / np.outer(norms, norms)
    factor, failed = linalg.lapack.dpotrf(scaled)
    if failed or linalg.lapack.dpocon(factor, np.linalg.norm(scaled, 1))[0] < 1 / GRAM_CONDITION:
        return None
    root = np.zeros_like(gram)
    root[np.ix_(live, live)] = factor * norms
    return root
