"""Fit a network's `LaterLevel`."""

from dataclasses import replace

import numpy as np
import pandas as pd

from credibly.fitting.linear import LinearSpec
from credibly.model.timeline import Clock
from credibly.network.model.density import size_of
from credibly.network.posterior.draws import NetworkPosterior
from credibly.network.posterior.level import LaterLevel
from credibly.posterior.base import mixture_of
from credibly.posterior.fit import Spec
from credibly.posterior.linear.draws import LinearDraws
from credibly.runtime import progress, unheard
from credibly.tables.training import Training

MOST_ROWS, DRAWS = 20_000, 50  # that the levels are measured with
NUDGE = 0.01  # of eta, for the slope of the mean


def later_level(
    posterior: NetworkPosterior, data: Training, date: str, rng: np.random.Generator, spec: Spec
) -> LaterLevel:
    """A step's level is what its date adds to eta, plus the shift that takes out its mean error."""
    progress("Following the level")
    place = data.encoding.places[date].start
    days = data.rows.numbers(place, date)
    dated = np.flatnonzero(~np.isnan(days))
    clock = Clock.coarse(days[dated])
    later = LaterLevel(date, place, clock, int(clock.ticks(days[dated]).max()))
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
    terms = pd.DataFrame({"sum": weights * (slope * added + error), "weight": weights * slope})
    sums = terms.groupby(clock.ticks(rows.values[:, place])).sum()
    levels = (sums["sum"] / sums["weight"].clip(1e-12)).to_numpy()
    table = pd.DataFrame({"step": sums.index.astype(float), "level": levels})
    linear = LinearSpec(
        classify=False,
        formula="level ~ step + trend(step) + ar1(step)",
        family="gaussian",
        method="laplace" if spec.is_fold else "auto",
        random_state=int(rng.integers(2**31)),
        n_jobs=spec.n_jobs,
        is_fold=True,
        effort_share=0.25,
    )
    with unheard():
        draws = linear.fit(linear.labelled(table, None)).posterior.with_few_draws(posterior.size)
    assert isinstance(draws, LinearDraws)
    return replace(later, draws=draws)
