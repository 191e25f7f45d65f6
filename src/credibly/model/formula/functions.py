"""The fixed list of functions that a formula may call, and arithmetic on columns."""

import difflib
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from credibly.model.formula.syntax import Node, parse

ELEMENTWISE: dict[str, Any] = {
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
OPERATORS: dict[str, Any] = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
OTHERS = ("scale", "poly", "factor", "s", "gp", "weekday", "month", "season")

# What other packages call things, and what to write here.
SPELLINGS = {
    "offset": 'For offset(log(t)), leave it out and pass exposure="t" (--exposure).',
    "Surv": 'Put the time on the left, and pass event="status" (--event) and family="weibull".',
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


def refuse_function(call: Node) -> NoReturn:
    name, known = call.value, [*ELEMENTWISE, *OTHERS]
    if name in OTHERS:
        call.refuse(f"{name}() can't stand inside another function, nor here.")
    near = difflib.get_close_matches(name.rpartition(".")[2][:40], known, n=1)
    hint = f"Did you mean {near[0]}()?" if near else f"The functions are {', '.join(known)}."
    call.refuse(f"There is no function {name[:40]}() in a formula. {SPELLINGS.get(name, hint)}")


def arguments_of(call: Node, *names: str, required: int = 1) -> list[Any]:
    """Its arguments in the order of `names`, with None for those that were left out."""
    found: dict[str, Node] = {}
    usage = f"{call.value}({', '.join([*names[:required], *(n + '=' for n in names[required:])])})"
    for index, part in enumerate(call.parts):
        named = part.kind == "argument"
        name = part.value if named else names[index] if index < required else ""
        if name not in names or name in found:
            part.refuse(f"This argument does not fit {usage}.")
        found[name] = part.parts[0] if named else part
    if not set(names[:required]) <= set(found):
        call.refuse(f"An argument is missing from {usage}.")
    return [found.get(name) for name in names]


def whole_number(node: Node, what: str, least: int, most: int) -> int:
    if node.kind != "number" or not least <= float(node.value) <= most or float(node.value) % 1:
        node.refuse(f"{what} must be a whole number from {least} to {most}.")
    return int(float(node.value))


def columns_in(expression: Node) -> list[Node]:
    """The names in a numeric expression. Anything that `evaluate` can't do is refused."""
    for node in expression.walk():
        if node.kind == "call" and node.value not in (*ELEMENTWISE, "scale"):
            refuse_function(node)
        elif node.kind == "call":
            arguments_of(node, "x")
        elif node.kind in ("bar", "colon", "dot", "text"):
            node.refuse("Inside a function, use columns, numbers and + - * / ^.")
    names = [node for node in expression.walk() if node.kind == "name"]
    if not names:
        expression.refuse("This holds no column.")
    return names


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
