"""y = eta + scale·t_ν: noise with outliers. ν − 2 ~ Gamma(2, rate 0.1) keeps a finite variance."""

import math
from typing import Any

import numpy as np
from scipy.special import stdtr

from credibly.model.families.base import Array, Family, special

PRIOR_RATE = 0.1


class StudentT(Family):
    has_scale = True
    shape_name = "degrees_of_freedom"

    def log_density(self, y: Array, eta: Array, scale: Array, shape: Array, xp: Any = np) -> Array:
        gammaln = special(xp).gammaln
        constant = gammaln((shape + 1) / 2) - gammaln(shape / 2) - 0.5 * xp.log(shape * math.pi)
        tail = (shape + 1) / 2 * xp.log1p(((y - eta) / scale) ** 2 / shape)
        return constant - xp.log(scale) - tail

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
