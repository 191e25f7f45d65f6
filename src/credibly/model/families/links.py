"""A family under a link that is not its usual one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from credibly.model.families.base import Family, Params, sum_over_rows
from credibly.model.families.classes import Bernoulli, Classes
from credibly.model.families.ordinal import Ordinal
from credibly.model.families.relinks import RELINKS, Relink
from credibly.model.families.wrapper import Wrapper
from credibly.model.parameters import IDENTITY, LOG, LOGIT, Array
from credibly.storage.state import stored

NAMES = {IDENTITY: "identity", LOG: "log", LOGIT: "logit"}
LEAST_AMOUNT = 1e-50  # of a mean that has units, so that `EDGE` would not do
LEAST_SHARE = 1e-3  # of an amount. Under a smaller mean, the amount is all but impossible.


def with_link(family: Family, name: Any) -> Any:
    """The family under the link of this name; under its usual one, if there is none."""
    choices = (NAMES[family.link], *family.other_links)
    if name is not None and not (isinstance(name, str) and name in choices):
        listed = " or ".join(f'"{link}"' for link in choices)
        raise ValueError(
            f'The family "{family.name}" takes link={listed}; got {name!r}. For ratios or '
            "differences of means under any link, use effects (ratio=True, --ratio)."
        )
    if name in (None, choices[0]):
        return family
    if isinstance(family, Ordinal):
        return replace(family, link_name=name)
    kind: Any = LinkedBernoulli if isinstance(family, Bernoulli) else LinkedNumeric
    return kind(family, name)


class Linked(Family):
    """What the two kinds share. Only linear models take a link, so all is NumPy.

    Where eta gives no possible mean, a prediction has the nearest possible one. The likelihood
    there goes on as its quadratic at the edge. That is so steep that the posterior is cut off, and
    yet it leads Newton's method back from a start outside.
    """

    base: Any
    link_name: str

    @cached_property
    def _relink(self) -> Relink:
        relink = RELINKS[self.base.link, self.link_name]
        return relink._replace(low=LEAST_AMOUNT) if self._is_amount else relink

    @property
    def _is_amount(self) -> bool:
        return self.base.support.link is LOG

    def changes(self) -> dict[str, Any]:
        link, usual, meaning = self._relink.link, self.base.link, self.base.meaning
        if usual is LOGIT:
            meaning = meaning.replace("log-odds", self._relink.scale)
        elif link is LOG:
            meaning = f"the log of expected {meaning}"
        else:
            meaning = meaning.removeprefix("the log of ")
        return {
            "name": f"{self.base.name} ({self.link_name} link)",
            "link": link,
            "meaning": meaning,
            "orthogonal": self.base.orthogonal,
        }

    @property
    def usual(self) -> Family:
        return self.base

    @property
    def in_target_units(self) -> bool:
        return self.link is IDENTITY and self.base.link is LOG

    @property
    def grows_exponentially(self) -> bool:
        return self.base.link is IDENTITY

    @property
    def has_edge(self) -> bool:
        return math.isfinite(self._relink.low) or math.isfinite(self._relink.high)

    def out_of_range(self, eta: np.ndarray) -> np.ndarray:
        return (eta < self._relink.low) | (eta > self._relink.high)

    def usual_eta(self, eta: Array) -> Array:
        return self._relink.usual(np.clip(eta, self._relink.low, self._relink.high))

    def _usual(self, p: Params) -> Params:
        return {**p, "eta": self.usual_eta(p["eta"])}

    def _at_edge(self, y: Array, p: Params) -> tuple[Params, Array, Array]:
        """The base's parameters at the nearest eta in range, the slope there, and the distance."""
        low = np.maximum(LEAST_SHARE * y, LEAST_AMOUNT) if self._is_amount else self._relink.low
        eta = np.clip(p["eta"], low, self._relink.high)
        return {**p, "eta": self._relink.usual(eta)}, self._relink.slope(eta), p["eta"] - eta

    def log_prob(self, y: Array, p: Params, xp: ModuleType = np) -> Array:
        return self.base.log_prob(y, self._usual(p))

    def log_likelihood(self, y: Array, p: Params, weights: np.ndarray | None) -> np.ndarray:
        at, slope, beyond = self._at_edge(y, p)
        terms = self.base.log_prob(y, at)
        if beyond.any():
            step, by_eta = slope * beyond, self.base.gradient(y, at)["eta"]
            terms = terms + step * (by_eta - step * self.base.information(y, at) / 2)
        return sum_over_rows(terms, weights)

    def gradient(self, y: Array, p: Params) -> dict[str, Array]:
        at, slope, beyond = self._at_edge(y, p)
        gradient = self.base.gradient(y, at)
        back = slope * beyond * self.base.information(y, at) if beyond.any() else 0
        return gradient | {"eta": (gradient["eta"] - back) * slope}

    def information(self, y: Array, p: Params) -> Array:
        at, slope, _ = self._at_edge(y, p)
        return self.base.information(y, at) * slope**2

    def joint_information(self, y: Array, p: Params, names: Sequence[str]) -> np.ndarray:
        at, slope, _ = self._at_edge(y, p)
        joint = self.base.joint_information(y, at, names)
        joint[0] *= slope
        joint[:, 0] *= slope
        return joint

    def typical_eta(self, mean: Array, rows: float, exposure: Array = 1.0) -> Array:
        return self.link.of(self.base.link.inverse(self.base.typical_eta(mean, rows, exposure), np))


@stored("family/linked_bernoulli")
@dataclass(frozen=True)
class LinkedBernoulli(Linked, Classes):
    base: Bernoulli
    link_name: str

    takes, single_precision = Bernoulli.takes, False

    def __post_init__(self) -> None:
        vars(self).update(self.changes())

    def log_probabilities(self, p: Params, xp: ModuleType = np) -> Array:
        return self.base.log_probabilities(self._usual(p))


@stored("family/linked")
@dataclass(frozen=True)
class LinkedNumeric(Linked, Wrapper):
    link_name: str

    @property
    def horizon(self) -> Any:
        return self.base.horizon

    def within(self, until: float, measure: str | None) -> Family:
        return replace(self, base=self.base.within(until, measure))  # type: ignore[arg-type]

    def cdf(self, y: Array, p: Params) -> Array:
        return self.base.cdf(y, self._usual(p))

    def sf(self, y: Array, p: Params) -> Array:
        return self.base.sf(y, self._usual(p))

    def log_tail(self, y: Array, p: Params, side: int) -> Array:
        return self.base.log_tail(y, self._usual(p), side)

    def mean(self, p: Params) -> Array:
        return self.base.mean(self._usual(p))

    def variance(self, p: Params) -> Array:
        return self.base.variance(self._usual(p))

    def sample(self, rng: np.random.Generator, p: Params) -> Array:
        return self.base.sample(rng, self._usual(p))
