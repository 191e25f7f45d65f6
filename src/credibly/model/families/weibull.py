"""Durations with the scale λ = exp(eta) and the shape k: P(Y > y) = exp(−(y/λ)^k)."""

from abc import abstractmethod
from types import ModuleType

import numpy as np
from scipy.special import exprel, gammaln

from credibly.model.families.base import LARGEST, Numeric, Params, offered
from credibly.model.families.support import POSITIVE
from credibly.model.parameters import LOG, Array, Parameter

K = "shape"
STEEPEST = 60.0  # log of the cumulative hazard, beyond which it goes on in a straight line


class ByHazard(Numeric):
    """A time, given by the log z of its cumulative hazard."""

    origin: float = 0.0  # until which the hazard is 0

    @abstractmethod
    def _z(self, y: Array, p: Params) -> Array: ...

    def cdf(self, y: Array, p: Params) -> Array:
        return -np.expm1(self.log_tail(y, p, 1)) * (y > self.origin)

    def sf(self, y: Array, p: Params) -> Array:
        return np.exp(-capped_exp(self._z(y, p)))

    def log_tail(self, y: Array, p: Params, side: int) -> Array:
        z = self._z(y, p)
        if side > 0:
            return -cumulative_hazard(z, np)
        return np.where(z > 4, 0.0, z + np.log(exprel(-capped_exp(z))))

    def tail_information(self, y: Array, p: Params, side: int) -> Array:
        return self.information(y, p) if side > 0 else super().tail_information(y, p, side)


@offered("weibull")
class Weibull(ByHazard):
    takes = "a positive amount, such as the time until something happens"
    support, link, meaning = POSITIVE, LOG, "the log of {}"
    precision, power = K, 2.0
    # 1/k is the scale of log y.
    shapes = (Parameter(K, lambda v, xp: -v - xp.exp(-v), f"1/{K} ~ Exponential(1)", start=0.0),)

    def _z(self, y: Array, p: Params) -> Array:
        return p[K] * (np.log(POSITIVE.inside(y)) - p["eta"])

    def log_prob(self, y: Array, p: Params, xp: ModuleType = np) -> Array:
        z = p[K] * (xp.log(y) - p["eta"])
        return xp.log(p[K]) - xp.log(y) + z - cumulative_hazard(z, xp)

    def gradient(self, y: Array, p: Params) -> dict[str, Array]:
        z = self._z(y, p)
        by_z = 1 - capped_exp(z)
        return {"eta": -p[K] * by_z, K: 1 + z * by_z}

    def information(self, y: Array, p: Params) -> Array:
        return p[K] ** 2 * capped_exp(self._z(y, p))

    def tail_gradient(self, y: Array, p: Params, side: int) -> dict[str, Array]:
        z = self._z(y, p)
        by_z = -capped_exp(z) if side > 0 else 1 / exprel(capped_exp(z))
        return {"eta": -p[K] * by_z, K: z * by_z}

    def mean(self, p: Params) -> Array:
        return np.exp(np.minimum(p["eta"] + gammaln(1 + 1 / p[K]), LARGEST))

    def variance(self, p: Params) -> Array:
        log_ratio = gammaln(1 + 2 / p[K]) - 2 * gammaln(1 + 1 / p[K])
        return self.mean(p) ** 2 * np.expm1(np.clip(log_ratio, 0, LARGEST))

    def sample(self, rng: np.random.Generator, p: Params) -> Array:
        logs = p["eta"] - rng.gumbel(size=np.shape(p["eta"])) / p[K]
        return POSITIVE.inside(np.exp(np.minimum(logs, LARGEST)))


def cumulative_hazard(z: Array, xp: ModuleType) -> Array:
    """exp(z), kept from overflowing."""
    return xp.exp(xp.minimum(z, STEEPEST)) * xp.maximum(z - STEEPEST + 1, 1)


def capped_exp(z: Array) -> Array:
    return np.exp(np.minimum(z, STEEPEST))
