"""log y ~ N(eta, σ²)."""

from types import ModuleType

import numpy as np

from credibly.model.families.base import LARGEST, NOISE, Numeric, Params, offered
from credibly.model.families.gaussian import Gaussian
from credibly.model.families.support import POSITIVE
from credibly.model.parameters import LOG, Array

OF_LOG = Gaussian()


@offered("lognormal")
class Lognormal(Numeric):
    takes = "a positive amount with a long upper tail"
    support, link, meaning = POSITIVE, LOG, "the log of {}"
    has_noise = orthogonal = True

    def log_prob(self, y: Array, p: Params, xp: ModuleType = np) -> Array:
        return OF_LOG.log_prob(xp.log(y), p, xp) - xp.log(y)

    def gradient(self, y: Array, p: Params) -> dict[str, Array]:
        return OF_LOG.gradient(np.log(y), p)

    def information(self, y: Array, p: Params) -> Array:
        return OF_LOG.information(y, p)

    def cdf(self, y: Array, p: Params) -> Array:
        return OF_LOG.cdf(_log(y), p) * (y > 0)

    def sf(self, y: Array, p: Params) -> Array:
        return OF_LOG.sf(_log(y), p)

    def log_tail(self, y: Array, p: Params, side: int) -> Array:
        return OF_LOG.log_tail(_log(y), p, side)

    def tail_gradient(self, y: Array, p: Params, side: int) -> dict[str, Array]:
        return OF_LOG.tail_gradient(_log(y), p, side)

    def mean(self, p: Params) -> Array:
        return np.exp(np.minimum(p["eta"] + p[NOISE] ** 2 / 2, LARGEST))

    def variance(self, p: Params) -> Array:
        return self.mean(p) ** 2 * np.expm1(np.minimum(p[NOISE] ** 2, LARGEST))

    def sample(self, rng: np.random.Generator, p: Params) -> Array:
        return POSITIVE.inside(np.exp(np.minimum(OF_LOG.sample(rng, p), LARGEST)))


def _log(y: Array) -> Array:
    return np.log(POSITIVE.inside(y))
