"""The engines of a linear model. The first that takes a model fits it."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import ClassVar

import numpy as np

from credibly.fitting.layout import Layout
from credibly.fitting.rows import TrainingRows
from credibly.inference.chains import Effort
from credibly.inference.exact import methods as exact
from credibly.inference.glm import methods as glm
from credibly.inference.glm.problem import Problem
from credibly.inference.shrinkage import methods as shrinkage
from credibly.model.families.links import Linked
from credibly.model.linear import ImproperError, LinearModel
from credibly.model.moments import Moments
from credibly.model.priors import Flat, Uniform
from credibly.model.priors.groups import CovariancePrior
from credibly.model.spec import ModelSpec
from credibly.posterior.linear.draws import LinearDraws
from credibly.posterior.linear.pending import PendingLinear
from credibly.posterior.outcome import Outcome

AT_MODE = ("map", "laplace")
MOST_CORRELATED = 10  # coefficients of a group. Their 55 hyperparameters already take minutes.
MOST_SAMPLED_CLASSES = 100
TOO_MANY_CLASSES = f"More than {MOST_SAMPLED_CLASSES} classes are too slow to sample"
MOST_OUT_OF_RANGE = 0.05  # of the draws
AT_EDGE = (
    "Under this link, the mean of some rows is at the edge of what is possible. The mode and "
    "Laplace's intervals can't be trusted there. Use method=\"mcmc\", or leave link out."
)


class Engine(ABC):
    imputations: ClassVar[int] = 10  # how many completed tables it is worth fitting

    @abstractmethod
    def takes(self, spec: ModelSpec, all_named: bool) -> bool:
        """`all_named` is whether priors by name leave no coefficient to the default."""

    @abstractmethod
    def refuses(self, spec: ModelSpec, method: str) -> str | None:
        """Why it can't fit a model that it takes in this way, if that is so."""

    @abstractmethod
    def streams(self, spec: ModelSpec, method: str) -> bool:
        """Whether it needs only sums over the rows, so that they can come in batches."""

    @abstractmethod
    def fit(
        self,
        layout: Layout,
        rows: TrainingRows,
        method: str,
        effort: Effort,
        rng: np.random.Generator,
    ) -> Outcome: ...


class Exact(Engine):
    """Gaussian noise and fixed effects: closed forms, or Gibbs sampling within bounds."""

    imputations = 20

    def takes(self, spec: ModelSpec, all_named: bool) -> bool:
        response, prior = spec.response, spec.prior
        is_gaussian = (
            response.family == "gaussian" and response.link != "log" and not response.columns
        )
        if prior._local_scales or (prior._has_two_scales and not all_named):
            return False
        is_solvable = isinstance(prior, Uniform) or not prior._must_be_sampled
        return is_gaussian and spec.only_fixed_effects and is_solvable

    def refuses(self, spec: ModelSpec, method: str) -> str | None:
        if isinstance(spec.priors.intercept, Uniform) and not isinstance(
            spec.prior, Uniform | Flat
        ):
            return (
                "A Uniform intercept_prior needs prior=Flat() or Uniform(…). With other priors, "
                "use Normal for the intercept."
            )
        return None

    def streams(self, spec: ModelSpec, method: str) -> bool:
        return True

    def fit(
        self,
        layout: Layout,
        rows: TrainingRows,
        method: str,
        effort: Effort,
        rng: np.random.Generator,
    ) -> Outcome:
        summary = rows.summary(layout)
        model = layout.model(rows.target, exact.moments_of(summary), keeps_bounds=True)
        try:
            return exact.fit(model, summary, method, effort, rng)
        except ImproperError as error:
            if not rows.may_grow:
                raise
            # The first chunks may be too short for a flat prior. They are kept for the next ones.
            pending = Outcome(PendingLinear(model, str(error)), "exact", row_summary=summary)
            pending = replace(pending, evidence_caveat="improper")
            return pending.with_problems(f"The model can't predict yet. {error}")


class LatentGaussian(Engine):
    """Any family and terms, without local scales: the mode, Laplace's method, or a sampler."""

    def takes(self, spec: ModelSpec, all_named: bool) -> bool:
        return not spec.prior._local_scales

    def refuses(self, spec: ModelSpec, method: str) -> str | None:
        if spec.prior._has_two_scales and (method == "exact" or spec.priors.noise == 0):
            return (
                "The coefficients that prior does not name have a learnt scale, which rules out "
                'method="exact" and noise=0. Name them all, or leave that argument out.'
            )
        if method == "exact":
            return (
                'method="exact" is for the plain Gaussian family without groups or smooths, under '
                'a Gaussian, flat or uniform prior. Here, use method="mcmc", or leave method out.'
            )
        if method in AT_MODE and spec.must_be_sampled:
            return (
                f'method="{method}" takes the posterior to be about Gaussian, which under bounds '
                'or heavy tails it is not. Use method="mcmc", or leave method out.'
            )
        if spec.priors.noise == 0:
            return 'noise=0 needs family="gaussian" and no groups. Give a small positive noise.'
        return None

    def streams(self, spec: ModelSpec, method: str) -> bool:
        return method != "mcmc" and not spec.must_be_sampled

    def fit(
        self,
        layout: Layout,
        rows: TrainingRows,
        method: str,
        effort: Effort,
        rng: np.random.Generator,
    ) -> Outcome:
        moments = rows.moments(layout)
        model = layout.model(rows.target, moments)
        notes = []
        if method == "auto" and model.family.outputs > MOST_SAMPLED_CLASSES:
            method, notes = "laplace", [f"{TOO_MANY_CLASSES}, so this fit is by Laplace's method."]
        if method not in AT_MODE:
            method = "mcmc" if rows.at_once else "laplace"
        if method == "mcmc":
            _require_samplable(model)
        return self._from_mode(layout, model, moments, rows, method, effort, rng).with_notes(*notes)

    def _from_mode(
        self,
        layout: Layout,
        model: LinearModel,
        moments: Moments,
        rows: TrainingRows,
        method: str,
        effort: Effort,
        rng: np.random.Generator,
    ) -> Outcome:
        problem = Problem.of(model, moments, rows.spanning_matrix(model))
        likelihood = rows.likelihood(problem.model)
        before = rows.earlier_likelihood(layout, problem.model)
        outcome = glm.fit(problem, moments, likelihood, method, effort, rng, before)
        if method in AT_MODE and _is_at_edge(outcome, rows):
            outcome = outcome.with_problems(AT_EDGE)
        return outcome.with_notes(*rows.notes_on_mode(method))


class Shrinkage(LatentGaussian):
    """The same with a scale for each coefficient, which is always sampled."""

    def takes(self, spec: ModelSpec, all_named: bool) -> bool:
        return True

    def refuses(self, spec: ModelSpec, method: str) -> str | None:
        if method in AT_MODE:
            return (
                f'method="{method}" can\'t work under {type(spec.prior).__name__}, whose density '
                "is infinite at 0. Leave method out, or use prior=Hierarchical()."
            )
        return super().refuses(spec, method)

    def streams(self, spec: ModelSpec, method: str) -> bool:
        return False

    def fit(
        self,
        layout: Layout,
        rows: TrainingRows,
        method: str,
        effort: Effort,
        rng: np.random.Generator,
    ) -> Outcome:
        moments = rows.moments(layout)
        model = layout.model(rows.target, moments)
        if model.fixed.prior.local is None:  # no column is left to shrink
            return self._from_mode(layout, model, moments, rows, "mcmc", effort, rng)
        return shrinkage.sampled(Problem.of(model, moments), rows.observations(model), effort, rng)


def _require_samplable(model: LinearModel) -> None:
    if model.family.outputs > MOST_SAMPLED_CLASSES:
        raise ValueError(f'{TOO_MANY_CLASSES}. Use method="laplace", or leave method out.')
    for term in model.others:
        prior = term.prior.covariance
        if isinstance(prior, CovariancePrior) and (size := max(prior.sets)) > MOST_CORRELATED:
            raise ValueError(
                f"Each {term.name} has {size} correlated coefficients, and at most "
                f"{MOST_CORRELATED} can be sampled. Make them uncorrelated, with || in place of |, "
                'or use method="laplace".'
            )


def _is_at_edge(outcome: Outcome, rows: TrainingRows) -> bool:
    """Whether the link gives some row an impossible mean in more than a few of the draws."""
    posterior, encoded = outcome.posterior, rows.data.rows
    assert isinstance(posterior, LinearDraws)
    if not (isinstance(family := posterior.family, Linked) and family.has_edge):
        return False
    eta = posterior.average.params(encoded)["eta"].ravel()
    extremes = posterior.params(encoded.take(np.array([eta.argmin(), eta.argmax()])))["eta"]
    return bool(family.out_of_range(extremes).any(axis=0).mean() > MOST_OUT_OF_RANGE)


ENGINES = (Exact(), LatentGaussian(), Shrinkage())


def engine_for(spec: ModelSpec, all_named: bool = False, has_terms: bool = False) -> Engine:
    """`has_terms` is whether the rows gave it any beside the fixed effects, such as a trend."""
    able = (engine for engine in ENGINES if not (has_terms and isinstance(engine, Exact)))
    return next(engine for engine in able if engine.takes(spec, all_named))
