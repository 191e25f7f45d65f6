"""What a censored family learns from the rows before it is fitted: its horizon and its baseline."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from credibly.model.families import Family
from credibly.model.families.censored import Censored
from credibly.model.families.cox import Cox
from credibly.model.families.horizon import Horizon
from credibly.model.families.links import LinkedNumeric
from credibly.tables.coarse import outer_range
from credibly.tables.columns import UnusedColumn
from credibly.tables.encoded import ENTRY, WIDTH
from credibly.tables.training import Training

EVENTS_A_TIME = 10  # from which ties are taken for what they are: times that were rounded up


def for_rows(family: Family, data: Training, strata: Sequence[str] = ("",)) -> Any:
    if isinstance(family, LinkedNumeric):
        return replace(family, base=for_rows(family.base, data))
    if not (isinstance(family, Censored) and _is_a_time(family, data)):
        return family
    y, known, sides = data.y, data.rows.known, data.rows.censoring
    weights = np.ones(len(y)) if data.weights is None else data.weights
    ends = y + known.get(WIDTH, 0.0)
    horizon = Horizon.of(ends, known.get(ENTRY), weights)
    if not isinstance(family.base, Cox):
        return replace(family, horizon=horizon)
    has_ended = (sides <= 0) | (ends > y)
    copies = np.ceil(data.copies / max(data.copies.sum() / 10**6, 1)).astype(int)
    events = ((y + ends) / np.where(sides < 0, 4, 2))[has_ended].repeat(copies[has_ended])
    origin = float(outer_range(known[ENTRY].min(), ends.max())[0]) if ENTRY in known else 0.0
    base = replace(family.base, strata=tuple(strata), origin=origin)  # type: ignore[type-var]
    base = base.for_events(events, copies.sum()) if len(events) else base
    resolution = _resolution(y[sides == 0].repeat(copies[sides == 0]))
    return Censored(base, replace(horizon, measure="time"), resolution)


def _is_a_time(family: Censored, data: Training) -> bool:
    """And not a number with a ceiling or a floor, of which the whole mean is wanted."""
    roles = {c.reason for c in data.encoding.columns if isinstance(c, UnusedColumn)}
    is_open = (data.rows.censoring > 0) & data.rows.is_open
    is_amount = family.support.low == 0 and not family.support.discrete
    if isinstance(family.base, Cox):
        return True
    return bool(is_open.any() and data.y.min() >= 0 and (is_amount or roles & {"event", ENTRY}))


def _resolution(times: np.ndarray) -> float:
    """Taken as exact, such times would pull hazard ratios towards 1, as Breslow's rule does."""
    distinct = np.unique(times)
    if not 1 < len(distinct) <= len(times) / EVENTS_A_TIME:
        return 0.0
    step = np.diff(distinct).min()
    steps = (distinct - distinct[0]) / step
    is_coarse = len(distinct) < 50 and np.allclose(steps, steps.round(), atol=1e-3)
    return float(f"{step:.10g}") if is_coarse else 0.0
