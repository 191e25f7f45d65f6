"""Gaussian priors: fixed, or with one learnt scale."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from credibly.model.priors.base import WIDE_LOGITS, Prior, Scales
from credibly.model.priors.coefficients import CoefficientPrior
from credibly.model.priors.marginals import REAL
from credibly.model.priors.scale import HalfCauchy, HalfNormal
from credibly.model.value import Numbers
from credibly.storage.state import stored

LOGIT_SCALE = 2.5  # about the largest effect of one sd that is plausible on a logit


@stored("prior/normal")
@dataclass(frozen=True, eq=False, repr=False)
class Normal(Prior):
    """A fixed Gaussian, w ~ N(mean, scale²) or N(mean, covariance).

    In a linear model it is in the data's own units, and without `scale` or `covariance` it is
    wide, in proportion to the data. Coefficients that its dicts leave out keep the default prior.
    In a network it is on the standardised inputs, unless `standardize=False`, and without `scale`
    a weight has the sd 1/√(inputs of its layer).
    """

    mean: Numbers = 0
    scale: Numbers = None
    covariance: Numbers = None

    _in_data_units = True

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

    @property
    def _only_for(self) -> list[str]:
        """The names in its dicts, if it says nothing of the other coefficients."""
        if self.covariance is not None or not isinstance(self.scale, dict | None):
            return []
        if isinstance(self.mean, dict):
            return [*self.mean, *(self.scale or ())]
        return [] if np.any(self.mean) else list(self.scale or ())

    def _on(self, scales: Scales) -> CoefficientPrior:
        wide = scales.wide * scales.per_unit
        if self.covariance is None:
            root = scales.per_column(self.scale, wide, "Normal's scale")
        else:
            root = _root(self.covariance, scales, wide, "Normal's covariance")
        return CoefficientPrior(scales.per_column(self.mean, 0, "Normal's mean"), root)

    def _marginals(self, scales: Scales) -> CoefficientPrior:
        mean, sd = (prior := self._on(scales)).mean, prior.root
        words = [f"Normal(mean {m:.4g}, sd {s:.4g})" for m, s in zip(mean, sd, strict=True)]
        return CoefficientPrior.of_marginals(mean, sd, math.inf, REAL, math.inf, words)


@stored("prior/normal_for_all")
@dataclass(frozen=True, eq=False, repr=False)
class NormalForAll(Normal):
    """One that is wide for the coefficients that it does not name, as some saved models' is."""

    @property
    def _only_for(self) -> list[str]:
        return []

    def __repr__(self) -> str:
        return repr(Normal(self.mean, self.scale))


@stored("prior/normal_inverse_gamma")
@dataclass(frozen=True, eq=False, repr=False)
class NormalInverseGamma(Prior):
    """w | σ² ~ N(mean, σ²·covariance) and σ² ~ InvGamma(shape, scale): covers the noise too."""

    mean: Numbers
    covariance: Numbers
    shape: float
    scale: float

    _in_data_units = True

    def __post_init__(self) -> None:
        self._keep("mean")
        self._keep("covariance", least=_least(self.covariance))
        self._require_positive("shape", "scale")

    def _on(self, scales: Scales) -> CoefficientPrior:
        wide = scales.wide * scales.per_unit / scales.target_scale
        root = _root(self.covariance, scales, wide, "NormalInverseGamma's covariance")
        mean = scales.per_column(self.mean, 0, "NormalInverseGamma's mean")
        return CoefficientPrior(mean, root, relative=True)


@stored("prior/weak")
@dataclass(frozen=True, eq=False, repr=False)
class Weak(Prior):
    """Independent Normals with the sd scale·u/step(x), never learnt: the default with a formula.

    step(x) is how far a column typically moves while the others stay fixed. Under an identity link
    it is the sd that they leave it, and u is sd(y). Under any other u is 1, and the step goes by
    the typical difference between two rows that differ, so an indicator's is 1 however rare it is.

    A category's first level is the reference. In a formula, an interaction or a power counts net of
    the simpler terms of its columns, so that the prior does not depend on where they are 0.
    """

    scale: float = 2.5

    _reference_levels = True

    def __post_init__(self) -> None:
        self._require_positive("scale")

    def _on(self, scales: Scales) -> CoefficientPrior:
        step = scales.step
        sd = np.divide(self.scale * scales.target_scale, step, out=0 * step, where=step > 0)
        return CoefficientPrior(0 * sd, sd)


@stored("prior/hierarchical")
@dataclass(frozen=True, eq=False, repr=False)
class Hierarchical(Prior):
    """Gaussian on standardised columns, with a learnt scale: ridge regression that tunes itself.

    A linear model has one scale τ, which is half-Cauchy where the family has a noise scale and
    half-normal otherwise. A network has a log-normal scale for each layer. Under "map" and
    "laplace" the scales are set by the evidence, and otherwise integrated out.
    """

    def _on(self, scales: Scales) -> CoefficientPrior:
        return ridge(scales.per_unit, scales.has_noise)


def ridge(per_unit: np.ndarray, has_noise: bool) -> CoefficientPrior:
    # Where the data can't bound coefficients of classes or counts, they take the prior's tail, so
    # that is light. It narrows with many columns, so that their sum is no more than wide.
    light = HalfNormal(min(LOGIT_SCALE, WIDE_LOGITS / math.sqrt(np.count_nonzero(per_unit) or 1)))
    scale = HalfCauchy(1.0) if has_noise else light
    return CoefficientPrior(0 * per_unit, per_unit, relative=True, scale=scale)


def _least(covariance: Any) -> float:
    """Variances can't be negative, but a matrix's other entries can."""
    return -math.inf if _is_matrix(covariance) else 0


def _is_matrix(covariance: Any) -> bool:
    return np.ndim(list(covariance.values()) if isinstance(covariance, dict) else covariance) == 2


def _root(covariance: Any, scales: Scales, default_sd: np.ndarray, what: str) -> np.ndarray:
    """The square root of variances, of a matrix, or of a table that is kept as columns by name."""
    if not _is_matrix(covariance):
        return np.sqrt(scales.per_column(covariance, default_sd**2, what))
    names = scales.shown_names
    if isinstance(covariance, dict):
        given = list(covariance)
        if set(given) != set(names):
            raise ValueError(f"A covariance table must have the names {names}; got {given}.")
        order = [given.index(name) for name in names]
        covariance = np.array(list(covariance.values()))[np.ix_(order, order)]
    if covariance.shape != (len(names),) * 2:
        raise ValueError(
            f"{what} has the shape {covariance.shape}, but the model has {len(names)} "
            "coefficients. The intercept is not among them: it has its own intercept_prior."
        )
    sd = np.sqrt(np.abs(np.diag(covariance)))
    divisor = np.where(sd > 0, sd, 1)
    correlation = covariance / np.outer(divisor, divisor)
    values, vectors = np.linalg.eigh(correlation)
    if np.abs(correlation - correlation.T).max() > 1e-6 or values[0] < -1e-9 * len(names):
        raise ValueError(f"{what} must be symmetric and positive semi-definite.")
    root = np.zeros((len(scales.names),) * 2)
    root[np.ix_(scales.shown, scales.shown)] = sd[:, None] * vectors * np.sqrt(values.clip(0))
    return root
