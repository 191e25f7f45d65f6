"""How far each column of a design typically moves, with the others held fixed.

Under a link, that is what a coefficient's prior must be scaled by. The sd won't do: it is tiny for
a rare indicator, which still moves by 1, and a long tail makes it huge.
"""

from collections.abc import Iterator
from functools import reduce

import numpy as np
from scipy import sparse

from credibly.matrices import Matrix
from credibly.model.formula.variables import Products, crossed, is_category
from credibly.model.moments import Moments, unexplained_shares
from credibly.model.terms.design import Design
from credibly.tables.training import Training

MOST_VALUES = 128  # beyond which neighbouring values are merged, to keep the pairs few
ROUNDING = 1e-12  # of a column's size


def typical_steps(design: Design, data: Training) -> np.ndarray:
    """The typical difference between rows that differ, times the √ of the share of
    the variance that the other columns leave. It is never below the least such difference, so an
    indicator's is 1. A constant column has 0."""
    matrix = design.matrix(data.rows.values)
    weights = np.ones(len(data.y)) if data.weights is None else data.weights
    steps = _differences(matrix, weights)
    if design.products:
        steps = _of_products(design.products, steps, data.rows.values, weights)
    moments = Moments.of(matrix, data.y, weights, data.rows.offset)
    typical, least = steps
    return np.maximum(typical * np.sqrt(unexplained_shares(moments, design.shown)), least)


def _of_products(
    products: Products, steps: np.ndarray, values: Matrix, weights: np.ndarray
) -> np.ndarray:
    """An interaction moves by the product of its variables' steps. Its own column, net of their
    main effects, differs by a trifle between most rows if one of its cells is rare."""
    ends = np.cumsum([len(labels) for labels in products.labels])
    by_term = np.split(steps, ends, axis=1)[:-1]
    main = {t[0][0]: s for t, s in zip(products.terms, by_term, strict=True) if len(t) == 1}

    def of_part(index: int, first: int) -> np.ndarray:
        if is_category(variable := products.variables[index]):
            return np.ones((2, len(variable.labels) - first))
        return main[index] if index in main else _differences(variable.matrix(values), weights)

    by_term = [reduce(crossed, [of_part(*part) for part in term]) for term in products.terms]
    return np.hstack([np.empty((2, 0)), *by_term])


def _differences(matrix: Matrix, weights: np.ndarray) -> np.ndarray:
    """(2, columns): the typical one of those that are not 0, and the least."""
    steps = np.zeros((2, matrix.shape[1]))
    for index, (cells, counts) in enumerate(_columns(matrix, weights)):
        order = np.argsort(cells)
        cells, counts = cells[order], counts[order]
        is_new = np.diff(cells, prepend=-np.inf) > ROUNDING * np.abs(cells).max()
        if (distinct := is_new.sum()) < 2:
            continue
        run = (np.cumsum(is_new) - 0.5) * min(MOST_VALUES / distinct, 1)
        mass = np.bincount(run.astype(int), counts)
        means = np.bincount(run.astype(int), counts * (cells - cells[0])) / mass
        low, high = np.triu_indices(len(means), 1)
        typical = _typical(means[high] - means[low], mass[low] * mass[high])
        steps[:, index] = typical, np.diff(cells[is_new]).min()
    return steps


def _typical(differences: np.ndarray, weights: np.ndarray) -> float:
    """Their geometric mean, but at most twice that of the smaller half, which a long tail can't
    reach. Unlike a quantile, neither is a difference of two cells."""
    order = np.argsort(differences)
    logs, below = np.log(differences[order]), np.cumsum(weights[order]) / weights.sum()
    whole, half = (np.diff(np.minimum(below / q, 1), prepend=0) @ logs for q in (1, 0.5))
    return min(np.exp(whole), 2 * np.exp(half))


def _columns(matrix: Matrix, weights: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each column's cells and their weights. All the zeros of a sparse one are one cell."""
    if not sparse.issparse(matrix):
        yield from ((column, weights) for column in matrix.T)
        return
    matrix, total = sparse.csc_array(matrix), weights.sum()
    for span in map(slice, matrix.indptr[:-1], matrix.indptr[1:]):
        cells, counts = matrix.data[span], weights[matrix.indices[span]]
        if len(cells) < len(weights):
            cells, counts = np.append(cells, 0), np.append(counts, max(total - counts.sum(), 1e-30))
        yield cells, counts
