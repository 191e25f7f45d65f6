"""The working regression of a correction: its columns, and how a step in them moves a row's mean.

It is a generalised linear model with the fitted model as its offset. A step δ adds z·δ to a row's
mean on the scale of the link, which to first order adds `tangents` × z·δ in the target's units.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from credibly.matrices import as_dense
from credibly.model.expansions import SplineBasis, distinct_knots
from credibly.model.families import Family
from credibly.model.families.classes import Categorical, Classes
from credibly.model.parameters import IDENTITY, LOG, LOGIT, Link
from credibly.model.terms.design import QUANTITIES, Design
from credibly.storage.state import stored
from credibly.tables.columns import CategoryColumn, is_indicated
from credibly.tables.encoded import TRIALS, Encoded
from credibly.tables.encoding import Encoding
from credibly.tables.training import Training

STRAIGHT = 4.0  # sds from its mean, beyond which a flexible model's column grows as a logarithm
# A cube is taken net of its usual slope. The plain column's coefficient is then about the average
# slope, which is what the tests for dependence should be of.
CUBE_SLOPE = 2.0
ROWS_A_CURVE = 12  # that each further column needs, so that all of them cost 4% of the width
NEAREST = 1e-12  # of a probability to 0 or 1
SURVEYED_ROWS = 5000
FEWEST_KNOTS, MOST_KNOTS = 4, 12  # of a spline: between those, they grow as the rows' fourth root


@stored("working_columns")
@dataclass(frozen=True)
class WorkingColumns:
    """z: 1, and then a design's columns less their `centre`.

    For a flexible model the numbers are standardised by their `scale`, and some are `curved` by a
    square and a cube. A straight line would take back what such a model has learnt of a confounder.
    A linear model has `splines` in any numbers that it takes as straight, and the rows do not.
    """

    design: Design
    centre: np.ndarray
    intercept: bool = True  # without one, the first column is 0
    scale: np.ndarray | None = None
    curved: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    splines: SplineBasis | None = None
    spline_places: tuple[int, ...] = ()  # of their inputs, among the encoded columns

    @classmethod
    def of_any_model(cls, data: Training) -> "WorkingColumns":
        design = Design.of(data.encoding, None, reference_levels=False)
        values = as_dense(data.rows.values[:: 1 + len(data.y) // SURVEYED_ROWS])
        is_number = np.isin(design.roles, QUANTITIES)
        middle = values.clip(*np.quantile(values, [0.02, 0.98], axis=0))
        middle = np.where(is_number & (np.ptp(middle, axis=0) > 0), middle, values)
        centre, sd = middle.mean(axis=0), middle.std(axis=0)
        distinct = 1 + np.count_nonzero(np.diff(np.sort(values, axis=0), axis=0), axis=0)
        curved = np.flatnonzero(is_number & (distinct > 3))
        has_room = 2 * len(curved) * ROWS_A_CURVE <= data.target.weight
        return cls(
            design,
            centre,
            True,
            np.where(is_number & (sd > 0), sd, 1),
            curved[: len(curved) * has_room],
        )

    def with_splines_in(
        self, numbers: dict[str, np.ndarray], weights: np.ndarray
    ) -> "WorkingColumns":
        """`numbers` are some rows' values of each column, whose quantiles are its knots."""
        count = int(np.clip(1.5 * weights.sum() ** 0.25, FEWEST_KNOTS, MOST_KNOTS))
        # The outer knots stand a few rows in, so that no curve rests on one row.
        levels = np.linspace(0.5 / count**2, 1 - 0.5 / count**2, count)
        knots = [
            distinct_knots(np.quantile(x, levels, method="inverted_cdf", weights=weights))
            for x in numbers.values()
        ]
        return replace(self, splines=SplineBasis.through(tuple(numbers), knots))

    def placed_in(self, encoding: Encoding) -> "WorkingColumns":
        """An update's new levels move the encoded columns."""
        names = self.splines.inputs if self.splines else ()
        return replace(self, spline_places=tuple(encoding.places[name].start for name in names))

    @property
    def is_flexible(self) -> bool:
        return self.scale is not None

    @property
    def width(self) -> int:
        return len(self.sources)

    @cached_property
    def sources(self) -> list[frozenset[str]]:
        """The table's columns behind each."""
        plain = self.design.column_sources
        splined = [frozenset([name]) for name in self.splines.sources] if self.splines else []
        return [frozenset(), *plain, *[plain[j] for j in self.curved] * 2, *splined]

    def matrix(self, values: Any) -> np.ndarray:
        """(rows, width), from encoded values."""
        columns = as_dense(self.design.matrix(values))
        matrix = np.empty((len(columns), self.width))
        matrix[:, 0], plain = self.intercept, matrix[:, 1 : 1 + len(self.centre)]
        np.subtract(columns, self.centre, out=plain)
        plain[:, self.design.offsets] = 0
        if self.scale is not None:
            plain /= self.scale
            inside = plain.clip(-STRAIGHT, STRAIGHT)
            plain[:] = inside + np.sign(plain) * np.log1p(np.abs(plain - inside))
            bounded = STRAIGHT * np.tanh(plain[:, self.curved] / STRAIGHT)
            cubes = bounded**3 - CUBE_SLOPE * plain[:, self.curved]
            matrix[:, 1 + len(self.centre) :] = np.hstack([bounded**2, cubes])
        elif self.splines:
            numbers = as_dense(values[:, list(self.spline_places)])
            matrix[:, 1 + len(self.centre) :] = self.splines.terms(numbers)
        return matrix

    def sums(self, weights: Any, values: Any) -> np.ndarray:
        """`weights` @ `matrix`, for (k, rows) weights. It copies no column that it need not."""
        if self.is_flexible or self.splines:
            return weights @ self.matrix(values)
        totals = np.reshape(weights.sum(axis=1), (-1, 1))
        plain = as_dense(weights @ self.design.matrix(values)) - totals * self.centre
        return np.hstack([totals * self.intercept, plain * ~self.design.offsets])

    def carry(self, earlier: "WorkingColumns", columns: Any) -> np.ndarray:
        """T, such that `earlier`'s matrix times T is ours. `columns` does so for the designs."""
        moved = np.append(1.0, earlier.centre @ columns - self.centre)
        plain = np.vstack([moved, np.pad(columns.toarray(), [(0, 0), (1, 0)])])
        return block_diag(plain, np.eye(self.width - len(moved)))

    def padded(self, coefficients: np.ndarray) -> np.ndarray:
        """(…, 1 + the design's columns) as (…, width): a model has none for the splines."""
        padded = np.zeros((*coefficients.shape[:-1], self.width))
        padded[..., : coefficients.shape[-1]] = coefficients
        return padded


def tangents(family: Family, rows: Encoded, mean: np.ndarray) -> np.ndarray:
    """(rows, outcomes, outputs): the derivative of `Sampled.expected` by each output of eta,
    where the former is `mean`."""
    if isinstance(family, Categorical):
        return mean[:, :, None] * (family.contrasts - (mean @ family.contrasts)[:, None])
    if mean.shape[1] > 1:  # ordered classes, whose cumulative probabilities fall with eta
        densities = np.pad(link_slope(family.link, mean.cumsum(axis=1)[:, :-1]), [(0, 0), (1, 1)])
        return -np.diff(densities, axis=1)[..., None]
    if rows.exposure is None and not family.has_trials:
        return link_slope(family.link, mean)[..., None]
    size = sizes_of(rows)[:, None]
    return (size * link_slope(family.link, mean / size.clip(1e-300)))[..., None]


def link_slope(link: Link, mean: np.ndarray) -> np.ndarray:
    """Of the mean against its link."""
    if link is IDENTITY:
        return np.ones_like(mean)
    if link is LOG:
        return mean
    mean = mean.clip(NEAREST, 1 - NEAREST)
    if link is LOGIT:
        return mean * (1 - mean)
    step = 1e-3 * mean * (1 - mean)
    return 2 * step / (link.of(mean + step) - link.of(mean - step))


def sizes_of(rows: Encoded) -> np.ndarray:
    """The trials or the exposure of each row, or 1."""
    return rows.known.get(TRIALS, np.ones(len(rows)) if rows.exposure is None else rows.exposure)


def range_of(family: Family) -> tuple[float, float]:
    """Of the mean, for one trial."""
    if family.is_restricted:
        return 0.0, family.horizon.until if family.horizon.measure == "time" else 1.0
    is_share = isinstance(family, Classes) or family.has_trials
    return family.support.low, 1.0 if is_share else family.support.high


def without_indicators(encoding: Encoding, rows: Encoded) -> Encoded:
    """As if the filled cells had been seen: a number at its mean, and a category at its shares.

    The model's effect in a row with a gap is not adjusted for that cell, so it is never asked for.
    """
    flags = [j for j, feature in enumerate(encoding.features) if feature.role == "missing"]
    if not flags or not as_dense(rows.values[:, flags]).any():
        return rows
    values = np.array(rows.dense())
    for column in encoding.columns:
        place = encoding.places[column.name]
        if isinstance(column, CategoryColumn) and is_indicated(column) and not column.grouping:
            shares = np.append(column.counts[~column.pooled], column.counts[column.pooled].sum())
            shares = shares[: place.stop - place.start - 1] / shares.sum()
            values[values[:, place.stop - 1] > 0, place.start : place.stop - 1] = shares
    values[:, flags] = 0
    return replace(rows, values=values)
