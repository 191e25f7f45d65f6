"""Make sure that rows are those that a model was fitted on."""

from typing import Any

import numpy as np

from credibly.errors import DataError
from credibly.estimators.base import Estimator
from credibly.tables.training import Labelled, Training


def require_model(model: Any) -> Estimator:
    if not isinstance(model, Estimator):
        raise TypeError(
            f"Expected a fitted Credibly estimator; got {type(model).__name__}. For a Pipeline, "
            "pass pipeline[-1], and pipeline[:-1].transform(X) as the rows."
        )
    model._fitted  # noqa: B018  (refuses a model that is not fitted)
    return model


def training_rows(model: Estimator, labelled: Labelled) -> Training:
    """The rows as the model encodes them. They may come in any order."""
    data = require_model(model)._encoded_with_targets(labelled)
    if not are_training_rows(model, data):
        fitted, given = model._fitted.target.weight, data.target.weight
        counts = (
            ""
            if np.isclose(fitted, given)
            else f" (it had {fitted:,.10g}; these are {given:,.10g})"
        )
        raise DataError(
            f"These are not the rows that the model was fitted on{counts}. Pass the training X and "
            "y, and sample_weight if the fit had one. For new rows, use check."
        )
    return data


def are_training_rows(model: Estimator, data: Training) -> bool:
    found, kept = data.fingerprint(model.n_jobs), model._fitted.fingerprint
    sizes = np.append(1.0, np.ravel(abs(data.rows.values).mean(axis=0)))
    return bool((np.abs(found - kept) <= 1e-10 * (sizes * found[0] + np.abs(kept))).all())
