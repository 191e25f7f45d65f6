"""Fits of candidates on folds and on all the rows, and their scores on held-out rows."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from credibly.assess.folds import Folds
from credibly.assess.held_out import HeldOut, summarised
from credibly.assess.scores import Baseline, Scored, log_scores, score
from credibly.auto.columns import ColumnKinds
from credibly.auto.families import Trial
from credibly.auto.posterior import EncodedForEach, Member, Stacked
from credibly.auto.stacking import stacking_weights
from credibly.posterior.fit import Fit, Spec
from credibly.runtime import by_deadline, progress, task_map, within
from credibly.tables.training import Labelled, Training

ALL_ROWS = -1  # in place of a fold


class Job(NamedTuple):
    name: str
    spec: Spec
    fold: int


class FoldFit(NamedTuple):
    """A candidate, fitted without a fold."""

    fit: Fit
    test: Training  # that fold, as it encodes it
    log_scores: np.ndarray


@dataclass(frozen=True)
class CrossValidation:
    labelled: Labelled
    classes: Any
    folds: Folds | None
    n_jobs: int | None
    deadline: float = math.inf
    kinds: ColumnKinds | None = None  # for the default candidates

    @property
    def count(self) -> int:
        return len(self.folds.splits) if self.folds else 0

    def results(self, jobs: Sequence[Job]) -> Iterable[Fit | FoldFit | ValueError]:
        """A fit that can't be made gives its error. At the deadline, raises `TimeoutError`."""
        if self.deadline == math.inf:
            # On one machine the fits take turns, since each uses every core that it can.
            return task_map(self.attempt, jobs, n_jobs=1) if jobs else []
        return (by_deadline(partial(self.attempt, job), self.deadline) for job in jobs)

    def attempt(self, job: Job) -> Fit | FoldFit | ValueError:
        name, spec, fold = job
        try:
            with within(name if fold == ALL_ROWS else f"{name}, fold {fold + 1}"):
                progress("Fitting")
                if fold == ALL_ROWS:
                    like = self.kinds.like(spec, fold, self.labelled) if self.kinds else None
                    return spec.fit(self.labelled, self.classes, like)
                return self._without(spec, fold)
        except ValueError as error:
            return error

    def row_weights(self, count: int) -> np.ndarray:
        """Of the rows that the first `count` folds hold out."""
        assert self.folds is not None
        folds, given = self.folds.first(count), self.labelled.weights
        return folds.shares * (1 if given is None else given[folds.held_rows])

    def trial(self, name: str, spec: Spec, count: int, counted: bool) -> Trial | None:
        """On the first `count` folds; None if it can't be fitted. If `counted`, see `Binned`."""
        scores, means = [], []
        for found in self.results([Job(name, spec, fold) for fold in range(count)]):
            if not isinstance(found, FoldFit):
                return None
            posterior, own = found.fit.posterior, found.log_scores
            if counted and not found.fit.family.counts:
                own = log_scores(posterior, found.test, self.n_jobs, "whole numbers")
            scores.append(own)
            means.append(posterior.mean(found.test.rows, self.n_jobs))
        return Trial(np.concatenate(scores), np.concatenate(means))

    def held_out(self, by_fold: Sequence[Sequence[FoldFit]]) -> HeldOut:
        """Of the mixture: each fold is scored under the weights that the others set."""
        assert self.folds is not None
        folds, scores = self.folds.first(len(by_fold)), side_by_side(by_fold)
        rows, weights = folds.held_rows, self.row_weights(len(by_fold))
        pairs, first = [], 0
        for fits, (_, test) in zip(by_fold, folds.splits, strict=True):
            # With one fold only, each half of it is scored under weights that the other half set.
            halves = np.array_split(np.arange(len(test)), min(len(test), 1 + (len(by_fold) == 1)))
            for half in halves:
                others = ~np.isin(rows, test[half])
                if folds.parts is not None:  # a row's other copies are other observations
                    others = ~np.isin(np.arange(len(rows)), first + half)
                shares = stacking_weights(scores[others], weights[others])
                pairs.append(self._scored(fits, shares, half))
            first += len(test)
        return summarised(pairs, folds)

    def _without(self, spec: Spec, fold: int) -> FoldFit:
        assert self.folds is not None
        train, test = self.folds.sides(self.labelled, fold)
        if self.kinds:
            like = self.kinds.like(spec, fold, train)
        else:
            like = spec.encoder.survey(self.labelled).without_identifiers(len(self.labelled))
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


def side_by_side(by_fold: Sequence[Sequence[FoldFit]]) -> np.ndarray:
    """(held-out rows, candidates) log scores."""
    return np.vstack([np.column_stack([own.log_scores for own in fits]) for fits in by_fold])
