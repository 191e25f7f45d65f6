"""The pattern of a table's gaps: which belong to groups, and which rows a fit must leave out."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
import scipy
from scipy.special import gammaln, ndtri

from credibly.errors import DataError
from credibly.matrices import as_dense, partial_z, standardised
from credibly.tables.encoded import Encoded
from credibly.tables.encoding import Encoding

SURPRISE = math.log(1000)  # −log of the chance, below which a pattern is no accident
# With less, the assumed distribution of a column would outweigh the rows that have it.
LEAST_SHARE, FEWEST_SEEN = 0.2, 20
MOST_DESIGN_EFFECT = 2.0
SELECTED = 4.0  # the z from which the target is taken to tell which rows have a column
MOST_NESTED = 3  # grouping columns that form groups together, as in (1 | a/b/c)


class Groups(NamedTuple):
    name: str
    codes: np.ndarray  # of each row, from 0, and with none unused

    @property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.codes)

    def take(self, rows: np.ndarray) -> "Groups":
        return Groups(self.name, self.codes[rows])


@dataclass(frozen=True, eq=False)
class Gap:
    """The missing cells of one table column."""

    source: str
    columns: np.ndarray  # its places in the encoded matrix
    missing: np.ndarray  # a mask of rows
    owner: Groups | None  # if the column has one value in each of these groups

    @cached_property
    def units(self) -> np.ndarray:
        """For each row, the group or the row that has one value of the column."""
        return np.arange(len(self.missing)) if self.owner is None else self.owner.codes

    @cached_property
    def unknown(self) -> np.ndarray:
        """A mask of the units that have no value in any row."""
        return np.bincount(self.units, ~self.missing) == 0

    @cached_property
    def unknown_rows(self) -> np.ndarray:
        """The places of their rows."""
        return np.flatnonzero(self.unknown[self.units])

    @cached_property
    def first_rows(self) -> np.ndarray:
        """Of each unit."""
        return np.unique(self.units, return_index=True)[1]

    def unit_means(self, values: np.ndarray) -> np.ndarray:
        """(units, k), of (rows, k) values; but for a constant."""
        if self.owner is None:
            return values
        return group_sums(values - values[0], self.owner.codes) / self.owner.sizes[:, None]

    def take(self, rows: np.ndarray) -> "Gap":
        return replace(self, missing=self.missing[rows], owner=self.owner and self.owner.take(rows))


def groupings_of(encoding: Encoding, rows: Encoded) -> list[Groups]:
    """Each grouping column and their combinations, the coarsest first, without repeats."""
    codes = {
        column.name: np.where(level < 0, len(column.levels) + 1 + new, level)
        for column, level, new in zip(encoding.groups, rows.groups, rows.new_groups, strict=True)
    }
    groupings = list[Groups]()
    for names in (c for size in range(1, MOST_NESTED + 1) for c in combinations(codes, size)):
        joint = np.zeros(len(rows), int)
        for name in names:
            joint = np.unique(joint * (codes[name].max() + 1) + codes[name], return_inverse=True)[1]
        is_repeat = any(
            g.codes.max() == joint.max() and is_nested(joint, g.codes) for g in groupings
        )
        if 0 < joint.max() < len(rows) - 1 and not is_repeat:
            groupings.append(Groups(":".join(names), joint))
    return sorted(groupings, key=lambda groups: groups.codes.max())


def is_nested(inner: np.ndarray, outer: np.ndarray) -> bool:
    """Whether rows that share a code of `inner` share their value of `outer`."""
    value = np.zeros(inner.max() + 1, outer.dtype)
    value[inner] = outer
    return bool((value[inner] == outer).all())


def gaps_of(rows: Encoded, groupings: list[Groups]) -> list[Gap]:
    gaps = []
    for unknown in sorted(rows.unknowns, key=lambda unknown: unknown.columns[0]):
        missing = unknown.rows if unknown.new is None else unknown.rows & ~unknown.new
        if missing.any():
            # A number as it is, and a category's level as a code.
            codes = np.arange(1.0, len(unknown.columns) + 1)
            seen = (rows.values[:, unknown.columns] @ codes)[~missing]
            owner = next((g for g in groupings if _belongs(seen, missing, g)), None)
            gaps.append(Gap(unknown.source, unknown.columns, missing, owner))
    return gaps


def beyond_imputing(
    encoding: Encoding, rows: Encoded, copies: np.ndarray | None, ranks: np.ndarray | None
) -> tuple[np.ndarray, str] | None:
    """A mask of rows whose cells of some column can't be imputed well, and the reason. `ranks` are
    the target's, if the other rows are to be fitted."""
    groupings = groupings_of(encoding, rows)
    for gap in gaps_of(rows, groupings):
        unknown = gap.unknown
        counts = copies if copies is not None and gap.owner is None else np.ones(len(unknown))
        counts = counts / min(counts.mean(), 1)
        seen, total = counts[~unknown].sum(), counts.sum()
        if seen < max(LEAST_SHARE * total, min(FEWEST_SEEN, total / 2)):
            if ranks is not None:
                _refuse_selection(gap, rows, ranks)
            return unknown[gap.units], (
                f"that lack {gap.source!r}, which is too seldom seen to be imputed. To keep them, "
                "leave that column out."
            )
        cells = as_dense(rows.values[:, gap.columns])[~gap.missing]
        for groups in groupings if gap.owner is None else ():
            # Imputed one by one, such rows would lack the level that their group shares.
            unseen = np.bincount(groups.codes, ~gap.missing) == 0
            alike = intraclass_correlation(cells, groups.codes[~gap.missing]).max()
            unseen &= 1 + (groups.sizes - 1) * alike > MOST_DESIGN_EFFECT
            if unseen.any():
                return unseen[groups.codes], (
                    f"in which a whole {groups.name!r} lacks {gap.source!r}. That is alike within "
                    "groups but not constant, so it can't be imputed there."
                )
    return None


def _refuse_selection(gap: Gap, rows: Encoded, ranks: np.ndarray) -> None:
    """Complete cases are unbiased only if, given the inputs, being one does not depend on the
    target (White & Carlin 2010). Whether it depends on the missing cell, the rows can't tell."""
    places = np.setdiff1d(np.arange(rows.values.shape[1]), gap.columns)[: len(gap.unknown) // 10]
    others = standardised(gap.unit_means(as_dense(rows.values[:, places])))
    scores = ndtri((scipy.stats.rankdata(ranks) - 0.5) / len(ranks))
    if partial_z(gap.unknown[:, None], gap.unit_means(scores[:, None]), others)[0] > SELECTED:
        raise DataError(
            f"{gap.source!r} is too seldom seen to be imputed, and the rows that have it differ "
            "from the others in their target, so a fit of only those may be biased. Leave that "
            "column out. Or, if the target played no part in which rows have it, use "
            'missing="drop" (--missing drop).'
        )


def intraclass_correlation(cells: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Of each of the (rows, k) columns: the mean product of two rows of one group, over the
    variance. Each row counts once, whatever the size of its group."""
    cells, others = cells - cells.mean(axis=0), np.bincount(codes)[codes] - 1
    if not others.any():
        return np.zeros(cells.shape[1])
    rest = (group_sums(cells, codes)[codes] - cells)[others > 0] / others[others > 0, None]
    variance = np.square(cells).mean(axis=0).clip(1e-300)
    return ((cells[others > 0] * rest).mean(axis=0) / variance).clip(0, 1)


def group_sums(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """(groups, k), of (rows, k) values."""
    sums = np.empty((codes.max() + 1, values.shape[1]))
    for index, column in enumerate(values.T):
        sums[:, index] = np.bincount(codes, column)
    return sums


def _belongs(seen: np.ndarray, missing: np.ndarray, groups: Groups) -> bool:
    """Whether no group has two values of a column, and chance can't explain that."""
    codes = groups.codes[~missing]
    if not len(codes) or not is_nested(codes, seen):
        return False
    if repeats := len(codes) - len(np.unique(codes)):
        shares = np.unique(seen, return_counts=True)[1] / len(seen)
        return bool(-repeats * np.log(shares @ shares) > SURPRISE)
    # It was written once for each group, as in a first visit's row. At most this share of all the
    # ways to place those cells has no two in one group.
    count, rows, cells = len(groups.sizes), len(missing), len(codes)
    ways = _log_choose(count, cells) + cells * math.log(rows / count)
    return _log_choose(rows, cells) - ways > SURPRISE


def _log_choose(n: int, k: int) -> float:
    return float(gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1))
