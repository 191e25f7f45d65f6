"""Effects, means, explanations and forecasts, as tables or as JSON."""

import pandas as pd

from credibly.cli import terminal
from credibly.cli.output import print_json, print_line, print_list, print_table
from credibly.posterior.fit import Fit, Fitted, fit_of
from credibly.questions.explanations import likeliest_class
from credibly.reporting.findings import Findings, effect_record, rank
from credibly.reporting.grids import estimates
from credibly.tables.cells import level_text
from credibly.words import chance, class_name, counted, listed, number

UNCORRECTED = "The model's own figures, which are no findings"
MOST_FORECASTS = 200  # rows on the screen


def print_effects(
    model: Fitted, table: pd.DataFrame, rows: int, as_json: bool, margin: float | None
) -> None:
    if as_json:
        return _print_as_json(table, "effects")
    _print_contrasts(fit_of(model), table, counted(rows, "row"), margin)
    _print_remarks(table, "effects")


def print_findings(fit: Fit, findings: Findings, most: int) -> None:
    """The effects that were saved with a model."""
    largest = sorted(findings.each, key=rank)[:most]
    table = pd.DataFrame([effect_record(effect) for effect in findings.each if effect in largest])
    is_corrected = any(effect.corrected for effect in largest)
    table.attrs = {"level": findings.level, "ratio": False, "corrected": is_corrected}
    per = f", for {findings.per[1]} = 1" if findings.per else ""
    if largest:
        _print_contrasts(fit, table, counted(findings.rows, "row") + per, None)
    if omitted := findings.omitted + len(findings.each) - len(largest):
        print_line(f"  and {omitted:,} more, which credibly effects prints", "dim")
    print_list("Notes on the effects", findings.notes)
    print_list("Cautions on these comparisons", findings.cautions, "yellow")


def print_means(model: Fitted, table: pd.DataFrame, rows: int, as_json: bool) -> None:
    if as_json:
        return _print_as_json(table, "means")
    labels = [key for key in ("column", "value", "by") if key in table and table[key].notna().any()]
    if "class" in table and table["class"].nunique() > 1:
        labels.append("class")
    grid = estimates(table, labels, table.attrs["level"], {"mean": "mean"})
    if table["p_best"].notna().any():
        grid = grid.plus("P(best)", map(chance, table["p_best"]))
        grid = grid.plus("expected loss", (number(loss, 2) for loss in table["expected_loss"]))
    heading = "Means" if table.attrs["corrected"] else UNCORRECTED
    print_table(f"{heading}: {_expected(fit_of(model), table)}, over {counted(rows, 'row')}", grid)
    _print_remarks(table, "means")


def print_explanation(model: Fitted, table: pd.DataFrame, as_json: bool) -> None:
    if as_json:
        return print_json({"contributions": table.to_dict("records"), **table.attrs})
    target, level, baseline = fit_of(model).target, table.attrs["level"], table.attrs["baseline"]
    what = f"the prediction of {target.name}"
    if target.classes is not None:
        table, baseline, label = likeliest_class(table, target.classes[-1])
        what = f"the probability of {class_name(target.name, level_text(label))}"
    is_used = table[["mean", "lower", "upper"]].any(axis=1)
    used = table[is_used].sort_values("mean", key=abs, ascending=False)
    ends = f"{number(baseline + table['mean'].sum(), 4)}, against {number(baseline, 4)} on average"
    grid = estimates(used, ["column", "value"], level, {"mean": "contribution"})
    print_table(f"Row {table['row'].iloc[0]}: {what} is {ends}", grid)
    if unused := table["column"][~is_used].tolist():
        terminal.note(f"The model makes no use of {listed(unused)} here.")


def print_forecast(table: pd.DataFrame, as_json: bool, with_steps: bool) -> None:
    attrs, totals = table.attrs, table.attrs["total"]
    if as_json:
        about = {key: attrs[key] for key in ("formula", "family", "level", "notes")}
        tables = {"forecast": table.to_dict("records"), "total": totals.to_dict("records")}
        return print_json(tables | about)

    def show(title: str, rows: pd.DataFrame, *labels: str) -> None:
        figures = {"mean": "mean", "median": "median"}
        print_table(title, estimates(rows[:MOST_FORECASTS], labels, attrs["level"], figures))
        if len(rows) > MOST_FORECASTS:
            terminal.note(f"And {len(rows) - MOST_FORECASTS:,} more, which --json or --out gives.")

    if with_steps:
        show(f"Forecast of {attrs['target']}", table, *attrs["by"], attrs["time"])
    show(f"Total over {counted(len(table) // len(totals), 'step')}", totals, *attrs["by"])
    print_list("Notes", attrs["notes"])


def _print_contrasts(fit: Fit, table: pd.DataFrame, over: str, margin: float | None) -> None:
    """`table` is as `effects` gives it."""
    labels = [name for name in ("column", "contrast", "by") if name in table]
    if fit.target.classes is not None and len(fit.target.classes) > 2:
        labels.append("class")
    is_ratio = table.attrs["ratio"]
    name, change = ("ratio", "ratio of") if is_ratio else ("effect", "change in")
    grid = estimates(table, labels, table.attrs["level"], {"mean": name})
    limit = int(is_ratio) if margin is None else margin
    grid = grid.plus(f"P(> {limit:g})", map(chance, table["p_positive"]))
    heading = "Effects" if table.attrs["corrected"] else UNCORRECTED
    print_table(f"{heading}: average {change} {_expected(fit, table)}, over {over}", grid)


def _print_as_json(table: pd.DataFrame, name: str) -> None:
    attrs = {key: value for key, value in table.attrs.items() if key != "draws"}
    print_json({name: table.to_dict("records"), **attrs})
    terminal.warn(*attrs["cautions"])


def _print_remarks(table: pd.DataFrame, name: str) -> None:
    print_list(f"Notes on the {name}", table.attrs["notes"])
    print_list(f"Cautions on the {name}", table.attrs["cautions"], "yellow")
    print_list("Unchecked", table.attrs["unchecked"])


def _expected(fit: Fit, table: pd.DataFrame) -> str:
    """What the figures of the `table` are of."""
    classes, target = fit.target.classes, fit.target.name
    if classes is None:
        family = fit.within(table.attrs.get("until"), table.attrs.get("measure", "time")).family
        return family.horizon.in_words(target) if family.is_restricted else f"expected {target}"
    if len(classes) > 2:
        return f"the probability of each class of {target}"
    return f"the probability of {class_name(target, level_text(classes[1]))}"
