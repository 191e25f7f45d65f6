"""Open a model file."""

import os
from dataclasses import replace
from typing import Any

# Imported for their stored classes, which must be known before a file names them.
from credibly.auto import spec  # noqa: F401
from credibly.posterior.fit import Fit
from credibly.reporting import job  # noqa: F401
from credibly.storage.model_file import read_model


def load(path: str | os.PathLike[str]) -> Any:
    """The estimator that `save` wrote to `path`. Loading runs no code from the file.

    Raises:
        ModelFileError: The file is cut short, altered, or newer than this program.
    """
    from credibly.estimators.base import estimator_of

    return read_model(path, lambda fit: estimator_of(fit.spec, fit))


def load_fit(path: str | os.PathLike[str]) -> Fit:
    """Without an estimator, whose scikit-learn takes longer to import than all the rest."""
    return read_model(path, lambda fit: replace(fit, spec=replace(fit.spec)))
