"""Fewer of a linear model's draws, moved so that they predict as all of them do."""

from typing import TYPE_CHECKING

import numpy as np

from credibly.posterior.base import evenly_in_chains

if TYPE_CHECKING:
    from credibly.posterior.linear.draws import LinearDraws

PREDICTION_DRAWS = 1000  # whose Monte Carlo error is 3% of a row's sd
# With many groups, predictions take fewer, and those are all of theirs that a model file keeps.
MOST_GROUP_CELLS, FEWEST_PREDICTION_DRAWS = 500_000, 100


def recentred(whole: "LinearDraws", chosen: np.ndarray) -> "LinearDraws":
    """Those draws, moved to the means of all unless they lie within bounds."""
    fewer = whole.at(chosen)
    if whole.model.bounded or fewer.size == whole.size:
        return fewer
    for key, values in fewer.coefficients.items():
        values -= values.mean(axis=(0, 1))
        values *= (fewer.size / (fewer.size - 1)) ** 0.5
        values += whole.average.coefficients[key]
    return fewer


def for_predictions(whole: "LinearDraws") -> "LinearDraws":
    if whole.has_many_groups:
        return for_many_groups(whole)
    step = whole.size // PREDICTION_DRAWS
    if step < 2 or whole.model.bounded:
        return whole
    fewer = whole.at(np.arange(0, whole.size, step)[None])
    for key, values in fewer.coefficients.items():
        values += whole.average.coefficients[key] - values.mean(axis=(0, 1))
    return fewer


def groups_fill_a_file(whole: "LinearDraws") -> bool:
    return _group_cells(whole) > 2 * MOST_GROUP_CELLS and whole.size > 1.5 * FEWEST_PREDICTION_DRAWS


def for_many_groups(whole: "LinearDraws") -> "LinearDraws":
    """Each group's draws keep the mean and sd of all, and need only single precision."""
    count = max(FEWEST_PREDICTION_DRAWS, whole.size * MOST_GROUP_CELLS // _group_cells(whole))
    chosen = evenly_in_chains(whole.shape[0], whole.size, min(count, PREDICTION_DRAWS))
    fewer = recentred(whole, chosen)
    for key in (term.key for term in whole.varying.values()):
        values, every = fewer.coefficients[key], whole.coefficients[key]
        mean = values.mean(axis=(0, 1))
        variance = np.einsum("cdok,cdok->ok", every, every) / whole.size - mean**2
        ratio = np.sqrt(variance.clip(0) / values.var(axis=(0, 1)).clip(1e-300))
        values[:] = (mean + ratio * (values - mean)).astype(np.float32)
    return fewer


def _group_cells(whole: "LinearDraws") -> int:
    return sum(whole.coefficients[term.key].size for term in whole.varying.values())
