"""Run the checks on a linear fit, in an order in which one fault does not pass for another."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from credibly.assess.cautions import (
    censoring,
    curvature,
    dependence,
    gaps,
    noise,
    prior,
    weights,
)
from credibly.assess.cautions.case import Case, Caution
from credibly.assess.cautions.examined import Examined
from credibly.assess.cautions.outliers import deciding_rows
from credibly.model.priors import Flat, Prior, Weak
from credibly.model.spec import ModelSpec
from credibly.posterior.linear.base import LinearPosterior
from credibly.posterior.outcome import Outcome
from credibly.runtime import progress, single_threaded_blas
from credibly.tables.encoded import FLAGS
from credibly.tables.frames import Inputs
from credibly.tables.training import Training

UNCHECKED = "The effects are unchecked, since {}."
IN_BATCHES = (
    "The effects were checked on a sample of the rows. That leaves unchecked whether single rows "
    "decide them, and whether errors are alike along time."
)


def with_effects_checked(
    outcome: Outcome, data: Training, inputs: Inputs, spec: ModelSpec, share: float
) -> Outcome:
    """`data` and `inputs` hold this `share` of the rows."""
    assert isinstance(outcome.posterior, LinearPosterior)
    progress("Checking the effects")
    examined, found = (
        Examined(outcome.posterior, data, inputs, share, spec.formula),
        dict[str, Caution](),
    )
    unchecked = [UNCHECKED.format(reason)] if (reason := examined.obstacle()) else []
    try:
        with single_threaded_blas, np.errstate(all="ignore"):
            for case in () if unchecked else examined.cases():
                for caution in filter(
                    None, _cautions(case, examined, outcome, spec.prior, unchecked)
                ):
                    found.setdefault(caution.kind, caution)
    except np.linalg.LinAlgError:
        unchecked.append(UNCHECKED.format("the columns are too nearly collinear"))
    cautions = sorted(found.values(), key=lambda caution: -caution.harm)
    unchecked += [IN_BATCHES] * (share < 1 and not reason)
    concerns = [(own.text, own.kind, own.columns) for own in cautions]
    return outcome.with_cautions(concerns, unchecked)


def _cautions(
    case: Case, examined: Examined, outcome: Outcome, given: Prior, unchecked: list[str]
) -> Iterator[Caution | None]:
    data, miscounted = examined.data, None
    misread = censoring.on_the_wrong_side(case) or censoring.negative_times(case, outcome.posterior)
    if misread:  # which would pass for any other fault
        yield misread
        return
    if data.weights is not None and not examined.has_counts:
        yield (miscounted := weights.survey_weights(case, data.weights))
    if data.rows.unknowns:
        yield gaps.imputed_in_a_curve(case, data)
    if case.reference.regression.is_noiseless:
        return
    deciding, rows = deciding_rows(case)
    if not (isinstance(given, Weak | Flat) or deciding or miscounted):
        if found := prior.under_weak_priors(case, examined, outcome.row_summary):
            yield prior.pulled(case, *found)
        else:
            unchecked.append("Whether the prior has pulled the effects is unchecked.")
    case = case.take(np.flatnonzero(~rows)) if deciding else case
    yield (leaking := gaps.filled_with_means(case, examined.sources))
    complete = np.flatnonzero(~case.data.rows.flags[:, FLAGS.index("missing_input")])
    if leaking and len(complete) > max(len(case.places) / 2, 2 * examined.live.sum()):
        case = case.take(complete)  # since filled rows are noisier, and lie off any line
    curves = curvature.curves(case)
    straightened = _with_columns(case, [curve.column for curve in curves[:10]])
    alike = None
    if (case.reference.copies == 1).all():
        alike = dependence.alike_in_groups(straightened) or dependence.alike_in_time(straightened)
    yield alike
    # Errors that are alike also make patterns of their own, so those then need more evidence.
    doubt = alike.harm if alike else 1.0
    curves = [own for own in curves if own.evidence > doubt or _is_sorted(case.numbers[own.name])]
    yield curvature.curved(case, curves)
    if not (deciding and {curve.name for curve in curves} >= set(deciding.columns[:1])):
        yield deciding
    spread = None if alike else noise.overdispersed(straightened)
    yield spread or noise.unequal_noise(straightened, doubt)


def _is_sorted(x: np.ndarray) -> bool:
    """A curve in such a column is itself what makes neighbours' errors alike."""
    return bool((np.diff(x) >= 0).all() or (np.diff(x) <= 0).all())


def _with_columns(case: Case, columns: list[np.ndarray]) -> Case:
    if not columns:
        return case
    own, more = case.reference.regression, [(0, 0), (0, len(columns))]
    own = replace(
        own, columns=np.column_stack([own.columns, *columns]), coef=np.pad(own.coef, more[1])
    )
    effects = case.effects._replace(matrix=np.pad(case.effects.matrix, more))
    reference = own.refitted(case.reference.weights, case.reference.copies)
    return replace(case, reference=reference, effects=effects)
