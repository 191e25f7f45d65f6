"""A network's level past its last date, where that drifts.

A network would go on in a straight line from the last few rows. So for later rows its date stands
still, and a linear model's trend, fitted to what it then leaves unexplained, is added to its eta.
"""

from dataclasses import dataclass

import numpy as np

from credibly.posterior.linear.draws import LinearDraws
from credibly.storage.state import stored
from credibly.tables.encoded import FLAGS, Encoded


@stored("later_level")
@dataclass(frozen=True)
class LaterLevel:
    name: str  # of the date
    place: int  # among the encoded columns
    last: float  # the day on which the training rows' last step ends
    draws: LinearDraws | None = None  # of the level, by the day
    noise_left: float = 1.0  # of the network's sd: the rest was the level, which it did not follow

    def stopped(self, values: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
        """With the date of those rows at the `last`."""
        values = values.copy()
        values[rows, self.place] = self.last
        return values

    def is_later(self, values: np.ndarray) -> np.ndarray:
        return values[:, self.place] > self.last

    def at(self, values: np.ndarray, size: int, joint_seed: int | None) -> np.ndarray:
        """(rows, size) draws."""
        assert self.draws is not None
        days, which = np.unique(values[:, self.place], return_inverse=True)
        rows = Encoded(days[:, None], np.zeros((len(days), len(FLAGS)), bool))
        draws = self.draws.some_draws(np.arange(size) % self.draws.size, joint_seed)
        return draws.params(rows)["eta"][which, 0]
