"""Compare models on a file, and check a saved model on new rows."""

from collections.abc import Sequence
from dataclasses import replace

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
from credibly.posterior.fit import Spec, fit_of
from credibly.runtime import progress, within
from credibly.tables.reading import ReadOptions, find_column
from credibly.tables.targets import target_classes
from credibly.workflow.drift import DriftCheck
from credibly.workflow.models import beyond_networks, build
from credibly.workflow.preparing import Prepared, prepare
from credibly.workflow.reading import (
    format_for,
    inputs_for,
    job_of,
    read_whole,
    with_target,
)
from credibly.workflow.remarks import Remarks
from credibly.workflow.request import Request


def compare_file(
    path: str, request: Request, names: Sequence[str], remarks: Remarks
) -> pd.DataFrame:
    """Of the formulas, or of the models `names`, or else of those that suit the table."""
    if request.time_limit is not None:
        raise DataError("--time-limit is for fit. To compare sooner, name fewer models.")
    if request.formula and names:
        raise DataError("Compare either formulas or kinds of model: leave --model out.")
    with connected(request.scheduler):
        prepared = prepare(read_whole(path, request.read_options, remarks), request, remarks)
        rows, fits = prepared.labelled, {}
        for name, spec in _rivals(prepared, names).items():
            with within(name):
                fits[name] = fit = spec.fit(rows)
            remarks.warnings += [f"{name}: {text}" for text in fit.outcome.diagnostics.problems]
        masks = [mask for fit in fits.values() if (mask := fit.complete(rows)) is not None]
        common = prepared.only(np.all(masks, axis=0) if masks else None)
        return compare_fits(fits, rows, request.split_by and common.folds(FOLDS))


def _rivals(prepared: Prepared, names: Sequence[str]) -> dict[str, Spec]:
    request, rows, classify = prepared.request, prepared.labelled, prepared.classify
    if request.formula:
        each = {text: replace(request, formula=[text]) for text in request.formula}
        return {text: build("linear", single, classify) for text, single in each.items()}
    flags = beyond_networks(request)
    if flags and "network" in names:
        raise DataError(f"--{flags[0]} is for --model linear or sparse, not network.")
    offered = ["linear", "sparse"] if flags else ["linear", "sparse", "network"]
    specs = {name: build(name, request, classify) for name in names or offered}
    if not names:
        classes = target_classes(rows.y) if classify else None
        kinds = ColumnKinds(specs["linear"], rows, classes, None)
        specs, notes = suited(specs, *shapes_of(specs["linear"], kinds))
        prepared.remarks.notes += notes
    return specs


def check_file(
    model: Estimator,
    path: str,
    options: ReadOptions,
    target: str | None,
    weight: str | None,
    remarks: Remarks,
) -> Check:
    fit = fit_of(model)
    fitted_weight = job_of(fit).weight
    like = format_for(fit, [fit.target.name, fitted_weight])
    frame = read_whole(path, replace(options, needed=(target, weight)), remarks, like).frame
    target = find_column(target or fit.target.name, frame.columns)
    weight = find_column(weight, frame.columns) if weight else fitted_weight
    rows = with_target(frame, target)
    if rows.empty:
        raise DataError(f"The target {target!r} has no value in any row, so none can be checked.")
    remarks.left_out(len(frame) - len(rows), target)
    progress("Scoring")
    X, drift = inputs_for(fit, rows, [target, weight]), DriftCheck(fit.encoding)
    result = check(model, X, rows[target], rows.get(weight))
    drift.add(fit.encode(X))
    for sentence in drift.sentences():
        result = with_problem(result, sentence)
    return result
