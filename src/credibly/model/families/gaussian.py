"""y ~ N(eta, scale²)."""

import math
from typing import Any

import numpy as np
from scipy.special import ndtr

from credibly.model.families.base import Array, Family


class Gaussian(Family):
    has_scale = True

    def log_density(self, y: Array, eta: Array, scale: Array, shape: Array, xp: Any = np) -> Array:
        return -0.5 * ((y - eta) / scale) ** 2 - (xp.log(scale) + 0.5 * math.log(2 * math.pi))

    def slopes(self, y: Array, eta: Array, scale: Array, shape: Array) -> tuple[Array, ...]:
        z = (y - eta) / scale
        return z / scale, z * z - 1, 0.0

    def curvature(self, y: Array, eta: Array, scale: Array, shape: Array) -> Array:
        return np.ones_like(eta) / scale**2

    def cdf(self, y: Array, eta: Array, scale: Array, shape: Array) -> Array:
        return ndtr((y - eta) / scale)

    def variance(self, eta: Array, scale: Array, shape: Array) -> Array:
        return scale**2

    def sample(self, rng: np.random.Generator, eta: Array, scale: Array, shape: Array) -> Array:
        return eta + scale * rng.standard_normal(np.shape(eta))
