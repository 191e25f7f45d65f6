"""Lay out a formula's Gaussian process: its anchors, and the columns between them."""

import math
from dataclasses import replace

import numpy as np

from credibly.estimators.formula.learning import Learner
from credibly.model.formula.added import ProcessOf
from credibly.model.formula.variables import Factor, Products
from credibly.model.kernels import KERNELS, CovarianceFunction
from credibly.model.priors.process import JITTER, ProcessPrior, log_length_density
from credibly.model.priors.scale import HalfCauchy, HalfNormal
from credibly.model.terms.process import OFFSETS, Process
from credibly.runtime import progress
from credibly.tables.coarse import synthetic_rows

SEARCHED_ROWS, CANDIDATES = 300, 1000  # for the length scale, and for anchors
MISSED = 1e-6  # the share of the variance that a basis may leave out, at half its length scale
LEAST_EIGENVALUE = 1e-8  # as a share of the largest


def process_term(
    written: ProcessOf,
    learner: Learner,
    amplitude: HalfNormal | HalfCauchy,
    outcome: np.ndarray,
    fixed: np.ndarray,
) -> Process:
    """(rows, k) columns stand for the target, and for the formula's fixed effects."""
    progress("Choosing a length scale")
    variables = tuple(map(learner.learnt, written.variables))
    if not variables:
        written.node.refuse("No column is left for the dot to stand for.")
    inputs = Products(variables, tuple(((j, 0),) for j in range(len(variables))))
    x, kernel = inputs.matrix(learner.values), KERNELS[written.kernel]
    origin = np.average(x, axis=0, weights=learner.weights)
    unit = np.sqrt(np.average((x - origin) ** 2, axis=0, weights=learner.weights))
    # Two levels of a category are as far apart as two rows typically are in a number.
    is_level = np.array([isinstance(v, Factor) for v in variables for _ in v.labels])
    unit = np.where(is_level | (np.ptp(x, axis=0) == 0), 1.0, unit)
    x, order = (x - origin) / unit, np.random.default_rng(0).permutation(len(x))
    candidates = max(CANDIDATES, 3 * written.anchors)
    if len(distinct := np.unique(x[order[:candidates]], axis=0)) < 3:
        written.node.refuse("A Gaussian process needs three or more different rows of its inputs.")
    typical, some = 0.5 * math.log(len(variables)), order[:SEARCHED_ROWS]
    start = _likeliest(kernel, x[some], outcome[some], fixed[some], typical)
    points, rough = synthetic_rows(distinct, candidates), math.exp(start) / 2
    anchors = points[_most_telling(kernel, points / rough, distinct / rough, written.anchors)]

    def covariance(log_length: float) -> np.ndarray:
        return kernel.between(*[anchors / math.exp(log_length)] * 2)

    values, vectors = (part[..., ::-1] for part in np.linalg.eigh(covariance(start)))
    rougher = np.cumsum(_variances(covariance(start - math.log(2)), vectors)[::-1])[::-1]
    kept = (values > LEAST_EIGENVALUE * values[0]) & (rougher > MISSED * rougher[0])
    weights = vectors[:, kept] / np.sqrt(values[kept])
    prior = ProcessPrior(amplitude, typical, start, written.kernel, anchors, weights)
    term = Process(written.node.label, inputs, origin, unit, prior, 0 * OFFSETS)
    missed = [term.given_anchors(x[order[:1000]], start + own)[1].mean() for own in OFFSETS]
    return replace(term, missed=np.array(missed))


def _variances(covariance: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (vectors * (covariance @ vectors)).sum(axis=0)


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
    for log_length in grid:
        scaled = x / math.exp(log_length)
        values, vectors = np.linalg.eigh(free.T @ kernel.between(scaled, scaled) @ free)
        variances = values.clip(0) / kernel.variance(scaled).mean() + noises
        squares = (1 / variances) @ ((vectors.T @ y) ** 2).sum(axis=1)
        each = y.size * np.log(squares) + y.shape[1] * np.log(variances).sum(axis=1)
        evidences.append(-0.5 * each.min() + log_length_density(typical, log_length))
    weights = np.exp(evidences - np.max(evidences))
    return float(weights @ grid / weights.sum())
