"""Weighted mixtures of Student-t or Gaussian distributions: the predictive of an exact model."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import betaln, ndtr, ndtri, stdtr, stdtrit

from credibly.posterior.mixtures import Mixture, log_mean_exp

SERIES_TERMS = 12  # beyond which the distribution function itself is cheaper
SERIES_ERROR = 1e-10  # in sds


@dataclass(frozen=True)
class StudentMixture(Mixture):
    """Σ weightsₖ · t_df(locₖ, √(modelₖ + noiseₖ)). An infinite `df` gives Gaussians."""

    loc: np.ndarray  # (rows, components)
    model: np.ndarray  # (rows, components)
    noise: np.ndarray  # (components,)
    weights: np.ndarray
    df: float

    @cached_property
    def _scale(self) -> np.ndarray:
        return np.sqrt(self.model + self.noise)

    def _as_variance(self, squared_scale: np.ndarray) -> np.ndarray:
        if self.df <= 2:
            return np.where(squared_scale > 0, np.inf, 0.0)
        return squared_scale / (1 - 2 / self.df)

    def mean(self) -> np.ndarray:
        return self.loc @ self.weights

    def model_variance(self) -> np.ndarray:
        between = (self.loc - self.mean()[:, None]) ** 2 @ self.weights
        return between + self._as_variance(self.model @ self.weights)

    def noise_variance(self) -> np.ndarray:
        return self._as_variance(np.full(len(self.loc), self.noise @ self.weights))

    def _standardised(self, y: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            z = (y[:, None] - self.loc) / self._scale
        return np.where(y[:, None] == self.loc, np.where(self._scale > 0, 0, np.inf), z)

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return student_cdf(self._standardised(y), self.df) @ self.weights

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            values = student_logpdf(self._standardised(y), self.df) - np.log(self._scale)
        spike = np.where(y[:, None] == self.loc, np.inf, -np.inf)
        return log_mean_exp(np.where(self._scale > 0, values, spike), self.weights)

    def guess(self, q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sd = self._scale @ self.weights
        return self.mean() + sd * self._standard_quantile(q), sd

    def quantile(self, q: np.ndarray) -> np.ndarray:
        if len(self.weights) == 1:
            return self.guess(q)[0]
        # Where the components are alike, all have their quantile near the same standard value z.
        # Newton's method then needs only Taylor's series about z, at a twentieth of the cost.
        z, (x, sd) = self._standard_quantile(q), self.guess(q)
        with np.errstate(all="ignore"):
            inverse = 1 / self._scale
            for _ in range(3):
                offset = (x[:, None] - self.loc) * inverse - z[:, None]
                step, summed = self._series_step(z, offset, inverse)
                x, settled = x - step, np.abs(step) < 1e-5 * sd
                if (settled | ~summed).all():
                    break
        rough = np.flatnonzero(~(settled & summed))
        if len(rough):
            x[rough] = Mixture.quantile(self.take(rough), q[rough])
        return x

    def _series_step(
        self, z: np.ndarray, offset: np.ndarray, inverse: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Newton's step for Σ weight·T(z + offset) = T(z), and whether the series converged.

        The density obeys (1 + k·x²)·f′ = −(1 + k)·x·f with k = 1/df. Matching powers of d in
        f(z + d) = f(z)·Σ cₙ·dⁿ gives each coefficient from the two before it.
        """
        k, power = 1 / self.df, np.ones_like(offset)
        before, c = np.zeros_like(z), np.ones_like(z)
        excess, slope = np.zeros((2, len(offset)))
        for n in range(SERIES_TERMS):
            slope += c * ((power * inverse) @ self.weights)
            power *= offset
            moment = power @ self.weights
            excess += c / (n + 1) * moment
            following = -((1 + k + 2 * k * n) * z * c + (1 + k * n) * before) / (1 + k * z * z)
            before, c = c, following / (n + 1)
            if n % 2:  # only even moments say how large the offsets are
                size = (np.abs(c) + np.abs(before) / (n + 1)) / (n + 2)
                summed = size * moment ** ((n + 2) / (n + 1)) * 3 < SERIES_ERROR
                if summed.all():
                    break
        return excess / slope, summed

    def _standard_quantile(self, q: np.ndarray) -> np.ndarray:
        levels = q[:1] if (q == q[0]).all() else q
        return ndtri(levels) if math.isinf(self.df) else stdtrit(self.df, levels)

    def sample(self, rng: np.random.Generator, picks: np.ndarray) -> np.ndarray:
        chosen = np.arange(len(self.loc)), np.searchsorted(np.cumsum(self.weights)[:-1], picks)
        shape = (len(picks), len(self.loc))
        z = rng.standard_normal(shape) if math.isinf(self.df) else rng.standard_t(self.df, shape)
        return self.loc[chosen] + self._scale[chosen] * z

    def expected(self) -> "StudentMixture":
        return replace(self, noise=np.zeros_like(self.noise))

    def take(self, rows: np.ndarray) -> "StudentMixture":
        return replace(self, loc=self.loc[rows], model=self.model[rows])


def student_cdf(z: np.ndarray, df: np.ndarray | float) -> np.ndarray:
    return ndtr(z) if np.isinf(df).all() else stdtr(df, z)


def student_logpdf(z: np.ndarray, df: np.ndarray | float) -> np.ndarray:
    if np.isinf(df).all():
        return -(z * z + math.log(2 * math.pi)) / 2
    return -(df + 1) / 2 * np.log1p(z * z / df) - betaln(0.5, df / 2) - np.log(df) / 2
