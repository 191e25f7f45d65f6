"""Microcanonical Langevin chains on minibatch gradients.

A minibatch's error is, to the chain, one more random turn of its direction. As the speed is fixed
that does not heat it, provided that the error is alike in all directions. The metric is learnt
from those same gradients, and so makes it alike. There is no energy error to tune by: the step is
set by how far one gradient turns the direction.

BlackJAX's stochastic-gradient kernels have neither a preconditioner nor a rule for the step.
"""

from functools import partial

import numpy as np

from credibly.inference.chains import Effort
from credibly.network.inference import mcmc
from credibly.network.inference.chain import Plan
from credibly.network.inference.chains import run_chains
from credibly.network.inference.gradient import TILE
from credibly.network.inference.moves import BLOCK, Trace, Tuning
from credibly.network.inference.problem import Found, Problem
from credibly.network.inference.tuner import Tuner
from credibly.network.model.density import Rows, Structure

_TURN = 0.1  # radians a step
_LENGTH = 15.0  # the direction is forgotten over this many times √dimension
_BATCH, _FEWEST_BATCHES = 2048, 8
_MOST_STEPS, _FEWEST_STEPS, _ADAM_STEPS = 9_000, 3_000, 400
_RAMP = 8  # blocks over which the step grows, while the metric is rough


class MinibatchTuner(Tuner):
    """In the metric a gradient has length √dimension, so a step of t·√dimension turns by t."""

    def __init__(self, structure: Structure, caution: float) -> None:
        super().__init__(structure.shapes, structure.dimension, np.inf)
        self._full_step, self._taken = _TURN * self._radius / caution, 0

    @property
    def tuning(self) -> Tuning:
        return Tuning._make(map(np.float32, (self.step_size, _LENGTH * self._radius, np.inf)))

    def observe(self, trace: Trace, steps: int) -> None:
        kept = np.isfinite(np.asarray(trace.energy_errors)[:steps])
        self.undone += steps - int(kept.sum())
        self._gradients.extend(np.asarray(trace.gradients)[:steps][kept])
        self._taken += steps
        if self._taken >= (self._blocks + 1) * BLOCK:
            self._blocks += 1
            self._renew_metric()
            self.step_size = self._full_step * min(1.0, self._blocks / _RAMP)


def plan_for(problem: Problem, effort: Effort) -> Plan:
    """The work does not grow with the rows, but for a batch twice as large on very many."""
    rows, weights = len(problem.rows.y), problem.structure.weight_count
    batch = min(_BATCH * (1 + (rows > 100 * _BATCH)), rows // _FEWEST_BATCHES // TILE * TILE)
    steps = _MOST_STEPS * mcmc.sharpness(problem) * min(1.0, (weights / 3000) ** -0.3)
    steps = max(_FEWEST_STEPS, steps)
    warmup = round(0.55 * steps) if effort.warmup is None else effort.warmup
    adam = min(_ADAM_STEPS, warmup // 2)
    draws = effort.draws or mcmc.default_draws(problem)
    spacing = round(0.45 * steps / (100 if effort.draws else draws))
    call = mcmc.call_steps(batch * weights)
    return Plan(effort.chains or 4, adam, warmup - adam, draws, spacing, call, batch)


def sample(problem: Problem, effort: Effort, rng: np.random.Generator) -> Found:
    rows, structure = len(problem.rows.y), problem.structure
    if rows < _FEWEST_BATCHES * TILE:
        found = mcmc.sample(problem, effort, rng)
        note = f"With only {rows:,} distinct rows, each minibatch holds them all."
        return found._replace(notes=(*found.notes, note))
    plan, order = plan_for(problem, effort), rng.permutation(rows)
    shuffled = problem._replace(rows=Rows._make(part[..., order] for part in problem.rows))
    return run_chains(shuffled, effort, plan, partial(MinibatchTuner, structure), rng)
