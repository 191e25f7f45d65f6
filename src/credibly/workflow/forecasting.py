"""Forecast the series in a file."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from credibly.forecasting.forecast import forecast
from credibly.tables.names import renamed_like
from credibly.tables.reading import ReadOptions, find_column, read
from credibly.workflow.reading import read_whole
from credibly.workflow.remarks import Remarks


def forecast_file(
    path: str,
    options: ReadOptions,
    remarks: Remarks,
    target: str,
    time: str,
    by: Sequence[str],
    future: str | None,
    **arguments: Any,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The forecast, and the data that it came from."""
    inputs = [] if future is None else list(read(future, replace(options, used=())).frame.columns)
    options = replace(options, used=[target, time, *by, *inputs], groups=by)
    past, ahead = read_whole(path, options, remarks), None
    target, time, *by = (find_column(name, past.frame.columns) for name in (target, time, *by))
    if future is not None:  # it is read as the data were, since a few dates may not show how
        ahead = read_whole(future, replace(options, sheet=None), remarks, past.format).frame
        ahead = ahead.set_axis(renamed_like(ahead.columns, past.frame.columns), axis=1)
    return forecast(past.frame, target, time, by=by, future=ahead, **arguments), past.frame
