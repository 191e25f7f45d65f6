"""The covariance functions of a Gaussian process, for inputs in units of their length scale."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy


class CovarianceFunction(NamedTuple):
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
