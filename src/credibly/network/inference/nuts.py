"""BlackJAX's No-U-Turn sampler (Hoffman & Gelman 2014): unbiased and slow, as a reference."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from blackjax.mcmc import nuts

from credibly.inference.chains import Chains, Effort
from credibly.inference.diagnose import diverged
from credibly.inference.kernel import Info, Kernel, Schedule, State, Tuning
from credibly.model.parameters import Array
from credibly.network.inference import mcmc
from credibly.network.inference.gradient import Tiles, value_and_gradient
from credibly.network.inference.problem import Found, Problem
from credibly.network.inference.program import Program
from credibly.network.model.density import Constants, Structure
from credibly.runtime import progress, require_memory, task_map

FIRST_STEP = 0.02  # on the long side, since a step size falls faster than it rises
TARGET_ACCEPTANCE = 0.9
MOST_DIVERGED = 0.02


class Step(NamedTuple):
    seed: Array
    position: Array
    variances: Array
    step_size: Array


@dataclass
class Position(State):
    position: np.ndarray


class NUTS(Kernel[Position]):
    """Of one chain, with a diagonal mass matrix."""

    schedule = Schedule(chains=1, warmup=400, draws=250)

    def __init__(self, program: Program, first: np.ndarray) -> None:
        self.program, self.first, self.variances = program, first, np.ones_like(first)

    def start(self, rng: np.random.Generator, chains: int) -> Position:
        return Position(self.first[None])

    def step(
        self, rng: np.random.Generator, state: Position, tuning: Tuning
    ) -> tuple[Position, Info]:
        step_size, seed = tuning.step_size("nuts", FIRST_STEP, most=10.0), rng.integers(2**31)
        step = Step(np.int32(seed), state.position[0], self.variances, np.float32(step_size.value))
        position, acceptance, divergent = jax.device_get(self.program(step))
        step_size.update(acceptance, TARGET_ACCEPTANCE)
        return Position(position[None]), Info(divergences=int(divergent))

    def position(self, state: Position) -> np.ndarray:
        return state.position

    def adapt(self, state: Position, window: list[Position]) -> Position:
        share = len(window) / (len(window) + 5)  # regularised as in Stan
        variances = share * np.var([own.position[0] for own in window], axis=0) + 1e-3 * (1 - share)
        # Relative to the narrowest coordinate, for which the step size then still holds.
        self.variances = variances / variances.min()
        return state


def sample(problem: Problem, effort: Effort, rng: np.random.Generator) -> Found:
    warmup = NUTS.schedule.warmup if effort.warmup is None else effort.warmup
    draws, size = effort.draws or NUTS.schedule.draws, problem.structure.dimension
    require_memory(16 * (effort.chains or 4) * (draws + warmup) * size, "Keeping these draws")
    # The default sampler brings each chain to the bulk of the posterior, far more quickly.
    starts = mcmc.sample(problem, replace(effort, warmup=None, draws=1), rng)
    program, seed = Program(_step, problem, effort.device), int(rng.integers(2**63))
    done = [0] * len(starts.positions)

    def run(index: int) -> tuple[np.ndarray, int]:
        def report(*_: object) -> None:
            done[index] += 1
            progress("Sampling", sum(done) / (len(done) * (warmup + draws)))

        kernel = NUTS(program, starts.positions[index, -1])
        chain = Chains(kernel, 1, np.random.default_rng([seed, index]), report)
        chain.warm_up(warmup)
        return chain.advance(draws, 1)[0].astype(np.float32), chain.divergences or 0

    positions, counts = zip(*task_map(run, range(len(done)), effort.n_jobs), strict=True)
    found = starts._replace(positions=np.stack(positions), divergences=sum(counts))
    if sum(counts) <= MOST_DIVERGED * len(counts) * draws:
        note = f"{sum(counts)} of {len(counts) * draws} steps of NUTS diverged."
        return found._replace(notes=(*found.notes, note)) if sum(counts) else found
    problem_found = diverged(sum(counts), len(counts) * draws, "NUTS", "a smooth activation")
    return found._replace(problems=(*found.problems, problem_found))


def _step(structure: Structure, constants: Constants, tiles: Tiles, step: Step) -> tuple[Any, ...]:
    both = partial(value_and_gradient, structure, constants, tiles)

    # JAX can't differentiate a loop over a varying number of tiles, so it is given the gradient.
    log_density = jax.custom_vjp(lambda position: both(position)[0])
    log_density.defvjp(both, lambda gradient, weight: (weight * gradient,))

    start, key = nuts.init(step.position, log_density), jax.random.key(step.seed)
    state, info = nuts.build_kernel()(key, start, log_density, step.step_size, step.variances)
    return state.position, info.acceptance_rate, info.is_divergent
