"""A mixture on a warped scale, seen in the target's own units."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr

from credibly.model.families import Numeric
from credibly.model.families.base import NOISE, Params
from credibly.network.model.warp import Warp
from credibly.posterior.mixtures import DrawMixture, Mixture, PointMixture

# The trapezoid rule over normal scores, which reaches far into a Student-t's tails.
_SCORES = np.linspace(-6.0, 6.0, 25)
_WEIGHTS = np.exp(-0.5 * _SCORES**2) / np.exp(-0.5 * _SCORES**2).sum()


def noise_nodes(family: Numeric, shapes: Params, draws: int) -> np.ndarray:
    """(nodes, draws): the quantiles of unit noise at which `warped_mean` integrates."""
    nodes = family.unit_noise_quantile(ndtr(_SCORES)[:, None], shapes)
    return np.broadcast_to(nodes, (len(_SCORES), draws))


def warped_mean(warp: Warp, p: Params, nodes: np.ndarray) -> np.ndarray:
    """(rows, draws): the mean of y = warp.target(eta + σ·noise)."""
    return warp.averaged(p["eta"], p[NOISE], nodes, _WEIGHTS)


@dataclass(frozen=True)
class WarpedMixture(Mixture):
    """The distribution of `warp.target(z)`, for z from `latent`."""

    latent: DrawMixture
    warp: Warp
    nodes: np.ndarray  # from `noise_nodes`

    @cached_property
    def _means(self) -> np.ndarray:
        return warped_mean(self.warp, self.latent.params, self.nodes)

    def mean(self) -> np.ndarray:
        return self._means.mean(axis=1)

    def by_draw(self) -> np.ndarray:
        return self._means[:, None]

    def model_variance(self) -> np.ndarray:
        return self._means.var(axis=1)

    def noise_variance(self) -> np.ndarray:
        eta, scale = self.latent.params["eta"], self.latent.params[NOISE]
        deviations = (self.warp.target(eta + scale * node) - self._means for node in self.nodes)
        return _WEIGHTS @ [np.mean(deviation**2, axis=1) for deviation in deviations]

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
        return PointMixture(self._means)

    def take(self, rows: np.ndarray) -> "WarpedMixture":
        return WarpedMixture(self.latent.take(rows), self.warp, self.nodes)
