"""Linear models under the horseshoe or ARD."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from credibly.estimators.fitted import Outcome
from credibly.estimators.linear_model import LinearModel
from credibly.estimators.linear_setup import Setup
from credibly.inference.chains import require_room, run_chains
from credibly.inference.glm.coordinates import Arrays
from credibly.inference.glm.mode import find_mode
from credibly.inference.glm.problem import Problem
from credibly.inference.shrinkage.polya_gamma import PolyaGammaChains
from credibly.inference.shrinkage.sampler import GaussianChains, GeneralChains
from credibly.model.linear.weights import HierarchicalWeights
from credibly.model.priors import Hierarchical
from credibly.posterior.linear.draws import LinearDraws
from credibly.runtime import require_memory

CHAINS = 4
DRAWS = 500
FEW_ROWS = 60


def shrunk(model: LinearModel, setup: Setup, arrays: Arrays, rng: np.random.Generator) -> Outcome:
    if setup.priors.intercept and setup.priors.intercept.bounded:
        raise ValueError("Under Horseshoe and ARD, intercept_prior must be Normal or Flat.")
    problem, chains = setup.problem(), model.chains or CHAINS
    default_draws = max(CHAINS * DRAWS // chains, DRAWS)
    size = problem.coordinates.columns * len(problem.likelihood.contrasts)
    rank = min(size, len(arrays.y) * problem.likelihood.outputs)
    require_room(chains, model.draws or default_draws, size)
    require_memory(
        8 * rank * (8 * size + 7 * chains * rank), f"A scale for each of {size:,} weights"
    )
    rows = problem.coordinates.rows(arrays, model.n_jobs)
    if setup.family == "gaussian":
        sampler = GaussianChains(problem, rows, _plain_start(problem), chains, rng)
    else:
        few = len(setup.classes) == 2 and len(arrays.y) <= max(size, FEW_ROWS)
        sampler = (PolyaGammaChains if few else GeneralChains)(
            problem, rows, _ridge_start(model, setup, arrays), chains, rng
        )
    sampler.warm_up(model.warmup)
    latest: list[LinearDraws] = []

    def watch(points: np.ndarray) -> tuple[np.ndarray, Sequence[str]]:
        latest[:] = [setup.posterior(problem, points, None)]
        return latest[0].parameters()

    _, diagnostics = run_chains(sampler.advance, watch, model.draws, default_draws)
    caveat = None if setup.priors.proper else "improper"
    return Outcome(latest[0], "mcmc", diagnostics, priors=setup.describe(), evidence_caveat=caveat)


def _plain_start(problem: Problem) -> np.ndarray:
    """Weights at 0, with scales at which together they could explain the target."""
    latent = problem.latent
    scalars = np.array([scalar.start for scalar in latent.scalars])
    scalars[latent.own] = np.log(problem.priors.scales.target_scale / np.sqrt(latent.size))
    return np.concatenate([np.zeros(latent.size), scalars])


def _ridge_start(model: LinearModel, setup: Setup, arrays: Arrays) -> np.ndarray:
    """The mode under one learnt scale."""
    weights = HierarchicalWeights.of(Hierarchical(), setup.priors.scales)
    ridge = setup._replace(priors=replace(setup.priors, weights=weights)).problem(arrays.matrix)
    rows = ridge.coordinates.rows(arrays, model.n_jobs)
    mode = find_mode(ridge.latent, rows.expand, rough=True)
    theta = setup.problem().coordinates.theta(ridge.coordinates.natural(mode.theta[None]))
    return np.concatenate([theta[0], mode.scalars])
