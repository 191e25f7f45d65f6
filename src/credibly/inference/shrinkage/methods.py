"""Sample a model under a horseshoe."""

from dataclasses import replace
from functools import partial

import numpy as np

from credibly.inference.chains import Effort, sample
from credibly.inference.glm.coordinates import Observations
from credibly.inference.glm.methods import with_degrees_of_freedom
from credibly.inference.glm.mode import find_mode
from credibly.inference.glm.problem import Problem
from credibly.inference.shrinkage.auxiliary_gradient import AuxiliaryGradient
from credibly.inference.shrinkage.gaussian import CollapsedGibbs
from credibly.inference.shrinkage.kernel import CHAINS, ShrinkageKernel
from credibly.inference.shrinkage.polya_gamma import PolyaGammaGibbs
from credibly.model.families.classes import Bernoulli
from credibly.model.priors.gaussian import ridge
from credibly.posterior.outcome import Outcome
from credibly.runtime import require_memory, single_threaded_blas

FEW_ROWS = 60  # up to which Pólya-Gamma chains are quick, however few the columns
MOST_LEVELS = 300  # each step takes time in their cube


def sampled(
    problem: Problem, observed: Observations, effort: Effort, rng: np.random.Generator
) -> Outcome:
    model, count = problem.model, len(observed.y)
    size = _require_room(problem, count, effort.chains or CHAINS)
    problem.require_rows_for_noise(1 - 1e-6)
    with single_threaded_blas:
        rows = problem.coordinates.rows(observed, effort.n_jobs)
        kernel: ShrinkageKernel
        if problem.likelihood.is_gaussian:
            kernel = CollapsedGibbs(problem, rows, _plain_start(problem))
        else:
            start = _ridge_start(problem, observed, effort.n_jobs)
            few = isinstance(model.family, Bernoulli) and count <= max(size, FEW_ROWS)
            kernel = (PolyaGammaGibbs if few else AuxiliaryGradient)(problem, rows, start)
        outcome = sample(kernel, partial(problem.posterior, rng=None), size, effort, rng)
        return with_degrees_of_freedom(outcome, problem, rows)


def _require_room(problem: Problem, rows: int, chains: int) -> int:
    """Returns the number of coefficients."""
    model, free = problem.model, problem.likelihood.outputs
    if any(term.prior.covariance for term in model.others):
        raise ValueError(
            "Under Horseshoe, a group can have one varying coefficient, and there is no gp(), "
            "ar1() or trend(). For more, use Weak(), Hierarchical() or Normal()."
        )
    if (levels := sum(len(term.labels) for term in model.others) * free) > MOST_LEVELS:
        raise ValueError(
            f"Under Horseshoe, groups may add {MOST_LEVELS} intercepts, and here they add "
            f"{levels:,}. Use Hierarchical() or Normal(), which take any number."
        )
    size = problem.coordinates.columns * model.family.outputs
    rank = min(size, rows * free)
    needed = 8 * rank * (8 * size + 7 * chains * rank)
    require_memory(needed, f"A scale for each of {size:,} weights")
    return size


def _plain_start(problem: Problem) -> np.ndarray:
    """Coefficients at 0, with scales at which together they could explain the target."""
    latent, hyper = problem.latent, problem.latent.start
    hyper[latent.auxiliary] = np.log(problem.model.target_scale / np.sqrt(latent.size))
    return np.concatenate([np.zeros(latent.size), hyper])


def _ridge_start(problem: Problem, observed: Observations, n_jobs: int | None) -> np.ndarray:
    """The rough mode under a ridge prior, as a point of `problem`."""
    fixed = problem.model.fixed
    model = problem.model.with_fixed(prior=ridge(fixed.prior.root, problem.model.family.has_noise))
    other = replace(problem, model=model, wide_matrix=observed.matrices[fixed.key])
    mode = find_mode(other.latent, other.coordinates.rows(observed, n_jobs).expand, rough=True)
    coefficients = other.coordinates.coefficients(mode.theta[None])
    return np.concatenate([problem.coordinates.theta(coefficients)[0], mode.hyper])
