"""Where bounded weights may lie, and the shape of the posterior there."""

import math
from dataclasses import dataclass, replace

import numpy as np
import scipy
from scipy import linalg

from credibly.errors import DataError
from credibly.inference.exact.solve import EXACT_FIT, no_exact_fit
from credibly.inference.exact.spectrum import COLLINEAR
from credibly.inference.exact.summary import RowSummary
from credibly.model.linear import ImproperError, LinearModel
from credibly.words import listed

THIN = 1e-7  # a polytope thinner than this is flat in that direction


@dataclass(frozen=True)
class Region:
    """θ = origin + basis·v, for θ = [intercept, w]. Where low ≤ constraints·v ≤ high, the density
    of v is exp(−‖target − data·v‖²/2σ² − ‖prior_target − prior·v‖²/2)."""

    origin: np.ndarray
    basis: np.ndarray
    data: np.ndarray
    target: np.ndarray
    prior: np.ndarray  # a Normal prior on the intercept: one row, or none
    prior_target: np.ndarray
    constraints: np.ndarray
    low: np.ndarray
    high: np.ndarray

    def moved(self, start: np.ndarray, axes: np.ndarray) -> "Region":
        """The same, in the coordinates u with v = start + axes·u."""
        at = self.constraints @ start
        return Region(
            self.origin + self.basis @ start,
            self.basis @ axes,
            self.data @ axes,
            self.target - self.data @ start,
            self.prior @ axes,
            self.prior_target - self.prior @ start,
            self.constraints @ axes,
            self.low - at,
            self.high - at,
        )


def region_of(summary: RowSummary, model: LinearModel) -> Region:
    """The posterior's support and shape, about its mode. Refuses one that is empty or unbounded."""
    region = _whole(summary, model)
    size = model.target_scale
    mode = _mode(region, size)
    region = region.moved(mode, np.eye(len(mode)))
    _, values, right = np.linalg.svd(region.data)
    unidentified = right[np.count_nonzero(values > COLLINEAR * values.max(initial=0)) :].T
    if model.noise == 0:
        miss = float(np.linalg.norm(region.target)) / math.sqrt(summary.weight)
        if miss > 100 * EXACT_FIT * size + 1e-13 * abs(summary.mean[-1]):
            raise DataError(no_exact_fit(miss))
    free = unidentified
    if len(region.prior):
        free = unidentified @ linalg.null_space(region.prior @ unidentified, 1e-9)
    _refuse_unbounded(region.moved(0 * mode, free), model)
    return _interior(region.moved(0 * mode, unidentified)) if model.noise == 0 else region


def _whole(summary: RowSummary, model: LinearModel) -> Region:
    """In coordinates that are the free bounded quantities themselves, scaled to the data."""
    fixed, intercept = model.fixed, model.intercept
    assert fixed.prior.bounds is not None
    matrix, target = summary.system(centred=intercept is not None)
    low, high = np.insert(fixed.prior.bounds, 0, 0.0, axis=1)
    data, basis = np.column_stack([0 * target, matrix]), np.eye(len(low))
    prior, prior_target = np.zeros((0, len(low))), np.zeros(0)
    if intercept:
        low[0], high[0] = intercept.low, intercept.high
        data = np.vstack([math.sqrt(summary.weight) * basis[0], data])
        target = np.append(math.sqrt(summary.weight) * summary.mean[-1], target)
        if intercept.bounded:
            basis[0, 1:] = fixed.centre  # the first coordinate is then the value at x = 0
        elif intercept.proper:
            prior = np.append(1, -fixed.centre * intercept.at_zero)[None] / intercept.sd
            prior_target = np.array([intercept.mean / intercept.sd])
    origin, eye = np.zeros(len(low)), np.eye(len(low))
    region = Region(origin, basis, data @ basis, target, prior, prior_target, eye, low, high)
    free = low < high
    unit = model.target_scale / np.append(1, np.where(fixed.unit > 0, fixed.unit, 1))
    region = region.moved(np.where(free, 0, low), np.diag(unit)[:, free])
    low, high = (low / unit)[free], (high / unit)[free]
    return replace(region, constraints=np.eye(free.sum()), low=low, high=high)


def _mode(region: Region, size: float) -> np.ndarray:
    if not len(region.low):
        return np.zeros(0)
    bounds = (region.low, region.high)
    fit = scipy.optimize.lsq_linear(region.data / size, region.target / size, bounds, "bvls", 1e-14)
    return fit.x.clip(*bounds)


def _inequalities(region: Region) -> tuple[np.ndarray, np.ndarray]:
    """A and b, with A·v ≤ b and rows of unit length, for the constraints that v can reach."""
    matrix = np.vstack([region.constraints, -region.constraints])
    limit = np.append(region.high, -region.low)
    norms = np.linalg.norm(matrix, axis=1)
    kept = np.isfinite(limit) & (norms > 1e-9)
    return matrix[kept] / norms[kept, None], limit[kept].clip(0) / norms[kept]


def _refuse_unbounded(unidentified: Region, model: LinearModel) -> None:
    """The constraints must close the `unidentified` directions, of which the data say nothing."""
    count = unidentified.basis.shape[1]
    if not count:
        return
    matrix, _ = _inequalities(unidentified)
    if len(matrix) and np.linalg.matrix_rank(matrix, 1e-9) == count:
        escape = scipy.optimize.linprog(
            matrix.sum(axis=0), matrix, np.zeros(len(matrix)), bounds=(-1, 1)
        )
        if escape.fun > -1e-9:
            return
    moving = np.abs(unidentified.basis[1:]).max(axis=1) * model.fixed.unit.clip(1e-300)
    names = [model.fixed.labels[j] for j in np.flatnonzero(moving >= 1e-9 * moving.max())]
    raise ImproperError(
        f"The posterior is improper: neither rows nor bounds confine {listed(names)}. "
        "Give both bounds, add rows, or use Normal."
    )


def _interior(region: Region) -> Region:
    """About a point inside the polytope, and without the directions in which it has no room."""
    matrix, limit = _inequalities(region)
    if not len(matrix):
        return region
    # The point farthest from each constraint in turn: their mean is clear of all that any is.
    corners = [
        scipy.optimize.linprog(constraint, matrix, limit, bounds=(-1e6, 1e6)).x
        for constraint in matrix
    ]
    room = limit - np.einsum("ij,ij->i", matrix, corners)
    shut = matrix[room < THIN]
    axes = linalg.null_space(shut, 1e-9) if len(shut) else np.eye(matrix.shape[1])
    return region.moved(np.mean(corners, axis=0), axes)
