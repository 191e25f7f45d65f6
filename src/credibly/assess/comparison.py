"""Which of several models the data support."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from credibly.assess.loo import Loo, folds_of, k_fold, leave_one_out, leaves_one_out, scored_sum
from credibly.assess.scores import Binned
from credibly.assess.training_rows import training_rows
from credibly.assess.winner import verdict
from credibly.errors import DataError
from credibly.posterior.annotated import Annotated
from credibly.posterior.diagnostics import PARETO_LIMIT
from credibly.posterior.evidence import Evidence, NoEvidenceError
from credibly.posterior.fit import Fit, Fitted
from credibly.posterior.pipelines import fit_through_steps, labelled_for, target_name
from credibly.runtime import progress, within
from credibly.tables.training import Labelled, Training
from credibly.words import counted, listed

REFITS = 5  # for more rows than this with a high Pareto k, folds are cheaper
SCORED: dict[Binned, str] = {
    "whole numbers": "each row is scored by the probability of rounding to its value.",
    "zeros": "each 0 is scored by the probability of 0 or less.",
}


def compare(
    models: Mapping[Any, Fitted],
    X: Any,
    y: Any = None,
    cv: Any = None,
    sample_weight: Any = None,
) -> pd.DataFrame:
    """Compare fitted models by held-out prediction and by evidence.

    Args:
        models: Estimators or Pipelines by name, all fitted on the rows X and y. Each takes its
            own columns of X.
        X: The training rows.
        y: Their targets, unless the formulas name them.
        cv: The folds, as in `loo`. Left out, rows are left out one at a time if that is reliable
            for every model, and otherwise all are fitted again on the same five folds.
        sample_weight: The weights, if the fits had any.

    Returns:
        A row a model, the best held-out score first: `elpd`, its difference from the best
        `elpd_diff` with the standard error `diff_se`, `log_evidence`, and the posterior
        `probability` at equal prior odds. That is NaN where evidences can't be compared.
        `attrs["verdict"]` holds the verdict in words, which is printed beneath the table.
    """
    if not isinstance(models, Mapping) or not models:
        raise ValueError('Give the models by name, as in {"line": first, "parabola": second}.')
    if y is None and len({target_name(model) for model in models.values()}) > 1:
        raise ValueError("These models do not all name the same target, so they can't be compared.")
    labelled = labelled_for(next(iter(models.values())), X, y, sample_weight)
    fits = {name: fit_through_steps(model, labelled) for name, model in models.items()}
    return compare_fits(fits, labelled, cv)


def compare_fits(fits: Mapping[Any, Fit], labelled: Labelled, cv: Any) -> pd.DataFrame:
    if len({fit.spec.classify for fit in fits.values()}) > 1:
        raise ValueError("Classifiers and regressors can't be compared. Give one kind.")
    labelled = labelled.weighted_as(next(iter(fits.values())).target.weighting)
    fits, labelled, remark = _on_common_rows(fits, labelled)
    data = {name: _training_rows(name, fit, labelled) for name, fit in fits.items()}
    binned = _on_one_scale(fits, data)
    if rounded := [name for name in fits if binned[name]]:
        remark += f" A density can't be set against a probability, so for {listed(rounded)} "
        remark += SCORED[binned[rounded[0]]]
    scores, how = _held_out(fits, labelled, data, binned, cv)
    order = sorted(fits, key=lambda name: -scores[name].elpd)
    best = scores[order[0]].pointwise
    with np.errstate(invalid="ignore"):
        gaps = [scored_sum(scores[name].pointwise - best, data[name]) for name in order]
    evidences = [_evidence(fits[name], labelled, data[name]) for name in order]
    table = pd.DataFrame(
        {
            "elpd": [scores[name].elpd for name in order],
            "elpd_diff": [gap for gap, _ in gaps],
            "diff_se": [error for _, error in gaps],
            "log_evidence": [evidence.value for evidence in evidences],
            "probability": _probabilities(evidences, [binned[name] for name in order]),
        },
        index=pd.Index(order, name="model", tupleize_cols=False),
    )
    troubled = [name for name in order if not fits[name].outcome.diagnostics.ok]
    return Annotated.of(table, verdict=verdict(table, how, troubled) + remark, how=how)


def _on_common_rows(
    fits: Mapping[Any, Fit], labelled: Labelled
) -> tuple[Mapping[Any, Fit], Labelled, str]:
    """Where some dropped incomplete rows, those that kept more are fitted again without them."""
    masks = {name: fit.complete(labelled) for name, fit in fits.items()}
    if all(mask is None for mask in masks.values()):
        return fits, labelled, ""
    common = np.all([mask for mask in masks.values() if mask is not None], axis=0)
    rows, same = labelled.only_complete(common), {}
    for name, fit in fits.items():
        _training_rows(name, fit, fit.kept(labelled))
        with within(str(name)):
            same[name] = fit if np.array_equal(masks[name], common) else fit.on_fold(rows)  # type: ignore[arg-type]
    return same, rows, f" All are compared on the {counted(len(rows), 'row')} that every one kept."


def _on_one_scale(fits: Mapping[Any, Fit], data: dict[Any, Training]) -> dict[Any, Binned]:
    """How to score each model, so that a row has a probability under all or under none."""
    first = next(iter(data.values()))
    if not all(np.array_equal(rows.rows.censoring, first.rows.censoring) for rows in data.values()):
        raise ValueError(
            "These models take different rows as censored, so one would give a probability where "
            "another gives a density. Give them all the same censored or event."
        )
    seen = first.y[first.rows.censoring == 0]
    atoms = {name: fit.family.support.atoms(seen) for name, fit in fits.items()}
    if len({mask.tobytes() for mask in atoms.values()}) == 1:
        return dict.fromkeys(fits)
    if (first.y != np.floor(first.y)).any():
        return {name: None if mask.any() else "zeros" for name, mask in atoms.items()}
    return {name: None if fit.family.counts else "whole numbers" for name, fit in fits.items()}


def _training_rows(name: Any, fit: Fit, labelled: Labelled) -> Training:
    try:
        return training_rows(fit, labelled)
    except DataError as error:
        raise DataError(f"For {name!r}: {error}") from None


def _held_out(
    fits: Mapping[Any, Fit],
    labelled: Labelled,
    data: dict[Any, Training],
    binned: dict[Any, Binned],
    cv: Any,
) -> tuple[dict[Any, Loo], str]:
    """The scores, all by one scheme, and words that complete "rows held out …"."""
    scores = {}
    # A network's draws are too few and too far apart to be reweighted.
    if cv is None and all(
        f.posterior.has_coefficients and leaves_one_out(f) for f in fits.values()
    ):
        for name, fit in fits.items():
            with within(str(name)):
                scores[name] = leave_one_out(fit, labelled, data[name], binned[name], REFITS)
            if (scores[name].pareto_k > PARETO_LIMIT).any():
                break
        else:
            return scores, "one at a time"
    folds = folds_of(cv, next(iter(fits.values())), labelled)
    for name, fit in fits.items():
        with within(str(name)):
            scores[name] = k_fold(fit, labelled, data[name], folds, binned[name])
    return scores, f"{folds.how}, in {len(folds.splits)} folds" if folds.random else folds.how


def _evidence(fit: Fit, labelled: Labelled, data: Training) -> Evidence:
    """A network is not fitted again for one, which would only be rough."""
    if fit.posterior.has_coefficients or fit.outcome.log_evidence is not None:
        progress("Weighing the evidence")
        try:
            return fit.evidence(labelled, data)
        except NoEvidenceError:
            pass
    return Evidence(np.nan, np.nan, "")


def _probabilities(evidences: list[Evidence], binned: list[Binned]) -> np.ndarray:
    """A density can't be set against the probability of a count, so `binned` models have none."""
    values = np.array([evidence.value for evidence in evidences])
    comparable = np.isfinite([evidence.standard_error for evidence in evidences]) & ~np.array(
        binned, bool
    )
    probabilities = np.full(len(values), np.nan)
    if comparable.sum() > 1:
        probabilities[comparable] = softmax(values[comparable])
    return probabilities
