"""The commands. Each imports what it needs when it runs, so that --help is quick."""

# ruff: noqa: B008  (Typer reads an option from its parameter's default)

from collections.abc import Callable
from contextlib import nullcontext
from enum import StrEnum
from typing import Annotated, Any, Literal

import typer
from typer import Option

from credibly import __version__
from credibly.cli import terminal
from credibly.cli.options import (
    SCHEDULER,
    WEIGHT,
    Data,
    Json,
    Level,
    ModelFile,
    ModelFlags,
    QuestionFlags,
    ReadingFlags,
    Seed,
    flag,
    repeated,
    with_groups,
)
from credibly.errors import DataError
from credibly.workflow.outputs import check_outputs

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


class SingleModel(StrEnum):
    linear = "linear"
    sparse = "sparse"
    network = "network"


ModelName = Annotated[
    Literal["auto", "linear", "sparse", "network"],
    Option(help="auto weighs the other three; sparse is for when few columns matter."),
]
AllowRows = Annotated[
    bool, Option("--allow-rows", help="Save even a model from which training rows can be read.")
]
REPORT = flag("FILE.html", "Write a page to hand to a colleague.")
OUT = flag("FILE", "Save the model, for predict.")
TARGET = flag("COL", "The target, if it has another name than at the fit.")


def command(short_help: str) -> Callable[[Callable[..., None]], object]:
    return lambda function: app.command(short_help=short_help)(with_groups(function))


@app.callback(invoke_without_command=True)
def credibly(
    version: bool = Option(False, "--version", help="Print the version and stop."),
) -> None:
    """Bayesian learning on tables: effects and predictions with error bars that can be trusted."""
    if version:
        print(f"credibly {__version__}")
        raise typer.Exit


@command("See it estimate an effect, predict and forecast.")
def demo(
    model: ModelName = "auto",
    out: str | None = OUT,
    report: str | None = REPORT,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Estimate an effect, predict and forecast, on simulated tables.

    --model, --out and --json are for the prediction. --report FILE.html also writes
    FILE-effect.html and FILE-forecast.html.
    """
    from credibly.cli.demo import run_demo

    run_demo(model, out, report, seed, json)


@command("Fit a model to a table, and say how well it predicts.")
def fit(
    data: Data,
    flags: ModelFlags,
    model: ModelName = "auto",
    out: str | None = OUT,
    report: str | None = REPORT,
    json: Json = False,
    level: Level = 0.9,
    allow_rows: AllowRows = False,
    focus: str | None = flag("COL", "Make the report about this column."),
    *,
    reading: ReadingFlags,
) -> None:
    """Fit a model, and print its effects and how well it predicts rows that it did not see."""
    from credibly.cli.printing import print_model
    from credibly.reporting.page import write_report
    from credibly.workflow.fitting import fit_file

    check_outputs({"--out": out, "--report": report}, [data])
    if focus is not None and report is None:
        raise DataError("--focus says what the report is about. Add --report FILE.html.")
    with terminal.progress_bar():  # files first, so that a closed pipe can't cost them
        fitted, rows = fit_file(data, flags.request(reading), model, level)
        if out is not None:
            fitted.save(out, allow_rows=allow_rows)
        if report is not None:
            write_report(fitted, rows, report, level, focus)
    print_model(fitted, json, level)
    terminal.note_files(out, report)
    if out is None:
        terminal.note("The model was not saved. To predict with it, add --out FILE.")


@command("Predict new rows, with intervals or probabilities.")
def predict(
    model: ModelFile,
    data: Data,
    reading: ReadingFlags,
    level: Level = 0.9,
    out: str | None = flag("FILE", "A .csv or .parquet file, in place of the screen."),
    keep: list[str] | None = repeated("COL", "Copy a column, such as an identifier, across."),
    cost: list[str] | None = flag(
        "CLASS=COST", "Of missing a class; others cost 1. Adds a decision."
    ),
    above: list[str] | None = repeated("X", "Add the probability of exceeding X."),
    quantile: list[str] | None = repeated("Q", "Add a quantile, such as 0.95."),
) -> None:
    """Write a prediction with its interval, or the probability of each class, for every row."""
    from credibly.workflow.loading import load_fit
    from credibly.workflow.predicting import Wanted, predict_file

    check_outputs({"--out": out}, [model, data])
    wanted = Wanted(level, keep or (), cost or (), above or (), quantile or ())
    with terminal.working(shares_output=out is None) as remarks:
        predict_file(load_fit(model), data, reading.options(), out, wanted, remarks)


@command("Say how the target differs when a column changes.")
def effects(
    model: ModelFile,
    data: Data,
    question: QuestionFlags,
    step: float | None = flag("X", "Add this much, in place of taking the slope."),
    between: tuple[str, str] | None = flag("A B", "Set the column to B, against A."),
    ratio: bool = Option(False, "--ratio", help="Divide, in place of subtracting."),
    pairs: bool = Option(False, "--pairs", help="Compare every pair of levels."),
    differences: bool = Option(
        False, "--differences", help="Compare the effects in the values of --by."
    ),
    margin: float | None = flag("X", "Give the probability of exceeding this."),
    json: Json = False,
    *,
    reading: ReadingFlags,
) -> None:
    """Print how the expected target differs when a column changes, averaged over the rows."""
    from credibly.cli.answers import print_effects
    from credibly.questions.effects import effects
    from credibly.workflow.asking import ask_file
    from credibly.workflow.loading import load

    arguments = question._asdict()
    arguments.update(step=step, between=between, ratio=ratio, pairs=pairs, margin=margin)
    arguments.update(differences=differences, groups=question.groups or "population")
    with terminal.working() as remarks:
        fitted = load(model)
        table, rows = ask_file(effects, fitted, data, reading.options(), remarks, **arguments)
    print_effects(fitted, table, rows, json, margin)


@command("Give the mean under each value of a column, and the best.")
def means(
    model: ModelFile,
    data: Data,
    question: QuestionFlags,
    best: Literal["highest", "lowest"] = Option("highest", help="Which mean is best."),
    json: Json = False,
    *,
    reading: ReadingFlags,
) -> None:
    """Print the expected target with all rows set to each value of a column, or as they are."""
    from credibly.cli.answers import print_means
    from credibly.questions.means import means
    from credibly.workflow.asking import ask_file
    from credibly.workflow.loading import load

    arguments = question._asdict() | {"best": best}
    with terminal.working() as remarks:
        fitted = load(model)
        table, rows = ask_file(means, fitted, data, reading.options(), remarks, **arguments)
    print_means(fitted, table, rows, json)


@command("Forecast a series, or many, with intervals and totals.")
def forecast(
    data: Data,
    target: str = flag("COL", "The column to forecast.", ...),
    time: str = flag("COL", "Its dates, or numbers with a regular step.", ...),
    horizon: int = Option(..., metavar="N", min=1, help="How many steps."),
    by: list[str] | None = repeated("COL", "Tells several series apart."),
    future: str | None = flag("FILE", "Other inputs, such as prices, at those steps."),
    level: Level = 0.9,
    out: str | None = flag("FILE", "Write the steps to a .csv or .parquet file."),
    report: str | None = REPORT,
    json: Json = False,
    seed: Seed = 0,
    scheduler: str | None = SCHEDULER,
    *,
    reading: ReadingFlags,
) -> None:
    """Print the next steps of each series, at its own frequency, and their total."""
    from credibly.batches.cluster import connected
    from credibly.cli.answers import print_forecast
    from credibly.reporting.forecast_page import write_forecast_report
    from credibly.tables.writing import table_writer
    from credibly.workflow.forecasting import forecast_file

    check_outputs({"--out": out, "--report": report}, [data, future or "-"])
    columns = target, time, by or (), future
    arguments: dict[str, Any] = {"horizon": horizon, "level": level, "random_state": seed}
    with (
        terminal.working(shares_output=out == "-") as remarks,
        connected(scheduler),
        nullcontext() if out is None else table_writer(out) as writer,
    ):
        table, past = forecast_file(data, reading.options(), remarks, *columns, **arguments)
        if writer:
            writer.write(table.copy())
        if report is not None:
            write_forecast_report(table, past, report)
    if out != "-":
        print_forecast(table, json, with_steps=out is None)
    terminal.note(*(f"Wrote {path}." for path in (out, report) if path not in (None, "-")))


@command("Say why a row's prediction is high or low.")
def explain(
    model: ModelFile,
    data: Data,
    row: int = flag("N", "The row of DATA, counted from 1.", ...),
    level: Level = 0.9,
    json: Json = False,
    *,
    reading: ReadingFlags,
) -> None:
    """Print how far each column moves one row's prediction from the average over the rows."""
    from credibly.cli.answers import print_explanation
    from credibly.workflow.asking import explain_file
    from credibly.workflow.loading import load

    with terminal.working() as remarks:
        fitted = load(model)
        table = explain_file(fitted, data, reading.options(), remarks, row, level)
    print_explanation(fitted, table, json)


@command("Teach a saved linear model more rows.")
def update(
    model: ModelFile,
    data: Data,
    reading: ReadingFlags,
    out: str | None = flag("FILE", "Save here, and leave MODEL as it is."),
    target: str | None = TARGET,
    weight: str | None = WEIGHT,
    json: Json = False,
    allow_rows: AllowRows = False,
) -> None:
    """Teach a saved linear model more rows, without the earlier ones."""
    from credibly.cli.printing import print_model
    from credibly.workflow.updating import update_file

    check_outputs({"--out": out or model}, [data])
    with terminal.progress_bar():
        updated = update_file(model, data, reading.options(), out, weight, target, allow_rows)
    print_model(updated, json)
    terminal.note_files(model=out or model)


@command("Print a saved model.")
def show(
    model: ModelFile,
    level: Level = 0.9,
    exp: bool = Option(False, "--exp", help="Only its odds, rate or hazard ratios."),
    json: Json = False,
) -> None:
    """Print a saved model: its columns, effects, priors, scores and problems."""
    from credibly.cli.printing import print_model, print_ratios
    from credibly.workflow.loading import load

    if exp:
        return print_ratios(load(model), json, level)
    print_model(load(model), json, level, in_full=True)


@command("Say which model the data support.")
def compare(
    data: Data,
    flags: ModelFlags,
    reading: ReadingFlags,
    model: list[SingleModel] | None = Option(
        None, help="A model to include; repeatable. Left out, all that suit the table."
    ),
    json: Json = False,
) -> None:
    """Fit the three kinds of model, or several formulas, and say which the data support."""
    from credibly.cli.printing import print_comparison
    from credibly.workflow.assessing import compare_file

    names = [single.value for single in model or ()]
    with terminal.working() as remarks:
        table = compare_file(data, flags.request(reading), names, remarks)
    print_comparison(table, json)


@command("Test a saved model's error bars on new rows.")
def check(
    model: ModelFile,
    data: Data,
    reading: ReadingFlags,
    target: str | None = TARGET,
    weight: str | None = WEIGHT,
    json: Json = False,
) -> None:
    """Score a saved model on new rows whose targets are known, and test its error bars."""
    from credibly.cli.printing import print_check
    from credibly.workflow.assessing import check_file
    from credibly.workflow.loading import load

    with terminal.working() as remarks:
        fitted = load(model)
        result = check_file(fitted, data, reading.options(), target, weight, remarks)
    print_check(fitted, result, json)
