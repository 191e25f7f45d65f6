"""A linear estimator's arguments as one value, and what they mean for given rows."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from credibly.model.bases import Basis
from credibly.model.expansions import Expansion
from credibly.model.families import family_named
from credibly.model.linear.prior import LinearPrior, check_priors
from credibly.model.priors import Flat, Normal, NormalInverseGamma, Uniform
from credibly.posterior.gap_scores import correlation_of
from credibly.posterior.linear.design import Design, expansion_for
from credibly.tables.encoding import Encoding
from credibly.tables.targets import Target
from credibly.tables.training import Training


@dataclass(frozen=True)
class LinearModel:
    prior: Any
    intercept_prior: Any
    fit_intercept: bool
    basis: Basis | None
    group_by: Any
    method: str
    chains: int | None
    warmup: int | None
    draws: int | None
    n_jobs: int | None
    family: str | None = None  # None for classes
    noise: Any = None

    @property
    def has_noise(self) -> bool:
        return self.family is not None and family_named(self.family).has_scale

    @property
    def grouped(self) -> bool:
        return self.group_by is not None and np.size(self.group_by) > 0

    @property
    def fixed_prior(self) -> bool:
        """Whether the prior is stated in the user's units, rather than learnt."""
        return isinstance(self.prior, Normal | NormalInverseGamma | Flat | Uniform)

    def check(self) -> None:
        check_priors(
            self.prior, self.intercept_prior, self.fit_intercept, self.noise, self.has_noise
        )
        if self.basis is not None and not isinstance(self.basis, Basis):
            raise ValueError(
                f"basis must be Polynomial, Spline, RBF or ReLU; got {self.basis!r}. "
                "Other transformers go in a scikit-learn Pipeline."
            )

    def expansion(self, data: Training) -> Expansion | None:
        # A fixed prior is about the coefficients as they are reported, so those are not centred.
        return expansion_for(self.basis, data, centred=self.fit_intercept and not self.fixed_prior)

    def design(self, encoding: Encoding, expansion: Expansion | None) -> Design:
        return Design.of(encoding, expansion, baselines=isinstance(self.prior, Flat | Uniform))

    def priors(
        self,
        design: Design,
        mean: np.ndarray,
        sd: np.ndarray,
        target: Target,
        scatter: np.ndarray | None,
        exposure: float = 1.0,
    ) -> LinearPrior:
        """`mean`, `sd` and `scatter` are those of the design's columns; `exposure` is the mean."""
        centre, scale = 0.0, 1.0
        if self.has_noise:
            centre, spread = target.mean, math.sqrt(target.variance)
            scale = (
                (spread if self.fit_intercept else math.hypot(centre, spread)) or abs(centre) or 1.0
            )
            scale = max(scale, self.noise if isinstance(self.noise, int | float) else 0)
        elif self.family is not None:
            centre = math.log((target.mean + 0.5 / target.weight) / exposure)
        scales = design.scales(
            mean,
            sd,
            self.fit_intercept,
            target_centre=centre,
            target_scale=scale,
            has_noise=self.has_noise,
            correlation=None if scatter is None else correlation_of(scatter),
            rows=float(target.weight),
        )
        return LinearPrior.of(
            scales, self.prior, self.intercept_prior, self.fit_intercept, self.noise
        )
