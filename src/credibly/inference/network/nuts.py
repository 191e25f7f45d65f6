"""BlackJAX's No-U-Turn sampler: unbiased and slow, the reference for the other samplers.

The loop over its steps is here, so that it shows progress and hears Ctrl-C. Warm-up is Stan's:
dual averaging of the step size, and a diagonal mass matrix from windows that double.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from blackjax.adaptation.step_size import dual_averaging_adaptation
from blackjax.adaptation.window_adaptation import build_schedule
from blackjax.mcmc import nuts

from credibly.inference.network import mcmc
from credibly.inference.network.gradient import Tiles, value_and_gradient
from credibly.inference.network.problem import Effort, Found, Problem
from credibly.inference.network.program import Program
from credibly.model.network.density import Constants, Structure
from credibly.model.network.function import Array
from credibly.runtime import progress, require_memory, task_map

_WARMUP, _DRAWS = 400, 250
_DIVERGENT_SHARE = 0.02
_start_averaging, _average, _averaged = dual_averaging_adaptation(target=0.9)


class Step(NamedTuple):
    seed: Array
    position: Array
    variances: Array
    averaging: Any
    adapting: Array


def sample(problem: Problem, effort: Effort, rng: np.random.Generator) -> Found:
    warmup = _WARMUP if effort.warmup is None else effort.warmup
    draws, size = effort.draws or _DRAWS, problem.structure.dimension
    require_memory(16 * (effort.chains or 4) * (draws + warmup) * size, "Keeping these draws")
    # The default sampler brings each chain to the bulk of the posterior, far more quickly.
    starts = mcmc.sample(problem, replace(effort, warmup=None, draws=1), rng)
    program, seed = Program(_step, problem, effort.device), int(rng.integers(2**63))
    schedule = np.asarray(build_schedule(warmup)).tolist() if warmup else []
    done = [0] * len(starts.positions)

    def chain(index: int) -> tuple[np.ndarray, int]:
        seeds = np.random.default_rng([seed, index]).integers(2**31, size=warmup + draws)
        position, variances = starts.positions[index, -1], np.ones(size, np.float32)
        averaging, window, kept, divergent = _fresh(1e-3), [], [], 0
        for number, own in enumerate(seeds.astype(np.int32)):
            step = Step(own, position, variances, averaging, np.bool_(number < warmup))
            position, averaging, diverged = jax.device_get(program(step))
            if number >= warmup:
                kept.append(position)
                divergent += int(diverged)
            elif schedule[number][0]:
                window.append(position)
                if schedule[number][1]:
                    share = len(window) / (len(window) + 5)
                    variances = share * np.var(window, axis=0) + 1e-3 * (1 - share)
                    averaging, window = _fresh(_averaged(averaging)), []
            done[index] += 1
            progress("Sampling", sum(done) / (len(done) * len(seeds)))
        return np.array(kept), divergent

    chains, divergent = zip(*task_map(chain, range(len(done)), effort.n_jobs), strict=True)
    found = starts._replace(positions=np.stack(chains))
    if not sum(divergent):
        return found
    diverged = f"{sum(divergent)} of {len(chains) * draws} steps of NUTS diverged"
    if sum(divergent) <= _DIVERGENT_SHARE * len(chains) * draws:
        return found._replace(notes=(*found.notes, f"{diverged}."))
    remedy = "so the draws may be biased. Raise warmup, or use a smooth activation."
    return found._replace(problems=(*found.problems, f"{diverged}, {remedy}"))


def _fresh(step_size: Any) -> Any:
    """Dual averaging that starts from `step_size`, and gives it back if no step is taken."""
    state = _start_averaging(step_size)
    state = state._replace(log_step_size_avg=state.log_step_size)
    return jax.tree.map(np.float32, state)


def _step(structure: Structure, constants: Constants, tiles: Tiles, step: Step) -> tuple[Any, ...]:
    both = partial(value_and_gradient, structure, constants, tiles)

    # JAX can't differentiate a loop over a varying number of tiles, so it is given the gradient.
    log_density = jax.custom_vjp(lambda position: both(position)[0])
    log_density.defvjp(both, lambda gradient, weight: (weight * gradient,))

    averaging = step.averaging
    log_size = jax.numpy.where(step.adapting, averaging.log_step_size, averaging.log_step_size_avg)
    state, info = nuts.build_kernel()(
        jax.random.key(step.seed),
        nuts.init(step.position, log_density),
        log_density,
        jax.numpy.exp(log_size),
        step.variances,
    )
    adapted = _average(averaging, info.acceptance_rate)
    averaging = jax.tree.map(partial(jax.numpy.where, step.adapting), adapted, averaging)
    return state.position, averaging, info.is_divergent
