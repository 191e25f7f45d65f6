"""Likelihoods as inference needs them: summed over rows, for a batch of points at once.

`eta` is (points, outputs, rows), `scalars` is (points, the likelihood's scalars), and `weights`
is (rows,) or None.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import helmert

from credibly.model.families import Family
from credibly.model.families.classes import log_probabilities

SURE_MARGIN = 60.0  # a logit beyond which nothing changes, and float32 does not yet overflow


class Likelihood(ABC):
    learns_noise = False  # whether the first scalar is log σ
    scalar_count = 0
    single_precision = False  # whether float32 can be exact enough

    @cached_property
    def contrasts(self) -> np.ndarray:
        """Orthonormal columns that turn the free outputs into the reported ones."""
        return np.ones((1, 1))

    @property
    def outputs(self) -> int:
        return self.contrasts.shape[1]

    def coded(self, y: np.ndarray) -> np.ndarray:
        """The targets as the other methods take them, with rows on the last axis."""
        return y

    @abstractmethod
    def value(self, y: Any, eta: Any, scalars: Any, weights: Any) -> np.ndarray:
        """(points,) log likelihoods."""

    @abstractmethod
    def slopes(self, y: Any, eta: Any, scalars: Any, weights: Any, value: bool) -> tuple[Any, ...]:
        """`value` (or 0, unless asked for), and its derivatives by `eta` and by `scalars`."""

    @abstractmethod
    def curvature(self, y: Any, eta: Any, scalars: Any, shares: np.ndarray) -> np.ndarray:
        """(outputs, outputs, rows): −∂²/∂eta² of each row, summed over the points by `shares`."""


class Logistic(Likelihood):
    """With y = ±1 and the margin m = y·η, log p = m − log(1 + eᵐ), whose slope is y/(1 + eᵐ)."""

    single_precision = True

    def coded(self, y: np.ndarray) -> np.ndarray:
        return 2.0 * y - 1

    def value(self, y: Any, eta: Any, scalars: Any, weights: Any) -> np.ndarray:
        if weights is None:  # one log then serves a product of several 1/p
            work = eta[:, 0] * (y / -math.log(2))
            with np.errstate(over="ignore"):
                np.exp2(work, out=work)
                work += 1
                products = work.reshape(len(work), math.gcd(len(y), 8), -1).prod(axis=1)
            total = -np.log(products, out=products).sum(axis=1).astype(float)
            if np.isfinite(total).all():
                return total
        return self.slopes(y, eta, scalars, weights, True)[0]

    def slopes(self, y: Any, eta: Any, scalars: Any, weights: Any, value: bool) -> tuple[Any, ...]:
        margin = y * eta
        if margin.max() > SURE_MARGIN:
            np.minimum(margin, SURE_MARGIN, out=margin)
        odds = np.exp(margin)
        odds += 1
        total: Any = 0.0
        if value:
            margin -= np.log(odds)
            total = _summed(margin, weights)
        np.divide(y if weights is None else y * weights, odds, out=odds)
        return total, odds, scalars

    def curvature(self, y: Any, eta: Any, scalars: Any, shares: np.ndarray) -> np.ndarray:
        odds = np.exp(-np.abs(eta[:, 0]))
        return (shares @ (odds / (1 + odds) ** 2))[None, None]


@dataclass(frozen=True)
class Softmax(Likelihood):
    """The data say nothing of the logits' sum, so it is left out: it integrates to one."""

    classes: int
    single_precision = True

    @cached_property
    def contrasts(self) -> np.ndarray:
        return np.ascontiguousarray(helmert(self.classes).T)

    def coded(self, y: np.ndarray) -> np.ndarray:
        return (y == np.arange(self.classes)[:, None]).astype(float)

    def value(self, y: Any, eta: Any, scalars: Any, weights: Any) -> np.ndarray:
        return self.slopes(y, eta, scalars, weights, True)[0]

    def slopes(self, y: Any, eta: Any, scalars: Any, weights: Any, value: bool) -> tuple[Any, ...]:
        contrasts = self.contrasts.astype(eta.dtype)
        logits = contrasts @ eta
        logits -= logits.max(axis=1, keepdims=True)
        odds = np.exp(logits)
        sums = odds.sum(axis=1, keepdims=True)
        total: Any = 0.0
        if value:
            logits *= y
            total = _summed(logits.sum(axis=1, keepdims=True) - np.log(sums), weights)
        odds /= sums
        slope = contrasts.T @ np.subtract(y, odds, out=odds)
        return total, slope if weights is None else slope * weights, scalars

    def curvature(self, y: Any, eta: Any, scalars: Any, shares: np.ndarray) -> np.ndarray:
        c = self.contrasts
        p = np.exp(log_probabilities(c @ eta, axis=1))
        means = (c.T @ p).transpose(2, 1, 0)
        squares = (c[:, :, None] * c[:, None, :]).T @ np.tensordot(shares, p, 1)
        return squares - ((means * shares) @ means.transpose(0, 2, 1)).T


@dataclass(frozen=True)
class Numeric(Likelihood):
    """Any `Family`. Its scalars are log σ, unless that is `known`, and the unbounded shape."""

    family: Family
    known: float | None = None

    @property
    def learns_noise(self) -> bool:  # type: ignore[override]
        return self.family.has_scale and self.known is None

    @property
    def scalar_count(self) -> int:  # type: ignore[override]
        return self.learns_noise + (self.family.shape_name is not None)

    def parameters(self, scalars: np.ndarray) -> tuple[Any, Any]:
        """The scale and the shape, to broadcast against `eta`."""
        scale = np.exp(scalars[:, :1, None]) if self.learns_noise else self.known or 1.0
        shape = self.family.shape_from(scalars[:, -1:, None]) if self.family.shape_name else 1.0
        return scale, shape

    def value(self, y: Any, eta: Any, scalars: Any, weights: Any) -> np.ndarray:
        return _summed(self.family.log_density(y, eta, *self.parameters(scalars)), weights)

    def slopes(self, y: Any, eta: Any, scalars: Any, weights: Any, value: bool) -> tuple[Any, ...]:
        by_eta, by_scale, by_shape = self.family.slopes(y, eta, *self.parameters(scalars))
        by_scalars = np.empty_like(scalars)
        if self.learns_noise:
            by_scalars[:, 0] = _summed(by_scale, weights)
        if self.family.shape_name:
            above, below = (self.family.shape_from(scalars[:, -1] + d) for d in (1e-5, -1e-5))
            by_scalars[:, -1] = _summed(by_shape, weights) * (above - below) / 2e-5
        total = self.value(y, eta, scalars, weights) if value else 0.0
        return total, by_eta if weights is None else by_eta * weights, by_scalars

    def curvature(self, y: Any, eta: Any, scalars: Any, shares: np.ndarray) -> np.ndarray:
        each = self.family.curvature(y, eta, *self.parameters(scalars))
        return (shares @ each[:, 0])[None, None]


def _summed(terms: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    terms = terms if weights is None else terms * weights
    return terms[:, 0].sum(axis=1).astype(float, copy=False)
