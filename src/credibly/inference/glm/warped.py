"""Rows as a function of θ, where some of its coordinates are the normal scores of coefficients."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from credibly.inference.glm.rows import Rows, Tile
from credibly.model.priors.marginals import Marginals


class NormalScores(NamedTuple):
    """The coordinates of θ that are Φ⁻¹ of their coefficients' prior quantiles."""

    places: np.ndarray  # in θ
    marginals: Marginals

    def values(self, theta: np.ndarray) -> np.ndarray:
        """The θ in which eta is linear."""
        linear = theta.copy()
        linear[:, self.places] = self.marginals.value(theta[:, self.places])
        return linear

    def scores(self, linear: np.ndarray) -> np.ndarray:
        """The inverse of `values`."""
        theta = linear.copy()
        theta[:, self.places] = self.marginals.score(linear[:, self.places])
        return theta


@dataclass(frozen=True, kw_only=True)
class WarpedRows(Rows):
    warp: NormalScores

    def gradient(
        self, theta: np.ndarray, auxiliary: np.ndarray, value: bool
    ) -> tuple[np.ndarray, ...]:
        total, d_theta, d_auxiliary = super().gradient(theta, auxiliary, value)
        places, marginals = self.warp
        d_theta = d_theta.astype(float)
        d_theta[:, places] *= marginals.derivatives(theta[:, places])[0]
        return total, d_theta, d_auxiliary

    def information(self, theta: np.ndarray, auxiliary: np.ndarray, shares: np.ndarray) -> Any:
        """By the chain rule. Its second term is all the curvature there is where the rows press a
        coefficient against its bound, and is left out where it would take some away."""
        places, marginals = self.warp
        slope, bend = marginals.derivatives(theta[:, places])
        stretch, pressure = np.ones(theta.shape[1]), np.zeros(theta.shape[1])
        stretch[places] = np.sqrt(np.average(slope**2, axis=0, weights=shares))
        pressure[places] = -shares @ (self.gradient(theta, auxiliary, False)[1][:, places] * bend)
        linear, pressure = super().information(theta, auxiliary, shares), pressure.clip(0)
        if not sparse.issparse(linear):
            return linear * np.outer(stretch, stretch) + np.diag(pressure)
        jacobian = sparse.diags_array(stretch)
        return sparse.csr_array(jacobian @ linear @ jacobian + sparse.diags_array(pressure))

    def _outputs(self, theta: np.ndarray) -> Callable[[Tile], np.ndarray]:
        return super()._outputs(self.warp.values(theta))
