"""Rows as numbers, with a record of what is unknown or unusual about them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from credibly.matrices import as_dense

FLAGS = ("outside_range", "new_category", "missing_input")
TRIALS, SE, CENSORED, WIDTH, ENTRY = "trials", "se", "censored", "width", "entry"
LOG_OF_ZERO = -1000.0  # its exponential is exactly 0, and 0 times it is not NaN, as with -inf


@dataclass(frozen=True)
class MissingValue:
    """Rows for which one table column is unknown: a missing cell, or a category never seen.

    Their encoded values stand at the average. A prediction is widened by moving those values by
    `factor(sd) @ z`, where z is standard normal.
    """

    source: str
    rows: np.ndarray  # a mask
    columns: np.ndarray  # positions in the encoded matrix
    levels: bool
    codes: np.ndarray | None = None  # for each row, what tells one unknown level from another
    new: np.ndarray | None = None  # a mask of the rows that hold a new level, not a missing one

    def take(self, rows: slice | np.ndarray) -> "MissingValue":
        codes, new = (None if values is None else values[rows] for values in (self.codes, self.new))
        return replace(self, rows=self.rows[rows], codes=codes, new=new)

    def factor(self, sd: np.ndarray) -> np.ndarray:
        """(k, k), for the k `columns`. `sd` is the training sd of every encoded column.

        For a linear model, a new level's effect then has the variance s²(1 + 1/k), where s² is
        the sample variance of the known levels' effects: one more draw from their population.
        """
        k = len(self.columns)
        if not self.levels:
            return np.diag(sd[self.columns])
        return (np.eye(k) - 1 / k) * np.sqrt((1 + 1 / k) / (k - 1)) if k > 1 else np.ones((1, 1))


@dataclass(frozen=True)
class Encoded:
    values: Any  # (rows, features) float64, dense or CSR; may be the user's own array: read only
    flags: np.ndarray  # (rows, 3), in the order of FLAGS
    unknowns: tuple[MissingValue, ...] = ()  # of a kind that training never saw
    filled_in: tuple[MissingValue, ...] = ()  # numbers beside an indicator, and pooled levels
    groups: tuple[np.ndarray, ...] = ()  # each row's level of each grouping column; -1 if new
    new_groups: tuple[np.ndarray, ...] = ()  # tells new levels apart, for joint draws; else -1
    exposure: np.ndarray | None = None
    # Each row's TRIALS and SE, if the model has them. Beside a target, also how that is CENSORED,
    # the WIDTH of any interval above it in which it lies, and the time of a late ENTRY.
    known: dict[str, np.ndarray] = field(default_factory=dict)
    # Of any values: whether each row's combination is far from the training rows.
    unusual: Callable[[Any], np.ndarray] | None = None
    seen: Any = None  # in a scenario, the values before the change: missing cells follow those
    keeps_errors: bool = False  # whether errors that persist in time follow those too
    as_fitted: bool = False  # whether a term is to add nothing to what the likelihood saw of it

    def __len__(self) -> int:
        return len(self.flags)

    @property
    def offset(self) -> np.ndarray:
        """What a count model adds to its output: the log exposure."""
        if self.exposure is None:
            return np.zeros(len(self))
        return np.log(self.exposure, out=np.full(len(self), LOG_OF_ZERO), where=self.exposure > 0)

    @property
    def censoring(self) -> np.ndarray:
        """0 for a target that was seen, 1 for one that is at least as given, and −1 for at most."""
        return self.known.get(CENSORED, np.zeros(len(self)))

    @property
    def is_open(self) -> np.ndarray:
        """Whether a target is known only to lie on one side of a bound."""
        return (self.censoring != 0) & (self.known.get(WIDTH, 0) == 0)

    def as_in_training(self) -> "Encoded":
        """As the likelihood saw them: a filled cell beside its indicator is taken as known."""
        return replace(self, filled_in=(), as_fitted=True)

    def with_independent_draws(self) -> "Encoded":
        """For joint draws: rows share an unknown only where they name the same new level."""
        alone = np.arange(len(self))

        def apart(codes: np.ndarray | None) -> np.ndarray:
            return alone if codes is None else np.where(codes < 0, codes.max() + 1 + alone, codes)

        return replace(
            self,
            unknowns=tuple(replace(gap, codes=apart(gap.codes)) for gap in self.unknowns),
            filled_in=tuple(replace(gap, codes=apart(gap.codes)) for gap in self.filled_in),
            new_groups=tuple(map(apart, self.new_groups)),
        )

    def dense(self) -> np.ndarray:
        return as_dense(self.values)

    def numbers(self, place: int, source: str) -> np.ndarray:
        """The column of `values` that holds a table's number, with NaN where that is missing."""
        numbers = as_dense(self.values[:, [place]])[:, 0]
        for unknown in (*self.unknowns, *self.filled_in):
            if unknown.source == source:
                numbers = np.where(unknown.rows, np.nan, numbers)
        return numbers

    def flag_table(self) -> pd.DataFrame:
        unusual = self.unusual(self.values) & ~self.flags.any(axis=1) if self.unusual else False
        return pd.DataFrame(self.flags, columns=list(FLAGS)).assign(unusual=unusual)

    def take(self, rows: slice | np.ndarray) -> "Encoded":
        def kept(unknowns: tuple[MissingValue, ...]) -> tuple[MissingValue, ...]:
            return tuple(unknown.take(rows) for unknown in unknowns if unknown.rows[rows].any())

        return Encoded(
            self.values[rows],
            self.flags[rows],
            kept(self.unknowns),
            kept(self.filled_in),
            tuple(codes[rows] for codes in self.groups),
            tuple(codes[rows] for codes in self.new_groups),
            None if self.exposure is None else self.exposure[rows],
            {name: values[rows] for name, values in self.known.items()},
            self.unusual,
            None if self.seen is None else self.seen[rows],
            self.keeps_errors,
            self.as_fitted,
        )
