"""Priors with a scale for each weight: the horseshoe and ARD."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from credibly.model.linear.scales import Scales
from credibly.model.linear.weights import GaussianWeights, Weights
from credibly.model.priors import ARD, Horseshoe, Normal
from credibly.storage.state import stored

# Where rows can't bound a weight of classes or counts, it takes the prior's tail. A Cauchy tail
# would leave it without a mean.
LOGIT_SLAB = 2.5


@stored("shrunk_weights")
@dataclass(frozen=True)
class ShrunkWeights(Weights):
    """w = σ·per_unit·z/√(1/(τλ)² + 1/slab²), with λ ~ C⁺(1) for each weight and one τ ~
    C⁺(global_scale). Columns that are not `shrunk` have w = wide·per_unit·z instead."""

    per_unit: np.ndarray
    shrunk: np.ndarray
    global_scale: float
    slab: float | None
    wide: float

    @classmethod
    def of(cls, prior: Horseshoe | ARD, scales: Scales) -> Weights:
        shrunk, slab = scales.per_unit > 0, None if scales.has_noise else LOGIT_SLAB
        if isinstance(prior, Horseshoe) and prior.columns is not None:
            shrunk &= scales.named(prior.columns, "Horseshoe's columns")
        count = int(shrunk.sum())
        if not count:
            return GaussianWeights.of(Normal(), scales)
        if isinstance(prior, ARD):
            return cls(scales.per_unit, shrunk, count**-0.5, slab, scales.wide)
        slab = slab if isinstance(prior.slab_scale, str) else prior.slab_scale
        scale = prior.global_scale or _global_scale(prior.expected_nonzero, count, scales.rows)
        return cls(scales.per_unit, shrunk, float(scale), slab, scales.wide)

    def scale_log_prior(self, log_tau: Any) -> Any:
        """The log density of log τ."""
        ratio = log_tau - math.log(self.global_scale)
        return math.log(2 / math.pi) - np.logaddexp(ratio, -ratio)

    def draw(self, sigma: np.ndarray, outputs: int, rng: np.random.Generator) -> np.ndarray:
        shape = (len(sigma), outputs, len(self.per_unit))
        tau = self.global_scale * rng.standard_cauchy((len(sigma), 1, 1))
        precision = (tau * rng.standard_cauchy(shape)) ** -2 + (self.slab or math.inf) ** -2
        sd = np.where(self.shrunk, sigma[:, None, None] / np.sqrt(precision), self.wide)
        return sd * self.per_unit * rng.standard_normal(shape)

    def describe(self, scales: Scales) -> list[str]:
        noise = "σ·" if scales.has_noise else ""
        sd = "τ·λ" if self.slab is None else f"c·τ·λ/√(c² + τ²λ²), c = {self.slab:.4g}"
        lines = [
            f"standardised weights ~ Normal(0, sd {noise}{sd}), with λ ~ HalfCauchy(1) for each "
            f"and τ ~ HalfCauchy({self.global_scale:.3g})"
        ]
        others = [scales.names[j] for j in np.flatnonzero(~self.shrunk & (self.per_unit > 0))]
        if others:
            listed = ", ".join(others[:12]) + (", …" if len(others) > 12 else "")
            lines.append(f"but for {listed} ~ Normal(0, sd {self.wide:.4g})")
        return lines


def _global_scale(expected: float | None, columns: int, rows: float) -> float:
    """Piironen & Vehtari (2017): the τ at which `expected` columns escape shrinkage, on average."""
    expected = expected or min(columns / 2, rows / 10, 10)
    if expected >= columns:
        raise ValueError(
            f"Horseshoe's expected_nonzero, {expected:g}, must be less than the {columns} columns "
            "that it shrinks. If all of them matter, use Hierarchical()."
        )
    return expected / (columns - expected) / math.sqrt(rows)
