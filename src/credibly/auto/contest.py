"""Spend time where it earns weight: screen on one fold, weigh on all, and then fit in full."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from credibly.assess.held_out import HeldOut
from credibly.assess.scores import sum_and_error
from credibly.auto.candidates import Candidate
from credibly.auto.cross_validation import ALL_ROWS, CrossValidation, FoldFit, Job, side_by_side
from credibly.auto.posterior import Member
from credibly.auto.stacking import BEYOND_CHANCE, stacked_score, stacking_weights
from credibly.posterior.fit import Fit, Spec
from credibly.words import listed

HOPELESS = 3.0  # standard errors behind the best, on the first fold
WORTH_ITS_COST = 0.002  # the log score that a screened candidate must add to each row
WORTH_FULL_EFFORT = 0.02  # the same, for a candidate that has a modest effort too
# Held-out rows from which no further fold is fitted: if one candidate has nearly all the weight,
# and in any case.
DECISIVE_ROWS, AMPLE_ROWS, NEARLY_ALL = 250, 1000, 0.9
BRIEF = "This model was fitted only briefly, {}. To use it alone, fit it again with the defaults."


class Contest:
    """The first candidate is fitted whatever the time, so that there is always a model."""

    def __init__(
        self, validation: CrossValidation, candidates: dict[str, Candidate], stops_early: bool
    ) -> None:
        self.stops_early = stops_early
        self.validation, self.candidates = validation, candidates
        self.leader, *self.others = candidates
        self.errors: dict[str, ValueError] = {}
        self.folds: dict[str, list[FoldFit]] = {name: [] for name in candidates}
        self.full: dict[str, Fit] = {}
        self.brief: dict[str, Fit] = {}
        self.hopeless: list[str] = []
        self.wanted_folds = validation.count

    def run(self) -> tuple[list[Member], HeldOut | None, list[str]]:
        """The members in the order of the candidates, the mixture's scores, and notes."""
        first = Job(self.leader, self.candidates[self.leader].spec, ALL_ROWS)
        self._keep(first, self.validation.attempt(first))
        with suppress(TimeoutError):
            self._validate()
        weights = self._weights()
        by_fold = self._by_fold(weights)[: len(self._by_fold(self._hopeful))]
        held_out = self.validation.held_out(by_fold) if by_fold else None
        wanted = [n for n in self._ready if weights.get(n) or not self.candidates[n].optional]
        with suppress(TimeoutError):
            self._do(self._final(name, weights) for name in wanted)
        if any(name in self.errors for name in weights):  # it failed only on all the rows
            weights = self._weights()
        wanted = [name for name in wanted if name not in self.errors]
        members = [self._member(name, weights.get(name, 0.0), len(by_fold)) for name in wanted]
        return members, held_out, self._notes(wanted, len(by_fold))

    def _validate(self) -> None:
        """Each in turn gets what it takes to be weighed at all, before any gets a further fold."""
        folds, hurried = range(self.validation.count), self.validation.deadline < math.inf
        # Under a time limit, the first candidate's scores may be all that there is time for.
        done = len(folds) if hurried else 1
        jobs = [self._on_fold(self.leader, fold) for fold in folds[:done]]
        for name in self.others:
            jobs += [self._on_fold(name, fold) for fold in folds[:1]]
            jobs += [Job(name, self._quickest(name), ALL_ROWS)] * hurried
        self._do(jobs)
        self.hopeless = self._screened()
        for stage in [[fold] for fold in folds[1:]] if self.stops_early else [folds[1:]]:
            if self.stops_early and self._is_settled():
                self.wanted_folds = stage[0]
                return
            self._do(
                self._on_fold(name, fold)
                for fold in stage
                for name in self._hopeful
                if fold >= len(self.folds[name])
            )

    def _is_settled(self) -> bool:
        rows = len(side_by_side(self._by_fold(self._hopeful)))
        decisive = rows >= DECISIVE_ROWS and max(self._weights().values()) > NEARLY_ALL
        return decisive or rows >= AMPLE_ROWS

    @property
    def _ready(self) -> list[str]:
        """Those that can be weighed, and for which there is or will be a fit on all the rows."""
        fitted = self.full | self.brief if self.validation.deadline < math.inf else self.candidates
        return [name for name in self.candidates if name in fitted and name not in self.errors]

    @property
    def _hopeful(self) -> list[str]:
        return [name for name in self._ready if name not in self.hopeless]

    def _screened(self) -> list[str]:
        names = self._ready
        if not (by_fold := self._by_fold(names)[:1]):
            return []
        scores, rows = side_by_side(by_fold), self.validation.row_weights(1)
        shares, best = stacking_weights(scores, rows), scores[:, np.argmax(rows @ scores)]
        gaps = (sum_and_error(best - own, rows) for own in scores.T)
        return [
            name
            for name, share, (gap, error) in zip(names, shares, gaps, strict=True)
            if self.candidates[name].screened and not share and gap > HOPELESS * error
        ]

    def _weights(self) -> dict[str, float]:
        """Of those that are in the mixture. Without folds to weigh them by, they are equal."""
        names = self._hopeful
        if not self._by_fold(names):
            names = [name for name in names if not self.candidates[name].optional]
            return dict.fromkeys(names, 1 / len(names))
        for name in [name for name in reversed(names) if self.candidates[name].screened]:
            gain, rows = self._gain(name, names)
            if gain < WORTH_ITS_COST * rows + BEYOND_CHANCE * self.candidates[name].optional:
                names.remove(name)
        by_fold = self._by_fold(names)[: len(self._by_fold(self._hopeful))]
        shares = stacking_weights(side_by_side(by_fold), self.validation.row_weights(len(by_fold)))
        return dict(zip(names, shares.tolist(), strict=True))

    def _gain(self, name: str, names: list[str]) -> tuple[float, float]:
        """What it adds to the summed log score of the mixture of `names`, and of how many rows."""
        by_fold = self._by_fold(names)
        scores, rows = side_by_side(by_fold), self.validation.row_weights(len(by_fold))
        others = np.delete(scores, names.index(name), axis=1)
        return stacked_score(scores, rows) - stacked_score(others, rows), float(rows.sum())

    def _by_fold(self, names: Iterable[str]) -> list[tuple[FoldFit, ...]]:
        """For as many folds as all of them have."""
        return list(zip(*(self.folds[name] for name in names), strict=False))

    def _quickest(self, name: str) -> Spec:
        return self.candidates[name].brief or self.candidates[name].spec

    def _on_fold(self, name: str, fold: int) -> Job:
        return Job(name, self._quickest(name), fold)

    def _final(self, name: str, weights: dict[str, float]) -> Job | None:
        """The fit on all the rows, with the effort that it has earned; None if that is done."""
        candidate = self.candidates[name]
        spec = candidate.spec if weights.get(name) else self._quickest(name)
        if weights.get(name) and candidate.modest and self._by_fold(weights):
            gain, rows = self._gain(name, list(weights))
            spec = candidate.spec if gain > WORTH_FULL_EFFORT * rows else candidate.modest
        done = name in self.full or (name in self.brief and spec is candidate.brief)
        return None if done else Job(name, spec, ALL_ROWS)

    def _do(self, wanted: Iterable[Job | None]) -> None:
        jobs = [job for job in wanted if job]
        for job, result in zip(jobs, self.validation.results(jobs), strict=True):
            self._keep(job, result)

    def _keep(self, job: Job, result: Any) -> None:
        if isinstance(result, ValueError):
            if job.name == self.leader or self.candidates[job.name].brief is None:
                raise result  # the user asked for it
            self.errors.setdefault(job.name, result)
        elif job.fold != ALL_ROWS:
            self.folds[job.name].append(result)
        else:
            own = self.candidates[job.name]
            is_brief = job.spec is own.brief and own.brief is not own.spec
            (self.brief if is_brief else self.full)[job.name] = result

    def _member(self, name: str, weight: float, count: int) -> Member:
        if (fit := self.full.get(name)) is None:
            why = "for the time limit" if weight else "as it has no weight"
            fit = self.brief[name]
            fit = replace(fit, outcome=fit.outcome.with_notes(BRIEF.format(why)))
        if not (own := self._by_fold([name])[:count]):
            return Member(name, fit, weight)
        rows = self.validation.row_weights(len(own))
        mean, error = np.array(sum_and_error(side_by_side(own)[:, 0], rows)) / rows.sum()
        return Member(name, fit, weight, float(mean), float(error))

    def _notes(self, members: list[str], count: int) -> list[str]:
        notes = [
            f"Left out the {name} model, since it can't be fitted. {error}"
            for name, error in self.errors.items()
        ]
        if idle := [name for name in self._ready if name not in members and self.folds[name]]:
            notes.append(f"Also tried {listed(idle)}, which earned no weight.")
        if late := [name for name in self.others if name not in (*self._ready, *self.errors)]:
            notes.append(f"The time limit left no room for {listed(late)}.")
        if count < self.wanted_folds:
            notes.append(
                f"The time limit left room for {count} of the {self.validation.count} folds."
            )
        return notes
