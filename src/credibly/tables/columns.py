"""What is known about each column of the training rows. Two such records can be merged."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from hashlib import blake2b
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from credibly.errors import DataError
from credibly.storage.state import stored
from credibly.tables.calendar import cycle_columns, cycle_names, with_same_clock
from credibly.tables.cells import (
    as_levels,
    declared_levels,
    match_levels,
    sorted_places,
    spelled_as_known,
    utc_offsets,
)
from credibly.tables.text import hashed_words

MAX_LEVELS = 500  # a category's rarer levels share one column
MAX_GROUPS = 1_000_000
Levels = tuple[str, ...]
_CYCLE_ROLES = {"weekday": "boolean", "season": "season"}


class Feature(NamedTuple):
    """A column of the encoded matrix."""

    name: str
    source: str  # the table column that it comes from
    role: str  # "number", "date", "duration", "boolean", "season", "words", "level", "missing"
    level: str | None = None


@stored("number_column")
@dataclass(frozen=True)
class NumberColumn:
    """Numbers, booleans, dates or durations. A missing cell becomes `fill`, beside an indicator."""

    name: str
    kind: str
    weight: float  # of the rows that have a value
    mean: float
    low: float
    high: float
    missing: int
    fill: float
    zone: str | None = None  # of dates: "" if they had none, and None if that is not known
    indicator: bool = True  # whether missing cells get one. If not, they are left to be imputed.
    cycles: tuple[str, ...] = ()  # of a date: "weekday" and "season", where they are encoded too
    own_clock: bool = False  # of dates whose weekday or month counts: see `on_its_clock`
    drifts: bool = False  # of a date: whether the target's level does, so that it has a trend

    @property
    def features(self) -> list[Feature]:
        derived = (
            Feature(f"{cycle}({self.name})[{part}]", self.name, _CYCLE_ROLES[cycle])
            for cycle in self.cycles
            for part in cycle_names(cycle)
        )
        return [Feature(self.name, self.name, self.kind), *_missing_feature(self), *derived]

    def derived(self, days: np.ndarray) -> np.ndarray:
        """The last of the `features`, those of its `cycles`."""
        parts = (cycle_columns(cycle, days, self.zone) for cycle in self.cycles)
        return np.hstack([np.empty((len(days), 0)), *parts])

    def on_its_clock(self, days: np.ndarray, cells: pd.Series) -> np.ndarray:
        """The `days` of `cells`, such that by `zone` each falls on the day of its own clock."""
        return with_same_clock(days, utc_offsets(cells), self.zone) if self.own_clock else days

    def merged(self, other: "NumberColumn") -> "NumberColumn":
        missing = self.missing + other.missing
        if not self.weight or not other.weight:
            return replace(self if self.weight else other, missing=missing)
        weight = self.weight + other.weight
        mean = self.mean + (other.mean - self.mean) * other.weight / weight
        low, high = min(self.low, other.low), max(self.high, other.high)
        return replace(
            self, weight=weight, mean=mean, low=low, high=high, missing=missing, fill=mean
        )


@stored("category_column")
@dataclass(frozen=True)
class CategoryColumn:
    """Text or codes: a column for each level, or with `grouping` just each row's level."""

    name: str
    levels: tuple[str, ...]
    counts: np.ndarray  # rows of each level
    pooled: np.ndarray  # whether each level shares the "other" column
    missing: int
    grouping: bool = False
    declared: tuple[str, ...] = ()  # the order of the levels, if the column's type gave one
    indicator: bool = True
    hashed: bool = False  # whether `levels` are digests, so that the model holds no one's id

    @classmethod
    def of(
        cls, column: pd.Series, name: str, grouping: bool, known: Levels = (), hashed: bool = False
    ) -> "CategoryColumn":
        """A time or a fraction that is among the `known` levels is spelled as it is there."""
        codes, texts = as_levels(column, name)
        texts = digests_of(texts) if hashed else spelled_as_known(texts, known)
        counts = np.bincount(codes + 1, minlength=len(texts) + 1)
        tally = {text: n for text, n in zip(texts, counts[1:].tolist(), strict=True) if n}
        declared = () if hashed else declared_levels(column)
        tallied = _tallied(tally, declared)
        return cls(name, *tallied, int(counts[0]), grouping, declared, hashed=hashed)

    @property
    def features(self) -> list[Feature]:
        if self.grouping:
            return []
        kept = compress(self.levels, ~self.pooled)
        features = [Feature(f"{self.name}[{level}]", self.name, "level", level) for level in kept]
        if self.pooled.any():
            features.append(Feature(f"{self.name}[other]", self.name, "level"))
        return features + _missing_feature(self)

    def places_of(self, texts: list[str]) -> np.ndarray:
        """Among the levels; −1 for a new one."""
        return match_levels(digests_of(texts) if self.hashed else texts, self.levels)

    @cached_property
    def is_plain(self) -> bool:
        """Whether each level has an encoded column of its own."""
        return not (self.grouping or self.pooled.any())

    @property
    def order(self) -> list[int]:
        """The places of the levels: as they were declared, or else sorted, numbers as numbers."""
        return sorted_places(self.levels, self.declared)

    @property
    def is_identifier(self) -> bool:
        """Whether the rows hardly ever share a value, so that there is nothing to learn."""
        counts = self.counts[~self.pooled]
        rows, alone = int(counts.sum()), int((counts == 1).sum())
        is_unshared = (rows >= 15 and alone == rows) or (rows >= 50 and alone > rows / 2)
        return is_unshared and not self.grouping

    def merged(self, other: "CategoryColumn") -> "CategoryColumn":
        tally = dict(zip(self.levels, self.counts.tolist(), strict=True))
        for level, count in zip(other.levels, other.counts.tolist(), strict=True):
            tally[level] = tally.get(level, 0) + count
        if len(tally) > MAX_GROUPS:
            raise DataError(
                f"Column {self.name!r} has more than {MAX_GROUPS:,} different values. Drop it."
            )
        missing = self.missing + other.missing
        if len(tally) == len(self.levels):  # a formula's terms count on their places
            return replace(self, counts=np.array(list(tally.values()), np.int64), missing=missing)
        # Categories that each chunk took from its own cells declare nothing about them all.
        orders = (self.declared, other.declared)
        declared = next((order for order in orders if set(tally) <= set(order)), ())
        levels, counts, pooled = _tallied(tally, declared)
        merged = replace(self, levels=levels, counts=counts, pooled=pooled)
        return replace(merged, missing=missing, declared=declared)

    def capped(self, earlier: "CategoryColumn | None" = None) -> "CategoryColumn":
        """With all but the commonest levels pooled. Levels of `earlier` stay as they were."""
        if self.grouping or len(self.levels) <= MAX_LEVELS:
            return self
        was = dict(zip(earlier.levels, earlier.pooled.tolist(), strict=True)) if earlier else {}
        rank = np.array([{False: 0, None: 1, True: 2}[was.get(level)] for level in self.levels])
        pooled = np.ones(len(self.levels), dtype=bool)
        pooled[np.lexsort((-self.counts, rank))[:MAX_LEVELS]] = False
        return replace(self, pooled=pooled)


@stored("unused_column")
@dataclass(frozen=True)
class UnusedColumn:
    """A column with no place in the matrix: an "identifier", one that a formula leaves "unused",
    or one that is named by the argument "exposure", "trials", "se", "censored" and the like."""

    name: str
    reason: str
    codes: dict[str, int] = field(default_factory=dict, compare=False)  # see `event_codes`

    @property
    def is_needed(self) -> bool:
        """To predict."""
        return self.reason in ("exposure", "trials", "se")

    @property
    def features(self) -> list[Feature]:
        return []


@stored("text_column")
@dataclass(frozen=True, eq=False)
class TextColumn(UnusedColumn):
    """Free text, whose place is taken by its length and by what its words say of the target.

    A hash of a text picks its fold, and it is scored by weights that were learnt without that fold.
    So a training row's score flatters no more than a new row's does.
    """

    buckets: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # that have weights
    weights: np.ndarray = field(default_factory=lambda: np.zeros(0))  # (folds, buckets, outputs)
    centre: np.ndarray = field(default_factory=lambda: np.zeros(0))  # (folds, outputs)

    @property
    def is_needed(self) -> bool:
        return True

    @property
    def features(self) -> list[Feature]:
        names, outputs = [f"words({self.name})"], self.weights.shape[2]
        if outputs != 1:
            names = [f"words({self.name})[{k + 1}]" for k in range(outputs)]
        return [Feature(name, self.name, "words") for name in (*names, f"length({self.name})")]

    def numbers(self, cells: pd.Series) -> np.ndarray:
        """(rows, features)."""
        counts, lengths, hashes = hashed_words(cells, self.name)
        counts, folds = counts[:, self.buckets], hashes % len(self.weights)
        scores = -self.centre[folds]
        for fold in np.unique(folds):
            scores[folds == fold] += counts[folds == fold] @ self.weights[fold]
        return np.column_stack([scores, np.log1p(lengths)])


Column = NumberColumn | CategoryColumn | UnusedColumn


def _tallied(tally: dict[str, int], declared: Levels) -> tuple[Levels, np.ndarray, np.ndarray]:
    """The levels that rows have, in order; their counts; and that none is pooled."""
    texts = list(tally)
    levels = tuple(texts[place] for place in sorted_places(texts, declared))
    counts = np.array([tally[level] for level in levels], dtype=np.int64)
    return levels, counts, np.zeros(len(levels), bool)


def digests_of(texts: list[str]) -> list[str]:
    hashes = (blake2b(text.encode(errors="replace"), digest_size=8) for text in texts)
    return [f"#{digest.hexdigest()}" for digest in hashes]


def is_empty(column: Column) -> bool:
    return isinstance(column, NumberColumn) and not column.weight


def is_used(column: Column) -> bool:
    """Whether a prediction needs it."""
    return column.is_needed if isinstance(column, UnusedColumn) else not is_empty(column)


def merge_columns(first: Column, second: Column) -> Column:
    """The record of both sets of rows. A column that was empty so far takes the other's kind."""
    match first, second:
        case (UnusedColumn(), _):
            return first
        case (_, UnusedColumn()):
            return second
        case (NumberColumn(), NumberColumn()):
            return first.merged(second)
        case (CategoryColumn(), CategoryColumn()):
            return first.merged(second)
        case (NumberColumn(weight=0) as empty, text) | (text, NumberColumn(weight=0) as empty):
            return replace(text, missing=text.missing + empty.missing)
    raise DataError(f"Column {first.name!r} holds numbers in some rows and text in others.")


def _missing_feature(column: NumberColumn | CategoryColumn) -> list[Feature]:
    feature = Feature(f"{column.name}[missing]", column.name, "missing")
    return [feature] if is_indicated(column) else []


def is_indicated(column: NumberColumn | CategoryColumn) -> bool:
    """Whether it has an indicator of its missing cells."""
    return column.indicator and column.missing > 0
