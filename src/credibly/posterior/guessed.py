"""A predictive distribution whose family was a guess, and may rule out a target that then comes."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from credibly.model.families import Family
from credibly.model.families.support import REAL, Support
from credibly.posterior.mixtures import Mixture
from credibly.tables.targets import Target

DOUBT = 1e-4  # the chance that is allowed for the guess being wrong


def unsure(mixture: Mixture, family: Family, target: Target) -> Mixture:
    if family.support is REAL:
        return mixture
    return Guessed(mixture, family.support, target.mean, math.sqrt(target.variance))


@dataclass(frozen=True)
class Guessed(Mixture):
    """Outside the support, the density is `DOUBT` times that of a Cauchy around the target."""

    inner: Mixture
    allowed: Support
    centre: float
    scale: float

    @property
    def discrete(self) -> bool:  # type: ignore[override]
        return self.inner.discrete

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        wide = -2 * np.log(np.hypot(1, (y - self.centre) / self.scale))
        floor = wide + math.log(DOUBT / (math.pi * self.scale))
        found = self.inner.logpdf(y)
        return np.where(self.allowed.contains(y), found, np.maximum(found, floor))

    def atoms(self, y: np.ndarray) -> Any:
        return self.inner.atoms(y) & self.allowed.contains(y)

    def take(self, rows: np.ndarray) -> Mixture:
        return replace(self, inner=self.inner.take(rows))

    def mean(self) -> np.ndarray:
        return self.inner.mean()

    def model_variance(self) -> np.ndarray:
        return self.inner.model_variance()

    def noise_variance(self) -> np.ndarray:
        return self.inner.noise_variance()

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return self.inner.cdf(y)

    def quantile(self, q: np.ndarray) -> np.ndarray:
        return self.inner.quantile(q)

    def sample(self, rng: np.random.Generator, picks: np.ndarray) -> np.ndarray:
        return self.inner.sample(rng, picks)

    def support(self) -> tuple[Any, Any]:
        return self.inner.support()

    def expected(self) -> Mixture:
        return self.inner.expected()
