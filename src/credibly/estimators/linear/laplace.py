"""The outcomes that need no more than the mode: `map` and `laplace`."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from credibly.estimators.fitted import Outcome
from credibly.estimators.linear.setup import Setup
from credibly.inference.chains import require_room
from credibly.inference.glm.laplace import Laplace, Values
from credibly.inference.glm.mode import MOST_PASSES, Mode
from credibly.inference.glm.problem import Problem
from credibly.posterior.diagnostics import Diagnostics, with_problems
from credibly.posterior.linear.approximate import Gaussian, LinearLaplace, LinearMode

LAPLACE_DRAWS = 1000
NOT_FOUND = (
    f'The mode was not found in {MOST_PASSES} steps. Use a narrower prior, or method="mcmc".'
)


def at_mode(setup: Setup, problem: Problem, mode: Mode) -> Outcome:
    point = np.concatenate([mode.theta, mode.scalars])[None, None]
    posterior = setup.posterior(problem, point, None, LinearMode)
    diagnostics = Diagnostics(() if mode.converged else (NOT_FOUND,))
    return Outcome(posterior, "map", diagnostics, priors=setup.describe())


def by_laplace(
    setup: Setup,
    problem: Problem,
    mode: Mode,
    values: Values | None,
    draws: int | None,
    rng: np.random.Generator,
) -> Outcome:
    """`values` gives the log likelihood for the check; without it, there is none."""
    laplace, count = Laplace.of(mode), draws or LAPLACE_DRAWS
    reported = len(setup.design.names) + sum(problem.levels)
    require_room(1, count, reported * len(problem.likelihood.contrasts))
    points = laplace.draw(count, rng)[None]
    gaussian = _gaussian(problem, mode)
    posterior = setup.posterior(problem, points, rng, LinearLaplace, gaussian=gaussian)
    diagnostics = laplace.check(values, setup.target.weight, rng) if values else Diagnostics()
    if not mode.converged:
        diagnostics = with_problems(diagnostics, NOT_FOUND)
    outcome = Outcome(posterior, "laplace", diagnostics, priors=setup.describe())
    if not setup.priors.proper:
        return replace(outcome, evidence_caveat="improper")
    tuned = len(mode.scalars) > mode.latent.own
    caveat = "tuned" if tuned else None if diagnostics.ok else "rough"
    return replace(outcome, log_evidence=laplace.log_evidence(), evidence_caveat=caveat)


def _gaussian(problem: Problem, mode: Mode) -> Gaussian:
    coordinates, outputs = problem.coordinates, problem.likelihood.outputs
    # The level and the weights come last in θ, so the end of the factor gives their marginal.
    size = mode.latent.size - outputs * sum(problem.levels)
    first = len(mode.factor.inverse) - size
    columns = np.pad(mode.factor.inverse[first:, first:], ((0, 0), (mode.latent.size - size, 0)))
    linear = replace(coordinates, mean=0 * coordinates.mean, base=coordinates.base and 0.0)

    def joined(level: np.ndarray, weights: np.ndarray, _: np.ndarray) -> np.ndarray:
        return np.concatenate([level[..., None], weights], axis=2)

    mean = joined(*coordinates.natural(mode.theta[None]))[0]
    root = joined(*linear.natural(columns)) if size else np.zeros((1, *mean.shape))
    gaussian = Gaussian(mean, np.ascontiguousarray(root.transpose(1, 2, 0)))
    if coordinates.seen is None:
        return gaussian
    sd, whole = problem.weight_sd(mode.scalars[None])[0], coordinates.whole_root
    prior = sd * (whole.sum(axis=1) if sparse.issparse(whole) else whole)
    lean = coordinates.reported_centre - coordinates.centre
    return replace(gaussian, prior=prior, seen=sd * coordinates.root, lean=lean)
