"""Auto's arguments, and the steps of its fit."""

import math
import time
from copy import deepcopy
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, NoReturn, Self

import numpy as np

from credibly.assess.folds import FEWEST_ROWS, Folds, folds_for
from credibly.assess.held_out import HeldOut
from credibly.auto.candidates import (
    Candidate,
    Shape,
    default_candidates,
    named_models,
    pilot,
    shapes_of,
    suited,
)
from credibly.auto.contest import Contest
from credibly.auto.cross_validation import CrossValidation
from credibly.auto.families import Likelihood, Trial, chosen_likelihood, kind_of_target
from credibly.auto.posterior import Stacked, StackedFit
from credibly.fitting.correcting import with_correction
from credibly.fitting.rows import TrainingRows
from credibly.fitting.saving import as_draws_if_wide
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
    effort_share=None,
    guess=None,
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
    guess: Any = None  # no argument: the `Likelihood` that a fit on more rows chose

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
        given = [
            name for name in ("family", "exposure", "group_by") if getattr(self, name) is not None
        ]
        for name in (given + ["device"] * (self.device != "auto"))[:1]:
            raise ValueError(f"{name} is for the default candidates. Give it to each of your own.")
        own = [] if self.classify else list(self.candidates.values())
        for name in ("trials", "se", "censored", "event", "upper", "entry", "ordered"):
            if any(getattr(spec, name) is not None for spec in self.candidates.values()):
                raise ValueError(
                    f"A mixture can't hold a model with {name}. Use compare to choose."
                )
        supports = [spec.response.family_for(None).support for spec in own]
        if len({(support.discrete, support.zero) for support in supports}) > 1:
            raise ValueError(
                "A mixture can't hold both count models and continuous ones, nor amounts with and "
                "without a hurdle. Use compare to choose between them."
            )

    def fit(self, labelled: Labelled, classes: Any = None, like: Encoding | None = None) -> Fit:
        deadline = time.monotonic() + FITTING_SHARE * float(self.time_limit or math.inf)
        classes = self.response.classes_of(labelled.y) if classes is None else classes
        labelled, rng = self.encoder.weighted(labelled), generator(self.random_state)
        cv = self.encoder.cluster_in(labelled.inputs.names) if self.cv is None else self.cv
        if like is not None:  # some of the rows, to which pairs of row numbers no longer apply
            labelled = replace(labelled, inputs=like.columns_of(labelled.inputs))
            cv = cv if isinstance(cv, Integral | str) or hasattr(cv, "split") else None
        self.encoder.survey(labelled)  # bad cells are named before anything else trips on them
        folds = self._folds(cv, labelled, rng)
        validation = CrossValidation(labelled, classes, folds, self.n_jobs, deadline)
        if self.candidates is None:
            candidates, notes, guess = self._defaults(validation, rng)
        else:  # the user's own are all tried, and in full
            candidates = {name: Candidate(spec) for name, spec in self.candidates.items()}
            notes, guess = [], None
        if folds is None:
            notes.append("There are too few rows to hold any out, so no candidate was weighed.")
        seeded = {name: self._seeded(own, rng) for name, own in candidates.items()}
        stops_early = self.cv is None and self.candidates is None
        members, held_out, more = Contest(validation, seeded, stops_early).run()
        order = list(dict.fromkeys([*self.basic_candidates, *candidates]))
        members.sort(key=lambda member: order.index(member.name))
        if self.candidates is None and not self.is_fold:  # so that it can be saved without its rows
            members = [replace(member, fit=as_draws_if_wide(member.fit)) for member in members]
        posterior, first = Stacked(tuple(members), guess is not None), members[0].fit
        outcome = _outcome(posterior, held_out, notes + more)
        target, fingerprint = first.target, first.fingerprint
        if first.complete(labelled) is not None:  # the mixture was weighed on all the rows
            data = first.with_targets(labelled)
            target = replace(data.target, baseline=target.baseline)
            fingerprint = data.fingerprint(self.n_jobs)
        fit = StackedFit(self, first.encoding, target, fingerprint, outcome, held_out)
        return fit if self.is_fold else self._corrected(replace(fit, rows=len(labelled)), labelled)

    def _corrected(self, fit: Fit, labelled: Labelled) -> Fit:
        """The mixture is corrected as one model. With groups, effects are the grouped model's."""
        if fit.grouped.posterior.groupings():
            messages = fit.grouped.outcome.diagnostics.messages
            kept = (own for own in messages if own.kind in ("caution", "unchecked"))
            return replace(fit, outcome=fit.outcome.with_messages(kept))
        labelled = fit.members[0].fit.kept(labelled)  # type: ignore[attr-defined]
        return with_correction(
            fit, TrainingRows(self.encoder, fit.with_targets(labelled)), labelled.inputs
        )

    def evidence(self, *_: Any) -> NoReturn:
        raise NoEvidenceError(NO_EVIDENCE)

    def with_folds(self, cv: Any) -> Self:
        return replace(self, cv=cv)

    def storable(self) -> Self:
        candidates = self.candidates and {k: spec.storable() for k, spec in self.candidates.items()}
        cv = self.cv if isinstance(self.cv, Integral | str) else None
        return replace(super().storable(), candidates=candidates, cv=cv)

    def _folds(self, cv: Any, labelled: Labelled, rng: np.random.Generator) -> Folds | None:
        is_default = cv is None or self.cv is None
        if is_default and len(labelled) < FEWEST_ROWS:
            return None
        clusters = [cv] if is_default and cv else []
        folds = folds_for(cv, labelled, self.classify, rng, FOLDS, clusters)
        return folds.enough_for(WEIGHED_ROWS) if is_default else folds

    def _defaults(
        self, validation: CrossValidation, rng: np.random.Generator
    ) -> tuple[dict[str, Candidate], list[str], Likelihood | None]:
        """With notes, and the likelihood if that was Auto's to choose."""
        labelled, guess, notes = validation.labelled, self.guess, list[str]()
        shapes = shapes_of(self, labelled, validation.classes)
        if self.chooses_family and guess is None:
            guess, notes = self._guessed(validation, shapes[0], rng)
        models, left_out = suited(named_models(self, self.device, guess), *shapes)
        return default_candidates(models, *shapes), notes + left_out, guess

    def _guessed(
        self, validation: CrossValidation, shape: Shape, rng: np.random.Generator
    ) -> tuple[Likelihood, list[str]]:
        labelled, y = validation.labelled, target_numbers(validation.labelled.y)
        kind = kind_of_target(y, np.ones(len(y)) if labelled.weights is None else labelled.weights)
        if kind is None or validation.folds is None:
            return Likelihood(), []
        folds = validation.folds.enough_for(TRIAL_ROWS)
        count, seed = len(folds.splits), int(rng.integers(2**31))

        def tried(likelihood: Likelihood) -> Trial | None:
            spec = pilot(named_models(self, self.device, likelihood)["linear"], shape)
            spec = replace(spec, random_state=seed, n_jobs=self.n_jobs)
            return validation.trial(likelihood.title, spec, count, kind.is_counted)

        try:
            return chosen_likelihood(kind, tried, y[folds.held_rows], validation.row_weights(count))
        except TimeoutError:
            first = kind.likelihoods[0]
            return first, [f"The time limit left no room to try another family than {first.title}."]

    def _seeded(self, candidate: Candidate, rng: np.random.Generator) -> Candidate:
        """With a whole number as its seed, so that the order of the fits changes nothing."""
        spec = candidate.spec
        seed = int(rng.integers(2**31)) if spec.random_state is None else spec.random_state
        if not isinstance(seed, Integral):
            seed = int(generator(deepcopy(seed)).integers(2**31))
        n_jobs = self.n_jobs if spec.n_jobs == -1 else spec.n_jobs
        changes: dict[str, Any] = {"random_state": seed, "n_jobs": n_jobs, "is_fold": self.is_fold}
        changes |= {"cluster": spec.cluster if self.cluster is None else self.cluster}
        seeded = replace(spec, **changes)
        brief, modest = (
            seeded if own is spec else own and replace(own, **changes)
            for own in (candidate.brief, candidate.modest)
        )
        return candidate._replace(spec=seeded, brief=brief, modest=modest)


def _outcome(posterior: Stacked, held_out: HeldOut | None, notes: list[str]) -> Outcome:
    used = {member.name: member.fit.outcome for member in posterior.members if member.weight}

    def of_members(lines: Any) -> list[str]:
        return [f"{name}: {line}" for name, outcome in used.items() for line in lines(outcome)]

    problems = of_members(lambda outcome: outcome.diagnostics.problems)
    problems += held_out.check.problems if held_out else ()
    priors = tuple(of_members(lambda outcome: outcome.priors))
    outcome = Outcome(posterior, "stacking", priors=priors).with_problems(*problems)
    return outcome.with_notes(*notes, *of_members(lambda outcome: outcome.notes))
