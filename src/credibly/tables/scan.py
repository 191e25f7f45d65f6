"""The range and mean of every column of a matrix, in one trip through memory."""

from typing import Any

import numpy as np
from scipy import sparse

from credibly.runtime import single_threaded_blas, thread_map

BLOCK_CELLS = 2**16  # stays in the processor's cache between the three reductions
SPAN_BLOCKS = 64
FOLD = 16


def scan(
    matrix: Any, weights: np.ndarray | None = None, n_jobs: int | None = -1
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each column's least value, greatest value and weighted sum; NaN if it holds a NaN."""
    rows, width = matrix.shape
    if sparse.issparse(matrix):
        total = matrix.T @ (np.ones(rows) if weights is None else weights)
        return matrix.min(axis=0).toarray().ravel(), matrix.max(axis=0).toarray().ravel(), total
    step = FOLD * max(1, BLOCK_CELLS // max(width, 1) // FOLD)
    step = step if matrix.flags.c_contiguous else max(step, 4096)
    ones = np.ones(step)

    def reduce_span(first: int) -> tuple[np.ndarray, ...]:
        low, high, total = np.full(width, np.inf), np.full(width, -np.inf), np.zeros(width)
        for start in range(first, min(first + SPAN_BLOCKS * step, rows), step):
            block = matrix[start : start + step]
            with np.errstate(invalid="ignore", over="ignore"):
                total += (ones[: len(block)] if weights is None else weights[start:][:step]) @ block
            # NumPy reduces long rows far faster than short ones.
            fold = FOLD if block.flags.c_contiguous and len(block) == step else 1
            block = block.reshape(len(block) // fold, fold * width)
            np.minimum(low, block.min(axis=0).reshape(fold, width).min(axis=0), out=low)
            np.maximum(high, block.max(axis=0).reshape(fold, width).max(axis=0), out=high)
        return low, high, total

    with single_threaded_blas:
        spans = thread_map(reduce_span, range(0, rows, SPAN_BLOCKS * step), n_jobs)
    lows, highs, totals = zip(*spans, strict=True)
    with np.errstate(invalid="ignore"):
        return np.min(lows, axis=0), np.max(highs, axis=0), np.sum(totals, axis=0)
