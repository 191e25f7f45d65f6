"""Cholesky factors of an arrowhead matrix, whose leading part is block diagonal or banded.

That part is the largest grouping's, or a term's for time, so time and memory are linear in the
groups or times. SciPy has no sparse Cholesky factorisation. Several matrices are factored at once,
one for each of some values of the hyperparameters, and vectors are rows.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from credibly.inference.glm.latent import Latent, Precision
from credibly.inference.glm.leads import Band, BlockDiagonal, block_diagonal, inverse_roots
from credibly.matrices import as_dense
from credibly.model.terms.base import Matrix

SMALL_BORDER = 2**15  # cells, up to which a sparse border is quicker when made dense


@dataclass(frozen=True)
class Arrow:
    """[[head, border], [borderᵀ, corner]]."""

    head: BlockDiagonal | Band
    border: Matrix
    corner: np.ndarray

    @classmethod
    def of(cls, information: Matrix, latent: Latent) -> "Arrow":
        if not (lead := latent.lead):
            border = np.zeros((0, information.shape[0]))
            return cls(BlockDiagonal(np.zeros((1, 1, 0))), border, as_dense(information))
        cells = sparse.coo_array(information[:lead, :lead])
        is_banded = latent.band_order is not None
        head = Band.of(cells, latent) if is_banded else BlockDiagonal.of(cells, latent.lead_width)
        return cls.joining(head, information[:lead, lead:], information[lead:, lead:])

    @classmethod
    def joining(
        cls, head: BlockDiagonal | Band, border: sparse.csr_array, corner: Matrix
    ) -> "Arrow":
        """Of a sparse border, which is made dense where that is quicker."""
        is_dense = np.prod(border.shape) <= max(4 * border.nnz, SMALL_BORDER)
        return cls(head, border.toarray() if is_dense else border, as_dense(corner))

    @cached_property
    def _eliminated(self) -> Callable[[np.ndarray], np.ndarray]:
        return self.head.elimination(self.border)

    def factor(self, precision: Precision, ratio: np.ndarray) -> "ArrowFactor":
        """Of ratio·self + precision, for (points,) ratios. It is NaN where that has none."""
        lead, size = self.border.shape
        corner = ratio[:, None, None] * self.corner
        corner[:, range(size), range(size)] += precision.diagonal[:, lead:]
        for span, matrix in precision.blocks:
            if span.start >= lead:
                places = np.arange(span.start, span.stop).reshape(-1, matrix.shape[1]) - lead
                corner[:, places[:, :, None], places[:, None]] += matrix[:, None]
        for span, values, pattern in precision.patterned:
            if span.start >= lead:
                cells, start = pattern.tocoo(), span.start - lead
                corner[:, start + cells.row, start + cells.col] += values[:, cells.data]
        whiteners, logs = self.head.factor(precision, ratio)
        if lead and size:
            corner -= ratio[:, None, None] ** 2 * self._eliminated(whiteners)
        if len(corner) > 3 * size:
            inverse = np.ascontiguousarray(inverse_roots(corner.T[None])[0].transpose(2, 0, 1))
        else:
            inverse = np.array([_inverse_root(matrix) for matrix in corner])
        logs += np.log(np.diagonal(inverse, 0, 1, 2)).sum(axis=1)
        return ArrowFactor(self.head, self.border, ratio, whiteners, inverse, -logs)


@dataclass(frozen=True)
class ArrowFactor:
    """L = [[W⁻¹, 0], [ratio·(W·border)ᵀ, inverse⁻¹]], where W whitens the head, and L·Lᵀ is the
    whole precision. A factor of one point serves any number of vectors."""

    head: BlockDiagonal | Band
    border: Matrix
    ratio: np.ndarray
    whiteners: np.ndarray  # W at each point, as the head holds it
    inverse: np.ndarray  # (points, size, size)
    log_determinant: np.ndarray  # of L

    @property
    def lead(self) -> int:
        return self.border.shape[0]

    def whiten(self, vectors: np.ndarray) -> np.ndarray:
        """L⁻¹·vector."""
        first, rest = vectors[:, : self.lead], vectors[:, self.lead :]
        if self.lead:
            first = self._by_head(first)
            rest = rest - self.ratio[:, None] * (self._by_head(first, True) @ self.border)
        return np.concatenate([first, _times(self.inverse, rest)], axis=1)

    def colour(self, z: np.ndarray) -> np.ndarray:
        """L⁻ᵀ·z: standard normal vectors get the covariance (LLᵀ)⁻¹."""
        first, rest = z[:, : self.lead], _times(self.inverse.mT, z[:, self.lead :])
        if self.lead:
            coupled = self._by_head(self.ratio[:, None] * (self.border @ rest.T).T)
            first = self._by_head(first - coupled, True)
        return np.concatenate([first, rest], axis=1)

    def where(self, points: np.ndarray, other: Self) -> Self:
        """With the factors of `other` at this mask of points."""
        names = ("ratio", "whiteners", "inverse", "log_determinant")
        merged = {name: getattr(self, name).copy() for name in names}
        for name, values in merged.items():
            values[points] = getattr(other, name)[points]
        return replace(self, **merged)

    @cached_property
    def responses(self) -> np.ndarray:
        """Of a factor of one point, with a head of blocks: the columns of L⁻ᵀ beyond that."""
        rest = self.inverse[0].T
        whitener = block_diagonal(self.whiteners[0].transpose(2, 0, 1))
        return np.concatenate([-self.ratio * (whitener.T @ whitener @ self.border @ rest), rest])

    def covariance(self, span: slice, width: int) -> np.ndarray:
        """Of a factor of one point: that of each run of `width` coordinates, summed over `span`.
        That must not lie in a band."""
        beyond = slice(span.start - self.lead, span.stop - self.lead)
        runs = self.responses[span] if span.start < self.lead else self.inverse[0].T[beyond]
        runs = runs.reshape((span.stop - span.start) // width, width, -1)
        total = np.einsum("jak,jbk->ab", runs, runs)
        if span.start < self.lead:
            within = np.einsum("iaj,ibj->ab", self.whiteners[0], self.whiteners[0])
            total += within if width == len(within) else within.trace()
        return total

    def _by_head(self, vectors: np.ndarray, transposed: bool = False) -> np.ndarray:
        return self.head.times(self.whiteners, vectors, transposed)


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return vectors @ matrices[0].T if len(matrices) == 1 else np.matvec(matrices, vectors)


def _inverse_root(matrix: np.ndarray) -> np.ndarray:
    """Rounding can leave a direction that only the prior bounds slightly negative."""
    for jitter in (0, 1e-13, 1e-10, 1e-7):
        raised = matrix + np.diag(jitter * matrix.diagonal()) if jitter else matrix
        lower, failed = lapack.dpotrf(raised.T, lower=1)
        if not failed:
            return lapack.dtrtri(lower, lower=1, overwrite_c=1)[0]
    return np.full_like(matrix, np.nan)
