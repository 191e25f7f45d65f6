"""A linear estimator's arguments, and their way to a posterior."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from credibly.batches.census import Census
from credibly.fitting import updating
from credibly.fitting.copies import checked_for_copies
from credibly.fitting.engines import AT_MODE, Engine, Exact, engine_for
from credibly.fitting.evidence import linear_evidence
from credibly.fitting.hazards import with_varying_hazards
from credibly.fitting.imputing import imputed
from credibly.fitting.layout import Layout
from credibly.fitting.pipeline import SingleSpec
from credibly.fitting.rows import TrainingRows
from credibly.inference.chains import Effort
from credibly.model.bases import Basis
from credibly.model.linear import ImproperError
from credibly.model.priors import LKJ
from credibly.model.priors.given import Priors
from credibly.model.priors.groups import GroupPriors
from credibly.model.priors.named import ByName
from credibly.model.response import ResponseSpec
from credibly.model.spec import ModelSpec
from credibly.posterior.diagnostics import Diagnostics
from credibly.posterior.evidence import Evidence
from credibly.posterior.fit import Fit
from credibly.posterior.linear.base import LinearPosterior
from credibly.posterior.outcome import Outcome
from credibly.storage.state import stored
from credibly.tables.columns import NumberColumn, UnusedColumn, is_empty
from credibly.tables.encoding import Encoding
from credibly.tables.training import Labelled, Training
from credibly.words import require_choice

DRIFT_SHARE = 0.5  # of the usual run, with a trend that nobody asked for. It goes on if need be.
FOLD_DRAWS = 125  # predictions settle long before each of thousands of local scales does


@stored("spec/linear", is_fold=None, is_member=None, effort_share=None, damps=None)
@dataclass(frozen=True, kw_only=True)
class LinearSpec(SingleSpec):
    formula: str | None = None  # type: ignore[misc]
    link: str | None = None  # type: ignore[misc]
    missing: str = "auto"
    intercept_prior: Any = None
    fit_intercept: Any = True
    basis: Basis | None = None
    group_prior: Any = None
    correlation_prior: LKJ | None = None

    kind, updates = "Linear", True

    @cached_property
    def response(self) -> ResponseSpec:
        response, is_time = super().response, self.event is not None or self.entry is not None
        family = "cox" if is_time else "gaussian"
        return replace(response, family=family) if self.family == "auto" else response

    @cached_property
    def model(self) -> ModelSpec:
        groups = GroupPriors(self.group_prior, self.correlation_prior)
        return ModelSpec(
            self.response,
            self.groupings,
            self.formula,
            self.basis,
            bool(self.fit_intercept),
            Priors(self.prior, self.intercept_prior, self.noise, groups),
            self.missing,
            self.cluster,
            self.weighting,
        ).with_priors_by_name()

    @property
    def engine(self) -> Engine:
        return engine_for(self.model)

    @property
    def solves_exactly(self) -> bool:
        return isinstance(self.engine, Exact)

    @property
    def shortlists(self) -> bool:
        return self.model.prior._local_scales

    @property
    def title(self) -> str:
        return "Sparse linear" if self.shortlists else "Linear"

    @property
    def streams(self) -> bool:
        return self.engine.streams(self.model, self.method)

    @property
    def follows_drift(self) -> bool:
        """Not under a horseshoe, or where an argument asks for the closed form."""
        is_free = self.method != "exact" and self.noise != 0 and bool(self.fit_intercept)
        return super().follows_drift and is_free and not self.shortlists

    def streams_rows(self, census: Census) -> bool:
        """Not if cells must be dropped or imputed, or a number's levels or times found."""
        columns = [c for c in census.encoding.columns if not isinstance(c, UnusedColumn)]
        gaps = {column.name for column in columns if column.missing and not is_empty(column)}
        if self.model.missing_rule == "indicator":
            gaps &= self.encoder.right_side(census.encoding).groupings
        if gaps or self.model.written.times:
            return False
        levelled = self.model.written.levelled
        return not any(isinstance(c, NumberColumn) and c.name in levelled for c in columns)

    def check(self) -> None:
        super().check()
        require_choice("method", self.method, ("auto", "exact", *AT_MODE, "mcmc"))
        self._checked_engine(all_named=True)  # only the columns can tell otherwise

    def _checked_engine(self, all_named: bool, has_terms: bool = False) -> Engine:
        engine = engine_for(self.model, all_named, has_terms)
        if reason := engine.refuses(self.model, self.method):
            raise ValueError(reason)
        return engine

    def fit(
        self, labelled: Labelled, classes: np.ndarray | None = None, like: Encoding | None = None
    ) -> Fit:
        return with_varying_hazards(super().fit(labelled, classes, like), labelled)

    def infer(self, rows: TrainingRows, rng: np.random.Generator) -> Outcome:
        if self.model.missing_rule == "impute" and rows.data.rows.unknowns:
            solve = partial(self._solved, rng=rng)
            outcome, layout = imputed(rows, solve, self.engine.imputations, self.effort, rng)
            data = outcome.completed[0]
        else:
            layout, data = rows.layout(), rows.data
            share = self.effort_share * (DRIFT_SHARE if data.encoding.drifting else 1)
            outcome = self._solved(layout, rows, replace(self.effort, share=share), rng)
        outcome = checked_for_copies(outcome, data, rows.target, rows.earlier_outcome)
        return self._described(outcome, layout)

    def update(
        self, earlier: Fit | None, labelled: Labelled, classes: np.ndarray | None = None
    ) -> Fit:
        if not self.engine.streams(self.model, "laplace"):
            raise ValueError(
                "partial_fit can't work under this prior, which needs all the rows at once. Use "
                "fit, or the prior Hierarchical() or Normal()."
            )
        fit = updating.update(self, earlier, labelled, classes)
        if earlier and (amended := earlier.amended):
            return replace(fit, amended=amended.spec.update(amended, labelled))
        return fit

    def evidence(self, fit: Fit, labelled: Labelled, data: Training) -> Evidence:
        return linear_evidence(self, fit, labelled, data)

    def for_a_fold(self) -> Self:
        return replace(
            self, is_fold=True, draws=self.draws or (FOLD_DRAWS if self.shortlists else None)
        )

    def _solved(
        self, layout: Layout, rows: TrainingRows, effort: Effort, rng: np.random.Generator
    ) -> Outcome:
        prior, design = self.model.prior, layout.design
        all_named = isinstance(prior, ByName) and prior.names_all(
            design.names, design.sources, design.shown
        )
        try:
            engine = self._checked_engine(all_named, bool(layout.others))
            is_free = self.method == "auto" and not self.model.must_be_sampled
            if is_free and _has_endless_precision(layout, rows):  # which chains would chase
                outcome = engine.fit(layout, rows, "laplace", effort, rng)
                return replace(outcome, diagnostics=Diagnostics())
            is_brief = is_free and self.is_fold and rows.data.encoding.drifting
            return engine.fit(layout, rows, "laplace" if is_brief else self.method, effort, rng)
        except ImproperError as error:
            raise ImproperError(" ".join([str(error), *layout.notes])) from None

    def _described(self, outcome: Outcome, layout: Layout) -> Outcome:
        """With the priors in force, and what else holds whatever the method."""
        assert isinstance(outcome.posterior, LinearPosterior)
        model, priors = outcome.posterior.model, list(outcome.posterior.model.describe())
        if outcome.method in AT_MODE and any(term.prior.learnt for term in model.terms):
            priors.append("learnt scales are set by the evidence, not integrated out")
        caveat = outcome.evidence_caveat if model.proper else "improper"
        outcome = replace(outcome, priors=tuple(priors), evidence_caveat=caveat)
        return outcome.with_notes(*layout.notes)


def _has_endless_precision(layout: Layout, rows: TrainingRows) -> bool:
    """As a gamma's shape has, if the target is constant."""
    is_constant = rows.at_once and not np.ptp(rows.data.y) and not rows.data.rows.censoring.any()
    return is_constant and bool(layout.family.precision) and not layout.family.counts
