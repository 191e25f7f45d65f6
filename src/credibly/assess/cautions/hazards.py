"""Whether a column's hazard ratio changes with time (Grambsch & Therneau 1994)."""

import numpy as np
import scipy
from scipy.special import ndtri

from credibly.assess.cautions.case import Case
from credibly.assess.survival import FollowUp
from credibly.matrices import as_dense
from credibly.model.families.cox import STRATUM
from credibly.posterior.diagnostics import Message
from credibly.posterior.linear.draws import LinearDraws
from credibly.words import written

FALSE_ALARM, FEWEST_EVENTS, MOST_COLUMNS = 0.01, 30, 200
MATTERS = 0.2  # the change in the log hazard ratio of one sd, from the first event to the last
FEW_LEVELS = 6
STRATA, SHAPE = "strata", "shape"  # the two remedies, which are the caution's codes


def not_proportional(case: Case) -> Message | None:
    """By the slope of the scaled Schoenfeld residuals against the rank of time."""
    posterior, data, follow_up = case.fit.posterior, case.data, FollowUp.of(case.data)
    if not (isinstance(posterior, LinearDraws) and posterior.family.name == "cox"):
        return None
    design, events = posterior.design, follow_up.has_ended
    is_exact = (follow_up.lower == follow_up.upper)[events].all()
    is_testable = is_exact and events.sum() >= FEWEST_EVENTS and not posterior.model.predictors
    if not (is_testable and 0 < design.shown.sum() <= MOST_COLUMNS):
        return None
    columns = as_dense(design.matrix(data.rows.values))[:, design.shown]
    columns = (columns - columns.mean(axis=0)) / columns.std(axis=0).clip(1e-300)
    p = posterior.typical().params(data.rows.as_in_training())
    risks, strata = np.exp(p["eta"].ravel()), np.ravel(p.get(STRATUM, 0 * data.y))
    residuals = columns.copy()
    for rows in (strata == stratum for stratum in np.unique(strata)):
        stratum_rows, times = follow_up.take(rows), data.y[rows & events]
        means = stratum_rows.at_risk(times, risks[rows, None] * columns[rows])
        residuals[rows & events] -= means / stratum_rows.at_risk(times, risks[rows])[:, None]
    weights, copies, residuals = follow_up.weights[events], data.copies[events], residuals[events]
    ranks = scipy.stats.rankdata(data.y[events]) / events.sum()
    ranks -= np.average(ranks, weights=weights)
    scaled = residuals @ np.linalg.pinv((residuals.T * weights) @ residuals / weights.sum(), 1e-9)
    terms = (weights * ranks)[:, None] * (scaled - np.average(scaled, 0, weights))
    z = np.abs(terms.sum(axis=0)) / np.sqrt((1 / copies) @ terms**2).clip(1e-300)
    change = np.abs(terms.sum(axis=0)) / max(weights @ ranks**2, 1e-300)
    z *= change > MATTERS
    if z.max() < -ndtri(FALSE_ALARM / 2 / len(z)):
        return None
    name = min(design.column_sources[np.flatnonzero(design.shown)[z.argmax()]])
    position = data.encoding.locate(case.inputs)[data.encoding.column_names.index(name)]
    is_few = case.inputs.column(position).nunique() <= FEW_LEVELS
    remedy = STRATA if is_few and STRATUM not in p else SHAPE
    return Message("caution", remedy, caution_on(name, remedy, "Its effects may be off."), (name,))


def caution_on(name: str, remedy: str, consequence: str) -> str:
    advice = f"Write strata({written(name)}) in its place."
    if remedy == SHAPE:
        advice = f'Add "; shape ~ {written(name)}" to the formula.'
    return (
        f"The hazards of {name!r} are not proportional: its hazard ratio changes with time, so it "
        f"is only an average. {consequence} {advice}"
    )
