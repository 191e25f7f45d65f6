"""Auto's arguments, and the steps of its fit."""

import math
import time
from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral, Real
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd

from credibly.assess.folds import AT_RANDOM, FEWEST_ROWS, Folds, by_units, default_folds, folds_for
from credibly.assess.held_out import HeldOut
from credibly.assess.leaks import leak_warnings
from credibly.assess.repeats import RepeatedUnits, given_units, repeated_units
from credibly.assess.robust.dependence import Units
from credibly.assess.scores import log_scores
from credibly.auto.candidates import (
    Candidate,
    TableShape,
    default_candidates,
    named_models,
    pilot,
    shapes_of,
    suited,
)
from credibly.auto.columns import ColumnKinds
from credibly.auto.cross_validation import CrossValidation, FitRequest, FoldFit
from credibly.auto.families import FamilyChoice, FamilyTrial, chosen_likelihood, kind_of_target
from credibly.auto.members import lightened, with_ceiling
from credibly.auto.posterior import Stacked, StackedFit
from credibly.auto.racing import Race
from credibly.fitting.correcting import with_correction
from credibly.fitting.rows import TrainingRows
from credibly.posterior.blocks import generator
from credibly.posterior.evidence import NoEvidenceError
from credibly.posterior.fit import Fit, Spec
from credibly.posterior.outcome import Outcome
from credibly.storage.state import stored
from credibly.tables.encoding import Encoding
from credibly.tables.targets import target_numbers
from credibly.tables.training import Labelled

FOLDS = 3
FITTING_SHARE = 0.95  # of a time limit; the rest is for weighing and scoring
WEIGHED_ROWS = 3000  # by default, no more folds are fitted once this many rows were held out
TRIAL_ROWS = 250  # the same, for the choice of a family
NO_EVIDENCE = "Auto has no evidence of its own: ask one of its models_."


@stored(
    "spec/auto",
    is_fold=None,
    is_member=None,
    effort_share=None,
    guess=None,
    groups=None,
    zeros=None,
    trials=None,
    se=None,
    censored=None,
    event=None,
    upper=None,
    entry=None,
    ordered=None,
)
@dataclass(frozen=True, kw_only=True)
class AutoSpec(Spec):
    candidates: dict[str, Spec] | None = None
    cv: Any = None
    device: Any = "auto"
    time_limit: Any = None
    guess: FamilyChoice | None = None  # no argument: what a fit on more rows chose
    groups: Any = None  # an argument of `fit`

    kind = "Auto"

    @property
    def title(self) -> str:
        return "Automatic"

    @property
    def basic_candidates(self) -> dict[str, Spec]:
        return self.candidates or named_models(self, self.device)

    @property
    def chooses_family(self) -> bool:
        return not (self.classify or self.candidates or self.family) and self.exposure is None

    def check(self) -> None:
        super().check()
        limit = self.time_limit
        if limit is not None and (
            isinstance(limit, bool) or not isinstance(limit, Real) or not float(limit) > 0
        ):
            raise ValueError(f"time_limit must be a positive number of seconds; got {limit!r}.")
        for spec in self.basic_candidates.values():
            spec.check()
        if self.candidates is None:
            return
        given = [n for n in ("family", "exposure", "group_by") if getattr(self, n) is not None]
        if given or self.device != "auto":
            name = given[0] if given else "device"
            raise ValueError(f"{name} is for the default candidates. Give it to each of your own.")
        specs = self.candidates.values()
        for name in ("trials", "se", "censored", "event", "upper", "entry", "ordered"):
            if any(getattr(spec, name) is not None for spec in specs):
                raise ValueError(
                    f"A mixture can't hold a model with {name}. Use compare to choose."
                )
        supports = [spec.response.family_for(None).support for spec in specs if not self.classify]
        if len({(support.discrete, support.zero) for support in supports}) > 1:
            raise ValueError(
                "A mixture can't hold both count models and continuous ones, nor amounts with and "
                "without a hurdle. Use compare to choose between them."
            )

    def fit(self, labelled: Labelled, classes: Any = None, like: Encoding | None = None) -> Fit:
        deadline = time.monotonic() + FITTING_SHARE * float(self.time_limit or math.inf)
        classes = self.response.classes_of(labelled.y) if classes is None else classes
        labelled, rng, cv = self.encoder.weighted(labelled), generator(self.random_state), self.cv
        if like is not None:  # some of the rows, to which pairs of row numbers no longer apply
            labelled = replace(labelled, inputs=like.columns_of(labelled.inputs))
            cv = cv if isinstance(cv, Integral | str) or hasattr(cv, "split") else None
        self.encoder.survey(labelled)  # bad cells are named before anything else trips on them
        given = None if self.groups is None else given_units(self.groups, labelled)
        units = given or repeated_units(labelled, self.classify)
        folds, notes = self._folds(cv, labelled, given, units, rng)
        kinds = None if self.candidates else ColumnKinds(self, labelled, classes, units)
        validation = CrossValidation(labelled, classes, folds, self.n_jobs, deadline, kinds)
        if kinds:
            candidates, choices, guess = self._defaults(validation, kinds, rng)
            notes += choices
        else:  # the user's own are all tried, and in full
            guess, specs = None, self.basic_candidates
            candidates = {name: Candidate(spec, spec) for name, spec in specs.items()}
        grouped = bool(self.groupings or (kinds and kinds.ids_as("group")))
        seeded = {name: self._seeded(candidates[name], grouped, rng) for name in candidates}
        race = Race(validation, seeded, stops_early=self.cv is None and self.candidates is None)
        members, held_out, race_notes = race.run()
        order = [*self.basic_candidates, *candidates]
        members.sort(key=lambda member: order.index(member.name))
        if kinds and not self.is_fold:
            members = [
                replace(member, fit=lightened(with_ceiling(member.fit, labelled), labelled))
                for member in members
            ]
        posterior, first = Stacked(tuple(members), guess is not None), members[0].fit
        outcome = _outcome(posterior, held_out, notes + race_notes)
        target, fingerprint = first.target, first.fingerprint
        if first.complete(labelled) is not None:  # the mixture was weighed on all the rows
            data = first.with_targets(labelled)
            target = replace(data.target, baseline=target.baseline)
            fingerprint = data.fingerprint(self.n_jobs)
        spec = replace(self, groups=None)
        fit = StackedFit(spec, first.encoding, target, fingerprint, outcome, held_out)
        if self.is_fold:
            return fit
        outcome = outcome.with_problems(*_leaks(first.encoding, labelled, self.classify))
        return self._corrected(replace(fit, outcome=outcome, rows=len(labelled)), labelled, given)

    def _corrected(self, fit: StackedFit, labelled: Labelled, given: RepeatedUnits | None) -> Fit:
        """The mixture is corrected as one model, unless one of its members answers for it."""
        if fit.for_effects is not fit:
            messages = fit.grouped.outcome.diagnostics.messages
            kept = (message for message in messages if message.kind in ("caution", "unchecked"))
            return replace(fit, outcome=fit.outcome.with_messages(kept))
        clusters = None
        if given and self.cluster is None:
            clusters = Units("declared", given.column or "groups", codes=given.codes)
            numbered = replace(labelled.inputs, labels=pd.RangeIndex(len(labelled)))
            labelled = replace(labelled, inputs=numbered)
        labelled = fit.members[0].fit.kept(labelled)
        rows = TrainingRows(self.encoder, fit.with_targets(labelled))
        return with_correction(fit, rows, labelled.inputs, clusters)

    def evidence(self, *_: object) -> NoReturn:
        raise NoEvidenceError(NO_EVIDENCE)

    def with_folds(self, cv: Any) -> Self:
        return replace(self, cv=cv)

    def storable(self) -> Self:
        candidates = self.candidates and {k: spec.storable() for k, spec in self.candidates.items()}
        cv = self.cv if isinstance(self.cv, Integral | str) else None
        return replace(super().storable(), candidates=candidates, cv=cv)

    def _folds(
        self,
        cv: Any,
        labelled: Labelled,
        given: RepeatedUnits | None,
        units: RepeatedUnits | None,
        rng: np.random.Generator,
    ) -> tuple[Folds | None, list[str]]:
        """And a note. `units` are the `given` ones, or else those that were found."""
        if cv is not None:
            return folds_for(cv, labelled, self.classify, rng, FOLDS, units=given), []
        if len(labelled) < FEWEST_ROWS:
            return None, ["There are too few rows to hold any out, so no candidate was weighed."]
        if not given and (cluster := self.encoder.cluster_in(labelled.inputs.names)):
            given = given_units(cluster, labelled)
        if given:
            return by_units(given, FOLDS, rng).enough_for(WEIGHED_ROWS), []
        folds = default_folds(labelled, units, FOLDS, self.classify, rng).enough_for(WEIGHED_ROWS)
        note = (
            f"Rows were held out {folds.how}, so that the scores are those of new "
            f"{'groups' if units and repr(units.column) in folds.how else 'dates'}. To choose "
            "for yourself, give cv (--split-by)."
        )
        return folds, [] if folds.how == AT_RANDOM else [note]

    def _defaults(
        self, validation: CrossValidation, kinds: ColumnKinds, rng: np.random.Generator
    ) -> tuple[dict[str, Candidate], list[str], FamilyChoice | None]:
        """With notes, and the likelihood if that was Auto's to choose."""
        guess, notes, hashed = self.guess, list[str](), kinds.ids_as("hashed group")
        groups = kinds.ids_as("group") + hashed
        asked = replace(self, group_by=[*self.groupings, *groups]) if groups else self
        shapes = shapes_of(named_models(asked, self.device)["linear"], kinds)
        if self.chooses_family and guess is None:
            guess, notes = self._guessed(asked, validation, shapes[0], rng)
        models = named_models(asked, self.device, guess)
        notes += kinds.notes + suited(models, *shapes)[1]
        return default_candidates(models, *shapes, hashed), notes, guess

    def _guessed(
        self, asked: Spec, validation: CrossValidation, shape: TableShape, rng: np.random.Generator
    ) -> tuple[FamilyChoice, list[str]]:
        labelled, y = validation.labelled, target_numbers(validation.labelled.y)
        kind = kind_of_target(y, np.ones(len(y)) if labelled.weights is None else labelled.weights)
        if kind is None or validation.folds is None:
            return FamilyChoice(), []
        folds = validation.folds.enough_for(TRIAL_ROWS)
        count, seed = len(folds.splits), int(rng.integers(2**31))

        def tried(likelihood: FamilyChoice) -> FamilyTrial | None:
            spec = pilot(named_models(asked, self.device, likelihood)["linear"], shape)
            spec = replace(spec, random_state=seed, n_jobs=self.n_jobs)
            requests = [FitRequest(likelihood.title, spec, fold) for fold in range(count)]
            scores, means = [], []
            for fold in validation.results(requests):
                if not isinstance(fold, FoldFit):
                    return None
                fit, test, score = fold
                if kind.is_counted and not fit.family.counts:  # so that all are on one scale
                    score = log_scores(fit.posterior, test, self.n_jobs, "whole numbers")
                scores.append(score)
                means.append(fit.posterior.mean(test.rows, self.n_jobs))
            return FamilyTrial(np.concatenate(scores), np.concatenate(means))

        try:
            return chosen_likelihood(kind, tried, y[folds.held_rows], validation.row_weights(count))
        except TimeoutError:
            first = kind.likelihoods[0]
            return first, [f"The time limit left no room to try another family than {first.title}."]

    def _seeded(self, candidate: Candidate, grouped: bool, rng: np.random.Generator) -> Candidate:
        """With a whole number as its seed, so that the order of the fits changes nothing.

        `grouped` is whether the effects are to come from a model with groups: see `for_effects`.
        """
        spec = candidate.spec
        seed = int(rng.integers(2**31)) if spec.random_state is None else spec.random_state
        if not isinstance(seed, Integral):
            seed = int(generator(deepcopy(seed)).integers(2**31))
        has_effects = self.candidates is not None or (grouped and spec.groupings)
        change = partial(
            replace,
            random_state=seed,
            n_jobs=self.n_jobs if spec.n_jobs == -1 else spec.n_jobs,
            cluster=spec.cluster if self.cluster is None else self.cluster,
            is_fold=self.is_fold,
            is_member=not has_effects,
        )
        return candidate.changed(change)


def _outcome(posterior: Stacked, held_out: HeldOut | None, notes: list[str]) -> Outcome:
    used = {member.name: member.fit.outcome for member in posterior.members if member.weight}

    def of_members(lines: Callable[[Outcome], Iterable[str]]) -> list[str]:
        return [f"{name}: {line}" for name, outcome in used.items() for line in lines(outcome)]

    problems = of_members(lambda outcome: outcome.diagnostics.problems)
    problems += held_out.check.problems if held_out else ()
    priors = tuple(of_members(lambda outcome: outcome.priors))
    outcome = Outcome(posterior, "stacking", priors=priors).with_problems(*problems)
    return outcome.with_notes(*notes, *of_members(lambda outcome: outcome.notes))


def _leaks(encoding: Encoding, labelled: Labelled, classify: bool) -> list[str]:
    """A lone column is the model, and no leak."""
    inputs = labelled.inputs
    used = [at for at, column in enumerate(encoding.columns) if column.features]
    if len(used) < 2 or not isinstance(inputs.data, pd.DataFrame | np.ndarray):
        return []
    table = pd.DataFrame(inputs.data).set_axis(inputs.names, axis=1).iloc[:, used]
    return leak_warnings(table, labelled.y, classify)
