"""Fit a network's `LaterLevel`."""

from dataclasses import replace

import numpy as np
import pandas as pd

from credibly.model.timeline import Clock
from credibly.network.model.density import size_of
from credibly.network.posterior.draws import NetworkPosterior
from credibly.network.posterior.level import LaterLevel
from credibly.posterior.base import mixture_of
from credibly.posterior.fit import Spec
from credibly.runtime import progress, unheard
from credibly.tables.training import Training

MOST_ROWS, DRAWS, NUDGE = 20_000, 50, 0.01


def with_later_level(
    posterior: NetworkPosterior,
    data: Training,
    date: str,
    rng: np.random.Generator,
    spec: Spec,
) -> NetworkPosterior:
    """A step's level is what its date adds to eta, plus the shift that takes out its mean error."""
    progress("Following the level")
    place = data.encoding.places[date].start
    days = data.rows.numbers(place, date)
    clock = Clock.coarse(days[known := np.flatnonzero(~np.isnan(days))])
    later = LaterLevel(date, place, clock, int(clock.ticks(days[known]).max()))
    data, few = data.take(rng.permutation(known)[:MOST_ROWS]), posterior.with_few_draws(DRAWS)
    assert isinstance(few, NetworkPosterior)
    rows = replace(data.rows, values=data.rows.dense())
    outputs = few.outputs(rows)
    stopped = few.outputs(replace(rows, values=later.stopped(rows.values, slice(None))))
    dated = (outputs[0] - stopped[0]).mean(axis=1)

    def mean(shift: float) -> np.ndarray:
        moved = outputs + shift * (np.arange(len(outputs)) == 0)[:, None, None]
        params = few.params(moved.swapaxes(0, 1), size_of(rows)[:, None, None])
        return mixture_of(few.family, params).mean().reshape(len(rows), -1)[:, -1]

    weights = 1.0 if data.weights is None else data.weights
    slope, error = (
        (mean(NUDGE) - (fitted := mean(0))) / NUDGE,
        few.model.warp.latent(data.y) - fitted,
    )
    terms = pd.DataFrame({"sum": weights * (slope * dated + error), "weight": weights * slope})
    sums = terms.groupby(clock.ticks(rows.values[:, place])).sum()
    with unheard():
        seed = int(rng.integers(2**31))
        later = later.fitted(sums["sum"] / sums["weight"].clip(1e-12), posterior.size, seed, spec)
    return replace(posterior, later=later)
