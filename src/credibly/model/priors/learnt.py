"""A covariance that is learnt. Inference works on its hyperparameters h, which have no bounds."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.special import betaln

from credibly.model.priors.scale import HalfCauchy, HalfNormal, log_scale_log_density

LENGTH_SD = 1.0  # of the logarithm of a length scale, a priori
REACH = 6.0  # of those, beyond which the length scale changes nothing more
MOST_ANGLE = 8.0  # a correlation within 1e-7 of ±1, beyond which Σ could not be inverted


class Hyperprior(NamedTuple):
    """The prior of one of h."""

    log_density: Callable[[np.ndarray], np.ndarray]
    draw: Callable[[int, np.random.Generator], np.ndarray]
    start: float  # of the search for the mode
    is_log_sd: bool = False


def log_sd(prior: HalfNormal | HalfCauchy, start: float = 0.5) -> Hyperprior:
    """The log of an sd that has this prior. `start` is a share of the prior's scale."""
    return Hyperprior(
        partial(log_scale_log_density, prior),
        lambda size, rng: np.log(prior._quantile(rng.random(size))),
        math.log(prior.scale * start),
        is_log_sd=True,
    )


def log_length(typical: float, start: float) -> Hyperprior:
    """The log of a length scale, which is normal about `typical`."""
    density = partial(_log_length_density, typical)
    return Hyperprior(density, lambda size, rng: rng.normal(typical, LENGTH_SD, size), start)


def angle(beta: float, start: float = 0.0) -> Hyperprior:
    """The atanh of a correlation, which is a Beta(β, β) that is stretched from −1 to 1."""

    def draw(size: int, rng: np.random.Generator) -> np.ndarray:
        return np.arctanh((2 * rng.beta(beta, beta, size) - 1).clip(-1 + 1e-12, 1 - 1e-12))

    return Hyperprior(partial(_angle_density, beta), draw, start)


def _log_length_density(typical: float, value: np.ndarray) -> np.ndarray:
    z = (value - typical) / LENGTH_SD
    return -0.5 * z * z - math.log(LENGTH_SD * math.sqrt(2 * math.pi))


def _angle_density(beta: float, value: np.ndarray) -> np.ndarray:
    return -2 * beta * (np.logaddexp(value, -value) - math.log(2)) - betaln(0.5, beta)


class LearntCovariance(ABC):
    """Of coefficients that come in runs of `width`. h is (points, hyperparameters)."""

    @property
    @abstractmethod
    def width(self) -> int: ...

    @property
    @abstractmethod
    def hyperpriors(self) -> list[Hyperprior]: ...

    @abstractmethod
    def precision(self, h: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Σ⁻¹, and half its log determinant."""

    @abstractmethod
    def coefficients(self, h: np.ndarray, z: np.ndarray) -> np.ndarray:
        """From (points, outputs, coefficients) standard normal scores."""

    @cached_property
    def size(self) -> int:
        return len(self.hyperpriors)

    @property
    def starts(self) -> list[float]:
        return [prior.start for prior in self.hyperpriors]

    @property
    def log_densities(self) -> list[Callable[[np.ndarray], np.ndarray]]:
        return [prior.log_density for prior in self.hyperpriors]

    @property
    def log_sds(self) -> list[int]:
        """Their places in h."""
        return [j for j, prior in enumerate(self.hyperpriors) if prior.is_log_sd]
