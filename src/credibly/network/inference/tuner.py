"""Keeps a chain's step size and metric matched to where the chain is.

The Hessian changes as a network's hidden units turn, and a metric held fixed soon allows only a
fraction of the step. So tuning goes on, slowly, while draws are kept.
"""

import math
from collections import deque

import numpy as np

from credibly.network.inference.kernel import BLOCK, Trace
from credibly.network.inference.metric import estimate_metric, unit_metric
from credibly.network.model.density import Structure

ENERGY_VARIANCE = 5e-3  # the mean squared energy error that is aimed at, for each dimension
LENGTH, MINIBATCH_LENGTH = 3.0, 15.0  # the direction is forgotten over so many times √dimension
WINDOW = 8  # blocks of gradients behind each metric
_WILD = 10.0  # times the intended energy error, from which a step is undone
_EARLY_BLOCKS = 24  # in which tuning is quicker
_FIRST_STEP = 0.005
_TURN = 0.1  # radians, by which a minibatch's gradient turns the direction
_GROWING_BLOCKS = 8  # over which a minibatch's step grows, while the metric is rough


class Tuner:
    """Tunes by the energy error. A larger `caution` gives shorter steps."""

    def __init__(self, structure: Structure, caution: float) -> None:
        self.shapes, self.radius = structure.shapes, math.sqrt(structure.dimension)
        self.aim = math.sqrt(ENERGY_VARIANCE / caution * structure.dimension)
        self.metric = unit_metric(self.shapes, structure.dimension)
        self.step_size, self.length = _FIRST_STEP, LENGTH * self.radius
        self.most_error = _WILD * self.aim
        self.gradients: deque[np.ndarray] = deque(maxlen=WINDOW * BLOCK)
        self.errors: list[float] = []  # since the step size last changed, over the aim
        self.steps = self.undone = self.blocks = 0

    def observe(self, trace: Trace, steps: int) -> None:
        errors = np.abs(np.asarray(trace.energy_errors)[:steps])
        kept = errors < self.most_error
        self.steps, self.undone = self.steps + steps, self.undone + steps - int(kept.sum())
        self.gradients.extend(np.asarray(trace.gradients)[:steps][kept])
        self._tune(errors, kept)

    def _tune(self, errors: np.ndarray, kept: np.ndarray) -> None:
        self.errors += np.where(kept, errors / self.aim, _WILD).tolist()
        if len(self.errors) >= BLOCK:
            self._end_block()
            # The squared error grows as the sixth power of the step.
            excess, self.errors = float(np.mean(np.square(self.errors))) + 1e-12, []
            factor = min(excess ** (-1 / 6 if self.blocks <= _EARLY_BLOCKS else -1 / 16), 3.0)
            self.step_size = min(self.step_size * factor, 0.3 * self.radius)

    def _end_block(self) -> None:
        self.blocks += 1
        every = 1 if self.blocks < 4 else 4 if self.blocks <= _EARLY_BLOCKS else WINDOW
        if self.gradients and self.blocks % every == 0:
            self.metric = estimate_metric(self.shapes, np.array(self.gradients))


class MinibatchTuner(Tuner):
    """There is no energy error to tune by, so the step is set by how far a gradient turns the
    direction. In the metric that has length √dimension, and a step of t·√dimension turns by t."""

    def __init__(self, structure: Structure, caution: float) -> None:
        super().__init__(structure, caution)
        self.length, self.most_error = MINIBATCH_LENGTH * self.radius, math.inf
        self.full_step = _TURN * self.radius / caution

    def _tune(self, errors: np.ndarray, kept: np.ndarray) -> None:
        if self.steps >= (self.blocks + 1) * BLOCK:
            self._end_block()
            self.step_size = self.full_step * min(1.0, self.blocks / _GROWING_BLOCKS)
