"""What an exact linear model would predict for a training row that it had not seen.

At one node of the grid, let a row have the residual r and the leverage h = Var(η)/σ². Taking
the weight u of it away gives the residual r/g and the predictive variance σ²·(1 + h/g), with
g = 1 − u·h. Where σ² ~ InvGamma(a, b), a loses u/2 and b loses u·r²/(2g). The node's weight is
multiplied by E[p(y | η, σ)^(−u)], and that integrates the scales out afresh.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from credibly.posterior.linear.spectrum import Nodes
from credibly.posterior.mixtures import log_mean_exp
from credibly.posterior.student import student_cdf, student_logpdf

ROUNDING = 1e-9  # a leverage this near 1 is 1
EDGE_WEIGHT = 1e-9  # nodes lighter than this lie at the edge of the grid
EDGE_SHARE = 1e-4  # if those take more of the weight without a row, the grid is too short for it


class LeftOut(NamedTuple):
    """Mixtures of Student-t's, (rows, nodes), about each row's own target."""

    residual: np.ndarray
    scale: np.ndarray
    df: np.ndarray  # (rows, 1); infinite for Gaussians
    weights: np.ndarray
    unsure: np.ndarray  # rows that the grid, or float64, can't answer for

    @classmethod
    def of(cls, nodes: Nodes, residual: np.ndarray, kept: np.ndarray, u: np.ndarray) -> "LeftOut":
        """From the (rows, nodes) r and g."""
        noise, df = nodes.sigma**2, nodes.df - u
        loss = u * residual**2 / (2 * kept)
        if math.isinf(nodes.df):
            gain, lost = u * np.log(noise) / 2 + loss / noise, kept == 0
        else:
            shape = nodes.df / 2
            rate = shape * noise - loss
            gain = shape * np.log(shape * noise) - df / 2 * np.log(rate)
            lost = ~(rate > 1e3 * ROUNDING * shape * noise) | (df <= 0)
            noise = 2 * rate / df
        weights = softmax(np.log(nodes.weights) + gain - np.log(kept) / 2, axis=1)
        unsure = lost.any(axis=1) | ~(weights @ (nodes.weights < EDGE_WEIGHT) < EDGE_SHARE)
        scale = np.sqrt(noise * (1 + (1 - kept) / (u * kept)))
        return cls(residual / kept, scale, df, weights, unsure)

    def log_density(self) -> np.ndarray:
        values = student_logpdf(self.residual / self.scale, self.df) - np.log(self.scale)
        return log_mean_exp(values + np.log(self.weights * self.weights.shape[1]))

    def cdf(self, shift: float) -> np.ndarray:
        """At each row's target plus `shift`."""
        return np.vecdot(student_cdf((self.residual + shift) / self.scale, self.df), self.weights)
