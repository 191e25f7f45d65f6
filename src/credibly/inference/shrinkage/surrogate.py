"""A Gaussian stand-in for the likelihood, in no more rows than there are coefficients."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from credibly.inference.glm.quadratic import as_dense
from credibly.inference.glm.rows import Rows
from credibly.inference.shrinkage.hierarchy import Hierarchy

RANK_TOLERANCE = 1e-14


@dataclass(frozen=True)
class Surrogate:
    """The log likelihood's curvature is about gain·rootᵀ·root."""

    hierarchy: Hierarchy
    rows: Rows
    root: np.ndarray  # (rank, coefficients)
    inverse: np.ndarray  # (coefficients, rank): root·inverse = I
    log_noise: float  # where the gain is 1
    reduced: Rows  # whose θ is x·lift, where x = root·coef
    lift: np.ndarray

    @classmethod
    def about(
        cls, hierarchy: Hierarchy, rows: Rows, coef: np.ndarray, own: np.ndarray
    ) -> "Surrogate":
        """With the average curvature over some points; `own` holds the likelihood's scalars."""
        theta, learns = hierarchy.theta(coef), hierarchy.learns_noise
        log_noise = float(own[:, 0].mean()) if learns else 0.0
        shares = np.exp(2 * (own[:, 0] - log_noise)) if learns else np.ones(len(own))
        shares /= len(own)
        wide = len(rows.y) * rows.likelihood.outputs < hierarchy.size
        if wide:
            design = design_of(rows)
            weighted = hierarchy.by_coef(_weighted(rows, design, theta, own, shares))
            values, vectors = _spectrum(weighted @ weighted.T)
            root = vectors.T @ weighted
            inverse = root.T / values
        else:
            curvature = as_dense(rows.curvature(theta, own, shares))
            curvature = hierarchy.by_coef(hierarchy.by_coef(curvature).T)
            sd = np.sqrt(curvature.diagonal()).clip(1e-150)[:, None]
            values, vectors = _spectrum(curvature / sd / sd.T)
            root, inverse = (sd * vectors * np.sqrt(values)).T, vectors / sd / np.sqrt(values)
        # Wide priors are kept to the first rows, where their size costs the others no digits.
        if fixed := len(hierarchy.fixed_variances):
            turn = np.linalg.svd(root[:, :fixed] * np.sqrt(hierarchy.fixed_variances))[0]
            root, inverse = turn.T @ root, inverse @ turn
            root[fixed:, :fixed] = 0
        reduced, lift = rows, hierarchy.theta(inverse.T)
        if wide:
            reduced = replace(rows, dense=np.eye(len(design)), sparse=None, mapping=None)
            lift = (design @ lift.reshape(len(lift), rows.columns, -1)).reshape(len(lift), -1)
        return cls(hierarchy, rows, np.ascontiguousarray(root), inverse, log_noise, reduced, lift)

    def gain(self, scalars: np.ndarray) -> np.ndarray:
        """(chains, 1)."""
        if self.hierarchy.learns_noise:
            return np.exp(2 * (self.log_noise - scalars[:, :1]))
        return np.ones((len(scalars), 1))

    def evaluate(self, coef: np.ndarray, scalars: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The true log likelihood, and the `pull` for which its gradient is pull·root."""
        hierarchy = self.hierarchy
        value, slope, _ = self.rows.slopes(hierarchy.theta(coef), scalars[:, : hierarchy.own], True)
        return value, hierarchy.by_coef(slope) @ self.inverse

    def pull_at(self, x: np.ndarray, scalars: np.ndarray) -> np.ndarray:
        """From x = root·coef, which is quicker where there are many coefficients."""
        own = scalars[:, : self.hierarchy.own]
        return self.reduced.slopes(x @ self.lift, own, False)[1] @ self.lift.T

    def least_squares(self, weight: float) -> tuple[np.ndarray, float]:
        """For Gaussian noise, t and r such that gain·(|t − root·coef|² + r) is the sum of squared
        standardised residuals. `weight` counts the rows."""
        own = np.full((1, self.hierarchy.own), self.log_noise)
        target = self.evaluate(np.zeros((1, self.hierarchy.size)), own)[1]
        if not self.hierarchy.learns_noise:
            return target[0], 0.0
        # At a tiny σ, the squares are not lost beside the density's constant.
        value = self.evaluate(target @ self.inverse.T, own - 15)[0][0]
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


def _weighted(rows: Rows, design: Any, theta: Any, own: Any, shares: np.ndarray) -> np.ndarray:
    """W, with a row for each row and output, such that Wᵀ·W is the curvature by θ."""
    likelihood = rows.likelihood
    eta = (design @ theta.reshape(len(theta), rows.columns, -1)).transpose(0, 2, 1) + rows.offset
    each = likelihood.curvature(likelihood.coded(rows.y), eta, own, shares)
    values, vectors = np.linalg.eigh((each if rows.weights is None else each * rows.weights).T)
    roots = vectors * np.sqrt(values.clip(0))[:, None]
    return np.einsum("iab,ij->ibja", roots, design).reshape(-1, theta.shape[1])
