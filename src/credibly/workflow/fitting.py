"""Fit a model to a file, and score it on rows that it did not see."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from credibly.assess.folds import Folds, folds_by, random_folds
from credibly.assess.held_out import held_out
from credibly.errors import DataError, FitWarning
from credibly.estimators.base import Estimator
from credibly.reporting.job import Job
from credibly.runtime import progress
from credibly.tables.reading import Table, read
from credibly.tables.training import Labelled
from credibly.workflow.models import build
from credibly.workflow.new_rows import numbered
from credibly.workflow.preparing import Prepared, Request, prepare

FOLDS = 5
FEWEST_ROWS = 8
# Folds are fitted until this many rows were held out. Each costs about as much as the fit itself.
SCORED_ROWS = {"exact": 5000}
SCORED_ROWS_OTHERWISE = 200


def fit_file(path: str, request: Request, model_name: str) -> Estimator:
    progress("Reading")
    (table,) = numbered([read(path, request.reading)])
    return fit_table(table, request, model_name)


def fit_table(table: Table, request: Request, model_name: str) -> Estimator:
    """The fitted model, with the `Job` that says how it was read and how well it predicts."""
    prepared = prepare(table, request)
    labelled = Labelled.of(prepared.X, prepared.rows.y, prepared.rows.weights)
    folds = folds_of(prepared, labelled, FOLDS)
    model = build(model_name, prepared.request, prepared.classify)
    with problems_unsaid():
        model.fit(labelled.inputs, labelled.y, labelled.weights)
    notes, scores = prepared.notes, None
    if folds is None:
        notes.append("There are too few rows to hold any out, so there are no scores.")
    else:
        folds = folds.enough_for(SCORED_ROWS.get(model.method_, SCORED_ROWS_OTHERWISE))
        try:
            scores = held_out(model, labelled, folds)
        except DataError as error:  # the fit itself is sound, and must not be lost
            notes.append(f"There are no held-out scores, since a fold failed. {error}")
    job = Job(table.format, prepared.request.weight, tuple(notes), tuple(prepared.warnings), scores)
    return with_job(model, job)


def folds_of(prepared: Prepared, labelled: Labelled, count: int) -> Folds | None:
    rng, column = np.random.default_rng(prepared.request.seed), prepared.request.split_by
    if len(labelled) < FEWEST_ROWS:
        return None
    if column is None:
        return random_folds(labelled, count, prepared.classify, rng)
    return folds_by(prepared.rows.frame.loc[labelled.inputs.labels, column], column, count, rng)


def with_job(model: Estimator, job: Job) -> Estimator:
    model._state = replace(model._fitted, job=job)
    return model


@contextmanager
def problems_unsaid() -> Iterator[None]:
    """No `FitWarning`, for jobs that show the model's problems themselves."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitWarning)
        yield
