"""y ~ N(eta, σ²)."""

import math
from types import ModuleType

import numpy as np
from scipy.special import erfcx, log_ndtr, ndtr

from credibly.model.families.base import NOISE, Numeric, Params, offered
from credibly.model.parameters import Array


@offered("gaussian")
class Gaussian(Numeric):
    takes = "a number that scatters evenly about its average"
    has_noise = orthogonal = True
    other_links = ("log",)

    def log_prob(self, y: Array, p: Params, xp: ModuleType = np) -> Array:
        z = (y - p["eta"]) / p[NOISE]
        return -0.5 * z**2 - (xp.log(p[NOISE]) + 0.5 * math.log(2 * math.pi))

    def gradient(self, y: Array, p: Params) -> dict[str, Array]:
        z = (y - p["eta"]) / p[NOISE]
        return {"eta": z / p[NOISE], NOISE: z * z - 1}

    def information(self, y: Array, p: Params) -> Array:
        return np.ones_like(p["eta"]) / p[NOISE] ** 2

    def cdf(self, y: Array, p: Params) -> Array:
        return ndtr((y - p["eta"]) / p[NOISE])

    def sf(self, y: Array, p: Params) -> Array:
        return ndtr((p["eta"] - y) / p[NOISE])

    def log_tail(self, y: Array, p: Params, side: int) -> Array:
        z = (p["eta"] - y) * (side / p[NOISE])
        return np.log(ndtr(z)) if np.min(z) > -35 else log_ndtr(z)  # the first is twice as quick

    def tail_gradient(self, y: Array, p: Params, side: int) -> dict[str, Array]:
        z = (y - p["eta"]) * (side / p[NOISE])
        hazard = math.sqrt(2 / math.pi) / erfcx(np.maximum(z, -30) / math.sqrt(2))
        return {"eta": hazard * (side / p[NOISE]), NOISE: hazard * z}

    def variance(self, p: Params) -> Array:
        return p[NOISE] ** 2

    def sample(self, rng: np.random.Generator, p: Params) -> Array:
        return p["eta"] + p[NOISE] * rng.standard_normal(np.shape(p["eta"]))
