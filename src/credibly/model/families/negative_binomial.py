"""Counts with the mean μ = exp(eta) and the variance μ + μ²/φ, where 1/√φ ~ Exponential(1)."""

import math
from typing import Any

import numpy as np
from scipy.special import betainc, digamma, expit

from credibly.model.families.base import Array, Family, rate, special


class NegativeBinomial(Family):
    counts = True
    shape_name = "concentration"

    def log_density(self, y: Array, eta: Array, scale: Array, shape: Array, xp: Any = np) -> Array:
        ways = -special(xp).betaln(y + 1, shape) - xp.log(y + shape)
        logit = eta - xp.log(shape)
        return ways - y * xp.logaddexp(0, -logit) - shape * xp.logaddexp(0, logit)

    def slopes(self, y: Array, eta: Array, scale: Array, shape: Array) -> tuple[Array, ...]:
        ratio = np.exp(eta) / shape
        by_eta = (y - shape * ratio) / (1 + ratio)
        by_shape = digamma(y + shape) - digamma(shape) - np.log1p(ratio) - by_eta / shape
        return by_eta, 0.0, by_shape

    def curvature(self, y: Array, eta: Array, scale: Array, shape: Array) -> Array:
        share = expit(eta - np.log(shape))
        return (y + shape) * share * (1 - share)

    def cdf(self, y: Array, eta: Array, scale: Array, shape: Array) -> Array:
        below = betainc(shape, np.floor(np.maximum(y, 0)) + 1, shape / (shape + rate(eta)))
        return np.where(y < 0, 0.0, below)

    def variance(self, eta: Array, scale: Array, shape: Array) -> Array:
        return rate(eta) + rate(eta) ** 2 / shape

    def sample(self, rng: np.random.Generator, eta: Array, scale: Array, shape: Array) -> Array:
        return rng.poisson(rng.gamma(shape, rate(eta) / shape)).astype(float)

    def shape_log_prior(self, raw: Array, xp: Any = np) -> Array:
        return -raw / 2 - xp.exp(-raw / 2) - math.log(2)
