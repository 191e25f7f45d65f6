"""strata(g): a baseline hazard for each level. This term is their heights; `Cox` bends them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from credibly.model.families.cox import STRATUM
from credibly.model.formula.algebra import Formula
from credibly.model.formula.coding import CodedTerm
from credibly.model.formula.constructors import Call, Reader, called
from credibly.model.formula.frame import ModelFrame
from credibly.model.formula.functions import arguments_of
from credibly.model.formula.syntax import Node
from credibly.model.formula.variables import Factor
from credibly.model.priors.coefficients import CoefficientPrior
from credibly.model.terms.base import Term, TermContext, TermDraws, levels_in_turn
from credibly.storage.state import stored
from credibly.tables.encoded import Encoded

MOST_STRATA, HEIGHT_SD = 30, 2.5


@stored("term/strata")
@dataclass(frozen=True)
class Strata(Term):
    factor: Factor

    kind = "strata"

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.factor.name

    @property
    def labels(self) -> list[str]:
        return [f"strata({self.name})[{level}]" for level in self.factor.levels]

    @property
    def sources(self) -> list[frozenset[str]]:
        return [self.factor.sources]

    @cached_property
    def prior(self) -> CoefficientPrior:  # type: ignore[override]
        return CoefficientPrior.standard(len(self.factor.levels), sd=HEIGHT_SD)

    def matrix(self, rows: Encoded) -> np.ndarray:
        codes, count = self.factor.codes(rows)[0][:, None], len(self.factor.levels)
        return ((codes == np.arange(count)) - 1 / count) * (codes >= 0)

    def known(self, rows: Encoded) -> dict[str, np.ndarray]:
        return {STRATUM: self.factor.codes(rows)[0].clip(0).astype(float)}

    def has_unknowns(self, rows: Encoded) -> bool:
        return bool((self.factor.codes(rows)[0] < 0).any())

    def add_unknowns(self, eta: np.ndarray, rows: Encoded, draws: TermDraws) -> None:
        eta[self.factor.codes(rows)[0] < 0] += levels_in_turn(draws.coefficients)

    def extended(self, frame: ModelFrame, context: TermContext, growth: float) -> Self:
        frame.refuse_new_levels([self.factor])
        return self

    def describe(self, has_noise: bool) -> list[str]:
        return [f"strata({self.name}): the log height of each baseline ~ Normal(0, {HEIGHT_SD:g})"]


@called("strata")
@dataclass(frozen=True)
class StrataOf(Call):
    to_cross = "For a hazard ratio of x in each stratum, write x:g + strata(g)."

    @classmethod
    def of(cls, call: Node, variable: Reader, dot: Sequence[str]) -> Self:
        (given,) = arguments_of(call, "g")
        factor = variable(given).as_factor()
        return cls(call, (factor,), groups=(factor,))

    def fixed_terms(self, formula: Formula, frame: ModelFrame) -> list[CodedTerm]:
        name = self.variables[0].name
        if any([variable.name for variable in term] == [name] for term in formula.fixed.terms):
            self.node.refuse(
                f"A stratum has no hazard ratio. Leave {name} itself out of the formula."
            )
        return []

    def terms(self, frame: ModelFrame, context: TermContext) -> list[Strata]:
        if sum(isinstance(other, StrataOf) for other in context.beside) > 1:
            self.node.refuse("There can be one strata(). Add a column that joins the two.")
        if (count := len((factor := frame.factor(self.variables[0])).levels)) > MOST_STRATA:
            self.node.refuse(
                f"This makes {count:,} strata, and the limit is {MOST_STRATA}. For many groups, "
                f"write (1 | {factor.name})."
            )
        return [Strata(factor)]
