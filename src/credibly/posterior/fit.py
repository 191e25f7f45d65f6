"""An estimator as two values: the specification that its arguments make, and the fit of that.

These are all that the layers above need of an estimator. They ask them what they can do, and
never which kind they are.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from credibly.batches.base import Batches
from credibly.batches.census import Census
from credibly.model.encoder import Encoder
from credibly.model.families import Family
from credibly.model.families.horizon import MEASURES
from credibly.model.response import ResponseSpec, within_support
from credibly.model.spec import ModelSpec
from credibly.posterior.annotated import Annotated
from credibly.posterior.base import Posterior
from credibly.posterior.blocks import Blocks
from credibly.posterior.correction import Correction
from credibly.posterior.evidence import Evidence
from credibly.posterior.outcome import Outcome
from credibly.storage.state import stored
from credibly.tables.encode import encode
from credibly.tables.encoded import Encoded
from credibly.tables.encoding import Encoding
from credibly.tables.frames import as_inputs
from credibly.tables.pairing import collected
from credibly.tables.targets import Target
from credibly.tables.training import Labelled, Training
from credibly.words import listed, require_choice


@dataclass(frozen=True, kw_only=True)
class Spec(ABC):
    """Its fields, but for `classify` and those so marked, are the estimator's arguments."""

    classify: bool
    family: Any = None
    exposure: Any = None
    zeros: Any = None
    trials: Any = None
    se: Any = None
    censored: Any = None
    event: Any = None
    upper: Any = None
    entry: Any = None
    ordered: Any = None
    group_by: Any = None
    cluster: Any = None
    weighting: Any = "auto"
    random_state: Any = None
    verbose: Any = 0
    n_jobs: Any = -1

    is_fold: bool = False  # no argument: whether only the fit's predictions will be used
    is_member: bool = False  # no argument: whether it is part of a mixture, which has the effects
    effort_share: float = 1.0  # no argument: see `Effort.share`

    kind: ClassVar[str]
    module: ClassVar[str] = "credibly"  # that holds its estimators
    formula: ClassVar[Any] = None  # an argument of the linear estimators alone
    link: ClassVar[Any] = None  # likewise
    updates: ClassVar[bool] = False  # whether it has `update`

    @property
    def name(self) -> str:
        """That of the estimator."""
        return self.kind + ("Classifier" if self.classify else "Regressor")

    @property
    def title(self) -> str:
        """Such as "Sparse linear", before "regression"."""
        return self.kind

    @cached_property
    def response(self) -> ResponseSpec:
        return ResponseSpec(**{f.name: getattr(self, f.name) for f in fields(ResponseSpec)})

    @property
    def groupings(self) -> tuple[str | int, ...]:
        if self.group_by is None:
            return ()
        is_one = not isinstance(self.group_by, Iterable) or isinstance(self.group_by, str)
        return (self.group_by,) if is_one else tuple(self.group_by)

    @cached_property
    def model(self) -> ModelSpec:
        return ModelSpec(
            self.response, self.groupings, cluster=self.cluster, weighting=self.weighting
        )

    @property
    def encoder(self) -> Encoder:
        return Encoder(self.model, self.name, self.n_jobs)

    @property
    def target(self) -> str | None:
        """The column of X that holds the target, if y may be left out."""
        return None if (name := self.model.target) is None else name.value

    def labelled(self, X: Any, y: Any, sample_weight: Any = None) -> Labelled:
        return self.encoder.labelled(X, y, sample_weight)

    @property
    def shortlists(self) -> bool:
        """Whether its prior sets most coefficients near 0, so that the others are worth listing."""
        return False

    @property
    def streams(self) -> bool:
        """Whether it has `fit_batches`. Most methods need all the rows at every step."""
        return False

    def streams_rows(self, census: Census) -> bool:
        """Whether it still does, once the rows were surveyed."""
        return True

    def check(self) -> None:
        """Refuse arguments that can't work, before any work is done."""
        if self.n_jobs is not None and (not isinstance(self.n_jobs, Integral) or not self.n_jobs):
            raise ValueError(f"n_jobs must be a whole number other than 0; got {self.n_jobs!r}.")

    @abstractmethod
    def fit(self, labelled: Labelled, classes: Any = None, like: Encoding | None = None) -> "Fit":
        """`classes` and `like` are those of an earlier fit, where these are some of its rows."""

    @abstractmethod
    def evidence(self, fit: "Fit", labelled: Labelled, data: Training) -> Evidence:
        """Given the rows of `fit`. Raises `NoEvidenceError` where none could be trusted."""

    def fit_batches(self, batches: Batches, census: Census) -> "Fit":
        raise NotImplementedError

    def update(self, earlier: "Fit | None", labelled: Labelled, classes: Any = None) -> "Fit":
        raise NotImplementedError

    def with_folds(self, cv: Any) -> "Spec | None":
        """If its fit holds rows out itself, the same with these folds. Otherwise None."""
        return None

    def for_a_fold(self) -> Self:
        return replace(self, is_fold=True)

    def storable(self) -> Self:
        """Without what is no part of the model, such as a generator's state."""
        spec = replace(self, ordered=list(self.ordered)) if np.ndim(self.ordered) else self
        return spec if isinstance(self.random_state, Integral) else replace(spec, random_state=None)


@stored("fit")
@dataclass(frozen=True)
class Fit:
    """Everything that a fit leaves behind, and all that the model file holds."""

    spec: Spec
    encoding: Encoding
    target: Target
    fingerprint: np.ndarray  # tells the training rows from others
    outcome: Outcome
    held_out: Any = None  # the scores of rows held out, where the method yields them
    job: Any = None  # how the command line read the file, and the scores that it found
    rows: int | None = None  # whatever their weights; None if an earlier release did not count them
    amended: "Fit | None" = None  # of the same rows, without an assumption that they belie

    has_steps: ClassVar[bool] = False  # whether a Pipeline's lie between its columns and its model

    @property
    def inputs_saw_targets(self) -> bool:
        """Whether the inputs were made with the help of the targets, as by a Pipeline's steps."""
        return False

    @property
    def posterior(self) -> Posterior:
        return self.outcome.posterior

    @property
    def family(self) -> Family:
        return self.posterior.family

    @property
    def leader(self) -> tuple[str | None, "Fit"]:
        """Of a mixture, the heaviest model with a summary and its name; or None, and this fit."""
        return None, self

    @property
    def parts(self) -> list[tuple[float, "Fit"]]:
        """The single models whose mixture predicts, each after its weight."""
        return [(1.0, self)]

    def with_parts(self, change: Callable[["Fit"], "Fit"]) -> "Fit":
        """With `change` made to each single model that it holds."""
        return change(replace(self, amended=change(self.amended)) if self.amended else self)

    @property
    def grouped(self) -> "Fit":
        """The single model that speaks of groups, if any does."""
        return self

    @property
    def for_effects(self) -> "Fit":
        """The fit that answers questions about effects."""
        return self.amended or self

    @property
    def notes(self) -> list[str]:
        notes = self.encoding.notes()
        if self.target.classes is None and not self.target.variance:
            notes.append("The target is constant, so there is nothing for the inputs to explain.")
        if self.family.is_restricted:
            notes.append(f"A prediction is {self.family.horizon.in_words(repr(self.target.name))}.")
        return [*notes, *self.target.weighting.notes, *self.outcome.notes]

    def within(self, until: float | None = None, measure: str = "time") -> "Fit":
        """Whose expected target is the mean time within a horizon, or the chance to last so long,
        if it is of a time until an event. `until` is by default near the end of follow-up."""
        require_choice("measure", measure, MEASURES)
        if (horizon := self.family.horizon) is None:
            if until is not None or measure != "time":
                raise ValueError(
                    "until and measure are for a time until an event, with censored rows."
                )
            return self
        until = horizon.until if until is None else until
        if not (isinstance(until, Real) and until > horizon.origin):
            raise ValueError(f"until must be a time after {horizon.origin:g}; got {until!r}.")
        if until != np.inf:
            until = float(until)
            fit = self.with_family(self.family.within(until, measure))
            return replace(fit, amended=fit.amended.within(until, measure)) if fit.amended else fit
        if measure != "time":
            raise ValueError("until must be finite for that measure.")
        if self.family.name == "cox":
            raise ValueError('until=inf is for the whole mean time, which "cox" does not know.')
        return self.with_family(self.family.within(np.inf, None))

    def with_family(self, family: Family) -> "Fit":
        return self.with_posterior(self.posterior.with_family(family))

    def with_posterior(self, posterior: Posterior) -> Self:
        return replace(self, outcome=replace(self.outcome, posterior=posterior))

    def encode(self, X: Any) -> Encoded:
        inputs = as_inputs(*collected(X))
        return encode(self.encoding, inputs, owner=self.spec.name, n_jobs=self.spec.n_jobs)

    def as_fitted(self, rows: Encoded) -> Encoded:
        """Rows from `encode`, as the model itself reads them."""
        return rows

    def changed(self, rows: Encoded, change: Callable[[Encoding, Encoded], Encoded]) -> Encoded:
        """Rows from `encode`, with `change` made for each model that reads them."""
        return change(self.encoding, rows)

    @property
    def correction(self) -> Correction | None:
        """Of the effects, if there were rows enough for one."""
        correction = self.outcome.correction
        return correction if correction and correction.sandwich.is_usable else None

    def summary(self, level: float, against_commonest: bool = False) -> pd.DataFrame:
        posterior = self.posterior
        posterior = posterior.against_commonest(self.encoding) if against_commonest else posterior
        table = posterior.summary(level)
        return posterior.by_design(table, self.correction, level) if self.correction else table

    def complete(self, labelled: Labelled) -> np.ndarray | None:
        """A mask of the rows that it kept, if it left some out for their missing cells."""
        weight = len(labelled) if labelled.weights is None else labelled.weights.sum()
        # It may have kept them all under the rules of an earlier release, or as a mixture.
        if self.rows == len(labelled) or np.isclose(weight, self.target.weight, rtol=1e-12):
            return None
        return self.spec.encoder.complete(self.encoding, labelled)

    def kept(self, labelled: Labelled) -> Labelled:
        """Of the rows that it was given, those that it was fitted on."""
        labelled = labelled.weighted_as(self.target.weighting)
        complete = self.complete(labelled)
        return labelled if complete is None else labelled.only_complete(complete)

    def with_targets(self, labelled: Labelled) -> Training:
        """Any rows with targets, encoded as at the fit."""
        labelled = labelled.weighted_as(self.target.weighting)
        data = Training.of(labelled, self.encoding, self.target.classes, n_jobs=self.spec.n_jobs)
        return data if self.posterior.guessed else within_support(data, labelled, self.family)

    def predictive(self, X: Any) -> Blocks[Any]:
        posterior = self.posterior
        return Blocks(self.encode(X), posterior.predictive, posterior.width, self.spec.n_jobs)

    def mean(self, X: Any) -> np.ndarray:
        return self.posterior.mean(self.encode(X), self.spec.n_jobs)

    def group_effects(self, name: str | None, level: float) -> pd.DataFrame:
        names = self.posterior.groupings()
        if not names:
            raise ValueError("This model has no groups. Add (1 | g) to a formula, or use group_by.")
        name = names[0] if name is None and len(names) == 1 else str(name)
        if name not in names:
            raise ValueError(f"name must be one of {listed(names)}; got {name!r}.")
        return Annotated.of(self.posterior.group_effects(name, level))

    def evidence(self, labelled: Labelled, data: Training) -> Evidence:
        return self.spec.evidence(self, labelled, data)

    def on_fold(self, labelled: Labelled) -> "Fit":
        """The same specification on some of the rows, with the same columns and classes."""
        labelled = labelled.weighted_as(self.target.weighting)
        return self.spec.for_a_fold().fit(labelled, self.target.classes, self.encoding)


class Fitted(ABC):
    """An estimator, as the functions that take a fitted model see it."""

    @abstractmethod
    def _spec(self) -> Spec: ...

    @property
    @abstractmethod
    def _fitted(self) -> Fit: ...


def spec_of(model: object) -> Spec:
    if not isinstance(model, Fitted):
        raise TypeError(
            f"Expected a fitted Credibly estimator; got {type(model).__name__}. For a Pipeline, "
            "pass pipeline[-1], and pipeline[:-1].transform(X) as the rows."
        )
    return model._spec()


def fit_of(model: Any) -> Fit:
    """What an estimator has learnt, under its present arguments. Refuses anything else."""
    spec = spec_of(model)
    return replace(model._fitted, spec=spec)
