"""Coordinates in which both the prior and the likelihood are diagonal."""

import numpy as np
from scipy import linalg, sparse

from credibly.inference.exact.sparse_rows import ROUNDING, SparseRows, Summary, reduced
from credibly.inference.exact.summary import RowSummary, triangle_of
from credibly.model.linear import ImproperError, LinearModel
from credibly.model.terms.fixed import Fixed
from credibly.posterior.linear.spectrum import RowBasis, Spectrum
from credibly.runtime import require_memory

COLLINEAR = 1e-13  # singular values below this share of the largest are rounding


def spectrum_of(summary: Summary, model: LinearModel) -> Spectrum:
    prior, centred = model.fixed.prior, model.intercept is not None
    if prior.flat:
        summary = reduced(summary)
        return _flat(summary, *summary.system(centred), model.fixed)
    mean, root = prior.mean, prior.root
    if isinstance(summary, SparseRows) and root.ndim == 1:
        return _in_row_space(summary, mean, root, centred)

    matrix, target = reduced(summary).system(centred)
    residual = target - matrix @ mean
    if root.ndim == 2:
        left, singular, basis = _svd(matrix @ root, complete=True)
        basis, prior_sd = root @ basis, None
    else:
        live = np.flatnonzero(root)
        left, singular, right = _svd(matrix[:, live] * root[live], complete=False)
        basis = np.zeros((len(root), len(singular)))
        basis[live] = root[live, None] * right
        prior_sd = root if len(singular) < len(live) else None
    if prior.scale or model.noise == 0:
        # A huge prior scale, or no noise, would take rounding for signal.
        singular[singular < COLLINEAR * singular.max(initial=0)] = 0
    left = left * (singular > 0)
    projections = left.T @ residual
    squares = float(np.sum((residual - left @ projections) ** 2))
    return Spectrum(
        summary.weight, summary.mean[-1], mean, basis, singular, projections, squares, prior_sd
    )


def _in_row_space(rows: SparseRows, mean: np.ndarray, root: np.ndarray, centred: bool) -> Spectrum:
    """From the eigenvectors of A·Aᵀ, where A = √weight·(X − centre)·root is never formed."""
    count, root_weights = len(rows.weights), np.sqrt(rows.weights)
    require_memory(
        48 * count**2, f"An exact fit of {count:,} rows and more columns", "Use fewer rows."
    )
    table, _, centre = rows.shifted if centred else (rows.table, None, np.zeros(rows.width))
    table = sparse.csr_array(sparse.diags_array(root_weights) @ table)
    residual = table @ np.append(-mean, 1) - root_weights * (centre @ np.append(-mean, 1))
    scaled, shift = sparse.csr_array(table[:, :-1] @ sparse.diags_array(root)), centre[:-1] * root
    cross = np.outer(scaled @ shift - root_weights * (shift @ shift) / 2, root_weights)
    values, left = np.linalg.eigh((scaled @ scaled.T).toarray() - cross - cross.T)
    kept = values > ROUNDING * values[-1]
    left, singular = left[:, kept], np.sqrt(values[kept])
    projections = left.T @ residual
    squares = float(np.sum((residual - left @ projections) ** 2))
    spanning = sparse.csr_array(scaled @ sparse.diags_array(root))
    basis = RowBasis(spanning, left / singular, shift * root, root_weights @ left / singular)
    return Spectrum(rows.weight, rows.mean[-1], mean, basis, singular, projections, squares, root)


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


def _flat(summary: RowSummary, matrix: np.ndarray, target: np.ndarray, fixed: Fixed) -> Spectrum:
    """Least squares by QR: w = R⁻¹u, where each of u has the singular value 1."""
    free, mean = np.flatnonzero(fixed.prior.free), fixed.prior.mean.copy()
    refuse_unidentified(matrix[:, free], [fixed.labels[j] for j in free])
    root = triangle_of(np.column_stack([matrix[:, free], target - matrix @ mean]))
    count = len(free)
    triangle, projections = root[:count, :count], root[:count, -1]
    basis = np.zeros((len(mean), count))
    # The solution is taken by substitution, which is more accurate than R⁻¹ times u.
    mean[free] = linalg.solve_triangular(triangle, projections)
    basis[free] = linalg.solve_triangular(triangle, np.eye(count))
    squares = float(np.sum(root[count:, -1] ** 2))
    singular, projections = np.ones(count), np.zeros(count)
    return Spectrum(
        summary.weight, summary.mean[-1], mean, basis, singular, projections, squares, flat=True
    )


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
        involved = [names[j] for j in np.flatnonzero(np.abs(right[-1]) > 1e-6)]
        verdict = "are collinear" if len(involved) > 1 else "is constant"
        cause = f"{', '.join(map(repr, involved))} {verdict}"
        raise ImproperError(
            f"The posterior is improper under a flat prior: {cause}. {remedy}, or drop a column."
        )
