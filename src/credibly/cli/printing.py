"""Models, checks and comparisons, as tables or as JSON."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from credibly.assess.calibration import LEVELS, Check
from credibly.cli import terminal
from credibly.cli.answers import print_findings
from credibly.cli.output import print_heading, print_json, print_list, print_table
from credibly.cli.terminal import plain
from credibly.estimators.base import Estimator, modelled_classes
from credibly.posterior.fit import fit_of
from credibly.reporting.findings import effect_record
from credibly.reporting.overview import (
    Overview,
    candidate_rows,
    overview,
    ratio_rows,
    score_rows,
    summary_rows,
)
from credibly.reporting.verdict import Verdict
from credibly.words import chance, counted, listed

MOST_ROWS = 30
RATIOS = "Ratios, per unit and with the rest held equal"


def print_model(model: Estimator, as_json: bool, level: float = 0.9, in_full: bool = False) -> None:
    """`in_full` prints every row, the priors, and the notes as part of the result."""
    view = overview(model, level)
    if not in_full:
        terminal.note(*view.notes)
    if as_json:
        print_json(_as_json(model, view))
        terminal.warn(*view.verdict.problems, *view.verdict.cautions)
        return
    terminal.console().print(plain(view.title, "bold"))
    for line in filter(None, (view.formula, view.computation, modelled_classes(fit_of(model)))):
        terminal.console().print(plain(line))
    most = len(view.columns) + len(view.summary) if in_full else MOST_ROWS
    print_table("Columns", None, view.columns[:most], "lll", len(view.columns) - most)
    if view.candidates is not None:
        print_table("Candidates", *candidate_rows(view.candidates), "lrr")
    fit, found = fit_of(model), view.findings
    if fit.family.horizon and (in_ratios := ratio_rows(fit, level, most)):
        print_table(RATIOS, *in_ratios, "lrr")
    if found:
        print_findings(fit, found, len(found.each) if in_full else MOST_ROWS)
    if not found or fit.posterior.has_coefficients or level != found.level:
        print_table(
            view.summary_title, *summary_rows(view, most), "lrrrr", len(view.summary) - most
        )
    print_list("Smooths", view.smooths)
    print_list("Shares of the variance", view.shares)
    if view.shortlist is not None:
        rule = f"Shortlist: the columns whose {100 * level:g}% interval excludes zero"
        print_table(rule, None, [[listed(view.shortlist, most) or "none"]], "l")
    if view.held_out:
        print_scores(view.held_out.title, view.held_out.check, [0.9])
    if in_full:
        print_list("Priors", view.priors)
        print_list("Notes", view.notes)
    print_verdict(view.verdict)


def print_ratios(model: Estimator, as_json: bool, level: float) -> None:
    table = model.summary(level, exp=True)
    if as_json:
        print_json({"ratios": table.reset_index(names="name").to_dict("records"), "level": level})
    elif in_ratios := ratio_rows(fit_of(model), level, len(table)):
        terminal.note(*filter(None, [table.attrs.get("modelled")]))
        print_table(RATIOS, *in_ratios, "lrr")


def print_scores(title: str, check: Check, levels: Sequence[float]) -> None:
    print_table(title, *score_rows(check, levels), "lrr")


def print_check(model: Estimator, check: Check, as_json: bool) -> None:
    verdict = Verdict.of(fit_of(model), check)
    if as_json:
        print_json(check_as_json(check) | {"cautions": verdict.cautions})
        return
    print_scores(f"On {counted(check.rows, 'row')}", check, LEVELS)
    rows = [[f"{a:.0%}", f"{b:.0%}", f"{n:,.0f}"] for a, b, n in check.reliability.to_numpy()]
    print_table("Reliability", ["stated probability", "came true", "rows"], rows, "rrr")
    if len(check.pit):
        shares = np.histogram(check.pit, 10, (0, 1))[0] / len(check.pit)
        title = "Rows in each tenth of their predictive distribution (PIT), lowest first"
        print_table(title, None, [[f"{share:.0%}" for share in shares]], "r" * 10)
    print_verdict(verdict)


def print_comparison(table: pd.DataFrame, as_json: bool) -> None:
    if as_json:
        models = table.reset_index().to_dict("records")
        print_json({"models": models, "how": table.attrs["how"], "verdict": table.attrs["verdict"]})
        return

    def shown(value: float) -> str:
        return "–" if math.isnan(value) else f"{value:,.1f}"

    header = ["", "total held-out log score", "against the best", "log evidence", "probability"]
    rows = [
        [
            name,
            shown(elpd),
            f"{shown(gap)} ± {shown(error)}" if gap else "",
            shown(log),
            chance(p),
        ]
        for name, elpd, gap, error, log, p in table.itertuples()
    ]
    print_table("Models, the best first", header, rows, "lrrrr")
    print_table("Verdict", None, [[table.attrs["verdict"]]], "l")


def print_verdict(verdict: Verdict) -> None:
    print_list("Problems", verdict.problems, "yellow")
    print_list("Cautions", verdict.cautions, "yellow")
    print_list("Unchecked", verdict.unchecked + verdict.remarks)
    if verdict.is_clean:
        print_heading("No problems found.", "green")


def check_as_json(check: Check) -> dict[str, Any]:
    return {
        "rows": check.rows,
        "scores": check.scores.to_dict("index"),
        "coverage": check.coverage.reset_index().to_dict("records"),
        "reliability": check.reliability.to_dict("records"),
        "pit_tenths": np.histogram(check.pit, 10, (0, 1))[0].tolist() if len(check.pit) else [],
        "problems": check.problems,
        "unchecked": check.unchecked,
    }


def _as_json(model: Estimator, view: Overview) -> dict[str, Any]:
    classes, scores = fit_of(model).target.classes, view.held_out
    return {
        "model": type(model).__name__,
        "task": "regression" if classes is None else "classification",
        "method": view.method,
        "target": view.target,
        "formula": view.formula,
        "family": fit_of(model).family.name,
        "edf": fit_of(model).outcome.edf,
        "shares": fit_of(model).outcome.shares_at(view.level),
        "classes": None if classes is None else classes.tolist(),
        "modelled_class": classes.tolist()[1]
        if classes is not None and len(classes) == 2
        else None,
        "modelled": modelled_classes(fit_of(model)),
        "rows": view.rows,
        "columns": [dict(zip(("name", "kind", "detail"), c, strict=True)) for c in view.columns],
        "level": view.level,
        "parameters": _records(view.summary),
        "average_effects": view.findings and list(map(effect_record, view.findings.each)),
        "candidates": None if view.candidates is None else _records(view.candidates),
        "shortlist": view.shortlist,
        "log_evidence": getattr(model, "log_evidence_", None),
        "held_out": scores and {"how": scores.how, **check_as_json(scores.check)},
        "priors": view.priors,
        "notes": view.notes,
        "problems": view.verdict.problems,
        "cautions": view.verdict.cautions,
        "unchecked": view.verdict.unchecked + view.verdict.remarks,
    }


def _records(table: pd.DataFrame) -> list[Any]:
    return table.rename_axis("name").reset_index().to_dict("records")
