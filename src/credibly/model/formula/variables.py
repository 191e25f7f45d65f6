"""A formula's variables once they are learnt, and their products: encoded values to columns."""

from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import product

import numpy as np
import pandas as pd

from credibly.errors import DataError
from credibly.matrices import Matrix, as_dense
from credibly.model.formula.functions import evaluate, expression_of
from credibly.model.formula.syntax import Node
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

    def numbers(self, values: Matrix) -> np.ndarray:
        def column(name: str) -> np.ndarray:
            return as_dense(values[:, [self.inputs[name]]])[:, 0]

        if self._tree is None:
            return column(*self.inputs) - self.origin
        with np.errstate(all="ignore"):
            x = evaluate(self._tree, column, lambda node, _: self.scalings[node.label])
        for row in np.flatnonzero(~(np.abs(x) < 1e150))[:1]:
            cells = " and ".join(f"{name!r} is {column(name)[row]:g}" for name in self.inputs)
            raise DataError(
                f"{self._tree.label} has no finite value where {cells}. Correct or leave out such "
                "rows, or use another function."
            )
        return x - self.origin

    def matrix(self, values: Matrix) -> np.ndarray:
        x = self.numbers(values)
        if self.boolean:
            return np.column_stack([1 - x, x])
        if self.recurrence is None:
            return x[:, None]
        a, b = self.recurrence
        p = [0 * x, 0 * x + 1 / b[0]]
        for k in range(1, len(a)):
            p.append(((x - a[k]) * p[-1] - b[k - 1] * p[-2]) / b[k])
        return np.column_stack(p[2:])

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

    def numbers(self, values: Matrix) -> np.ndarray:
        """Of one that is held as a number: what each row has of `values`."""
        x = as_dense(values[:, [self.number]])[:, 0]
        return level_codes(self.unit, x, self.zone) * 1.0 if self.unit else as_printed(x)

    def matrix(self, values: Matrix) -> np.ndarray:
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
            indicators = self.matrix(rows.values)
            codes = np.where(indicators.max(axis=1) == 1, indicators.argmax(axis=1), -1)
            apart = np.full(len(rows), -1)
        for unknown in (u for u in rows.unknowns if u.source in self.sources):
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


@stored("products")
@dataclass(frozen=True)
class Products:
    """A model matrix. Each term is every product of one column from each of its parts. A part is
    a variable's place, and its first column: 1 for a factor without its reference level."""

    variables: tuple[Number | Factor, ...]
    terms: tuple[tuple[tuple[int, int], ...], ...]  # one with no parts is a column of ones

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
        by_variable = [variable.sources for variable in self.variables]
        return [frozenset[str]().union(*(by_variable[j] for j, _ in term)) for term in self.terms]

    def matrix(self, values: Matrix) -> np.ndarray:
        count, start = values.shape[0], 0
        require_memory(24 * count * len(self.names), f"This formula, on {count:,} rows,")
        matrices = [variable.matrix(values) for variable in self.variables]
        result = np.empty((count, len(self.names)), order="F")
        for term in self.terms:
            parts = [matrices[j][:, first:] for j, first in term]
            block = reduce(crossed, parts) if parts else np.ones((1, 1))
            result[:, start : (start := start + block.shape[1])] = block
        if not (np.abs(result) < 1e150).all():
            raise DataError("The formula's products overflow on these rows. Rescale the columns.")
        return result


def _contrast_labels(variable: Number | Factor) -> list[str]:
    """True against False goes by the column's own name."""
    if isinstance(variable, Number) and variable.boolean:
        return [variable.label]
    return variable.labels[1:]


def crossed(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Row by row, each column of one times each of the other."""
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
            ":".join(factor.levels[code] for factor, code in zip(self.factors, codes, strict=True))
            for codes in self.combinations.tolist()
        )

    @property
    def sources(self) -> frozenset[str]:
        return frozenset[str]().union(*(factor.sources for factor in self.factors))

    def codes(self, rows: Encoded) -> tuple[np.ndarray, np.ndarray]:
        """Each row's group, or −1; and (rows, k) whole numbers that tell new groups apart."""
        by_factor = (factor.codes(rows) for factor in self.factors)
        codes, apart = map(np.column_stack, zip(*by_factor, strict=True))
        if self.combinations is None:
            return codes[:, 0], apart
        groups = [self._places.get(tuple(row), -1) for row in codes.tolist()]
        return np.array(groups, dtype=np.intp), np.hstack([codes, np.where(codes < 0, apart, 0)])

    def seen_in(self, rows: Encoded) -> set[tuple[int, ...]]:
        """The combinations of the factors' levels that the rows have."""
        codes = np.column_stack([factor.codes(rows)[0] for factor in self.factors])
        return set(map(tuple, np.unique(codes[(codes >= 0).all(axis=1)], axis=0).tolist()))

    def with_groups(self, seen: set[tuple[int, ...]]) -> "Grouping":
        combinations = np.array(sorted(seen), np.intp).reshape(-1, len(self.factors))
        return Grouping(self.factors, combinations)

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
        return {tuple(codes): place for place, codes in enumerate(self.combinations.tolist())}
