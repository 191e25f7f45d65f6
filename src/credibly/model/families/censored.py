"""Censoring: of some rows, all that is known is that the target lies beyond y, or between two ends.
With delayed entry, a row would not be there had its target come before that."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any

import numpy as np

from credibly.model.families.base import Params
from credibly.model.families.cox import Cox, K
from credibly.model.families.horizon import Horizon
from credibly.model.families.wrapper import Wrapper
from credibly.model.parameters import Array
from credibly.storage.state import stored
from credibly.tables.encoded import CENSORED, ENTRY, WIDTH

SEEN, BETWEEN = 0, 2  # kinds of row, beside the sides 1 and −1


@stored("family/censored")
@dataclass(frozen=True)
class Censored(Wrapper):
    """`p[CENSORED]` is 0 for a row that was seen, 1 for Y ≥ y and −1 for Y ≤ y. Where `p[WIDTH]` is
    above 0, Y is also at most y plus that.

    Only the likelihood changes. What is predicted is the target itself, uncensored; but for its
    mean, if the `horizon` has a measure.
    """

    horizon: Horizon | None = None  # of a time until an event
    resolution: float = 0.0  # if times are heavily tied: a seen one lies up to so much before y

    def changes(self) -> dict[str, Any]:
        return {"name": self.base.name if self.base.name == "cox" else f"censored {self.base.name}"}

    def within(self, until: float, measure: str | None) -> "Censored":
        assert self.horizon is not None
        return replace(self, horizon=replace(self.horizon, until=until, measure=measure))

    def log_prob(self, y: Array, p: Params, xp: ModuleType = np) -> Array:
        total = self._by_kind(self._log_prob, y, p)
        if self.resolution:  # as a density
            total -= np.log(self.resolution) * (p.get(CENSORED, 0) == SEEN)
        for rows, at in _entering_late(y, p):
            total[rows] -= self.base.log_tail(*at, 1)
        return total

    def log_likelihood(self, y: Array, p: Params, weights: np.ndarray | None) -> np.ndarray:
        sides = np.broadcast_to(p.get(CENSORED, 0), y.shape)
        is_plain = not (self.resolution or np.any(p.get(WIDTH, 0)) or (sides < 0).any())
        if not (is_plain and isinstance(self.base, Cox) and p[K].shape[-1] == 1):
            return super().log_likelihood(y, p, weights)
        weights = np.ones(len(y)) if weights is None else weights
        with np.errstate(over="ignore", invalid="ignore"):
            total = self.base.right_censored_sum(y, p, sides == SEEN, weights)
            if ENTRY in p:
                total -= self.base.right_censored_sum(p[ENTRY], p, y < 0, weights * (p[ENTRY] > 0))
        return total if np.isfinite(total).all() else super().log_likelihood(y, p, weights)

    def gradient(self, y: Array, p: Params) -> dict[str, Array]:
        total = {name: np.empty(np.broadcast(y, p["eta"]).shape) for name in self.links}
        for rows, kind, at in self._kinds(y, p):
            for name, values in self._gradient(kind, *at).items():
                total[name][rows] = values
        for rows, at in _entering_late(y, p):
            for name, values in self.base.tail_gradient(*at, 1).items():
                total[name][rows] -= values
        return total

    def information(self, y: Array, p: Params) -> Array:
        total = self._by_kind(self._information, y, p)
        for rows, at in _entering_late(y, p):
            total[rows] = (total[rows] - self.base.tail_information(*at, 1)).clip(1e-15)
        return total

    def cdf(self, y: Array, p: Params) -> Array:
        return self.base.cdf(y, p)

    def sf(self, y: Array, p: Params) -> Array:
        return self.base.sf(y, p)

    def mean(self, p: Params) -> Array:
        if self.horizon and self.is_restricted:
            return self.horizon.mean(self.base, p)
        return self.base.mean(p)

    @property
    def mean_is_eta(self) -> bool:
        return self.base.mean_is_eta and not self.is_restricted

    def variance(self, p: Params) -> Array:
        if self.horizon and self.is_restricted:
            return self.horizon.variance(self.base, p)
        return self.base.variance(p)

    def usual_eta(self, eta: Array) -> Array:
        return self.base.usual_eta(eta)

    def sample(self, rng: np.random.Generator, p: Params) -> Array:
        return self.base.sample(rng, p)

    def _log_prob(self, kind: int, y: Array, p: Params) -> Array:
        if kind == BETWEEN:
            return self._between(y, p)[0]
        return self.base.log_tail(y, p, kind) if kind else self.base.log_prob(y, p)

    def _gradient(self, kind: int, y: Array, p: Params) -> dict[str, Array]:
        if kind != BETWEEN:
            return self.base.tail_gradient(y, p, kind) if kind else self.base.gradient(y, p)
        # P = A − B for two tails, so its log has the gradient (∇log A − r·∇log B) / (1 − r).
        _, is_high, ratio = self._between(y, p)
        gradient = {}
        with np.errstate(all="ignore"):
            high, low = self._at_ends(self.base.tail_gradient, y, p)
            for name in self.links:
                wide = np.where(is_high, high[0][name], low[0][name])
                narrow = np.where(is_high, high[1][name], low[1][name])
                gradient[name] = (wide - np.where(ratio > 0, ratio * narrow, 0)) / (1 - ratio)
        return gradient

    def _information(self, kind: int, y: Array, p: Params) -> Array:
        if kind == BETWEEN:
            return self.curvature(lambda at: self._log_prob(kind, y, at), p)
        return self.base.tail_information(y, p, kind) if kind else self.base.information(y, p)

    def _between(self, y: Array, p: Params) -> tuple[Array, Array, Array]:
        """An interval's log probability, as the difference of two tails on the side where they are
        small. Also whether that is the upper side, and the lesser tail over the greater."""
        with np.errstate(all="ignore"):
            high, low = self._at_ends(self.base.log_tail, y, p)
            low[1] = np.where(y > self.support.low, low[1], -np.inf)
            is_high = high[0] < low[0]
            wide: Array = np.where(is_high, high[0], low[0])
            narrow: Array = np.where(is_high, high[1], low[1])
            log_ratio = np.nan_to_num(narrow - wide, nan=-np.inf, neginf=-np.inf).clip(max=-1e-15)
            return wide + np.log(-np.expm1(log_ratio)), is_high, np.exp(log_ratio)

    def _at_ends(self, of_tail: Callable[..., Array], y: Array, p: Params) -> list[list[Array]]:
        """For the upper tails and then the lower: that which holds the interval, and that which
        has just left it."""
        upper, step = y + p[WIDTH], self.support.discrete
        ends = {1: (y, upper + step), -1: (upper, y - step)}
        return [[of_tail(end, p, side) for end in ends[side]] for side in ends]

    def _by_kind(self, function: Callable[..., Array], y: Array, p: Params) -> Array:
        values = np.empty(np.broadcast(y, p["eta"]).shape)
        for rows, kind, at in self._kinds(y, p):
            values[rows] = function(kind, *at)
        return values

    def _kinds(self, y: np.ndarray, p: Params) -> Iterator[tuple[Any, int, tuple[Array, Params]]]:
        kinds = np.where(np.ravel(p.get(WIDTH, 0)) > 0, BETWEEN, np.ravel(p.get(CENSORED, 0)))
        for kind in (SEEN, 1, -1, BETWEEN):
            for rows, (ends, at) in _chosen(kinds == kind, y, p):
                if kind == SEEN and self.resolution:
                    lower = np.maximum(ends - self.resolution, at.get(ENTRY, 0.0))
                    yield rows, BETWEEN, (lower, {**at, WIDTH: ends - lower})
                else:
                    yield rows, kind, (ends, at)


def _entering_late(y: np.ndarray, p: Params) -> Iterator[tuple[Any, tuple[Array, Params]]]:
    return _chosen(np.ravel(p[ENTRY]) > 0, p[ENTRY], p) if ENTRY in p else iter(())


def _chosen(
    mask: np.ndarray, y: np.ndarray, p: Params
) -> Iterator[tuple[Any, tuple[Array, Params]]]:
    """If there are any: an index of those rows, with their y and parameters. The rows lie along the
    axis that they do in y, which is (rows,) or (rows, 1)."""
    if mask.all():
        yield ..., (y, p)
    elif mask.any():
        rows: Any = (..., np.flatnonzero(mask), *[slice(None)] * (y.ndim - 1))
        by_row = {
            name: values[rows]
            for name, values in p.items()
            if np.shape(values)[-y.ndim :][:1] == (len(mask),) and np.ndim(values) >= y.ndim
        }
        yield rows, (y[rows], {**p, **by_row})
