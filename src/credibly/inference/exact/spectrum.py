"""Coordinates in which both the prior and the likelihood are diagonal."""

import numpy as np
from scipy import linalg, sparse

from credibly.inference.exact.sparse_rows import ROUNDING, SparseRows, Summary, reduced
from credibly.inference.exact.summary import RowSummary, triangle_of
from credibly.model.linear.prior import ImproperError, LinearPrior
from credibly.model.linear.weights import BoundedWeights, GaussianWeights, HierarchicalWeights
from credibly.posterior.linear.row_basis import RowBasis
from credibly.posterior.linear.spectrum import Spectrum
from credibly.runtime import require_memory

COLLINEAR = 1e-13  # singular values below this share of the largest are rounding


def spectrum(summary: Summary, priors: LinearPrior) -> Spectrum:
    weights, centred = priors.weights, priors.intercept is not None
    if isinstance(weights, BoundedWeights):
        summary = reduced(summary)
        return _flat(summary, *summary.system(centred), weights, priors)
    if isinstance(weights, HierarchicalWeights):
        mean, root = 0 * weights.per_unit, weights.per_unit
    else:
        assert isinstance(weights, GaussianWeights)
        mean, root = weights.mean, weights.root
    if isinstance(summary, SparseRows) and root.ndim == 1:
        return _in_row_space(summary, mean, root, centred)

    matrix, target = reduced(summary).system(centred)
    residual = target - matrix @ mean
    if root.ndim == 2:
        left, strength, basis = _svd(matrix @ root, complete=True)
        basis, unseen = root @ basis, None
    else:
        live = np.flatnonzero(root)
        left, strength, right = _svd(matrix[:, live] * root[live], complete=False)
        basis = np.zeros((len(root), len(strength)))
        basis[live] = root[live, None] * right
        unseen = root if len(strength) < len(live) else None
    if isinstance(weights, HierarchicalWeights) or priors.noise == 0:
        # A huge prior scale, or no noise, would take rounding for signal.
        strength[strength < COLLINEAR * strength.max(initial=0)] = 0
    left = left * (strength > 0)
    seen = left.T @ residual
    rest = float(np.sum((residual - left @ seen) ** 2))
    return Spectrum(summary.weight, summary.mean[-1], mean, basis, strength, seen, rest, unseen)


def _in_row_space(rows: SparseRows, mean: np.ndarray, root: np.ndarray, centred: bool) -> Spectrum:
    """From the eigenvectors of A·Aᵀ, where A = √weight·(X − centre)·root is never formed."""
    count, lean = len(rows.weights), np.sqrt(rows.weights)
    require_memory(
        48 * count**2, f"An exact fit of {count:,} rows and more columns", "Use fewer rows."
    )
    table, _, centre = rows.shifted if centred else (rows.table, None, np.zeros(rows.width))
    table = sparse.csr_array(sparse.diags_array(lean) @ table)
    residual = table @ np.append(-mean, 1) - lean * (centre @ np.append(-mean, 1))
    scaled, shift = sparse.csr_array(table[:, :-1] @ sparse.diags_array(root)), centre[:-1] * root
    along = np.outer(scaled @ shift - lean * (shift @ shift) / 2, lean)
    values, left = np.linalg.eigh((scaled @ scaled.T).toarray() - along - along.T)
    kept = values > ROUNDING * values[-1]
    left, strength = left[:, kept], np.sqrt(values[kept])
    seen = left.T @ residual
    rest = float(np.sum((residual - left @ seen) ** 2))
    spanning = sparse.csr_array(scaled @ sparse.diags_array(root))
    basis = RowBasis.of(spanning, lean, shift * root, left / strength)
    return Spectrum(rows.weight, rows.mean[-1], mean, basis, strength, seen, rest, root)


def _svd(matrix: np.ndarray, complete: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """U, d and V. With `complete`, V is square even if there are few rows."""
    rows, columns = matrix.shape
    norms = np.linalg.norm(matrix, axis=0)
    graded = norms.any() and norms.max() > 1e3 * norms[norms > 0].min() and columns <= 1000
    if (complete or graded) and rows < columns:
        matrix = np.vstack([matrix, np.zeros((columns - rows, columns))])
    if graded:
        # Jacobi's method keeps the small singular values when columns differ widely in size.
        values, left, right, work, _, failed = linalg.lapack.dgejsv(matrix, joba=0, jobr=0, jobp=0)
        if not failed:
            return left[:rows], values * work[0] / work[1], right
    if matrix.shape[0] < columns:  # LAPACK is far faster on the tall transpose
        right, values, left = np.linalg.svd(matrix.T, full_matrices=False)
        return left.T, values, right
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    return left[:rows], values, right.T


def _flat(
    summary: RowSummary,
    matrix: np.ndarray,
    target: np.ndarray,
    weights: BoundedWeights,
    priors: LinearPrior,
) -> Spectrum:
    """Least squares by QR: w = R⁻¹u, where each of u has unit strength."""
    free = np.flatnonzero(weights.free)
    mean = np.where(weights.free, 0, weights.low)
    refuse_unidentified(matrix[:, free], [priors.scales.names[j] for j in free])
    root = triangle_of(np.column_stack([matrix[:, free], target - matrix @ mean]))
    count = len(free)
    triangle, seen = root[:count, :count], root[:count, -1]
    basis = np.zeros((len(mean), count))
    # The solution is taken by substitution, which is more accurate than R⁻¹ times u.
    mean[free] = linalg.solve_triangular(triangle, seen)
    basis[free] = linalg.solve_triangular(triangle, np.eye(count))
    rest = float(np.sum(root[count:, -1] ** 2))
    strength, seen = np.ones(count), np.zeros(count)
    return Spectrum(summary.weight, summary.mean[-1], mean, basis, strength, seen, rest, flat=True)


def refuse_unidentified(matrix: np.ndarray, names: list[str]) -> None:
    """Refuse columns, under a flat prior, along which the likelihood is flat too."""
    remedy = "Use the default prior or Normal, which are proper"
    if not names:
        return
    if len(matrix) < len(names):
        raise ImproperError(
            f"There are too few rows to determine {len(names):,} coefficients under a flat prior, "
            f"so the posterior is improper. {remedy}, or add rows."
        )
    norms = np.linalg.norm(matrix, axis=0)
    _, values, right = np.linalg.svd(matrix / np.where(norms > 0, norms, 1), full_matrices=False)
    if values[-1] <= COLLINEAR * values[0]:
        tied = [repr(names[j]) for j in np.flatnonzero(np.abs(right[-1]) > 1e-6)]
        cause = (
            f"{', '.join(tied[:8])} are collinear" if len(tied) > 1 else f"{tied[0]} is constant"
        )
        raise ImproperError(
            f"The posterior is improper under a flat prior: {cause}. {remedy}, or drop a column."
        )
