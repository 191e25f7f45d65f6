"""The whole prior of a linear model: weights, intercept and noise."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from credibly.model.linear.scales import Scales
from credibly.model.linear.shrunk import ShrunkWeights
from credibly.model.linear.weights import (
    BoundedWeights,
    GaussianWeights,
    HierarchicalWeights,
    Weights,
)
from credibly.model.priors import (
    ARD,
    Flat,
    Hierarchical,
    Horseshoe,
    InverseGamma,
    NoisePrior,
    Normal,
    NormalInverseGamma,
    Uniform,
    noise_log_density,
    noise_quantile,
)
from credibly.storage.state import stored

WEIGHT_PRIORS: dict[type, Callable[[Any, Scales], Weights]] = {
    Normal: GaussianWeights.of,
    NormalInverseGamma: GaussianWeights.of,
    Flat: BoundedWeights.of,
    Uniform: BoundedWeights.of,
    Hierarchical: HierarchicalWeights.of,
    ARD: ShrunkWeights.of,
    Horseshoe: ShrunkWeights.of,
}

# All but flat on log σ, down to what float64 can resolve. A larger shape narrows the intervals
# of small tables, and a larger scale widens those of precise ones.
VAGUE_SHAPE = 1e-3
VAGUE_SCALE = 1e-27


class ImproperError(ValueError):
    """The posterior can't be normalised: the data don't bound what the prior leaves free."""


@stored("intercept_prior")
@dataclass(frozen=True)
class Intercept:
    """N(mean, scale²) within bounds; flat if `scale` is infinite."""

    mean: float = 0.0
    scale: float = math.inf
    low: float = -math.inf
    high: float = math.inf
    at_zero: bool = False  # whether it is about η at x = 0, rather than at the column means

    @property
    def bounded(self) -> bool:
        return math.isfinite(self.low) or math.isfinite(self.high)

    @property
    def proper(self) -> bool:
        return math.isfinite(min(self.scale, self.high - self.low))

    def describe(self) -> str:
        name = "intercept" if self.at_zero else "value at the column means"
        if math.isfinite(self.scale):
            return f"{name} ~ Normal(mean {self.mean:.4g}, sd {self.scale:.4g})"
        return (
            f"intercept ~ {f'Uniform({self.low:.4g}, {self.high:.4g})' if self.bounded else 'Flat'}"
        )


@stored("linear_prior")
@dataclass(frozen=True)
class LinearPrior:
    scales: Scales
    weights: Weights
    intercept: Intercept | None
    noise: float | NoisePrior | None  # a known sd, a prior, or None for classes and counts

    @classmethod
    def of(
        cls, scales: Scales, prior: Any, intercept_prior: Any, fit_intercept: bool, noise: Any
    ) -> "LinearPrior":
        """From an estimator's arguments, which `check_priors` has passed."""
        prior = Hierarchical() if prior is None else prior
        if isinstance(prior, NormalInverseGamma):
            noise = InverseGamma(prior.shape, prior.scale)
        elif isinstance(noise, Real):
            noise = float(noise)
        elif noise is None and scales.has_noise:
            noise = InverseGamma(VAGUE_SHAPE, VAGUE_SCALE * scales.target_scale**2)
        intercept = _intercept(intercept_prior, prior, scales) if fit_intercept else None
        return cls(scales, WEIGHT_PRIORS[type(prior)](prior, scales), intercept, noise)

    @property
    def proper(self) -> bool:
        flat_intercept = self.intercept is not None and not self.intercept.proper
        return self.weights.proper and not flat_intercept and not isinstance(self.noise, Flat)

    def describe(self) -> tuple[str, ...]:
        lines = self.weights.describe(self.scales)
        if self.intercept:
            lines.append(self.intercept.describe())
        match self.noise:
            case float(sd):
                lines.append(f"noise σ = {sd:.4g}, known")
            case InverseGamma(shape, scale):
                lines.append(f"noise σ² ~ InverseGamma(shape {shape:.4g}, scale {scale:.4g})")
            case None:
                pass
            case other:
                lines.append(f"noise σ ~ {other!r}")
        return tuple(lines)

    def draw(
        self, size: int, outputs: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Draws of the level (size, outputs), the weights (size, outputs, p) and σ (size,)."""
        if not self.proper:
            raise ValueError(
                "An improper prior (Flat, or Uniform without both bounds) can't be drawn from. "
                "Use Normal, Hierarchical or finite bounds."
            )
        sigma = self._draw_noise(size, rng)
        # Without noise, learnt scales are relative to the target's.
        weights = self.weights.draw(
            np.where(sigma > 0, sigma, self.scales.target_scale), outputs, rng
        )
        if self.intercept is None:
            return np.zeros((size, outputs)), weights, sigma
        if self.intercept.bounded:
            level = rng.uniform(self.intercept.low, self.intercept.high, (size, outputs))
        else:
            level = rng.normal(self.intercept.mean, self.intercept.scale, (size, outputs))
        return (
            level + (weights @ self.scales.centre if self.intercept.at_zero else 0),
            weights,
            sigma,
        )

    def _draw_noise(self, size: int, rng: np.random.Generator) -> np.ndarray:
        if self.noise is None or isinstance(self.noise, float | Flat):
            return np.full(size, self.noise if isinstance(self.noise, float) else 1.0)
        if self.noise != InverseGamma(VAGUE_SHAPE, VAGUE_SCALE * self.scales.target_scale**2):
            return noise_quantile(self.noise, rng.random(size))
        # Most of the vague prior lies beyond what float64 holds. Its draws stop at "wide".
        sigma = np.geomspace(math.sqrt(self.noise.scale) / 10, self.scales.wide, 2000)
        mass = np.cumsum(np.exp(noise_log_density(self.noise, sigma)) * sigma)
        return np.interp(rng.random(size) * mass[-1], mass, sigma)


def check_priors(
    prior: Any, intercept_prior: Any, fit_intercept: bool, noise: Any, has_noise: bool
) -> None:
    """Refuse arguments that are not priors, or that contradict each other."""
    if prior is not None and type(prior) not in WEIGHT_PRIORS:
        choices = ", ".join(f"{kind.__name__}(…)" for kind in WEIGHT_PRIORS)
        raise ValueError(f"prior must be one of {choices}; got {prior!r}.")
    if intercept_prior is not None:
        if not fit_intercept:
            raise ValueError("intercept_prior needs fit_intercept=True.")
        if not isinstance(intercept_prior, Normal | Flat | Uniform):
            raise ValueError(
                f"intercept_prior must be Normal, Flat or Uniform; got {intercept_prior!r}."
            )
    known = isinstance(noise, Real) and 0 <= float(noise) < math.inf
    if not (noise is None or known or isinstance(noise, NoisePrior)):
        raise ValueError(
            "noise must be a known sd (0 or more), or HalfNormal, HalfCauchy, InverseGamma or "
            f"Flat; got {noise!r}."
        )
    if isinstance(prior, NormalInverseGamma) and noise is not None:
        raise ValueError("NormalInverseGamma covers the noise: leave noise out, or use Normal.")
    if not has_noise and (noise is not None or isinstance(prior, NormalInverseGamma)):
        raise ValueError(
            "Classes and counts have no noise scale: leave noise out, and use Normal in place of "
            "NormalInverseGamma."
        )


def _intercept(given: Any, prior: Any, scales: Scales) -> Intercept:
    if given is None and not isinstance(prior, Flat):
        return Intercept(scales.target_centre, scales.wide)
    if isinstance(given, Uniform):
        return Intercept(low=_one(given.low), high=_one(given.high), at_zero=True)
    if not isinstance(given, Normal):
        return Intercept()
    scale = scales.wide if given.scale is None else _one(given.scale)
    scale = scale if given.covariance is None else math.sqrt(_one(given.covariance))
    if scale == 0:
        raise ValueError("To fix the intercept, subtract it from y and set fit_intercept=False.")
    return Intercept(_one(given.mean), scale, at_zero=True)


def _one(number: Any) -> float:
    if isinstance(number, dict) or np.size(number) != 1:
        raise ValueError(f"intercept_prior takes single numbers; got {number!r}.")
    return float(np.ravel(number)[0])
