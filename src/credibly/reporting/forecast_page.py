"""The report of a forecast: fan charts, and a backtest beside the seasonal naive forecast."""

import os
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from credibly.errors import DataError
from credibly.forecasting.backtest import Trial, backtest
from credibly.forecasting.forecast import Forecast
from credibly.forecasting.series import Series, series_in, table_of
from credibly.reporting.rendering import write_page
from credibly.tables.cells import level_text
from credibly.words import cell_text, counted, estimate, number

MOST_SERIES, MOST_STEPS, MOST_TOTALS = 6, 36, 60
LEVELS_OF_THE_PAST = 100  # to which a chart rounds it, so that the page holds no cell
SHORTFALL = 0.2  # of the intervals' coverage. Neighbouring steps miss together, so less is chance.


def write_forecast_report(found: pd.DataFrame, data: Any, path: str | os.PathLike[str]) -> None:
    """Of many series, those with the largest totals are drawn and tested."""
    from credibly.reporting.figures import picture
    from credibly.reporting.plots.forecasts import backtest_chart, fan_chart

    whole, totals = Forecast.of(found), found.attrs["total"]
    roles, level = whole.roles, f"{100 * whole.level:g}%"
    places = np.argsort(-totals["median"].abs().to_numpy(), kind="stable")
    shown = _series_at(whole, places[:MOST_SERIES].tolist(), data)
    trials = backtest(list(shown.values()), roles.time, whole.horizon, whole.level)
    fans, tests, scores = [], [], []
    for place, series in shown.items():
        caption, past, is_alone = cell_text(series.key), _rounded(series), len(shown) == 1
        fans.append(
            picture(partial(fan_chart, whole, place, past), caption or "The forecast", is_alone)
        )
        if own := [trial for trial in trials if trial.key == series.key]:
            draw = partial(
                backtest_chart, whole, place, past, [_rounded_trial(t, series) for t in own]
            )
            tests.append(picture(draw, caption or "The backtest", is_alone))
            scores.append([caption or roles.target, *_scores(own)])
    held = _held(trials).mean() if trials else None
    header = ["median", f"{level} interval"]
    write_page(
        "forecast.html",
        path,
        roles=roles,
        level=level,
        steps=counted(whole.horizon, "step"),
        series=len(totals),
        total=estimate(*totals.loc[0, ["median", "lower", "upper"]]),
        totals=([", ".join(roles.by), *header], _rows(totals.iloc[places[:MOST_TOTALS]], roles.by)),
        each_step=([roles.time, *header], _rows(found[:MOST_STEPS], (roles.time,))),
        fans=fans,
        tests=tests,
        scores=(["", "forecasts", "error", "seasonal naive", "steps held", "totals held"], scores),
        held=held,
        falls_short=held is not None and held < whole.level - SHORTFALL,
        models=sorted(whole.models()),
        notes=found.attrs["notes"],
    )


def _series_at(whole: Forecast, places: list[int], data: Any) -> dict[int, Series]:
    given = {tuple(map(level_text, s.key)): s for s in series_in(table_of(data), whole.roles)}
    keys = {place: tuple(map(level_text, whole.keys[place])) for place in places}
    if not given.keys() >= set(keys.values()):
        raise DataError("The table lacks a series of the forecast. Pass the one that it came from.")
    return {place: given[key] for place, key in keys.items()}


def _rounded(series: Series, values: pd.Series | None = None) -> pd.Series:
    values = pd.Series(series.y, series.times) if values is None else values
    step = np.ptp(series.y) / LEVELS_OF_THE_PAST or 1.0
    return (np.floor(values / step) + 0.5) * step if np.ptp(series.y) else values


def _rounded_trial(trial: Trial, series: Series) -> Trial:
    return trial._replace(steps=trial.steps.assign(naive=_rounded(series, trial.steps["naive"])))


def _held(trials: list[Trial]) -> pd.Series:
    steps = pd.concat([trial.steps for trial in trials])
    return steps["actual"].between(steps["lower"], steps["upper"])


def _scores(trials: list[Trial]) -> list[str]:
    steps, held = pd.concat([trial.steps for trial in trials]), _held(trials)
    errors = (number((steps[own] - steps["actual"]).abs().mean()) for own in ("median", "naive"))
    totals = f"{sum(trial.holds_total for trial in trials)} of {len(trials)}"
    return [str(len(trials)), *errors, f"{held.sum():,} of {len(held):,}", totals]


def _rows(table: pd.DataFrame, labels: tuple[str, ...]) -> list[list[str]]:
    rows = []
    for row in table.to_dict("records"):
        median, lower, upper = estimate(row["median"], row["lower"], row["upper"])
        rows.append([cell_text(tuple(row[name] for name in labels)), median, f"{lower} to {upper}"])
    return rows
