"""Cholesky factors of an arrowhead matrix, whose leading part is block diagonal.

That part is a grouping's, with a small block for each group, so time and memory are linear in the
groups. SciPy has no sparse Cholesky factorisation. Several matrices are factored at once, one for
each of some values of the hyperparameters, and vectors are rows.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from credibly.inference.glm.latent import Precision
from credibly.model.matrices import as_dense

SMALL_BORDER = 2**17  # cells, up to which a sparse border is quicker when made dense


@dataclass(frozen=True)
class Arrow:
    """[[blocks, border], [borderᵀ, corner]]."""

    blocks: np.ndarray  # (width, width, groups)
    border: Any
    corner: np.ndarray

    @classmethod
    def of(cls, information: Any, lead: int, width: int) -> "Arrow":
        blocks = np.zeros((width, width, lead // width))
        if not lead:
            return cls(blocks, np.zeros((0, information.shape[0])), as_dense(information))
        cells = sparse.coo_array(information[:lead, :lead])
        blocks[cells.row % width, cells.col % width, cells.row // width] = cells.data
        border = information[:lead, lead:]
        if lead * border.shape[1] <= max(4 * border.nnz, SMALL_BORDER):
            border = border.toarray()
        return cls(blocks, border, as_dense(information[lead:, lead:]))

    def factor(self, precision: Precision, ratio: np.ndarray) -> "Factor":
        """Of ratio·self + precision, for (points,) ratios. It is NaN where that has none."""
        lead, size = self.border.shape
        blocks = ratio[:, None, None, None] * self.blocks
        corner = ratio[:, None, None] * self.corner
        corner[:, range(size), range(size)] += precision.diagonal[:, lead:]
        if lead:
            blocks += precision.diagonal[:, :1, None, None] * np.eye(len(self.blocks))[..., None]
        for span, matrix in precision.blocks:
            if span.start < lead:
                blocks += matrix[..., None]
            else:
                places = np.arange(span.start, span.stop).reshape(-1, matrix.shape[1]) - lead
                corner[:, places[:, :, None], places[:, None]] += matrix[:, None]
        whiteners = _inverse_roots(blocks)
        if lead and size:
            corner -= ratio[:, None, None] ** 2 * self._eliminated(whiteners)
        if len(corner) > 3 * size:
            inverse = np.ascontiguousarray(_inverse_roots(corner.T[None])[0].transpose(2, 0, 1))
        else:
            inverse = np.array([_inverse_root(own) for own in corner])
        logs = np.log(np.diagonal(whiteners, 0, 1, 2)).sum(axis=(1, 2))
        logs += np.log(np.diagonal(inverse, 0, 1, 2)).sum(axis=1)
        return Factor(self.border, ratio, whiteners, inverse, -logs)

    def _eliminated(self, whiteners: np.ndarray) -> np.ndarray:
        """borderᵀ·blocks⁻¹·border: what the Schur complement takes from the corner."""
        if sparse.issparse(self.border):
            each = (block_diagonal(own.transpose(2, 0, 1)) @ self.border for own in whiteners)
            return np.array([(own.T @ own).toarray() for own in each])
        points, width, _, groups = whiteners.shape
        left = whiteners.transpose(3, 1, 0, 2).reshape(groups, -1, width)
        right = self.border.reshape(groups, width, -1)
        whitened = left * right if width == 1 else left @ right
        whitened = whitened.reshape(groups * width, points, -1).transpose(1, 0, 2)
        return whitened.mT @ whitened


@dataclass(frozen=True)
class Factor:
    """L = [[W⁻¹, 0], [ratio·(W·border)ᵀ, inverse⁻¹]], where W is block diagonal, and L·Lᵀ is the
    whole precision. A factor of one point serves any number of vectors."""

    border: Any
    ratio: np.ndarray
    whiteners: np.ndarray  # (points, width, width, groups): the blocks of W
    inverse: np.ndarray  # (points, size, size)
    log_determinant: np.ndarray  # of L

    @property
    def lead(self) -> int:
        return self.border.shape[0]

    def whiten(self, vectors: np.ndarray) -> np.ndarray:
        """L⁻¹·vector."""
        first, rest = vectors[:, : self.lead], vectors[:, self.lead :]
        if self.lead:
            first = self._by_blocks(first)
            rest = rest - self.ratio[:, None] * (self._by_blocks(first, True) @ self.border)
        return np.concatenate([first, _times(self.inverse, rest)], axis=1)

    def colour(self, z: np.ndarray) -> np.ndarray:
        """L⁻ᵀ·z: standard normal vectors get the covariance (LLᵀ)⁻¹."""
        first, rest = z[:, : self.lead], _times(self.inverse.mT, z[:, self.lead :])
        if self.lead:
            coupled = self._by_blocks(self.ratio[:, None] * (self.border @ rest.T).T)
            first = self._by_blocks(first - coupled, True)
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
        """Of a factor of one point: the columns of L⁻ᵀ beyond the leading part."""
        rest = self.inverse[0].T
        whitener = block_diagonal(self.whiteners[0].transpose(2, 0, 1))
        return np.concatenate([-self.ratio * (whitener.T @ whitener @ self.border @ rest), rest])

    def covariance(self, span: slice, width: int) -> np.ndarray:
        """Of a factor of one point: that of each run of `width` coordinates, summed over `span`."""
        runs = self.responses[span].reshape((span.stop - span.start) // width, width, -1)
        total = np.einsum("jak,jbk->ab", runs, runs)
        if span.start < self.lead:
            own = np.einsum("iaj,ibj->ab", self.whiteners[0], self.whiteners[0])
            total += own if width == len(own) else own.trace()
        return total

    def _by_blocks(self, vectors: np.ndarray, transposed: bool = False) -> np.ndarray:
        """W·vector, or Wᵀ·vector."""
        width = self.whiteners.shape[1]
        if width == 1:
            return self.whiteners[:, 0, 0] * vectors
        blocks = self.whiteners.swapaxes(1, 2) if transposed else self.whiteners
        runs = np.ascontiguousarray(vectors.reshape(len(vectors), -1, width).mT)
        return np.einsum("pabj,pbj->paj", blocks, runs).mT.reshape(vectors.shape)


def block_diagonal(blocks: np.ndarray) -> sparse.csr_array:
    """Of (groups, width, width) blocks."""
    places, side = np.arange(len(blocks) + 1), len(blocks) * blocks.shape[1]
    return sparse.bsr_array(
        (np.ascontiguousarray(blocks), places[:-1], places), (side, side)
    ).tocsr()


def _times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return vectors @ matrices[0].T if len(matrices) == 1 else np.matvec(matrices, vectors)


def _inverse_roots(matrices: np.ndarray) -> np.ndarray:
    """L⁻¹ of very many small matrices, (points, width, width, groups), which it overwrites.

    This is Gaussian elimination a column at a time, in all of them at once.
    """
    inverse = np.zeros(matrices.shape)
    for j in range(matrices.shape[1]):
        scale = matrices[:, j, j, None] ** -0.5
        inverse[:, j, j] = 1
        inverse[:, j, : j + 1] *= scale
        if j + 1 < matrices.shape[1]:
            column = (matrices[:, j + 1 :, j] * scale)[:, :, None]
            inverse[:, j + 1 :, : j + 1] -= column * inverse[:, None, j, : j + 1]
            matrices[:, j + 1 :, j + 1 :] -= column * column.swapaxes(1, 2)
    return inverse


def _inverse_root(matrix: np.ndarray) -> np.ndarray:
    """Rounding can leave a direction that only the prior bounds slightly negative."""
    for jitter in (0, 1e-13, 1e-10, 1e-7):
        raised = matrix + np.diag(jitter * matrix.diagonal()) if jitter else matrix
        lower, failed = lapack.dpotrf(raised.T, lower=1)
        if not failed:
            return lapack.dtrtri(lower, lower=1, overwrite_c=1)[0]
    return np.full_like(matrix, np.nan)
