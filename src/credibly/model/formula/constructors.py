"""Term constructors, as in mgcv: what a formula writes, and how that learns its terms from rows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, Self, TypeVar

from credibly.model.formula.functions import Product, Variable
from credibly.model.formula.syntax import Node

if TYPE_CHECKING:
    from credibly.model.formula.algebra import Formula
    from credibly.model.formula.coding import CodedTerm
    from credibly.model.formula.frame import ModelFrame
    from credibly.model.terms.base import Term, TermContext

Reader = Callable[[Node], Variable]


@dataclass(frozen=True)
class TermConstructor(ABC):
    node: Node = field(compare=False)  # at which an error points

    @abstractmethod
    def terms(self, frame: ModelFrame, context: TermContext) -> Sequence[Term]: ...


@dataclass(frozen=True)
class Call(TermConstructor):
    """One that is written as a function, such as s(x)."""

    variables: Product  # all that it reads. Any other column is left unencoded.
    groups: Product = field(default=(), kw_only=True)  # but for these, which stand after a bar

    to_cross: ClassVar[str] = ""  # what to write in place of its interaction with g

    @classmethod
    @abstractmethod
    def of(cls, call: Node, variable: Reader, dot: Sequence[str]) -> Self:
        """`dot` names the columns that a dot stands for."""

    def fixed_terms(self, formula: Formula, frame: ModelFrame) -> list[CodedTerm]:
        """The fixed effects that it needs beside it: all that its penalty leaves free."""
        return []


CALLS: dict[str, type[Call]] = {}
Called = TypeVar("Called", bound=type[Call])


def called(name: str) -> Callable[[Called], Called]:
    """Let a formula write this constructor as `name(…)`."""

    def register(cls: Called) -> Called:
        CALLS[name] = cls
        return cls

    return register
