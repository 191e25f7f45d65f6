"""The linear estimators."""

from dataclasses import fields, replace
from functools import partial
from types import ModuleType
from typing import Any, Self

import numpy as np
import pandas as pd

from credibly.batches.base import Batches
from credibly.batches.census import Census, take_census
from credibly.batches.collections import collected, partitioned
from credibly.estimators.base import Classifier, Estimator, Regressor, require_choice
from credibly.estimators.fitted import Fitted, Outcome
from credibly.estimators.linear import approximate, exact, streamed
from credibly.estimators.linear.copies import checked_for_copies
from credibly.estimators.linear.model import LinearModel
from credibly.estimators.linear.shortlist import shortlist
from credibly.model.priors import ARD, Horseshoe
from credibly.posterior.blocks import generator
from credibly.posterior.diagnostics import with_problems
from credibly.posterior.linear.base import LinearPosterior
from credibly.tables.targets import target_classes
from credibly.tables.training import Labelled, Training
from credibly.words import listed

FOLD_DRAWS = 125


class Linear(Estimator):
    """What the linear regressor and classifier share."""

    method: str

    @property
    def coef_names_(self) -> list[str]:
        """The coefficients' names: `x`, `x^2`, `a*b`, `city[Oslo]`, `x[missing]`."""
        return list(self._posterior.design.shown_names)

    @property
    def coef_(self) -> np.ndarray:
        """The posterior means of the coefficients, in the data's own units."""
        return self._shaped(self._posterior.moments()[0][:, 1:])

    @property
    def coef_std_(self) -> np.ndarray:
        """Their posterior sds; NaN under `method="map"`."""
        return self._shaped(self._posterior.moments()[1][:, 1:])

    @property
    def coef_cov_(self) -> np.ndarray:
        """Their posterior covariance, made on demand; class after class, for more than two."""
        return self._covariance(with_intercept=False)

    @property
    def intercept_(self) -> Any:
        """The posterior mean of the value at x = 0."""
        return self._shaped(self._posterior.moments()[0][:, 0])

    @property
    def intercept_std_(self) -> Any:
        """Its posterior sd."""
        return self._shaped(self._posterior.moments()[1][:, 0])

    @property
    def posterior_mean_(self) -> np.ndarray:
        """The intercept, if there is one, then `coef_`; class after class, for more than two."""
        return self._posterior.moments()[0][
            :, 0 if self._posterior.priors.intercept else 1 :
        ].flatten()

    @property
    def posterior_cov_(self) -> np.ndarray:
        """The covariance that goes with `posterior_mean_`."""
        return self._covariance(with_intercept=self._posterior.priors.intercept is not None)

    def shortlist(self, level: float = 0.9) -> pd.DataFrame:
        """The coefficients whose equal-tailed interval at `level` excludes zero.

        They are sorted by `per_sd`, the mean effect of one sd of the column. A category's levels
        are set against its commonest. With many columns, use it under `Horseshoe`.
        """
        return shortlist(self._posterior, self._fitted.encoding, level)

    @property
    def _posterior(self) -> LinearPosterior:
        posterior = self._outcome.posterior
        assert isinstance(posterior, LinearPosterior)
        return posterior

    @property
    def _model(self) -> LinearModel:
        given = self.get_params(deep=False)
        return LinearModel(
            **{f.name: given[f.name] for f in fields(LinearModel) if f.name in given}
        )

    @property
    def _route(self) -> ModuleType:
        """The module that fits this model: from a summary of the rows, or from the rows."""
        return exact if exact.serves(self._model) else approximate

    def _shaped(self, by_output: np.ndarray) -> Any:
        return by_output.copy() if isinstance(self, Classifier) else by_output.copy()[0]

    def _covariance(self, with_intercept: bool) -> np.ndarray:
        outputs, width = self._posterior.moments()[0].shape
        kept = np.tile((np.arange(width) > 0) | with_intercept, outputs)
        return self._posterior.covariance()[np.ix_(kept, kept)]

    def _check_parameters(self) -> None:
        require_choice("method", self.method, ("auto", "exact", "map", "laplace", "mcmc"))
        self._model.check()
        self._route.check(self._model)

    def _infer(self, data: Training, rng: np.random.Generator) -> Outcome:
        return checked_for_copies(self._route.infer(self._model, data, rng), data)

    def _for_a_fold(self) -> Self:
        # Predictions settle long before each of thousands of local scales does.
        copy, model = super()._for_a_fold(), self._model
        slow = isinstance(model.prior, Horseshoe | ARD) and model.method in ("auto", "mcmc")
        return copy.set_params(draws=model.draws or FOLD_DRAWS) if slow else copy

    def _fitted_on_lazy(self, X: Any, y: Any, sample_weight: Any) -> Fitted:
        if not streamed.streams(self._model):
            return super()._fitted_on_lazy(X, y, sample_weight)
        batches = partitioned(X, y, sample_weight)
        census, _ = take_census(batches, self._model.group_by, getattr(self, "exposure", None))
        return self._fitted_on_batches(batches, census)

    def _fitted_on_batches(self, batches: Batches, census: Census) -> Fitted:
        encode = partial(
            Training.of,
            encoding=census.encoding,
            classes=target_classes(census.targets) if isinstance(self, Classifier) else None,
            counts=self._counts,
            surveyed=True,
            n_jobs=1 if batches.spread else self.n_jobs,
        )
        rng = generator(self.random_state)
        return streamed.fitted_on(self._model, batches, census, encode, rng)

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, classes: Any = None) -> Self:
        self._check_common_parameters()
        earlier = self._fitted if self.__sklearn_is_fitted__() else None
        if earlier and sample_weight is not None and not np.any(np.asarray(sample_weight)):
            return self
        with self._showing_progress():
            labelled = Labelled.of(*collected(X, y, sample_weight))
            if earlier:
                classes = earlier.target.classes
                encoding = earlier.encoding.merged(self._survey(labelled, like=earlier.encoding))
                encoding = encoding.settled(
                    earlier.encoding, keep_fills=self._model.basis is not None
                )
            else:
                if isinstance(self, Classifier):
                    named = (
                        labelled.y if classes is None else pd.Series(classes, name=labelled.y.name)
                    )
                    classes = target_classes(named)
                # A first chunk may be too short to tell an identifier from a category.
                encoding = self._survey(labelled)
                encoding = (
                    encoding.without_identifiers() if len(labelled) >= 1000 else encoding
                ).settled()
            data = self._training(labelled, encoding, classes, surveyed=True)
            target, fingerprint = data.target, data.fingerprint(self.n_jobs)
            if earlier:
                target = earlier.target.merged(target)
                carried = earlier.fingerprint[1:] @ encoding.carry(earlier.encoding)
                fingerprint += np.append(earlier.fingerprint[0], carried)
            rng = generator(self.random_state)
            outcome = self._route.update(self._model, earlier, data, target, rng)
            if repeating := encoding.repeating_identifiers(labelled.inputs):
                problem = (
                    f"{listed(repeating)} looked like an identifier in the first rows and was left "
                    "out, but its values now repeat. To use it, fit all the rows at once."
                )
                outcome = replace(outcome, diagnostics=with_problems(outcome.diagnostics, problem))
        return self._keep(Fitted(encoding, target, fingerprint, outcome, earlier and earlier.job))


class LinearRegressor(Linear, Regressor):
    """Bayesian linear regression: exact where a closed form exists, and otherwise sampled.

    Args:
        prior: On the coefficients, never the intercept. The default is `Hierarchical()`.
        intercept_prior: `Normal`, `Flat` or `Uniform`, on the value at x = 0. Left out, it is flat
            under `prior=Flat()`, and otherwise a wide Normal at the column means.
        fit_intercept: Without an intercept, nothing is centred.
        basis: `Polynomial`, `Spline`, `RBF` or `ReLU`, on the numeric columns.
        group_by: Columns of X whose levels each get an intercept, drawn from a learnt spread.
        noise: A known sd (0 is allowed), or `HalfNormal`, `HalfCauchy`, `InverseGamma` or `Flat`.
        family: "gaussian", "student_t", "poisson" or "negative_binomial".
        exposure: For counts, the column of X that the expected count is proportional to.
        method: "auto", "exact", "map", "laplace" or "mcmc".
        chains: How many chains a sampler runs.
        warmup: The steps of each chain that are thrown away.
        draws: The draws kept from each chain. Left out, sampling goes on until it has converged.
        random_state: The seed. The same one gives the same result, whatever `n_jobs` is.
        verbose: Whether to write progress to standard error.
        n_jobs: How many cores to use; -1 is all.
    """

    def __init__(
        self,
        *,
        prior: Any = None,
        intercept_prior: Any = None,
        fit_intercept: bool = True,
        basis: Any = None,
        group_by: Any = None,
        noise: Any = None,
        family: str = "gaussian",
        exposure: Any = None,
        method: str = "auto",
        chains: int | None = None,
        warmup: int | None = None,
        draws: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.prior = prior
        self.intercept_prior = intercept_prior
        self.fit_intercept = fit_intercept
        self.basis = basis
        self.group_by = group_by
        self.noise = noise
        self.family = family
        self.exposure = exposure
        self.method = method
        self.chains = chains
        self.warmup = warmup
        self.draws = draws
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from more rows. A chunk that fails leaves the model as it was.

        For an exact model, any split into chunks gives the posterior and evidence of one `fit`.
        Other families go through Laplace's approximation, and are approximate.
        """
        return self._partial_fit(X, y, sample_weight)

    @property
    def noise_scale_(self) -> float:
        """The posterior mean of the Gaussian or Student-t noise scale σ."""
        scale = self._posterior.noise_scale()
        if scale is None:
            raise AttributeError(f"family={self.family!r} has no noise scale.")
        return scale


class LinearClassifier(Linear, Classifier):
    """Bayesian logistic regression; for more than two classes, softmax regression.

    The arguments are those of `LinearRegressor`. `method` is "auto" (which samples), "map",
    "laplace" or "mcmc". Two classes share one logit, for `classes_[1]`.
    """

    def __init__(
        self,
        *,
        prior: Any = None,
        intercept_prior: Any = None,
        fit_intercept: bool = True,
        basis: Any = None,
        group_by: Any = None,
        method: str = "auto",
        chains: int | None = None,
        warmup: int | None = None,
        draws: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.prior = prior
        self.intercept_prior = intercept_prior
        self.fit_intercept = fit_intercept
        self.basis = basis
        self.group_by = group_by
        self.method = method
        self.chains = chains
        self.warmup = warmup
        self.draws = draws
        self.random_state = random_state
        self.verbose = verbose
        self.n_jobs = n_jobs

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from more rows, approximately, through Laplace's approximation.

        `classes` lists every class, and is needed if the first chunk lacks some.
        """
        return self._partial_fit(X, y, sample_weight, classes)
