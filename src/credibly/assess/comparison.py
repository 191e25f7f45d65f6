"""Which of several models the data support."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import is_classifier

from credibly.assess.evidence import Evidence, NoEvidenceError, evidence_of
from credibly.assess.loo import Loo, folds_of, k_fold, leave_one_out, leaves_one_out, scored_sum
from credibly.assess.training_rows import require_model, training_rows
from credibly.assess.verdict import verdict
from credibly.errors import DataError
from credibly.estimators.annotated import Annotated
from credibly.estimators.base import Estimator
from credibly.estimators.linear.estimators import Linear
from credibly.inference.glm.laplace import PARETO_LIMIT
from credibly.runtime import within
from credibly.tables.training import Labelled, Training

REFITS = 5  # for more rows than this with a high Pareto k, folds are cheaper


def compare(
    models: Mapping[Any, Estimator], X: Any, y: Any, cv: Any = None, sample_weight: Any = None
) -> pd.DataFrame:
    """Compare fitted models by held-out prediction and by evidence.

    Args:
        models: Estimators by name, all fitted on the rows X and y. Each takes its own columns of X.
        X: The training rows.
        y: Their targets.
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
    labelled = Labelled.of(X, y, sample_weight)
    if len({is_classifier(require_model(model)) for model in models.values()}) > 1:
        raise ValueError("Classifiers and regressors can't be compared. Give one kind.")
    data = {name: _training_rows(name, model, labelled) for name, model in models.items()}
    counts = any(model._counts for model in models.values())
    binned = {name: counts and not model._counts for name, model in models.items()}
    scores, how = _held_out(models, labelled, data, binned, cv)
    order = sorted(models, key=lambda name: -scores[name].elpd)
    best = scores[order[0]].pointwise
    with np.errstate(invalid="ignore"):
        gaps = [scored_sum(scores[name].pointwise - best, data[name]) for name in order]
    evidences = [_evidence(models[name], labelled, data[name]) for name in order]
    table = pd.DataFrame(
        {
            "elpd": [scores[name].elpd for name in order],
            "elpd_diff": [gap for gap, _ in gaps],
            "diff_se": [error for _, error in gaps],
            "log_evidence": [found.value for found in evidences],
            "probability": _probabilities(evidences, [binned[name] for name in order]),
        },
        index=pd.Index(order, name="model", tupleize_cols=False),
    )
    troubled = [name for name in order if not models[name].diagnostics_.ok]
    return Annotated.of(table, verdict=verdict(table, how, troubled), how=how)


def _training_rows(name: Any, model: Estimator, labelled: Labelled) -> Training:
    try:
        return training_rows(model, labelled)
    except DataError as error:
        raise DataError(f"For {name!r}: {error}") from None


def _held_out(
    models: Mapping[Any, Estimator],
    labelled: Labelled,
    data: dict[Any, Training],
    binned: dict[Any, bool],
    cv: Any,
) -> tuple[dict[Any, Loo], str]:
    """The scores, all by one scheme, and words that complete "rows held out …"."""
    scores = {}
    if cv is None and all(isinstance(m, Linear) and leaves_one_out(m) for m in models.values()):
        for name, model in models.items():
            with within(str(name)):
                scores[name] = leave_one_out(model, labelled, data[name], binned[name], REFITS)
            if (scores[name].pareto_k > PARETO_LIMIT).any():
                break
        else:
            return scores, "one at a time"
    folds = folds_of(cv, next(iter(models.values())), labelled)
    for name, model in models.items():
        with within(str(name)):
            scores[name] = k_fold(model, labelled, data[name], folds, binned[name])
    return scores, f"{folds.how}, in {len(folds.splits)} folds" if folds.random else folds.how


def _evidence(model: Estimator, labelled: Labelled, data: Training) -> Evidence:
    if isinstance(model, Linear) or model.method_ == "laplace":
        try:
            return evidence_of(model, labelled, data)
        except NoEvidenceError:
            pass
    return Evidence(np.nan, np.nan, "")


def _probabilities(evidences: list[Evidence], binned: list[bool]) -> np.ndarray:
    """A density can't be set against the probability of a count, so `binned` models have none."""
    values = np.array([found.value for found in evidences])
    comparable = np.isfinite([found.standard_error for found in evidences]) & ~np.array(binned)
    probabilities = np.full(len(values), np.nan)
    if comparable.sum() > 1:
        probabilities[comparable] = softmax(values[comparable])
    return probabilities
