"""Gaussian rows with their coefficients integrated out, for all chains at once.

With t = R·coef + noise and coef ~ N(0, V), the target t is N(0, M) with M = R·V·Rᵀ + noise·I.
M is kept with t as a border, so that one Cholesky factor L also holds L⁻¹t.
"""

import numpy as np
from scipy.linalg.blas import dtrsm, dtrsv

CORNER = 1e200  # keeps the bordered matrix positive definite


class Marginal:
    """`variances` is (chains, coefficients), and `noise` is (chains, 1) variances.

    `columns` is Rᵀ with a column of zeros for the border.
    """

    def __init__(
        self, columns: np.ndarray, variances: np.ndarray, noise: np.ndarray, target: np.ndarray
    ) -> None:
        self.columns, self.variances, self.noise, self.target = columns, variances, noise, target
        self.matrix = self.signal(slice(None), variances)
        diagonal(self.matrix)[:] += noise
        self.matrix[:, -1, :-1] = target
        self.matrix[:, -1, -1] = CORNER
        self._lower: np.ndarray | None = None

    @property
    def lower(self) -> np.ndarray:
        if self._lower is None:
            self._lower = cholesky(self.matrix)
        return self._lower

    def signal(self, chosen: slice | np.ndarray, variances: np.ndarray) -> np.ndarray:
        """What the `chosen` coefficients add to M, at the given variances of theirs."""
        columns = self.columns[chosen]
        signal = np.empty((len(variances), columns.shape[1], columns.shape[1]))
        for out, sd in zip(signal, np.sqrt(variances), strict=True):
            scaled = columns * sd[:, None]
            np.matmul(scaled.T, scaled, out=out)
        return signal

    def take(self, matrix: np.ndarray, lower: np.ndarray, chains: np.ndarray) -> None:
        """Move some chains to another M. The caller keeps `variances` and `noise` in step."""
        self.matrix[chains], self.lower[chains] = matrix[chains], lower[chains]

    def change(self, chosen: np.ndarray, variances: np.ndarray) -> None:
        """Give the `chosen` coefficients new variances."""
        columns = self.columns[chosen]
        self.matrix += (columns.T * (variances - self.variances[:, chosen])[:, None]) @ columns
        self.variances[:, chosen], self._lower = variances, None

    def whitened(self, chain: int, chosen: slice | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """L⁻¹R of the chosen coefficients, and L⁻¹t."""
        lower = self.lower[chain]
        return dtrsm(1.0, lower.T, self.columns[chosen].T, trans_a=1)[:-1], lower[-1, :-1]

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        """The coefficients given the target: a prior draw, corrected (Bhattacharya et al. 2016)."""
        coef = np.sqrt(self.variances) * rng.standard_normal(self.variances.shape)
        gap = -(coef @ self.columns)
        gap[:, :-1] += self.target + np.sqrt(self.noise) * rng.standard_normal(gap[:, :-1].shape)
        return coef + self.explain(gap)

    def explain(self, gap: np.ndarray) -> np.ndarray:
        """V·Rᵀ·M⁻¹·gap, for gaps with a last entry that is ignored."""
        solved = np.empty(gap.shape)
        for chain, lower in enumerate(self.lower):
            half = dtrsv(lower.T, gap[chain], trans=1)
            half[-1] = 0
            solved[chain] = dtrsv(lower.T, half)
        return self.variances * (solved @ self.columns.T)


def bordered(root: np.ndarray) -> np.ndarray:
    """The `columns` that go with R."""
    return np.ascontiguousarray(np.vstack([root, np.zeros(root.shape[1])]).T)


def diagonal(matrices: np.ndarray) -> np.ndarray:
    """A view that can be written to, without the corner."""
    return matrices.reshape(len(matrices), -1)[:, : -1 : matrices.shape[1] + 1]


def log_density(lower: np.ndarray) -> np.ndarray:
    """Of the target, up to a constant."""
    whitened = lower[:, -1, :-1]
    return -np.log(diagonal(lower)).sum(axis=1) - 0.5 * np.vecdot(whitened, whitened)


def cholesky(matrices: np.ndarray) -> np.ndarray:
    """Where rounding has cost a matrix its definiteness, its diagonal is raised a little."""
    for power in range(-14, 0):
        try:
            return np.linalg.cholesky(matrices)
        except np.linalg.LinAlgError:
            matrices = matrices.copy()
            diagonal(matrices)[:] = np.abs(diagonal(matrices)) * (1 + 10.0**power)
    return np.linalg.cholesky(matrices)
