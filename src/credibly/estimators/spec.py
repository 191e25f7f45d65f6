"""An estimator as two values: the specification that its arguments make, and the fit of that.

These are all that the layers above need of an estimator. They ask them what they can do, and
never which kind they are.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from credibly.batches.base import Batches
from credibly.batches.census import Census
from credibly.estimators.annotated import Annotated
from credibly.estimators.baseline import with_baseline
from credibly.estimators.cycles import with_cycles
from credibly.estimators.response import (
    COLUMN_ARGUMENTS,
    ResponseArguments,
    censoring_notes,
    require_informative,
    within_support,
)
from credibly.inference.chains import Effort
from credibly.model.families import Family
from credibly.posterior.base import Posterior
from credibly.posterior.blocks import Blocks, generator
from credibly.posterior.evidence import Evidence
from credibly.posterior.mixtures import CAP, HIGHEST_CAP
from credibly.posterior.outcome import Outcome
from credibly.storage.state import stored
from credibly.tables.concealing import concealed
from credibly.tables.encode import encode
from credibly.tables.encoded import Encoded
from credibly.tables.encoding import Encoding
from credibly.tables.frames import Inputs, as_inputs
from credibly.tables.pairing import collected
from credibly.tables.profile import Profile
from credibly.tables.survey import position_of, survey
from credibly.tables.targets import Target
from credibly.tables.training import Labelled, Training
from credibly.words import listed


@dataclass(frozen=True, kw_only=True)
class Spec(ResponseArguments, ABC):
    """Its fields, but for `classify` and those so marked, are the estimator's arguments."""

    group_by: Any = None
    random_state: Any = None
    verbose: Any = 0
    n_jobs: Any = -1

    is_fold: bool = False  # no argument: whether only the fit's predictions will be used
    effort_share: float = 1.0  # no argument: see `Effort.share`

    kind: ClassVar[str]
    formula: ClassVar[Any] = None  # an argument of the linear estimators alone
    updates: ClassVar[bool] = False  # whether it has `update`

    @property
    def name(self) -> str:
        """That of the estimator."""
        return self.kind + ("Classifier" if self.classify else "Regressor")

    @property
    def title(self) -> str:
        """Such as "Sparse linear", before "regression"."""
        return self.kind

    @property
    def target(self) -> str | None:
        """The column of X that holds the target, if y may be left out."""
        return None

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

    def survey(self, labelled: Labelled, like: Encoding | None = None) -> Encoding:
        if like is not None:
            like.locate(labelled.inputs, self.name)
        roles = None if like else self.roles(labelled.inputs)
        return survey(labelled.inputs, labelled.weights, roles=roles, like=like, n_jobs=self.n_jobs)

    def roles(self, inputs: Inputs) -> dict[int, str]:
        """Of the columns that are not plain inputs, by position."""
        groups = [self.group_by] if isinstance(self.group_by, str | Integral) else self.group_by
        roles = {
            position_of(key, inputs, "group_by"): "group"
            for key in (() if groups is None else groups)
        }
        for role in (role for role in COLUMN_ARGUMENTS if getattr(self, role) is not None):
            if (at := position_of(getattr(self, role), inputs, role)) in roles:
                raise ValueError(
                    f"The column {inputs.names[at]!r} can't be both {roles[at]} and {role}."
                )
            roles[at] = role
        return roles

    def without_identifiers(self, encoding: Encoding) -> Encoding:
        return encoding.without_identifiers()

    def settled(self, encoding: Encoding, earlier: Encoding | None = None) -> Encoding:
        """Ready for use, in a way that agrees with `earlier`."""
        return encoding.settled(earlier)

    def labelled(self, X: Any, y: Any, sample_weight: Any = None) -> Labelled:
        return Labelled.of(X, y, sample_weight)

    def lazy_target(self, X: Any, y: Any) -> Any:
        """y, for a Dask collection X."""
        return y

    def complete(self, encoding: Encoding, labelled: Labelled) -> np.ndarray | None:
        """A mask of the rows that a fit would keep, if it drops those with missing cells."""
        return None


@dataclass(frozen=True, kw_only=True)
class SingleSpec(Spec):
    """Of one model, fitted by one method."""

    prior: Any = None
    noise: Any = None
    method: Any = "auto"
    chains: Any = None
    warmup: Any = None
    draws: Any = None
    damps: bool = False  # no argument: see `Encoding.damped`

    @abstractmethod
    def infer(self, data: Training, rng: np.random.Generator) -> Outcome:
        """Compile the arguments to a `Model` of these rows, and run the method on it."""

    @abstractmethod
    def with_effects_checked(self, outcome: Outcome, data: Training, inputs: Inputs) -> Outcome:
        """With cautions on why they may mislead."""

    @property
    def derives_cycles(self) -> bool:
        """Whether a date may get more columns. A prior of the user's may count the columns."""
        return self.prior is None or self.shortlists

    @property
    def effort(self) -> Effort:
        return Effort(self.chains, self.warmup, self.draws, self.n_jobs, share=self.effort_share)

    def check(self) -> None:
        super().check()
        for name, least in (("chains", 1), ("warmup", 0), ("draws", 1)):
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name), least)
        self.check_response()

    def fit(self, labelled: Labelled, classes: Any = None, like: Encoding | None = None) -> "Fit":
        classes = self.classes_of(labelled.y) if classes is None else classes
        encoding = self.survey(labelled, like)
        encoding = self.settled(encoding if like else self.without_identifiers(encoding))
        if (complete := self.complete(encoding, labelled)) is not None:
            return self.fit(labelled.only_complete(complete), classes, encoding)
        data, family = self.training(labelled, encoding, classes), self.family_for(classes)
        require_informative(data, family)
        if (
            self.derives_cycles
            and (encoding := with_cycles(data, labelled.inputs)) is not data.encoding
        ):
            data = self.training(labelled, encoding, classes)
        data = with_baseline(data, family)
        outcome = self.infer(data, generator(self.random_state)).with_notes(*labelled.notes)
        outcome = outcome.with_notes(*censoring_notes(data))
        outcome = outcome.with_notes(*_unbounded_mean(outcome.posterior, data.rows))
        if not self.is_fold:
            outcome = self.with_effects_checked(outcome, data, labelled.inputs)
            encoding = replace(
                encoding, profile=Profile.of(encoding.features, data.rows, data.weights)
            )
        encoding = concealed(replace(encoding, damped=self.damps))
        fingerprint = data.fingerprint(self.n_jobs)
        return Fit(self, encoding, data.target, fingerprint, outcome, rows=len(data.y))

    def training(self, labelled: Labelled, encoding: Encoding, classes: Any) -> Training:
        """Rows that went into `encoding`, as numbers."""
        data = Training.of(labelled, encoding, classes, surveyed=True, n_jobs=self.n_jobs)
        return within_support(data, labelled, self.family_for(classes))

    def outcome_by(self, method: str, fit: "Fit", labelled: Labelled) -> Outcome:
        """That of `fit` if it was by this method; otherwise of a fit with the default effort."""
        if fit.outcome.method == method:
            return fit.outcome
        other = replace(self, method=method, chains=None, warmup=None, draws=None, is_fold=True)
        return other.fit(labelled, fit.target.classes, fit.encoding).outcome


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
        """Of a mixture of models, the heaviest and its name. Otherwise None, and this fit."""
        return None, self

    @property
    def parts(self) -> list[tuple[float, "Fit"]]:
        """The single models whose mixture predicts, each after its weight."""
        return [(1.0, self)]

    def with_parts(self, change: Callable[["Fit"], "Fit"]) -> "Fit":
        """With `change` made to each single model that it holds."""
        return change(self)

    @property
    def grouped(self) -> "Fit":
        """The single model that speaks of groups, if any does."""
        return self

    @property
    def notes(self) -> list[str]:
        notes = self.encoding.notes()
        if self.target.classes is None and not self.target.variance:
            notes.append("The target is constant, so there is nothing for the inputs to explain.")
        return [*notes, *self.outcome.notes]

    def encode(self, X: Any) -> Encoded:
        inputs = as_inputs(*collected(X))
        return encode(self.encoding, inputs, owner=self.spec.name, n_jobs=self.spec.n_jobs)

    def complete(self, labelled: Labelled) -> np.ndarray | None:
        return self.spec.complete(self.encoding, labelled)

    def kept(self, labelled: Labelled) -> Labelled:
        """Of the rows that it was given, those that it was fitted on."""
        complete = self.complete(labelled)
        return labelled if complete is None else labelled.only_complete(complete)

    def with_targets(self, labelled: Labelled) -> Training:
        """Any rows with targets, encoded as at the fit."""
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
        return self.spec.for_a_fold().fit(labelled, self.target.classes, self.encoding)


def _unbounded_mean(posterior: Posterior, rows: Encoded) -> list[str]:
    if not posterior.family.grows_exponentially:
        return []
    mixture = posterior.predictive(rows.take(slice(20)))
    note = (
        "These rows leave so much doubt about the upper tail that the predictive mean is infinite, "
        f"or rests on a few draws. So each draw is capped, at {CAP:g} to {HIGHEST_CAP:,g} times "
        "the median one. Quantiles and intervals need no such cap."
    )
    return [note] * bool((mixture.capped_means < mixture.means).any())


def require_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if not (value is None or isinstance(value, str)) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def require_count(name: str, value: Any, least: int) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, {least} or more; got {value!r}.")
