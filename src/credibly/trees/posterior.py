"""Boosted trees as a network whose one layer reads each bag's sums."""

from dataclasses import dataclass, field
from typing import NoReturn

import numpy as np
import pandas as pd

from credibly.network.posterior.draws import NetworkPosterior
from credibly.storage.state import stored
from credibly.tables.encoded import Encoded, MissingValue
from credibly.trees.forest import Forest, bag_without


@stored("posterior/trees", joint_seed=None)
@dataclass(frozen=True)
class TreesPosterior(NetworkPosterior):
    """Each draw weighs the bags in its own way, so draws differ as much as the bags do.

    `layers` holds one array, (draws, outputs, bags + 1), whose last column is the intercept.
    """

    forests: tuple[Forest, ...] = field(kw_only=True)  # for the mean, and for any noise

    is_stepwise, leave_one_out = True, None

    @property
    def work(self) -> float:
        return sum(forest.splits[0].size for forest in self.forests) / 16

    def _outputs(self, rows: Encoded, values: np.ndarray) -> np.ndarray:
        sums = np.concatenate([forest.sums(values) for forest in self.forests])
        if rows.as_fitted:  # as the last layer saw them: out of bag
            unseen = sums[:, bag_without(rows, sums.shape[1]), np.arange(len(rows))]
            sums = np.broadcast_to(unseen[:, None], sums.shape)
        layer = self.layers[0].transpose(1, 2, 0)
        return sums.swapaxes(1, 2) @ layer[:, :-1] + layer[:, -1:]

    def _unknown_sd(self, unknown: MissingValue) -> float:
        sensitivity = float(np.linalg.norm(self._effects.sensitivity[unknown.columns]))
        return sensitivity or super()._unknown_sd(unknown)

    def summary(self, level: float) -> pd.DataFrame:
        """Each column's share of what the splits gained."""
        return pd.DataFrame({"importance": self._effects.importance}, list(self._effects.names))

    def draws(self, *_: object, **__: object) -> NoReturn:
        raise ValueError("Boosted trees have neither a prior nor parameters to draw: they predict.")

    prior = traces = draws
