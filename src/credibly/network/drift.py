"""Fit a network's `LaterLevel`."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from credibly.fitting.dates import drifting_along
from credibly.fitting.linear import LinearSpec
from credibly.model.timeline import ROWS_A_COARSE_STEP, Clock
from credibly.network.model.density import size_of
from credibly.network.posterior.draws import NetworkPosterior
from credibly.network.posterior.level import LaterLevel
from credibly.posterior.base import mixture_of
from credibly.posterior.fit import Spec
from credibly.posterior.linear.draws import LinearDraws
from credibly.runtime import progress, unheard
from credibly.tables.training import Labelled, Training

MOST_ROWS, DRAWS = 20_000, 50  # that the levels are measured with
NUDGE = 0.01  # of eta, for the slope of the mean


class _AlwaysDrifting(LinearSpec):
    """Along its one column."""

    def encoded(self, *args: Any, **kwargs: Any) -> tuple[Labelled, Training]:
        labelled, data = super().encoded(*args, **kwargs)
        return labelled, drifting_along(data, *data.encoding.numbers)


def later_level(
    posterior: NetworkPosterior, data: Training, date: str, rng: np.random.Generator, spec: Spec
) -> LaterLevel:
    """A row's level is what its date adds to eta, plus the shift that takes out its error."""
    progress("Following the level")
    place = data.encoding.places[date].start
    days = data.rows.numbers(place, date)
    dated = np.flatnonzero(~np.isnan(days))
    clock = Clock.coarse(days[dated])
    later = LaterLevel(date, place, clock.origin)
    data, few = data.take(rng.permutation(dated)[:MOST_ROWS]), posterior.with_few_draws(DRAWS)
    assert isinstance(few, NetworkPosterior)
    rows = replace(data.rows, values=data.rows.dense())
    outputs = few.outputs(rows)
    stopped = few.outputs(replace(rows, values=later.stopped(rows.values, slice(None))))
    added = (outputs[0] - stopped[0]).mean(axis=1)

    def mean(shift: float) -> np.ndarray:
        moved = outputs.copy()
        moved[0] += shift
        params = few.params(moved.swapaxes(0, 1), size_of(rows)[:, None, None])
        return mixture_of(few.family, params).mean().reshape(len(rows), -1)[:, -1]

    fitted, weights = mean(0), 1.0 if data.weights is None else data.weights
    slope, error = (mean(NUDGE) - fitted) / NUDGE, few.model.warp.latent(data.y) - fitted
    each = pd.DataFrame({"added": added, "error": error, "slope": slope, "weight": 1.0})
    each, ticks = each.mul(weights, axis=0), clock.ticks(rows.values[:, place])
    # A few sums for each tick serve as rows. Only a whole step's slope is safe to divide by.
    keys = {"tick": ticks, "part": each.groupby(ticks).cumcount() % ROWS_A_COARSE_STEP}
    sums = each.assign(**keys).groupby(list(keys), as_index=False).sum()
    of_step = sums.groupby(-sums["tick"] // clock.ticks_a_step).transform("sum")
    shifts = sums["error"] / (of_step["slope"] / of_step["weight"]).clip(1e-12)
    table = pd.DataFrame({"day": clock.origin + sums["tick"] * clock.step / clock.ticks_a_step})
    table["level"] = (sums["added"] + shifts) / sums["weight"]
    linear = _AlwaysDrifting(
        classify=False,
        formula="level ~ day",
        family="gaussian",
        method="laplace" if spec.is_fold else "mcmc",
        random_state=int(rng.integers(2**31)),
        n_jobs=spec.n_jobs,
        is_fold=True,
        effort_share=0.25,
    )
    with unheard():
        draws = linear.fit(linear.labelled(table, None)).posterior.with_few_draws(posterior.size)
    assert isinstance(draws, LinearDraws)
    later = replace(later, draws=draws)
    missed = slope[:, None] * (later.at(rows.values, DRAWS, None) - added[:, None])
    left = np.sum(weights * np.mean((error[:, None] - missed) ** 2, axis=1))
    share = left / max(np.sum(weights * error**2), 1e-300)
    return replace(later, noise_left=min(float(share), 1.0) ** 0.5)
