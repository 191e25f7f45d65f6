"""`credibly demo`: an effect, a prediction and a forecast, each beside its truth."""

from pathlib import Path

import numpy as np
import pandas as pd

from credibly.cli import terminal
from credibly.cli.answers import print_findings, print_forecast
from credibly.cli.output import print_heading, print_table
from credibly.cli.printing import print_model, print_verdict
from credibly.forecasting.forecast import forecast
from credibly.posterior.fit import fit_of
from credibly.reporting.forecast_page import write_forecast_report
from credibly.reporting.overview import candidate_rows, overview
from credibly.reporting.sentences import performance
from credibly.tables.reading import Table, TableFormat
from credibly.words import estimate
from credibly.workflow import demo
from credibly.workflow.fitting import FittedFile, fit_table
from credibly.workflow.outputs import check_outputs
from credibly.workflow.preparing import Request

FORMULA = "score ~ drug + (drug | site)"
UNSEEN_HOUSES, UNSEEN_MONTHS = 5, 6


def run_demo(model_name: str, out: str | None, report: str | None, seed: int, json: bool) -> None:
    """`out`, `report` and `json` are about the prediction. The other reports go beside its own."""
    effect_page, forecast_page = (_beside(report, job) for job in ("effect", "forecast"))
    for page in (report, effect_page, forecast_page):
        check_outputs({"--out": out, "--report": page}, [])
    if not json:
        _effect(seed, effect_page)
    _prediction(seed, report, model_name, out, json)
    if not json:
        _forecast(seed, forecast_page)


def _effect(seed: int, report: str | None) -> None:
    trial = demo.trial(np.random.default_rng(seed))
    _introduce(
        "1. Estimate an effect",
        f"A simulated trial at 20 sites. At the average site the drug truly gains {demo.GAIN}.",
        f'fit trial.csv --formula "{FORMULA}"',
    )
    model = _fitted(trial, Request("", formulas=[FORMULA], seed=seed), "linear", report).model
    view = overview(model)
    if view.findings:
        print_findings(fit_of(model), view.findings, 1)
    print_verdict(view.verdict)


def _prediction(seed: int, report: str | None, name: str, out: str | None, json: bool) -> None:
    houses = demo.houses(np.random.default_rng(seed))
    seen, unseen = houses[:-UNSEEN_HOUSES], houses[-UNSEEN_HOUSES:]
    if not json:
        _introduce(
            "2. Predict",
            "The prices of simulated houses, from their area, age and town.",
            "fit houses.csv --target price --out m.credibly",
            "predict m.credibly new_houses.csv",
        )
    model = _fitted(seen, Request("price", seed=seed), name, report).model
    if out is not None:
        model.save(out)
        terminal.note(f"Saved the model to {out}.")
    if json:
        return print_model(model, as_json=True)
    view, predicted, rows = overview(model), model.predict_dist(unseen), []
    for house, *figures in zip(
        unseen.itertuples(), predicted.mean(), *predicted.interval(), strict=True
    ):
        mean, lower, upper = estimate(*figures)
        rows.append([house.town, house.area, house.age, mean, f"{lower} to {upper}", house.price])
    header = ["town", "area", "age", "predicted", "90% interval", "true price"]
    if view.candidates is not None:
        print_table("Candidates", *candidate_rows(view.candidates), "lrr")
    print_table("Houses that it never saw", header, rows, "lrrrrr")
    if view.held_out:
        print_heading(" ".join(performance(fit_of(model), view.held_out)), "")
    print_verdict(view.verdict)


def _forecast(seed: int, report: str | None) -> None:
    sales = demo.sales(np.random.default_rng(seed))
    past, later = sales[:-UNSEEN_MONTHS], sales[-UNSEEN_MONTHS:]
    _introduce(
        "3. Forecast",
        f"A simulated shop. In the months to come it truly sells {later['sold'].sum():,.0f}.",
        f"forecast sales.csv --target sold --time month --horizon {UNSEEN_MONTHS}",
    )
    with terminal.progress_bar():
        table = forecast(past, "sold", "month", UNSEEN_MONTHS, random_state=seed)
        if report is not None:
            write_forecast_report(table, past, report)
    if report is not None:
        terminal.note(f"Wrote the report to {report}.")
    print_forecast(table, as_json=False, with_steps=True)


def _introduce(title: str, about: str, *commands: str) -> None:
    """`commands` do the same for a file."""
    print_heading(title, "bold underline")
    terminal.console().print(about)
    for command in commands:
        terminal.console().print(f"  $ credibly {command}", style="dim")


def _fitted(frame: pd.DataFrame, request: Request, name: str, report: str | None) -> FittedFile:
    with terminal.progress_bar():
        fitted = fit_table(Table(frame, (), (), TableFormat(), frame[[]]), request, name)
        if report is not None:
            fitted.report(report, request.level, None)
    if report is not None:
        terminal.note(f"Wrote the report to {report}.")
    return fitted


def _beside(report: str | None, job: str) -> str | None:
    return report and str(Path(report).with_stem(f"{Path(report).stem}-{job}"))
