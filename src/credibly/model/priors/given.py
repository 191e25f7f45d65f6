"""All the priors that a user gave, each in its place."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from credibly.model.families.base import NOISE
from credibly.model.priors import Flat, HalfCauchy, HalfNormal, Normal, Prior, ScalePrior, Uniform
from credibly.model.priors.groups import GroupPriors
from credibly.model.priors.named import ByName, require_kind

NAMED_SCALES = ("smooth", "ar1", "trend")  # kinds of term, whose row KIND_scale takes a prior
UNNAMEABLE = re.compile(
    r"(\w+~)?((group_correlation|gp_scale|length_scale|threshold|autocorrelation|ar1_coefficient"
    r"|slope_scale|damping|start_scale)\[|global_scale$)"
)


@dataclass(frozen=True)
class Priors:
    """As they were given: None stands for the default."""

    coefficients: Prior | None = None
    intercept: Normal | Flat | Uniform | None = None
    noise: float | ScalePrior | None = None
    groups: GroupPriors = field(default_factory=lambda: GroupPriors(None, None))
    # By their rows in a summary:
    fixed: Mapping[str, Any] = field(
        default_factory=dict
    )  # any predictor's, but for eta's intercept
    shapes: Mapping[str, Any] = field(default_factory=dict)
    curves: Mapping[str, Any] = field(default_factory=dict)  # those of `NAMED_SCALES`

    def with_names(self, given: Mapping[str, Any], shapes: Collection[str]) -> "Priors":
        """With each of `prior={name: prior}` in its place. `shapes` are the family's."""
        left = {str(name): prior for name, prior in given.items()}

        def taken(is_meant: Callable[[str], bool]) -> dict[str, Any]:
            return {name: left.pop(name) for name in list(left) if is_meant(name)}

        def scales(stem: str) -> dict[str, Any]:
            found = taken(lambda name: re.match(rf"(\w+~)?{stem}\[", name) is not None)
            return {n: require_kind(n, p, HalfNormal, HalfCauchy) for n, p in found.items()}

        groups = scales("group_scale")
        for is_twice, argument in (
            ("intercept" in left and self.intercept is not None, "intercept_prior"),
            (NOISE in left and self.noise is not None, "noise"),
            (groups and self.groups.scales is not None, "group_prior"),
        ):
            if is_twice:
                raise ValueError(f"prior names what {argument} sets too. Keep one.")
        for name in taken(lambda name: bool(UNNAMEABLE.match(name))):
            raise ValueError(
                f"prior can't name {name!r}. For the correlations of groups, use correlation_prior."
            )
        intercept, noise = left.pop("intercept", self.intercept), left.pop(NOISE, self.noise)
        curves, own = scales(f"({'|'.join(NAMED_SCALES)})_scale"), taken(shapes.__contains__)
        among_groups = replace(self.groups, scales=groups or self.groups.scales)
        return Priors(None, intercept, noise, among_groups, left, own, curves)

    def of_predictor(self, name: str, default: Prior) -> Prior:
        """That of the fixed effects."""
        own = {
            key.removeprefix(f"{name}~"): prior
            for key, prior in self.fixed.items()
            if predictor_of(key) == name and key != f"{name}~intercept"
        }
        return ByName(default, own) if own else default


def predictor_of(row: str) -> str:
    """The empty name for eta."""
    return found[1] if (found := re.match(r"(\w+)~", row)) else ""
