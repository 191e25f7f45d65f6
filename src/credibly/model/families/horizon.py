"""The stretch of time that follow-up speaks of, and what is expected of a time within it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from credibly.model.families.base import Numeric, Params
from credibly.model.parameters import Array
from credibly.storage.state import stored
from credibly.tables.coarse import outer_range
from credibly.words import short

MEASURES = ("time", "survival")
ROUND = np.array([1, 1.2, 1.5, 2, 2.5, 3, 3.5, 4, 5, 6, 7, 8, 9])
STILL_FOLLOWED = 0.05  # of the rows, at the horizon
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(20)


@stored("horizon")
@dataclass(frozen=True)
class Horizon:
    until: float
    origin: float = 0.0  # if all rows enter late. What is expected is of those who last until then.
    measure: str | None = None  # what stands for the mean; if None, that is the whole one

    @classmethod
    def of(cls, last_seen: np.ndarray, entry: np.ndarray | None, weights: np.ndarray) -> "Horizon":
        """Round times, at which a few rows have entered, and a few are still followed."""

        def quantile(times: np.ndarray, share: float) -> float:
            return float(np.quantile(times, share, weights=weights, method="inverted_cdf"))

        first = 0.0 if entry is None else quantile(entry, STILL_FOLLOWED / 2)
        last = quantile(last_seen, 1 - STILL_FOLLOWED)
        last = last if last > first else float(last_seen.max())
        origin = float(outer_range(first, last)[0])
        return cls(float(f"{origin + _rounded_down(last - origin):.12g}"), origin)

    def in_words(self, target: str) -> str:
        among = f", for those who reach {short(self.origin)}" if self.origin else ""
        if self.measure == "survival":
            return f"the chance that {target} passes {short(self.until)}{among}"
        return f"the mean of {target} up to {short(self.until)}{among}"

    def mean(self, family: Numeric, p: Params) -> Array:
        """The restricted mean time is the area under the survival curve."""
        if self.measure == "survival":
            return self.lasting(family, self.until, p)
        return self.origin + sum(area for _, area in self._strips(family, p))

    def variance(self, family: Numeric, p: Params) -> Array:
        first = second = 0.0
        for time, area in self._strips(family, p):
            first, second = first + area, second + 2 * time * area
        return np.maximum(second - first**2, 0)

    def lasting(self, family: Numeric, time: float, p: Params) -> Array:
        """The survival function."""
        return family.sf(np.full((1, 1), time), p) / self._at_origin(family, p)

    def _strips(self, family: Numeric, p: Params) -> Iterator[tuple[float, Array]]:
        """By Gauss's rule in the root of the time since the origin, as a curve may begin steep."""
        span, first = self.until - self.origin, self._at_origin(family, p)
        for root, weight in zip((_NODES + 1) / 2, _WEIGHTS, strict=True):
            time = span * root**2
            lasting = family.sf(np.full((1, 1), self.origin + time), p)
            yield time, span * root * weight / first * lasting

    def _at_origin(self, family: Numeric, p: Params) -> Array:
        return family.sf(np.full((1, 1), self.origin), p).clip(1e-300) if self.origin else 1.0


def _rounded_down(time: float) -> float:
    if time <= 0:
        return 0.0
    power = 10.0 ** math.floor(math.log10(time) + 1e-9)
    return float(f"{ROUND[ROUND * power <= time * (1 + 1e-9)].max(initial=1) * power:.2g}")
