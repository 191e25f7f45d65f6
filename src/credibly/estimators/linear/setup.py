"""From a linear estimator's rows to the arrays that inference takes, and from its points back."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from credibly.errors import DataError
from credibly.estimators.linear.model import LinearModel
from credibly.inference.glm.coordinates import Arrays
from credibly.inference.glm.problem import Problem
from credibly.model.linear.groups import describe_groups
from credibly.model.linear.prior import LinearPrior
from credibly.posterior.gap_scores import MOST_CORRELATED
from credibly.posterior.linear.design import Design
from credibly.posterior.linear.draws import LinearDraws
from credibly.posterior.linear.groups import GroupDraws
from credibly.storage.state import stored
from credibly.tables.cells import level_text
from credibly.tables.encoding import Encoding
from credibly.tables.targets import Target
from credibly.tables.training import Training


@stored("column_moments")
@dataclass(frozen=True)
class Moments:
    """What the priors take from the rows."""

    weight: float
    mean: np.ndarray
    variance: np.ndarray
    exposure: float  # the mean one
    spread: float  # the target's median absolute deviation, as an sd; 0 if it has none
    covariance: np.ndarray | None = None  # of the columns, if they are few and dense

    @classmethod
    def of(cls, arrays: Arrays) -> "Moments":
        matrix, y = arrays.matrix, arrays.y
        weights = np.ones(len(y)) if arrays.weights is None else arrays.weights
        shares, covariance = weights / weights.sum(), None
        if sparse.issparse(matrix):
            cells = sparse.coo_array(matrix)
            mean, width = shares @ matrix, matrix.shape[1]
            zeros = (1 - np.bincount(cells.col, shares[cells.row], width)).clip(0)
            zeros *= np.bincount(cells.col, minlength=width) < len(y)
            squares = shares[cells.row] * (cells.data - mean[cells.col]) ** 2
            variance = np.bincount(cells.col, squares, width) + zeros * mean**2
            variance *= matrix.max(axis=0).toarray().ravel() > matrix.min(axis=0).toarray().ravel()
        else:
            moved = matrix - matrix[0]
            step = shares @ moved
            moved -= step
            if matrix.shape[1] <= MOST_CORRELATED:
                covariance = moved.T @ (moved * shares[:, None])
            mean, variance = matrix[0] + step, shares @ np.square(moved, out=moved)

        def median(values: np.ndarray) -> float:
            return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))

        spread = 1.4826 * median(np.abs(y - median(y))) if y.dtype.kind == "f" else 0.0
        exposure = float(shares @ np.exp(arrays.offset))
        return cls(float(weights.sum()), mean, variance, exposure, spread, covariance)

    def merged(self, other: "Moments") -> "Moments":
        weight = self.weight + other.weight
        share, step = other.weight / weight, other.mean - self.mean
        # Rounding alone must not make a constant column vary.
        step = np.where(np.abs(step) > 1e-14 * np.abs(self.mean), step, 0)
        covariance = None
        if self.covariance is not None and other.covariance is not None:
            covariance = (1 - share) * (self.covariance + share * np.outer(step, step))
            covariance += share * other.covariance
        return Moments(
            weight,
            self.mean + share * step,
            (1 - share) * (self.variance + share * step**2) + share * other.variance,
            self.exposure + share * (other.exposure - self.exposure),
            self.spread + share * (other.spread - self.spread),
            covariance,
        )


def arrays_of(design: Design, data: Training) -> Arrays:
    rows = data.rows
    return Arrays(design.matrix(rows.values), data.y, data.weights, rows.offset, rows.groups)


class Setup(NamedTuple):
    """All that any method needs to know of a model, apart from its rows."""

    design: Design
    priors: LinearPrior
    family: str | None
    encoding: Encoding
    target: Target
    moments: Moments

    @classmethod
    def of(
        cls,
        model: LinearModel,
        design: Design,
        encoding: Encoding,
        target: Target,
        moments: Moments,
    ) -> "Setup":
        for column in encoding.groups:
            if not column.levels:
                raise DataError(f"The grouping column {column.name!r} is empty. Leave it out.")
        sd = np.sqrt(moments.variance)
        priors = model.priors(
            design, moments.mean, sd, target, moments.covariance, moments.exposure
        )
        return cls(design, priors, model.family, encoding, target, moments)

    @property
    def classes(self) -> tuple[str, ...]:
        classes = self.target.classes
        return () if classes is None else tuple(map(level_text, classes.tolist()))

    def problem(self, matrix: Any = None) -> Problem:
        """Given the `matrix` of all the rows, a wide model works in their span."""
        levels = tuple(len(column.levels) for column in self.encoding.groups)
        spread = self.moments.spread or self.priors.scales.target_scale
        classes = len(self.classes)
        return Problem(
            self.priors, self.family, classes, levels, self.target.weight, spread, matrix
        )

    def describe(self) -> tuple[str, ...]:
        lines = [describe_groups(column.name, self.family) for column in self.encoding.groups]
        return (*self.priors.describe(), *lines, *SHAPE_PRIORS.get(self.family or "", ()))

    def posterior(
        self,
        problem: Problem,
        points: np.ndarray,
        rng: np.random.Generator | None,
        kind: type[LinearDraws] = LinearDraws,
        **more: Any,
    ) -> LinearDraws:
        """Of (chain, draw, size + scalars) points. `rng` draws what the rows leave to the prior."""
        coordinates, lead = problem.coordinates, points.shape[:2]
        theta, scalars = np.split(
            points.reshape(-1, points.shape[2]), [problem.latent.size], axis=1
        )
        unseen = None
        if rng is not None and coordinates.seen is not None:
            shape = (len(theta), problem.likelihood.outputs, len(coordinates.seen))
            unseen = rng.standard_normal(shape)
            unseen -= unseen.mean(axis=0) * (len(theta) > 100)  # keeps their noise out of the means
            unseen *= problem.weight_sd(scalars)[:, None, None]
        level, weights, effects = coordinates.natural(theta, unseen)
        named, spreads = problem.named(scalars)

        def shaped(values: np.ndarray) -> np.ndarray:
            return values.reshape(*lead, *values.shape[1:])

        groups = None
        if columns := self.encoding.groups:
            names, levels = tuple(c.name for c in columns), tuple(c.levels for c in columns)
            groups = GroupDraws(names, levels, shaped(effects), shaped(spreads))
        return kind(
            self.design,
            self.priors,
            self.family,
            shaped(level),
            shaped(weights),
            {name: shaped(values) for name, values in named.items()},
            groups,
            self.classes if len(self.classes) > 2 else (),
            **more,
        )


SHAPE_PRIORS = {
    "student_t": ("degrees_of_freedom − 2 ~ Gamma(shape 2, rate 0.1)",),
    "negative_binomial": ("1/√concentration ~ Exponential(1)",),
}
