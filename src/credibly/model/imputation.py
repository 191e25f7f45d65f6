"""Draw the missing cells of a row that is to be predicted, from what its other cells say.

A number is drawn from its linear regression on the others. A category, or a number with few
values, is drawn by linear discriminant analysis. Both need only moments, which a model file can
hold. For the training rows, whose target is known, see `completion`.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, softmax

from credibly.model.matrices import as_dense
from credibly.model.unknown_cells import MOST_CORRELATED, correlation_of, normal_scores
from credibly.runtime import require_memory
from credibly.storage.state import stored
from credibly.tables.coarse import inner_range, rounded_knots
from credibly.tables.columns import CategoryColumn
from credibly.tables.encoded import Encoded, MissingValue
from credibly.tables.training import Training

COMPLETIONS = 100  # of a row that is to be predicted
SWEEPS = 8  # over the incomplete columns, where a row has several
FEW_VALUES = 10
MOST_PREDICTORS = 60
RIDGE = 1e-6


@stored("imputed_column")
@dataclass(frozen=True)
class ImputedColumn:
    """How one table column is drawn."""

    places: np.ndarray  # in the encoded matrix
    shares: np.ndarray | None = None  # of its levels, or of its few `values`
    values: np.ndarray | None = None
    logged: bool = False  # whether it is drawn, and predicts others, as its logarithm
    low: float = -np.inf
    high: float = np.inf

    @property
    def choices(self) -> np.ndarray:
        """(choices, places): what the cells can be, if there are `shares`."""
        return np.eye(len(self.places)) if self.values is None else self.values[:, None]

    def draw(self, others: np.ndarray, joint: "Joint", z: np.ndarray) -> np.ndarray:
        """(rows, places) cells, from the rows' `others` and standard normal scores."""
        own, sd = len(self.places), np.sqrt(joint.covariance.diagonal())
        sd, correlation = np.where(sd > 0, sd, np.inf), correlation_of(joint.covariance)
        others, cross = (others - joint.mean[own:]) / sd[own:], correlation[:own, own:]
        among = correlation[own:, own:] + RIDGE * np.eye(others.shape[1])
        if self.shares is None:
            slopes = np.linalg.solve(among, cross[0])
            left = min(max(1 - slopes @ cross[0], 0) * joint.inflation, 1)
            drawn = (others @ slopes + left**0.5 * z) * joint.covariance[0, 0] ** 0.5
            return (joint.mean[0] + drawn).clip(self.low, self.high)[:, None]
        slopes = np.linalg.solve(correlation[:own, :own] + RIDGE * np.eye(own), cross)
        means = (self.choices - joint.mean[:own]) / sd[:own] @ slopes  # of the others, by choice
        weights = np.linalg.solve(among - cross.T @ slopes, means.T) / joint.inflation
        logits = others @ weights - np.vecdot(means, weights.T) / 2 + np.log(self.shares)
        below = np.cumsum(softmax(logits, axis=1), axis=1)[:, :-1]
        return self.choices[(ndtr(z)[:, None] >= below).sum(axis=1)]


class Joint(NamedTuple):
    """The moments of a column's places, and then of its predictors."""

    mean: np.ndarray
    covariance: np.ndarray
    inflation: float  # of the residual variance, which fitting has made too small

    @classmethod
    def of(cls, cells: np.ndarray, weights: np.ndarray, own: int) -> "Joint":
        mean = weights @ cells / weights.sum()
        covariance = (cells - mean).T * weights @ (cells - mean) / weights.sum()
        constant = np.ptp(cells, axis=0) == 0
        covariance[constant] = covariance[:, constant] = 0
        return cls(mean, covariance, _inflation(len(cells), cells.shape[1] - own))


@stored("imputer")
@dataclass(frozen=True)
class Imputer:
    """It knows the inputs alone, so it can complete rows that are to be predicted or scored."""

    columns: tuple[ImputedColumn, ...]
    mean: np.ndarray
    covariance: np.ndarray  # of the encoded columns; only its diagonal, where they are many
    rows: int

    @classmethod
    def of(cls, data: Training, columns: tuple[ImputedColumn, ...]) -> "Imputer":
        """From rows without a missing cell."""
        cells = _working(data.rows.values, columns)
        if cells.shape[1] > MOST_CORRELATED:
            mean = np.average(cells, axis=0, weights=_weights(data))
            return cls(
                columns, mean, np.average((cells - mean) ** 2, 0, _weights(data)), len(cells)
            )
        return cls(columns, *Joint.of(cells, _weights(data), 0)[:2], round(data.target.weight))

    def completions(
        self, rows: Encoded, seed: int | None, count: int = COMPLETIONS
    ) -> tuple[np.ndarray, Encoded]:
        """The incomplete rows' places, and `count` completions of each, one set after another.

        Without a seed all rows share their scores, so that none depends on its neighbours.
        """
        places = np.flatnonzero(np.any([unknown.rows for unknown in rows.unknowns], axis=0))
        stacked = rows.take(np.tile(places, count))
        cells = _working(stacked.values if rows.seen is None else stacked.seen, self.columns)
        turn = np.arange(len(stacked)) // len(places)
        incomplete = list(_incomplete(stacked, self.columns))
        several = (np.sum([unknown.rows for unknown in stacked.unknowns], axis=0) > 1).any()
        for sweep in range(SWEEPS if several else 1)[::-1]:
            for column, unknown in incomplete:
                stream, mask = (4, sweep, int(column.places[0])), unknown.rows
                z = normal_scores((count,), stream)[turn[mask]]
                if seed is not None:
                    assert unknown.codes is not None
                    rng = np.random.default_rng([seed, *stream, int(unknown.codes[mask][0])])
                    codes, which = np.unique(unknown.codes[mask], return_inverse=True)
                    z = rng.standard_normal((count, len(codes)))[turn[mask], which]
                # A first draw ignores the other cells, since some of those are not yet drawn.
                chosen, joint = self._joint(column, alone=sweep == SWEEPS - 1)
                drawn = column.draw(cells[np.ix_(mask, chosen)], joint, z)
                if unknown.new is not None:  # the others say nothing of a level never seen
                    any_level = (ndtr(z) * len(column.places)).astype(int) % len(column.places)
                    drawn = np.where(unknown.new[mask, None], column.choices[any_level], drawn)
                cells[np.ix_(mask, column.places)] = drawn
        return places, _completed(stacked, cells, incomplete)

    def _joint(self, column: ImputedColumn, alone: bool) -> tuple[np.ndarray, Joint]:
        own = column.places
        if self.covariance.ndim == 1:
            return own[:0], Joint(self.mean[own], np.diag(self.covariance[own]), 1.0)
        chosen = _predictors(correlation_of(self.covariance)[own], own, 0 if alone else self.rows)
        both, inflation = np.append(own, chosen), _inflation(self.rows, len(chosen))
        return chosen, Joint(self.mean[both], self.covariance[np.ix_(both, both)], inflation)


def imputed_columns(
    data: Training, logged: Collection[str] = (), within_range: Collection[str] = ()
) -> tuple[ImputedColumn, ...]:
    """A formula takes the log of the `logged`, and other functions of those `within_range`."""
    found, start, weights = [], 0, _weights(data)
    unknown = {own.source: own.rows for own in data.rows.unknowns}
    for column in data.encoding.columns:
        width = sum(feature.role != "missing" for feature in column.features)
        places, start = start + np.arange(width), start + len(column.features)
        if not width:
            continue
        seen = ~unknown[column.name] if column.name in unknown else slice(None)
        cells = as_dense(data.rows.values[:, places])[seen]
        if isinstance(column, CategoryColumn):
            found.append(ImputedColumn(places, (weights[seen] @ cells).clip(1e-9)))
        elif len(np.unique(cells[:1000])) <= FEW_VALUES and _is_coded(cells):
            values, which = np.unique(cells[:, 0], return_inverse=True)
            # What a single row holds is its cell, and no code.
            values = np.where(np.bincount(which) > 1, values, rounded_knots(values))
            found.append(ImputedColumn(places, np.bincount(which, weights[seen]), values))
        elif column.name in logged and cells.min() > 0:
            found.append(ImputedColumn(places, logged=True))
        else:
            low, high = inner_range(cells) if column.name in within_range else (-np.inf, np.inf)
            found.append(ImputedColumn(places, low=low, high=high))
    return tuple(found)


def _incomplete(
    rows: Encoded, columns: tuple[ImputedColumn, ...]
) -> Iterator[tuple[ImputedColumn, MissingValue]]:
    by_place = {int(column.places[0]): column for column in columns}
    for unknown in sorted(rows.unknowns, key=lambda unknown: unknown.columns[0]):
        yield by_place[int(unknown.columns[0])], unknown


def _working(values: Any, columns: tuple[ImputedColumn, ...]) -> np.ndarray:
    require_memory(32 * values.shape[0] * values.shape[1], "Imputing these rows")
    cells = np.array(as_dense(values))
    logged = [column.places[0] for column in columns if column.logged]
    cells[:, logged] = np.log(cells[:, logged].clip(1e-300))
    return cells


def _completed(
    rows: Encoded, cells: np.ndarray, incomplete: list[tuple[ImputedColumn, MissingValue]]
) -> Encoded:
    values = np.array(as_dense(rows.values))
    for column, unknown in incomplete:
        block = np.ix_(unknown.rows, column.places)
        values[block] = np.exp(cells[block]) if column.logged else cells[block]
    return replace(rows, values=values, unknowns=())


def _predictors(correlations: np.ndarray, own: np.ndarray, rows: int) -> np.ndarray:
    """As many other places as the rows can bear, the most correlated first."""
    order = np.argsort(-np.abs(correlations).max(axis=0).round(9), kind="stable")
    return np.sort(order[~np.isin(order, own)][: min(MOST_PREDICTORS, rows // 4)])


def _is_coded(cells: np.ndarray) -> bool:
    """Whether a number takes only a few values, and those again and again."""
    return len(np.unique(cells)) <= max(min(FEW_VALUES, len(cells) // 3), 2)


def _inflation(rows: int, predictors: int) -> float:
    return rows / max(rows - predictors - 1, 1)


def _weights(data: Training) -> np.ndarray:
    return np.ones(len(data.y)) if data.weights is None else data.weights
