"""What the plots share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from credibly.words import printable

MAIN, SECOND, MUTED, INK = "#1f5f8b", "#c8553d", "#8a949e", "#22303c"
PALETTE = (MAIN, SECOND, "#3a8a5f", "#8a5fa8", "#c79a1e", "#3aa0b0", "#a8577e", "#6b7280")
LONGEST_LABEL = 34


def axes(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def label(text: object, longest: int = LONGEST_LABEL) -> str:
    """A user's text, such that Matplotlib shows it as it is, or its two ends if it is long."""
    shown = printable(text)
    if len(shown) > longest:
        shown = f"{shown[: longest // 2]}…{shown[1 - longest // 2 :]}"
    return shown.replace("$", r"\$")


def legend(ax: Axes, handles: Sequence[Any], names: Sequence[object]) -> None:
    """Above the axes, where it hides nothing."""
    # The space keeps a name that starts with an underscore from being skipped.
    names = [f" {label(name)}" for name in names]
    place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0.2}
    spacing: dict[str, Any] = {"handlelength": 1.2, "handletextpad": 0.2, "columnspacing": 1}
    columns = 3 if max(map(len, names)) < 18 else 2
    ax.legend(handles, names, ncols=columns, frameon=False, fontsize="small", **place, **spacing)


def intervals(
    ax: Axes,
    names: Sequence[object],
    mean: Any,
    lower: Any,
    upper: Any,
    longest: int = LONGEST_LABEL,
    none: float = 0.0,
) -> Axes:
    """A dot and a line for each name, from the top down; grey where the line crosses `none`."""
    places = -np.arange(len(names))
    colours = np.where(
        (np.asarray(lower) < none) & (np.asarray(upper) > none), MUTED, MAIN
    ).tolist()
    ax.axvline(none, color=INK, linewidth=0.7)
    ax.hlines(places, lower, upper, colors=colours, linewidth=2)
    ax.scatter(mean, places, c=colours, s=24, zorder=3)
    ax.set_yticks(places, [label(name, longest) for name in names])
    ax.set_ylim(-len(names) + 0.4, 0.6)
    ax.spines["left"].set_visible(False)
    ax.tick_params(axis="y", length=0)
    ax.locator_params(axis="x", nbins=4)
    return ax


def dots(ax: Axes, places: Any, table: pd.DataFrame, index: int, count: int, style: str) -> Line2D:
    """The means of a `table` with their intervals, as one of `count` sets side by side."""
    beside, colour = places + 0.5 * (index - (count - 1) / 2) / count, PALETTE[index % len(PALETTE)]
    ax.vlines(beside, table["lower"], table["upper"], color=colour, alpha=0.5, linewidth=3)
    return ax.plot(beside, table["mean"], style, color=colour)[0]


def label_dates(ax: Axes) -> None:
    locator = dates.AutoDateLocator(minticks=3, maxticks=7)
    ax.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))


def label_levels(ax: Axes, name: str, levels: list[str]) -> None:
    names = [label(level, 16) for level in levels]
    slant: dict[str, Any] = {"rotation": 35, "ha": "right"} if len("".join(names)) > 36 else {}
    ax.set_xticks(range(len(names)), names, **slant)
    ax.set(xlabel=label(name), xlim=(-0.6, len(names) - 0.4))
