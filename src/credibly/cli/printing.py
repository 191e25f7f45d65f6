"""Models, checks and comparisons, as tables or as JSON."""

import math
from typing import Any

import numpy as np
import pandas as pd

from credibly.assess.calibration import LEVELS, Check
from credibly.cli import terminal
from credibly.cli.answers import print_findings
from credibly.cli.output import print_heading, print_json, print_line, print_list, print_table
from credibly.estimators.base import Estimator, modelled_classes
from credibly.posterior.fit import fit_of
from credibly.reporting.findings import effect_record
from credibly.reporting.grids import (
    Grid,
    candidate_grid,
    parameter_grid,
    percent,
    ratio_grid,
    score_grid,
)
from credibly.reporting.overview import Overview, Verdict
from credibly.words import chance, counted, listed

MOST_ROWS = 30
RATIOS = "Ratios, per unit and with the rest held equal"


def print_model(model: Estimator, as_json: bool, level: float = 0.9, in_full: bool = False) -> None:
    """`in_full` prints every row, the priors, and the notes as part of the result."""
    fit = fit_of(model)
    view = Overview(fit, level)
    if not in_full:
        terminal.note(*view.notes)
    if as_json:
        print_json(_model_as_json(model, view))
        return terminal.warn(*view.verdict.problems, *view.verdict.cautions)
    print_line(view.title, "bold")
    for line in filter(None, (fit.spec.formula, view.computation, modelled_classes(fit))):
        print_line(line)
    most, findings = len(view.columns) + len(view.summary) if in_full else MOST_ROWS, view.findings
    print_table("Columns", Grid([], view.columns[:most], 3), len(view.columns) - most)
    if view.candidates is not None:
        print_table("Candidates", candidate_grid(view.candidates))
    if fit.family.horizon and (ratios := ratio_grid(fit, level, most)):
        print_table(RATIOS, ratios)
    if findings:
        print_findings(fit, findings, len(findings.each) if in_full else MOST_ROWS)
    if not findings or fit.posterior.has_coefficients or level != findings.level:
        parameters = parameter_grid(view.summary, level, most)
        print_table(view.summary_title, parameters, len(view.summary) - most)
    print_list("Smooths", view.smooths)
    print_list("Shares of the variance", view.shares)
    if view.shortlist is not None:
        rule = f"Shortlist: the columns whose {percent(level)} interval excludes zero"
        print_table(rule, Grid([], [[listed(view.shortlist, most) or "none"]]))
    if view.held_out:
        print_table(view.held_out.title, score_grid(view.held_out.check, [0.9]))
    if in_full:
        print_list("Priors", fit.outcome.priors)
        print_list("Notes", view.notes)
    print_verdict(view.verdict)


def print_ratios(model: Estimator, as_json: bool, level: float) -> None:
    table = model.summary(level, exp=True)
    if as_json:
        print_json({"ratios": _records(table), "level": level})
    elif ratios := ratio_grid(fit_of(model), level):
        terminal.note(*filter(None, [table.attrs.get("modelled")]))
        print_table(RATIOS, ratios)


def print_check(model: Estimator, check: Check, as_json: bool) -> None:
    verdict = Verdict.of(fit_of(model), check)
    if as_json:
        return print_json(_check_as_json(check) | {"cautions": verdict.cautions})
    print_table(f"On {counted(check.rows, 'row')}", score_grid(check, LEVELS))
    rows = [[f"{a:.0%}", f"{b:.0%}", f"{n:,.0f}"] for a, b, n in check.reliability.to_numpy()]
    print_table("Reliability", Grid(["stated probability", "came true", "rows"], rows, 0))
    if shares := [f"{count / len(check.pit):.0%}" for count in _pit_tenths(check)]:
        title = "Rows in each tenth of their predictive distribution (PIT), lowest first"
        print_table(title, Grid([], [shares], 0))
    print_verdict(verdict)


def print_comparison(table: pd.DataFrame, as_json: bool) -> None:
    how, verdict = table.attrs["how"], table.attrs["verdict"]
    if as_json:
        return print_json({"models": _records(table, "model"), "how": how, "verdict": verdict})

    def shown(value: float) -> str:
        return "–" if math.isnan(value) else f"{value:,.1f}"

    rows = []
    for name, elpd, gap, error, log_evidence, probability in table.itertuples():
        behind = f"{shown(gap)} ± {shown(error)}" if gap else ""
        rows.append([name, shown(elpd), behind, shown(log_evidence), chance(probability)])
    header = ["", "total held-out log score", "against the best", "log evidence", "probability"]
    print_table("Models, the best first", Grid(header, rows))
    print_table("Verdict", Grid([], [[verdict]]))


def print_verdict(verdict: Verdict) -> None:
    print_list("Problems", verdict.problems, "yellow")
    print_list("Cautions", verdict.cautions, "yellow")
    print_list("Unchecked", verdict.unchecked + verdict.remarks)
    if verdict.is_clean:
        print_heading("No problems found.", "green")


def _pit_tenths(check: Check) -> list[int]:
    return np.histogram(check.pit, 10, (0, 1))[0].tolist() if len(check.pit) else []


def _check_as_json(check: Check) -> dict[str, Any]:
    return {
        "rows": check.rows,
        "scores": check.scores.to_dict("index"),
        "coverage": _records(check.coverage, "level"),
        "reliability": check.reliability.to_dict("records"),
        "pit_tenths": _pit_tenths(check),
        "problems": check.problems,
        "unchecked": check.unchecked,
    }


def _model_as_json(model: Estimator, view: Overview) -> dict[str, Any]:
    fit, scores = view.fit, view.held_out
    classes = None if fit.target.classes is None else fit.target.classes.tolist()
    return {
        "model": type(model).__name__,
        "task": view.task,
        "method": model.method_,
        "target": fit.target.name,
        "formula": fit.spec.formula,
        "family": fit.family.name,
        "edf": fit.outcome.edf,
        "shares": fit.outcome.shares_at(view.level),
        "classes": classes,
        "modelled_class": classes[1] if classes and len(classes) == 2 else None,
        "modelled": modelled_classes(fit),
        "rows": view.rows,
        "columns": [dict(zip(("name", "kind", "detail"), c, strict=True)) for c in view.columns],
        "level": view.level,
        "parameters": _records(view.summary),
        "average_effects": view.findings and list(map(effect_record, view.findings.each)),
        "candidates": None if view.candidates is None else _records(view.candidates),
        "shortlist": view.shortlist,
        "log_evidence": getattr(model, "log_evidence_", None),
        "held_out": scores and {"how": scores.how, **_check_as_json(scores.check)},
        "priors": fit.outcome.priors,
        "notes": view.notes,
        "problems": view.verdict.problems,
        "cautions": view.verdict.cautions,
        "unchecked": view.verdict.unchecked + view.verdict.remarks,
    }


def _records(table: pd.DataFrame, index: str = "name") -> list[Any]:
    return table.reset_index(names=index).to_dict("records")
