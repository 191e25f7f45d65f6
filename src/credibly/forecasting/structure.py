"""The structural model of a series (Harvey 1989), and the priors of its scales.

    y = level + error + loadings·coefficients + noise
    level′ = level + slope + a random step;   slope′ = φ·slope + …;   error′ = ρ·error + …

The coefficients are those of a line, of the cycles' waves, which drift, and of any inputs. Now and
then the noise is an outlier, or the level jumps. All is in units of the series' usual change.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from credibly.forecasting.cycles import Cycle

LEVEL, SLOPE, ERROR = range(3)  # places in the state. The coefficients follow.
CHANCES = np.array([0.98, 0.01, 0.01])  # of a usual step, an outlier and a jump
LEAST_NOISE = 1e-6  # variance, which keeps a series without any from drowning in rounding

# Priors of the log of each sd, as the (mean, sd) of a normal whose tails are then made longer. They
# are for a step of a month, and were set on series of the first Makridakis competition.
PRIORS = {
    "noise": (-1.5, 1.0),
    "error": (-1.2, 1.0),
    "walk": (-1.0, 0.9),
    "slope": (-2.3, 0.8),  # of its step
    "outlier": (0.5, 0.8),
    "jump": (0.5, 0.8),
    "memory": (1.2, 0.6),  # the log of the steps in which a slope falls to 1/e
    "persistence": (0.5, 1.0),  # the logit of ρ
}
LINE, INPUTS, CYCLE, CYCLE_DRIFT = (-2.8, 1.2), (0.0, 1.5), (-1.5, 1.5), (-3.8, 1.0)
# In a longer step, more of the change is lasting. A mean moves by this times log(step / month).
BY_STEP = {"walk": 0.25, "slope": 0.5}
WILD = 12.0  # usual changes
SMOOTHNESS = 3  # the power of its frequency by which the variance of a smooth cycle's wave falls


class StateSpace(NamedTuple):
    """Variances, but for `decay`. The last axis of each is over points of the hyperparameters."""

    noise: np.ndarray
    outlier: np.ndarray
    jump: np.ndarray
    decay: np.ndarray  # (2, points): φ and ρ
    first: np.ndarray  # (states, points)
    step: np.ndarray  # (states, points)

    def move(self, states: np.ndarray) -> None:
        """Multiply by the transition matrix, in place, along the first axis."""
        states[LEVEL] += states[SLOPE]
        states[SLOPE] *= self.decay[0]
        states[ERROR] *= self.decay[1]


class SharedScale(NamedTuple):
    """One that some coefficients have."""

    prior: tuple[float, float]
    places: slice  # in the state
    shares: np.ndarray | float  # of its square, that each has as its variance
    is_drift: bool = False  # whether that is of a step, and not of the first value


@dataclass(frozen=True)
class StructuralModel:
    """Its hyperparameters are given as (points, size) standard normal scores under the prior."""

    loadings: np.ndarray  # (steps, states), past and future
    scales: tuple[SharedScale, ...]
    months: float  # in a step

    @classmethod
    def of(
        cls, elapsed: np.ndarray, cycles: Sequence[Cycle], inputs: np.ndarray, months: float
    ) -> "StructuralModel":
        """`inputs` are (steps, columns), and standardised."""
        columns, scales = [np.tile([1.0, 0.0, 1.0], (len(elapsed), 1))], list[SharedScale]()

        def placed(more: np.ndarray) -> slice:
            start = sum(block.shape[1] for block in columns)
            columns.append(more)
            return slice(start, start + more.shape[1])

        line = LINE[0] + BY_STEP["slope"] * _log_months(months), LINE[1]
        scales.append(SharedScale(line, placed(np.arange(len(elapsed))[:, None]), 1.0))
        for cycle in cycles:
            loadings, waves = cycle.columns(elapsed)
            places, slower = placed(loadings), math.log(max(cycle.period / 12, 1)) / 2
            # A smooth shape and a rough one are added, and the series says how much it has of each.
            for sizes in (waves ** -float(SMOOTHNESS), np.ones(len(waves))):
                shares = 2 * sizes / sizes.sum()  # since a wave's mean square is a half
                scales.append(SharedScale(CYCLE, places, shares))
                scales.append(
                    SharedScale((CYCLE_DRIFT[0] - slower, CYCLE_DRIFT[1]), places, shares, True)
                )
        if inputs.shape[1]:
            scales.append(SharedScale(INPUTS, placed(inputs), 1.0))
        return cls(np.hstack(columns), tuple(scales), months)

    def starts(self, largest_change: float) -> list[np.ndarray]:
        """Of searches. The first has large scales, so that no value passes for an outlier at once.
        A wild change may be one, or a jump, which is another peak of the posterior."""
        shocks = [list(PRIORS).index(name) for name in ("outlier", "jump")]
        usual = np.ones(len(PRIORS) + len(self.scales))
        usual[shocks[0] : len(PRIORS)] = 0
        if largest_change < WILD:
            return [usual]
        wild, grid, (mean, sd) = usual.copy(), np.linspace(0, 10), PRIORS["outlier"]
        wild[shocks] = np.interp(math.log(largest_change), mean + sd * _long_tailed(grid), grid)
        return [usual, wild]

    def system(self, scores: np.ndarray, first_level: float) -> StateSpace:
        """`first_level` is the variance of that."""
        means, sds = self._priors
        logs = (means + sds * _long_tailed(scores)).T.clip(-15, 15)
        noise, error, walk, slope, outlier, jump, _, _, *shared = np.exp(2 * logs)
        memory, persistence = logs[len(PRIORS) - 2 : len(PRIORS)]
        damping, correlation = np.exp(-np.exp(-memory)), expit(persistence)
        first, step = np.zeros((2, self.loadings.shape[1], len(scores)))
        first[LEVEL], step[LEVEL] = first_level, walk
        first[SLOPE], step[SLOPE] = slope / (1 - damping**2), slope
        first[ERROR], step[ERROR] = error, error * (1 - correlation**2)
        for scale, variance in zip(self.scales, shared, strict=True):
            (step if scale.is_drift else first)[scale.places] += np.outer(scale.shares, variance)
        decay = np.array([damping, correlation])
        return StateSpace(noise + LEAST_NOISE, outlier, jump, decay, first, step)

    @cached_property
    def _priors(self) -> np.ndarray:
        """(2, size): the means and the sds."""
        longer = _log_months(self.months)
        fixed = [(mean + BY_STEP.get(key, 0) * longer, sd) for key, (mean, sd) in PRIORS.items()]
        return np.array([*fixed, *(scale.prior for scale in self.scales)]).T


def _long_tailed(scores: np.ndarray) -> np.ndarray:
    """So that a part that a series lacks can vanish, and one that rules it is within reach."""
    return scores + ((scores - 1.5).clip(0) ** 2 - scores.clip(max=0) ** 2) / 2


def _log_months(months: float) -> float:
    return min(max(math.log(months), -4.0), 2.5)  # from half a day to a year
