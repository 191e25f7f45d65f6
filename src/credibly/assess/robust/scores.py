"""Each row's quasi-score and information (Wedderburn 1974), which trust only the model's mean."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from credibly.model.families.classes import Classes
from credibly.posterior.base import Posterior
from credibly.posterior.blocks import Blocks
from credibly.posterior.working import NEAREST, range_of, sizes_of, tangents
from credibly.tables.encoded import CENSORED, Encoded
from credibly.tables.training import Training

MOST_LEVERAGE = 0.9  # that a flexible model is taken to have, on average
ENOUGH_ROWS = 20  # for their residuals to give a variance
FAINT = 0.05  # of the median row's information


class Scores(NamedTuple):
    """By the outputs of eta."""

    score: np.ndarray  # (rows, outputs)
    information: np.ndarray  # (rows, outputs, outputs)
    leverage: np.ndarray  # how far the model itself follows one observation, from 0 to 1

    def take(self, rows: np.ndarray | slice) -> "Scores":
        return Scores(*(part[rows] for part in self))


@dataclass(frozen=True)
class Scorer:
    posterior: Posterior  # with no more draws than its means need
    is_flexible: bool
    n_jobs: int | None

    def __call__(self, data: Training) -> Scores:
        family, rows = self.posterior.family, data.rows.as_in_training()
        if CENSORED in rows.known or family.horizon:  # such a row has no residual
            return self.of_the_likelihood(data)
        if isinstance(family, Classes):
            return self._of_classes(data.y, rows)
        mean, doubt, variance = self._by_block(rows, self._moments)
        slope, error = tangents(family, rows, mean[:, None]).ravel(), data.y - mean
        if range_of(family) == (0, 1):  # the slope stops short of 0, so the variance must too
            variance = variance.clip(NEAREST * sizes_of(rows))
        weights = np.ones(len(mean)) if data.weights is None else data.weights
        if self.is_flexible:
            # A mean has the variance h·σ², and a residual (1 − h)·σ², for the leverage h.
            squared = max(weights @ error**2, 1e-300)
            leverage = _average_leverage(weights @ doubt, weights @ doubt + squared, len(mean))
            # Weights that the model learnt would lean on the rows that it fits best. With these,
            # the residuals of each level sum to 0, which is right for any randomised column.
            variance = slope * squared / (1 - leverage) ** 2 / (weights @ slope)
        else:
            # Heavy tails may make the model's variance all but infinite.
            if family.has_noise and family.shapes and len(mean) >= ENOUGH_ROWS:
                variance = variance * max(np.average(error**2 / variance, weights=weights), 1e-300)
            leverage = doubt / variance.clip(1e-300)
        gain = slope / variance.clip(1e-300)
        return Scores((gain * error)[:, None], (gain * slope)[:, None, None], leverage)

    def of_the_likelihood(self, data: Training) -> Scores:
        """The family's own, for one output."""
        family = self.posterior.family

        def of_block(mixture: Any, span: slice) -> np.ndarray:
            y, p = data.y[span, None], mixture.params
            information = np.broadcast_to(family.information(y, p), p["eta"].shape).mean(axis=1)
            score = family.gradient(y, p)["eta"].mean(axis=1)
            return np.array([score, information, information * p["eta"].var(axis=1)])

        score, information, leverage = self._by_block(data.rows.as_in_training(), of_block)
        return Scores(score[:, None], information[:, None, None], leverage)

    def _moments(self, mixture: Any, _: slice) -> np.ndarray:
        mean = mixture.mean()
        variance = 0 * mean if self.is_flexible else mixture.noise_variance()
        return np.array([mean, mixture.model_variance(), variance])

    def _of_classes(self, y: np.ndarray, rows: Encoded) -> Scores:
        def of_block(mixture: Any, _: slice) -> np.ndarray:
            mean = mixture.mean()
            return np.array([mean, mixture.probabilities**2 @ mixture.shares - mean**2])

        mean, doubt = self._by_block(rows, of_block)
        mean = mean.clip(NEAREST)  # as its slope is
        slopes = tangents(self.posterior.family, rows, mean[:, int(mean.shape[1] == 2) :])
        slopes = np.hstack([-slopes, slopes]) if mean.shape[1] == 2 else slopes
        by_class = slopes / mean[..., None]
        leverage = (doubt / mean).sum(axis=1) / slopes.shape[2]
        if self.is_flexible:
            leverage = _average_leverage(doubt.sum(), np.sum(mean * (1 - mean)), len(mean))
        return Scores(by_class[np.arange(len(y)), y], by_class.swapaxes(1, 2) @ slopes, leverage)

    def _by_block(self, rows: Encoded, function: Any) -> np.ndarray:
        width = max(self.posterior.width, rows.values.shape[1] // 16)
        return Blocks(rows, self.posterior.predictive, width, self.n_jobs).map(function, axis=1)


def say_of(information: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """The weight of each row's squared Pearson residual: 1, unless it has next to no information.

    An event that the model took for all but impossible has a residual without bound, which would
    hide whatever the other rows show."""
    median = np.quantile(information, 0.5, axis=0, method="inverted_cdf", weights=weights)
    return (information / np.maximum(FAINT * median, 1e-300)).clip(max=1)


def _average_leverage(doubt: float, noise: float, rows: int) -> np.ndarray:
    return np.full(rows, min(doubt / max(noise, 1e-300), MOST_LEVERAGE))
