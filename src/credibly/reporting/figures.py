"""The report's figures, as SVG that the page carries inside itself."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from credibly.assess.held_out import HeldOut
from credibly.reporting.associations import Association
from credibly.reporting.plots.predictions import bands, decision_surface
from credibly.reporting.plots.scores import calibration
from credibly.reporting.plots.style import INK
from credibly.reporting.what_if import Probe
from credibly.runtime import progress
from credibly.tables.columns import NumberColumn

WIDTH, HEIGHT = 4.2, 3.1  # inches: narrow enough to read on a phone
MOST_CURVES = 4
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
    captioned: bool  # whether that is shown, or only read aloud


def calibration_picture(held_out: HeldOut) -> Picture:
    caption = (
        "Stated against observed, on held-out rows. An honest model follows the dashed line, "
        "within chance."
    )
    return _picture(partial(calibration, held_out.check), caption)


def prediction_pictures(
    probe: Probe, found: list[Association], y: Any, level: float
) -> Iterator[Picture]:
    """`y` holds the targets of the probe's rows."""
    model, X = probe.model, probe.frame
    told = [own for own in found if own.told]
    columns = list({own.column.name: own.column for own in told or found}.values())
    numbers = [c.name for c in columns if isinstance(c, NumberColumn) and c.kind == "number"]
    surface = probe.fit.spec.classify and len(numbers) > 1
    for column in columns[: MOST_CURVES - surface]:
        draw = partial(bands, model, X, column.name, y, level=level)
        yield _picture(draw, f"{probe.fit.target.name} against {column.name}", captioned=False)
    if surface:
        yield _picture(
            partial(decision_surface, model, X, (numbers[0], numbers[1]), y),
            "The likeliest class. Between the dashed lines, the model is unsure which that is.",
        )


def _picture(draw: Callable[..., Axes], caption: str, captioned: bool = True) -> Picture:
    progress("Drawing")
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure, stream = Figure((WIDTH, HEIGHT), layout="constrained"), io.BytesIO()
        draw(ax=figure.subplots())
        figure.savefig(stream, format="svg", facecolor="white", metadata={"Date": None})
    encoded = base64.b64encode(stream.getvalue()).decode()
    return Picture(f"data:image/svg+xml;base64,{encoded}", caption, captioned)
