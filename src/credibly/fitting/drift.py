"""Refuse an update that takes the mode beyond the reach of the earlier rows' quadratic summary."""

import math
from dataclasses import replace
from typing import Any

from credibly.errors import DataError
from credibly.inference.glm.coordinates import Coordinates
from credibly.inference.glm.earlier_rows import Drift, EarlierRows
from credibly.inference.glm.likelihood import Likelihood
from credibly.model.linear import LinearModel

MOST_ERROR = 0.3  # in posterior sds
CHANCE_SDS = 3.0
STARVED = 10.0  # times less information than other rows have, as where there was no event
TOO_FAR = (
    "These rows differ too much from the earlier ones for an update, as when a table is sorted by "
    "its target. The earlier rows count by a summary that holds only near their own estimates, so "
    "the model was left as it was. Fit all the rows at once, or shuffle them into chunks."
)


def followed(
    before: EarlierRows, after: EarlierRows, earlier: LinearModel, model: LinearModel, columns: Any
) -> EarlierRows:
    """`after`, with its drift. `columns` is as in `EarlierRows.mapping`."""
    if Likelihood.of(model).is_gaussian or model.family.name == "lognormal":  # the summary is exact
        return after
    mapping = before.mapping(earlier, model, columns)
    was = before.drift or Drift(0.0, 0 * before.expansion.theta, 0.0)
    step = mapping @ after.expansion.theta - before.expansion.theta
    pull = was.pull + before.expansion.information @ step
    share = 1 - before.moments.weight / after.moments.weight
    drift = Drift(
        was.squares + float(step @ (was.pull + pull)),
        mapping.T @ pull,
        was.by_chance + share * len(step),
    )
    if _error(drift, _information(before, earlier), _information(after, model), share) > MOST_ERROR:
        raise DataError(TOO_FAR)
    return replace(after, drift=drift)


def _error(drift: Drift, earlier: float, total: float, share: float) -> float:
    """About how far off the mode is, in sds. The new rows are this `share` of all.

    Where eta moves by δ, the information I of the `earlier` rows changes by up to e^δ, so their
    quadratic's gradient is off by I·(e^δ − 1 − δ). Moves that chance explains are left aside, as
    their errors have either sign and fade with more rows. That does not hold for rows that were
    summarised where they had next to no information.
    """
    expected = (total - earlier) * (1 - share) / max(share, 1e-12)  # of as many rows like the new
    squares = drift.squares
    if expected - STARVED * earlier < CHANCE_SDS * math.sqrt(total):
        squares -= drift.by_chance + CHANCE_SDS * math.sqrt(2 * drift.by_chance)
    move = min(math.sqrt(max(squares, 0) / earlier), 100)
    return earlier * (math.expm1(move) - move) / math.sqrt(total)


def _information(rows: EarlierRows, model: LinearModel) -> float:
    """On a shift of eta, in units of any noise scale. Without an intercept, 1 for each row."""
    if model.family.has_noise or model.intercept is None:
        return rows.moments.weight
    coordinates = Coordinates.of(model, False)
    outputs, end = coordinates.likelihood.outputs, coordinates.fixed.span.start  # it comes before
    diagonal = rows.expansion.information.diagonal()
    return max(float(diagonal[(end - 1) * outputs : end * outputs].mean()), 1e-12)
