"""Survival curves, over Kaplan–Meier's steps."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from credibly.assess.survival import FollowUp
from credibly.errors import DataError
from credibly.posterior.blocks import tails
from credibly.posterior.fit import Fit, fit_of
from credibly.questions.contrasts import value_for, varied_column
from credibly.questions.scenarios import with_values
from credibly.reporting.plots.style import INK, PALETTE, axes, label, legend
from credibly.tables.cells import as_levels, declared_levels, sorted_places
from credibly.tables.survey import position_of
from credibly.tables.training import Labelled

MOST_CURVES, ROWS, DRAWS, TIMES, STEPS = 6, 300, 300, 40, 400


def survival(
    model: Any,
    X: Any,
    by: Any = None,
    y: Any = None,
    *,
    of: Any = None,
    until: float | None = None,
    level: float = 0.9,
    sample_weight: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The model's average survival curve with its band, Kaplan–Meier's, and the numbers at risk.

    Args:
        model: One of times until an event.
        X: The rows, with their events; and their times, if a formula names those.
        by: A column of few values. The rows of each get a curve, which should follow their steps.
        y: The times, if X lacks them.
        of: In place of `by`: all rows are set to each of its values, so the curves are adjusted.
        until: Where the curves end; left out, at the model's horizon.
        level: The probability inside each band.
        sample_weight: How much each row counts, or the name of a column that says so.
        ax: Where to draw; a new figure if left out.
    """
    if by is not None and of is not None:
        raise ValueError("Give by or of, and not both.")
    if until == np.inf:
        raise ValueError("until must be finite for a plot.")
    fit = fit_of(model)
    labelled = fit.kept(fit.spec.labelled(X, y, sample_weight))
    return curves(
        fit.within(until), labelled, of if by is None else by, of is not None, level, ax=ax
    )


def curves(
    fit: Fit,
    labelled: Labelled,
    column: Any,
    is_adjusted: bool,
    level: float,
    steps: int = STEPS,
    ax: Axes | None = None,
) -> Axes:
    """Kaplan–Meier's curve is drawn at so many even `steps`."""
    fit = fit.for_effects
    if (horizon := fit.family.horizon) is None:
        raise DataError("This model is not of a time until an event. Fit it with event (--event).")
    ax, data, few = axes(ax), fit.with_targets(labelled), fit.posterior.with_few_draws(DRAWS)
    follow_up, groups, lines = FollowUp.of(data), _groups(labelled, column), []
    times = horizon.origin + (horizon.until - horizon.origin) * np.linspace(0, 1, TIMES) ** 1.5
    grid = np.linspace(horizon.origin, horizon.until, steps)
    ax.set(xlim=(horizon.origin, horizon.until), ylim=(0, 1.02))
    ax.locator_params(axis="x", nbins=5)
    ticks = np.array([tick for tick in ax.get_xticks() if horizon.origin <= tick <= horizon.until])
    at_risk_times = np.append(np.nextafter(ticks[0], np.inf), ticks[1:])  # the first after entry
    for place, ((name, members), colour) in enumerate(zip(groups.items(), PALETTE, strict=False)):
        averaged = np.random.default_rng(0).permutation(len(data.y) if is_adjusted else members)
        averaged = averaged[:ROWS] if len(averaged) > 4 * ROWS else averaged
        rows, weights = data.rows.take(averaged), follow_up.weights[averaged]
        if is_adjusted:
            varied = varied_column(fit.encoding, column)
            value = value_for(varied, name, fit.posterior.reference_levels().get(varied.name))
            rows = with_values(fit.encoding, rows, {varied.name: value})
        mixture, shares = few.predictive(rows), weights / weights.sum()
        draws = [shares @ horizon.lasting(mixture.family, t, mixture.params) for t in times]
        lower, upper = np.quantile(draws, tails(level), axis=1)
        ax.fill_between(times, lower, upper, color=colour, alpha=0.15, lw=0)
        lines += ax.plot(times, np.mean(draws, axis=1), color=colour, linewidth=1.8)
        followed = follow_up.take(members)
        lasting = followed.kaplan_meier(grid)[0]
        ax.step(grid, lasting / max(lasting[0], 1e-300), color=colour, linewidth=0.7, where="post")
        counts = followed._replace(weights=data.copies[members]).at_risk(at_risk_times)
        for tick, count in zip(ticks, counts, strict=True):
            _below(ax, f"{count:,.0f}", tick, place + 1, colour)
    _below(ax, "at risk", ticks[0], 0, INK)
    if column is not None:
        legend(ax, lines, [f"{column} = {name}" for name in groups])
    ax.set(xlabel=label(fit.target.name), ylabel="share without the event")
    ax.yaxis.set_major_formatter(lambda share, _: f"{share:.0%}")
    return ax


def _groups(labelled: Labelled, column: Any) -> dict[str, np.ndarray]:
    if column is None:
        return {"": np.arange(len(labelled))}
    cells = labelled.inputs.column(position_of(column, labelled.inputs, "by"))
    codes, texts = as_levels(cells, str(column))
    if len(texts) > MOST_CURVES:
        raise DataError(
            f"{column!r} has {len(texts):,} values, and {MOST_CURVES} can have a curve."
        )
    order = sorted_places(texts, declared_levels(cells))
    return {texts[code]: np.flatnonzero(codes == code) for code in order}


def _below(ax: Axes, text: str, time: float, line: int, colour: str) -> None:
    place: dict[str, Any] = {"xycoords": ax.get_xaxis_transform(), "textcoords": "offset points"}
    ax.annotate(
        text, (time, 0), (0, -38 - 11 * line), **place, ha="center", color=colour, size="small"
    )
