"""The commands. Each imports what it needs when it runs, so that --help is quick."""

from contextlib import ExitStack
from dataclasses import replace
from enum import StrEnum
from typing import Annotated, Any, Literal

import typer
from typer import Option

from credibly import __version__
from credibly.cli import terminal
from credibly.cli.options import (
    Data,
    Json,
    Level,
    ModelFile,
    Scheduler,
    Seed,
    Weight,
    question_options,
    reading_options,
    request_options,
    sharing,
)
from credibly.errors import DataError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


class Single(StrEnum):
    linear = "linear"
    sparse = "sparse"
    network = "network"


Model = Annotated[
    Literal["auto", "linear", "sparse", "network"],
    Option(help="auto weighs the other three; sparse is for when few columns matter."),
]
Report = Annotated[
    str | None, Option(metavar="FILE.html", help="Write a page to hand to a colleague.")
]
Out = Annotated[str | None, Option(metavar="FILE", help="Save the model, for predict.")]
AllowRows = Annotated[
    bool, Option("--allow-rows", help="Save even a model from which training rows can be read.")
]
Target = Annotated[
    str | None, Option(metavar="COL", help="The target, if it has another name than at the fit.")
]


@app.callback(invoke_without_command=True)
def credibly(
    version: Annotated[bool, Option("--version", help="Print the version and stop.")] = False,
) -> None:
    """Bayesian learning on tables: effects and predictions with error bars that can be trusted."""
    if version:
        print(f"credibly {__version__}")
        raise typer.Exit


@app.command(short_help="See it estimate an effect, predict and forecast.")
def demo(
    model: Model = "auto",
    out: Out = None,
    report: Report = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Estimate an effect, predict and forecast, on simulated tables.

    --model, --out and --json are for the prediction. --report FILE.html also writes
    FILE-effect.html and FILE-forecast.html.
    """
    from credibly.cli.demo import run_demo

    run_demo(model, out, report, seed, json)


@app.command(short_help="Fit a model to a table, and say how well it predicts.")
@sharing(request=request_options, reading=reading_options)
def fit(
    data: Data,
    request: Any,
    model: Model = "auto",
    out: Out = None,
    report: Report = None,
    json: Json = False,
    level: Level = 0.9,
    allow_rows: AllowRows = False,
    focus: Annotated[
        str | None, Option(metavar="COL", help="Make the report about this column.")
    ] = None,
    *,
    reading: Any,
) -> None:
    """Fit a model, and print its effects and how well it predicts rows that it did not see."""
    from credibly.workflow.fitting import fit_file
    from credibly.workflow.outputs import check_outputs

    check_outputs({"--out": out, "--report": report}, [data])
    if focus is not None and report is None:
        raise DataError("--focus says what the report is about. Add --report FILE.html.")
    with terminal.progress_bar():
        fitted = fit_file(data, replace(request, reading=reading, level=level), model)
    _finish(fitted, out, report, json, level, allow_rows, focus)
    if out is None:
        terminal.note("The model was not saved. To predict with it, add --out FILE.")


@app.command(short_help="Predict new rows, with intervals or probabilities.")
@sharing(reading=reading_options)
def predict(
    model: ModelFile,
    data: Data,
    reading: Any,
    level: Level = 0.9,
    out: Annotated[
        str | None, Option(metavar="FILE", help="A .csv or .parquet file, in place of the screen.")
    ] = None,
    keep: Annotated[
        list[str] | None,
        Option(metavar="COL", help="Copy a column, such as an identifier, across. Repeatable."),
    ] = None,
    cost: Annotated[
        list[str] | None,
        Option(metavar="CLASS=COST", help="Of missing a class; others cost 1. Adds a decision."),
    ] = None,
    above: Annotated[
        list[str] | None,
        Option(metavar="X", help="Add the probability of exceeding X. Repeatable."),
    ] = None,
    quantile: Annotated[
        list[str] | None, Option(metavar="Q", help="Add a quantile, such as 0.95. Repeatable.")
    ] = None,
) -> None:
    """Write a prediction with its interval, or the probability of each class, for every row."""
    from credibly.workflow.loading import load_fit
    from credibly.workflow.outputs import check_outputs
    from credibly.workflow.predicting import Extras, predict_file

    check_outputs({"--out": out}, [model, data])
    extras = Extras(cost or (), above or (), quantile or ())
    with terminal.progress_bar(shares_output=out is None):
        notes, warnings = predict_file(
            load_fit(model), data, reading, out, level, keep or (), extras
        )
    terminal.note(*notes)
    terminal.warn(*warnings)


@app.command(short_help="Say how the target differs when a column changes.")
@sharing(question=question_options, reading=reading_options)
def effects(
    model: ModelFile,
    data: Data,
    question: Any,
    step: Annotated[
        float | None, Option(metavar="X", help="Add this much, in place of taking the slope.")
    ] = None,
    between: Annotated[
        tuple[str, str] | None, Option(metavar="A B", help="Set the column to B, against A.")
    ] = None,
    ratio: Annotated[bool, Option("--ratio", help="Divide, in place of subtracting.")] = False,
    pairs: Annotated[bool, Option("--pairs", help="Compare every pair of levels.")] = False,
    differences: Annotated[
        bool, Option("--differences", help="Compare the effects in the values of --by.")
    ] = False,
    margin: Annotated[
        float | None, Option(metavar="X", help="Give the probability of exceeding this.")
    ] = None,
    json: Json = False,
    *,
    reading: Any,
) -> None:
    """Print how the expected target differs when a column changes, averaged over the rows."""
    from credibly.cli import answers
    from credibly.questions.effects import effects
    from credibly.workflow.asking import asked_of_file
    from credibly.workflow.loading import load

    question |= {"step": step, "between": between, "ratio": ratio, "pairs": pairs}
    question |= {"differences": differences, "margin": margin}
    question["groups"] = question["groups"] or "population"
    with terminal.progress_bar():
        asked = asked_of_file(effects, load(model), data, reading, **question)
    answers.print_effects_asked(asked, json, margin)


@app.command(short_help="Give the mean under each value of a column, and the best.")
@sharing(question=question_options, reading=reading_options)
def means(
    model: ModelFile,
    data: Data,
    question: Any,
    best: Annotated[Literal["highest", "lowest"], Option(help="Which mean is best.")] = "highest",
    json: Json = False,
    *,
    reading: Any,
) -> None:
    """Print the expected target with all rows set to each value of a column, or as they are."""
    from credibly.cli import answers
    from credibly.questions.means import means
    from credibly.workflow.asking import asked_of_file
    from credibly.workflow.loading import load

    with terminal.progress_bar():
        asked = asked_of_file(means, load(model), data, reading, **question, best=best)
    answers.print_means(asked, json)


@app.command(short_help="Forecast a series, or many, with intervals and totals.")
@sharing(reading=reading_options)
def forecast(
    data: Data,
    target: Annotated[str, Option(metavar="COL", help="The column to forecast.")],
    time: Annotated[str, Option(metavar="COL", help="Its dates, or numbers with a regular step.")],
    horizon: Annotated[int, Option(metavar="N", min=1, help="How many steps.")],
    by: Annotated[
        list[str] | None, Option(metavar="COL", help="Tells several series apart. Repeatable.")
    ] = None,
    future: Annotated[
        str | None, Option(metavar="FILE", help="Other inputs, such as prices, at those steps.")
    ] = None,
    level: Level = 0.9,
    out: Annotated[
        str | None, Option(metavar="FILE", help="Write the steps to a .csv or .parquet file.")
    ] = None,
    report: Report = None,
    json: Json = False,
    seed: Seed = 0,
    scheduler: Scheduler = None,
    *,
    reading: Any,
) -> None:
    """Print the next steps of each series, at its own frequency, and their total."""
    from credibly.batches.cluster import connected
    from credibly.cli import answers
    from credibly.reporting.forecast_page import write_forecast_report
    from credibly.tables.writing import table_writer
    from credibly.workflow.forecasting import forecast_file
    from credibly.workflow.outputs import check_outputs

    check_outputs({"--out": out, "--report": report}, [data, future or "-"])
    asked = {"horizon": horizon, "level": level, "random_state": seed}
    with ExitStack() as stack:
        stack.enter_context(terminal.progress_bar(shares_output=out == "-"))
        stack.enter_context(connected(scheduler))
        writer = None if out is None else stack.enter_context(table_writer(out))
        found = forecast_file(data, reading, target, time, by or (), future, **asked)
        if writer:
            writer.write(found.table.copy())
        if report is not None:
            write_forecast_report(found.table, found.data, report)
    terminal.note(*found.notes)
    terminal.warn(*found.warnings)
    if out != "-":
        answers.print_forecast(found.table, json, with_steps=out is None)
    terminal.note(*(f"Wrote {path}." for path in (out, report) if path not in (None, "-")))


@app.command(short_help="Say why a row's prediction is high or low.")
@sharing(reading=reading_options)
def explain(
    model: ModelFile,
    data: Data,
    row: Annotated[int, Option(metavar="N", help="The row of DATA, counted from 1.")],
    level: Level = 0.9,
    json: Json = False,
    *,
    reading: Any,
) -> None:
    """Print how far each column moves one row's prediction from the average over the rows."""
    from credibly.cli import answers
    from credibly.workflow.asking import explanation_in_file
    from credibly.workflow.loading import load

    with terminal.progress_bar():
        asked = explanation_in_file(load(model), data, reading, row, level)
    answers.print_explanation(asked, json)


@app.command(short_help="Teach a saved linear model more rows.")
@sharing(reading=reading_options)
def update(
    model: ModelFile,
    data: Data,
    reading: Any,
    out: Annotated[
        str | None, Option(metavar="FILE", help="Save here, and leave MODEL as it is.")
    ] = None,
    target: Target = None,
    weight: Weight = None,
    json: Json = False,
    allow_rows: AllowRows = False,
) -> None:
    """Teach a saved linear model more rows, without the earlier ones."""
    from credibly.cli import printing
    from credibly.workflow.outputs import check_outputs
    from credibly.workflow.updating import update_file

    check_outputs({"--out": out or model}, [data])
    reading = replace(reading, needed=(target, weight))
    with terminal.progress_bar():
        updated = update_file(model, data, reading, out or model, weight, target, allow_rows)
    printing.print_model(updated, json)
    terminal.note(f"Saved the model to {out or model}.")


@app.command(short_help="Print a saved model.")
def show(
    model: ModelFile,
    level: Level = 0.9,
    exp: Annotated[bool, Option("--exp", help="Only its odds, rate or hazard ratios.")] = False,
    json: Json = False,
) -> None:
    """Print a saved model: its columns, effects, priors, scores and problems."""
    from credibly.cli import printing
    from credibly.workflow.loading import load

    if exp:
        return printing.print_ratios(load(model), json, level)
    printing.print_model(load(model), json, level, in_full=True)


@app.command(short_help="Say which model the data support.")
@sharing(request=request_options, reading=reading_options)
def compare(
    data: Data,
    request: Any,
    reading: Any,
    model: Annotated[
        list[Single] | None,
        Option(help="A model to include; repeatable. Left out, all that suit the table."),
    ] = None,
    json: Json = False,
) -> None:
    """Fit the three kinds of model, or several formulas, and say which the data support."""
    from credibly.cli import printing
    from credibly.workflow.assessing import compare_file

    names = [single.value for single in model or ()]
    with terminal.progress_bar():
        table, notes, warnings = compare_file(data, replace(request, reading=reading), names)
    terminal.note(*notes)
    printing.print_comparison(table, json)
    terminal.warn(*warnings)


@app.command(short_help="Test a saved model's error bars on new rows.")
@sharing(reading=reading_options)
def check(
    model: ModelFile,
    data: Data,
    reading: Any,
    target: Target = None,
    weight: Weight = None,
    json: Json = False,
) -> None:
    """Score a saved model on new rows whose targets are known, and test its error bars."""
    from credibly.cli import printing
    from credibly.workflow.assessing import check_file
    from credibly.workflow.loading import load

    reading = replace(reading, needed=(target, weight))
    with terminal.progress_bar():
        fitted = load(model)
        found, notes, warnings = check_file(fitted, data, reading, target, weight)
    terminal.note(*notes)
    printing.print_check(fitted, found, json)
    terminal.warn(*warnings)


def _finish(
    fit: Any,
    out: str | None,
    report: str | None,
    json: bool,
    level: float = 0.9,
    allow_rows: bool = False,
    focus: str | None = None,
) -> None:
    from credibly.cli import printing

    # Files first, so that a closed pipe can't cost them.
    if out is not None:
        fit.model.save(out, allow_rows=allow_rows)
    if report is not None:
        with terminal.progress_bar():
            fit.report(report, level, focus)
    printing.print_model(fit.model, json, level)
    if out is not None:
        terminal.note(f"Saved the model to {out}.")
    if report is not None:
        terminal.note(f"Wrote the report to {report}.")
