"""Censored rows without a model: Kaplan–Meier's curve, concordance, and the sums over risk sets."""

from typing import NamedTuple

import numpy as np

from credibly.tables.encoded import ENTRY, WIDTH
from credibly.tables.training import Training

MOST_EVENTS, MOST_ROWS = 2000, 20_000  # that are set against each other
BLOCK = 200


class FollowUp(NamedTuple):
    """Each row's target lies from `lower` to `upper`, which are equal if it was seen."""

    entry: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, data: Training) -> "FollowUp":
        y, sides, known = data.y, data.rows.censoring, data.rows.known
        width = known.get(WIDTH, 0 * y)
        return cls(
            np.where(known.get(ENTRY, 0 * y) > 0, known.get(ENTRY, 0.0), -np.inf),
            np.where(sides < 0, -np.inf, y),
            np.where((sides > 0) & (width == 0), np.inf, y + width),
            np.ones(len(y)) if data.weights is None else data.weights,
        )

    def take(self, rows: np.ndarray) -> "FollowUp":
        return FollowUp(*(part[rows] for part in self))

    @property
    def has_ended(self) -> np.ndarray:
        return np.isfinite(self.upper)

    @property
    def times(self) -> np.ndarray:
        """When each left. An interval stands at its middle."""
        return np.where(self.has_ended, (self.lower.clip(0) + self.upper) / 2, self.lower)

    def at_risk(self, times: np.ndarray, values: np.ndarray | float = 1.0) -> np.ndarray:
        """(times, …): the weighted sum of the (rows, …) `values` over the rows at risk then."""
        weighted = (self.weights * np.transpose(values)).T

        def from_then(ends: np.ndarray) -> np.ndarray:
            order = np.argsort(-ends, kind="stable")
            sums = np.cumsum(np.concatenate([0 * weighted[:1], weighted[order]]), axis=0)
            return sums[np.searchsorted(-ends[order], -times, side="right")]

        return from_then(self.times) - from_then(self.entry)

    def kaplan_meier(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The chance of lasting past each time, and Greenwood's standard error of it. Past the last
        row they are NaN, unless none has lasted."""
        moments, which = np.unique(self.times[self.has_ended], return_inverse=True)
        risk = self.at_risk(moments).clip(1e-300)
        hazard = (np.bincount(which, self.weights[self.has_ended], len(moments)) / risk).clip(0, 1)
        passed = np.searchsorted(moments, times, side="right")
        lasting = np.append(1, np.cumprod(1 - hazard))[passed]
        squares = np.append(0, np.cumsum(hazard / (1 - hazard).clip(1e-12) / risk))[passed]
        lasting = np.where((times > self.times.max()) & (lasting > 0), np.nan, lasting)
        return lasting, lasting * np.sqrt(squares)

    def concordance(self, predicted: np.ndarray) -> float:
        """Harrell's C: of the pairs whose order is known, the share that `predicted` has right. A
        tie counts a half. Many rows are judged by a sample."""
        chosen = np.random.default_rng(0).permutation(len(predicted))[:MOST_ROWS]
        rows, predicted = self.take(chosen), predicted[chosen]
        events, right, pairs = np.flatnonzero(rows.has_ended)[:MOST_EVENTS], 0.0, 0.0
        is_bound = rows.lower < rows.upper
        for first in np.array_split(events, 1 + len(events) // BLOCK):
            end = rows.upper[first, None]
            is_later = (rows.lower > end) | (
                (rows.lower == end) & (is_bound | is_bound[first, None])
            )
            weights = (is_later & (rows.entry < end)) * rows.weights * rows.weights[first, None]
            right += np.vdot(weights, 1 + np.sign(predicted - predicted[first, None])) / 2
            pairs += weights.sum()
        return float(right / pairs) if pairs else np.nan
