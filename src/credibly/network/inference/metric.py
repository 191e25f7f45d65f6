"""A preconditioner learnt from gradients: a rotation of each weight matrix, then a scale.

Under the posterior E[ggᵀ] is the mean Hessian. For a layer whose gradient is the matrix G, its
eigenvectors are taken as Kronecker products of those of E[GGᵀ] and E[GᵀG], and its eigenvalues are
measured in that basis (George et al. 2018). Correlated inputs and hidden units then no longer set
the step size, as they do with a diagonal preconditioner.
"""

from collections.abc import Sequence
from types import ModuleType
from typing import NamedTuple

import numpy as np

from credibly.model.parameters import Array

_LARGEST_ROTATED_SIDE = 160


class Metric(NamedTuple):
    """`rotations` are (left, right) for each matrix at the head of the position vector.

    A side too long to rotate has a vector of ones in place of its matrix.
    """

    rotations: tuple[tuple[Array, Array], ...]
    scales: Array


def to_whitened(metric: Metric, gradient: Array, xp: ModuleType) -> Array:
    """The gradient with respect to the coordinates in which the posterior is about round."""
    return metric.scales * _rotate(metric.rotations, gradient, xp)


def to_position(metric: Metric, move: Array, xp: ModuleType) -> Array:
    """A move in those coordinates as a move of the position; the transpose of `to_whitened`."""
    back = [(left.T, right.T) for left, right in metric.rotations]
    return _rotate(back, metric.scales * move, xp)


def _rotate(rotations: Sequence[tuple[Array, Array]], vectors: Array, xp: ModuleType) -> Array:
    """leftᵀ·M·right for each matrix M packed in `vectors`, (..., dimension)."""
    lead, parts, start = vectors.shape[:-1], [], 0
    for left, right in rotations:
        stop = start + len(left) * len(right)
        matrix = vectors[..., start:stop].reshape(*lead, len(left), len(right))
        if left.ndim == 2:
            matrix = left.T @ matrix
        if right.ndim == 2:
            matrix = matrix @ right
        parts.append(matrix.reshape(*lead, -1))
        start = stop
    return xp.concatenate([*parts, vectors[..., start:]], axis=-1)


def unit_metric(shapes: Sequence[tuple[int, int]], dimension: int) -> Metric:
    """The metric that changes nothing."""
    rotations = tuple((_identity(rows), _identity(columns)) for rows, columns in shapes)
    return Metric(rotations, np.ones(dimension, np.float32))


def estimate_metric(shapes: Sequence[tuple[int, int]], gradients: np.ndarray) -> Metric:
    """The metric from a chain's recent `gradients`, (steps, dimension)."""
    rotations, start = [], 0
    for rows, columns in shapes:
        matrices = gradients[:, start : start + rows * columns].reshape(-1, rows, columns)
        rotations.append((_principal_axes(matrices.swapaxes(1, 2)), _principal_axes(matrices)))
        start += rows * columns
    precision = np.mean(np.square(_rotate(rotations, gradients, np), dtype=float), axis=0)
    # The prior alone has a precision of about 1, however little of it these gradients have seen.
    return Metric(tuple(rotations), (np.maximum(precision, 1.0) ** -0.5).astype(np.float32))


def _rotates(side: int) -> bool:
    return 1 < side <= _LARGEST_ROTATED_SIDE


def _identity(side: int) -> np.ndarray:
    return np.eye(side, dtype=np.float32) if _rotates(side) else np.ones(side, np.float32)


def _principal_axes(matrices: np.ndarray) -> np.ndarray:
    side = matrices.shape[-1]
    if not _rotates(side):
        return _identity(side)
    vectors = matrices.reshape(-1, side).astype(float)
    return np.linalg.eigh(vectors.T @ vectors)[1].astype(np.float32)
