"""Two classes in few rows, where Pólya-Gamma variables make the likelihood Gaussian exactly.

Given ω ~ PG(weight, η), a row is a Gaussian one with the target ±weight/2ω and the noise 1/ω
(Polson, Scott & Windle 2013). That noise grows with |η|, as a fixed surrogate's can't, which
matters when so many columns can separate the classes that |η| is in doubt by a factor of ten.
"""

import math

import numpy as np

from credibly.inference.kernel import Tuning
from credibly.inference.shrinkage import centred
from credibly.inference.shrinkage.hierarchy import Shrunk
from credibly.inference.shrinkage.kernel import ShrinkageKernel
from credibly.inference.shrinkage.marginal import Marginal
from credibly.inference.shrinkage.random_walk import RandomWalk
from credibly.inference.shrinkage.surrogate import design_of

TERMS = 16  # of the series that is summed for each variable
RESCALES = 3  # in a step, since they cost little beside the collapsed moves


class PolyaGammaGibbs(ShrinkageKernel):
    def evaluate(self, coef: np.ndarray, hyper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        each = self.rows.likelihood.family.log_prob(self.rows.y, {"eta": self._logits(coef)})
        return each @ self._weights, coef[:, :0]

    def _move(self, rng: np.random.Generator, state: Shrunk, tuning: Tuning) -> None:
        self._collapsed(rng, state, tuning, self._marginal(state, rng))
        self._centred(rng, state)
        state.log_likelihood, _ = self.evaluate(state.coef, state.hyper)
        walk = RandomWalk.of("rescaling", tuning, rng)
        for _ in range(RESCALES):
            centred.rescale(self.hierarchy, state, self.evaluate, walk)

    def _logits(self, coef: np.ndarray) -> np.ndarray:
        return coef @ self.root.T + self.rows.offset

    def _marginal(self, state: Shrunk, rng: np.random.Generator) -> Marginal:
        noise = 1 / polya_gamma(self._weights, self._logits(state.coef), rng)
        target = (self.rows.y - 0.5) * self._weights * noise - self.rows.offset
        return Marginal(self.root, self.hierarchy.variances(state), noise, target)

    def _fit(self, coef: np.ndarray, auxiliary: np.ndarray) -> None:
        self.root = self.hierarchy.by_coef(design_of(self.rows))
        weights = self.rows.weights
        self._weights = np.ones(len(self.rows.y)) if weights is None else weights


def polya_gamma(shape: np.ndarray, tilt: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """PG(shape, tilt) = Σₖ Gamma(shape)/(2π²(k − ½)² + tilt²/2), for any positive shape.

    After `TERMS` terms, one gamma variable has the mean and variance of all the rest. No well-kept
    sampler is free of compiled code.
    """
    tilt = np.abs(tilt).clip(0.01)
    parts = 1 / (2 * math.pi**2 * (np.arange(TERMS) + 0.5) ** 2 + tilt[..., None] ** 2 / 2)
    tanh = np.tanh(tilt / 2)
    mean = tanh / (2 * tilt) - parts.sum(axis=-1)
    variance = (2 * tanh - tilt * (1 - tanh**2)) / (4 * tilt**3) - np.vecdot(parts, parts)
    first = np.vecdot(rng.standard_gamma(shape[:, None], parts.shape), parts)
    return (first + rng.gamma(shape * mean**2 / variance, variance / mean)).clip(1e-12)
