"""The intercept: eta at the centre of the fixed term's columns."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from credibly.model.formula.frame import ModelFrame
from credibly.model.priors import Flat, Normal, Uniform
from credibly.model.priors.coefficients import CoefficientPrior
from credibly.model.priors.uniform import uniform_in_words
from credibly.model.terms.base import Term, TermContext
from credibly.storage.state import stored
from credibly.tables.encoded import Encoded


@stored("term/intercept")
@dataclass(frozen=True)
class Intercept(Term):
    """N(mean, sd²); or if `sd` is infinite, uniform from `low` to `high`, and started at `mean`."""

    mean: float
    sd: float = math.inf
    low: float = -math.inf
    high: float = math.inf
    at_zero: bool = False  # whether the prior is about eta at x = 0, wherever the centre is

    kind, name = "intercept", ""

    @classmethod
    def of(cls, given: Normal | Flat | Uniform | None, typical: float, wide: float) -> "Intercept":
        """Under the user's `intercept_prior`. `typical` is the eta of the average row."""
        if given is None or isinstance(given, Flat):
            return cls(typical, wide if given is None else math.inf)
        if isinstance(given, Uniform):
            return cls(typical, low=_one(given.low), high=_one(given.high), at_zero=True)
        sd = wide if given.scale is None else _one(given.scale)
        sd = sd if given.covariance is None else math.sqrt(_one(given.covariance))
        if sd == 0:
            raise ValueError(
                "To fix the intercept, subtract it from y and set fit_intercept=False."
            )
        return cls(_one(given.mean), sd, at_zero=True)

    @property
    def prior(self) -> CoefficientPrior:  # type: ignore[override]
        if math.isfinite(self.sd):
            return CoefficientPrior(np.array([self.mean]), np.ones(1), sd=self.sd)
        bounds = np.array([[self.low], [self.high]])
        return CoefficientPrior(np.array([self.mean]), np.ones(1), bounds=bounds)

    @property
    def bounded(self) -> bool:
        return math.isfinite(self.low) or math.isfinite(self.high)

    @property
    def proper(self) -> bool:
        return math.isfinite(min(self.sd, self.high - self.low))

    @property
    def labels(self) -> list[str]:
        return ["intercept"]

    @property
    def sources(self) -> list[frozenset[str]]:
        return []

    def matrix(self, rows: Encoded) -> np.ndarray:
        return np.ones((len(rows), 1))

    def extended(self, frame: ModelFrame, context: TermContext, growth: float) -> "Intercept":
        return self

    def describe(self, has_noise: bool) -> list[str]:
        if math.isfinite(self.sd):
            name = "intercept" if self.at_zero else "value at the column means"
            return [f"{name} ~ Normal(mean {self.mean:.4g}, sd {self.sd:.4g})"]
        return [f"intercept ~ {uniform_in_words(self.low, self.high)}"]


def _one(number: Any) -> float:
    if isinstance(number, dict) or np.size(number) != 1:
        raise ValueError(f"intercept_prior takes single numbers; got {number!r}.")
    return float(np.ravel(number)[0])
