"""Compare models on a file, and check a saved model on new rows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from credibly.assess.calibration import Check, check, with_problem
from credibly.assess.comparison import compare_fits
from credibly.assess.held_out import FOLDS
from credibly.auto.candidates import shapes_of, suited
from credibly.auto.columns import ColumnKinds
from credibly.batches.cluster import connected
from credibly.errors import DataError
from credibly.estimators.base import Estimator
from credibly.posterior.fit import fit_of
from credibly.runtime import progress, within
from credibly.tables.reading import ReadOptions, find_column, read
from credibly.tables.targets import target_classes
from credibly.workflow.drift import Drift
from credibly.workflow.fitting import whole_table
from credibly.workflow.models import beyond_networks, linear_specs, named_specs
from credibly.workflow.new_rows import format_for, inputs_for, job_of, numbered
from credibly.workflow.preparing import Request, labelled_rows, left_out_note, prepare


class Compared(NamedTuple):
    table: pd.DataFrame
    notes: list[str]
    warnings: list[str]


class Checked(NamedTuple):
    check: Check
    notes: list[str]
    warnings: list[str]


def compare_file(path: str, request: Request, names: Sequence[str]) -> Compared:
    """Of the models `names`, or else of those that suit the table."""
    if request.time_limit is not None:
        raise DataError("--time-limit is for fit. To compare sooner, name fewer models.")
    with connected(request.scheduler):
        progress("Reading")
        prepared = prepare(whole_table(path, request), request)
        rows, notes, warnings = prepared.labelled, prepared.notes, prepared.warnings
        request, classify = prepared.request, prepared.classify
        specs = named_specs(request, classify)
        del specs["auto"]
        specs = {name: specs[name] for name in names or (() if request.formulas else specs)}
        if flags := beyond_networks(request):
            if "network" in names:
                raise DataError(f"--{flags[0]} is for --model linear or sparse, not network.")
            specs.pop("network", None)
        if request.formulas and names:
            raise DataError("Compare either formulas or kinds of model: leave --model out.")
        if request.formulas or "linear" in specs:
            specs |= linear_specs(request, classify)
        if not names and not request.formulas:
            classes = target_classes(rows.y) if prepared.classify else None
            kinds = ColumnKinds(specs["linear"], rows, classes, None)
            specs, left_out = suited(specs, *shapes_of(specs["linear"], kinds))
            notes += left_out
        fits = {}
        for name, spec in specs.items():
            with within(name):
                fits[name] = fit = spec.fit(rows)
            warnings += [f"{name}: {problem}" for problem in fit.outcome.diagnostics.problems]
        masks = [mask for fit in fits.values() if (mask := fit.complete(rows)) is not None]
        common = prepared.only(np.all(masks, axis=0) if masks else None)
        folds = request.split_by and common.folds(FOLDS)
        return Compared(compare_fits(fits, rows, folds), notes, warnings)


def check_file(
    model: Estimator, path: str, options: ReadOptions, target: str | None, weight: str | None
) -> Checked:
    progress("Reading")
    fit = fit_of(model)
    job = job_of(fit)
    (table,) = numbered([read(path, options, like=format_for(fit, [fit.target.name, job.weight]))])
    names = list(table.frame.columns)
    target = find_column(target or fit.target.name, names)
    weight = find_column(weight, names) if weight else job.weight if job.weight in names else None
    rows = labelled_rows(table.frame, target, weight)
    if rows.frame.empty:
        raise DataError(f"The target {target!r} has no value in any row, so none can be checked.")
    progress("Scoring")
    X, drift = inputs_for(fit, rows.frame, [target, weight]), Drift(fit.encoding)
    found = check(model, X, rows.y, rows.weights)
    drift.add(fit.encode(X))
    for sentence in drift.sentences():
        found = with_problem(found, sentence)
    return Checked(found, [*table.notes, *left_out_note(rows.left_out, target)], [*table.warnings])
