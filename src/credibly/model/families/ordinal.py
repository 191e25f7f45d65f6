"""Ordered classes, by cumulative logits (McCullagh 1980): logit P(y ≤ k) = threshold_k − eta."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import expit

from credibly.model.families.base import Params
from credibly.model.families.classes import Classes
from credibly.model.parameters import Array, Parameter, softplus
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

    name, has_thresholds, single_precision = "ordinal", True, False

    @cached_property
    def shapes(self) -> tuple[Parameter, ...]:  # type: ignore[override]
        prior = f"each gap between thresholds ~ HalfNormal({GAP_SCALE:g})"
        start, inner = math.log(5 / len(self.labels)), range(1, len(self.labels) - 1)
        return tuple(Parameter(f"gap_{k}", _log_gap_prior, prior, start=start) for k in inner)

    def reported(self, auxiliary: Params, intercept: Array) -> dict[str, Array]:
        thresholds = self._thresholds(auxiliary)
        names = (f"threshold[{below}|{above}]" for below, above in pairwise(self.labels))
        return {name: thresholds[..., k] - intercept for k, name in enumerate(names, 1)}

    def log_prob(self, y: Array, p: Params, xp: Any = np) -> Array:
        return _between(*self._ends(y, p), p["eta"])

    def log_probabilities(self, p: Params, xp: Any = np) -> Array:
        thresholds = self._thresholds(p).T
        return _between(thresholds[:-1], thresholds[1:], p["eta"])

    def gradient(self, y: Array, p: Params) -> dict[str, Array]:
        lower, upper = self._ends(y, p)
        below, above = expit(lower - p["eta"]), expit(p["eta"] - upper)
        found = {"eta": below - above}
        for k, shape in enumerate(self.shapes, 1):
            # A wider gap pushes away from the middle all the thresholds beyond it.
            gap, is_up = p[shape.name], k > self._middle
            own = (y == k) * ((above if is_up else below) + 1 / np.expm1(gap))
            found[shape.name] = gap * (own + found["eta"] * (-1.0 * (y > k) if is_up else y < k))
        return found

    def information(self, y: Array, p: Params) -> Array:
        below, within = (expit(end - p["eta"]) for end in self._ends(y, p))
        return below * (1 - below) + within * (1 - within)

    @property
    def _middle(self) -> int:
        """The class just below the threshold that is 0."""
        return (len(self.labels) - 2) // 2

    def _thresholds(self, p: Params) -> np.ndarray:
        """(…, classes + 1)."""
        gaps = [p[shape.name] for shape in self.shapes]
        found = np.zeros((*np.shape(gaps[0] if gaps else [0]), len(self.labels) + 1))
        for k, gap in enumerate(gaps, 2):
            found[..., k] = found[..., k - 1] + gap
        found -= found[..., 1 + self._middle, None]
        found[..., 0], found[..., -1] = -FAR, FAR
        return found

    def _ends(self, y: Array, p: Params) -> tuple[Array, Array]:
        """The thresholds either side of each row's class."""
        thresholds, index = self._thresholds(p)[..., 0, :], y.astype(np.intp)
        return thresholds.take(index, axis=-1), thresholds.take(index + 1, axis=-1)


def _between(lower: Array, upper: Array, eta: Array) -> Array:
    """log(logistic(upper − eta) − logistic(lower − eta)), as a product that loses no digits."""
    return np.log(-np.expm1(lower - upper)) - softplus(lower - eta, np) - softplus(eta - upper, np)


def _log_gap_prior(log_gap: Array, xp: Any) -> Array:
    constant = math.log(math.sqrt(2 / math.pi) / GAP_SCALE)
    return constant + log_gap - 0.5 * (xp.exp(log_gap) / GAP_SCALE) ** 2
