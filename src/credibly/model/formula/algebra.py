"""From a formula's tree to its terms, by the algebra of Wilkinson & Rogers (1973), as in R."""

import difflib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, NoReturn

from credibly.model.formula.constructors import CALLS, Call
from credibly.model.formula.functions import (
    ELEMENTWISE,
    LOGARITHMS,
    SPELLINGS,
    Product,
    Variable,
    arguments_of,
    date_column,
    whole_number,
)
from credibly.model.formula.syntax import Node, name_node, parse
from credibly.words import listed, shown

MOST_TERMS = 20_000
MOST_WORK = 2_000_000  # terms that are handled on the way
MOST_DEGREE = 20
CODINGS = ("scale", "poly", "factor", "weekday", "month")
NO_VARIABLES = {  # by the kind of node
    "bar": "A varying term can only be added, as in y ~ x + (1 | g).",
    "number": "A number can't stand here. Arithmetic goes in I(), as in I(x / 10).",
    "minus": "Arithmetic goes in I(), as in I(-x).",
    "text": "A column's name goes in backticks, not quotes, as in `body mass`.",
}


class ModelTerms(NamedTuple):
    intercept: bool
    terms: tuple[Product, ...]  # main effects first


class VaryingOf(NamedTuple):
    node: Node
    effects: ModelTerms
    grouping: Product
    correlated: bool


def intercepts_by(column: str) -> VaryingOf:
    """(1 | column)."""
    node = name_node(column)
    return VaryingOf(node, ModelTerms(True, ()), (Variable(node, node, is_factor=True),), True)


def target_of(text: str) -> Node | None:
    left = parse(text).left
    if left is None or left.kind == "name":
        return left
    calls = [node.value for node in left.walk("call")]
    hint = "Add a column that holds this."
    if set(calls[:1]) & set(LOGARITHMS):
        hint = 'For log(y), write y and pass family="lognormal" (--family).'
    hint = next((SPELLINGS[call] for call in calls if call in SPELLINGS), hint)
    left.refuse(f"The left side must be one column. {hint}")


def require_column(name: Node, columns: Collection[str]) -> None:
    if name.value in columns:
        return
    folded = {column.casefold(): column for column in columns}
    near = [folded[key] for key in difflib.get_close_matches(name.value.casefold(), folded, n=1)]
    spelt = (column for column in columns if name.source.startswith(column, name.start))
    if longer := [column for column in spelt if len(column) > len(name.value)]:
        hint = f"For {shown(longer[0])}, put the name in backticks."
    else:
        hint = f"Did you mean {shown(near[0])}?" if near else ""
    hint = hint or f"The columns are {listed(list(columns), 20)}."
    name.refuse(f"There is no column {shown(name.value)}. {hint}")


@dataclass(frozen=True)
class Formula:
    fixed: ModelTerms
    calls: tuple[Call, ...]
    varying: tuple[VaryingOf, ...]
    right: Node = field(compare=False)
    predictors: dict[str, "Formula"] = field(default_factory=dict)  # beside eta

    @classmethod
    def of(cls, text: str, columns: Collection[str] | None, dot: Sequence[str] = ()) -> "Formula":
        """Names are checked against `columns`, if given. A dot stands for those of `dot` that are
        neither the target nor a grouping."""
        target, (_, right, more) = target_of(text), parse(text)
        predictors = dict[str, Formula]()
        for name, side in more:
            if name.kind != "name":
                name.refuse('After a ";" comes a parameter of the family, as in "noise ~ …".')
            if name.value in predictors:
                name.refuse(f"There can be one predictor for {name.value}.")
            predictors[name.value] = cls._of(side, target, columns, dot)
        return replace(cls._of(right, target, columns, dot), predictors=predictors)

    @classmethod
    def _of(
        cls, right: Node, target: Node | None, columns: Collection[str] | None, dot: Sequence[str]
    ) -> "Formula":
        algebra = _Algebra(None if columns is None else dict.fromkeys(columns), target)
        if right.kind == "bar":
            right.refuse("A varying term goes in brackets, as in y ~ x + (1 | g).")
        apart = [
            node
            for node in _summands(right)
            if node.kind == "bar" or (node.kind == "call" and node.value in CALLS)
        ]
        varying = [part for node in apart if node.kind == "bar" for part in algebra.varying(node)]
        called = [node for node in apart if node.kind == "call"]
        taken = {v.name for part in varying for v in part.grouping} | {target and target.value}
        bars = (part for node in called for part in node.parts if part.kind == "bar")
        taken |= {node.value for bar in bars for node in bar.parts[-1].walk()}
        algebra.dot = [name for name in dot if name not in taken]
        calls = dict.fromkeys(CALLS[n.value].of(n, algebra.variable, algebra.dot) for n in called)
        algebra.apart = {id(node) for node in apart}
        return cls(algebra.effects(right), tuple(calls), tuple(varying), right)

    @cached_property
    def variables(self) -> list[Variable]:
        """Those that become columns of some term. Groupings are not, unless made from a date."""
        effects = [self.fixed, *(part.effects for part in self.varying)]
        variables = [v for side in effects for term in side.terms for v in term]
        variables += [v for formula in self.predictors.values() for v in formula.variables]
        variables += [v for part in self.varying for v in part.grouping if v.unit]
        return variables + [v for call in self.calls for v in call.variables]

    @cached_property
    def groups(self) -> list[Variable]:
        """Those that stand after a bar."""
        groups = [v for part in self.varying for v in part.grouping]
        groups += [v for call in self.calls for v in call.groups]
        return groups + [v for formula in self.predictors.values() for v in formula.groups]

    @cached_property
    def roles(self) -> dict[str, str]:
        """For each column that is used: "group" if it only forms groups, "category" if it is only
        taken as one, and otherwise "input"."""
        roles = {variable.inner.value: "group" for variable in self.groups}
        for variable in sorted(self.variables, key=lambda variable: not variable.is_factor):
            roles |= dict.fromkeys(variable.columns, "category" if variable.is_factor else "input")
        return roles


def _columns_in(expression: Node) -> list[Node]:
    """The names in a numeric expression. Anything that `evaluate` can't do is refused."""
    for node in expression.walk():
        if node.kind == "call" and node.value not in (*ELEMENTWISE, "scale"):
            _refuse_function(node)
        elif node.kind == "call":
            arguments_of(node, "x")
        elif node.kind in ("bar", "colon", "within", "dot", "text"):
            node.refuse("Inside a function, use columns, numbers and + - * / ^.")
    names = list(expression.walk("name"))
    if not names:
        expression.refuse("This holds no column.")
    return names


def _refuse_function(call: Node) -> NoReturn:
    name, known = call.value, [*ELEMENTWISE, *CODINGS, *CALLS]
    if name in known:
        call.refuse(f"{name}() can't stand inside another function, nor here.")
    near = difflib.get_close_matches(name.rpartition(".")[2][:40], known, n=1)
    hint = f"Did you mean {near[0]}()?" if near else f"The functions are {', '.join(known)}."
    call.refuse(f"There is no function {name[:40]}() in a formula. {SPELLINGS.get(name, hint)}")


def _summands(node: Node) -> Iterator[Node]:
    """What is added up, through any brackets."""
    if node.kind == "brackets":
        yield from _summands(node.parts[0])
    elif node.kind == "sum":
        for sign, part in zip(("+", *node.signs), node.parts, strict=True):
            if sign == "+":
                yield from _summands(part)
    else:
        yield node


_Terms = dict[frozenset[int], None]  # an ordered set, of sets of places in `_Algebra.variables`


class _Algebra:
    """As R's `terms`, down to the order of the terms, on which their coding depends."""

    def __init__(self, columns: Collection[str] | None, target: Node | None) -> None:
        self.columns, self.target, self.dot = columns, target, list[str]()
        self.places, self.variables, self.work = dict[Node, int](), list[Variable](), 0
        self.apart = set[int]()  # the ids of the nodes that are no fixed effects, such as s(x)
        self.intercept = True  # the last 0 or 1 decides, whatever brackets it stands in

    def effects(self, node: Node) -> ModelTerms:
        self.intercept = True
        terms = self.products(self.terms(node))
        return ModelTerms(self.intercept, terms)

    def varying(self, bar: Node) -> list[VaryingOf]:
        if len(bar.parts) > 2:
            bar.refuse("A varying term has one bar, as in (x | g).")
        for node in bar.walk("dot"):
            node.refuse("A dot can't stand in a varying term. Name the columns.")
        effects = self.effects(bar.parts[0])
        if not (effects.intercept or effects.terms):
            bar.parts[0].refuse("Nothing is left to vary. For intercepts, write (1 | g).")
        for node in (node for node in _summands(bar.parts[1]) if node.kind == "number"):
            node.refuse("Groups are given by a column, as in (x | g).")
        groupings = self.products(self.operand(bar.parts[1]))
        return [
            VaryingOf(bar, effects, tuple(v.as_factor() for v in grouping), bar.signs[0] == "|")
            for grouping in groupings
        ]

    def products(self, terms: _Terms) -> tuple[Product, ...]:
        ordered = sorted(terms, key=len)
        return tuple(tuple(self.variables[place] for place in sorted(term)) for term in ordered)

    def terms(self, node: Node, subtracted: bool = False) -> _Terms:
        """A minus takes terms only from those before it in its own brackets. Where the node is
        `subtracted`, a 1 in it takes the intercept away, and a 0 puts it back."""
        terms = _Terms()
        match node.kind:
            case "bar" | "call" if id(node) in self.apart:
                pass
            case "number" if float(node.value) in (0, 1):
                self.intercept = (float(node.value) == 1) != subtracted
            case "brackets":
                return self.terms(node.parts[0], subtracted)
            case "minus":
                self.terms(node.parts[0], not subtracted)
            case "sum":
                for sign, part in zip(("+", *node.signs), node.parts, strict=True):
                    if sign == "+":
                        terms |= self.terms(part, subtracted)
                        self.count(part, 0, len(terms))
                    else:
                        for term in self.terms(part, not subtracted):
                            terms.pop(term, None)
            case "colon" | "within" | "product":
                summands = (summand for part in node.parts for summand in _summands(part))
                for one in (n for n in summands if n.kind == "number" and float(n.value) == 1):
                    if set(node.signs) != {"*"}:  # R reads (1 + x):g as x:g, and patsy as g + x:g
                        one.refuse("A 1 can't be crossed. Write the terms out, as in g + x:g.")
                terms = self.operand(node.parts[0], subtracted)
                for sign, part in zip(node.signs, node.parts[1:], strict=True):
                    terms = self.joined(node, terms, sign, self.operand(part, subtracted))
            case "power":
                terms = first = self.operand(node.parts[0], subtracted)
                if len(first) == 1 and not any(
                    node.walk("dot")
                ):  # R reads x^2 as x, which nobody means
                    node.refuse(f"For a power of a column, write I({node.label[:40]}).")
                order = whole_number(node.parts[1], "The order of interactions", 1, MOST_DEGREE)
                for _ in range(min(order, len(first)) - 1):
                    terms = self.joined(node, first, ":", terms)
            case "dot":
                self.count(node, len(self.dot), len(self.dot))
                for name in node.without_dot(self.dot):
                    terms |= self.terms(name)
            case _:
                if node not in self.places:
                    self.places[node] = len(self.variables)
                    self.variables.append(self.variable(node))
                terms = {frozenset([self.places[node]]): None}
        return terms

    def operand(self, node: Node, subtracted: bool = False) -> _Terms:
        """It must hold a term, since R drops b from (a - a)*b and keeps it in b*(a - a)."""
        terms = self.terms(node, subtracted)
        if not terms and not (self.columns is None and any(node.walk("dot"))):
            node.refuse("This holds no term to cross. Add or subtract it apart, as in a*b - 1.")
        return terms

    def joined(self, node: Node, left: _Terms, sign: str, right: _Terms) -> _Terms:
        outer = [frozenset[int]().union(*left)] if sign == "/" else left
        inner = [frozenset[int]().union(*right)] if sign == "%in%" else right
        self.count(node, len(outer) * len(inner) + len(left), 0)
        terms = dict.fromkeys(one | other for one in outer for other in inner)
        if sign in ("*", "/"):
            terms = left | right | terms if sign == "*" else left | terms
        self.count(node, 0, len(terms))
        return terms

    def count(self, node: Node, work: int, terms: int) -> None:
        self.work += work
        if self.work > MOST_WORK or terms > MOST_TERMS:
            node.refuse(f"This expands to too many terms: the limit is {MOST_TERMS:,}.")

    def variable(self, node: Node) -> Variable:
        if node.kind in NO_VARIABLES:
            node.refuse(NO_VARIABLES[node.kind])
        variable = _coding(node) if node.kind == "call" else Variable(node, node)
        if variable.reference and variable.reference.kind not in ("text", "number", "minus"):
            variable.reference.refuse('The reference is a level in quotes, as in ref="b".')
        for name in _columns_in(variable.inner):
            if name == self.target:
                name.refuse("The target can't also stand on the right side.")
            if self.columns is not None:
                require_column(name, self.columns)
        return variable


def _coding(call: Node) -> Variable:
    if call.value in CALLS:
        call.refuse(f"{call.value}() can only be added. {CALLS[call.value].to_cross}")
    if call.value in ("weekday", "month"):
        inner, reference = arguments_of(call, "date", "ref")
        return Variable(call, date_column(inner), reference=reference, unit=call.value)
    if call.value == "factor":
        inner, reference = arguments_of(call, "x", "ref")
        return Variable(call, inner, reference=reference).as_factor()
    if call.value == "poly":
        inner, degree = arguments_of(call, "x", "degree", required=2)
        return Variable(call, inner, degree=whole_number(degree, "A degree", 1, MOST_DEGREE))
    return Variable(call, call)
