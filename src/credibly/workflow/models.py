"""The models that the command line offers by name."""

from typing import Any

from credibly.auto.candidates import default_candidates
from credibly.auto.estimators import AutoClassifier, AutoRegressor
from credibly.errors import DataError
from credibly.estimators.base import Estimator
from credibly.model.families import family_named
from credibly.workflow.preparing import Request


def build(name: str, request: Request, classify: bool) -> Estimator:
    if name == "auto":
        model = (AutoClassifier if classify else AutoRegressor)(random_state=request.seed)
        model._asked = _asked(request)
        return model
    if name == "network" and request.groups:
        raise DataError(
            "--group works with --model linear, sparse or auto. A network takes the column as a "
            "category: leave --group out, and pass --categorical if it holds numbers."
        )
    return offered(request, classify)[name]


def offered(request: Request, classify: bool) -> dict[str, Estimator]:
    models = default_candidates(classify, **_asked(request))
    return {name: model.set_params(random_state=request.seed) for name, model in models.items()}


def _asked(request: Request) -> dict[str, Any]:
    asked: dict[str, Any] = {"group_by": list(request.groups) or None, "device": request.device}
    if request.exposure is not None:
        asked |= {"exposure": request.exposure, "family": "negative_binomial"}
    if request.family is not None:
        family_named(request.family)
        asked["family"] = request.family
    return asked
