"""Priors with a scale for each coefficient."""

import math
from dataclasses import dataclass
from typing import Any

from credibly.model.priors.base import Prior, Scales
from credibly.model.priors.coefficients import CoefficientPrior, LocalScales
from credibly.model.priors.gaussian import LOGIT_SCALE, Normal
from credibly.model.priors.scale import HalfCauchy
from credibly.storage.state import stored


@stored("prior/horseshoe")
@dataclass(frozen=True, eq=False, repr=False)
class Horseshoe(Prior):
    """Most weights are near zero, and a few are large (Piironen & Vehtari 2017).

    With v = τ²λⱼ², λⱼ ~ C⁺(1) and τ ~ C⁺(global_scale), a standardised weight has the sd
    σ·√(c²v/(c² + v)) for the slab c = `slab_scale`, or σ·√v with `slab_scale=None`.
    `expected_nonzero`, a guess at how many columns matter, is another way to set `global_scale`.
    Columns not named in `columns` get a wide Normal. In a network, λⱼ is shared by all the weights
    that leave input j, and σ is 1.
    """

    expected_nonzero: float | None = None
    global_scale: float | None = None
    slab_scale: float | str | None = "auto"
    columns: Any = None

    _local_scales = True

    def __post_init__(self) -> None:
        if self.expected_nonzero is not None and self.global_scale is not None:
            raise ValueError("Give Horseshoe expected_nonzero or global_scale, not both.")
        numbers = ["expected_nonzero", "global_scale"]
        if self.slab_scale != "auto":
            numbers.append("slab_scale")
        self._require_positive(*(name for name in numbers if getattr(self, name) is not None))
        if self.columns is not None:
            columns = (self.columns,) if isinstance(self.columns, str) else tuple(self.columns)
            object.__setattr__(self, "columns", columns)

    def _on(self, scales: Scales) -> CoefficientPrior:
        shrunk = scales.unit > 0
        if self.columns is not None:
            shrunk &= scales.named(self.columns, "Horseshoe's columns")
        if not (count := int(shrunk.sum())):
            return Normal()._on(scales)
        # Where the data can't bound a coefficient of classes or counts, it takes the prior's tail,
        # and a Cauchy tail would leave it without a mean.
        slab = None if scales.has_noise else LOGIT_SCALE
        slab = slab if isinstance(self.slab_scale, str) else self.slab_scale
        scale = HalfCauchy(self._global_scale(count, scales.rows, min(scales.rows / 10, 10)))
        local = LocalScales(shrunk, slab, scales.wide)
        return CoefficientPrior(0 * scales.unit, scales.per_unit, True, scale, local)

    def _global_scale(self, columns: int, rows: float, most_expected: float) -> float:
        """The τ at which the expected columns escape shrinkage, on average: p₀/(p − p₀)/√n."""
        if self.global_scale is not None:
            return float(self.global_scale)
        expected = self.expected_nonzero or min(columns / 2, most_expected)
        if expected >= columns:
            raise ValueError(
                f"Horseshoe's expected_nonzero, {expected:g}, must be less than the {columns} "
                "columns that it shrinks. If all of them matter, use Hierarchical()."
            )
        return expected / (columns - expected) / math.sqrt(rows)


@stored("prior/ard")
@dataclass(frozen=True, eq=False, repr=False)
class ARD(Prior):
    """Automatic relevance determination (Neal 1996): each input has a scale of its own, which is
    learnt with the weights. Unlike `Horseshoe`, it makes no guess at how many inputs matter."""

    _local_scales = True

    def _on(self, scales: Scales) -> CoefficientPrior:
        return Horseshoe(global_scale=1 / math.sqrt((scales.unit > 0).sum() or 1))._on(scales)
