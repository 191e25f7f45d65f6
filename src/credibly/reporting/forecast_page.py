"""The report of a forecast: fan charts, and a backtest beside the seasonal naive forecast."""

import os
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from credibly.errors import DataError
from credibly.forecasting.backtest import Backtest, backtests
from credibly.forecasting.forecast import Forecast
from credibly.reporting.grids import Grid, estimates, percent
from credibly.reporting.rendering import write_page
from credibly.words import cell_text, counted, estimate, number

MOST_SERIES, MOST_STEPS, MOST_TOTALS = 6, 36, 60
LEVELS_OF_THE_PAST = 100  # to which a chart rounds it, so that the page holds no cell
SHORTFALL = 0.2  # of the intervals' coverage. Neighbouring steps miss together, so less is chance.
SCORES = ["", "forecasts", "error", "seasonal naive", "steps held", "totals held"]


def write_forecast_report(table: pd.DataFrame, data: Any, path: str | os.PathLike[str]) -> None:
    """Of many series, those with the largest totals are drawn and tested."""
    from credibly.reporting.figures import picture
    from credibly.reporting.plots.forecasts import backtest_chart, fan_chart

    forecast, totals = Forecast.of(table), table.attrs["total"]
    roles, level, given = forecast.roles, forecast.level, forecast.series_in(data)
    places = np.argsort(-totals["median"].abs().to_numpy(), kind="stable")
    if not given.keys() >= set(shown := places[:MOST_SERIES].tolist()):
        raise DataError("The table lacks a series of the forecast. Pass the one that it came from.")
    all_tests = backtests([given[place] for place in shown], roles.time, forecast.horizon, level)
    fans, charts, scores, is_alone = [], [], [], len(shown) == 1
    for place in shown:
        series = given[place]
        caption, past = cell_text(series.key), _rounded(series.values, series.y)
        draw = partial(fan_chart, forecast, place, past)
        fans.append(picture(draw, caption or "The forecast", is_alone))
        if tests := [test for test in all_tests if test.key == series.key]:
            steps = [t.steps.assign(naive=_rounded(t.steps["naive"], series.y)) for t in tests]
            draw = partial(backtest_chart, forecast, place, past, steps)
            charts.append(picture(draw, caption or "The backtest", is_alone))
            scores.append([caption or roles.target, *_scores(tests)])
    held = _held(all_tests).mean() if all_tests else None
    median = {"median": "median"}
    write_page(
        "forecast.html",
        path,
        roles=roles,
        level=percent(level),
        steps=counted(forecast.horizon, "step"),
        series=len(totals),
        total=estimate(*totals.loc[0, ["median", "lower", "upper"]]),
        totals=estimates(totals.iloc[places[:MOST_TOTALS]], roles.by, level, median),
        each_step=estimates(table[:MOST_STEPS], [roles.time], level, median),
        fans=fans,
        tests=charts,
        scores=Grid(SCORES, scores),
        held=held,
        falls_short=held is not None and held < level - SHORTFALL,
        models=sorted(forecast.models()),
        notes=table.attrs["notes"],
    )


def _rounded(values: pd.Series, y: np.ndarray) -> pd.Series:
    step = np.ptp(y) / LEVELS_OF_THE_PAST
    return (np.floor(values / step) + 0.5) * step if step else values


def _held(tests: list[Backtest]) -> pd.Series:
    steps = pd.concat([test.steps for test in tests])
    return steps["actual"].between(steps["lower"], steps["upper"])


def _scores(tests: list[Backtest]) -> list[str]:
    steps, held = pd.concat([test.steps for test in tests]), _held(tests)
    errors = (number((steps[key] - steps["actual"]).abs().mean()) for key in ("median", "naive"))
    totals = f"{sum(test.holds_total for test in tests)} of {len(tests)}"
    return [str(len(tests)), *errors, f"{held.sum():,} of {len(held):,}", totals]
