"""Plots of how well models predict."""

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from scipy.special import betaincinv

from credibly.assess.calibration import Check
from credibly.reporting.plots.style import INK, MAIN, MUTED, axes, intervals, legend


def calibration(check: Check, *, ax: Axes | None = None) -> Axes:
    """What was stated against what happened: interval coverage, or a reliability curve.

    Args:
        check: From `check`, or Auto's `held_out_`.
        ax: Where to draw; a new figure if left out.
    """
    if not isinstance(check, Check):
        raise TypeError(f"Expected the result of check(model, X, y); got {type(check).__name__}.")
    ax = axes(ax)
    luck: Artist
    (perfect,) = ax.plot([0, 1], [0, 1], color=INK, linewidth=0.7, linestyle="dashed")
    if len(check.pit):
        stated = np.linspace(0, 1, 41)
        held = np.searchsorted(np.sort(np.abs(2 * check.pit - 1)), stated, "right") / len(check.pit)
        margin = 1.96 * np.sqrt(stated * (1 - stated) / len(check.pit))
        luck = ax.fill_between(
            stated, stated - margin, stated + margin, color=MUTED, alpha=0.3, lw=0
        )
        (curve,) = ax.plot(stated, held, color=MAIN, linewidth=1.8)
        ax.set(xlabel="stated level of the interval", ylabel="rows inside it")
    else:
        stated, seen, rows = check.reliability.to_numpy().T
        ends = [betaincinv(seen * rows + 0.5, (1 - seen) * rows + 0.5, q) for q in (0.025, 0.975)]
        luck = ax.vlines(stated, *ends, color=MUTED, linewidth=1.5)
        (curve,) = ax.plot(stated, seen, "o-", color=MAIN, linewidth=1.2, markersize=4)
        ax.set(xlabel="stated probability", ylabel="how often it came true")
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    legend(ax, [curve, perfect, luck], ["observed", "perfect", "chance (95%)"])
    return ax


def comparison(table: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Each model's held-out score less the best one's, with two standard errors either side.

    Args:
        table: From `compare`.
        ax: Where to draw; a new figure if left out.
    """
    gap, margin = table["elpd_diff"], 2 * table["diff_se"]
    ax = intervals(axes(ax), table.index.tolist(), gap, gap - margin, gap + margin)
    ax.set_xlabel("held-out log score, less the best model's")
    return ax
