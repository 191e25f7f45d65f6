"""Cholesky factors of an arrowhead matrix: its leading block, a grouping column's, is diagonal.

Time and memory are then linear in that column's levels. With several outputs the diagonal holds
a small block for each level. SciPy has no sparse Cholesky factorisation.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from credibly.model.matrices import as_dense


@dataclass(frozen=True)
class Arrow:
    """[[diagonal, border], [borderᵀ, corner]]."""

    diagonal: np.ndarray  # (levels, outputs, outputs)
    border: Any
    corner: np.ndarray

    @classmethod
    def of(cls, information: Any, lead: int, outputs: int) -> "Arrow":
        diagonal = np.zeros((lead // outputs, outputs, outputs))
        if not lead:
            return cls(diagonal, np.zeros((0, information.shape[0])), as_dense(information))
        cells = sparse.coo_array(information[:lead, :lead])
        diagonal[cells.row // outputs, cells.row % outputs, cells.col % outputs] = cells.data
        border = information[:lead, lead:]
        if 4 * border.nnz >= lead * border.shape[1]:
            border = border.toarray()
        return cls(diagonal, border, as_dense(information[lead:, lead:]))

    def factor(self, precision: np.ndarray, ratio: float = 1.0) -> "Factor":
        """Of ratio·self + diag(precision), whose leading block has one precision throughout."""
        lead = self.border.shape[0]
        corner = ratio * self.corner + np.diag(precision[lead:])
        whitener, border, totals = np.zeros((0, 0)), self.border, np.zeros(0)
        if lead:
            values, vectors = self._eigen
            totals = ratio * values + precision[0]
            levels = np.arange(len(totals) + 1)
            blocks = vectors / np.sqrt(totals)[:, None, :]
            whitener = sparse.bsr_array((blocks, levels[:-1], levels)).tocsr()
            border = ratio * (whitener.T @ self.border)
            corner -= as_dense(border.T @ border)
        return Factor(whitener, totals.ravel(), border, _cholesky(corner))

    @cached_property
    def _eigen(self) -> tuple[np.ndarray, np.ndarray]:
        values, vectors = np.linalg.eigh(self.diagonal)
        return values.clip(0), vectors


@dataclass(frozen=True)
class Factor:
    """L = [[whitener⁻ᵀ, 0], [borderᵀ, lower]], so that L·Lᵀ is the whole precision."""

    whitener: Any
    totals: np.ndarray  # the eigenvalues of the leading block
    border: Any
    lower: np.ndarray

    @property
    def lead(self) -> int:
        return len(self.totals)

    @cached_property
    def inverse(self) -> np.ndarray:
        """lower⁻¹."""
        return lapack.dtrtri(self.lower, lower=1)[0] if len(self.lower) else self.lower

    @property
    def log_determinant(self) -> float:
        """Of L."""
        return float(0.5 * np.log(self.totals).sum() + np.log(self.lower.diagonal()).sum())

    def whiten(self, vector: np.ndarray) -> np.ndarray:
        """L⁻¹·vector."""
        first = self.whitener.T @ vector[: self.lead]
        return np.concatenate([first, self.inverse @ (vector[self.lead :] - self.border.T @ first)])

    def colour(self, z: np.ndarray) -> np.ndarray:
        """L⁻ᵀ·z, for a vector or for columns: standard normal ones get the covariance (LLᵀ)⁻¹."""
        rest = self.inverse.T @ z[self.lead :]
        return np.concatenate([self.whitener @ (z[: self.lead] - self.border @ rest), rest])

    @cached_property
    def responses(self) -> np.ndarray:
        """The columns of L⁻ᵀ beyond the leading block."""
        rest = self.inverse.T
        return np.concatenate([-(self.whitener @ (self.border @ rest)), rest])

    def variances(self) -> np.ndarray:
        """The diagonal of the covariance."""
        variances = np.einsum("ij,ij->i", self.responses, self.responses)
        if self.lead:
            variances[: self.lead] += self.whitener.power(2).sum(axis=1)
        return variances


def _cholesky(matrix: np.ndarray) -> np.ndarray:
    """Rounding can leave a direction that only the prior bounds slightly negative."""
    for jitter in (0, 1e-13, 1e-10, 1e-7):
        try:
            return np.linalg.cholesky(matrix + np.diag(jitter * matrix.diagonal()))
        except np.linalg.LinAlgError:
            continue
    raise np.linalg.LinAlgError("The precision is not positive definite.")
