"""Censoring: of some rows, all that is known is that the target lies at y or beyond it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from credibly.model.families.base import Params
from credibly.model.families.wrapper import Wrapper
from credibly.model.parameters import Array
from credibly.storage.state import stored
from credibly.tables.encoded import CENSORED


@stored("family/censored")
@dataclass(frozen=True)
class Censored(Wrapper):
    """`p[CENSORED]` is 0 for a row that was seen, 1 for Y ≥ y and −1 for Y ≤ y.

    Only the likelihood changes. What is predicted is the target itself, uncensored.
    """

    def changes(self) -> dict[str, Any]:
        return {"name": f"censored {self.base.name}"}

    def log_prob(self, y: Array, p: Params, xp: Any = np) -> Array:
        return _by_side(self.base.log_prob, self.base.log_tail, y, p)

    def gradient(self, y: Array, p: Params) -> dict[str, Array]:
        found = {name: np.empty(np.broadcast(y, p["eta"]).shape) for name in self.links}
        for rows, side, at in _sides(y, p):
            own = self.base.tail_gradient(*at, side) if side else self.base.gradient(*at)
            for name, values in own.items():
                found[name][rows] = values
        return found

    def information(self, y: Array, p: Params) -> Array:
        def of_tail(y: Array, p: Params, side: int) -> Array:
            return self.curvature(lambda at: self.base.log_tail(y, at, side), p)

        return _by_side(self.base.information, of_tail, y, p)

    def cdf(self, y: Array, p: Params) -> Array:
        return self.base.cdf(y, p)

    def mean(self, p: Params) -> Array:
        return self.base.mean(p)

    @property
    def mean_is_eta(self) -> bool:
        return self.base.mean_is_eta

    def variance(self, p: Params) -> Array:
        return self.base.variance(p)

    def sample(self, rng: np.random.Generator, p: Params) -> Array:
        return self.base.sample(rng, p)


def _by_side(seen: Callable[..., Array], tail: Callable[..., Array], y: Array, p: Params) -> Array:
    found = np.empty(np.broadcast(y, p["eta"]).shape)
    for rows, side, at in _sides(y, p):
        found[rows] = tail(*at, side) if side else seen(*at)
    return found


def _sides(y: np.ndarray, p: Params) -> Iterator[tuple[Any, int, tuple[Array, Params]]]:
    """An index of the rows of each side, with their y and parameters. The rows lie along the axis
    that they do in y, which is (rows,) or (rows, 1)."""
    sides, axis = np.ravel(p.get(CENSORED, 0)), -y.ndim
    for side in (0, 1, -1):
        if (own := sides == side).all():
            yield ..., side, (y, p)
        elif own.any():
            rows: Any = (..., np.flatnonzero(own), *[slice(None)] * (y.ndim - 1))
            by_row = {
                k: v[rows]
                for k, v in p.items()
                if np.shape(v)[axis:][:1] == (len(own),) and np.ndim(v) >= y.ndim
            }
            yield rows, side, (y[rows], {**p, **by_row})
