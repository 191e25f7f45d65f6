"""What a person wants to know about a fitted model, ready for a terminal, a page or JSON."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from credibly.assess.calibration import Check
from credibly.assess.held_out import HeldOut
from credibly.estimators.base import Estimator, estimator_of
from credibly.posterior.annotated import share_lines, smooth_lines
from credibly.posterior.blocks import tails
from credibly.posterior.fit import Fit, fit_of
from credibly.posterior.ratios import ratio_name, ratios
from credibly.reporting.findings import Findings
from credibly.reporting.job import Job
from credibly.reporting.verdict import Verdict
from credibly.tables.columns import CategoryColumn, Column, NumberColumn, UnusedColumn
from credibly.words import class_name, counted, estimate, number, short

SCORE_NAMES = {
    "log_score": "log score (higher is better)",
    "crps": "CRPS (lower is better)",
    "rmse": "RMSE",
    "log_loss": "log loss (lower is better)",
    "brier": "Brier score",
    "accuracy": "accuracy",
    "concordance": "concordance",
}
METHODS = {
    "exact": "exact",
    "map": "at its mode",
    "laplace": "by Laplace's approximation",
    "mcmc": "sampled",
    "nuts": "sampled by NUTS",
    "minibatch": "sampled on minibatches",
    "stacking": "a mixture of models",
    "boosting": "boosted",
}


@dataclass(frozen=True)
class Overview:
    """Text in here holds the user's names and values as they are: whoever shows it escapes it."""

    title: str
    target: str
    rows: float
    method: str
    formula: str | None
    computation: str  # the family, and how well any chains mixed
    smooths: list[str]
    shares: list[str]  # of the variance
    columns: list[tuple[str, str, str]]  # name, kind, detail
    findings: Findings | None  # the effects, if the training rows were at hand
    summary: pd.DataFrame  # of the heaviest model
    summary_title: str
    level: float
    candidates: pd.DataFrame | None  # Auto's summary
    shortlist: list[str] | None  # of a sparse model
    held_out: HeldOut | None
    verdict: Verdict
    notes: list[str]
    priors: list[str]


def overview(model: Estimator, level: float = 0.9) -> Overview:
    fit = fit_of(model)
    (name, leader), target = fit.leader, fit.target
    job = fit.job if isinstance(fit.job, Job) else None
    held_out = fit.held_out or (job.held_out if job else None)
    task = "regression" if target.classes is None else "classification"
    count = fit.rows or 0 if target.weighting.survey else target.weight
    rows, meaning, candidates = counted(count, "row"), _summary_title(leader), None
    if name is not None:
        meaning, candidates = f"{meaning} ({name} model)", fit.posterior.summary(level)
    return Overview(
        title=f"{fit.spec.title} {task} of {target.name}: {rows}, {METHODS[model.method_]}",
        target=target.name,
        rows=count,
        method=model.method_,
        formula=fit.spec.formula,
        computation=_computation(leader) if name is None else "",
        smooths=smooth_lines(fit.outcome.edf),
        shares=share_lines(fit.outcome.shares_at(level)),
        columns=[
            (column.name, *_described(column))
            for column in fit.encoding.columns
            if column != UnusedColumn(column.name, "unused")
        ],
        findings=job.findings if job else None,
        summary=summary_of(leader, level),
        summary_title=meaning,
        level=level,
        candidates=candidates,
        shortlist=_shortlist(leader, level),
        held_out=held_out,
        verdict=Verdict.of(fit, held_out.check if held_out else None),
        notes=[*((*job.notes, *job.update_notes) if job else ()), *model.notes_],
        priors=list(fit.outcome.priors),
    )


def summary_rows(view: Overview, most: int) -> tuple[list[str], list[list[str]]]:
    """The header and the `most` clearest rows, as text."""
    table = view.summary
    if len(table) > most:
        clarity = (
            table["importance"] if "importance" in table else table["mean"].abs() / table["sd"]
        )
        table = table.iloc[sorted((-clarity.fillna(0).to_numpy()).argsort(kind="stable")[:most])]
    extras = [name for name in ("class", "importance") if name in table]
    rows: list[list[str]] = []
    for name, row in table.iterrows():
        mean, lower, upper = estimate(row["mean"], row["lower"], row["upper"])
        more = [f"{row[key]:.0%}" if key == "importance" else row[key] for key in extras]
        source = str(name).partition("[")[0]
        if "importance" in extras and rows and source == rows[-1][0].partition("[")[0]:
            more[-1] = ""  # it is that of the whole column, and stands in its first row
        rows.append([str(name), mean, f"{lower} to {upper}", *more])
    return ["", "estimate", f"{view.level * 100:g}% interval", *extras], rows


def ratio_rows(fit: Fit, level: float, most: int) -> tuple[list[str], list[list[str]]] | None:
    """If its coefficients are the logs of ratios."""
    if not (name := ratio_name(fit.family)):
        return None
    rows = []
    for row, own in ratios(fit, level)[:most].iterrows():
        median, lower, upper = estimate(own["median"], own["lower"], own["upper"])
        rows.append([str(row), median, f"{lower} to {upper}"])
    return (["", name, f"{level * 100:g}% interval"], rows) if rows else None


def score_rows(check: Check, levels: Sequence[float]) -> tuple[list[str], list[list[str]]]:
    rows = [
        [SCORE_NAMES[name], *(f"{v:.1%}" if name == "accuracy" else number(v) for v in values)]
        for name, *values in check.scores.dropna(how="all").itertuples()
    ]
    rows += [
        [f"inside the {level:.0%} interval", f"{model:.1%}", f"{baseline:.1%}"]
        for level, model, baseline in check.coverage.itertuples()
        if level in levels
    ]
    return ["", "model", "ignoring the inputs"], rows


def candidate_rows(candidates: pd.DataFrame) -> tuple[list[str], list[list[str]]]:
    rows = [
        [str(name), f"{row['weight']:.0%}", number(row["mean"], 4)]
        for name, row in candidates.iterrows()
    ]
    return ["", "weight", "held-out log score"], rows


def summary_of(fit: Fit, level: float) -> pd.DataFrame:
    tails(level)
    table = fit.summary(level, against_commonest=True)
    table = table[~table.index.str.startswith("bend[")] if fit.family.name == "cox" else table
    return table[(table["mean"] != 0) | (table["sd"] > 0)]  # less the columns that were left out


def link_scale(fit: Fit) -> str:
    """What a linear model's terms sum to."""
    target = fit.target
    if target.classes is None:
        return fit.family.meaning.format(target.name)
    if fit.family.has_thresholds:
        return fit.family.meaning.format(f"a higher class of {target.name}")
    return fit.family.meaning.format(class_name(target.name, target.classes[1]))


def _summary_title(fit: Fit) -> str:
    if not fit.posterior.has_coefficients:
        return "Inputs: how far each moves the network's prediction, per unit"
    return f"Parameters. Coefficients: change in {link_scale(fit)} per unit, the rest held equal"


def _computation(fit: Fit) -> str:
    found, text = fit.outcome.diagnostics, f"Family: {fit.family.name}."
    # A network's figures are those of its median row, and have limits of their own.
    if found.r_hat and found.ess_bulk and found.ess_tail and fit.posterior.has_coefficients:
        least = min(found.ess_bulk, found.ess_tail)
        text += f" Largest R-hat: {found.r_hat:.3f}. Smallest effective sample size: {least:,.0f}."
    return text


def _shortlist(fit: Fit, level: float) -> list[str] | None:
    if not fit.spec.shortlists or fit.outcome.method == "map":
        return None
    return estimator_of(fit.spec, fit).shortlist(level).index.tolist()


def _described(column: Column) -> tuple[str, str]:
    if not isinstance(column, NumberColumn | CategoryColumn):
        return column.reason, "left out" if column.reason == "identifier" else ""
    missing = f"; {column.missing:,} missing" if column.missing else ""
    if isinstance(column, CategoryColumn):
        levels = column.levels
        shown = ", ".join(levels[:4]) + (", …" if len(levels) > 4 else "")
        shown = "their names are not kept" if column.hashed else shown
        kind = "group" if column.grouping else "category"
        return kind, f"{counted(len(levels), 'level')}: {shown}{missing}"
    if not column.weight:
        return "empty", "left out"
    low, high = (_value(end, column.kind) for end in (column.low, column.high))
    if column.low == column.high:
        return column.kind, f"always {low}{missing}"
    return column.kind, f"{low} to {high}{missing}"


def _value(value: float, kind: str) -> Any:
    if kind == "date" and -700_000 < value < 2_900_000:
        return datetime.date(1970, 1, 1) + datetime.timedelta(days=float(np.floor(value)))
    if kind == "boolean":
        return bool(value)
    return short(value)
