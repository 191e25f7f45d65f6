"""One chain: Adam from a random start, then microcanonical Langevin steps.

A chain is a generator. It yields each `Move` that it wants made, and is sent the result, so the
same code runs alone in a thread or in a batch with the others.
"""

import math
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

import numpy as np

from credibly.inference.network.adam import ascend
from credibly.inference.network.device import on_host
from credibly.inference.network.metric import unit_metric
from credibly.inference.network.microcanonical import Move, State, Trace, Tuning
from credibly.inference.network.tuner import BLOCK, Tuner
from credibly.model.network_density import Structure, extras_of, matrices

Result = TypeVar("Result")
Moves = Generator[Move, tuple[State, Trace], Result]

WEIGHT_RATE, SCALE_RATE = 0.2, 0.1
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
    state = yield from _optimised(structure, plan.adam, batches, rng, report, caution)
    if not np.isfinite(state.log_density):
        return None

    def move(state: State, steps: int) -> Moves[State]:
        while steps:
            count = min(steps, plan.call)
            noise = np.zeros((BLOCK, structure.dimension), np.float32)
            rng.standard_normal(dtype=np.float32, out=noise[:count])
            chosen = _next_batches(batches, count)
            state, trace = yield Move(
                state, tuner.metric, tuner.tuning, noise, chosen, np.int32(count)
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
    steps: int,
    batches: Iterator[int],
    rng: np.random.Generator,
    report: Callable[[int], None],
    caution: float,
) -> Moves[State]:
    """A random start, after `steps` steps of Adam."""
    size = structure.dimension
    direction = np.full(size, 1 / math.sqrt(size), np.float32)
    standing_still = on_host(
        Move(
            State(direction, direction, np.float32(0), direction),
            unit_metric(structure.shapes, size),
            Tuning._make(map(np.float32, (0, 1, 1))),
            np.zeros((BLOCK, size), np.float32),
            np.zeros(BLOCK, np.int32),
            np.int32(1),
        )
    )

    def state_at(position: np.ndarray) -> Moves[State]:
        report(1)
        move = standing_still._replace(
            state=standing_still.state._replace(position=position.astype(np.float32))
        )
        if batch := next(batches):
            move = move._replace(batches=np.full(BLOCK, batch, np.int32))
        return (yield move)[0]

    def gradient_at(position: np.ndarray) -> Moves[np.ndarray]:
        return np.asarray((yield from state_at(position)).gradient)

    is_weight = np.arange(size) < structure.weight_count
    start = 0.5 * rng.standard_normal(size) * is_weight / caution
    rates = np.where(is_weight, WEIGHT_RATE, SCALE_RATE) / caution
    # Free from the start, the noise would explain away whatever the mean has not yet learnt.
    if structure.family is not None and structure.family.has_scale:
        rates[extras_of(structure, np.arange(size)).shape] = 0.0
    if structure.varying_noise:
        matrices(structure, start)[-1][-1] = matrices(structure, rates)[-1][-1] = 0.0
    position = yield from ascend(gradient_at, start, structure.shapes, rates, steps)
    return (yield from state_at(position))
