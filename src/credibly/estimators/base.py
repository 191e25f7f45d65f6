"""What all estimators share: tables in, one frozen `Fitted` kept, distributions out."""

import os
import warnings
from abc import ABCMeta, abstractmethod
from collections.abc import Collection
from copy import copy
from functools import partial
from inspect import signature
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone, is_classifier
from sklearn.exceptions import NotFittedError

from credibly.batches.collections import by_partition, collected, is_lazy
from credibly.errors import FitWarning
from credibly.estimators.annotated import Annotated
from credibly.estimators.fitted import Fitted, Outcome, SavedEstimator
from credibly.model.families import family_named
from credibly.posterior.blocks import Blocks, generator, tails
from credibly.posterior.classes import ClassPredictive
from credibly.posterior.datatree import to_datatree
from credibly.posterior.diagnostics import Diagnostics
from credibly.posterior.predictive import Predictive
from credibly.runtime import line_printer, listening
from credibly.storage.model_file import write_model
from credibly.tables.encode import encode
from credibly.tables.encoded import Encoded
from credibly.tables.encoding import Encoding
from credibly.tables.frames import as_inputs
from credibly.tables.survey import survey
from credibly.tables.targets import target_classes
from credibly.tables.training import Labelled, Training


class Estimator(BaseEstimator, metaclass=ABCMeta):
    """What every estimator offers."""

    random_state: Any
    verbose: int
    n_jobs: int | None

    @abstractmethod
    def _check_parameters(self) -> None:
        """Refuse arguments that can't work, before any work is done."""

    def _infer(self, data: Training, rng: np.random.Generator) -> Outcome:
        """Run the inference method, for `_fitted_on`. It must not change `self`."""
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the posterior from the rows X and their targets y.

        X is an array, or a pandas, Polars, Arrow or Dask table that may hold text, dates and gaps.
        Weight k in `sample_weight` means k copies of the row.
        """
        self._check_common_parameters()
        with self._showing_progress():
            learn = self._fitted_on_lazy if is_lazy(X) else self._fitted_in_memory
            fitted = learn(X, y, sample_weight)
        return self._keep(fitted)

    def sample(
        self, X: Any, size: int, noise: bool = True, prior: bool = False, random_state: Any = None
    ) -> np.ndarray:
        """(size, rows) draws of the target that are joint across rows, for totals and differences.

        Without `noise` they are expected values: for two classes the probability of the second,
        and for more (size, rows, classes) probabilities. With `prior`, they show what the prior
        alone predicts.
        """
        require_count("size", size, 1)
        posterior, rng = self._outcome.posterior, generator(random_state)
        posterior = posterior.prior(size, rng) if prior else posterior
        draws = posterior.sample(self._encode(X), size, noise, rng, self.n_jobs)
        classes = self._fitted.target.classes
        if classes is None:
            return draws
        return classes[draws] if noise else draws[..., 1] if len(classes) == 2 else draws

    def summary(self, level: float = 0.9) -> pd.DataFrame:
        """A table of the posterior, with equal-tailed intervals. It prints the priors in force."""
        tails(level)
        table = self._outcome.posterior.summary(level)
        return Annotated.of(table, level=level, priors=self._outcome.priors)

    def to_datatree(self, X: Any = None, y: Any = None) -> Any:
        """The draws as ArviZ's DataTree; with rows, also their predictions and log likelihood."""
        posterior, name = self._outcome.posterior, self._fitted.target.name
        if y is None:
            return to_datatree(posterior, None if X is None else self._encode(X), None, name)
        data = self._encoded_with_targets(Labelled.of(X, y))
        return to_datatree(posterior, data.rows, data.y, name)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model file, which `credibly.load` opens. It does not hold the table."""
        self._fitted  # noqa: B018  (refuses a model that is not fitted)
        write_model(path, self._saved())

    @property
    def method_(self) -> str:
        """The inference method that ran."""
        return self._outcome.method

    @property
    def diagnostics_(self) -> Diagnostics:
        """`ok`, `problems`, and the worst R-hat and effective sample sizes where sampled."""
        return self._outcome.diagnostics

    @property
    def notes_(self) -> list[str]:
        """What was done to the data."""
        notes = self._fitted.encoding.notes()
        if self._fitted.target.classes is None and not self._fitted.target.variance:
            notes.append("The target is constant, so there is nothing for the inputs to explain.")
        return [*notes, *self._outcome.notes]

    @property
    def log_evidence_(self) -> float:
        """log p(y | X), where the method yields it."""
        outcome = self._outcome
        if outcome.log_evidence is not None:
            return outcome.log_evidence
        if outcome.evidence_caveat == "improper":
            raise AttributeError(
                "This model has no evidence, since a prior is improper (Flat or unbounded) or "
                "the data have no noise. Use proper priors, or compare held-out scores."
            )
        raise AttributeError(
            f"method={outcome.method!r} does not yield the evidence: call evidence(model, X, y)."
        )

    @property
    def n_features_in_(self) -> int:
        """The number of columns of X."""
        return len(self._fitted.encoding.columns)

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the columns of X, if it had any."""
        if not self._fitted.encoding.named:
            raise AttributeError("The model was fitted on a table without column names.")
        return np.array(self._fitted.encoding.column_names, dtype=object)

    def __sklearn_is_fitted__(self) -> bool:
        return "_state" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    @property
    def _fitted(self) -> Fitted:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")
        return self._state

    @property
    def _outcome(self) -> Outcome:
        return self._fitted.outcome

    @property
    def _counts(self) -> bool:
        """Whether the target is a count."""
        return family_named(getattr(self, "family", "gaussian")).counts

    def _fitted_in_memory(self, X: Any, y: Any, sample_weight: Any) -> Fitted:
        labelled = Labelled.of(*collected(X, y, sample_weight))
        classes = target_classes(labelled.y) if is_classifier(self) else None
        return self._fitted_on(labelled, classes)

    def _fitted_on_lazy(self, X: Any, y: Any, sample_weight: Any) -> Fitted:
        """Of a Dask collection. Most methods need all the rows at every step."""
        return self._fitted_in_memory(X, y, sample_weight)

    def _fitted_on(self, labelled: Labelled, classes: Any, like: Encoding | None = None) -> Fitted:
        """With `like`, the columns are those of an earlier fit."""
        encoding = self._survey(labelled, like)
        encoding = (encoding if like else encoding.without_identifiers()).settled()
        data = self._training(labelled, encoding, classes, surveyed=True)
        outcome = self._infer(data, generator(self.random_state))
        return Fitted(encoding, data.target, data.fingerprint(self.n_jobs), outcome)

    def _refitted(self, labelled: Labelled) -> Self:
        """A copy fitted quietly on some of the rows, with the same columns and classes."""
        other, fitted = self._for_a_fold(), self._fitted
        other._state = other._fitted_on(labelled, fitted.target.classes, fitted.encoding)
        return other

    def _for_a_fold(self) -> Self:
        """An unfitted copy, of which only the predictions will be used."""
        return clone(self)

    def _keep(self, fitted: Fitted) -> Self:
        # The warning comes first: where warnings are errors, the model then stays as it was.
        if problems := fitted.outcome.diagnostics.problems:
            warnings.warn(" ".join(problems), FitWarning, stacklevel=3)
        self._state = fitted
        return self

    def _check_common_parameters(self) -> None:
        if self.n_jobs is not None and (not isinstance(self.n_jobs, Integral) or not self.n_jobs):
            raise ValueError(f"n_jobs must be a whole number other than 0; got {self.n_jobs!r}.")
        for name, least in (("chains", 1), ("warmup", 0), ("draws", 1)):
            if getattr(self, name, None) is not None:
                require_count(name, getattr(self, name), least)
        if not self._counts and getattr(self, "exposure", None) is not None:
            raise ValueError('exposure is for counts: set family="poisson" or "negative_binomial".')
        self._check_parameters()

    def _showing_progress(self) -> Any:
        return listening(line_printer() if self.verbose else None)

    def _survey(self, labelled: Labelled, like: Encoding | None = None) -> Encoding:
        if like is not None:
            like.locate(labelled.inputs, type(self).__name__)
        return survey(
            labelled.inputs,
            labelled.weights,
            group_by=getattr(self, "group_by", None),
            exposure=getattr(self, "exposure", None),
            like=like,
            n_jobs=self.n_jobs,
        )

    def _training(
        self, labelled: Labelled, encoding: Encoding, classes: Any, surveyed: bool = False
    ) -> Training:
        return Training.of(
            labelled, encoding, classes, counts=self._counts, surveyed=surveyed, n_jobs=self.n_jobs
        )

    def _encoded_with_targets(self, labelled: Labelled) -> Training:
        """Rows with targets, encoded as at the fit."""
        return self._training(labelled, self._fitted.encoding, self._fitted.target.classes)

    def _encode(self, X: Any) -> Encoded:
        encoding = self._fitted.encoding
        return encode(
            encoding, as_inputs(*collected(X)), owner=type(self).__name__, n_jobs=self.n_jobs
        )

    def _blocks(self, X: Any) -> Blocks[Any]:
        posterior = self._outcome.posterior
        return Blocks(self._encode(X), posterior.mixture, posterior.width, self.n_jobs)

    def _mean(self, X: Any) -> np.ndarray:
        return self._outcome.posterior.mean(self._encode(X), self.n_jobs)

    def _by_rows(self, method: Any, X: Any, *shape: int, dtype: Any = float) -> Any:
        """`method` of this model and X; lazily, a partition at a time, for a Dask collection."""
        self._fitted  # noqa: B018  (refuses a model that is not fitted)
        if not is_lazy(X):
            return method(self, X)
        # A copy, so that a later fit does not change what is still to be computed.
        return by_partition(partial(method, copy(self)), X, np.empty((0, *shape), dtype))

    def _saved(self) -> SavedEstimator:
        # A user's subclass is saved as the estimator that it extends.
        kind = next(c for c in type(self).__mro__ if c.__module__.startswith("credibly."))
        parameters = {name: getattr(self, name) for name in sorted(signature(kind).parameters)}
        if not isinstance(parameters["random_state"], Integral):
            parameters["random_state"] = None  # a generator's state is no part of the model
        return SavedEstimator(kind.__name__, parameters, vars(self).get("_state"))


class Regressor(RegressorMixin, Estimator):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of the predictive means. `check` also scores the uncertainty."""
        return float(super().score(*collected(X, y, sample_weight)))

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The predictive mean of each row; with `return_std`, also its sd, noise included."""
        if not return_std:
            return self._by_rows(Estimator._mean, X)
        self._warn_of_noise_only()
        both = self._by_rows(Regressor._mean_and_std, X, 2)
        return both[:, 0], both[:, 1]

    def predict_dist(self, X: Any) -> Predictive:
        """The predictive distribution of each row."""
        self._warn_of_noise_only()
        return Predictive(self._blocks(X))

    def predict_interval(self, X: Any, level: float = 0.9) -> np.ndarray:
        """(rows, 2): equal-tailed intervals for new observations, noise included."""
        self._warn_of_noise_only()
        tails(level)
        return self._by_rows(partial(Regressor._interval, level=level), X, 2)

    def _mean_and_std(self, X: Any) -> np.ndarray:
        def of(block: Any, _: slice) -> np.ndarray:
            return np.stack(
                [block.mean(), np.sqrt(block.model_variance() + block.noise_variance())]
            )

        return self._blocks(X).map(of, axis=1).T

    def _interval(self, X: Any, level: float) -> np.ndarray:
        return np.column_stack(Predictive(self._blocks(X)).interval(level))

    def _warn_of_noise_only(self) -> None:
        if self.method_ == "map" and (self.diagnostics_.chains or 1) == 1:
            warnings.warn(
                'Under method="map", intervals hold the noise only, and none of the uncertainty '
                'about the weights. Use method="laplace" or "mcmc" for that.',
                FitWarning,
                stacklevel=3,
            )


class Classifier(ClassifierMixin, Estimator):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows whose likeliest class is right. `check` also scores the uncertainty."""
        return float(super().score(*collected(X, y, sample_weight)))

    @property
    def classes_(self) -> np.ndarray:
        """The classes, sorted."""
        return np.asarray(self._fitted.target.classes)

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row."""
        return self._by_rows(Classifier._likeliest, X, dtype=self.classes_.dtype)

    def predict_proba(self, X: Any) -> np.ndarray:
        """(rows, classes): the probabilities, averaged over the posterior."""
        return self._by_rows(Estimator._mean, X, len(self.classes_))

    def predict_dist(self, X: Any) -> ClassPredictive:
        """The predictive distribution of each row."""
        return ClassPredictive(self._blocks(X), self.classes_)

    def _likeliest(self, X: Any) -> np.ndarray:
        return self.classes_[self._mean(X).argmax(axis=1)]


def require_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if not (value is None or isinstance(value, str)) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def require_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, {least} or more; got {value!r}.")
