"""Metropolis with independent proposals, for a posterior that is very nearly standard normal.

Proposals do not depend on the chain, so all are weighed in one large matrix product, and no
gradient is needed. They are Student-t, whose tail covers that of any likelihood here.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

# Given (points, dimension) z: the log densities.
LogDensity = Callable[[np.ndarray], np.ndarray]

TRIAL = 256
BATCH_CELLS = 2**21
LEAST_ACCEPTANCE = 0.6  # below which HMC does better
AMPLE_ACCEPTANCE = 0.75  # below which only every other step is kept
MOST_WEIGHT = 10.0  # times the mean. A larger one is the sign of a tail that proposals miss.
SCALAR_FREEDOM = 6


@dataclass
class Independent:
    """The last `scalars` coordinates are logs of scales and shapes, and get a heavier tail."""

    log_density: LogDensity
    centre: np.ndarray
    scalars: int
    rng: np.random.Generator
    steps: int = 1  # between draws
    covers: bool = True  # whether no proposal so far has had too large a weight

    def suits(self) -> bool:
        """Whether trial proposals show that most would be accepted."""
        weights = self._shares(self._log_weights(self._proposals(TRIAL)))
        acceptance = np.minimum(weights, weights[:, None]).mean()
        self.steps = 1 if acceptance > AMPLE_ACCEPTANCE else 2
        return bool(acceptance > LEAST_ACCEPTANCE and weights.max() < MOST_WEIGHT / 2)

    def advance(self, z: np.ndarray, count: int) -> np.ndarray:
        """(chains, count, dimension) draws that go on from the (chains, dimension) `z`."""
        chains, parts = len(z), []
        batch = max(1, BATCH_CELLS // (z.size * self.steps))
        for start in range(0, count, batch):
            length = min(batch, count - start) * self.steps
            points = np.vstack([z, self._proposals(chains * length)])
            weights = self._log_weights(points)
            self.covers &= bool(self._shares(weights).max() < MOST_WEIGHT)
            bars = (weights + self.rng.standard_exponential(len(weights))).tolist()
            held, levels = list(range(len(points))), weights.tolist()
            for index in range(chains, len(points)):
                if not bars[index] > levels[held[index - chains]]:
                    held[index] = held[index - chains]
            kept = np.reshape(held, (-1, chains))[self.steps :: self.steps]
            parts.append(points[kept.T])
            z = parts[-1][:, -1]
        return np.concatenate(parts, axis=1)

    @property
    def _blocks(self) -> list[tuple[slice, float]]:
        """Coordinates that share a Student-t, and its degrees of freedom."""
        size = len(self.centre) - self.scalars
        each = [(slice(j, j + 1), SCALAR_FREEDOM) for j in range(size, len(self.centre))]
        return [(slice(size), 50 + 10 * size), *each]

    def _proposals(self, count: int) -> np.ndarray:
        z = self.rng.standard_normal((count, len(self.centre)))
        for span, freedom in self._blocks:
            z[:, span] *= np.sqrt(freedom / self.rng.chisquare(freedom, (count, 1)))
        return self.centre + z

    def _log_weights(self, z: np.ndarray) -> np.ndarray:
        weights = self.log_density(z)
        for span, freedom in self._blocks:
            gap = (z - self.centre)[:, span]
            weights += (freedom + gap.shape[1]) / 2 * np.log1p(np.vecdot(gap, gap) / freedom)
        return np.where(np.isnan(weights), -np.inf, weights)

    @staticmethod
    def _shares(log_weights: np.ndarray) -> np.ndarray:
        weights = np.exp(log_weights - log_weights.max())
        return weights / weights.mean()
