"""Carry the correction of a model's effects through an update."""

from dataclasses import replace

import numpy as np

from credibly.assess.robust.gaps import complete_rows
from credibly.errors import DataError
from credibly.fitting.correcting import (
    Corrector,
    UncorrectedError,
    complete_part,
    corrected_by,
    digests,
    moves_as_its_columns,
)
from credibly.model.families.base import NOISE
from credibly.posterior.correction import Correction, Sandwich
from credibly.posterior.diagnostics import Message
from credibly.posterior.fit import Fit
from credibly.posterior.linear.base import LinearPosterior
from credibly.posterior.linear.draws import LinearDraws
from credibly.posterior.linear.pending import PendingLinear
from credibly.posterior.working import WorkingColumns
from credibly.tables.frames import Inputs
from credibly.tables.training import Training

UNCHECKED = Message(
    "unchecked",
    "updated",
    "The model was updated, so its rows were not checked for wild cells or curves, nor for errors "
    "that are alike in different chunks.",
)


def with_correction_updated(
    fit: Fit, data: Training, inputs: Inputs, earlier: Fit | None, carry: object
) -> Fit:
    """`data` holds the rows since `earlier`, whose design matrix times `carry` is the new one."""
    messages = earlier.outcome.diagnostics.messages if earlier else ()
    kept = [*(message for message in messages if message.kind == "caution"), UNCHECKED]
    return corrected_by(fit, lambda: (_correction(fit, data, inputs, earlier, carry), []), kept)


def _correction(
    fit: Fit, data: Training, inputs: Inputs, earlier: Fit | None, carry: object
) -> Correction:
    old = earlier.outcome.correction if earlier else None
    if isinstance(fit.posterior, PendingLinear) or (old and old.columns.is_flexible):
        raise UncorrectedError("the first rows were too few for so many columns")
    if earlier and not old:
        raise UncorrectedError(earlier.outcome.why_uncorrected)
    corrector, before = Corrector.of(fit, data, len(data.y), may_grow=True), None
    if earlier and old:
        columns = replace(corrector.columns, splines=old.columns.splines).placed_in(data.encoding)
        corrector = replace(corrector, columns=columns)
        before = _carried(old, corrector.columns, _typical(earlier), _typical(fit), carry)
        if not complete_rows(data).any():
            return replace(old, columns=corrector.columns, sandwich=before)
    regression, units, data, _ = corrector.regression(*complete_part(data, inputs), earlier=before)
    if before and not moves_as_its_columns(_typical(fit).model):
        score = _beyond_the_likelihood(corrector, data)
        regression = replace(regression, gathered=regression.gathered._replace(score=score))
    sandwich, clusters = regression.sandwich(units), None
    for meat in sandwich.meats if before else ():
        if meat.kind == "groups":
            raise UncorrectedError(
                f"errors are alike within each {meat.column!r}, which an update can't follow"
            )
    if corrector.cluster:
        clusters, seen = digests(regression.gathered), old.clusters if old else None
        if seen is not None and np.isin(clusters, seen).any():
            raise DataError(
                f"These rows share a {corrector.cluster!r} with earlier ones, so cluster-robust "
                "intervals can't be updated. Keep each cluster in one chunk, or fit all the rows."
            )
        clusters = clusters if seen is None else np.union1d(clusters, seen)
    return replace(corrector.correction(sandwich), clusters=clusters)


def _beyond_the_likelihood(corrector: Corrector, data: Training) -> np.ndarray:
    """The rows' summed quasi-score, less the likelihood's own, which the fit has answered."""
    beyond = corrector.scorer(data).score
    beyond -= (
        beyond
        if data.target.classes is not None
        else corrector.scorer.of_the_likelihood(data).score
    )
    beyond *= 1 if data.weights is None else data.weights[:, None]
    return corrector.columns.sums(beyond.T, data.rows.values).ravel()


def _carried(
    old: Correction, columns: WorkingColumns, before: LinearDraws, now: LinearDraws, carry: object
) -> Sandwich:
    """The earlier rows' sums, about the new fit and in its columns."""
    sigmas = (typical.auxiliary.get(NOISE, np.ones(1)).item() for typical in (before, now))
    precision = (next(sigmas) / next(sigmas) or 1.0) ** 2
    precision = precision if 1e-100 < precision < 1e100 else 1.0
    matrix, outputs = columns.carry(old.columns, carry), now.family.contrasts.shape[1]
    moved = columns.padded(_coefficients(now)) @ matrix.T
    moved = (moved - old.columns.padded(_coefficients(before))).ravel()
    matrix[:, 1 + np.flatnonzero(columns.design.offsets)] = 0
    matrix = np.kron(np.eye(outputs), matrix)
    if moves_as_its_columns(now.model):
        return old.sandwich.carried(matrix, moved, precision)
    # The other terms move too. But at a fit, the likelihood's score is the prior's pull.
    sandwich = old.sandwich.carried(matrix, 0 * moved, precision)
    pull, earlier_pull = columns.padded(_pull(now)), old.columns.padded(_pull(before))
    score = sandwich.score + pull.ravel() - precision * earlier_pull.ravel() @ matrix
    return replace(sandwich, score=score)


def _typical(fit: Fit) -> LinearDraws:
    assert isinstance(fit.posterior, LinearPosterior)
    return fit.posterior.typical()


def _coefficients(typical: LinearDraws) -> np.ndarray:
    """(outputs, 1 + fixed effects), as the working regression has them."""
    effects = typical.coefficients[typical.fixed.key][0, 0]
    intercept = typical.coefficients.get("intercept", np.zeros((1, 1, len(effects), 1)))[0, 0]
    return typical.family.contrasts.T @ np.hstack([intercept, effects])


def _pull(typical: LinearDraws) -> np.ndarray:
    """Of a prior that learns its scale. Any other is weak, or the user's own."""
    fixed, coefficients = typical.fixed, _coefficients(typical)
    if fixed.key not in typical.scales:
        return 0 * coefficients
    variances = np.append(0, fixed.prior.root**2 / typical.precision(fixed).diagonal())
    return np.divide(coefficients, variances, out=0 * coefficients, where=variances > 0)
