"""BlackJAX's No-U-Turn sampler (Hoffman & Gelman 2014): unbiased and slow, as a reference."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from blackjax.mcmc import nuts

from credibly.inference.chains import Chains, Effort
from credibly.inference.diagnose import diverged
from credibly.inference.kernel import Info, Kernel, Schedule, State, Tuning
from credibly.model.parameters import Array
from credibly.network.inference import mcmc
from credibly.network.inference.gradient import Tiles, value_and_gradient
from credibly.network.inference.problem import LogPosterior, SamplerRun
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
class NUTSState(State):
    position: np.ndarray


class NUTS(Kernel[NUTSState]):
    """Of one chain, with a diagonal mass matrix."""

    schedule = Schedule(chains=1, warmup=400, draws=250)

    def __init__(self, program: Program, first: np.ndarray) -> None:
        self.program, self.first, self.variances = program, first, np.ones_like(first)

    def start(self, rng: np.random.Generator, chains: int) -> NUTSState:
        return NUTSState(self.first[None])

    def step(
        self, rng: np.random.Generator, state: NUTSState, tuning: Tuning
    ) -> tuple[NUTSState, Info]:
        step_size, seed = tuning.step_size("nuts", FIRST_STEP, most=10.0), rng.integers(2**31)
        step = Step(np.int32(seed), state.position[0], self.variances, np.float32(step_size.value))
        position, acceptance, divergent = jax.device_get(self.program(step))
        step_size.update(acceptance, TARGET_ACCEPTANCE)
        return NUTSState(position[None]), Info(divergences=int(divergent))

    def position(self, state: NUTSState) -> np.ndarray:
        return state.position

    def adapt(self, state: NUTSState, window: list[NUTSState]) -> NUTSState:
        share = len(window) / (len(window) + 5)  # regularised as in Stan
        variances = share * np.var([past.position[0] for past in window], axis=0) + 1e-3 * (
            1 - share
        )
        # Relative to the narrowest coordinate, for which the step size then still holds.
        self.variances = variances / variances.min()
        return state


def sample(problem: LogPosterior, effort: Effort, rng: np.random.Generator) -> SamplerRun:
    warmup = NUTS.schedule.warmup if effort.warmup is None else effort.warmup
    draws, size = effort.draws or NUTS.schedule.draws, problem.structure.dimension
    require_memory(
        16 * (effort.chains or mcmc.CHAINS) * (draws + warmup) * size, "Keeping these draws"
    )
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
    divergences, steps = sum(counts), len(counts) * draws
    if divergences > MOST_DIVERGED * steps:
        starts.problems.append(diverged(divergences, steps, "NUTS", "a smooth activation"))
    elif divergences:
        starts.notes.append(f"{divergences} of {steps} steps of NUTS diverged.")
    return starts._replace(positions=np.stack(positions), divergences=divergences)


def _step(
    structure: Structure, constants: Constants, tiles: Tiles, step: Step
) -> tuple[Array, ...]:
    both = partial(value_and_gradient, structure, constants, tiles)

    # JAX can't differentiate a loop over a varying number of tiles, so it is given the gradient.
    log_density = jax.custom_vjp(lambda position: both(position)[0])
    log_density.defvjp(both, lambda gradient, weight: (weight * gradient,))

    start, key = nuts.init(step.position, log_density), jax.random.key(step.seed)
    state, info = nuts.build_kernel()(key, start, log_density, step.step_size, step.variances)
    return state.position, info.acceptance_rate, info.is_divergent
