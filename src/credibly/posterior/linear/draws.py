"""A linear model's posterior, held as draws."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from credibly.model.families import family_named
from credibly.model.linear.prior import LinearPrior
from credibly.posterior.base import Draws
from credibly.posterior.blocks import tails
from credibly.posterior.classes import ClassMixture
from credibly.posterior.convergence import convergence
from credibly.posterior.linear.base import LinearPosterior
from credibly.posterior.linear.design import Design
from credibly.posterior.mixtures import DrawMixture, PointMixture
from credibly.storage.state import stored
from credibly.tables.encoded import Encoded


@stored("linear_draws")
@dataclass(frozen=True)
class LinearDraws(LinearPosterior):
    family: str | None  # None for classes
    level: np.ndarray  # (chain, draw, outputs)
    weights: np.ndarray  # (chain, draw, outputs, p)
    scalars: dict[str, np.ndarray] = field(default_factory=dict)  # each (chain, draw)

    @classmethod
    def from_prior(
        cls,
        design: Design,
        priors: LinearPrior,
        family: str | None,
        outputs: int,
        size: int,
        rng: np.random.Generator,
    ) -> "LinearDraws":
        level, weights, sigma = priors.draw(size, outputs, rng)
        scalars = {"noise_scale": sigma[None]} if priors.scales.has_noise else {}
        return cls(design, priors, family, level[None], weights[None], scalars)

    @property
    def width(self) -> int:
        return self.level.size

    @cached_property
    def _by_column(self) -> np.ndarray:
        """(p, outputs·draws)."""
        return self.weights.transpose(3, 2, 0, 1).reshape(self.weights.shape[3], self.level.size)

    @cached_property
    def _reported(self) -> np.ndarray:
        """(chain, draw, outputs, 1 + coefficients)."""
        joined = np.concatenate([self.level[..., None], self.weights], axis=-1)
        flat = self.reporting @ joined.reshape(self.level.size, -1).T
        return flat.T.reshape(*self.level.shape, -1)

    def mixture(self, rows: Encoded) -> Any:
        eta = self.centred_product(self.design.matrix(rows.values), self._by_column)
        eta += self.level.transpose(2, 0, 1).ravel()
        for mask, moves in self.design.widening(rows, self.priors.scales):
            effects = moves @ self._by_column
            # Seeded by the column alone, so that a row's answer does not depend on its neighbours.
            fixed = np.random.default_rng(int(moves.indices[0]) if moves.nnz else 0)
            eta[mask] += (fixed.standard_normal(effects.shape) * effects).sum(axis=0)
        if self.family is None:
            return ClassMixture.of_logits(eta.reshape(len(rows), self.level.shape[2], -1))
        if self.priors.noise == 0:
            return PointMixture(eta)
        return DrawMixture(family_named(self.family), eta, self.scalars["noise_scale"].ravel())

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        return self._reported.mean(axis=(0, 1)), self._reported.std(axis=(0, 1))

    def covariance(self) -> np.ndarray:
        draws = self._reported.reshape(self.level[..., 0].size, -1)
        return np.atleast_2d(np.cov(draws, rowvar=False, bias=True))

    def noise_scale(self) -> float | None:
        return float(self.scalars["noise_scale"].mean()) if "noise_scale" in self.scalars else None

    def summary(self, level: float) -> pd.DataFrame:
        first = 0 if self.priors.intercept else 1
        scalars = [values[..., None] for values in self.scalars.values()]
        draws = np.concatenate([self._reported[:, :, 0, first:], *scalars], axis=-1)
        lower, upper = np.quantile(draws, tails(level), axis=(0, 1))
        figures = {
            "mean": draws.mean((0, 1)),
            "sd": draws.std((0, 1)),
            "lower": lower,
            "upper": upper,
        }
        names = [*self.reported_names[first:], *self.scalars]
        return pd.DataFrame(figures | convergence(draws)._asdict(), index=names)

    def draws(self) -> Draws:
        variables = {"coef": self._reported[:, :, 0, 1:]}
        if self.priors.intercept:
            variables["intercept"] = self._reported[:, :, 0, 0]
        coords = {"feature": self.design.shown_names}
        return Draws(variables | self.scalars, {"coef": ("feature",)}, coords)

    def prior(self, size: int, rng: np.random.Generator) -> "LinearDraws":
        return self.from_prior(
            self.design, self.priors, self.family, self.level.shape[2], size, rng
        )
