"""The linear estimators."""

import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from credibly.display import showing_progress
from credibly.errors import FitWarning
from credibly.estimators.base import (
    Classifier,
    Estimator,
    Regressor,
    listing_classes,
    modelled_classes,
    sorts_classes,
)
from credibly.fitting.linear import LinearSpec
from credibly.posterior.annotated import Annotated
from credibly.posterior.blocks import tails
from credibly.posterior.linear.base import LinearPosterior
from credibly.runtime import within_memory
from credibly.tables.fingerprints import RepeatedRowsError
from credibly.words import printable_lines


class Linear(Estimator):
    """What the linear regressor and classifier share."""

    _spec_type = LinearSpec

    @property
    def coef_names_(self) -> list[str]:
        """The coefficients' names: `x`, `x^2`, `a*b`, `city[Oslo]`, `x[missing]`."""
        return list(self._posterior.design.shown_names)

    @property
    def coef_(self) -> np.ndarray:
        """The posterior means of the coefficients, in the data's own units."""
        return self._shaped(self._posterior.moments()[0][:, 1:])

    @property
    def feature_importances_(self) -> np.ndarray:
        """For each column of X, the largest mean effect of one sd of what it is encoded as."""
        encoding = self._fitted.encoding
        largest = self._posterior.columns(encoding).groupby("source")["importance"].max()
        return largest.reindex(encoding.column_names, fill_value=0.0).to_numpy()

    @property
    def coef_std_(self) -> np.ndarray:
        """Their posterior sds; NaN under `method="map"`."""
        return self._shaped(self._posterior.moments()[1][:, 1:], signed=False)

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
        return self._shaped(self._posterior.moments()[1][:, 0], signed=False)

    @property
    def posterior_mean_(self) -> np.ndarray:
        """The intercept, if there is one, then `coef_`; class after class, for more than two."""
        return self._shaped(self._posterior.moments()[0][:, self._posterior.reported]).flatten()

    @property
    def posterior_cov_(self) -> np.ndarray:
        """The covariance that goes with `posterior_mean_`."""
        return self._covariance(with_intercept=self._posterior.reports_intercept)

    def shortlist(self, level: float = 0.9) -> pd.DataFrame:
        """The coefficients whose equal-tailed interval at `level` excludes zero.

        They are sorted by `per_sd`, the mean effect of one sd of the column. A category's levels
        are set against its commonest. With many columns, use it under `Horseshoe`.
        """
        tails(level)
        posterior = self._posterior.against_commonest(self._fitted.encoding)
        table = posterior.summary(level).iloc[posterior.coefficient_rows()]
        if table["lower"].isna().any():
            raise ValueError('A shortlist needs intervals, and method="map" has none. Use another.')
        sd = np.tile(posterior.fixed.sd[posterior.design.shown], posterior.family.outputs)
        table = table[["mean", "sd", "lower", "upper"]].assign(per_sd=table["mean"] * sd)
        table = table[(table["lower"] > 0) | (table["upper"] < 0)]
        verdict = (
            f"Listed are the coefficients whose {100 * level:g}% interval excludes zero, largest "
            "effect per sd of the column first. Columns that can stand in for each other may "
            "matter together though none is listed."
        )
        table = table.sort_values("per_sd", key=np.abs, ascending=False)
        return Annotated.of(table, level=level, verdict=verdict)

    def group_effects(self, name: str | None = None, level: float = 0.9) -> pd.DataFrame:
        """How each group's intercept and slopes differ from the population's.

        `name` is the grouping, as in `group_scale[name]`; it can be left out if there is only one.
        The table has the columns `level`, `term`, `mean`, `sd`, `lower` and `upper`, and for more
        than two classes `class`.
        """
        return self._fitted.group_effects(name, level)

    def __str__(self) -> str:
        """With a formula, once fitted: that, the family and the priors in force."""
        if not (self.__sklearn_is_fitted__() and self._fitted.spec.formula):
            return repr(self)
        lines = [f"Formula: {self._fitted.spec.formula}", f"Family: {self._fitted.family.name}"]
        lines.append("\n  ".join(["Priors:", *self._outcome.priors]))
        return printable_lines("\n".join(filter(None, [*lines, modelled_classes(self._fitted)])))

    @property
    def _posterior(self) -> LinearPosterior:
        posterior = self._outcome.posterior
        assert isinstance(posterior, LinearPosterior)
        return posterior

    def _shaped(self, by_output: np.ndarray, signed: bool = True) -> Any:
        if isinstance(self, Classifier):
            return self._listed_logits(by_output, signed)
        return by_output.copy()[0]

    def _covariance(self, with_intercept: bool) -> np.ndarray:
        outputs, width = self._posterior.moments()[0].shape
        places = np.arange(outputs * width).reshape(outputs, width)[:, 0 if with_intercept else 1 :]
        kept = self._shaped(places, signed=False).ravel()
        return self._posterior.covariance()[np.ix_(kept, kept)]

    def _partial_fit(self, X: Any, y: Any, sample_weight: Any, classes: Any = None) -> Self:
        spec = self._spec()
        spec.check()
        earlier = self._fitted if self.__sklearn_is_fitted__() else None
        is_numbers = sample_weight is not None and not isinstance(sample_weight, str)
        if earlier and is_numbers and not np.any(np.asarray(sample_weight)):
            return self
        with showing_progress(self.verbose), within_memory("The update"):
            rows = spec.labelled(X, y, sample_weight)
            if spec.classify and not earlier:
                classes = spec.response.classes_of(
                    rows.y if classes is None else _like(rows.y, classes)
                )
            try:
                fit = spec.update(earlier, rows, classes)
            except RepeatedRowsError as error:  # scikit-learn expects no error for a second epoch
                warnings.warn(str(error), FitWarning, stacklevel=3)
                return self
        return self._keep(fit if earlier else listing_classes(fit, sorts_classes(fit, y)))


def _like(y: pd.Series, classes: Any) -> pd.Series:
    """The classes as a column, which is the same category as y if that has them all."""
    column = pd.Series(classes, name=y.name)
    is_declared = isinstance(y.dtype, pd.CategoricalDtype) and column.isin(y.cat.categories).all()
    return column.sort_values().astype(y.dtype) if is_declared else column


@dataclass(kw_only=True, eq=False, repr=False)
class LinearRegressor(Linear, Regressor):
    """Bayesian linear regression: exact where a closed form exists, and otherwise sampled.

    Args:
        prior: On the coefficients, never the intercept. The default is `Hierarchical()`, or with
            a formula `Weak()`. Or a dict by the rows of `summary()`, beside which the rest keep
            their defaults.
        intercept_prior: `Normal`, `Flat` or `Uniform`, on the value at x = 0. Left out, it is flat
            under `prior=Flat()`, and otherwise a wide Normal at the column means.
        fit_intercept: Without an intercept, nothing is centred.
        basis: `Polynomial`, `Spline`, `RBF` or `ReLU`, on the numeric columns.
        group_by: Columns of X whose levels each get an intercept, from a common Gaussian.
        noise: A known sd (0 is allowed), or `HalfNormal`, `HalfCauchy`, `InverseGamma` or `Flat`.
        family: "gaussian", "student_t", "skew_normal", "lognormal", "gamma", "weibull", "cox",
            "beta", "poisson", "negative_binomial" or "binomial". "auto" is "cox" with `event` or
            `entry`, and otherwise "gaussian".
        exposure: For counts, the column of X that the expected count is proportional to.
        method: "auto", "exact", "map", "laplace" or "mcmc".
        chains: How many chains a sampler runs.
        warmup: The steps of each chain that are thrown away.
        draws: The draws kept from each chain. Left out, sampling goes on until it has converged.
        random_state: The seed. The same one gives the same result, whatever `n_jobs` is.
        verbose: Whether to write progress to standard error.
        n_jobs: How many cores to use; -1 is all.
        formula: Such as `"y ~ a*b + s(x) + (x | g)"`. Left out, every column of X is an input.
        group_prior: `HalfNormal` or `HalfCauchy` on the sds between groups, in the units of the
            linear predictor: one for all, or a dict by the summary's row names.
        correlation_prior: `LKJ`, on the correlations of a group's coefficients. Left out, `LKJ(2)`.
        missing: For missing inputs: "impute", "drop" their rows, or the mean and an "indicator".
            "auto" imputes with a formula, and otherwise uses indicators.
        zeros: "inflated" or "hurdle", for counts with extra zeros; "hurdle" also for amounts.
        trials: For "binomial", the column of X that holds each row's number of trials.
        se: The column of X that holds each row's known noise sd. There is then no further noise.
        censored: A column of X: 0 where y was seen, 1 or "right" where it is at least as given,
            and -1 or "left" where it is at most. It is not needed to predict.
        event: In its place, a column that is 1 where y was seen, and 0 where it is right-censored.
            It may hold 1 and 2, or such as "alive" and "dead"; "status=relapse" names the event.
        link: "log", "identity", "probit" or "cloglog", where it suits the family. Left out, it is
            the family's usual one.
        cluster: The column of X that tells the independent units, such as states or patients.
            Effects and the summary then have cluster-robust intervals.
        weighting: What `sample_weight` means: "counts" of copies of a row, or "survey" weights,
            which give design-based intervals. "auto" tells them by their values.
        upper: For interval censoring, the column up to which y may lie. Where it equals y, that was
            seen, and where it is empty, y is right-censored.
        entry: The column of the times at which rows came under observation, on y's clock.
    """

    prior: Any = None
    intercept_prior: Any = None
    fit_intercept: bool = True
    basis: Any = None
    group_by: Any = None
    noise: Any = None
    family: str = "auto"
    exposure: Any = None
    method: str = "auto"
    chains: int | None = None
    warmup: int | None = None
    draws: int | None = None
    random_state: Any = None
    verbose: int = 0
    n_jobs: int | None = -1
    formula: str | None = None
    group_prior: Any = None
    correlation_prior: Any = None
    missing: str = "auto"
    zeros: str | None = None
    trials: Any = None
    se: Any = None
    censored: Any = None
    event: Any = None
    link: str | None = None
    cluster: Any = None
    weighting: str = "auto"
    upper: Any = None
    entry: Any = None

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn from more rows. A chunk that fails leaves the model as it was.

        For an exact model, any split into chunks gives the posterior and evidence of one `fit`.
        Other families go through Laplace's approximation, and are approximate. A chunk that the
        model has already learnt is turned away with a `FitWarning`, and never counts twice.
        """
        return self._partial_fit(X, y, sample_weight)

    @property
    def noise_scale_(self) -> float:
        """The posterior mean of the Gaussian or Student-t noise scale σ."""
        scale = self._posterior.noise_scale()
        if scale is None:
            raise AttributeError(f"This {self._fitted.family.name} model has no one noise scale.")
        return scale


@dataclass(kw_only=True, eq=False, repr=False)
class LinearClassifier(Linear, Classifier):
    """Bayesian logistic regression; for more than two classes, softmax regression.

    The arguments are those of `LinearRegressor`. `method` is "auto" (which samples), "map",
    "laplace" or "mcmc". Two classes share one logit: `coef_` has that of `classes_[1]`, and
    `summary` that of the class which it names, a category's second.

    `ordered` gives ordinal regression, in which logit P(y ≤ k) = threshold_k − eta. It lists the
    classes from the lowest to the highest, or is True for numbers and ordered categories.
    """

    prior: Any = None
    intercept_prior: Any = None
    fit_intercept: bool = True
    basis: Any = None
    group_by: Any = None
    method: str = "auto"
    chains: int | None = None
    warmup: int | None = None
    draws: int | None = None
    random_state: Any = None
    verbose: int = 0
    n_jobs: int | None = -1
    formula: str | None = None
    group_prior: Any = None
    correlation_prior: Any = None
    missing: str = "auto"
    ordered: Any = None
    link: str | None = None
    cluster: Any = None
    weighting: str = "auto"

    def partial_fit(
        self, X: Any, y: Any = None, classes: Any = None, sample_weight: Any = None
    ) -> Self:
        """Learn from more rows, approximately, through Laplace's approximation.

        `classes` lists every class, and is needed if the first chunk lacks some.
        """
        return self._partial_fit(X, y, sample_weight, classes)
