"""Fit each candidate on folds and on all the rows, and weigh it by the rows that it did not see."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from credibly.assess.folds import Folds
from credibly.assess.held_out import HeldOut, summarised
from credibly.assess.scores import Baseline, Scored, log_scores, score, sum_and_error
from credibly.auto.blend import Blend, EncodedForEach, Member
from credibly.auto.stacking import stacking_weights
from credibly.estimators.base import Estimator
from credibly.runtime import progress, task_map, within
from credibly.tables.training import Labelled, Training


class Trial(NamedTuple):
    """A candidate, fitted without a fold."""

    model: Estimator
    test: Training  # that fold, as it encodes it
    log_scores: np.ndarray


class Tried(NamedTuple):
    model: Estimator  # fitted on all the rows
    trials: list[Trial]


@dataclass(frozen=True)
class Contest:
    labelled: Labelled
    classes: Any
    folds: Folds | None
    n_jobs: int | None

    def run(self, candidates: dict[str, Estimator]) -> dict[str, Tried | ValueError]:
        """A candidate that can't be fitted gives its error."""
        count = len(self.folds.splits) if self.folds else 0
        folds = range(-1, count)  # the first stands for all the rows
        jobs = [(name, model, fold) for name, model in candidates.items() for fold in folds]
        # On one machine the fits take turns, since each uses every core that it can.
        results = iter(task_map(self._attempt, jobs, n_jobs=1))
        tried: dict[str, Tried | ValueError] = {}
        for name in candidates:
            own = [next(results) for _ in folds]
            errors = [result for result in own if isinstance(result, ValueError)]
            tried[name] = errors[0] if errors else Tried(own[0], own[1:])
        return tried

    def weighed(self, tried: dict[str, Tried]) -> tuple[Blend, HeldOut | None]:
        if self.folds is None:
            equal = (
                Member(k, t.model._saved(), 1 / len(tried), np.nan, np.nan)
                for k, t in tried.items()
            )
            return Blend(tuple(equal)), None
        by_fold = list(zip(*(own.trials for own in tried.values()), strict=True))
        scores = np.vstack([np.column_stack([t.log_scores for t in fold]) for fold in by_fold])
        rows, given = self.folds.held_rows, self.labelled.weights
        weights = self.folds.shares * (1 if given is None else given[rows])
        members = []
        for (name, own), share, column in zip(
            tried.items(), stacking_weights(scores, weights), scores.T, strict=True
        ):
            mean, error = np.array(sum_and_error(column, weights)) / weights.sum()
            members.append(
                Member(name, own.model._saved(), float(share), float(mean), float(error))
            )
        pairs = []
        for trials, (_, test) in zip(by_fold, self.folds.splits, strict=True):
            # With one fold only, each half of it is scored under weights that the other half set.
            halves = np.array_split(np.arange(len(test)), min(len(test), 1 + (len(by_fold) == 1)))
            for half in halves:
                others = ~np.isin(rows, test[half])
                shares = stacking_weights(scores[others], weights[others])
                pairs.append(self._scored(trials, shares, half))
        return Blend(tuple(members)), summarised(pairs, self.folds)

    def _attempt(self, job: tuple[str, Estimator, int]) -> Any:
        name, candidate, fold = job
        try:
            with within(name if fold < 0 else f"{name}, fold {fold + 1}"):
                progress("Fitting")
                return self._fit(candidate, fold)
        except ValueError as error:
            return error

    def _fit(self, candidate: Estimator, fold: int) -> Estimator | Trial:
        model = clone(candidate) if fold < 0 else candidate._for_a_fold()
        if fold < 0 or self.folds is None:
            model._state = model._fitted_on(self.labelled, self.classes)
            return model
        train, test = (self.labelled.take(rows) for rows in self.folds.splits[fold])
        # The columns' kinds are those of the whole table, whatever this fold happens to hold.
        like = model._survey(self.labelled).without_identifiers()
        model._state = model._fitted_on(train, self.classes, like)
        data = model._encoded_with_targets(test)
        return Trial(model, data, log_scores(model._outcome.posterior, data, self.n_jobs))

    def _scored(
        self, trials: Sequence[Trial], shares: np.ndarray, rows: np.ndarray
    ) -> tuple[Scored, Scored]:
        progress("Scoring the mixture")
        members = (
            Member("", trial.model._saved(), share, np.nan, np.nan)
            for trial, share in zip(trials, shares.tolist(), strict=True)
        )
        first = trials[0]
        data = replace(first.test, rows=EncodedForEach.of([t.test.rows for t in trials])).take(rows)
        baseline = Baseline(first.model._fitted.target, first.model._counts)
        return score(Blend(tuple(members)), data, self.n_jobs), score(baseline, data, self.n_jobs)
