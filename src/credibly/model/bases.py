"""Bases: further columns, made from the numeric ones, that let a linear model bend.

Every basis keeps the plain columns and adds its terms after them.
"""

import itertools
import math
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from credibly.model.expansions import Bumps, Expansion, Hinges, Monomials, Waves
from credibly.model.value import Value
from credibly.storage.state import stored

MAX_TERMS = 100_000


class Numbers(NamedTuple):
    """The columns to expand."""

    values: np.ndarray  # (rows, columns)
    weights: np.ndarray
    names: tuple[str, ...]
    centred: bool  # whether a basis may measure from the column means

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        mean = self.values[0] + np.average(self.values - self.values[0], 0, self.weights)
        spread = np.sqrt(np.average((self.values - mean) ** 2, 0, self.weights))
        return mean, np.where(spread > 0, spread, np.inf)  # a constant column standardises to 0

    def quantiles(self, column: np.ndarray, q: Any) -> np.ndarray:
        return np.quantile(column, q, weights=self.weights, method="inverted_cdf")


class Basis(Value, ABC):
    @abstractmethod
    def _learn(self, numbers: Numbers) -> Expansion:
        """The terms that this basis adds to these columns."""

    def _require_count(self, name: str) -> None:
        value = getattr(self, name)
        if not isinstance(value, Integral) or not 1 <= int(value) <= MAX_TERMS:
            raise ValueError(
                f"{type(self).__name__}'s {name} must be a whole number from 1 to {MAX_TERMS:,}; "
                f"got {value!r}."
            )

    def _refuse_too_many(self, terms: int, columns: int) -> None:
        if terms > MAX_TERMS:
            raise ValueError(
                f"{self!r} on {columns:,} columns makes {terms:,} terms, and the limit is "
                f"{MAX_TERMS:,}. Use a smaller basis, fewer columns, or a network."
            )


@stored("polynomial")
@dataclass(frozen=True, eq=False, repr=False)
class Polynomial(Basis):
    """Powers and products of the numeric columns, up to `degree`: `a`, `b`, `a^2`, `a*b`, …"""

    degree: int = 2

    def __post_init__(self) -> None:
        self._require_count("degree")

    def _learn(self, numbers: Numbers) -> Expansion:
        count = len(numbers.names)
        self._refuse_too_many(math.comb(count + self.degree, count) - 1, count)
        factors = [
            term
            for degree in range(2, self.degree + 1)
            for term in itertools.combinations_with_replacement(range(count), degree)
        ]
        names = [
            "*".join(
                numbers.names[j] + (f"^{k}" if k > 1 else "") for j, k in Counter(term).items()
            )
            for term in factors
        ]
        sources = [numbers.names[t[0]] if t[0] == t[-1] else "" for t in factors]
        origin = numbers.moments()[0] if numbers.centred else np.zeros(count)
        return Monomials(numbers.names, tuple(names), tuple(sources), tuple(factors), origin)


@stored("spline")
@dataclass(frozen=True, eq=False, repr=False)
class Spline(Basis):
    """A natural cubic spline of each numeric column, straight beyond the training range.

    `knots` is the number of inner knots, set at quantiles, or a list of their positions. The terms
    `spline(x)[1]`, `spline(x)[2]`, … are ever faster waves, scaled so that one prior for them all
    is a penalty on curvature.
    """

    knots: Any = 10

    def __post_init__(self) -> None:
        if np.ndim(self.knots) == 0:
            self._require_count("knots")
        else:
            self._keep("knots")

    def _learn(self, numbers: Numbers) -> Expansion:
        counted = np.ndim(self.knots) == 0
        inner = self.knots if counted else len(self.knots)
        self._refuse_too_many(inner * max(len(numbers.names), inner // 40), len(numbers.names))
        knots = []
        for column in numbers.values.T:
            if counted:
                found = numbers.quantiles(column, np.arange(1, inner + 1) / (inner + 1))
            else:
                found = self.knots
            found = np.unique([column.min(), *found, column.max()])
            # Knots that all but coincide would make the curvature penalty singular.
            knots.append(found[np.diff(found, prepend=-np.inf) > 1e-4 * np.ptp(found) / inner])
        return Waves.through(numbers.names, knots)


@stored("rbf")
@dataclass(frozen=True, eq=False, repr=False)
class RBF(Basis):
    """`size` Gaussian bumps over all numeric columns, centred on well-spread training rows."""

    size: int = 20

    def __post_init__(self) -> None:
        self._require_count("size")

    def _learn(self, numbers: Numbers) -> Expansion:
        mean, spread = numbers.moments()
        distinct = np.unique(numbers.values, axis=0)
        points = (distinct[:: 1 + len(distinct) // 20_000] - mean) / spread
        # Each next centre is the row farthest from those so far. Rounding settles ties alike
        # in any units.
        chosen = [int(np.round((points**2).sum(axis=1), 6).argmin())]
        distance = np.full(len(points), np.inf)
        for _ in range(min(self.size, len(points)) - 1):
            distance = np.minimum(distance, ((points - points[chosen[-1]]) ** 2).sum(axis=1))
            chosen.append(int(np.round(distance, 6).argmax()))
        width = 1.5 * math.sqrt(distance.max()) if len(chosen) > 1 else 1.0
        names = tuple(f"rbf[{index + 1}]" for index in range(len(chosen)))
        sources = ("" if len(mean) > 1 else numbers.names[0],) * len(names)
        return Bumps(numbers.names, names, sources, mean, spread, points[chosen], width)


@stored("relu")
@dataclass(frozen=True, eq=False, repr=False)
class ReLU(Basis):
    """`size` hinges max(0, ·), bent at quantiles: along one column, or fixed mixes of several."""

    size: int = 20

    def __post_init__(self) -> None:
        self._require_count("size")

    def _learn(self, numbers: Numbers) -> Expansion:
        mean, spread = numbers.moments()
        levels = np.arange(1, self.size + 1) / (self.size + 1)
        if len(mean) == 1:
            bends = np.unique(numbers.quantiles(numbers.values[:, 0], levels))
            (name,) = numbers.names
            names = tuple(f"relu({name} {'-+'[bool(b < 0)]} {abs(b):.6g})" for b in bends)
            ones = np.ones((1, len(bends)))
            return Hinges(numbers.names, names, (name,) * len(names), mean, ones, bends - mean)
        # A fixed seed, since the directions are part of the basis's definition.
        directions = np.random.default_rng(0).standard_normal((len(mean), self.size))
        directions = directions / np.linalg.norm(directions, axis=0) / spread[:, None]
        along = (numbers.values - mean) @ directions
        bends = np.array([numbers.quantiles(*pair) for pair in zip(along.T, levels, strict=True)])
        names = tuple(f"relu[{index + 1}]" for index in range(self.size))
        return Hinges(numbers.names, names, ("",) * self.size, mean, directions, bends)


def learn_expansion(basis: Basis, numbers: Numbers) -> Expansion:
    return basis._learn(numbers)
