"""A model as the user stated it, before it has met a table: plain data, from formulas and
arguments alike. This is the last module that asks whether there was a formula."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from credibly.model.bases import Basis
from credibly.model.formula.algebra import Formula, VaryingOf, intercepts_by, target_of
from credibly.model.formula.constructors import TermConstructor
from credibly.model.formula.functions import Variable
from credibly.model.formula.syntax import Node, name_node, parse
from credibly.model.predictors import predictable
from credibly.model.priors import Hierarchical, Normal, NormalInverseGamma, Prior, Uniform, Weak
from credibly.model.priors.given import Priors, predictor_of
from credibly.model.response import ResponseSpec
from credibly.model.terms.ar1 import AutoregressionIn
from credibly.model.terms.design import EncodedColumns
from credibly.model.terms.markov import InTime
from credibly.model.terms.offset import OffsetOf
from credibly.model.terms.trend import TrendIn
from credibly.model.terms.varying import by_grouping
from credibly.model.terms.written import WrittenEffects
from credibly.tables.weights import WEIGHTINGS
from credibly.words import listed, require_choice

MOST_BESIDE_ETA = 300  # fixed effects in another parameter's predictor, whose mode is slow to find
NOT_PREDICTABLE = {
    "noise": 'This family has no noise or dispersion. For counts, "negative_binomial" has.',
    "zero": 'A predictor for zeros needs zeros="inflated" or "hurdle" (--zeros).',
    "skew": 'A predictor for the skewness needs family="skew_normal" (--family).',
}


class Preset(NamedTuple):
    """The defaults of one of the two jobs."""

    prior: Prior  # of the coefficients
    missing: str
    pools_levels: bool  # whether a category's rarest levels share a column
    finds_cycles: bool  # whether a date gets columns for the cycles that the rows show
    imputes_new_rows: bool  # whether their gaps are imputed, even if those of the fit were not
    drops_row_numbers: bool  # whether a column of numbers that only counts the rows is left out
    bounds_noise: bool  # whether σ gets a proper prior once the columns can fit every row
    corrects_segments: bool  # whether effects are corrected within each level of a category too


PREDICTING = Preset(Hierarchical(), "indicator", True, True, False, False, False, True)
ESTIMATING = Preset(Weak(), "impute", False, False, True, True, True, False)


class Predictor(NamedTuple):
    """The terms whose sum is eta, or another of the family's parameters through its link."""

    intercept: bool
    fixed: EncodedColumns | WrittenEffects
    prior: Prior  # of the fixed effects
    constructors: tuple[TermConstructor, ...] = ()


class RightSide(NamedTuple):
    predictors: dict[str, Predictor]  # eta's comes first, under the empty name
    roles: dict[str, str]  # of each column that is used: "input", "category" or "group"
    groups: Sequence[Variable]  # those that form groups
    variables: Sequence[Variable] = ()  # the others that a formula writes

    @property
    def levelled(self) -> set[str]:
        """The columns that are taken as categories or groups, whatever else they are."""
        return {v.inner.value for v in (*self.variables, *self.groups) if v.is_factor}

    @property
    def groupings(self) -> set[str]:
        """The columns that form groups, whatever else they are."""
        return {variable.inner.value for variable in self.groups}

    @property
    def times(self) -> set[str]:
        """The columns that put a term's rows in the order of time, so that each row needs one."""
        constructors = (c for predictor in self.predictors.values() for c in predictor.constructors)
        calls = (c for c in constructors if isinstance(c, InTime) and not c.is_coarse)
        return {call.variables[0].inner.value for call in calls}

    def drifting_along(self, date: str) -> "RightSide":
        """With a trend, and errors that persist, so that the rows can say which they have."""
        node, eta = name_node(date), self.predictors[""]
        time = (Variable(node, node),)
        both = (call(node, time, is_coarse=True) for call in (TrendIn, AutoregressionIn))
        eta = eta._replace(constructors=(*eta.constructors, *both))
        return self._replace(predictors=self.predictors | {"": eta})


@dataclass(frozen=True)
class ModelSpec:
    response: ResponseSpec
    group_by: tuple[str | int, ...] = ()  # columns, each of which stands for (1 | column)
    formula: str | None = None  # left out, every other column is a fixed effect
    basis: Basis | None = None
    fit_intercept: bool = True
    priors: Priors = field(default_factory=Priors)
    missing: str = "auto"
    cluster: str | int | None = None  # the column of independent units
    weighting: str = "auto"

    @property
    def preset(self) -> Preset:
        return PREDICTING if self.formula is None else ESTIMATING

    @property
    def prior(self) -> Prior:
        return self.priors.of_predictor("", self.priors.coefficients or self.preset.prior)

    @property
    def must_be_sampled(self) -> bool:
        """Whether the prior of a predictor's fixed effects has bounds or heavy tails."""
        return any(p.prior._must_be_sampled for p in self.written.predictors.values())

    def with_priors_by_name(self) -> "ModelSpec":
        """A dict of priors is taken apart. So is a Normal that names some coefficients and says
        nothing of the others."""
        given: Any = self.priors.coefficients
        if isinstance(given, Normal) and (names := given._only_for):
            fixed = dict.fromkeys(names, given)
            return replace(self, priors=replace(self.priors, coefficients=None, fixed=fixed))
        if not isinstance(given, Mapping):
            return self
        self.response.check()
        shapes = () if self.response.classify else self.response.family_for(None).shapes
        predicted = {f"{name}~intercept" for name in self.written.predictors}
        priors = self.priors.with_names(given, {shape.name for shape in shapes} - predicted)
        return replace(self, priors=priors)

    @property
    def missing_rule(self) -> str:
        return self.preset.missing if self.missing == "auto" else self.missing

    @property
    def target(self) -> Node | None:
        """The column of the table that holds the target, if that is named."""
        return None if self.formula is None else target_of(self.formula)

    @cached_property
    def written(self) -> RightSide:
        """Before there is a table, and so without what a dot stands for."""
        return self.right_side(None, (), [str(key) for key in self.group_by])

    @property
    def only_fixed_effects(self) -> bool:
        eta, *others = self.written.predictors.values()
        return not others and all(isinstance(c, OffsetOf) for c in eta.constructors)

    def right_side(
        self, columns: Sequence[str] | None, dot: Sequence[str], groups: Collection[str]
    ) -> RightSide:
        """On a table of these `columns`. `groups` are those that `group_by` stands for."""
        grouped = [intercepts_by(name) for name in groups]
        if self.formula is None:
            return self._of_every_column(dot, grouped)
        has_dot = "." in self.formula
        formula = _expanded(self.formula, columns and tuple(columns), tuple(dot) if has_dot else ())
        formula = replace(formula, varying=(*formula.varying, *grouped))
        formula = _with_zeros(formula) if self.response.zeros else formula
        intercept = formula.fixed.intercept and self.fit_intercept
        formula = replace(formula, fixed=formula.fixed._replace(intercept=intercept))
        # The rows often bound the other predictors on one side only, so those are never flat.
        weak = self.prior if isinstance(self.prior, Weak) else Weak()
        predictors = {"": _predictor(formula, self.prior)}
        predictors |= {
            name: _predictor(part, self.priors.of_predictor(name, weak), MOST_BESIDE_ETA)
            for name, part in formula.predictors.items()
        }
        return RightSide(predictors, formula.roles, formula.groups, formula.variables)

    def _of_every_column(self, inputs: Sequence[str], grouped: list[VaryingOf]) -> RightSide:
        fixed = EncodedColumns(self.basis, not isinstance(self.priors.intercept, Normal | Uniform))
        predictors = {"": Predictor(self.fit_intercept, fixed, self.prior, by_grouping(grouped))}
        if self.response.zeros:
            prior = self.priors.of_predictor("zero", Hierarchical())
            predictors["zero"] = Predictor(True, fixed, prior, by_grouping(grouped))
        groups = [varying.grouping[0] for varying in grouped]
        roles = dict.fromkeys(inputs, "input") | {group.name: "group" for group in groups}
        return RightSide(predictors, roles, groups)

    def check(self) -> None:
        """Refuse what can't work on any table."""
        self.response.check()
        require_choice("missing", self.missing, ("auto", "indicator", "drop", "impute"))
        require_choice("weighting", self.weighting, WEIGHTINGS)
        require_formula(self.formula)
        intercept = self.written.predictors[""].intercept
        self.priors.check(intercept, self.response.has_noise)
        if self.response.family == "cox" and not intercept:
            raise ValueError(
                "The intercept is the height of the baseline, so it can't be left out."
            )
        if self.response.is_ordered and not intercept:
            raise ValueError("Thresholds take the intercept's place, so it can't be left out.")
        if (
            self.response.has_noise
            and not self.response.family_for(None).noise_on_eta
            and (self.prior._local_scales or isinstance(self.prior, NormalInverseGamma))
        ):
            raise ValueError(
                f"{type(self.prior).__name__} is relative to the noise scale, which under "
                'link="log" is not in the units of eta. Use Hierarchical() or Normal().'
            )
        self._check_predictors()
        if self.basis is not None and self.formula is not None:
            raise ValueError("With a formula, leave basis out, and write s(x) or poly(x, 2) in it.")
        if self.basis is not None and not isinstance(self.basis, Basis):
            raise ValueError(
                f"basis must be Polynomial, Spline, RBF or ReLU; got {self.basis!r}. "
                "Other transformers go in a scikit-learn Pipeline."
            )

    def _check_predictors(self) -> None:
        response, given = self.response, self.priors
        possible = {} if response.classify else predictable(response.family_for(None))
        taken = dict[str, str]()
        for name, _ in parse(self.formula).more if self.formula else ():
            if name.value not in possible:
                others = f"{listed(list(possible))} can have one" if possible else "none can"
                unknown = f"Of this family's other parameters, {others}."
                name.refuse(
                    NOT_PREDICTABLE.get(name.value, f"This can't have a predictor. {unknown}")
                )
            first = taken.setdefault(possible[name.value].parameter, name.value)
            if first != name.value:
                name.refuse(
                    f"In this family, {first} and {name.value} are one parameter. Keep one."
                )
        for row in given.fixed:
            if predictor_of(row) not in self.written.predictors:
                raise ValueError(f"prior names {row!r}, and the formula has no such predictor.")
        for row in taken.keys() & given.shapes.keys():
            raise ValueError(f"prior names {row!r}, which has a predictor. Name that one's rows.")
        has_prior = given.noise is not None or isinstance(given.coefficients, NormalInverseGamma)
        if (response.se is not None) + ("noise" in self.written.predictors) + has_prior > 1:
            raise ValueError(
                'Give the noise in one way: by se, by "noise ~ …", or by noise or its prior. '
                "For variation beyond known errors, add (1 | study)."
            )


def require_formula(formula: object) -> None:
    if not isinstance(formula, str | None):
        raise ValueError(f'formula must be text, such as "y ~ x"; got {formula!r}.')


@lru_cache(maxsize=8)  # folds and chunks expand the same formula on the same columns
def _expanded(text: str, columns: tuple[str, ...] | None, dot: tuple[str, ...]) -> Formula:
    return Formula.of(text, columns, dot)


def _with_zeros(formula: Formula) -> Formula:
    """What moves an amount may move the chance of none, so by default both have the same terms.

    An offset is in the units of eta alone. Without an intercept, that chance would be a half where
    the columns are 0.
    """
    calls = tuple(call for call in formula.calls if not isinstance(call, OffsetOf))
    same = Formula(formula.fixed._replace(intercept=True), calls, formula.varying, formula.right)
    predictors = dict(formula.predictors)
    zero = predictors.setdefault("zero", same)
    if zero.right.label == "1" and not zero.varying:  # the family's own parameter serves
        del predictors["zero"]
    return replace(formula, predictors=predictors)


def _predictor(formula: Formula, prior: Prior, most: int | None = None) -> Predictor:
    constructors = (*formula.calls, *by_grouping(formula.varying))
    return Predictor(formula.fixed.intercept, WrittenEffects(formula, most), prior, constructors)
