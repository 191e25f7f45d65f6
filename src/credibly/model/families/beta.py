"""Shares with the mean μ = logistic(eta) and the variance μ(1 − μ)/(1 + φ).

This is the beta regression of Ferrari & Cribari-Neto (2004).
"""

from types import ModuleType

import numpy as np
from scipy.special import betainc, betaincc, digamma, polygamma

from credibly.model.families.base import Numeric, Params, offered, special
from credibly.model.families.support import SHARES
from credibly.model.parameters import LOGIT, Array, precision_like

PHI = "precision"
FARTHEST = 60.0  # logit


@offered("beta")
class Beta(Numeric):
    takes = "a share between 0 and 1"
    support, link, other_links = SHARES, LOGIT, ("probit", "cloglog")
    shapes, precision, power = (precision_like(PHI),), PHI, 1.0

    def log_prob(self, y: Array, p: Params, xp: ModuleType = np) -> Array:
        (a, b), log_gamma = _counts(p, xp), special(xp).gammaln
        constant = log_gamma(p[PHI]) - log_gamma(a) - log_gamma(b)
        return constant + (a - 1) * xp.log(y) + (b - 1) * xp.log1p(-y)

    def gradient(self, y: Array, p: Params) -> dict[str, Array]:
        (a, b), phi = _counts(p), p[PHI]
        by_a, by_b = np.log(y) - digamma(a), np.log1p(-y) - digamma(b)
        return {"eta": a * b / phi * (by_a - by_b), PHI: phi * digamma(phi) + a * by_a + b * by_b}

    def information(self, y: Array, p: Params) -> Array:
        a, b = _counts(p)
        return (a * b / p[PHI]) ** 2 * (polygamma(1, a) + polygamma(1, b))

    def cdf(self, y: Array, p: Params) -> Array:
        return betainc(*_counts(p), np.clip(y, 0, 1))

    def sf(self, y: Array, p: Params) -> Array:
        return betaincc(*_counts(p), np.clip(y, 0, 1))

    def variance(self, p: Params) -> Array:
        a, b = _counts(p)
        return a * b / p[PHI] ** 2 / (1 + p[PHI])

    def sample(self, rng: np.random.Generator, p: Params) -> Array:
        return SHARES.inside(rng.beta(*_counts(p)))


def _counts(p: Params, xp: ModuleType = np) -> tuple[Array, Array]:
    """The usual two shapes: μφ and (1 − μ)φ."""
    odds = xp.exp(xp.clip(p["eta"], -FARTHEST, FARTHEST))
    b = p[PHI] / (1 + odds)
    return odds * b, b
