"""Microcanonical Langevin chains on minibatch gradients.

A minibatch's error is, to the chain, one more random turn of its direction. As the speed is fixed
that does not heat it, provided that the error is alike in all directions. The metric is learnt
from those same gradients, and so makes it alike. There is no energy error to tune by: the step is
set by how far one gradient turns the direction.

BlackJAX's stochastic-gradient kernels have neither a preconditioner nor a rule for the step.
"""

import numpy as np

from credibly.inference.network import mcmc
from credibly.inference.network.chain import Plan
from credibly.inference.network.chains import run_chains
from credibly.inference.network.gradient import TILE
from credibly.inference.network.microcanonical import Trace, Tuning
from credibly.inference.network.problem import Effort, Found, Problem
from credibly.inference.network.tuner import BLOCK, Tuner
from credibly.model.network_density import Rows, Structure

BATCH = 1024
FIRST_TURN, TURN = 0.3, 0.1  # radians a step: as warm-up starts, and from its end on
LENGTH = 10.0
STEPS = 10000
ADAM = 400
WARM = 0.55
_FEWEST_BATCHES = 8


class MinibatchTuner(Tuner):
    """In the metric a gradient has length √dimension, so a step of t·√dimension turns by t."""

    def __init__(self, structure: Structure, warmup: int, caution: float) -> None:
        super().__init__(structure.shapes, structure.dimension, np.inf)
        self._warmup, self._caution, self._taken = warmup, caution, 0

    @property
    def tuning(self) -> Tuning:
        return Tuning._make(map(np.float32, (self.step_size, LENGTH * self._radius, np.inf)))

    def observe(self, trace: Trace, steps: int) -> None:
        kept = np.isfinite(np.asarray(trace.energy_errors)[:steps])
        self.undone += steps - int(kept.sum())
        self._gradients.extend(np.asarray(trace.gradients)[:steps][kept])
        self._taken += steps
        if self._taken >= (self._blocks + 1) * BLOCK:
            self._blocks += 1
            self._renew_metric(self._blocks <= 24)
            left = max(0.0, 1 - self._taken / max(self._warmup, 1))
            turn = TURN + (FIRST_TURN - TURN) * min(1.0, 2 * left)
            self.step_size = turn * self._radius * min(1.0, self._blocks / 8) / self._caution


def plan_for(problem: Problem, effort: Effort) -> Plan:
    rows = len(problem.rows.y)
    batch = min(BATCH, rows // _FEWEST_BATCHES // TILE * TILE)
    steps = STEPS
    warmup = round(WARM * steps) if effort.warmup is None else effort.warmup
    adam = min(ADAM, warmup // 2)
    draws = effort.draws or mcmc.default_draws(problem)
    spacing = round((1 - WARM) * steps / (100 if effort.draws else draws))
    call = mcmc.call_steps(batch * problem.structure.weight_count)
    return Plan(effort.chains or 4, adam, warmup - adam, draws, spacing, call, batch)


def sample(problem: Problem, effort: Effort, rng: np.random.Generator) -> Found:
    rows, structure = len(problem.rows.y), problem.structure
    if rows < _FEWEST_BATCHES * TILE:
        found = mcmc.sample(problem, effort, rng)
        note = f"With only {rows:,} distinct rows, each minibatch holds them all."
        return found._replace(notes=(*found.notes, note))
    plan, order = plan_for(problem, effort), rng.permutation(rows)
    shuffled = problem._replace(rows=Rows._make(part[..., order] for part in problem.rows))
    return run_chains(
        shuffled, effort, plan, lambda caution: MinibatchTuner(structure, plan.warmup, caution), rng
    )
