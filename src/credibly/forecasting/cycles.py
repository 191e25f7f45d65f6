"""The cycles that a series may have, each as waves whose sizes the filter learns."""

from typing import NamedTuple

import numpy as np
from scipy.special import fdtrc

from credibly.forecasting.frequency import Frequency
from credibly.tables.calendar import YEAR

CALENDAR = {"daily": 1.0, "weekly": 7.0, "yearly": YEAR}  # in days
# A cycle with more waves keeps its lowest, and those that stand out. Time goes as their square.
MOST_WAVES, LOWEST_WAVES, MOST_SCREENED = 26, 6, 84
LONGEST_SEARCHED = 60  # steps of a cycle, where times are mere numbers
FALSE_ALARM = 0.05


class Cycle(NamedTuple):
    name: str
    period: float  # in steps
    waves: np.ndarray  # how often each comes round in a period

    def columns(self, elapsed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Cosines and sines, and each one's wave. That of two steps has no sine."""
        angles = 2 * np.pi / self.period * np.outer(elapsed, self.waves)
        has_sine = 2 * self.waves != self.period
        columns = np.hstack([np.cos(angles), np.sin(angles[:, has_sine])])
        return columns, np.append(self.waves, self.waves[has_sine])


def cycles_of(frequency: Frequency, y: np.ndarray) -> list[Cycle]:
    """Those that have come round, from the shortest. `y` are the values that were seen."""
    elapsed, cycles = frequency.elapsed(frequency.ticks), list[Cycle]()
    changes = _changes(y, frequency.ticks)
    for name, period in periods_of(frequency, changes).items():
        if elapsed[-1] < period:
            break
        waves = np.arange(1, min(int(period / 2), MOST_SCREENED) + 1)
        for shorter in cycles:  # whose waves this one would repeat
            waves = waves[np.abs((waves * shorter.period / period + 0.5) % 1 - 0.5) > 1e-6]
        if len(waves) > MOST_WAVES:
            waves = _standing_out(waves, period, elapsed, changes)
        cycles.append(Cycle(name, period, waves))
    return cycles


def periods_of(frequency: Frequency, changes: np.ndarray) -> dict[str, float]:
    """In steps, by name."""
    if not frequency.clock.in_days:
        period = _likeliest_period(frequency.ticks, changes)
        return {f"{period}-step": float(period)} if period else {}
    periods = {name: days / frequency.clock.step for name, days in CALENDAR.items()}
    # Summer time leaves a step a little off, and a wave must keep time over thousands.
    whole = {n: round(p) if abs(p - round(p)) < 1e-4 * p else p for n, p in periods.items()}
    return {name: float(period) for name, period in whole.items() if period >= 2}


def _changes(y: np.ndarray, ticks: np.ndarray) -> np.ndarray:
    """Since the step before, which takes out a trend; 0 after a gap. Wild ones are tamed."""
    changes = np.diff(y, prepend=y[0]) * (np.diff(ticks, prepend=ticks[0]) == 1)
    return (changes - changes.mean()).clip(-4 * changes.std(), 4 * changes.std())


def _likeliest_period(ticks: np.ndarray, changes: np.ndarray) -> int:
    """By an analysis of variance of the changes by phase. It is 0 if chance explains the best."""
    periods, scores = range(2, min(len(ticks) // 3, LONGEST_SEARCHED) + 1), []
    for period in periods:
        phases = ticks[1:] % period
        sums, sizes = np.bincount(phases, changes[1:]), np.bincount(phases)
        between, left = sums**2 @ (1 / sizes.clip(1)), len(ticks) - 1 - period
        ratio = between / (period - 1) / max((changes[1:] @ changes[1:] - between) / left, 1e-300)
        scores.append((fdtrc(period - 1, left, ratio), -ratio, period))
    chance, _, period = min(scores)
    return period if chance < FALSE_ALARM / len(periods) else 0


def _standing_out(
    waves: np.ndarray, period: float, elapsed: np.ndarray, changes: np.ndarray
) -> np.ndarray:
    """By the periodogram, over its level between the waves nearby (Fisher 1929)."""

    def power(cycles: np.ndarray) -> np.ndarray:
        return np.abs(np.exp(2j * np.pi / period * np.outer(cycles, elapsed)) @ changes) ** 2

    between = power(np.arange(waves[-1] + 6) + 0.5)
    usual = np.array([between[max(wave - 6, 0) : wave + 6].mean() for wave in waves])
    ratios = power(waves) / usual.clip(1e-300)
    ratios[:LOWEST_WAVES] = np.inf
    strongest = np.argsort(-ratios, kind="stable")[:MOST_WAVES]
    return np.sort(waves[strongest[ratios[strongest] > np.log(len(waves) / FALSE_ALARM)]])
