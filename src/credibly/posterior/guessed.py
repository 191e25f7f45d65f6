"""A predictive distribution whose family was a guess, and may rule out a target that then comes."""

import math
from dataclasses import dataclass

import numpy as np

from credibly.model.families import Family
from credibly.model.families.support import REAL, Support
from credibly.posterior.mixtures import Mixture
from credibly.posterior.stacked import StackedMixture
from credibly.tables.targets import Target

DOUBT = 1e-4  # the chance that is allowed for the guess being wrong


def unsure(mixture: Mixture, family: Family, target: Target) -> Mixture:
    if family.support is REAL:
        return mixture
    return Guessed((mixture,), np.ones(1), family.support, target.mean, math.sqrt(target.variance))


@dataclass(frozen=True)
class Guessed(StackedMixture):
    """A stack of one part. Outside the support, the density is `DOUBT` times that of a Cauchy
    around the target."""

    allowed: Support
    centre: float
    scale: float

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        cauchy = -2 * np.log(np.hypot(1, (y - self.centre) / self.scale))
        floor = cauchy + math.log(DOUBT / (math.pi * self.scale))
        log_density = self.parts[0].logpdf(y)
        return np.where(self.allowed.contains(y), log_density, np.maximum(log_density, floor))

    def atoms(self, y: np.ndarray) -> np.ndarray:
        return super().atoms(y) & self.allowed.contains(y)

    def quantile(self, q: np.ndarray) -> np.ndarray:
        return self.parts[0].quantile(q)
