"""Functions of columns in a formula: their arguments, and their arithmetic."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from credibly.model.formula.syntax import Node, parse

ELEMENTWISE: dict[str, np.ufunc] = {
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "abs": np.abs,
    "I": np.positive,
}
LOGARITHMS = ("log", "log2", "log10")
OPERATORS: dict[str, np.ufunc] = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}

# What other packages call things, and what to write here.
SPELLINGS = {
    "Surv": 'Put the time on the left, and pass event="column" (--event), with any entry or upper.',
    **dict.fromkeys(
        ("cbind", "trials", "p", "prop"),
        'Put the successes alone on the left, and pass trials="n" (--trials), a column of trials.',
    ),
    **dict.fromkeys(
        ("cens", "censored"),
        'Put the target alone on the left, and pass censored="column" (--censored).',
    ),
    "se": 'Put the estimate alone on the left, and pass se="column" (--se).',
    "weights": "Put the target alone on the left, and pass sample_weight (--weight).",
    "Q": "Put a name with spaces or signs in backticks, as in `body mass`.",
    **dict.fromkeys(("C", "T", "as.factor", "relevel"), 'Write factor(x), or factor(x, ref="b").'),
    **dict.fromkeys(("bs", "ns", "cr", "cc", "rcs"), "Write s(x), a spline that tunes itself."),
    **dict.fromkeys(("te", "ti", "t2", "hsgp"), "Write gp(x, z), or s(x, by=g) for a category g."),
    **dict.fromkeys(("center", "standardize"), "Write scale(x)."),
}


class Variable(NamedTuple):
    """What a term multiplies: a column, a function of columns, or such as `factor()` of it."""

    node: Node
    inner: Node  # without the factor(), poly(), weekday() or month()
    is_factor: bool = False
    reference: Node | None = None
    degree: int = 0
    unit: str = ""  # "weekday" or "month": a category that is made from a date

    @property
    def columns(self) -> list[str]:
        return [node.value for node in self.inner.walk("name")]

    @property
    def name(self) -> str:
        """As a category."""
        return f"{self.unit}({self.inner.value})" if self.unit else self.inner.value

    def as_factor(self) -> "Variable":
        if self.unit:
            return self
        if self.inner.kind != "name" or self.degree:
            self.node.refuse("Groups are given by a column, not by a function of one.")
        return self._replace(is_factor=True)


Product = tuple[Variable, ...]


def arguments_of(call: Node, *names: str, required: int = 1) -> list[Any]:
    """Its arguments in the order of `names`, with None for those that were left out."""
    given: dict[str, Node] = {}
    usage = f"{call.value}({', '.join([*names[:required], *(n + '=' for n in names[required:])])})"
    for index, part in enumerate(call.parts):
        named = part.kind == "argument"
        name = part.value if named else names[index] if index < required else ""
        if name not in names or name in given:
            part.refuse(f"This argument does not fit {usage}.")
        given[name] = part.parts[0] if named else part
    if not set(names[:required]) <= set(given):
        call.refuse(f"An argument is missing from {usage}.")
    return [given.get(name) for name in names]


def whole_number(node: Node, what: str, least: int, most: int) -> int:
    if node.kind != "number" or not least <= float(node.value) <= most or float(node.value) % 1:
        node.refuse(f"{what} must be a whole number from {least} to {most}.")
    return int(float(node.value))


def date_column(node: Node) -> Node:
    if node.kind != "name":
        node.refuse("This takes a column of dates, not a function of one.")
    return node


def expression_of(text: str) -> Node:
    return parse("~" + text).right


def evaluate(
    node: Node,
    column: Callable[[str], np.ndarray],
    scaling: Callable[[Node, np.ndarray], Sequence[float]],
) -> Any:
    """`column` gives a column's values, and `scaling` the mean and sd that a scale() uses."""
    parts = [evaluate(part, column, scaling) for part in node.parts[: 1 + (node.kind == "power")]]
    match node.kind:
        case "name":
            return column(node.value)
        case "number":
            return np.float64(node.value)
        case "minus":
            return -parts[0]
        case "power":
            return parts[0] ** parts[1]
        case "call" if node.value == "scale":
            mean, sd = scaling(node, parts[0])
            return (parts[0] - mean) / sd
        case "call":
            return ELEMENTWISE[node.value](parts[0])
    total = parts[0]
    for sign, part in zip(node.signs, node.parts[1:], strict=True):
        total = OPERATORS[sign](total, evaluate(part, column, scaling))
    return total
