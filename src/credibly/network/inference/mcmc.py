"""The default method: microcanonical Langevin chains on the gradient of all rows."""

import numpy as np

from credibly.inference.chains import Effort
from credibly.network.inference.chain import Plan
from credibly.network.inference.chains import run_chains
from credibly.network.inference.moves import BLOCK
from credibly.network.inference.problem import Found, Problem
from credibly.network.inference.tuner import Tuner

ENERGY_VARIANCE = 5e-3
_ADAM_SHARE = 0.25
_MOST_STEPS, _FEWEST_STEPS, _STEPS_A_ROW = 5000, 1500, 20
_CALL_WORK = 2e9  # rows × weights × steps in one call: a few tenths of a second


def plan_for(problem: Problem, effort: Effort) -> Plan:
    """Total work grows with the table, but more slowly: costly steps are taken fewer times."""
    steps = _MOST_STEPS * sharpness(problem) * min(1.0, (problem.work / 2e7) ** -0.3)
    steps = max(_FEWEST_STEPS, min(steps, _STEPS_A_ROW * len(problem.rows.y)))
    steps = max(_FEWEST_STEPS / 3, steps * effort.share)
    warmup = round(0.45 * steps) if effort.warmup is None else effort.warmup
    adam = min(1000, max(round(_ADAM_SHARE * warmup), warmup // 2 if warmup < 600 else 300))
    # On few rows or on classes Adam would go on to overfit, which Langevin steps are slow to undo.
    adam = min(adam, max(40, len(problem.rows.y) ** 2 // 40))
    if effort.share < 1:  # a short run has less time to undo it
        adam = min(adam, max(30, round(4 * effort.share * len(problem.rows.y) / problem.columns)))
    if problem.structure.classifies:
        adam //= 3
    draws = effort.draws or round(default_draws(problem) * effort.share**0.5)
    spacing = max(8, round(0.55 * steps / (100 if effort.draws else draws)))
    return Plan(effort.chains or 4, adam, warmup - adam, draws, spacing, call_steps(problem.work))


def sharpness(problem: Problem) -> float:
    """A class tells far less than a precise number, so its chains settle in half the steps."""
    return 0.5 if problem.structure.classifies else 1.0


def default_draws(problem: Problem) -> int:
    return 100 if problem.structure.weight_count < 20_000 else 40


def call_steps(work: float) -> int:
    return int(np.clip(_CALL_WORK // work, 1, BLOCK))


def sample(problem: Problem, effort: Effort, rng: np.random.Generator) -> Found:
    shapes, dimension = problem.structure.shapes, problem.structure.dimension

    def new_tuner(caution: float) -> Tuner:
        return Tuner(shapes, dimension, ENERGY_VARIANCE / caution)

    return run_chains(problem, effort, plan_for(problem, effort), new_tuner, rng)
