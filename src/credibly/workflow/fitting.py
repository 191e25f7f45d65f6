"""Fit a model to a file, and score it on rows that it did not see."""

from dataclasses import replace
from typing import NamedTuple

from credibly.assess.held_out import FOLDS, HeldOut, held_out, scored_rows
from credibly.auto import spec as auto
from credibly.batches.cluster import connected
from credibly.errors import DataError
from credibly.estimators.base import Estimator, estimator_of, listing_classes, sorts_classes
from credibly.posterior.blocks import tails
from credibly.posterior.fit import Fit
from credibly.reporting.findings import findings_of
from credibly.reporting.job import Job, with_job
from credibly.runtime import require_memory
from credibly.tables.reading import size_in_memory
from credibly.tables.training import Labelled
from credibly.workflow.models import build, model_to_fit
from credibly.workflow.preparing import Prepared, prepare
from credibly.workflow.reading import read_whole
from credibly.workflow.remarks import Remarks
from credibly.workflow.request import Request
from credibly.workflow.streaming import should_stream, surveyed_file

COPIES = 4  # of the table, that a fit in memory makes


class FittedFile(NamedTuple):
    model: Estimator  # with the `Job` that says how the file was read and how well it is predicted
    rows: Labelled  # the training rows, or a sample of them


def fit_file(path: str, request: Request, name: str, level: float) -> FittedFile:
    """`name` is the model's, and `level` that of the effects' intervals."""
    tails(level)
    name = model_to_fit(name, request)
    with connected(request.scheduler):
        if should_stream(path, request, name) and (fitted := _streamed(path, request, name, level)):
            return fitted
        remarks = Remarks()
        table = read_whole(path, request.read_options, remarks)
        return fit_rows(prepare(table, request, remarks), name, level)


def fit_rows(prepared: Prepared, name: str, level: float) -> FittedFile:
    spec = build(name, prepared.request, prepared.classify)
    rows = spec.encoder.weighted(prepared.labelled)
    prepared, split_by = replace(prepared, labelled=rows), prepared.request.split_by
    folds = prepared.folds(auto.FOLDS) if split_by else None  # refuses a bad column before the fit
    if validating := spec.with_folds(folds):  # Auto holds rows out, and looks for leaks, by itself
        fit = replace(validating.fit(rows), spec=spec.with_folds(split_by) or spec)
        problems, scores, remarks = fit.outcome.diagnostics.problems, None, prepared.remarks
        remarks.warnings = [text for text in remarks.warnings if text not in problems]
    else:
        fit = spec.fit(rows)
        prepared = prepared.only(fit.complete(rows))
        scores = _scores(fit, prepared)
    return _with_job(fit, prepared, scores, level)


def _streamed(path: str, request: Request, name: str, level: float) -> FittedFile | None:
    """None if these rows turn out to be needed all at once."""
    prepared, batches, census = surveyed_file(path, request)
    spec = build("linear", prepared.request, prepared.classify)
    if not spec.streams_rows(census):
        remedy = (
            "Rows with missing cells are read in batches only under --missing indicator, and only "
            "if each has its groups."
        )
        require_memory(COPIES * (size_in_memory(path) or 0), "Holding all the rows", remedy)
        return None
    fit = spec.fit_batches(batches, replace(census, sample=prepared.labelled))
    scores = _scores(fit, replace(prepared, labelled=fit.kept(prepared.labelled)))
    if name == "auto":
        prepared.remarks.notes.append(
            "The table is too large for memory, so only the linear model was fitted."
        )
    if scores and len(census.sample) < census.rows:
        scores = replace(scores, how=f"{scores.how}, from a sample of {len(census.sample):,}")
    return _with_job(fit, prepared, scores, level)


def _scores(fit: Fit, prepared: Prepared) -> HeldOut | None:
    try:
        if folds := prepared.folds(FOLDS):
            return held_out(fit, prepared.labelled, folds.enough_for(scored_rows(fit)))
        prepared.remarks.notes.append(
            "There are too few rows to hold any out, so there are no scores."
        )
    except DataError as error:  # the fit itself is sound, and must not be lost
        prepared.remarks.notes.append(f"There are no held-out scores. {error}")
    return None


def _with_job(fit: Fit, prepared: Prepared, scores: HeldOut | None, level: float) -> FittedFile:
    findings, remarks = None, prepared.remarks
    try:
        findings = findings_of(fit, prepared.labelled, level)
    except DataError as error:  # likewise
        remarks.notes.append(f"There are no average effects. {error}")
    notes, warnings = (tuple(dict.fromkeys(texts)) for texts in (remarks.notes, remarks.warnings))
    job = Job(prepared.format, prepared.request.weight, notes, warnings, scores, findings=findings)
    fit = listing_classes(with_job(fit, job), sorts_classes(fit, None))
    return FittedFile(estimator_of(fit.spec, fit), prepared.labelled)
