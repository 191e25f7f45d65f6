"""A smooth cycle: waves whose prior falls with their frequency, as in a cyclic spline."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from credibly.model.formula.constructors import Call, Reader, called
from credibly.model.formula.frame import ModelFrame
from credibly.model.formula.functions import arguments_of, date_column, whole_number
from credibly.model.formula.syntax import Node
from credibly.model.formula.variables import Number
from credibly.model.priors import HalfCauchy, HalfNormal
from credibly.model.priors.coefficients import CoefficientPrior
from credibly.model.priors.scale import in_words
from credibly.model.terms.base import Term, TermContext
from credibly.storage.state import stored
from credibly.tables.calendar import YEAR, wave_names, waves
from credibly.tables.encoded import Encoded

WAVES, MOST_WAVES = 10, 100


@stored("term/season")
@dataclass(frozen=True)
class Season(Term):
    """The prior is a penalty on ∫f''². Its scale is the root mean square that it expects of f."""

    date: Number
    waves: int
    scale: HalfNormal | HalfCauchy
    period: float = YEAR  # in days, or in the units of a number

    kind = "smooth"

    @property
    def name(self) -> str:  # type: ignore[override]
        period = "" if self.period == YEAR else f", period={self.period:g}"
        return f"season({self.date.label}{period})"

    @cached_property
    def labels(self) -> list[str]:
        return [f"{self.name}[{wave}]" for wave in wave_names(self.waves)]

    @property
    def sources(self) -> list[frozenset[str]]:
        return [self.date.sources]

    @cached_property
    def prior(self) -> CoefficientPrior:  # type: ignore[override]
        return CoefficientPrior.standard(2 * self.waves, scale=self.scale)

    def matrix(self, rows: Encoded) -> np.ndarray:
        sizes = np.arange(1.0, self.waves + 1) ** -2
        sizes = (sizes / np.linalg.norm(sizes)).repeat(2)
        return waves(self.date.numbers(rows.values) * (YEAR / self.period), self.waves) * sizes

    def extended(self, frame: ModelFrame, context: TermContext, growth: float) -> "Season":
        return replace(self, scale=context.scale)

    def describe(self, has_noise: bool) -> list[str]:
        cycle = f"a {'yearly ' if self.period == YEAR else ''}cycle of {self.waves} waves"
        return [f"{self.name}: {cycle}, whose scale ~ {in_words(self.scale)}"]


@called("season")
@dataclass(frozen=True)
class SeasonOf(Call):
    waves: int
    period: float | None

    to_cross = "To cross it with g, write month(d) * g."

    @classmethod
    def of(cls, call: Node, variable: Reader, dot: Sequence[str]) -> Self:
        date, waves, period = arguments_of(call, "date", "k", "period")
        if period is not None and (period.kind != "number" or not 0 < float(period.value) < np.inf):
            period.refuse("period must be a positive number: of days, if the column holds dates.")
        count = WAVES if waves is None else whole_number(waves, "k", 1, MOST_WAVES)
        return cls(call, (variable(date_column(date)),), count, period and float(period.value))

    def terms(self, frame: ModelFrame, context: TermContext) -> list[Season]:
        (date,) = self.variables
        if self.period is None:
            frame.date(date)
        return [Season(frame.number(date), self.waves, context.scale, self.period or YEAR)]
