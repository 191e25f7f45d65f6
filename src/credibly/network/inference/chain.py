"""One chain: Adam from a random start, then microcanonical Langevin steps.

A chain runs as a generator. It yields each `Move` that it wants made, and is sent the result, so
the same code runs alone in a thread or in a GPU's batch with the others.
"""

import math
from collections import deque
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple, TypeVar

import numpy as np

from credibly.network.inference.kernel import BLOCK, ChainState, Move, Trace
from credibly.network.inference.metric import (
    Metric,
    estimate_metric,
    to_position,
    to_whitened,
    unit_metric,
)
from credibly.network.inference.problem import LogPosterior
from credibly.network.inference.tuner import MinibatchTuner, Tuner
from credibly.network.model.density import hyperparameters_of, matrices

Result = TypeVar("Result")
Moves = Generator[Move, tuple[ChainState, Trace], Result]

WEIGHT_RATE, SCALE_RATE = 0.2, 0.1  # Adam's
_ROTATE_EVERY, _REMEMBERED = 25, 50  # steps of Adam
_WILD_TARGET = 30.0  # sd
_HEAVY_START = -4.0  # a Student-t then starts with 2.2 degrees of freedom, in place of 14
# A chain has failed if its step is this short, this share is undone, or a coordinate is this large.
_FROZEN_STEP, _FROZEN_SHARE, _RUNAWAY = 1e-3, 0.3, 1e3


class Plan(NamedTuple):
    adam: int  # steps
    warmup: int  # Langevin steps before the first draw
    draws: int
    spacing: int  # steps from one draw to the next
    call: int  # steps between looks at Ctrl-C
    batch: int | None = None  # the rows of a minibatch


@dataclass
class Chain:
    problem: LogPosterior
    plan: Plan
    batches: Iterator[int]  # the first tile of each minibatch
    rng: np.random.Generator
    report: Callable[[int], None]  # is told of the steps that were taken
    caution: float  # 1, or more for shorter steps

    def run(self) -> Moves[np.ndarray | None]:
        """(draws, dimension) positions, or None if the chain froze or ran away."""
        plan, structure = self.plan, self.problem.structure
        state = yield from self._optimised()
        if not np.isfinite(state.log_density):
            return None
        tuner = (MinibatchTuner if plan.batch else Tuner)(structure, self.caution)
        state = yield from self._sampled(state, tuner, plan.warmup)
        undone_before = tuner.undone
        draws = np.empty((plan.draws, structure.dimension), np.float32)
        for index in range(plan.draws):
            state = yield from self._sampled(state, tuner, plan.spacing)
            draws[index] = state.position
        undone = (tuner.undone - undone_before) / (plan.draws * plan.spacing)
        frozen = tuner.step_size < _FROZEN_STEP or undone > _FROZEN_SHARE
        return None if frozen or not np.abs(draws).max() < _RUNAWAY else draws

    def _sampled(self, state: ChainState, tuner: Tuner, steps: int) -> Moves[ChainState]:
        for taken in range(0, steps, self.plan.call):
            count = min(steps - taken, self.plan.call)
            sizes = tuner.step_size, tuner.length, tuner.most_error
            state, trace = yield self._move(state, tuner.metric, sizes, count)
            tuner.observe(trace, count)
        return state

    def _optimised(self) -> Moves[ChainState]:
        """A random start, after the plan's steps of Adam, whose rate falls to 0 at their end."""
        shapes, steps = self.problem.structure.shapes, self.plan.adam + 1
        start, rates = self._start()
        zeros, axes = np.zeros_like(start), unit_metric(shapes, len(start))
        state = ChainState(start, zeros, zeros, np.float32(np.nan), zeros)
        recent: deque[np.ndarray] = deque(maxlen=_REMEMBERED)
        taken = next_rotation = 0
        while taken < steps:
            # The first step stays where it is, and only finds a gradient.
            count = min(steps - taken, self.plan.call, _ROTATE_EVERY) if taken else 1
            rate = min(1.0, 2 * (1 - (taken + count / 2) / steps)) if taken else 0.0
            state, trace = yield self._move(state, axes, (rate, 1, 1), count, rates)
            gradients = np.asarray(trace.gradients)[:count]
            recent.extend(gradients[np.isfinite(gradients).all(axis=1)] * (rates > 0))
            taken += count
            if taken >= next_rotation and recent:
                # Take the axes of the recent gradients, and both of Adam's moments in those.
                mean = to_position(axes, np.asarray(state.direction), np)
                metric = estimate_metric(shapes, np.array(recent))
                axes = metric._replace(scales=np.ones_like(metric.scales))
                mean, square = to_whitened(axes, mean, np), metric.scales**-2
                state = state._replace(direction=mean, square=square)
                next_rotation = taken + _ROTATE_EVERY
        return state._replace(direction=np.full_like(start, 1 / math.sqrt(len(start))))

    def _move(
        self,
        state: ChainState,
        metric: Metric,
        sizes: tuple[float, float, float],
        count: int,
        rates: np.ndarray | None = None,
    ) -> Move:
        """`count` steps of Adam at these `rates`, or else Langevin steps."""
        self.report(count)
        noise = np.zeros((BLOCK, len(state.position)), np.float32)
        if rates is None:
            rates = np.zeros_like(noise[0])
            self.rng.standard_normal(dtype=np.float32, out=noise[:count])
        batches = np.zeros(BLOCK, np.int32)
        batches[:count] = list(islice(self.batches, count))
        size, length, most_error = map(np.float32, sizes)
        return Move(state, metric, size, length, most_error, noise, batches, np.int32(count), rates)

    def _start(self) -> tuple[np.ndarray, np.ndarray]:
        """A random position, and Adam's rate for each of its coordinates."""
        structure, constants, rows, _ = self.problem
        places = np.arange(structure.dimension)
        is_weight = places < structure.weight_count
        start = 0.5 * self.rng.standard_normal(len(places)) * is_weight / self.caution
        rates = np.where(is_weight, WEIGHT_RATE, SCALE_RATE) / self.caution
        # Free from the start, the noise would explain away whatever the mean has not yet learnt.
        if structure.varying_noise:
            matrices(structure, start)[-1][-1] = matrices(structure, rates)[-1][-1] = 0.0
        if structure.family.has_noise:
            shapes = hyperparameters_of(structure, places).shapes
            rates[shapes] = 0.0
            # A wild target pulls so hard on the tails that the metric all but freezes them. Until
            # they gave way, a varying noise would swell around that row and its neighbours.
            farthest = np.abs(rows.y - np.median(rows.y)).max()
            if 0 < _WILD_TARGET * constants.output.noise_unit < farthest:
                start[shapes] = _HEAVY_START
        return start.astype(np.float32), rates.astype(np.float32)
