"""The models that the command line offers by name: Auto, and its candidates."""

from dataclasses import replace
from typing import Any

from credibly.auto.spec import AutoSpec
from credibly.errors import DataError
from credibly.posterior.fit import Spec
from credibly.workflow.priors import prior_of
from credibly.workflow.request import Request


def build(name: str, request: Request, classify: bool) -> Spec:
    """With those of the flags that the model takes, and the first of any formulas."""
    auto_takes_family = not (request.trials or request.family == "cox")
    auto = AutoSpec(
        classify=classify,
        family=request.family if auto_takes_family else None,
        exposure=request.exposure,
        group_by=list(request.group) or None,
        cluster=request.cluster,
        weighting=request.weighting,
        device=request.device,
        random_state=request.seed,
        time_limit=request.time_limit,
    )
    auto.check()
    if name == "auto":
        return auto
    arguments: dict[str, Any] = {"zeros": request.zeros, "ordered": request.ordered}
    arguments |= request.response
    if request.event_value:
        arguments["event"] = f"{request.event}={request.event_value}"
    if not auto_takes_family:
        arguments["family"] = request.family
    if name != "network":
        formula = request.formula[0] if request.formula else None
        arguments |= {"formula": formula, "link": request.link, "missing": request.missing}
    if name == "linear" and request.prior:
        arguments["prior"] = prior_of(request.prior)
    spec = replace(auto.basic_candidates[name], random_state=request.seed, **arguments)
    spec.check()
    return spec


def beyond_networks(request: Request) -> list[str]:
    """The flags that ask for a kind of target that no network takes."""
    linear = ("se", "censored", "event", "upper", "entry", "ordered", "link")
    flags = [flag for flag in linear if getattr(request, flag)]
    if request.family in ("ordinal", "cox"):
        flags.append(f"family {request.family}")
    if request.zeros == "inflated":
        flags.append("zeros inflated")
    return flags


def model_to_fit(name: str, request: Request) -> str:
    """A flag of the linear model's turns auto into that. One that can't apply is refused."""
    flags = beyond_networks(request)
    flags += [flag for flag in ("formula", "prior") if getattr(request, flag)]
    if request.missing != "auto":
        flags.append("missing")
    if name == "auto" and (flags or request.zeros or request.trials):
        name = "linear"
    if name != "linear" and request.prior:
        raise DataError(f"--prior is for --model linear, not {name}.")
    if name == "network" and flags:
        raise DataError(f"--{flags[-1]} is for --model linear or sparse, not network.")
    if name == "network" and request.group:
        raise DataError(
            "--group works with --model linear, sparse or auto. A network takes the column as a "
            "category: leave --group out, and pass --categorical if it holds numbers."
        )
    if name != "auto" and request.time_limit is not None:
        raise DataError(
            f"--time-limit is for Auto, which can stop early, and this model is {name}."
        )
    if len(request.formula) > 1:
        raise DataError("fit takes one formula. To set several against each other, use compare.")
    return name
