"""Teach a linear model more rows: exactly from a summary, or through Laplace's approximation."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from credibly.estimators.linear.arguments import LinearArguments, matrix_and_moments, observations
from credibly.estimators.linear.copies import checked_for_copies
from credibly.estimators.spec import Fit
from credibly.inference.exact import methods as exact
from credibly.inference.exact.sparse_rows import Summary, merged
from credibly.inference.glm import methods as glm
from credibly.inference.glm.earlier_rows import MOST_WIDE_COEFFICIENTS, EarlierRows
from credibly.inference.glm.problem import Problem
from credibly.model.linear import ImproperError, LinearModel
from credibly.model.terms.design import Design
from credibly.posterior.blocks import generator
from credibly.posterior.linear.base import LinearPosterior
from credibly.posterior.linear.pending import PendingLinear
from credibly.posterior.outcome import Outcome
from credibly.tables.encoding import Encoding
from credibly.tables.training import Labelled, Training
from credibly.words import listed

ENOUGH_TO_TELL_IDENTIFIERS = 1000  # rows of a first chunk
UPDATED = (
    "Updated through Laplace's approximation: earlier rows count by a quadratic summary, so the "
    "result is approximate, and its check covers only the latest rows."
)


def update(spec: LinearArguments, earlier: Fit | None, labelled: Labelled, classes: Any) -> Fit:
    if spec.shortlists:
        raise ValueError(
            "partial_fit can't work under this prior, which needs all the rows at once. Use fit, "
            "or the prior Hierarchical() or Normal()."
        )
    encoding = _encoding(spec, earlier, labelled)
    data = spec.training(labelled, encoding, earlier.target.classes if earlier else classes)
    fingerprint, columns = data.fingerprint(spec.n_jobs), None
    if earlier is None:
        design = spec.design(encoding, spec.expansion(data))
    else:
        design = spec.design(encoding, _model_of(earlier).fixed.design.expansion)
        features = encoding.carry(earlier.encoding)
        fingerprint += np.append(earlier.fingerprint[0], earlier.fingerprint[1:] @ features)
        columns = _with_identity(features, len(design.names) - len(encoding.features))
        data = replace(data, target=earlier.target.merged(data.target))
    route = _exactly if spec.solves_exactly else _by_laplace
    outcome = spec.described(route(spec, design, data, earlier, columns), encoding)
    before = earlier.outcome if earlier else None
    outcome = checked_for_copies(outcome, data, data.target.weight, before)
    if repeating := encoding.repeating_identifiers(labelled.inputs):
        outcome = outcome.with_problems(
            f"{listed(repeating)} looked like an identifier in the first rows and was left out, "
            "but its values now repeat. To use it, fit all the rows at once."
        )
    return Fit(spec, encoding, data.target, fingerprint, outcome, job=earlier and earlier.job)


def _encoding(spec: LinearArguments, earlier: Fit | None, labelled: Labelled) -> Encoding:
    if earlier:
        encoding = earlier.encoding.merged(spec.survey(labelled, like=earlier.encoding))
        return encoding.settled(earlier.encoding, keep_fills=spec.basis is not None)
    encoding, enough = spec.survey(labelled), len(labelled) >= ENOUGH_TO_TELL_IDENTIFIERS
    return (encoding.without_identifiers() if enough else encoding).settled()


def _exactly(
    spec: LinearArguments, design: Design, data: Training, earlier: Fit | None, columns: Any
) -> Outcome:
    """The earlier design matrix, times `columns`, is that of the same rows in `design`."""
    summary = spec.summary(design, data)
    if earlier:
        if not isinstance(before := earlier.outcome.row_summary, Summary):
            raise ValueError("The model's arguments have changed since it was fitted: call fit.")
        summary = merged(before.mapped(_with_identity(columns, 1)), summary)
    model = spec.model(design, data.encoding, data.target, exact.moments_of(summary))
    try:
        return exact.fit(model, summary, spec.method, spec.effort, generator(spec.random_state))
    except ImproperError as error:
        # The first chunks may be too short for a flat prior. They are kept for the next ones.
        pending = Outcome(PendingLinear(model, str(error)), "exact", evidence_caveat="improper")
        pending = pending.with_problems(f"The model can't predict yet. {error}")
        return replace(pending, row_summary=summary)


def _by_laplace(
    spec: LinearArguments, design: Design, data: Training, earlier: Fit | None, columns: Any
) -> Outcome:
    matrix, moments = matrix_and_moments(design, data)
    kept, before = earlier and earlier.outcome.row_summary, None
    if isinstance(kept, EarlierRows):
        moments = kept.moments.mapped(columns).merged(moments)
    elif earlier:
        raise ValueError(
            "This model kept no summary of its rows to go on from: it was fitted by another "
            f"method, or has more than {MOST_WIDE_COEFFICIENTS:,} coefficients and fewer rows. "
            "Fit it again on all the rows, or use partial_fit from the first chunk on."
        )
    model = spec.model(design, data.encoding, data.target, moments)
    # In the span of a first chunk's rows, a large model could keep no summary for the next.
    small = len(design.names) * model.family.contrasts.shape[1] <= MOST_WIDE_COEFFICIENTS
    problem = Problem.of(model, moments, matrix if small and not earlier else None)
    if earlier and isinstance(kept, EarlierRows):
        before = kept.under(_model_of(earlier), problem.model, columns)
    observed = observations(model, data, matrix)
    method = "map" if spec.method == "map" else "laplace"
    rows_in, rng = lambda at: at.rows(observed, spec.n_jobs), generator(spec.random_state)
    outcome = glm.fit(problem, moments, rows_in, method, spec.effort, rng, before)
    if earlier and earlier.outcome.method == "mcmc":
        replaced = "The earlier draws were replaced. To sample again, fit all the rows."
        return outcome.with_notes(UPDATED, replaced)
    return outcome.with_notes(UPDATED) if earlier else outcome


def _model_of(fit: Fit) -> LinearModel:
    assert isinstance(fit.posterior, LinearPosterior)
    return fit.posterior.model


def _with_identity(matrix: Any, more: int) -> Any:
    return sparse.csr_array(sparse.block_diag([matrix, sparse.eye_array(more)]))
