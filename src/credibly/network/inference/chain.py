"""One chain: Adam from a random start, then microcanonical Langevin steps.

A chain is a generator. It yields each `Move` that it wants made, and is sent the result, so the
same code runs alone in a thread or in a batch with the others.
"""

import math
from collections import deque
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

import numpy as np

from credibly.network.inference.adam import new_axes
from credibly.network.inference.metric import unit_metric
from credibly.network.inference.moves import BLOCK, Move, State, Trace, Tuning
from credibly.network.inference.tuner import Tuner
from credibly.network.model.density import Structure, hyperparameters_of, matrices

Result = TypeVar("Result")
Moves = Generator[Move, tuple[State, Trace], Result]

WEIGHT_RATE, SCALE_RATE = 0.2, 0.1
_ROTATE_EVERY, _REMEMBERED = 25, 50  # steps of Adam
_HEAVY_START = -4.0  # a Student-t then starts with 2.2 degrees of freedom, in place of 14
_FROZEN_STEP, _FROZEN_SHARE, _RUNAWAY = 1e-3, 0.3, 1e3


@dataclass(frozen=True)
class Plan:
    chains: int
    adam: int  # steps
    warmup: int  # Langevin steps before the first draw
    draws: int
    spacing: int  # steps from one draw to the next
    call: int  # steps between looks at Ctrl-C
    batch: int | None = None  # the rows of a minibatch
    heavy_tails: bool = False  # whether the noise's shapes start low

    @property
    def steps(self) -> int:
        return self.adam + self.warmup + self.draws * self.spacing


def run_chain(
    structure: Structure,
    plan: Plan,
    tuner: Tuner,
    batches: Iterator[int],
    rng: np.random.Generator,
    report: Callable[[int], None],
    caution: float = 1.0,
) -> Moves[np.ndarray | None]:
    """(draws, dimension) positions, or None if the chain froze or ran away."""
    state = yield from _optimised(structure, plan, batches, rng, report, caution)
    if not np.isfinite(state.log_density):
        return None
    no_rates = np.zeros(structure.dimension, np.float32)

    def move(state: State, steps: int) -> Moves[State]:
        while steps:
            count = min(steps, plan.call)
            noise = np.zeros((BLOCK, structure.dimension), np.float32)
            rng.standard_normal(dtype=np.float32, out=noise[:count])
            chosen = _next_batches(batches, count)
            state, trace = yield Move(
                state, tuner.metric, tuner.tuning, noise, chosen, np.int32(count), no_rates
            )
            tuner.observe(trace, count)
            report(count)
            steps -= count
        return state

    state = yield from move(state, plan.warmup)
    undone_before = tuner.undone
    draws = np.empty((plan.draws, structure.dimension), np.float32)
    for index in range(plan.draws):
        state = yield from move(state, plan.spacing)
        draws[index] = state.position
    undone = (tuner.undone - undone_before) / (plan.draws * plan.spacing)
    frozen = tuner.step_size < _FROZEN_STEP or undone > _FROZEN_SHARE
    return None if frozen or not np.abs(draws).max() < _RUNAWAY else draws


def _next_batches(batches: Iterator[int], count: int) -> np.ndarray:
    chosen = np.zeros(BLOCK, np.int32)
    chosen[:count] = list(islice(batches, count))
    return chosen


def _optimised(
    structure: Structure,
    plan: Plan,
    batches: Iterator[int],
    rng: np.random.Generator,
    report: Callable[[int], None],
    caution: float,
) -> Moves[State]:
    """A random start, after the plan's steps of Adam, whose rate falls to 0 at their end."""
    size = structure.dimension
    start, rates = _start(structure, plan, rng, caution)
    zeros, no_noise = np.zeros(size, np.float32), np.zeros((BLOCK, size), np.float32)
    state = State(start, zeros, zeros, np.float32(np.nan), zeros)
    axes = unit_metric(structure.shapes, size)
    recent: deque[np.ndarray] = deque(maxlen=_REMEMBERED)
    taken = rotated = 0
    while taken <= plan.adam:
        # The first step stays where it is, and only finds a gradient.
        count = min(plan.adam + 1 - taken, plan.call, _ROTATE_EVERY) if taken else 1
        rate = min(1.0, 2 * (1 - (taken + count / 2) / (plan.adam + 1))) if taken else 0.0
        tuning = Tuning._make(map(np.float32, (rate, 1, 1)))
        state, trace = yield Move(
            state, axes, tuning, no_noise, _next_batches(batches, count), np.int32(count), rates
        )
        gradients = np.asarray(trace.gradients)[:count]
        recent.extend(gradients[np.isfinite(gradients).all(axis=1)] * (rates > 0))
        report(count)
        if (taken := taken + count) > rotated and recent:
            rotated = taken + _ROTATE_EVERY - 1
            axes, mean, square = new_axes(
                structure.shapes, np.array(recent), axes, np.asarray(state.direction)
            )
            state = state._replace(direction=mean, square=square)
    return state._replace(direction=np.full(size, 1 / math.sqrt(size), np.float32))


def _start(
    structure: Structure, plan: Plan, rng: np.random.Generator, caution: float
) -> tuple[np.ndarray, np.ndarray]:
    """A random position, and Adam's rate for each of its coordinates."""
    places = np.arange(structure.dimension)
    is_weight = places < structure.weight_count
    start = 0.5 * rng.standard_normal(len(places)) * is_weight / caution
    rates = np.where(is_weight, WEIGHT_RATE, SCALE_RATE) / caution
    # Free from the start, the noise would explain away whatever the mean has not yet learnt.
    if structure.family.has_noise:
        shapes = hyperparameters_of(structure, places).shapes
        rates[shapes], start[shapes] = 0.0, _HEAVY_START * plan.heavy_tails
    if structure.varying_noise:
        matrices(structure, start)[-1][-1] = matrices(structure, rates)[-1][-1] = 0.0
    return start.astype(np.float32), rates.astype(np.float32)
