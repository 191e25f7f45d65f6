"""The covariance of a Gaussian process, given its amplitude and its length scale."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy
from scipy.linalg.lapack import dpotri

from credibly.model.priors.learnt import REACH, Hyperprior, LearntCovariance, log_length, log_sd
from credibly.model.priors.scale import HalfCauchy, HalfNormal
from credibly.storage.state import stored

JITTER = 1e-7  # of the largest variance


class CovarianceFunction(NamedTuple):
    """For inputs in units of their length scale."""

    title: str
    between: Callable[[np.ndarray, np.ndarray], np.ndarray]  # (rows, inputs) twice: (rows, rows)
    variance: Callable[[np.ndarray], np.ndarray]  # of each row


def _matern(x: np.ndarray, z: np.ndarray) -> np.ndarray:
    """Of order 5/2: its functions have two derivatives."""
    r = 5**0.5 * scipy.spatial.distance.cdist(x, z)
    return (1 + r + r * r / 3) * np.exp(-r)


def _arc_cosine(x: np.ndarray, z: np.ndarray) -> np.ndarray:
    """2·E[relu(w·x + b)·relu(w·z + b)] for standard normal w and b (Cho & Saul 2009)."""
    sizes = np.sqrt(np.outer(_relu_variance(x), _relu_variance(z)))
    cosine = ((x @ z.T + 1) / sizes).clip(-1, 1)
    return sizes / np.pi * (np.sqrt(1 - cosine**2) + (np.pi - np.arccos(cosine)) * cosine)


def _relu_variance(x: np.ndarray) -> np.ndarray:
    return 1 + np.vecdot(x, x)


KERNELS = {
    "matern": CovarianceFunction("Matérn 5/2", _matern, lambda x: np.ones(len(x))),
    "relu": CovarianceFunction("ReLU", _arc_cosine, _relu_variance),
}


@stored("process_prior", inducing_points="anchors")
@dataclass(frozen=True)
class ProcessPrior(LearntCovariance):
    """The coefficients are `weights`ᵀ times the process at the `inducing_points`. The
    hyperparameters h are the logs of its amplitude and its length scale."""

    amplitude: HalfNormal | HalfCauchy
    typical: float  # the prior's median of the log length scale
    start: float  # that at which the coefficients are independent, with the amplitude as their sd
    kernel: str
    inducing_points: np.ndarray  # (points, inputs)
    weights: np.ndarray  # (points, coefficients)

    @property
    def width(self) -> int:
        return self.weights.shape[1]

    @property
    def hyperpriors(self) -> list[Hyperprior]:
        return [log_sd(self.amplitude), log_length(self.typical, self.start)]

    def covariances(self, x: np.ndarray, log_scale: float) -> np.ndarray:
        """(rows, coefficients): of the process at x with the coefficients, at an amplitude of 1."""
        kernel, length = KERNELS[self.kernel], self.length(log_scale)
        return kernel.between(x / length, self.inducing_points / length) @ self.weights

    def length(self, log_scale: float) -> float:
        return math.exp(self.typical + np.nan_to_num(log_scale - self.typical).clip(-REACH, REACH))

    def unit_root(self, log_scale: float) -> np.ndarray:
        """The Cholesky factor of the coefficients' covariance, at an amplitude of 1."""
        covariance = self.weights.T @ self.covariances(self.inducing_points, log_scale)
        covariance[np.diag_indices(self.width)] += JITTER * covariance.diagonal().max()
        return np.linalg.cholesky(covariance)

    def coefficients(self, h: np.ndarray, z: np.ndarray) -> np.ndarray:
        return z @ (np.exp(h[:, :1, None]) * list(map(self.unit_root, h[:, 1]))).mT

    def precision(self, h: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        points, log_amplitude = h.reshape(-1, 2), h[..., 0].clip(-200, 200)
        lengths, which = np.unique(points[:, 1], return_inverse=True)
        roots = list(map(self.unit_root, lengths))
        lower = np.array([dpotri(root, lower=True)[0] for root in roots])
        inverses = (lower + np.tril(lower, -1).mT)[which.reshape(log_amplitude.shape)]
        logs = np.array([np.log(root.diagonal()).sum() for root in roots])[which]
        half_log = -logs.reshape(log_amplitude.shape) - self.width * log_amplitude
        return inverses * np.exp(-2 * log_amplitude)[..., None, None], half_log
