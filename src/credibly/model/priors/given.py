"""All the priors that a user gave, each in its place."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from credibly.model.families.base import NOISE
from credibly.model.priors import (
    Flat,
    HalfCauchy,
    HalfNormal,
    Normal,
    NormalInverseGamma,
    Prior,
    ScalePrior,
    Uniform,
)
from credibly.model.priors.groups import GroupPriors
from credibly.model.priors.named import ByName, require_kind
from credibly.model.priors.scale import check_noise

NAMED_SCALES = ("smooth", "ar1", "trend")  # kinds of term, whose row KIND_scale takes a prior
# How a summary's rows for hyperparameters begin: those that can't be given a prior, and all.
UNNAMEABLE_ROWS = (
    "group_correlation|gp_scale|length_scale|autocorrelation|ar1_coefficient|slope_scale|damping"
    "|start_scale"
)
SCALE_ROWS = rf"({UNNAMEABLE_ROWS}|(group|{'|'.join(NAMED_SCALES)})_scale)\["


@dataclass(frozen=True)
class Priors:
    """As they were given: None stands for the default."""

    coefficients: Prior | None = None
    intercept: Normal | Flat | Uniform | None = None
    noise: float | ScalePrior | None = None
    groups: GroupPriors = field(default_factory=lambda: GroupPriors(None, None))
    # By their rows in a summary:
    fixed: Mapping[str, Any] = field(default_factory=dict)  # all but eta's intercept
    shapes: Mapping[str, Any] = field(default_factory=dict)
    curves: Mapping[str, Any] = field(default_factory=dict)  # those of `NAMED_SCALES`

    def with_names(self, given: Mapping[str, Any], shapes: Collection[str]) -> "Priors":
        """With each of `prior={name: prior}` in its place. `shapes` are the family's."""
        left = {str(name): prior for name, prior in given.items()}

        def taken(pattern: str) -> dict[str, Any]:
            return {n: left.pop(n) for n in list(left) if re.match(rf"(\w+~)?({pattern})", n)}

        def scales(kinds: str) -> dict[str, Any]:
            priors = taken(rf"({kinds})_scale\[")
            return {n: require_kind(n, p, HalfNormal, HalfCauchy) for n, p in priors.items()}

        groups = scales("group")
        for is_twice, argument in (
            ("intercept" in left and self.intercept is not None, "intercept_prior"),
            (NOISE in left and self.noise is not None, "noise"),
            (groups and self.groups.scales is not None, "group_prior"),
        ):
            if is_twice:
                raise ValueError(f"prior names what {argument} sets too. Keep one.")
        for name in taken(rf"({UNNAMEABLE_ROWS}|threshold)\[|global_scale$"):
            raise ValueError(
                f"prior can't name {name!r}. For the correlations of groups, use correlation_prior."
            )
        intercept, noise = left.pop("intercept", self.intercept), left.pop(NOISE, self.noise)
        curves = scales("|".join(NAMED_SCALES))
        of_shapes = {name: left.pop(name) for name in list(left) if name in shapes}
        among_groups = replace(self.groups, scales=groups or self.groups.scales)
        return Priors(None, intercept, noise, among_groups, left, of_shapes, curves)

    def check(self, has_intercept: bool, has_noise: bool) -> None:
        """Refuse arguments that are not priors, or that contradict each other."""
        prior, intercept, noise = self.coefficients, self.intercept, self.noise
        if not isinstance(prior, Prior | None):
            kinds = (kind for kind in Prior.__subclasses__() if kind is not ByName)
            choices = ", ".join(f"{kind.__name__}(…)" for kind in kinds)
            raise ValueError(f"prior must be one of {choices}, or a dict by name; got {prior!r}.")
        if intercept is not None and not has_intercept:
            raise ValueError("intercept_prior needs fit_intercept=True.")
        if not isinstance(intercept, Normal | Flat | Uniform | None):
            raise ValueError(f"intercept_prior must be Normal, Flat or Uniform; got {intercept!r}.")
        check_noise(noise)
        if isinstance(prior, NormalInverseGamma) and noise is not None:
            raise ValueError("NormalInverseGamma covers the noise: leave noise out, or use Normal.")
        if not has_noise and (noise is not None or isinstance(prior, NormalInverseGamma)):
            raise ValueError(
                "This family has no noise scale: leave noise out, and use Normal in place of "
                "NormalInverseGamma."
            )
        self.groups.check()

    def of_predictor(self, name: str, default: Prior) -> Prior:
        """That of the fixed effects."""
        rows = [r for r in self.fixed if predictor_of(r) == name and r != f"{name}~intercept"]
        named = {row.removeprefix(f"{name}~"): self.fixed[row] for row in rows}
        return ByName(default, named) if named else default


def predictor_of(row: str) -> str:
    """The empty name for eta."""
    return match[1] if (match := re.match(r"(\w+)~", row)) else ""
