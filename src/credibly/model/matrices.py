"""Small helpers for matrices."""

from typing import Any

import numpy as np
from scipy import sparse


def as_dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def row_roots(information: np.ndarray) -> np.ndarray:
    """R, (rows, outputs, outputs), such that R·Rᵀ is each row's (outputs, outputs, rows) matrix."""
    values, vectors = np.linalg.eigh(information.T)
    return vectors * np.sqrt(values.clip(0))[:, None]
