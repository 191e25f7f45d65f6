"""Fan charts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from credibly.errors import DataError
from credibly.forecasting.forecast import Forecast, figures
from credibly.forecasting.frequency import times_of
from credibly.reporting.grids import percent
from credibly.reporting.plots.style import INK, MAIN, SECOND, axes, label, label_dates, legend
from credibly.words import cell_text, listed

PAST, FEWEST_PAST = 4, 30  # the steps that are shown: times the horizon, and at least
INNER = 0.5


def forecast(
    found: pd.DataFrame, data: Any = None, *, series: Any = None, ax: Axes | None = None
) -> Axes:
    """A fan chart: the median, the middle half, and the forecast's own interval.

    Args:
        found: What `cr.forecast` gave.
        data: The table, to show the latest values, and any that have come since.
        series: With `by`, the value that names the series, or a tuple of them; left out, the first.
        ax: Where to draw; a new figure if left out.
    """
    whole = Forecast.of(found)
    place = 0 if series is None else whole.place(series if isinstance(series, tuple) else (series,))
    if place is None:
        names = listed([cell_text(key) for key in whole.keys])
        raise DataError(f"There is no series {series!r}. The forecast has {names}.")
    past = None if data is None else whole.series_in(data).get(place)
    return fan_chart(whole, place, None if past is None else past.values, ax)


def fan_chart(whole: Forecast, place: int, past: pd.Series | None, ax: Axes | None) -> Axes:
    ax, (steps, draws) = axes(ax), whole.of_series(place)
    steps = steps.set_axis(times_of(steps[whole.roles.time], whole.roles.time))
    outer, median = _fan(ax, steps)
    inner = _fan(ax, pd.DataFrame(figures(draws, INNER), steps.index))[0]
    if past is not None:
        origin = past.index.searchsorted(steps.index[0])
        _line(ax, past.iloc[max(origin - max(PAST * len(steps), FEWEST_PAST), 0) :], INK)
    inner.set_alpha(0.3)
    legend(ax, [median, inner, outer], ["median", f"{INNER:.0%}", percent(whole.level)])
    return _labelled(ax, whole, place, steps.index)


def backtest_chart(
    whole: Forecast, place: int, past: pd.Series, tests: Sequence[pd.DataFrame], ax: Axes
) -> Axes:
    """`tests` are the steps of each backtest."""
    ax, origin = axes(ax), past.index.searchsorted(tests[0].index[0])
    actual = _line(ax, past.iloc[max(origin - len(tests[0]), 0) :], INK)
    for steps in tests:
        band, naive = _fan(ax, steps)[0], _line(ax, steps["naive"], SECOND, ":")
    legend(ax, [actual, band, naive], ["what came", "forecast", "seasonal naive"])
    return _labelled(ax, whole, place, past.index)


def _fan(ax: Axes, steps: pd.DataFrame) -> tuple[Any, Any]:
    at, ends = _places(steps.index), (steps["lower"], steps["upper"])
    if len(steps) == 1:
        band: Any = ax.vlines(at, *ends, color=MAIN, alpha=0.18, linewidth=9)
    else:
        band = ax.fill_between(at, *ends, color=MAIN, alpha=0.18, linewidth=0)
    return band, _line(ax, steps["median"], MAIN)


def _line(ax: Axes, values: pd.Series, colour: str, style: str = "-") -> Any:
    style = style if len(values) > 1 else "o"
    return ax.plot(_places(values.index), values, style, color=colour, linewidth=1.2)[0]


def _places(times: pd.Index) -> np.ndarray:
    """Dates as their own clock shows them."""
    return (times.tz_localize(None) if isinstance(times, pd.DatetimeIndex) else times).to_numpy()


def _labelled(ax: Axes, whole: Forecast, place: int, times: pd.Index) -> Axes:
    if isinstance(times, pd.DatetimeIndex):
        label_dates(ax)
    name = ", ".join([whole.roles.target, *map(cell_text, whole.keys[place])])
    ax.set(xlabel=label(whole.roles.time), ylabel=label(name))
    return ax
