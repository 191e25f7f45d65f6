"""A network's level past its last date, where that drifts.

A network would go on in a straight line from the last few rows. So for later rows its date stands
still, and a linear model's trend, fitted to what it then leaves unexplained, is added to its eta.
"""

from dataclasses import dataclass

import numpy as np

from credibly.model.timeline import Clock
from credibly.posterior.linear.draws import LinearDraws
from credibly.storage.state import stored
from credibly.tables.encoded import FLAGS, Encoded


@stored("later_level")
@dataclass(frozen=True)
class LaterLevel:
    name: str  # of the date
    place: int  # among the encoded columns
    clock: Clock
    last: int  # the tick of the last training row
    draws: LinearDraws | None = None  # of the level, by the tick

    def stopped(self, values: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        """With the date of those rows at the last tick."""
        values = values.copy()
        values[rows, self.place] = self.clock.origin + self.last * self.clock.step
        return values

    def is_later(self, values: np.ndarray) -> np.ndarray:
        return self.clock.ticks(values[:, self.place]) > self.last

    def at(self, values: np.ndarray, size: int, joint_seed: int | None) -> np.ndarray:
        """(rows, size) draws."""
        assert self.draws is not None
        ticks, which = np.unique(self.clock.ticks(values[:, self.place]), return_inverse=True)
        rows = Encoded(ticks[:, None].astype(float), np.zeros((len(ticks), len(FLAGS)), bool))
        draws = self.draws.some_draws(np.arange(size) % self.draws.size, joint_seed)
        return draws.params(rows)["eta"][which, 0]
