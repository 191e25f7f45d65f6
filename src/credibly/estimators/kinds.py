"""From plain state back to estimators. A kind's name is looked up here, never imported."""

from collections.abc import Mapping

from credibly.errors import ModelFileError
from credibly.estimators.base import Estimator
from credibly.estimators.fitted import SavedEstimator
from credibly.estimators.linear.estimators import LinearClassifier, LinearRegressor
from credibly.estimators.network.estimators import NetworkClassifier, NetworkRegressor

SINGLE_KINDS: dict[str, type[Estimator]] = {
    "LinearRegressor": LinearRegressor,
    "LinearClassifier": LinearClassifier,
    "NetworkRegressor": NetworkRegressor,
    "NetworkClassifier": NetworkClassifier,
}


def restored(
    saved: SavedEstimator, kinds: Mapping[str, type[Estimator]] = SINGLE_KINDS
) -> Estimator:
    if saved.kind not in kinds:
        raise ModelFileError(f"it holds a {saved.kind!r}, which this version does not know")
    parameters = dict(saved.parameters)
    if parameters.get("candidates"):
        parameters["candidates"] = {k: restored(v) for k, v in parameters["candidates"].items()}
    model = kinds[saved.kind](**parameters)
    if saved.fitted is not None:
        model._state = saved.fitted
    return model
