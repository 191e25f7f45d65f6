"""Draws of one series' next steps, from its raw and its logged scale by how well each fits."""

import math
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from credibly.errors import DataError
from credibly.forecasting.cycles import Cycle, cycles_of
from credibly.forecasting.frequency import Frequency
from credibly.forecasting.importance import Proposal, laplace, weighted_sample
from credibly.forecasting.kalman import Filtered, filtered, paths
from credibly.forecasting.scales import Scale
from credibly.forecasting.series import KnownInputs
from credibly.forecasting.structure import StateSpace, StructuralModel
from credibly.model.timeline import MONTH
from credibly.runtime import progress

DRAWS = 2000
LEARNT_FROM = 1100  # the latest values, which set the scales. The states are filtered through all.
# The points of a batch, and the cells of covariance that it may work through.
MOST_POINTS, FEWEST_POINTS, WORK = 192, 32, 10**8
TEMPERING = 0.5  # the power of the evidence. Neither scale is right, so both keep some weight.
LEAST_WEIGHT = 0.05


class Drawn(NamedTuple):
    draws: np.ndarray  # (draws, steps)
    cycles: list[Cycle]
    logged: float  # the share of the draws that are from that scale


def drawn(
    frequency: Frequency,
    y: np.ndarray,
    inputs: KnownInputs,
    ahead: np.ndarray,
    rng: np.random.Generator,
) -> Drawn:
    """At the ticks `ahead`. `y` and the inputs' past are at the `frequency`'s."""
    past, cycles = frequency.ticks[-1] + 1, cycles_of(frequency, y)
    is_complete = ~np.isnan(inputs.past).any(axis=1)
    values, columns = np.full(past, np.nan), np.zeros((ahead[-1] + 1, inputs.past.shape[1]))
    values[seen := frequency.ticks[is_complete]] = y[is_complete]
    columns[seen], columns[ahead] = inputs.past[is_complete], inputs.future
    if np.nanmin(values) == np.nanmax(values):
        return Drawn(np.full((DRAWS, len(ahead)), np.nanmin(values)), [], 0.0)
    months = frequency.clock.step / MONTH if frequency.clock.in_days else 1.0
    structure = StructuralModel.of(
        frequency.elapsed(np.arange(len(columns))), cycles, columns, months
    )
    scales = Scale.each_for(values, round(cycles[0].period) if cycles else 1)
    fits = [ScaledSeries(structure, scale, values) for scale in scales]
    modes = [fit.mode() for fit in fits]
    evidences = np.add([evidence for _, evidence in modes], [fit.log_jacobian for fit in fits])
    if not np.isfinite(evidences).any():
        raise DataError("The values span too many orders of magnitude to be forecast.")
    weights = softmax(TEMPERING * evidences)
    weights *= weights > LEAST_WEIGHT
    counts, parts = rng.multinomial(DRAWS, weights / weights.sum()), []
    for fit, (mode, _), count in zip(fits, modes, counts, strict=True):
        if count:
            sample = weighted_sample(fit.log_likelihood, mode, fit.batch, rng)
            parts.append(fit.onward(*sample, count, rng)[ahead - past])
    return Drawn(rng.permutation(np.hstack(parts).T), cycles, float(counts[:-1].sum() / DRAWS))


@dataclass(frozen=True)
class ScaledSeries:
    """A series on one scale, under the structural model."""

    structure: StructuralModel
    scale: Scale
    values: np.ndarray  # of every past step

    def mode(self) -> tuple[Proposal, float]:
        """With the log evidence of the scaled values."""
        y = self.scale.of(self.values[self._start :])
        starts = self.structure.starts(np.abs(np.diff(y[~np.isnan(y)])).max())
        return max((laplace(self.log_likelihood, start) for start in starts), key=itemgetter(1))

    def log_likelihood(self, scores: np.ndarray) -> np.ndarray:
        progress("Forecasting")
        return self._filtered(scores, self._start)[1].log_densities

    @property
    def log_jacobian(self) -> float:
        return self.scale.log_jacobian(self.values[self._start :])

    @property
    def batch(self) -> int:
        """Fewer points for a long series, which leaves less doubt about its scales."""
        cells = (len(self.values) - self._start) * self.structure.loadings.shape[1] ** 2
        return int(np.clip(WORK / cells, FEWEST_POINTS, MOST_POINTS))

    def onward(
        self, points: np.ndarray, weights: np.ndarray, draws: int, rng: np.random.Generator
    ) -> np.ndarray:
        """(steps, draws), in the target's units."""
        count = math.ceil(self.batch / 3)  # by systematic resampling
        chosen = np.searchsorted(weights.cumsum()[:-1], (np.arange(count) + rng.random()) / count)
        chosen, each = np.unique(chosen, return_inverse=True)
        system, last = self._filtered(points[chosen], 0)
        loadings = self.structure.loadings[len(self.values) :]
        each, shock = np.resize(each, draws), self.scale.largest_shock
        return self.scale.back(paths(system, last, each, loadings, shock, rng))

    @cached_property
    def _start(self) -> int:
        return int(np.flatnonzero(~np.isnan(self.values))[-LEARNT_FROM:][0])

    def _filtered(self, scores: np.ndarray, start: int) -> tuple[StateSpace, Filtered]:
        y = self.scale.of(self.values[start:])
        system = self.structure.system(scores, 25 + np.nanmean(y**2))  # a wide first level
        at_most = self.scale.has_zeros & (self.values[start:] == 0)
        return system, filtered(system, y, self.structure.loadings[start:], at_most)
