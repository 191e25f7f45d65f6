"""offset(x): a fixed effect whose coefficient is 1."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from credibly.model.formula.algebra import Formula
from credibly.model.formula.coding import Coded, CodedTerm
from credibly.model.formula.constructors import Call, Reader, called
from credibly.model.formula.frame import ModelFrame
from credibly.model.formula.functions import arguments_of
from credibly.model.formula.syntax import Node
from credibly.model.terms.base import Term, TermContext


@called("offset")
@dataclass(frozen=True)
class OffsetOf(Call):
    to_cross = "For a multiple of it, write offset(2 * x)."

    @classmethod
    def of(cls, call: Node, variable: Reader, dot: Sequence[str]) -> Self:
        (inner,) = arguments_of(call, "x")
        # As in R, what stands inside is arithmetic, so it is read as I() would read it.
        return cls(call, (variable(replace(call, value="I"))._replace(node=call, inner=inner),))

    def fixed_terms(self, formula: Formula, frame: ModelFrame) -> list[CodedTerm]:
        return [(Coded(replace(frame.number(self.variables[0]), is_offset=True)),)]

    def terms(self, frame: ModelFrame, context: TermContext) -> list[Term]:
        return []
