"""Bases: further columns, made from the numeric ones, that let a linear model curve.

Every basis keeps the plain columns and adds its terms after them. A `Basis` is what the user
states. On the training columns it learns its `Expansion`, which follows it below.
"""

import itertools
import math
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike
from scipy import sparse

from credibly.model.value import Value
from credibly.storage.state import stored
from credibly.tables.coarse import DECIMALS, rounded_knots, synthetic_rows

MAX_TERMS = 100_000
FAINTEST = 1e-6  # of the first principal component: below it, others are taken for rounding
BEND = 0.2  # the size of principal components' products, beside that of the components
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


@dataclass(frozen=True)
class Expansion(ABC):
    inputs: tuple[str, ...]  # the columns that it reads
    names: tuple[str, ...]  # of the terms
    sources: tuple[str, ...]  # the one column behind each term, or "" if there are several

    # Terms that are on a common scale already must not be standardised one by one.
    scaled: ClassVar[bool] = False

    @abstractmethod
    def terms(self, x: np.ndarray) -> np.ndarray:
        """(rows, terms), from (rows, inputs)."""

    def as_named(self) -> sparse.csr_array:
        """(1 + inputs + terms, terms): each computed term as a sum of 1, the inputs and the terms
        as they are named."""
        before, count = 1 + len(self.inputs), len(self.names)
        return sparse.eye_array(before + count, count, k=-before, format="csr")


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


@stored("expansion/polynomial")
@dataclass(frozen=True)
class PolynomialBasis(Expansion):
    """Π (xⱼ − originⱼ) over each term's `factors`, reported as plain powers of x."""

    factors: tuple[tuple[int, ...], ...]
    origin: np.ndarray

    def terms(self, x: np.ndarray) -> np.ndarray:
        x = np.asfortranarray(x - self.origin)
        result = np.ones((len(x), len(self.factors)), order="F")
        for index, term in enumerate(self.factors):
            for column, power in Counter(term).items():
                result[:, index] *= x[:, column] ** power
        return result

    def as_named(self) -> sparse.csr_array:
        plain = [(), *((column,) for column in range(len(self.inputs))), *self.factors]
        position = {term: index for index, term in enumerate(plain)}
        # By the binomial theorem, (x − o)^k = Σ C(k, i) x^i (−o)^(k − i). Terms are products of
        # such powers, so their expansions are products of a matrix for each column.
        lowered: list[list[tuple[float, int, int]]] = [[] for _ in self.inputs]
        for index, term in enumerate(plain):
            for column, power in Counter(term).items():
                first, shift = term.index(column), -self.origin[column]
                for lost in range(1, power + 1):
                    lower = position[term[:first] + term[first + lost :]]
                    lowered[column].append((math.comb(power, lost) * shift**lost, lower, index))
        matrix = sparse.eye_array(len(plain), format="csr")
        for cells in lowered:
            shares, *places = zip(*cells, strict=True)
            matrix += sparse.csr_array((shares, tuple(places)), matrix.shape) @ matrix
        return matrix[:, 1 + len(self.inputs) :]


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


@stored("expansion/components")
@dataclass(frozen=True)
class ComponentsBasis(Expansion):
    """The scores (x − mean)·loadings, and then the products of each pair of them."""

    mean: np.ndarray
    loadings: np.ndarray  # (inputs, components)

    scaled = True

    def terms(self, x: np.ndarray) -> np.ndarray:
        scores = (x - self.mean) @ self.loadings
        first, second = np.triu_indices(scores.shape[1])
        return np.hstack([scores, BEND * scores[:, first] * scores[:, second]])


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


@stored("expansion/spline")
@dataclass(frozen=True)
class SplineBasis(Expansion):
    """Natural cubic splines, given by their values at the knots of each input."""

    knots: tuple[np.ndarray, ...]
    heights: tuple[np.ndarray, ...]  # (knots, knots − 2) for each input

    scaled = True

    @classmethod
    def through(cls, inputs: tuple[str, ...], knots: list[np.ndarray]) -> "SplineBasis":
        heights = [_demmler_reinsch(at) if len(at) > 2 else np.zeros((len(at), 0)) for at in knots]
        terms = [
            (x, k + 1) for x, h in zip(inputs, heights, strict=True) for k in range(h.shape[1])
        ]
        names, sources = tuple(f"spline({x})[{k}]" for x, k in terms), tuple(x for x, _ in terms)
        return cls(inputs, names, sources, tuple(knots), tuple(heights))

    def terms(self, x: np.ndarray) -> np.ndarray:
        from scipy.interpolate import CubicSpline

        parts = [np.empty((len(x), 0))]
        for column, knots, heights in zip(x.T, self.knots, self.heights, strict=True):
            if heights.size:
                spline = CubicSpline(knots, heights, bc_type="natural")
                inside = column.clip(knots[0], knots[-1])
                parts.append(spline(inside) + (column - inside)[:, None] * spline(inside, 1))
        return np.hstack(parts)


def distinct_knots(knots: np.ndarray, given: ArrayLike = ()) -> np.ndarray:
    """Sorted, and without any that all but coincide, which would make the penalty singular.

    The `knots` come from the rows, and so are rounded. Those that the user has `given` are not.
    """
    knots = np.append(rounded_knots(knots), given)
    distinct = np.unique(knots)
    return distinct[
        np.diff(distinct, prepend=-np.inf) > 1e-4 * np.ptp(distinct) / max(len(knots) - 2, 1)
    ]


def _demmler_reinsch(knots: np.ndarray) -> np.ndarray:
    """Heights at the knots of splines that have equal curvature ∫f''², and no straight part.

    For heights g, the second derivatives γ at the inner knots solve Qᵀg = Rγ, and the curvature
    is γᵀRγ (Green & Silverman 1994, section 2.1).
    """
    h = np.diff(knots) / np.ptp(knots)
    q = np.diff(np.diff(np.eye(len(knots)), axis=0) / h[:, None], axis=0)
    r = np.diag((h[:-1] + h[1:]) / 3) + np.diag(h[1:-1] / 6, 1) + np.diag(h[1:-1] / 6, -1)
    vectors, sizes, _ = np.linalg.svd(
        np.linalg.pinv(q) @ np.linalg.cholesky(r), full_matrices=False
    )
    sign = np.sign(vectors[np.argmax(np.abs(vectors) > 1e-3, axis=0), np.arange(len(sizes))])
    # The smoothest function is given three times the size of a standardised column.
    return 3 * math.sqrt(len(knots)) * vectors * sign * sizes / sizes[0]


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


@stored("expansion/radial")
@dataclass(frozen=True)
class RadialBasis(Expansion):
    """exp(−‖z − centre‖² / 2·width²), for the standardised inputs z."""

    mean: np.ndarray
    sd: np.ndarray
    centres: np.ndarray
    width: float

    scaled = True

    def terms(self, x: np.ndarray) -> np.ndarray:
        z = (x - self.mean) / self.sd
        squares = scipy.spatial.distance.cdist(z, self.centres, "sqeuclidean")
        return np.exp(-0.5 * squares / self.width**2)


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


@stored("expansion/relu")
@dataclass(frozen=True)
class ReLUBasis(Expansion):
    """max(0, (x − mean)·direction − threshold)."""

    mean: np.ndarray
    directions: np.ndarray
    thresholds: np.ndarray

    def terms(self, x: np.ndarray) -> np.ndarray:
        return np.maximum((x - self.mean) @ self.directions - self.thresholds, 0)
