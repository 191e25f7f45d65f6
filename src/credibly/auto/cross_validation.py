"""Fit each candidate on folds and on all the rows, and weigh it by the rows that it did not see."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from credibly.assess.folds import Folds
from credibly.assess.held_out import HeldOut, summarised
from credibly.assess.scores import Baseline, Scored, log_scores, score, sum_and_error
from credibly.auto.posterior import EncodedForEach, Member, Stacked
from credibly.auto.stacking import stacking_weights
from credibly.estimators.spec import Fit, Spec
from credibly.runtime import by_deadline, progress, task_map, within
from credibly.tables.training import Labelled, Training

Job = tuple[str, Spec, int]  # a candidate's name and spec, and a fold


class FoldFit(NamedTuple):
    """A candidate, fitted without a fold."""

    fit: Fit
    test: Training  # that fold, as it encodes it
    log_scores: np.ndarray


class Validated(NamedTuple):
    fit: Fit  # of all the rows
    folds: list[FoldFit]


@dataclass(frozen=True)
class CrossValidation:
    labelled: Labelled
    classes: Any
    folds: Folds | None
    n_jobs: int | None

    def run(
        self, candidates: dict[str, Spec], deadline: float = math.inf
    ) -> dict[str, Validated | ValueError]:
        """A candidate that can't be fitted gives its error, and one that the deadline cut short is
        left out. All have the same folds, which may then be fewer than there are."""
        count = len(self.folds.splits) if self.folds else 0
        folds = range(-1, count)  # the first stands for all the rows
        jobs = [(name, spec, fold) for name, spec in candidates.items() for fold in folds]
        if deadline == math.inf:
            # On one machine the fits take turns, since each uses every core that it can.
            results = task_map(self._attempt, jobs, n_jobs=1)
            done = {(name, fold): own for (name, _, fold), own in zip(jobs, results, strict=True)}
        else:
            done = self._in_time(jobs, deadline)
        leader, *others = candidates
        ready = [leader, *(name for name in others if {(name, -1), (name, 0)} <= done.keys())]
        shared = [fold for fold in folds if all((name, fold) in done for name in ready)]
        found: dict[str, Validated | ValueError] = {}
        for name in ready if deadline < math.inf else candidates:
            own = [done[name, fold] for fold in shared]
            errors = [result for result in own if isinstance(result, ValueError)]
            found[name] = errors[0] if errors else Validated(own[0], own[1:])
        return found

    def _in_time(self, jobs: list[Job], deadline: float) -> dict[tuple[str, int], Any]:
        """The first candidate is fitted whatever the time, so that there is a model. Then each in
        turn gets what it takes to be weighed at all, before any gets a further fold."""
        first, *rest = jobs
        done = {(first[0], -1): self._attempt(first)}
        rest.sort(key=lambda job: (job[0] != first[0], max(job[2], 0), job[1].shortlists))
        with suppress(TimeoutError):
            for job in rest:
                done[job[0], job[2]] = by_deadline(partial(self._attempt, job), deadline)
        return done

    def stacked(self, found: dict[str, Validated]) -> tuple[Stacked, HeldOut | None]:
        if self.folds is None:
            equal = (Member(name, own.fit, 1 / len(found)) for name, own in found.items())
            return Stacked(tuple(equal)), None
        by_fold = list(zip(*(own.folds for own in found.values()), strict=True))
        scores = np.vstack([np.column_stack([own.log_scores for own in fold]) for fold in by_fold])
        rows, given = self.folds.held_rows, self.labelled.weights
        weights = self.folds.shares * (1 if given is None else given[rows])
        members, shares = [], stacking_weights(scores, weights)
        for (name, own), share, column in zip(found.items(), shares, scores.T, strict=True):
            mean, error = np.array(sum_and_error(column, weights)) / weights.sum()
            members.append(Member(name, own.fit, float(share), float(mean), float(error)))
        pairs, first = [], 0
        for fits, (_, test) in zip(by_fold, self.folds.splits, strict=True):
            # With one fold only, each half of it is scored under weights that the other half set.
            halves = np.array_split(np.arange(len(test)), min(len(test), 1 + (len(by_fold) == 1)))
            for half in halves:
                others = ~np.isin(rows, test[half])
                if self.folds.parts is not None:  # a row's other copies are other observations
                    others = ~np.isin(np.arange(len(rows)), first + half)
                shares = stacking_weights(scores[others], weights[others])
                pairs.append(self._scored(fits, shares, half))
            first += len(test)
        return Stacked(tuple(members)), summarised(pairs, self.folds)

    def _attempt(self, job: Job) -> Any:
        name, spec, fold = job
        try:
            with within(name if fold < 0 else f"{name}, fold {fold + 1}"):
                progress("Fitting")
                return self._fit(spec, fold)
        except ValueError as error:
            return error

    def _fit(self, spec: Spec, fold: int) -> Fit | FoldFit:
        if fold < 0 or self.folds is None:
            return spec.fit(self.labelled, self.classes)
        train, test = self.folds.sides(self.labelled, fold)
        # The columns' kinds are those of the whole table, whatever this fold happens to hold.
        like = spec.survey(self.labelled).without_identifiers()
        fit = spec.for_a_fold().fit(train, self.classes, like)
        data = fit.with_targets(test)
        return FoldFit(fit, data, log_scores(fit.posterior, data, self.n_jobs))

    def _scored(
        self, fits: Sequence[FoldFit], shares: np.ndarray, rows: np.ndarray
    ) -> tuple[Scored, Scored]:
        progress("Scoring the mixture")
        pairs = zip(fits, shares.tolist(), strict=True)
        mixture = Stacked(tuple(Member("", own.fit, share) for own, share in pairs))
        data = replace(fits[0].test, rows=EncodedForEach.of([own.test.rows for own in fits]))
        data, baseline = data.take(rows), Baseline(fits[0].fit.target, mixture.family)
        return score(mixture, data, self.n_jobs), score(baseline, data, self.n_jobs)
