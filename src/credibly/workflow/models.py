"""The models that the command line offers by name."""

from dataclasses import replace
from typing import Any

from credibly.auto.spec import AutoSpec
from credibly.errors import DataError
from credibly.posterior.fit import Spec
from credibly.workflow.preparing import Request
from credibly.workflow.priors import prior_of


def named_specs(request: Request, classify: bool) -> dict[str, Spec]:
    """Auto, and its candidates."""
    is_apart = request.trials or request.family == "cox"  # which Auto itself does not take
    auto = AutoSpec(
        classify=classify,
        family=None if is_apart else request.family,
        exposure=request.exposure,
        group_by=list(request.groups) or None,
        cluster=request.cluster,
        weighting=request.weighting,
        device=request.device,
        random_state=request.seed,
        time_limit=request.time_limit,
    )
    auto.check()
    given: dict[str, Any] = {
        "zeros": request.zeros,
        "ordered": request.ordered,
        **request.arguments,
    }
    given |= {"family": request.family} if is_apart else {}
    single = {
        name: replace(spec, random_state=request.seed, **given)
        for name, spec in auto.basic_candidates.items()
    }
    linked: dict[str, Any] = {"link": request.link}
    single |= {name: replace(single[name], **linked) for name in ("linear", "sparse")}
    return {"auto": auto, **single}


def linear_specs(request: Request, classify: bool, name: str = "linear") -> dict[str, Spec]:
    """The model `name`, with the flags that only a linear one takes: one for each formula."""
    spec: Any = named_specs(request, classify)[name]
    spec = replace(spec, prior=prior_of(request.prior) or spec.prior, missing=request.missing)
    specs = {text: replace(spec, formula=text) for text in request.formulas} or {name: spec}
    for own in specs.values():
        own.check()
    return specs


def beyond_networks(request: Request) -> list[str]:
    """The flags that ask for a kind of target that no network takes."""
    linear = ("se", "censored", "event", "upper", "entry", "ordered", "link")
    flags = [flag for flag in linear if getattr(request, flag)]
    flags += [f"family {request.family}"] * (request.family in ("ordinal", "cox"))
    return flags + ["zeros inflated"] * (request.zeros == "inflated")


def model_for(request: Request, name: str) -> str:
    """A flag of the linear model's turns auto into that."""
    given: dict[str, Any] = {
        "formula": request.formulas,
        "prior": request.prior,
        "missing": request.missing != "auto",
    }
    flags = [*beyond_networks(request), *(flag for flag, value in given.items() if value)]
    if flags and (name == "network" or (name == "sparse" and request.prior)):
        takers = "linear" if request.prior else "linear or sparse"
        raise DataError(f"--{flags[-1]} is for --model {takers}, not {name}.")
    name = "linear" if (flags or request.zeros or request.trials) and name == "auto" else name
    if request.time_limit is not None and name != "auto":
        raise DataError(
            f"--time-limit is for Auto, which can stop early, and this model is {name}."
        )
    return name


def build(name: str, request: Request, classify: bool) -> Spec:
    if name == "network" and request.groups:
        raise DataError(
            "--group works with --model linear, sparse or auto. A network takes the column as a "
            "category: leave --group out, and pass --categorical if it holds numbers."
        )
    if name not in ("linear", "sparse"):
        (spec := named_specs(request, classify)[name]).check()
        return spec
    if len(request.formulas) > 1:
        raise DataError("fit takes one formula. To set several against each other, use compare.")
    return next(iter(linear_specs(request, classify, name).values()))
