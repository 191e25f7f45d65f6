"""Convert a model file of version 1 into the records of version 2. Nothing else knows of it."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from credibly.storage import version_2
from credibly.storage.state import Record, from_state, sparse_matrix

VERSION = 1

_PRIORS = (
    "normal normal_inverse_gamma flat uniform hierarchical ard horseshoe half_normal half_cauchy "
    "inverse_gamma"
)
# Records that only changed their kind, or some keys. None drops a key.
_RENAMED: dict[str, tuple[str, dict[str, str | None]]] = {
    **{kind: (f"prior/{kind}", {}) for kind in _PRIORS.split()},
    **{kind: (f"basis/{kind}", {}) for kind in ("polynomial", "spline", "rbf", "relu")},
    "monomials": ("expansion/polynomial", {}),
    "waves": ("expansion/spline", {}),
    "bumps": ("expansion/radial", {"spread": "sd"}),
    "hinges": ("expansion/relu", {"bends": "thresholds"}),
    "design": ("design", {"references": None}),
    "check": ("check", {f"_{key}": key for key in ("scores", "coverage", "reliability")}),
    "column_moments": ("moments", {"spread": "target_mad"}),
    "nodes": ("nodes", {"tied": "updated"}),
    "spectrum": (
        "spectrum",
        {
            "level": "target_mean",
            "strength": "singular_values",
            "seen": "projections",
            "rest": "residual_squares",
            "unseen": "prior_sd",
        },
    ),
    "input_scaling": ("input_scaling", {"spread": "sd"}),
    "network_output": ("network_output", {"log_rate": "typical_eta"}),
    "network_constants": (
        "network_constants",
        {"layer_spread": "layer_log_sd", "input_spread": "input_log_sd"},
    ),
    "network_effects": ("network_effects", {"reach": "sensitivity"}),
}
UNCHECKED = "The effects are unchecked, since an earlier version fitted this model. Fit it again."


def array_names(header: dict[str, Any]) -> range:
    return range(header["arrays"])


def converted(tree: bytes, arrays: Mapping[str, np.ndarray]) -> Any:
    """The value that `model.json` and its numbered arrays stand for."""

    def named(node: dict[str, Any]) -> dict[str, Any]:
        return {"$": "array", "name": str(node["index"])} if node.get("$") == "array" else node

    return _built(_fit(from_state(json.loads(tree, object_hook=named), arrays, _renamed)))


def _renamed(record: Record) -> Record:
    old = record.values
    if record.kind == "sparse_rows":
        table = _sparse(old, (len(old["weights"]), old["width"]))
        return _record("sparse_rows", table=table, weights=old["weights"])
    if record.kind == "row_basis":
        rows = _sparse(old, (len(old["mix"]), len(old["shift"])))
        return _record("row_basis", rows=rows, totals=old["lean"], **_picked(old, "mix", "shift"))
    kind, keys = _RENAMED.get(record.kind, (record.kind, {}))
    return Record(kind, {new: value for key, value in old.items() if (new := keys.get(key, key))})


def _spec(estimator: Record) -> Record:
    name, arguments = estimator.values["kind"], dict(estimator.values["parameters"])
    if arguments.get("candidates"):
        arguments["candidates"] = {
            key: _spec(value) for key, value in arguments["candidates"].items()
        }
    kind = name.removesuffix("Regressor").removesuffix("Classifier").lower()
    return _record(f"spec/{kind}", classify=name.endswith("Classifier"), **arguments)


def _fit(estimator: Record) -> Record:
    fit = dict(estimator.values["fitted"].values)
    outcome = dict(fit.pop("outcome").values)
    posterior, carried, kind = outcome.pop("posterior"), outcome.pop("carried"), "fit"
    if posterior.kind == "blend":
        each = [dict(member.values) for member in posterior.values["members"]]
        members = [_record("member", fit=_fit(old.pop("estimator")), **old) for old in each]
        posterior, kind = _record("posterior/stacked", members=tuple(members)), "fit/stacked"
        fit["held_out"], carried = carried, None
    elif posterior.kind.endswith("network_posterior"):
        posterior = _network(posterior, fit["target"].values["classes"])
    else:
        if carried is not None and carried.kind == "carried_likelihood":
            carried = _earlier_rows(carried.values, posterior.values["groups"])
        posterior = _linear(posterior)
    checked = outcome["diagnostics"].values | {"unchecked": (UNCHECKED,)}
    outcome["diagnostics"] = _record("diagnostics", **checked)
    record = _record("outcome", posterior=posterior, row_summary=carried, **outcome)
    return _record(kind, spec=_spec(estimator), outcome=record, **fit)


def _family(name: str | None, labels: Any) -> Record:
    if name is None and len(labels) > 2:
        return _record("family/categorical", labels=tuple(map(str, labels)))
    return _record(f"family/{name or 'bernoulli'}")


def _network(posterior: Record, classes: Any) -> Record:
    old, model = posterior.values, posterior.values["model"].values
    structure = dict(model["structure"].values)
    name, shapes = structure.pop("family_name"), np.zeros((len(old["shape"]), 0))
    if name in ("student_t", "negative_binomial"):
        shapes = np.log(old["shape"] - 2 * (name == "student_t"))[:, None]
    new = _record("network_structure", family=_family(name, classes), **structure)
    return _record(
        "posterior/" + posterior.kind.removesuffix("_posterior"),
        model=Record("model/network", model | {"structure": new}),
        raw_noise=old["noise_level"],
        shapes=shapes,
        input_effects=old["effects"],
        **_picked(old, "layers", "chains", "mode"),
    )


def _linear(posterior: Record) -> Record:
    old, kind = posterior.values, posterior.kind
    priors, family = old["priors"].values, old.get("family", "gaussian")
    scales, intercept = priors["scales"].values, priors["intercept"] and priors["intercept"].values
    # Draws now take the intercept where its Normal prior is stated.
    at_zero = (
        "level" in old and intercept and intercept["at_zero"] and intercept["scale"] < math.inf
    )
    fixed = _record(
        "term/fixed",
        design=old["design"],
        prior=_coefficient_prior(priors["weights"], scales["unit"]),
        mean=scales["centre"],
        sd=scales["spread"],
        centred=bool(intercept and not at_zero),
        **_picked(scales, "unit", "correlation"),
    )
    terms = [fixed, *_varying(old.get("groups"), family, scales["has_noise"])]
    if intercept:
        mean = intercept["mean"] if intercept["scale"] < math.inf else scales["target_centre"]
        bounds = _picked(intercept, "low", "high", "at_zero")
        terms.insert(0, _record("term/intercept", mean=mean, sd=intercept["scale"], **bounds))
    model = _record(
        "model/linear",
        family=_family(family, old.get("classes", ())),
        terms=tuple(terms),
        noise=priors["noise"],
        target_scale=scales["target_scale"],
    )
    if kind == "pending_linear":
        return _record("posterior/pending", model=model, reason=old["reason"])
    if kind == "exact_linear":
        return _record(
            "posterior/exact", model=model, **_picked(old, "spectrum", "nodes", "mode_only")
        )
    moved = scales["centre"] * bool(at_zero)
    return _record(f"posterior/{kind}", model=model, **_draws(old, bool(intercept), moved))


def _coefficient_prior(weights: Record, unit: np.ndarray) -> Record:
    old = weights.values
    if weights.kind == "gaussian_weights":
        return _record("coefficient_prior", **old)
    if weights.kind == "bounded_weights":
        free = old["low"] < old["high"]
        root = free / np.where(unit > 0, unit, np.inf)
        mean, bounds = np.where(free, 0, old["low"]), np.array([old["low"], old["high"]])
        return _record("coefficient_prior", mean=mean, root=root, bounds=bounds)
    light, local = old.get("light_scale"), None
    scale = _record(
        "prior/half_normal" if light else "prior/half_cauchy",
        scale=light or old.get("global_scale", 1.0),
    )
    if weights.kind == "shrunk_weights":
        local = _record("local_scales", **_picked(old, "shrunk", "slab", "wide"))
    learnt = {"relative": True, "scale": scale, "local": local}
    return _record("coefficient_prior", mean=0 * unit, root=old["per_unit"], **learnt)


def _varying(groups: Record | None, family: str | None, has_noise: bool) -> list[Record]:
    kind = "prior/half_cauchy" if has_noise else "prior/half_normal"
    scale = _record(kind, scale=2.5 if family is None else 1.0)
    pairs = zip(groups.values["names"], groups.values["levels"], strict=True) if groups else ()
    return [
        _record(
            "term/varying",
            grouping=_record(
                "grouping",
                factors=(_record("variable/factor", name=name, levels=levels, grouping=index),),
            ),
            covariance=_record("covariance_prior", scales=(scale,), sets=(1,), concentration=1.0),
            relative=True,
        )
        for index, (name, levels) in enumerate(pairs)
    ]


def _draws(old: dict[str, Any], intercept: bool, moved: np.ndarray) -> dict[str, Any]:
    """With the intercept `moved` back from the column means."""
    coefficients, auxiliary, scales = {"coef": old["weights"]}, dict(old["scalars"]), {}
    if intercept:
        coefficients["intercept"] = (old["level"] - old["weights"] @ moved)[..., None]
    if "global_scale" in auxiliary:
        scales["coef"] = auxiliary.pop("global_scale")
    groups, start = old["groups"] and old["groups"].values, 0
    for index, name in enumerate(groups["names"] if groups else ()):
        key, stop = f"group[{name}]", start + len(groups["levels"][index])
        coefficients[key], start = groups["effects"][..., start:stop], stop
        scales[key] = groups["spreads"][..., index] / auxiliary.get("noise_scale", 1.0)
    draws: dict[str, Any] = {"coefficients": coefficients, "auxiliary": auxiliary, "scales": scales}
    if "gaussian" in old:
        gaussian = old["gaussian"].values
        mean, root = gaussian["mean"].copy(), gaussian["root"].copy()
        mean[:, 0] -= mean[:, 1:] @ moved
        root[:, 0] -= moved @ root[:, 1:]
        wide = {"prior": gaussian["prior"], "row_space": gaussian["seen"]}
        draws["gaussian"] = _record("laplace_gaussian", mean=mean, root=root, **wide)
    return draws


def _earlier_rows(old: dict[str, Any], groups: Record | None) -> Record:
    matrix, *indices = old["curvature"]
    if indices:
        matrix = sparse_matrix(matrix, indices[0], indices[1], (len(old["theta"]),) * 2)
    expansion = _record(
        "quadratic",
        auxiliary=old["scalars"],
        information=matrix,
        auxiliary_gradient=old["scalar_gradient"],
        auxiliary_information=old["scalar_curvature"],
        **_picked(old, "theta", "value", "gradient"),
        power=-2.0 * old["learns_noise"],
    )
    keys = [f"group[{name}]" for name in (groups.values["names"] if groups else ())]
    terms = (*keys, "intercept", "coef")
    return _record(
        "earlier_rows", expansion=expansion, terms=terms, **_picked(old, "moments", "centre")
    )


def _record(kind: str, /, **values: Any) -> Record:
    return Record(kind, values)


def _picked(values: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: values[key] for key in keys}


def _sparse(old: dict[str, Any], shape: tuple[int, int]) -> Any:
    return sparse_matrix(old["data"], old["indices"], old["starts"], shape)


def _built(value: Any) -> Any:
    if isinstance(value, Record):
        return version_2.converted(Record(value.kind, _built(value.values)))
    if isinstance(value, dict):
        return {key: _built(item) for key, item in value.items()}
    return type(value)(map(_built, value)) if isinstance(value, tuple | list) else value
