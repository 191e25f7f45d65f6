"""Priors on weights and on the noise, as small frozen values.

A prior's numbers are scalars, arrays in the order of `coef_names_`, or dicts keyed by those
names or by source column.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import gammainccinv, gammaln, ndtri

from credibly.model.value import Value
from credibly.storage.state import stored

Numbers = Any  # a scalar, an array, or a dict by name


@stored("normal")
@dataclass(frozen=True, eq=False, repr=False)
class Normal(Value):
    """A fixed Gaussian, w ~ N(mean, scale²) or N(mean, covariance), in the data's own units.

    Without `scale` or `covariance` it is wide, in proportion to the data.
    """

    mean: Numbers = 0
    scale: Numbers = None
    covariance: Numbers = None

    def __post_init__(self) -> None:
        if self.scale is not None and self.covariance is not None:
            raise ValueError("Give Normal a scale or a covariance, not both.")
        self._keep("mean")
        self._keep("scale", least=0)
        self._keep("covariance", least=_least(self.covariance))

    @classmethod
    def from_penalty(cls, lam: float) -> "Normal":
        """Variance 1/(2·lam): the prior whose mode minimises summed loss + lam·‖w‖²."""
        if not 0 < lam < math.inf:
            raise ValueError(f"lam must be positive; got {lam!r}. For no penalty, use Flat().")
        return cls(scale=math.sqrt(0.5 / lam))


@stored("normal_inverse_gamma")
@dataclass(frozen=True, eq=False, repr=False)
class NormalInverseGamma(Value):
    """w | σ² ~ N(mean, σ²·covariance) and σ² ~ InvGamma(shape, scale): covers the noise too."""

    mean: Numbers
    covariance: Numbers
    shape: float
    scale: float

    def __post_init__(self) -> None:
        self._keep("mean")
        self._keep("covariance", least=_least(self.covariance))
        self._require_positive("shape", "scale")


@stored("flat")
@dataclass(frozen=True, eq=False, repr=False)
class Flat(Value):
    """No preference. Improper, so the model has no evidence. As `noise=`, it is flat on σ."""

    def _log_density(self, sigma: Any, xp: Any = np) -> Any:
        return xp.zeros_like(sigma)


@stored("uniform")
@dataclass(frozen=True, eq=False, repr=False)
class Uniform(Value):
    """No preference within closed bounds, which may be infinite. Names left out have none."""

    low: Numbers = -math.inf
    high: Numbers = math.inf

    def __post_init__(self) -> None:
        self._keep("low", finite=False)
        self._keep("high", finite=False)
        if isinstance(self.low, float) and isinstance(self.high, float) and self.low > self.high:
            raise ValueError(f"Uniform's low, {self.low:g}, is above its high, {self.high:g}.")


@stored("hierarchical")
@dataclass(frozen=True, eq=False, repr=False)
class Hierarchical(Value):
    """Gaussian on standardised columns, with one learnt scale (one a layer, in a network)."""


@stored("ard")
@dataclass(frozen=True, eq=False, repr=False)
class ARD(Value):
    """Gaussian on standardised columns, with a learnt scale for each input."""


@stored("horseshoe")
@dataclass(frozen=True, eq=False, repr=False)
class Horseshoe(Value):
    """Most weights are near zero, and a few are large (Piironen & Vehtari 2017).

    With v = τ²λⱼ², λⱼ ~ C⁺(1) and τ ~ C⁺(global_scale), a standardised weight has the sd
    σ·√(c²v/(c² + v)) for the slab c = `slab_scale`, or σ·√v with `slab_scale=None`.
    `expected_nonzero`, a guess at how many columns matter, is another way to set `global_scale`.
    Columns not named in `columns` get a wide Normal.
    """

    expected_nonzero: float | None = None
    global_scale: float | None = None
    slab_scale: float | str | None = "auto"
    columns: Any = None

    def __post_init__(self) -> None:
        if self.expected_nonzero is not None and self.global_scale is not None:
            raise ValueError("Give Horseshoe expected_nonzero or global_scale, not both.")
        for name in ("expected_nonzero", "global_scale", "slab_scale"):
            if getattr(self, name) is not None and (name, self.slab_scale) != (
                "slab_scale",
                "auto",
            ):
                self._require_positive(name)
        if self.columns is not None:
            columns = (self.columns,) if isinstance(self.columns, str) else tuple(self.columns)
            object.__setattr__(self, "columns", columns)


@stored("half_normal")
@dataclass(frozen=True, eq=False, repr=False)
class HalfNormal(Value):
    """A prior on the noise: σ ~ N⁺(0, scale²)."""

    scale: float

    def __post_init__(self) -> None:
        self._require_positive("scale")

    def _log_density(self, sigma: Any, xp: Any = np) -> Any:
        return math.log(math.sqrt(2 / math.pi) / self.scale) - 0.5 * (sigma / self.scale) ** 2

    def _quantile(self, q: np.ndarray) -> np.ndarray:
        return self.scale * ndtri(0.5 + q / 2)


@stored("half_cauchy")
@dataclass(frozen=True, eq=False, repr=False)
class HalfCauchy(Value):
    """A prior on the noise: σ ~ C⁺(0, scale)."""

    scale: float

    def __post_init__(self) -> None:
        self._require_positive("scale")

    def _log_density(self, sigma: Any, xp: Any = np) -> Any:
        return math.log(2 / math.pi / self.scale) - xp.log1p((sigma / self.scale) ** 2)

    def _quantile(self, q: np.ndarray) -> np.ndarray:
        return self.scale * np.tan(q * math.pi / 2)


@stored("inverse_gamma")
@dataclass(frozen=True, eq=False, repr=False)
class InverseGamma(Value):
    """A prior on the noise: σ² ~ InvGamma(shape, scale)."""

    shape: float
    scale: float

    def __post_init__(self) -> None:
        self._require_positive("shape", "scale")

    def _log_density(self, sigma: Any, xp: Any = np) -> Any:
        constant = math.log(2) + self.shape * math.log(self.scale) - float(gammaln(self.shape))
        return constant - (2 * self.shape + 1) * xp.log(sigma) - self.scale / sigma**2

    def _quantile(self, q: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore", over="ignore"):
            return np.sqrt(self.scale / gammainccinv(self.shape, q))


NoisePrior = HalfNormal | HalfCauchy | InverseGamma | Flat


def _least(covariance: Any) -> float:
    """Variances can't be negative, but a matrix's other entries can."""
    entries = list(covariance.values()) if isinstance(covariance, dict) else covariance
    return -math.inf if np.ndim(entries) == 2 else 0


def noise_log_density(prior: NoisePrior, sigma: Any, xp: Any = np) -> Any:
    """The log density of σ (not of σ² or log σ), for NumPy or JAX arrays."""
    return prior._log_density(sigma, xp)


def noise_quantile(prior: HalfNormal | HalfCauchy | InverseGamma, q: np.ndarray) -> np.ndarray:
    """The quantiles of σ."""
    return prior._quantile(q)
