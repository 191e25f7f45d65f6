"""What one pass over some rows leaves behind: their log likelihood, expanded about a point."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from credibly.matrices import as_dense
from credibly.storage.state import stored


@stored("quadratic")
@dataclass(frozen=True)
class Quadratic:
    """Expansions about the same point add up over chunks of rows.

    With a step Δ in θ and q = gradient·Δ − Δ·information·Δ/2, the log likelihood is about
    value + q, plus a quadratic in the auxiliary parameters. Where the first is a log scale, a
    step δ in it gives value + e^(power·δ)·(q − A) + A − N·δ instead, with A and N matched to the
    derivatives by δ. That is exact for Gaussian noise, where the power is −2 and N counts the rows.

    Where the family's parameters are not orthogonal, q also has the term c·coupling·[Δ, 1], for a
    step c in the auxiliary parameters.
    """

    theta: np.ndarray
    auxiliary: np.ndarray
    value: float
    gradient: np.ndarray
    information: Any  # dense, or sparse where there are groups
    auxiliary_gradient: np.ndarray
    auxiliary_information: np.ndarray
    power: float  # 0 if there is no such scale
    coupling: np.ndarray | None = None  # (auxiliary, size + 1)

    def __add__(self, other: "Quadratic") -> "Quadratic":
        return replace(
            self,
            value=self.value + other.value,
            gradient=self.gradient + other.gradient,
            information=self.information + other.information,
            auxiliary_gradient=self.auxiliary_gradient + other.auxiliary_gradient,
            auxiliary_information=self.auxiliary_information + other.auxiliary_information,
            coupling=None if self.coupling is None else self.coupling + other.coupling,
        )

    @property
    def half_squares(self) -> float:
        """A: for Gaussian noise, half the sum of squared standardised residuals."""
        return max(self.auxiliary_information[0, 0], 0.0) / self.power**2 if self.power else 0.0

    def precision_ratio(self, auxiliary: np.ndarray) -> Any:
        """e^(power·δ): what the information is multiplied by at other `auxiliary`."""
        return np.exp(self.power * (auxiliary[..., 0] - self.auxiliary[0])) if self.power else 1.0

    def gradient_at(self, auxiliary: np.ndarray) -> np.ndarray:
        """That of q, at the θ of the expansion."""
        if self.coupling is None:
            return self.gradient
        return self.gradient + (auxiliary - self.auxiliary) @ self.coupling[:, :-1]

    def at(self, theta: np.ndarray, auxiliary: np.ndarray) -> tuple[Any, ...]:
        """The value, its gradient by θ and by `auxiliary`, and A, at one point or a batch."""
        step = theta - self.theta
        change = auxiliary - self.auxiliary
        ratio, lost = self.precision_ratio(auxiliary), (self.information @ step.T).T
        coupled = self._coupled(step)
        q = ((self.gradient - lost / 2) * step).sum(axis=-1) + (change * coupled).sum(axis=-1)
        half_squares, ratio = ratio * (self.half_squares - q), np.asarray(ratio)[..., None]
        linear, concave = self._auxiliary_terms
        value = self.value + self.half_squares - half_squares
        value += ((linear - change @ concave / 2) * change).sum(axis=-1)
        d_auxiliary = linear - change @ concave + ratio * coupled
        if self.power:
            d_auxiliary[..., 0] -= self.power * half_squares
        return value, ratio * (self.gradient_at(auxiliary) - lost), d_auxiliary, half_squares

    def moved(self, theta: np.ndarray, auxiliary: np.ndarray) -> "Quadratic":
        """The same function, expanded about another point."""
        value, gradient, d_auxiliary, half_squares = self.at(theta, auxiliary)
        concave = self._concave()
        if self.power:
            concave[0, 0] = self.power**2 * half_squares
        ratio, coupling = self.precision_ratio(auxiliary), None
        if self.coupling is not None:
            constant = self._coupled(theta - self.theta)
            coupling = ratio * np.column_stack([self.coupling[:, :-1], constant])
            d_auxiliary -= coupling[:, -1]
        in_theta = float(value), gradient, self.information * ratio
        return Quadratic(theta, auxiliary, *in_theta, d_auxiliary, concave, self.power, coupling)

    def in_terms_of(self, matrix: Any, shift: np.ndarray, dense: bool) -> "Quadratic":
        """The same function of φ, where θ = matrix·φ + shift; expanded about φ = 0."""
        here = self.moved(shift, self.auxiliary)
        information = matrix.T @ here.information @ matrix
        if (coupling := here.coupling) is not None:
            coupling = np.column_stack([coupling[:, :-1] @ matrix, coupling[:, -1]])
        return replace(
            here,
            theta=np.zeros(matrix.shape[1]),
            coupling=coupling,
            gradient=matrix.T @ here.gradient,
            information=as_dense(information) if dense else sparse.csr_array(information),
        )

    def _coupled(self, step: np.ndarray) -> Any:
        if self.coupling is None:
            return 0.0
        return step @ self.coupling[:, :-1].T + self.coupling[:, -1]

    @cached_property
    def _auxiliary_terms(self) -> tuple[np.ndarray, np.ndarray]:
        """The linear and quadratic terms in the auxiliary parameters, without what A gives."""
        linear, concave = self.auxiliary_gradient.copy(), self._concave()
        if self.power:
            linear[0] += self.power * self.half_squares
            concave[0, 0] = 0
        return linear, concave

    def _concave(self) -> np.ndarray:
        """The auxiliary parameters' information, raised where the expansion would have no peak."""
        concave = self.auxiliary_information.copy()
        np.fill_diagonal(concave, np.abs(concave.diagonal()))
        most = np.sqrt(np.outer(concave.diagonal(), concave.diagonal()))
        return concave.clip(-most, most)
