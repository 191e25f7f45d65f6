"""Models with local scales: sampled, or with those scales set by the evidence."""

from dataclasses import replace

import numpy as np

from credibly.inference.chains import Effort, sample
from credibly.inference.glm.coordinates import Observations
from credibly.inference.glm.methods import with_degrees_of_freedom
from credibly.inference.glm.mode import find_mode
from credibly.inference.glm.problem import Problem
from credibly.inference.shrinkage.auxiliary_gradient import AuxiliaryGradient
from credibly.inference.shrinkage.gaussian import CollapsedGibbs
from credibly.inference.shrinkage.hierarchy import Hierarchy, Shrunk
from credibly.inference.shrinkage.kernel import CHAINS, ShrinkageKernel
from credibly.inference.shrinkage.polya_gamma import PolyaGammaGibbs
from credibly.inference.shrinkage.relevance import relevance
from credibly.inference.shrinkage.surrogate import Surrogate
from credibly.model.families.classes import Bernoulli
from credibly.model.linear import LinearModel
from credibly.model.priors.coefficients import CoefficientPrior
from credibly.model.priors.gaussian import ridge
from credibly.posterior.outcome import Outcome
from credibly.runtime import require_memory, single_threaded_blas

FEW_ROWS = 60  # up to which Pólya-Gamma chains are quick, however few the columns
MOST_ROUNDS = 30
MOST_LEVELS = 300  # each step takes time in their cube
SWITCHED_OFF = 0.01  # the share of a coefficient that the rows determine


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
            prior = ridge(model.fixed.prior.root, model.family.has_noise)
            start = np.concatenate(_mode_under(prior, problem, observed, effort))
            few = isinstance(model.family, Bernoulli) and count <= max(size, FEW_ROWS)
            kernel = (PolyaGammaGibbs if few else AuxiliaryGradient)(problem, rows, start)
    found = sample(kernel, lambda points: problem.posterior(points, None), size, effort, rng)
    with single_threaded_blas:
        return with_degrees_of_freedom(Outcome(found[0], "mcmc", found[1]), problem, rows)


def tuned(
    problem: Problem, observed: Observations, effort: Effort
) -> tuple[LinearModel, list[str]]:
    """The model under the fixed Gaussian prior that ARD chooses by the evidence, and notes."""
    _require_room(problem, len(observed.y), 1)
    model, hierarchy = problem.model, Hierarchy(problem)
    per_unit, first = model.fixed.prior.root, hierarchy.auxiliary
    count = np.count_nonzero(per_unit)
    variances, shares = np.full(count, 1 / count), np.zeros(count)

    def prior() -> CoefficientPrior:
        root = per_unit.copy()
        root[per_unit > 0] *= np.sqrt(variances)
        return CoefficientPrior(0 * root, root, relative=True)

    with single_threaded_blas:
        rows = problem.coordinates.rows(observed, effort.n_jobs)
        for _ in range(MOST_ROUNDS):
            theta, hyper = _mode_under(prior(), problem, observed, effort)
            noise = np.exp(hyper[0]) if hierarchy.learns_noise else hierarchy.known_noise
            coef, local = hierarchy.by_coef(theta[None]), noise**2 * variances
            hyper = np.insert(hyper, first, 0)[None]
            local = local.repeat(model.family.outputs)[None]
            surrogate = Surrogate.about(hierarchy, rows, coef, hyper[:, :first])
            state = Shrunk(coef, local, hyper, *surrogate.evaluate(coef, hyper))
            before, earlier = shares, variances
            variances, shares = relevance(surrogate, state, problem.weight)
            # A scale that is switched off but growing has not settled either.
            moved = np.log(variances / earlier)
            if max(moved.max(), (-moved * before).max()) < 0.02:
                break
    off = int((shares < SWITCHED_OFF).sum())
    note = (
        f"ARD switched off {off:,} of {count:,} coefficients. Their intervals leave out the doubt "
        'about that choice; method="mcmc" includes it.'
    )
    return model.with_fixed(prior=prior()), [note] * bool(off)


def _require_room(problem: Problem, rows: int, chains: int) -> int:
    """Returns the number of coefficients."""
    model, free = problem.model, problem.likelihood.outputs
    if any(term.prior.covariance for term in model.others):
        raise ValueError(
            "Under Horseshoe and ARD, a group can have one varying coefficient, and there is no "
            "gp(). For more, use Weak(), Hierarchical() or Normal()."
        )
    if (levels := sum(len(term.labels) for term in model.others) * free) > MOST_LEVELS:
        raise ValueError(
            f"Under Horseshoe and ARD, groups may add {MOST_LEVELS} intercepts, and here they add "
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


def _mode_under(
    prior: CoefficientPrior, problem: Problem, observed: Observations, effort: Effort
) -> tuple[np.ndarray, np.ndarray]:
    """The rough mode under another prior: θ in `problem`'s coordinates, and hyperparameters."""
    model = problem.model.with_fixed(prior=prior)
    other = replace(problem, model=model, wide_matrix=observed.matrices[model.fixed.key])
    mode = find_mode(other.latent, other.coordinates.rows(observed, effort.n_jobs).expand, True)
    coefficients = other.coordinates.coefficients(mode.theta[None])
    return problem.coordinates.theta(coefficients)[0], mode.hyper
