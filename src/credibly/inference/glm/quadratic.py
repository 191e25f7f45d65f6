"""What one pass over some rows leaves behind: their log likelihood, expanded about a point."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse


@dataclass(frozen=True)
class Quadratic:
    """Expansions about the same point add up over chunks of rows.

    With a step Δ in θ and q = gradient·Δ − Δ·curvature·Δ/2, the log likelihood is about value + q,
    plus a quadratic in the scalars. Where the first scalar is log σ, a step δ in it gives
    value + e^(−2δ)·(q − A) + A − N·δ instead, with A and N matched to the derivatives by δ.
    That is exact for Gaussian noise, where N counts the rows.
    """

    theta: np.ndarray
    scalars: np.ndarray
    value: float
    gradient: np.ndarray
    curvature: Any  # dense, or sparse where there are groups
    scalar_gradient: np.ndarray
    scalar_curvature: np.ndarray
    learns_noise: bool

    def __add__(self, other: "Quadratic") -> "Quadratic":
        return replace(
            self,
            value=self.value + other.value,
            gradient=self.gradient + other.gradient,
            curvature=self.curvature + other.curvature,
            scalar_gradient=self.scalar_gradient + other.scalar_gradient,
            scalar_curvature=self.scalar_curvature + other.scalar_curvature,
        )

    @property
    def misfit(self) -> float:
        """A: for Gaussian noise, half the sum of squared standardised residuals."""
        return max(self.scalar_curvature[0, 0], 0.0) / 4 if self.learns_noise else 0.0

    def gain(self, scalars: np.ndarray) -> Any:
        """e^(−2δ): what the curvature is multiplied by at other `scalars`."""
        return np.exp(2 * (self.scalars[0] - scalars[..., 0])) if self.learns_noise else 1.0

    def at(self, theta: np.ndarray, scalars: np.ndarray) -> tuple[Any, ...]:
        """The value, its gradient by θ and by the scalars, and A, at one point or a batch."""
        step, turn, gain = theta - self.theta, scalars - self.scalars, self.gain(scalars)
        pull = (self.curvature @ step.T).T
        misfit = gain * (self.misfit - ((self.gradient - pull / 2) * step).sum(axis=-1))
        slope, bend = self.scalar_gradient.copy(), self._concave()
        if self.learns_noise:
            slope[0] -= 2 * self.misfit
            bend[0, 0] = 0
        value = self.value + self.misfit - misfit + ((slope - turn @ bend / 2) * turn).sum(axis=-1)
        by_scalars = slope - turn @ bend
        if self.learns_noise:
            by_scalars[..., 0] += 2 * misfit
        return value, np.asarray(gain)[..., None] * (self.gradient - pull), by_scalars, misfit

    def moved(self, theta: np.ndarray, scalars: np.ndarray) -> "Quadratic":
        """The same function, expanded about another point."""
        value, gradient, by_scalars, misfit = self.at(theta, scalars)
        bend = self._concave()
        if self.learns_noise:
            bend[0, 0] = 4 * misfit
        curvature = self.curvature * self.gain(scalars)
        return Quadratic(
            theta, scalars, float(value), gradient, curvature, by_scalars, bend, self.learns_noise
        )

    def in_terms_of(self, matrix: Any, shift: np.ndarray, dense: bool) -> "Quadratic":
        """The same function of φ, where θ = matrix·φ + shift; expanded about φ = 0."""
        here = self.moved(shift, self.scalars)
        curvature = matrix.T @ here.curvature @ matrix
        return replace(
            here,
            theta=np.zeros(matrix.shape[1]),
            gradient=matrix.T @ here.gradient,
            curvature=as_dense(curvature) if dense else sparse.csr_array(curvature),
        )

    def _concave(self) -> np.ndarray:
        """The scalars' curvature, raised where the expansion would run off to infinity."""
        bend = self.scalar_curvature.copy()
        np.fill_diagonal(bend, np.abs(bend.diagonal()))
        most = np.sqrt(np.outer(bend.diagonal(), bend.diagonal()))
        return bend.clip(-most, most)


def as_dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if sparse.issparse(matrix) else matrix
