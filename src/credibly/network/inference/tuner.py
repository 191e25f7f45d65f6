"""Keeps a chain's step size and metric matched to where the chain is.

The Hessian changes as a network's hidden units turn, and a metric held fixed soon allows only a
fraction of the step. So tuning goes on, slowly, while draws are kept.
"""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from credibly.network.inference.metric import estimate_metric, unit_metric
from credibly.network.inference.moves import BLOCK, Trace, Tuning

LENGTH = 3.0  # the direction is forgotten over this many times √dimension
WINDOW = 8  # blocks of gradients behind each metric
_WILD = 10.0  # times the intended energy error
_EARLY_BLOCKS = 24
_FIRST_STEP = 0.005


class Tuner:
    """Aims at a mean squared energy error of `energy_variance` for each dimension."""

    def __init__(
        self, shapes: Sequence[tuple[int, int]], dimension: int, energy_variance: float
    ) -> None:
        self.step_size = _FIRST_STEP
        self.metric = unit_metric(shapes, dimension)
        self.undone = 0
        self._shapes, self._radius = shapes, math.sqrt(dimension)
        self._error = math.sqrt(energy_variance * dimension)
        self._gradients: deque[np.ndarray] = deque(maxlen=WINDOW * BLOCK)
        self._errors: list[float] = []
        self._blocks = 0

    @property
    def tuning(self) -> Tuning:
        numbers = (self.step_size, LENGTH * self._radius, _WILD * self._error)
        return Tuning._make(map(np.float32, numbers))

    def observe(self, trace: Trace, steps: int) -> None:
        errors = np.abs(np.asarray(trace.energy_errors)[:steps]) / self._error
        kept = errors < _WILD
        self.undone += steps - int(kept.sum())
        self._errors += np.where(kept, errors, _WILD).tolist()
        self._gradients.extend(np.asarray(trace.gradients)[:steps][kept])
        if len(self._errors) >= BLOCK:
            self._retune()

    def _retune(self) -> None:
        self._blocks += 1
        early = self._blocks <= _EARLY_BLOCKS
        # The squared error grows as the sixth power of the step.
        excess = float(np.mean(np.square(self._errors))) + 1e-12
        factor = min(excess ** (-1 / 6 if early else -1 / 16), 3.0)
        self.step_size = min(self.step_size * factor, 0.3 * self._radius)
        self._errors = []
        self._renew_metric()

    def _renew_metric(self) -> None:
        early = self._blocks <= _EARLY_BLOCKS
        if self._gradients and (self._blocks < 4 or self._blocks % (4 if early else WINDOW) == 0):
            self.metric = estimate_metric(self._shapes, np.array(self._gradients))
