"""Priors on how coefficients vary between groups."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from credibly.matrices import lower_inverse
from credibly.model.priors.learnt import MOST_ANGLE, Hyperprior, LearntCovariance, angle, log_sd
from credibly.model.priors.scale import HalfCauchy, HalfNormal
from credibly.model.value import Value
from credibly.storage.state import stored
from credibly.words import listed


@stored("prior/lkj")
@dataclass(frozen=True, eq=False, repr=False)
class LKJ(Value):
    """A prior on a correlation matrix R, in proportion to det(R)^(concentration − 1).

    1 is uniform, and more favours weak correlations (Lewandowski, Kurowicka & Joe 2009).
    """

    concentration: float = 2.0

    def __post_init__(self) -> None:
        self._require_positive("concentration")


@stored("covariance_prior")
@dataclass(frozen=True)
class CovariancePrior(LearntCovariance):
    """Of the covariance Σ of each group's q coefficients.

    Its hyperparameters h are the q log sds, then the atanh of each pair's canonical partial
    correlation. Under LKJ those are independent, and each is a stretched Beta(β, β).
    """

    scales: tuple[HalfNormal | HalfCauchy, ...]  # the priors of the sds
    sets: tuple[int, ...]  # the lengths of runs of coefficients that are correlated
    concentration: float

    @cached_property
    def pairs(self) -> list[tuple[int, int, float]]:
        """Each correlated pair, with its β."""
        ends = np.cumsum(self.sets).tolist()
        return [
            (first, second, self.concentration + (end - first - 2) / 2)
            for size, end in zip(self.sets, ends, strict=True)
            for first in range(end - size, end)
            for second in range(first + 1, end)
        ]

    @cached_property
    def _places(self) -> np.ndarray:
        """The rows and the columns of the pairs, in a lower triangle."""
        return np.array([(second, first) for first, second, _ in self.pairs], int).reshape(-1, 2).T

    @property
    def width(self) -> int:
        return len(self.scales)

    @property
    def hyperpriors(self) -> list[Hyperprior]:
        return [*map(log_sd, self.scales), *(angle(beta) for *_, beta in self.pairs)]

    def root(self, h: np.ndarray) -> np.ndarray:
        """The (…, q, q) Cholesky factor of Σ."""
        q = len(self.scales)
        angles = np.zeros((*h.shape[:-1], q, q))
        angles[(..., *self._places)] = h[..., q:].clip(-MOST_ANGLE, MOST_ANGLE)
        # Along a row, each partial correlation takes its share of the sd that is left.
        left = np.exp(h[..., :q, None].clip(-200, 200)) / np.cumprod(np.cosh(angles), axis=-1)
        return left * (np.sinh(angles) + np.eye(q))

    def precision(self, h: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        root = self.root(h)
        inverse = lower_inverse(root)
        return inverse.mT @ inverse, -np.log(np.diagonal(root, 0, -2, -1)).sum(axis=-1)

    def coefficients(self, h: np.ndarray, z: np.ndarray) -> np.ndarray:
        return (z.reshape(len(h), -1, self.width) @ self.root(h).mT).reshape(z.shape)


@dataclass(frozen=True)
class GroupPriors:
    """The arguments `group_prior` and `correlation_prior`."""

    scales: Any
    correlation: Any
    unit: float = 1.0  # the scale of the default HalfNormal, for an intercept

    def check(self) -> None:
        given = self.scales.values() if isinstance(self.scales, Mapping) else [self.scales]
        are_valid = all(isinstance(prior, HalfNormal | HalfCauchy) for prior in given)
        if self.scales is not None and not are_valid:
            raise ValueError(
                "group_prior must be HalfNormal or HalfCauchy, or a dict of them by the summary's "
                f"row names; got {self.scales!r}."
            )
        if self.correlation is not None and not isinstance(self.correlation, LKJ):
            raise ValueError(f"correlation_prior must be LKJ(…); got {self.correlation!r}.")

    def given_for(self, name: str) -> HalfNormal | HalfCauchy | None:
        """For the row `group_scale[name]`, which a key may also give as just the name."""
        if not isinstance(self.scales, Mapping):
            return self.scales
        return self.scales.get(f"group_scale[{name}]", self.scales.get(name))

    def within(self, predictor: str) -> "GroupPriors":
        """Those of `noise ~` or `zero ~`, whose sds only a dict's keys can mean."""
        given = self.scales if isinstance(self.scales, Mapping) else {}
        mark = f"{predictor}~"
        scales = {
            key.removeprefix(mark): p for key, p in given.items() if str(key).startswith(mark)
        }
        return GroupPriors(scales, self.correlation)

    def require_known(self, names: Sequence[str], rows: Sequence[str]) -> None:
        if not rows and (self.scales, self.correlation) != (None, None):
            raise ValueError("group_prior and correlation_prior need groups: (1 | g), or group_by.")
        for key in self.scales if isinstance(self.scales, Mapping) else ():
            if key not in (*rows, *names):
                raise ValueError(f"group_prior names {key!r}, and the rows are {listed(rows, 12)}.")
