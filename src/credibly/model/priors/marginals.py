"""Priors that single coefficients have for themselves, and that need not be Gaussian.

Such a coefficient is mean + scale·g(z) for a standard normal z, where g carries z's quantile over
to the prior's shape. Inference works on z, and so still sees only Gaussian priors.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import betaln, log_ndtr, ndtr, ndtri, ndtri_exp, stdtr, stdtrit

from credibly.storage.state import stored

REAL, POSITIVE, UNIT = 0, 1, 2  # the supports: a Student-t, its upper half, or uniform on (0, 1)
LEAST_LOG_TAIL = -300.0  # so that the square of a Cauchy's quantile stays finite
LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)
ARRAYS = "columns", "df", "support", "start", "proper"


@stored("marginals")
@dataclass(frozen=True)
class Marginals:
    """Each has an entry for every coefficient that has such a prior."""

    columns: np.ndarray
    df: np.ndarray  # infinite for a Normal
    support: np.ndarray
    start: np.ndarray  # the g(z) at which the search for the mode begins
    proper: np.ndarray  # False where a wide Normal stands in for a flat prior
    words: tuple[str, ...]

    @property
    def gaussian(self) -> bool:
        return bool(np.all((self.support == REAL) & np.isinf(self.df)))

    def chosen(self, mask: np.ndarray) -> "Marginals":
        words = tuple(self.words[j] for j in np.flatnonzero(mask))
        return Marginals(**{name: getattr(self, name)[mask] for name in ARRAYS}, words=words)

    def __add__(self, other: "Marginals") -> "Marginals":
        arrays = {name: np.append(getattr(self, name), getattr(other, name)) for name in ARRAYS}
        return Marginals(**arrays, words=self.words + other.words)

    def value(self, z: np.ndarray) -> np.ndarray:
        """g, at (…, coefficients)."""
        is_half = self.support == POSITIVE
        log_tail = log_ndtr(-np.where(is_half, z, np.abs(z))) - is_half * math.log(2)
        size, heavy = -ndtri_exp(log_tail), self._heavy
        tail = np.exp(log_tail[..., heavy].clip(LEAST_LOG_TAIL))
        size[..., heavy] = -stdtrit(self.df[heavy], tail)
        return np.where(self.support == UNIT, ndtr(z), np.where(is_half, size, np.sign(z) * size))

    def derivatives(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """g′ and g″/g′. With the prior's density f, g′ = φ(z)/f(g)."""
        g, heavy, df = self.value(z), self._heavy, self.df[self._heavy]
        log_density, fall, t = -g * g / 2 - LOG_ROOT_2PI, g.copy(), g[..., heavy]
        constant = -betaln(0.5, df / 2) - np.log(df) / 2
        log_density[..., heavy] = constant - (df + 1) / 2 * np.log1p(t * t / df)
        fall[..., heavy] = (df + 1) * t / (df + t * t)
        log_density += (self.support == POSITIVE) * math.log(2)
        is_curved = self.support != UNIT
        slope = np.exp(-z * z / 2 - LOG_ROOT_2PI - log_density * is_curved)
        return slope, fall * is_curved * slope - z

    def score(self, g: np.ndarray) -> np.ndarray:
        """The z of a `value`."""
        log_tail, heavy = log_ndtr(-np.abs(g)), self._heavy
        log_tail[..., heavy] = np.log(stdtr(self.df[heavy], -np.abs(g[..., heavy])))
        half = -ndtri_exp(np.minimum(log_tail + math.log(2), -1e-300))
        unit = ndtri(g.clip(1e-300, 1 - 1e-16))
        return np.choose(self.support, [-np.sign(g) * ndtri_exp(log_tail), half, unit])

    @cached_property
    def _heavy(self) -> np.ndarray:
        return np.flatnonzero(np.isfinite(self.df))
