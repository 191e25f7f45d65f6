"""Learn a formula's variables from the training rows: their levels, centres and polynomials."""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from credibly.errors import DataError
from credibly.matrices import as_dense
from credibly.model.formula.functions import Product, Variable, evaluate, expression_of
from credibly.model.formula.syntax import Node
from credibly.model.formula.variables import BOOLEAN_LEVELS, Factor, Grouping, Number, as_printed
from credibly.tables.calendar import LEVELS, level_codes
from credibly.tables.cells import level_text, match_levels
from credibly.tables.columns import CategoryColumn, NumberColumn, UnusedColumn, is_empty
from credibly.tables.training import Training
from credibly.words import listed, shown

Learnt = Number | Factor


class ModelFrame:
    """`data` holds the training rows, or a sample of rows that have the weight `total`."""

    def __init__(self, data: Training, total: float | None = None) -> None:
        self.data, self.values = data, data.rows.values
        self.weights = np.ones(len(data.y)) if data.weights is None else data.weights
        self.weights = self.weights * ((total or data.target.weight) / data.target.weight)
        self.columns = {column.name: column for column in data.encoding.columns}
        self.starts = {
            name: place.start
            for name, place in data.encoding.places.items()
            if not isinstance(self.columns[name], UnusedColumn)  # its place is the next column's
        }
        self._known: dict[Variable, Learnt] = {}

    def learnt(self, variable: Variable) -> Learnt:
        """The same object each time."""
        if variable not in self._known:
            for name in variable.inner.walk("name"):
                if is_empty(self.columns[name.value]):
                    name.refuse(f"The column {shown(name.value)} has no value in any row.")
            plain = variable.node.kind == "name"
            is_text = plain and isinstance(self.columns[variable.node.value], CategoryColumn)
            is_factor = variable.is_factor or is_text or variable.unit
            self._known[variable] = self.factor(variable) if is_factor else self.number(variable)
        return self._known[variable]

    def number(self, variable: Variable) -> Number:
        inner = variable.inner
        for name in inner.walk("name"):
            if isinstance(column := self.columns[name.value], CategoryColumn):
                name.refuse(
                    f"A number is needed here, and {shown(name.value)} holds categories, such as "
                    f"{listed(column.levels[:2])}."
                )
        number = Number(variable.node.label, {name: self.starts[name] for name in variable.columns})
        if inner.kind != "name":
            number = replace(number, expression=inner.text, scalings=self._scalings(inner.text))
        x = number.numbers(self.values)
        if not variable.degree:
            return number
        if len(np.unique(x)) <= variable.degree:
            variable.node.refuse("The degree must be less than the number of different values.")
        return replace(number, recurrence=_recurrence(x, self.weights, variable.degree))

    def factor(self, variable: Variable) -> Factor:
        if variable.unit:
            return self._of_the_calendar(variable)
        name = variable.inner.value
        column, start = self.columns[name], self.starts[name]
        if isinstance(column, CategoryColumn):
            if not column.levels:
                variable.inner.refuse(f"The column {shown(name)} has no value in any row.")
            if column.grouping:
                groups = [group.name for group in self.data.encoding.groups]
                return Factor(name, column.levels, grouping=groups.index(name))
            order = _referenced(column.order, column.levels, variable.reference)
            levels = tuple(column.levels[j] for j in order)
            return Factor(name, levels, tuple(start + j for j in order))
        if self.is_boolean(variable):
            values, levels = np.array([0.0, 1.0]), tuple[str, ...](BOOLEAN_LEVELS)
        else:
            values = np.unique(as_printed(self._column(name)))
            levels = tuple(map(level_text, values.tolist()))
        order = _referenced(list(range(len(levels))), levels, variable.reference)
        return Factor(name, tuple(levels[j] for j in order), number=start, values=values[order])

    def grouping(self, variables: Product) -> Grouping:
        factors = tuple(self.factor(variable) for variable in variables)
        grouping = Grouping(factors)
        return grouping.with_groups(grouping.seen_in(self.data.rows)) if factors[1:] else grouping

    def moments(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the sd of each column. That of a constant one is exactly 0."""
        mean = np.average(matrix, axis=0, weights=self.weights)
        sd = np.sqrt(np.average((matrix - mean) ** 2, axis=0, weights=self.weights))
        return mean, sd * (np.ptp(matrix, axis=0) > 0)

    def refuse_new_levels(self, variables: Iterable[Learnt]) -> None:
        """Of categories that were learnt from earlier rows. A grouping column may have new ones."""
        factors = (v for v in variables if isinstance(v, Factor) and v.grouping is None)
        self.refuse_new([v.name for v in factors if (v.codes(self.data.rows)[0] < 0).any()])

    def refuse_new(self, names: list[str]) -> None:
        if names:
            raise DataError(
                f"{listed(names)} is new, and this model's columns were set by its first rows. Fit "
                "it again on all the rows."
            )

    def is_boolean(self, variable: Variable) -> bool:
        """Whether it is such a column as it is, or in I(). Any arithmetic makes it a number."""
        node = variable.inner
        while node.kind == "brackets" or (node.kind, node.value) == ("call", "I"):
            node = node.parts[0]
        column = self.columns[node.value] if node.kind == "name" else None
        return isinstance(column, NumberColumn) and column.kind == "boolean" and not variable.degree

    def date(self, variable: Variable) -> NumberColumn:
        column = self.columns[variable.inner.value]
        if not isinstance(column, NumberColumn) or column.kind != "date":
            variable.inner.refuse(
                f"Dates are needed here, and {shown(column.name)} holds none. Convert it with "
                "pandas.to_datetime, or read the file with read_table."
            )
        return column

    def _of_the_calendar(self, variable: Variable) -> Factor:
        """It has every level, seen or not. The reference is the first that was seen."""
        column, levels = self.date(variable), LEVELS[variable.unit]
        first = level_codes(variable.unit, self._column(column.name), column.zone).min()
        order = [int(first), *(j for j in range(len(levels)) if j != first)]
        order = _referenced(order, levels, variable.reference)
        return Factor(
            variable.name,
            tuple(levels[j] for j in order),
            number=self.starts[column.name],
            values=np.array(order, float),
            unit=variable.unit,
            date=column.name,
            zone=column.zone,
        )

    def _column(self, name: str) -> np.ndarray:
        return as_dense(self.values[:, [self.starts[name]]])[:, 0]

    def _scalings(self, expression: str) -> dict[str, tuple[float, float]]:
        scalings, weights = {}, self.weights

        def scaling(node: Node, x: np.ndarray) -> tuple[float, float]:
            x = np.broadcast_to(x, weights.shape)
            mean = float(np.average(x, weights=weights))
            variance = weights @ (x - mean) ** 2 / max(weights.sum() - 1, weights.sum() / 2)
            scalings[node.label] = mean, math.sqrt(variance) if np.ptp(x) else 1.0
            return scalings[node.label]

        with np.errstate(all="ignore"):
            evaluate(expression_of(expression), self._column, scaling)
        return scalings


def _referenced(order: list[int], levels: tuple[str, ...], reference: Node | None) -> list[int]:
    if reference is None:
        return order
    text = reference.value if reference.kind == "text" else reference.label
    (first,) = match_levels([text], levels).tolist()
    if first < 0:
        reference.refuse(f"There is no such level. The levels are {listed(levels)}.")
    return [first, *(j for j in order if j != first)]


def _recurrence(x: np.ndarray, weights: np.ndarray, degree: int) -> np.ndarray:
    """Of polynomials orthonormal on these rows, as R's poly() gives, by Stieltjes' method."""
    a, b = [0.0], [math.sqrt(weights.sum())]
    before, latest = 0 * x, 0 * x + 1 / b[0]
    for _ in range(degree):
        a.append(float(weights @ (x * latest**2)))
        following = (x - a[-1]) * latest - b[-1] * before
        b.append(math.sqrt(weights @ following**2))
        before, latest = latest, following / b[-1]
    return np.array([a, b])
