"""A Gaussian stand-in for the likelihood, in no more rows than there are coefficients."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from credibly.inference.glm.rows import Rows
from credibly.inference.shrinkage.hierarchy import Hierarchy
from credibly.matrices import as_dense, row_roots

RANK_TOLERANCE = 1e-14


@dataclass(frozen=True)
class Surrogate:
    """The log likelihood's information is about precision·rootᵀ·root."""

    hierarchy: Hierarchy
    rows: Rows
    root: np.ndarray  # (rank, coefficients)
    inverse: np.ndarray  # (coefficients, rank): root·inverse = I
    log_noise: float  # where the precision is 1

    @classmethod
    def about(
        cls, hierarchy: Hierarchy, rows: Rows, coef: np.ndarray, auxiliary: np.ndarray
    ) -> "Surrogate":
        """With the average information over some points."""
        theta, learns = hierarchy.theta(coef), hierarchy.learns_noise
        log_noise = float(auxiliary[:, 0].mean()) if learns else 0.0
        shares = np.exp(2 * (auxiliary[:, 0] - log_noise)) if learns else np.ones(len(auxiliary))
        shares /= len(auxiliary)
        if len(rows.y) * rows.likelihood.outputs < hierarchy.size and rows.members is None:
            weighted = hierarchy.by_coef(_weighted(rows, theta, auxiliary, shares))
            values, vectors = _spectrum(weighted @ weighted.T)
            root = vectors.T @ weighted
            inverse = root.T / values
        else:
            information = as_dense(rows.information(theta, auxiliary, shares))
            information = hierarchy.by_coef(hierarchy.by_coef(information).T)
            sd = np.sqrt(information.diagonal()).clip(1e-150)[:, None]
            values, vectors = _spectrum(information / sd / sd.T)
            root, inverse = (sd * vectors * np.sqrt(values)).T, vectors / sd / np.sqrt(values)
        # Wide priors are kept to the first rows, where their size costs the others no digits.
        if fixed := len(hierarchy.fixed_variances):
            turn = np.linalg.svd(root[:, :fixed] * np.sqrt(hierarchy.fixed_variances))[0]
            root, inverse = turn.T @ root, inverse @ turn
            root[fixed:, :fixed] = 0
        return cls(hierarchy, rows, np.ascontiguousarray(root), inverse, log_noise)

    def precision(self, hyper: np.ndarray) -> np.ndarray:
        """(chains, 1)."""
        if self.hierarchy.learns_noise:
            return np.exp(2 * (self.log_noise - hyper[:, :1]))
        return np.ones((len(hyper), 1))

    def evaluate(
        self, coef: np.ndarray, hyper: np.ndarray, value: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        """The true log likelihood (if `value`), and the g for which its gradient is g·root."""
        theta, auxiliary = self.hierarchy.theta(coef), hyper[:, : self.hierarchy.auxiliary]
        total, d_theta, _ = self.rows.gradient(theta, auxiliary, value)
        return total, self.hierarchy.by_coef(d_theta) @ self.inverse

    def least_squares(self, weight: float) -> tuple[np.ndarray, float]:
        """For Gaussian noise, t and r such that precision·(|t − root·coef|² + r) is the sum of
        squared standardised residuals. `weight` counts the rows."""
        auxiliary = np.full((1, self.hierarchy.auxiliary), self.log_noise)
        target = self.evaluate(np.zeros((1, self.hierarchy.size)), auxiliary)[1]
        if not self.hierarchy.learns_noise:
            return target[0], 0.0
        # At a tiny σ, the squares are not lost beside the density's constant.
        value = self.evaluate(target @ self.inverse.T, auxiliary - 15)[0][0]
        squares = -2 * (value + weight * (self.log_noise - 15 + 0.5 * math.log(2 * math.pi)))
        return target[0], max(squares * math.exp(-30), 0.0)


def _spectrum(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = np.linalg.eigh(gram)
    kept = values > RANK_TOLERANCE * values[-1]
    return values[kept], vectors[:, kept]


def design_of(rows: Rows) -> np.ndarray:
    if rows.sparse is None:
        return rows.dense
    design = sparse.csr_array(rows.sparse @ rows.mapping).toarray()
    design[:, rows.columns - rows.dense.shape[1] :] += rows.dense
    return design


def _weighted(
    rows: Rows, theta: np.ndarray, auxiliary: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """W, with a row for each row and output, such that Wᵀ·W is the information by θ."""
    likelihood, design = rows.likelihood, design_of(rows)
    eta = (design @ theta.reshape(len(theta), rows.columns, -1)).transpose(0, 2, 1) + rows.offset
    each = likelihood.information(rows, eta, auxiliary, shares)
    roots = row_roots(each if rows.weights is None else each * rows.weights)
    return np.einsum("iab,ij->ibja", roots, design).reshape(-1, theta.shape[1])
