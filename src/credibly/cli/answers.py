"""Effects, means, explanations and forecasts, as tables or as JSON."""

from typing import Any

import pandas as pd

from credibly.cli import terminal
from credibly.cli.output import print_json, print_list, print_table
from credibly.cli.terminal import plain
from credibly.posterior.fit import Fit
from credibly.questions.explanations import likeliest_class
from credibly.reporting.findings import Findings, effect_record, rank
from credibly.tables.cells import level_text
from credibly.words import cell_text, chance, class_name, counted, estimate, listed, number
from credibly.workflow.asking import Asked

OWN = "The model's own figures, which are no findings"
MOST_FORECASTS = 200  # rows on the screen


def print_effects_asked(asked: Asked, as_json: bool, margin: float | None) -> None:
    if _begun(asked, "effects", as_json):
        said, over = asked.table.attrs, f"over {counted(asked.rows, 'row')}"
        given = said["level"], over, said["ratio"], said["corrected"], margin
        _print_effects(_as_asked(asked), asked.table, *given)
        _print_remarks(said, "effects")


def print_means(asked: Asked, as_json: bool) -> None:
    if not _begun(asked, "means", as_json):
        return
    table, said, rows = asked.table, asked.table.attrs, []
    labels = [
        name for name in ("column", "value", "by") if name in table and table[name].notna().any()
    ]
    labels += ["class"] if "class" in table and table["class"].nunique() > 1 else []
    for row in table.to_dict("records"):
        mean, lower, upper = estimate(row["mean"], row["lower"], row["upper"])
        ranking = chance(row["p_best"]), number(row["expected_loss"], 2)
        rows.append(
            [*(cell_text(row[name]) for name in labels), mean, f"{lower} to {upper}", *ranking]
        )
    header = [*labels, "mean", f"{100 * said['level']:g}% interval", "P(best)", "expected loss"]
    width = len(header) - 2 * table["p_best"].isna().all()
    heading = "Means" if said["corrected"] else OWN
    title = f"{heading}: {_expected(_as_asked(asked))}, over {counted(asked.rows, 'row')}"
    print_table(title, header[:width], [row[:width] for row in rows], "l" * len(labels) + "rrrr")
    _print_remarks(said, "means")


def _begun(asked: Asked, name: str, as_json: bool) -> bool:
    """Whether the table is still to be printed."""
    terminal.note(*asked.notes)
    terminal.warn(*asked.warnings)
    if as_json:
        said = {key: own for key, own in asked.table.attrs.items() if key != "draws"}
        print_json({name: asked.table.to_dict("records"), **said})
        terminal.warn(*said["cautions"])
    return not as_json


def _as_asked(asked: Asked) -> Fit:
    fit, said = asked.fit, asked.table.attrs
    return fit.within(said["until"], said["measure"]) if "until" in said else fit


def _print_remarks(said: dict[Any, Any], name: str) -> None:
    print_list(f"Notes on the {name}", said["notes"])
    print_list(f"Cautions on the {name}", said["cautions"], "yellow")
    print_list("Unchecked", said["unchecked"])


def _expected(fit: Fit) -> str:
    classes, target = fit.target.classes, fit.target.name
    if classes is None:
        is_restricted = fit.family.is_restricted
        return fit.family.horizon.in_words(target) if is_restricted else f"expected {target}"
    if len(classes) > 2:
        return f"the probability of each class of {target}"
    return f"the probability of {class_name(target, level_text(classes[1]))}"


def print_explanation(asked: Asked, as_json: bool) -> None:
    table, target = asked.table, asked.fit.target
    terminal.note(*asked.notes)
    terminal.warn(*asked.warnings)
    if as_json:
        print_json({"contributions": table.to_dict("records"), **table.attrs})
    elif target.classes is None:
        _print_contributions(table, table.attrs["baseline"], f"the prediction of {target.name}")
    else:
        table, baseline, label = likeliest_class(table, target.classes[-1])
        what = f"the probability of {class_name(target.name, level_text(label))}"
        _print_contributions(table, baseline, what)


def print_forecast(table: pd.DataFrame, as_json: bool, with_steps: bool) -> None:
    said, level = table.attrs, f"{100 * table.attrs['level']:g}% interval"
    if as_json:
        tables = {"forecast": table.to_dict("records"), "total": said["total"].to_dict("records")}
        print_json(tables | {key: said[key] for key in ("formula", "family", "level", "notes")})
        return
    parts = [(f"Forecast of {said['target']}", table, [*said["by"], said["time"]])] * with_steps
    steps = counted(len(table) // len(said["total"]), "step")
    for title, own, labels in [*parts, (f"Total over {steps}", said["total"], said["by"])]:
        rows = []
        for row in own[:MOST_FORECASTS].to_dict("records"):
            mean, lower, upper = estimate(row["mean"], row["lower"], row["upper"])
            median = estimate(row["median"], row["lower"], row["upper"])[0]
            rows.append([*(cell_text(row[k]) for k in labels), mean, median, f"{lower} to {upper}"])
        print_table(title, [*labels, "mean", "median", level], rows, "l" * len(labels) + "rrr")
        if len(own) > MOST_FORECASTS:
            terminal.note(f"And {len(own) - MOST_FORECASTS:,} more, which --json or --out gives.")
    print_list("Notes", said["notes"])


def print_findings(fit: Fit, found: Findings, most: int) -> None:
    largest = sorted(found.each, key=rank)[:most]
    table = pd.DataFrame([effect_record(own) for own in found.each if own in largest])
    per = f", for {found.per[1]} = 1" if found.per else ""
    _print_effects(
        fit.within(),
        table,
        found.level,
        f"over {counted(found.rows, 'row')}{per}",
        corrected=any(own.corrected for own in largest) or not largest,
    )
    if omitted := found.omitted + len(found.each) - len(largest):
        terminal.console().print(
            plain(f"  and {omitted:,} more, which credibly effects prints", "dim")
        )
    print_list("Notes on the effects", list(found.notes))
    print_list("Cautions on these comparisons", list(found.cautions), "yellow")


def _print_effects(
    fit: Fit,
    table: pd.DataFrame,
    level: float,
    over: str,
    ratio: bool = False,
    corrected: bool = True,
    margin: float | None = None,
) -> None:
    """`table` is from `effects`."""
    labels, what = ["column", "contrast", *["by"] * ("by" in table)], _expected(fit)
    if fit.target.classes is not None and len(fit.target.classes) > 2:
        labels.append("class")
    rows = []
    for row in table.to_dict("records"):
        mean, lower, upper = estimate(row["mean"], row["lower"], row["upper"])
        names = [cell_text(row[label]) for label in labels]
        rows.append([*names, mean, f"{lower} to {upper}", chance(row["p_positive"])])
    header = [
        *labels,
        "ratio" if ratio else "effect",
        f"{100 * level:g}% interval",
        f"P(> {ratio if margin is None else margin:g})",
    ]
    heading = "Effects" if corrected else OWN
    title = f"{heading}: average {'ratio of' if ratio else 'change in'} {what}, {over}"
    print_table(title, header, rows, "l" * len(labels) + "rrr")


def _print_contributions(table: pd.DataFrame, baseline: float, what: str) -> None:
    """`table` is from `explain`, for one row and one class."""
    row, level = table["row"].iloc[0], table.attrs["level"]
    rows = []
    used = table[["mean", "lower", "upper"]].any(axis=1)
    for own in table[used].sort_values("mean", key=abs, ascending=False).to_dict("records"):
        mean, lower, upper = estimate(own["mean"], own["lower"], own["upper"])
        rows.append([own["column"], cell_text(own["value"]), mean, f"{lower} to {upper}"])
    ends = f"{number(baseline + table['mean'].sum(), 4)}, against {number(baseline, 4)} on average"
    header = ["column", "value", "contribution", f"{100 * level:g}% interval"]
    print_table(f"Row {row}: {what} is {ends}", header, rows, "llrr")
    if not used.all():
        terminal.note(f"The model makes no use of {listed(table['column'][~used].tolist())} here.")
