"""The leading part of an arrowhead matrix, whose factor costs only as much as it has rows.

A grouping's is block diagonal, and that of a term for time is banded. Each gives a `whiteners`
array, which stands for a W with W·matrix·Wᵀ = I at each of some points.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from credibly.inference.glm.latent import Latent, Precision
from credibly.matrices import as_dense
from credibly.model.terms.base import Matrix

MOST_PAIRS = 5 * 10**6  # of cells of the border, that are listed ahead


@dataclass(frozen=True)
class BlockDiagonal:
    blocks: np.ndarray  # (width, width, groups)

    @classmethod
    def of(cls, cells: sparse.coo_array, width: int) -> "BlockDiagonal":
        blocks = np.zeros((width, width, cells.shape[0] // width))
        blocks[cells.row % width, cells.col % width, cells.row // width] = cells.data
        return cls(blocks)

    def factor(self, precision: Precision, ratio: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (points, width, width, groups) blocks of W, and its log determinant."""
        blocks = ratio[:, None, None, None] * self.blocks
        if blocks.size:
            blocks += precision.diagonal[:, :1, None, None] * np.eye(len(self.blocks))[..., None]
            for matrix in (matrix for span, matrix in precision.blocks if not span.start):
                blocks += matrix[..., None]
        whiteners = inverse_roots(blocks)
        return whiteners, np.log(np.diagonal(whiteners, 0, 1, 2)).sum(axis=(1, 2))

    def times(self, whiteners: np.ndarray, vectors: np.ndarray, transposed: bool) -> np.ndarray:
        """W·vector, or Wᵀ·vector."""
        width = whiteners.shape[1]
        if width == 1:
            return whiteners[:, 0, 0] * vectors
        blocks = whiteners.swapaxes(1, 2) if transposed else whiteners
        runs = np.ascontiguousarray(vectors.reshape(len(vectors), -1, width).mT)
        return np.einsum("pabj,pbj->paj", blocks, runs).mT.reshape(vectors.shape)

    def elimination(self, border: Matrix) -> Callable[[np.ndarray], np.ndarray]:
        """From W to (W·border)ᵀ·W·border: what the Schur complement takes from the corner."""
        width, size = len(self.blocks), border.shape[1]
        cells = np.diff(border.indptr[::width]) if sparse.issparse(border) else None
        if cells is None or cells @ cells.astype(float) > MOST_PAIRS:
            return partial(self._eliminated, border=border)
        # It is linear in the blocks of WᵀW. Each pair of a group's cells adds to one of the corner.
        border, groups = border.tocoo(), len(cells)
        in_group = sparse.eye_array(groups, format="csr")[border.row // width]
        first, second = (in_group @ in_group.T).nonzero()
        a, b = border.row[first], border.row[second]
        places = border.col[first] * np.int64(size) + border.col[second]
        sources = (a % width * width + b % width) * np.int64(groups) + a // width
        products, shape = border.data[first] * border.data[second], (size**2, self.blocks.size)
        return partial(_eliminated_by, sparse.csc_array((products, (places, sources)), shape), size)

    def _eliminated(self, whiteners: np.ndarray, border: Matrix) -> np.ndarray:
        if sparse.issparse(border):
            each = (block_diagonal(w.transpose(2, 0, 1)) @ border for w in whiteners)
            return np.array([(part.T @ part).toarray() for part in each])
        points, width, _, groups = whiteners.shape
        left = whiteners.transpose(3, 1, 0, 2).reshape(groups, -1, width)
        right = border.reshape(groups, width, -1)
        whitened = left * right if width == 1 else left @ right
        whitened = whitened.reshape(groups * width, points, -1).transpose(1, 0, 2)
        return whitened.mT @ whitened


@dataclass(frozen=True)
class Band:
    """With its coordinates taken in the `order`. W is that permutation and then L⁻¹."""

    order: np.ndarray
    cells: np.ndarray  # (coordinates, 1 + bandwidth): each column, from its diagonal down
    # By the start of a prior's span: the places of its cells among those, and among its values.
    priors: dict[int, tuple[np.ndarray, np.ndarray]]

    @classmethod
    def of(cls, information: sparse.coo_array, latent: Latent) -> "Band":
        assert latent.band_order is not None
        rank = np.argsort(latent.band_order)

        def lower(cells: sparse.coo_array, start: int) -> tuple[np.ndarray, ...]:
            row, column = rank[start + cells.row], rank[start + cells.col]
            return tuple(part[row >= column] for part in (column, row - column, cells.data))

        of_rows, patterns = lower(information, 0), latent.leading_patterns
        priors = {start: lower(pattern, start) for start, pattern in patterns.items()}
        width = 1 + max(below.max(initial=0) for _, below, _ in (of_rows, *priors.values()))
        cells = np.zeros((len(rank), width))
        cells[of_rows[:2]] = of_rows[2]
        places = {start: (j * width + below, at) for start, (j, below, at) in priors.items()}
        return cls(latent.band_order, cells, places)

    def factor(self, precision: Precision, ratio: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """L, laid out as `cells` for each point, and the log determinant of W."""
        roots = ratio[:, None, None] * self.cells
        roots[:, :, 0] += precision.diagonal[:, self.order]
        flat = roots.reshape(len(roots), -1)
        for span, values in [*precision.blocks, *(part[:2] for part in precision.patterned)]:
            if span.start in self.priors:
                cells, places = self.priors[span.start]
                flat[:, cells] += values.reshape(len(values), -1)[:, places]
        for root in roots:
            if lapack.dpbtrf(root.T, lower=1, overwrite_ab=1)[1]:
                root[:] = np.nan
        return roots, -np.log(roots[:, :, 0]).sum(axis=1)

    def times(self, whiteners: np.ndarray, vectors: np.ndarray, transposed: bool) -> np.ndarray:
        # The points' bands, end to end, are one band. A factor that failed must not spoil the next.
        is_sound = np.isfinite(whiteners[:, 0, 0]) & np.isfinite(vectors).all(axis=1)
        if len(whiteners) > 1 and not is_sound.all():
            solved = np.full(vectors.shape, np.nan)
            if is_sound.any():
                solved[is_sound] = self.times(whiteners[is_sound], vectors[is_sound], transposed)
            return solved
        given = vectors if transposed else vectors[:, self.order]
        band = whiteners.reshape(-1, whiteners.shape[2])
        solved = _solved(band, given.reshape(-1, len(band)), transposed).reshape(vectors.shape)
        if transposed:
            solved[:, self.order] = solved.copy()
        return solved

    def elimination(self, border: Matrix) -> Callable[[np.ndarray], np.ndarray]:
        columns = np.ascontiguousarray(as_dense(border[self.order].T))
        return partial(self._eliminated, columns=columns)

    def _eliminated(self, whiteners: np.ndarray, columns: np.ndarray) -> np.ndarray:
        whitened = (_solved(root, columns, False) for root in whiteners)
        return np.array([part @ part.T for part in whitened])


def _eliminated_by(sums: sparse.csc_array, size: int, whiteners: np.ndarray) -> np.ndarray:
    inverses = np.einsum("piaj,pibj->abjp", whiteners, whiteners).reshape(-1, len(whiteners))
    return (sums @ inverses).T.reshape(-1, size, size)


def _solved(band: np.ndarray, vectors: np.ndarray, transposed: bool) -> np.ndarray:
    return lapack.dtbtrs(band.T, vectors.T, uplo="L", trans="NT"[transposed])[0].T


def block_diagonal(blocks: np.ndarray) -> sparse.csr_array:
    """Of (groups, width, width) blocks."""
    places, side = np.arange(len(blocks) + 1), len(blocks) * blocks.shape[1]
    blocks = np.ascontiguousarray(blocks)
    return sparse.bsr_array((blocks, places[:-1], places), (side, side)).tocsr()


def inverse_roots(matrices: np.ndarray) -> np.ndarray:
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
