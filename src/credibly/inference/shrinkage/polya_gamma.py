"""Two classes in few rows, where Pólya-Gamma variables make the likelihood Gaussian exactly.

Given ω ~ PG(weight, η), a row is a Gaussian one with the target ±weight/2ω and the noise 1/ω
(Polson, Scott & Windle 2013). That noise grows with |η|, as a fixed surrogate's can't, which
matters when so many columns can separate the classes that |η| is in doubt by a factor of ten.
"""

import math
from typing import Any

import numpy as np

from credibly.inference.shrinkage.marginal import Columns, Marginal
from credibly.inference.shrinkage.sampler import Chains
from credibly.inference.shrinkage.surrogate import design_of

TERMS = 16
RESCALES = 3


class PolyaGammaChains(Chains):
    def step(self, survey: int | None = None) -> None:
        state = self.state
        self._collapsed(state, self._marginal(), survey)
        self._centred()
        state.value, state.pull = self._evaluate(state.coef, state.scalars)
        for _ in range(RESCALES):
            self._rescale(self._evaluate)

    def _evaluate(self, coef: np.ndarray, scalars: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        value = -np.logaddexp(0, -self._signs * self._logits(coef)) @ self._weights
        return value, coef[:, :0]

    def _logits(self, coef: np.ndarray) -> np.ndarray:
        return coef @ self.columns.root.T + self.rows.offset

    def _marginal(self, tighter: Any = 1.0) -> Marginal:
        noise = 1 / polya_gamma(self._weights, self._logits(self.state.coef), self.rng)
        target = self._signs * self._weights * noise / 2 - self.rows.offset
        return Marginal(self.columns, self.hierarchy.variances(self.state), noise, target)

    def _fit(self, coef: np.ndarray, own: np.ndarray) -> None:
        rows = self.rows
        self.columns = Columns(self.hierarchy.by_coef(design_of(rows)))
        self._signs = rows.likelihood.coded(rows.y)
        self._weights = np.ones(len(rows.y)) if rows.weights is None else rows.weights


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
