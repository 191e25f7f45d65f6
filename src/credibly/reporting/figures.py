"""The report's figures, as SVG that the page carries inside itself."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import matplotlib
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from credibly.assess.held_out import HeldOut
from credibly.posterior.fit import Fit
from credibly.questions.contrasts import varied_column
from credibly.reporting.findings import MOST_ROWS, Finding, question_of
from credibly.reporting.plots.answers import averages, groups
from credibly.reporting.plots.scores import calibration
from credibly.reporting.plots.style import INK, axes, intervals, label
from credibly.reporting.plots.survival import curves
from credibly.reporting.subgroups import cells_of, partners
from credibly.runtime import progress
from credibly.tables.columns import NumberColumn
from credibly.tables.training import Labelled
from credibly.words import counted

WIDTH, HEIGHT = 4.2, 3.1  # inches: narrow enough to read on a phone
MOST_CURVES, MOST_GROUPS, CURVE_ROWS, SURVIVAL_STEPS = 4, 20, 500, 41
STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # the browser's fonts then draw any script
    "svg.hashsalt": "credibly",
    "font.size": 9.5,
    "text.usetex": False,
    "text.parse_math": True,
    "axes.edgecolor": "#9aa3ac",
    "axes.formatter.useoffset": False,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), INK),
}


class Picture(NamedTuple):
    address: str  # a data: URL
    caption: str


def calibration_picture(held_out: HeldOut) -> Picture:
    caption = (
        "Stated against observed, on held-out rows. An honest model follows the dashed line, "
        "within chance."
    )
    return picture(partial(calibration, held_out.check), caption)


def average_pictures(
    fit: Fit, labelled: Labelled, leading: list[Finding], level: float
) -> Iterator[Picture]:
    """Of the leading columns and every smooth one, apart for a category that one interacts with."""
    smooth = fit.leader[1].posterior.smoothed()
    names = list(dict.fromkeys(finding.column for finding in leading))[:MOST_CURVES]
    for name in dict.fromkeys([*names, *smooth[: 2 * MOST_CURVES]]):
        column = varied_column(fit.encoding, name)
        others = partners(fit, labelled, name, MOST_CURVES)
        is_split = others and (isinstance(column, NumberColumn) or len(names) == 1)
        by = str(cells_of(fit, labelled, others[0]).name) if is_split else None
        caption = f"{fit.target.name} against {name}"
        if name in smooth:
            caption += ", as a curve that the data shape"
        is_curve = name in smooth or any(f.column == name and not f.values for f in leading)
        question = question_of(fit, labelled, level, by, CURVE_ROWS if is_curve else MOST_ROWS)
        yield picture(
            partial(averages, question, varied_column(question.fit.encoding, name)), caption
        )


def survival_pictures(
    fit: Fit, labelled: Labelled, leading: list[Finding], level: float
) -> list[Picture]:
    """By the first two leading columns of few values, or else of all the rows. Kaplan–Meier's curve
    is drawn at even steps, so that the page holds no row's time."""
    if fit.family.horizon is None or fit.has_steps:
        return []
    names = dict.fromkeys(finding.column for finding in leading if finding.values)
    few = [name for name in names if cells_of(fit, labelled, name).nunique() <= MOST_CURVES]
    return [
        picture(
            partial(curves, fit, labelled, name, False, level, SURVIVAL_STEPS),
            f"By {name}" if name else "All the rows",
        )
        for name in few[:2] or [None]  # type: ignore[list-item]
    ]


def forest_picture(means: pd.DataFrame, target: str) -> Picture:
    def draw(ax: Axes) -> Axes:
        intervals(axes(ax), means["by"].tolist(), means["mean"], means["lower"], means["upper"])
        ax.axhline(1.5 - len(means), color=INK, linewidth=0.4)
        ax.figure.set_figheight(1 + 0.24 * len(means))  # type: ignore[union-attr]
        ax.set_xlabel(label(target))
        return ax

    caption = "The model's estimate for each, drawn towards the others, and the pooled one"
    return picture(draw, caption, is_wide=True)


def group_pictures(fit: Fit, level: float) -> Iterator[tuple[str, list[Picture]]]:
    """For each grouping, a sentence, and a picture for each thing that varies."""
    for name in fit.posterior.groupings():
        table = fit.group_effects(name, level)
        count, terms = table["level"].nunique(), table["term"].unique().tolist()[:MOST_CURVES]
        kinds = {t: "level" if t == "intercept" else f"slope on {t}" for t in terms}
        draw = partial(groups, table, most=MOST_GROUPS)
        pictures = [picture(partial(draw, term=t), f"{name}: each one's {kinds[t]}") for t in terms]
        what = " and ".join(kinds.values())
        sentence = f"{name} has {counted(count, 'group')}, each with its own {what}."
        if count > MOST_GROUPS:
            sentence += f" {MOST_GROUPS} are shown, spread evenly from the highest to the lowest."
        yield sentence, pictures


def picture(draw: Callable[..., Axes], caption: str, is_wide: bool = False) -> Picture:
    progress("Drawing")
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure((2 * WIDTH if is_wide else WIDTH, HEIGHT), layout="constrained")
        stream = io.BytesIO()
        draw(ax=figure.subplots())
        figure.savefig(stream, format="svg", facecolor="white", metadata={"Date": None})
    encoded = base64.b64encode(stream.getvalue()).decode()
    return Picture(f"data:image/svg+xml;base64,{encoded}", caption)
