"""Bases: further columns, made from the numeric ones, that let a linear model curve.

Every basis keeps the plain columns and adds its terms after them. A `Basis` is what the user
states. On the training columns it learns its `Expansion`.
"""

import itertools
import math
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from credibly.model.expansions import (
    ComponentsBasis,
    Expansion,
    PolynomialBasis,
    RadialBasis,
    ReLUBasis,
    SplineBasis,
    distinct_knots,
)
from credibly.model.value import Value
from credibly.storage.state import stored
from credibly.tables.coarse import DECIMALS, rounded_knots, synthetic_rows

MAX_TERMS = 100_000
FAINTEST = 1e-6  # of the first principal component: below it, others are taken for rounding
CANDIDATES = 2000  # points, from which radial functions take their centres


class NumericColumns(NamedTuple):
    """The columns to expand."""

    values: np.ndarray  # (rows, columns)
    weights: np.ndarray
    names: tuple[str, ...]
    centred: bool  # whether a basis may measure from the column means

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        mean = self.values[0] + np.average(self.values - self.values[0], 0, self.weights)
        sd = np.sqrt(np.average((self.values - mean) ** 2, 0, self.weights))
        return mean, np.where(sd > 0, sd, np.inf)  # a constant column standardises to 0

    def sources(self, count: int) -> tuple[str, ...]:
        """Of so many terms that are each made from all the columns."""
        return ("" if len(self.names) > 1 else self.names[0],) * count

    def quantiles(self, column: np.ndarray, q: np.ndarray) -> np.ndarray:
        return np.quantile(column, q, weights=self.weights, method="inverted_cdf")


class Basis(Value, ABC):
    @abstractmethod
    def _learn(self, columns: NumericColumns) -> Expansion:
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


@stored("basis/polynomial")
@dataclass(frozen=True, eq=False, repr=False)
class Polynomial(Basis):
    """Powers and products of the numeric columns, up to `degree`: `a`, `b`, `a^2`, `a*b`, …"""

    degree: int = 2

    def __post_init__(self) -> None:
        self._require_count("degree")

    def _learn(self, columns: NumericColumns) -> Expansion:
        count = len(columns.names)
        self._refuse_too_many(math.comb(count + self.degree, count) - 1, count)
        factors = [
            term
            for degree in range(2, self.degree + 1)
            for term in itertools.combinations_with_replacement(range(count), degree)
        ]

        def power(column: int, k: int) -> str:
            return columns.names[column] if k == 1 else f"{columns.names[column]}^{k}"

        names = ["*".join(itertools.starmap(power, Counter(term).items())) for term in factors]
        sources = [columns.names[t[0]] if t[0] == t[-1] else "" for t in factors]
        origin = columns.moments()[0] if columns.centred else np.zeros(count)
        return PolynomialBasis(columns.names, tuple(names), tuple(sources), tuple(factors), origin)


@stored("basis/components")
@dataclass(frozen=True, eq=False, repr=False)
class QuadraticComponents(Basis):
    """A quadratic in the leading principal components. It is not public: Auto uses it.

    Each component gets the square root of its own sd. Where columns are strongly correlated, as in
    spectra, the target often hangs on a faint one, which a common prior would otherwise drown.
    """

    size: int = 12

    def _learn(self, columns: NumericColumns) -> Expansion:
        mean, sd = columns.moments()
        shares = np.sqrt(columns.weights / columns.weights.sum())[:, None]
        standard = shares * (columns.values - mean) / sd
        _, sizes, axes = np.linalg.svd(standard, full_matrices=False)
        kept = (sizes > FAINTEST * sizes[0]) & (np.arange(len(sizes)) < self.size)
        loadings = axes[kept].T / np.sqrt(sizes[kept]) / sd[:, None]
        scores = [f"pc{index + 1}" for index in range(kept.sum())]
        names = *scores, *map("*".join, itertools.combinations_with_replacement(scores, 2))
        return ComponentsBasis(columns.names, names, columns.sources(len(names)), mean, loadings)


@stored("basis/spline")
@dataclass(frozen=True, eq=False, repr=False)
class Spline(Basis):
    """A natural cubic spline of each numeric column, straight beyond the training range.

    `knots` is the number of inner knots, set at quantiles, or a list of their positions. The terms
    `spline(x)[1]`, `spline(x)[2]`, … are the Demmler–Reinsch basis: ever more wiggly, and scaled so
    that one prior for them all is a penalty on the second derivative.
    """

    knots: Any = 10

    def __post_init__(self) -> None:
        if np.ndim(self.knots) == 0:
            self._require_count("knots")
        else:
            self._keep("knots")

    def _learn(self, columns: NumericColumns) -> Expansion:
        counted = np.ndim(self.knots) == 0
        inner = self.knots if counted else len(self.knots)
        self._refuse_too_many(inner * max(len(columns.names), inner // 40), len(columns.names))
        levels = np.linspace(0, 1, inner + 2 if counted else 2)
        given = () if counted else self.knots
        knots = [distinct_knots(columns.quantiles(x, levels), given) for x in columns.values.T]
        return SplineBasis.through(columns.names, knots)


@stored("basis/rbf")
@dataclass(frozen=True, eq=False, repr=False)
class RBF(Basis):
    """`size` Gaussian radial basis functions of all numeric columns, spread over the rows."""

    size: int = 20

    def __post_init__(self) -> None:
        self._require_count("size")

    def _learn(self, columns: NumericColumns) -> Expansion:
        mean, sd = columns.moments()
        distinct = np.unique(columns.values, axis=0)
        count = min(max(CANDIDATES, self.size), len(distinct))
        rows = distinct[np.linspace(0, len(distinct) - 1, count).astype(int)]
        points = synthetic_rows((rows - mean) / sd, count)
        # Each next centre is the point farthest from those so far. Rounding settles ties alike
        # in any units.
        chosen = [int(np.round((points**2).sum(axis=1), 6).argmin())]
        distance = np.full(len(points), np.inf)
        for _ in range(min(self.size, count) - 1):
            distance = np.minimum(distance, ((points - points[chosen[-1]]) ** 2).sum(axis=1))
            chosen.append(int(np.round(distance, 6).argmax()))
        width = 1.5 * math.sqrt(distance.max()) if len(chosen) > 1 else 1.0
        names = tuple(f"rbf[{index + 1}]" for index in range(len(chosen)))
        sources = columns.sources(len(names))
        return RadialBasis(columns.names, names, sources, mean, sd, points[chosen], width)


@stored("basis/relu")
@dataclass(frozen=True, eq=False, repr=False)
class ReLU(Basis):
    """`size` hinges max(0, ·) with knots at quantiles, of one column or of mixes of several."""

    size: int = 20

    def __post_init__(self) -> None:
        self._require_count("size")

    def _learn(self, columns: NumericColumns) -> Expansion:
        mean, sd = columns.moments()
        levels = np.arange(1, self.size + 1) / (self.size + 1)
        if len(mean) == 1:
            knots = rounded_knots(columns.quantiles(columns.values[:, 0], np.r_[0, levels, 1]))
            knots, (x,) = np.unique(knots[1:-1]), columns.names
            names = [f"relu({x} {'+' if knot < 0 else '-'} {abs(knot):.6g})" for knot in knots]
            directions, thresholds = np.ones((1, len(knots))), knots - mean
        else:
            # A fixed seed, since the directions are part of the basis's definition.
            directions = np.random.default_rng(0).standard_normal((len(mean), self.size))
            directions = directions / np.linalg.norm(directions, axis=0) / sd[:, None]
            along = (columns.values - mean) @ directions
            thresholds = np.round(list(map(columns.quantiles, along.T, levels)), DECIMALS)
            names = [f"relu[{index + 1}]" for index in range(self.size)]
        sources = columns.sources(len(names))
        return ReLUBasis(columns.names, tuple(names), sources, mean, directions, thresholds)
