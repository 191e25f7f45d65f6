"""Make sure that rows are those that a model was fitted on."""

import numpy as np

from credibly.errors import DataError
from credibly.posterior.fit import Fit
from credibly.tables.training import Labelled, Training


def training_rows(fit: Fit, labelled: Labelled) -> Training:
    """The rows as the model encodes them. They may come in any order."""
    data = fit.with_targets(labelled)
    if not are_training_rows(fit, data):
        fitted, given = fit.target.weight, data.target.weight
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


def are_training_rows(fit: Fit, data: Training) -> bool:
    same = data.matches(fit.fingerprint, fit.spec.n_jobs)
    # Steps that learn from the targets may encode a row otherwise at the fit than later.
    return bool(same[0] if fit.inputs_saw_targets else same.all())
