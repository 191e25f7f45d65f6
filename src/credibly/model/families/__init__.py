"""Likelihoods. A new one is a file here and a line in `FAMILIES`."""

from credibly.model.families.base import Family
from credibly.model.families.gaussian import Gaussian
from credibly.model.families.negative_binomial import NegativeBinomial
from credibly.model.families.poisson import Poisson
from credibly.model.families.student_t import StudentT

FAMILIES: dict[str, Family] = {
    "gaussian": Gaussian(),
    "student_t": StudentT(),
    "poisson": Poisson(),
    "negative_binomial": NegativeBinomial(),
}


def family_named(name: str) -> Family:
    if not isinstance(name, str) or name not in FAMILIES:
        raise ValueError(f"family must be one of {', '.join(map(repr, FAMILIES))}; got {name!r}.")
    return FAMILIES[name]
