"""Ask a saved model about the rows of a file: for effects, means, or a row's explanation."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from credibly.errors import DataError, EffectWarning
from credibly.estimators.base import Estimator
from credibly.posterior.fit import Fit, fit_of
from credibly.questions.explanations import explain
from credibly.tables.names import name_key
from credibly.tables.reading import ReadOptions, find_column
from credibly.workflow.reading import format_for, inputs_for, job_of, read_whole
from credibly.workflow.remarks import Remarks


def ask_file(
    ask: Callable[..., pd.DataFrame],
    model: Estimator,
    path: str,
    options: ReadOptions,
    remarks: Remarks,
    at: Sequence[str] | None,
    by: Sequence[str] | None,
    weight: str | None,
    **question: Any,
) -> tuple[pd.DataFrame, int]:
    """The table of `ask`, which is `effects` or `means`, and the number of rows.

    `at` holds COL=VALUE. Without a `weight`, rows count by the fit's column of weights.
    """
    fit = fit_of(model)
    frame, X = _read(fit, path, options, remarks, weight)
    settings = dict(_split(text, fit.encoding.column_names) for text in at or ())
    if len(settings) < len(at or ()):
        raise DataError("--at gives a column more than one value. Run the command once for each.")
    if by:
        names = [find_column(name, X.columns) for name in by]
        question["by"] = names if len(names) > 1 else names[0]
    # As in Python, only weights that are named here make the rows a census.
    if question["groups"] is None and not weight:
        question["groups"] = "population"
    weights = frame.get(find_column(weight, frame.columns) if weight else job_of(fit).weight)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", EffectWarning)  # the table holds them
        return ask(model, X, at=settings, sample_weight=weights, **question), len(X)


def explain_file(
    model: Estimator, path: str, options: ReadOptions, remarks: Remarks, row: int, level: float
) -> pd.DataFrame:
    """`row` counts from 1, and so does the answer."""
    _, X = _read(fit_of(model), path, options, remarks)
    if not 1 <= row <= len(X):
        raise DataError(f"Row {row} is out of range: the table has the rows 1 to {len(X)}.")
    return explain(model, X, row - 1, level).assign(row=row)


def _read(
    fit: Fit, path: str, options: ReadOptions, remarks: Remarks, weight: str | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """All the columns, and those to give the model."""
    remarks.warnings += fit.outcome.diagnostics.problems
    options, weight = replace(options, needed=(weight,)), weight or job_of(fit).weight
    frame = read_whole(path, options, remarks, format_for(fit, [weight])).frame
    return frame, inputs_for(fit, frame, [fit.target.name, weight])


def _split(text: str, names: Sequence[str]) -> tuple[str, str]:
    """At the = that ends a column's name, since names and values may hold others."""
    splits = [(text[:at], text[at + 1 :]) for at, sign in enumerate(text) if sign == "="]
    if not splits:
        raise DataError(f"--at takes COL=VALUE; got {text!r}.")
    known = set(map(name_key, names))
    return next((split for split in splits if name_key(split[0]) in known), splits[0])
