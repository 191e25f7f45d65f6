"""`prior={name: prior}`: priors by the rows of `summary()`. What is not named keeps its default."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

import numpy as np
import scipy
from scipy import sparse

from credibly.matrices import Matrix
from credibly.model.by_name import named
from credibly.model.parameters import Array, Parameter
from credibly.model.priors.base import Prior, Scales
from credibly.model.priors.coefficients import CoefficientPrior
from credibly.model.priors.gaussian import Hierarchical, Normal
from credibly.model.priors.marginals import POSITIVE
from credibly.model.priors.scale import HalfCauchy, HalfNormal, in_words
from credibly.model.priors.student_t import StudentT
from credibly.model.priors.uniform import Flat, Uniform

FOR_COEFFICIENTS = Normal, StudentT, Uniform, Flat, HalfNormal, HalfCauchy


@dataclass(frozen=True, eq=False, repr=False)
class ByName(Prior):
    """The fixed effects of one predictor, of which some have a prior of their own."""

    default: Prior
    priors: Mapping[str, Any]  # by a coefficient's name, or by its table column's

    def __post_init__(self) -> None:
        for name, prior in self.priors.items():
            require_kind(name, prior, *FOR_COEFFICIENTS)
            if isinstance(prior, Normal) and prior.covariance is not None:
                raise ValueError(f"The prior of {name!r} takes a scale, not a covariance.")
        vars(self).update(
            _reference_levels=self.default._reference_levels,
            _has_two_scales=isinstance(self.default, Hierarchical),
        )

    @property
    def _must_be_sampled(self) -> bool:
        return not all(isinstance(prior, Normal) for prior in self.priors.values())

    def names_all(self, names: Sequence[str], sources: Sequence[str], shown: np.ndarray) -> bool:
        """Whether no coefficient is left to the default."""
        return bool(named(self.priors, names, sources, "prior")[shown].all())

    def _on(self, scales: Scales) -> CoefficientPrior:
        usual = self.default._on(scales)
        mean, root, marginals = usual.mean.copy(), usual.root.copy(), None
        left = scales.shown.copy()
        # Coefficients first, so that one's own name has the last word over its column's.
        for name in sorted(self.priors, key=lambda name: name not in scales.names):
            mask = named([name], scales.names, scales.sources, "prior")
            if not scales.shown[mask].any():
                raise ValueError(
                    f"prior names {name!r}, which is held fixed: it is no row of summary()."
                )
            mask, left = mask & left, left & ~mask
            stated = _marginals(self.priors[name], scales)
            assert stated.marginals is not None
            mean[mask], root[mask] = stated.mean[mask], stated.root[mask]
            chosen = stated.marginals.chosen(mask[stated.marginals.columns])
            marginals = chosen if marginals is None else marginals + chosen
        scale = usual.scale if root[left].any() else None
        prior = replace(usual, mean=mean, root=root, scale=scale, marginals=marginals)
        prior = replace(prior, relative=usual.relative and scale is not None)
        return _as_reported(prior, scales.shown & ~left, scales.net)


def require_kind(name: str, prior: Any, *kinds: type) -> Any:
    if not isinstance(prior, kinds):
        choices = " or ".join(", ".join(kind.__name__ for kind in kinds).rsplit(", ", 1))
        raise ValueError(f"The prior of {name!r} must be {choices}; got {prior!r}.")
    return prior


def _marginals(prior: Any, scales: Scales) -> CoefficientPrior:
    """That prior, on every column."""
    if isinstance(prior, Prior):
        return prior._marginals(scales)
    df, scale = math.inf if isinstance(prior, HalfNormal) else 1.0, prior.scale * scales.shown
    wide, words = scales.wide * scales.per_unit, [in_words(prior)] * len(scale)
    return CoefficientPrior.of_marginals(0.0 * scale, scale, df, POSITIVE, wide, words)


def _as_reported(prior: CoefficientPrior, is_named: np.ndarray, net: Matrix) -> CoefficientPrior:
    """The default is about terms net of their margins. A prior by name is about a coefficient as
    it is reported, in net·w."""
    identity = sparse.eye_array(len(is_named))
    stated = sparse.csr_array(identity + sparse.diags_array(1.0 * is_named) @ (net - identity))
    if not (stated - identity).count_nonzero():
        return prior
    both = scipy.sparse.linalg.spsolve_triangular(
        stated, np.column_stack([prior.mean, np.diag(prior.root)]), False
    )
    return replace(prior, mean=both[:, 0], root=both[:, 1:])


def shape_under(shape: Parameter, prior: Any) -> Parameter:
    """A family's parameter, under a prior on its own scale that is cut to its range."""
    with np.errstate(over="ignore"):
        low, high = shape.link.inverse(np.array([-math.inf, math.inf]), np)
    halves = (HalfNormal, HalfCauchy) if low >= 0 else ()
    require_kind(shape.name, prior, Normal, StudentT, *halves)
    mean, scale = getattr(prior, "mean", 0.0), prior.scale
    if not (isinstance(mean, float) and np.isscalar(scale) and scale):
        raise ValueError(f"The prior of {shape.name!r} needs one mean, and one scale above 0.")
    df = getattr(prior, "df", 1.0 if isinstance(prior, HalfCauchy) else math.inf)
    ends = scipy.stats.t.cdf([low, high], df, mean, scale)
    if (mass := ends[1] - ends[0]) < 1e-6:
        raise ValueError(
            f"{shape.name!r} lies from {low:g} to {high:g}, where {prior!r} is all but 0."
        )
    constant = scipy.stats.t.logpdf(mean, df, mean, scale) - math.log(mass)

    def log_prior(linked: Array, xp: ModuleType) -> Array:
        below, at, above = (shape.link.inverse(linked + step, np) for step in (-1e-3, 0, 1e-3))
        square = ((at - mean) / scale) ** 2
        fall = square / 2 if df == math.inf else (df + 1) / 2 * np.log1p(square / df)
        return constant - fall + np.log(np.maximum((above - below) / 2e-3, 1e-300))

    start = float(shape.link.of(scipy.stats.t.ppf(ends.mean(), df, mean, scale)))
    return replace(shape, log_prior=log_prior, prior=f"{shape.name} ~ {prior!r}", start=start)
