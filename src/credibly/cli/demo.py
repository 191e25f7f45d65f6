"""`credibly demo`: an effect, a prediction and a forecast, on tables whose truth is known."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from credibly.cli import terminal
from credibly.cli.answers import print_findings, print_forecast
from credibly.cli.output import print_heading, print_line, print_table
from credibly.cli.printing import print_model, print_verdict
from credibly.forecasting.forecast import forecast
from credibly.posterior.fit import fit_of
from credibly.reporting.findings import LEVEL
from credibly.reporting.forecast_page import write_forecast_report
from credibly.reporting.grids import candidate_grid, estimates
from credibly.reporting.overview import Overview
from credibly.reporting.page import write_report
from credibly.reporting.sentences import performance
from credibly.tables.reading import Table, TableFormat
from credibly.workflow.fitting import fit_rows
from credibly.workflow.outputs import check_outputs
from credibly.workflow.preparing import prepare
from credibly.workflow.remarks import Remarks
from credibly.workflow.request import Request

FORMULA = "score ~ drug + (drug | site)"
GAIN = 3  # of the drug, at the average site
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
    trial = _trial(np.random.default_rng(seed))
    _introduce(
        "1. Estimate an effect",
        f"A simulated trial at 20 sites. At the average site the drug truly gains {GAIN}.",
        f'fit trial.csv --formula "{FORMULA}"',
    )
    model = _fitted(trial, Request(formula=[FORMULA], seed=seed), "linear", report)
    view = Overview(fit_of(model), LEVEL)
    if view.findings:
        print_findings(view.fit, view.findings, 1)
    print_verdict(view.verdict)


def _prediction(seed: int, report: str | None, name: str, out: str | None, json: bool) -> None:
    houses = _houses(np.random.default_rng(seed))
    seen, unseen = houses[:-UNSEEN_HOUSES], houses[-UNSEEN_HOUSES:]
    if not json:
        _introduce(
            "2. Predict",
            "The prices of simulated houses, from their area, age and town.",
            "fit houses.csv --target price --out m.credibly",
            "predict m.credibly new_houses.csv",
        )
    model = _fitted(seen, Request("price", seed=seed), name, report)
    if out is not None:
        model.save(out)
        terminal.note_files(model=out)
    if json:
        return print_model(model, as_json=True)
    view = Overview(fit_of(model), LEVEL)
    if view.candidates is not None:
        print_table("Candidates", candidate_grid(view.candidates))
    lower, upper = model.predict_interval(unseen, LEVEL).T
    table = unseen.assign(mean=model.predict(unseen), lower=lower, upper=upper)
    grid = estimates(table, ["town", "area", "age"], LEVEL, {"mean": "predicted"})
    print_table("Houses that it never saw", grid.plus("true price", map(str, unseen["price"])))
    if view.held_out:
        print_heading(" ".join(performance(view.fit, view.held_out)), "")
    print_verdict(view.verdict)


def _forecast(seed: int, report: str | None) -> None:
    sales = _sales(np.random.default_rng(seed))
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
    terminal.note_files(report=report)
    print_forecast(table, as_json=False, with_steps=True)


def _introduce(title: str, about: str, *commands: str) -> None:
    """`commands` do the same for a file."""
    print_heading(title, "bold underline")
    print_line(about)
    for command in commands:
        print_line(f"  $ credibly {command}", "dim")


def _fitted(frame: pd.DataFrame, request: Request, name: str, report: str | None) -> Any:
    with terminal.progress_bar():
        table = Table(frame, (), (), TableFormat(), frame[[]])
        model, rows = fit_rows(prepare(table, request, Remarks()), name, LEVEL)
        if report is not None:
            write_report(model, rows, report, LEVEL)
    terminal.note_files(report=report)
    return model


def _beside(report: str | None, job: str) -> str | None:
    return report and str(Path(report).with_stem(f"{Path(report).stem}-{job}"))


def _trial(rng: np.random.Generator) -> pd.DataFrame:
    """20 sites with 30 patients each. The drug helps more at some sites than at others."""
    site, treated = np.arange(600) // 30, np.arange(600) % 2
    baseline, gain = rng.normal(60, 4, 20), rng.normal(GAIN, 2, 20)
    score = rng.normal(baseline[site] + gain[site] * treated, 4)
    return pd.DataFrame({"site": site, "drug": treated, "score": score.round(1)})


def _houses(rng: np.random.Generator) -> pd.DataFrame:
    """500 houses, with prices in thousands."""
    area, age = rng.integers(40, 200, 500), rng.integers(0, 80, 500)
    premiums = pd.Series({"Bern": 90, "Oslo": 50, "Rome": 0})
    town = rng.choice(premiums.index, 500)
    price = rng.normal(150 + 3 * area - age + premiums[town], 30)
    return pd.DataFrame({"area": area, "age": age, "town": town, "price": price.round(1)})


def _sales(rng: np.random.Generator) -> pd.DataFrame:
    """Seven years of a shop that grows, and sells most in summer."""
    month = pd.date_range("2019-01-01", periods=84, freq="MS")
    level = 400 + rng.normal(3, 4, 84).cumsum()
    season = -80 * np.cos(2 * np.pi * (month.month - 1) / 12)
    return pd.DataFrame({"month": month, "sold": rng.normal(level + season, 15).round()})
