"""Ask a saved model about the rows of a file: for effects, or why one row is predicted as it is."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from credibly.errors import DataError, EffectWarning
from credibly.estimators.base import Estimator
from credibly.posterior.fit import Fit, fit_of
from credibly.questions.explanations import explain
from credibly.runtime import progress
from credibly.tables.names import name_key
from credibly.tables.reading import ReadOptions, Table, find_column, read
from credibly.workflow.new_rows import format_for, inputs_for, job_of, numbered


class Asked(NamedTuple):
    fit: Fit
    table: pd.DataFrame
    rows: int
    notes: list[str]
    warnings: list[str]


def asked_of_file(
    ask: Callable[..., pd.DataFrame],
    model: Estimator,
    path: str,
    options: ReadOptions,
    at: Sequence[str],
    weight: str | None,
    **question: Any,
) -> Asked:
    """`ask` is `effects` or `means`, and `at` holds COL=VALUE. Without a `weight`, rows count by
    the fit's column of weights, if the file has it."""
    fit = fit_of(model)
    table, X = _read(fit, path, replace(options, needed=(weight,)), weight)
    weight = find_column(weight, table.frame.columns) if weight else job_of(fit).weight
    question["at"] = dict(_split(text, fit.encoding.column_names) for text in at)
    if len(question["at"]) < len(at):
        raise DataError("--at gives a column more than one value. Run the command once for each.")
    if by := question["by"]:
        by = [find_column(name, X.columns) for name in by]
        question["by"] = by if len(by) > 1 else by[0]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", EffectWarning)  # the table holds them
        found = ask(model, X, **question, sample_weight=table.frame.get(weight, 1))
    return _asked(fit, table, found)


def explanation_in_file(
    model: Estimator, path: str, options: ReadOptions, row: int, level: float
) -> Asked:
    """`row` counts from 1, and so does the answer."""
    fit = fit_of(model)
    table, X = _read(fit, path, options)
    if not 1 <= row <= len(X):
        raise DataError(f"Row {row} is out of range: the table has the rows 1 to {len(X)}.")
    return _asked(fit, table, explain(model, X, row - 1, level).assign(row=row))


def _read(
    fit: Fit, path: str, options: ReadOptions, weight: str | None = None
) -> tuple[Table, pd.DataFrame]:
    progress("Reading")
    weight = weight or job_of(fit).weight
    (table,) = numbered([read(path, options, like=format_for(fit, [weight]))])
    return table, inputs_for(fit, table.frame, [fit.target.name, weight])


def _asked(fit: Fit, table: Table, answer: pd.DataFrame) -> Asked:
    problems = [*fit.outcome.diagnostics.problems, *table.warnings]
    return Asked(fit, answer, len(table.frame), list(table.notes), problems)


def _split(text: str, names: Sequence[str]) -> tuple[str, str]:
    """At the = that ends a column's name, since names and values may hold others."""
    splits = [(text[:at], text[at + 1 :]) for at, sign in enumerate(text) if sign == "="]
    if not splits:
        raise DataError(f"--at takes COL=VALUE; got {text!r}.")
    known = set(map(name_key, names))
    return next((split for split in splits if name_key(split[0]) in known), splits[0])
