"""What one pass over some rows leaves behind: their log likelihood, expanded about a point."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from credibly.model.matrices import as_dense
from credibly.storage.state import stored


@stored("quadratic")
@dataclass(frozen=True)
class Quadratic:
    """Expansions about the same point add up over chunks of rows.

    With a step Δ in θ and q = gradient·Δ − Δ·information·Δ/2, the log likelihood is about
    value + q, plus a quadratic in the auxiliary parameters. Where the first is log σ, a step δ in
    it gives value + e^(−2δ)·(q − A) + A − N·δ instead, with A and N matched to the derivatives
    by δ. That is exact for Gaussian noise, where N counts the rows.
    """

    theta: np.ndarray
    auxiliary: np.ndarray
    value: float
    gradient: np.ndarray
    information: Any  # dense, or sparse where there are groups
    auxiliary_gradient: np.ndarray
    auxiliary_information: np.ndarray
    learns_noise: bool

    def __add__(self, other: "Quadratic") -> "Quadratic":
        return replace(
            self,
            value=self.value + other.value,
            gradient=self.gradient + other.gradient,
            information=self.information + other.information,
            auxiliary_gradient=self.auxiliary_gradient + other.auxiliary_gradient,
            auxiliary_information=self.auxiliary_information + other.auxiliary_information,
        )

    @property
    def half_squares(self) -> float:
        """A: for Gaussian noise, half the sum of squared standardised residuals."""
        return max(self.auxiliary_information[0, 0], 0.0) / 4 if self.learns_noise else 0.0

    def precision_ratio(self, auxiliary: np.ndarray) -> Any:
        """e^(−2δ): what the information is multiplied by at other `auxiliary`."""
        return np.exp(2 * (self.auxiliary[0] - auxiliary[..., 0])) if self.learns_noise else 1.0

    def at(self, theta: np.ndarray, auxiliary: np.ndarray) -> tuple[Any, ...]:
        """The value, its gradient by θ and by `auxiliary`, and A, at one point or a batch."""
        step = theta - self.theta
        change = auxiliary - self.auxiliary
        precision_ratio = self.precision_ratio(auxiliary)
        lost = (self.information @ step.T).T
        half_squares = precision_ratio * (
            self.half_squares - ((self.gradient - lost / 2) * step).sum(axis=-1)
        )
        linear, concave = self._auxiliary_terms
        value = (
            self.value
            + self.half_squares
            - half_squares
            + ((linear - change @ concave / 2) * change).sum(axis=-1)
        )
        by_auxiliary = linear - change @ concave
        if self.learns_noise:
            by_auxiliary[..., 0] += 2 * half_squares
        return (
            value,
            np.asarray(precision_ratio)[..., None] * (self.gradient - lost),
            by_auxiliary,
            half_squares,
        )

    def at_centre(self, auxiliary: np.ndarray) -> np.ndarray:
        """The value at the θ of the expansion, for a batch of `auxiliary`."""
        change, (linear, concave) = auxiliary - self.auxiliary, self._auxiliary_terms
        value = self.value + self.half_squares * (1 - self.precision_ratio(auxiliary))
        return value + np.vecdot(linear - change @ concave / 2, change)

    def moved(self, theta: np.ndarray, auxiliary: np.ndarray) -> "Quadratic":
        """The same function, expanded about another point."""
        value, gradient, by_auxiliary, half_squares = self.at(theta, auxiliary)
        concave = self._concave()
        if self.learns_noise:
            concave[0, 0] = 4 * half_squares
        information = self.information * self.precision_ratio(auxiliary)
        return Quadratic(
            theta,
            auxiliary,
            float(value),
            gradient,
            information,
            by_auxiliary,
            concave,
            self.learns_noise,
        )

    def in_terms_of(self, matrix: Any, shift: np.ndarray, dense: bool) -> "Quadratic":
        """The same function of φ, where θ = matrix·φ + shift; expanded about φ = 0."""
        here = self.moved(shift, self.auxiliary)
        information = matrix.T @ here.information @ matrix
        return replace(
            here,
            theta=np.zeros(matrix.shape[1]),
            gradient=matrix.T @ here.gradient,
            information=as_dense(information) if dense else sparse.csr_array(information),
        )

    @cached_property
    def _auxiliary_terms(self) -> tuple[np.ndarray, np.ndarray]:
        """The linear and quadratic terms in the auxiliary parameters, without what A gives."""
        linear, concave = self.auxiliary_gradient.copy(), self._concave()
        if self.learns_noise:
            linear[0] -= 2 * self.half_squares
            concave[0, 0] = 0
        return linear, concave

    def _concave(self) -> np.ndarray:
        """The auxiliary parameters' information, raised where the expansion would have no peak."""
        concave = self.auxiliary_information.copy()
        np.fill_diagonal(concave, np.abs(concave.diagonal()))
        most = np.sqrt(np.outer(concave.diagonal(), concave.diagonal()))
        return concave.clip(-most, most)
