"""Results on standard output, as tables or as JSON."""

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from rich.padding import Padding
from rich.table import Table

from credibly.assess.calibration import LEVELS, Check
from credibly.cli import terminal
from credibly.cli.terminal import plain
from credibly.estimators.base import Estimator, fit_of
from credibly.reporting.overview import Overview, candidate_rows, effect_rows, overview, score_rows
from credibly.reporting.verdict import Verdict
from credibly.reporting.words import estimate
from credibly.words import counted, listed

MOST_ROWS = 30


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
    if view.formula:
        terminal.console().print(plain(view.formula))
    most = len(view.columns) + len(view.effects) if in_full else MOST_ROWS
    _table("Columns", None, view.columns[:most], "lll", len(view.columns) - most)
    if view.candidates is not None:
        _table("Candidates", *candidate_rows(view.candidates), "lrr")
    omitted = len(view.effects) - most
    _table(f"Effects: {view.effects_meaning}", *effect_rows(view, most), "lrrrr", omitted)
    print_list("Smooths", view.smooths)
    if view.shortlist is not None:
        rule = f"Shortlist: the columns whose {100 * level:g}% interval excludes zero"
        _table(rule, None, [[listed(view.shortlist, most) or "none"]], "l")
    if view.held_out:
        check = view.held_out.check
        print_scores(f"On {counted(check.rows, 'row')} held out {view.held_out.how}", check, [0.9])
    if in_full:
        print_list("Priors", view.priors)
        print_list("Notes", view.notes)
    print_verdict(view.verdict)


def print_scores(title: str, check: Check, levels: Sequence[float]) -> None:
    _table(title, *score_rows(check, levels), "lrr")


def print_check(model: Estimator, check: Check, as_json: bool) -> None:
    verdict = Verdict.of(fit_of(model), check)
    if as_json:
        print_json(check_as_json(check) | {"cautions": verdict.cautions})
        return
    print_scores(f"On {counted(check.rows, 'row')}", check, LEVELS)
    rows = [[f"{a:.0%}", f"{b:.0%}", f"{n:,.0f}"] for a, b, n in check.reliability.to_numpy()]
    _table("Reliability", ["stated probability", "came true", "rows"], rows, "rrr")
    if len(check.pit):
        shares = np.histogram(check.pit, 10, (0, 1))[0] / len(check.pit)
        title = "Rows in each tenth of their predictive distribution (PIT), lowest first"
        _table(title, None, [[f"{share:.0%}" for share in shares]], "r" * 10)
    print_verdict(verdict)


def print_comparison(table: pd.DataFrame, as_json: bool) -> None:
    if as_json:
        models = table.reset_index().to_dict("records")
        print_json({"models": models, "how": table.attrs["how"], "verdict": table.attrs["verdict"]})
        return

    def shown(value: float, form: str = ",.1f") -> str:
        return "–" if math.isnan(value) else format(value, form)

    header = ["", "held-out log score", "against the best", "log evidence", "probability"]
    rows = [
        [
            name,
            shown(elpd),
            f"{shown(gap)} ± {shown(error)}" if gap else "",
            shown(log),
            shown(p, ".0%"),
        ]
        for name, elpd, gap, error, log, p in table.itertuples()
    ]
    _table("Models, the best first", header, rows, "lrrrr")
    _table("Verdict", None, [[table.attrs["verdict"]]], "l")


def print_examples(table: pd.DataFrame) -> None:
    rows = []
    for row in table.itertuples():
        mean, lower, upper = estimate(row.mean, row.lower, row.upper)
        rows.append([mean, f"{lower} to {upper}", f"{row.truth:g}"])
    _table("Five patients that it never saw", ["predicted", "90% interval", "truth"], rows, "rrr")


def print_verdict(verdict: Verdict) -> None:
    print_list("Problems", verdict.problems, "yellow")
    print_list("Cautions on the effects", verdict.cautions, "yellow")
    print_list("Unchecked", verdict.unchecked + verdict.remarks)
    if verdict.is_clean:
        _heading("No problems found.", "green")


def print_list(title: str, sentences: Sequence[str], style: str = "") -> None:
    _table(title, None, [["-", sentence] for sentence in sentences], "ll", style=style)


def print_json(value: Any) -> None:
    print(json.dumps(_strict(value), indent=2, allow_nan=False))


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


def _heading(text: str, style: str = "bold") -> None:
    screen = terminal.console()
    screen.print()
    screen.print(plain(text, style))


def _table(
    title: str,
    header: Sequence[str] | None,
    rows: Iterable[Sequence[Any]],
    sides: str,
    omitted: int = 0,
    style: str = "",
) -> None:
    """`sides` has an l or an r for each column."""
    rows = list(rows)
    if not rows:
        return
    table = Table(box=None, show_header=header is not None, header_style="dim", pad_edge=False)
    for name, side in zip(header or [""] * len(rows[0]), sides, strict=False):
        justify: Any = "right" if side == "r" else "left"
        table.add_column(plain(name), justify=justify, overflow="fold", no_wrap=side == "r")
    for row in rows:
        table.add_row(*(plain(cell, style) for cell in row))
    _heading(title)
    screen = terminal.console()
    with screen.capture() as captured:
        screen.print(Padding(table, (0, 0, 0, 2), expand=False))
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))
    if omitted > 0:
        screen.print(plain(f"  and {omitted:,} more, which credibly show prints", "dim"))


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
        "classes": None if classes is None else classes.tolist(),
        "rows": view.rows,
        "columns": [dict(zip(("name", "kind", "detail"), c, strict=True)) for c in view.columns],
        "level": view.level,
        "effects": _records(view.effects),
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


def _strict(value: Any) -> Any:
    """With null in place of NaN and infinity, which JSON lacks."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
