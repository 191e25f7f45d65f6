"""Open a model file."""

import os
from typing import Any

from credibly.auto.estimators import AutoClassifier, AutoRegressor
from credibly.estimators.kinds import SINGLE_KINDS, restored
from credibly.reporting import job  # noqa: F401  (its stored classes must be known)
from credibly.storage.model_file import read_model

KINDS = SINGLE_KINDS | {"AutoRegressor": AutoRegressor, "AutoClassifier": AutoClassifier}


def load(path: str | os.PathLike[str]) -> Any:
    """The estimator that `save` wrote to `path`. Loading runs no code from the file.

    Raises:
        ModelFileError: The file is cut short, altered, or newer than this program.
    """
    return read_model(path, lambda saved: restored(saved, KINDS))
