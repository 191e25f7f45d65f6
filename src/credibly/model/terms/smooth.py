"""A penalised spline: Gaussian coefficients whose learnt scale is the smoothness (Wood 2017)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from credibly.errors import DataError
from credibly.model.expansions import SplineBasis, distinct_knots
from credibly.model.formula.algebra import Formula
from credibly.model.formula.coding import Coded, CodedTerm, coded
from credibly.model.formula.constructors import Call, Reader, called
from credibly.model.formula.frame import ModelFrame
from credibly.model.formula.functions import Product, arguments_of, whole_number
from credibly.model.formula.syntax import Node
from credibly.model.formula.variables import Factor, Number, is_category
from credibly.model.priors import HalfCauchy, HalfNormal
from credibly.model.priors.coefficients import CoefficientPrior
from credibly.model.priors.scale import in_words, scaled
from credibly.model.terms.base import Term, TermContext
from credibly.storage.state import stored
from credibly.tables.encoded import Encoded

KNOTS, MOST_KNOTS = 20, 200
MOST_CURVES = 50  # in one smooth by group
FAR, MANY = 0.1, 0.1  # of the knots' span, and of an update's rows: so many so far are refused


@stored("term/smooth")
@dataclass(frozen=True)
class Smooth(Term):
    """The part of a natural cubic spline that bends. Its straight part is a fixed effect.

    The prior is a penalty on ∫f''². Its scale is the root mean square that it expects of f.
    """

    x: Number
    basis: SplineBasis
    scale: HalfNormal | HalfCauchy
    by: Factor | Number | None = None  # a number multiplies the curve
    level: int = 0  # of a category `by`, in whose rows alone the term counts

    kind = "smooth"

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"s({self.x.label})" + (f":{self.by.labels[self.level]}" if self.by else "")

    @cached_property
    def labels(self) -> list[str]:
        return [f"{self.name}[{index + 1}]" for index in range(len(self.basis.names))]

    @cached_property
    def prior(self) -> CoefficientPrior:  # type: ignore[override]
        return CoefficientPrior.standard(len(self.labels), scale=self.scale)

    @property
    def sources(self) -> list[frozenset[str]]:
        return [self.x.sources | self.by.sources if self.by else self.x.sources]

    @property
    def curved(self) -> frozenset[str]:
        return self.x.sources

    def matrix(self, rows: Encoded) -> np.ndarray:
        columns = self.basis.terms(self.x.matrix(rows.values))
        return columns * self.by.matrix(rows.values)[:, [self.level]] if self.by else columns

    def extended(self, frame: ModelFrame, context: TermContext, growth: float) -> "Smooth":
        x, knots = self.x.numbers(frame.values), self.basis.knots[0]
        is_far = np.abs(x - x.clip(knots[0], knots[-1])) > FAR * np.ptp(knots)
        if self.by is not None:
            is_far &= self.by.matrix(frame.values)[:, self.level] != 0
        if is_far.mean() > MANY:
            raise DataError(
                f"{is_far.mean():.0%} of these rows lie beyond the knots of {self.name}, which its "
                "first rows set. There it could only be straight. Fit it again on all the rows."
            )
        return replace(self, scale=scaled(self.scale, growth))

    def describe(self, has_noise: bool) -> list[str]:
        knots = len(self.basis.knots[0])
        return [
            f"{self.name}: a cubic spline on {knots} knots, whose scale ~ {in_words(self.scale)}"
        ]


@called("s")
@dataclass(frozen=True)
class SmoothOf(Call):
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

    def terms(self, frame: ModelFrame, context: TermContext) -> list[Smooth]:
        """One for each level of `by` in which x has enough different values to bend."""
        x, by = self._learnt(frame)
        numbers, weights, scale = x.numbers(frame.values), frame.weights, context.scale
        if len(np.unique(numbers)) < 3:
            self.variables[0].node.refuse(
                "A smooth needs three or more different values. Leave s() out."
            )
        if isinstance(by, Factor):
            masks = by.codes(frame.data.rows)[0] == np.arange(len(by.levels))[:, None]
            return [
                Smooth(x, self._bending(x, numbers[mask], weights[mask]), scale, by, level)
                for level, mask in enumerate(masks)
                if len(np.unique(numbers[mask])) >= 3
            ]
        if by is not None:
            # Their product, and not the curve alone, is of the size that the prior expects.
            weights = weights * by.numbers(frame.values) ** 2
            if not weights.any():
                self.variables[1].node.refuse("This is 0 in every row. Leave the smooth out.")
            scale = scaled(scale, 1 / math.sqrt(weights.sum() / frame.weights.sum()))
        return [Smooth(x, self._bending(x, numbers, weights), scale, by)]

    def _bending(self, x: Number, numbers: np.ndarray, weights: np.ndarray) -> SplineBasis:
        """With knots at quantiles of the different `numbers`, and no straight part on them."""
        values = np.unique(numbers)
        knots = distinct_knots(np.quantile(values, np.linspace(0, 1, min(self.knots, len(values)))))
        knots = knots if len(knots) > 2 else distinct_knots(np.linspace(values[0], values[-1], 3))
        basis = SplineBasis.through((x.label,), [knots])
        # Take away the line that fits each column best on these rows. Lines are splines too.
        mean = np.average(numbers, weights=weights)
        line, at_knots = (np.vander((at - mean) / np.ptp(knots), 2) for at in (numbers, knots))
        columns, roots = basis.terms(numbers[:, None]), np.sqrt(weights / weights.sum())[:, None]
        slopes = np.linalg.lstsq(roots * line, roots * columns)[0]
        size = np.linalg.norm(roots * (columns - line @ slopes))
        return replace(basis, heights=((basis.heights[0] - at_knots @ slopes) / size,))

    def fixed_terms(self, formula: Formula, frame: ModelFrame) -> list[CodedTerm]:
        """A line, as in mgcv: through 0 at the mean of x, or with `by` at a height of its own."""
        x, by = self._learnt(frame)
        origin = float(np.average(x.numbers(frame.values), weights=frame.weights))
        centred = Coded(replace(x, label=f"s({x.label})[linear]", origin=origin))
        with_x = [term for term in formula.fixed.terms if self.variables[0] in term]
        # Beside its height, a line may be measured from anywhere, and so share the formula's x.
        line = Coded(x) if with_x else centred
        has_constant = formula.fixed.intercept or any(
            _all_categories(term, frame) for term in formula.fixed.terms
        )
        if by is None:
            return [(line if has_constant else centred,)]
        written = self.variables[1]
        height = Coded(by, reference=written.reference)
        if isinstance(by, Number):
            return [(height,), (line, height)]
        has_intercepts = any(
            part.effects.intercept and [v.name for v in part.grouping] == [by.name]
            for part in formula.varying
        )
        is_crossed = any(other.name == written.name for term in with_x for other in term)
        if is_crossed or not has_intercepts:
            return [(height,), (line, height)]
        # Heights that are shrunk together must be those amid the rows, and not those at x = 0.
        if with_x and has_constant:
            return [(line,), (centred, height._replace(contrast=True))]
        return [(centred, height)]

    def _learnt(self, frame: ModelFrame) -> tuple[Number, Factor | Number | None]:
        """x, and any `by`."""
        x = frame.learnt(self.variables[0])
        x = x if isinstance(x, Number) else frame.number(self.variables[0])  # which says why not
        if len(self.variables) == 1:
            return x, None
        written = self.variables[1]
        by = frame.learnt(written)
        if frame.is_boolean(written):
            by = frame.factor(written.as_factor())
        if isinstance(by, Factor) and len(by.levels) > MOST_CURVES:
            written.node.refuse(
                f"This makes a curve for each of {len(by.levels):,} levels, and the limit is "
                f"{MOST_CURVES}. For many groups, write s(x) + (x | g)."
            )
        is_plain_number = isinstance(by, Number) and written.node.kind == "name"
        if is_plain_number and not (by.numbers(frame.values) % 1).any():
            name = written.node.text
            written.node.refuse(
                f"These whole numbers may be codes. For a curve for each value, write "
                f"by=factor({name}). For one curve times the number, write by=I({name})."
            )
        return x, by


def _all_categories(term: Product, frame: ModelFrame) -> bool:
    return all(is_category(coded(written, frame).variable) for written in term)
