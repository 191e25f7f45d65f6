"""Split rows into folds that give an honest picture of new rows."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from credibly.assess.repeats import RepeatedUnits, holds_dates, leading_date, repeated_units
from credibly.errors import DataError
from credibly.tables.cells import as_levels, as_numbers, cell_codes, kind_of
from credibly.tables.training import Labelled

FEWEST_ROWS = 8  # for any to be held out by default
AT_RANDOM, AS_GIVEN = "at random", "in the given folds"

Split = tuple[np.ndarray, np.ndarray]  # the rows to learn from, and those to predict


@dataclass(frozen=True)
class Folds:
    splits: tuple[Split, ...]
    how: str  # completes "rows held out …"
    random: bool = False
    # (folds, rows): the share of each row's weight that a fold holds out, where rows stand for
    # several observations. Such a row is on both sides of a split.
    parts: np.ndarray | None = None

    def sides(self, labelled: Labelled, fold: int) -> tuple[Labelled, Labelled]:
        """The rows to learn from, and those to predict. The latter count by `shares`."""
        train, test = self.splits[fold]
        if self.parts is None:
            return labelled.take(train), labelled.take(test)
        left = replace(labelled, weights=labelled.weights * (1 - self.parts[fold]))
        return left.take(train), labelled.take(test)

    @property
    def held_rows(self) -> np.ndarray:
        return np.concatenate([test for _, test in self.splits])

    @property
    def shares(self) -> np.ndarray:
        """What each of `held_rows` counts for: a row that is held out twice is still one row."""
        if self.parts is not None:
            return self.parts[self.parts > 0]
        return 1 / np.bincount(self.held_rows)[self.held_rows]

    def enough_for(self, rows: int) -> "Folds":
        """As few of the folds as hold out `rows` rows between them."""
        held = np.cumsum([len(test) for _, test in self.splits])
        return self.first(int(np.searchsorted(held, rows)) + 1)

    def first(self, count: int) -> "Folds":
        parts = None if self.parts is None else self.parts[:count]
        return replace(self, splits=self.splits[:count], parts=parts)


def folds_for(
    cv: Any,
    labelled: Labelled,
    classify: bool,
    rng: np.random.Generator,
    count: int = 5,
    groups: Collection[str] = (),
    units: RepeatedUnits | None = None,
) -> Folds:
    """`cv` is None, a number of folds, a column's name, a splitter, or (train, test) pairs.

    `groups` are columns that are known to hold groups, whatever their values look like. A number
    of folds keeps any `units` whole, and a splitter is given them.
    """
    if isinstance(cv, Folds):
        return cv
    if cv is None or isinstance(cv, Integral):
        if cv is not None and int(cv) < 2:
            raise ValueError(f"cv must be 2 or more folds; got {cv!r}.")
        count = count if cv is None else int(cv)
        return (
            by_units(units, count, rng) if units else random_folds(labelled, count, classify, rng)
        )
    if isinstance(cv, str):
        if cv not in labelled.inputs.names:
            raise DataError(f"cv names the column {cv!r}, which X does not have.")
        column = labelled.inputs.column(labelled.inputs.names.index(cv))
        return folds_by(column, cv, count, rng, cv in groups)
    try:
        rows = np.arange(len(labelled))
        if hasattr(cv, "test_fold"):  # a PredefinedSplit, which is pairs in all but name
            cv = cv.split()
        if hasattr(cv, "split"):
            cv = cv.split(labelled.inputs.data, labelled.y, *([units.codes] if units else []))
        elif labelled.kept is not None:  # the pairs also count the rows that were left out
            rows = np.where(labelled.kept, np.cumsum(labelled.kept) - 1, -1)
        splits = tuple((a[a >= 0], b[b >= 0]) for a, b in ((rows[i], rows[j]) for i, j in cv))
    except (TypeError, ValueError, IndexError) as error:
        raise ValueError(
            "cv must be a number of folds, a column's name, a splitter that needs no groups, or a "
            f"list of (train, test) row numbers such as list(splitter.split(X, y, groups)): {error}"
        ) from None
    if not splits or any(not len(a) or not len(b) or np.isin(b, a).any() for a, b in splits):
        raise ValueError("Each fold of cv needs rows to train on, and other rows to test on.")
    return Folds(splits, AS_GIVEN)


def usual_folds(rows: Labelled, classify: bool, count: int, rng: np.random.Generator) -> Folds:
    """They hold out later dates and whole units, if there are any, since random rows flatter."""
    return default_folds(rows, repeated_units(rows, classify), count, classify, rng)


def default_folds(
    labelled: Labelled,
    units: RepeatedUnits | None,
    count: int,
    classify: bool,
    rng: np.random.Generator,
) -> Folds:
    """Those that hold out rows as new ones would come: later, and of other `units`."""
    inputs, date = labelled.inputs, leading_date(labelled)
    if date is None:
        return (
            random_folds(labelled, count, classify, rng)
            if not units
            else by_units(units, count, rng)
        )
    dates = inputs.column(inputs.names.index(date))
    in_order = folds_by(dates, date, count, rng)
    if not units or units.are_long:  # the next rows of long series are of the same series
        return in_order
    (earlier, later), apart = folds_by(dates, date, 1, rng).splits[0], by_units(units, count, rng)
    both = [(np.intersect1d(earlier, a), np.intersect1d(later, b)) for a, b in apart.splits]
    if min(len(train) for train, _ in both) < FEWEST_ROWS:
        return apart
    splits = tuple((train, test) for train, test in both if len(test))
    return Folds(splits, f"{apart.how}, and predicted from rows with an earlier {date!r}")


def by_units(units: RepeatedUnits, count: int, rng: np.random.Generator) -> Folds:
    """Folds of about equal size, each of whole units."""
    name = "groups" if units.column is None else repr(units.column)
    if units.count < 2:
        raise DataError(f"The rows can't be split by {name}: it has too few different values.")
    sizes = np.bincount(units.codes)
    fold, filled = np.empty(len(sizes), dtype=int), np.zeros(min(count, len(sizes)))
    for unit in np.lexsort((rng.random(len(sizes)), -sizes)):
        fold[unit] = filled.argmin()
        filled[fold[unit]] += sizes[unit]
    how = "by whole groups" + ("" if units.column is None else f" of {name}")
    return Folds(_splits(fold[units.codes]), how, len(sizes) > 0.9 * len(units.codes))


def random_folds(labelled: Labelled, count: int, classify: bool, rng: np.random.Generator) -> Folds:
    """Folds that each hold a fair share of every class, or of the target's range."""
    records = _copies(labelled)
    units = np.arange(len(labelled)) if records is None else records
    first = np.unique(units, return_index=True)[1]
    if len(first) < 2:
        raise DataError("There are too few rows to hold any out.")
    count = min(count, len(first))
    strata = pd.factorize(labelled.y, sort=not classify)[0][first]
    order = np.lexsort((rng.random(len(first)), strata))
    # Neighbours in that order go to different folds, dealt anew for every `count` of them.
    deals = rng.permuted(np.tile(np.arange(count), (-(-len(first) // count), 1)), axis=1)
    fold = np.empty(len(first), dtype=int)
    fold[order] = deals.ravel()[: len(first)]
    is_survey = labelled.weighting is not None and labelled.weighting.survey
    if records is not None or labelled.weights is None or labelled.weights.max() < 2 or is_survey:
        return Folds(_splits(fold[units]), AT_RANDOM, random=True)
    # A row's other copies go anywhere. Dealt evenly, they would give each fold the answer.
    copies = np.floor(labelled.weights).clip(1).astype(int)
    held = rng.multinomial(copies - 1, np.full(count, 1 / count)) + np.eye(count)[fold]
    parts = held.T / copies
    splits = tuple((np.flatnonzero(part < 1), np.flatnonzero(part > 0)) for part in parts)
    return Folds(splits, AT_RANDOM, True, parts)


def folds_by(
    column: pd.Series, name: str, count: int, rng: np.random.Generator, grouping: bool = False
) -> Folds:
    """Dates, and numbers that seldom repeat, are predicted from earlier ones. Others are groups."""
    kind = "date" if holds_dates(column, name) else kind_of(column, name)
    is_time = kind == "date" or (kind != "category" and column.nunique() > column.count() / 2)
    if grouping or not is_time:
        codes = np.unique(as_levels(column, name)[0], return_inverse=True)[1]
        return by_units(RepeatedUnits(name, codes, True), count, rng)
    # The later half is predicted, a stretch at a time, each from all that came before it.
    times = as_numbers(column, name, kind)
    known = times[~np.isnan(times)]
    cuts = np.unique(np.quantile(known, np.linspace(0.5, 1, count + 1), method="lower"))
    splits = tuple(
        (np.flatnonzero(times <= start), np.flatnonzero((times > start) & (times <= end)))
        for start, end in zip(cuts[-2::-1], cuts[:0:-1], strict=True)
    )
    if not splits:
        raise DataError(f"The rows can't be split by {name!r}: it has too few different values.")
    return Folds(splits, f"in order of {name!r}, each predicted from earlier rows")


def _splits(fold: np.ndarray) -> tuple[Split, ...]:
    return tuple((np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in np.unique(fold))


def _copies(labelled: Labelled) -> np.ndarray | None:
    """A number for each row, shared by copies of one record, which must stay in one fold.

    None for coarse or designed data, where equal rows are separate observations. That shows in
    rows that share their inputs but not their target.
    """
    data = labelled.inputs.data
    if sparse.issparse(data):
        inputs = pd.util.hash_array(data @ np.random.default_rng(0).random(data.shape[1]))
    else:
        table = pd.DataFrame(data).iloc[:, :200]
        others = [
            at for at, name in enumerate(labelled.inputs.names[:200]) if name != labelled.y.name
        ]
        table = table.iloc[:, others or [0]]  # a formula's table holds the target too
        codes = pd.DataFrame(dict(enumerate(cell_codes(cells) for _, cells in table.items())))
        inputs = pd.util.hash_pandas_object(codes, index=False).to_numpy()
    whole = inputs + 31 * pd.util.hash_pandas_object(labelled.y, index=False).to_numpy()
    records, distinct = pd.factorize(whole)[0], len(pd.unique(inputs))
    return records if distinct >= 20 and distinct > 0.95 * (records.max() + 1) else None
