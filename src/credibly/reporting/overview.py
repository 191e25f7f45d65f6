"""What a person wants to know about a fitted model, ready for a terminal, a page or JSON."""

import datetime
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from credibly.assess.held_out import HeldOut
from credibly.estimators.base import Estimator
from credibly.estimators.linear import Linear
from credibly.posterior.blocks import tails
from credibly.posterior.linear.base import LinearPosterior
from credibly.reporting.job import Job
from credibly.reporting.words import counted, number
from credibly.tables.columns import CategoryColumn, Column, NumberColumn

METHODS = {
    "exact": "exact",
    "map": "at its mode",
    "laplace": "by Laplace's approximation",
    "mcmc": "sampled",
    "nuts": "sampled by NUTS",
    "minibatch": "sampled on minibatches",
}


@dataclass(frozen=True)
class Overview:
    """Text in here holds the user's names and values as they are: whoever shows it escapes it."""

    title: str
    target: str
    rows: float
    method: str
    columns: list[tuple[str, str, str]]  # name, kind, detail
    effects: pd.DataFrame  # the summary
    effects_meaning: str
    level: float
    held_out: HeldOut | None
    problems: list[str]
    notes: list[str]
    priors: list[str]


def overview(model: Estimator, level: float = 0.9) -> Overview:
    fitted = model._fitted
    job = fitted.job if isinstance(fitted.job, Job) else None
    target, held_out = fitted.target, job.held_out if job else None
    task = "regression" if target.classes is None else "classification"
    kind = "Linear" if isinstance(model, Linear) else "Network"
    rows = counted(target.weight, "row")
    return Overview(
        title=f"{kind} {task} of {target.name}: {rows}, {METHODS[model.method_]}",
        target=target.name,
        rows=target.weight,
        method=model.method_,
        columns=[(column.name, *_described(column)) for column in fitted.encoding.columns],
        effects=effects(model, level),
        effects_meaning=effects_meaning(model),
        level=level,
        held_out=held_out,
        problems=[
            *(job.warnings if job else ()),
            *model.diagnostics_.problems,
            *(held_out.check.problems if held_out else ()),
        ],
        notes=[*((*job.notes, *job.update_notes) if job else ()), *model.notes_],
        priors=list(fitted.outcome.priors),
    )


def effects(model: Estimator, level: float) -> pd.DataFrame:
    """The summary; in a linear model, with each category's levels set against its commonest."""
    tails(level)
    posterior = model._outcome.posterior
    if isinstance(posterior, LinearPosterior):
        columns = [c for c in model._fitted.encoding.columns if isinstance(c, CategoryColumn)]
        commonest = {
            c.name: f"{c.name}[{c.levels[c.counts.argmax()]}]" for c in columns if c.levels
        }
        posterior = replace(posterior, design=posterior.design.contrasting(commonest))
    table = posterior.summary(level)
    return table[(table["mean"] != 0) | (table["sd"] > 0)]  # less the columns that were left out


def effects_meaning(model: Estimator) -> str:
    target, linear = model._fitted.target, isinstance(model, Linear)
    if target.classes is None:
        what = f"the log of expected {target.name}" if linear and model._counts else target.name
    else:
        which = f"{target.name} = {target.classes[1]}" if len(target.classes) == 2 else "each class"
        what = f"the {'log-odds' if linear else 'probability'} of {which}"
    return (
        f"{'change' if linear else 'average change'} in {what} per unit, with the rest held equal"
    )


def _described(column: Column) -> tuple[str, str]:
    if not isinstance(column, NumberColumn | CategoryColumn):
        return column.reason, "left out" if column.reason == "identifier" else ""
    missing = f"; {column.missing:,} missing" if column.missing else ""
    if isinstance(column, CategoryColumn):
        levels = column.levels
        shown = ", ".join(levels[:4]) + (", …" if len(levels) > 4 else "")
        kind = "group" if column.grouping else "category"
        return kind, f"{counted(len(levels), 'level')}: {shown}{missing}"
    if not column.weight:
        return "empty", "left out"
    low, high = (_value(end, column.kind) for end in (column.low, column.high))
    return column.kind, (
        f"always {low}" if column.low == column.high else f"{low} to {high}"
    ) + missing


def _value(value: float, kind: str) -> Any:
    if kind == "date" and -700_000 < value < 2_900_000:
        return datetime.date(1970, 1, 1) + datetime.timedelta(days=float(np.floor(value)))
    if kind == "boolean":
        return bool(value)
    if value == round(value) and abs(value) < 1e12:
        return f"{value:.0f}" if abs(value) < 10_000 else f"{value:,.0f}"
    text = number(value, 4)
    return text.rstrip("0").rstrip(".") if "." in text and "e" not in text else text
