"""The prior of a Gaussian process's coefficients, given its amplitude and its length scale."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.linalg.lapack import dpotri

from credibly.model.kernels import KERNELS
from credibly.model.priors.scale import (
    HalfCauchy,
    HalfNormal,
    log_scale_log_density,
    scale_quantile,
)
from credibly.storage.state import stored

LENGTH_SD = 1.0  # of the logarithm, a priori
REACH = 6.0  # of those, beyond which the length scale changes nothing more
JITTER = 1e-7  # of the largest variance


@stored("process_prior")
@dataclass(frozen=True)
class ProcessPrior:
    """The coefficients are `weights`ᵀ times the process at the `anchors`. This serves inference as
    a `CovariancePrior` does. Its hyperparameters h are the logs of amplitude and length scale."""

    amplitude: HalfNormal | HalfCauchy
    typical: float  # the prior's median of the log length scale
    start: float  # that at which the coefficients are independent, with the amplitude as their sd
    kernel: str
    anchors: np.ndarray  # (anchors, inputs)
    weights: np.ndarray  # (anchors, coefficients)

    size, log_sds = 2, (0,)

    @property
    def width(self) -> int:
        return self.weights.shape[1]

    @property
    def starts(self) -> list[float]:
        return [math.log(self.amplitude.scale / 2), self.start]

    @property
    def log_densities(self) -> list[Callable[[np.ndarray], np.ndarray]]:
        amplitude = partial(log_scale_log_density, self.amplitude)
        return [amplitude, partial(log_length_density, self.typical)]

    def covariances(self, x: np.ndarray, log_length: float) -> np.ndarray:
        """(rows, coefficients): of the process at x with the coefficients, at an amplitude of 1."""
        length = self.length(log_length)
        return KERNELS[self.kernel].between(x / length, self.anchors / length) @ self.weights

    def length(self, log_length: float) -> float:
        return math.exp(self.typical + np.nan_to_num(log_length - self.typical).clip(-REACH, REACH))

    def unit_root(self, log_length: float) -> np.ndarray:
        """The Cholesky factor of the coefficients' covariance, at an amplitude of 1."""
        covariance = self.weights.T @ self.covariances(self.anchors, log_length)
        covariance[np.diag_indices(self.width)] += JITTER * covariance.diagonal().max()
        return np.linalg.cholesky(covariance)

    def root(self, h: np.ndarray) -> np.ndarray:
        """For (points, 2) hyperparameters."""
        return np.exp(h[:, :1, None]) * [self.unit_root(own) for own in h[:, 1]]

    def precision(self, h: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """And half its log determinant."""
        points, log_amplitude = h.reshape(-1, 2), h[..., 0].clip(-200, 200)
        lengths, which = np.unique(points[:, 1], return_inverse=True)
        roots = [self.unit_root(own) for own in lengths]
        lower = np.array([dpotri(root, lower=True)[0] for root in roots])
        inverses = (lower + np.tril(lower, -1).mT)[which.reshape(log_amplitude.shape)]
        logs = np.array([np.log(root.diagonal()).sum() for root in roots])[which]
        half_log = -logs.reshape(log_amplitude.shape) - self.width * log_amplitude
        return inverses * np.exp(-2 * log_amplitude)[..., None, None], half_log

    def draw(self, size: int, rng: np.random.Generator) -> np.ndarray:
        amplitude = np.log(scale_quantile(self.amplitude, rng.random(size)))
        return np.column_stack([amplitude, rng.normal(self.typical, LENGTH_SD, size)])


def log_length_density(typical: float, log_length: np.ndarray) -> np.ndarray:
    z = (log_length - typical) / LENGTH_SD
    return -0.5 * z * z - math.log(LENGTH_SD * math.sqrt(2 * math.pi))
