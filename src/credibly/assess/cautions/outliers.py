"""Whether a few cells decide an effect, as after a lost decimal point or in another unit.

A long tail is no fault: the correction allows for it. So a cell must lie beyond a wide gap.
"""

from collections.abc import Iterator

import numpy as np

from credibly.assess.cautions.case import Case
from credibly.posterior.diagnostics import Message
from credibly.posterior.linear.base import LinearPosterior
from credibly.words import counted, listed, shown

INPUT_GAP, RESIDUAL_GAP = 3.0, 4.0  # times as far from the median as the next value
MOST_SUSPECTS = 0.1  # of the rows
DECIDING = 3.0  # sds of the other rows' effect
FEWEST_ROWS, GLANCE, MOST_SHOWN = 15, 500, 3


def deciding_rows(case: Case) -> Message | None:
    """All suspects are left out at once, since they hide each other."""
    regression, target = case.regression, case.data.target
    if len(regression.residuals) < FEWEST_ROWS:
        return None
    names, values = list(case.numbers), np.array(list(case.numbers.values()))
    sides = {names[j]: side for j, side in _beyond_a_gap(values, INPUT_GAP)} if names else {}
    if target.classes is None:
        for _, side in _beyond_a_gap(regression.residuals.T, RESIDUAL_GAP):
            sides[target.name] = side
    if not sides:
        return None
    suspects = np.any(list(sides.values()), axis=0)
    others = regression.without(suspects)
    sandwich = others.sandwich(())
    if not sandwich.is_usable:
        return None
    change = sandwich.step - regression.totals.step
    shifts = np.abs(change) / np.sqrt(sandwich.robust[0].diagonal()).clip(1e-300)
    if not (columns := case.columns_of(shifts * (sandwich.inverse.scale > 0), DECIDING)):
        return None
    count = int(suspects.sum())
    text = (
        f"{counted(count, 'row')} {'decide' if count > 1 else 'decides'} the effect of "
        f"{listed(columns, 4)}{_figures(case, columns[0], change, count)}: "
        f"{_cells(case, suspects, sides)}. Check for a lost decimal point or another unit."
    )
    return Message("caution", "rows", text, tuple(columns))


def _beyond_a_gap(values: np.ndarray, gap: float) -> Iterator[tuple[int, np.ndarray]]:
    """Those of the (columns, rows) that have any: for each row, 1 or −1 if it lies so far above or
    below the others, and otherwise 0."""
    glance = np.sort(values[:, :: 1 + values.shape[1] // GLANCE], axis=1)
    middles = glance[:, glance.shape[1] // 2]
    usual = np.quantile(np.abs(glance - middles[:, None]), 0.85, axis=1)
    farthest = np.maximum(values.max(axis=1) - middles, middles - values.min(axis=1))
    for j in np.flatnonzero(farthest > gap * usual).tolist():
        distances = np.abs(values[j] - middles[j])
        ranked = -np.sort(-distances[distances > 0])
        ranked = ranked[: 1 + int(MOST_SUSPECTS * len(ranked))]
        for last in np.flatnonzero(ranked[:-1] > gap * ranked[1:])[-1:]:
            yield j, np.sign(values[j] - middles[j]) * (distances >= ranked[last])


def _figures(case: Case, name: str, change: np.ndarray, count: int) -> str:
    """Where the effect is one coefficient, in the target's units."""
    posterior, places = (
        case.fit.posterior,
        [j for j, sources in enumerate(case.sources) if name in sources],
    )
    is_plain = case.correction.spans_model and posterior.family.mean_is_eta and len(places) == 1
    if not (is_plain and isinstance(posterior, LinearPosterior)):
        return ""
    if posterior.design.names[(j := places[0]) - 1] != name:
        return ""
    slope = posterior.typical().coefficients[posterior.fixed.key].ravel()[j - 1]
    slope += case.regression.totals.step[j]
    return (
        f" (a unit more {name!r} goes with {slope:+.3g} in {case.data.target.name!r}, and without "
        f"{'them' if count > 1 else 'it'} {slope + change[j]:+.3g})"
    )


def _cells(case: Case, suspects: np.ndarray, sides: dict[str, np.ndarray]) -> str:
    """Cautions are saved with the model, so this quotes no cell. Nor an index that was a column."""
    labels, parts = case.inputs.labels, []
    is_numbered = labels.dtype.kind in "iu" and labels.name is None
    for row in np.flatnonzero(suspects)[:MOST_SHOWN]:
        name, place = (
            next(name for name, side in sides.items() if side[row]),
            case.regression.sample.places[row],
        )
        which = f"row {labels[place]}" if is_numbered else f"the row at position {place}"
        parts.append(f"{which} has {shown(name)} very {'high' if sides[name][row] > 0 else 'low'}")
    return ", ".join(parts) + (", and so on" if suspects.sum() > MOST_SHOWN else "")
