"""Priors on a scale: that of the noise, or a learnt one of some coefficients."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from numbers import Real
from types import ModuleType
from typing import Any

import numpy as np
from scipy.special import gammainccinv, gammaln, ndtri

from credibly.model.parameters import Array
from credibly.model.value import Value
from credibly.storage.state import stored


class ScalePrior(Value, ABC):
    @abstractmethod
    def _log_density(self, sigma: Array, xp: ModuleType) -> Array: ...

    @abstractmethod
    def _quantile(self, q: np.ndarray) -> np.ndarray: ...


def in_words(prior: "HalfNormal | HalfCauchy") -> str:
    return f"{type(prior).__name__}({prior.scale:.4g})"


def scale_log_density(prior: ScalePrior, sigma: Array, xp: ModuleType = np) -> Array:
    """The log density of σ (not of σ² or log σ), for NumPy or JAX arrays."""
    return prior._log_density(sigma, xp)


def log_scale_log_density(prior: ScalePrior, log_sigma: np.ndarray) -> np.ndarray:
    """The log density of log σ."""
    return prior._log_density(np.exp(log_sigma), np) + log_sigma


def scale_quantile(prior: ScalePrior, q: np.ndarray) -> np.ndarray:
    return prior._quantile(q)


@stored("prior/half_normal")
@dataclass(frozen=True, eq=False, repr=False)
class HalfNormal(ScalePrior):
    """A prior on the noise: σ ~ N⁺(0, scale²)."""

    scale: float

    def __post_init__(self) -> None:
        self._require_positive("scale")

    def _log_density(self, sigma: Array, xp: ModuleType) -> Array:
        return math.log(math.sqrt(2 / math.pi) / self.scale) - 0.5 * (sigma / self.scale) ** 2

    def _quantile(self, q: np.ndarray) -> np.ndarray:
        return self.scale * ndtri(0.5 + q / 2)


@stored("prior/half_cauchy")
@dataclass(frozen=True, eq=False, repr=False)
class HalfCauchy(ScalePrior):
    """A prior on the noise: σ ~ C⁺(0, scale)."""

    scale: float

    def __post_init__(self) -> None:
        self._require_positive("scale")

    def _log_density(self, sigma: Array, xp: ModuleType) -> Array:
        return math.log(2 / math.pi / self.scale) - xp.log1p((sigma / self.scale) ** 2)

    def _quantile(self, q: np.ndarray) -> np.ndarray:
        return self.scale * np.tan(q * math.pi / 2)


@stored("prior/inverse_gamma")
@dataclass(frozen=True, eq=False, repr=False)
class InverseGamma(ScalePrior):
    """A prior on the noise: σ² ~ InvGamma(shape, scale)."""

    shape: float
    scale: float

    def __post_init__(self) -> None:
        self._require_positive("shape", "scale")

    def _log_density(self, sigma: Array, xp: ModuleType) -> Array:
        constant = math.log(2) + self.shape * math.log(self.scale) - float(gammaln(self.shape))
        return constant - (2 * self.shape + 1) * xp.log(sigma) - self.scale / sigma**2

    def _quantile(self, q: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore", over="ignore"):
            return np.sqrt(self.scale / gammainccinv(self.shape, q))


def check_noise(noise: Any) -> None:
    known = isinstance(noise, Real) and 0 <= float(noise) < math.inf
    if not (noise is None or known or isinstance(noise, ScalePrior)):
        raise ValueError(
            "noise must be a known sd, finite and not negative, or HalfNormal, HalfCauchy, "
            f"InverseGamma or Flat; got {noise!r}."
        )


def scaled(prior: HalfNormal | HalfCauchy, factor: float) -> HalfNormal | HalfCauchy:
    return replace(prior, scale=prior.scale * factor)
