"""Calls that add a term with a prior of its own, such as s(x), as a formula writes them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

from credibly.model.formula.functions import (
    Product,
    Variable,
    arguments_of,
    date_column,
    whole_number,
)
from credibly.model.formula.syntax import Node
from credibly.model.kernels import KERNELS

KNOTS, MOST_KNOTS = 20, 200
ANCHORS, MOST_ANCHORS = 100, 1000
WAVES, MOST_WAVES = 10, 100

Reader = Callable[[Node], Variable]


@dataclass(frozen=True)
class Added(ABC):
    node: Node = field(compare=False)
    variables: Product  # all that it reads. Any other column is left unencoded.

    to_cross: ClassVar[str] = ""  # what to write in place of its interaction with g

    @classmethod
    @abstractmethod
    def of(cls, call: Node, variable: Reader, dot: Sequence[str]) -> Self:
        """`dot` names the columns that a dot stands for."""


@dataclass(frozen=True)
class SmoothOf(Added):
    """Its variables are x, and any `by`."""

    knots: int

    to_cross = "For a curve in each g, write s(x, by=g)."

    @classmethod
    def of(cls, call: Node, variable: Reader, dot: Sequence[str]) -> Self:
        given, by, knots = arguments_of(call, "x", "by", "k")
        x = variable(given)
        if x.is_factor or x.degree or x.unit:
            given.refuse("s() takes a number. For a curve in each category g, write s(x, by=g).")
        if by and variable(by).degree:
            by.refuse("by takes a category, or one number that multiplies the curve.")
        count = KNOTS if knots is None else whole_number(knots, "k", 3, MOST_KNOTS)
        return cls(call, (x, variable(by)) if by else (x,), count)


@dataclass(frozen=True)
class SeasonOf(Added):
    waves: int

    to_cross = "To cross it with g, write month(d) * g."

    @classmethod
    def of(cls, call: Node, variable: Reader, dot: Sequence[str]) -> Self:
        date, waves = arguments_of(call, "date", "k")
        count = WAVES if waves is None else whole_number(waves, "k", 1, MOST_WAVES)
        return cls(call, (variable(date_column(date)),), count)


@dataclass(frozen=True)
class ProcessOf(Added):
    kernel: str
    anchors: int

    to_cross = "To cross it with g, write gp(x, g)."

    @classmethod
    def of(cls, call: Node, variable: Reader, dot: Sequence[str]) -> Self:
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
                [replace(part, kind="name", value=n) for n in dot] if part.kind == "dot" else [part]
            )
        ]
        count = ANCHORS if anchors is None else whole_number(anchors, "k", 3, MOST_ANCHORS)
        inputs = tuple(map(variable, dict.fromkeys(nodes)))
        return cls(call, inputs, kernel.value if kernel else "matern", count)


ADDED: dict[str, type[Added]] = {"s": SmoothOf, "season": SeasonOf, "gp": ProcessOf}
