"""The arguments that several commands share."""

import csv
import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, Literal

from typer import Argument, Option

Data = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="A CSV, TSV, Excel, Parquet, Stata, SPSS or SAS file, a folder, or - for a pipe.",
    ),
]
ModelFile = Annotated[str, Argument(metavar="MODEL", help="A model file that fit --out wrote.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Level = Annotated[float, Option(metavar="P", help="The probability inside each interval.")]
Weight = Annotated[
    str | None, Option(metavar="COL", help="Row weights: counts of copies, or a survey's.")
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run on the Dask cluster of this scheduler.")
]
Seed = Annotated[int, Option(metavar="N", min=0, help="The seed; the same one repeats the result.")]


def reading_options(
    sheet: Annotated[str | None, Option(metavar="NAME", help="A workbook's sheet.")] = None,
    separator: Annotated[str | None, Option(metavar="CHAR", help="What parts the fields.")] = None,
    encoding: Annotated[str | None, Option(metavar="NAME", help="Such as cp1252.")] = None,
    header_row: Annotated[
        int | None,
        Option(metavar="N", help="The row of names, from 1; 0 if none."),
    ] = None,
    decimal: Annotated[str | None, Option(metavar=".|,", help="The decimal mark.")] = None,
    day_first: Annotated[
        bool | None,
        Option("--day-first/--month-first", help="How to read 03/04/2020."),
    ] = None,
    na: Annotated[
        list[str] | None,
        Option(metavar="MARK", help="Means missing, such as -999 or age=99. Repeatable."),
    ] = None,
    categorical: Annotated[
        list[str] | None,
        Option(metavar="COL", help="Holds codes, not amounts. Repeatable."),
    ] = None,
    last_year: Annotated[
        int | None, Option(metavar="YEAR", help="The latest that a two-digit year can mean.")
    ] = None,
    not_na: Annotated[
        list[str] | None,
        Option(metavar="MARK", help="Is a real value, such as 999 or price=999. Repeatable."),
    ] = None,
    totals: Annotated[
        Literal["drop", "keep"] | None, Option(help="Rows of totals; left out, they are dropped.")
    ] = None,
) -> Any:
    from credibly.tables.reading import ReadOptions

    layout = sheet, separator, encoding, header_row
    return ReadOptions(
        *layout, decimal, day_first, na or (), categorical or (), last_year, not_na or (), totals
    )


def question_options(
    of: Annotated[
        list[str] | None, Option(metavar="COL", help="The column to vary. Repeatable.")
    ] = None,
    by: Annotated[
        list[str] | None, Option(metavar="COL", help="Average within its values. Repeatable.")
    ] = None,
    at: Annotated[
        list[str] | None, Option(metavar="COL=VALUE", help="Fix another column. Repeatable.")
    ] = None,
    weight: Annotated[
        str | None, Option(metavar="COL", help="How much each row counts, as in a census.")
    ] = None,
    corrected: Annotated[
        bool, Option(help="By the residuals; or give the model's own figure.")
    ] = True,
    groups: Annotated[
        Literal["population", "seen"] | None,
        Option(help="For such groups in general, or those in DATA."),
    ] = None,
    until: Annotated[
        float | None, Option(metavar="T", help="The horizon of a time until an event.")
    ] = None,
    measure: Annotated[
        Literal["time", "survival"], Option(help="The mean time until then, or the chance to last.")
    ] = "time",
    level: Level = 0.9,
) -> dict[str, Any]:
    rows = {"of": of, "by": by, "at": at or (), "weight": weight, "groups": groups}
    return rows | {"corrected": corrected, "until": until, "measure": measure, "level": level}


def request_options(
    target: Annotated[
        str | None, Option(metavar="COL", help="The column to predict, unless a formula names it.")
    ] = None,
    formula: Annotated[
        list[str] | None,
        Option(metavar="TEXT", help='Such as "y ~ x + (1 | g)". compare takes several.'),
    ] = None,
    task: Annotated[
        Literal["regression", "classification"] | None,
        Option(help="Left out, it follows from the target."),
    ] = None,
    family: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="gaussian, student_t, skew_normal, lognormal, gamma, weibull, cox, beta, poisson, "
            "negative_binomial, binomial; or for classes bernoulli, categorical or ordinal.",
        ),
    ] = None,
    link: Annotated[
        str | None,
        Option(metavar="NAME", help="log, identity, probit or cloglog, as suits the family."),
    ] = None,
    group: Annotated[
        list[str] | None,
        Option(metavar="COL", help="Give each of its levels an intercept. Repeatable."),
    ] = None,
    exposure: Annotated[
        str | None, Option(metavar="COL", help="The time or size that a count grows with.")
    ] = None,
    zeros: Annotated[
        Literal["inflated", "hurdle"] | None, Option(help="For more zeros than the family gives.")
    ] = None,
    trials: Annotated[
        str | None, Option(metavar="COL", help="Out of how many the target counts successes.")
    ] = None,
    se: Annotated[
        str | None, Option(metavar="COL", help="Each row's known standard error.")
    ] = None,
    censored: Annotated[
        str | None,
        Option(metavar="COL", help="0 seen, 1 or right (at least), -1 or left (at most)."),
    ] = None,
    event: Annotated[
        str | None,
        Option(
            metavar="COL", help="1 if the target was seen, 0 if it is right-censored. Or COL=VALUE."
        ),
    ] = None,
    upper: Annotated[
        str | None, Option(metavar="COL", help="The target lies up to this; empty if censored.")
    ] = None,
    entry: Annotated[
        str | None, Option(metavar="COL", help="When a row came under observation.")
    ] = None,
    ordered: Annotated[
        str | None, Option(metavar="A,B,C", help="The classes, from the lowest to the highest.")
    ] = None,
    weight: Weight = None,
    weighting: Annotated[
        Literal["auto", "counts", "survey"],
        Option(help="What the weights are. auto tells by their values."),
    ] = "auto",
    cluster: Annotated[
        str | None, Option(metavar="COL", help="The independent units, such as states.")
    ] = None,
    prior: Annotated[
        list[str] | None,
        Option(
            metavar="TEXT",
            help="Of a linear model: weak (the default with a formula), shrink or flat. Or by "
            'name, as in "dose=normal(0.2, 0.1)" or "price=uniform(high=0)". Repeatable.',
        ),
    ] = None,
    missing: Annotated[
        Literal["auto", "indicator", "drop", "impute"],
        Option(help="What a linear model does with missing inputs. auto imputes with a formula."),
    ] = "auto",
    split_by: Annotated[
        str | None,
        Option(metavar="COL", help="Hold out later dates or whole groups, not random rows."),
    ] = None,
    drop: Annotated[
        list[str] | None, Option(metavar="COL", help="Leave a column out. Repeatable.")
    ] = None,
    seed: Seed = 0,
    device: Annotated[Literal["auto", "cpu", "gpu"], Option(help="Where a network runs.")] = "auto",
    time_limit: Annotated[
        float | None,
        Option(metavar="SECONDS", help="Have Auto give its best model so far by then."),
    ] = None,
    scheduler: Scheduler = None,
) -> Any:
    from credibly.tables.events import column_and_value
    from credibly.workflow.preparing import Request

    roles = (group or (), exposure, weight, split_by, drop or ())
    linear: dict[str, Any] = {
        "formulas": formula or (),
        "link": link,
        "prior": prior or (),
        "missing": missing,
        "zeros": zeros,
    }
    linear |= {"trials": trials, "se": se, "censored": censored, "upper": upper, "entry": entry}
    linear["event"], linear["event_value"] = column_and_value(event, ())
    linear |= {"cluster": cluster, "weighting": weighting}
    # As a line of CSV, so that a class with a comma can go in quotes.
    linear["ordered"] = (
        None if ordered is None else next(csv.reader([ordered], skipinitialspace=True))
    )
    return Request(
        target or "", task, family, *roles, seed, device, scheduler, time_limit=time_limit, **linear
    )


def sharing(**groups: Callable[..., Any]) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the options of each group, and pass it what the group makes of them."""
    shared = {name: inspect.signature(group).parameters for name, group in groups.items()}

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def run(**given: Any) -> None:
            for name, parameters in shared.items():
                given[name] = groups[name](**{key: given.pop(key) for key in parameters})
            command(**given)

        parameters = [
            parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
            for name, own in inspect.signature(command).parameters.items()
            for parameter in (shared[name].values() if name in shared else [own])
        ]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run

    return decorate
