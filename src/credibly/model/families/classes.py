"""The families of a target that is a class, where y holds the index of each row's class."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType

import numpy as np
from scipy.linalg import helmert

from credibly.model.families.base import Family, Params
from credibly.model.families.support import CLASSES
from credibly.model.parameters import LOGIT, Array
from credibly.storage.state import stored

SURE_MARGIN = 60.0  # a logit beyond which nothing changes, and float32 does not yet overflow


class Classes(Family):
    support, link, single_precision = CLASSES, LOGIT, True

    @abstractmethod
    def log_probabilities(self, p: Params, xp: ModuleType = np) -> Array:
        """Of every class, along the last axis but one."""

    def typical_eta(self, mean: Array, rows: float, exposure: Array = 1.0) -> Array:
        return 0.0


def class_family(labels: Sequence[str]) -> Classes:
    return Bernoulli() if len(labels) == 2 else Categorical(tuple(labels))


@stored("family/bernoulli")
@dataclass(frozen=True)
class Bernoulli(Classes):
    """Eta is the logit of the second class. With the margin m = ±eta, log p = −log(1 + e⁻ᵐ)."""

    takes = "one of two outcomes"
    name = "bernoulli"
    other_links = ("probit", "cloglog", "log", "identity")
    meaning = "the log-odds of {}"

    def log_prob(self, y: Array, p: Params, xp: ModuleType = np) -> Array:
        return -xp.logaddexp(0.0, (1 - 2 * y) * p["eta"])

    def log_probabilities(self, p: Params, xp: ModuleType = np) -> Array:
        return _log_softmax(xp.concatenate([xp.zeros_like(p["eta"]), p["eta"]], axis=-2), xp)

    def log_likelihood(self, y: Array, p: Params, weights: np.ndarray | None) -> np.ndarray:
        """Several times faster than the sum of `log_prob`, which it falls back on at overflow."""
        inverses = p["eta"][:, 0] * ((1 - 2 * y) / math.log(2))
        with np.errstate(over="ignore"):
            np.exp2(inverses, out=inverses)
            inverses += 1  # 1/p
            if weights is None:  # one logarithm then serves a product of up to eight
                inverses = inverses.reshape(len(inverses), math.gcd(len(y), 8), -1).prod(axis=1)
        logs = np.log(inverses, out=inverses)
        total = -(logs if weights is None else logs * weights).sum(axis=1).astype(float)
        return total if np.isfinite(total).all() else super().log_likelihood(y, p, weights)

    def gradient(self, y: Array, p: Params) -> dict[str, Array]:
        sign = 2 * y - 1
        odds = sign * p["eta"]  # in place from here on: this is a sampler's innermost loop
        np.exp(np.minimum(odds, SURE_MARGIN, out=odds), out=odds)
        odds += 1
        return {"eta": np.divide(sign, odds, out=odds)}

    def information(self, y: Array, p: Params) -> Array:
        odds = np.exp(-np.abs(p["eta"]))
        return odds / (1 + odds) ** 2


@stored("family/categorical")
@dataclass(frozen=True)
class Categorical(Classes):
    """The softmax of one logit a class. The data say nothing of the logits' sum."""

    takes = "one of several classes, in no order"
    labels: tuple[str, ...]

    name = "categorical"
    meaning = "the log-odds of each class"

    @cached_property
    def contrasts(self) -> np.ndarray:
        return np.ascontiguousarray(helmert(len(self.labels)).T)

    def log_prob(self, y: Array, p: Params, xp: ModuleType = np) -> Array:
        by_class = xp.where(self._observed(y, xp), self.log_probabilities(p, xp), 0.0)
        return by_class.sum(axis=-2, keepdims=True)

    def log_probabilities(self, p: Params, xp: ModuleType = np) -> Array:
        return _log_softmax(p["eta"], xp)

    def gradient(self, y: Array, p: Params) -> dict[str, Array]:
        chances = _softmax(p["eta"])
        return {"eta": np.subtract(self._observed(y, np), chances, out=chances)}

    def information(self, y: Array, p: Params) -> Array:
        """(…, classes, classes, rows): diag(π) − ππᵀ, for the probabilities π."""
        chances = _softmax(p["eta"])[..., None, :]
        return chances * (np.eye(len(self.labels))[..., None] - chances.swapaxes(-2, -3))

    def _observed(self, y: Array, xp: ModuleType) -> Array:
        return xp.arange(len(self.labels))[:, None] == y


def _log_softmax(logits: Array, xp: ModuleType) -> Array:
    shifted = logits - xp.max(logits, axis=-2, keepdims=True)
    return shifted - xp.log(xp.sum(xp.exp(shifted), axis=-2, keepdims=True))


def _softmax(logits: np.ndarray) -> np.ndarray:
    odds = logits - logits.max(axis=-2, keepdims=True)
    np.exp(odds, out=odds)
    odds /= odds.sum(axis=-2, keepdims=True)
    return odds
