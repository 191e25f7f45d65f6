"""Positive amounts with the mean μ = exp(eta) and the variance μ²/α, as in a gamma GLM."""

import math
from types import ModuleType

import numpy as np
from scipy.special import digamma, gammainc, gammaincc

from credibly.model.families.base import Numeric, Params, offered, special
from credibly.model.families.support import POSITIVE
from credibly.model.parameters import LOG, Array, precision_like

ALPHA = "shape"
STIRLING_FROM = 20.0


@offered("gamma")
class Gamma(Numeric):
    takes = "a positive amount whose scatter grows with its size"
    support, link, other_links = POSITIVE, LOG, ("identity",)
    shapes, precision, power, orthogonal = (precision_like(ALPHA),), ALPHA, 1.0, True

    def log_prob(self, y: Array, p: Params, xp: ModuleType = np) -> Array:
        log_ratio = xp.log(y) - p["eta"]
        kernel = p[ALPHA] * (log_ratio - xp.expm1(log_ratio))
        return kernel + _log_constant(p[ALPHA], xp) - xp.log(y)

    def gradient(self, y: Array, p: Params) -> dict[str, Array]:
        alpha, log_ratio = p[ALPHA], np.log(y) - p["eta"]
        excess = np.expm1(log_ratio)
        by_alpha = log_ratio - excess + np.log(alpha) - digamma(alpha)
        return {"eta": alpha * excess, ALPHA: alpha * by_alpha}

    def information(self, y: Array, p: Params) -> Array:
        return p[ALPHA] * y * np.exp(-p["eta"])

    def cdf(self, y: Array, p: Params) -> Array:
        return gammainc(p[ALPHA], p[ALPHA] * np.maximum(y, 0) / self.mean(p))

    def sf(self, y: Array, p: Params) -> Array:
        return gammaincc(p[ALPHA], p[ALPHA] * np.maximum(y, 0) / self.mean(p))

    def variance(self, p: Params) -> Array:
        return self.mean(p) ** 2 / p[ALPHA]

    def sample(self, rng: np.random.Generator, p: Params) -> Array:
        return POSITIVE.inside(rng.gamma(p[ALPHA], self.mean(p) / p[ALPHA]))


def _log_constant(alpha: Array, xp: ModuleType) -> Array:
    """α·log α − α − log Γ(α). For a large α those cancel, so Stirling's series takes over."""
    small, r = xp.minimum(alpha, STIRLING_FROM), 1 / xp.maximum(alpha, STIRLING_FROM)
    direct = small * xp.log(small) - small - special(xp).gammaln(small)
    series = -0.5 * xp.log(2 * math.pi * r) - r * (1 / 12 - r * r * (1 / 360 - r * r / 1260))
    return xp.where(alpha < STIRLING_FROM, direct, series)
