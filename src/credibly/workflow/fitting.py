"""Fit a model to a file, and score it on rows that it did not see."""

from dataclasses import replace
from typing import NamedTuple

from credibly.assess.held_out import FOLDS, HeldOut, held_out, scored_rows
from credibly.auto import spec as auto
from credibly.batches.cluster import connected
from credibly.errors import DataError
from credibly.estimators.base import Estimator, estimator_of, listing_classes, sorts_classes
from credibly.posterior.fit import Fit
from credibly.reporting.findings import LEVEL, findings_of
from credibly.reporting.job import Job, with_job
from credibly.reporting.overview import overview
from credibly.reporting.page import write_report
from credibly.runtime import progress, require_memory
from credibly.tables.reading import Table, read, size_in_memory
from credibly.tables.training import Labelled
from credibly.workflow.models import build, model_for
from credibly.workflow.new_rows import numbered
from credibly.workflow.preparing import Prepared, Request, prepare
from credibly.workflow.streaming import should_stream, surveyed_file

COPIES = 4  # of the table, that a fit in memory makes


class FittedFile(NamedTuple):
    model: Estimator  # with the `Job` that says how the file was read and how well it is predicted
    rows: Labelled  # the training rows, or a sample of them

    def report(self, path: str, level: float, focus: str | None) -> None:
        write_report(self.model, overview(self.model, level), self.rows, path, focus)


def fit_file(path: str, request: Request, model_name: str) -> FittedFile:
    with connected(request.scheduler):
        progress("Reading")
        model_name = model_for(request, model_name)
        streamed = should_stream(path, request, model_name) and _fit_stream(
            path, request, model_name
        )
        return streamed or fit_table(whole_table(path, request), request, model_name)


def whole_table(path: str, request: Request) -> Table:
    (table,) = numbered([read(path, request.reading)])
    return table


def fit_table(table: Table, request: Request, model_name: str) -> FittedFile:
    prepared = prepare(table, request)
    spec = build(model_name, prepared.request, prepared.classify)
    prepared = replace(prepared, labelled=(rows := spec.encoder.weighted(prepared.labelled)))
    split_by = prepared.request.split_by
    folds = split_by and prepared.folds(auto.FOLDS)  # a column that can't serve is refused first
    if validating := spec.with_folds(folds or None):
        fit = replace(validating.fit(rows), spec=spec.with_folds(split_by) or spec)
        said = fit.outcome.diagnostics.problems  # Auto looks for leaks itself
        prepared = replace(prepared, warnings=[own for own in prepared.warnings if own not in said])
        return fitted_file(fit, _job(table, prepared, None, []), rows, request.level)
    fit = spec.fit(rows)
    prepared = prepared.only(fit.complete(rows))
    job = _job(table, prepared, *_scores(fit, prepared))
    return fitted_file(fit, job, prepared.labelled, request.level)


def _fit_stream(path: str, request: Request, model_name: str) -> FittedFile | None:
    """None if these rows turn out to be needed all at once."""
    first, prepared, batches, census = surveyed_file(path, request)
    spec = build("linear", prepared.request, prepared.classify)
    if not spec.streams_rows(census):
        remedy = (
            "Rows with missing cells are read in batches only under --missing indicator, and only "
            "if each has its groups."
        )
        require_memory(COPIES * (size_in_memory(path) or 0), "Holding all the rows", remedy)
        return None
    fit = spec.fit_batches(batches, census)
    scores, notes = _scores(fit, replace(prepared, labelled=fit.kept(prepared.labelled)))
    if model_name == "auto":
        notes.append("The table is too large for memory, so only the linear model was fitted.")
    if scores and len(census.sample) < census.rows:
        scores = replace(scores, how=f"{scores.how}, from a sample of {len(census.sample):,}")
    return fitted_file(fit, _job(first, prepared, scores, notes), census.sample, request.level)


def _scores(fit: Fit, prepared: Prepared) -> tuple[HeldOut | None, list[str]]:
    try:
        if (folds := prepared.folds(FOLDS)) is None:
            return None, ["There are too few rows to hold any out, so there are no scores."]
        return held_out(fit, prepared.labelled, folds.enough_for(scored_rows(fit))), []
    except DataError as error:  # the fit itself is sound, and must not be lost
        return None, [f"There are no held-out scores. {error}"]


def _job(table: Table, prepared: Prepared, scores: HeldOut | None, notes: list[str]) -> Job:
    said = (*prepared.notes, *notes), tuple(prepared.warnings)
    return Job(table.format, prepared.request.weight, *said, scores)


def fitted_file(fit: Fit, job: Job, rows: Labelled, level: float = LEVEL) -> FittedFile:
    try:
        job = job if job.findings else replace(job, findings=findings_of(fit, rows, level))
    except DataError as error:  # the fit itself is sound, and must not be lost
        job = replace(job, notes=(*job.notes, f"There are no average effects. {error}"))
    fit = listing_classes(with_job(fit, job), sorts_classes(fit, None))
    return FittedFile(estimator_of(fit.spec, fit), rows)
