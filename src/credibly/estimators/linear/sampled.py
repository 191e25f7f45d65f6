"""Linear models sampled by split HMC."""

from collections.abc import Sequence

import numpy as np

from credibly.estimators.fitted import Outcome
from credibly.estimators.linear.model import LinearModel
from credibly.estimators.linear.setup import Setup
from credibly.inference.chains import require_room, run_chains
from credibly.inference.glm.mode import Mode
from credibly.inference.glm.problem import Problem
from credibly.inference.glm.rows import Rows
from credibly.inference.glm.sampler import Sampler
from credibly.posterior.diagnostics import with_problems
from credibly.posterior.linear.draws import LinearDraws

CHAINS = 8  # they move as one matrix, so more chains cost less than longer ones
DRAWS = 500
MANY_PARAMETERS = 1000  # beyond which half as many draws are kept
MOST_DIVERGED = 0.05


def sampled(
    model: LinearModel,
    setup: Setup,
    problem: Problem,
    mode: Mode,
    rows: Rows,
    rng: np.random.Generator,
) -> Outcome:
    chains = model.chains or CHAINS
    reported = (len(setup.design.names) + sum(problem.levels)) * len(problem.likelihood.contrasts)
    total = CHAINS * DRAWS // (2 if reported > MANY_PARAMETERS else 1)
    default_draws = max(total // chains, DRAWS // 2)
    require_room(chains, model.draws or default_draws, reported)
    sampler = Sampler(mode, rows, chains, rng)
    sampler.warm_up(model.warmup)
    latest: list[LinearDraws] = []

    def watch(points: np.ndarray) -> tuple[np.ndarray, Sequence[str]]:
        latest[:] = [setup.posterior(problem, points, rng)]
        return latest[0].parameters()

    _, diagnostics = run_chains(sampler.advance, watch, model.draws, default_draws)
    if (share := sampler.diverged / sampler.transitions) > MOST_DIVERGED:
        diagnostics = with_problems(
            diagnostics,
            f"{share:.0%} of the sampler's paths diverged, so it may have missed part of the "
            "posterior. Raise warmup, or use a narrower prior.",
        )
    caveat = None if setup.priors.proper else "improper"
    return Outcome(latest[0], "mcmc", diagnostics, priors=setup.describe(), evidence_caveat=caveat)
