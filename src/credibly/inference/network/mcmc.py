"""The default method: independent chains of Adam, then microcanonical Langevin steps."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from credibly.errors import DataError
from credibly.inference.network.adam import ascend
from credibly.inference.network.metric import unit_metric
from credibly.inference.network.microcanonical import State, Tuning
from credibly.inference.network.problem import Effort, Found, Problem
from credibly.inference.network.program import BLOCK, Advance, compiled_advance, on_device
from credibly.inference.network.tuner import Tuner
from credibly.model.network_density import Structure, extras_of, matrices
from credibly.runtime import progress, require_memory, single_threaded_blas, thread_map

ENERGY_VARIANCE = 5e-3
WEIGHT_RATE, SCALE_RATE = 0.2, 0.1
ADAM_SHARE = 0.25
_ATTEMPTS = 3
_CALL_WORK = 2e9  # rows × weights × steps in one call: a few tenths of a second
_FROZEN_STEP, _FROZEN_SHARE, _RUNAWAY = 1e-3, 0.3, 1e3


@dataclass(frozen=True)
class Plan:
    chains: int
    adam: int  # steps
    warmup: int  # Langevin steps before the first draw
    draws: int
    spacing: int  # steps from one draw to the next
    call: int  # steps between looks at Ctrl-C

    @property
    def steps(self) -> int:
        return self.adam + self.warmup + self.draws * self.spacing


def plan_for(problem: Problem, effort: Effort) -> Plan:
    """Total work grows with the table, but more slowly: costly steps are taken fewer times."""
    work = len(problem.rows.y) * problem.structure.weight_count
    steps = float(np.clip(5000 * (work / 2e7) ** -0.3, 1500, 5000))
    warmup = round(0.45 * steps) if effort.warmup is None else effort.warmup
    adam = min(1000, max(round(ADAM_SHARE * warmup), warmup // 2 if warmup < 600 else 300))
    draws = effort.draws or (100 if problem.structure.weight_count < 20_000 else 40)
    spacing = max(8, round(0.55 * steps / (100 if effort.draws else draws)))
    call = int(np.clip(_CALL_WORK // work, 1, BLOCK))
    return Plan(effort.chains or 4, adam, warmup - adam, draws, spacing, call)


def sample(problem: Problem, effort: Effort, rng: np.random.Generator) -> Found:
    """Run the chains. One that freezes or runs away starts again, and is left out if it must be."""
    structure, plan = problem.structure, plan_for(problem, effort)
    require_memory(
        plan.chains * structure.dimension * (16 * plan.draws + 128 * BLOCK),
        f"Sampling a network of {structure.weight_count:,} weights",
        "Use fewer hidden units, columns or draws.",
    )
    advance, seed = compiled_advance(problem), int(rng.integers(2**63))
    done = [0] * plan.chains

    def attempts(chain: int) -> tuple[np.ndarray | None, int]:
        def report(steps: int) -> None:
            done[chain] = min(done[chain] + steps, plan.steps)
            progress("Sampling", sum(done) / (plan.chains * plan.steps))

        for attempt in range(_ATTEMPTS):
            own = np.random.default_rng([seed, chain, attempt])
            draws = run_chain(advance, structure, plan, own, report, caution=4.0**attempt)
            if draws is not None:
                break
        return draws, attempt

    with single_threaded_blas:
        results = thread_map(attempts, range(plan.chains), effort.n_jobs)
    sound = [draws for draws, _ in results if draws is not None]
    remedy = (
        "Keep standardize=True and the default prior, and look for extreme values in the table."
    )
    if not sound:
        raise DataError(f"Every chain froze or ran away, in {_ATTEMPTS} attempts each. {remedy}")
    restarted = sum(draws is not None and attempt > 0 for draws, attempt in results)
    lost = plan.chains - len(sound)
    of_all = f"of {plan.chains} chains froze or ran away, and"
    return Found(
        np.stack(sound),
        (f"{restarted} {of_all} started again with shorter steps.",) if restarted else (),
        (f"{lost} {of_all} had to be left out. {remedy}",) if lost else (),
    )


def run_chain(
    advance: Advance,
    structure: Structure,
    plan: Plan,
    rng: np.random.Generator,
    report: Callable[[int], None],
    caution: float = 1.0,
) -> np.ndarray | None:
    """(draws, dimension) positions, or None if the chain froze or ran away."""
    state = _optimised(advance, structure, plan.adam, rng, report, caution)
    if not np.isfinite(state.log_density):
        return None
    tuner = Tuner(structure.shapes, structure.dimension, ENERGY_VARIANCE / caution)

    def move(state: State, steps: int) -> State:
        while steps:
            count = min(steps, plan.call)
            noise = np.zeros((BLOCK, structure.dimension), np.float32)
            rng.standard_normal(dtype=np.float32, out=noise[:count])
            state, trace = advance(state, tuner.metric, tuner.tuning, noise, np.int32(count))
            tuner.observe(trace, count)
            report(count)
            steps -= count
        return state

    state = move(state, plan.warmup)
    undone_before = tuner.undone
    draws = np.empty((plan.draws, structure.dimension), np.float32)
    for index in range(plan.draws):
        state = move(state, plan.spacing)
        draws[index] = state.position
    undone = (tuner.undone - undone_before) / (plan.draws * plan.spacing)
    frozen = tuner.step_size < _FROZEN_STEP or undone > _FROZEN_SHARE
    return None if frozen or not np.abs(draws).max() < _RUNAWAY else draws


def _optimised(
    advance: Advance,
    structure: Structure,
    steps: int,
    rng: np.random.Generator,
    report: Callable[[int], None],
    caution: float,
) -> State:
    """A random start, after `steps` steps of Adam."""
    size = structure.dimension
    direction = np.full(size, 1 / math.sqrt(size), np.float32)
    blank = on_device(State(direction, direction, np.float32(0), direction))
    standing_still = on_device(
        (
            unit_metric(structure.shapes, size),
            Tuning._make(map(np.float32, (0, 1, 1))),
            np.zeros((BLOCK, size), np.float32),
            np.int32(1),
        )
    )

    def state_at(position: np.ndarray) -> State:
        report(1)
        return advance(blank._replace(position=position.astype(np.float32)), *standing_still)[0]

    is_weight = np.arange(size) < structure.weight_count
    start = 0.5 * rng.standard_normal(size) * is_weight / caution
    rates = np.where(is_weight, WEIGHT_RATE, SCALE_RATE) / caution
    # Free from the start, the noise would explain away whatever the mean has not yet learnt.
    if structure.family is not None and structure.family.has_scale:
        rates[extras_of(structure, np.arange(size)).shape] = 0.0
    if structure.varying_noise:
        matrices(structure, start)[-1][-1] = matrices(structure, rates)[-1][-1] = 0.0
    position = ascend(
        lambda at: np.asarray(state_at(at).gradient), start, structure.shapes, rates, steps
    )
    return state_at(position)
