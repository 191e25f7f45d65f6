"""Linear models sampled by split HMC, and the joint density behind their draws."""

from collections.abc import Callable, Sequence

import numpy as np

from credibly.estimators.fitted import Outcome
from credibly.estimators.linear_model import LinearModel
from credibly.estimators.linear_setup import Moments, Setup, arrays_of
from credibly.inference.chains import require_room, run_chains
from credibly.inference.glm.coordinates import Natural
from credibly.inference.glm.mode import Mode
from credibly.inference.glm.problem import Problem
from credibly.inference.glm.rows import Rows
from credibly.inference.glm.sampler import Sampler
from credibly.inference.glm.transport import fitted_transport
from credibly.posterior.diagnostics import with_problems
from credibly.posterior.linear.draws import LinearDraws
from credibly.runtime import single_threaded_blas
from credibly.tables.training import Training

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


def joint_density(
    posterior: LinearDraws, data: Training, n_jobs: int | None = -1
) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """The draws in unbounded coordinates, and the log joint density of the rows and any such point.

    `data` must be the rows that `posterior` was sampled from. The draws are (chain, draw,
    dimension), and nearly standard normal. The function takes (points, dimension) and includes
    every constant and Jacobian, so under proper priors its integral is the evidence. Directions
    that the rows don't show are integrated out.
    """
    with single_threaded_blas:
        arrays = arrays_of(posterior.design, data)
        known = (posterior.design, posterior.priors, posterior.family, data.encoding, data.target)
        problem = Setup(*known, Moments.of(arrays)).problem(arrays.matrix)
        rows, lead = problem.coordinates.rows(arrays, n_jobs), posterior.level.shape[:2]

        def flat(values: np.ndarray) -> np.ndarray:
            return values.reshape(lead[0] * lead[1], *values.shape[2:])

        groups = posterior.groups
        effects = groups.effects if groups else np.zeros((*posterior.level.shape, 0))
        spreads = groups.spreads if groups else np.zeros((*lead, 0))
        natural = Natural(flat(posterior.level), flat(posterior.weights), flat(effects))
        named = {name: flat(values) for name, values in posterior.scalars.items()}
        scalars = problem.unnamed(named, flat(spreads))
        points = np.hstack([problem.coordinates.theta(natural), scalars])
        transport = fitted_transport(problem.latent, rows, points)
        draws = transport.coordinates(points).reshape(*lead, -1)

    def log_joint(z: np.ndarray) -> np.ndarray:
        with single_threaded_blas, np.errstate(all="ignore"):
            values = transport.log_density(rows, z)
        return np.where(np.isnan(values), -np.inf, values)

    return draws, log_joint
