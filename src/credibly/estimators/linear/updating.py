"""Teach a linear model more rows: exactly from a summary, or through Laplace's approximation."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from credibly.errors import DataError
from credibly.estimators.baseline import with_baseline
from credibly.estimators.linear.arguments import LinearArguments, matrix_and_moments, observations
from credibly.estimators.linear.copies import checked_for_copies
from credibly.estimators.linear.layout import Layout
from credibly.estimators.spec import Fit
from credibly.inference.exact import methods as exact
from credibly.inference.exact.sparse_rows import Summary, merged
from credibly.inference.glm import methods as glm
from credibly.inference.glm.earlier_rows import MOST_WIDE_COEFFICIENTS, EarlierRows
from credibly.inference.glm.problem import Problem
from credibly.model.formula.variables import Factor
from credibly.model.linear import ImproperError, LinearModel
from credibly.posterior.blocks import generator
from credibly.posterior.diagnostics import cautions_of
from credibly.posterior.linear.base import LinearPosterior
from credibly.posterior.linear.pending import PendingLinear
from credibly.posterior.linear.pooled import PooledDraws
from credibly.posterior.outcome import Outcome
from credibly.tables.concealing import concealed
from credibly.tables.encoding import Encoding
from credibly.tables.fingerprints import digest, require_new_rows
from credibly.tables.profile import Profile
from credibly.tables.training import Labelled, Training
from credibly.words import listed

ENOUGH_TO_TELL_IDENTIFIERS = 1000  # rows of a first chunk
MOST_DIGESTS = 1000  # a longer stream is remembered by its first chunks and its latest
FEWEST_DIGESTED = 10  # rows: fewer could be guessed from their digest
WITH_GAPS = 'Fit all the rows at once, or use missing="drop" (--missing drop) from the first.'
UNCHECKED = (
    "The effects are unchecked, since the model was updated and never saw all its rows at once."
)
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
    if spec.has_others or (spec.formula and spec.group_by is not None):
        raise ValueError(
            "A formula with varying terms or smooths, or with a second predictor, can't be "
            "updated, since its priors and any knots are set by all the rows. Fit it again on all."
        )
    if earlier and isinstance(earlier.posterior, PooledDraws):
        raise ValueError(f"This model pools imputations, so it can't be updated. {WITH_GAPS}")
    encoding = _encoding(spec, earlier, labelled)
    if (complete := spec.complete(encoding, labelled)) is not None:
        return update(spec, earlier, labelled.only_complete(complete), classes)
    data = spec.training(labelled, encoding, earlier.target.classes if earlier else classes)
    data = with_baseline(data, spec.family_for(data.target.classes))
    if data.rows.unknowns:
        sources = listed([unknown.source for unknown in data.rows.unknowns])
        raise DataError(f"{sources} has missing cells, which an update can't impute. {WITH_GAPS}")
    fingerprint, columns = data.fingerprint(spec.n_jobs), None
    digests = _digests(data, fingerprint, earlier)
    if earlier is None:
        layout = spec.layout(data)
    else:
        features = encoding.carry(earlier.encoding)
        fingerprint += np.append(earlier.fingerprint[0], earlier.fingerprint[1:] @ features)
        layout, columns = _later_layout(spec, earlier, data, features)
        data = replace(data, target=earlier.target.merged(data.target))
    route = _exactly if spec.solves_exactly else _by_laplace
    outcome = spec.described(route(spec, layout, data, earlier, columns), encoding, layout)
    outcome = replace(outcome, digests=digests).with_notes(*labelled.notes)
    before = earlier.outcome if earlier else None
    outcome = checked_for_copies(outcome, data, data.target.weight, before)
    if repeating := encoding.repeating_identifiers(labelled.inputs):
        outcome = outcome.with_problems(
            f"{listed(repeating)} looked like an identifier in the first rows and was left out, "
            "but its values now repeat. To use it, fit all the rows at once."
        )
    outcome = outcome.with_cautions(cautions_of(before.diagnostics) if before else (), [UNCHECKED])
    profile: Profile | None = Profile.of(encoding.features, data.rows, data.weights)
    if earlier:  # whose file may be too old to have one
        profile = earlier.encoding.profile and profile and earlier.encoding.profile.merged(profile)
    encoding = concealed(replace(encoding, profile=profile))
    rows = len(data.y) + ((earlier.rows or round(earlier.target.weight)) if earlier else 0)
    job = earlier and earlier.job
    return Fit(spec, encoding, data.target, fingerprint, outcome, job=job, rows=rows)


def _digests(data: Training, fingerprint: np.ndarray, earlier: Fit | None) -> tuple[int, ...]:
    """Those of the chunks so far. It refuses one that the model has already learnt."""
    own, kept = digest(data.encoding, fingerprint), earlier.outcome.digests if earlier else ()
    if earlier:
        whole = digest(earlier.encoding, earlier.fingerprint)
        require_new_rows(data, own, {whole, *kept})
        if not kept and (earlier.rows or earlier.target.weight) >= FEWEST_DIGESTED:
            kept = (whole,)
    return (*kept[: MOST_DIGESTS - 1], own) if len(data.y) >= FEWEST_DIGESTED else kept


def _encoding(spec: LinearArguments, earlier: Fit | None, labelled: Labelled) -> Encoding:
    if earlier:
        encoding = earlier.encoding.merged(spec.survey(labelled, like=earlier.encoding))
        return spec.settled(encoding, earlier.encoding)
    encoding, enough = spec.survey(labelled), len(labelled) >= ENOUGH_TO_TELL_IDENTIFIERS
    return spec.settled(spec.without_identifiers(encoding) if enough else encoding)


def _later_layout(
    spec: LinearArguments, earlier: Fit, data: Training, features: Any
) -> tuple[Layout, Any]:
    """And the matrix that takes the earlier design's columns to this one's."""
    model = _model_of(earlier)
    design, known = model.fixed.design, set(earlier.encoding.features)
    if design.products is None and model.imputer is None:
        layout = spec.plain_layout(data, design.expansion)
        return layout, _with_identity(features, len(layout.design.names) - features.shape[1])
    new = [feature.name for feature in data.encoding.features if feature not in known]
    factors = (
        [v for v in design.products.variables if isinstance(v, Factor)] if design.products else []
    )
    if new := new or [v.name for v in factors if (v.codes(data.rows)[0] < 0).any()]:
        raise DataError(
            f"{listed(new)} is new, and this model's columns were set by its first rows. Fit it "
            "again on all the rows."
        )
    others = spec.plain_layout(data, None).others
    layout = Layout(design, model.intercept is not None, others, model.imputer)
    return layout, sparse.eye_array(len(design.names), format="csr")


def _exactly(
    spec: LinearArguments, layout: Layout, data: Training, earlier: Fit | None, columns: Any
) -> Outcome:
    """The earlier design matrix, times `columns`, is that of the same rows in `layout`."""
    summary = spec.summary(layout.design, data)
    if earlier:
        if not isinstance(before := earlier.outcome.row_summary, Summary):
            raise ValueError("The model's arguments have changed since it was fitted: call fit.")
        summary = merged(before.mapped(_with_identity(columns, 1)), summary)
    model = spec.model(layout, data.target, exact.moments_of(summary))
    try:
        return exact.fit(model, summary, spec.method, spec.effort, generator(spec.random_state))
    except ImproperError as error:
        # The first chunks may be too short for a flat prior. They are kept for the next ones.
        pending = Outcome(PendingLinear(model, str(error)), "exact", evidence_caveat="improper")
        pending = pending.with_problems(f"The model can't predict yet. {error}")
        return replace(pending, row_summary=summary)


def _by_laplace(
    spec: LinearArguments, layout: Layout, data: Training, earlier: Fit | None, columns: Any
) -> Outcome:
    matrix, moments = matrix_and_moments(layout.design, data)
    kept, before = earlier and earlier.outcome.row_summary, None
    if isinstance(kept, EarlierRows):
        moments = kept.moments.mapped(columns).merged(moments)
    elif earlier:
        raise ValueError(
            "This model kept no summary of its rows to go on from: it was fitted by another "
            f"method, or has more than {MOST_WIDE_COEFFICIENTS:,} coefficients and fewer rows. "
            "Fit it again on all the rows, or use partial_fit from the first chunk on."
        )
    model = spec.model(layout, data.target, moments)
    # In the span of a first chunk's rows, a large model could keep no summary for the next.
    small = len(layout.design.names) * model.family.contrasts.shape[1] <= MOST_WIDE_COEFFICIENTS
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
