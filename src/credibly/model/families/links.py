"""Links for a probability beside the logit. Each turns its eta into a logit, for the family that
it is given to."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import erfcx, expit, log_ndtr, ndtr, ndtri

from credibly.model.families.base import Family, Params
from credibly.model.families.classes import Bernoulli, Classes
from credibly.model.families.wrapper import Wrapper
from credibly.model.parameters import IDENTITY, LOG, LOGIT, Array, Link
from credibly.storage.state import stored

FARTHEST = 30.0  # eta, beyond which the complementary log-log is as good as at its limits


class ProbabilityLink(NamedTuple):
    link: Link
    logit: Callable[[Array], Array]  # of eta
    slope: Callable[[Array], Array]  # of that
    scale: str  # in words


def _probit_logit(eta: Array) -> Array:
    return log_ndtr(eta) - log_ndtr(-eta)


def _probit_slope(eta: Array) -> Array:
    """φ / (Φ(1 − Φ)), which is even."""
    size = np.abs(eta)
    return math.sqrt(2 / math.pi) / erfcx(size / math.sqrt(2)) / ndtr(size)


def _cloglog_logit(eta: Array) -> Array:
    hazard = np.exp(np.clip(eta, -FARTHEST, FARTHEST))
    return np.where(eta < -FARTHEST, eta, hazard + np.log(-np.expm1(-hazard)))


def _cloglog_slope(eta: Array) -> Array:
    hazard = np.exp(np.clip(eta, -FARTHEST, FARTHEST))
    return hazard / -np.expm1(-hazard)


OTHER_LINKS = {
    "probit": ProbabilityLink(
        Link(ndtri, lambda eta, xp: ndtr(eta)), _probit_logit, _probit_slope, "probit"
    ),
    "cloglog": ProbabilityLink(
        Link(
            lambda chance: np.log(-np.log1p(-chance)),
            lambda eta, xp: -xp.expm1(-xp.exp(xp.minimum(eta, FARTHEST))),
        ),
        _cloglog_logit,
        _cloglog_slope,
        "complementary log-log",
    ),
}
OWN_LINKS = {IDENTITY: "identity", LOG: "log", LOGIT: "logit"}


def with_link(family: Family, name: Any) -> Any:
    """The family under the link of this name; under its own, if there is none."""
    own = OWN_LINKS[family.link]
    if name is None or (isinstance(name, str) and name == own):
        return family
    is_probability = family.link is LOGIT and (
        isinstance(family, Bernoulli) or not isinstance(family, Classes)
    )
    if is_probability and isinstance(name, str) and name in OTHER_LINKS:
        kind: Any = LinkedBernoulli if isinstance(family, Bernoulli) else LinkedNumeric
        return kind(family, name)
    choices = " or ".join(f'"{link}"' for link in [own, *OTHER_LINKS][: 3 if is_probability else 1])
    raise ValueError(
        f'The family "{family.name}" takes link={choices}; got {name!r}. For ratios or differences '
        "of means under any link, use effects (ratio=True, --ratio)."
    )


class Linked(Family):
    """What the two kinds share. Only linear models take a link, so all is NumPy."""

    base: Any
    link_name: str

    @cached_property
    def _own(self) -> ProbabilityLink:
        return OTHER_LINKS[self.link_name]

    def changes(self) -> dict[str, Any]:
        meaning = self.base.meaning.replace("log-odds", self._own.scale)
        name = f"{self.base.name} ({self.link_name} link)"
        return {"name": name, "link": self._own.link, "meaning": meaning}

    def _on_logits(self, p: Params) -> Params:
        return {**p, "eta": self._own.logit(p["eta"])}

    def log_prob(self, y: Array, p: Params, xp: Any = np) -> Array:
        return self.base.log_prob(y, self._on_logits(p))

    def gradient(self, y: Array, p: Params) -> dict[str, Array]:
        found = self.base.gradient(y, self._on_logits(p))
        return found | {"eta": found["eta"] * self._own.slope(p["eta"])}

    def information(self, y: Array, p: Params) -> Array:
        return self.base.information(y, self._on_logits(p)) * self._own.slope(p["eta"]) ** 2

    def typical_eta(self, mean: Array, rows: float, exposure: Array = 1.0) -> Array:
        return self.link.of(expit(self.base.typical_eta(mean, rows, exposure)))


@stored("family/linked_bernoulli")
@dataclass(frozen=True)
class LinkedBernoulli(Linked, Classes):
    base: Bernoulli
    link_name: str

    takes, single_precision = Bernoulli.takes, False

    def __post_init__(self) -> None:
        vars(self).update(self.changes())

    def log_probabilities(self, p: Params, xp: Any = np) -> Array:
        return self.base.log_probabilities(self._on_logits(p))


@stored("family/linked")
@dataclass(frozen=True)
class LinkedNumeric(Linked, Wrapper):
    link_name: str

    def cdf(self, y: Array, p: Params) -> Array:
        return self.base.cdf(y, self._on_logits(p))

    def sf(self, y: Array, p: Params) -> Array:
        return self.base.sf(y, self._on_logits(p))

    def mean(self, p: Params) -> Array:
        return self.base.mean(self._on_logits(p))

    def variance(self, p: Params) -> Array:
        return self.base.variance(self._on_logits(p))

    def sample(self, rng: np.random.Generator, p: Params) -> Array:
        return self.base.sample(rng, self._on_logits(p))
