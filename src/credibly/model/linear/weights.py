"""Priors on a linear model's weights: fixed Gaussians, bounds, and one learnt scale."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from credibly.model.linear.scales import Scales
from credibly.model.priors import Flat, Hierarchical, Normal, NormalInverseGamma, Uniform
from credibly.storage.state import stored


class Weights(ABC):
    """A prior on w, in the user's units. Subclasses are frozen `@stored` dataclasses."""

    @property
    def proper(self) -> bool:
        return True

    @abstractmethod
    def draw(self, sigma: np.ndarray, outputs: int, rng: np.random.Generator) -> np.ndarray:
        """(size, outputs, p) draws, given (size,) noise scales: ones, where there is no noise."""

    @abstractmethod
    def describe(self, scales: Scales) -> list[str]:
        """The prior in words, a line for each statement."""


@stored("gaussian_weights")
@dataclass(frozen=True)
class GaussianWeights(Weights):
    """w = mean + root·z with z standard normal; the second part times σ if `relative`."""

    mean: np.ndarray
    root: np.ndarray  # (p,) sds, or a (p, p) square root of the covariance
    relative: bool

    @classmethod
    def of(cls, prior: Normal | NormalInverseGamma, scales: Scales) -> "GaussianWeights":
        label, relative = f"{type(prior).__name__}'s", isinstance(prior, NormalInverseGamma)
        wide = scales.wide * scales.per_unit / (scales.target_scale if relative else 1)
        covariance = _in_order(prior.covariance, scales)
        if np.ndim(covariance) == 2:
            root = _covariance_root(covariance, scales.shown, f"{label} covariance")
        elif isinstance(prior, Normal) and prior.covariance is None:
            root = scales.per_column(prior.scale, wide, f"{label} scale")
        else:
            root = np.sqrt(scales.per_column(prior.covariance, wide**2, f"{label} covariance"))
        return cls(scales.per_column(prior.mean, 0, f"{label} mean"), root, relative)

    def draw(self, sigma: np.ndarray, outputs: int, rng: np.random.Generator) -> np.ndarray:
        z = rng.standard_normal((len(sigma), outputs, len(self.mean)))
        deviation = z * self.root if self.root.ndim == 1 else z @ self.root.T
        return self.mean + deviation * (sigma[:, None, None] if self.relative else 1)

    def describe(self, scales: Scales) -> list[str]:
        sd = self.root if self.root.ndim == 1 else np.linalg.norm(self.root, axis=1)
        times = "·σ" if self.relative else ""
        lines = _by_column(scales, f"Normal(mean {{:.4g}}, sd {{:.4g}}{times})", self.mean, sd)
        return lines + ["weights are correlated as the covariance says"] * (self.root.ndim == 2)


@stored("bounded_weights")
@dataclass(frozen=True)
class BoundedWeights(Weights):
    """Uniform within closed bounds. `Flat` has none; equal bounds hold a weight fixed."""

    low: np.ndarray
    high: np.ndarray

    @classmethod
    def of(cls, prior: Flat | Uniform, scales: Scales) -> "BoundedWeights":
        bounds = prior if isinstance(prior, Uniform) else Uniform()
        low = scales.per_column(bounds.low, -np.inf, "Uniform's low")
        high = scales.per_column(bounds.high, np.inf, "Uniform's high")
        for j in np.flatnonzero((low > high) | (low == np.inf) | (high == -np.inf))[:1]:
            raise ValueError(
                f"Uniform leaves no room for {scales.names[j]!r}: low is {low[j]:g} and "
                f"high is {high[j]:g}."
            )
        return cls(low, high)

    @property
    def proper(self) -> bool:
        return bool(np.isfinite(self.high - self.low).all())

    @property
    def free(self) -> np.ndarray:
        return self.low < self.high

    @property
    def flat(self) -> bool:
        """Whether each weight is either fixed or without any bound."""
        return bool((np.isinf(self.low) & np.isinf(self.high))[self.free].all())

    def draw(self, sigma: np.ndarray, outputs: int, rng: np.random.Generator) -> np.ndarray:
        return rng.uniform(self.low, self.high, (len(sigma), outputs, len(self.low)))

    def describe(self, scales: Scales) -> list[str]:
        lines = _by_column(scales, "Uniform({:.4g}, {:.4g})", self.low, self.high)
        return [line.replace("Uniform(-inf, inf)", "Flat") for line in lines]


@stored("hierarchical_weights")
@dataclass(frozen=True)
class HierarchicalWeights(Weights):
    """w = σ·τ·per_unit·z, with one learnt τ.

    With a noise scale, τ ~ C⁺(1). Classes and counts have σ = 1, and where the data can't bound
    the weights they take the prior's tail, so there τ ~ N⁺(0, `light_scale`²). That scale falls
    with many columns, so that their sum is no more than wide.
    """

    per_unit: np.ndarray
    light_scale: float | None

    @classmethod
    def of(cls, prior: Hierarchical, scales: Scales) -> "HierarchicalWeights":
        columns = max(int(np.count_nonzero(scales.per_unit)), 1)
        light_scale = min(2.5, scales.wide / columns**0.5)
        return cls(scales.per_unit, None if scales.has_noise else light_scale)

    def scale_log_prior(self, log_tau: Any) -> Any:
        """The log density of log τ."""
        if self.light_scale is None:
            return np.log(2 / np.pi) + log_tau - np.logaddexp(0, 2 * log_tau)
        ratio = log_tau - np.log(self.light_scale)
        return 0.5 * np.log(2 / np.pi) + ratio - 0.5 * np.exp(2 * ratio)

    def draw(self, sigma: np.ndarray, outputs: int, rng: np.random.Generator) -> np.ndarray:
        size = len(sigma)
        tau = (
            self.light_scale * rng.normal(size=size)
            if self.light_scale
            else rng.standard_cauchy(size)
        )
        z = rng.standard_normal((size, outputs, len(self.per_unit)))
        return (sigma * np.abs(tau))[:, None, None] * self.per_unit * z

    def describe(self, scales: Scales) -> list[str]:
        if self.light_scale is None:
            return ["standardised weights ~ Normal(0, sd σ·τ), with τ ~ HalfCauchy(1)"]
        return [
            f"standardised weights ~ Normal(0, sd τ), with τ ~ HalfNormal({self.light_scale:.3g})"
        ]


def _in_order(covariance: Any, scales: Scales) -> Any:
    """A covariance table, which is kept as columns by name, as a matrix."""
    if not isinstance(covariance, dict) or np.ndim(list(covariance.values())) < 2:
        return covariance
    given, names = list(covariance), np.array(scales.names)[scales.shown].tolist()
    if set(given) != set(names):
        raise ValueError(f"A covariance table must have the names {names}; got {given}.")
    order = [given.index(name) for name in names]
    return np.array(list(covariance.values()))[np.ix_(order, order)]


def _covariance_root(covariance: np.ndarray, shown: np.ndarray, what: str) -> np.ndarray:
    size = int(shown.sum())
    if covariance.shape != (size, size):
        raise ValueError(
            f"{what} has the shape {covariance.shape}, but the model has {size} coefficients. "
            "The intercept is not among them: it has its own intercept_prior."
        )
    sd = np.sqrt(np.abs(np.diag(covariance)))
    divisor = np.where(sd > 0, sd, 1)
    correlation = covariance / np.outer(divisor, divisor)
    values, vectors = np.linalg.eigh(correlation)
    if np.abs(correlation - correlation.T).max() > 1e-6 or values[0] < -1e-9 * size:
        raise ValueError(f"{what} must be symmetric and positive semi-definite.")
    root = np.zeros((len(shown), len(shown)))
    root[np.ix_(shown, shown)] = sd[:, None] * vectors * np.sqrt(values.clip(0))
    return root


def _by_column(scales: Scales, form: str, *numbers: np.ndarray, most: int = 12) -> list[str]:
    shown = np.flatnonzero(scales.shown)
    texts = [form.format(*(values[j] for values in numbers)) for j in shown]
    if len(set(texts)) == 1 and len(texts) > 1:
        return [f"each weight ~ {texts[0]}"]
    lines = [f"{scales.names[j]} ~ {text}" for j, text in zip(shown[:most], texts, strict=False)]
    return lines + [f"and so on, for {len(texts) - most:,} more"] * (len(texts) > most)
