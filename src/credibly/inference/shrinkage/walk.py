"""Random-walk Metropolis steps that find their own size during the warm-up."""

import math

import numpy as np

TARGET_ACCEPTANCE = 0.35


class Walk:
    """Steps are about ±size, never near 0, which wastes fewer of them (Yang & Rodríguez 2013)."""

    def __init__(self, size: float, rng: np.random.Generator) -> None:
        self.size, self.rng, self.tuning, self._tuned = size, rng, True, 0

    def steps(self, chains: int) -> np.ndarray:
        jitter = self.rng.uniform(-1, 1, chains)
        return self.size * (jitter + np.copysign(0.5, jitter))

    def accepts(self, log_ratio: np.ndarray) -> np.ndarray:
        taken = accepts(log_ratio, self.rng)
        if self.tuning:
            self._tuned += 1
            gain = 2 * (self._tuned + 3) ** -0.6
            change = gain * (np.count_nonzero(taken) / len(taken) - TARGET_ACCEPTANCE)
            self.size = min(self.size * math.exp(change), 3.0)
        return taken


def accepts(log_ratio: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Metropolis's test. It refuses NaN."""
    return rng.standard_exponential(log_ratio.shape) > -log_ratio
