"""Fits of candidates on folds and on all the rows, and their scores on held-out rows."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from credibly.assess.folds import Folds
from credibly.assess.held_out import HeldOut, summarised
from credibly.assess.scores import Baseline, Scored, log_scores, score
from credibly.auto.columns import ColumnKinds
from credibly.auto.posterior import EncodedForEach, Member, Stacked
from credibly.auto.stacking import stacking_weights
from credibly.posterior.fit import Fit, Spec
from credibly.runtime import by_deadline, progress, task_map, within
from credibly.tables.training import Labelled, Training

ALL_ROWS = -1  # in place of a fold


class FitRequest(NamedTuple):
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
    classes: np.ndarray | None
    folds: Folds | None
    n_jobs: int | None
    deadline: float = math.inf
    kinds: ColumnKinds | None = None  # for the default candidates

    @property
    def count(self) -> int:
        return len(self.folds.splits) if self.folds else 0

    def results(self, requests: Sequence[FitRequest]) -> Iterable[Fit | FoldFit | ValueError]:
        """A fit that can't be made gives its error. At the deadline, raises `TimeoutError`."""
        if self.deadline == math.inf:
            # On one machine the fits take turns, since each uses every core that it can.
            return task_map(self.attempt, requests, n_jobs=1) if requests else []
        return (by_deadline(partial(self.attempt, request), self.deadline) for request in requests)

    def attempt(self, request: FitRequest) -> Fit | FoldFit | ValueError:
        name, spec, fold = request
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

    def scores(self, by_fold: Sequence[Sequence[FoldFit]]) -> tuple[np.ndarray, np.ndarray]:
        """(held-out rows, candidates) log scores, and the weights of those rows."""
        each = [np.column_stack([fit.log_scores for fit in fits]) for fits in by_fold]
        return np.vstack(each), self.row_weights(len(by_fold))

    def held_out(self, by_fold: Sequence[Sequence[FoldFit]]) -> HeldOut:
        """Of the mixture: each fold is scored under the weights that the others set."""
        assert self.folds is not None
        folds, (scores, weights) = self.folds.first(len(by_fold)), self.scores(by_fold)
        rows, pairs, first = folds.held_rows, [], 0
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
        mixture = Stacked(tuple(Member("", fold.fit, share) for fold, share in pairs))
        data = replace(fits[0].test, rows=EncodedForEach.of([fold.test.rows for fold in fits]))
        data, baseline = data.take(rows), Baseline(fits[0].fit.target, mixture.family)
        return score(mixture, data, self.n_jobs), score(baseline, data, self.n_jobs)
