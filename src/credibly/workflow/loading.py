"""Open a model file."""

import os
from typing import Any

from credibly.errors import ModelFileError
from credibly.estimators.base import Estimator
from credibly.estimators.fitted import SavedEstimator
from credibly.estimators.linear import LinearClassifier, LinearRegressor
from credibly.estimators.network import NetworkClassifier, NetworkRegressor
from credibly.storage.model_file import read_model

KINDS: dict[str, type[Estimator]] = {
    "LinearRegressor": LinearRegressor,
    "LinearClassifier": LinearClassifier,
    "NetworkRegressor": NetworkRegressor,
    "NetworkClassifier": NetworkClassifier,
}


def load(path: str | os.PathLike[str]) -> Any:
    """The estimator that `save` wrote to `path`. Loading runs no code from the file."""
    return read_model(path, _rebuild)


def _rebuild(saved: SavedEstimator) -> Estimator:
    if saved.kind not in KINDS:
        raise ModelFileError(f"it holds a {saved.kind!r}, which this version does not know")
    model = KINDS[saved.kind](**saved.parameters)
    if saved.fitted is not None:
        model._state = saved.fitted
    return model
