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
