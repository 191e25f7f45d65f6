"""y = eta + σ·t_ν: noise with outliers. ν stays above 2, so that the variance is finite."""

import math
from types import ModuleType

import numpy as np
from scipy.special import digamma, gammaln, stdtr, stdtrit

from credibly.model.families.base import NOISE, Numeric, Params, offered
from credibly.model.parameters import Array, Parameter, log_above

NU = "degrees_of_freedom"
PRIOR_RATE = 0.1  # Juárez & Steel (2010)


@offered("student_t")
class StudentT(Numeric):
    takes = "a number that scatters about its average, now and then by a lot"
    has_noise = orthogonal = True
    other_links = ("log",)
    shapes = (
        Parameter(
            NU,
            lambda v, xp: 2 * (v + math.log(PRIOR_RATE)) - PRIOR_RATE * xp.exp(v),
            f"{NU} − 2 ~ Gamma(shape 2, rate {PRIOR_RATE})",
            log_above(2),
        ),
    )

    def log_prob(self, y: Array, p: Params, xp: ModuleType = np) -> Array:
        nu, z = p[NU], (y - p["eta"]) / p[NOISE]
        return _log_constant(nu, xp) - xp.log(p[NOISE]) - (nu + 1) / 2 * xp.log1p(z**2 / nu)

    def gradient(self, y: Array, p: Params) -> dict[str, Array]:
        nu, z = p[NU], (y - p["eta"]) / p[NOISE]
        square = z * z
        weight = (nu + 1) / (nu + square)
        by_log_sigma = weight * square - 1
        constant = digamma((nu + 1) / 2) - digamma(nu / 2)
        twice_by_nu = constant + by_log_sigma / nu - np.log1p(square / nu)
        return {"eta": weight * z / p[NOISE], NOISE: by_log_sigma, NU: twice_by_nu * (nu / 2 - 1)}

    def information(self, y: Array, p: Params) -> Array:
        # The second derivative changes sign. This has its expectation, and discounts outliers.
        nu = p[NU]
        return (nu + 1) ** 2 / (nu + 3) / (nu * p[NOISE] ** 2 + (y - p["eta"]) ** 2)

    def cdf(self, y: Array, p: Params) -> Array:
        return stdtr(p[NU], (y - p["eta"]) / p[NOISE])

    def sf(self, y: Array, p: Params) -> Array:
        return stdtr(p[NU], (p["eta"] - y) / p[NOISE])

    def unit_noise_quantile(self, q: Array, shapes: Params) -> Array:
        return stdtrit(shapes[NU], q)

    def variance(self, p: Params) -> Array:
        return p[NOISE] ** 2 * p[NU] / (p[NU] - 2)

    def sample(self, rng: np.random.Generator, p: Params) -> Array:
        return p["eta"] + p[NOISE] * rng.standard_t(p[NU], np.shape(p["eta"]))


def _log_constant(nu: Array, xp: ModuleType) -> Array:
    """log(Γ((ν + 1)/2) / (Γ(ν/2) √(νπ)))."""
    if xp is np:
        return gammaln((nu + 1) / 2) - gammaln(nu / 2) - 0.5 * np.log(nu * math.pi)
    # Stirling's series at ν + 2, good to 1e-5. JAX's gammaln cancels badly in float32 for large ν,
    # and takes a small network as long as the rest of its step.
    r = 1 / (nu + 2)
    series = r * (-1 / 4 + r * r * (1 / 24 - r * r / 20))
    return series + 0.5 * xp.log((1 - (nu + 1) ** -2) / (2 * math.pi))
