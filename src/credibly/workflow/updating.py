"""Teach a saved model the rows of another file."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout
from scipy.special import betainc

from credibly.assess.calibration import scored_by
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
from credibly.workflow.drift import DriftCheck
from credibly.workflow.loading import load
from credibly.workflow.reading import format_for, inputs_for, job_of, numbered, with_target
from credibly.workflow.remarks import Remarks

CHECKED_ROWS = 1000  # the first ones, which the model predicts before it learns them
TARGET_SDS = 3
# New numbers surprise if this share of them lie outside their 90% intervals, and so far outside
# that chance would seldom do it.
MISSED, FALSE_ALARM = 0.3, 1e-5
SURPRISE = (
    "Before the update, the model predicted the new rows badly. If their units or their source "
    "differ from the earlier rows', one model should not hold both."
)
_BEFORE = ", before any update"


def update_file(
    model_path: str,
    path: str,
    options: ReadOptions,
    out: str | None,
    weight: str | None,
    target: str | None,
    allow_rows: bool,
) -> Estimator:
    """Saved to `out`, or else in place. Nothing is written unless every row was learnt."""
    with _exclusive(out or model_path):
        earlier = fit_of(load(model_path))
        if not earlier.spec.updates:
            raise DataError(
                f"A {earlier.spec.name} can't be updated. Linear models can (--model linear): "
                "exactly for regression, and approximately for classes and counts. "
                "Fit this one again on all the rows."
            )
        job = job_of(earlier)
        options = replace(options, needed=(target, weight), ranges=_ranges(earlier))
        remarks = Remarks(warnings=list(job.warnings))
        target, weight = target or earlier.target.name, weight or job.weight
        fit, is_surprised = _taught(earlier, path, options, target, weight, remarks)
        if is_surprised and out is None:  # rows can't be unlearnt, and there may be no other copy
            raise DataError(f"{SURPRISE} Nothing was changed. To update anyway, give --out FILE.")
        scores = job.held_out
        if scores and not scores.how.endswith(_BEFORE):
            scores = replace(scores, how=scores.how + _BEFORE)
        job = replace(
            job,
            update_notes=tuple(remarks.notes),
            warnings=tuple(dict.fromkeys(remarks.warnings)),
            held_out=scores,
            findings=None,  # they were averaged over the earlier rows
        )
        model = estimator_of(fit.spec, with_job(fit, job))
        model.save(out or model_path, allow_rows=allow_rows)
    return model


def _taught(
    earlier: Fit, path: str, options: ReadOptions, target: str, weight: str | None, remarks: Remarks
) -> tuple[Fit, bool]:
    """The fit after every chunk of the file, and whether the first rows surprised it."""
    fit, drift = earlier, DriftCheck(earlier.encoding)
    sizes, left_out, is_surprised = list[int](), 0, False
    like = format_for(fit, [fit.target.name, job_of(fit).weight])
    for chunk in numbered(read_chunks(path, options, like=like, learning=True)):
        progress("Updating", chunk.fraction)
        target = find_column(target, chunk.frame.columns)
        weight = weight and find_column(weight, chunk.frame.columns)
        rows = with_target(chunk.frame, target)
        left_out += len(chunk.frame) - len(rows)
        remarks.add(chunk.notes, chunk.warnings)
        if rows.empty:
            continue
        X, y, weights = inputs_for(fit, rows, [target, weight]), rows[target], rows.get(weight)
        drift.add(earlier.encode(X))
        if not sizes and _are_surprising(fit, Labelled.of(X, y).take(slice(CHECKED_ROWS))):
            is_surprised = True
            remarks.warnings.append(SURPRISE)
        if weights is None or weights.any():
            fit = fit.spec.update(fit, Labelled.of(X, y, weights))
        sizes.append(len(rows))
    if not sizes:
        raise DataError(f"The target {target!r} has no value in any row, so nothing was learnt.")
    # A large file comes in several chunks, none of which is all that the model had learnt.
    twice = digest(earlier.encoding, 2 * earlier.fingerprint)
    if len(sizes) > 1 and digest(fit.encoding, fit.fingerprint) == twice:
        raise RepeatedRowsError
    remarks.left_out(left_out, target)
    remarks.add([f"Updated with {counted(sum(sizes), 'row')}."], drift.sentences())
    return fit, is_surprised


def _ranges(fit: Fit) -> dict[str, tuple[float, float]]:
    """Of the numbers learnt so far. The target's is not kept, so it is some sds about its mean."""
    numbers = (c for c in fit.encoding.columns if isinstance(c, NumberColumn) and not is_empty(c))
    ranges = {c.name: (c.low, c.high) for c in numbers if c.kind == "number"}
    target, reach = fit.target, TARGET_SDS * fit.target.variance**0.5
    if target.classes is None:
        ranges[target.name] = target.mean - reach, target.mean + reach
    return ranges


def _are_surprising(fit: Fit, rows: Labelled) -> bool:
    """Whether the new rows can't be more of the same, as when their units differ."""
    if fit.target.classes is not None:  # their update refuses such rows itself
        return False
    try:
        scored, _ = scored_by(fit, fit.with_targets(rows))
    except ValueError:  # the update itself names a bad row, and may mend a model that can't predict
        return False
    p_values = 2 * np.minimum(scored.pit, 1 - scored.pit)
    # The k-th least of n uniform p-values is Beta(k, n + 1 − k).
    n, k = len(p_values), math.ceil(MISSED * len(p_values))
    kth = np.sort(p_values)[k - 1]
    return bool(kth < 0.1 and betainc(k, n + 1 - k, kth) < FALSE_ALARM)


@contextmanager
def _exclusive(path: str) -> Iterator[None]:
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
