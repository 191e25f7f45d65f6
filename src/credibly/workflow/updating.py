"""Teach a saved model the rows of another file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from credibly.assess.calibration import check_of, scored_by
from credibly.errors import DataError
from credibly.estimators.base import Estimator, estimator_of
from credibly.posterior.fit import Fit, fit_of
from credibly.reporting.job import with_job
from credibly.runtime import progress
from credibly.tables.columns import NumberColumn, is_empty
from credibly.tables.fingerprints import RepeatedRowsError, digest
from credibly.tables.reading import ReadOptions, find_column, read_chunks
from credibly.tables.training import Labelled
from credibly.words import counted
from credibly.workflow.drift import Drift
from credibly.workflow.loading import load
from credibly.workflow.new_rows import format_for, inputs_for, job_of, numbered
from credibly.workflow.preparing import labelled_rows, left_out_note

CHECKED_ROWS = 1000
TARGET_SDS = 3
_BEFORE = ", before any update"


def update_file(
    model_path: str,
    path: str,
    options: ReadOptions,
    out: str,
    weight: str | None,
    target: str | None,
    allow_rows: bool,
) -> Estimator:
    """Nothing is written unless every row was learnt."""
    with exclusive(out):
        fit = fit_of(load(model_path))
        if not fit.spec.updates:
            raise DataError(
                f"A {fit.spec.name} can't be updated. Linear models can (--model linear): "
                "exactly for regression, and approximately for classes and counts. "
                "Fit this one again on all the rows."
            )
        job, target = job_of(fit), target or fit.target.name
        notes: list[str] = []
        warnings, added, left_out = list(job.warnings), 0, 0
        first, drift = fit, Drift(fit.encoding)
        like = format_for(fit, [fit.target.name, job.weight])
        options = replace(options, ranges=_ranges(fit))
        for chunk in numbered(read_chunks(path, options, like=like, learning=True)):
            progress("Updating", chunk.fraction)
            names = list(chunk.frame.columns)
            weight = weight or job.weight
            weight = weight and find_column(weight, names)
            rows = labelled_rows(chunk.frame, find_column(target, names), weight)
            if len(rows.y):
                X = inputs_for(fit, rows.frame, [str(rows.y.name), weight])
                drift.add(first.encode(X))
                if not added:
                    warnings += _surprises(fit, Labelled.of(X, rows.y).take(slice(CHECKED_ROWS)))
                if rows.weights is None or rows.weights.any():
                    fit = fit.spec.update(fit, Labelled.of(X, rows.y, rows.weights))
            added, left_out = added + len(rows.y), left_out + rows.left_out
            notes += chunk.notes
            warnings += chunk.warnings
        if not added:
            raise DataError(
                f"The target {target!r} has no value in any row, so nothing was learnt."
            )
        # A large file comes in several chunks, none of which is all that the model had learnt.
        learnt = digest(first.encoding, 2 * first.fingerprint)
        if added > len(rows.y) and digest(fit.encoding, fit.fingerprint) == learnt:
            raise RepeatedRowsError
        notes += [*left_out_note(left_out, target), f"Updated with {counted(added, 'row')}."]
        scores = job.held_out
        if scores and not scores.how.endswith(_BEFORE):
            scores = replace(scores, how=scores.how + _BEFORE)
        warnings = list(dict.fromkeys(warnings + drift.sentences()))
        job = replace(job, update_notes=tuple(notes), warnings=tuple(warnings), held_out=scores)
        job = replace(job, findings=None)  # they were averaged over the earlier rows
        model = estimator_of(fit.spec, with_job(fit, job))
        model.save(out, allow_rows=allow_rows)
    return model


def _ranges(fit: Fit) -> dict[str, tuple[float, float]]:
    """Of the numbers learnt so far. The target's is not kept, so it is some sds about its mean."""
    numbers = (c for c in fit.encoding.columns if isinstance(c, NumberColumn) and not is_empty(c))
    ranges = {c.name: (c.low, c.high) for c in numbers if c.kind == "number"}
    target, reach = fit.target, TARGET_SDS * fit.target.variance**0.5
    if target.classes is None:
        ranges[target.name] = target.mean - reach, target.mean + reach
    return ranges


def _surprises(fit: Fit, rows: Labelled) -> list[str]:
    """Whether the new rows can be more of the same, as in the same units."""
    try:
        check = check_of(*scored_by(fit, fit.with_targets(rows)))
    except ValueError:  # the update itself names a bad row, and may mend a model that can't predict
        return []
    if check.ok or (check.gain > 0 and (check.coverage["model"].get(0.9, 1) > 0.7)):
        return []
    return [
        "Before the update, the model predicted the new rows badly. If their units or their "
        "source differ from the earlier rows', one model should not hold both."
    ]


@contextmanager
def exclusive(path: str) -> Iterator[None]:
    """Wait until no other command is changing the model file `path`."""
    target = Path(path).resolve()
    lock = FileLock(target.with_name(f".{target.name[:100]}.lock"))
    while not lock.is_locked:
        try:
            lock.acquire(timeout=0.2)
        except Timeout:
            progress("Waiting for another update of this model")
    try:
        yield
    finally:
        lock.release()
