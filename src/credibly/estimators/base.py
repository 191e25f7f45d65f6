"""What all estimators share: scikit-learn's methods, around a `Spec` and its `Fit`."""

import os
import warnings
from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from functools import partial
from importlib import import_module
from inspect import currentframe, signature
from traceback import walk_stack
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError

from credibly.assess.survival import FollowUp
from credibly.batches.census import take_census
from credibly.batches.collections import by_partition, partitioned
from credibly.display import showing_progress
from credibly.errors import EffectWarning, FitWarning
from credibly.fitting.saving import save_fit
from credibly.posterior.annotated import Annotated
from credibly.posterior.blocks import Blocks, generator, tails
from credibly.posterior.classes import ClassMixture, ClassPredictive
from credibly.posterior.datatree import to_datatree
from credibly.posterior.diagnostics import Diagnostics
from credibly.posterior.fit import Fit, Fitted, Spec, fit_of
from credibly.posterior.mixtures import Mixture
from credibly.posterior.outcome import Outcome
from credibly.posterior.predictive import Predictive
from credibly.posterior.ratios import ratios
from credibly.runtime import within_memory
from credibly.tables.cells import level_text
from credibly.tables.encoded import Encoded
from credibly.tables.frames import as_inputs
from credibly.tables.pairing import collected, index_of, is_lazy
from credibly.tables.targets import known_class_indices, target_numbers
from credibly.words import listed, require_count, shown


def modelled_classes(fit: Fit) -> str | None:
    """A sentence that says which way a classifier's figures point."""
    if fit.target.classes is None:
        return None
    name, classes = shown(fit.target.name), list(map(level_text, fit.target.classes.tolist()))
    if fit.family.has_thresholds:
        return f"The model is of a higher class of {name}. From the lowest: {listed(classes, 12)}."
    if len(classes) > 2:
        return (
            f"The model is of each class of {name}: {listed(classes, 12)}. A coefficient is "
            "relative to the average over the classes, so to compare two, take the difference of "
            "theirs."
        )
    return f"The model is of {name} being {shown(classes[1])}, rather than {shown(classes[0])}."


def estimator_of(spec: Spec, fit: Fit | None = None) -> Any:
    """The inverse of `spec_of` and `fit_of`."""
    model = getattr(import_module(spec.module), spec.name)._of(spec)  # no file chooses these names
    if fit is not None:
        model._state = fit
    return model


def listing_classes(fit: Fit, in_sorted_order: bool) -> Fit:
    """scikit-learn's scorers read the columns of `predict_proba` in sorted order."""
    return replace(fit, target=replace(fit.target, listed_sorted=in_sorted_order))


def sorts_classes(fit: Fit, y: Any) -> bool:
    """Always, but for ordered classes whose column a formula names. scikit-learn passes y."""
    return y is not None or not fit.spec.response.is_ordered


class Estimator(Fitted, BaseEstimator):
    """What every estimator offers."""

    _spec_type: ClassVar[type[Spec]]
    _state: Fit
    verbose: int
    n_jobs: int | None

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the posterior from the rows X and their targets y.

        X is an array, or a pandas, Polars, Arrow or Dask table that may hold text, dates and gaps.
        `sample_weight` holds numbers or names a column, and `weighting` says what they mean. Where
        a formula names the target, y may be left out.
        """
        return self._fit(self._spec(), X, y, sample_weight)

    def _fit(self, spec: Spec, X: Any, y: Any, sample_weight: Any) -> Self:
        spec.check()
        with showing_progress(self.verbose), within_memory("The fit"):
            fit = _streamed(spec, X, y, sample_weight) if is_lazy(X) and spec.streams else None
            fit = fit or spec.fit(spec.labelled(X, y, sample_weight))
        return self._keep(listing_classes(fit, sorts_classes(fit, y)))

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn. `basis__degree` or `prior__scale` sets a new basis or prior."""
        inner: dict[str, dict[str, Any]] = {}
        for key in [key for key in params if "__" in key]:
            argument, _, name = key.partition("__")
            inner.setdefault(argument, {})[name] = params.pop(key)
        super().set_params(**params)
        for argument, changes in inner.items():
            value: Any = getattr(self, argument, None)
            known = [field.name for field in fields(value)] if is_dataclass(value) else []
            if unknown := [name for name in changes if name not in known]:
                raise ValueError(f"{argument}={value!r} has no parameter {listed(unknown)}.")
            setattr(self, argument, replace(value, **changes))
        return self

    def sample(
        self, X: Any, size: int, noise: bool = True, prior: bool = False, random_state: Any = None
    ) -> np.ndarray:
        """(size, rows) draws of the target that are joint across rows, for totals and differences.

        Without `noise` they are expected values: for two classes the probability of
        `classes_[1]`, and for more (size, rows, classes) probabilities. With `prior`, they show
        what the prior alone predicts.
        """
        require_count("size", size, 1)
        posterior, rng = self._outcome.posterior, generator(random_state)
        posterior = posterior.prior(size, rng) if prior else posterior
        draws = posterior.sample(fit_of(self).encode(X), size, noise, rng, self.n_jobs)
        target = self._fitted.target
        if target.classes is None:
            return draws
        if noise:
            return target.classes[draws]
        order = target.listed_order
        return draws[..., order[1] if len(order) == 2 else order]

    def summary(self, level: float = 0.9, *, exp: bool = False) -> pd.DataFrame:
        """A table of the posterior, with equal-tailed intervals. It prints the priors in force,
        and for classes which one is modelled.

        With `exp`, it has the coefficients alone, as odds, rate or hazard ratios.
        Any of `diagnostics_.cautions` are raised as one `EffectWarning`.
        """
        tails(level)
        fit, outcome = self._fitted, self._outcome
        if cautions := outcome.diagnostics.cautions:
            warnings.warn(" ".join(cautions), EffectWarning, stacklevel=2)
        table = ratios(fit, level) if exp else fit.summary(level)
        remarks = {
            "edf": dict(outcome.edf),
            "cautions": cautions,
            "notes": [*fit.notes, *table.attrs.get("notes", ())],
            "unchecked": outcome.diagnostics.unchecked,
            "shares": outcome.shares_at(level),
            "modelled": modelled_classes(fit),
        }
        remarks = {key: remark for key, remark in remarks.items() if remark}
        return Annotated.of(table, level=level, priors=outcome.priors, **remarks)

    def to_datatree(self, X: Any = None, y: Any = None) -> Any:
        """The draws as ArviZ's DataTree; with rows, also their predictions and log likelihood.

        ArviZ counts each row once, and takes it as seen. So a fit with weights or imputed cells,
        like one at its mode, exports no log likelihood: use `credibly.loo`.
        """
        fit = fit_of(self)
        if X is None:
            return to_datatree(fit.posterior, fit.target)
        X, y = collected(X, y)
        inputs = as_inputs(X)
        if y is None and fit.spec.target not in inputs.names:
            return to_datatree(fit.posterior, fit.target, fit.encode(inputs), inputs.labels)
        labelled = fit.kept(fit.spec.labelled(inputs, y))
        data = fit.with_targets(labelled)
        counts_once = not fit.target.weighted or bool(data.matches(fit.fingerprint).all())
        has_draws = fit.posterior.leave_one_out is not None and self.method_ != "map"
        rows = data.rows, labelled.inputs.labels, data.y
        return to_datatree(fit.posterior, fit.target, *rows, counts_once and has_draws)

    def save(self, path: str | os.PathLike[str], *, allow_rows: bool = False) -> None:
        """Write the model file, which `credibly.load` opens. It holds no cell of the table.

        Where a posterior is made of the training rows, as with more columns than rows, saving
        needs `allow_rows`.
        """
        save_fit(fit_of(self), path, allow_rows=allow_rows)

    @property
    def method_(self) -> str:
        """The inference method that ran."""
        return self._outcome.method

    @property
    def diagnostics_(self) -> Diagnostics:
        """`ok`, `problems`, `cautions`; where sampled, the worst R-hat and effective sizes."""
        return self._outcome.diagnostics

    @property
    def notes_(self) -> list[str]:
        """What was done to the data."""
        return self._fitted.notes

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

    @classmethod
    def _of(cls, spec: Any) -> Self:
        return cls(**{name: getattr(spec, name) for name in signature(cls).parameters})

    def _spec(self) -> Any:
        given = {
            f.name: getattr(self, f.name) for f in fields(self._spec_type) if f.name in vars(self)
        }
        return self._spec_type(classify=isinstance(self, Classifier), **given)

    @property
    def _fitted(self) -> Fit:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")
        return self._state

    @property
    def _outcome(self) -> Outcome:
        return self._fitted.outcome

    def _keep(self, fit: Fit) -> Self:
        # The warning comes first: where warnings are errors, the model then stays as it was.
        if problems := fit.outcome.diagnostics.problems:
            warnings.warn(" ".join(problems), FitWarning, stacklevel=3)
        self._state = fit
        return self

    def _by_rows(
        self, function: Callable[[Fit, Any], np.ndarray], X: Any, *shape: int, dtype: Any = float
    ) -> Any:
        """`function` of the fit and X; lazily, a partition at a time, for a Dask collection."""
        of_rows = partial(function, fit_of(self))
        return by_partition(of_rows, X, np.empty((0, *shape), dtype)) if is_lazy(X) else of_rows(X)


class Regressor(RegressorMixin, Estimator):
    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """R² of the predictive means; or for a censored model, their concordance (Harrell's C).
        `check` also scores the uncertainty."""
        fit, rows = fit_of(self), self._spec().labelled(X, y, sample_weight)
        if fit.spec.response.is_censored:
            return FollowUp.of(fit.with_targets(rows)).concordance(fit.within().mean(rows.inputs))
        return float(super().score(rows.inputs, target_numbers(rows.y), rows.weights))

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The predictive mean of each row; with `return_std`, also its sd, noise included. Under
        "cox" they are of the time within the horizon that `notes_` gives."""
        if not return_std:
            return self._by_rows(Fit.mean, X)
        self._warn_of_noise_only()
        both = self._by_rows(_mean_and_std, X, 2)
        return both[:, 0], both[:, 1]

    def predict_dist(self, X: Any) -> Predictive:
        """The predictive distribution of each row."""
        self._warn_of_noise_only()
        return Predictive(fit_of(self).predictive(X), index_of(X), self._fitted.family.horizon)

    def predict_interval(self, X: Any, level: float = 0.9) -> np.ndarray:
        """(rows, 2): equal-tailed intervals for new observations, noise included."""
        self._warn_of_noise_only()
        tails(level)
        return self._by_rows(partial(_interval, level=level), X, 2)

    def _warn_of_noise_only(self) -> None:
        if self.method_ == "map" and (self.diagnostics_.chains or 1) == 1:
            warnings.warn(
                'Under method="map", intervals hold the noise only, and none of the uncertainty '
                'about the weights. Use method="laplace" or "mcmc" for that.',
                FitWarning,
                stacklevel=3,
            )


class Classifier(ClassifierMixin, Estimator):
    @property
    def _fitted(self) -> Fit:
        fit = super()._fitted
        return fit if fit.target.listed_sorted or not _in_a_scorer() else listing_classes(fit, True)

    def _listed_logits(self, by_logit: np.ndarray, signed: bool = True) -> np.ndarray:
        """Figures with a first axis of the model's logits, to line up with `classes_`."""
        if self._fitted.family.has_thresholds:
            return by_logit.copy()
        order = self._fitted.target.listed_order
        if len(by_logit) > 1:
            return by_logit[order]
        return -by_logit if signed and order[1] == 0 else by_logit.copy()

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The share of rows whose likeliest class is right. `check` also scores the uncertainty."""
        rows = self._spec().labelled(X, y, sample_weight)
        likeliest = self.predict_proba(rows.inputs).argmax(axis=1)
        right = likeliest == known_class_indices(rows.y, self.classes_)
        return float(np.average(right, weights=rows.weights))

    @property
    def classes_(self) -> np.ndarray:
        """The classes, as in the columns of `predict_proba`.

        They are sorted, as scikit-learn's metrics need. But ordered classes whose column a formula
        names are listed from the lowest, unless it is one of scikit-learn's scorers that asks.
        """
        return _listed_classes(self._fitted)

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row."""
        return self._by_rows(_likeliest, X, dtype=self.classes_.dtype)

    def predict_proba(self, X: Any) -> np.ndarray:
        """(rows, classes): the probabilities, averaged over the posterior."""
        return self._by_rows(_probabilities, X, len(self.classes_))

    def predict_dist(self, X: Any) -> ClassPredictive:
        """The predictive distribution of each row."""
        fit = fit_of(self)
        mixture = partial(_listed_mixture, fit)
        blocks = Blocks(fit.encode(X), mixture, fit.posterior.width, self.n_jobs)
        return ClassPredictive(blocks, self.classes_, index_of(X))


def _streamed(spec: Spec, X: Any, y: Any, sample_weight: Any) -> Fit | None:
    """None if the rows turn out to be needed all at once."""
    batches = partitioned(*spec.encoder.lazy_columns(X, y, sample_weight))
    census = take_census(batches, spec.encoder)[0]
    if not spec.streams_rows(census):
        return None
    if isinstance(sample_weight, str):
        census = replace(census, sample=replace(census.sample, weight_column=sample_weight))
    return spec.fit_batches(batches, census)


def _in_a_scorer() -> bool:
    """Whether the call comes from a scorer of scikit-learn's.

    A scorer takes the columns of `predict_proba` to be in sorted order, whatever `classes_` says.
    It calls that method just as a user does, so only the call stack tells the two apart.
    """
    modules = (frame.f_globals.get("__name__") for frame, _ in walk_stack(currentframe()))
    return any(str(module).startswith("sklearn.metrics") for module in modules)


def _mean_and_std(fit: Fit, X: Any) -> np.ndarray:
    def of(block: Mixture, _: slice) -> np.ndarray:
        return np.stack([block.mean(), np.sqrt(block.model_variance() + block.noise_variance())])

    return fit.predictive(X).map(of, axis=1).T


def _interval(fit: Fit, X: Any, level: float) -> np.ndarray:
    return np.column_stack(Predictive(fit.predictive(X)).interval(level))


def _listed_classes(fit: Fit) -> np.ndarray:
    return np.asarray(fit.target.classes)[fit.target.listed_order]


def _listed_mixture(fit: Fit, rows: Encoded) -> ClassMixture:
    return fit.posterior.predictive(rows).in_order(fit.target.listed_order)


def _probabilities(fit: Fit, X: Any) -> np.ndarray:
    return fit.mean(X).take(fit.target.listed_order, axis=1)


def _likeliest(fit: Fit, X: Any) -> np.ndarray:
    return _listed_classes(fit)[_probabilities(fit, X).argmax(axis=1)]
