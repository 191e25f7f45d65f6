"""Forecast the series in a file."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from credibly.forecasting.forecast import forecast
from credibly.runtime import progress
from credibly.tables.names import renamed_like
from credibly.tables.reading import ReadOptions, find_column, read
from credibly.workflow.new_rows import numbered


class Forecasted(NamedTuple):
    table: pd.DataFrame
    data: pd.DataFrame
    notes: list[str]
    warnings: list[str]


def forecast_file(
    path: str,
    options: ReadOptions,
    target: str,
    time: str,
    by: Sequence[str],
    future: str | None,
    **more: Any,
) -> Forecasted:
    """The future's file is read as that of the data was, since a few dates may not show how."""
    progress("Reading")
    inputs = [] if future is None else list(read(future, replace(options, used=())).frame.columns)
    options = replace(options, used=[target, time, *by, *inputs], groups=by)
    (data,) = numbered([read(path, options)])
    target, time, *by = (find_column(name, data.frame.columns) for name in (target, time, *by))
    notes, warnings, known = list(data.notes), list(data.warnings), None
    if future is not None:
        (ahead,) = numbered([read(future, replace(options, sheet=None), like=data.format)])
        known = ahead.frame.set_axis(renamed_like(ahead.frame.columns, data.frame.columns), axis=1)
        warnings += ahead.warnings
    found = forecast(data.frame, target, time, by=by, future=known, **more)
    return Forecasted(found, data.frame, notes, warnings)
