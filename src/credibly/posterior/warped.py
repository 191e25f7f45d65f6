"""A mixture on a warped scale, seen in the target's own units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from credibly.model.families import Numeric
from credibly.model.families.base import NOISE, Params
from credibly.model.warp import Warp
from credibly.posterior.mixtures import DrawMixture, Mixture, PointMixture

# The trapezoid rule over normal scores, which reaches far into a Student-t's tails.
_SCORES = np.linspace(-6.0, 6.0, 25)
_WEIGHTS = np.exp(-0.5 * _SCORES**2) / np.exp(-0.5 * _SCORES**2).sum()


def noise_nodes(family: Numeric, shapes: Params, draws: int) -> np.ndarray:
    """(nodes, draws): the quantiles of unit noise at which `warped_moments` integrates."""
    nodes = family.unit_noise_quantile(ndtr(_SCORES)[:, None], shapes)
    return np.broadcast_to(nodes, (len(_SCORES), draws))


def warped_moments(warp: Warp, p: Params, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and variance of y = warp.target(eta + σ·noise), each (rows, draws)."""
    eta, scale = p["eta"], p[NOISE]
    median = warp.target(eta)
    first, second = np.zeros_like(median), np.zeros_like(median)
    for weight, node in zip(_WEIGHTS.tolist(), nodes, strict=True):
        deviation = warp.target(eta + scale * node) - median
        first += weight * deviation
        second += weight * deviation**2
    return median + first, np.maximum(second - first**2, 0)


@dataclass(frozen=True)
class WarpedMixture(Mixture):
    """The distribution of `warp.target(z)`, for z from `latent`."""

    latent: DrawMixture
    warp: Warp
    nodes: np.ndarray  # from `noise_nodes`

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        return warped_moments(self.warp, self.latent.params, self.nodes)

    def mean(self) -> np.ndarray:
        return self._moments[0].mean(axis=1)

    def model_variance(self) -> np.ndarray:
        return self._moments[0].var(axis=1)

    def noise_variance(self) -> np.ndarray:
        return self._moments[1].mean(axis=1)

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return self.latent.cdf(self.warp.latent(y))

    def log_densities(self, y: np.ndarray) -> np.ndarray:
        """(rows, draws): the log likelihood of each row under each draw."""
        return self.latent.log_densities(self.warp.latent(y)) + self.warp.log_jacobian(y)[:, None]

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        return self.latent.logpdf(self.warp.latent(y)) + self.warp.log_jacobian(y)

    def quantile(self, q: np.ndarray) -> np.ndarray:
        return self.warp.target(self.latent.quantile(q))

    def sample(self, rng: np.random.Generator, picks: np.ndarray) -> np.ndarray:
        return self.warp.target(self.latent.sample(rng, picks))

    def expected(self) -> Mixture:
        return PointMixture(self._moments[0])

    def take(self, rows: np.ndarray) -> "WarpedMixture":
        return WarpedMixture(self.latent.take(rows), self.warp, self.nodes)
