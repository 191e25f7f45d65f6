"""Random-walk Metropolis steps that find their own size during the warm-up."""

import math

import numpy as np

TARGET_ACCEPTANCE = 0.35
# Most are about 1, since short steps gain little (Yang & Rodríguez 2013). The others serve where
# the posterior is much narrower or wider than it mostly is.
LENGTHS = np.concatenate([np.linspace(0.55, 1.45, 400), np.geomspace(0.1, 5, 100)])
STEPS = np.concatenate([LENGTHS, -LENGTHS])


class Walk:
    def __init__(self, size: float, rng: np.random.Generator) -> None:
        self.size, self.rng, self.tuning, self._tuned = size, rng, True, 0

    def steps(self, chains: int) -> np.ndarray:
        return self.size * STEPS[(len(STEPS) * self.rng.random(chains)).astype(int)]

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
