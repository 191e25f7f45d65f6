"""Gaussian rows with their coefficients integrated out, for all chains at once.

With t = R·coef + noise and coef ~ N(0, V), the target t is N(0, M) with M = R·V·Rᵀ + noise·I.
M is kept with t as a border, so that one Cholesky factor L also holds L⁻¹t.
"""

import numpy as np
from scipy.linalg.blas import dtrsm, dtrsv
from scipy.linalg.lapack import dpotrf

CORNER = 1e30  # keeps the bordered matrix positive definite


class Marginal:
    """`variances` is (chains, coefficients), and `noise` is (chains, 1 or rows) variances."""

    def __init__(
        self, root: np.ndarray, variances: np.ndarray, noise: np.ndarray, target: np.ndarray
    ) -> None:
        self.root, self.variances, self.noise = root, variances, 0 * noise
        self.columns = np.zeros((root.shape[1], len(root) + 1))  # Rᵀ, and zeros for the border
        self.columns[:, :-1] = root.T
        self.matrix = self.signal(slice(None), variances)
        self.matrix[:, -1, -1] = CORNER
        self.observe(noise, target)

    def observe(self, noise: np.ndarray, target: np.ndarray) -> None:
        """Replace the noise and the target."""
        diagonal(self.matrix)[:] += noise - self.noise
        self.matrix[:, :-1, -1] = target
        self.noise, self.target = noise, target
        self.factor = np.array([_factor(matrix) for matrix in self.matrix])

    def signal(self, chosen: slice | np.ndarray, variances: np.ndarray) -> np.ndarray:
        """What the `chosen` coefficients add to M, at the given variances of theirs."""
        columns = self.columns[chosen]
        signal = np.empty((len(variances), columns.shape[1], columns.shape[1]))
        for out, sd in zip(signal, np.sqrt(variances), strict=True):
            scaled = columns * sd[:, None]
            np.matmul(scaled.T, scaled, out=out)
        return signal

    def change(self, chain: int, chosen: np.ndarray, variances: np.ndarray) -> None:
        """Give the `chosen` coefficients of one chain new variances."""
        columns, added = self.columns[chosen], variances - self.variances[chain, chosen]
        self.matrix[chain] += (columns.T * added) @ columns
        self.variances[chain, chosen] = variances
        self.factor[chain] = _factor(self.matrix[chain])

    def products(self, chain: int, chosen: np.ndarray) -> np.ndarray:
        """RᵀM⁻¹[R t] of the chosen coefficients."""
        columns, target = self.whitened(chain, chosen)
        products = np.empty((len(chosen), len(chosen) + 1))
        products[:, :-1], products[:, -1] = columns.T @ columns, target @ columns
        return products

    def whitened(self, chain: int, chosen: slice | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """L⁻¹R of the chosen coefficients, and L⁻¹t."""
        factor = self.factor[chain]
        columns = dtrsm(1.0, factor.T, self.columns[chosen], 1, 1, 1)
        return columns.T[:-1], factor[:-1, -1]

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """The coefficients given the target: a prior draw, corrected (Bhattacharya et al. 2016)."""
        coef = np.sqrt(self.variances) * rng.standard_normal(self.variances.shape)
        noise = np.sqrt(self.noise) * rng.standard_normal((len(coef), self.target.shape[-1]))
        return coef + self.lifted(self.solve(self.target + noise - coef @ self.root.T))

    def solve(self, right: np.ndarray) -> np.ndarray:
        """M⁻¹·right, for each chain."""
        solved = np.zeros(self.factor.shape[:2])
        solved[:, :-1] = right
        for vector, factor in zip(solved, self.factor, strict=True):
            dtrsv(factor.T, vector, 1, 0, 1, 0, 0, 1)
            vector[-1] = 0
            dtrsv(factor.T, vector, 1, 0, 1, 1, 0, 1)
        return solved[:, :-1]

    def lifted(self, solved: np.ndarray) -> np.ndarray:
        """V·Rᵀ·solved."""
        return self.variances * (solved @ self.root)


def diagonal(matrices: np.ndarray) -> np.ndarray:
    """A view that can be written to, without the corner."""
    return matrices.reshape(len(matrices), -1)[:, : -1 : matrices.shape[1] + 1]


def log_density(factor: np.ndarray) -> np.ndarray:
    """Of the target, up to a constant."""
    whitened = factor[:, :-1, -1]
    return -np.log(diagonal(factor)).sum(axis=1) - 0.5 * np.vecdot(whitened, whitened)


def cholesky(matrices: np.ndarray) -> np.ndarray:
    """Each Lᵀ, which LAPACK reads as L, or NaN. What lies below the diagonal is not to be used."""
    factors = matrices.copy()
    for factor in factors:
        if dpotrf(factor.T, 1, 0, 1)[1]:
            factor[:] = np.nan
    return factors


def _factor(matrix: np.ndarray) -> np.ndarray:
    """Where rounding has cost a matrix its definiteness, its diagonal is raised a little."""
    factor, failed = dpotrf(matrix.T, 1, 0)
    for power in range(-14, 0):
        if not failed:
            return factor.T
        factor, failed = dpotrf(matrix.T + np.diag(np.abs(matrix.diagonal()) * 10.0**power), 1, 0)
    return np.full_like(matrix, np.nan)
