"""What an exact linear model would predict for a training row that it had not seen.

At one node of the grid, let a row have the residual r and the leverage h = Var(η)/σ². Taking
the weight u of it away gives the residual r/g and the predictive variance σ²·(1 + h/g), with
g = 1 − u·h. Where σ² ~ InvGamma(a, b), a loses u/2 and b loses u·r²/(2g). The node's weight is
multiplied by E[p(y | η, σ)^(−u)], and that integrates the scales out afresh.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln, ndtr, softmax, stdtr

from credibly.posterior.linear.spectrum import Nodes
from credibly.posterior.mixtures import log_mean_exp

ROUNDING = 1e-9
EDGE_WEIGHT = 1e-9  # nodes lighter than this lie at the edge of the grid
EDGE_SHARE = 1e-4


class LeftOut(NamedTuple):
    """Mixtures of Student-t's, (rows, nodes), about each row's own target."""

    residual: np.ndarray
    scale: np.ndarray
    df: np.ndarray | None  # (rows, 1); None for Gaussians
    weights: np.ndarray
    unsure: np.ndarray  # rows that the grid, or float64, can't answer for

    @classmethod
    def of(cls, nodes: Nodes, residual: np.ndarray, kept: np.ndarray, u: np.ndarray) -> "LeftOut":
        """From the (rows, nodes) r and g."""
        noise, df = nodes.sigma**2, None
        loss = u * residual**2 / (2 * kept)
        if math.isinf(nodes.df):
            gain, lost = u * np.log(noise) / 2 + loss / noise, kept == 0
        else:
            shape, df = nodes.df / 2, nodes.df - u
            rate = shape * noise - loss
            gain = shape * np.log(shape * noise) - df / 2 * np.log(rate)
            lost = ~(rate > 1e3 * ROUNDING * shape * noise) | (df <= 0)
            noise = 2 * rate / df
        weights = softmax(np.log(nodes.weights) + gain - np.log(kept) / 2, axis=1)
        unsure = lost.any(axis=1) | ~(weights @ (nodes.weights < EDGE_WEIGHT) < EDGE_SHARE)
        scale = np.sqrt(noise * (1 + (1 - kept) / (u * kept)))
        return cls(residual / kept, scale, df, weights, unsure)

    def log_density(self) -> np.ndarray:
        squares = (self.residual / self.scale) ** 2
        if (df := self.df) is None:
            values = -(squares + math.log(2 * math.pi)) / 2
        else:
            values = gammaln((df + 1) / 2) - gammaln(df / 2) - np.log(df * math.pi) / 2
            values = values - (df + 1) / 2 * np.log1p(squares / df)
        values = values + np.log(self.weights / self.scale * self.weights.shape[1])
        return log_mean_exp(values)

    def cdf(self, shift: float) -> np.ndarray:
        """At each row's target plus `shift`."""
        z = (self.residual + shift) / self.scale
        return np.vecdot(ndtr(z) if self.df is None else stdtr(self.df, z), self.weights)
