"""A Gaussian process, through its values at some inducing points (Williams & Seeger 2001).

The columns interpolate between those points, under one length scale near the posterior's. Another
changes only the prior of their coefficients, so a fit is linear in the rows.
"""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular

from credibly.model.formula.constructors import Call, Reader, called
from credibly.model.formula.frame import ModelFrame
from credibly.model.formula.functions import arguments_of, whole_number
from credibly.model.formula.syntax import Node
from credibly.model.formula.variables import Factor, Products
from credibly.model.priors.coefficients import CoefficientPrior
from credibly.model.priors.learnt import LENGTH_SD, log_length
from credibly.model.priors.process import JITTER, KERNELS, CovarianceFunction, ProcessPrior
from credibly.model.priors.scale import in_words
from credibly.model.terms.base import Term, TermContext, TermDraws
from credibly.model.unknown_cells import normal_scores
from credibly.runtime import progress
from credibly.storage.state import stored
from credibly.tables.coarse import synthetic_rows
from credibly.tables.encoded import Encoded

SOFT = 1e-6  # of the variance, below which what the points miss fades, so that it has a slope
PINNED = 1e-4  # the most that they may miss, for every length scale to fit the rows alike
OFFSETS = np.linspace(-3, 3, 13)  # of log length scales, from that of the columns
GRID = 0.1  # to which log length scales are rounded, so that draws can share their work
POINTS, MOST_POINTS = 100, 1000
SEARCHED_ROWS, CANDIDATES = 300, 1000  # for the length scale, and for inducing points
MISSED = 1e-6  # the share of the variance that a basis may leave out, at half its length scale
LEAST_EIGENVALUE = 1e-8  # as a share of the largest


@stored("term/process")
@dataclass(frozen=True)
class Process(Term):
    name: str
    inputs: Products
    origin: np.ndarray  # of the inputs
    unit: np.ndarray
    process: ProcessPrior
    # At each of `OFFSETS`: the variance that the points miss in a training row. It became noise.
    missed: np.ndarray

    kind, is_linear = "gp", False

    @cached_property
    def labels(self) -> list[str]:
        return [f"{self.name}[{index + 1}]" for index in range(self.process.width)]

    @property
    def sources(self) -> list[frozenset[str]]:
        return [self.curved]

    @property
    def curved(self) -> frozenset[str]:
        return frozenset[str]().union(*self.inputs.sources)

    @cached_property
    def prior(self) -> CoefficientPrior:  # type: ignore[override]
        return CoefficientPrior.standard(self.process.width, covariance=self.process)

    def matrix(self, rows: Encoded) -> np.ndarray:
        return self.process.covariances(self.scaled(rows), self.process.start)

    def scaled(self, rows: Encoded) -> np.ndarray:
        return (self.inputs.matrix(rows.values) - self.origin) / self.unit

    def conditional(self, x: np.ndarray, log_scale: float) -> tuple[np.ndarray, np.ndarray]:
        """The columns under that length scale, and the variance that they leave at amplitude 1."""
        process = self.process
        if log_scale not in self._whiteners:
            root = process.unit_root(log_scale)
            self._whiteners[log_scale] = solve_triangular(root, np.eye(len(root)), lower=True)
        whitener = self._whiteners[log_scale]
        whitened = process.covariances(x, log_scale) @ whitener.T
        variance = KERNELS[process.kernel].variance(x / process.length(log_scale))
        return whitened @ whitener, variance - np.vecdot(whitened, whitened)

    def has_unknowns(self, rows: Encoded) -> bool:
        return True

    def add_unknowns(self, eta: np.ndarray, rows: Encoded, draws: TermDraws) -> None:
        """Away from its inducing points the process returns to its prior, at each draw's pace."""
        assert draws.scale is not None
        if rows.as_fitted:
            return
        x, matrix, start = self.scaled(rows), self.matrix(rows), self.process.start
        offsets = GRID * np.round((draws.scale[:, 1] - start) / GRID)
        z = normal_scores(eta.shape[1:], (5, zlib.crc32(self.key.encode())))
        for offset in np.unique(offsets).tolist():
            alike, (columns, left) = offsets == offset, self.conditional(x, start + offset)
            excess = (left - self._missed(offset)).clip(0)
            sd = np.outer(excess / np.sqrt(excess + SOFT), np.exp(draws.scale[alike, 0]))
            eta[..., alike] += sd[:, None] * z[:, alike]
            if self._missed(0) < PINNED:
                eta[..., alike] += np.tensordot(columns - matrix, draws.coefficients[..., alike], 1)

    def reported_scales(self, scale: np.ndarray, noise: np.ndarray | None) -> dict[str, np.ndarray]:
        amplitude, length = np.moveaxis(np.exp(scale), -1, 0)
        return {f"gp_scale[{self.name}]": amplitude, f"length_scale[{self.name}]": length}

    def describe(self, has_noise: bool) -> list[str]:
        prior, count = self.process, len(self.process.inducing_points)
        return [
            f"{self.name}: a {KERNELS[prior.kernel].title} process through {count} "
            f"points, whose scale ~ {in_words(prior.amplitude)}, and whose log length scale ~ "
            f"Normal({prior.typical:.2g}, {LENGTH_SD:g}), in sds of its inputs"
        ]

    def _missed(self, offset: float) -> float:
        return float(np.exp(np.interp(offset, OFFSETS, np.log(self.missed.clip(1e-12)))))

    @cached_property
    def _whiteners(self) -> dict[float, np.ndarray]:
        return {}


@called("gp")
@dataclass(frozen=True)
class ProcessOf(Call):
    kernel: str
    points: int

    to_cross = "To cross it with g, write gp(x, g)."

    @classmethod
    def of(cls, call: Node, variable: Reader, dot: Sequence[str]) -> Self:
        given = [part for part in call.parts if part.kind != "argument"]
        named = [part for part in call.parts if part.kind == "argument"]
        _, kernel, k = arguments_of(replace(call, parts=(*given[:1], *named)), "x", "kernel", "k")
        if kernel is not None and (kernel.kind != "text" or kernel.value not in KERNELS):
            kernel.refuse('The kernel is "matern" or "relu", in quotes.')
        if not given:
            call.refuse("Name its columns first, as in gp(x, z).")
        nodes = [node for part in given for node in part.without_dot(dot)]
        count = POINTS if k is None else whole_number(k, "k", 3, MOST_POINTS)
        inputs = tuple(map(variable, dict.fromkeys(nodes)))
        return cls(call, inputs, kernel.value if kernel else "matern", count)

    def terms(self, frame: ModelFrame, context: TermContext) -> list[Process]:
        outcome, fixed = context.outcome(), context.fixed.matrix(frame.values)
        outcome = outcome if frame.data.target.classes is not None else outcome[:, :1]
        progress("Choosing a length scale")
        variables = tuple(map(frame.learnt, self.variables))
        if not variables:
            self.node.refuse("No column is left for the dot to stand for.")
        inputs = Products(variables, tuple(((j, 0),) for j in range(len(variables))))
        x, kernel = inputs.matrix(frame.values), KERNELS[self.kernel]
        origin, sd = frame.moments(x)
        # Two levels of a category are as far apart as two rows typically are in a number.
        is_level = np.array([isinstance(v, Factor) for v in variables for _ in v.labels])
        unit = np.where(is_level | (sd == 0), 1.0, sd)
        x, order = (x - origin) / unit, np.random.default_rng(0).permutation(len(x))
        count = max(CANDIDATES, 3 * self.points)
        if len(distinct := np.unique(x[order[:count]], axis=0)) < 3:
            self.node.refuse("A Gaussian process needs three or more different rows of its inputs.")
        typical, searched = 0.5 * math.log(len(variables)), order[:SEARCHED_ROWS]
        start = _likeliest(kernel, x[searched], outcome[searched], fixed[searched], typical)
        points, rough = synthetic_rows(distinct, count), math.exp(start) / 2
        points = points[_most_telling(kernel, points / rough, distinct / rough, self.points)]
        weights = _whitening(kernel, points, start)
        prior = ProcessPrior(context.scale, typical, start, self.kernel, points, weights)
        term = Process(self.node.label, inputs, origin, unit, prior, 0 * OFFSETS)
        missed = [term.conditional(x[order[:1000]], start + step)[1].mean() for step in OFFSETS]
        return [replace(term, missed=np.array(missed))]


def _whitening(kernel: CovarianceFunction, points: np.ndarray, log_scale: float) -> np.ndarray:
    """(points, coefficients): the eigenvectors that matter at half that length scale, each scaled
    to give a variance of 1."""
    scaled, rough = points / math.exp(log_scale), points / math.exp(log_scale - math.log(2))
    values, vectors = (part[..., ::-1] for part in np.linalg.eigh(kernel.between(scaled, scaled)))
    variances = (vectors * (kernel.between(rough, rough) @ vectors)).sum(axis=0)
    left = np.cumsum(variances[::-1])[::-1]
    kept = (values > LEAST_EIGENVALUE * values[0]) & (left > MISSED * left[0])
    return vectors[:, kept] / np.sqrt(values[kept])


def _most_telling(
    kernel: CovarianceFunction, points: np.ndarray, x: np.ndarray, most: int
) -> list[int]:
    """Of the `points`, each next one explains most of the variance that is left at the rows `x`
    (Smola & Schölkopf 2000). This is a Cholesky factorisation, with those as its pivots."""
    cross, left = kernel.between(points, x), kernel.variance(points)
    factor, floor, chosen = np.zeros((len(points), most)), JITTER * left.max(), list[int]()
    for column in range(most):
        gains = np.where(left > floor, np.vecdot(cross, cross) / (left + floor), 0)
        if not gains.any():
            break
        chosen.append(best := int(gains.argmax()))
        covariance = kernel.between(points, points[[best]])[:, 0] - factor @ factor[best]
        factor[:, column] = covariance / math.sqrt(left[best])
        cross -= np.outer(factor[:, column], cross[best] / math.sqrt(left[best]))
        left = left - factor[:, column] ** 2
    return chosen


def _likeliest(
    kernel: CovarianceFunction,
    x: np.ndarray,
    outcome: np.ndarray,
    fixed: np.ndarray,
    typical: float,
) -> float:
    """The log length scale, were the outcome Gaussian: by its evidence net of the fixed effects."""
    columns = np.column_stack([np.ones(len(x)), fixed[:, : len(x) // 4]])
    free = np.linalg.qr(columns, mode="complete")[0][:, columns.shape[1] :]
    y, grid = free.T @ outcome, typical + np.linspace(-3.5, 3, 14)
    if not (y**2).sum() > 1e-20 * (outcome**2).sum():
        return typical
    noises, evidences = np.geomspace(1e-5, 100, 30)[:, None], []
    for log_scale in grid:
        scaled = x / math.exp(log_scale)
        values, vectors = np.linalg.eigh(free.T @ kernel.between(scaled, scaled) @ free)
        variances = values.clip(0) / kernel.variance(scaled).mean() + noises
        squares = (1 / variances) @ ((vectors.T @ y) ** 2).sum(axis=1)
        deviances = y.size * np.log(squares) + y.shape[1] * np.log(variances).sum(axis=1)
        log_prior = log_length(typical, typical).log_density(log_scale)
        evidences.append(log_prior - 0.5 * deviances.min())
    weights = np.exp(evidences - np.max(evidences))
    return float(weights @ grid / weights.sum())
