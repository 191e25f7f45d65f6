"""A formula's variables once they are learnt, and their products: encoded values to columns."""

from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from credibly.errors import DataError
from credibly.model.formula.functions import evaluate, expression_of
from credibly.model.formula.syntax import Node
from credibly.model.matrices import as_dense
from credibly.runtime import require_memory
from credibly.storage.state import stored
from credibly.tables.calendar import level_codes
from credibly.tables.cells import level_text
from credibly.tables.encoded import Encoded
from credibly.tables.encoding import Encoding

BOOLEAN_LEVELS = ("False", "True")


@stored("variable/number")
@dataclass(frozen=True)
class Number:
    """A column, or an expression of some; with `recurrence`, orthogonal polynomials of that."""

    label: str
    inputs: dict[str, int]  # each table column's place in the encoded matrix
    expression: str | None = None  # None for the one input as it is
    scalings: dict[str, tuple[float, float]] = field(default_factory=dict)  # of each scale(…)
    origin: float = 0.0  # which is subtracted
    # (2, degree + 1) values a and b:
    # p[0] = 1/b[0], and b[k]·p[k] = (x − a[k])·p[k−1] − b[k−1]·p[k−2]
    recurrence: np.ndarray | None = None
    boolean: bool = False  # whether it is coded as a category: 1 − x for False, and x for True
    is_offset: bool = False  # whether its coefficient is held at 1

    @property
    def labels(self) -> list[str]:
        if self.boolean:
            return [f"{self.label}[{level}]" for level in BOOLEAN_LEVELS]
        if self.recurrence is None:
            return [self.label]
        return [f"{self.label}[{degree}]" for degree in range(1, self.recurrence.shape[1])]

    @property
    def sources(self) -> frozenset[str]:
        return frozenset(self.inputs)

    def numbers(self, values: Any) -> np.ndarray:
        def column(name: str) -> np.ndarray:
            return as_dense(values[:, [self.inputs[name]]])[:, 0]

        if self._tree is None:
            return column(*self.inputs) - self.origin
        with np.errstate(all="ignore"):
            found = evaluate(self._tree, column, lambda node, _: self.scalings[node.label])
        for row in np.flatnonzero(~(np.abs(found) < 1e150))[:1]:
            cells = " and ".join(f"{name!r} is {column(name)[row]:g}" for name in self.inputs)
            raise DataError(
                f"{self._tree.label} has no finite value where {cells}. Correct or leave out such "
                "rows, or use another function."
            )
        return found - self.origin

    def matrix(self, values: Any) -> np.ndarray:
        x = self.numbers(values)
        if self.boolean:
            return np.column_stack([1 - x, x])
        if self.recurrence is None:
            return x[:, None]
        a, b = self.recurrence
        found = [0 * x, 0 * x + 1 / b[0]]
        for k in range(1, len(a)):
            found.append(((x - a[k]) * found[-1] - b[k - 1] * found[-2]) / b[k])
        return np.column_stack(found[2:])

    @cached_property
    def _tree(self) -> Node | None:
        return None if self.expression is None else expression_of(self.expression)


@stored("variable/factor")
@dataclass(frozen=True)
class Factor:
    """A category, whose first level is the reference. The encoded rows hold it in one of three
    ways: as indicators, as the codes of a grouping, or as a number that also serves as one, or
    whose `unit` does."""

    name: str
    levels: tuple[str, ...]
    indicators: tuple[int, ...] = ()  # each level's place in the encoded matrix
    grouping: int | None = None  # its place among the grouping columns
    number: int | None = None  # that column's place, with each level's value in `values`
    values: np.ndarray | None = None
    unit: str = ""  # "weekday" or "month", if that column holds the `date`s of this time `zone`
    date: str = ""
    zone: str | None = None

    @property
    def labels(self) -> list[str]:
        return [f"{self.name}[{level}]" for level in self.levels]

    @property
    def sources(self) -> frozenset[str]:
        return frozenset([self.date or self.name])

    def numbers(self, values: Any) -> np.ndarray:
        """Of one that is held as a number: what each row has of `values`."""
        found = as_dense(values[:, [self.number]])[:, 0]
        return level_codes(self.unit, found, self.zone) * 1.0 if self.unit else as_printed(found)

    def matrix(self, values: Any) -> np.ndarray:
        """A row whose level is unknown has an equal share of each."""
        if self.number is None:
            return as_dense(values[:, list(self.indicators)])
        codes, count = self._codes_of(self.numbers(values))[:, None], len(self.levels)
        return np.where(codes < 0, 1 / count, codes == np.arange(count))

    def codes(self, rows: Encoded) -> tuple[np.ndarray, np.ndarray]:
        """Each row's level, or −1; and numbers that tell the unknown levels apart."""
        if self.grouping is not None:
            return rows.groups[self.grouping], rows.new_groups[self.grouping]
        if self.number is not None:
            numbers = self.numbers(rows.values)
            codes, apart = self._codes_of(numbers), numbers.view(np.int64)
        else:
            found = self.matrix(rows.values)
            codes = np.where(found.max(axis=1) == 1, found.argmax(axis=1), -1)
            apart = np.full(len(rows), -1)
        for unknown in (own for own in rows.unknowns if own.source in self.sources):
            codes[unknown.rows] = -1
            apart = apart if unknown.codes is None else np.where(unknown.rows, unknown.codes, apart)
        return codes, apart

    def _codes_of(self, numbers: np.ndarray) -> np.ndarray:
        assert self.values is not None
        values = as_printed(self.values)
        order = np.argsort(values)
        near = order[np.searchsorted(values[order], numbers).clip(max=len(order) - 1)]
        return np.where(values[near] == numbers, near, -1)


def as_printed(numbers: np.ndarray) -> np.ndarray:
    """As they are named as levels: 3 × 0.1 and a float32's 0.3 are both 0.3."""
    distinct, which = np.unique(numbers, return_inverse=True)
    for place in np.flatnonzero(distinct % 1):
        distinct[place] = float(level_text(distinct[place]))
    return distinct[which]


def is_category(variable: Number | Factor) -> bool:
    return isinstance(variable, Factor) or variable.boolean


class Part(NamedTuple):
    """A variable in a product. `first` is 1 for a factor without its reference level."""

    variable: int
    first: int = 0


@stored("products")
@dataclass(frozen=True)
class Products:
    """A model matrix. Each term is every product of one column from each of its parts."""

    variables: tuple[Number | Factor, ...]
    terms: tuple[tuple[tuple[int, int], ...], ...]  # of `Part`s. With none, it is a column of ones.

    @cached_property
    def labels(self) -> list[list[str]]:
        """Of each term's columns. As in R, the first part changes fastest."""
        labels = [(variable.labels, _contrast_labels(variable)) for variable in self.variables]
        return [
            [":".join(names[::-1]) or "intercept" for names in product(*parts[::-1])]
            for parts in ([labels[j][first] for j, first in term] for term in self.terms)
        ]

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(name for term in self.labels for name in term)

    @cached_property
    def sources(self) -> list[frozenset[str]]:
        """The table columns behind each term."""
        each = [variable.sources for variable in self.variables]
        return [frozenset[str]().union(*(each[j] for j, _ in term)) for term in self.terms]

    def matrix(self, values: Any) -> np.ndarray:
        count, start = values.shape[0], 0
        require_memory(24 * count * len(self.names), f"This formula, on {count:,} rows,")
        matrices = [variable.matrix(values) for variable in self.variables]
        result = np.empty((count, len(self.names)), order="F")
        for term in self.terms:
            block = reduce(
                _crossed, [matrices[j][:, first:] for j, first in term] or [np.ones((1, 1))]
            )
            result[:, start : (start := start + block.shape[1])] = block
        if not (np.abs(result) < 1e150).all():
            raise DataError("The formula's products overflow on these rows. Rescale the columns.")
        return result


def _contrast_labels(variable: Number | Factor) -> list[str]:
    """True against False goes by the column's own name."""
    if isinstance(variable, Number) and variable.boolean:
        return [variable.label]
    return variable.labels[1:]


def _crossed(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (second[:, :, None] * first[:, None, :]).reshape(len(first), -1)


@stored("grouping")
@dataclass(frozen=True)
class Grouping:
    """The groups that one factor forms, or several together: the combinations that were seen."""

    factors: tuple[Factor, ...]
    combinations: np.ndarray | None = None  # (groups, factors) levels, if there are several

    @property
    def name(self) -> str:
        return ":".join(factor.name for factor in self.factors)

    @cached_property
    def levels(self) -> tuple[str, ...]:
        if self.combinations is None:
            return self.factors[0].levels
        return tuple(
            ":".join(factor.levels[code] for factor, code in zip(self.factors, own, strict=True))
            for own in self.combinations.tolist()
        )

    def codes(self, rows: Encoded) -> tuple[np.ndarray, np.ndarray]:
        """Each row's group, or −1; and (rows, k) whole numbers that tell new groups apart."""
        codes, apart = map(
            np.column_stack, zip(*(f.codes(rows) for f in self.factors), strict=True)
        )
        if self.combinations is None:
            return codes[:, 0], apart
        found = [self._places.get(tuple(own), -1) for own in codes.tolist()]
        return np.array(found, dtype=np.intp), np.hstack([codes, np.where(codes < 0, apart, 0)])

    def seen_in(self, rows: Encoded) -> set[tuple[int, ...]]:
        """The combinations of the factors' levels that the rows have."""
        codes = np.column_stack([factor.codes(rows)[0] for factor in self.factors])
        return set(map(tuple, np.unique(codes[(codes >= 0).all(axis=1)], axis=0).tolist()))

    def with_groups(self, seen: set[tuple[int, ...]]) -> "Grouping":
        return Grouping(
            self.factors, np.array(sorted(seen), np.intp).reshape(-1, len(self.factors))
        )

    def extended(self, encoding: Encoding, rows: Encoded) -> "Grouping":
        """With the new groups of an update's rows, whose `encoding` has the earlier levels too."""
        factors = tuple(
            f if f.grouping is None else replace(f, levels=encoding.groups[f.grouping].levels)
            for f in self.factors
        )
        grouping = Grouping(factors)
        if self.combinations is None:
            return grouping
        moved = (
            pd.Index(new.levels).get_indexer(old.levels)[codes].tolist()
            for old, new, codes in zip(self.factors, factors, self.combinations.T, strict=True)
        )
        return grouping.with_groups(grouping.seen_in(rows).union(zip(*moved, strict=True)))

    @cached_property
    def _places(self) -> dict[tuple[int, ...], int]:
        assert self.combinations is not None
        return {tuple(own): place for place, own in enumerate(self.combinations.tolist())}
