"""y ~ Poisson(exp(eta))."""

from typing import Any

import numpy as np
from scipy.special import gammaincc

from credibly.model.families.base import Array, Family, rate, special


class Poisson(Family):
    counts = True

    def log_density(self, y: Array, eta: Array, scale: Array, shape: Array, xp: Any = np) -> Array:
        return y * eta - xp.exp(eta) - special(xp).gammaln(y + 1)

    def cdf(self, y: Array, eta: Array, scale: Array, shape: Array) -> Array:
        return np.where(y < 0, 0.0, gammaincc(np.floor(np.maximum(y, 0)) + 1, rate(eta)))

    def variance(self, eta: Array, scale: Array, shape: Array) -> Array:
        return rate(eta)

    def sample(self, rng: np.random.Generator, eta: Array, scale: Array, shape: Array) -> Array:
        return rng.poisson(rate(eta)).astype(float)
