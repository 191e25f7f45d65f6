"""Linear models under the horseshoe or ARD."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from credibly.estimators.fitted import Outcome
from credibly.estimators.linear.model import LinearModel
from credibly.estimators.linear.setup import Setup
from credibly.inference.chains import DOUBLINGS, require_room, run_chains
from credibly.inference.glm.coordinates import Arrays
from credibly.inference.glm.mode import find_mode
from credibly.inference.glm.problem import Problem
from credibly.inference.shrinkage.gaussian import GaussianChains
from credibly.inference.shrinkage.general import GeneralChains
from credibly.inference.shrinkage.hierarchy import Hierarchy, State
from credibly.inference.shrinkage.polya_gamma import PolyaGammaChains
from credibly.inference.shrinkage.relevance import relevance
from credibly.inference.shrinkage.sampler import Chains
from credibly.inference.shrinkage.surrogate import Surrogate
from credibly.model.linear.weights import GaussianWeights, HierarchicalWeights
from credibly.model.priors import Hierarchical
from credibly.posterior.linear.draws import LinearDraws
from credibly.runtime import require_memory

CHAINS = 4
DRAWS = 500
FEW_ROWS = 60  # up to which Pólya-Gamma chains are quick, however few the columns
MOST_ROUNDS = 30
MOST_WORK = 1.2e12  # multiplications, beyond which a run is not doubled again
SCALE_WORK = 20_000  # as many as take the time of updating one local scale
MOST_LEVELS = 300  # each step takes time in their cube


def shrunk(model: LinearModel, setup: Setup, arrays: Arrays, rng: np.random.Generator) -> Outcome:
    problem, chains = setup.problem(), model.chains or CHAINS
    default_draws = max(CHAINS * DRAWS // chains, DRAWS)
    # Among thousands of weights, chance alone would lift some R-hat of fewer draws to the limit.
    most_draws = 2 * default_draws
    size = problem.coordinates.columns * len(problem.likelihood.contrasts)
    require_room(chains, model.draws or most_draws, size)
    _require_room(problem, len(arrays.y), chains)
    rows = problem.coordinates.rows(arrays, model.n_jobs)
    sampler: Chains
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

    work = chains * default_draws * size * (len(sampler.columns.root) ** 2 + SCALE_WORK)
    doublings = min(max(int(np.log2(MOST_WORK / work)), 1), DOUBLINGS)
    _, diagnostics = run_chains(
        sampler.advance, watch, model.draws, default_draws, doublings, most_draws
    )
    caveat = None if setup.priors.proper else "improper"
    return Outcome(latest[0], "mcmc", diagnostics, priors=setup.describe(), evidence_caveat=caveat)


def tuned(model: LinearModel, setup: Setup, arrays: Arrays) -> tuple[Setup, tuple[str, ...]]:
    """The model under the fixed Gaussian prior that ARD chooses by the evidence, and notes."""
    problem, per_unit = setup.problem(), setup.priors.scales.per_unit
    _require_room(problem, len(arrays.y), 1)
    hierarchy, rows = Hierarchy(problem), problem.coordinates.rows(arrays, model.n_jobs)
    classes, own, count = (
        len(problem.likelihood.contrasts),
        hierarchy.own,
        np.count_nonzero(per_unit),
    )
    variances, shares = np.full(count, 1 / count), np.zeros(count)

    def with_variances() -> Setup:
        root = per_unit.copy()
        root[per_unit > 0] *= np.sqrt(variances)
        weights = GaussianWeights(0 * root, root, setup.priors.scales.has_noise)
        return setup._replace(priors=replace(setup.priors, weights=weights))

    for _ in range(MOST_ROUNDS):
        theta, scalars = _mode_under(model, with_variances(), problem, arrays)
        noise = np.exp(scalars[0]) if hierarchy.learns_noise else hierarchy.known_noise
        coef, local = hierarchy.by_coef(theta[None]), noise**2 * variances.repeat(classes)
        state = State(coef, local[None], np.insert(scalars, own, 0)[None], *np.zeros((2, 1)))
        surrogate = Surrogate.about(hierarchy, rows, coef, state.scalars[:, :own])
        before, earlier = shares, variances
        variances, shares = relevance(surrogate, state, problem.weight)
        # A scale that is switched off but growing has not settled either.
        moved = np.log(variances / earlier)
        if max(moved.max(), (-moved * before).max()) < 0.02:
            break
    note = (
        f"ARD switched off {(shares < 0.01).sum():,} of {count:,} coefficients. Their intervals "
        'leave out the doubt about that choice; method="mcmc" includes it.'
    )
    return with_variances(), (note,) if (shares < 0.01).any() else ()


def _require_room(problem: Problem, rows: int, chains: int) -> None:
    if (levels := sum(problem.levels) * problem.likelihood.outputs) > MOST_LEVELS:
        raise ValueError(
            f"Under Horseshoe and ARD, group_by may add {MOST_LEVELS} intercepts, and here it adds "
            f"{levels:,}. Use Hierarchical() or Normal(), which take any number."
        )
    size = problem.coordinates.columns * len(problem.likelihood.contrasts)
    rank = min(size, rows * problem.likelihood.outputs)
    require_memory(
        8 * rank * (8 * size + 7 * chains * rank), f"A scale for each of {size:,} weights"
    )


def _plain_start(problem: Problem) -> np.ndarray:
    """Weights at 0, with scales at which together they could explain the target."""
    latent = problem.latent
    scalars = np.array([scalar.start for scalar in latent.scalars])
    scalars[latent.own] = np.log(problem.priors.scales.target_scale / np.sqrt(latent.size))
    return np.concatenate([np.zeros(latent.size), scalars])


def _ridge_start(model: LinearModel, setup: Setup, arrays: Arrays) -> np.ndarray:
    """The mode under one learnt scale."""
    weights = HierarchicalWeights.of(Hierarchical(), setup.priors.scales)
    ridge = setup._replace(priors=replace(setup.priors, weights=weights))
    return np.concatenate(_mode_under(model, ridge, setup.problem(), arrays))


def _mode_under(
    model: LinearModel, other: Setup, problem: Problem, arrays: Arrays
) -> tuple[np.ndarray, np.ndarray]:
    """The rough mode of the `other` model: θ in the coordinates of `problem`, and its scalars."""
    own = other.problem(arrays.matrix)
    mode = find_mode(own.latent, own.coordinates.rows(arrays, model.n_jobs).expand, rough=True)
    return problem.coordinates.theta(own.coordinates.natural(mode.theta[None]))[0], mode.scalars
