"""The log score of each training row, by a model that did not see it."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import logsumexp

from credibly.assess.folds import Folds
from credibly.assess.held_out import across_folds
from credibly.assess.scores import Binned, log_score, log_scores
from credibly.posterior.base import Posterior
from credibly.posterior.blocks import Blocks
from credibly.posterior.convergence import ess_of_mean
from credibly.posterior.diagnostics import PARETO_LIMIT
from credibly.posterior.fit import Fit
from credibly.runtime import progress
from credibly.tables.training import Labelled, Training

FEWEST_DRAWS = 100


def in_closed_form(posterior: Posterior, data: Training, binned: Binned) -> np.ndarray:
    """NaN for a row that only a fit without it can score."""
    taken = _taken(data)

    def part(rows: Any, span: slice) -> np.ndarray:
        with np.errstate(all="ignore"):
            left_out = posterior.left_out(rows, data.y[span], taken[span])
            scores = log_score(data.y[span], left_out.log_density(), left_out.cdf, binned)
        return np.where(left_out.unsure, np.nan, scores)

    return Blocks(data.rows, lambda rows: rows, 4 * posterior.width).map(part)


def by_importance(
    posterior: Posterior, data: Training, binned: Binned
) -> tuple[np.ndarray, np.ndarray]:
    """The scores and their Pareto k, by smoothed importance sampling (Vehtari et al. 2024)."""
    drawn, taken, efficiency = posterior.of_draws(), _taken(data), _efficiency(posterior)

    def part(block: Any, span: slice) -> np.ndarray:
        progress("Leaving rows out", span.start / len(taken))
        y = data.y[span]
        densities = block.log_densities(y)
        log_weights, k = _smoothed(taken[span, None] * densities, efficiency)

        def cdf(shift: float) -> np.ndarray:
            return np.vecdot(block.cdfs(y + shift), np.exp(log_weights))

        log_density = logsumexp(log_weights + densities, axis=1)
        return np.stack([log_score(y, log_density, cdf, binned, data.rows.censoring[span]), k])

    scores, k = Blocks(data.rows.as_in_training(), drawn.predictive, drawn.width, 1).map(
        part, axis=1
    )
    return scores, k


def by_folds(fit: Fit, labelled: Labelled, folds: Folds, binned: Binned) -> np.ndarray:
    """A row in several folds gets its mean score, and one in none NaN."""
    scores = across_folds(fit, labelled, folds, partial(_of_new_rows, binned=binned))
    rows, shares = folds.held_rows, folds.shares
    with np.errstate(invalid="ignore"):
        total = np.bincount(rows, shares * np.concatenate(scores), len(labelled))
        return total / np.bincount(rows, shares, len(labelled))


def by_refitting(fit: Fit, labelled: Labelled, row: int, binned: Binned) -> float:
    """Of a row of weight k, one copy is left out."""
    progress("Fitting without a row")
    weights = np.ones(len(labelled)) if labelled.weights is None else labelled.weights.copy()
    weights[row] = 0 if fit.target.weighting.survey else max(weights[row] - 1, 0)
    others = replace(labelled, weights=weights, weighting=fit.target.weighting).only(weights > 0)
    copy = fit.on_fold(others)
    alone = copy.with_targets(labelled.take(np.array([row])))
    return float(_of_new_rows(copy, alone, binned)[0])


def _of_new_rows(fit: Fit, data: Training, binned: Binned) -> np.ndarray:
    return log_scores(fit.posterior, data, fit.spec.n_jobs, binned)


def _taken(data: Training) -> np.ndarray:
    return np.ones(len(data.y)) if data.weights is None else data.weights / data.copies.clip(1)


def _efficiency(posterior: Posterior) -> float:
    """The mean effective sample size, as a share of the draws. It sets the length of the tail."""
    variables = list(posterior.draws().variables.values())
    chains, length = variables[0].shape[:2]
    if chains * length < FEWEST_DRAWS:
        raise ValueError(
            f"Importance sampling needs {FEWEST_DRAWS} draws, and this model has "
            f"{chains * length}. Pass cv=5, to fit it again on five folds."
        )
    draws = np.concatenate([v.reshape(chains, length, -1) for v in variables], axis=2)
    draws = draws[:, :, np.ptp(draws, axis=(0, 1)) > 0]
    if length < 8 or not draws.size:
        return 1.0
    return (
        float(np.nanmean(ess_of_mean(draws[:, :, :: 1 + draws.shape[2] // 100])))
        / draws[..., 0].size
    )


def _smoothed(log_likelihoods: np.ndarray, efficiency: float) -> tuple[np.ndarray, np.ndarray]:
    from arviz_stats.base import array_stats

    log_weights = -log_likelihoods - logsumexp(-log_likelihoods, axis=1, keepdims=True)
    k = np.zeros(len(log_weights))
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        for row in np.flatnonzero(~(np.ptp(log_likelihoods, axis=1) < 1e-6)):
            try:
                smoothed, k[row] = array_stats.psislw(log_likelihoods[row], efficiency)
            except ValueError:  # one draw holds all the weight, and the tail is flat
                k[row] = np.inf
            else:
                log_weights[row] = smoothed
    # Weights that hardly differ have no tail to speak of, whatever shape is fitted to it.
    even = np.ptp(log_likelihoods, axis=1) < 1
    return log_weights, np.where(even & ~(k <= PARETO_LIMIT), 0.0, np.where(np.isnan(k), np.inf, k))
