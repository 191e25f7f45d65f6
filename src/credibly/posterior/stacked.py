"""Several models' predictive distributions, as one weighted mixture."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import logsumexp

from credibly.posterior.classes import ClassMixture
from credibly.posterior.mixtures import DrawMixture, Mixture


def stacked(parts: Sequence[Any], weights: np.ndarray) -> Any:
    """Of `Mixture`s or `ClassMixture`s for the same rows. The weights are positive."""
    if len(parts) == 1:
        return parts[0]
    if not isinstance(parts[0], ClassMixture):
        return StackedMixture(tuple(parts), weights)
    shares = [weight * part.shares for part, weight in zip(parts, weights, strict=True)]
    joined = np.concatenate([part.log_probabilities for part in parts], axis=2)
    return ClassMixture(joined, np.concatenate(shares))


@dataclass(frozen=True)
class StackedMixture(Mixture):
    parts: tuple[Mixture, ...]
    weights: np.ndarray

    @property
    def discrete(self) -> bool:
        return self.parts[0].discrete

    def _each(self, function: Callable[[Mixture], Any]) -> np.ndarray:
        return np.stack([function(part) for part in self.parts])

    def _average(self, function: Callable[[Mixture], np.ndarray]) -> np.ndarray:
        return (self.weights[:, None] * self._each(function)).sum(axis=0)

    def mean(self) -> np.ndarray:
        return self._average(lambda part: part.mean())

    def model_variance(self) -> np.ndarray:
        mean = self.mean()
        return self._average(lambda part: part.model_variance() + (part.mean() - mean) ** 2)

    def noise_variance(self) -> np.ndarray:
        return self._average(lambda part: part.noise_variance())

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return self._average(lambda part: part.cdf(y))

    def logpdf(self, y: np.ndarray) -> np.ndarray:
        return logsumexp(self._each(lambda part: part.logpdf(y)), 0, self.weights[:, None])

    def guess(self, q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        starts, sds = self._each(lambda part: part.guess(q)).swapaxes(0, 1)
        return starts[self.weights.argmax()], sds.max(axis=0) + np.ptp(starts, axis=0)

    def atoms(self, y: np.ndarray) -> np.ndarray | bool:
        return self.parts[0].atoms(y)

    def quantile(self, q: np.ndarray) -> np.ndarray:
        """For amounts or shares, searched as each part's is."""
        first = self.parts[0]
        if isinstance(first, DrawMixture) and all(np.all(p.support()[0] == 0) for p in self.parts):
            return first.quantile_of(self, q)
        return super().quantile(q)

    def sample(self, rng: np.random.Generator, picks: np.ndarray) -> np.ndarray:
        starts = np.cumsum(self.weights) - self.weights
        chosen = np.searchsorted(starts, picks, side="right") - 1
        within = ((picks - starts[chosen]) / self.weights[chosen]).clip(0, 1 - 1e-12)
        draws = self._each(lambda part: part.sample(rng, within))
        return np.take_along_axis(draws, np.broadcast_to(chosen, draws.shape[1:])[None], 0)[0]

    def support(self) -> tuple[np.ndarray | float, np.ndarray | float]:
        least, most = zip(*(part.support() for part in self.parts), strict=True)
        return np.min(np.broadcast_arrays(*least), 0), np.max(np.broadcast_arrays(*most), 0)

    def expected(self) -> Mixture:
        return stacked([part.expected() for part in self.parts], self.weights)

    def take(self, rows: np.ndarray) -> Mixture:
        return replace(self, parts=tuple(part.take(rows) for part in self.parts))
