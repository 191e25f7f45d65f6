"""The Gauss-Newton Hessian I + H of minus the log posterior of z, whose prior is standard normal.

H = Σ JᵀRᵀRJ over rows, for the Jacobian J of a row's outputs and its information RᵀR. It is kept
whole where that is affordable. Otherwise the last layer's block is, and each earlier layer's is a
Kronecker product (Martens & Grosse 2015). All in float64.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from credibly.network.inference.backprop import backward, information_roots, passes
from credibly.network.inference.problem import LogPosterior
from credibly.network.model.density import Parameters, matrices
from credibly.runtime import progress, require_memory

FULL_SIDE = 1600  # of the matrix whose eigenvectors are found
_FULL_WORK = 3e10  # multiplications, up to which H is kept whole
_JACOBIAN_CELLS = 2**22  # that are held at once


@dataclass(frozen=True)
class Dense:
    """H = V·diag(values)·Vᵀ on the weights `index`; V may have fewer columns than rows."""

    index: np.ndarray
    vectors: np.ndarray
    values: np.ndarray

    def inverse_root(self, z: np.ndarray) -> np.ndarray:
        return z + (z @ self.vectors * ((1 + self.values) ** -0.5 - 1)) @ self.vectors.T

    def determined(self) -> np.ndarray:
        return self.vectors**2 @ (self.values / (1 + self.values))


@dataclass(frozen=True)
class Kronecker:
    """The same with V = left ⊗ right, for one layer."""

    index: np.ndarray
    left: np.ndarray
    right: np.ndarray
    values: np.ndarray  # a matrix

    def inverse_root(self, z: np.ndarray) -> np.ndarray:
        rotated = self.left.T @ z.reshape(*z.shape[:-1], len(self.left), -1) @ self.right
        change = self.left @ (rotated * ((1 + self.values) ** -0.5 - 1)) @ self.right.T
        return z + change.reshape(z.shape)

    def determined(self) -> np.ndarray:
        return (self.left**2 @ (self.values / (1 + self.values)) @ self.right.T**2).ravel()


@dataclass(frozen=True)
class GaussNewton:
    """The last block is `Dense`. Weights that the prior has removed may be in no block."""

    blocks: tuple[Dense | Kronecker, ...]
    size: int

    @property
    def full(self) -> bool:
        return len(self.blocks) == 1

    def inverse_root(self, z: np.ndarray) -> np.ndarray:
        """(I + H)^(−1/2)·z: whitened coordinates to moves of the weights."""
        moved = np.zeros_like(z)
        for block in self.blocks:
            moved[block.index] = block.inverse_root(z[block.index])
        return moved

    def determined(self) -> np.ndarray:
        """MacKay's γ of each weight: the share of its prior variance that the data removed."""
        shares = np.zeros(self.size)
        for block in self.blocks:
            shares[block.index] = block.determined()
        return shares

    def log_determinant(self) -> float:
        return float(sum(np.log1p(block.values).sum() for block in self.blocks))


def hessian_at(
    problem: LogPosterior, values: Parameters, scales: np.ndarray, rounding: float = 0.0
) -> GaussNewton:
    """`scales` is the prior sd of each weight, one layer after another."""
    structure = problem.structure
    rows, free = len(problem.rows.y) * structure.widths[-1], int(np.count_nonzero(scales))
    side = min(rows, free)
    if len(structure.shapes) == 1 or (side <= FULL_SIDE and side * rows * free <= _FULL_WORK):
        return GaussNewton((_dense(problem, values, scales, rounding, 0),), len(scales))
    last = _dense(problem, values, scales, rounding, len(structure.shapes) - 1)
    return GaussNewton((*_kronecker(problem, values, scales, rounding), last), len(scales))


def _dense(
    problem: LogPosterior, values: Parameters, scales: np.ndarray, rounding: float, first: int
) -> Dense:
    """The block of the layers from `first` on; through the rows' space, if that is smaller."""
    start = sum(layer.size for layer in values.layers[:first])
    free = np.flatnonzero(scales[start:])
    rows = len(problem.rows.y) * problem.structure.widths[-1]
    require_memory(
        32 * len(free) * min(len(free), rows),
        f"The Hessian of {len(free):,} weights",
        'Use fewer hidden units or classes, or method="mcmc".',
    )
    parts = (
        part[free] * scales[start + free, None]
        for part in _jacobians(problem, values, rounding, first)
    )
    if rows >= len(free):
        eigenvalues, vectors = np.linalg.eigh(sum(part @ part.T for part in parts))
        return Dense(start + free, vectors, np.maximum(eigenvalues, 0))
    return Dense(start + free, *_principal(np.hstack(list(parts))))


def _principal(root: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvectors and eigenvalues of root·rootᵀ that are not 0, for a tall `root`."""
    eigenvalues, vectors = np.linalg.eigh(root.T @ root)
    kept = eigenvalues > 1e-13 * max(eigenvalues[-1], 1.0)
    return root @ (vectors[:, kept] / np.sqrt(eigenvalues[kept])), eigenvalues[kept]


def _jacobians(
    problem: LogPosterior, values: Parameters, rounding: float, first: int
) -> Iterator[np.ndarray]:
    """(RJ)ᵀ, (weights, some rows), a few rows at a time."""
    step = max(1, _JACOBIAN_CELLS // sum(layer.size for layer in values.layers[first:]))
    for done in passes(problem, values, rounding):
        inputs = [_with_ones(part) for part in done.inputs[first:]]
        for root in information_roots(problem, values, done):
            by_sums = backward(values, done, root)[first:]
            for start in range(0, root.shape[1], step):
                progress("Finding the mode")
                span = slice(start, start + step)
                products = (
                    d[:, None, span] * x[:, span] for d, x in zip(by_sums, inputs, strict=True)
                )
                yield np.vstack([part.reshape(-1, part.shape[2]) for part in products])


def _kronecker(
    problem: LogPosterior, values: Parameters, scales: np.ndarray, rounding: float
) -> list[Kronecker]:
    """A block for each hidden layer, whose prior sd is the same for all weights from one input."""
    structure = problem.structure
    indices = matrices(structure, np.arange(len(scales)))[:-1]
    require_memory(32 * max(structure.widths) ** 2, "The Hessian of this network")
    lefts = [np.zeros((len(index),) * 2) for index in indices]
    rights = [np.zeros((index.shape[1],) * 2) for index in indices]
    for done in passes(problem, values, rounding):
        progress("Finding the mode")
        by_sums = backward(values, done, information_roots(problem, values, done))
        for layer, index in enumerate(indices):
            lefts[layer] += np.tensordot(by_sums[layer], by_sums[layer], ((0, 2), (0, 2)))
            # Each row's inputs count by how much the row tells.
            strength = np.sqrt(np.square(by_sums[layer]).sum(axis=(0, 1)))
            inputs = _with_ones(done.inputs[layer]) * scales[index[0], None] * strength
            rights[layer] += inputs @ inputs.T
    blocks = []
    for index, left, right in zip(indices, lefts, rights, strict=True):
        (a, u), (b, v) = np.linalg.eigh(left / (np.trace(left) or 1.0)), np.linalg.eigh(right)
        blocks.append(Kronecker(index.ravel(), u, v, np.outer(a.clip(0), b.clip(0))))
    return blocks


def _with_ones(inputs: np.ndarray) -> np.ndarray:
    return np.vstack([inputs, np.ones(inputs.shape[1])])
