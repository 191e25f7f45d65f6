"""A basis once it is fitted to the training columns: the terms that it adds."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import scipy
from numpy.typing import ArrayLike
from scipy import sparse

from credibly.storage.state import stored
from credibly.tables.coarse import rounded_knots

BEND = 0.2  # the size of principal components' products, beside that of the components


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


@stored("expansion/relu")
@dataclass(frozen=True)
class ReLUBasis(Expansion):
    """max(0, (x − mean)·direction − threshold)."""

    mean: np.ndarray
    directions: np.ndarray
    thresholds: np.ndarray

    def terms(self, x: np.ndarray) -> np.ndarray:
        return np.maximum((x - self.mean) @ self.directions - self.thresholds, 0)
