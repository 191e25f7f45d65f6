"""Lopsided noise, with the mean eta, the sd σ and the skewness `skew`.

These are the centred parameters of Azzalini (1985). In his direct ones (ξ, ω, α), ξ and α can't
be told apart near α = 0, where the likelihood always has a stationary point.
"""

import math
from collections.abc import Sequence
from functools import cache
from types import ModuleType
from typing import NamedTuple

import numpy as np
from scipy.special import erfcx, ndtr, owens_t

from credibly.model.families.base import NOISE, Numeric, Params, offered, special
from credibly.model.parameters import Array, Link, Parameter, softplus

SKEW = "skew"
MOST_SKEW = 0.99  # the half-normal, which is the family's limit, has 0.995
CUBE = 2 / (4 - math.pi)  # ((mean − ξ) / σ)³, for each unit of skewness
LEAST_CUBE = 1e-9  # at 0 the gradient is 0/0
CANCELLED = 1e-10  # a tail that is this small a part of the normal's is rounding error
LINKED_SKEWS = np.linspace(-12, 12, 97)
SCORES = ("eta", NOISE, SKEW)


@offered("skew_normal")
class SkewNormal(Numeric):
    takes = "a number that scatters further to one side of its average"
    has_noise = True
    shapes = (
        Parameter(
            SKEW,
            lambda v, xp: v - 2 * softplus(v, xp),
            f"{SKEW} ~ Uniform(−{MOST_SKEW}, {MOST_SKEW})",
            Link(
                lambda skew: 2 * np.arctanh(np.clip(skew / MOST_SKEW, -1 + 1e-16, 1 - 1e-16)),
                lambda linked, xp: MOST_SKEW * xp.tanh(linked / 2),
            ),
            start=0.1,
        ),
    )

    def log_prob(self, y: Array, p: Params, xp: ModuleType = np) -> Array:
        shape = _Direct.of(p[SKEW], xp)
        z, scale = shape.standardised(y, p), p[NOISE] * shape.stretch
        tilt = special(xp).log_ndtr(shape.alpha * z)
        return tilt - z**2 / 2 - (xp.log(scale) + 0.5 * math.log(math.pi / 2))

    def gradient(self, y: Array, p: Params) -> dict[str, Array]:
        shift, stretch, alpha = shape = _Direct.of(p[SKEW])
        z = shape.standardised(y, p)
        mills = _inverse_mills(alpha * z)
        by_z = alpha * mills - z
        by_shift = (by_z * (stretch - z * shift) - shift) / stretch**2
        by_shift += mills * z * 2 / math.pi * (alpha / shift) ** 3
        shift_by_linked = CUBE / (3 * shift**2) * (MOST_SKEW**2 - p[SKEW] ** 2) / (2 * MOST_SKEW)
        return {
            "eta": -by_z / (p[NOISE] * stretch),
            NOISE: -by_z * (z - shift / stretch) - 1,
            SKEW: by_shift * shift_by_linked,
        }

    def information(self, y: Array, p: Params) -> Array:
        shape = _Direct.of(p[SKEW])
        tilted = shape.alpha * shape.standardised(y, p)
        mills = _inverse_mills(tilted)
        bend = np.clip(mills * (mills + tilted), 0, 1)
        return (1 + shape.alpha**2 * bend) / (p[NOISE] * shape.stretch) ** 2

    def joint_information(self, y: Array, p: Params, names: Sequence[str]) -> np.ndarray:
        """The expected one. A row's observed information on the skewness is unbounded near 0."""
        linked = np.broadcast_to(self.links[SKEW].of(p[SKEW]), np.broadcast(y, p["eta"]).shape)
        order = [SCORES.index(name) for name in ("eta", *names)]
        table = _expected_information()[np.ix_(order, order)]
        joint = np.array([[np.interp(linked, LINKED_SKEWS, cell) for cell in row] for row in table])
        joint[0] /= p[NOISE]
        joint[:, 0] /= p[NOISE]
        return joint

    def cdf(self, y: Array, p: Params) -> Array:
        shape = _Direct.of(p[SKEW])
        return _below(shape.standardised(y, p), shape.alpha)

    def sf(self, y: Array, p: Params) -> Array:
        shape = _Direct.of(p[SKEW])
        return _below(-shape.standardised(y, p), -shape.alpha)

    def variance(self, p: Params) -> Array:
        return p[NOISE] ** 2

    def sample(self, rng: np.random.Generator, p: Params) -> Array:
        shift, stretch, alpha = _Direct.of(p[SKEW])
        folded, even = rng.standard_normal((2, *np.shape(p["eta"])))
        z = (alpha * np.abs(folded) + even) / np.hypot(1, alpha)
        return p["eta"] + p[NOISE] * (stretch * z - shift)


class _Direct(NamedTuple):
    """The direct parameters, for the mean 0 and the sd 1."""

    shift: Array  # −ξ
    stretch: Array  # ω
    alpha: Array

    @classmethod
    def of(cls, skew: Array, xp: ModuleType = np) -> "_Direct":
        shift = xp.cbrt(xp.where(xp.abs(CUBE * skew) < LEAST_CUBE, LEAST_CUBE, CUBE * skew))
        variance = 1 + shift**2
        return cls(shift, xp.sqrt(variance), shift / xp.sqrt(2 / math.pi * variance - shift**2))

    def standardised(self, y: Array, p: Params) -> Array:
        """(y − ξ) / ω."""
        return ((y - p["eta"]) / p[NOISE] + self.shift) / self.stretch


def _inverse_mills(z: Array) -> Array:
    """φ(z) / Φ(z)."""
    return math.sqrt(2 / math.pi) / erfcx(-np.minimum(z, 30) / math.sqrt(2))


def _below(z: Array, alpha: Array) -> Array:
    normal = ndtr(z)
    tail = normal - 2 * owens_t(z, alpha)
    return np.where(tail < CANCELLED * normal, 0.0, np.minimum(tail, 1.0))


@cache
def _expected_information() -> np.ndarray:
    """(3, 3, skews): the covariance of the `SCORES` at σ = 1, for each of the `LINKED_SKEWS`."""
    family, y = SkewNormal(), np.linspace(-9, 9, 1801)[:, None]
    p = {"eta": 0.0, NOISE: 1.0, SKEW: family.links[SKEW].inverse(LINKED_SKEWS, np)}
    scores = np.array([family.gradient(y, p)[name] for name in SCORES])
    mass = np.exp(family.log_prob(y, p)) * (y[1] - y[0])
    return np.einsum("iys,jys,ys->ijs", scores, scores, mass)
