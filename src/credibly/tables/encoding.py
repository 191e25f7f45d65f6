"""How a table's columns become numbers: learnt at `fit`, and saved with the model."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from credibly.errors import DataError
from credibly.storage.state import stored
from credibly.tables.columns import (
    MAX_LEVELS,
    CategoryColumn,
    Column,
    Feature,
    NumberColumn,
    UnusedColumn,
    is_empty,
    is_indicated,
    is_used,
    merge_columns,
)
from credibly.tables.frames import Inputs
from credibly.tables.identifiers import names_a_code, names_a_unit
from credibly.tables.names import renamed_like
from credibly.tables.profile import Profile
from credibly.tables.weights import Weighting
from credibly.words import listed

FEWEST_FOR_LONE_CELLS = 10  # rows. In fewer, any mean tells much of each cell.


@stored("encoding")
@dataclass(frozen=True)
class Encoding:
    columns: tuple[Column, ...]
    named: bool
    profile: Profile | None = None
    damped: bool = False  # whether numbers far beyond their range grow only as a logarithm

    @property
    def column_names(self) -> tuple[str, ...]:
        return tuple(column.name for column in self.columns)

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        """The columns of the encoded matrix. Constant and empty ones keep their place."""
        return tuple(feature for column in self.columns for feature in column.features)

    @cached_property
    def places(self) -> dict[str, slice]:
        """Of each table column among the `features`."""
        ends = np.cumsum([0, *(len(column.features) for column in self.columns)]).tolist()
        return dict(zip(self.column_names, map(slice, ends[:-1], ends[1:]), strict=True))

    @property
    def numbers(self) -> tuple[NumberColumn, ...]:
        return tuple(column for column in self.columns if isinstance(column, NumberColumn))

    @property
    def groups(self) -> tuple[CategoryColumn, ...]:
        return tuple(c for c in self.columns if isinstance(c, CategoryColumn) and c.grouping)

    @property
    def drifting(self) -> str | None:
        """The date along which the level drifts."""
        return next((column.name for column in self.numbers if column.drifts), None)

    @property
    def has_gaps(self) -> bool:
        return any(c.missing for c in self.columns if not isinstance(c, UnusedColumn))

    def locate(self, inputs: Inputs, owner: str = "the model") -> list[int]:
        """The position in `inputs` of each column; -1 for an absent one that is not needed."""
        if not (self.named and inputs.named):
            if len(inputs.names) != len(self.columns):
                raise DataError(
                    f"X has {len(inputs.names)} features, but {owner} is expecting "
                    f"{len(self.columns)} features as input."
                )
            # pandas' default labels 0, 1, … are no names, but still say when they are shuffled.
            numbers = [str(position) for position in range(len(self.columns))]
            shuffled = not self.named and set(inputs.names) == set(numbers)
            return [inputs.names.index(n) if shuffled else int(n) for n in numbers]
        if inputs.names == self.column_names:
            return list(range(len(self.columns)))
        here = {name: at for at, name in enumerate(renamed_like(inputs.names, self.column_names))}
        positions = [here.get(name, -1) for name in self.column_names]
        absent = [c.name for c in self.columns if c.name not in here and is_used(c)]
        inputs.refuse_repeated(absent)
        if absent:
            hint = " If the values are unknown, add the column with empty cells."
            if not "".join(absent).isascii():
                hint += " If a file's letters were misread, name its encoding with --encoding."
            raise DataError(
                f"The table lacks {listed(absent)}, which {owner} was fitted on."
                f"{inputs.index_hint(absent) or hint}"
            )
        return positions

    def columns_of(self, inputs: Inputs) -> Inputs:
        """`inputs`, less any columns that this encoding never had."""
        if not (self.named and inputs.named):
            return inputs
        kept = [position for position in self.locate(inputs) if position >= 0]
        names = tuple(inputs.names[position] for position in kept)
        return replace(inputs, data=inputs.data.iloc[:, kept], names=names)

    def merged(self, other: "Encoding") -> "Encoding":
        pairs = zip(self.columns, other.columns, strict=True)
        return replace(self, columns=tuple(merge_columns(*pair) for pair in pairs))

    def identifiers(self, rows: int | None) -> list[Column]:
        """The columns whose record would give cells away: text that rows hardly ever share, and a
        number that one of the `rows` alone has. `rows` is None while more are to come."""
        lone = rows - 1 if rows and rows >= FEWEST_FOR_LONE_CELLS else None
        return [
            c
            for c in self.columns
            if (isinstance(c, NumberColumn) and c.missing == lone)
            or (isinstance(c, CategoryColumn) and c.is_identifier)
        ]

    def without_identifiers(self, rows: int | None, but: Collection[str] = ()) -> "Encoding":
        names = {column.name for column in self.identifiers(rows)}
        if lone := [c.name for c in self.numbers if c.name in names and c.name in but]:
            raise DataError(f"Only one row has a value in {listed(lone)}. Leave it out.")
        names = names.difference(but)
        columns = (
            UnusedColumn(c.name, "identifier") if c.name in names else c for c in self.columns
        )
        return replace(self, columns=tuple(columns))

    def with_weights_in(self, weighting: Weighting) -> "Encoding":
        """For a record of rows whose weights were not yet in its unit."""
        columns = (
            replace(c, weight=c.weight / weighting.unit) if isinstance(c, NumberColumn) else c
            for c in self.columns
        )
        return replace(self, columns=tuple(columns))

    def without_indicators(self) -> "Encoding":
        """With missing cells left unknown."""
        columns = (
            c if isinstance(c, UnusedColumn) else replace(c, indicator=False) for c in self.columns
        )
        return replace(self, columns=tuple(columns))

    def repeating_identifiers(self, inputs: Inputs) -> list[str]:
        """The columns that were left out as identifiers, and whose values repeat in `inputs`."""
        return [
            column.name
            for column, at in zip(self.columns, self.locate(inputs), strict=True)
            if column == UnusedColumn(column.name, "identifier")
            and at >= 0
            and inputs.column(at).count() > max(20, 2 * inputs.column(at).nunique())
        ]

    def settled(
        self, earlier: "Encoding | None" = None, keep_fills: bool = False, pool: bool = True
    ) -> "Encoding":
        """Ready for use: rare levels are pooled, in a way that agrees with `earlier`."""
        columns: list[Column] = []
        for index, column in enumerate(self.columns):
            before = earlier.columns[index] if earlier else None
            if isinstance(column, CategoryColumn) and pool:
                column = column.capped(before if isinstance(before, CategoryColumn) else None)
            elif isinstance(column, NumberColumn) and isinstance(before, NumberColumn):
                column = replace(column, fill=before.fill) if keep_fills else column
            columns.append(column)
        return replace(self, columns=tuple(columns))

    def carry(self, earlier: "Encoding") -> sparse.csr_array:
        """A, such that rows encoded by `earlier`, times A, are those rows encoded by this.

        New levels and indicators were zero so far, and a changed fill adds a multiple of the
        missing indicator. So a summary of rows follows a change of encoding without the rows.
        """
        position = {feature: index for index, feature in enumerate(self.features)}
        moved = {
            old.name: new
            for old, new in zip(earlier.columns, self.columns, strict=True)
            if isinstance(old, NumberColumn) and isinstance(new, NumberColumn)
        }
        fills = {column.name: column.fill for column in earlier.numbers}
        matrix = sparse.dok_array((len(earlier.features), len(self.features)))
        for index, feature in enumerate(earlier.features):
            if feature in position:
                matrix[index, position[feature]] = 1
            if feature.role == "missing" and (column := moved.get(feature.source)):
                matrix[index, position[column.features[0]]] = column.fill - fills[column.name]
        return matrix.tocsr()

    def notes(self) -> list[str]:
        """What is done to the data, in sentences."""
        numbers = [c for c in self.numbers if c.weight]
        texts = [c for c in self.columns if isinstance(c, CategoryColumn) and not c.grouping]
        constant = [c.name for c in numbers if c.low == c.high and not c.missing]
        constant += [c.name for c in texts if len(c.levels) == 1 and not c.missing]
        unused = [c for c in self.columns if isinstance(c, UnusedColumn)]
        said = {
            "Left out as identifiers, since rows hardly ever share a value: {}.": [
                c.name for c in unused if c.reason == "identifier"
            ],
            "Free text counts by its length and its words, under a ridge, in {}.": [
                c.name for c in unused if c.reason == "text"
            ],
            "Empty, so left out: {}.": [c.name for c in self.columns if is_empty(c)],
            "Constant, so the data can't show an effect: {}.": constant,
            "Missing numbers are filled with the mean, beside an indicator, in {}.": [
                c.name for c in numbers if is_indicated(c)
            ],
            "Missing cells are a category of their own in {}.": [
                c.name for c in texts if is_indicated(c)
            ],
            "Dates are counted in days in {}.": [c.name for c in numbers if c.kind == "date"],
            "The rows show a weekly cycle, so the weekday counts too in {}.": [
                c.name for c in numbers if "weekday" in c.cycles
            ],
            "The rows show a yearly cycle, so the season counts too in {}.": [
                c.name for c in numbers if "season" in c.cycles
            ],
            "The level drifts along {}, so the model takes a trend, and intervals widen into the "
            "future.": [c.name for c in numbers if c.drifts],
            f"All but the {MAX_LEVELS} commonest levels are pooled in {{}}; group_by (--group) "
            "in a linear model would keep them apart.": [c.name for c in texts if c.pooled.any()],
            "Numbers or dates held as text are taken as categories in {}. Convert them, or read "
            "the file with read_table, if they are quantities.": [
                c.name
                for c in texts
                if _looks_numeric(c) and not (names_a_code(c.name) or names_a_unit(c.name))
            ],
        }
        return [sentence.format(listed(names)) for sentence, names in said.items() if names]


def _looks_numeric(column: CategoryColumn) -> bool:
    if len(column.levels) < 20:
        return False
    texts = pd.Series(column.levels[:1000], dtype=object)
    return bool(np.mean(texts.str.fullmatch(r"-?\d*[.,]?\d+|\d{4}-\d\d-\d\d.*")) > 0.9)
