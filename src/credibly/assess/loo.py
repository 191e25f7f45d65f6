"""Leave-one-out cross-validation."""

import warnings
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from credibly.assess import pointwise
from credibly.assess.folds import Folds, folds_for
from credibly.assess.scores import Binned, sum_and_error
from credibly.assess.training_rows import training_rows
from credibly.errors import FitWarning
from credibly.posterior.diagnostics import PARETO_LIMIT
from credibly.posterior.fit import Fit, Fitted
from credibly.posterior.pipelines import fit_through_steps, labelled_for
from credibly.tables.training import Labelled, Training


@dataclass(frozen=True)
class Loo:
    """How well each training row is predicted without it.

    Attributes:
        elpd: The summed log predictive density, counting weights. Higher is better.
        standard_error: That of the sum, over samples of rows.
        method: "exact", "psis" or "k-fold".
        pointwise: Each row's log predictive density. Rows of weight 0 are not among them, and a
            row that no fold held out has NaN.
        pareto_k: Each row's Pareto k under "psis", where above 0.7 its score can't be trusted.
            Otherwise zeros.
    """

    elpd: float
    standard_error: float
    method: str
    pointwise: np.ndarray = field(repr=False)
    pareto_k: np.ndarray = field(repr=False)


def loo(model: Fitted, X: Any, y: Any = None, sample_weight: Any = None, cv: Any = None) -> Loo:
    """The leave-one-out log score: in closed form for exact models, otherwise by PSIS.

    Args:
        model: A fitted estimator, or a Pipeline that ends in one. If its steps learn from the
            target, all of it is fitted again on folds.
        X: The rows that it was fitted on.
        y: Their targets, unless a formula names them.
        sample_weight: Their weights, if the fit had any. One copy of a row is left out at a time.
        cv: Fit the model again on folds instead: their number, the name of a column of dates, or
            of groups that are then held out whole, a scikit-learn splitter, or (train, test) pairs
            of row numbers. Auto and a `map` fit have no draws to weigh, and get five folds by
            default.

    Warns:
        FitWarning: Some Pareto k are above 0.7, as is usual for networks. Use `cv`.
    """
    labelled = labelled_for(model, X, y, sample_weight)
    fit = fit_through_steps(model, labelled)
    labelled = fit.kept(labelled)
    data = training_rows(fit, labelled)
    if cv is not None or not leaves_one_out(fit):
        return k_fold(fit, labelled, data, folds_of(cv, fit, labelled))
    result = leave_one_out(fit, labelled, data)
    if doubtful := np.count_nonzero(result.pareto_k > PARETO_LIMIT):
        warnings.warn(
            f"{doubtful:,} of {len(data.y):,} rows have a Pareto k above {PARETO_LIMIT}: they sway "
            "the fit too much for importance sampling, so elpd may be too high. Pass cv=5, to "
            "fit the model again on five folds.",
            FitWarning,
            stacklevel=2,
        )
    return result


def leaves_one_out(fit: Fit) -> bool:
    able = fit.posterior.leave_one_out is not None and fit.outcome.method != "map"
    return able and not fit.inputs_saw_targets


def leave_one_out(
    fit: Fit, labelled: Labelled, data: Training, binned: Binned = None, refits: int = 0
) -> Loo:
    """If no more than `refits` rows have a high Pareto k, the model is fitted without each."""
    posterior = fit.posterior
    if posterior.noiseless:
        raise ValueError("With noise=0, rows have no density to score. Allow some noise.")
    if posterior.leave_one_out == "exact":
        scores, k, method = pointwise.in_closed_form(posterior, data, binned), None, "exact"
        redone = np.flatnonzero(~np.isfinite(scores))
    else:
        (scores, k), method = pointwise.by_importance(posterior, data, binned), "psis"
        redone = np.flatnonzero(k > PARETO_LIMIT)
        redone = redone[: len(redone) * (len(redone) <= refits)]
        k[redone] = 0
    for row in redone.tolist():
        scores[row] = pointwise.by_refitting(fit, labelled, row, binned)
    return _loo_of(scores, data, method, k)


def k_fold(
    fit: Fit, labelled: Labelled, data: Training, folds: Folds, binned: Binned = None
) -> Loo:
    return _loo_of(pointwise.by_folds(fit, labelled, folds, binned), data, "k-fold")


def _loo_of(scores: np.ndarray, data: Training, method: str, k: Any = None) -> Loo:
    total, error = scored_sum(scores, data)
    return Loo(total, error, method, scores, np.zeros(len(scores)) if k is None else k)


def folds_of(cv: Any, fit: Fit, labelled: Labelled) -> Folds:
    """The same for every model, so that scores can be compared row by row."""
    groups = [column.name for column in fit.encoding.groups]
    return folds_for(cv, labelled, fit.spec.classify, np.random.default_rng(0), groups=groups)


def scored_sum(scores: np.ndarray, data: Training) -> tuple[float, float]:
    """`sum_and_error` over the rows that have a score."""
    weights = np.ones(len(scores)) if data.weights is None else data.weights
    scored = ~np.isnan(scores)
    return sum_and_error(scores[scored], weights[scored])
