"""The arguments that several commands share."""

import csv
import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple

from typer import Argument, Option

if TYPE_CHECKING:
    from credibly.tables.reading import ReadOptions
    from credibly.workflow.request import Request


def flag(metavar: str, about: str, default: Any = None) -> Any:
    """An option that takes a value. With `...` as its default, it is required."""
    return Option(default, metavar=metavar, help=about)


def repeated(metavar: str, about: str) -> Any:
    return flag(metavar, f"{about} Repeatable.")


DATA_HELP = "A CSV, TSV, Excel, Parquet, Stata, SPSS or SAS file, a folder, or - for a pipe."
Data = Annotated[str, Argument(metavar="DATA", help=DATA_HELP)]
ModelFile = Annotated[str, Argument(metavar="MODEL", help="A model file that fit --out wrote.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Level = Annotated[float, Option(metavar="P", help="The probability inside each interval.")]
Seed = Annotated[int, Option(metavar="N", min=0, help="The seed; the same one repeats the result.")]
WEIGHT = flag("COL", "Row weights: counts of copies, or a survey's.")
SCHEDULER = flag("ADDRESS", "Run on the Dask cluster of this scheduler.")


class ReadingFlags(NamedTuple):
    sheet: str | None = flag("NAME", "A workbook's sheet.")
    separator: str | None = flag("CHAR", "What parts the fields.")
    encoding: str | None = flag("NAME", "Such as cp1252.")
    header_row: int | None = flag("N", "The row of names, from 1; 0 if none.")
    decimal: str | None = flag(".|,", "The decimal mark.")
    day_first: bool | None = Option(
        None, "--day-first/--month-first", help="How to read 03/04/2020."
    )
    na: list[str] | None = repeated("MARK", "Means missing, such as -999 or age=99.")
    categorical: list[str] | None = repeated("COL", "Holds codes, not amounts.")
    last_year: int | None = flag("YEAR", "The latest that a two-digit year can mean.")
    not_na: list[str] | None = repeated("MARK", "Is a real value, such as 999 or price=999.")
    totals: Literal["drop", "keep"] | None = Option(
        None, help="Rows of totals; left out, they are dropped."
    )

    def options(self) -> "ReadOptions":
        from credibly.tables.reading import ReadOptions

        return ReadOptions(**self._asdict())


class QuestionFlags(NamedTuple):
    of: list[str] | None = repeated("COL", "The column to vary.")
    by: list[str] | None = repeated("COL", "Average within its values.")
    at: list[str] | None = repeated("COL=VALUE", "Fix another column.")
    weight: str | None = flag("COL", "How much each row counts, as in a census.")
    corrected: bool = Option(True, help="By the residuals; or give the model's own figure.")
    groups: Literal["population", "seen"] | None = Option(
        None, help="For such groups in general, or those in DATA."
    )
    until: float | None = flag("T", "The horizon of a time until an event.")
    measure: Literal["time", "survival"] = Option(
        "time", help="The mean time until then, or the chance to last."
    )
    level: Level = 0.9


class ModelFlags(NamedTuple):
    target: str | None = flag("COL", "The column to predict, unless a formula names it.")
    formula: list[str] | None = flag("TEXT", 'Such as "y ~ x + (1 | g)". compare takes several.')
    task: Literal["regression", "classification"] | None = Option(
        None, help="Left out, it follows from the target."
    )
    family: str | None = flag(
        "NAME",
        "gaussian, student_t, skew_normal, lognormal, gamma, weibull, cox, beta, poisson, "
        "negative_binomial, binomial; or for classes bernoulli, categorical or ordinal.",
    )
    link: str | None = flag("NAME", "log, identity, probit or cloglog, as suits the family.")
    group: list[str] | None = repeated("COL", "Give each of its levels an intercept.")
    exposure: str | None = flag("COL", "The time or size that a count grows with.")
    zeros: Literal["inflated", "hurdle"] | None = Option(
        None, help="For more zeros than the family gives."
    )
    trials: str | None = flag("COL", "Out of how many the target counts successes.")
    se: str | None = flag("COL", "Each row's known standard error.")
    censored: str | None = flag("COL", "0 seen, 1 or right (at least), -1 or left (at most).")
    event: str | None = flag("COL", "1 if the target was seen, 0 if right-censored. Or COL=VALUE.")
    upper: str | None = flag("COL", "The target lies up to this; empty if censored.")
    entry: str | None = flag("COL", "When a row came under observation.")
    ordered: str | None = flag("A,B,C", "The classes, from the lowest to the highest.")
    weight: str | None = WEIGHT
    weighting: Literal["auto", "counts", "survey"] = Option(
        "auto", help="What the weights are. auto tells by their values."
    )
    cluster: str | None = flag("COL", "The independent units, such as states.")
    prior: list[str] | None = repeated(
        "TEXT",
        "Of a linear model: weak (the default with a formula), shrink or flat. Or by name, as in "
        '"dose=normal(0.2, 0.1)" or "price=uniform(high=0)".',
    )
    missing: Literal["auto", "indicator", "drop", "impute"] = Option(
        "auto", help="What a linear model does with missing inputs. auto imputes with a formula."
    )
    split_by: str | None = flag("COL", "Hold out later dates or whole groups, not random rows.")
    drop: list[str] | None = repeated("COL", "Leave a column out.")
    seed: Seed = 0
    device: Literal["auto", "cpu", "gpu"] = Option("auto", help="Where a network runs.")
    time_limit: float | None = flag("SECONDS", "Have Auto give its best model so far by then.")
    scheduler: str | None = SCHEDULER

    def request(self, reading: ReadingFlags) -> "Request":
        from credibly.tables.events import column_and_value
        from credibly.workflow.request import Request

        given = {name: value for name, value in self._asdict().items() if value is not None}
        given["event"], given["event_value"] = column_and_value(self.event, ())
        if self.ordered is not None:  # a line of CSV, so that a class with a comma can be quoted
            given["ordered"] = next(csv.reader([self.ordered], skipinitialspace=True))
        return Request(**given, reading=reading.options())


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Typer's view of a command: a parameter that is a group of flags becomes those flags."""
    groups, parameters = {}, list[inspect.Parameter]()
    for name, parameter in inspect.signature(command).parameters.items():
        if parameter.annotation in (ReadingFlags, QuestionFlags, ModelFlags):
            groups[name] = parameter.annotation
            parameters += inspect.signature(parameter.annotation).parameters.values()
        else:
            parameters.append(parameter)

    @functools.wraps(command)
    def run(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(*(given.pop(field) for field in group._fields))
        command(**given)

    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
