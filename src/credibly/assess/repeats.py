"""What makes rows alike, so that random folds would flatter a model: repeated units, and dates."""

import re
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from credibly.errors import DataError
from credibly.tables.cells import as_numbers, cell_codes, kind_of
from credibly.tables.frames import Inputs, as_series
from credibly.tables.identifiers import names_a_code, names_a_unit
from credibly.tables.pairing import beside, collected
from credibly.tables.training import Labelled

# Units: under a name such as patient, under one such as shop_id, and under any.
FEWEST_NAMED, FEWEST_CODED, FEWEST_UNNAMED = 8, 20, 30
MOST_UNITS = 5 / 6  # of the rows: then a third of them share a unit with another
FEWEST_DATES = 8
MOST_COLUMNS, MOST_PAIRS = 200, 20_000
# Two rows of one value must differ in their targets by less than this share of what rows of
# neighbouring values do, and by so many standard errors less.
ALIKE, CLEARLY = 0.85, 4.0
LONG_SERIES = 10  # rows of the average unit
_BIRTH = re.compile(r"(?i)birth|born|(^|[\W_])dob($|[\W_])")


@dataclass(frozen=True)
class RepeatedUnits:
    """Customers, patients and the like, of which each has several rows."""

    column: str | None  # that tells them apart; None if they were given beside the table
    codes: np.ndarray  # of each row's unit, from 0
    is_id: bool  # whether the column only names them, and is no quantity such as an income

    @classmethod
    def of(cls, cells: pd.Series, column: str | None, is_id: bool) -> "RepeatedUnits":
        codes = cell_codes(cells)
        alone = codes.max() + np.cumsum(codes < 0)
        return cls(
            column, np.unique(np.where(codes < 0, alone, codes), return_inverse=True)[1], is_id
        )

    @property
    def count(self) -> int:
        return int(self.codes.max()) + 1

    @property
    def are_long(self) -> bool:
        """Whether each has rows enough for a model to learn it as a category."""
        return len(self.codes) >= LONG_SERIES * self.count

    def have_attributes(self, inputs: Inputs) -> bool:
        """Whether some other column differs between them, and never within one."""
        first = np.unique(self.codes, return_index=True)[1][self.codes]
        others = (at for at, name in enumerate(inputs.names[:MOST_COLUMNS]) if name != self.column)
        columns = (cell_codes(inputs.column(at)) for at in others)
        return any(np.ptp(codes) and (codes == codes[first]).all() for codes in columns)


def given_units(groups: Any, labelled: Labelled) -> RepeatedUnits:
    """`groups` names a column of X, or has a label for each of its rows."""
    inputs, (groups,) = labelled.inputs, collected(groups)[:1]
    if isinstance(groups, str):
        if groups not in inputs.names:
            raise DataError(f"groups names the column {groups!r}, which X does not have.")
        return RepeatedUnits.of(inputs.column(inputs.names.index(groups)), groups, True)
    kept = np.ones(len(labelled), bool) if labelled.kept is None else labelled.kept
    if np.ndim(groups) != 1 or len(groups) != len(kept):
        raise DataError(f"groups needs a label for each of the {len(kept):,} rows, or a name.")
    cells = as_series(beside(inputs.labels, groups, "groups") if kept.all() else groups)
    cells = (pd.Series(groups) if cells is None else cells)[kept]
    given = RepeatedUnits.of(cells, None, True)
    if cells.name in inputs.names:
        named = given_units(cells.name, labelled)
        return named if np.array_equal(named.codes, given.codes) else given
    return given


def repeated_units(labelled: Labelled, classify: bool) -> RepeatedUnits | None:
    """By a column whose name says so; or else by one of many values, where rows that share a value
    have more alike targets than those of neighbouring values. That finds codes under any name, and
    without a code an attribute such as the income."""
    inputs, candidates = labelled.inputs, []
    if not isinstance(inputs.data, pd.DataFrame | np.ndarray):
        return None
    y = pd.factorize(labelled.y, sort=not classify)[0]
    y = y if classify else pd.Series(y).rank().to_numpy()
    copies = cache(partial(_copies, inputs, y))
    for position, name in enumerate(inputs.names[:MOST_COLUMNS]):
        cells = inputs.column(position)
        if name == labelled.y.name or _as_dates(cells, name) is not None:
            continue
        codes = cell_codes(cells)
        if not FEWEST_NAMED <= codes.max() + 1 <= MOST_UNITS * len(codes):
            continue
        is_copy = copies()
        sizes = np.bincount(codes[(codes >= 0) & ~is_copy], minlength=1)
        repeats = sizes[sizes > 1].sum() >= len(codes) / 3 and sizes.max() <= len(codes) / 4
        is_number = cells.dtype.kind in "iuf"
        is_code = not (is_number and (cells.dropna() % 1).any())
        if not repeats or (count := np.count_nonzero(sizes)) < FEWEST_NAMED:
            continue
        if is_code and (names_a_unit(name) or (names_a_code(name) and count >= FEWEST_CODED)):
            candidates.append((0, -count, name, True))
        elif count >= max(FEWEST_UNNAMED, 1.5 * len(codes) ** 0.5):
            order = cells.rank(method="dense").fillna(-1).to_numpy(int) if is_number else codes
            if not _are_alike(order[~is_copy], y[~is_copy], classify):
                continue
            is_id = is_code and (not is_number or _are_spread_evenly(cells))
            if is_id or _share_another_value(inputs, order):
                candidates.append((2 - is_id, -count, name, is_id))
    if not candidates:
        return None
    *_, name, is_id = min(candidates)
    return RepeatedUnits.of(inputs.column(inputs.names.index(name)), name, is_id)


def leading_date(labelled: Labelled) -> str | None:
    """The column that tells when a row came about: one that sorts the rows, or else the latest."""
    inputs, candidates = labelled.inputs, []
    for position, name in enumerate(inputs.names if inputs.is_frame else ()):
        if inputs.data.dtypes.iloc[position].kind in "iufb" or _BIRTH.search(name):
            continue
        if (days := _as_dates(inputs.column(position), name)) is None:
            continue
        known = pd.Series(days).dropna()
        is_spread = known.nunique() >= FEWEST_DATES and known.median() < known.max()
        if is_spread and len(known) >= 0.8 * len(days):
            candidates.append((known.is_monotonic_increasing, known.median(), name))
    return max(candidates)[-1] if candidates else None


def holds_dates(cells: pd.Series, name: str) -> bool:
    """Also as ISO text."""
    if (kind := kind_of(cells, name)) != "category":
        return kind == "date"
    return bool(cells.dropna().iloc[:MOST_PAIRS].astype(str).str.match(r"\d{4}-\d\d-\d\d").all())


def _as_dates(cells: pd.Series, name: str) -> np.ndarray | None:
    try:
        return as_numbers(cells, name, "date") if holds_dates(cells, name) else None
    except DataError:
        return None


def _copies(inputs: Inputs, y: np.ndarray) -> np.ndarray:
    """A mask of the rows that repeat an earlier one. Folds keep those together in any case."""
    columns = (cell_codes(inputs.column(at)) for at in range(len(inputs.names[:MOST_COLUMNS])))
    return pd.DataFrame(dict(enumerate((y, *columns)))).duplicated().to_numpy()


def _are_alike(order: np.ndarray, y: np.ndarray, classify: bool) -> bool:
    """`order` ranks the column's values, and is negative where one is missing."""
    rows = np.lexsort((np.random.default_rng(0).random(len(y)), order))
    rows = rows[order[rows] >= 0][:MOST_PAIRS]
    steps, same = np.diff(y[rows]), np.diff(order[rows]) == 0
    differences = (steps != 0) * 1.0 if classify else steps**2.0
    within, between = differences[same], differences[~same]
    if min(len(within), len(between)) < FEWEST_UNNAMED - 1:
        return False
    # Neighbouring pairs share a row, which makes their differences a little alike.
    error = differences.std() * np.sqrt(1.5 / len(within) + 1 / len(between))
    return bool(within.mean() < min(ALIKE * between.mean(), between.mean() - CLEARLY * error))


def _share_another_value(inputs: Inputs, order: np.ndarray) -> bool:
    """Whether some other column is constant within these values, and yet unrelated to them."""
    rows = np.argsort(order, kind="stable")[np.sum(order < 0) :][:MOST_PAIRS]
    same = np.diff(order[rows]) == 0
    for position in range(len(inputs.names[:MOST_COLUMNS])):
        cells = inputs.column(position).iloc[rows]
        steps = np.diff(
            cells.to_numpy(float, na_value=0) if cells.dtype.kind in "iuf" else cell_codes(cells)
        )
        rises, falls = (np.mean(moves[~same]) for moves in (steps > 0, steps < 0))
        if np.mean(steps[same] != 0) < 0.05 and min(rises, falls) > 0.15:
            return True
    return False


def _are_spread_evenly(cells: pd.Series) -> bool:
    """As serial and random codes are, and measurements seldom."""
    values = np.unique(cells.dropna().to_numpy(float))
    shares = (values - values[0]) / np.ptp(values)
    return bool(np.abs(shares - np.linspace(0, 1, len(values))).max() < 1.7 / len(values) ** 0.5)
