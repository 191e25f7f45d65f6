"""Ordered classes, by a cumulative link (McCullagh 1980): link P(y ≤ k) = threshold_k − eta."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from types import ModuleType

import numpy as np
from scipy.special import expit

from credibly.model.families.base import Params
from credibly.model.families.classes import Classes
from credibly.model.families.relinks import RELINKS, Relink
from credibly.model.parameters import LOGIT, Array, Parameter, softplus
from credibly.storage.state import stored

GAP_SCALE = 5.0
FAR = 1e6  # stands for the infinite thresholds at either end


@stored("family/ordinal")
@dataclass(frozen=True)
class Ordinal(Classes):
    """The middle threshold is 0, and the model's intercept stands in for it. The others follow
    from the gaps between them, which are its shapes: one for each class but the first and last."""

    takes = "one of several classes, in an order"
    labels: tuple[str, ...]
    link_name: str = "logit"

    name, has_thresholds, single_precision = "ordinal", True, False
    other_links, meaning = ("probit", "cloglog"), "the log-odds of {}"

    def __post_init__(self) -> None:
        if self.link_name != "logit":
            name = f"ordinal ({self.link_name} link)"
            meaning = f"the shift towards {{}}, on the {self._relink.scale} scale"
            vars(self).update(name=name, link=self._relink.link, meaning=meaning)

    @property
    def _relink(self) -> Relink:
        return RELINKS[LOGIT, self.link_name]

    @cached_property
    def shapes(self) -> tuple[Parameter, ...]:  # type: ignore[override]
        prior = f"each gap between thresholds ~ HalfNormal({GAP_SCALE:g})"
        start, inner = math.log(5 / len(self.labels)), range(1, len(self.labels) - 1)
        return tuple(Parameter(f"gap_{k}", _log_gap_prior, prior, start=start) for k in inner)

    def reported(self, auxiliary: Params, intercept: Array) -> dict[str, Array]:
        thresholds = self._thresholds(auxiliary)
        names = (f"threshold[{below}|{above}]" for below, above in pairwise(self.labels))
        return {name: thresholds[..., k] - intercept for k, name in enumerate(names, 1)}

    def log_prob(self, y: Array, p: Params, xp: ModuleType = np) -> Array:
        return self._between(*self._ends(y, p), p["eta"])

    def log_probabilities(self, p: Params, xp: ModuleType = np) -> Array:
        thresholds = self._thresholds(p).T
        return self._between(thresholds[:-1], thresholds[1:], p["eta"])

    def gradient(self, y: Array, p: Params) -> dict[str, Array]:
        # With the logits a and b of the two ends, P = logistic(b) − logistic(a).
        lower, upper = (end - p["eta"] for end in self._ends(y, p))
        a, b = self._relink.usual(lower), self._relink.usual(upper)
        narrow = np.exp(a - b) / -np.expm1(a - b)
        by_lower = -(narrow + expit(a)) * self._relink.slope(lower)
        by_upper = (narrow + expit(-b)) * self._relink.slope(upper)
        gradient = {"eta": -by_lower - by_upper}
        for k, shape in enumerate(self.shapes, 1):
            # A wider gap pushes away from the middle all the thresholds beyond it.
            by_end, beyond = (by_upper, -1.0 * (y > k)) if k > self._middle else (-by_lower, y < k)
            gradient[shape.name] = p[shape.name] * ((y == k) * by_end + gradient["eta"] * beyond)
        return gradient

    def information(self, y: Array, p: Params) -> Array:
        if self.link is not LOGIT:
            return super().information(y, p)
        below, within = (expit(end - p["eta"]) for end in self._ends(y, p))
        return below * (1 - below) + within * (1 - within)

    def _between(self, lower: Array, upper: Array, eta: Array) -> Array:
        """log(logistic(b) − logistic(a)), as a product that loses no digits."""
        a, b = self._relink.usual(lower - eta), self._relink.usual(upper - eta)
        width = lower - upper if self.link is LOGIT else a - b  # which spares a pass over the rows
        return np.log(-np.expm1(width)) - softplus(a, np) - softplus(-b, np)

    @property
    def _middle(self) -> int:
        """The class just below the threshold that is 0."""
        return (len(self.labels) - 2) // 2

    def _thresholds(self, p: Params) -> np.ndarray:
        """(…, classes + 1)."""
        gaps = [p[shape.name] for shape in self.shapes]
        thresholds = np.zeros((*np.shape(gaps[0] if gaps else [0]), len(self.labels) + 1))
        for k, gap in enumerate(gaps, 2):
            thresholds[..., k] = thresholds[..., k - 1] + gap
        thresholds -= thresholds[..., 1 + self._middle, None]
        thresholds[..., 0], thresholds[..., -1] = -FAR, FAR
        return thresholds

    def _ends(self, y: Array, p: Params) -> tuple[Array, Array]:
        """The thresholds either side of each row's class."""
        thresholds, index = self._thresholds(p)[..., 0, :], y.astype(np.intp)
        return thresholds.take(index, axis=-1), thresholds.take(index + 1, axis=-1)


def _log_gap_prior(log_gap: Array, xp: ModuleType) -> Array:
    constant = math.log(math.sqrt(2 / math.pi) / GAP_SCALE)
    return constant + log_gap - 0.5 * (xp.exp(log_gap) / GAP_SCALE) ** 2
