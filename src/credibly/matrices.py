"""Small helpers for matrices."""

from typing import Any

import numpy as np
from scipy import sparse

Matrix = Any  # dense, or sparse by rows


def as_dense(matrix: Matrix) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def row_roots(information: np.ndarray) -> np.ndarray:
    """R, (rows, outputs, outputs), such that R·Rᵀ is each row's (outputs, outputs, rows) matrix."""
    values, vectors = np.linalg.eigh(information.T)
    return vectors * np.sqrt(values.clip(0))[:, None]


def lower_inverse(lower: np.ndarray) -> np.ndarray:
    """Of many small (…, k, k) triangular matrices, by forward substitution in all at once."""
    inverse = np.zeros(lower.shape)
    for j in range(lower.shape[-1]):
        inverse[..., j, j] = 1
        inverse[..., j, :] -= (lower[..., j, :j, None] * inverse[..., :j, :]).sum(axis=-2)
        inverse[..., j, :] /= lower[..., j, j, None]
    return inverse


def standardised(columns: np.ndarray) -> np.ndarray:
    """Centred, and of length 1; or 0, if they vary only by rounding."""
    centred = columns - columns.mean(axis=0)
    size = np.linalg.norm(centred, axis=0)
    varies = size > 1e-12 * (np.linalg.norm(columns, axis=0) + 1e-140)
    return centred / np.where(varies, size, np.inf)


def partial_z(cells: np.ndarray, columns: np.ndarray, given: np.ndarray) -> np.ndarray:
    """The z of each column's strongest correlation with the `cells`, net of those `given`."""
    both, given = np.hstack([cells, columns]), np.column_stack([np.ones(len(cells)), given])
    both = standardised(both - given @ np.linalg.lstsq(given, both, rcond=1e-9)[0])
    cells, columns = np.hsplit(both, [cells.shape[1]])
    return np.abs(cells.T @ columns).max(axis=0) * len(cells) ** 0.5
