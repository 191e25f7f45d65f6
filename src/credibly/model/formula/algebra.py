"""From a formula's tree to its terms, by the algebra of Wilkinson & Rogers (1973), as in R."""

import difflib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from credibly.model.formula.functions import (
    LOGARITHMS,
    SPELLINGS,
    arguments_of,
    columns_in,
    whole_number,
)
from credibly.model.formula.syntax import Node, parse
from credibly.model.kernels import KERNELS
from credibly.words import listed, shown

MOST_TERMS = 20_000
MOST_WORK = 500_000  # terms that are handled on the way
MOST_DEGREE = 20
KNOTS, MOST_KNOTS = 20, 200
ANCHORS, MOST_ANCHORS = 100, 1000
WAVES, MOST_WAVES = 10, 100
PREDICTORS = ("noise", "zero")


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
        return [node.value for node in self.inner.walk() if node.kind == "name"]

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


class Effects(NamedTuple):
    intercept: bool
    terms: tuple[Product, ...]  # main effects first


class SmoothOf(NamedTuple):
    x: Variable
    by: Variable | None
    knots: int


class SeasonOf(NamedTuple):
    date: Variable
    waves: int


class ProcessOf(NamedTuple):
    node: Node
    inputs: Product
    kernel: str
    anchors: int


class VaryingOf(NamedTuple):
    node: Node
    effects: Effects
    grouping: Product
    correlated: bool


def target_of(text: str) -> Node | None:
    left = parse(text).left
    if left is None or left.kind == "name":
        return left
    calls = [node.value for node in left.walk() if node.kind == "call"]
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
        hint = f"Did you mean {shown(near[0])}?" if near else f"There are {listed(list(columns))}."
    name.refuse(f"The table has no column {shown(name.value)}. {hint}")


@dataclass(frozen=True)
class Formula:
    fixed: Effects
    smooths: tuple[SmoothOf, ...]
    varying: tuple[VaryingOf, ...]
    right: Node = field(compare=False)
    predictors: dict[str, "Formula"] = field(default_factory=dict)  # beside eta
    seasons: tuple[SeasonOf, ...] = ()
    processes: tuple[ProcessOf, ...] = ()

    @classmethod
    def of(cls, text: str, columns: Collection[str] | None, dot: Sequence[str] = ()) -> "Formula":
        """Names are checked against `columns`, if given. A dot stands for those of `dot` that are
        neither the target nor a grouping."""
        target, (_, right, more) = target_of(text), parse(text)
        predictors = dict[str, Formula]()
        for name, own in more:
            if name.kind != "name" or name.value not in PREDICTORS:
                name.refuse('After a ";" comes "noise ~ …" (also for a dispersion) or "zero ~ …".')
            if name.value in predictors:
                name.refuse(f"There can be one predictor for {name.value}.")
            predictors[name.value] = cls._of(own, target, columns, dot)
        return replace(cls._of(right, target, columns, dot), predictors=predictors)

    @classmethod
    def _of(
        cls, right: Node, target: Node | None, columns: Collection[str] | None, dot: Sequence[str]
    ) -> "Formula":
        algebra = _Algebra(None if columns is None else dict.fromkeys(columns), target)
        plain, varying = [], list[VaryingOf]()
        calls: dict[str, list[Node]] = {"s": [], "season": [], "gp": []}
        for sign, node in _summands(right):
            if node.kind == "bar" and node is right:
                node.refuse("A varying term goes in brackets, as in y ~ x + (1 | g).")
            if sign == "+" and node.kind == "call" and node.value in calls:
                calls[node.value].append(node)
            elif sign == "+" and node.kind == "bar":
                varying += algebra.varying(node)
            else:
                plain.append((sign, node))
        smooths = tuple(dict.fromkeys(map(algebra.smooth, calls["s"])))
        taken = {v.name for own in varying for v in own.grouping} | {target and target.value}
        algebra.dot = [name for name in dot if name not in taken]
        return cls(
            algebra.effects(plain),
            smooths,
            tuple(varying),
            right,
            seasons=tuple(map(algebra.season, calls["season"])),
            processes=tuple(map(algebra.process, dict.fromkeys(calls["gp"]))),
        )

    @property
    def is_plain(self) -> bool:
        """Whether it has only fixed effects, and only of eta."""
        return not (
            self.smooths or self.seasons or self.processes or self.varying or self.predictors
        )

    @cached_property
    def variables(self) -> list[Variable]:
        """Those that become columns of some term. Groupings are not, unless made from a date."""
        effects = [self.fixed, *(own.effects for own in self.varying)]
        found = [variable for own in effects for term in own.terms for variable in term]
        found += [variable for own in self.predictors.values() for variable in own.variables]
        found += [variable for own in self.processes for variable in own.inputs]
        found += [own.date for own in self.seasons]
        found += [variable for own in self.varying for variable in own.grouping if variable.unit]
        return found + [variable for own in self.smooths for variable in own[:2] if variable]

    @cached_property
    def roles(self) -> dict[str, str]:
        """For each column that is used: "group" if it only forms groups, "category" if it is only
        taken as one, and otherwise "input"."""
        varying = (own for part in (self, *self.predictors.values()) for own in part.varying)
        groups = (variable for own in varying for variable in own.grouping)
        roles = {variable.inner.value: "group" for variable in groups}
        for variable in sorted(self.variables, key=lambda variable: not variable.is_factor):
            roles |= dict.fromkeys(variable.columns, "category" if variable.is_factor else "input")
        return roles


def _date_column(node: Node) -> Node:
    if node.kind != "name":
        node.refuse("This takes a column of dates, not a function of one.")
    return node


def _summands(node: Node, sign: str = "+") -> Iterator[tuple[str, Node]]:
    """What is added up or taken away, through any brackets."""
    if node.kind == "brackets":
        yield from _summands(node.parts[0], sign)
    elif node.kind == "minus" and sign == "+":
        yield "-", node.parts[0]
    elif node.kind == "sum" and sign == "+":
        for own, part in zip(("+", *node.signs), node.parts, strict=True):
            if part.kind == "bar" or own == "+":
                yield from _summands(part, own)
            else:
                yield own, part
    else:
        yield sign, node


_Terms = dict[frozenset[int], None]  # an ordered set, of sets of places in `_Algebra.variables`


class _Algebra:
    def __init__(self, columns: Collection[str] | None, target: Node | None) -> None:
        self.columns, self.target, self.dot = columns, target, list[str]()
        self.places, self.variables, self.work = dict[Node, int](), list[Variable](), 0

    def effects(self, summands: Sequence[tuple[str, Node]]) -> Effects:
        intercept, terms = True, _Terms()
        for sign, node in summands:
            if node.kind == "number" and float(node.value) in (0, 1):
                intercept = (float(node.value) == 1) == (sign == "+")
            else:
                self.add(terms, sign, node)
        return Effects(intercept, self.products(terms))

    def smooth(self, call: Node) -> SmoothOf:
        x, by, knots = arguments_of(call, "x", "by", "k")
        variable = self.variable(x)
        if variable.is_factor or variable.degree or variable.unit:
            x.refuse("s() takes a number. For a curve in each category g, write s(x, by=g).")
        count = KNOTS if knots is None else whole_number(knots, "k", 3, MOST_KNOTS)
        return SmoothOf(variable, by and self.variable(by).as_factor(), count)

    def season(self, call: Node) -> SeasonOf:
        date, waves = arguments_of(call, "date", "k")
        count = WAVES if waves is None else whole_number(waves, "k", 1, MOST_WAVES)
        return SeasonOf(self.variable(_date_column(date)), count)

    def process(self, call: Node) -> ProcessOf:
        given = [part for part in call.parts if part.kind != "argument"]
        named = tuple(part for part in call.parts if part.kind == "argument")
        _, kernel, anchors = arguments_of(
            replace(call, parts=(*given[:1], *named)), "x", "kernel", "k"
        )
        if kernel is not None and (kernel.kind != "text" or kernel.value not in KERNELS):
            kernel.refuse('The kernel is "matern" or "relu", in quotes.')
        if not given:
            call.refuse("Name its columns first, as in gp(x, z).")
        nodes = [
            own
            for part in given
            for own in (
                [replace(part, kind="name", value=n) for n in self.dot]
                if part.kind == "dot"
                else [part]
            )
        ]
        count = ANCHORS if anchors is None else whole_number(anchors, "k", 3, MOST_ANCHORS)
        inputs = tuple(map(self.variable, dict.fromkeys(nodes)))
        return ProcessOf(call, inputs, kernel.value if kernel else "matern", count)

    def varying(self, bar: Node) -> list[VaryingOf]:
        if len(bar.parts) > 2:
            bar.refuse("A varying term has one bar, as in (x | g).")
        for node in (node for node in bar.walk() if node.kind == "dot"):
            node.refuse("A dot can't stand in a varying term. Name the columns.")
        effects = self.effects(list(_summands(bar.parts[0])))
        if not (effects.intercept or effects.terms):
            bar.parts[0].refuse("Nothing is left to vary. For intercepts, write (1 | g).")
        groupings = self.products(self.terms(bar.parts[1]))
        return [
            VaryingOf(bar, effects, tuple(v.as_factor() for v in own), bar.signs[0] == "|")
            for own in groupings
        ]

    def products(self, terms: _Terms) -> tuple[Product, ...]:
        ordered = sorted(terms, key=len)
        return tuple(tuple(self.variables[place] for place in sorted(term)) for term in ordered)

    def add(self, terms: _Terms, sign: str, node: Node) -> None:
        if sign == "+":
            terms |= self.terms(node)
            self.count(node, 0, len(terms))
        else:
            for term in self.terms(node):
                terms.pop(term, None)

    def terms(self, node: Node) -> _Terms:
        terms = _Terms()
        match node.kind:
            case "brackets":
                return self.terms(node.parts[0])
            case "sum":
                for sign, part in zip(("+", *node.signs), node.parts, strict=True):
                    self.add(terms, sign, part)
            case "colon" | "product":
                terms = self.terms(node.parts[0])
                for sign, part in zip(node.signs, node.parts[1:], strict=True):
                    terms = self.joined(node, terms, sign, self.terms(part))
            case "power":
                terms = first = self.terms(node.parts[0])
                if len(first) == 1:  # R reads x^2 as x, which nobody means
                    node.refuse(f"For a power of a column, write I({node.label[:40]}).")
                order = whole_number(node.parts[1], "The order of interactions", 1, MOST_DEGREE)
                for _ in range(order - 1):
                    terms = self.joined(node, terms, "*", first)
            case "dot":
                self.count(node, len(self.dot), len(self.dot))
                for name in self.dot:
                    terms |= self.terms(replace(node, kind="name", value=name))
            case _:
                if node not in self.places:
                    self.places[node] = len(self.variables)
                    self.variables.append(self.variable(node))
                terms = {frozenset([self.places[node]]): None}
        return terms

    def joined(self, node: Node, left: _Terms, sign: str, right: _Terms) -> _Terms:
        factors = [frozenset[int]().union(*left)] if sign == "/" else list(left)
        self.count(node, len(factors) * len(right) + len(left), 0)
        crossed = dict.fromkeys(one | other for one in factors for other in right)
        terms = (
            crossed if sign == ":" else left | crossed if sign == "/" else left | right | crossed
        )
        self.count(node, 0, len(terms))
        return terms

    def count(self, node: Node, work: int, terms: int) -> None:
        self.work += work
        if self.work > MOST_WORK or terms > MOST_TERMS:
            node.refuse(f"This expands to too many terms: the limit is {MOST_TERMS:,}.")

    def variable(self, node: Node) -> Variable:
        found = Variable(node, node)
        if node.kind == "bar":
            node.refuse("A varying term can only be added, as in y ~ x + (1 | g).")
        if node.kind == "number":
            node.refuse("A number can't stand here. Arithmetic goes in I(), as in I(x / 10).")
        if node.kind == "minus":
            node.refuse("A term is taken away after the others, as in y ~ a*b - a.")
        if node.kind == "text":
            node.refuse("A column's name goes in backticks, not quotes, as in `body mass`.")
        if node.kind == "call" and node.value == "s":
            node.refuse("A smooth can only be added. For a curve in each g, write s(x, by=g).")
        if node.kind == "call" and node.value == "gp":
            node.refuse("A Gaussian process can only be added. To cross it with g, write gp(x, g).")
        if node.kind == "call" and node.value == "season":
            node.refuse("A season can only be added. To cross it with g, write month(d) * g.")
        if node.kind == "call" and node.value in ("weekday", "month"):
            inner, reference = arguments_of(node, "date", "ref")
            found = Variable(node, _date_column(inner), reference=reference, unit=node.value)
        elif node.kind == "call" and node.value == "factor":
            inner, reference = arguments_of(node, "x", "ref")
            found = Variable(node, inner, reference=reference).as_factor()
        elif node.kind == "call" and node.value == "poly":
            inner, degree = arguments_of(node, "x", "degree", required=2)
            found = Variable(node, inner, degree=whole_number(degree, "A degree", 1, MOST_DEGREE))
        if found.reference is not None and found.reference.kind not in ("text", "number", "minus"):
            found.reference.refuse('The reference is a level in quotes, as in ref="b".')
        for name in columns_in(found.inner):
            if name == self.target:
                name.refuse("The target can't also stand on the right side.")
            if self.columns is not None:
                require_column(name, self.columns)
        return found
