"""Which rows may have errors that are alike: those of one group, or those near in time.

Either makes units, whose scores are summed before they are squared. Stretches of time are taken as
clusters, as by Bester, Conley & Hansen (2011).
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import fdtrc, ndtri

from credibly.errors import DataError
from credibly.matrices import as_dense
from credibly.tables.cells import as_levels, cell_codes, level_text
from credibly.tables.columns import CategoryColumn, Column, NumberColumn, UnusedColumn
from credibly.tables.frames import Inputs
from credibly.tables.identifiers import names_a_code, names_a_unit
from credibly.tables.training import Training

FALSE_ALARM = 0.04  # of each of the two tests, on a table of independent rows
# Where whole groups share an input, as if it was assigned to them, a hint is enough.
ASSIGNED_FALSE_ALARM = 0.25
ROW_ORDER_FALSE_ALARM = 0.01  # since that is seldom an order in time
MOST_EXAMINED, MOST_KINDS = 30, 8  # columns; and kinds of unit that are summed
MOST_CELLS = 2 * 10**7  # of the units' summed scores
FEWEST_GROUPS, FEWEST_CODES = 4, 10  # levels: of an unused column, and of an input
FEWEST_SAMPLING_UNITS = 25  # of a survey. Fewer groups are its strata, all of which are sampled.
FEWEST_TIMES, FEWEST_STRETCHES, MOST_STRETCHES = 20, 4, 60
LARGEST = 4.0  # residual, so that no one row decides a test
RARE = 0.05  # of the rows of the commonest value
GLANCE = 200  # rows, that rule most columns out


@dataclass(frozen=True)
class Units:
    kind: str  # as in `Meat`
    column: str | None  # None for the rows as they stand
    correlation: float = 0.0  # of the errors within a group or of neighbours, if beyond chance
    edges: np.ndarray | None = None  # of the stretches of time
    order: np.ndarray | None = None  # each row's time, as a rank
    size: float = 0.0  # if the groups are few: the rows of each
    is_modelled: bool = False  # whether the model has these groups
    codes: np.ndarray | None = None  # if given beside the table: each row's unit, by its label

    def labels(self, inputs: Inputs) -> np.ndarray:
        """Each row's unit, the same in any batch. A row without one is a unit of its own."""
        if self.codes is not None:
            return self.codes[inputs.labels].astype(np.uint64)
        if self.column not in (None, *inputs.names):
            raise DataError(f"The table lacks {self.column!r}, which tells the rows' clusters.")
        cells = None if self.column is None else inputs.column(inputs.names.index(self.column))
        if self.edges is not None:
            times = np.arange(len(inputs)) if cells is None else _as_times(cells)
            return np.searchsorted(self.edges, times).astype(np.uint64)
        assert cells is not None
        if self.kind == "declared":
            codes, texts = as_levels(cells, str(self.column))
            for row in np.flatnonzero(codes < 0)[:1]:
                raise DataError(
                    f"The cluster {self.column!r} is missing in row {cells.index[row]}. Fill it "
                    "in, or leave the row out."
                )
        else:
            codes = cell_codes(cells)
            first = np.unique(codes, return_index=True)[1][int(codes.min() < 0) :]
            texts = [level_text(value) for value in cells.iloc[first].tolist()]
        known = np.append(pd.util.hash_array(np.array(texts, object)), np.uint64(0))[codes]
        return np.where(codes < 0, np.arange(len(codes), dtype=np.uint64), known)

    def for_other_rows(self) -> "Units":
        """Than those in which it was found."""
        return self if self.order is None else replace(self, order=None, correlation=0.0)

    def may_concern(self, expected: np.ndarray) -> np.ndarray:
        """A column of few values may be a second outcome, by which rows are alike too. It counts
        only for the columns that are all but constant within its groups."""
        if not self.size:
            return np.ones(len(expected), bool)
        return expected - 1 > 0.8 * self.correlation * (self.size - 1) + (not self.correlation)


def dependences(
    data: Training, inputs: Inputs, residuals: np.ndarray, width: int, positions_count: bool
) -> list[Units]:
    """The kinds of unit that are worth summing `width` scores for. The sandwich tests each.

    `positions_count` says that these are all the rows, in the table's order.
    """
    errors = residuals / max(residuals.std(), 1e-300)
    errors = errors.clip(-LARGEST, LARGEST)
    errors = (errors - errors.mean()) / max(errors.std(), 1e-300)
    groupings = list(_groupings(data, inputs, errors))

    def chance(name: str, codes: np.ndarray) -> float:
        return (ASSIGNED_FALSE_ALARM if _share_an_input(data, name, codes) else FALSE_ALARM) / len(
            groupings
        )

    modelled = {column.name for column in data.encoding.groups}
    candidates = [
        Units(
            "groups",
            name,
            _correlation(codes, errors, chance(name, codes)),
            size=size,
            is_modelled=name in modelled,
        )
        for name, codes, size in groupings
        if codes.max() * width <= MOST_CELLS
    ]
    candidates = [units for units in candidates if units.correlation or not units.size]
    candidates.sort(key=lambda units: -units.correlation)
    times = dict(_times(data, inputs, positions_count))
    along = (_stretches(name, x, errors, data.y, len(times)) for name, x in times.items())
    return [*filter(None, along), *candidates][:MOST_KINDS]


def _share_an_input(data: Training, name: str, codes: np.ndarray) -> bool:
    """Whether another column is constant within these groups, to judge by some pairs of rows."""
    order = np.argsort(codes, kind="stable")
    pairs = np.flatnonzero((np.diff(codes[order]) == 0) & (codes[order][1:] >= 0))
    pairs = pairs[:: 1 + len(pairs) // (5 * GLANCE)]
    first, second = (as_dense(data.rows.values[order[pairs + k]]) for k in (0, 1))
    is_other = np.array([feature.source != name for feature in data.encoding.features], bool)
    return bool((is_other & (first == second).all(axis=0) & (np.ptp(first, axis=0) > 0)).any())


def _correlation(codes: np.ndarray, errors: np.ndarray, chance: float) -> float:
    """Within groups, by analysis of variance; or 0, if an F test allows that."""
    errors, codes = errors[codes >= 0], codes[codes >= 0]
    sizes, sums = np.bincount(codes), np.bincount(codes, errors)
    between, groups = sums**2 @ (1 / sizes), len(sizes)
    if (left := len(errors) - groups) < 5:
        return 0.0
    ratio = between / (groups - 1) / max((errors @ errors - between) / left, 1e-12)
    is_clear = fdtrc(groups - 1, left, ratio) < chance
    return float(is_clear * (ratio - 1) / (ratio - 1 + sizes.mean()))


def _groupings(
    data: Training, inputs: Inputs, errors: np.ndarray
) -> Iterator[tuple[str, np.ndarray, float]]:
    """Columns whose values repeat like codes, with `Units.size`."""
    for column, cells in _columns(data, inputs):
        if not _may_be_codes(cells) or cells.dtype.kind == "b":
            continue
        codes = cell_codes(cells)
        sizes = np.bincount(codes[codes >= 0])
        is_model_group = isinstance(column, CategoryColumn) and column.grouping
        is_input = not (is_model_group or isinstance(column, UnusedColumn))
        if not (FEWEST_CODES if is_input else FEWEST_GROUPS) <= len(sizes) <= 0.8 * len(codes):
            continue
        if data.target.weighting.survey and len(sizes) < FEWEST_SAMPLING_UNITS:
            continue
        if sizes.max() > len(codes) / 3 and not is_model_group:
            continue
        if cells.dtype.kind in "iuf" or getattr(cells.dtype, "ordered", False):
            # Neighbouring values of a count or a rating are alike. Those of a code are not.
            order = np.argsort(
                cells.iloc[np.unique(codes, return_index=True)[1][-len(sizes) :]].rank()
            )
            means = np.bincount(codes[codes >= 0], errors[codes >= 0]) / sizes
            is_number = isinstance(column, NumberColumn) or (
                isinstance(column, UnusedColumn) and _may_be_a_count(data, column.name, codes)
            )
            if _runs_smoothly(means[order]) or (
                is_number and np.ptp(sizes) > 1 and _runs_smoothly(sizes[order])
            ):
                continue
        is_few = len(sizes) < FEWEST_CODES and not is_model_group
        yield column.name, codes, float(sizes.mean()) * is_few


def _may_be_a_count(data: Training, name: str, codes: np.ndarray) -> bool:
    """Such as a second outcome, whose farthest values are rare. Codes may be ranked by size too,
    so any other sign of them wins."""
    sizes = np.bincount(codes[codes >= 0])
    has_tail = sizes.min() <= RARE * sizes.max()
    is_named = names_a_code(name) or names_a_unit(name)
    return bool(has_tail and not is_named and not _share_an_input(data, name, codes))


def _columns(data: Training, inputs: Inputs) -> list[tuple[Column, pd.Series]]:
    """Those that may tell a row's group or time."""
    encoding, first, places = data.encoding, inputs.take(slice(GLANCE)), []
    for column, position in zip(encoding.columns, encoding.locate(inputs), strict=True):
        if position < 0 or column.name in (data.target.name, data.target.weighting.column):
            continue
        if isinstance(column, UnusedColumn):
            is_possible = column.reason in ("unused", "identifier")
        elif isinstance(column, NumberColumn) and column.kind != "date":
            is_possible = column.high - column.low >= FEWEST_CODES - 1 and inputs.named
        else:
            is_possible = True
        places += [(column, position)] if is_possible else []
    examined = ((column, first.column(at), at) for column, at in places)
    kept = [(c, at) for c, cells, at in examined if _may_be_codes(cells)][:MOST_EXAMINED]
    return [(column, inputs.column(at)) for column, at in kept]


def _may_be_codes(cells: pd.Series) -> bool:
    return cells.dtype.kind != "f" or not (cells.dropna().to_numpy(float) % 1).any()


def _runs_smoothly(values: np.ndarray) -> bool:
    """By von Neumann's ratio of the ranks."""
    ranks = pd.Series(values).rank().to_numpy()
    if abs(np.corrcoef(ranks, np.arange(len(ranks)))[0, 1]) > 0.95:
        return True
    correlation = 1 - np.mean(np.diff(ranks) ** 2) / (2 * ranks.var(ddof=1))
    return bool(correlation * len(values) ** 0.5 > 2)


def _times(
    data: Training, inputs: Inputs, positions_count: bool
) -> Iterator[tuple[str | None, np.ndarray]]:
    """Any dates or running numbers; and the rows as they stand, unless one of those sorts them."""
    for column, cells in _columns(data, inputs):
        is_date = pd.api.types.infer_dtype(cells) in ("datetime", "datetime64", "date")
        if cells.hasnans or not (is_date or cells.dtype.kind in "iuf"):
            continue
        times = _as_times(cells)
        count = len(pd.unique(times))
        if count >= FEWEST_TIMES and (is_date or 0.8 * len(times) < count > np.ptp(times) / 1.5):
            positions_count &= not (np.diff(times) >= 0).all()
            yield column.name, times
    if positions_count:
        yield None, np.arange(len(inputs))


def _as_times(cells: pd.Series) -> np.ndarray:
    if cells.dtype.kind in "iuf":
        return cells.to_numpy(float, na_value=np.nan)
    moments = pd.to_datetime(cells, utc=True, errors="coerce")
    return (moments - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()


def _is_sorted(y: np.ndarray, within_blocks: bool) -> bool:
    """By the target. Within blocks, that makes a saw: many small steps, and a few large back."""
    steps = np.diff(y)
    few, many = sorted((steps[steps > 0], -steps[steps < 0]), key=len)
    if len(few) < 0.02 * len(steps):
        return True
    return within_blocks and 4 * len(few) < len(many) and bool(few.mean() > 2 * many.mean())


def _stretches(
    name: str | None, times: np.ndarray, errors: np.ndarray, y: np.ndarray, looks: int
) -> Units | None:
    """If the mean errors of neighbouring times are correlated beyond chance."""
    order, distinct = times, times
    if name is not None:
        distinct, order = np.unique(times, return_inverse=True)
        errors, y = (np.bincount(order, values) / np.bincount(order) for values in (errors, y))
    count, centred = len(errors), errors - errors.mean()
    # Fitting smooth columns makes neighbours' residuals unlike, by a few times 1/n.
    correlation = centred[1:] @ centred[:-1] / max(centred @ centred, 1e-300) + 1 / count
    chance = (FALSE_ALARM if name else ROW_ORDER_FALSE_ALARM) / looks
    if count < FEWEST_TIMES or correlation * count**0.5 < -ndtri(chance):
        return None
    if _is_sorted(y, within_blocks=name is None):
        return None
    # A stretch of length L leaves out the share 2ρ / (1 − ρ²) / L of an AR(1)'s long-run variance.
    correlation = min(correlation + 3 * correlation / count, 0.99)
    length = 10 * 2 * correlation / (1 - correlation**2)
    stretches = int(np.clip(count / length, FEWEST_STRETCHES, MOST_STRETCHES))
    edges = distinct[np.arange(1, stretches) * count // stretches - 1]
    return Units("time", name, correlation, edges, order)
