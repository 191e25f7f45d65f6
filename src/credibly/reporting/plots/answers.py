"""Plots of effects and means, of the reasons for a prediction, and of how groups differ."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from credibly.posterior.fit import fit_of
from credibly.posterior.steps import fit_to_ask
from credibly.questions.contrasts import Varied, value_text, varied_column
from credibly.questions.effects import effects as average_effects
from credibly.questions.explanations import explain, likeliest_class
from credibly.questions.means import means as marginal_means
from credibly.questions.question import Question, raised
from credibly.questions.scenarios import numbers_of
from credibly.reporting.grids import percent
from credibly.reporting.plots.predictions import label_axis
from credibly.reporting.plots.style import (
    PALETTE,
    axes,
    dots,
    intervals,
    label,
    label_levels,
    legend,
)
from credibly.reporting.plots.typical import plotted_range
from credibly.tables.cells import level_text
from credibly.tables.columns import NumberColumn
from credibly.tables.frames import as_inputs
from credibly.tables.pairing import collected
from credibly.words import cell_text, class_name, listed, number

POINTS, MOST_LEVELS = 25, 12  # along a number, and of a category
LONGEST_LABEL = 48


def effects(
    model: Any,
    X: Any = None,
    of: Any = None,
    *,
    by: Any = None,
    at: Mapping[Any, Any] | None = None,
    level: float = 0.9,
    sample_weight: Any = None,
    most: int = 20,
    ax: Axes | None = None,
    **contrast: Any,
) -> Axes:
    """Effects with their intervals; or for one number, the average prediction as it varies.

    Args:
        model: A fitted estimator, or a table from `credibly.effects`.
        X: The rows to average over.
        of: A column, or a list. A number that stands alone is drawn as a curve with its band, one
            for each value of `by`, unless `step`, `between` or `ratio` is given.
        by: As in `credibly.effects`, and so are `at`, `level` and `sample_weight`.
        most: Show no more than this many effects, the clearest.
        ax: Where to draw; a new figure if left out.
        contrast: `step`, `between`, `ratio`, `corrected`, `pairs` and the like.
    """
    if isinstance(model, pd.DataFrame):
        return _contrasts(model, most, axes(ax))
    if X is None:
        raise TypeError("Give X, the rows to average over, or a table from credibly.effects.")
    if (
        of is not None
        and not pd.api.types.is_list_like(of)
        and contrast.keys() <= {"corrected", "groups", "until", "measure"}
    ):
        X, _, weights = collected(X, None, sample_weight)
        fit = fit_to_ask(model, inputs := as_inputs(X))
        question = Question(fit, inputs, by, at, False, level, weights, **contrast)
        if not question.contrasts(of)[0].values:
            of_fit = [message.text for message in fit.outcome.diagnostics.on_effects]
            raised([*of_fit, *question.cautions])
            return averages(question, varied_column(question.fit.encoding, of), ax=ax)
    shared: dict[str, Any] = {"by": by, "at": at, "level": level, "sample_weight": sample_weight}
    return _contrasts(average_effects(model, X, of, **shared, **contrast), most, axes(ax))


def means(
    model: Any, X: Any = None, of: Any = None, *, ax: Axes | None = None, **question: Any
) -> Axes:
    """Each mean with its interval: along the values of `by` if there is one, as for visits.

    Args:
        model: A fitted estimator, or a table from `credibly.means`.
        X: The rows to average over.
        of: As in `credibly.means`, and so are any other arguments.
        ax: Where to draw; a new figure if left out.
    """
    if X is None and not isinstance(model, pd.DataFrame):
        raise TypeError("Give X, the rows to average over, or a table from credibly.means.")
    table = model if isinstance(model, pd.DataFrame) else marginal_means(model, X, of, **question)
    texts = table[[name for name in ("value", "class", "by") if name in table]].map(cell_text)
    if table["column"].nunique() > 1:
        texts["value"] = table["column"] + " = " + texts["value"]
    along = "by" if "by" in table else "value"
    apart = [name for name in texts if name != along and texts[name].nunique() > 1]
    places = list(dict.fromkeys(texts[along]))
    curves = dict(iter(texts.groupby(apart, sort=False))) if apart else {("",): texts}
    ax, lines, style = axes(ax), [], "o-" if along == "by" and apart else "o"
    for index, curve in enumerate(curves.values()):
        at = curve[along].map(places.index)
        lines.append(dots(ax, at, table.loc[curve.index], index, len(curves), style))
    if apart:
        legend(ax, lines, [", ".join(map(str, key)) for key in curves])
    is_overall = along == "value" and table["column"].isna().all()
    name = table["column"].iloc[0] if along == "value" and table["column"].nunique() == 1 else ""
    label_levels(ax, name, ["all the rows"] if is_overall else places)
    what = "probability" if "class" in table else "mean"
    ax.set_ylabel(f"{what}, with its {percent(table.attrs.get('level', 0.9))} interval")
    return ax


def averages(question: Question, column: Varied, ax: Axes | None = None) -> Axes:
    """The average prediction along a number, or at each level, for each group and class."""
    ax, target, contrasts = axes(ax), question.fit.target, question.contrasts(column.name)
    values: list[Any] = list(dict.fromkeys(v for c in contrasts for v in c.values or ()))
    values = values[:MOST_LEVELS]
    places = np.arange(len(values)) * 1.0
    if joined := not values:
        assert isinstance(column, NumberColumn)
        numbers = numbers_of(question.fit.encoding, question.population.rows, column.name)
        places = np.linspace(*plotted_range(column, numbers), POINTS)
        values = list(places := np.unique(places.round()) if contrasts[0].is_default else places)
    curves = list(question.curve(column, values).groupby(["by", "class"], sort=False, dropna=False))
    lines, names, alone = [], [], len(question.population.outcomes) == 1
    for index, ((group, outcome), curve) in enumerate(curves):
        if joined:
            colour, alpha = PALETTE[index % len(PALETTE)], 0.22 if len(curves) < 4 else 0.08
            ax.fill_between(places, curve["lower"], curve["upper"], color=colour, alpha=alpha, lw=0)
            lines += ax.plot(places, curve["mean"], color=colour, linewidth=1.8)
        else:
            lines.append(dots(ax, places, curve, index, len(curves), "o"))
        parts = [f"{', '.join(question.by)} = {group}"] if question.by else []
        names.append(", ".join(parts if alone else [*parts, level_text(outcome)]))
    if 1 < len(curves) <= len(PALETTE):
        legend(ax, lines, names)
    if joined:
        label_axis(ax, column, values)
    else:
        label_levels(ax, column.name, [value_text(column, value) for value in values])
    family, what = question.fit.family, f"average {target.name}"
    if family.is_restricted:
        what = family.horizon.in_words(target.name)
    elif target.classes is not None:
        which = class_name(target.name, level_text(target.classes[-1])) if alone else target.name
        what = f"chance of {which}"
        ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    ax.set_ylabel(label(what, LONGEST_LABEL))
    return ax


def explanation(
    model: Any,
    X: Any = None,
    row: int | None = None,
    *,
    level: float = 0.9,
    most: int = 15,
    ax: Axes | None = None,
) -> Axes:
    """Each column's contribution to one row's prediction, the largest first.

    Args:
        model: A fitted estimator, or a table from `credibly.explain`.
        X: The table, whose rows are the background.
        row: The row's position, from 0. Left out, the first.
        level: The probability inside each interval.
        most: Show no more than this many columns.
        ax: Where to draw; a new figure if left out.
    """
    table = model if isinstance(model, pd.DataFrame) else explain(model, X, row or 0, level)
    rows = table["row"].unique().tolist()
    if row is not None and row not in rows:
        raise ValueError(f"row must be one of {listed(rows)}; got {row!r}.")
    table, baseline, best = likeliest_class(
        table[table["row"] == (rows[0] if row is None else row)]
    )
    what = "prediction" if best is None else f"chance of {best}"
    ends = f"from {number(baseline)} on average to {number(baseline + table['mean'].sum())}"
    table = table[table["mean"] != 0].sort_values("mean", key=abs, ascending=False)[:most]
    names = [f"{c} = {cell_text(v)}" for c, v in zip(table["column"], table["value"], strict=True)]
    ax = intervals(axes(ax), names, table["mean"], table["lower"], table["upper"], LONGEST_LABEL)
    ax.set_xlabel(f"contribution to the {label(what)},\n{ends}")
    return ax


def groups(
    model: Any,
    name: str | None = None,
    term: str | None = None,
    *,
    level: float = 0.9,
    most: int = 40,
    ax: Axes | None = None,
) -> Axes:
    """How far each group lies from the population, in order, with its interval.

    Args:
        model: A fitted estimator with groups, or a table from its `group_effects`.
        name: The grouping; it can be left out if there is only one.
        term: "intercept", or a column whose slope varies. Left out, the first.
        level: The probability inside each interval.
        most: Show no more than this many groups, evenly from the lowest to the highest.
        ax: Where to draw; a new figure if left out.
    """
    given = isinstance(model, pd.DataFrame)
    table = model if given else fit_of(model).grouped.group_effects(name, level)
    terms = table["term"].unique().tolist()
    if (term := terms[0] if term is None else term) not in terms:
        raise ValueError(f"term must be one of {listed(terms)}; got {term!r}.")
    table = table[table["term"] == term].sort_values("mean", ascending=False)
    table = table.iloc[np.unique(np.linspace(0, len(table) - 1, most).round().astype(int))]
    names = table["class"] + ": " + table["level"] if "class" in table else table["level"]
    ax = intervals(axes(ax), names.tolist(), table["mean"], table["lower"], table["upper"])
    what = "intercept" if term == "intercept" else f"slope on {label(term)}"
    ax.set_xlabel(f"{what}, less the population's")
    ax.tick_params(axis="y", labelsize="small" if len(table) <= 20 else "x-small")
    return ax


def _contrasts(table: pd.DataFrame, most: int, ax: Axes) -> Axes:
    ratio = bool(table.attrs.get("ratio"))
    clarity = ((table["mean"] - ratio).abs() / table["sd"]).fillna(0).to_numpy()
    shown = table.iloc[sorted(np.argsort(-clarity, kind="stable")[:most])]
    names = shown["column"] + ": " + shown["contrast"]
    for key in (key for key in ("by", "class") if key in shown and table[key].nunique() > 1):
        names = names + ", " + shown[key].map(cell_text)
    figures = shown["mean"], shown["lower"], shown["upper"]
    intervals(ax, names.tolist(), *figures, LONGEST_LABEL, float(ratio))
    what, level = "ratio of" if ratio else "change in", percent(table.attrs.get("level", 0.9))
    ax.set_xlabel(f"{what} the average prediction, with its {level} interval")
    return ax
