"""Plots of what a model predicts, with the other columns held at typical values."""

from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from scipy.special import entr

from credibly.errors import DataError
from credibly.model.parameters import LOG
from credibly.posterior.classes import ClassPredictive
from credibly.posterior.fit import fit_of
from credibly.posterior.predictive import Predictive
from credibly.questions.contrasts import Varied, varied_column
from credibly.reporting.grids import percent
from credibly.reporting.plots.style import (
    INK,
    MAIN,
    PALETTE,
    axes,
    label,
    label_dates,
    label_levels,
    legend,
)
from credibly.reporting.plots.typical import TypicalRow, common_levels, plotted_range
from credibly.tables.cells import level_text
from credibly.tables.columns import CategoryColumn, NumberColumn
from credibly.tables.decode import cells_of
from credibly.tables.training import Labelled
from credibly.words import class_name

POINTS, GRID, SHOWN_ROWS = 60, 70, 300


def bands(
    model: Any,
    X: Any,
    column: Any = 0,
    y: Any = None,
    *,
    level: float = 0.9,
    span: tuple[float, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Predictions along one column, with the others at their median or commonest value.

    The inner band is the model's doubt about the expected value, and the outer one adds the noise.
    A classifier shows each class's probability with its band.

    Args:
        model: A fitted estimator.
        X: Rows that give the typical values.
        column: The column's name or position.
        y: Their targets, to show as dots. Each is moved by what its other columns add. A
            censored one is a triangle that points to where the target lies.
        level: The probability inside each band.
        span: The ends of a numeric axis; left out, those of the training rows.
        ax: Where to draw; a new figure if left out.
    """
    typical, ax = TypicalRow.of(model, X), axes(ax)
    varied = varied_column(typical.fit.encoding, column)
    values, places, at_rows = _axis(typical, varied, span)
    rows = typical.along((varied, values))
    joined = isinstance(varied, NumberColumn) and varied.kind != "boolean"

    def band(lower: np.ndarray, upper: np.ndarray, colour: str, alpha: float) -> Any:
        if joined:
            return ax.fill_between(places, lower, upper, color=colour, alpha=alpha, linewidth=0)
        return ax.bar(
            places, upper - lower, 0.05 * (len(places) + 3), lower, color=colour, alpha=alpha
        )

    def line(heights: np.ndarray, colour: str) -> Any:
        return ax.plot(places, heights, "-" if joined else "o", color=colour, linewidth=1.8)[0]

    target = typical.fit.target
    ax.use_sticky_edges = joined
    if typical.fit.spec.classify:
        classes = np.asarray(target.classes)  # in the model's own order, unlike `classes_`
        chances = ClassPredictive(typical.fit.predictive(rows), classes)
        mean, (lower, upper) = chances.mean(), chances.mean_interval(level)
        likeliest = np.argsort(-mean.max(axis=0))[: len(PALETTE)].tolist()
        shown, lines = [1] if len(classes) == 2 else sorted(likeliest), []
        for index, colour in zip(shown, PALETTE, strict=False):
            band(lower[:, index], upper[:, index], colour, 0.25 if len(shown) < 4 else 0.1)
            lines.append(line(mean[:, index], colour))
        legend(ax, lines, [class_name(target.name, level_text(classes[k])) for k in shown])
        ax.set(ylabel="probability", ylim=(-0.02, 1.02))
    else:
        predicted: Predictive = model.predict_dist(rows)
        outer = band(*predicted.interval(level), MAIN, 0.15)
        inner = band(*predicted.mean_interval(level), MAIN, 0.35)
        line(predicted.mean(), MAIN)
        legend(ax, [inner, outer], [f"average ({percent(level)})", f"a new row ({percent(level)})"])
        ax.set_ylabel(label(target.name))
        if y is not None:
            _adjusted_rows(
                ax, typical, Labelled.of(X, y), at_rows, places, predicted.mean(), joined
            )
    label_axis(ax, varied, values)
    return ax


def decision_surface(
    model: Any,
    X: Any,
    columns: tuple[Any, Any] = (0, 1),
    y: Any = None,
    *,
    uncertainty: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """A classifier over two numeric columns, with the others at typical values.

    The colour is that of the likeliest class, and fades as its probability does. Dashed lines
    enclose where the model is not 90% sure which class is likeliest.

    Args:
        model: A fitted classifier.
        X: Rows that give the typical values.
        columns: The two columns' names or positions.
        y: Their classes, to show as dots.
        uncertainty: Shade by mutual information instead: the doubt that more rows would remove.
        ax: Where to draw; a new figure if left out.
    """
    if not fit_of(model).spec.classify:
        raise ValueError("A decision surface is a classifier's. For a regressor, use bands.")
    typical, ax = TypicalRow.of(model, X), axes(ax)
    named = [varied_column(typical.fit.encoding, key) for key in columns]
    pair = [column for column in named if isinstance(column, NumberColumn)]
    if len(pair) != 2 or pair[0] is pair[1]:
        raise DataError(f"columns must name two different numeric columns; got {columns!r}.")
    ticks = [c.low + (c.high - c.low) * np.linspace(-0.15, 1.15, GRID) for c in pair]
    rows = typical.along(*zip(pair, (grid.ravel() for grid in np.meshgrid(*ticks)), strict=True))

    def measured(block: Any, _: slice) -> np.ndarray:
        mean, each = block.mean(), block.probabilities
        agreeing = (each.argmax(axis=1) == mean.argmax(axis=1)[:, None]) @ block.shares
        doubt = entr(mean).sum(axis=1) - entr(each).sum(axis=1) @ block.shares
        return np.column_stack([agreeing, doubt, mean.max(axis=1), mean.argmax(axis=1)])

    agreeing, doubt, top, best = typical.fit.predictive(rows).map(measured).T.reshape(4, GRID, GRID)
    classes = np.asarray(typical.fit.target.classes)
    colours = np.array([to_rgb(PALETTE[k % len(PALETTE)]) for k in range(len(classes))])
    extent = (ticks[0][0], ticks[0][-1], ticks[1][0], ticks[1][-1])
    frame: dict[str, Any] = {"origin": "lower", "aspect": "auto", "interpolation": "bilinear"}
    if uncertainty:
        image = ax.imshow(doubt, "Purples", vmin=0, extent=extent, **frame)
        ax.figure.colorbar(image, ax=ax, label="mutual information (nats)")
    else:
        strength = 0.55 * (top - 1 / len(classes)) / (1 - 1 / len(classes))
        ax.imshow(1 - strength[..., None] * (1 - colours[best.astype(int)]), extent=extent, **frame)
    if agreeing.min() < 0.9 < agreeing.max():
        ax.contour(*ticks, agreeing, [0.9], colors=INK, linewidths=0.7, linestyles="dashed")
    if y is not None:
        shown = typical.fit.with_targets(Labelled.of(X, y).take(typical.rows[:SHOWN_ROWS])).y
        across, up = (typical.numbers(column)[:SHOWN_ROWS] for column in pair)
        size = 18 if len(up) > 30 else 60
        ax.scatter(across, up, size, colours[shown], edgecolors="white", linewidths=0.5)
    dots = [Line2D([], [], marker="o", linestyle="", color=rgb) for rgb in colours[: len(PALETTE)]]
    legend(ax, dots, [level_text(name) for name in classes[: len(PALETTE)]])
    ax.set(xlabel=label(pair[0].name), ylabel=label(pair[1].name), xlim=extent[:2], ylim=extent[2:])
    return ax


def _axis(
    typical: TypicalRow, column: Varied, span: tuple[float, float] | None
) -> tuple[Any, np.ndarray, np.ndarray]:
    """The column's values along the axis, their places, and the places of the typical's rows."""
    if isinstance(column, CategoryColumn):
        levels = [level for level in column.levels if level in common_levels(column)]
        at_rows = typical.level_indices(column, levels)
        return levels, np.arange(len(levels)), np.where(at_rows < 0, np.nan, at_rows)
    numbers, points = typical.numbers(column), 2 if column.kind == "boolean" else POINTS
    values = np.linspace(*(span or plotted_range(column, numbers)), points)
    return values, values, numbers


def label_axis(ax: Axes, column: Varied, values: Any) -> None:
    ax.set_xlabel(label(column.name))
    if isinstance(column, CategoryColumn):
        label_levels(ax, column.name, values)
    elif column.kind == "boolean":
        label_levels(ax, column.name, ["false", "true"])
    elif column.kind == "date" and dates.date2num(cells_of(column, np.zeros(1)))[0] == 0:
        label_dates(ax)


def _adjusted_rows(
    ax: Axes,
    typical: TypicalRow,
    labelled: Labelled,
    at_rows: np.ndarray,
    places: np.ndarray,
    curve: np.ndarray,
    joined: bool,
) -> None:
    fit, across = typical.fit, at_rows[:SHOWN_ROWS]
    data = fit.with_targets(labelled.take(typical.rows[:SHOWN_ROWS]))
    expected = fit.posterior.mean(data.rows, fit.spec.n_jobs)
    on_curve = np.interp(across, places, curve)
    if typical.frame.shape[1] == 1:
        heights = data.y
    elif fit.family.link is LOG:
        heights = data.y * on_curve / expected
    else:
        heights = data.y - expected + on_curve
    if not joined:
        across = across + np.random.default_rng(0).uniform(-0.12, 0.12, len(across))
    look: dict[str, Any] = {"alpha": 0.4 if len(across) > 60 else 0.9, "linewidths": 0}
    for side in np.unique(data.rows.censoring):  # a censored row points to where its target lies
        rows, marker = data.rows.censoring == side, {0: "o", 1: "^", -1: "v"}[side]
        ax.scatter(across[rows], heights[rows], 16 if side else 9, INK, marker=marker, **look)
