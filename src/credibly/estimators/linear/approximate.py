"""Linear models that have no closed form: at their mode, by Laplace, or sampled."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from credibly.estimators.fitted import Fitted, Outcome
from credibly.estimators.linear.carried import MOST_WIDE_COEFFICIENTS, Carried, carry, column_map
from credibly.estimators.linear.laplace import at_mode, by_laplace
from credibly.estimators.linear.model import LinearModel
from credibly.estimators.linear.sampled import sampled
from credibly.estimators.linear.setup import Moments, Setup, arrays_of
from credibly.estimators.linear.shrinkage import shrunk, tuned
from credibly.inference.glm.coordinates import Arrays, Coordinates
from credibly.inference.glm.mode import Mode, find_mode
from credibly.inference.glm.problem import Problem
from credibly.inference.glm.quadratic import Quadratic
from credibly.model.linear.shrunk import ShrunkWeights
from credibly.model.linear.weights import BoundedWeights, GaussianWeights, HierarchicalWeights
from credibly.model.priors import ARD, Horseshoe
from credibly.posterior.linear.base import LinearPosterior
from credibly.runtime import single_threaded_blas
from credibly.tables.targets import Target
from credibly.tables.training import Training

NEEDS_ALL_ROWS = (
    "partial_fit can't work under this prior, which needs all the rows at once. Use fit, or the "
    "prior Hierarchical() or Normal()."
)
UPDATED = (
    "Updated through Laplace's approximation: earlier rows count by a quadratic summary, so the "
    "result is approximate, and its check covers only the latest rows."
)


def check(model: LinearModel) -> None:
    """Refuse a combination that can't work, naming what would."""
    if model.method == "exact":
        raise ValueError(
            'method="exact" is for the Gaussian family without groups, under a Gaussian, flat or '
            'uniform prior. For this model use method="mcmc", or leave method out.'
        )
    if isinstance(model.prior, Horseshoe) and model.method in ("map", "laplace"):
        raise ValueError(
            f'method="{model.method}" can\'t work under Horseshoe, whose density is infinite at 0. '
            'Use method="mcmc", or leave method out, or use prior=ARD().'
        )
    if isinstance(model.noise, int | float) and model.noise == 0:
        raise ValueError(
            'noise=0 needs family="gaussian" and no groups. Give a small positive noise instead.'
        )


def infer(model: LinearModel, data: Training, rng: np.random.Generator) -> Outcome:
    with single_threaded_blas:
        setup, arrays = _prepared(model, data)
        return FITS[type(setup.priors.weights)](model, setup, arrays, rng)


def update(
    model: LinearModel,
    earlier: Fitted | None,
    data: Training,
    target: Target,
    rng: np.random.Generator,
) -> Outcome:
    """Go on from `earlier` with the rows `data`. `target` describes all the rows so far."""
    model = replace(model, method="map" if model.method == "map" else "laplace")
    with single_threaded_blas:
        if earlier is None:
            setup, arrays = _prepared(model, data)
            return _from_mode(model, _updatable(setup), arrays, rng, whole=False)
        carried, posterior = earlier.outcome.carried, earlier.outcome.posterior
        if isinstance(model.prior, Horseshoe | ARD):
            raise ValueError(NEEDS_ALL_ROWS)
        if not isinstance(carried, Carried):
            raise ValueError(
                "This model kept no summary of its rows to go on from: it was fitted by another "
                f"method, or has more than {MOST_WIDE_COEFFICIENTS:,} coefficients and fewer rows. "
                "Fit it again on all the rows, or use partial_fit from the first chunk on."
            )
        assert isinstance(posterior, LinearPosterior)
        design = model.design(data.encoding, posterior.design.expansion)
        arrays, columns = (
            arrays_of(design, data),
            column_map(earlier.encoding, data.encoding, design),
        )
        moments = carried.grown_moments(columns).merged(Moments.of(arrays))
        setup = _updatable(Setup.of(model, design, data.encoding, target, moments))
        before = carried.grown(earlier.encoding, setup, columns, setup.problem().likelihood.outputs)
        outcome = _from_mode(model, setup, arrays, rng, whole=False, before=before)
    notes = [UPDATED]
    if earlier.outcome.method == "mcmc":
        notes.append("The earlier draws were replaced. To sample again, fit all the rows.")
    return replace(outcome, notes=(*outcome.notes, *notes))


def _prepared(model: LinearModel, data: Training) -> tuple[Setup, Arrays]:
    design = model.design(data.encoding, model.expansion(data))
    arrays = arrays_of(design, data)
    return Setup.of(model, design, data.encoding, data.target, Moments.of(arrays)), arrays


def _updatable(setup: Setup) -> Setup:
    if FITS[type(setup.priors.weights)] is not _from_mode:
        raise ValueError(NEEDS_ALL_ROWS)
    return setup


def _from_mode(
    model: LinearModel,
    setup: Setup,
    arrays: Arrays,
    rng: np.random.Generator,
    whole: bool = True,
    before: Quadratic | None = None,
) -> Outcome:
    """`whole` says that no more rows are expected, and `before` stands for the earlier ones."""
    small = len(setup.design.names) * max(len(setup.classes) - 1, 1) <= MOST_WIDE_COEFFICIENTS
    matrix = arrays.matrix if before is None and (whole or small) else None
    return from_rows(model, setup, lambda at: at.rows(arrays, model.n_jobs), rng, matrix, before)


def from_rows(
    model: LinearModel,
    setup: Setup,
    rows_in: Callable[[Coordinates], Any],
    rng: np.random.Generator,
    matrix: Any = None,
    before: Quadratic | None = None,
) -> Outcome:
    """`rows_in` gives the `Rows` in any coordinates. Given their `matrix`, wide ones span those."""
    _refuse_bounds(setup)
    problem = setup.problem(matrix)
    rows = rows_in(problem.coordinates)
    latent, one_pass, values = problem.latent, rows.expand, rows.values
    if before is not None:
        earlier = before.in_terms_of(*problem.coordinates.embedding(), dense=not problem.levels)
        latent = problem.started_at(earlier.scalars)

        def one_pass(theta: np.ndarray, scalars: np.ndarray) -> Quadratic:
            return rows.expand(theta, scalars) + earlier.moved(theta, scalars)

        def values(theta: np.ndarray, scalars: np.ndarray) -> np.ndarray:
            return rows.values(theta, scalars) + earlier.at(theta, scalars)[0]

    mode = find_mode(latent, one_pass, rough=model.method in ("auto", "mcmc"))
    if model.method == "map":
        outcome = at_mode(setup, problem, mode)
    elif model.method == "laplace":
        outcome = by_laplace(setup, problem, mode, values, model.draws, rng)
    else:
        outcome = sampled(model, setup, problem, mode, rows, rng)
    carried = carry(setup, problem, mode, rows_in, before)
    return replace(outcome, carried=carried, notes=_notes(setup, problem, mode))


def _with_own_scales(
    model: LinearModel, setup: Setup, arrays: Arrays, rng: np.random.Generator
) -> Outcome:
    _refuse_bounds(setup)
    if model.method in ("auto", "mcmc"):
        return shrunk(model, setup, arrays, rng)
    fixed, notes = tuned(model, setup, arrays)
    outcome = _from_mode(model, fixed, arrays, rng)
    return replace(
        outcome,
        notes=(*outcome.notes, *notes),
        priors=("each weight's sd below was set by the evidence (ARD)", *outcome.priors),
        evidence_caveat="tuned" if setup.priors.proper else "improper",
    )


def _refuse_bounds(setup: Setup) -> None:
    weights, intercept = setup.priors.weights, setup.priors.intercept
    if (isinstance(weights, BoundedWeights) and not weights.flat) or (
        intercept and intercept.bounded
    ):
        raise ValueError(
            'Uniform with finite bounds needs family="gaussian" and no groups. Here, use '
            "Normal(mean, scale) to keep a coefficient near a range, or Flat() for no preference."
        )


def _notes(setup: Setup, problem: Problem, mode: Mode) -> tuple[str, ...]:
    notes = [
        f"Rows with no value in {column.name!r} were fitted as those of an average group."
        for column in setup.encoding.groups
        if column.missing
    ]
    if problem.likelihood.learns_noise and np.exp(mode.scalars[0]) < 10 * problem.noise_floor:
        notes.append(
            "The rows, or most of them, are fitted without any noise, so the noise scale is held "
            f"near {problem.noise_floor:.1g}."
        )
    if problem.likelihood.outputs > 1 and problem.weights.mean.any():
        notes.append("The prior's mean is the same for every class, and so has no effect.")
    return tuple(notes)


# How each kind of prior on the weights is fitted.
FITS: dict[type, Callable[[LinearModel, Setup, Arrays, np.random.Generator], Outcome]] = {
    GaussianWeights: _from_mode,
    BoundedWeights: _from_mode,
    HierarchicalWeights: _from_mode,
    ShrunkWeights: _with_own_scales,
}
