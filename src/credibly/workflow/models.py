"""The models that the command line offers by name."""

from typing import Any

from credibly.errors import DataError
from credibly.estimators.base import Estimator
from credibly.estimators.linear import LinearClassifier, LinearRegressor
from credibly.estimators.network import NetworkClassifier, NetworkRegressor
from credibly.workflow.preparing import Request


def build(name: str, request: Request, classify: bool) -> Estimator:
    arguments: dict[str, Any] = {"random_state": request.seed}
    if request.exposure is not None:
        arguments |= {"exposure": request.exposure, "family": "negative_binomial"}
    if request.family is not None:
        arguments["family"] = request.family
    if name == "network":
        if request.groups:
            raise DataError(
                "--group works with --model linear or sparse. A network takes the column as a "
                "category: leave --group out, and pass --categorical if it holds numbers."
            )
        return NetworkClassifier(**arguments) if classify else NetworkRegressor(**arguments)
    arguments["group_by"] = list(request.groups) or None
    return LinearClassifier(**arguments) if classify else LinearRegressor(**arguments)
