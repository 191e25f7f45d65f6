"""A family as inference needs it: on the free outputs, summed over rows, for a batch of points.

`eta` is (points, free outputs, rows), `auxiliary` is (points, the auxiliary parameters that are
learnt), and `weights` is (rows,) or None.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from credibly.model.families import Family
from credibly.model.families.base import NOISE, Params, sum_over_rows
from credibly.model.parameters import LOG, Link


@dataclass(frozen=True)
class Likelihood:
    family: Family
    known_noise: float | None = None

    @property
    def learns_noise(self) -> bool:
        return self.family.has_noise and self.known_noise is None

    @cached_property
    def links(self) -> dict[str, Link]:
        """Of the auxiliary parameters that are learnt, in order."""
        noise = {NOISE: LOG} if self.learns_noise else {}
        return noise | {shape.name: shape.link for shape in self.family.shapes}

    @property
    def outputs(self) -> int:
        """The free ones."""
        return self.family.contrasts.shape[1]

    def named(self, auxiliary: np.ndarray) -> dict[str, Any]:
        """The values of σ, if there is one, and the shapes, from (…, linked values)."""
        known = {} if self.known_noise is None else {NOISE: self.known_noise}
        learnt = enumerate(self.links.items())
        return known | {name: link.inverse(auxiliary[..., j], np) for j, (name, link) in learnt}

    def value(self, y: Any, eta: Any, auxiliary: Any, weights: Any) -> np.ndarray:
        """(points,) log likelihoods."""
        return self.family.log_likelihood(y, self._params(eta, auxiliary), weights)

    def gradient(self, y: Any, eta: Any, auxiliary: Any, weights: Any, value: bool) -> list[Any]:
        """`value` (or 0, unless asked for), and its derivatives by `eta` and by `auxiliary`."""
        p, by_auxiliary = self._params(eta, auxiliary), np.empty_like(auxiliary)
        found = self.family.gradient(y, p)
        for j, name in enumerate(self.links):
            by_auxiliary[:, j] = sum_over_rows(found[name], weights)
        by_eta = found["eta"] if weights is None else found["eta"] * weights
        if self.family.outputs > 1:
            by_eta = self.family.contrasts.T.astype(eta.dtype) @ by_eta
        return [self.family.log_likelihood(y, p, weights) if value else 0.0, by_eta, by_auxiliary]

    def information(self, y: Any, eta: Any, auxiliary: Any, shares: np.ndarray) -> np.ndarray:
        """(outputs, outputs, rows): each row's, summed over the points by `shares`."""
        family, contrasts = self.family, self.family.contrasts
        if family.outputs == 1:
            return (shares @ family.information(y, self._params(eta, auxiliary))[:, 0])[None, None]
        total: Any = 0.0
        for k, share in enumerate(shares):  # a point at a time, as each takes outputs² × rows
            total += share * family.information(y, self._params(eta[[k]], auxiliary[[k]]))[0]
        return np.tensordot(contrasts.T, contrasts.T @ total, 1)

    def _params(self, eta: np.ndarray, auxiliary: np.ndarray) -> Params:
        if self.family.outputs > 1:
            eta = self.family.contrasts.astype(eta.dtype) @ eta
        return {"eta": eta, **self.named(auxiliary[:, None, None])}
