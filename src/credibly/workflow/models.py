"""The models that the command line offers by name."""

from dataclasses import replace

from credibly.auto.spec import AutoSpec
from credibly.errors import DataError
from credibly.estimators.spec import Spec
from credibly.workflow.preparing import Request


def offered(request: Request, classify: bool) -> dict[str, Spec]:
    """Auto, and its candidates."""
    auto = AutoSpec(
        classify=classify,
        family=request.family,
        exposure=request.exposure,
        group_by=list(request.groups) or None,
        device=request.device,
        random_state=request.seed,
    )
    auto.check()
    single = {name: replace(spec, random_state=request.seed) for name, spec in auto.offered.items()}
    return {"auto": auto, **single}


def build(name: str, request: Request, classify: bool) -> Spec:
    if name == "network" and request.groups:
        raise DataError(
            "--group works with --model linear, sparse or auto. A network takes the column as a "
            "category: leave --group out, and pass --categorical if it holds numbers."
        )
    return offered(request, classify)[name]
