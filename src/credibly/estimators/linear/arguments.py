"""From a linear estimator's arguments and rows to a `LinearModel`, and on to a method."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from credibly.estimators.linear.copies import checked_for_copies
from credibly.estimators.spec import SingleSpec, require_choice
from credibly.inference.exact import methods as exact
from credibly.inference.exact.sparse_rows import Summary, summary_of_rows
from credibly.inference.glm import methods as glm
from credibly.inference.glm.coordinates import Observations
from credibly.inference.glm.problem import Problem
from credibly.inference.shrinkage import methods as shrinkage
from credibly.model.bases import Basis
from credibly.model.expansions import Expansion
from credibly.model.linear import LinearModel, check_priors
from credibly.model.moments import Moments
from credibly.model.priors import ARD, Flat, Hierarchical, Horseshoe, Prior, Uniform
from credibly.model.terms.base import Matrix
from credibly.model.terms.design import Design, expansion_for
from credibly.model.terms.varying import Varying
from credibly.posterior.linear.base import LinearPosterior
from credibly.posterior.outcome import Outcome
from credibly.tables.encoding import Encoding
from credibly.tables.targets import Target
from credibly.tables.training import Training

AT_MODE = ("map", "laplace")


@dataclass(frozen=True, kw_only=True)
class LinearArguments(SingleSpec):
    """`LinearSpec` adds the other ways to come by rows: in chunks, and in batches."""

    intercept_prior: Any = None
    fit_intercept: Any = True
    basis: Any = None

    kind = "Linear"

    def infer(self, data: Training, rng: np.random.Generator) -> Outcome:
        design = self.design(data.encoding, self.expansion(data))
        if self.solves_exactly:
            summary = self.summary(design, data)
            model = self.model(design, data.encoding, data.target, exact.moments_of(summary))
            outcome = exact.fit(model, summary, self.method, self.effort, rng)
        else:
            matrix, moments = matrix_and_moments(design, data)
            model = self.model(design, data.encoding, data.target, moments)
            outcome = self._approximately(model, moments, observations(model, data, matrix), rng)
        return checked_for_copies(self.described(outcome, data.encoding), data, data.target.weight)

    def model(
        self, design: Design, encoding: Encoding, target: Target, moments: Moments
    ) -> LinearModel:
        family = self.family_for(target.classes)
        return LinearModel.of(
            family,
            design,
            moments,
            target,
            prior=self.prior,
            intercept_prior=self.intercept_prior,
            fit_intercept=bool(self.fit_intercept),
            noise=self.noise,
            others=[Varying.of(column, j, family) for j, column in enumerate(encoding.groups)],
        )

    @property
    def solves_exactly(self) -> bool:
        """Whether the model will be one that `inference.exact` can solve."""
        grouped = self.group_by is not None and np.size(self.group_by) > 0
        return self.family == "gaussian" and not grouped and not self.shortlists

    @property
    def shortlists(self) -> bool:
        return self._prior._local_scales

    @property
    def title(self) -> str:
        return "Sparse linear" if self.shortlists else "Linear"

    def expansion(self, data: Training) -> Expansion | None:
        centred = self.fit_intercept and not self._prior._in_data_units
        return expansion_for(self.basis, data, centred)

    def design(self, encoding: Encoding, expansion: Expansion | None) -> Design:
        return Design.of(encoding, expansion, self._prior._reference_levels)

    def summary(self, design: Design, data: Training) -> Summary:
        return summary_of_rows(data.rows.values, data.y, data.weights, design.matrix, self.n_jobs)

    def described(self, outcome: Outcome, encoding: Encoding) -> Outcome:
        """With the priors in force, and what else holds whatever the method."""
        assert isinstance(outcome.posterior, LinearPosterior)
        model, priors = outcome.posterior.model, list(outcome.posterior.model.describe())
        if isinstance(self.prior, ARD):
            tuned = "each weight's sd is set by the evidence, and is as below"
            priors.insert(
                0, f"ARD(): {'a horseshoe, as it is sampled' if model.fixed.prior.local else tuned}"
            )
        if outcome.method in AT_MODE and any(term.prior.scale for term in model.terms):
            priors.append("learnt scales are set by the evidence, not integrated out")
        caveat = outcome.evidence_caveat if model.proper else "improper"
        unknown = "Rows with no value in {!r} were fitted as those of an average group."
        notes = [unknown.format(column.name) for column in encoding.groups if column.missing]
        return replace(outcome, priors=tuple(priors), evidence_caveat=caveat).with_notes(*notes)

    def check(self) -> None:
        super().check()
        require_choice("method", self.method, ("auto", "exact", *AT_MODE, "mcmc"))
        check_priors(
            self.prior, self.intercept_prior, self.fit_intercept, self.noise, self.has_noise
        )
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

    def _check_approximate(self) -> None:
        if self.method == "exact":
            raise ValueError(
                'method="exact" is for the Gaussian family without groups, under a Gaussian, flat '
                'or uniform prior. Here, use method="mcmc", or leave method out.'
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
        return self.prior or Hierarchical()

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


def matrix_and_moments(design: Design, data: Training) -> tuple[Matrix, Moments]:
    matrix = design.matrix(data.rows.values)
    return matrix, Moments.of(matrix, data.y, data.weights, data.rows.offset)


def observations(model: LinearModel, data: Training, fixed: Matrix = None) -> Observations:
    """`fixed` is the matrix of the fixed effects, if it is at hand."""
    known = {} if fixed is None else {model.fixed.key: fixed}
    others = {term.key: term.matrix(data.rows) for term in model.terms if term.key not in known}
    return Observations(known | others, data.y, data.weights, data.rows.offset)
