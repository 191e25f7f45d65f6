"""y = eta + scale·t_ν: noise with outliers. ν − 2 ~ Gamma(2, rate 0.1) keeps a finite variance."""

import math
from typing import Any

import numpy as np
from scipy.special import digamma, gammaln, stdtr

from credibly.model.families.base import Array, Family

PRIOR_RATE = 0.1


class StudentT(Family):
    has_scale = True
    shape_name = "degrees_of_freedom"

    def log_density(self, y: Array, eta: Array, scale: Array, shape: Array, xp: Any = np) -> Array:
        tail = (shape + 1) / 2 * xp.log1p(((y - eta) / scale) ** 2 / shape)
        return _log_constant(shape, xp) - xp.log(scale) - tail

    def slopes(self, y: Array, eta: Array, scale: Array, shape: Array) -> tuple[Array, ...]:
        z = (y - eta) / scale
        square = z * z
        weight = (shape + 1) / (shape + square)
        by_scale = weight * square - 1
        constant = digamma((shape + 1) / 2) - digamma(shape / 2)
        by_shape = (constant + by_scale / shape - np.log1p(square / shape)) / 2
        return weight * z / scale, by_scale, by_shape

    def curvature(self, y: Array, eta: Array, scale: Array, shape: Array) -> Array:
        # The second derivative changes sign. This has its expectation, and discounts outliers.
        return (shape + 1) ** 2 / (shape + 3) / (shape * scale**2 + (y - eta) ** 2)

    def cdf(self, y: Array, eta: Array, scale: Array, shape: Array) -> Array:
        return stdtr(shape, (y - eta) / scale)

    def variance(self, eta: Array, scale: Array, shape: Array) -> Array:
        return scale**2 * shape / (shape - 2)

    def sample(self, rng: np.random.Generator, eta: Array, scale: Array, shape: Array) -> Array:
        return eta + scale * rng.standard_t(shape, np.shape(eta))

    def shape_from(self, raw: Array, xp: Any = np) -> Array:
        return 2 + xp.exp(raw)

    def shape_log_prior(self, raw: Array, xp: Any = np) -> Array:
        return 2 * (raw + math.log(PRIOR_RATE)) - PRIOR_RATE * xp.exp(raw)


def _log_constant(nu: Array, xp: Any) -> Array:
    """log(Γ((ν + 1)/2) / (Γ(ν/2) √(νπ)))."""
    if xp is np:
        return gammaln((nu + 1) / 2) - gammaln(nu / 2) - 0.5 * np.log(nu * math.pi)
    # Stirling's series at ν + 2, good to 1e-5. JAX's gammaln cancels badly in float32 for large ν,
    # and takes a small network as long as the rest of its step.
    r = 1 / (nu + 2)
    series = r * (-1 / 4 + r * r * (1 / 24 - r * r / 20))
    return series + 0.5 * xp.log((1 - (nu + 1) ** -2) / (2 * math.pi))
