"""A family as inference needs it: on the free outputs, summed over rows, for a batch of points.

`eta` is (points, width, rows), and `auxiliary` is (points, the auxiliary parameters that are
learnt).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from scipy.special import softmax

from credibly.model.families import Family, Gaussian
from credibly.model.families.base import NOISE, Params, sum_over_rows
from credibly.model.linear import LinearModel
from credibly.model.parameters import Link
from credibly.model.predictors import Predicted, params_of, predictable


class Response(Protocol):
    """What the likelihood is told of some rows."""

    @property
    def y(self) -> np.ndarray: ...

    @property
    def weights(self) -> np.ndarray | None: ...

    @property
    def known(self) -> Params: ...


@dataclass(frozen=True)
class Likelihood:
    family: Family
    known_noise: float | None = None
    predictors: tuple[str, ...] = ()  # beside eta
    noise_by_row: bool = False
    is_linear: bool = True  # whether eta is, in θ

    @classmethod
    def of(cls, model: LinearModel) -> "Likelihood":
        known = model.noise if isinstance(model.noise, float) else None
        return cls(model.family, known, model.predictors, model.noise is None, model.gaussian)

    @property
    def learns_noise(self) -> bool:
        return self.family.has_noise and self.known_noise is None and not self.noise_by_row

    @property
    def has_funnels(self) -> bool:
        """Whether the density grows without bound as the noise of some rows sinks to 0."""
        noises = (NOISE, self.family.precision)
        is_predicted = any(predicted.parameter in noises for predicted in self._predicted)
        return is_predicted and not self.family.support.discrete

    @property
    def power(self) -> float:
        """Of the first auxiliary parameter, to which the information is about in proportion."""
        if self.learns_noise:
            return -2.0
        return self.family.power * (self.family.precision in self.links)

    @property
    def is_gaussian(self) -> bool:
        """Whether it is, as a function of θ."""
        return isinstance(self.family, Gaussian) and self.is_linear and not self.predictors

    @property
    def is_coupled(self) -> bool:
        """Whether the likeliest θ moves with the auxiliary parameters."""
        return bool(self.links) and (bool(self.predictors) or not self.family.orthogonal)

    @cached_property
    def links(self) -> dict[str, Link]:
        """Of the auxiliary parameters that are learnt, in order."""
        given = {"eta", *(predicted.parameter for predicted in self._predicted)}
        if not self.learns_noise:
            given.add(NOISE)
        return {name: link for name, link in self.family.links.items() if name not in given}

    @property
    def outputs(self) -> int:
        """The free ones of eta. Each has a coefficient for every column."""
        return self.family.contrasts.shape[1]

    @property
    def width(self) -> int:
        return self.outputs + len(self.predictors)

    def named(self, auxiliary: np.ndarray) -> dict[str, Any]:
        """The values of σ, if there is one, and the shapes, from (…, linked values)."""
        known = {} if self.known_noise is None else {NOISE: self.known_noise}
        learnt = enumerate(self.links.items())
        return known | {name: link.inverse(auxiliary[..., j], np) for j, (name, link) in learnt}

    def value(self, rows: Response, eta: np.ndarray, auxiliary: np.ndarray) -> np.ndarray:
        """(points,) log likelihoods."""
        return self.family.log_likelihood(rows.y, self._params(rows, eta, auxiliary), rows.weights)

    def gradient(
        self, rows: Response, eta: np.ndarray, auxiliary: np.ndarray, value: bool
    ) -> list[Any]:
        """`value` (or 0, unless asked for), and its derivatives by `eta` and by `auxiliary`."""
        y, weights, p = rows.y, rows.weights, self._params(rows, eta, auxiliary)
        derivatives, d_auxiliary = self.family.gradient(y, p), np.empty_like(auxiliary)
        for j, name in enumerate(self.links):
            d_auxiliary[:, j] = sum_over_rows(derivatives[name], weights)
        scores = derivatives["eta"]
        if self.predictors:
            scores = np.hstack(
                [scores, *(sign * derivatives[name] for name, sign in self._predicted)]
            )
        scores = scores if weights is None else scores * weights
        if self.family.outputs > 1:
            scores = self.family.contrasts.T.astype(eta.dtype) @ scores
        return [self.family.log_likelihood(y, p, weights) if value else 0.0, scores, d_auxiliary]

    def information(
        self, rows: Response, eta: np.ndarray, auxiliary: np.ndarray, shares: np.ndarray
    ) -> np.ndarray:
        """(width, width, rows): each row's, summed over the points by `shares`."""
        family, contrasts, y = self.family, self.family.contrasts, rows.y
        if self.predictors:
            names, signs = zip(*self._predicted, strict=True)
            each = family.joint_information(y, self._params(rows, eta, auxiliary), names)
            return shares @ each[..., 0, :] * np.outer([1, *signs], [1, *signs])[..., None]
        if family.outputs == 1:
            each = family.information(y, self._params(rows, eta, auxiliary))
            return (shares @ each[:, 0])[None, None]
        # A softmax's is Cᵀ·diag(π)·C − (Cᵀπ)(Cᵀπ)ᵀ, for the contrasts C. The first part is
        # linear in π, so it is formed once, whatever the number of points.
        chances = softmax(self._params(rows, eta, auxiliary)["eta"], axis=1)
        mean = np.tensordot(shares, chances, 1).T  # (rows, classes)
        free = np.ascontiguousarray((contrasts.T @ chances).T)  # (rows, outputs, points)
        each = (contrasts.T * mean[:, None]) @ contrasts
        each -= (free * shares) @ free.mT
        return each.transpose(1, 2, 0)

    @cached_property
    def _predicted(self) -> list[Predicted]:
        return [predictable(self.family)[name] for name in self.predictors]

    def _params(self, rows: Response, eta: np.ndarray, auxiliary: np.ndarray) -> Params:
        if self.family.outputs > 1:
            eta = self.family.contrasts.astype(eta.dtype) @ eta
        named = self.named(auxiliary[:, None, None])
        return params_of(self.family, self.predictors, eta, named, rows.known)
