"""y ~ Poisson(exp(eta))."""

from typing import Any

import numpy as np
from scipy.special import gammaincc

from credibly.model.families.base import Array, Family, rate, special


class Poisson(Family):
    counts = True

    def log_density(self, y: Array, eta: Array, scale: Array, shape: Array, xp: Any = np) -> Array:
        if xp is np:
            return y * eta - xp.exp(eta) - special(xp).gammaln(y + 1)
        # Taken about log y, so that in float32 large counts don't cancel what depends on eta.
        near = xp.maximum(y, 1.0)
        gap, constant = eta - xp.log(near), y * xp.log(near) - near - special(xp).gammaln(y + 1)
        return y * gap - near * xp.expm1(gap) + constant

    def slopes(self, y: Array, eta: Array, scale: Array, shape: Array) -> tuple[Array, ...]:
        return y - np.exp(eta), 0.0, 0.0

    def curvature(self, y: Array, eta: Array, scale: Array, shape: Array) -> Array:
        return np.exp(eta)

    def cdf(self, y: Array, eta: Array, scale: Array, shape: Array) -> Array:
        return np.where(y < 0, 0.0, gammaincc(np.floor(np.maximum(y, 0)) + 1, rate(eta)))

    def variance(self, eta: Array, scale: Array, shape: Array) -> Array:
        return rate(eta)

    def sample(self, rng: np.random.Generator, eta: Array, scale: Array, shape: Array) -> Array:
        return np.asarray(rng.poisson(rate(eta)), dtype=float)
