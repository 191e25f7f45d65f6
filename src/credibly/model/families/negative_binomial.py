"""Counts with the mean μ = exp(eta) and the variance μ + μ²/φ: a gamma mixture of Poissons."""

from collections.abc import Callable
from types import ModuleType

import numpy as np
from scipy.special import betainc, digamma, expit

from credibly.model.families.base import Params, offered, special
from credibly.model.families.poisson import Poisson
from credibly.model.parameters import Array, precision_like, softplus

PHI = "concentration"


@offered("negative_binomial")
class NegativeBinomial(Poisson):
    takes = "a count that may scatter widely"
    shapes, precision, orthogonal = (precision_like(PHI),), PHI, True

    def log_prob(self, y: Array, p: Params, xp: ModuleType = np) -> Array:
        phi = p[PHI]
        ways = _by_count(lambda k: -special(xp).betaln(k + 1, phi) - xp.log(k + phi), y, phi)
        logit = p["eta"] - xp.log(phi)
        if xp is not np:
            return ways - y * xp.logaddexp(0, -logit) - phi * xp.logaddexp(0, logit)
        shared = (y + phi) * np.log1p(np.exp(-np.abs(logit)))
        return ways - shared - np.maximum(phi * logit, -y * logit)

    def log_zero(self, p: Params, xp: ModuleType = np) -> Array:
        return -p[PHI] * softplus(p["eta"] - xp.log(p[PHI]), xp)

    def gradient(self, y: Array, p: Params) -> dict[str, Array]:
        phi = p[PHI]
        ratio = np.exp(p["eta"]) / phi
        by_eta = (y - phi * ratio) / (1 + ratio)
        rises = _by_count(lambda k: digamma(k + phi) - digamma(phi), y, phi)
        by_log_phi = phi * (rises - np.log1p(ratio)) - by_eta
        return {"eta": by_eta, PHI: by_log_phi}

    def information(self, y: Array, p: Params) -> Array:
        share = expit(p["eta"] - np.log(p[PHI]))
        return (y + p[PHI]) * share * (1 - share)

    def cdf(self, y: Array, p: Params) -> Array:
        phi = p[PHI]
        below = betainc(phi, np.floor(np.maximum(y, 0)) + 1, phi / (phi + self.mean(p)))
        return np.where(y < 0, 0.0, below)

    def sf(self, y: Array, p: Params) -> Array:
        mean = self.mean(p)
        above = betainc(np.floor(np.maximum(y, 0)) + 1, p[PHI], mean / (p[PHI] + mean))
        return np.where(y < 0, 1.0, above)

    def variance(self, p: Params) -> Array:
        return self.mean(p) + self.mean(p) ** 2 / p[PHI]

    def sample(self, rng: np.random.Generator, p: Params) -> Array:
        return rng.poisson(rng.gamma(p[PHI], self.mean(p) / p[PHI]).clip(max=1e18)).astype(float)


def _by_count(function: Callable[[Array], Array], y: Array, phi: Array) -> Array:
    """`function` of y. Where rows lie along the last axis, it is taken once for each count."""
    if not isinstance(y, np.ndarray) or y.ndim != 1 or np.shape(phi)[-1:] != (1,):
        return function(y)
    counts, which = np.unique(y, return_inverse=True)
    return function(counts)[..., which]
