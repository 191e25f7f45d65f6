"""From a linear estimator's arguments and rows to a `LinearModel`, and on to a method."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from credibly.estimators.cautions import checks
from credibly.estimators.formula.fixed import fixed_products
from credibly.estimators.formula.learning import Learner
from credibly.estimators.linear.columns import LinearColumns
from credibly.estimators.linear.copies import checked_for_copies
from credibly.estimators.linear.layout import (
    Layout,
    columns_to_impute,
    layout_of,
    outcome_columns,
    predictor_layout,
    smooth_scale,
    zero_terms,
)
from credibly.estimators.spec import require_choice
from credibly.inference.exact import methods as exact
from credibly.inference.exact.sparse_rows import Summary, summary_of_rows
from credibly.inference.glm import methods as glm
from credibly.inference.glm.coordinates import Observations
from credibly.inference.glm.problem import Problem
from credibly.inference.shrinkage import methods as shrinkage
from credibly.model.bases import Basis
from credibly.model.expansions import Expansion
from credibly.model.families import Family
from credibly.model.formula.syntax import parse
from credibly.model.imputation import ImputedColumn, Imputer, imputations
from credibly.model.linear import ImproperError, LinearModel, check_priors, size_of_eta
from credibly.model.moments import Moments
from credibly.model.predictors import predictable
from credibly.model.priors import (
    ARD,
    Flat,
    HalfCauchy,
    Hierarchical,
    Horseshoe,
    NormalInverseGamma,
    Prior,
    Uniform,
    Weak,
)
from credibly.model.priors.groups import GroupPriors
from credibly.model.terms.base import Matrix
from credibly.model.terms.design import Design, expansion_for
from credibly.model.terms.varying import Varying, usual_group_scale
from credibly.posterior.linear.base import LinearPosterior
from credibly.posterior.linear.pooled import pooled
from credibly.posterior.outcome import Outcome
from credibly.runtime import require_memory, within
from credibly.tables.encoding import Encoding
from credibly.tables.frames import Inputs
from credibly.tables.targets import Target
from credibly.tables.training import Training
from credibly.words import counted, listed

AT_MODE = ("map", "laplace")
NOT_PREDICTABLE = {
    "noise": 'This family has no noise or dispersion. For counts, "negative_binomial" has.',
    "zero": 'A predictor for zeros needs zeros="inflated" or "hurdle" (--zeros).',
}
EXACT_IMPUTATIONS, IMPUTATIONS = 40, 10  # how many completed tables are fitted


@dataclass(frozen=True, kw_only=True)
class LinearArguments(LinearColumns):
    """`LinearSpec` adds the other ways to come by rows: in chunks, and in batches."""

    intercept_prior: Any = None
    fit_intercept: Any = True
    basis: Any = None
    group_prior: Any = None
    correlation_prior: Any = None
    zeros_vary: bool = False  # no argument: whether, without a formula, zeros get all the columns

    kind = "Linear"

    def infer(self, data: Training, rng: np.random.Generator) -> Outcome:
        if self.missing_rule != "impute" or not data.rows.unknowns:
            layout = self.layout(data)
            return self.described(self._solved(layout, data, rng), data.encoding, layout)
        if self.formula is not None:  # one that is too large is refused before any cell is drawn
            formula, learner = self.formula_on(data.encoding), Learner(data)
            for part in (formula, *formula.predictors.values()):
                fixed_products(part, learner)
        count = EXACT_IMPUTATIONS if self.solves_exactly else IMPUTATIONS
        columns, family = self._imputed_columns(data), self.family_for(data.target.classes)
        tables = imputations(data, columns, outcome_columns(data, family), rng)
        layout = self.layout(next(tables), columns=columns)

        def solved(number: int) -> Outcome:
            with within(f"Imputation {number + 1} of {count}"):
                return self._solved(layout, next(tables), rng)

        outcome = pooled(map(solved, range(count)), count, rng)
        return self.described(outcome, data.encoding, layout).with_notes(_imputed(data, count))

    def with_effects_checked(
        self, outcome: Outcome, data: Training, inputs: Inputs, share: float = 1.0
    ) -> Outcome:
        return checks.with_effects_checked(outcome, data, inputs, self._prior, share)

    def layout(self, data: Training, total: float | None = None, columns: Any = None) -> Layout:
        """`data` holds complete rows, or a sample of rows whose weight is `total`."""
        family, fit_intercept = self.family_for(data.target.classes), bool(self.fit_intercept)
        if self.formula is None:
            centred = fit_intercept and not self._prior._in_data_units
            layout = self.plain_layout(data, expansion_for(self.basis, data, centred))
            if self.zeros and self.zeros_vary:
                layout = layout._replace(others=(*layout.others, *zero_terms(layout.design, data)))
        else:
            layout = self._formula_layout(Learner(data, total), family)
        varying = [
            (t, name) for t in layout.others if isinstance(t, Varying) for name in t.scale_names
        ]
        self._group_priors.require_known(
            [t.qualified(name) for t, name in varying],
            [t.qualified(f"group_scale[{name}]") for t, name in varying],
        )
        if self.formula is None and self.missing_rule != "impute":
            return layout
        return layout._replace(imputer=Imputer.of(data, columns or self._imputed_columns(data)))

    def _formula_layout(self, learner: Learner, family: Family) -> Layout:
        formula = self.formula_on(learner.data.encoding)
        fixed = formula.fixed._replace(
            intercept=formula.fixed.intercept and bool(self.fit_intercept)
        )
        size = size_of_eta(family, learner.data.target, True, self.noise)
        groups = replace(self._group_priors, unit=size * usual_group_scale(family))
        scale, net = smooth_scale(family, size), not self._prior._in_data_units
        layout = layout_of(replace(formula, fixed=fixed), learner, family, scale, groups, net)
        weak = self.prior if isinstance(self.prior, Weak) else Weak()
        for name, own in formula.predictors.items():
            terms, notes = predictor_layout(name, own, learner, family, size, groups, weak)
            layout = layout._replace(others=(*layout.others, *terms), notes=(*layout.notes, *notes))
        return layout

    def plain_layout(self, data: Training, expansion: Expansion | None) -> Layout:
        """Without a formula: every encoded column, and an intercept for each group."""
        family, groups = self.family_for(data.target.classes), enumerate(data.encoding.groups)
        return Layout(
            Design.of(data.encoding, expansion, self._prior._reference_levels),
            bool(self.fit_intercept),
            tuple(Varying.of_column(own, j, family, self._group_priors) for j, own in groups),
        )

    def model(self, layout: Layout, target: Target, moments: Moments) -> LinearModel:
        family, noise = self.family_for(target.classes), self.noise
        saturated = layout.others or len(layout.design.names) + 1 >= target.weight
        if self.formula and family.has_noise and noise is None and saturated:
            # The terms can fit every row, so a prior that is flat on log σ would let σ sink to 0.
            noise = HalfCauchy(size_of_eta(family, target, True, None))
        model = LinearModel.of(
            family,
            layout.design,
            moments,
            target,
            prior=self._prior,
            intercept_prior=self.intercept_prior,
            fit_intercept=layout.intercept,
            noise=noise,
            others=layout.others,
        )
        return replace(model, imputer=layout.imputer, formula=self.formula)

    @property
    def solves_exactly(self) -> bool:
        """Whether the model will be one that `inference.exact` can solve."""
        grouped = self.group_by is not None and np.size(self.group_by) > 0
        plain = self.family == "gaussian" and (self.se, self.censored, self.event) == (None,) * 3
        return plain and not (grouped or self.has_others or self.shortlists)

    @property
    def has_others(self) -> bool:
        """Whether the formula has a smooth, a varying term or another predictor."""
        return bool(self.written and not self.written.is_plain)

    @property
    def shortlists(self) -> bool:
        return self._prior._local_scales

    @property
    def title(self) -> str:
        return "Sparse linear" if self.shortlists else "Linear"

    def summary(self, design: Design, data: Training) -> Summary:
        return summary_of_rows(data.rows.values, data.y, data.weights, design.matrix, self.n_jobs)

    def described(self, outcome: Outcome, encoding: Encoding, layout: Layout) -> Outcome:
        """With the priors in force, and what else holds whatever the method."""
        assert isinstance(outcome.posterior, LinearPosterior)
        model, priors = outcome.posterior.model, list(outcome.posterior.model.describe())
        if isinstance(self.prior, ARD):
            tuned = "each weight's sd is set by the evidence, and is as below"
            priors.insert(
                0, f"ARD(): {'a horseshoe, as it is sampled' if model.fixed.prior.local else tuned}"
            )
        if outcome.method in AT_MODE and any(term.prior.learnt for term in model.terms):
            priors.append("learnt scales are set by the evidence, not integrated out")
        caveat = outcome.evidence_caveat if model.proper else "improper"
        unknown = "Rows with no value in {!r} were fitted as those of an average group."
        notes = [unknown.format(column.name) for column in encoding.groups if column.missing]
        return replace(outcome, priors=tuple(priors), evidence_caveat=caveat).with_notes(
            *layout.notes, *notes
        )

    def check(self) -> None:
        super().check()
        require_choice("method", self.method, ("auto", "exact", *AT_MODE, "mcmc"))
        intercept = self.fit_intercept and (not self.written or self.written.fixed.intercept)
        check_priors(self.prior, self.intercept_prior, intercept, self.noise, self.has_noise)
        self._group_priors.check()
        self._check_predictors(bool(intercept))
        if self.basis is not None and self.formula is not None:
            raise ValueError("With a formula, leave basis out, and write s(x) or poly(x, 2) in it.")
        if self.basis is not None and not isinstance(self.basis, Basis):
            raise ValueError(
                f"basis must be Polynomial, Spline, RBF or ReLU; got {self.basis!r}. "
                "Other transformers go in a scikit-learn Pipeline."
            )
        if not self.solves_exactly:
            self._check_approximate()
        elif isinstance(self.intercept_prior, Uniform) and not isinstance(
            self.prior, Uniform | Flat
        ):
            raise ValueError(
                "A Uniform intercept_prior needs prior=Flat() or Uniform(…). With other priors, "
                "use Normal for the intercept."
            )

    def _check_predictors(self, intercept: bool) -> None:
        if self.is_ordered and not intercept:
            raise ValueError("Thresholds take the intercept's place, so it can't be left out.")
        asked = parse(self.formula).more if self.formula else ()
        possible = {} if self.classify else predictable(self.family_for(None))
        for name, _ in (sides for sides in asked if sides[0].value not in possible):
            name.refuse(NOT_PREDICTABLE[name.value])
        by_row = [self.se is not None, any(name.value == "noise" for name, _ in asked)]
        if sum([*by_row, self.noise is not None or isinstance(self.prior, NormalInverseGamma)]) > 1:
            raise ValueError(
                'Give the noise in one way: by se, by "noise ~ …", or by noise or its prior. '
                "For variation beyond known errors, add (1 | study)."
            )

    def _check_approximate(self) -> None:
        if self.method == "exact":
            raise ValueError(
                'method="exact" is for the plain Gaussian family without groups or smooths, under '
                'a Gaussian, flat or uniform prior. Here, use method="mcmc", or leave method out.'
            )
        if isinstance(self.prior, Horseshoe) and self.method in AT_MODE:
            raise ValueError(
                f'method="{self.method}" can\'t work under Horseshoe, whose density is infinite '
                'at 0. Use method="mcmc", or leave method out, or use prior=ARD().'
            )
        if self.noise == 0:
            raise ValueError(
                'noise=0 needs family="gaussian" and no groups. Give a small positive noise.'
            )

    @property
    def _prior(self) -> Prior:
        return self.prior or (Hierarchical() if self.formula is None else Weak())

    @property
    def _group_priors(self) -> GroupPriors:
        return GroupPriors(self.group_prior, self.correlation_prior)

    def _imputed_columns(self, data: Training) -> tuple[ImputedColumn, ...]:
        rows, width = data.rows.values.shape
        require_memory(32 * rows * width, f"Imputing {width:,} columns on {rows:,} rows")
        return columns_to_impute(data, self.formula and self.formula_on(data.encoding))

    def _solved(self, layout: Layout, data: Training, rng: np.random.Generator) -> Outcome:
        try:
            if self.solves_exactly:
                summary = self.summary(layout.design, data)
                model = self.model(layout, data.target, exact.moments_of(summary))
                outcome = exact.fit(model, summary, self.method, self.effort, rng)
            else:
                matrix, moments = matrix_and_moments(layout.design, data)
                model = self.model(layout, data.target, moments)
                outcome = self._approximately(
                    model, moments, observations(model, data, matrix), rng
                )
        except ImproperError as error:
            raise ImproperError(" ".join([str(error), *layout.notes])) from None
        outcome = outcome if model.proper else replace(outcome, evidence_caveat="improper")
        return checked_for_copies(outcome, data, data.target.weight)

    def _approximately(
        self, model: LinearModel, moments: Moments, observed: Observations, rng: np.random.Generator
    ) -> Outcome:
        method = self.method if self.method in AT_MODE else "mcmc"

        def from_mode(model: LinearModel) -> Outcome:
            problem = Problem.of(model, moments, observed.matrices[model.fixed.key])
            rows_in = lambda at: at.rows(observed, self.n_jobs)  # noqa: E731
            return glm.fit(problem, moments, rows_in, method, self.effort, rng)

        if model.fixed.prior.local is None:
            return from_mode(model)
        if method == "mcmc":
            return shrinkage.sampled(Problem.of(model, moments), observed, self.effort, rng)
        tuned, notes = shrinkage.tuned(Problem.of(model, moments), observed, self.effort)
        return replace(from_mode(tuned), evidence_caveat="tuned").with_notes(*notes)


def _imputed(data: Training, count: int) -> str:
    unknowns = data.rows.unknowns
    rows = np.any([unknown.rows for unknown in unknowns], axis=0).sum()
    return (
        f"Imputed missing cells of {listed([unknown.source for unknown in unknowns])} in {rows:,} "
        f"of {counted(len(data.y), 'row')}, from the other columns and the target. The posterior "
        f"pools {count} imputations."
    )


def matrix_and_moments(design: Design, data: Training) -> tuple[Matrix, Moments]:
    matrix = design.matrix(data.rows.values)
    return matrix, Moments.of(matrix, data.y, data.weights, data.rows.offset)


def observations(model: LinearModel, data: Training, fixed: Matrix = None) -> Observations:
    """`fixed` is the matrix of the fixed effects, if it is at hand."""
    known = {} if fixed is None else {model.fixed.key: fixed}
    others = {term.key: term.matrix(data.rows) for term in model.terms if term.key not in known}
    return Observations(known | others, data.y, data.weights, data.rows.offset, data.rows.known)
