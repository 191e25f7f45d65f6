"""A fit's eta, found again under weak priors and any row weights, with all else held."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from credibly.model.families import Family
from credibly.model.families.base import NOISE, Params
from credibly.model.priors import Weak

MOST_STEPS = 12
SETTLED = 0.02  # the squared length of a step, in sds
MOST_LEVERAGE = 0.95
LEAST_NOISE = 1e-5  # of eta's unit, below which residuals are rounding


@dataclass(frozen=True)
class Regression:
    """eta = columns·coef + latent·random, plus what stays as it is."""

    family: Family
    y: np.ndarray
    params: Params  # eta and the others, each a number or (rows,)
    columns: np.ndarray  # standardised, after the intercept's ones
    coef: np.ndarray
    unit: float  # of eta
    learns_noise: bool
    latent: Any = None  # the sparse columns of groups and smooths,
    precision: Any = None  # their prior's,
    random: Any = None  # and their coefficients

    def take(self, rows: np.ndarray) -> "Regression":
        params = {k: v[rows] if np.size(v) == len(self.y) else v for k, v in self.params.items()}
        latent = None if self.latent is None else self.latent[rows]
        return replace(
            self, y=self.y[rows], params=params, columns=self.columns[rows], latent=latent
        )

    @property
    def is_noiseless(self) -> bool:
        return bool(np.max(self.params.get(NOISE, np.inf)) < LEAST_NOISE * self.unit)

    def weak_precision(self, weights: np.ndarray) -> np.ndarray:
        shares = weights / weights.sum()
        variance = shares @ self.columns**2 - (shares @ self.columns) ** 2
        return variance.clip(1e-6) / (Weak().scale * self.unit) ** 2

    def moved(self, step: np.ndarray, random_step: Any) -> "Regression":
        eta, random = self.params["eta"] + self.columns @ step, self.random
        if self.latent is not None:
            eta, random = eta + self.latent @ random_step, random + random_step
        return replace(
            self, params={**self.params, "eta": eta}, coef=self.coef + step, random=random
        )

    def refitted(self, weights: np.ndarray, copies: np.ndarray) -> "Reference":
        """By Newton's method. A row of no weight is predicted, and not fitted."""
        found = Reference(self, weights, copies, self.weak_precision(weights))
        for _ in range(MOST_STEPS):
            step, random_step, length = found.newton_step
            if length < SETTLED:
                break
            for share in 0.5 ** np.arange(20):
                moved = found.regression.moved(share * step, share * random_step)
                if (trial := replace(found, regression=moved)).log_density >= found.log_density:
                    break
            found = trial
        if not self.learns_noise:
            return found
        params = {**found.regression.params, NOISE: self.params[NOISE] * found.dispersion**0.5}
        return replace(found, regression=replace(found.regression, params=params))


@dataclass(frozen=True)
class Reference:
    """A regression at some point. A row is `copies` observations, and counts as `weights`."""

    regression: Regression
    weights: np.ndarray
    copies: np.ndarray
    prior: np.ndarray  # precisions

    @cached_property
    def score(self) -> np.ndarray:
        own = self.regression
        return np.where(self.weights > 0, own.family.gradient(own.y, own.params)["eta"], 0.0)

    @cached_property
    def information(self) -> np.ndarray:
        own = self.regression
        return np.nan_to_num(own.family.information(own.y, own.params)).clip(1e-200, 1e200)

    @cached_property
    def log_density(self) -> float:
        own, kept = self.regression, self.weights > 0
        total = self.weights[kept] @ own.family.log_prob(own.y, own.params)[kept]
        penalty = 0 if own.latent is None else own.random @ (own.precision @ own.random)
        return float(total - (self.prior @ own.coef**2 + penalty) / 2)

    @cached_property
    def _latent_system(self) -> tuple[Any, Any]:
        own = self.regression
        weighted = sparse.csr_array(own.latent.T * (self.weights * self.information))
        system = sparse.csc_array(weighted @ own.latent + own.precision)
        return weighted, system

    @cached_property
    def _solver(self) -> Any:
        return splu(self._latent_system[1], "MMD_AT_PLUS_A", diag_pivot_thresh=0)

    def net_of_latent(self, columns: np.ndarray) -> np.ndarray:
        """What the groups and smooths can't take up of some columns."""
        if (latent := self.regression.latent) is None:
            return columns
        return columns - latent @ self._solver.solve(self._latent_system[0] @ columns)

    @cached_property
    def columns(self) -> np.ndarray:
        return self.net_of_latent(self.regression.columns)

    @property
    def weighted(self) -> np.ndarray:
        return self.columns * (self.weights * self.information)[:, None]

    @cached_property
    def covariance(self) -> np.ndarray:
        return np.linalg.inv(self.weighted.T @ self.regression.columns + np.diag(self.prior))

    @property
    def influence(self) -> np.ndarray:
        """(rows, columns): how far a unit of each row's score moves the coefficients."""
        return self.columns @ self.covariance

    @cached_property
    def newton_step(self) -> tuple[np.ndarray, Any, float]:
        """In both sets of coefficients; and its squared length in sds."""
        own, score = self.regression, self.weights * self.score
        gradient = score @ own.columns - self.prior * own.coef
        if own.latent is None:
            return (step := self.covariance @ gradient), 0.0, float(step @ gradient)
        by_random, weighted = (
            own.latent.T @ score - own.precision @ own.random,
            self._latent_system[0],
        )
        step = self.covariance @ (gradient - self._solver.solve(by_random) @ weighted @ own.columns)
        random_step = self._solver.solve(by_random - weighted @ (own.columns @ step))
        return step, random_step, float(step @ gradient + random_step @ by_random)

    @cached_property
    def eta_variance(self) -> np.ndarray:
        """The latent terms' share is taken as if their coefficients were independent."""
        variance = np.vecdot(self.influence, self.columns).clip(0)
        if (latent := self.regression.latent) is not None:
            variance += latent.power(2) @ (1 / self._latent_system[1].diagonal())
        return variance

    @cached_property
    def leverage(self) -> np.ndarray:
        """Of one observation."""
        share = self.weights / self.copies * self.information * self.eta_variance
        return share.clip(0, MOST_LEVERAGE)

    @cached_property
    def residuals(self) -> np.ndarray:
        """Pearson's, standardised: of variance 1 under the model."""
        return self.score / np.sqrt(self.information * (1 - self.leverage))

    @cached_property
    def dispersion(self) -> float:
        """The scores' variance, over what the model expects."""
        counted = self.copies * (self.weights > 0)
        return float(counted @ self.score**2 / (counted @ (self.information * (1 - self.leverage))))
