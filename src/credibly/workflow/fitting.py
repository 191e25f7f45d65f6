"""Fit a model to a file, and score it on rows that it did not see."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from sklearn.base import clone

from credibly.assess.held_out import FOLDS, HeldOut, held_out, scored_rows
from credibly.auto import estimators as auto
from credibly.batches.cluster import connected
from credibly.errors import DataError, FitWarning
from credibly.estimators.base import Estimator
from credibly.estimators.linear.estimators import Linear
from credibly.reporting.job import Job
from credibly.reporting.overview import overview
from credibly.reporting.page import LEVEL, write_report
from credibly.runtime import progress
from credibly.tables.reading import Table, read
from credibly.tables.training import Labelled
from credibly.workflow.models import build
from credibly.workflow.new_rows import numbered
from credibly.workflow.preparing import Prepared, Request, prepare
from credibly.workflow.streaming import should_stream, surveyed_file


class Fit(NamedTuple):
    model: Estimator  # with the `Job` that says how the file was read and how well it is predicted
    rows: Labelled  # the training rows, or a sample of them

    def report(self, path: str) -> None:
        write_report(self.model, overview(self.model, LEVEL), self.rows, path)


def fit_file(path: str, request: Request, model_name: str) -> Fit:
    with connected(request.scheduler):
        progress("Reading")
        if should_stream(path, request, model_name):
            return _fit_stream(path, request, model_name)
        return fit_table(whole_table(path, request), request, model_name)


def whole_table(path: str, request: Request) -> Table:
    (table,) = numbered([read(path, request.reading)])
    return table


def fit_table(table: Table, request: Request, model_name: str) -> Fit:
    prepared = prepare(table, request)
    model, rows = build(model_name, prepared.request, prepared.classify), prepared.labelled
    if prepared.request.split_by is not None:
        folds = prepared.folds(auto.FOLDS)  # a column that can't be split by is refused first
        model = model.set_params(cv=folds) if isinstance(model, auto.Auto) else model
    fit_quietly(model, rows)
    if isinstance(model, auto.Auto):
        # So that the saved arguments say what was fitted.
        candidates = {name: clone(member) for name, member in model.models_.items()}
        model.set_params(candidates=candidates, cv=prepared.request.split_by)
        return Fit(with_job(model, _job(table, prepared, None, [])), rows)
    return Fit(with_job(model, _job(table, prepared, *_scores(model, prepared))), rows)


def fit_quietly(model: Estimator, rows: Labelled) -> Estimator:
    with problems_unsaid():
        return model.fit(rows.inputs, rows.y, rows.weights)


def _fit_stream(path: str, request: Request, model_name: str) -> Fit:
    first, prepared, batches, census = surveyed_file(path, request)
    model = build("linear", prepared.request, prepared.classify)
    assert isinstance(model, Linear)
    model._check_common_parameters()
    model._state = model._fitted_on_batches(batches, census)
    scores, notes = _scores(model.set_params(method=model.method_), prepared)
    if model_name == "auto":
        notes.append("The table is too large for memory, so only the linear model was fitted.")
    if scores and len(census.sample) < census.rows:
        scores = replace(scores, how=f"{scores.how}, from a sample of {len(census.sample):,}")
    return Fit(with_job(model, _job(first, prepared, scores, notes)), census.sample)


def _scores(model: Estimator, prepared: Prepared) -> tuple[HeldOut | None, list[str]]:
    try:
        if (folds := prepared.folds(FOLDS)) is None:
            return None, ["There are too few rows to hold any out, so there are no scores."]
        return held_out(model, prepared.labelled, folds.enough_for(scored_rows(model))), []
    except DataError as error:  # the fit itself is sound, and must not be lost
        return None, [f"There are no held-out scores. {error}"]


def _job(table: Table, prepared: Prepared, scores: HeldOut | None, notes: list[str]) -> Job:
    said = (*prepared.notes, *notes), tuple(prepared.warnings)
    return Job(table.format, prepared.request.weight, *said, scores)


def with_job(model: Estimator, job: Job) -> Estimator:
    model._state = replace(model._fitted, job=job)
    return model


@contextmanager
def problems_unsaid() -> Iterator[None]:
    """No `FitWarning`, for jobs that show the model's problems themselves."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitWarning)
        yield
