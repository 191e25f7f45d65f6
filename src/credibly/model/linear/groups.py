"""The prior on group intercepts: a ~ N(0, sd σ·s), with one learnt s for each grouping column."""

from credibly.model.families import family_named
from credibly.model.priors import HalfCauchy, HalfNormal


def spread_prior(family: str | None) -> HalfCauchy | HalfNormal:
    """The prior on s. Classes (None) and counts have σ = 1.

    A new group's expected count is proportional to E exp(s²/2), which a tail any heavier than
    that of N⁺(0, 1) would make infinite.
    """
    if family is None:
        return HalfNormal(2.5)
    return HalfCauchy(1.0) if family_named(family).has_scale else HalfNormal(1.0)


def describe_groups(name: str, family: str | None) -> str:
    prior = spread_prior(family)
    sd = "σ·s" if isinstance(prior, HalfCauchy) else "s"
    return (
        f"intercepts of {name} ~ Normal(0, sd {sd}), with s ~ "
        f"{type(prior).__name__}({prior.scale:g})"
    )
