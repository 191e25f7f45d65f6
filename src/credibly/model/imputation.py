"""Draw the missing cells of a row that is to be predicted, from what its other cells say.

A number is drawn from its linear regression on the others. A category, or a number with few
values, is drawn by linear discriminant analysis. Both need only moments, which a model file can
hold. For the training rows, whose target is known, see `completion`.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, softmax

from credibly.matrices import Matrix, as_dense
from credibly.model.unknown_cells import MOST_CORRELATED, correlation_of, normal_scores
from credibly.runtime import require_memory
from credibly.storage.state import stored
from credibly.tables.coarse import inner_range, rounded_knots
from credibly.tables.columns import CategoryColumn
from credibly.tables.encoded import Encoded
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
        cells, weights = _working(data.rows.values, columns), _weights(data)
        mean = weights @ cells / weights.sum()
        centred = (cells - mean) * (np.ptp(cells, axis=0) > 0)
        if cells.shape[1] > MOST_CORRELATED:
            return cls(columns, mean, weights @ centred**2 / weights.sum(), len(cells))
        covariance = centred.T * weights @ centred / weights.sum()
        return cls(columns, mean, covariance, round(data.target.weight))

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
        by_place = {int(column.places[0]): column for column in self.columns}
        unknowns = sorted(stacked.unknowns, key=lambda unknown: unknown.columns[0])
        incomplete = [(by_place[int(unknown.columns[0])], unknown) for unknown in unknowns]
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
                chosen = column.places[:0] if sweep == SWEEPS - 1 else self._predictors(column)
                drawn = self._drawn(column, chosen, cells[np.ix_(mask, chosen)], z)
                if unknown.new is not None:  # the others say nothing of a level never seen
                    any_level = (ndtr(z) * len(column.places)).astype(int) % len(column.places)
                    drawn = np.where(unknown.new[mask, None], column.choices[any_level], drawn)
                cells[np.ix_(mask, column.places)] = drawn
        values = np.array(as_dense(stacked.values))
        for column, unknown in incomplete:
            block = np.ix_(unknown.rows, column.places)
            values[block] = np.exp(cells[block]) if column.logged else cells[block]
        return places, replace(stacked, values=values, unknowns=())

    def _predictors(self, column: ImputedColumn) -> np.ndarray:
        """As many other places as the training rows can bear, the most correlated first."""
        if self.covariance.ndim == 1:
            return column.places[:0]
        strength = np.abs(correlation_of(self.covariance)[column.places]).max(axis=0).round(9)
        order = np.argsort(-strength, kind="stable")
        return np.sort(
            order[~np.isin(order, column.places)][: min(MOST_PREDICTORS, self.rows // 4)]
        )

    def _drawn(
        self, column: ImputedColumn, chosen: np.ndarray, others: np.ndarray, z: np.ndarray
    ) -> np.ndarray:
        """(rows, k) cells, from the rows' `others` at the `chosen` places and normal scores."""
        both, k = np.append(column.places, chosen), len(column.places)
        if self.covariance.ndim == 1:
            covariance, inflation = np.diag(self.covariance[both]), 1.0
        else:  # fitting has made the residual variance too small
            covariance = self.covariance[np.ix_(both, both)]
            inflation = self.rows / max(self.rows - len(chosen) - 1, 1)
        mean, sd = self.mean[both], np.sqrt(covariance.diagonal())
        sd, correlation = np.where(sd > 0, sd, np.inf), correlation_of(covariance)
        others, cross = (others - mean[k:]) / sd[k:], correlation[:k, k:]
        among = correlation[k:, k:] + RIDGE * np.eye(len(chosen))
        if column.shares is None:
            slopes = np.linalg.solve(among, cross[0])
            left = min(max(1 - slopes @ cross[0], 0) * inflation, 1)
            drawn = (others @ slopes + left**0.5 * z) * covariance[0, 0] ** 0.5
            return (mean[0] + drawn).clip(column.low, column.high)[:, None]
        slopes = np.linalg.solve(correlation[:k, :k] + RIDGE * np.eye(k), cross)
        means = (column.choices - mean[:k]) / sd[:k] @ slopes  # of the others, by choice
        weights = np.linalg.solve(among - cross.T @ slopes, means.T) / inflation
        logits = others @ weights - np.vecdot(means, weights.T) / 2 + np.log(column.shares)
        below = np.cumsum(softmax(logits, axis=1), axis=1)[:, :-1]
        return column.choices[(ndtr(z)[:, None] >= below).sum(axis=1)]


def imputed_columns(
    data: Training, logged: Collection[str] = (), within_range: Collection[str] = ()
) -> tuple[ImputedColumn, ...]:
    """A formula takes the log of the `logged`, and other functions of those `within_range`."""
    columns, start, weights = [], 0, _weights(data)
    unknown = {gap.source: gap.rows for gap in data.rows.unknowns}
    for column in data.encoding.columns:
        width = sum(feature.role != "missing" for feature in column.features)
        places, start = start + np.arange(width), start + len(column.features)
        if not width:
            continue
        seen = ~unknown[column.name] if column.name in unknown else slice(None)
        cells = as_dense(data.rows.values[:, places])[seen]
        if isinstance(column, CategoryColumn):
            columns.append(ImputedColumn(places, (weights[seen] @ cells).clip(1e-9)))
        elif len(np.unique(cells[:1000])) <= FEW_VALUES and _is_coded(cells):
            values, which = np.unique(cells[:, 0], return_inverse=True)
            # What a single row holds is its cell, and no code.
            values = np.where(np.bincount(which) > 1, values, rounded_knots(values))
            columns.append(ImputedColumn(places, np.bincount(which, weights[seen]), values))
        elif column.name in logged and cells.min() > 0:
            columns.append(ImputedColumn(places, logged=True))
        else:
            low, high = inner_range(cells) if column.name in within_range else (-np.inf, np.inf)
            columns.append(ImputedColumn(places, low=low, high=high))
    return tuple(columns)


def _working(values: Matrix, columns: tuple[ImputedColumn, ...]) -> np.ndarray:
    require_memory(32 * values.shape[0] * values.shape[1], "Imputing these rows")
    cells = np.array(as_dense(values))
    logged = [column.places[0] for column in columns if column.logged]
    cells[:, logged] = np.log(cells[:, logged].clip(1e-300))
    return cells


def _is_coded(cells: np.ndarray) -> bool:
    """Whether a number takes only a few values, and those again and again."""
    return len(np.unique(cells)) <= max(min(FEW_VALUES, len(cells) // 3), 2)


def _weights(data: Training) -> np.ndarray:
    return np.ones(len(data.y)) if data.weights is None else data.weights
