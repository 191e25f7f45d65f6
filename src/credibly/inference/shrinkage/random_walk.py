"""Random-walk Metropolis steps of one hyperparameter."""

from typing import NamedTuple

import numpy as np

from credibly.inference.kernel import StepSize, Tuning, acceptance, accepts

TARGET_ACCEPTANCE = 0.35
# Most are about 1, since short steps gain little (Yang & Rodríguez 2013). The others serve where
# the posterior is much narrower or wider than it mostly is.
LENGTHS = np.concatenate([np.linspace(0.55, 1.45, 400), np.geomspace(0.1, 5, 100)])
STEPS = np.concatenate([LENGTHS, -LENGTHS])


class RandomWalk(NamedTuple):
    step_size: StepSize
    rng: np.random.Generator

    @classmethod
    def of(cls, name: object, tuning: Tuning, rng: np.random.Generator) -> "RandomWalk":
        return cls(tuning.step_size(name, start=0.5, most=3.0), rng)

    def steps(self, chains: int) -> np.ndarray:
        return self.step_size.value * STEPS[(len(STEPS) * self.rng.random(chains)).astype(int)]

    def accepts(self, log_ratio: np.ndarray) -> np.ndarray:
        if self.step_size.adapting:
            self.step_size.update(acceptance(log_ratio), TARGET_ACCEPTANCE)
        return accepts(log_ratio, self.rng)
