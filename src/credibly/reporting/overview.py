"""What a person wants to know about a fitted model, ready for a terminal, a page or JSON."""

import datetime
from typing import NamedTuple

import numpy as np
import pandas as pd

from credibly.assess.calibration import Check
from credibly.assess.held_out import HeldOut
from credibly.estimators.base import estimator_of
from credibly.posterior.annotated import share_lines, smooth_lines
from credibly.posterior.blocks import tails
from credibly.posterior.fit import Fit
from credibly.reporting.job import Job
from credibly.tables.columns import CategoryColumn, Column, NumberColumn, UnusedColumn
from credibly.tables.reading import TableFormat
from credibly.words import class_name, counted, short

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


class Verdict(NamedTuple):
    """How far a model can be trusted. Each list has the worst first."""

    problems: list[str]  # with the file, the fit, and then its predictions
    cautions: list[str]
    unchecked: list[str]  # of the effects
    remarks: list[str]  # on what the held-out rows were too few to tell

    @classmethod
    def of(cls, fit: Fit, check: Check | None) -> "Verdict":
        diagnostics = fit.outcome.diagnostics
        problems = [
            *(fit.job.warnings if isinstance(fit.job, Job) else ()),
            *diagnostics.problems,
            *(check.problems if check else ()),
        ]
        cautions = list(diagnostics.cautions)
        remarks = list(check.unchecked if check else ())
        return cls(list(dict.fromkeys(problems)), cautions, list(diagnostics.unchecked), remarks)

    @property
    def is_clean(self) -> bool:
        return not (self.problems or self.cautions or self.unchecked)


class Overview:
    """Text in here holds the user's names and values as they are: whoever shows it escapes it."""

    def __init__(self, fit: Fit, level: float, held_out: HeldOut | None = None) -> None:
        """`held_out` is by default that which came with the fit."""
        (name, leader), target = fit.leader, fit.target  # of a mixture, its heaviest model
        job = fit.job if isinstance(fit.job, Job) else Job(TableFormat())
        self.fit, self.level = fit, level
        self.task = "regression" if target.classes is None else "classification"
        self.rows = (fit.rows or 0) if target.weighting.survey else target.weight
        size = f"{counted(self.rows, 'row')}, {METHODS[fit.outcome.method]}"
        self.title = f"{fit.spec.title} {self.task} of {target.name}: {size}"
        self.computation = "" if name else _computation(leader)
        self.columns = [
            [column.name, *_described(column)]
            for column in fit.encoding.columns
            if column != UnusedColumn(column.name, "unused")
        ]
        self.findings = job.findings
        self.summary = summary_of(leader, level)
        self.summary_title = _summary_title(leader) + (f" ({name} model)" if name else "")
        self.candidates = fit.posterior.summary(level) if name else None
        self.shortlist = _shortlist(leader, level)
        self.smooths = smooth_lines(fit.outcome.edf)
        self.shares = share_lines(fit.outcome.shares_at(level))  # of the variance
        self.held_out = held_out or scores_of(fit)
        self.verdict = Verdict.of(fit, self.held_out.check if self.held_out else None)
        self.notes = [*job.notes, *job.update_notes, *fit.notes]


def scores_of(fit: Fit) -> HeldOut | None:
    """Auto's, or the command line's."""
    return fit.held_out or (fit.job.held_out if isinstance(fit.job, Job) else None)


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
    text, chains = f"Family: {fit.family.name}.", fit.outcome.diagnostics
    # A network's figures are those of its median row, and have limits of their own.
    if chains.r_hat and chains.ess_bulk and chains.ess_tail and fit.posterior.has_coefficients:
        least = min(chains.ess_bulk, chains.ess_tail)
        text += f" Largest R-hat: {chains.r_hat:.3f}. Smallest effective sample size: {least:,.0f}."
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


def _value(value: float, kind: str) -> datetime.date | bool | str:
    if kind == "date" and -700_000 < value < 2_900_000:  # the years that Python has
        return datetime.date(1970, 1, 1) + datetime.timedelta(days=float(np.floor(value)))
    if kind == "boolean":
        return bool(value)
    return short(value)
