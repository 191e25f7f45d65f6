"""y ~ Poisson(exp(eta))."""

from types import ModuleType

import numpy as np
from scipy.special import gammainc, gammaincc

from credibly.model.families.base import Numeric, Params, offered, special
from credibly.model.families.support import COUNTS
from credibly.model.parameters import LOG, Array

LARGEST_LOG_RATE = 36.0  # up to which counts are exact in float64, and can be drawn


@offered("poisson")
class Poisson(Numeric):
    takes = "a count"
    support, link, other_links = COUNTS, LOG, ("identity",)

    def log_prob(self, y: Array, p: Params, xp: ModuleType = np) -> Array:
        eta, log_factorial = p["eta"], special(xp).gammaln(y + 1)
        if xp is np:
            return y * eta - xp.exp(eta) - log_factorial
        # Taken about log y, so that in float32 large counts don't cancel what depends on eta.
        near = xp.maximum(y, 1.0)
        excess, constant = eta - xp.log(near), y * xp.log(near) - near - log_factorial
        return y * excess - near * xp.expm1(excess) + constant

    def gradient(self, y: Array, p: Params) -> dict[str, Array]:
        return {"eta": y - np.exp(p["eta"])}

    def information(self, y: Array, p: Params) -> Array:
        return np.exp(p["eta"])

    def mean(self, p: Params) -> Array:
        return np.exp(np.minimum(p["eta"], LARGEST_LOG_RATE))

    def cdf(self, y: Array, p: Params) -> Array:
        return np.where(y < 0, 0.0, gammaincc(np.floor(np.maximum(y, 0)) + 1, self.mean(p)))

    def sf(self, y: Array, p: Params) -> Array:
        return np.where(y < 0, 1.0, gammainc(np.floor(np.maximum(y, 0)) + 1, self.mean(p)))

    def variance(self, p: Params) -> Array:
        return self.mean(p)

    def sample(self, rng: np.random.Generator, p: Params) -> Array:
        return np.asarray(rng.poisson(self.mean(p)), dtype=float)
