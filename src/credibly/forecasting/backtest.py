"""Forecasts from earlier origins, beside what came and the seasonal naive forecast."""

from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from credibly.errors import DataError
from credibly.forecasting.drawing import Drawn
from credibly.forecasting.forecast import Task, figures, run
from credibly.forecasting.frequency import Frequency
from credibly.forecasting.series import FEWEST_VALUES, KnownInputs, Series

ORIGINS = 4


class Backtest(NamedTuple):
    """A forecast that knew nothing past its origin, but for the inputs."""

    key: tuple[object, ...]
    steps: pd.DataFrame  # by time: the figures of a forecast, `actual` and `naive`
    holds_total: bool


def backtests(each: list[Series], time: str, horizon: int, level: float) -> list[Backtest]:
    """They follow each other up to a series' end, and each learns from half of it or more."""
    tasks, actuals = list[Task](), list[pd.Series]()
    for series in each:
        frequency, count = Frequency.of(series.times, time), len(series.y)
        least = max(FEWEST_VALUES, count // 2)
        length = max(min(horizon, (count - least) // 2), 1)
        for origin in range(count - length, least - 1, -length)[:ORIGINS][::-1]:
            before, after = slice(origin), slice(origin, origin + length)
            known = replace(frequency, times=series.times[before], ticks=frequency.ticks[before])
            with suppress(DataError):  # an input may have a value there for the first time
                inputs = KnownInputs.of(series.inputs.iloc[before], series.inputs.iloc[after])
                ahead = frequency.ticks[after]
                tasks.append(Task(series.key, known, series.y[before], inputs, ahead, origin))
                actuals.append(series.values.iloc[after])
    results = run(tasks, -1, "Testing on earlier times")
    return [_scored(*parts, level) for parts in zip(tasks, results, actuals, strict=True)]


def _scored(task: Task, result: Drawn, actual: pd.Series, level: float) -> Backtest:
    steps = pd.DataFrame(figures(result.draws, level), actual.index)
    total = figures(result.draws.sum(axis=1), level)
    steps = steps.assign(actual=actual, naive=_naive(task, result))
    return Backtest(task.key, steps, bool(total["lower"] <= actual.sum() <= total["upper"]))


def _naive(task: Task, result: Drawn) -> list[float]:
    """The latest value at the same place in the shortest cycle; or else the very last."""
    period = round(result.cycles[0].period) if result.cycles else 1
    latest = dict(zip((task.frequency.ticks % period).tolist(), task.y.tolist(), strict=True))
    return [latest.get(tick % period, task.y[-1]) for tick in task.ahead.tolist()]
