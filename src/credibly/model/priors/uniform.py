"""Priors with no preference: within bounds, or anywhere."""

import math
from dataclasses import dataclass
from types import ModuleType
from typing import NoReturn

import numpy as np

from credibly.model.parameters import Array
from credibly.model.priors.base import Prior, Scales
from credibly.model.priors.coefficients import CoefficientPrior
from credibly.model.priors.marginals import POSITIVE, REAL, UNIT
from credibly.model.priors.scale import ScalePrior
from credibly.model.value import Numbers
from credibly.storage.state import stored


@stored("prior/uniform")
@dataclass(frozen=True, eq=False, repr=False)
class Uniform(Prior):
    """No preference within closed bounds, which may be infinite. Names left out have none."""

    low: Numbers = -math.inf
    high: Numbers = math.inf

    _in_data_units = _reference_levels = True

    def __post_init__(self) -> None:
        self._keep("low", finite=False)
        self._keep("high", finite=False)
        if isinstance(self.low, float) and isinstance(self.high, float) and self.low > self.high:
            raise ValueError(f"Uniform's low, {self.low:g}, is above its high, {self.high:g}.")

    @property
    def _must_be_sampled(self) -> bool:
        ends = (list(e.values()) if isinstance(e, dict) else e for e in (self.low, self.high))
        return any(np.isfinite(bounds).any() for bounds in ends)

    def _on(self, scales: Scales) -> CoefficientPrior:
        low = scales.per_column(self.low, -np.inf, "Uniform's low")
        high = scales.per_column(self.high, np.inf, "Uniform's high")
        for j in np.flatnonzero((low > high) | (low == np.inf) | (high == -np.inf))[:1]:
            raise ValueError(
                f"Uniform leaves no room for {scales.names[j]!r}: low is {low[j]:g} and "
                f"high is {high[j]:g}."
            )
        mean, root = np.where(low < high, 0, low), scales.per_unit * (low < high)
        return CoefficientPrior(mean, root, bounds=np.array([low, high]))

    def _marginals(self, scales: Scales) -> CoefficientPrior:
        """Towards an infinite bound, a wide Normal stands in for it."""
        prior = self._on(scales)
        assert prior.bounds is not None
        (low, high), (has_low, has_high) = prior.bounds, np.isfinite(prior.bounds)
        edge = np.select([has_low, has_high], [low, high], 0.0)
        wide, is_boxed = scales.wide * prior.root, has_low & has_high
        reach = np.where(has_high, -1, 1) * (wide + np.abs(edge))
        scale = np.where(is_boxed, np.where(is_boxed, high, 0) - edge, reach)
        support = np.select([is_boxed, has_low | has_high], [UNIT, POSITIVE], REAL)
        words = [uniform_in_words(*ends) for ends in prior.bounds.T]
        return CoefficientPrior.of_marginals(edge, scale, math.inf, support, wide, words, is_boxed)


@stored("prior/flat")
@dataclass(frozen=True, eq=False, repr=False)
class Flat(Prior, ScalePrior):
    """No preference. Improper, so the model has no evidence. As `noise=`, it is flat on σ."""

    _in_data_units = _reference_levels = True

    def _on(self, scales: Scales) -> CoefficientPrior:
        return Uniform()._on(scales)

    def _marginals(self, scales: Scales) -> CoefficientPrior:
        return Uniform()._marginals(scales)

    def _log_density(self, sigma: Array, xp: ModuleType) -> Array:
        return xp.zeros_like(sigma)

    def _quantile(self, q: np.ndarray) -> NoReturn:
        raise ValueError("noise=Flat() is improper, so it can't be drawn from. Use HalfCauchy.")


def uniform_in_words(low: float, high: float) -> str:
    return "Flat" if (low, high) == (-math.inf, math.inf) else f"Uniform({low:.4g}, {high:.4g})"
